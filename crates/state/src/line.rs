//! What is next for a device: in a session, and between sessions.

use crate::View;
use crate::queue::{Need, OpenRun};
use acsd_model::{DeviceNumber, Obstacle, Origin, RunState, Task, TaskId, Time, WakeNeed, Weight};
use std::cmp::Reverse;
use std::time::Duration;

/// A device that has agreed to restart, or to apply a change later, is left alone this long, so that no other task
/// gets in before it does.
const CHANGE_QUIET: Duration = Duration::from_secs(15);
/// A device that has just called, and may have found no room in a limited task, is left alone this long.
const CALL_QUIET: Duration = Duration::from_secs(2);

impl<'a> View<'a> {
    /// The unfinished tasks that have work for a device, with its run if that is stored.
    pub(crate) fn waiting_on(
        &self,
        device: DeviceNumber,
    ) -> impl Iterator<Item = (&'a Task, Option<OpenRun>)> + use<'a> {
        let queue = &self.state.queue;
        let pending = queue.recruiting().filter(move |task| task.awaits(device)).map(|task| (task, None));
        queue.runs_on(device).map(|(task, run)| (task, Some(run))).chain(pending)
    }

    /// The unfinished tasks that have work for a device.
    pub fn open_tasks_of(&self, device: DeviceNumber) -> impl Iterator<Item = &'a Task> + use<'a> {
        self.waiting_on(device).map(|(task, _)| task)
    }

    /// The tasks that a session of this device can work on: the heaviest first, then the oldest. A change whose answer
    /// was lost goes before all, as the next write would replace the ParameterKey that settles it. Tasks that wait for
    /// the device to call by itself count only up to `last_before_session`.
    pub fn work_for(&self, device: DeviceNumber, last_before_session: TaskId, now: Time) -> Vec<TaskId> {
        let mut ready = Vec::new();
        for (task, run) in self.waiting_on(device) {
            match run.map(|run| run.need) {
                _ if !may_proceed(task, run.map_or(RunState::Queued, |run| run.state), now) => {}
                Some(Need::Diagnostic(_)) => return vec![task.id],
                Some(Need::Restart(_)) => {}
                Some(Need::LaterSession) if task.id > last_before_session => {}
                _ => ready.push((!run.is_some_and(|run| run.awaits_outcome), rank(task))),
            }
        }
        ready.sort();
        ready.into_iter().map(|(_, (_, id))| id).collect()
    }

    /// Why a connection request to this device is wanted, if it is at all.
    pub fn wake_need(&self, device: DeviceNumber) -> Option<WakeNeed> {
        let last_contact = self.row(device)?.activity.last_contact;
        let (mut first, mut earliest, mut quiet_until, mut is_awaited) = (None, Time(u64::MAX), Time(0), false);
        for (task, run) in self.waiting_on(device) {
            let course = &task.course;
            let mut keep_quiet = |until| quiet_until = quiet_until.max(until);
            let from = match run.map(|run| (run.need, run.state)) {
                Some((Need::Restart(asked_at), _)) => {
                    keep_quiet(asked_at + CHANGE_QUIET);
                    continue;
                }
                Some((Need::LaterSession, _)) => {
                    keep_quiet(course.created_at + CHANGE_QUIET);
                    continue;
                }
                _ if course.is_restored || course.ending.is_some() => continue,
                Some((Need::Diagnostic(ask_at), _)) => {
                    keep_quiet(ask_at);
                    ask_at
                }
                Some((Need::Check(written_at), _)) => {
                    keep_quiet(written_at + CHANGE_QUIET);
                    written_at
                }
                Some((Need::Session(rested), RunState::Running)) => rested,
                Some(_) if !task.has_started() || course.hold.is_some() => continue,
                None if !task.offered().contains(&device.0) => continue,
                None if task.is_paced() => task.opens_at().max(last_contact + CALL_QUIET),
                _ => task.opens_at(),
            };
            (first, earliest) = (first.into_iter().chain([rank(task)]).min(), earliest.min(from));
            is_awaited |= task.order.is_for_one() && !matches!(task.order.origin, Origin::Occurrence(_));
        }
        first.map(|(Reverse(weight), task)| WakeNeed { from: earliest.max(quiet_until), weight, task, is_awaited })
    }

    /// The first device, from `from` on, that has an unfinished run or has been offered a task.
    pub fn next_device_with_tasks(&self, from: DeviceNumber) -> Option<DeviceNumber> {
        let offered = self.state.queue.recruiting().filter_map(|task| {
            let (offered, campaign) = (task.offered(), task.course.campaign.as_ref()?);
            campaign.pending.range(from.0.max(offered.start)..).next().filter(|device| *device < offered.end)
        });
        offered.map(DeviceNumber).chain(self.state.queue.next_device(from)).min()
    }
}

/// A task's place in line: the least goes first.
pub fn rank(task: &Task) -> (Reverse<Weight>, TaskId) {
    (Reverse(task.order.weight), task.id)
}

/// Whether a run in `state` may send its next RPC.
pub(crate) fn may_proceed(task: &Task, state: RunState, now: Time) -> bool {
    match state {
        RunState::Queued => task.obstacle(now).is_none(),
        RunState::Running => !task.obstacle(now).is_some_and(Obstacle::is_total),
        _ => false,
    }
}
