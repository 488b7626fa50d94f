//! Why members of a campaign were not reached. A set for each cause costs a few bits a device.

use crate::{DeviceNumber, DeviceSet, Wake};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

const MAX_CAUSES: usize = 16;
const OTHER_CAUSES: &str = "other causes";

/// The members whose last connection request led to no session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Misses(BTreeMap<String, DeviceSet>);

impl Misses {
    pub(super) fn note(&mut self, device: DeviceNumber, wake: &Wake) {
        let cause = match wake {
            Wake::Unreachable(cause) => without_addresses(cause),
            Wake::Silent => "it took the connection request but has not called".into(),
            Wake::Busy => "it answered that it is busy".into(),
        };
        self.forget(device);
        let has_place = self.0.len() < MAX_CAUSES || self.0.contains_key(&cause);
        self.0.entry(if has_place { cause } else { OTHER_CAUSES.into() }).or_default().insert(device.0);
    }

    pub(super) fn forget(&mut self, device: DeviceNumber) {
        self.0.retain(|_, devices| !(devices.remove(device.0) && devices.is_empty()));
    }

    /// Why `device` was not reached, if it was not.
    pub fn cause_of(&self, device: DeviceNumber) -> Option<&str> {
        self.0.iter().find(|(_, devices)| devices.contains(device.0)).map(|(cause, _)| cause.as_str())
    }

    /// Each cause, with its number of devices.
    pub fn causes(&self) -> impl Iterator<Item = (&str, u32)> {
        self.0.iter().map(|(cause, devices)| (cause.as_str(), devices.len() as u32))
    }

    /// How many devices were not reached.
    pub fn count(&self) -> u32 {
        self.causes().map(|(_, devices)| devices).sum()
    }
}

/// With its address left in, each device would have a cause of its own.
fn without_addresses(cause: &str) -> String {
    let mask = |word: &str| {
        let bare = word.trim_end_matches([',', ';', ':']);
        let is_address = bare.parse::<SocketAddr>().is_ok() || bare.parse::<IpAddr>().is_ok();
        if is_address { word.replace(bare, "<address>") } else { word.to_owned() }
    };
    cause.split(' ').map(mask).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_that_fail_alike_share_their_latest_cause() {
        let mut misses = Misses::default();
        misses.note(DeviceNumber(0), &Wake::Silent);
        for (device, address) in (0..).zip(["192.0.2.1:7547", "[2001:db8::1]:7547", "2001:db8::2"]) {
            misses.note(DeviceNumber(device), &Wake::Unreachable(format!("no answer from {address}; it may be off")));
        }
        assert_eq!(misses.causes().collect::<Vec<_>>(), [("no answer from <address>; it may be off", 3)]);
        (0..100).for_each(|device| misses.note(DeviceNumber(device), &Wake::Unreachable(format!("HTTP {device}"))));
        assert_eq!((misses.count(), misses.cause_of(DeviceNumber(99))), (100, Some(OTHER_CAUSES)));
    }
}
