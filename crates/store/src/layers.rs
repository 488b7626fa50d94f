//! The records, as layers in which a newer change hides an older one.
//!
//! From newest to oldest: the active changes, frozen changes that wait to be written back, the cache of all earlier
//! changes since the snapshot, and the snapshot. A frozen layer is dropped only when the layers below hold all of it,
//! so readers never see a write-back in part.

use crate::cache::Cache;
use crate::error::{Health, StoreError};
use crate::snapshot::Table;
use acsd_machine::{Records, RecordsMut, StorageError, Visitor};
use std::collections::{BTreeMap, VecDeque};
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

/// About what the map and the allocator add to each change.
const CHANGE_OVERHEAD: usize = 96;

/// New values, and `None` for records that were deleted.
#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) map: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// About how much memory they take.
    pub(crate) bytes: usize,
}

impl Changes {
    fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        let fixed = key.capacity() + CHANGE_OVERHEAD;
        self.bytes += value.as_ref().map_or(0, Vec::capacity);
        match self.map.insert(key, value) {
            Some(old) => self.bytes -= old.map_or(0, |old| old.capacity()),
            None => self.bytes += fixed,
        }
    }
}

#[derive(Default)]
pub(crate) struct Layers {
    pub(crate) active: Changes,
    /// Oldest first.
    pub(crate) frozen: VecDeque<Arc<Changes>>,
    pub(crate) cache: Option<Cache>,
    pub(crate) table: Option<Arc<Table>>,
    pub(crate) health: Health,
}

impl Layers {
    pub(crate) fn freeze(&mut self) -> Arc<Changes> {
        let changes = Arc::new(std::mem::take(&mut self.active));
        self.frozen.push_back(changes.clone());
        changes
    }

    /// The records as they were when the oldest frozen layer was frozen. They stay so until the next write-back.
    pub(crate) fn oldest_view(&self) -> Self {
        Self {
            active: Changes::default(),
            frozen: self.frozen.front().cloned().into_iter().collect(),
            cache: self.cache.clone(),
            table: self.table.clone(),
            health: self.health.clone(),
        }
    }

    pub(crate) fn snapshot_bytes(&self) -> u64 {
        self.table.as_ref().map_or(0, |table| table.file().size())
    }

    /// Visits every record in key order.
    pub(crate) fn for_each(
        &self,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.scan_all_layers(KeyRange { start: &[], end: None }, &mut |key, value| Ok(visit(key, value)?))
    }

    fn in_memory(&self) -> impl Iterator<Item = &Changes> {
        std::iter::once(&self.active).chain(self.frozen.iter().rev().map(Arc::as_ref))
    }

    fn lookup(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        if let Some(change) = self.in_memory().find_map(|changes| changes.map.get(key)) {
            return Ok(change.clone());
        }
        if let Some(cache) = &self.cache
            && let Some(change) = cache.get(key)?
        {
            return Ok(change.map(|value| value.as_ref().to_vec()));
        }
        self.table.as_ref().map_or(Ok(None), |table| table.get(key))
    }

    fn scan_all_layers(&self, range: KeyRange<'_>, visit: Visit<'_>) -> Result<(), StoreError> {
        match self.scan_from(0, range, visit) {
            Ok(()) | Err(Stop::Enough) => Ok(()),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// Scans all but the newest `depth` layers.
    fn scan_from(&self, depth: usize, range: KeyRange<'_>, visit: Visit<'_>) -> Result<(), Stop> {
        if let Some(changes) = self.in_memory().nth(depth) {
            let changes = changes.map.range::<[u8], _>(range).map(|(key, value)| Ok((key, value.as_ref())));
            return overlay(changes, |visit| self.scan_from(depth + 1, range, visit), visit);
        }
        let table = |visit: Visit<'_>| self.table.as_ref().map_or(Ok(()), |table| table.scan(range, visit));
        match &self.cache {
            Some(cache) => overlay(cache.range(range), table, visit),
            None => table(visit),
        }
    }

    /// A failed read stops the node even if the reader ignores it.
    fn fail(&self, error: StoreError) -> StorageError {
        StorageError(self.health.fail(error).to_string())
    }
}

impl Records for Layers {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StorageError> {
        self.lookup(key).map_err(|error| self.fail(error))
    }

    fn scan(&self, start: &[u8], end: &[u8], visit: Visitor<'_>) -> Result<(), StorageError> {
        if start >= end {
            return Ok(());
        }
        let mut visit = |key: &[u8], value: &[u8]| visit(key, value).continue_value().ok_or(Stop::Enough);
        self.scan_all_layers(KeyRange { start, end: Some(end) }, &mut visit).map_err(|error| self.fail(error))
    }
}

impl RecordsMut for Layers {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.active.set(key, Some(value));
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.active.set(key, None);
    }
}

/// The keys from `start` up to, but not including, `end`.
#[derive(Clone, Copy)]
pub(crate) struct KeyRange<'a> {
    pub(crate) start: &'a [u8],
    pub(crate) end: Option<&'a [u8]>,
}

impl RangeBounds<[u8]> for KeyRange<'_> {
    fn start_bound(&self) -> Bound<&[u8]> {
        Bound::Included(self.start)
    }

    fn end_bound(&self) -> Bound<&[u8]> {
        self.end.map_or(Bound::Unbounded, Bound::Excluded)
    }
}

pub(crate) type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<(), Stop>;

/// Why a scan ends early.
pub(crate) enum Stop {
    Enough,
    Failed(StoreError),
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Self::Failed(error)
    }
}

/// Visits the records that `below` visits, with ordered `changes` made to them.
fn overlay<K: AsRef<[u8]>, V: AsRef<[u8]>>(
    mut changes: impl Iterator<Item = Result<(K, Option<V>), StoreError>>,
    below: impl FnOnce(Visit<'_>) -> Result<(), Stop>,
    visit: Visit<'_>,
) -> Result<(), Stop> {
    let mut next = changes.next().transpose()?;
    if next.is_none() {
        return below(visit);
    }
    below(&mut |key, value| {
        while let Some((changed, change)) = next.take_if(|(changed, _)| changed.as_ref() <= key) {
            change.map_or(Ok(()), |value| visit(changed.as_ref(), value.as_ref()))?;
            next = changes.next().transpose()?;
            if changed.as_ref() == key {
                return Ok(());
            }
        }
        visit(key, value)
    })?;
    for change in next.map(Ok).into_iter().chain(changes) {
        if let (key, Some(value)) = change? {
            visit(key.as_ref(), value.as_ref())?;
        }
    }
    Ok(())
}
