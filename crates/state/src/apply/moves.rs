//! The leader's decisions on tasks. Each does a bounded amount of work.

use super::{Applied, Apply, Stop, require};
use crate::records::{self, Table};
use crate::{Move, Notice, Outcome, Refusal};
use acsd_model::{Campaign, DeviceSet, Hold, Order, Origin, RunState, TaskId, Time};
use std::ops::Range;

/// The most devices that one move touches. Its notices must fit the nodes' channels, with room to spare.
pub const MAX_BATCH: u32 = 1024;

impl Apply<'_> {
    pub(super) fn make_move(&mut self, id: TaskId, revision: u32, decision: Move) -> Applied {
        let task = self.state.queue.task(id).ok_or(Refusal::NoTask)?;
        require(task.course.revision == revision, Refusal::Stale)?;
        let now = self.now;
        match decision {
            Move::Start { members, filter, window } => self.start(id, members, filter, window)?,
            Move::HoldLate => self.steer(id, |task| task.course.hold = Some((Hold::Late, now)))?,
            Move::Window(window) => self.steer(id, |task| task.course.window = Some(window))?,
            Move::Recur { occurs, next } => self.recur(id, occurs, next)?,
            Move::NextWave => self.steer(id, |task| {
                let pause = task.order.limits.wave_pause;
                task.course.due = if pause.is_zero() { task.course.due } else { Some(now + pause) };
                task.course.campaign.iter_mut().for_each(|campaign| campaign.wave = campaign.wave.saturating_add(1));
            })?,
            Move::Offer { count, rewinds, rate_clock } => self.offer(id, count, rewinds, rate_clock)?,
            Move::Expire => self.end_task(id, RunState::Expired, "expired")?,
            Move::Close => self.close(id)?,
            Move::Attend => _ = self.state.queue.edit(id, |task| task.course.attended_at = now),
        }
        Ok(Outcome::Done)
    }

    fn start(
        &mut self,
        id: TaskId,
        members: Option<DeviceSet>,
        filter: Option<String>,
        window: Option<Range<Time>>,
    ) -> Applied<()> {
        let (now, chooses) = (self.now, members.is_some());
        let before = self.state.queue.task(id).and_then(|task| task.course.last_occurrence);
        let turn = before.map_or(Ok(None), |before| self.view().task(before))?.and_then(|before| before.turn());
        members.iter().for_each(|members| records::put(self.records, Table::Members.of_task(id), members));
        self.steer(id, |task| {
            let opens = window.as_ref().map_or(now, |window| window.start.max(now));
            (task.course.expires_at, task.course.window) = (Some(opens + task.order.lifetime), window);
            if let Some(members) = members {
                task.course.counts.queued = members.len() as u32;
                task.course.campaign = Some(Box::new(Campaign::new(members, filter, now)));
            }
        })?;
        if let Some(turn) = turn.filter(|_| chooses) {
            self.state.queue.edit(id, |task| task.course.campaign.iter_mut().for_each(|one| one.offers.cursor = turn));
        }
        self.file_if_done(id);
        Ok(())
    }

    fn recur(&mut self, id: TaskId, occurs: bool, next: Option<Time>) -> Applied<()> {
        let task = self.state.queue.task(id).ok_or(Refusal::NoTask)?;
        let mut made = task.course.last_occurrence;
        if occurs {
            let mut order = Order { at: task.course.due, origin: Origin::Occurrence(id), ..Order::clone(&task.order) };
            order.calendar.iter_mut().for_each(|calendar| calendar.cron = None);
            // Otherwise they would pile up on a device that is away, and all run when it is back.
            order.lifetime = next.map_or(order.lifetime, |next| order.lifetime.min(next.since(self.now)));
            match self.create_task(order) {
                Ok(occurrence) => {
                    self.state.queue.edit(occurrence, |task| task.course.last_occurrence = made.replace(occurrence));
                }
                Err(Stop::Refused(Refusal::NoDevice)) => return self.end_task(id, RunState::Cancelled, ""),
                Err(Stop::Refused(_)) => {}
                Err(failed) => return Err(failed),
            }
        }
        self.steer(id, |task| (task.course.due, task.course.last_occurrence) = (next, made))?;
        if next.is_none() { self.end_task(id, RunState::Expired, "") } else { Ok(()) }
    }

    fn offer(&mut self, id: TaskId, count: u32, rewinds: bool, rate_clock: u64) -> Applied<()> {
        let now = self.now;
        let offered = self.state.queue.edit(id, |task| {
            task.course.revision += 1;
            let campaign = task.course.campaign.as_mut()?;
            if rewinds {
                campaign.offers.rewind(now);
            }
            campaign.offers.rate_clock = rate_clock;
            Some(campaign.offers.make(&campaign.pending, count.min(MAX_BATCH), now))
        });
        for device in offered.flatten().unwrap_or_default() {
            match self.view().row(device) {
                Some(_) => self.notices.push(Notice::Work(device)),
                // It was deleted between the leader's search and the start.
                None => self.abandon(self.job(id, device)?, RunState::Cancelled, super::devices::DELETED)?,
            }
        }
        Ok(())
    }

    fn close(&mut self, id: TaskId) -> Applied<()> {
        let (state, _) = self.state.queue.task(id).and_then(|task| task.course.ending).ok_or(Refusal::Stale)?;
        let reason =
            if state == RunState::Cancelled { "cancelled by an operator" } else { "expired before it was done" };
        for device in self.view().unfinished_work(id).take(MAX_BATCH as usize).collect::<Vec<_>>() {
            self.abandon(self.job(id, device)?, state, reason)?;
        }
        Ok(())
    }
}
