//! The leader's side of the task queue: it starts tasks when they fall due, spreads them within their limits, reaps
//! runs that are stuck or overdue, and drops old history.
//!
//! [`plan`] decides, from the state and the time. This file only proposes what it decides, and keeps nothing that a
//! new leader would need.

mod plan;
#[cfg(test)]
mod tests;
mod uptime;

use acsd_cluster::Node;
use acsd_model::{Task, TaskId};
use acsd_state::{Command, MAX_BATCH, Move, Notice, Reader, Retention, State, View};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use uptime::Uptime;

/// The least time between two turns, and the most.
const BUSY_TURN: Duration = Duration::from_millis(20);
const IDLE_TURN: Duration = Duration::from_millis(250);
const TIDY_EVERY: Duration = Duration::from_secs(1);

/// What the operator can set.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long events and finished tasks are kept.
    pub retention: Retention,
}

/// Waits for the node to form, and works whenever it leads, until `stop` is cancelled.
pub async fn run(node: Node<State>, settings: Settings, stop: CancellationToken) {
    let conductor = Conductor { node, searches: Arc::new(Semaphore::new(1)) };
    let work = async {
        conductor.node.formed().await;
        tokio::join!(conductor.conduct(), conductor.tidy(settings.retention));
    };
    stop.run_until_cancelled(Box::pin(work)).await;
}

#[derive(Clone)]
struct Conductor {
    node: Node<State>,
    /// One at a time, so that many tasks that fall due together leave the other cores to sessions.
    searches: Arc<Semaphore>,
}

impl Reader for Conductor {
    fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        self.node.read(|state, records| read(View::new(state, records)))
    }
}

impl Conductor {
    /// Each task has at most one move under way, and none waits for another's.
    async fn conduct(&self) {
        let (mut moves, mut moving) = (JoinSet::new(), BTreeSet::new());
        loop {
            let notices = self.node.is_leader().then(|| self.node.notices());
            while let Some(moved) = moves.try_join_next() {
                moving.remove(&moved.expect("a move neither panics nor is aborted"));
            }
            let Some(notices) = notices else {
                sleep(IDLE_TURN).await;
                continue;
            };
            let (now, mut is_spreading) = (self.node.now(), false);
            self.view(|view| {
                for task in view.agenda(now).take(2 * MAX_BATCH as usize) {
                    is_spreading |= plan::is_spreading(task, now);
                    if !moving.contains(&task.id)
                        && let Some(decision) = plan::next_move(view, task, now)
                    {
                        moving.insert(task.id);
                        moves.spawn(self.make(task, decision));
                    }
                }
            });
            sleep(BUSY_TURN).await;
            if !is_spreading && moving.is_empty() {
                let _ = timeout(IDLE_TURN, a_task_changes(notices)).await;
            }
        }
    }

    fn make(&self, task: &Task, mut decision: Move) -> impl Future<Output = TaskId> + use<> {
        let to_choose = plan::must_choose(task).then(|| task.order.clone());
        let (this, task, revision) = (self.clone(), task.id, task.course.revision);
        async move {
            if let (Move::Start { members, filter, .. }, Some(order)) = (&mut decision, to_choose) {
                let _turn = this.searches.acquire().await;
                let searcher = this.clone();
                let search = tokio::task::spawn_blocking(move || plan::choose(&searcher, &order, searcher.node.now()));
                let Ok(Ok(chosen)) = search.await else {
                    tracing::warn!(%task, "cannot search for the task's devices; trying again");
                    sleep(TIDY_EVERY).await;
                    return task;
                };
                tracing::info!(%task, devices = chosen.0.len(), "task starts");
                (*members, *filter) = (Some(chosen.0), chosen.1);
            }
            this.propose(Command::Conduct { task, revision, decision }).await;
            task
        }
    }

    /// Reaps and prunes, a batch at a time.
    async fn tidy(&self, retention: Retention) {
        let (mut request_cursor, mut uptime) = (Vec::new(), Uptime::default());
        loop {
            let (now, mut commands) = (self.node.now(), Vec::new());
            let served_since = uptime.since(now, self.node.is_ready());
            if self.node.is_leader() {
                self.view(|view| {
                    let overdue: Vec<_> = view.overdue_runs(now).take(MAX_BATCH as usize).collect();
                    commands.extend((!overdue.is_empty()).then_some(Command::ReapRuns(overdue, served_since)));
                    commands.extend(
                        view.plan_prune(retention, now, &mut request_cursor).ok().flatten().map(Command::Prune),
                    );
                });
            }
            let rest = if commands.is_empty() { TIDY_EVERY } else { 5 * BUSY_TURN };
            for command in commands {
                self.propose(command).await;
            }
            sleep(rest).await;
        }
    }

    /// What is refused, or lost, is decided again at a later turn.
    async fn propose(&self, command: Command) {
        if let Err(cause) = Box::pin(self.node.propose(command)).await {
            tracing::debug!(%cause, "left for a later turn");
        }
    }
}

async fn a_task_changes(mut notices: Receiver<Notice>) {
    loop {
        match notices.recv().await {
            Ok(Notice::Work(_) | Notice::Sweep) => {}
            Ok(Notice::Task(_)) | Err(RecvError::Lagged(_)) => return,
            Err(RecvError::Closed) => std::future::pending().await,
        }
    }
}
