//! A task's steps: claimed before they are sent, and ended by evidence.

use super::{Applied, Apply, require};
use crate::line::may_proceed;
use crate::queue::Need;
use crate::records::{self, Table};
use crate::{ClaimStep, Outcome, Progress, Refusal, ReportStep, Start};
use acsd_model::{
    Claim, DeviceNumber, Failure, InformCode, Job, Order, Origin, Run, RunState, Step, StepOutput, StepResult, Target,
    TaskId, Time,
};

impl Apply<'_> {
    pub(super) fn claim_step(&mut self, claim: ClaimStep) -> Applied {
        let ClaimStep { task, device, revision, epoch, attempts, key, memo } = claim;
        let mut job = self.job(task, device)?;
        require(!job.run.state.is_finished() && !job.awaits_restart(), Refusal::WrongState(job.run.state))?;
        require(self.may_proceed(&job), Refusal::NotAdmitted)?;
        let fence = self.view().row(device).ok_or(Refusal::NoDevice)?.activity.fence;
        require(epoch >= fence, Refusal::Fenced)?;
        require(revision == job.run.revision, Refusal::Stale)?;
        self.state.fleet.activity_mut(device).ok_or(Refusal::NoDevice)?.fence = epoch;

        let run = &mut job.run;
        // A claim to read on the way to settling a lost change must not erase the record that the change was sent.
        let (first_at, key, memo) = match run.claim.take() {
            Some(earlier) if key.is_none() => (earlier.first_at, earlier.key, earlier.memo),
            Some(earlier) => (earlier.first_at, key, memo),
            None => (self.now, key, memo),
        };
        run.claim = Some(Claim { first_at, at: self.now, attempts, key, memo, accepted: false });
        run.state = RunState::Running;
        run.revision += 1;
        (run.wake, run.reason, run.moved_at, run.stalls) = (None, None, self.now, 0);
        run.started_at.get_or_insert(self.now);
        self.save(&job)?;
        Ok(Outcome::Done)
    }

    fn may_proceed(&self, job: &Job) -> bool {
        self.state.queue.task(job.task).is_some_and(|task| may_proceed(task, job.run.state, self.now))
    }

    pub(super) fn report_step(&mut self, report: ReportStep) -> Applied {
        let ReportStep { task, device, revision, key, progress, learnt } = report;
        let mut job = self.job(task, device)?;
        self.view().row(device).ok_or(Refusal::NoDevice)?;
        // A step can end without a claim, which must not be a way past the task's limits.
        require(job.run.state != RunState::Queued || self.may_proceed(&job), Refusal::NotAdmitted)?;
        self.check_learnt(Some(device), None, &learnt)?;
        self.store_learnt(device, learnt)?;

        let is_evidence = key.is_some() && job.run.claim.as_ref().is_some_and(|claim| claim.key == key);
        let is_current = revision == job.run.revision && matches!(job.run.state, RunState::Queued | RunState::Running);
        match (progress, &mut job.run.claim) {
            (Progress::Ended { output, failure }, _) if is_evidence || is_current => {
                self.end_step(job, output, failure)?;
            }
            (Progress::Accepted, Some(claim)) if is_evidence => {
                claim.accepted = true;
                self.save(&job)?;
            }
            _ => {}
        }
        Ok(Outcome::Done)
    }

    /// The runs whose reboot or reset this Inform settles, with the failure if it does not prove them.
    pub(super) fn restarts_shown(
        &self,
        device: DeviceNumber,
        start: Option<Start>,
        codes: &[InformCode],
    ) -> Applied<Vec<(Job, Option<Failure>)>> {
        let mut settled = Vec::new();
        for (task, _) in self.state.queue.runs_on(device).filter(|(_, run)| matches!(run.need, Need::Restart(_))) {
            let job = self.job(task.id, device)?;
            let Some(claim) = &job.run.claim else { continue };
            let names_key = codes.iter().any(|code| Some(&code.command_key) == claim.key.as_ref());
            let failure = match (job.current_step(), start) {
                (Some(Step::Reboot), _) if names_key => None,
                (Some(Step::Reboot), Some(_)) if claim.accepted => None,
                (Some(Step::Reboot), Some(_)) => Some(Failure::uncertain(
                    "the device's answer was lost; it has restarted since, but does not say that this was why",
                )),
                (Some(Step::FactoryReset), Some(Start::Bootstrap)) => None,
                _ => continue,
            };
            settled.push((job, failure));
        }
        settled.extend(self.reboot_shown_late(device, codes)?.map(|job| (job, None)));
        Ok(settled)
    }

    /// A run that was given up during a reboot, whose key this Inform names after all.
    fn reboot_shown_late(&self, device: DeviceNumber, codes: &[InformCode]) -> Applied<Option<Job>> {
        for key in codes.iter().map(|code| &code.command_key) {
            if let Some(task) = Job::task_of_key(key).filter(|task| self.state.queue.run(*task, device).is_none())
                && let Some(job) = self.view().job(task, device)?
                && job.run.claim.as_ref().is_some_and(|claim| claim.key.as_ref() == Some(key))
                && job.current_step() == Some(&Step::Reboot)
            {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    /// A run that was given up during a factory reset after the device last called. A reset leaves no key, so only the
    /// device's first call since then can show it.
    pub(super) fn reset_shown_late(&self, device: DeviceNumber, called_at: Time) -> Applied<Option<Job>> {
        let mut given_up = Vec::new();
        records::for_each(self.records, &Table::FinishedRuns.of_device(device), |task, run: Run| {
            if run.state == RunState::Unknown && run.finished_at > Some(called_at) {
                given_up.push(TaskId(records::number(task)));
            }
        })?;
        for task in given_up {
            let job = self.job(task, device)?;
            if job.awaits_outcome() && job.current_step() == Some(&Step::FactoryReset) {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    pub(super) fn end_step(&mut self, mut job: Job, output: StepOutput, failure: Option<Failure>) -> Applied<()> {
        // A campaign's run checks its own writes, so that its counts and its stop rule are true.
        let checks_itself = !job.order.is_for_one() && !job.run.state.is_finished();
        if !checks_itself && let Some(verify) = Step::verifying(&output) {
            self.verify_later(&job, verify)?;
        }
        let ending = match &failure {
            Some(failure) if failure.uncertain => Some(RunState::Unknown),
            Some(_) => Some(RunState::Failed),
            None => (job.run.results.len() + 1 >= job.order.steps.len()).then_some(RunState::Succeeded),
        };
        let run = &mut job.run;
        let started_at = run.claim.take().map_or(self.now, |claim| claim.first_at);
        run.results.push(StepResult { started_at, finished_at: self.now, output, failure });
        run.started_at.get_or_insert(started_at);
        run.revision += 1;
        (run.wake, run.reason, run.moved_at, run.stalls) = (None, None, self.now, 0);
        if checks_itself && ending == Some(RunState::Succeeded) && run.check.is_none() && job.has_deferred() {
            job.run.check = job.check_of_deferred().map(Box::new);
        }
        let (ending, run) = (ending.filter(|_| !job.awaits_check()), &mut job.run);
        match ending {
            Some(state) => self.finish(job, state),
            // The task was given up while this step's answer was on its way.
            None if run.state.is_finished() => {
                run.reason = Some("ended before its last step; the steps that have a result were done".into());
                let task = self.view().task(job.task)?.ok_or(Refusal::NoTask)?;
                let has_expired = task.course.expires_at.is_some_and(|at| at <= self.now);
                let otherwise = if has_expired { RunState::Expired } else { RunState::Failed };
                let state = task.course.ending.map_or(otherwise, |(state, _)| state);
                self.finish(job, state)
            }
            None => {
                run.state = RunState::Running;
                self.save(&job)?;
                self.nudge(job.device);
                Ok(())
            }
        }
    }

    /// It has the weight of the write, so that a later write of that weight does not spoil the check.
    fn verify_later(&mut self, job: &Job, verify: Step) -> Applied<()> {
        let target = Target::Device(self.view().row(job.device).ok_or(Refusal::NoDevice)?.device.id.clone());
        let order = Order::new(target, vec![verify]);
        self.create_task(Order { weight: job.order.weight, origin: Origin::Follows(job.task), ..order }).map(drop)
    }
}
