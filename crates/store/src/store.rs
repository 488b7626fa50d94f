//! The handle through which a node uses its storage.

use crate::error::{At, Health, StoreError};
use crate::keeper::{Job, Keeper, Purpose};
use crate::log::Identity;
use crate::shared::{Progress, Shared};
use crate::state::State;
use crate::{DataDir, Digest, IncomingSnapshot, LogStore, NodeId, Options, SnapshotFile, StateMachine, restore};
use acsd_machine::{Machine, Records, Time};
use parking_lot::RwLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use tokio::sync::{broadcast, oneshot, watch};

/// A receiver that falls this far behind is told that it lagged.
const NOTICES_KEPT: usize = 4096;

/// A node's log and applied state. Clones are cheap, and share them.
///
/// The data directory is released when the last clone, [`LogStore`] and [`StateMachine`] are dropped.
pub struct Store<M: Machine> {
    pub(crate) shared: Arc<Shared<M>>,
    keeper: Arc<KeeperThread>,
}

impl<M: Machine> Clone for Store<M> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), keeper: self.keeper.clone() }
    }
}

impl<M: Machine> Store<M> {
    /// Opens the store, blocking while it checks the files and loads the machine. `Raft::new` then replays the log.
    pub fn open(dir: DataDir, options: Options) -> Result<Self, StoreError> {
        let is_used = dir.cache().exists() || dir.snapshot().exists();
        Self::load(dir, options, is_used)
    }

    /// Like [`Self::open`], for a directory that is known to have held a node.
    pub fn reopen(dir: DataDir, options: Options) -> Result<Self, StoreError> {
        Self::load(dir, options, true)
    }

    fn load(dir: DataDir, options: Options, is_used: bool) -> Result<Self, StoreError> {
        let health = Health::default();
        let log = Arc::new(restore::open_log(&dir, health.clone())?);
        let identity = match log.identity() {
            Some(identity) => identity,
            None if is_used => return Err(StoreError::MissingLog(dir.log())),
            None => Identity::random(),
        };
        let (state, cache) = State::open(&dir, &options, &log, health.clone())?;
        let identity = Identity { incarnation: identity.incarnation + 1, ..identity };
        log.save_identity(identity)?;

        let (applied, committed) = (state.position.applied.index(), log.committed().map_or(0, |last| last.index));
        tracing::info!(node_id = identity.node_id, applied, committed, "opened the store");
        let (jobs, queue) = mpsc::channel();
        let shared = Arc::new(Shared {
            state: RwLock::new(state),
            log,
            identity,
            options,
            health,
            jobs: jobs.clone(),
            expected: Default::default(),
            last_sequence: Default::default(),
            notices: broadcast::Sender::new(NOTICES_KEPT),
            reloads: watch::Sender::new(()),
            progress: watch::Sender::new(Progress { applied, ..Progress::default() }),
            replay_until: committed,
            dir,
        });
        let keeper = Keeper::new(shared.clone(), cache);
        let thread = thread::Builder::new().name("store".into()).spawn(|| keeper.run(queue)).at(shared.dir.path())?;
        Ok(Self { shared, keeper: Arc::new(KeeperThread { jobs, thread: Some(thread) }) })
    }

    /// The log, for `Raft::new`.
    pub fn log(&self) -> LogStore {
        LogStore(self.shared.log.clone())
    }

    /// The state machine, for `Raft::new`.
    pub fn state_machine(&self) -> StateMachine<M> {
        StateMachine(self.clone())
    }

    /// This node's id, which lasts as long as its log.
    pub fn node_id(&self) -> NodeId {
        self.shared.identity.node_id
    }

    /// Grows with each start of this node.
    pub fn incarnation(&self) -> u64 {
        self.shared.identity.incarnation
    }

    /// Takes back this start, of which no other node has heard, so that the next has the same incarnation.
    pub fn retract_start(&self) -> Result<(), StoreError> {
        self.shared.log.save_identity(Identity { incarnation: self.incarnation() - 1, ..self.shared.identity })
    }

    /// The incarnation of the last batch of `node` that was applied.
    pub fn last_incarnation_of(&self, node: NodeId) -> Option<u64> {
        self.shared.state.read().position.applied.proposers.get(&node).map(|(incarnation, _)| *incarnation)
    }

    /// Whether a batch with this node's id was applied that is later than any of its own. Then its data was put back
    /// or copied, and its next batch would be taken for a retry.
    pub fn is_superseded(&self) -> bool {
        let state = self.shared.state.read();
        self.shared.is_past(&state.position.applied, self.shared.last_sequence.load(SeqCst) + 1)
    }

    /// Reads the state between two entries. Apply waits meanwhile, so be brief; and do not use the store in `read`.
    pub fn read<T>(&self, read: impl FnOnce(&M, &dyn Records) -> T) -> T {
        let state = self.shared.state.read();
        read(&state.machine, &state.records)
    }

    /// The outcomes of this node's batch `sequence`. Call this before proposing it.
    ///
    /// The sender is dropped if a snapshot or a later batch passes over that batch.
    pub fn expect(&self, sequence: u64) -> oneshot::Receiver<Vec<M::Outcome>> {
        self.shared.last_sequence.fetch_max(sequence, SeqCst);
        let (sender, receiver) = oneshot::channel();
        let state = self.shared.state.read();
        if !self.shared.is_past(&state.position.applied, sequence) {
            self.shared.expected.lock().insert(sequence, sender);
        }
        receiver
    }

    /// The notices of entries applied from now on, each sent once its entry can be read.
    pub fn notices(&self) -> broadcast::Receiver<M::Notice> {
        self.shared.notices.subscribe()
    }

    /// Ticks when the machine was reloaded from a snapshot, which sends no notices.
    pub fn reloads(&self) -> watch::Receiver<()> {
        self.shared.reloads.subscribe()
    }

    /// The index of the last entry applied; 0 if there is none.
    pub fn applied_index(&self) -> u64 {
        self.shared.progress.borrow().applied
    }

    /// The highest stamp applied.
    pub fn stamp(&self) -> Time {
        self.shared.state.read().position.applied.stamp
    }

    /// Hashes the records as they are now, while apply goes on.
    pub async fn digest(&self) -> Result<Digest, StoreError> {
        self.ask(|reply| Purpose::Digest(Some(reply))).await
    }

    /// Waits until entry `index`, a batch with `digest` set, is applied and the records after it are hashed.
    ///
    /// `None` if this node got past that entry by a snapshot or before a restart, or has done 16 digests since.
    pub async fn digest_at(&self, index: u64) -> Result<Option<Digest>, StoreError> {
        let known = |progress: &Progress| progress.applied >= index && progress.digests.get(&index) != Some(&None);
        let mut progress = self.shared.progress.subscribe();
        match progress.wait_for(|progress| known(progress) || progress.stopped).await {
            Ok(progress) if known(&progress) => Ok(progress.digests.get(&index).copied().flatten()),
            _ => Err(self.shared.why_stopped()),
        }
    }

    /// Whether the log and the cache have together grown as large as the last snapshot. It is cheap to poll.
    ///
    /// The caller then triggers a snapshot, after which openraft purges the log.
    pub fn wants_snapshot(&self) -> bool {
        let state = self.shared.state.read();
        let grown = state.position.logged + state.records.cache.as_ref().map_or(0, |cache| cache.burden());
        state.position.logged > 0
            && grown >= state.records.snapshot_bytes().max(self.shared.options.snapshot_floor)
            && self.shared.progress.borrow().snapshots == 0
    }

    /// Opens the latest snapshot, if there is one.
    pub fn latest_snapshot(&self) -> Result<Option<SnapshotFile>, StoreError> {
        SnapshotFile::open_if_present(&self.shared.dir.snapshot())
    }

    /// A file to receive a snapshot into.
    pub fn incoming_snapshot(&self) -> Result<IncomingSnapshot, StoreError> {
        IncomingSnapshot::create(&self.shared.dir)
    }

    /// Resolves, with the cause, once storage has failed. The node must then stop; nothing acknowledged is lost.
    pub async fn failed(&self) -> StoreError {
        self.shared.health.failed().await
    }

    /// Writes back and syncs everything, so that the next start has nothing to replay. Shut Raft down first.
    pub async fn close(&self) -> Result<(), StoreError> {
        match self.ask(Purpose::Close).await {
            Err(StoreError::Closed) => Ok(()),
            closed => closed,
        }
    }

    /// Asks the keeper until it answers or has stopped.
    async fn ask<T>(&self, purpose: impl Fn(oneshot::Sender<T>) -> Purpose) -> Result<T, StoreError> {
        loop {
            let (reply, answer) = oneshot::channel();
            self.shared.cut(&mut self.shared.state.write(), purpose(reply))?;
            if let Ok(answer) = answer.await {
                return Ok(answer);
            }
        }
    }
}

/// Ends the keeper with the last handle.
struct KeeperThread {
    jobs: mpsc::Sender<Job>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for KeeperThread {
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Abandon);
        self.thread.take().map(JoinHandle::join);
    }
}
