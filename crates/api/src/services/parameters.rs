//! The list of a device's parameters.

use crate::backend::Backend;
use crate::convert::{Secrets, device::parameter};
use crate::error::{Result, excerpt};
use crate::page::Page;
use acsd_machine::StorageError;
use acsd_model::{Vault, path};
use acsd_proto::v1::{ListParametersRequest, ListParametersResponse};

pub(super) fn list(
    backend: &Backend,
    vault: &Vault,
    request: &ListParametersRequest,
) -> Result<ListParametersResponse> {
    let prefix = request.prefix.trim();
    let page = Page::<String>::new(&[&request.device, prefix], request.page_size, 1000, &request.page_token)?;
    let (id, last_contact, layers) = backend.device(&request.device, |view, row| {
        Ok((row.device.id.clone(), row.activity.last_contact, view.layers(row.number)?))
    })?;
    let tree = layers.tree().map_err(StorageError::from)?;

    let is_due = |path: &str| page.start.as_ref().is_none_or(|start| path::natural_order(path, start).is_ge());
    let literal = prefix.split('*').next().unwrap_or_default();
    let mut nodes: Vec<_> = tree.under(literal).filter(|(path, _)| starts_with(path, prefix) && is_due(path)).collect();
    nodes.sort_by(|a, b| path::natural_order(a.0, b.0));

    let mut warnings = Vec::new();
    if nodes.is_empty() && page.start.is_none() {
        let remedy = "check the spelling, or have the device read it with a refresh task";
        warnings.push(format!("nothing that is stored for this device starts with {:?}; {remedy}", excerpt(prefix)));
    }
    let secrets = Secrets::new(vault, request.reveal);
    let rows =
        nodes.into_iter().map(|(path, node)| Ok((path.into(), parameter(&id, last_contact, path, node, secrets))));
    let (parameters, next_page_token) = page.fill(rows)?;
    Ok(ListParametersResponse { parameters, next_page_token, warnings })
}

/// Whether `path` starts with `prefix`, in which `*` stands for an instance number.
fn starts_with(path: &str, prefix: &str) -> bool {
    let Some((literal, rest)) = prefix.split_once('*') else { return path.starts_with(prefix) };
    path.strip_prefix(literal).is_some_and(|tail| {
        let after = tail.trim_start_matches(|c: char| c.is_ascii_digit());
        after.len() < tail.len() && starts_with(after, rest)
    })
}

#[cfg(test)]
mod tests {
    use super::starts_with;

    #[test]
    fn a_star_in_a_prefix_is_any_instance() {
        assert!(["", "D.Ho", "D.Host.*", "D.Host.*.Name"].iter().all(|prefix| starts_with("D.Host.12.Name", prefix)));
        assert!(!["D.*.12.", "D.Host.*.MAC", "D.Host.1."].iter().any(|prefix| starts_with("D.Host.12.Name", prefix)));
    }
}
