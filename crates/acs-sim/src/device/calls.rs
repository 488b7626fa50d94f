//! When a device calls: at boot, periodically, on schedule, when woken, and to retry (TR-069 §3.2.1).

use std::time::Duration;

use acsd_cwmp::event_code;

use super::Device;
use crate::{Calling, FleetConfig};

/// The retry from which the wait stops growing.
const LAST_LONGER_RETRY: u32 = 10;

pub(super) struct Timers {
    /// When the last boot ended, or will.
    up_at: Duration,
    /// When an event or a retry needs a session.
    call_at: Option<Duration>,
    pub(super) woken: bool,
    /// The next periodic Inform is the first that falls after this.
    pub(super) periodic_since: Duration,
    /// The time and CommandKey of each ScheduleInform.
    pub(super) scheduled: Vec<(Duration, String)>,
    /// How many sessions in a row have failed.
    pub(super) retries: u32,
}

impl Timers {
    pub(super) fn new(config: &FleetConfig, now: Duration, delay: Duration) -> Self {
        let call_at = (config.calling == Calling::Automatic).then_some(now + delay);
        Self { up_at: now, call_at, woken: false, periodic_since: now + delay, scheduled: Vec::new(), retries: 0 }
    }

    pub(super) fn call_by(&mut self, time: Duration) {
        self.call_at = Some(self.call_at.map_or(time, |planned| planned.min(time)));
    }

    pub(super) fn boot(&mut self, up_at: Duration) {
        (self.up_at, self.call_at, self.periodic_since) = (up_at, Some(up_at), up_at);
        (self.woken, self.retries) = (false, 0);
    }
}

impl Device {
    /// When the device wants its next session, if it does.
    pub(crate) fn next_call(&self) -> Option<Duration> {
        let timers = &self.timers;
        if timers.woken {
            return Some(timers.up_at);
        }
        let scheduled = timers.scheduled.iter().map(|(time, _)| *time);
        let earliest =
            scheduled.chain(timers.call_at).chain(self.next_periodic()).chain(self.tests_announced_at()).min();
        earliest.filter(|_| self.config.calling != Calling::Manual).map(|time| time.max(timers.up_at))
    }

    pub(crate) fn up_at(&self) -> Duration {
        self.timers.up_at
    }

    /// Turns the timers that have run out into events, for the session that is starting.
    pub(super) fn raise_due_events(&mut self, now: Duration) {
        (self.timers.call_at, self.timers.woken) = (None, false);
        if self.next_periodic().is_some_and(|time| time <= now) {
            self.timers.periodic_since = now;
            self.events.raise(event_code::PERIODIC, "");
        }
        for (_, key) in self.timers.scheduled.extract_if(.., |(time, _)| *time <= now) {
            self.events.raise(event_code::SCHEDULED, "");
            self.events.raise(event_code::M_SCHEDULE_INFORM, &key);
        }
    }

    /// Plans the next try after a failed session. `jitter`, from 0 to 1, picks a wait within the standard's range.
    pub(super) fn plan_retry(&mut self, now: Duration, jitter: f64) {
        let setting = |path, default: u16| f64::from(self.setting(path).parse().unwrap_or(default));
        let minimum = setting("ManagementServer.CWMPRetryMinimumWaitInterval", 5).max(1.0);
        let factor = setting("ManagementServer.CWMPRetryIntervalMultiplier", 2000).max(1000.0) / 1000.0;
        self.timers.retries = self.timers.retries.saturating_add(1);
        let shortest = minimum * factor.powf(f64::from(self.timers.retries.min(LAST_LONGER_RETRY) - 1));
        let seconds = shortest * (1.0 + (factor - 1.0) * jitter);
        self.timers.call_by(now + Duration::from_secs_f64(seconds.min(f64::from(u32::MAX))));
    }

    fn next_periodic(&self) -> Option<Duration> {
        if self.config.calling != Calling::Automatic
            || !matches!(&*self.setting("ManagementServer.PeriodicInformEnable"), "1" | "true")
        {
            return None;
        }
        let interval = self
            .setting("ManagementServer.PeriodicInformInterval")
            .parse()
            .ok()
            .filter(|&seconds: &u32| seconds > 0)?;
        let since = self.timers.periodic_since;
        // The unknown time, in the year 1, leaves the phase to the device.
        let reference =
            self.setting("ManagementServer.PeriodicInformTime").parse().ok().map(jiff::Timestamp::as_second);
        Some(match reference.filter(|&second| second >= 0) {
            Some(reference) => {
                let into_interval = (since.as_secs() as i64 - reference).rem_euclid(interval.into()) as u64;
                Duration::from_secs(since.as_secs() + u64::from(interval) - into_interval)
            }
            None => since + Duration::from_secs(interval.into()),
        })
    }
}
