//! `TaskService`

use super::{Reply, watch};
use crate::backend::{Backend, RequestId};
use crate::convert::{self, Secrets, step::read_steps};
use crate::error::{Error, Result, excerpt};
use crate::page::Page;
use acsd_model::{Run, Task, TaskId, Vault, default_lifetime};
use acsd_proto::v1::task::{State, Target};
use acsd_proto::v1::{self, task_service_server::TaskService};
use acsd_state::{Change, Outcome, Reader, Refusal};
use futures_util::stream::BoxStream;
use std::time::Duration;
use tonic::{Request, Response, Status};

const MAX_TTL_DAYS: u64 = 365;
/// A page ends after this many tasks were looked at, however few were in the wanted state.
const MAX_EXAMINED: usize = 5000;

#[tonic::async_trait]
impl TaskService for Backend {
    async fn create_task(&self, request: Request<v1::CreateTaskRequest>) -> Reply<v1::Task> {
        let v1::CreateTaskRequest { task, request_id, validate_only } = request.into_inner();
        let request_id = RequestId::new(request_id)?;
        let Some(v1::Task { target: Some(Target::Device(target)), steps, ttl, .. }) = task else {
            return Err(Error::invalid("task.device", "it is missing; give the id of the device").into());
        };
        let ttl = ttl.map(lifetime).transpose()?;

        let vault = self.catch_up().await?;
        let (device, device_id) = self.device(&target, |_, row| Ok((row.number, row.device.id.clone())))?;
        let steps = read_steps(steps, &device_id, &vault)?;
        let lifetime = ttl.unwrap_or_else(|| default_lifetime(&steps));
        if validate_only {
            let (id, created_at, run) = (TaskId(0), self.node.now(), Run::default());
            let expires_at = created_at + lifetime;
            let task = Task { id, device, device_id, steps, created_at, expires_at, follows: None, run };
            return Ok(Response::new(v1::Task { id: String::new(), ..convert::task::summary(&task) }));
        }
        let change = Change::CreateTask { device: target.clone(), steps, lifetime };
        match self.change(request_id, &target, change).await? {
            Outcome::Task(id) => Ok(Response::new(self.show(self.task(id)?, vault, false).await?)),
            _ => Err(Error::refused(Refusal::RequestIdReused, target).into()),
        }
    }

    async fn get_task(&self, request: Request<v1::GetTaskRequest>) -> Reply<v1::Task> {
        let id = task_id(&request.get_ref().id)?;
        let vault = self.catch_up().await?;
        Ok(Response::new(self.show(self.task(id)?, vault, request.get_ref().reveal).await?))
    }

    async fn list_tasks(&self, request: Request<v1::ListTasksRequest>) -> Reply<v1::ListTasksResponse> {
        self.catch_up().await?;
        Ok(Response::new(self.work(move |backend| list(backend, request.get_ref())).await?))
    }

    async fn cancel_task(&self, request: Request<v1::CancelTaskRequest>) -> Reply<v1::Task> {
        let request = request.into_inner();
        let (id, request_id) = (task_id(&request.id)?, RequestId::new(request.request_id)?);
        let vault = self.catch_up().await?;
        if !request.validate_only {
            self.change(request_id, &request.id, Change::CancelTask(id)).await?;
        }
        let task = self.task(id)?;
        if request.validate_only && task.run.state.is_finished() {
            return Err(Error::refused(Refusal::WrongState(task.run.state), id).into());
        }
        Ok(Response::new(self.show(task, vault, false).await?))
    }

    type WatchTaskStream = BoxStream<'static, std::result::Result<v1::Task, Status>>;

    async fn watch_task(&self, request: Request<v1::WatchTaskRequest>) -> Reply<Self::WatchTaskStream> {
        let id = task_id(&request.get_ref().id)?;
        let vault = self.catch_up().await?;
        self.task(id)?;
        Ok(Response::new(watch::watch(self.clone(), id, vault, request.get_ref().reveal)))
    }
}

impl Backend {
    pub(super) fn task(&self, id: TaskId) -> Result<Task> {
        self.view(|view| view.task(id))?.ok_or_else(|| Error::refused(Refusal::NoTask, id))
    }

    pub(super) async fn show(&self, task: Task, vault: Vault, reveal: bool) -> Result<v1::Task> {
        let is_large = task.run.results.iter().any(|result| result.output.values.len() > 4096);
        let convert = move |_: &Self| convert::task::task(&task, Secrets::new(&vault, reveal));
        if is_large { self.work(convert).await } else { convert(self) }
    }
}

fn task_id(text: &str) -> Result<TaskId> {
    let not_an_id = |_| Error::invalid("id", format!("{:?} is no task id; those are numbers", excerpt(text)));
    text.trim().parse().map(TaskId).map_err(not_an_id)
}

fn lifetime(ttl: acsd_proto::Duration) -> Result<Duration> {
    let seconds = u64::try_from(ttl.seconds).ok().filter(|seconds| (1..=MAX_TTL_DAYS * 86_400).contains(seconds));
    let out_of_range = || Error::invalid("task.ttl", format!("give from one second to {MAX_TTL_DAYS} days"));
    seconds.map(Duration::from_secs).ok_or_else(out_of_range)
}

fn list(backend: &Backend, request: &v1::ListTasksRequest) -> Result<v1::ListTasksResponse> {
    let wanted = State::try_from(request.state).map_err(|_| Error::invalid("state", "no state has that number"))?;
    let query = ["tasks", &request.device, wanted.as_str_name()];
    let page = Page::new(&query, request.page_size, 100, &request.page_token)?;
    let mut ids = candidates(backend, &request.device, wanted, page.start.unwrap_or(TaskId(u64::MAX)))?;
    let unexamined = ids.get(MAX_EXAMINED).copied();
    ids.truncate(MAX_EXAMINED);

    let is_wanted = |task: &Task| wanted == State::Unspecified || convert::task::state(task.run.state) == wanted;
    let tasks = ids.into_iter().filter_map(|id| match backend.view(|view| view.task(id)) {
        Ok(task) => task.filter(is_wanted).map(|task| Ok((id, convert::task::summary(&task)))),
        Err(error) => Some(Err(error.into())),
    });
    let (tasks, token) = page.fill(tasks)?;
    Ok(v1::ListTasksResponse { tasks, next_page_token: if token.is_empty() { page.token(unexamined) } else { token } })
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
        if matches!(wanted, State::Queued | State::Running | State::Held) {
            return take(view.open_tasks(), newest);
        }
        let span = view.task_span()?;
        take((span.start..span.end.min(newest.0.saturating_add(1))).map(TaskId), newest)
    })
}
