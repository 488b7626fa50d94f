//! What a task on many devices keeps in place of a run for each.
//!
//! Any member that calls may begin, as far as the limits allow: a wave or a slot belongs to no device, so one that
//! cannot be reached holds neither. Which members are asked to call is a separate matter. The leader goes through
//! them in order, and offers each batch to their owners.

use crate::{Counts, DeviceNumber, DeviceSet, Time};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

/// How long an offer is expected to be taken up in, and so keeps others from being made.
const OFFER_PATIENCE: Duration = Duration::from_secs(2);
/// How long owners keep trying to wake a device that a limited task was offered to.
const OFFER_LIFE: Duration = Duration::from_secs(30);
/// Offers that are not taken up make the next ones larger, up to two to the power of this.
const MAX_BOOST: u8 = 6;
const MAX_CAUSES: usize = 32;
const MAX_CAUSE_LENGTH: usize = 240;
const OTHER_CAUSES: &str = "other causes";
/// The estimate of the time left goes by the last one or two of these.
const SAMPLE: Duration = Duration::from_secs(60);

/// The progress of a task on many devices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Campaign {
    /// A device must still match this when its turn comes.
    pub filter: Option<String>,
    /// The members that have no run yet.
    pub pending: DeviceSet,
    /// Those of them that did not answer their last connection request.
    pub unreachable: DeviceSet,
    /// The current wave, from 0.
    pub wave: u8,
    /// The counts at the last resume. The stop rule judges only what came after.
    pub baseline: Counts,
    /// How many runs have failed for each cause.
    pub causes: BTreeMap<String, u32>,
    /// When the rate has caught up with the runs that have begun, in microseconds.
    pub rate_clock: u64,
    /// The leader's way through the members.
    pub pass: Pass,
    /// Two moments, the older first, with how many runs had ended.
    samples: [(Time, u32); 2],
}

/// One way through the pending members.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pass {
    /// The members below this number have had their offer.
    pub cursor: u32,
    /// When the rate has caught up with the offers, in microseconds.
    pub rate_clock: u64,
    /// How many passes have begun since a run last did.
    pub fruitless: u8,
    /// When each recent offer was made, and its first device.
    offers: VecDeque<(Time, u32)>,
    /// Since when offers have gone unanswered, and how often that has doubled them.
    boost: Option<(Time, u8)>,
}

impl Campaign {
    /// A campaign over `members`, from `now`.
    pub fn new(members: DeviceSet, filter: Option<String>, now: Time) -> Self {
        Self { filter, pending: members, samples: [(now, 0); 2], ..Self::default() }
    }

    /// Notes that `device` has a run from now on.
    pub fn take(&mut self, device: DeviceNumber) {
        self.pending.remove(device.0);
        self.unreachable.remove(device.0);
        (self.pass.boost, self.pass.fruitless) = (None, 0);
    }

    /// Notes that `device` did not answer. Its offer gives back the `gap` that it took of the rate.
    pub fn miss(&mut self, device: DeviceNumber, gap: u64) {
        if self.unreachable.insert(device.0) {
            self.pass.rate_clock = self.pass.rate_clock.saturating_sub(gap);
        }
    }

    /// Begins again with the first pending member.
    pub fn rewind(&mut self) {
        let Pass { rate_clock, fruitless, .. } = self.pass;
        self.pass = Pass { rate_clock, fruitless: fruitless.saturating_add(1), ..Pass::default() };
    }

    /// Whether every pending member has had its offer in this pass.
    pub fn is_through(&self) -> bool {
        self.pending.max().is_none_or(|last| last < self.pass.cursor)
    }

    /// Offers the task to the next `count` members, and yields them.
    pub fn offer(&mut self, count: u32, now: Time) -> Vec<DeviceNumber> {
        let devices: Vec<_> = self.pending.range(self.pass.cursor..).take(count as usize).map(DeviceNumber).collect();
        let pass = &mut self.pass;
        pass.boost = match pass.boost {
            Some((since, level)) if now.since(since) >= OFFER_PATIENCE => Some((now, (level + 1).min(MAX_BOOST))),
            boost => boost.or(Some((now, 0))),
        };
        pass.offers.retain(|(at, _)| now.since(*at) < OFFER_LIFE);
        pass.offers.push_back((now, pass.cursor));
        pass.cursor = devices.last().map_or(pass.cursor, |last| last.0.saturating_add(1));
        // They are about to be tried afresh.
        for device in &devices {
            self.unreachable.remove(device.0);
        }
        devices
    }

    /// When the last offer of this pass was made.
    pub fn last_offer(&self) -> Option<Time> {
        self.pass.offers.back().map(|(at, _)| *at)
    }

    /// The first device whose offer has not lapsed.
    pub fn first_offered(&self) -> u32 {
        self.pass.offers.front().map_or(self.pass.cursor, |(_, first)| *first)
    }

    /// How many members were lately offered the task, and may be about to call.
    pub fn expected(&self, now: Time) -> u32 {
        let fresh = self.pass.offers.iter().find(|(at, _)| now.since(*at) < OFFER_PATIENCE);
        let devices = fresh.map_or(self.pass.cursor, |(_, first)| *first)..self.pass.cursor;
        (self.pending.range_cardinality(devices.clone()) - self.unreachable.range_cardinality(devices)) as u32
    }

    /// How many offers to make for each run that may begin, so that a stretch of silent devices is soon crossed.
    pub fn overbooking(&self) -> u32 {
        1 << self.pass.boost.map_or(0, |(_, level)| level)
    }

    /// Counts one run more, or fewer, under `cause`.
    pub fn count_cause(&mut self, cause: &str, change: i32) {
        let cause = &cause[..cause.floor_char_boundary(MAX_CAUSE_LENGTH)];
        let has_place = self.causes.len() < MAX_CAUSES || self.causes.contains_key(cause);
        let runs = self.causes.entry(if has_place { cause } else { OTHER_CAUSES }.into()).or_default();
        *runs = runs.saturating_add_signed(change);
    }

    /// Notes how many runs have ended by `now`.
    pub fn sample(&mut self, now: Time, ended: u32) {
        if now.since(self.samples[1].0) >= SAMPLE {
            self.samples = [self.samples[1], (now, ended)];
        }
    }

    /// Forgets the offers and the pace so far, as after a pause.
    pub fn restart(&mut self, now: Time, ended: u32) {
        (self.pass, self.samples) = (Pass::default(), [(now, ended); 2]);
    }

    /// How long the devices that can be reached will take at the recent pace.
    pub fn time_left(&self, counts: &Counts, now: Time) -> Option<Duration> {
        let (since, ended) = self.samples[0];
        let remaining = counts.open().saturating_sub(self.unreachable.len() as u32);
        now.since(since)
            .checked_mul(remaining)
            .filter(|_| remaining > 0)?
            .checked_div(counts.ended().checked_sub(ended)?)
    }
}
