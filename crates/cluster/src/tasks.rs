//! The background tasks of one node, and the thread that they run on.
//!
//! On the product's runtime, a heartbeat would queue behind every runnable session, and a busy node would be taken for
//! a dead one. So Raft, gossip and their connections have a thread to themselves. Only the work that grows with the
//! product's load stays on its runtime: gathering proposals, whose batches then grow as it gets busier, and its calls.

use parking_lot::Mutex;
use std::io;
use tokio::runtime::{self, Handle, Runtime};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Spawns tasks on one runtime. They all end together, with those of [`Tasks::on`].
#[derive(Clone)]
pub(crate) struct Tasks {
    pub(crate) runtime: Handle,
    tracker: TaskTracker,
    stop: CancellationToken,
}

/// Owns the node's thread, and ends it and all tasks when dropped.
pub(crate) struct RaftThread {
    runtime: Mutex<Option<Runtime>>,
    pub(crate) tasks: Tasks,
}

impl RaftThread {
    pub(crate) fn new() -> io::Result<Self> {
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).thread_name("raft").enable_all().build()?;
        let tasks =
            Tasks { runtime: runtime.handle().clone(), tracker: TaskTracker::new(), stop: CancellationToken::new() };
        Ok(Self { runtime: Mutex::new(Some(runtime)), tasks })
    }

    /// Returns once the thread has dropped everything that it held.
    pub(crate) async fn join(&self) {
        let thread = Self { runtime: Mutex::new(self.runtime.lock().take()), tasks: self.tasks.clone() };
        let _ = tokio::task::spawn_blocking(move || drop(thread.runtime.lock().take())).await;
    }
}

impl Drop for RaftThread {
    fn drop(&mut self) {
        self.tasks.stop.cancel();
        if let Some(runtime) = self.runtime.get_mut().take() {
            runtime.shutdown_background();
        }
    }
}

impl Tasks {
    pub(crate) fn on(&self, runtime: Handle) -> Self {
        Self { runtime, ..self.clone() }
    }

    pub(crate) fn spawn(&self, task: impl Future + Send + 'static) {
        let stop = self.stop.child_token();
        let task = Box::pin(async move {
            stop.run_until_cancelled(task).await;
        });
        self.tracker.spawn_on(task, &self.runtime);
    }

    /// Drops every task at its next await, and returns once all are gone.
    pub(crate) async fn stop(&self) {
        self.stop.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        self.spawn(task);
    }
}
