//! How fast connection requests may go: in proportion to the room that is left for sessions.

use acsd_model::{Time, Weight};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Requests go at the rate that would fill the room in this time. It must exceed the age of other nodes' loads.
const FILL_TIME: Duration = Duration::from_millis(125);
/// The most requests in one turn. Turns come late on a node that is short of CPU, which slows its requests too.
const BURST: f64 = 128.0;
/// One part in this many is kept for work that weighs as much as a help desk's.
const RESERVE: usize = 50;
/// Each node is reckoned to draw this part of its capacity more than it is seen to.
const DOUBT: usize = 20;

/// How busy one node is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    /// Its open sessions, whoever caused them.
    pub open: usize,
    /// How many it may have.
    pub capacity: usize,
    /// The sessions that its connection requests are about to cause, on any node.
    pub expected: usize,
}

/// What is left of something that requests use up.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    free: usize,
    reserved: usize,
}

impl Room {
    pub(crate) fn new(total: usize, used: usize) -> Self {
        Self { free: total.saturating_sub(used), reserved: total / RESERVE }
    }

    /// The room for sessions: as many as fill the first node. A woken device may land on any, and is taken to do so as
    /// the open sessions did. While they are too few to go by, all might land on the same one.
    pub(crate) fn for_sessions(nodes: &[Load]) -> Self {
        let open: usize = nodes.iter().map(|node| node.open).sum();
        let fills = |node: &Load| {
            let doubt = node.capacity / DOUBT + 1;
            node.capacity.saturating_sub(node.open) * (open + doubt) / (node.open + doubt)
        };
        let room = nodes.iter().map(fills).min().unwrap_or(0);
        Self::new(open + room, open + nodes.iter().map(|node| node.expected).sum::<usize>())
    }

    /// The lightest work that there is room for, once `used` more is taken.
    pub(crate) fn admits(self, used: usize) -> Option<Weight> {
        match self.free.saturating_sub(used) {
            0 => None,
            free if free <= self.reserved => Some(Weight::HELP_DESK),
            _ => Some(Weight(0)),
        }
    }
}

/// A token bucket that fills faster the more room there is.
#[derive(Default)]
pub(crate) struct Pace {
    credit: f64,
    filled_at: Time,
}

impl Pace {
    /// `senders` nodes share the room, and do not see each other's latest requests.
    pub(crate) fn fill(&mut self, now: Time, room: Room, senders: usize) {
        let share = room.free as f64 / senders.max(1) as f64;
        let earned = share * now.since(self.filled_at).div_duration_f64(FILL_TIME);
        self.credit = (self.credit + earned).min(share.ceil()).min(BURST);
        self.filled_at = now;
    }

    pub(crate) fn allows_one(&self) -> bool {
        self.credit >= 1.0
    }

    pub(crate) fn spend_one(&mut self) {
        self.credit -= 1.0;
    }
}
