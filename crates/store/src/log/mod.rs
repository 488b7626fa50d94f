//! The Raft log and vote, and the node's identity, which lives and dies with them.
//!
//! Writes are buffered in order and synced by the `raft-log` crate's thread. Appends that arrive during a sync share
//! the next one. The committed index costs no write of its own: it rides with the next append, or with [`Log::tick`].

mod codec;
mod raft;

pub use raft::LogStore;

use crate::data_dir::{self, DataDir};
use crate::error::{At, Health, StoreError};
use crate::types::{Entry, LogId, NodeId, TypeConfig, Vote, command_bytes};
use codec::{LogTypes, Stored};
use openraft::storage::IOFlushed;
use parking_lot::{Mutex, RwLock};
use raft_log::RaftLog;
use raft_log::api::raft_log_writer::RaftLogWriter;
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// Purging frees whole chunks.
const CHUNK_BYTES: usize = 4 << 20;
const CHUNK_RECORDS: usize = 32 << 10;

type Wal = RaftLog<LogTypes>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) node_id: NodeId,
    /// How many times the node has started.
    pub(crate) incarnation: u64,
}

impl Identity {
    pub(crate) fn random() -> Self {
        Self { node_id: rand::random_range(1..1 << 63), incarnation: 0 }
    }
}

pub(crate) struct Log {
    wal: RwLock<Wal>,
    group: Arc<Mutex<Group>>,
    commit_is_buffered: AtomicBool,
    path: Arc<Path>,
    health: Health,
    // Last, so that the lock outlives the final flush.
    _dir: DataDir,
}

/// The appends that wait for the running sync to end, so as to share the next.
#[derive(Default)]
struct Group {
    syncing: bool,
    waiting: Vec<IOFlushed<TypeConfig>>,
}

impl Log {
    pub(crate) fn open(dir: &DataDir, health: Health) -> Result<Self, StoreError> {
        let path = dir.log();
        data_dir::create_dir(&path)?;
        let text = path.to_str().ok_or_else(|| io::Error::other("the path is not UTF-8")).at(&path)?;
        let mut config = raft_log::Config::new(text);
        config.wal.read_buffer_size = Some(256 << 10);
        config.wal.chunk_max_size = Some(CHUNK_BYTES);
        config.wal.chunk_max_records = Some(CHUNK_RECORDS);
        config.wal.flush_batch_wait = Some(Duration::ZERO);
        // The open chunk is read only from this cache, so all of it must fit.
        config.log_cache_capacity = Some(CHUNK_BYTES);
        config.log_cache_max_items = Some(CHUNK_RECORDS);
        let wal = match Wal::open(Arc::new(config)) {
            Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
                return Err(StoreError::DamagedLog(path, error.to_string()));
            }
            opened => opened.at(&path)?,
        };
        Ok(Self {
            wal: RwLock::new(wal),
            group: Arc::default(),
            commit_is_buffered: AtomicBool::new(false),
            path: path.into(),
            health,
            _dir: dir.clone(),
        })
    }

    /// `None` in a log that was never used.
    pub(crate) fn identity(&self) -> Option<Identity> {
        self.wal.read().log_state().user_data.as_ref().map(|stored| stored.0)
    }

    pub(crate) fn vote(&self) -> Option<Vote> {
        self.wal.read().log_state().vote().map(|stored| stored.0)
    }

    pub(crate) fn last(&self) -> Option<LogId> {
        self.wal.read().log_state().last().map(|stored| stored.0)
    }

    pub(crate) fn committed(&self) -> Option<LogId> {
        self.wal.read().log_state().committed().map(|stored| stored.0)
    }

    pub(crate) fn purged(&self) -> Option<LogId> {
        self.wal.read().log_state().purged().map(|stored| stored.0)
    }

    /// The entries from `start` up to `end` that the log holds, stopping once their commands reach `max_bytes`.
    pub(crate) fn entries(&self, start: u64, end: u64, max_bytes: u64) -> Result<Vec<Entry>, StoreError> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for entry in self.wal.read().read(start, end.max(start)) {
            let (Stored(log_id), Stored(payload)) = entry.at(&self.path).map_err(|error| self.health.fail(error))?;
            bytes += command_bytes(&payload);
            entries.push(Entry { log_id, payload });
            if bytes >= max_bytes {
                break;
            }
        }
        Ok(entries)
    }

    pub(crate) fn save_identity(&self, identity: Identity) -> Result<(), StoreError> {
        self.write(|wal| wal.save_user_data(Some(Stored(identity))))?;
        self.sync_blocking()
    }

    /// Makes an empty log that of a node which has only a snapshot up to `last`.
    pub(crate) fn start_after(&self, last: LogId, identity: Identity) -> Result<(), StoreError> {
        self.write(|wal| wal.save_vote(Stored(Vote::new(last.leader_id.term, identity.node_id))))?;
        self.write(|wal| wal.purge(Stored(last)))?;
        self.save_identity(identity)
    }

    /// Returns once all that was written so far is on disk.
    pub(crate) fn sync_blocking(&self) -> Result<(), StoreError> {
        let (done, result) = mpsc::sync_channel(1);
        self.sync(move |synced| drop(done.send(synced)));
        result.recv().unwrap_or(Err(StoreError::Closed))
    }

    /// Hands a committed index that no append has carried to the kernel, where it survives a kill.
    pub(crate) fn tick(&self) -> Result<(), StoreError> {
        if self.commit_is_buffered.swap(false, Ordering::Relaxed) {
            self.write(|wal| wal.flush(false, Some(self.flush(|_| ()))))?;
        }
        Ok(())
    }

    fn write<T>(&self, write: impl FnOnce(&mut Wal) -> io::Result<T>) -> Result<(), StoreError> {
        write(&mut self.wal.write()).map(drop).at(&self.path).map_err(|error| self.health.fail(error))
    }

    /// Calls `then`, usually on the log's thread, once all that was written so far is on disk.
    fn sync(&self, then: impl FnOnce(Result<(), StoreError>) + Send + 'static) {
        // A request that cannot be queued is dropped, which tells `then`.
        let _ = self.write(|wal| wal.flush(true, Some(self.flush(then))));
    }

    fn sync_group(self: &Arc<Self>) {
        let appends = std::mem::take(&mut self.group.lock().waiting);
        let (log, group, runtime) = (Arc::downgrade(self), self.group.clone(), tokio::runtime::Handle::current());
        self.sync(move |synced| {
            let more = {
                let mut group = group.lock();
                group.syncing = !group.waiting.is_empty();
                group.syncing
            };
            for append in appends {
                append.io_completed(synced.clone().map_err(io::Error::from));
            }
            if more {
                // Not from the log's own thread, which a writer that holds the lock may be waiting for.
                runtime.spawn(async move { log.upgrade().map(|log| log.sync_group()) });
            }
        });
    }

    fn flush(&self, then: impl FnOnce(Result<(), StoreError>) + Send + 'static) -> Flush {
        let (path, health) = (self.path.clone(), self.health.clone());
        Flush(Some(Box::new(move |result| then(result.at(&path).map_err(|error| health.fail(error))))))
    }
}

type OnFlushed = Box<dyn FnOnce(io::Result<()>) + Send>;

/// Hears the result of a flush exactly once, even if the log's thread dies with the request still queued.
struct Flush(Option<OnFlushed>);

impl raft_log::Callback for Flush {
    fn send(mut self, result: io::Result<()>) {
        if let Some(then) = self.0.take() {
            then(result);
        }
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        if let Some(then) = self.0.take() {
            then(Err(io::Error::other("an earlier write to the log failed")));
        }
    }
}
