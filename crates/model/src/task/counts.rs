//! How many of a task's runs are in each state.

use crate::RunState;
use serde::{Deserialize, Serialize};

/// Every device of a task is counted exactly once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is named after its state")]
pub struct Counts {
    pub queued: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub unknown: u32,
    pub expired: u32,
    pub cancelled: u32,
    pub skipped: u32,
}

impl Counts {
    /// Counts `runs` under another state.
    pub fn shift(&mut self, from: RunState, to: RunState, runs: u32) {
        let moved = runs.min(*self.of(from));
        *self.of(from) -= moved;
        *self.of(to) += moved;
    }

    fn of(&mut self, state: RunState) -> &mut u32 {
        match state {
            RunState::Queued | RunState::Held | RunState::Scheduled | RunState::Paused => &mut self.queued,
            RunState::Running => &mut self.running,
            RunState::Succeeded => &mut self.succeeded,
            RunState::Failed => &mut self.failed,
            RunState::Unknown => &mut self.unknown,
            RunState::Expired => &mut self.expired,
            RunState::Cancelled => &mut self.cancelled,
            RunState::Skipped => &mut self.skipped,
        }
    }

    /// How many devices the task has.
    pub fn total(&self) -> u32 {
        self.open() + self.ended()
    }

    /// How many have no outcome yet.
    pub fn open(&self) -> u32 {
        self.queued + self.running
    }

    /// How many have an outcome.
    pub fn ended(&self) -> u32 {
        self.succeeded + self.failures() + self.expired + self.cancelled + self.skipped
    }

    /// How many the stop rule holds against the task. A device that never comes back is `unknown`.
    pub fn failures(&self) -> u32 {
        self.failed + self.unknown
    }

    /// How many have been tried: those that were skipped or given up say nothing of the task's harm.
    pub fn tried(&self) -> u32 {
        self.running + self.succeeded + self.failures()
    }

    /// The state of a task whose runs have all ended so: the worst of them.
    pub fn verdict(&self) -> RunState {
        let ranked = [
            (self.failed, RunState::Failed),
            (self.unknown, RunState::Unknown),
            (self.expired, RunState::Expired),
            (self.cancelled, RunState::Cancelled),
            (self.succeeded, RunState::Succeeded),
        ];
        ranked.into_iter().find(|(runs, _)| *runs > 0).map_or(RunState::Skipped, |(_, state)| state)
    }
}
