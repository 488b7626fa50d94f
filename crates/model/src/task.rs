//! A task: steps for one device, and their run.

use crate::{DeviceId, DeviceNumber, Run, RunState, Step, Time, Wake};
use serde::{Deserialize, Serialize};
use std::{fmt, time::Duration};

/// How long a device may take to answer or restart before we give up on knowing. Some need seven minutes to boot.
const OUTCOME_PATIENCE: Duration = Duration::from_secs(15 * 60);

/// A task's number, from 1, in the order of creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub u64);

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Steps for one device, and how they went.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    /// Its number.
    pub id: TaskId,
    /// Its target.
    pub device: DeviceNumber,
    /// Its target's name, which outlives the device.
    pub device_id: DeviceId,
    /// What to do.
    pub steps: Vec<Step>,
    /// When it was committed.
    pub created_at: Time,
    /// No step begins from then on.
    pub expires_at: Time,
    /// The task whose deferred write this one verifies. Such a task waits for the device to call by itself.
    pub follows: Option<TaskId>,
    /// How it went.
    pub run: Run,
}

/// How long a task may wait by default: nobody expects a reboot to fire days after they asked for it.
pub fn default_lifetime(steps: &[Step]) -> Duration {
    Duration::from_secs(if steps.iter().any(Step::is_disruptive) { 3600 } else { 7 * 24 * 3600 })
}

impl Task {
    /// The first step that has not ended.
    pub fn current_step(&self) -> Option<&Step> {
        self.steps.get(self.run.results.len())
    }

    /// The CommandKey or ParameterKey of the current step: unique to it, and within TR-069's 32 characters.
    pub fn step_key(&self, cluster_id: u64) -> String {
        format!("{:08x}-{:x}-{}", cluster_id as u32, self.id.0, self.run.results.len())
    }

    /// Whether a change may have reached the device, and its outcome is not known.
    pub fn awaits_outcome(&self) -> bool {
        self.run.claim.as_ref().is_some_and(|claim| claim.key.is_some())
    }

    /// Whether only the device's restart can move the task on.
    pub fn awaits_restart(&self) -> bool {
        self.awaits_outcome() && self.current_step().is_some_and(Step::is_disruptive)
    }

    /// When to end the task if it has not ended by itself. A change that was sent is given time to show.
    pub fn deadline(&self) -> Time {
        match &self.run.claim {
            Some(claim) if self.awaits_restart() => claim.at + OUTCOME_PATIENCE,
            Some(claim) if self.awaits_outcome() => self.expires_at.max(claim.at + OUTCOME_PATIENCE),
            _ => self.expires_at,
        }
    }

    /// Where the task stands, in a sentence for its operator.
    pub fn status(&self) -> String {
        let run = &self.run;
        let last = run.results.last();
        if let Some(reason) = &run.reason {
            return reason.clone();
        }
        if let Some(failure) = last.and_then(|result| result.failure.as_ref()) {
            return format!("{}: {failure}", self.describe_step(run.results.len() - 1));
        }
        match run.state {
            RunState::Succeeded if run.results.iter().any(|result| result.output.deferred) => {
                "the device accepted it, and applies it after the session".into()
            }
            RunState::Succeeded => "the device did all of it".into(),
            RunState::Held => "held since a restore, as it may have run after the backup; release or cancel it".into(),
            _ => self.waiting_status(),
        }
    }

    fn waiting_status(&self) -> String {
        const KEPT: &str = "the task stays queued for its next Inform";
        let step = self.describe_step(self.run.results.len());
        match (&self.run.wake, &self.run.claim) {
            (_, Some(claim)) if claim.accepted => format!("{step}: accepted; waiting for the device to come back"),
            (Some((_, Wake::Unreachable(cause))), _) => format!("the device is not reachable ({cause}); {KEPT}"),
            (Some((_, Wake::Busy)), _) => format!("the device is busy and will be asked again; {KEPT}"),
            (Some((_, Wake::Silent)), _) => {
                format!("the device took the connection request but has not called; {KEPT}")
            }
            (None, Some(_)) => format!("{step}: sent; waiting for the device"),
            (None, None) if self.follows.is_some() => "waiting for the device's next Inform".into(),
            (None, None) => "waiting for the device to call".into(),
        }
    }

    /// A step's name, with its place if there are several.
    pub fn describe_step(&self, index: usize) -> String {
        let name = self.steps.get(index).map_or("", Step::name);
        if self.steps.len() == 1 { name.into() } else { format!("step {} of {} ({name})", index + 1, self.steps.len()) }
    }
}
