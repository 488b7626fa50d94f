//! The life of a task outside sessions: created, held, cancelled, expired.

use super::{Applied, Apply, require};
use crate::queue::Need;
use crate::records::{self, Table};
use crate::{Notice, Outcome, Refusal};
use acsd_model::{DeviceNumber, EventKind, Run, RunState, Step, Task, TaskId, Wake};
use std::time::Duration;

/// The most unfinished tasks that a device may have.
pub const MAX_OPEN_TASKS: usize = 1000;

impl Apply<'_> {
    pub(super) fn create_task(
        &mut self,
        device: DeviceNumber,
        steps: Vec<Step>,
        lifetime: Duration,
        follows: Option<TaskId>,
    ) -> Applied {
        let device_id = self.view().row(device).ok_or(Refusal::NoDevice)?.device.id.clone();
        let has_room = follows.is_some() || self.state.queue.of_device(device).count() < MAX_OPEN_TASKS;
        require(has_room, Refusal::TooManyTasks)?;
        self.state.counters.last_task += 1;
        let (id, created_at) = (TaskId(self.state.counters.last_task), self.now);
        let expires_at = created_at + lifetime;
        self.records.put(records::device_task_key(device, id), Vec::new());
        self.save(&Task { id, device, device_id, steps, created_at, expires_at, follows, run: Run::default() });
        self.nudge(device);
        Ok(Outcome::Task(id))
    }

    pub(super) fn cancel_task(&mut self, id: TaskId, reason: &str) -> Applied {
        let task = self.task(id)?;
        require(!task.run.state.is_finished(), Refusal::WrongState(task.run.state))?;
        self.abandon(task, RunState::Cancelled, reason)?;
        Ok(Outcome::Task(id))
    }

    pub(super) fn expire_tasks(&mut self, ids: &[TaskId]) -> Applied {
        for id in ids {
            if self.state.queue.get(*id).is_some_and(|open| open.deadline <= self.now) {
                let task = self.task(*id)?;
                let reason = match &task.run.wake {
                    _ if task.awaits_restart() => "the device has not come back".into(),
                    Some((_, Wake::Unreachable(cause))) => format!("expired; the device was not reachable ({cause})"),
                    _ => "expired before the device had done it".into(),
                };
                self.abandon(task, RunState::Expired, &reason)?;
            }
        }
        Ok(Outcome::Done)
    }

    /// Ends a task early. If a change is on its way to the device, we cannot say that it did not happen.
    fn abandon(&mut self, mut task: Task, state: RunState, reason: &str) -> Applied<()> {
        let step = task.describe_step(task.run.results.len());
        let (state, reason) = match &task.run.claim {
            Some(claim) if claim.accepted => (RunState::Unknown, format!("{reason}; {step} was accepted")),
            _ if task.awaits_outcome() => (RunState::Unknown, format!("{reason}; {step} was sent, and may have run")),
            _ => (state, reason.to_owned()),
        };
        task.run.reason = Some(reason);
        self.finish(task, state)
    }

    pub(super) fn hold_tasks(&mut self) -> Applied {
        for id in self.view().open_tasks().collect::<Vec<_>>() {
            let mut task = self.task(id)?;
            task.run.state = RunState::Held;
            self.save(&task);
        }
        Ok(Outcome::Done)
    }

    pub(super) fn release_task(&mut self, id: TaskId) -> Applied {
        let mut task = self.task(id)?;
        require(task.run.state == RunState::Held, Refusal::WrongState(task.run.state))?;
        task.run.state = if task.run.started_at.is_some() { RunState::Running } else { RunState::Queued };
        self.save(&task);
        self.nudge(task.device);
        Ok(Outcome::Task(id))
    }

    pub(super) fn note_wake(&mut self, device: DeviceNumber, wake: &Wake) -> Applied<()> {
        let waiting = self.state.queue.of_device(device).filter(|(_, need)| *need == Need::Session);
        for (id, _) in waiting.collect::<Vec<_>>() {
            let mut task = self.task(id)?;
            task.run.wake = Some((self.now, wake.clone()));
            self.save(&task);
        }
        Ok(())
    }

    pub(super) fn task(&self, id: TaskId) -> Applied<Task> {
        Ok(self.view().task(id)?.ok_or(Refusal::NoTask)?)
    }

    pub(super) fn finish(&mut self, mut task: Task, state: RunState) -> Applied<()> {
        task.run.state = state;
        task.run.finished_at = Some(self.now);
        self.records.delete(Table::OpenTasks.of_task(task.id));
        self.save(&task);
        self.raise(task.device, EventKind::TaskFinished { task: task.id, state })
    }

    pub(super) fn save(&mut self, task: &Task) {
        let table = if task.run.state.is_finished() { Table::FinishedTasks } else { Table::OpenTasks };
        records::put(self.records, table.of_task(task.id), task);
        self.state.queue.track(task);
        self.notices.push(Notice::Task(task.id));
    }
}
