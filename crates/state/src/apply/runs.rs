//! A task's steps: claimed before they are sent, and ended by evidence.

use super::{Applied, Apply, require};
use crate::queue::Need;
use crate::{ClaimStep, Outcome, Progress, Refusal, ReportStep, Start};
use acsd_model::{
    Claim, DeviceNumber, Failure, InformCode, RunState, Step, StepOutput, StepResult, Task, default_lifetime,
};

impl Apply<'_> {
    pub(super) fn claim_step(&mut self, claim: ClaimStep) -> Applied {
        let ClaimStep { task, revision, epoch, attempts, key, memo } = claim;
        let mut task = self.task(task)?;
        let may_run = matches!(task.run.state, RunState::Queued | RunState::Running) && !task.awaits_restart();
        require(may_run && self.now < task.expires_at, Refusal::WrongState(task.run.state))?;
        let fence = self.view().row(task.device).ok_or(Refusal::NoDevice)?.activity.fence;
        require(epoch >= fence, Refusal::Fenced)?;
        require(revision == task.run.revision, Refusal::Stale)?;
        self.state.fleet.activity_mut(task.device).ok_or(Refusal::NoDevice)?.fence = epoch;

        let run = &mut task.run;
        // A claim to read on the way to settling a lost change must not erase the record that the change was sent.
        let (first_at, key, memo) = match run.claim.take() {
            Some(earlier) if key.is_none() => (earlier.first_at, earlier.key, earlier.memo),
            Some(earlier) => (earlier.first_at, key, memo),
            None => (self.now, key, memo),
        };
        run.claim = Some(Claim { first_at, at: self.now, attempts, key, memo, accepted: false });
        run.state = RunState::Running;
        run.revision += 1;
        run.wake = None;
        run.started_at.get_or_insert(self.now);
        self.save(&task);
        Ok(Outcome::Done)
    }

    pub(super) fn report_step(&mut self, report: ReportStep) -> Applied {
        let ReportStep { task, revision, key, progress, learnt } = report;
        let mut task = self.task(task)?;
        self.view().row(task.device).ok_or(Refusal::NoDevice)?;
        self.check_learnt(Some(task.device), None, &learnt)?;
        self.store_learnt(task.device, learnt)?;

        let is_evidence = key.is_some() && task.run.claim.as_ref().is_some_and(|claim| claim.key == key);
        let is_current =
            revision == task.run.revision && matches!(task.run.state, RunState::Queued | RunState::Running);
        match (progress, &mut task.run.claim) {
            (Progress::Ended { output, failure }, _) if is_evidence || is_current => {
                self.end_step(task, output, failure)?;
            }
            (Progress::Accepted, Some(claim)) if is_evidence => {
                claim.accepted = true;
                self.save(&task);
            }
            _ => {}
        }
        Ok(Outcome::Done)
    }

    /// The tasks whose reboot or reset this Inform settles, with the failure if it does not prove them.
    pub(super) fn restarts_shown(
        &self,
        device: DeviceNumber,
        start: Option<Start>,
        codes: &[InformCode],
    ) -> Applied<Vec<(Task, Option<Failure>)>> {
        let mut settled = Vec::new();
        for (id, _) in self.state.queue.of_device(device).filter(|(_, need)| matches!(need, Need::Restart(_))) {
            let task = self.task(id)?;
            let Some(claim) = &task.run.claim else { continue };
            let names_key = codes.iter().any(|code| Some(&code.command_key) == claim.key.as_ref());
            let failure = match (task.current_step(), start) {
                (Some(Step::Reboot), _) if names_key => None,
                (Some(Step::Reboot), Some(_)) if claim.accepted => None,
                (Some(Step::Reboot), Some(_)) => Some(Failure::uncertain(
                    "the device's answer was lost; it has restarted since, but does not say that this was why",
                )),
                (Some(Step::FactoryReset), Some(Start::Bootstrap)) => None,
                _ => continue,
            };
            settled.push((task, failure));
        }
        Ok(settled)
    }

    pub(super) fn end_step(&mut self, mut task: Task, output: StepOutput, failure: Option<Failure>) -> Applied<()> {
        if let Some(verify) = Step::verifying(&output) {
            let steps = vec![verify];
            let lifetime = default_lifetime(&steps);
            self.create_task(task.device, steps, lifetime, Some(task.id))?;
        }
        let ending = match &failure {
            Some(failure) if failure.uncertain => Some(RunState::Unknown),
            Some(_) => Some(RunState::Failed),
            None => (task.run.results.len() + 1 >= task.steps.len()).then_some(RunState::Succeeded),
        };
        let run = &mut task.run;
        let started_at = run.claim.take().map_or(self.now, |claim| claim.first_at);
        run.results.push(StepResult { started_at, finished_at: self.now, output, failure });
        run.started_at.get_or_insert(started_at);
        run.revision += 1;
        (run.wake, run.reason) = (None, None);
        match ending {
            Some(state) => self.finish(task, state),
            // The task was given up while this step's answer was on its way.
            None if run.state.is_finished() => {
                run.reason = Some("ended before its last step; the steps that have a result were done".into());
                self.finish(task, RunState::Cancelled)
            }
            None => {
                run.state = RunState::Running;
                self.save(&task);
                self.nudge(task.device);
                Ok(())
            }
        }
    }
}
