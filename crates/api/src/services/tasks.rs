//! `TaskService`

use super::submit::Submission;
use super::{Reply, task_lists, watch};
use crate::backend::{Backend, RequestId};
use crate::convert::{Secrets, read_time, task::Snapshot};
use crate::error::{Error, Result, excerpt};
use acsd_model::{DeviceNumber, TaskId, Vault};
use acsd_proto::v1::{self, ControlTaskRequest, task_service_server::TaskService};
use acsd_state::{Change, Control, Reader, Refusal};
use futures_util::stream::BoxStream;
use tonic::{Request, Response, Status};

#[tonic::async_trait]
impl TaskService for Backend {
    async fn create_task(&self, request: Request<v1::CreateTaskRequest>) -> Reply<v1::Task> {
        let v1::CreateTaskRequest { task, request_id, validate_only, confirm_disruption } = request.into_inner();
        let submission = Submission { request_id: RequestId::new(request_id)?, validate_only, confirm_disruption };
        Ok(Response::new(self.create(task.unwrap_or_default(), submission).await?))
    }

    async fn retry_task(&self, request: Request<v1::RetryTaskRequest>) -> Reply<v1::Task> {
        let v1::RetryTaskRequest { id, states, request_id, validate_only, confirm_disruption } = request.into_inner();
        let submission = Submission { request_id: RequestId::new(request_id)?, validate_only, confirm_disruption };
        Ok(Response::new(self.retry(task_id(&id)?, states, submission).await?))
    }

    async fn get_task(&self, request: Request<v1::GetTaskRequest>) -> Reply<v1::Task> {
        let v1::GetTaskRequest { id, reveal, device } = request.into_inner();
        let id = task_id(&id)?;
        let vault = self.catch_up().await?;
        let device = (!device.is_empty()).then(|| self.member(id, &device)).transpose()?;
        Ok(Response::new(self.show(self.task(id, device)?, vault, reveal).await?))
    }

    async fn list_tasks(&self, request: Request<v1::ListTasksRequest>) -> Reply<v1::ListTasksResponse> {
        self.catch_up().await?;
        Ok(Response::new(self.work(move |backend| task_lists::tasks(backend, request.get_ref())).await?))
    }

    async fn list_queue(&self, request: Request<v1::ListQueueRequest>) -> Reply<v1::ListQueueResponse> {
        self.catch_up().await?;
        Ok(Response::new(self.work(move |backend| task_lists::queue(backend, request.get_ref())).await?))
    }

    async fn list_runs(&self, request: Request<v1::ListRunsRequest>) -> Reply<v1::ListRunsResponse> {
        let vault = self.catch_up().await?;
        Ok(Response::new(self.work(move |backend| task_lists::runs(backend, &vault, request.get_ref())).await?))
    }

    async fn cancel_task(&self, request: Request<ControlTaskRequest>) -> Reply<v1::Task> {
        self.control(request.into_inner(), Control::Cancel).await
    }

    async fn pause_task(&self, request: Request<ControlTaskRequest>) -> Reply<v1::Task> {
        self.control(request.into_inner(), Control::Pause).await
    }

    async fn resume_task(&self, request: Request<ControlTaskRequest>) -> Reply<v1::Task> {
        self.control(request.into_inner(), Control::Resume).await
    }

    async fn release_task(&self, request: Request<ControlTaskRequest>) -> Reply<v1::Task> {
        self.control(request.into_inner(), Control::Release).await
    }

    async fn reschedule_task(&self, request: Request<v1::RescheduleTaskRequest>) -> Reply<v1::Task> {
        let v1::RescheduleTaskRequest { id, schedule_time, request_id, validate_only } = request.into_inner();
        let control = Control::Reschedule(read_time("schedule_time", schedule_time)?);
        self.control(ControlTaskRequest { id, request_id, validate_only }, control).await
    }

    type WatchTaskStream = BoxStream<'static, std::result::Result<v1::Task, Status>>;

    async fn watch_task(&self, request: Request<v1::WatchTaskRequest>) -> Reply<Self::WatchTaskStream> {
        let id = task_id(&request.get_ref().id)?;
        let vault = self.catch_up().await?;
        self.task(id, None)?;
        Ok(Response::new(watch::watch(self.clone(), id, vault, request.get_ref().reveal)))
    }
}

impl Backend {
    /// A task, with the run of `device`, which must be a member.
    pub(super) fn task(&self, id: TaskId, device: Option<DeviceNumber>) -> Result<Snapshot> {
        let now = self.node.now();
        self.view(|view| {
            let task = view.task(id)?.ok_or_else(|| Error::refused(Refusal::NoTask, id))?;
            Snapshot::new(view, task.into_owned(), device, now)
        })
    }

    pub(super) async fn show(&self, task: Snapshot, vault: Vault, reveal: bool) -> Result<v1::Task> {
        let mut results = task.run.iter().flat_map(|run| &run.job.run.results);
        let is_large = results.any(|result| result.output.values.len() > 4096);
        let convert = move |_: &Self| task.full(Secrets::new(&vault, reveal));
        if is_large { self.work(convert).await } else { convert(self) }
    }

    fn member(&self, id: TaskId, device: &str) -> Result<DeviceNumber> {
        let task = self.task(id, None)?.task;
        let (number, members) = self.device(device, |view, row| Ok((row.number, view.members(&task)?)))?;
        let stranger = || Error::Unsuitable(format!("{} is not among the devices of task {id}", excerpt(device)));
        members.contains(number.0).then_some(number).ok_or_else(stranger)
    }

    async fn control(&self, request: ControlTaskRequest, control: Control) -> Reply<v1::Task> {
        let (id, request_id) = (task_id(&request.id)?, RequestId::new(request.request_id)?);
        let vault = self.catch_up().await?;
        if !request.validate_only {
            self.change(request_id, &request.id, Change::ControlTask(id, control)).await?;
        }
        let task = self.task(id, None)?;
        if request.validate_only {
            control.check(&task.task, task.now).map_err(|refusal| Error::refused(refusal, id))?;
        }
        Ok(Response::new(self.show(task, vault, false).await?))
    }
}

pub(super) fn task_id(text: &str) -> Result<TaskId> {
    let not_an_id = |_| Error::invalid("id", format!("{:?} is no task id; those are numbers", excerpt(text)));
    text.trim().parse().map(TaskId).map_err(not_an_id)
}
