//! What a task needs of the leader. It is worked out from the state and the time alone, so a new leader carries on
//! where the last one stopped, and a week passes in a test as fast as it can be computed.

use acsd_filter::Filter;
use acsd_machine::StorageError;
use acsd_model::{Calendar, CalendarError, Campaign, DeviceSet, Membership, Obstacle, Order, TOO_LATE, Task, Time};
use acsd_search::{Query, Search};
use acsd_state::{MAX_BATCH, Move, Reader, View};
use std::ops::{ControlFlow, Range};
use std::time::Duration;

/// How often a disruptive campaign is told that the cluster is up.
const ATTEND_EVERY: Duration = Duration::from_mins(5);
/// How long the answers that are on their way get, once a task has ended.
const LAST_ANSWERS: Duration = Duration::from_secs(3);
/// How many devices may have a fresh offer. It is more than the owners wake before those offers grow old.
const MAX_EXPECTED: u32 = 8 * MAX_BATCH;
/// How far ahead of the rate offers are made, in microseconds, to cover the time until the leader looks again.
const RATE_LEAD: u64 = 100_000;

/// The next move on an unfinished task, if one is due. A [`Move::Start`] may have yet to [`choose`] its devices.
pub(crate) fn next_move(view: View<'_>, task: &Task, now: Time) -> Option<Move> {
    let course = &task.course;
    if let Some((_, ended_at)) = course.ending {
        return (now >= ended_at + LAST_ANSWERS && view.unfinished_work(task.id).next().is_some())
            .then_some(Move::Close);
    }
    if course.hold.is_some() || course.is_restored {
        return None;
    }
    // A calendar that this release cannot read ends the task, where it would otherwise wait for ever.
    let by_time = match task.order.calendar.as_deref() {
        Some(calendar) if calendar.cron.is_some() => return recur(view, task, calendar, now),
        _ if task.has_started() => keep_time(task, now),
        _ => start(task, now),
    };
    by_time.unwrap_or(Some(Move::Expire)).or_else(|| spread(task, course.campaign.as_ref()?, now))
}

/// Whether the task may need another move within moments.
pub(crate) fn is_spreading(task: &Task, now: Time) -> bool {
    let has_offers_to_make = |campaign: &Campaign| task.is_paced() || !campaign.is_through();
    task.course.campaign.as_deref().is_some_and(has_offers_to_make) && task.obstacle(now).is_none_or(Obstacle::is_limit)
}

/// Whether starting the task takes a search.
pub(crate) fn must_choose(task: &Task) -> bool {
    !task.order.is_for_one() && task.course.campaign.is_none()
}

/// The devices of `order` at `now`, and the filter that they must still match at their turn.
pub(crate) fn choose(
    state: &impl Reader,
    order: &Order,
    now: Time,
) -> Result<(DeviceSet, Option<String>), StorageError> {
    let (mut members, mut entry_filter) = (DeviceSet::new(), None);
    match state.view(|view| view.membership(&order.target))? {
        Some(Membership::Fixed(fixed)) => members = fixed,
        Some(Membership::Dynamic(text)) => {
            if let Ok(filter) = Filter::parse(&text) {
                let (query, fleet) = (Query::new(filter, now), 0..state.view(|view| view.device_end()));
                Search::new(0).scan(state, &query, fleet, |row| {
                    members.insert(row.number.0);
                    ControlFlow::Continue(())
                })?;
            }
            entry_filter = Some(text).filter(|text| !text.trim().is_empty());
        }
        None => {}
    }
    if let Some(only) = &order.only {
        members &= only;
    }
    Ok((members, entry_filter))
}

fn window_at(task: &Task, time: Time) -> Result<Option<Range<Time>>, CalendarError> {
    task.order.calendar.as_ref().map_or(Ok(None), |calendar| calendar.window_at(time))
}

fn start(task: &Task, now: Time) -> Result<Option<Move>, CalendarError> {
    let Some(due) = task.course.due.filter(|due| *due <= now) else { return Ok(None) };
    if must_choose(task) && task.course.window.as_ref().is_some_and(|window| now < window.start) {
        return Ok(None);
    }
    let first_chance = window_at(task, due)?.map_or(due, |window| window.start.max(due));
    Ok(Some(match window_at(task, now)? {
        _ if task.order.is_disruptive() && now.since(first_chance) > TOO_LATE => Move::HoldLate,
        // Its devices are chosen once they can begin, which may be days away.
        Some(window) if must_choose(task) && now < window.start => Move::Window(window),
        window => Move::Start { members: None, filter: None, window },
    }))
}

fn keep_time(task: &Task, now: Time) -> Result<Option<Move>, CalendarError> {
    let course = &task.course;
    // On one device, expiry is the run's affair.
    if course.campaign.is_some() && course.expires_at.is_some_and(|at| at <= now) {
        return Ok(Some(Move::Expire));
    }
    if task.is_unattended(ATTEND_EVERY, now) {
        return Ok(Some(if task.is_unattended(TOO_LATE, now) { Move::HoldLate } else { Move::Attend }));
    }
    let has_closed = course.window.as_ref().is_some_and(|window| window.end <= now);
    Ok(if has_closed { window_at(task, now)?.map(Move::Window) } else { None })
}

/// The times that were missed while the cluster was down make one task between them.
fn recur(view: View<'_>, task: &Task, calendar: &Calendar, now: Time) -> Option<Move> {
    let next_after = |time| calendar.occurrence_after(time).ok().flatten();
    let Some(due) = task.course.due else {
        let from = task.course.recurs_from.map_or(now, |at| now.max(at - Duration::from_millis(1)));
        return Some(Move::Recur { occurs: false, next: next_after(from) });
    };
    let last = task.course.last_occurrence.and_then(|id| view.open_task(id));
    (due <= now)
        .then(|| Move::Recur { occurs: !last.is_some_and(|last| last.holds_back_next(now)), next: next_after(now) })
}

fn spread(task: &Task, campaign: &Campaign, now: Time) -> Option<Move> {
    if campaign.pending.is_empty() || !task.obstacle(now).is_none_or(Obstacle::is_limit) {
        return None;
    }
    if task.has_passed_wave() {
        return Some(Move::NextWave);
    }
    // Without limits an offer stands until it is taken up, so one pass is enough.
    let rewinds = campaign.is_through();
    let offers = &campaign.offers;
    if rewinds && (!task.is_paced() || now < offers.next_pass_at(&campaign.pending)?) {
        return None;
    }
    let room = task.room().map_or(MAX_EXPECTED, |room| room.saturating_mul(offers.overbooking()).min(MAX_EXPECTED));
    let mut count = room.saturating_sub(offers.expected(&campaign.pending, now)).min(MAX_BATCH);
    let mut rate_clock = 0;
    if let Some((rate, clock)) = task.order.limits.rate.zip(task.offer_clock(now)) {
        let micros = now.0.saturating_mul(1000);
        let turns = ((micros + RATE_LEAD).checked_sub(clock)? / rate.gap() + 1).min(count.into());
        (count, rate_clock) = (count.min(turns as u32 * offers.overbooking()), clock + turns * rate.gap());
    }
    (count > 0).then_some(Move::Offer { count, rewinds, rate_clock })
}
