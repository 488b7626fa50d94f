//! One task on one device.

use crate::tree::Tree;
use crate::{Assignment, DeviceNumber, Order, Origin, Run, RunState, Step, TaskId, Time, Wake};
use std::sync::Arc;

/// A run, with the order that it carries out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    /// Its task.
    pub task: TaskId,
    /// Its device.
    pub device: DeviceNumber,
    /// What to do.
    pub order: Arc<Order>,
    /// How it went.
    pub run: Run,
}

impl Job {
    /// The first step that has not ended.
    pub fn current_step(&self) -> Option<&Step> {
        self.order.steps.iter().chain(self.run.check.as_deref()).nth(self.run.results.len())
    }

    /// Whether the device has said of any step that it would apply it later.
    pub fn has_deferred(&self) -> bool {
        self.run.results.iter().any(|result| result.output.deferred)
    }

    /// The step that reads back its deferred writes, but for those that a later step has undone.
    pub fn check_of_deferred(&self) -> Option<Step> {
        let mut written = Vec::<Assignment>::new();
        for (step, output) in self.order.steps.iter().zip(self.run.results.iter().map(|result| &result.output)) {
            let replaces = !written.is_empty() && step.writes_values();
            let newer = replaces.then(|| Tree::from_bytes(&output.values).ok()).flatten().unwrap_or_default();
            let is_gone = |path: &str| output.deleted.iter().any(|row| path.starts_with(row));
            written.retain(|one| *step != Step::FactoryReset && !is_gone(&one.path) && newer.text(&one.path).is_none());
            if let Some(Step::Verify(deferred)) = Step::verifying(output) {
                written.extend(deferred);
            }
        }
        (!written.is_empty()).then_some(Step::Verify(written))
    }

    /// Whether all that is left is to read back its deferred writes.
    pub fn awaits_check(&self) -> bool {
        self.run.check.is_some() && self.run.results.len() == self.order.steps.len()
    }

    /// When the backoff after its latest attempt ends.
    pub fn rested_at(&self) -> Time {
        self.run.claim.as_ref().map_or(Time(0), |claim| claim.at + self.order.retry.rest_after(claim.attempts))
    }

    /// The CommandKey or ParameterKey of the current step: unique to it on its device, and within TR-069's 32 characters.
    pub fn step_key(&self, cluster_id: u64) -> String {
        format!("{:08x}-{:x}-{}", cluster_id as u32, self.task.0, self.run.results.len())
    }

    /// The task that a [`Self::step_key`] belongs to.
    pub fn task_of_key(key: &str) -> Option<TaskId> {
        u64::from_str_radix(key.split('-').nth(1)?, 16).ok().map(TaskId)
    }

    /// Whether a change may have reached the device, and its outcome is not known.
    pub fn awaits_outcome(&self) -> bool {
        self.run.claim.as_ref().is_some_and(|claim| claim.key.is_some())
    }

    /// Whether only the device's restart can move the task on.
    pub fn awaits_restart(&self) -> bool {
        self.awaits_outcome() && self.current_step().is_some_and(Step::is_disruptive)
    }

    /// Whether a step that has not ended takes the subscriber offline.
    pub fn has_disruption_ahead(&self) -> bool {
        self.order.steps.iter().skip(self.run.results.len()).any(Step::is_disruptive)
    }

    /// When it counts as stuck, if it has not moved by then. On one device it is marked so only once, and then waits
    /// for as long as its task does, unless it has a window to keep. So does a check that no limit waits for.
    pub fn stuck_at(&self) -> Option<Time> {
        let may_linger = self.order.is_for_one() && (self.order.windows().is_empty() || !self.has_disruption_ahead());
        let limits = &self.order.limits;
        let is_idle_check = self.awaits_check() && limits.in_flight.is_none() && limits.max_failure_percent.is_none();
        let is_watched =
            self.run.state == RunState::Running && (self.run.stalls == 0 || !(may_linger || is_idle_check));
        // Each further silence uses up an attempt, so it counts only from when the device is asked to call.
        let since = if self.run.stalls == 0 { self.run.moved_at } else { self.run.moved_at.max(self.rested_at()) };
        is_watched.then(|| since + self.order.retry.patience)
    }

    /// Why it did not succeed, if it was tried.
    pub fn cause(&self) -> Option<String> {
        matches!(self.run.state, RunState::Failed | RunState::Unknown).then(|| self.status())
    }

    /// Where the run stands, in a sentence for its operator.
    pub fn status(&self) -> String {
        let run = &self.run;
        let last = run.results.last();
        if let Some(reason) = &run.reason {
            return reason.clone();
        }
        if let Some(failure) = last.and_then(|result| result.failure.as_ref()) {
            return format!("{}: {failure}", self.order.describe_step(run.results.len() - 1));
        }
        match run.state {
            RunState::Succeeded if self.has_deferred() && run.check.is_none() => {
                "the device accepted it, and applies it after the session".into()
            }
            RunState::Succeeded => "the device did all of it".into(),
            _ => self.waiting_status(),
        }
    }

    fn waiting_status(&self) -> String {
        const KEPT: &str = "the task stays queued for its next Inform";
        let step = self.order.describe_step(self.run.results.len());
        match (&self.run.wake, &self.run.claim) {
            (_, Some(claim)) if claim.accepted && self.awaits_restart() => {
                format!("{step}: accepted; waiting for the device to come back")
            }
            (Some((_, Wake::Unreachable(cause))), _) => format!("the device is not reachable ({cause}); {KEPT}"),
            (Some((_, Wake::Busy)), _) => format!("the device is busy and will be asked again; {KEPT}"),
            (Some((_, Wake::Silent)), _) => {
                format!("the device took the connection request but has not called; {KEPT}")
            }
            (None, Some(claim)) if claim.accepted => format!("{step}: the device is running the test"),
            (None, Some(_)) => format!("{step}: sent; waiting for the device"),
            (None, None) if self.awaits_check() => "the device applies it later; waiting to read it back".into(),
            (None, None) if matches!(self.order.origin, Origin::Follows(_)) => {
                "waiting for the device's next Inform".into()
            }
            (None, None) => "waiting for the device to call".into(),
        }
    }
}
