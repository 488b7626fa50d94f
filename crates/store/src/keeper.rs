//! The one thread that writes the cache and the snapshots, and never under the state's lock.
//!
//! Each job but an install takes the oldest frozen layer. Since nothing else writes to the layers below it, a job sees
//! the records at one index for as long as it runs, while apply goes on above.

use crate::cache::{CacheWriter, Position};
use crate::layers::{Changes, Layers};
use crate::shared::Shared;
use crate::snapshot::{self, SnapshotFile, Table};
use crate::state::State;
use crate::{Digest, StoreError};
use acsd_machine::Machine;
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

const TICK: Duration = Duration::from_millis(200);

/// A reply is dropped if its job fails, or if an install overtakes it.
pub(crate) enum Job {
    Cut(Box<Cut>, Purpose),
    Install(Box<SnapshotFile>, oneshot::Sender<()>),
    /// Ends at once, as a kill would.
    Abandon,
}

/// A frozen layer, and the entry that it leads up to.
pub(crate) struct Cut {
    pub(crate) changes: Arc<Changes>,
    pub(crate) position: Position,
}

pub(crate) enum Purpose {
    WriteBack,
    /// For a caller, or else for a digest entry.
    Digest(Option<oneshot::Sender<Digest>>),
    Snapshot(oneshot::Sender<SnapshotFile>),
    Close(oneshot::Sender<()>),
}

pub(crate) struct Keeper<M: Machine> {
    shared: Arc<Shared<M>>,
    cache: CacheWriter,
    /// When everything was last on disk.
    written_at: Instant,
}

impl<M: Machine> Keeper<M> {
    pub(crate) fn new(shared: Arc<Shared<M>>, cache: CacheWriter) -> Self {
        Self { shared, cache, written_at: Instant::now() }
    }

    pub(crate) fn run(mut self, jobs: mpsc::Receiver<Job>) {
        if let Err(error) = self.work(&jobs) {
            let error = self.shared.health.fail(error);
            tracing::error!(%error, "storage failed");
        }
        drop(jobs);
        self.shared.progress.send_modify(|progress| progress.stopped = true);
    }

    fn work(&mut self, jobs: &mpsc::Receiver<Job>) -> Result<(), StoreError> {
        loop {
            let job = jobs.recv_timeout(TICK);
            self.shared.health.check()?;
            match job {
                Ok(Job::Cut(cut, purpose)) => {
                    if self.take(&cut, purpose)?.is_break() {
                        return Ok(());
                    }
                }
                Ok(Job::Install(file, done)) => self.install(*file, done)?,
                Ok(Job::Abandon) => return Ok(()),
                Err(_) => self.tick()?,
            }
            // There may be room for more changes now.
            self.shared.progress.send_modify(|_| ());
        }
    }

    fn tick(&mut self) -> Result<(), StoreError> {
        self.shared.log.tick()?;
        if self.written_at.elapsed() >= self.shared.options.write_back_interval {
            self.written_at = Instant::now();
            let mut state = self.shared.state.write();
            if state.position.logged != self.cache.position().map_or(0, |written| written.logged) {
                self.shared.cut(&mut state, Purpose::WriteBack)?;
            }
        }
        Ok(())
    }

    fn take(&mut self, cut: &Cut, purpose: Purpose) -> Result<ControlFlow<()>, StoreError> {
        let view = self.shared.state.read().records.oldest_view();
        if !view.frozen.front().is_some_and(|oldest| Arc::ptr_eq(oldest, &cut.changes)) {
            // An install has replaced the state that this was cut from.
            return Ok(ControlFlow::Continue(()));
        }
        // An entry can be applied before it is on this node's disk, and openraft purges a log that is behind its state.
        self.shared.log.sync_blocking()?;
        match purpose {
            Purpose::WriteBack => self.write_back(cut, &view)?,
            Purpose::Digest(caller) => {
                let digest = digest(cut.position.applied.index(), &view)?;
                self.shared.progress.send_modify(|progress| {
                    progress.digests.entry(digest.index).and_modify(|result| *result = Some(digest));
                });
                caller.map(|caller| caller.send(digest));
                self.write_back(cut, &view)?;
            }
            Purpose::Snapshot(builder) => drop(builder.send(self.snapshot(cut, view)?)),
            Purpose::Close(done) => {
                self.write_back(cut, &view)?;
                self.cache.seal()?;
                let _ = done.send(());
                return Ok(ControlFlow::Break(()));
            }
        }
        self.written_at = Instant::now();
        Ok(ControlFlow::Continue(()))
    }

    fn write_back(&mut self, cut: &Cut, view: &Layers) -> Result<(), StoreError> {
        self.cache.write(&cut.changes, &cut.position, view.table.as_deref())?;
        let mut state = self.shared.state.write();
        state.records.cache = self.cache.reader();
        state.records.frozen.pop_front();
        let applied = cut.position.applied.index();
        drop(state);
        if applied < self.shared.replay_until {
            tracing::info!(applied, of = self.shared.replay_until, "replaying the log");
        }
        Ok(())
    }

    fn snapshot(&mut self, cut: &Cut, view: Layers) -> Result<SnapshotFile, StoreError> {
        let started = Instant::now();
        let path = self.shared.dir.snapshot();
        let table = Arc::new(snapshot::write(&path, &cut.position.applied, &view)?);
        let file = SnapshotFile::open(&path)?;
        {
            let records = &mut self.shared.state.write().records;
            records.frozen.pop_front();
            (records.cache, records.table) = (None, Some(table));
        }
        // The view kept the old layers alive, so that they are freed here and not under the lock.
        drop(view);
        self.cache.clear()?;
        self.shared.progress.send_modify(|progress| progress.snapshots -= 1);
        let (index, bytes) = (cut.position.applied.index(), file.size());
        tracing::info!(index, bytes, took = ?started.elapsed(), "wrote a snapshot");
        Ok(file)
    }

    fn install(&mut self, file: SnapshotFile, done: oneshot::Sender<()>) -> Result<(), StoreError> {
        let (applied, bytes) = (file.applied().clone(), file.size());
        let mut table = Table::open(file)?;
        table.publish(&self.shared.dir.snapshot())?;
        let state = State::of_snapshot(table, self.shared.health.clone())?;
        let old = std::mem::replace(&mut *self.shared.state.write(), state);
        drop(old);
        self.cache.clear()?;
        self.shared.expected.lock().retain(|sequence, _| !self.shared.is_past(&applied, *sequence));
        self.shared.progress.send_modify(|progress| progress.applied = applied.index());
        self.shared.reloads.send_replace(());
        tracing::info!(index = applied.index(), bytes, "installed a snapshot");
        let _ = done.send(());
        Ok(())
    }
}

fn digest(index: u64, records: &Layers) -> Result<Digest, StoreError> {
    let mut hasher = blake3::Hasher::new();
    records.for_each(|key, value| {
        for field in [key, value] {
            hasher.update(&(field.len() as u64).to_le_bytes()).update(field);
        }
        Ok(())
    })?;
    Ok(Digest { index, hash: hasher.finalize().into() })
}
