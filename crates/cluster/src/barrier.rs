//! Read barriers: waiting until this node has applied all that was committed before the call.
//!
//! Callers share a round with the leader, but only one that starts after they came.

use crate::ProposeError::{self, Unavailable};
use crate::error::{NO_LEADER, STOPPING};
use crate::peer::{Answer, Declined, Question};
use crate::shared::Shared;
use acsd_machine::Machine;
use openraft::ReadPolicy;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

#[derive(Default)]
pub(crate) struct Queue {
    /// The last ticket handed out.
    tickets: AtomicU64,
    wake: Notify,
    /// The last ticket that a finished round covers, or `CLOSED`.
    passed: watch::Sender<u64>,
}

const CLOSED: u64 = u64::MAX;

impl Queue {
    pub(crate) fn close(&self) {
        self.passed.send_replace(CLOSED);
    }
}

impl<M: Machine> Shared<M> {
    pub(crate) async fn barrier(&self) -> Result<(), ProposeError> {
        // Nobody else can have acknowledged or shown anything, and this node does so only after applying it.
        if self.life.alone.load(SeqCst) {
            return Ok(());
        }
        let ticket = self.barriers.tickets.fetch_add(1, SeqCst) + 1;
        let mut passed = self.barriers.passed.subscribe();
        self.barriers.wake.notify_one();
        match timeout(self.config.tuning.patience, passed.wait_for(|passed| *passed >= ticket)).await {
            Ok(Ok(passed)) if *passed != CLOSED => Ok(()),
            Ok(_) => Err(Unavailable(STOPPING)),
            Err(_) => Err(Unavailable(NO_LEADER)),
        }
    }

    pub(crate) async fn run_barriers(self: Arc<Self>) {
        loop {
            self.barriers.wake.notified().await;
            let ticket = self.barriers.tickets.load(SeqCst);
            if timeout(self.config.tuning.patience, self.catch_up()).await == Ok(true) {
                self.barriers.passed.send_replace(ticket);
            }
        }
    }

    async fn catch_up(&self) -> bool {
        let Ok(index) = self.ask_leader(Question::ReadIndex).await else { return false };
        self.store.applied_index() >= index
            || self.raft.wait(None).applied_index_at_least(Some(index), "").await.is_ok()
    }

    /// As the leader, confirms with a majority that it still leads, and returns the index that a reader must apply.
    pub(crate) async fn read_index(&self) -> Answer<u64> {
        let confirmed = self.raft.get_read_log_id(ReadPolicy::ReadIndex).await;
        confirmed.map(|(read, _)| read.index()).map_err(|_| Declined::not_leader())
    }
}
