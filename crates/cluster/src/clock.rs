//! The clock that stamps entries.
//!
//! Stamps never go back, so one from the far future would do lasting harm. A node whose clock disagrees with a majority
//! of the voters therefore stamps with the majority's time, until it has handed over the lead.

use acsd_machine::Time;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// Clocks agree if they are this close.
pub(crate) const TOLERANCE_MILLIS: u64 = 2000;

pub(crate) struct Clock {
    own: fn() -> Time,
    correction: AtomicI64,
}

impl Clock {
    pub(crate) fn new(own: fn() -> Time) -> Self {
        Self { own, correction: AtomicI64::new(0) }
    }

    pub(crate) fn stamp(&self) -> Time {
        Time((self.own)().0.saturating_add_signed(self.correction()))
    }

    /// Milliseconds that the majority is ahead of this node; zero if they agree.
    pub(crate) fn correction(&self) -> i64 {
        self.correction.load(Relaxed)
    }

    /// Takes how far each voter's clock is ahead of this node's, where known.
    pub(crate) fn compare(&self, voters: &[Option<i64>]) {
        let correction = correction(voters);
        if self.correction.swap(correction, Relaxed) == 0 && correction != 0 {
            let seconds_ahead = correction / -1000;
            tracing::warn!(seconds_ahead, "this node's clock disagrees with the majority's; check its time service");
        }
    }
}

fn correction(voters: &[Option<i64>]) -> i64 {
    let mut offsets: Vec<i64> = voters.iter().flatten().copied().collect();
    offsets.sort_unstable();
    let agreeing = |majority: &&[i64]| majority[0].abs_diff(majority[majority.len() - 1]) <= TOLERANCE_MILLIS;
    let middles = offsets.windows(voters.len() / 2 + 1).filter(agreeing).map(|majority| majority[majority.len() / 2]);
    middles.min_by_key(|offset| offset.unsigned_abs()).filter(|it| it.unsigned_abs() > TOLERANCE_MILLIS).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_agreeing_majority_overrules_a_clock() {
        assert_eq!(correction(&[Some(0), Some(-60_000), Some(-60_010)]), -60_000);
        assert_eq!(correction(&[Some(0), Some(15), Some(60_000)]), 0);
        assert_eq!(correction(&[Some(0), Some(60_000)]), 0);
        assert_eq!(correction(&[Some(0), Some(60_000), None]), 0);
        assert_eq!(correction(&[Some(0), Some(60_000), Some(i64::MIN)]), 0);
        assert_eq!(correction(&[]), 0);
    }
}
