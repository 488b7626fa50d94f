//! A task's changes, as a stream. Notices only make it prompt: the task is read again twice a second in any case.

use crate::backend::Backend;
use crate::error::{Error, Result};
use acsd_cluster::ProposeError;
use acsd_model::{TaskId, Vault};
use acsd_proto::v1;
use acsd_state::Notice;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use std::time::Duration;
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tonic::Status;

const RECHECK: Duration = Duration::from_millis(500);

pub(super) fn watch(
    backend: Backend,
    id: TaskId,
    vault: Vault,
    reveal: bool,
) -> BoxStream<'static, std::result::Result<v1::Task, Status>> {
    let watch = Watch { notices: backend.node.notices(), backend, id, vault, reveal, sent: None };
    let changes = stream::try_unfold(watch, |mut watch| async {
        let next = watch.next().await;
        next.map(|task| task.map(|task| (task, watch)))
    });
    changes.map_err(Status::from).boxed()
}

struct Watch {
    backend: Backend,
    id: TaskId,
    vault: Vault,
    reveal: bool,
    notices: Receiver<Notice>,
    /// The last summary, with the revision of its run.
    sent: Option<(v1::Task, Option<u32>)>,
}

impl Watch {
    async fn next(&mut self) -> Result<Option<v1::Task>> {
        if self.sent.as_ref().is_some_and(|(task, _)| task.end_time.is_some()) {
            return Ok(None);
        }
        loop {
            let task = self.backend.task(self.id, None)?;
            let latest = Some((task.summary(), task.run.as_ref().map(|run| run.job.run.revision)));
            if self.sent != latest {
                self.sent = latest;
                return self.backend.show(task, self.vault.clone(), self.reveal).await.map(Some);
            }
            self.pause().await?;
        }
    }

    /// Returns when the task may have changed. Fails when the client had better watch on another node.
    async fn pause(&mut self) -> Result<()> {
        let notice = async {
            loop {
                match self.notices.recv().await {
                    Ok(notice) if notice != Notice::Task(self.id) => {}
                    Ok(_) | Err(RecvError::Lagged(_)) => return Ok(()),
                    Err(RecvError::Closed) => return Err(Error::STOPPING),
                }
            }
        };
        tokio::select! {
            noticed = notice => noticed,
            () = self.backend.stopping.cancelled() => Err(Error::STOPPING),
            () = tokio::time::sleep(RECHECK) => {
                let cut_off = ProposeError::Unavailable("this node has lost touch with the others");
                if self.backend.node.is_ready() { Ok(()) } else { Err(cut_off.into()) }
            }
        }
    }
}
