//! Taking snapshots: when the store wants one, and one node at a time.
//!
//! Every node has the same log, so all want a snapshot at the same moment. The leader lends out one turn, which lapses
//! unless it is renewed. The turn only spreads load, so a node that cannot get it for long goes ahead without.

use crate::OperatorError;
use crate::peer::Question;
use crate::shared::Shared;
use acsd_machine::Machine;
use acsd_store::{NodeId, SnapshotFile};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const CHECK_EVERY: Duration = Duration::from_millis(500);
const TURN_LAPSES_AFTER: Duration = Duration::from_secs(3);
const LONGEST_WAIT_FOR_A_TURN: Duration = Duration::from_secs(300);

/// Who holds the turn, and when it was last renewed.
#[derive(Default)]
pub(crate) struct Turn(Mutex<Option<(NodeId, Instant)>>);

impl Turn {
    /// Takes, renews or gives back the turn, and says whether it was `node`'s to take.
    pub(crate) fn claim(&self, node: NodeId, wanted: bool, now: Instant) -> bool {
        let mut turn = self.0.lock();
        let is_free = turn.is_none_or(|(holder, renewed)| holder == node || now > renewed + TURN_LAPSES_AFTER);
        if is_free {
            *turn = wanted.then_some((node, now));
        }
        is_free
    }
}

impl<M: Machine> Shared<M> {
    pub(crate) async fn take_snapshots(self: Arc<Self>) {
        loop {
            sleep(CHECK_EVERY).await;
            if !self.store.wants_snapshot() {
                continue;
            }
            let since = Instant::now();
            while !self.claim_turn(true).await && since.elapsed() < LONGEST_WAIT_FOR_A_TURN {
                sleep(CHECK_EVERY).await;
            }
            let renew = async {
                loop {
                    sleep(CHECK_EVERY).await;
                    self.claim_turn(true).await;
                }
            };
            tokio::select! {
                _ = self.snapshot_up_to(self.store.applied_index()) => {}
                () = renew => {}
            }
            self.claim_turn(false).await;
        }
    }

    async fn claim_turn(&self, wanted: bool) -> bool {
        let question = Question::SnapshotTurn { node: self.id, wanted };
        timeout(TURN_LAPSES_AFTER, self.ask_leader(question)).await == Ok(Ok(true))
    }

    async fn snapshot_up_to(&self, index: u64) -> Result<(), String> {
        let is_done = || self.metrics(|metrics| metrics.snapshot.is_some_and(|last| last.index >= index));
        while !is_done() {
            // Raft ignores this while a snapshot is being built, and that one may be too old.
            self.raft.trigger().snapshot().await.map_err(|error| error.to_string())?;
            let _ = timeout(CHECK_EVERY, crate::shared::until(is_done)).await;
        }
        Ok(())
    }

    pub(crate) async fn fresh_snapshot(&self) -> Result<SnapshotFile, OperatorError> {
        self.barrier().await?;
        let failed = |cause| OperatorError::Unfinished(format!("cannot take a snapshot: {cause}"));
        self.snapshot_up_to(self.store.applied_index()).await.map_err(failed)?;
        let file = self.store.latest_snapshot().map_err(|error| failed(error.to_string()))?;
        file.ok_or_else(|| failed("its file is gone".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turn_passes_on_when_given_back_or_not_renewed() {
        let (turn, now) = (Turn::default(), Instant::now());
        assert!(turn.claim(1, true, now));
        assert!(!turn.claim(2, false, now) && !turn.claim(2, true, now));
        assert!(turn.claim(1, false, now) && turn.claim(2, true, now));
        assert!(turn.claim(2, true, now + TURN_LAPSES_AFTER));
        assert!(!turn.claim(3, true, now + TURN_LAPSES_AFTER * 2));
        assert!(turn.claim(3, true, now + TURN_LAPSES_AFTER * 3));
    }
}
