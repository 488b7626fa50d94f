//! Storing runs and counting them; and the ways in which a run ends outside a session.

use super::{Applied, Apply, require};
use crate::queue::{Need, expiry};
use crate::records::{self, Table};
use crate::{Notice, Outcome, Refusal};
use acsd_model::{DeviceNumber, EventKind, Hold, Job, RunState, Task, TaskId, Time, Wake};

impl Apply<'_> {
    pub(super) fn job(&self, task: TaskId, device: DeviceNumber) -> Applied<Job> {
        Ok(self.view().job(task, device)?.ok_or(Refusal::NoTask)?)
    }

    pub(super) fn skip_run(&mut self, task: TaskId, device: DeviceNumber) -> Applied {
        let job = self.job(task, device)?;
        require(job.run.state == RunState::Queued, Refusal::WrongState(job.run.state))?;
        self.abandon(job, RunState::Skipped, "by its turn the device no longer matched the filter")?;
        Ok(Outcome::Done)
    }

    pub(super) fn reap_runs(&mut self, runs: &[(TaskId, DeviceNumber)], served_since: Time) -> Applied {
        for (id, device) in runs {
            let Some(task) = self.state.queue.task(*id) else { continue };
            let Some(mut job) = self.view().job_of(task, *device)?.filter(|job| !job.run.state.is_finished()) else {
                continue;
            };
            let has_passed = |at: Option<Time>| at.is_some_and(|at| at <= self.now);
            if !has_passed(expiry(task, &job)) && !has_passed(job.stuck_at()) {
                continue;
            }
            // While the cluster was down, the silence was ours.
            job.run.moved_at = job.run.moved_at.max(served_since);
            if has_passed(expiry(task, &job)) {
                let reason = match &job.run.wake {
                    _ if job.awaits_restart() => self.why_not_restarted(&job).into(),
                    Some((_, Wake::Unreachable(cause))) => format!("expired; the device was not reachable ({cause})"),
                    _ => "expired before the device had done it".into(),
                };
                self.abandon(job, RunState::Expired, &reason)?;
            } else if would_disrupt_outside_window(task, &job, self.now) {
                let step = job.order.describe_step(job.run.results.len());
                let reason = format!("set aside, as it broke off during {step} and its window has closed by its retry");
                self.abandon(job, RunState::Failed, &reason)?;
            } else if has_passed(job.stuck_at()) {
                self.reap_stuck(job)?;
            } else {
                self.save(&job)?;
            }
        }
        Ok(Outcome::Done)
    }

    /// A restart is never asked for twice. Anything else is left for another session, while attempts remain.
    fn reap_stuck(&mut self, mut job: Job) -> Applied<()> {
        if job.awaits_restart() {
            let reason = self.why_not_restarted(&job);
            return self.abandon(job, RunState::Unknown, reason);
        }
        let course = &self.state.queue.task(job.task).ok_or(Refusal::NoTask)?.course;
        // The silence is ours, not the device's.
        if course.is_restored {
            job.run.moved_at = self.now;
            return self.save(&job);
        }
        let (step, allowed) = (job.order.describe_step(job.run.results.len()), job.order.retry.attempts);
        job.run.stalls = job.run.stalls.saturating_add(1);
        let used = job.run.claim.as_ref().map_or(0, |claim| claim.attempts).max(job.run.stalls);
        if used >= allowed {
            return self.abandon(job, RunState::Failed, &format!("set aside, as the device fell silent during {step}"));
        }
        job.run.reason = Some(format!("stuck, as the device fell silent during {step}; it will be tried again"));
        job.run.moved_at = self.now;
        self.save(&job)?;
        self.nudge(job.device);
        Ok(())
    }

    fn why_not_restarted(&self, job: &Job) -> &'static str {
        let asked_at = job.run.claim.as_ref().map(|claim| claim.at);
        match self.view().row(job.device).map(|row| row.activity.last_contact) > asked_at {
            true => "the device has called since, but has not restarted",
            false => "the device has not come back",
        }
    }

    /// Ends a run early. If a change is on its way to the device, we cannot say that it did not happen.
    pub(super) fn abandon(&mut self, mut job: Job, state: RunState, reason: &str) -> Applied<()> {
        let step = job.order.describe_step(job.run.results.len());
        let (state, reason) = match &job.run.claim {
            Some(claim) if claim.accepted => (RunState::Unknown, format!("{reason}; {step} was accepted")),
            _ if job.awaits_outcome() => (RunState::Unknown, format!("{reason}; {step} was sent, and may have run")),
            _ if job.awaits_check() => {
                (RunState::Unknown, format!("{reason}; the write was accepted, but not read back"))
            }
            _ => (state, reason.to_owned()),
        };
        job.run.reason = Some(reason);
        self.finish(job, state)
    }

    pub(super) fn note_wake(&mut self, device: DeviceNumber, wake: &Wake) -> Applied<()> {
        let queue = &self.state.queue;
        let stored = queue
            .runs_on(device)
            .filter(|(_, run)| matches!(run.need, Need::Session(_) | Need::Check(_) | Need::Diagnostic(_)));
        let stored: Vec<_> = stored.map(|(task, _)| task.id).collect();
        let pending: Vec<_> = queue.recruiting().filter(|task| task.awaits(device)).map(|task| task.id).collect();
        for id in stored {
            let mut job = self.job(id, device)?;
            job.run.wake = Some((self.now, wake.clone()));
            self.save(&job)?;
        }
        for id in pending.into_iter().filter(|_| *wake != Wake::Busy) {
            self.state.queue.edit(id, |task| {
                let gap = task.order.limits.rate.map_or(0, |rate| rate.gap());
                task.course.campaign.iter_mut().for_each(|campaign| campaign.miss(device, wake, gap));
            });
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, mut job: Job, state: RunState) -> Applied<()> {
        job.run.state = state;
        job.run.finished_at = Some(self.now);
        self.save(&job)?;
        if self.view().row(job.device).is_some() {
            self.raise(job.device, EventKind::TaskFinished { task: job.task, state })?;
        }
        Ok(())
    }

    /// Stores a run, and keeps its task's counts true.
    pub(super) fn save(&mut self, job: &Job) -> Applied<()> {
        let (former, failure) = match self.state.queue.run(job.task, job.device) {
            Some(open) => (open.state, None),
            None => self.job(job.task, job.device).map(|was| (was.run.state, was.cause().zip(was.run.finished_at)))?,
        };
        let now = self.now;
        let count = |task: &mut Task| count(task, job, former, failure.as_ref(), now);
        if self.state.queue.edit(job.task, count).is_none() {
            // An answer has come after the task was given up.
            let mut task = self.view().task(job.task)?.ok_or(Refusal::NoTask)?.into_owned();
            count(&mut task);
            records::put(self.records, Table::FinishedTasks.of_task(job.task), &task);
        }
        self.store_run(job);
        self.file_if_done(job.task);
        Ok(())
    }

    pub(super) fn store_run(&mut self, job: &Job) {
        let is_finished = job.run.state.is_finished();
        if is_finished && self.state.queue.run(job.task, job.device).is_some() {
            self.records.delete(Table::OpenRuns.of_run(job.device, job.task));
        }
        let table = if is_finished { Table::FinishedRuns } else { Table::OpenRuns };
        records::put(self.records, table.of_run(job.device, job.task), &job.run);
        self.state.queue.track(job);
        // A task on many devices is watched by looking now and then.
        if job.order.is_for_one() {
            self.notices.push(Notice::Task(job.task));
        }
    }
}

/// Whether a run that has broken off would, if it were left open, take its subscriber offline at a forbidden time.
fn would_disrupt_outside_window(task: &Task, job: &Job, now: Time) -> bool {
    let is_outside = task.course.window.as_ref().is_some_and(|window| !window.contains(&now.max(job.rested_at())));
    is_outside && job.has_disruption_ahead() && !job.awaits_restart() && !task.course.is_restored
}

/// `former_failure` is the cause and the time of the outcome that a late answer replaces.
fn count(task: &mut Task, job: &Job, former: RunState, former_failure: Option<&(String, Time)>, now: Time) {
    let has_begun = former == RunState::Queued && job.run.started_at.is_some();
    let rate_clock = task.rate_clock_after_one(now).filter(|_| has_begun);
    let course = &mut task.course;
    course.counts.shift(former, job.run.state, 1);
    let Some(campaign) = &mut course.campaign else { return };
    if former == RunState::Queued {
        campaign.take(job.device, now);
    }
    campaign.rate_clock = rate_clock.unwrap_or(campaign.rate_clock);
    campaign.sample(now, course.counts.ended());
    if let Some((cause, failed_at)) = former_failure {
        campaign.count_cause(cause, -1);
        // A failure that a resume forgave must not, by going away, cancel out a new one.
        if *failed_at <= campaign.resumed_at {
            campaign.baseline.shift(former, job.run.state, 1);
        }
    }
    let Some(cause) = job.cause() else { return };
    campaign.count_cause(&cause, 1);
    // In the entry of the failure that tips it, so that not one more run begins. A pause must not hide it.
    if task.must_stop() {
        let since = task.course.hold.map_or(now, |(_, since)| since);
        task.course.hold = Some((Hold::Stopped, since));
        task.course.revision += 1;
    }
}
