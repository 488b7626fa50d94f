//! The unfinished tasks, in memory, and an index of their stored runs.
//!
//! A task's order is written once. Its course changes with every run, and is written only when the state settles.

use crate::records::{self, Table};
use acsd_machine::{Records, RecordsMut, StorageError};
use acsd_model::{DeviceNumber, Job, Origin, RunState, Step, Task, TaskId, Time};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(crate) struct Queue {
    tasks: BTreeMap<TaskId, Task>,
    /// Those on many devices, and those that recur. There are few, and the leader looks at them all the time.
    standing: BTreeSet<TaskId>,
    /// Those that have members which have yet to begin. A session looks at these, and at its device's stored runs.
    recruiting: BTreeSet<TaskId>,
    /// When the leader must next look at each task that is not standing.
    agenda: BTreeSet<(Time, TaskId)>,
    unsettled: BTreeSet<TaskId>,
    runs: BTreeMap<(DeviceNumber, TaskId), OpenRun>,
    by_task: BTreeSet<(TaskId, DeviceNumber)>,
    by_deadline: BTreeSet<(Time, TaskId, DeviceNumber)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OpenRun {
    pub(crate) state: RunState,
    pub(crate) need: Need,
    pub(crate) awaits_outcome: bool,
    deadline: Option<Time>,
}

/// What would move a run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// A session, which is worth a connection request from this time on.
    Session(Time),
    /// A session that the device opens by itself.
    LaterSession,
    /// A session in which to read back the deferred writes of a run that did its last step at this time.
    Check(Time),
    /// The device's restart, which was asked for at this time.
    Restart(Time),
    /// The end of a diagnostic, which is worth asking after from this time. The device's other tasks wait for it, as
    /// they could spoil the test or replace its result.
    Diagnostic(Time),
}

fn appointment(task: &Task) -> Option<(Time, TaskId)> {
    let course = &task.course;
    let at = if task.has_started() { course.window.as_ref()?.end } else { course.due? };
    (course.hold.is_none() && !course.is_restored && !is_standing(task)).then_some((at, task.id))
}

fn is_standing(task: &Task) -> bool {
    !task.order.is_for_one() || task.order.cron().is_some()
}

fn is_recruiting(task: &Task) -> bool {
    task.course.campaign.as_ref().is_some_and(|campaign| !campaign.pending.is_empty())
}

/// When the run of a task on one device expires. A change that was sent is given time to show.
pub(crate) fn expiry(task: &Task, job: &Job) -> Option<Time> {
    let is_ticking = task.order.is_for_one() && task.course.hold.is_none() && !task.course.is_restored;
    let at = task.course.expires_at.filter(|_| is_ticking)?;
    let grace = job.order.retry.patience.min(job.order.lifetime);
    Some(if job.awaits_outcome() { at.max(job.run.moved_at + grace) } else { at })
}

/// Tasks.
impl Queue {
    pub(crate) fn load(records: &dyn Records) -> Result<Self, StorageError> {
        let (mut queue, mut orders, mut is_whole) = (Self::default(), BTreeMap::new(), true);
        records::for_each(records, &Table::Orders.key([]), |id, order| {
            orders.insert(TaskId(records::number(id)), order);
        })?;
        records::for_each(records, &Table::Courses.key([]), |id, course| {
            let id = TaskId(records::number(id));
            match orders.remove(&id) {
                Some(order) => queue.insert(Task { id, order, course }),
                None => is_whole = false,
            }
        })?;
        records::for_each(records, &Table::OpenRuns.key([]), |key, run| {
            let (device, task) = records::run_of_key(key);
            match queue.task(task).map(|task| task.order.clone()) {
                Some(order) => queue.track(&Job { task, device, order, run }),
                None => is_whole = false,
            }
        })?;
        queue.unsettled.clear();
        if is_whole && orders.is_empty() { Ok(queue) } else { Err(StorageError("the task tables disagree".into())) }
    }

    pub(crate) fn settle(&mut self, records: &mut dyn RecordsMut) {
        for id in std::mem::take(&mut self.unsettled) {
            records::put(records, Table::Courses.of_task(id), &self.tasks[&id].course);
        }
    }

    pub(crate) fn insert(&mut self, task: Task) {
        self.standing.extend(is_standing(&task).then_some(task.id));
        self.recruiting.extend(is_recruiting(&task).then_some(task.id));
        self.agenda.extend(appointment(&task));
        self.unsettled.insert(task.id);
        self.tasks.insert(task.id, task);
    }

    pub(crate) fn remove(&mut self, id: TaskId) -> Option<Task> {
        let task = self.tasks.remove(&id)?;
        self.standing.remove(&id);
        self.recruiting.remove(&id);
        self.unsettled.remove(&id);
        appointment(&task).inspect(|entry| _ = self.agenda.remove(entry));
        Some(task)
    }

    /// Changes a task in place, if it is unfinished.
    pub(crate) fn edit<T>(&mut self, id: TaskId, edit: impl FnOnce(&mut Task) -> T) -> Option<T> {
        let task = self.tasks.get_mut(&id)?;
        appointment(task).inspect(|entry| _ = self.agenda.remove(entry));
        let result = edit(task);
        self.agenda.extend(appointment(task));
        if is_recruiting(task) {
            self.recruiting.insert(id);
        } else {
            self.recruiting.remove(&id);
        }
        self.unsettled.insert(id);
        Some(result)
    }

    pub(crate) fn task(&self, id: TaskId) -> Option<&Task> {
        self.tasks.get(&id)
    }

    /// Oldest first.
    pub(crate) fn tasks(&self) -> impl DoubleEndedIterator<Item = &Task> {
        self.tasks.values()
    }

    /// Oldest first.
    pub(crate) fn standing(&self) -> impl ExactSizeIterator<Item = &Task> {
        self.standing.iter().map(|id| &self.tasks[id])
    }

    /// Oldest first.
    pub(crate) fn recruiting(&self) -> impl Iterator<Item = &Task> {
        self.recruiting.iter().map(|id| &self.tasks[id])
    }

    pub(crate) fn appointments(&self, now: Time) -> impl Iterator<Item = &Task> {
        self.agenda.range(..=(now, TaskId(u64::MAX))).map(|(_, id)| &self.tasks[id])
    }
}

/// Runs.
impl Queue {
    /// Brings the index into line with `job`.
    pub(crate) fn track(&mut self, job: &Job) {
        let Job { task, device, .. } = *job;
        if let Some(former) = self.runs.remove(&(device, task)) {
            self.by_task.remove(&(task, device));
            former.deadline.inspect(|at| _ = self.by_deadline.remove(&(*at, task, device)));
        }
        let Some(open) = self.tasks.get(&task).filter(|_| !job.run.state.is_finished()) else { return };
        let need = match &job.run.claim {
            Some(claim) if job.awaits_restart() => Need::Restart(claim.at),
            Some(claim)
                if claim.key.is_some()
                    && let Some(Step::Diagnose(test)) = job.current_step() =>
            {
                Need::Diagnostic(if claim.accepted { claim.at + test.poll_interval() } else { claim.at })
            }
            _ if matches!(job.order.origin, Origin::Follows(_)) => Need::LaterSession,
            None if job.awaits_check() => Need::Check(job.run.results.last().map_or(Time(0), |last| last.finished_at)),
            _ => Need::Session(job.rested_at()),
        };
        let deadline = expiry(open, job).into_iter().chain(job.stuck_at()).min();
        self.runs.insert(
            (device, task),
            OpenRun { state: job.run.state, need, awaits_outcome: job.awaits_outcome(), deadline },
        );
        self.by_task.insert((task, device));
        self.by_deadline.extend(deadline.map(|at| (at, task, device)));
    }

    pub(crate) fn run(&self, task: TaskId, device: DeviceNumber) -> Option<OpenRun> {
        self.runs.get(&(device, task)).copied()
    }

    /// Oldest first.
    pub(crate) fn runs_on(&self, device: DeviceNumber) -> impl Iterator<Item = (&Task, OpenRun)> {
        let runs = self.runs.range((device, TaskId(0))..=(device, TaskId(u64::MAX)));
        runs.map(|((_, id), run)| (&self.tasks[id], *run))
    }

    pub(crate) fn runs_of(&self, task: TaskId) -> impl Iterator<Item = (DeviceNumber, OpenRun)> {
        let devices = self.by_task.range((task, DeviceNumber(0))..=(task, DeviceNumber(u32::MAX)));
        devices.map(move |(_, device)| (*device, self.runs[&(*device, task)]))
    }

    /// The first device, from `from` on, that has a run.
    pub(crate) fn next_device(&self, from: DeviceNumber) -> Option<DeviceNumber> {
        self.runs.range((from, TaskId(0))..).next().map(|((device, _), _)| *device)
    }

    pub(crate) fn overdue(&self, now: Time) -> impl Iterator<Item = (TaskId, DeviceNumber)> {
        let last = (now, TaskId(u64::MAX), DeviceNumber(u32::MAX));
        self.by_deadline.range(..=last).map(|(_, task, device)| (*task, *device))
    }
}

#[cfg(test)]
impl Queue {
    /// All that `load` must rebuild.
    pub(crate) fn contents(&self) -> String {
        format!(
            "{:?}",
            (&self.tasks, &self.standing, &self.recruiting, &self.agenda, &self.runs, &self.by_task, &self.by_deadline)
        )
    }
}
