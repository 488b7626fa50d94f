//! Lists of tasks and runs. The state is locked for one item at a time.

use super::tasks::task_id;
use crate::backend::Backend;
use crate::convert::{self, Secrets, task::DeviceRun, timestamp};
use crate::error::{Error, Result};
use crate::page::Page;
use acsd_model::{DeviceNumber, Obstacle, Task, TaskId, Time, Vault, Weight};
use acsd_proto::v1::{self, task::State};
use acsd_state::{Reader, Refusal, rank};
use serde::{Serialize, de::DeserializeOwned};
use std::cmp::Reverse;

/// A page ends after this many items were looked at, however few were in the wanted state.
const MAX_EXAMINED: usize = 5000;
/// When a task is ready that waits for nothing, and one that waits for an operator.
const NOW: Time = Time(0);
const NEVER: Time = Time(u64::MAX);

pub(super) fn tasks(backend: &Backend, request: &v1::ListTasksRequest) -> Result<v1::ListTasksResponse> {
    let wanted = wanted_state(request.state)?;
    let page =
        Page::new(&["tasks", &request.device, wanted.as_str_name()], request.page_size, 100, &request.page_token)?;
    let ids = candidates(backend, &request.device, wanted, page.start.unwrap_or(TaskId(u64::MAX)))?;
    let (tasks, next_page_token) = examine(&page, ids, |id| {
        Ok(summary(backend, id, None)?.filter(|task| wanted == State::Unspecified || task.state() == wanted))
    })?;
    Ok(v1::ListTasksResponse { tasks, next_page_token })
}

/// The ids, from `newest` down, that the tasks of a page can have, and one more.
fn candidates(backend: &Backend, device: &str, wanted: State, newest: TaskId) -> Result<Vec<TaskId>> {
    fn take(ids: impl DoubleEndedIterator<Item = TaskId>, newest: TaskId) -> Result<Vec<TaskId>> {
        Ok(ids.rev().skip_while(|id| *id > newest).take(MAX_EXAMINED + 1).collect())
    }
    if !device.is_empty() {
        return backend.device(device, |view, row| take(view.tasks_of(row.number)?.into_iter(), newest));
    }
    backend.view(|view| {
        if matches!(wanted, State::Queued | State::Running | State::Held | State::Scheduled | State::Paused) {
            return take(view.open_tasks().map(|task| task.id), newest);
        }
        let span = view.task_span()?;
        take((span.start..span.end.min(newest.0.saturating_add(1))).map(TaskId), newest)
    })
}

pub(super) fn runs(backend: &Backend, vault: &Vault, request: &v1::ListRunsRequest) -> Result<v1::ListRunsResponse> {
    let wanted = wanted_state(request.state)?;
    let page = Page::new(&["runs", &request.task, wanted.as_str_name()], request.page_size, 100, &request.page_token)?;
    let convert::task::Snapshot { task, now, .. } = backend.task(task_id(&request.task)?, None)?;
    let members = backend.view(|view| view.members(&task))?;
    let devices = members.range(page.start.unwrap_or(0)..).take(MAX_EXAMINED + 1).collect();
    let (runs, next_page_token) = examine(&page, devices, |device| {
        let run = backend.view(|view| DeviceRun::new(view, &task, DeviceNumber(device)))?;
        let summary = run.summary(&task, now);
        match [State::Unspecified, summary.state(), convert::task::state(run.job.run.state)].contains(&wanted) {
            true if request.with_results => run.full(&task, now, Secrets::new(vault, request.reveal)).map(Some),
            is_wanted => Ok(is_wanted.then_some(summary)),
        }
    })?;
    Ok(v1::ListRunsResponse { runs, next_page_token })
}

pub(super) fn queue(backend: &Backend, request: &v1::ListQueueRequest) -> Result<v1::ListQueueResponse> {
    type Place = (Time, (Reverse<Weight>, TaskId));
    let page = Page::<Place>::new(&["queue", &request.device], request.page_size, 100, &request.page_token)?;
    let now = backend.node.now();
    let place = |task: &Task| (ready_at(task, now), rank(task));
    let (device, mut places): (_, Vec<_>) = match request.device.as_str() {
        "" => (None, backend.view(|view| view.open_tasks().map(place).collect())),
        id => backend
            .device(id, |view, row| Ok((Some(row.number), view.open_tasks_of(row.number).map(place).collect())))?,
    };
    places.retain(|place| Some(*place) >= page.start);
    places.sort_unstable();
    let (entries, next_page_token) = examine(&page, places, |(at, (_, id))| {
        let ready_time = (at != NOW && at != NEVER).then(|| timestamp(at));
        Ok(summary(backend, id, device)?.map(|task| v1::QueueEntry { task: Some(task), ready: at == NOW, ready_time }))
    })?;
    Ok(v1::ListQueueResponse { entries, next_page_token })
}

fn ready_at(task: &Task, now: Time) -> Time {
    match task.obstacle(now) {
        Some(Obstacle::NotDue | Obstacle::Window | Obstacle::Recurs) => task.opens_at().max(now),
        Some(Obstacle::Ended | Obstacle::Restored | Obstacle::Held(_)) => NEVER,
        _ => NOW,
    }
}

/// `None` if the task has been dropped.
fn summary(backend: &Backend, id: TaskId, device: Option<DeviceNumber>) -> Result<Option<v1::Task>> {
    match backend.task(id, device) {
        Err(Error::Refused(Refusal::NoTask, _)) => Ok(None),
        found => Ok(Some(found?.summary())),
    }
}

fn wanted_state(number: i32) -> Result<State> {
    State::try_from(number).map_err(|_| Error::invalid("state", "no state has that number"))
}

/// Fills a page with what `read` finds at `positions`.
fn examine<P: Copy + Serialize + DeserializeOwned, T: prost::Message>(
    page: &Page<P>,
    positions: Vec<P>,
    read: impl Fn(P) -> Result<Option<T>>,
) -> Result<(Vec<T>, String)> {
    let found =
        positions.iter().take(MAX_EXAMINED).filter_map(|at| Some(read(*at).transpose()?.map(|item| (*at, item))));
    let (items, token) = page.fill(found)?;
    Ok((items, if token.is_empty() { page.token(positions.get(MAX_EXAMINED).copied()) } else { token }))
}
