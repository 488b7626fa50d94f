//! What the store's handles share with its keeper, and the path of an entry through it.
//!
//! Work for the keeper is queued under the state's write lock, so jobs run in the order of the log.

use crate::error::{Health, StoreError};
use crate::keeper::{Cut, Job, Purpose};
use crate::log::{Identity, Log};
use crate::state::State;
use crate::types::{Applied, Digest, Entry, Payload};
use crate::{DataDir, Options};
use acsd_machine::Machine;
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, mpsc};
use tokio::sync::{broadcast, oneshot, watch};

/// How many results of digest entries are remembered.
const DIGESTS_KEPT: usize = 16;

pub(crate) struct Shared<M: Machine> {
    pub(crate) state: RwLock<State<M>>,
    pub(crate) log: Arc<Log>,
    pub(crate) identity: Identity,
    pub(crate) options: Options,
    pub(crate) health: Health,
    pub(crate) jobs: mpsc::Sender<Job>,
    /// Who waits for the outcomes of this node's batches, by sequence.
    pub(crate) expected: Mutex<BTreeMap<u64, oneshot::Sender<Vec<M::Outcome>>>>,
    /// The highest sequence that this start may have proposed.
    pub(crate) last_sequence: AtomicU64,
    pub(crate) notices: broadcast::Sender<M::Notice>,
    pub(crate) reloads: watch::Sender<()>,
    pub(crate) progress: watch::Sender<Progress>,
    /// Entries up to here were committed before this start.
    pub(crate) replay_until: u64,
    pub(crate) dir: DataDir,
}

/// All that anyone waits for.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) applied: u64,
    /// By log index; `None` while being computed.
    pub(crate) digests: BTreeMap<u64, Option<Digest>>,
    /// Snapshots that are queued or being written.
    pub(crate) snapshots: usize,
    /// The keeper has ended.
    pub(crate) stopped: bool,
}

impl<M: Machine> Shared<M> {
    /// Applies one entry and tells those who wait for it. Returns whether it queued work for the keeper.
    pub(crate) fn apply(&self, entry: &Entry) -> Result<bool, StoreError> {
        let index = entry.log_id.index;
        let batch = if let Payload::Normal(batch) = &entry.payload { Some(batch) } else { None };
        let digest = batch.is_some_and(|batch| batch.digest) && index > self.replay_until;
        let mut notices = Vec::new();

        let mut state = self.state.write();
        self.health.check()?;
        // Failing under the lock keeps a half-applied entry from being written back.
        let outcomes = state.apply(entry, &mut notices).map_err(|error| self.health.fail(error))?;
        self.progress.send_modify(|progress| {
            progress.applied = index;
            if digest {
                progress.digests.insert(index, None);
                if progress.digests.len() > DIGESTS_KEPT {
                    progress.digests.pop_first();
                }
            }
        });
        let full = state.records.active.bytes >= self.options.write_back_bytes;
        if digest || full {
            self.cut(&mut state, if digest { Purpose::Digest(None) } else { Purpose::WriteBack })?;
        }
        drop(state);

        for notice in notices {
            let _ = self.notices.send(notice);
        }
        if let (Some(batch), Some(outcomes)) = (batch, outcomes)
            && (batch.proposer, batch.incarnation) == (self.identity.node_id, self.identity.incarnation)
        {
            let mut expected = self.expected.lock();
            if let Some(proposer) = expected.remove(&batch.sequence) {
                let _ = proposer.send(outcomes);
            }
            // Earlier batches can no longer be applied.
            expected.retain(|sequence, _| *sequence > batch.sequence);
        }
        Ok(digest || full)
    }

    /// Whether this node's batch `sequence` can no longer be applied.
    pub(crate) fn is_past(&self, applied: &Applied, sequence: u64) -> bool {
        applied.covers(self.identity.node_id, self.identity.incarnation, sequence)
    }

    /// Freezes the changes so far and hands them to the keeper.
    pub(crate) fn cut(&self, state: &mut State<M>, purpose: Purpose) -> Result<(), StoreError> {
        self.health.check()?;
        state.settle();
        self.health.check()?;
        let cut = Cut { changes: state.records.freeze(), position: state.position.clone() };
        if matches!(purpose, Purpose::Snapshot(_)) {
            state.position.logged = 0;
            self.progress.send_modify(|progress| progress.snapshots += 1);
        }
        self.send(Job::Cut(Box::new(cut), purpose))
    }

    pub(crate) fn send(&self, job: Job) -> Result<(), StoreError> {
        self.jobs.send(job).map_err(|_| self.why_stopped())
    }

    /// Holds up apply while too many frozen changes wait for the keeper.
    pub(crate) async fn room_for_changes(&self) -> Result<(), StoreError> {
        let mut progress = self.progress.subscribe();
        while self.is_backlogged() {
            if progress.borrow().stopped || progress.changed().await.is_err() {
                return Err(self.why_stopped());
            }
        }
        Ok(())
    }

    fn is_backlogged(&self) -> bool {
        let records = &self.state.read().records;
        let waiting = records.frozen.iter().skip(1).map(|changes| changes.bytes as u64).sum::<u64>();
        // Write-back pauses while a snapshot is written, and that takes longer the larger it is.
        waiting > (self.options.write_back_bytes as u64).saturating_mul(3).max(records.snapshot_bytes() / 8)
    }

    pub(crate) fn why_stopped(&self) -> StoreError {
        self.health.check().err().unwrap_or(StoreError::Closed)
    }
}
