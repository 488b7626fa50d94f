//! Ends tasks whose time is up, and drops old history.

use acsd_cluster::Node;
use acsd_state::{Command, Retention, State, View};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const SWEEP: Duration = Duration::from_secs(1);
const BATCH: usize = 1024;

/// What the operator can set.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long events and finished tasks are kept.
    pub retention: Retention,
}

/// Waits for the node to form, and works until `stop` is cancelled.
pub async fn run(node: Node<State>, settings: Settings, stop: CancellationToken) {
    let work = async {
        node.formed().await;
        let mut cursor = Vec::new();
        loop {
            let (now, partitions) = (node.now(), node.partitions().borrow().clone());
            let (overdue, prune) = node.read(|state, records| {
                let view = View::new(state, records);
                let is_mine = |device| view.row(device).is_some_and(|row| partitions.is_mine(row.device.partition()));
                let overdue = view.overdue_tasks(now).filter(|(_, device)| is_mine(*device)).map(|(task, _)| task);
                let prune = node.is_leader().then(|| view.plan_prune(settings.retention, now, &mut cursor));
                (overdue.take(BATCH).collect::<Vec<_>>(), prune.and_then(Result::ok).flatten())
            });
            let expire = (!overdue.is_empty()).then_some(Command::ExpireTasks(overdue));
            for command in expire.into_iter().chain(prune.map(Command::Prune)) {
                if let Err(cause) = node.propose(command).await {
                    tracing::debug!(%cause, "left for the next sweep");
                }
            }
            tokio::time::sleep(SWEEP).await;
        }
    };
    stop.run_until_cancelled(Box::pin(work)).await;
}
