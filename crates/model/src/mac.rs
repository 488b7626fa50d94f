//! MAC addresses, and which of a device's is its own.

use crate::{Value, path::Pattern, tree::Tree};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// Where devices keep their own MAC, best first: the WAN side, then the first Ethernet port.
const OWN_MACS: [&str; 8] = [
    "InternetGatewayDevice.WANDevice.*.WANEthernetInterfaceConfig.MACAddress",
    "InternetGatewayDevice.WANDevice.*.WANConnectionDevice.*.WANIPConnection.*.MACAddress",
    "InternetGatewayDevice.WANDevice.*.WANConnectionDevice.*.WANPPPConnection.*.MACAddress",
    "InternetGatewayDevice.LANDevice.*.LANEthernetInterfaceConfig.*.MACAddress",
    "InternetGatewayDevice.LANDevice.*.LANHostConfigManagement.MACAddress",
    "Device.Ethernet.Interface.*.MACAddress",
    "Device.Ethernet.Link.*.MACAddress",
    "Device.LAN.MACAddress",
];

/// A 48-bit MAC address. It prints as `02:AC:50:00:00:01`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Mac(pub [u8; 6]);

/// How a device's MAC was learnt, least trusted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MacSource {
    /// Its serial number is one.
    SerialNumber,
    /// It was read from the device.
    Device,
    /// An operator recorded it.
    Operator,
}

/// Text that is no MAC address.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a MAC address has twelve hexadecimal digits, as in 02:AC:50:00:00:01")]
pub struct MacError;

impl Mac {
    /// The MAC that a serial number spells. Twelve decimal digits are just a number, unless they start with the OUI.
    pub fn from_serial_number(oui: &str, serial_number: &str) -> Option<Self> {
        let is_number = serial_number.bytes().all(|byte| byte.is_ascii_digit()) && !serial_number.starts_with(oui);
        serial_number.parse().ok().filter(|mac: &Self| !is_number && mac.names_one_interface())
    }

    /// The device's own MAC, if the tree has one.
    pub fn from_tree(tree: &Tree) -> Option<Self> {
        let mut candidates: Vec<(Pattern, Self)> = Vec::new();
        for (path, node) in tree.under("").filter(|(path, _)| path.ends_with(".MACAddress")) {
            if let Some(Value::Text(text)) = node.value()
                && let Some(mac) = text.parse().ok().filter(Self::names_one_interface)
            {
                candidates.push((Pattern::of(path), mac));
            }
        }
        let ranked = candidates.into_iter().filter_map(|(pattern, mac)| {
            let rank = OWN_MACS.iter().position(|own| *own == pattern.name)?;
            Some((rank, !is_upstream(tree, &pattern), pattern.instances, mac))
        });
        ranked.min().map(|(.., mac)| mac)
    }

    fn names_one_interface(&self) -> bool {
        self.0 != [0; 6] && self.0[0] & 1 == 0
    }
}

/// TR-181 has no WAN object: an Ethernet port says that it faces the network.
fn is_upstream(tree: &Tree, mac: &Pattern) -> bool {
    let flag = mac.path().replace(".MACAddress", ".Upstream");
    tree.text(&flag).and_then(crate::parse_bool) == Some(true)
}

impl FromStr for Mac {
    type Err = MacError;

    fn from_str(text: &str) -> Result<Self, MacError> {
        let (mut bytes, mut digits) = ([0; 6], 0);
        for character in text.chars().filter(|character| !matches!(character, ':' | '-' | '.' | ' ')) {
            let byte = bytes.get_mut(digits / 2).ok_or(MacError)?;
            *byte = *byte << 4 | character.to_digit(16).ok_or(MacError)? as u8;
            digits += 1;
        }
        if digits == 12 { Ok(Self(bytes)) } else { Err(MacError) }
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, g] = self.0;
        write!(f, "{a:02X}:{b:02X}:{c:02X}:{d:02X}:{e:02X}:{g:02X}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::tests::tree_of;

    #[test]
    fn every_usual_spelling_parses() {
        for text in ["02:ac:50:00:00:1F", "02-AC-50-00-00-1f", "02ac.5000.001f", " 02AC5000001F "] {
            assert_eq!(text.parse::<Mac>().unwrap().to_string(), "02:AC:50:00:00:1F");
        }
        for text in ["", "02AC5000001", "02AC5000001F0", "02AC5000001G"] {
            assert_eq!(text.parse::<Mac>(), Err(MacError));
        }
    }

    #[test]
    fn a_decimal_serial_number_is_no_mac() {
        assert_eq!(Mac::from_serial_number("02AC50", "202612310001"), None);
        assert!(Mac::from_serial_number("001122", "001122334455").is_some());
        assert!(Mac::from_serial_number("001122", "02AC5000001F").is_some());
    }

    #[test]
    fn the_upstream_port_wins_and_hosts_never_do() {
        let tree = tree_of(&[
            ("Device.Ethernet.Interface.1.MACAddress", "00:00:00:00:00:00"),
            ("Device.Ethernet.Interface.2.MACAddress", "02:00:00:00:00:02"),
            ("Device.Ethernet.Interface.10.MACAddress", "02:00:00:00:00:10"),
            ("Device.Ethernet.Interface.10.Upstream", "1"),
        ]);
        assert_eq!(Mac::from_tree(&tree), "02:00:00:00:00:10".parse().ok());
        let hosts = tree_of(&[("InternetGatewayDevice.LANDevice.1.Hosts.Host.1.MACAddress", "02:00:00:00:00:01")]);
        assert_eq!(Mac::from_tree(&hosts), None);
    }
}
