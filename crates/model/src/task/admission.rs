//! Whether a run may begin. `apply` asks this at a run's first claim, which is what makes the limits hard.

use crate::{Counts, DeviceNumber, Hold, Origin, RunState, Task, Time};
use std::{ops::Range, time::Duration};

/// A disruptive task that could not start, or go on, within this long of its time waits for an operator.
pub const TOO_LATE: Duration = Duration::from_hours(2);
/// How far runs may get ahead of the rate, in microseconds, as devices do not call at even gaps.
const RATE_SLACK: u64 = 1_000_000;
/// The stop rule takes its share of at least this many runs, so that one early failure is not a hundred percent.
const MIN_SAMPLE: u32 = 20;

/// Why no further run of a task may begin now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// It was cancelled or has expired.
    Ended,
    /// It came from a backup.
    Restored,
    /// It waits for an operator.
    Held(Hold),
    /// It only makes other tasks.
    Recurs,
    /// Its time has not come.
    NotDue,
    /// Its time has come, and the leader is about to start it.
    Starting,
    /// It is outside its maintenance windows.
    Window,
    /// All the runs of this wave have begun.
    Wave,
    /// As many runs as may be are in flight.
    InFlight,
    /// Runs have begun as fast as they may.
    Rate,
}

impl Obstacle {
    /// Whether it also stops the runs that have begun. Otherwise they go on, so that no device is left half done.
    pub fn is_total(self) -> bool {
        matches!(self, Self::Ended | Self::Restored)
    }

    /// Whether it is only the task's own pace, and so passes as the task goes on.
    pub fn is_limit(self) -> bool {
        matches!(self, Self::Wave | Self::InFlight | Self::Rate)
    }
}

impl Task {
    /// What keeps a run from beginning at `now`.
    pub fn obstacle(&self, now: Time) -> Option<Obstacle> {
        let course = &self.course;
        let has_expired = course.hold.is_none() && course.expires_at.is_some_and(|at| now >= at);
        Some(match course.hold {
            _ if course.ending.is_some() || course.finished_at.is_some() => Obstacle::Ended,
            _ if course.is_restored => Obstacle::Restored,
            _ if has_expired => Obstacle::Ended,
            Some((hold, _)) => Obstacle::Held(hold),
            None if self.order.cron().is_some() => Obstacle::Recurs,
            // A node whose clock is a little behind the leader's must not put off a task that has no time.
            None if course.due.is_some_and(|due| now < due && due > course.created_at) => Obstacle::NotDue,
            None if course.window.as_ref().is_some_and(|window| !window.contains(&now)) => Obstacle::Window,
            None if !self.has_started() => Obstacle::Starting,
            // The devices that call after an outage may be quicker than the leader's hold.
            None if self.is_unattended(TOO_LATE, now) => Obstacle::Held(Hold::Late),
            None if self.room_in_wave() == Some(0) => Obstacle::Wave,
            None if self.room_in_flight() == Some(0) => Obstacle::InFlight,
            None if now < self.rate_allows_at() => Obstacle::Rate,
            None => return None,
        })
    }

    /// Whether it has subscribers left to take offline, with no window to keep that to its time, and has not been
    /// attended to for longer than `gap`.
    pub fn is_unattended(&self, gap: Duration, now: Time) -> bool {
        let course = &self.course;
        now.since(course.attended_at.max(course.due.unwrap_or_default())) > gap
            && (course.campaign.is_some() && course.counts.queued > 0)
            && (course.window.is_none() && self.order.is_disruptive())
    }

    /// A rate of one run a second or slower has no slack: each run waits for the whole gap.
    fn rate_allows_at(&self) -> Time {
        let limited = self.order.limits.rate.zip(self.course.campaign.as_ref());
        limited.map_or(Time(0), |(rate, campaign)| {
            Time(campaign.rate_clock.saturating_sub(RATE_SLACK.saturating_sub(rate.gap())).div_ceil(1000))
        })
    }

    /// When the rate has room for the next offer, in microseconds. Devices that call unasked take their share of it,
    /// but the run that began last is let off as far as the slack allows: else each slow call would delay the next offer.
    pub fn offer_clock(&self, now: Time) -> Option<u64> {
        let (gap, campaign) = (self.order.limits.rate?.gap(), self.course.campaign.as_ref()?);
        let begun = campaign.rate_clock.saturating_sub(gap.min(RATE_SLACK.saturating_sub(gap)));
        Some(campaign.offers.rate_clock.max(begun).max(now.0.saturating_mul(1000)))
    }

    /// From when the clock alone lets a run begin.
    pub fn opens_at(&self) -> Time {
        let due = self.course.due.filter(|due| *due > self.course.created_at);
        let window = self.course.window.as_ref().map(|window| window.start);
        due.into_iter().chain(window).fold(self.rate_allows_at(), Time::max)
    }

    /// The rate's clock if one more run began at `now`; `None` without a rate.
    pub fn rate_clock_after_one(&self, now: Time) -> Option<u64> {
        let clock = self.course.campaign.as_ref()?.rate_clock.max(now.0.saturating_mul(1000));
        Some(clock.saturating_add(self.order.limits.rate?.gap()))
    }

    /// How many runs may have begun by the end of this wave; `None` in the last.
    fn quota(&self) -> Option<u32> {
        self.order.limits.quota(self.course.campaign.as_ref()?.wave, self.course.counts.total())
    }

    fn room_in_wave(&self) -> Option<u32> {
        Some(self.quota()?.saturating_sub(self.course.counts.tried()))
    }

    fn room_in_flight(&self) -> Option<u32> {
        Some(self.order.limits.in_flight?.saturating_sub(self.course.counts.running))
    }

    /// How many more runs may begin before one ends; `None` if any number may.
    pub fn room(&self) -> Option<u32> {
        self.room_in_wave().into_iter().chain(self.room_in_flight()).min()
    }

    /// Whether a limit decides how many of its devices are worth waking.
    pub fn is_paced(&self) -> bool {
        self.order.limits.rate.is_some() || self.room().is_some()
    }

    /// The current wave, from 1, and how many there are.
    pub fn waves(&self) -> (u8, u8) {
        let limited =
            (0..u8::MAX).take_while(|wave| self.order.limits.quota(*wave, self.course.counts.total()).is_some());
        (self.course.campaign.as_ref().map_or(0, |campaign| campaign.wave) + 1, limited.count() as u8 + 1)
    }

    /// The numbers of the pending members that are worth waking.
    pub fn offered(&self) -> Range<u32> {
        let course = &self.course;
        let is_halted = course.hold.is_some() || course.is_restored || course.ending.is_some();
        match &course.campaign {
            Some(campaign) if !is_halted && self.room() != Some(0) => {
                (if self.is_paced() { campaign.offers.first() } else { 0 })..campaign.offers.cursor
            }
            _ => 0..0,
        }
    }

    /// The member whose turn it is, if this is an occurrence with a limit that may keep it from reaching them all. The
    /// next one goes on from there.
    pub fn turn(&self) -> Option<u32> {
        let is_limited = self.order.limits.rate.is_some() || self.order.limits.in_flight.is_some();
        let takes_turns = is_limited && matches!(self.order.origin, Origin::Occurrence(_));
        let campaign = self.course.campaign.as_ref().filter(|_| takes_turns)?;
        let mut offered = campaign.pending.range(campaign.offers.first()..campaign.offers.cursor);
        let awaited = offered.find(|device| campaign.misses.cause_of(DeviceNumber(*device)).is_none());
        Some(awaited.unwrap_or(campaign.offers.cursor))
    }

    /// Whether `device` is a member that has no run yet.
    pub fn awaits(&self, device: DeviceNumber) -> bool {
        self.course.campaign.as_ref().is_some_and(|campaign| campaign.pending.contains(device.0))
    }

    /// The failures and the tried runs since the last resume.
    fn record(&self) -> (u32, u32) {
        let since = self.course.campaign.as_ref().map_or(Counts::default(), |campaign| campaign.baseline);
        let counts = &self.course.counts;
        (
            counts.failures().saturating_sub(since.failures()),
            counts.tried().saturating_sub(since.tried() - since.running),
        )
    }

    fn is_too_many(&self, failures: u32) -> Option<bool> {
        let sample = self.record().1.max(MIN_SAMPLE.min(self.quota().unwrap_or(self.course.counts.total())));
        Some(u64::from(failures) * 100 > u64::from(sample) * u64::from(self.order.limits.max_failure_percent?))
    }

    /// Whether the stop rule says that no more devices should be put at risk.
    pub fn must_stop(&self) -> bool {
        self.course.counts.queued > 0 && self.is_too_many(self.record().0) == Some(true)
    }

    /// Whether the wave has passed: the stop rule would hold even if all of its open runs failed.
    pub fn has_passed_wave(&self) -> bool {
        let running = self.course.counts.running;
        self.room_in_wave() == Some(0) && (running == 0 || self.is_too_many(self.record().0 + running) == Some(false))
    }

    /// The obstacle in a sentence, with the remedy if there is one.
    pub fn explain(&self, obstacle: Obstacle) -> String {
        let due = || self.course.due.map_or("its next time".into(), when);
        let running = self.course.counts.running;
        match obstacle {
            Obstacle::Ended if running == 0 => match self.course.ending {
                Some((RunState::Cancelled, _)) => "it is being cancelled".into(),
                _ => "its time is up, and it is about to expire".into(),
            },
            Obstacle::Ended => {
                format!("it has ended, and no more runs begin; {running} that had begun are being settled")
            }
            Obstacle::Restored => {
                "held since a restore, as it may have run after the backup; release or cancel it".into()
            }
            Obstacle::Held(Hold::PastDated) => {
                let time = self.course.recurs_from.map_or_else(due, when);
                format!("held, as its time ({time}) was already past when it was submitted; reschedule or cancel it")
            }
            Obstacle::Held(Hold::Late) if self.has_started() => {
                "held, as it is disruptive and the cluster was down for hours while it ran; reschedule or cancel it"
                    .into()
            }
            Obstacle::Held(Hold::Late) => {
                format!("held, as it is disruptive and hours late (it was due at {}); reschedule or cancel it", due())
            }
            Obstacle::Held(Hold::Paused) => "paused by an operator; resume or cancel it".into(),
            Obstacle::Held(Hold::Stopped) => {
                let ((failures, tried), limit) = (self.record(), self.order.limits.max_failure_percent.unwrap_or(0));
                let since =
                    if self.is_too_many(failures) == Some(true) { "" } else { "later outcomes have made that " };
                format!(
                    "stopped, as over {limit}% of its runs failed or did not come back ({since}{failures} of {tried}); \
                     resume or cancel it"
                )
            }
            Obstacle::Recurs => format!("makes a task at {}", due()),
            Obstacle::NotDue => format!("waiting until {}", due()),
            Obstacle::Starting if !self.order.windows().is_empty() => "due; its runs begin inside its windows".into(),
            Obstacle::Starting => "due, and about to start".into(),
            Obstacle::Window => match &self.course.window {
                Some(window) => format!("waiting for its window, from {} to {}", when(window.start), when(window.end)),
                None => "waiting for its window".into(),
            },
            Obstacle::Wave => format!("wave {} has begun; waiting for the outcome of {running} runs", self.waves().0),
            Obstacle::InFlight => format!("{running} devices are in flight, which is its limit"),
            Obstacle::Rate => "going as fast as its rate allows".into(),
        }
    }
}

fn when(time: Time) -> String {
    super::calendar::timestamp(Time::from_seconds(time.seconds())).to_string()
}
