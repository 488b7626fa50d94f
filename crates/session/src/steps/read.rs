//! Get, refresh and verify.

use super::reader::{TreeReader, may_be_empty};
use super::{MAX_PATH_FAULTS, fail_on, finding_at};
use crate::learning::clip;
use crate::run::{Attempt, Halt};
use acsd_model::tree::{Listing, Node, Tree};
use acsd_model::{Assignment, PathFault, Trouble, path};
use acsd_state::Reader;
use std::collections::BTreeSet;

const NO_VALUE: &str = "the device gave no value for it";

impl<R: Reader> Attempt<'_, R> {
    pub(super) async fn get(&mut self, selectors: &[String]) -> Result<(), Halt> {
        let (paths, mut faults) = self.resolve_each(selectors).await?;
        faults.extend(self.read(&paths).await?);
        self.output_values(&self.values_under(&paths));
        fail_on(faults)
    }

    pub(super) fn values_under(&self, paths: &[String]) -> Tree {
        let mut values = Tree::default();
        for wanted in paths {
            let object = format!("{wanted}.");
            let at_or_under = self.findings.tree.under(wanted).filter(|(path, node)| {
                node.reading.is_some() && (path::covers(wanted, path) || path.starts_with(&object))
            });
            at_or_under.for_each(|(path, node)| values.update(path.into(), node.clone()));
        }
        values
    }

    pub(super) fn output_values(&mut self, values: &Tree) {
        self.output.parameter_count = values.len() as u32;
        self.output.values = values.to_bytes().into();
    }

    /// Reads `paths` into the findings, and yields a fault for each that could not be read.
    pub(super) async fn read(&mut self, paths: &[String]) -> Result<Vec<PathFault>, Halt> {
        let mut reader = TreeReader::new(self);
        reader.read_values(paths.to_vec()).await?;
        let mut faults = reader.faults;
        let faulted: BTreeSet<_> = faults.iter().map(|fault| fault.path.clone()).collect();
        for path in paths.iter().filter(|path| !faulted.contains(*path)).take_while(|_| faulted.len() < MAX_PATH_FAULTS)
        {
            let tree = &self.findings.tree;
            let is_read = match path::is_object(path) {
                true if tree.under(path).any(|(_, node)| node.reading.is_some()) => true,
                true => may_be_empty(path) && !self.lists_parameters_under(path) && !self.is_missing(path).await?,
                false => tree.get(path).and_then(Node::value).is_some() || tree.get(&format!("{path}.")).is_some(),
            };
            faults.extend((!is_read).then(|| finding_at(path, NO_VALUE)));
        }
        Ok(faults)
    }

    fn lists_parameters_under(&self, object: &str) -> bool {
        self.findings.tree.under(object).any(|(path, _)| !path::is_object(path))
    }

    /// Some devices answer for an object that they lack as for an empty one. The objects above it tell which it is.
    pub(super) async fn is_missing(&mut self, object: &str) -> Result<bool, Halt> {
        let is_found = |attempt: &Self| {
            let tree = &attempt.findings.tree;
            tree.under(object).next().is_some() || tree.get(object.trim_end_matches('.')).is_some()
        };
        if is_found(self) || (path::row(object).is_empty() && self.stored.shape.describe(object).is_some()) {
            return Ok(false);
        }
        let mut above = path::parent(object);
        while !above.is_empty() {
            if TreeReader::new(self).names(above, true).await?.is_ok_and(|count| count > 0) {
                return Ok(!is_found(self));
            }
            above = path::parent(above);
        }
        Ok(false)
    }

    pub(super) async fn refresh(&mut self, selector: &str) -> Result<(), Halt> {
        let mut faults = Vec::new();
        for path in self.resolve(selector).await? {
            faults.extend(self.discover(path).await?);
        }
        fail_on(faults)
    }

    async fn discover(&mut self, path: String) -> Result<Vec<PathFault>, Halt> {
        let is_known_parameter = self.stored.shape.describe(&path).is_some();
        let object = if path::is_object(&path) { path.clone() } else { format!("{path}.") };
        let is_root = path::parent(&object).is_empty();
        let mut reader = TreeReader::new(self);

        let may_be_object = path == object || !is_known_parameter;
        let (mut has_values, mut has_names) = (false, false);
        if may_be_object && !reader.walks {
            if reader.attempt.stored.shape.is_whole() && !reader.is_tainted(&object) {
                has_values = reader.values(vec![object.clone()]).await?.is_ok_and(|count| count > 0);
                has_names = has_values && reader.attempt.name_from_model(&object);
            }
            has_names = has_names || reader.names(&object, false).await?.is_ok_and(|count| count > 0);
        }
        let is_refusal_news = !reader.walks || reader.blames_device;
        reader.walks |= !has_names;
        if !(has_names && has_values) {
            reader.read_values([if has_names { object.clone() } else { path.clone() }]).await?;
        }

        let (mut faults, walked) = (reader.faults, reader.walks);
        let found = self.findings.tree.under(&path).filter(|(_, node)| node.reading.is_some()).count();
        self.output.parameter_count += found as u32;
        if faults.is_empty() && found == 0 && self.lists_parameters_under(&object) {
            faults.push(finding_at(&path, NO_VALUE));
        }
        let is_blank = faults.is_empty() && found == 0 && (is_root || !has_names);
        if is_blank && (is_root || !path::is_object(&path) || self.is_missing(&path).await?) {
            faults.push(finding_at(&path, "the device listed nothing there"));
        }
        if is_root && faults.is_empty() {
            self.findings.is_whole = true;
            self.lessons.has_given_whole_tree = !walked && !self.stored.knowledge.habits.has_given_whole_tree;
            if walked && is_refusal_news {
                self.note_trouble(Trouble { needs_walk: true, ..Trouble::default() });
            }
        }
        Ok(faults)
    }

    /// Completes a subtree's values with what the model's first device said of their names, if that covers them all.
    fn name_from_model(&mut self, object: &str) -> bool {
        self.findings.tree.complete();
        let is_covered = self.stored.shape.describe_all(&mut self.findings.tree, object);
        if is_covered {
            self.findings.listings.push((object.into(), Listing::Names));
        }
        is_covered
    }

    pub(super) async fn verify(&mut self, written: &[Assignment]) -> Result<(), Halt> {
        self.get(&written.iter().map(|one| one.path.clone()).collect::<Vec<_>>()).await?;
        fail_on(self.differences(written, "the device said that it would apply"))
    }

    /// The values that this step has read back as something else, each with `promise` before what was written.
    pub(super) fn differences(&self, written: &[Assignment], promise: &str) -> Vec<PathFault> {
        let differs = |one: &Assignment| {
            let (actual, wanted) = (self.findings.tree.text(&one.path)?, one.value.text()?);
            let text = format!("{promise} {:?}, but has {:?}", clip(wanted), clip(actual));
            (!self.has_value(&one.path, wanted)).then(|| finding_at(&one.path, text))
        };
        written.iter().filter_map(differs).collect()
    }
}
