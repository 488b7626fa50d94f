//! Finds the devices that match a filter.
//!
//! The fleet is scanned in slices, with the state's lock released between them. Fields are compared in the rows
//! themselves. A path's values are picked out of the packed trees into a column for each slice, which is cached; an
//! entry counts only while its device's tree revision stands, so nothing ever has to be invalidated.

mod advice;
mod column;
mod subject;

use acsd_filter::Filter;
use acsd_machine::{StorageError, Time};
use acsd_model::{DeviceNumber, path::Wildcard};
use acsd_state::{Reader, Row, View};
pub use advice::explain_missing;
use column::Column;
use quick_cache::{Weighter, sync::Cache};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use subject::Candidate;

/// How many devices are examined under one lock, and share a column.
const SLICE: u32 = 256;

/// A filter, at the moment from which its relative times count.
pub struct Query {
    filter: Filter,
    paths: Vec<Arc<Wildcard>>,
    now: Time,
}

impl Query {
    /// Prepares `filter` for scanning.
    pub fn new(filter: Filter, now: Time) -> Self {
        Self { paths: filter.paths().iter().map(|path| Arc::new(Wildcard::new(path))).collect(), filter, now }
    }
}

/// Whether a device that was chosen by `filter`, and is now in a session, still matches it.
pub fn still_matches(view: View<'_>, row: Row<'_>, filter: &Filter, now: Time) -> Result<bool, StorageError> {
    let read = |path: &String| Column::default().refreshed(view, &Wildcard::new(path), &[row]).map(Arc::new);
    let columns = filter.paths().iter().map(read).collect::<Result<Vec<_>, _>>()?;
    Ok(filter.still_matches(&Candidate { row, columns: &columns }, now.0))
}

/// The cache of columns that a node's searches share.
pub struct Search {
    columns: Cache<ColumnKey, Arc<Column>, BySize>,
}

/// A path and the number of a slice.
type ColumnKey = (Arc<Wildcard>, u32);

#[derive(Clone)]
struct BySize;

impl Weighter<ColumnKey, Arc<Column>> for BySize {
    fn weight(&self, (path, _): &ColumnKey, column: &Arc<Column>) -> u64 {
        (path.name().len() + column.size()) as u64
    }
}

impl Search {
    /// A search whose cache takes at most `budget` bytes.
    pub fn new(budget: u64) -> Self {
        Self { columns: Cache::with_weighter((budget / 8192).max(1) as usize, budget, BySize) }
    }

    /// Visits the matching devices among `devices`, in order, until the visitor breaks. It runs under the lock.
    pub fn scan(
        &self,
        state: &impl Reader,
        query: &Query,
        devices: Range<u32>,
        mut visit: impl FnMut(Row<'_>) -> ControlFlow<()>,
    ) -> Result<(), StorageError> {
        let mut start = devices.start;
        while start < devices.end {
            let end = (start - start % SLICE).saturating_add(SLICE).min(devices.end);
            if state.view(|view| self.scan_slice(view, query, start..end, &mut visit))?.is_break() {
                break;
            }
            start = end;
        }
        Ok(())
    }

    fn scan_slice(
        &self,
        view: View<'_>,
        query: &Query,
        devices: Range<u32>,
        visit: impl FnMut(Row<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, StorageError> {
        let rows = devices.clone().filter_map(|number| view.row(DeviceNumber(number)));
        let columns =
            query.paths.iter().map(|path| self.column(view, query, path, devices.start / SLICE, rows.clone()));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let matches = |row: &Row<'_>| query.filter.matches(&Candidate { row: *row, columns: &columns }, query.now.0);
        Ok(rows.filter(matches).try_for_each(visit))
    }

    /// The column of `path`, current for each of `rows` whose fields do not settle the verdict.
    fn column<'a>(
        &self,
        view: View<'_>,
        query: &Query,
        path: &Arc<Wildcard>,
        slice: u32,
        rows: impl Iterator<Item = Row<'a>>,
    ) -> Result<Arc<Column>, StorageError> {
        let key = (path.clone(), slice);
        let cached = self.columns.get(&key).unwrap_or_default();
        let is_open =
            |row: Row<'_>| query.filter.matches_by_fields(&Candidate { row, columns: &[] }, query.now.0).is_none();
        let stale: Vec<_> = rows.filter(|row| !cached.is_current(*row) && is_open(*row)).collect();
        if stale.is_empty() {
            return Ok(cached);
        }
        let column = Arc::new(cached.refreshed(view, path, &stale)?);
        self.columns.insert(key, column.clone());
        Ok(column)
    }
}
