//! Which logins to try on a device, and in what order. Devices do not reveal their passwords.

use crate::Login;
use acsd_model::{DeviceId, DeviceNumber, Vault, WakeLogin};
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};

pub(crate) struct Logins {
    listed: Vec<Login>,
    /// The place in the list of the login that a device last accepted, if others would be tried before it.
    accepted: Mutex<HashMap<DeviceNumber, u32>>,
}

impl Logins {
    pub(crate) fn new(listed: Vec<Login>) -> Self {
        Self { listed, accepted: Mutex::default() }
    }

    /// The likeliest first: the one that worked last, its own, the listed ones of its user name, the other listed ones.
    pub(crate) fn to_try(&self, device: DeviceNumber, id: &DeviceId, stored: &WakeLogin, vault: &Vault) -> Vec<Login> {
        let accepted = self.accepted.lock().get(&device).map(|place| &self.listed[*place as usize]);
        let own = stored.candidates(vault, id).into_iter().map(|(username, password)| Login { username, password });
        let own: Vec<_> = own.collect();
        let named = self.listed.iter().filter(|login| stored.username() == Some(&login.username));
        // A password that read back empty, or as a hash, may be empty.
        let blank = Login { username: stored.username().unwrap_or_default().into(), password: String::new() };
        let blank = stored.password(vault, id).is_none().then_some(blank);
        let mut seen = HashSet::new();
        let all = accepted.into_iter().chain(&own).chain(named).chain(&self.listed).chain(&blank);
        all.filter(|login| seen.insert(*login)).cloned().collect()
    }

    /// The device has accepted `login`, after it refused another.
    pub(crate) fn remember(&self, device: DeviceNumber, login: &Login) {
        let mut accepted = self.accepted.lock();
        match self.listed.iter().position(|listed| listed == login) {
            Some(place) => accepted.insert(device, place as u32),
            None => accepted.remove(&device),
        };
    }
}
