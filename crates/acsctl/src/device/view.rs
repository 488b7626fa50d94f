//! Devices, parameters and refused logins as text.

use crate::output::{Row, age, or_dash, properties, time};
use acsd_proto::v1::{Device, Parameter, RefusedLogin};

pub(super) fn describe(device: &Device) -> String {
    properties([
        ("id", device.id.clone()),
        ("manufacturer", device.manufacturer.clone()),
        ("oui", device.oui.clone()),
        ("product class", device.product_class.clone()),
        ("serial number", device.serial_number.clone()),
        ("hardware version", device.hardware_version.clone()),
        ("software version", device.software_version.clone()),
        ("root", device.root.clone()),
        ("mac", device.mac.clone()),
        ("address", device.address.clone()),
        ("tags", device.tags.join(", ")),
        ("first contact", time(device.first_contact)),
        ("last contact", time(device.last_contact)),
        ("last boot", time(device.last_boot)),
        ("partition", device.partition.to_string()),
    ])
}

impl Row for Device {
    const KEY: &str = "devices";
    const HEADINGS: &[&str] = &["ID", "SOFTWARE", "ADDRESS", "LAST CONTACT", "TAGS"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.clone(),
            or_dash(&self.software_version),
            or_dash(&self.address),
            age(self.last_contact),
            self.tags.join(","),
        ]
    }
}

impl Row for Parameter {
    const KEY: &str = "parameters";
    const HEADINGS: &[&str] = &["PATH", "TYPE", "ACCESS", "READ", "VALUE"];

    fn cells(&self) -> Vec<String> {
        let value = match self.value.as_deref() {
            None if self.path.ends_with('.') => "",
            None => "(not read)",
            Some("") => "\"\"",
            Some(value) => value,
        };
        let access = match (self.writable_known, self.writable) {
            (false, _) => "-",
            (true, false) => "r",
            (true, true) => "rw",
        };
        vec![
            self.path.clone(),
            or_dash(self.r#type.trim_start_matches("xsd:")),
            access.into(),
            age(self.read_time),
            value.into(),
        ]
    }
}

impl Row for RefusedLogin {
    const KEY: &str = "refusedLogins";
    const HEADINGS: &[&str] = &["ADDRESS", "DEVICE", "USER", "ATTEMPTS", "LAST", "REASON"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.address.clone(),
            or_dash(&self.device),
            or_dash(&self.username),
            self.attempts.to_string(),
            age(self.last_time),
            self.reason.clone(),
        ]
    }
}
