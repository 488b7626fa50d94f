//! Since when devices have been able to call. Every node keeps count, so a change of leader is no outage.

use acsd_model::Time;
use std::time::Duration;

/// A longer gap between two looks means that the process was suspended, or waited for a majority.
const LONGEST_GAP: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Uptime {
    since: Time,
    seen_at: Time,
}

impl Uptime {
    /// Notes whether the node is in touch with a majority `now`, and yields since when it has been without a break.
    pub(crate) fn since(&mut self, now: Time, is_ready: bool) -> Time {
        if !is_ready || now.since(self.seen_at) > LONGEST_GAP {
            self.since = now;
        }
        self.seen_at = now;
        self.since
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_a_lost_majority_and_a_suspension_each_end_an_outage() {
        let mut uptime = Uptime::default();
        let looks = [(100, true), (105, true), (110, false), (115, true), (200, true), (201, true)];
        let since = looks.map(|(now, is_ready)| uptime.since(Time::from_seconds(now), is_ready).seconds());
        assert_eq!(since, [100, 100, 110, 110, 200, 200]);
    }
}
