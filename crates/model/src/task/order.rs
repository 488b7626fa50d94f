//! What was asked for: a target, steps, a time and a weight. It never changes.

use crate::{Calendar, DeviceId, DeviceSet, Limits, Step, TaskId, Time, Weight};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const HOUR: Duration = Duration::from_hours(1);
const NIGHT: Duration = Duration::from_hours(6);
const WEEK: Duration = Duration::from_hours(7 * 24);
const MAX_DOUBLINGS: u8 = 10;

/// What a task asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// Who does it.
    pub target: Target,
    /// Narrows the target to these devices.
    pub only: Option<DeviceSet>,
    /// From [`crate::normalise_steps`].
    pub steps: Vec<Step>,
    /// `None` is as soon as possible.
    pub at: Option<Time>,
    /// Recurrence and maintenance windows.
    pub calendar: Option<Box<Calendar>>,
    /// No step begins once it has been due for this long.
    pub lifetime: Duration,
    /// Its place among a device's tasks.
    pub weight: Weight,
    /// How fast it may spread.
    pub limits: Limits,
    /// What to do about runs that break off.
    pub retry: Retry,
    /// Who asked.
    pub origin: Origin,
}

/// Which devices do a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// This one.
    Device(DeviceId),
    /// Those that match when it falls due.
    Filter(String),
    /// Those that are in this group when it falls due.
    Group(String),
}

/// Where a task came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// An operator asked for it.
    Operator,
    /// It verifies that task's deferred write, and waits for the device to call by itself.
    Follows(TaskId),
    /// It is an occurrence of that recurring task.
    Occurrence(TaskId),
    /// It repeats that task where it did not succeed.
    Retries(TaskId),
}

/// What to do about a run that breaks off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    /// A step that this many sessions have broken off is set aside: it may be what crashes the device.
    pub attempts: u8,
    /// How long after the first attempt the device is asked to connect again. It doubles with each.
    pub backoff: Duration,
    /// How long a device may take to answer or restart. Some need seven minutes to boot.
    pub patience: Duration,
}

impl Target {
    /// The device's id, the filter or the group's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Device(id) => id.as_str(),
            Self::Filter(name) | Self::Group(name) => name,
        }
    }

    /// For whom the secrets of a task on it are sealed.
    pub fn addressee(&self) -> DeviceId {
        if let Self::Device(id) = self { id.clone() } else { DeviceId::any() }
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 4, backoff: Duration::from_secs(5), patience: Duration::from_mins(15) }
    }
}

impl Retry {
    /// How long to leave the device alone after this many attempts.
    pub fn rest_after(&self, attempts: u8) -> Duration {
        self.backoff.saturating_mul(1 << attempts.saturating_sub(1).min(MAX_DOUBLINGS))
    }
}

impl Order {
    /// An operator's order, to be done as soon as possible, with every default.
    pub fn new(target: Target, steps: Vec<Step>) -> Self {
        let is_one = matches!(target, Target::Device(_));
        let is_disruptive = steps.iter().any(Step::is_disruptive);
        Self {
            target,
            only: None,
            steps,
            at: None,
            calendar: None,
            // Nobody expects a reboot to fire days after they asked for it.
            lifetime: match (is_disruptive, is_one) {
                (true, true) => HOUR,
                (true, false) => NIGHT,
                (false, _) => WEEK,
            },
            weight: if is_one { Weight::HELP_DESK } else { Weight::CAMPAIGN },
            limits: if is_disruptive && !is_one { Limits::cautious() } else { Limits::default() },
            retry: Retry::default(),
            origin: Origin::Operator,
        }
    }

    /// Gives it the week that any other task has, if it was told to go slowly or in windows.
    pub fn allow_time_for_limits(&mut self) {
        let Limits { rate, in_flight, wave_pause, .. } = &self.limits;
        if rate.is_some() || in_flight.is_some() || !wave_pause.is_zero() || !self.windows().is_empty() {
            self.lifetime = self.lifetime.max(WEEK);
        }
    }

    /// Whether it takes subscribers offline.
    pub fn is_disruptive(&self) -> bool {
        self.steps.iter().any(Step::is_disruptive)
    }

    /// Whether its target is one device.
    pub fn is_for_one(&self) -> bool {
        matches!(self.target, Target::Device(_))
    }

    /// Its cron expression, if it recurs.
    pub fn cron(&self) -> Option<&str> {
        self.calendar.as_ref()?.cron.as_deref()
    }

    /// The time between its next two occurrences, if it recurs.
    pub fn period(&self, now: Time) -> Option<Duration> {
        let after = |time| self.calendar.as_ref()?.occurrence_after(time).ok()?;
        let first = after(self.at.unwrap_or(now).max(now))?;
        Some(after(first)?.since(first))
    }

    /// Its maintenance windows.
    pub fn windows(&self) -> &[String] {
        self.calendar.as_ref().map_or(&[], |calendar| &calendar.windows)
    }

    /// A step's name, with its place if there are several.
    pub fn describe_step(&self, index: usize) -> String {
        let Some(name) = self.steps.get(index).map(Step::name) else { return "the check of its deferred write".into() };
        if self.steps.len() == 1 { name.into() } else { format!("step {} of {} ({name})", index + 1, self.steps.len()) }
    }
}
