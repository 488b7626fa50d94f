//! The leader's judgement of one node, from its answers to Raft and from gossip.
//!
//! Gossip finds a dead node soonest, but Raft has the last word both ways: a node that answers the leader is up whatever
//! is said of it, and one that does not cannot work however many others hear it.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Up,
    /// It keeps what it has, and is given nothing.
    Doubtful,
    Failed,
}

/// What one leader remembers of one node.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    /// Silence counts only from when this leader began to listen.
    watched_since: Instant,
    answered: Option<Instant>,
    heard_of: Instant,
    failed: Option<Instant>,
    /// Failures in close succession.
    strikes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Verdict {
    pub(super) health: Health,
    /// Up, and for long enough since it last failed.
    pub(super) steady: bool,
    /// How long neither the leader nor gossip has heard from it.
    pub(super) gone_for: Duration,
}

impl Record {
    pub(super) fn new(now: Instant) -> Self {
        Self { watched_since: now, answered: None, heard_of: now, failed: None, strikes: 0 }
    }

    /// `unit` is the election timeout, and `gossip` SWIM's verdict, if it has one.
    pub(super) fn judge(
        &mut self,
        now: Instant,
        unit: Duration,
        answered: Option<Instant>,
        gossip: Option<bool>,
    ) -> Verdict {
        self.answered = self.answered.max(answered);
        let silent_for = now - self.answered.map_or(self.watched_since, |at| at.max(self.watched_since));
        let health = if self.answered.is_some_and(|at| now - at < unit * 2) {
            Health::Up
        } else if silent_for >= unit * 6 || (silent_for >= unit * 2 && gossip == Some(false)) {
            Health::Failed
        } else {
            Health::Doubtful
        };
        if health == Health::Up || gossip == Some(true) {
            self.heard_of = now;
        }
        // A node that keeps failing waits twice as long each time before it is trusted with work.
        let since_failure = self.failed.map(|at| now - at);
        if health == Health::Failed {
            self.strikes = match since_failure {
                Some(gap) if gap < unit * 2 => self.strikes,
                Some(gap) if gap < unit * 128 => (self.strikes + 1).min(5),
                _ => 0,
            };
            self.failed = Some(now);
        }
        let steady = health == Health::Up && since_failure.is_none_or(|gap| gap >= unit * (2 << self.strikes));
        Verdict { health, steady, gone_for: now - self.heard_of }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNIT: Duration = Duration::from_secs(1);

    struct Watch(Record, Instant);

    impl Watch {
        fn new() -> Self {
            let now = Instant::now();
            Self(Record::new(now), now)
        }

        fn after(&mut self, units: u32, answers: bool, gossip: Option<bool>) -> Verdict {
            let verdicts = (0..units).map(|_| {
                self.1 += UNIT;
                self.0.judge(self.1, UNIT, answers.then_some(self.1), gossip)
            });
            verdicts.reduce(|_, later| later).unwrap()
        }
    }

    #[test]
    fn node_that_answers_is_up_whatever_gossip_says() {
        let verdict = Watch::new().after(20, true, Some(false));
        assert_eq!(verdict, Verdict { health: Health::Up, steady: true, gone_for: Duration::ZERO });
    }

    #[test]
    fn gossip_hastens_the_verdict_on_a_silent_node() {
        assert_eq!(Watch::new().after(1, false, Some(false)).health, Health::Doubtful);
        assert_eq!(Watch::new().after(2, false, Some(false)).health, Health::Failed);
        assert_eq!(Watch::new().after(5, false, None).health, Health::Doubtful);
        assert_eq!(Watch::new().after(6, false, None).health, Health::Failed);
    }

    #[test]
    fn node_behind_a_cut_link_fails_but_is_not_gone() {
        let verdict = Watch::new().after(60, false, Some(true));
        assert_eq!((verdict.health, verdict.gone_for), (Health::Failed, Duration::ZERO));
    }

    #[test]
    fn flapping_node_waits_longer_each_time() {
        let mut watch = Watch::new();
        let mut wait = || {
            watch.after(3, false, Some(false));
            (1..).find(|_| watch.after(1, true, Some(true)).steady).unwrap()
        };
        assert_eq!([wait(), wait(), wait()], [2, 4, 8]);
    }
}
