//! Whether a device is about to call by itself.

use acsd_model::Time;
use std::time::Duration;

/// A call that is due this soon is waited for.
const SOON: Duration = Duration::from_secs(10);
/// How late that call may be.
const GRACE: Duration = Duration::from_secs(2);

/// The settings of a device whose periodic Informs are on.
#[derive(Clone, Copy, Debug)]
pub struct Periodic {
    /// `PeriodicInformInterval`.
    pub interval: Duration,
    /// `PeriodicInformTime`, unless the phase is left to the device.
    pub reference: Option<Time>,
}

impl Periodic {
    /// How long to wait for the device's next Inform, if that is near. One that has missed an Inform is not waited for.
    pub fn worth_waiting(self, last_contact: Time, now: Time) -> Option<Duration> {
        let interval = Some(self.interval.as_millis() as i128).filter(|millis| *millis > 0)?;
        let since_reference = self.reference.map_or(0, |time| i128::from(last_contact.0) - i128::from(time.0));
        let due = last_contact + (self.interval - Duration::from_millis(since_reference.rem_euclid(interval) as u64));
        (due <= now + SOON && now < due + GRACE).then(|| (due + GRACE).since(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(interval: u64, reference: Option<u64>, last_contact: u64, now: u64) -> Option<u64> {
        let periodic =
            Periodic { interval: Duration::from_secs(interval), reference: reference.map(Time::from_seconds) };
        periodic.worth_waiting(Time::from_seconds(last_contact), Time::from_seconds(now)).map(|wait| wait.as_secs())
    }

    #[test]
    fn only_a_near_inform_is_waited_for() {
        assert_eq!(wait(300, None, 1000, 1289), None);
        assert_eq!(wait(300, None, 1000, 1295), Some(7));
        assert_eq!(wait(300, None, 1000, 1302), None);
        assert_eq!(wait(300, None, 1000, 1595), None, "it has missed one");
        assert_eq!(wait(0, None, 1000, 1000), None);
    }

    #[test]
    fn the_reference_time_sets_the_phase_from_the_past_or_the_future() {
        for reference in [150, 3150] {
            assert_eq!(wait(300, Some(reference), 1000, 1045), Some(7));
            assert_eq!(wait(300, Some(reference), 1000, 1295), None);
        }
    }
}
