//! What to tell an operator whose path found nothing.

use acsd_machine::StorageError;
use acsd_model::path::{self, Wildcard};
use acsd_model::{DataModel, is_secret};
use acsd_state::Reader;

/// How many of the newest shapes are searched for a likeness.
const SHAPES: usize = 100;
/// How many slips of the hand a name may be from the one that was meant.
const SLIPS: usize = 3;

/// Why no device may have a value at `path`, and what to do about it.
pub fn explain_missing(state: &impl Reader, path: &str) -> Result<String, StorageError> {
    if is_secret(path) {
        return Ok(format!("{path} is a secret, and a filter never matches on a secret"));
    }
    let wanted = Wildcard::new(path);
    let mut nearest: Option<(usize, String)> = None;
    for id in state.view(|view| view.shape_ids()).rev().take(SHAPES) {
        let shape = state.view(|view| view.shape(id))?;
        let near = shape.names().filter_map(|name| Some((distance(wanted.name(), name)?, name))).min();
        nearest = nearest.into_iter().chain(near.map(|(distance, name)| (distance, name.to_owned()))).min();
    }
    let remedy = match nearest {
        Some((0, name)) if name != path => format!("check its instance numbers, or try {name}"),
        Some((1.., name)) if path::is_object(&name) => format!("name a parameter under {name}"),
        Some((1.., name)) => format!("did you mean {name}?"),
        _ => "check its spelling, or have devices read it with a refresh task".into(),
    };
    Ok(format!("no device has a value for {path}; {remedy}"))
}

/// Zero for equal names only. Case and the root object count for less than any other slip.
fn distance(wanted: &str, known: &str) -> Option<usize> {
    if wanted == known {
        return Some(0);
    }
    let [wanted, known] = [wanted, known].map(|name| DataModel::below_root(name).unwrap_or(name));
    if wanted.len().abs_diff(known.len()) > SLIPS {
        return None;
    }
    let slips = strsim::osa_distance(&wanted.to_ascii_lowercase(), &known.to_ascii_lowercase());
    (slips <= SLIPS).then_some(1 + slips)
}
