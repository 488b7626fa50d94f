//! Tells from their names which parameters differ between devices or change by themselves.

use std::collections::BTreeMap;

use super::{Entry, split_instance};

/// Where a parameter's value comes from, until something writes to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// The model's value.
    #[default]
    Plain,
    /// The model's value, which the ACS reads back as empty.
    Secret,
    SerialNumber,
    /// The n-th distinct MAC of the model, so that those that are equal there are equal on every device.
    Mac(u8),
    Ssid,
    WanAddress,
    ConnectionRequestUrl,
    UpTime,
    Counter,
    /// The number of instances in the table that it is named after.
    EntryCount,
}

/// The WAN address of the built-in models, which stands for each device's own.
const WAN_ADDRESS: &str = "100.64.0.1";

/// Gives every row its role and its place in the host table, and returns the number of hosts.
pub(super) fn assign(rows: &mut BTreeMap<String, Entry>) -> u32 {
    let mut macs = BTreeMap::new();
    let (mut hosts, mut host) = (0, None);
    for (path, entry) in rows {
        if split_instance(path).is_some_and(|(table, _)| table.ends_with(".Hosts.Host.")) {
            hosts += 1;
            host = Some(path);
        }
        if host.is_some_and(|host| path.starts_with(host)) {
            entry.host = hosts;
        }
        let name = path.rsplit('.').next().unwrap_or_default();
        let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let is_number = matches!(entry.value_type.as_str(), "unsignedInt" | "unsignedLong");
        entry.role = match name {
            "SerialNumber" if path.ends_with(".DeviceInfo.SerialNumber") => Role::SerialNumber,
            "ConnectionRequestURL" => Role::ConnectionRequestUrl,
            "SSID" if !entry.value.is_empty() => Role::Ssid,
            "UpTime" | "Uptime" if is_number => Role::UpTime,
            _ if is_number && name.ends_with("NumberOfEntries") => Role::EntryCount,
            _ if path.contains("Diagnostics.") && name.contains("Bytes") => Role::Plain,
            _ if is_number && ends_with_any(&["BytesSent", "BytesReceived", "PacketsSent", "PacketsReceived"]) => {
                Role::Counter
            }
            _ if entry.value_type != "boolean"
                && ends_with_any(&["Password", "Passphrase", "PreSharedKey", "WEPKey", "Secret"]) =>
            {
                Role::Secret
            }
            _ if entry.value == WAN_ADDRESS => Role::WanAddress,
            _ if is_device_mac(&entry.value) => {
                let next = macs.len() as u8;
                Role::Mac(*macs.entry(entry.value.to_ascii_uppercase()).or_insert(next))
            }
            _ => Role::Plain,
        };
    }
    hosts
}

/// Whether `text` is a MAC address, other than the blank and the broadcast one.
fn is_device_mac(text: &str) -> bool {
    text.len() == 17
        && text.split(':').all(|byte| byte.len() == 2 && u8::from_str_radix(byte, 16).is_ok())
        && !["00:00:00:00:00:00", "FF:FF:FF:FF:FF:FF"].iter().any(|special| text.eq_ignore_ascii_case(special))
}
