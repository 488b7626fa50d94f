//! Tasks and their runs as messages.

use super::{Secrets, count, step, timestamp};
use crate::error::Result;
use acsd_machine::StorageError;
use acsd_model::tree::Tree;
use acsd_model::{Failure, RunState, Step, StepResult, Task, path};
use acsd_proto::v1::{self, task::State, task::Target};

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
    }
}

/// The task with its steps' results.
pub(crate) fn task(task: &Task, secrets: Secrets<'_>) -> Result<v1::Task> {
    let results = task.steps.iter().zip(&task.run.results).map(|(step, one)| result(task, step, one, secrets));
    Ok(with_results(task, results.collect::<Result<_>>()?, secrets))
}

/// The task without its steps' results, which can be large.
pub(crate) fn summary(task: &Task) -> v1::Task {
    with_results(task, Vec::new(), Secrets::Mask)
}

fn with_results(task: &Task, results: Vec<v1::StepResult>, secrets: Secrets<'_>) -> v1::Task {
    let (run, state) = (&task.run, state(task.run.state));
    let tally = |wanted| i32::from(state == wanted);
    v1::Task {
        id: task.id.to_string(),
        target: Some(Target::Device(task.device_id.to_string())),
        steps: task.steps.iter().map(|one| step::step(one, &task.device_id, secrets)).collect(),
        ttl: None,
        state: state.into(),
        counts: Some(v1::RunCounts {
            total: 1,
            queued: tally(State::Queued),
            running: tally(State::Running),
            held: tally(State::Held),
            succeeded: tally(State::Succeeded),
            failed: tally(State::Failed),
            unknown: tally(State::Unknown),
            expired: tally(State::Expired),
            cancelled: tally(State::Cancelled),
        }),
        run: Some(v1::Run {
            device: task.device_id.to_string(),
            state: state.into(),
            status_message: task.status(),
            start_time: run.started_at.map(timestamp),
            end_time: run.finished_at.map(timestamp),
            results,
            fault: run.results.last().and_then(|last| last.failure.as_ref()).map(fault),
        }),
        create_time: Some(timestamp(task.created_at)),
        expire_time: Some(timestamp(task.expires_at)),
        follows: task.follows.map(|id| id.to_string()).unwrap_or_default(),
    }
}

fn result(task: &Task, step: &Step, result: &StepResult, secrets: Secrets<'_>) -> Result<v1::StepResult> {
    let output = &result.output;
    let tree = Tree::from_bytes(&output.values).map_err(StorageError::from)?;
    let read = tree.under("").filter_map(|(path, node)| Some((path, node.value()?, node.kind)));
    let mut values: Vec<_> =
        read.map(|(path, value, kind)| step::value(&task.device_id, path, value, kind, secrets)).collect();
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
