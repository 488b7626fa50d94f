//! The row that every node keeps in memory for every device. What rarely changes is apart from what always does.

use crate::{DeviceId, EventNumber, Mac, MacSource, PARTITIONS, Time, Value, Vault};
use serde::{Deserialize, Serialize};
use std::{net::IpAddr, sync::Arc};
use xxhash_rust::xxh3::xxh3_64;

/// A device's place in the order of first contact, from 0. Numbers are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceNumber(pub u32);

/// What a device is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// Its name.
    pub id: DeviceId,
    /// As it sent it, trimmed.
    pub serial_number: Box<str>,
    /// Shared with the devices that are like it.
    pub model: Arc<Model>,
    /// Once chosen, only a more trusted source replaces it.
    pub mac: Option<(Mac, MacSource)>,
    /// The operator's labels, sorted and distinct.
    pub tags: Vec<String>,
    /// When its first Inform was recorded.
    pub first_contact: Time,
}

impl Device {
    /// The hash of its MAC or, until that is known, of its id. Stored partition maps rely on this very function.
    pub fn partition(&self) -> u16 {
        let key = self.mac.as_ref().map_or(self.id.as_str().as_bytes(), |(mac, _)| &mac.0);
        (xxh3_64(key) % u64::from(PARTITIONS)) as u16
    }
}

/// What devices of one make and firmware share. A version that was never reported is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Model {
    /// For display only.
    pub manufacturer: String,
    /// In upper case.
    pub oui: String,
    /// It may be empty.
    pub product_class: String,
    /// `DeviceInfo.HardwareVersion`.
    pub hardware_version: String,
    /// `DeviceInfo.SoftwareVersion`.
    pub software_version: String,
    /// Known from the first parameter that the device sent.
    pub data_model: Option<DataModel>,
}

/// The standard that a device's tree follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DataModel {
    /// `InternetGatewayDevice.`
    Tr098,
    /// `Device.`
    Tr181,
}

impl DataModel {
    /// The standard that `path` belongs to.
    pub fn of(path: &str) -> Option<Self> {
        [Self::Tr098, Self::Tr181].into_iter().find(|model| path.starts_with(model.root()))
    }

    /// The path of the root object.
    pub fn root(self) -> &'static str {
        match self {
            Self::Tr098 => "InternetGatewayDevice.",
            Self::Tr181 => "Device.",
        }
    }

    /// `path` without its root object.
    pub fn below_root(path: &str) -> Option<&str> {
        Some(&path[Self::of(path)?.root().len()..])
    }
}

/// What changes whenever a device calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// Its latest Inform.
    pub last_contact: Time,
    /// Its latest Inform with BOOT or BOOTSTRAP.
    pub last_boot: Option<Time>,
    /// Where it last called from.
    pub address: IpAddr,
    /// The head of the chain of its events.
    pub last_event: Option<EventNumber>,
    /// Sessions of an earlier epoch than this can claim nothing more.
    pub fence: u64,
    /// Goes up whenever its stored parameters change.
    pub tree_revision: u32,
    /// [`crate::tree::inform_digest`] of the stored values that its latest Inform carried.
    pub inform_digest: u64,
    /// Its latest Informs that raised no event, the newest first; 0 where there is none.
    pub routine_contacts: [Time; 4],
}

impl Activity {
    /// Remembers an Inform that raises no event.
    pub fn note_routine_contact(&mut self, at: Time) {
        self.routine_contacts.rotate_right(1);
        self.routine_contacts[0] = at;
    }
}

/// The login that a device asks of connection requests, as far as we know it. It is kept apart from the tree, since
/// many a password reads back empty, as a hash or as a placeholder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WakeLogin {
    /// What a task has written or an operator has given. No read replaces it.
    given: Halves,
    /// What the device has shown.
    reported: Halves,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Halves {
    username: Option<String>,
    password: Option<Value>,
}

impl WakeLogin {
    const PASSWORD: &str = "ConnectionRequestPassword";

    /// A login, or one half of it, that was written to the device or given by an operator.
    pub fn new(vault: &Vault, device: &DeviceId, username: Option<String>, password: Option<String>) -> Self {
        let password = password.map(|password| vault.protect(device, Self::PASSWORD, password));
        Self { given: Halves { username, password }, reported: Halves::default() }
    }

    /// A login, or one half of it, that the device has shown. A password that is empty or stars says nothing.
    pub fn reported(vault: &Vault, device: &DeviceId, username: Option<String>, password: Option<String>) -> Self {
        let username = username.filter(|username| !username.is_empty());
        let password = password.filter(|password| !password.trim_matches('*').is_empty());
        Self { given: Halves::default(), reported: Self::new(vault, device, username, password).given }
    }

    /// The user name that the device last showed, or else the one that was given.
    pub fn username(&self) -> Option<&str> {
        self.reported.username.as_deref().or(self.given.username.as_deref())
    }

    /// The password that was written or given, if any.
    pub fn password(&self, vault: &Vault, device: &DeviceId) -> Option<String> {
        vault.reveal(device, Self::PASSWORD, self.given.password.as_ref()?)
    }

    /// The user names and passwords that may be the device's own, the likeliest first. Some may be equal.
    pub fn candidates(&self, vault: &Vault, device: &DeviceId) -> Vec<(String, String)> {
        // TR-069 §3.4.4 has a device's id as its default user name.
        let latest = self.username().unwrap_or(device.as_str());
        let given = self.given.username.as_deref().unwrap_or(latest);
        let pairs = [(given, &self.given), (latest, &self.given), (latest, &self.reported)];
        let open = |(username, halves): (&str, &Halves)| {
            Some((username.to_owned(), vault.reveal(device, Self::PASSWORD, halves.password.as_ref()?)?))
        };
        pairs.into_iter().filter_map(open).collect()
    }

    /// This login, with the halves that it lacks from `older`.
    pub fn over(self, older: Self) -> Self {
        let join = |newer: Halves, older: Halves| Halves {
            username: newer.username.or(older.username),
            password: newer.password.or(older.password),
        };
        Self { given: join(self.given, older.given), reported: join(self.reported, older.reported) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_partition_hash_is_pinned() {
        let mut device = Device {
            id: DeviceId::new("02AC50", "Gateway", "1"),
            serial_number: "1".into(),
            model: Arc::default(),
            mac: None,
            tags: Vec::new(),
            first_contact: Time(0),
        };
        let by_id = device.partition();
        device.mac = Some((Mac([2, 0xAC, 0x50, 0, 0, 1]), MacSource::Device));
        assert_eq!((by_id, device.partition()), (127, 649));
    }

    #[test]
    fn a_login_that_is_read_comes_after_one_that_was_given() {
        let (vault, id) = (&Vault::new([7; 32]), &DeviceId::new("02AC50", "", "1"));
        let given = WakeLogin::new(vault, id, Some("u".into()), Some("good".into()));
        let after_reading = |username: &str, password: &str| {
            let login =
                WakeLogin::reported(vault, id, Some(username.into()), Some(password.into())).over(given.clone());
            login.candidates(vault, id).iter().map(|(user, password)| format!("{user}:{password}")).collect::<Vec<_>>()
        };
        assert_eq!(after_reading("v", "$2a9f$"), ["u:good", "v:good", "v:$2a9f$"]);
        assert!(after_reading("", "***").iter().all(|login| login == "u:good"));
    }
}
