//! An index, in memory, of the unfinished tasks. The tasks themselves are records.

use crate::records::{self, Table};
use acsd_machine::{Records, StorageError};
use acsd_model::{DeviceNumber, RunState, Step, Task, TaskId, Time};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(crate) struct Queue {
    tasks: BTreeMap<TaskId, OpenTask>,
    by_device: BTreeSet<(DeviceNumber, TaskId)>,
    by_deadline: BTreeSet<(Time, TaskId)>,
}

#[derive(Clone, Copy)]
pub(crate) struct OpenTask {
    pub(crate) device: DeviceNumber,
    pub(crate) deadline: Time,
    pub(crate) need: Need,
}

/// What would move a task on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// A session, which is worth a connection request.
    Session,
    /// A session that the device opens by itself.
    LaterSession,
    /// The device's restart, which was asked for at this time.
    Restart(Time),
    /// The end of a diagnostic, which is worth asking after from this time. The device's other tasks wait for it, as
    /// they could spoil the test or replace its result.
    Diagnostic(Time),
    /// An operator's word.
    Release,
}

impl Queue {
    pub(crate) fn load(records: &dyn Records) -> Result<Self, StorageError> {
        let mut queue = Self::default();
        records::for_each(records, &Table::OpenTasks.key([]), |_, task| queue.track(&task))?;
        Ok(queue)
    }

    /// Brings the index into line with `task`.
    pub(crate) fn track(&mut self, task: &Task) {
        if let Some(former) = self.tasks.remove(&task.id) {
            self.by_device.remove(&(former.device, task.id));
            self.by_deadline.remove(&(former.deadline, task.id));
        }
        let need = match &task.run.claim {
            _ if task.run.state.is_finished() => return,
            _ if task.run.state == RunState::Held => Need::Release,
            Some(claim) if task.awaits_restart() => Need::Restart(claim.at),
            Some(claim)
                if claim.key.is_some()
                    && let Some(Step::Diagnose(test)) = task.current_step() =>
            {
                Need::Diagnostic(if claim.accepted { claim.at + test.poll_interval() } else { claim.at })
            }
            _ if task.follows.is_some() => Need::LaterSession,
            _ => Need::Session,
        };
        self.tasks.insert(task.id, OpenTask { device: task.device, deadline: task.deadline(), need });
        self.by_device.insert((task.device, task.id));
        self.by_deadline.insert((task.deadline(), task.id));
    }

    pub(crate) fn get(&self, task: TaskId) -> Option<&OpenTask> {
        self.tasks.get(&task)
    }

    /// Oldest first.
    pub(crate) fn all(&self) -> impl DoubleEndedIterator<Item = (TaskId, &OpenTask)> {
        self.tasks.iter().map(|(id, open)| (*id, open))
    }

    /// Oldest first.
    pub(crate) fn of_device(&self, device: DeviceNumber) -> impl Iterator<Item = (TaskId, Need)> {
        let tasks = self.by_device.range((device, TaskId(0))..=(device, TaskId(u64::MAX)));
        tasks.map(|(_, id)| (*id, self.tasks[id].need))
    }

    /// The first device, from `from` on, that has any.
    pub(crate) fn next_device(&self, from: DeviceNumber) -> Option<DeviceNumber> {
        self.by_device.range((from, TaskId(0))..).next().map(|(device, _)| *device)
    }

    pub(crate) fn overdue(&self, now: Time) -> impl Iterator<Item = TaskId> {
        self.by_deadline.range(..=(now, TaskId(u64::MAX))).map(|(_, id)| *id)
    }
}
