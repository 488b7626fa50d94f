//! A task: an [`Order`], and the [`Course`] that it has taken. With its run on one device it is a [`Job`].

mod admission;
mod calendar;
mod campaign;
mod counts;
mod job;
mod limits;
mod misses;
mod offers;
mod order;

use crate::{DeviceNumber, RunState, Time};
pub use admission::{Obstacle, TOO_LATE};
pub use calendar::{Calendar, CalendarError};
pub use campaign::Campaign;
pub use counts::Counts;
pub use job::Job;
pub use limits::{Limits, Rate, Size};
pub use misses::Misses;
pub use offers::Offers;
pub use order::{Order, Origin, Retry, Target};
use serde::{Deserialize, Serialize};
use std::{fmt, ops::Range, sync::Arc, time::Duration};

/// A task's number, from 1, in the order of creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub u64);

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What was asked for, and how it has gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    /// Its number.
    pub id: TaskId,
    /// What was asked for.
    pub order: Arc<Order>,
    /// How it has gone.
    pub course: Course,
}

/// How a task has gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Course {
    /// When it was committed.
    pub created_at: Time,
    /// Its device, if it has only one.
    pub device: Option<DeviceNumber>,
    /// Goes up with each decision on it, so that one that was made on an older state is refused.
    pub revision: u32,
    /// No run begins before this. A recurring task has none until the leader has read its calendar.
    pub due: Option<Time>,
    /// No step begins from then on. It is set when the task starts, and a pause puts it off.
    pub expires_at: Option<Time>,
    /// Why it waits for an operator, and since when.
    pub hold: Option<(Hold, Time)>,
    /// It came from a backup, and nothing is sent until an operator releases it.
    pub is_restored: bool,
    /// Its current or next maintenance window.
    pub window: Option<Range<Time>>,
    /// What has become of the devices that had not begun when it was cancelled or expired, and when that was.
    pub ending: Option<(RunState, Time)>,
    /// Set once every run has an outcome.
    pub finished_at: Option<Time>,
    /// Its runs, by state.
    pub counts: Counts,
    /// Set when a task on many devices starts.
    pub campaign: Option<Box<Campaign>>,
    /// The latest task that a recurring one has made. For such a task, the one before it.
    pub last_occurrence: Option<TaskId>,
    /// A recurring task makes none before this.
    pub recurs_from: Option<Time>,
    /// When it was last steered or attended to. A long gap since then is an outage.
    pub attended_at: Time,
}

/// Why a task waits for an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hold {
    /// Its time was past when it was submitted, which is more likely a mistake than a wish.
    PastDated,
    /// It is disruptive, and could not start, or go on, until hours after its time.
    Late,
    /// An operator paused it.
    Paused,
    /// Its stop rule paused it.
    Stopped,
}

impl Task {
    /// Whether the leader has let it begin since it was last given a time.
    pub fn has_started(&self) -> bool {
        self.course.expires_at.is_some()
    }

    /// Where it stands as a whole.
    pub fn state(&self, now: Time) -> RunState {
        let Course { counts, ending, finished_at, .. } = &self.course;
        match (self.obstacle(now), ending) {
            (_, Some((state, _))) if finished_at.is_some() && counts.total() == 0 => *state,
            (_, Some((RunState::Cancelled, _))) if finished_at.is_some() && !self.order.is_for_one() => {
                RunState::Cancelled
            }
            _ if finished_at.is_some() => counts.verdict(),
            (Some(Obstacle::Restored | Obstacle::Held(Hold::PastDated | Hold::Late)), _) => RunState::Held,
            (Some(Obstacle::Held(_)), _) => RunState::Paused,
            (Some(Obstacle::NotDue | Obstacle::Recurs), _) if counts.queued == counts.total() => RunState::Scheduled,
            _ if counts.queued == counts.total() => RunState::Queued,
            _ => RunState::Running,
        }
    }

    /// How long it has left at its recent pace, while it is spreading.
    pub fn time_left(&self, now: Time) -> Option<Duration> {
        let campaign = self.course.campaign.as_ref().filter(|_| self.obstacle(now).is_none_or(Obstacle::is_limit))?;
        campaign.time_left(&self.course.counts, now)
    }

    /// Where one of its runs stands, and why. One that has not begun waits for whatever the task does.
    pub fn standing_of(&self, job: &Job, now: Time) -> (RunState, String) {
        let state = job.run.state;
        let holds_it = |obstacle: &Obstacle| state == RunState::Queued || *obstacle == Obstacle::Restored;
        match (self.obstacle(now).filter(holds_it), self.state(now)) {
            (Some(obstacle), halted @ (RunState::Held | RunState::Paused | RunState::Scheduled))
                if !state.is_finished() =>
            {
                (halted, self.explain(obstacle))
            }
            (Some(obstacle), _) if !state.is_finished() => (state, self.explain(obstacle)),
            _ => (state, job.status()),
        }
    }

    /// Whether this occurrence keeps the next from being made, which must not get round the stop rule, nor pile up
    /// behind one that has yet to have its chance.
    pub fn holds_back_next(&self, now: Time) -> bool {
        match self.obstacle(now) {
            Some(Obstacle::Held(hold)) => hold != Hold::Late,
            Some(Obstacle::Restored | Obstacle::Starting) => true,
            Some(Obstacle::Window) => self.course.counts.tried() == 0,
            _ => false,
        }
    }

    /// Where a recurring task stands while `last`, which it made, is unfinished.
    pub fn status_beside(&self, last: &Task, now: Time) -> String {
        match last.obstacle(now).filter(|obstacle| *obstacle != Obstacle::Starting && last.holds_back_next(now)) {
            Some(obstacle) if self.obstacle(now) == Some(Obstacle::Recurs) => {
                format!("makes no task while its task {} is {}", last.id, last.explain(obstacle))
            }
            _ => format!("{}; its task {} has not finished", self.status(now), last.id),
        }
    }

    /// Where a task on many devices stands, in a sentence for its operator.
    pub fn status(&self, now: Time) -> String {
        let Counts { queued, running, succeeded, skipped, .. } = self.course.counts;
        let total = self.course.counts.total();
        let unreachable = self.course.campaign.as_ref().map_or(0, |campaign| campaign.misses.count());
        match (self.course.finished_at, self.obstacle(now)) {
            (Some(_), _) if total == 0 && self.state(now) == RunState::Cancelled => "cancelled".into(),
            (Some(_), _) if total == 0 && self.course.ending.is_some() => "it has no further time to run at".into(),
            (Some(_), _) if total == 0 => "no device was in its target".into(),
            (Some(_), _) if skipped > 0 => format!("{succeeded} of {total} devices did it; {skipped} were skipped"),
            (Some(_), _) => format!("{succeeded} of {total} devices did it"),
            (None, Some(obstacle)) if queued > 0 || running == 0 || obstacle.is_total() => self.explain(obstacle),
            (None, _) if queued == 0 => format!("waiting for the last {running} runs to end"),
            (None, _) if unreachable > 0 => format!(
                "waiting for {queued} devices to call; {unreachable} are not reachable, and do it at their next Inform"
            ),
            (None, _) => format!("waiting for {queued} devices to call"),
        }
    }
}
