//! The methods that read a device (TR-069 §A.3.2).

use std::collections::BTreeSet;
use std::time::Duration;

use acsd_cwmp::{AcsRequest, CpeResponse, Fault, ParameterAttributes, ParameterInfo, ParameterValue, fault_code};

use super::{Device, fault};
use crate::Quirk;
use crate::model::{Entry, Role};
use crate::quirk::argument;

/// The object that [`Quirk::EndlessTree`] nests in the root and in itself.
const ENDLESS: &str = "X_0AC5E1_More.";

impl Device {
    pub(super) fn get_names(&self, path: &str, next_level: bool) -> Result<CpeResponse, Fault> {
        if path.is_empty() && self.config.has(Quirk::NoEmptyPath) {
            return Err(fault(fault_code::INVALID_PARAMETER_NAME));
        }
        let mut entries = self.covered(path)?;
        if next_level && !is_partial(path) {
            return Err(fault(fault_code::INVALID_ARGUMENTS));
        }
        if next_level {
            entries.retain(|(name, _)| name[path.len()..].split_inclusive('.').count() == 1);
        }
        let hides_writable = self.config.has(Quirk::FalseReadOnly);
        let info = |name: &str, writable| ParameterInfo { name: name.to_owned(), writable: Some(writable) };
        let mut names: Vec<_> = entries
            .into_iter()
            .map(|(name, entry)| info(name, entry.writable && (is_partial(name) || !hides_writable)))
            .collect();
        let parent = if path.is_empty() && !next_level { self.tree.model.root() } else { path };
        if self.is_endless(parent) {
            names.push(info(&format!("{parent}{ENDLESS}"), false));
        }
        if self.config.has(Quirk::NoNames) {
            names.clear();
        }
        Ok(CpeResponse::GetParameterNames(names))
    }

    pub(super) fn get_values(&self, paths: &[String], now: Duration) -> Result<CpeResponse, Fault> {
        let parameters = self.parameters(paths)?;
        let poisons = |quirk: &Quirk| matches!(quirk, Quirk::Poisoned(ending) if parameters.iter().any(|(path, _)| path.ends_with(ending)));
        if self.config.quirks.iter().any(poisons) {
            return Err(fault(fault_code::INTERNAL_ERROR));
        }
        if argument!(self.config, ReadLimit).is_some_and(|&limit| parameters.len() > limit) {
            return Err(fault(fault_code::RESOURCES_EXCEEDED));
        }
        Ok(CpeResponse::GetParameterValues(
            parameters.into_iter().map(|(path, entry)| self.reported(path, entry, now)).collect(),
        ))
    }

    pub(super) fn get_attributes(&self, paths: &[String]) -> Result<CpeResponse, Fault> {
        let entries = self.parameters(paths)?.into_iter().map(|(path, _)| {
            let own = self.attributes_of(path);
            ParameterAttributes {
                name: path.to_owned(),
                notification: Some(own.notification),
                access_list: own.access_list,
            }
        });
        Ok(CpeResponse::GetParameterAttributes(entries.collect()))
    }

    /// A parameter as the ACS sees it.
    pub(super) fn reported(&self, path: &str, entry: &Entry, now: Duration) -> ParameterValue {
        let value =
            if entry.role == Role::Secret { String::new() } else { self.tree.value(path, entry, self.up_time(now)) };
        ParameterValue { name: path.to_owned(), value: Some(value), value_type: Some(entry.value_type.clone()) }
    }

    /// The parameters that `paths` cover, each once. One unknown path fails them all.
    pub(super) fn parameters<'a>(&'a self, paths: &'a [String]) -> Result<Vec<(&'a str, &'a Entry)>, Fault> {
        let (mut parameters, mut seen) = (Vec::new(), BTreeSet::new());
        for path in paths {
            parameters
                .extend(self.covered(path)?.into_iter().filter(|(path, _)| !is_partial(path) && seen.insert(*path)));
        }
        Ok(parameters)
    }

    pub(super) fn is_full_read(&self, request: &AcsRequest) -> bool {
        let is_top = |path: &String| path.is_empty() || path == self.tree.model.root();
        match request {
            AcsRequest::GetParameterNames { path, next_level } => !next_level && is_top(path),
            AcsRequest::GetParameterValues { paths } => paths.iter().any(is_top),
            _ => false,
        }
    }

    /// The parameter at `path`, or the object there and everything below it.
    fn covered<'a>(&'a self, path: &'a str) -> Result<Vec<(&'a str, &'a Entry)>, Fault> {
        let entries = match is_partial(path) {
            true => self.tree.subtree(path),
            false => self.tree.entry(path).map(|entry| (path, entry)).into_iter().collect(),
        };
        if entries.is_empty() && !self.is_endless(path) {
            return Err(fault(fault_code::INVALID_PARAMETER_NAME));
        }
        Ok(entries)
    }

    fn is_endless(&self, path: &str) -> bool {
        self.config.has(Quirk::EndlessTree) && path.trim_end_matches(ENDLESS) == self.tree.model.root()
    }
}

/// Whether `path` names an object, or the top of the tree, rather than a parameter.
fn is_partial(path: &str) -> bool {
    path.is_empty() || path.ends_with('.')
}
