//! The callers that were turned away, for an operator who wonders why a device has not appeared.

use acsd_model::RefusedLogin;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::net::IpAddr;

/// When there are more, the older half is forgotten.
const CAPACITY: usize = 2048;

#[derive(Default)]
pub(crate) struct Refusals(Mutex<BTreeMap<(IpAddr, Option<String>), RefusedLogin>>);

impl Refusals {
    /// Yields whether this is news, and not a repeat. `is_over` tells those that have been let in since.
    pub(crate) fn note(&self, mut refused: RefusedLogin, is_over: impl Fn(&RefusedLogin) -> bool) -> bool {
        let mut all = self.0.lock();
        let key = (refused.address, refused.device.clone());
        let earlier = all.remove(&key).filter(|earlier| !is_over(earlier));
        let is_news = earlier.as_ref().is_none_or(|earlier| earlier.reason != refused.reason);
        refused.attempts += earlier.map_or(0, |earlier| earlier.attempts);
        if all.len() >= CAPACITY {
            let mut open: Vec<_> = std::mem::take(&mut *all).into_iter().filter(|(_, one)| !is_over(one)).collect();
            open.sort_by_key(|(_, one)| std::cmp::Reverse(one.last_at));
            all.extend(open.into_iter().take(CAPACITY / 2));
        }
        all.insert(key, refused);
        is_news
    }

    pub(crate) fn list(&self, is_over: impl Fn(&RefusedLogin) -> bool) -> Vec<RefusedLogin> {
        self.0.lock().values().filter(|refused| !is_over(refused)).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use acsd_model::Time;

    fn refused(device: u64) -> RefusedLogin {
        let (address, reason) = ([192, 0, 2, 1].into(), "wrong password".into());
        let (device, last_at) = (Some(device.to_string()), Time(device));
        RefusedLogin { address, device, username: None, reason, attempts: 1, last_at }
    }

    #[test]
    fn repeats_are_counted_until_the_device_gets_in() {
        let refusals = Refusals::default();
        assert_eq!([(); 3].map(|()| refusals.note(refused(1), |_| false)), [true, false, false]);
        assert_eq!(refusals.list(|_| false)[0].attempts, 3);
        assert_eq!(refusals.list(|_| true), []);
        assert!(refusals.note(refused(1), |_| true));
    }

    #[test]
    fn those_that_got_in_make_room_before_the_oldest_do() {
        let refusals = Refusals::default();
        for device in 0..3 * CAPACITY as u64 {
            refusals.note(refused(device), |one| one.last_at != Time(0));
        }
        let kept = refusals.list(|_| false);
        assert!(kept.len() <= CAPACITY && kept.contains(&refused(0)));
    }
}
