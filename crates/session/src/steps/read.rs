//! Get, refresh and verify.

use super::reader::{TreeReader, may_be_empty};
use super::{fail_on, finding_at};
use crate::run::{Attempt, Halt};
use acsd_model::tree::{Listing, Node, Tree};
use acsd_model::{Assignment, PathFault, ValueType, path};
use acsd_state::Reader;
use std::collections::BTreeSet;

impl<R: Reader> Attempt<'_, R> {
    pub(super) async fn get(&mut self, paths: &[String]) -> Result<(), Halt> {
        let mut seen = BTreeSet::new();
        let paths: Vec<_> =
            paths.iter().map(|path| self.rooted(path)).filter(|path| seen.insert(path.clone())).collect();
        let faults = self.read(&paths).await?;
        let mut values = Tree::default();
        for wanted in &paths {
            let object = format!("{wanted}.");
            let at_or_under = self.findings.tree.under(wanted).filter(|(path, node)| {
                node.reading.is_some() && (path::covers(wanted, path) || path.starts_with(&object))
            });
            at_or_under.for_each(|(path, node)| values.update(path.into(), node.clone()));
        }
        self.output_values(&values);
        fail_on(faults)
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
        let tree = &self.findings.tree;
        let is_read = |path: &str| {
            if path::is_object(path) {
                return may_be_empty(path) || tree.under(path).any(|(_, node)| node.reading.is_some());
            }
            tree.get(path).is_some_and(|node| node.reading.is_some()) || tree.get(&format!("{path}.")).is_some()
        };
        let left_out = paths.iter().filter(|path| !faulted.contains(*path) && !is_read(path));
        faults.extend(left_out.map(|path| finding_at(path, "the device gave no value for it")));
        Ok(faults)
    }

    pub(super) async fn refresh(&mut self, path: &str) -> Result<(), Halt> {
        let path = self.rooted(path);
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
        self.output.parameter_count = found as u32;
        if faults.is_empty() && found == 0 && (is_root || !path::is_object(&path) && !has_names) {
            faults.push(finding_at(&path, "the device listed nothing there"));
        }
        if is_root && faults.is_empty() {
            self.findings.is_whole = true;
            let lesson = Some(!walked).filter(|whole| *whole || is_refusal_news);
            self.lessons.reads_whole_tree = lesson.filter(|_| lesson > self.stored.knowledge.habits.reads_whole_tree);
        }
        fail_on(faults)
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
        let differs = |one: &Assignment| {
            let (node, wanted) = (self.findings.tree.get(&one.path)?, one.value.text()?);
            let (kind, actual) = (node.kind.unwrap_or(ValueType::STRING), Node::value(node)?.text()?);
            let text =
                format!("the device said that it would apply {wanted:?}, but has {:?}", crate::learning::clip(actual));
            (kind.spell(actual) != kind.spell(wanted)).then(|| finding_at(&one.path, text))
        };
        fail_on(written.iter().filter_map(differs).collect())
    }
}
