//! What a task on many devices keeps in place of a run for each.
//!
//! Any member that calls may begin, as far as the limits allow: a wave or a slot belongs to no device, so one that
//! cannot be reached holds neither. Which members are asked to call is a separate matter, that of [`Offers`].

use super::{Misses, Offers};
use crate::{Counts, DeviceNumber, DeviceSet, Time, Wake};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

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
    pub misses: Misses,
    /// The current wave, from 0.
    pub wave: u8,
    /// The counts at the last resume. The stop rule judges only what came after.
    pub baseline: Counts,
    /// When that resume was.
    pub resumed_at: Time,
    /// How many runs have failed for each cause.
    pub causes: BTreeMap<String, u32>,
    /// When the rate has caught up with the runs that have begun, in microseconds.
    pub rate_clock: u64,
    /// The leader's way through the members.
    pub offers: Offers,
    /// Two moments, the older first, with how many runs had ended.
    samples: [(Time, u32); 2],
}

impl Campaign {
    /// A campaign over `members`, from `now`.
    pub fn new(members: DeviceSet, filter: Option<String>, now: Time) -> Self {
        Self { filter, pending: members, offers: Offers::new(now), samples: [(now, 0); 2], ..Self::default() }
    }

    /// Notes that `device` has a run from now on.
    pub fn take(&mut self, device: DeviceNumber, now: Time) {
        self.pending.remove(device.0);
        self.misses.forget(device);
        self.offers.take(device, now);
    }

    /// Notes that `device` did not answer. Its offer gives back the `gap` that it took of the rate.
    pub fn miss(&mut self, device: DeviceNumber, wake: &Wake, gap: u64) {
        self.misses.note(device, wake);
        self.offers.miss(device, gap);
    }

    /// Whether every pending member has had its offer in this pass.
    pub fn is_through(&self) -> bool {
        self.pending.max().is_none_or(|last| last < self.offers.cursor)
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
        self.offers.restart();
        self.samples = [(now, ended); 2];
    }

    /// How long the devices that can be reached will take at the recent pace.
    pub fn time_left(&self, counts: &Counts, now: Time) -> Option<Duration> {
        let (since, ended) = self.samples[0];
        let remaining = counts.open().saturating_sub(self.misses.count());
        now.since(since)
            .checked_mul(remaining)
            .filter(|_| remaining > 0)?
            .checked_div(counts.ended().checked_sub(ended)?)
    }
}
