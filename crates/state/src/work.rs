//! Reading tasks and their runs.

use crate::View;
use crate::queue::Need;
use crate::records::{self, Table};
use acsd_machine::StorageError;
use acsd_model::{DeviceNumber, DeviceSet, Job, Run, Task, TaskId, Time, Wake};
use std::borrow::Cow;
use std::ops::{ControlFlow, Range};

/// Tasks.
impl<'a> View<'a> {
    /// A task, finished or not.
    pub fn task(&self, id: TaskId) -> Result<Option<Cow<'a, Task>>, StorageError> {
        match self.state.queue.task(id) {
            Some(task) => Ok(Some(Cow::Borrowed(task))),
            None => Ok(records::get(self.records, &Table::FinishedTasks.of_task(id))?.map(Cow::Owned)),
        }
    }

    /// A task, if it is unfinished.
    pub fn open_task(&self, id: TaskId) -> Option<&'a Task> {
        self.state.queue.task(id)
    }

    /// The numbers from the oldest task that is kept to the newest. A few in between may have been dropped.
    pub fn task_span(&self) -> Result<Range<u64>, StorageError> {
        let end = self.state.counters.last_task + 1;
        let mut start = self.open_tasks().next().map_or(end, |open| open.id.0);
        records::scan(self.records, &Table::FinishedTasks.key([]), |_, oldest: TaskId| {
            start = start.min(oldest.0);
            ControlFlow::Break(())
        })?;
        Ok(start..end)
    }

    /// The newest task, or 0.
    pub fn last_task(&self) -> TaskId {
        TaskId(self.state.counters.last_task)
    }

    /// The unfinished tasks, oldest first.
    pub fn open_tasks(&self) -> impl DoubleEndedIterator<Item = &'a Task> + use<'a> {
        self.state.queue.tasks()
    }

    /// The tasks on which the leader may have something to decide.
    pub fn agenda(&self, now: Time) -> impl Iterator<Item = &'a Task> + use<'a> {
        self.state.queue.standing().chain(self.state.queue.appointments(now))
    }

    /// A task's devices. There are none until they have been chosen.
    pub fn members(&self, task: &Task) -> Result<DeviceSet, StorageError> {
        match task.course.device {
            Some(device) => Ok([device.0].into()),
            None => Ok(records::get(self.records, &Table::Members.of_task(task.id))?.unwrap_or_default()),
        }
    }

    /// The tasks that a device has begun, or that wait for it, oldest first.
    pub fn tasks_of(&self, device: DeviceNumber) -> Result<Vec<TaskId>, StorageError> {
        let mut tasks: Vec<_> = self.open_tasks_of(device).map(|task| task.id).collect();
        let prefix = Table::FinishedRuns.of_device(device);
        records::for_each(self.records, &prefix, |task, ()| tasks.push(TaskId(records::number(task))))?;
        tasks.sort();
        Ok(tasks)
    }
}

/// Runs.
impl<'a> View<'a> {
    /// A task's run on a device. A member that has yet to begin has a new one; one that never did has none.
    pub fn job(&self, task: TaskId, device: DeviceNumber) -> Result<Option<Job>, StorageError> {
        self.task(task)?.map_or(Ok(None), |task| self.job_of(&task, device))
    }

    /// As [`Self::job`], for a task that is at hand.
    pub fn job_of(&self, task: &Task, device: DeviceNumber) -> Result<Option<Job>, StorageError> {
        let run = match self.state.queue.run(task.id, device) {
            Some(_) => records::get(self.records, &Table::OpenRuns.of_run(device, task.id))?,
            None if task.awaits(device) => Some(Run::default()),
            None => records::get(self.records, &Table::FinishedRuns.of_run(device, task.id))?,
        };
        Ok(run.map(|run| Job { task: task.id, device, order: task.order.clone(), run }))
    }

    /// What has become of one of a task's [`Self::members`], even if it has no run.
    pub fn job_of_member(&self, task: &Task, device: DeviceNumber) -> Result<Job, StorageError> {
        let miss = task.course.campaign.as_ref().and_then(|campaign| campaign.misses.cause_of(device));
        let Some(mut job) = self.job_of(task, device)? else {
            let (state, at) = task.course.ending.unwrap_or_default();
            let why = miss.map(|cause| format!("; it was not reachable ({cause})")).unwrap_or_default();
            let reason = Some(format!("the task ended before the device had begun{why}"));
            let run = Run { state, finished_at: Some(at), reason, ..Run::default() };
            return Ok(Job { task: task.id, device, order: task.order.clone(), run });
        };
        if let Some(cause) = miss {
            job.run.wake = Some((Time(0), Wake::Unreachable(cause.into())));
        }
        Ok(job)
    }

    /// The run of a task on one device.
    pub fn sole_job(&self, task: TaskId) -> Result<Option<Job>, StorageError> {
        self.task(task)?.and_then(|task| task.course.device).map_or(Ok(None), |device| self.job(task, device))
    }

    /// The filter that a device must still match before it begins a task.
    pub fn entry_filter(&self, task: TaskId, device: DeviceNumber) -> Option<&'a str> {
        self.state.queue.task(task).filter(|task| task.awaits(device))?.course.campaign.as_ref()?.filter.as_deref()
    }

    /// The runs that have expired or are stuck.
    pub fn overdue_runs(&self, now: Time) -> impl Iterator<Item = (TaskId, DeviceNumber)> + use<'a> {
        self.state.queue.overdue(now)
    }

    /// The devices whose run of `task` is unfinished, but for those that have been told to restart.
    pub fn unfinished_work(&self, task: TaskId) -> impl Iterator<Item = DeviceNumber> + use<'a> {
        let runs = self.state.queue.runs_of(task).filter(|(_, run)| !matches!(run.need, Need::Restart(_)));
        runs.map(|(device, _)| device)
    }
}
