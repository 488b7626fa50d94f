//! What `{name}` stands for: the row or value that an earlier step of the task yielded.

use super::failure_at;
use crate::run::{Attempt, Halt};
use acsd_machine::Time;
use acsd_model::selector::{self, INSTANCE};
use acsd_model::tree::Tree;
use acsd_model::{Step, StepResult, Value, is_secret, path};
use acsd_state::Reader;
use std::collections::BTreeMap;

/// The meaning of each reference, or why it has none. That matters only to a step that uses it.
pub(crate) struct Names {
    meanings: BTreeMap<String, Result<String, String>>,
    /// The name and selector of each row that must be found again, as the device has restarted since.
    to_find: Vec<(String, String)>,
}

impl Names {
    pub(crate) fn new(steps: &[Step], results: &[StepResult], last_boot: Option<Time>) -> Self {
        let mut names = Self { meanings: BTreeMap::new(), to_find: Vec::new() };
        for (step, result) in steps.iter().zip(results) {
            let Step::Named(name, step) = step else { continue };
            let has_restarted = last_boot > Some(result.finished_at);
            match &**step {
                Step::Get(_) => drop(names.meanings.insert(name.clone(), only_value(&result.output.values))),
                Step::EnsureRow { row, .. } if has_restarted => names.to_find.push((name.clone(), row.clone())),
                _ if has_restarted => {
                    let why = "the device has restarted since, and may have renumbered its rows; ensure a row by key";
                    names.bind_row(name, Err(why.into()));
                }
                _ => names.bind_row(name, result.output.row.clone().ok_or("the row's number is not known".into())),
            }
        }
        names
    }

    /// A row stands for its path without the dot, which is how TR-181 refers to one.
    fn bind_row(&mut self, name: &str, row: Result<String, String>) {
        self.meanings.insert([name, INSTANCE].concat(), row.clone().map(|row| path::leaf(&row).into()));
        self.meanings.insert(name.into(), row.map(|row| row.trim_end_matches('.').into()));
    }

    /// `text` with its references replaced.
    pub(super) fn fill(&self, text: &str) -> Result<String, Halt> {
        for (place, name) in selector::references(text) {
            if let Some(Err(why)) = self.meanings.get(name) {
                return Err(failure_at(&text[place], why));
            }
        }
        Ok(selector::substitute(text, |name| self.meanings.get(name)?.as_deref().ok()))
    }
}

fn only_value(values: &[u8]) -> Result<String, String> {
    let values = Tree::from_bytes(values).map_err(|corrupt| corrupt.to_string())?;
    match values.under("").filter_map(|(path, node)| Some((path, node.value()?))).collect::<Vec<_>>()[..] {
        // A secret that reads back empty is not sealed, but neither is that its value.
        [(path, Value::Text(text))] if !is_secret(path) => Ok(text.clone()),
        [_] => Err("its value is a secret".into()),
        ref others => Err(format!("its step read {} values, not one", others.len())),
    }
}

impl<R: Reader> Attempt<'_, R> {
    pub(super) async fn find_named_rows(&mut self) -> Result<(), Halt> {
        for (name, selector) in std::mem::take(&mut self.names.to_find) {
            let row = match self.resolve_each(&[selector]).await?.0.as_slice() {
                [row] => Ok(row.clone()),
                rows => Err(format!("since the device restarted, {} rows have its key", rows.len())),
            };
            self.names.bind_row(&name, row);
        }
        Ok(())
    }
}
