//! The applied state as openraft uses it.

use crate::keeper::{Job, Purpose};
use crate::types::{LogId, Snapshot, SnapshotMeta, StoredMembership, TypeConfig};
use crate::{SnapshotFile, Store, StoreError};
use acsd_machine::Machine;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftSnapshotBuilder, RaftStateMachine};
use std::io;
use tokio::sync::oneshot;

/// openraft's state machine.
pub struct StateMachine<M: Machine>(pub(crate) Store<M>);

/// Waits for a snapshot of the state as it was when this was made.
pub struct SnapshotBuilder<M: Machine> {
    store: Store<M>,
    written: Option<oneshot::Receiver<SnapshotFile>>,
}

impl<M: Machine> RaftStateMachine<TypeConfig> for StateMachine<M> {
    type SnapshotData = SnapshotFile;
    type SnapshotBuilder = SnapshotBuilder<M>;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let applied = &self.0.shared.state.read().position.applied;
        Ok((applied.last, applied.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<TypeConfig>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let cut = self.0.shared.apply(&entry)?;
            if let Some(responder) = responder {
                responder.send(());
            }
            if cut {
                self.0.shared.room_for_changes().await?;
            }
            // A long catch-up must leave the thread to other tasks now and then.
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder<M> {
        let (reply, written) = oneshot::channel();
        let shared = &self.0.shared;
        let queued = shared.cut(&mut shared.state.write(), Purpose::Snapshot(reply));
        SnapshotBuilder { store: self.0.clone(), written: queued.ok().map(|()| written) }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, file: SnapshotFile) -> io::Result<()> {
        if file.meta() != meta {
            return Err(io::Error::other(format!("the snapshot holds {}, but was sent as {meta}", file.meta())));
        }
        let (reply, installed) = oneshot::channel();
        self.0.shared.send(Job::Install(Box::new(file), reply))?;
        Ok(answer(&self.0, Some(installed)).await?)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let latest = self.0.latest_snapshot().map_err(|error| self.0.shared.health.fail(error))?;
        Ok(latest.map(SnapshotFile::into_snapshot))
    }
}

impl<M: Machine> RaftSnapshotBuilder<TypeConfig> for SnapshotBuilder<M> {
    type SnapshotData = SnapshotFile;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        Ok(answer(&self.store, self.written.take()).await?.into_snapshot())
    }
}

/// The keeper's answer, or the reason that it stopped without one.
async fn answer<M: Machine, T>(store: &Store<M>, receiver: Option<oneshot::Receiver<T>>) -> Result<T, StoreError> {
    if let Some(receiver) = receiver {
        if let Ok(answer) = receiver.await {
            return Ok(answer);
        }
        let _ = store.shared.progress.subscribe().wait_for(|progress| progress.stopped).await;
    }
    Err(store.shared.why_stopped())
}
