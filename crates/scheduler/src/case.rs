//! One device, from the first request or delay until it has no more need to be woken.

use crate::line::Place;
use acsd_model::{Time, Wake, WakeNeed};
use std::time::Duration;

/// How long a device has to call once it has accepted a request (TR-069 §3.2.2).
pub const CALL_WITHIN: Duration = Duration::from_secs(30);
/// How long room is kept for its session. Nearly all call sooner, and those that never do must not hold up the rest.
const ROOM_KEPT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_mins(30);

/// What is true now of a device that this node should wake.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// Why, with [`WakeNeed::from`] on the scheduler's clock.
    pub need: WakeNeed,
    /// Its latest Inform, on any clock: only a change counts.
    pub last_contact: Time,
    /// Whether it is known to be in a session.
    pub is_in_session: bool,
}

impl Facts {
    pub(crate) fn place(&self) -> Place {
        Place { weight: self.need.weight, task: self.need.task }
    }
}

/// What came of a [`Request`](crate::Request).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The device has accepted it or, over UDP, it has been sent.
    Accepted,
    /// It was not sent, as the device is in a session or about to call. Look again after this long.
    Deferred(Duration),
    /// The device answered 503.
    Busy,
    /// It failed or timed out, for this reason.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// In line for a request.
    Waiting,
    /// A request is under way.
    Asking,
    /// It accepted at this time.
    Expected(Time),
    /// It accepted at this time, and is so late that no room is kept for it.
    Late(Time),
    /// Not to be asked yet, through no failure.
    Held,
    /// Waiting out a failure.
    BackingOff,
}

#[derive(Clone, Copy)]
pub(crate) struct Case {
    pub(crate) phase: Phase,
    /// When to read its facts again.
    pub(crate) look_at: Option<Time>,
    /// The facts that it was last asked, or queued, for.
    pub(crate) place: Place,
    pub(crate) last_contact: Time,
    /// The requests that were made for this task.
    pub(crate) tries: u8,
    /// Its last request led to no session, so the next one probably will not either.
    pub(crate) is_doubtful: bool,
    /// There is a new reason or a new way to wake it since the request began.
    pub(crate) has_news: bool,
    /// A hash of what the operator was last told.
    pub(crate) told: Option<u64>,
}

impl Case {
    pub(crate) fn new(facts: &Facts) -> Self {
        Self {
            phase: Phase::Waiting,
            look_at: None,
            place: facts.place(),
            last_contact: facts.last_contact,
            tries: 0,
            is_doubtful: false,
            has_news: false,
            told: None,
        }
    }

    pub(crate) fn enter(self, phase: Phase, look_at: Option<Time>) -> Self {
        Self { phase, look_at, ..self }
    }

    pub(crate) fn is_under_way(&self) -> bool {
        matches!(self.phase, Phase::Asking | Phase::Expected(_) | Phase::Late(_))
    }

    pub(crate) fn holds_room(&self) -> bool {
        matches!(self.phase, Phase::Asking | Phase::Expected(_))
    }

    /// Any session counts, whatever its events. One on another node shows as a contact, or as a task that has gone.
    pub(crate) fn has_called(&self, facts: &Facts) -> bool {
        let task_has_gone = facts.need.task != self.place.task && facts.need.weight <= self.place.weight;
        facts.is_in_session || facts.last_contact != self.last_contact || task_has_gone
    }

    /// Goes on watching for the session: closely at first, when most come. `None` once it is too late.
    pub(crate) fn watch(self, since: Time, now: Time) -> Option<Self> {
        let waited = now.since(since);
        let phase = if waited < ROOM_KEPT { Phase::Expected(since) } else { Phase::Late(since) };
        let gap = (waited / 4).clamp(Duration::from_millis(20), Duration::from_secs(2));
        (waited < CALL_WITHIN).then(|| self.enter(phase, Some(now + gap)))
    }

    /// `jitter`, from 0 to 1, picks a wait from the upper half of a range that doubles with each try.
    pub(crate) fn back_off(self, now: Time, jitter: f64) -> Self {
        let doublings = if self.has_news { 0 } else { self.tries.saturating_sub(1).min(20) };
        let longest = (FIRST_RETRY * (1 << doublings)).min(LONGEST_RETRY);
        self.enter(Phase::BackingOff, Some(now + longest.mul_f64(0.5 + jitter / 2.0)))
    }

    /// Whether the operator has yet to hear of `wake`. From now on they have.
    pub(crate) fn tell(&mut self, wake: &Wake) -> bool {
        let hash = match wake {
            Wake::Busy => 0,
            Wake::Silent => 1,
            Wake::Unreachable(cause) => xxhash_rust::xxh3::xxh3_64(cause.as_bytes()),
        };
        self.told.replace(hash) != Some(hash) || self.has_news
    }
}
