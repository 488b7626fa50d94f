//! Which members of a campaign are asked to call. The leader goes through them in order, and offers each batch to
//! their owners. A task with limits may need several such passes, as a device can call when there is no room for it.

use crate::{DeviceNumber, DeviceSet, Time};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

/// The bounds of how long an offer is expected to be taken up in, and so keeps others from being made.
const PATIENCE: Range<Duration> = Duration::from_secs(2)..Duration::from_secs(10);
/// How long owners keep trying to wake a device that a limited task was offered to.
const OFFER_LIFE: Duration = Duration::from_secs(30);
const LONGEST_REST: Duration = Duration::from_mins(15);
/// Offers that are not taken up make the next ones larger, up to two to the power of this.
const MAX_BOOST: u8 = 6;
/// The most members that one offer looks at.
const MAX_LOOKS: usize = 1 << 16;

/// The leader's way through the pending members.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offers {
    /// The members below this number have had their offer in this pass.
    pub cursor: u32,
    /// When the rate has caught up with the offers, in microseconds.
    pub rate_clock: u64,
    /// When each recent offer of this pass was made, and its first device.
    recent: VecDeque<(Time, u32)>,
    /// Since when offers have gone unanswered, and how often that has doubled them.
    boost: Option<(Time, u8)>,
    /// How many passes have begun since an offer was last taken up.
    fruitless: u8,
    /// The pending members that did not answer. Passes leave them out until their next retry.
    resting: DeviceSet,
    /// When those were last retried, and how often they have been.
    retried: (Time, u8),
    /// How long the slowest of the latest devices took to take up its offer.
    lag: Option<Duration>,
}

impl Offers {
    pub(super) fn new(now: Time) -> Self {
        Self { retried: (now, 0), ..Self::default() }
    }

    pub(super) fn take(&mut self, device: DeviceNumber, now: Time) {
        let was_asked = !self.resting.remove(device.0) && (self.first()..self.cursor).contains(&device.0);
        if was_asked {
            let (offered_at, _) = self.recent[self.recent.partition_point(|(_, first)| *first <= device.0) - 1];
            self.lag = Some(now.since(offered_at).max(self.lag.unwrap_or_default() * 7 / 8).min(PATIENCE.end));
            (self.boost, self.fruitless) = (None, 0);
        }
    }

    /// The offer of a device that did not answer gives back the `gap` that it took of the rate.
    pub(super) fn miss(&mut self, device: DeviceNumber, gap: u64) {
        if self.resting.insert(device.0) {
            self.rate_clock = self.rate_clock.saturating_sub(gap);
        }
    }

    /// Forgets this pass, and keeps what is known of the devices.
    pub(super) fn restart(&mut self) {
        *self = Self {
            resting: std::mem::take(&mut self.resting),
            retried: self.retried,
            lag: self.lag,
            ..Self::default()
        };
    }

    /// Begins again with the first pending member.
    pub fn rewind(&mut self, now: Time) {
        (self.cursor, self.boost, self.fruitless) = (0, None, self.fruitless.saturating_add(1));
        self.recent.clear();
        if self.retry_at().is_some_and(|at| at <= now) {
            self.resting.clear();
            self.retried = (now, self.retried.1.saturating_add(1));
        }
    }

    /// When to [`Self::rewind`], once the pass is through.
    pub fn next_pass_at(&self, pending: &DeviceSet) -> Option<Time> {
        let last = self.recent.back().map_or(Time(0), |(at, _)| *at);
        let for_the_willing =
            (pending.len() > self.resting.len()).then(|| last + rest(self.patience(), self.fruitless));
        for_the_willing.into_iter().chain(self.retry_at()).min()
    }

    /// Offers the task to the next `count` members, and yields them.
    pub fn make(&mut self, pending: &DeviceSet, count: u32, now: Time) -> Vec<DeviceNumber> {
        self.boost = match self.boost {
            Some((since, level)) if now.since(since) >= self.patience() => Some((now, (level + 1).min(MAX_BOOST))),
            boost => boost.or(Some((now, 0))),
        };
        self.recent.retain(|(at, _)| now.since(*at) < OFFER_LIFE);
        self.recent.push_back((now, self.cursor));
        let passed = pending.range(self.cursor..).take(MAX_LOOKS).inspect(|last| self.cursor = last.saturating_add(1));
        passed.filter(|device| !self.resting.contains(*device)).take(count as usize).map(DeviceNumber).collect()
    }

    /// The first device whose offer has not lapsed.
    pub fn first(&self) -> u32 {
        self.recent.front().map_or(self.cursor, |(_, first)| *first)
    }

    /// How many members were lately offered the task, and may be about to call.
    pub fn expected(&self, pending: &DeviceSet, now: Time) -> u32 {
        let fresh = self.recent.iter().find(|(at, _)| now.since(*at) < self.patience());
        let devices = fresh.map_or(self.cursor, |(_, first)| *first)..self.cursor;
        pending.range_cardinality(devices.clone()).saturating_sub(self.resting.range_cardinality(devices)) as u32
    }

    /// How many offers to make for each run that may begin, so that a stretch of silent devices is soon crossed.
    pub fn overbooking(&self) -> u32 {
        1 << self.boost.map_or(0, |(_, level)| level)
    }

    fn patience(&self) -> Duration {
        self.lag.map_or(PATIENCE.end, |lag| (lag * 2).clamp(PATIENCE.start, PATIENCE.end))
    }

    /// Their owners retry them for the life of the offer, so the first rest is that long.
    fn retry_at(&self) -> Option<Time> {
        (!self.resting.is_empty()).then(|| self.retried.0 + rest(OFFER_LIFE, self.retried.1))
    }
}

fn rest(first: Duration, doublings: u8) -> Duration {
    first.saturating_mul(2u32.saturating_pow(doublings.into())).min(LONGEST_REST)
}
