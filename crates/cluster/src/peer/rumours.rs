//! What gossip says about the other nodes. These are hints: only the leader acts on them, and only through Raft.

use acsd_store::NodeId;
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU32;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

/// A node that is said to be dead still gets this long to answer, in case it has just come back.
const BENEFIT_OF_THE_DOUBT: Duration = Duration::from_millis(500);
/// A node that has just joined or returned gets this long before its silence is reported.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);
const CLOCK_SAMPLE_LASTS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Rumours {
    pub(crate) own_sessions: AtomicU32,
    /// SWIM's verdicts. A node that was never heard of has none.
    alive: watch::Sender<BTreeMap<NodeId, bool>>,
    heard: Mutex<HashMap<NodeId, Heard>>,
    /// When this node began to call on each member that it does not hear.
    called: Mutex<HashMap<NodeId, Instant>>,
}

struct Heard {
    serial: (u64, u64),
    sessions: u32,
    clock_offset: i64,
    clock_sampled: Instant,
}

impl Rumours {
    pub(crate) fn verdict(&self, node: NodeId) -> Option<bool> {
        self.alive.borrow().get(&node).copied()
    }

    pub(crate) fn is_alive(&self, node: NodeId) -> bool {
        self.verdict(node) == Some(true)
    }

    pub(crate) fn is_dead(&self, node: NodeId) -> bool {
        self.verdict(node) == Some(false)
    }

    /// Whether gossip has long been calling on `node` in vain, even if it has never been heard.
    pub(crate) fn is_silent(&self, node: NodeId) -> bool {
        self.called.lock().get(&node).is_some_and(|since| since.elapsed() > ANSWER_WITHIN)
    }

    /// Returns once `node` has been declared dead, and has stayed so for a moment.
    pub(crate) async fn dead(&self, node: NodeId) {
        loop {
            let _ = self.alive.subscribe().wait_for(|alive| alive.get(&node) == Some(&false)).await;
            sleep(BENEFIT_OF_THE_DOUBT).await;
            if self.is_dead(node) {
                return;
            }
        }
    }

    pub(crate) fn sessions(&self, node: NodeId) -> u32 {
        self.heard.lock().get(&node).filter(|_| self.is_alive(node)).map_or(0, |heard| heard.sessions)
    }

    /// Milliseconds that a live node's clock is ahead of this one's.
    pub(crate) fn clock_offset(&self, node: NodeId) -> Option<i64> {
        self.heard.lock().get(&node).filter(|_| self.is_alive(node)).map(|heard| heard.clock_offset)
    }

    pub(super) fn note_call(&self, node: NodeId) {
        self.called.lock().entry(node).or_insert_with(Instant::now);
    }

    pub(super) fn set_alive(&self, node: NodeId, alive: bool) {
        self.called.lock().remove(&node);
        self.alive.send_if_modified(|verdicts| verdicts.insert(node, alive) != Some(alive));
    }

    /// Notes what a packet says of its sender, unless the packet is a replay.
    pub(super) fn hear(&self, node: NodeId, serial: (u64, u64), sessions: u32, clock_offset: i64) -> bool {
        let mut heard = self.heard.lock();
        let mut news = Heard { serial, sessions, clock_offset, clock_sampled: Instant::now() };
        match heard.get(&node) {
            Some(old) if old.serial >= serial => return false,
            // Delay makes a clock seem behind, so the highest recent sample is the truest.
            Some(old) if old.clock_offset > clock_offset && old.clock_sampled.elapsed() < CLOCK_SAMPLE_LASTS => {
                (news.clock_offset, news.clock_sampled) = (old.clock_offset, old.clock_sampled);
            }
            _ => {}
        }
        heard.insert(node, news);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replayed_packet_is_ignored_but_a_restart_is_not() {
        let rumours = Rumours::default();
        rumours.set_alive(1, true);
        assert!(rumours.hear(1, (1, 50), 10, 0));
        assert!(!rumours.hear(1, (1, 50), 20, 0));
        assert_eq!(rumours.sessions(1), 10);
        assert!(rumours.hear(1, (2, 1), 30, 0));
    }
}
