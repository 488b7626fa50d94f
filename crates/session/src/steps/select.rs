//! Turns a selector into the device's own paths. Tables are read afresh for each step, since rows come, go and are
//! renumbered without our hearing of it.

use super::reader::TreeReader;
use super::{fail_on, failure_at, fault_at, finding_at};
use crate::run::{Attempt, Halt};
use acsd_cwmp::fault_code;
use acsd_model::selector::{Condition, Part, Selector};
use acsd_model::tree::Listing;
use acsd_model::{Mac, PathFault, ValueType, path};
use acsd_state::Reader;
use std::collections::BTreeSet;

/// The most rows that a table may have for a step to work on it, and the most paths that a selector may stand for.
pub(super) const MAX_ROWS: usize = 4096;

impl<R: Reader> Attempt<'_, R> {
    /// The distinct paths that a read's selectors stand for, and the faults of those that could not be followed.
    pub(super) async fn resolve_each(&mut self, selectors: &[String]) -> Result<(Vec<String>, Vec<PathFault>), Halt> {
        let (mut paths, mut faults, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for selector in selectors {
            match self.resolve(selector).await {
                Ok(found) => paths.extend(found.into_iter().filter(|path| seen.insert(path.clone()))),
                Err(Halt::Failed(failure)) if !failure.paths.is_empty() => faults.extend(failure.paths),
                Err(halt) => return Err(halt),
            }
        }
        Ok((paths, faults))
    }

    /// The paths that a write's selector stands for. A write to nothing is no success.
    pub(super) async fn resolve_some(&mut self, selector: &str) -> Result<Vec<String>, Halt> {
        let paths = self.resolve(selector).await?;
        if paths.is_empty() { Err(failure_at(selector, "no row matches")) } else { Ok(paths) }
    }

    pub(super) async fn resolve(&mut self, text: &str) -> Result<Vec<String>, Halt> {
        if text.is_empty() {
            return Ok(vec![self.root().into()]);
        }
        self.follow(text, &parse(text)?).await
    }

    /// The table that a new row goes in.
    pub(super) async fn one_table(&mut self, text: &str, selector: &Selector) -> Result<String, Halt> {
        match self.follow(text, selector).await?.as_slice() {
            [table] => Ok(table.clone()),
            [] => Err(failure_at(text, "no table matches")),
            tables => Err(failure_at(text, format!("{} tables match; choose one by key or number", tables.len()))),
        }
    }

    async fn follow(&mut self, text: &str, selector: &Selector) -> Result<Vec<String>, Halt> {
        let mut paths = vec![String::new()];
        for part in &selector.0 {
            match part {
                Part::Names(names) => {
                    // A value that refers to an object may bring a dot of its own.
                    let names = self.names.fill(names)?.replace("..", ".");
                    paths.iter_mut().for_each(|path| path.push_str(&names));
                }
                Part::Rows(key) => paths = self.matching_rows(&paths, &self.fill_key(key)?).await?,
            }
            if paths.len() > MAX_ROWS {
                return Err(failure_at(text, format!("more than {MAX_ROWS} rows match")));
            }
            for path in &paths {
                path::check(path).map_err(|cause| failure_at(text, format!("it stands for {path:?}, but {cause}")))?;
            }
        }
        Ok(paths)
    }

    pub(super) fn fill_key(&self, key: &[Condition]) -> Result<Vec<Condition>, Halt> {
        key.iter().map(|one| Ok(Condition { name: one.name.clone(), value: self.names.fill(&one.value)? })).collect()
    }

    /// A table that only some of the rows above it have is no fault. One that none has is misspelt.
    async fn matching_rows(&mut self, tables: &[String], key: &[Condition]) -> Result<Vec<String>, Halt> {
        let (mut rows, mut missing) = (Vec::new(), Vec::new());
        for table in tables {
            match self.rows(table).await? {
                Ok(numbers) => rows.extend(numbers.iter().map(|number| format!("{table}{number}."))),
                Err(fault) if fault.code.is_none_or(|code| code == fault_code::INVALID_PARAMETER_NAME) => {
                    missing.push(fault);
                }
                Err(fault) => fail_on(vec![fault])?,
            }
        }
        if missing.len() == tables.len() {
            fail_on(missing)?;
        }
        self.read_keys(&rows, key).await?;
        rows.retain(|row| self.has_key(row, key));
        Ok(rows)
    }

    /// A table's instance numbers, sorted. The device is asked once in a step.
    pub(super) async fn rows(&mut self, table: &str) -> Result<Result<Vec<u32>, PathFault>, Halt> {
        let is_listed = |(listed, listing): &(String, Listing)| listed == table && *listing != Listing::Names;
        if !self.findings.listings.iter().any(is_listed)
            && let Err(fault) = TreeReader::new(self).list(table).await?
        {
            return Ok(Err(fault_at(table, &fault)));
        }
        let children = self.findings.tree.children(table);
        let mut rows: Vec<_> = children.iter().filter_map(|row| path::instance(path::leaf(row))).collect();
        rows.sort_unstable();
        rows.dedup();
        Ok(match (rows.is_empty(), children.is_empty()) {
            (true, false) => Err(finding_at(table, "it is no table")),
            (true, true) if self.is_missing(table).await? => Err(finding_at(table, "the device has no such table")),
            _ => Ok(rows),
        })
    }

    pub(super) async fn read_keys(&mut self, rows: &[String], key: &[Condition]) -> Result<(), Halt> {
        let paths = rows.iter().flat_map(|row| key.iter().map(move |one| format!("{row}{}", one.name)));
        let unread: Vec<_> = paths.filter(|path| self.findings.tree.text(path).is_none()).collect();
        fail_on(self.read(&unread).await?)
    }

    pub(super) fn has_key(&self, row: &str, key: &[Condition]) -> bool {
        key.iter().all(|one| self.has_value(&format!("{row}{}", one.name), &one.value))
    }

    /// Whether this step has read `wanted` at `path`, however the device spells it.
    pub(super) fn has_value(&self, path: &str, wanted: &str) -> bool {
        let Some(actual) = self.findings.tree.text(path) else { return false };
        let kind = self.findings.tree.get(path).and_then(|node| node.kind).unwrap_or(ValueType::STRING);
        let mac = |text: &str| text.parse::<Mac>().ok().filter(|_| text.contains([':', '-']));
        kind.is_same(actual, wanted) || mac(actual).is_some_and(|actual| Some(actual) == mac(wanted))
    }
}

pub(super) fn parse(text: &str) -> Result<Selector, Halt> {
    Selector::parse(text).map_err(|cause| failure_at(text, cause.to_string()))
}
