//! Tasks and their runs as messages.

use super::{Secrets, count, order, step, timestamp};
use crate::error::Result;
use acsd_machine::StorageError;
use acsd_model::tree::Tree;
use acsd_model::{
    Campaign, Counts, DeviceId, DeviceNumber, Failure, Job, RunState, Step, StepResult, Target, Task, Time, path,
};
use acsd_proto::v1::{self, progress::Cause, task::State};
use acsd_state::View;
use std::cmp::Reverse;
use std::time::Duration;

/// A task, and perhaps one of its runs, as they were at one moment.
pub(crate) struct Snapshot {
    pub(crate) task: Task,
    pub(crate) run: Option<DeviceRun>,
    pub(crate) now: Time,
    /// The status of a recurring task, if its last occurrence bears on it.
    pub(crate) status: Option<String>,
}

/// A run with the id of its device, unless that is lost.
pub(crate) struct DeviceRun {
    pub(crate) job: Job,
    device: Option<DeviceId>,
}

pub(crate) fn state(state: RunState) -> State {
    match state {
        RunState::Queued => State::Queued,
        RunState::Running => State::Running,
        RunState::Held => State::Held,
        RunState::Succeeded => State::Succeeded,
        RunState::Failed => State::Failed,
        RunState::Unknown => State::Unknown,
        RunState::Expired => State::Expired,
        RunState::Cancelled => State::Cancelled,
        RunState::Skipped => State::Skipped,
        RunState::Scheduled => State::Scheduled,
        RunState::Paused => State::Paused,
    }
}

impl Snapshot {
    /// With the run of `device`, which must be a member, or else that of the task's only device.
    pub(crate) fn new(view: View<'_>, task: Task, device: Option<DeviceNumber>, now: Time) -> Result<Self> {
        let run = device.or(task.course.device).map(|device| DeviceRun::new(view, &task, device)).transpose()?;
        let recurs = task.order.cron().is_some() && task.course.finished_at.is_none();
        let last = task.course.last_occurrence.filter(|_| recurs).and_then(|id| view.open_task(id));
        Ok(Self { status: last.map(|last| task.status_beside(last, now)), task, run, now })
    }

    /// The task with its steps' results.
    pub(crate) fn full(&self, secrets: Secrets<'_>) -> Result<v1::Task> {
        let run = self.run.as_ref().map(|run| run.full(&self.task, self.now, secrets)).transpose()?;
        Ok(self.with_run(run, secrets))
    }

    /// The task without its steps' results, which can be large.
    pub(crate) fn summary(&self) -> v1::Task {
        self.with_run(self.run.as_ref().map(|run| run.summary(&self.task, self.now)), Secrets::Mask)
    }

    fn with_run(&self, run: Option<v1::Run>, secrets: Secrets<'_>) -> v1::Task {
        let (task, course, now) = (&self.task, &self.task.course, self.now);
        let ordered = order::order(&task.order, secrets);
        let sole_run = run.as_ref().filter(|_| course.device.is_some());
        let status = sole_run.map(|run| &run.status_message).or(self.status.as_ref());
        v1::Task {
            id: task.id.to_string(),
            state: state(task.state(now)).into(),
            status_message: status.cloned().unwrap_or_else(|| task.status(now)),
            counts: Some(counts(&course.counts)),
            progress: course.campaign.as_ref().map(|campaign| progress(task, campaign, now)),
            run,
            schedule_time: course.due.filter(|due| *due != course.created_at).map(timestamp).or(ordered.schedule_time),
            create_time: Some(timestamp(course.created_at)),
            expire_time: course.expires_at.map(timestamp),
            end_time: course.finished_at.map(timestamp),
            ..ordered
        }
    }
}

impl DeviceRun {
    /// `device` must be a member of `task`.
    pub(crate) fn new(view: View<'_>, task: &Task, device: DeviceNumber) -> Result<Self> {
        let id = match &task.order.target {
            Target::Device(id) => Some(id.clone()),
            _ => view.row(device).map(|row| row.device.id.clone()),
        };
        Ok(Self { job: view.job_of_member(task, device)?, device: id })
    }

    pub(crate) fn full(&self, task: &Task, now: Time, secrets: Secrets<'_>) -> Result<v1::Run> {
        let device = self.device.clone().unwrap_or_else(DeviceId::any);
        let ended = task.order.steps.iter().zip(&self.job.run.results);
        let results = ended.map(|(step, one)| result(&device, step, one, secrets)).collect::<Result<_>>()?;
        Ok(v1::Run { results, ..self.summary(task, now) })
    }

    pub(crate) fn summary(&self, task: &Task, now: Time) -> v1::Run {
        let (run, (standing, status_message)) = (&self.job.run, task.standing_of(&self.job, now));
        v1::Run {
            device: self.device.as_ref().map(DeviceId::to_string).unwrap_or_default(),
            state: state(standing).into(),
            status_message,
            start_time: run.started_at.map(timestamp),
            end_time: run.finished_at.map(timestamp),
            results: Vec::new(),
            fault: run.results.last().and_then(|last| last.failure.as_ref()).map(fault),
        }
    }
}

fn counts(counts: &Counts) -> v1::RunCounts {
    v1::RunCounts {
        total: count(counts.total()),
        queued: count(counts.queued),
        running: count(counts.running),
        succeeded: count(counts.succeeded),
        failed: count(counts.failed),
        unknown: count(counts.unknown),
        expired: count(counts.expired),
        cancelled: count(counts.cancelled),
        skipped: count(counts.skipped),
    }
}

fn commonest_first<'a>(causes: impl Iterator<Item = (&'a str, u32)>) -> Vec<Cause> {
    let causes = causes.filter(|(_, runs)| *runs > 0);
    let mut causes: Vec<_> = causes.map(|(text, runs)| Cause { text: text.into(), runs: count(runs) }).collect();
    causes.sort_by_key(|cause| Reverse(cause.runs));
    causes
}

fn progress(task: &Task, campaign: &Campaign, now: Time) -> v1::Progress {
    let (wave, wave_count) = task.waves();
    v1::Progress {
        causes: commonest_first(campaign.causes.iter().map(|(text, runs)| (text.as_str(), *runs))),
        unreachable: count(campaign.misses.count()),
        unreachable_causes: commonest_first(campaign.misses.causes()),
        time_left: task.time_left(now).map(|left| Duration::from_secs(left.as_secs() + 1).into()),
        wave: wave.into(),
        wave_count: wave_count.into(),
    }
}

fn result(device: &DeviceId, step: &Step, result: &StepResult, secrets: Secrets<'_>) -> Result<v1::StepResult> {
    let output = &result.output;
    let tree = Tree::from_bytes(&output.values).map_err(StorageError::from)?;
    let read = tree.under("").filter_map(|(path, node)| Some((path, node.value()?, node.kind)));
    let mut values: Vec<_> = read.map(|(path, value, kind)| step::value(device, path, value, kind, secrets)).collect();
    values.sort_by(|a, b| path::natural_order(&a.path, &b.path));
    let attributes =
        output.attributes.iter().map(|one| step::attributes(&one.path, one.notification, Some(&one.access_list)));
    Ok(v1::StepResult {
        values,
        attributes: attributes.collect(),
        parameter_count: count(output.parameter_count),
        deferred: output.deferred,
        fault: result.failure.as_ref().map(fault),
        start_time: Some(timestamp(result.started_at)),
        end_time: Some(timestamp(result.finished_at)),
        rpc_count: count(output.rpc_count),
        ..step::outcome(step, output, &tree)
    })
}

fn fault(failure: &Failure) -> v1::Fault {
    let paths = failure.paths.iter();
    let parameters =
        paths.map(|one| v1::ParameterFault { path: one.path.clone(), code: one.code, text: one.text.clone() });
    v1::Fault { code: failure.code, text: failure.text.clone(), parameters: parameters.collect() }
}
