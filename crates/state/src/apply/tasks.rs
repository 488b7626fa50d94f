//! The life of a task as a whole, and what operators do to it.

use super::{Applied, Apply, require};
use crate::records::{self, Table};
use crate::{Control, Notice, Outcome, Refusal};
use acsd_model::{Course, Hold, Job, Order, Origin, Run, RunState, Target, Task, TaskId, Time};
use std::{sync::Arc, time::Duration};

/// The most unfinished runs that a device may have.
pub const MAX_OPEN_TASKS: usize = 1000;
/// The most unfinished tasks that recur or are for many devices. The leader looks at each at every turn.
pub const MAX_STANDING_TASKS: usize = 1000;
/// A time that is further in the past than this is taken for a mistake.
const PAST_GRACE: Duration = Duration::from_secs(60);

/// The task that `order` makes at `now`, before it is stored.
pub fn draft(id: TaskId, order: Arc<Order>, now: Time) -> Task {
    let is_occurrence = matches!(order.origin, Origin::Occurrence(_));
    let is_past_dated = !is_occurrence && order.at.is_some_and(|at| is_past(at, now));
    let due = order.cron().is_none().then(|| order.at.unwrap_or(now));
    // The commonest task does not wait for the leader's next look.
    let starts = order.is_for_one() && order.at.is_none() && order.calendar.is_none();
    let course = Course {
        created_at: now,
        due,
        recurs_from: order.at.filter(|_| due.is_none()),
        expires_at: starts.then(|| now + order.lifetime),
        hold: is_past_dated.then_some((Hold::PastDated, now)),
        ..Course::default()
    };
    Task { id, order, course }
}

fn is_past(at: Time, now: Time) -> bool {
    at + PAST_GRACE < now
}

impl Control {
    /// Why it cannot be done to `task`, if it cannot.
    pub fn check(self, task: &Task, now: Time) -> Result<(), Refusal> {
        let (course, hold) = (&task.course, task.course.hold.map(|(hold, _)| hold));
        let suits = match self {
            _ if course.finished_at.is_some() => false,
            _ if course.ending.is_some() => return Err(Refusal::Ending),
            Self::Cancel | Self::Reschedule(_) => true,
            Self::Pause => hold.is_none(),
            Self::Resume => matches!(hold, Some(Hold::Paused | Hold::Stopped)),
            Self::Release => course.is_restored,
        };
        match (self, hold) {
            _ if suits => Ok(()),
            (Self::Resume | Self::Release, Some(Hold::PastDated | Hold::Late)) if course.finished_at.is_none() => {
                Err(Refusal::NeedsTime)
            }
            _ => Err(Refusal::WrongState(task.state(now))),
        }
    }
}

impl Apply<'_> {
    pub(super) fn create_task(&mut self, order: Order) -> Applied<TaskId> {
        let device = match &order.target {
            Target::Device(id) => order.cron().is_none().then_some(self.number_of(id.as_str())?),
            Target::Group(name) => self.view().group(name)?.map(|_| None).ok_or(Refusal::NoGroup)?,
            Target::Filter(_) => None,
        };
        match device {
            Some(_) if matches!(order.origin, Origin::Follows(_)) => {}
            Some(device) => require(self.state.queue.runs_on(device).count() < MAX_OPEN_TASKS, Refusal::TooManyTasks)?,
            None => require(self.state.queue.standing().len() < MAX_STANDING_TASKS, Refusal::TooManyCampaigns)?,
        }
        self.state.counters.last_task += 1;
        let mut task = draft(TaskId(self.state.counters.last_task), Arc::new(order), self.now);
        let (id, order) = (task.id, task.order.clone());
        (task.course.device, task.course.counts.queued) = (device, device.is_some().into());
        records::put(self.records, Table::Orders.of_task(id), &order);
        self.state.queue.insert(task);
        if let Some(device) = device {
            self.store_run(&Job { task: id, device, order, run: Run::default() });
            self.nudge(device);
        } else {
            self.notices.push(Notice::Task(id));
        }
        Ok(id)
    }

    pub(super) fn control_task(&mut self, id: TaskId, control: Control) -> Applied {
        let now = self.now;
        control.check(&*self.view().task(id)?.ok_or(Refusal::NoTask)?, now)?;
        match control {
            Control::Cancel => self.cancel(id)?,
            Control::Pause => self.steer(id, |task| task.course.hold = Some((Hold::Paused, now)))?,
            Control::Resume => self.steer(id, |task| resume(task, now))?,
            Control::Release => self.steer(id, |task| release(task, now))?,
            Control::Reschedule(at) => self.steer(id, |task| reschedule(task, at.unwrap_or(now), now))?,
        }
        // The runs that had begun were held too.
        if control == Control::Release && self.state.queue.task(id).is_some_and(|task| !task.order.is_for_one()) {
            self.notices.push(Notice::Sweep);
        }
        Ok(Outcome::Task(id))
    }

    /// Cancels a task and, if it recurs, the unfinished tasks that it has made.
    fn cancel(&mut self, id: TaskId) -> Applied<()> {
        let mut ids = vec![id];
        if self.state.queue.task(id).is_some_and(|task| task.order.cron().is_some()) {
            let made = self.view().open_tasks().filter(|task| task.order.origin == Origin::Occurrence(id));
            ids.extend(made.filter(|task| task.course.ending.is_none()).map(|task| task.id));
        }
        ids.into_iter().try_for_each(|id| self.end_task(id, RunState::Cancelled, "cancelled by an operator"))
    }

    pub(super) fn hold_tasks(&mut self) -> Applied {
        let open = self.view().open_tasks().filter(|task| task.course.ending.is_none());
        for id in open.map(|task| task.id).collect::<Vec<_>>() {
            self.steer(id, |task| task.course.is_restored = true)?;
        }
        Ok(Outcome::Done)
    }

    /// Changes what an unfinished task may do, and has its devices looked at afresh.
    pub(super) fn steer(&mut self, id: TaskId, change: impl FnOnce(&mut Task)) -> Applied<()> {
        let now = self.now;
        let steered = self.state.queue.edit(id, |task| {
            let turn = task.turn();
            change(task);
            let course = &mut task.course;
            (course.revision, course.attended_at) = (course.revision + 1, now);
            if let Some(campaign) = &mut course.campaign {
                campaign.restart(now, course.counts.ended());
                campaign.offers.cursor = turn.unwrap_or(0);
            }
        });
        steered.ok_or(Refusal::NoTask)?;
        if let Some(job) = self.view().sole_job(id)? {
            self.state.queue.track(&job);
            self.nudge(job.device);
        }
        self.notices.push(Notice::Task(id));
        Ok(())
    }

    /// Lets no more runs begin. On many devices, those that have begun are closed by the leader, a batch at a time.
    pub(super) fn end_task(&mut self, id: TaskId, state: RunState, reason: &str) -> Applied<()> {
        let now = self.now;
        self.steer(id, |Task { course, .. }| {
            course.ending = Some((state, now));
            if let Some(campaign) = &mut course.campaign {
                course.counts.shift(RunState::Queued, state, std::mem::take(&mut campaign.pending).len() as u32);
                campaign.offers = Default::default();
            }
        })?;
        if let Some(job) = self.view().sole_job(id)? {
            self.abandon(job, state, reason)?;
        }
        self.file_if_done(id);
        Ok(())
    }

    /// Moves a task whose runs have all ended out of memory.
    pub(super) fn file_if_done(&mut self, id: TaskId) {
        let is_done = |Task { course, .. }: &Task| {
            course.counts.open() == 0
                && (course.device.is_some() || course.campaign.is_some() || course.ending.is_some())
        };
        if self.state.queue.task(id).is_some_and(is_done)
            && let Some(mut task) = self.state.queue.remove(id)
        {
            task.course.finished_at = Some(self.now);
            self.records.delete(Table::Orders.of_task(id));
            self.records.delete(Table::Courses.of_task(id));
            records::put(self.records, Table::FinishedTasks.of_task(id), &task);
            self.notices.push(Notice::Task(id));
        }
    }
}

fn resume(task: &mut Task, now: Time) {
    let recurs = task.order.cron().is_some();
    let course = &mut task.course;
    let Some((hold, since)) = course.hold.take() else { return };
    course.expires_at = course.expires_at.map(|at| at + now.since(since));
    // It is wanted now, so it is not late; and a recurring task does not make up for the times that it was paused.
    course.due = course.due.filter(|due| !recurs || *due > now).map(|due| due.max(now));
    if let Some(campaign) = course.campaign.as_mut().filter(|_| hold == Hold::Stopped) {
        (campaign.baseline, campaign.resumed_at) = (course.counts, now);
    }
}

/// Its lifetime may have passed on the backup's shelf, so it gets a new one.
fn release(task: &mut Task, now: Time) {
    let afresh = task.opens_at().max(now) + task.order.lifetime;
    let course = &mut task.course;
    (course.is_restored, course.expires_at) = (false, course.expires_at.map(|_| afresh));
    course.hold = course.hold.map(|(hold, _)| (hold, now));
}

/// The leader starts it anew at that time, with the devices that it has; one that recurs goes on with its first time
/// from then. A pause or a stop stands.
fn reschedule(task: &mut Task, at: Time, now: Time) {
    let course = &mut task.course;
    (course.due, course.recurs_from) = if task.order.cron().is_some() { (None, Some(at)) } else { (Some(at), None) };
    (course.expires_at, course.window) = (None, None);
    let pause = course.hold.filter(|(hold, _)| matches!(hold, Hold::Paused | Hold::Stopped));
    course.hold = pause.or(is_past(at, now).then_some((Hold::PastDated, now)));
}
