//! The log as openraft uses it.

use super::{Log, Stored};
use crate::StoreError;
use crate::types::{Entry, LogId, TypeConfig, Vote};
use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use raft_log::api::raft_log_writer::RaftLogWriter;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use tokio::sync::oneshot;

/// A read for replication stops after the entry that takes it to this size.
const LIMITED_READ_BYTES: u64 = 1 << 20;

/// openraft's log storage and log reader.
#[derive(Clone)]
pub struct LogStore(pub(crate) Arc<Log>);

impl LogStore {
    async fn synced(&self) -> io::Result<()> {
        let (done, result) = oneshot::channel();
        self.0.sync(move |synced| drop(done.send(synced)));
        Ok(result.await.unwrap_or(Err(StoreError::Closed))?)
    }
}

impl RaftLogReader<TypeConfig> for LogStore {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let start = match range.start_bound() {
            Bound::Included(index) => *index,
            Bound::Excluded(index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(index) => index.saturating_add(1),
            Bound::Excluded(index) => *index,
            Bound::Unbounded => u64::MAX,
        };
        Ok(self.0.entries(start, end, u64::MAX)?)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        Ok(self.0.entries(start, end, LIMITED_READ_BYTES)?)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.vote())
    }
}

impl RaftLogStorage<TypeConfig> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<TypeConfig>> {
        Ok(LogState { last_purged_log_id: self.0.purged(), last_log_id: self.0.last() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.0.write(|wal| wal.save_vote(Stored(*vote)))?;
        self.synced().await
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        if let Some(committed) = committed {
            self.0.write(|wal| wal.commit(Stored(committed)))?;
            self.0.commit_is_buffered.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.0.committed())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<TypeConfig>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let entries = entries.into_iter().map(|entry| (Stored(entry.log_id), Stored(entry.payload)));
        self.0.write(|wal| wal.append(entries))?;
        let syncing = {
            let mut group = self.0.group.lock();
            group.waiting.push(callback);
            std::mem::replace(&mut group.syncing, true)
        };
        if !syncing {
            self.0.sync_group();
        }
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let from = last.map_or(0, |last| last.index + 1);
        if self.0.last().is_none_or(|held| held.index < from) {
            return Ok(());
        }
        // Nothing that is purged can be truncated.
        let from = self.0.purged().map_or(from, |purged| from.max(purged.index + 1));
        self.0.write(|wal| wal.truncate(from))?;
        // Else a power cut could bring the entries back beside a newer snapshot that contradicts them.
        self.synced().await
    }

    async fn purge(&mut self, up_to: LogId) -> io::Result<()> {
        self.0.write(|wal| wal.purge(Stored(up_to)))?;
        // The sync is what deletes the chunks. A failure stops the node through its health.
        self.0.sync(|_| ());
        Ok(())
    }
}
