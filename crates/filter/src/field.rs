//! The names that can stand on the left of a comparison.

use crate::error::{Mistake, quote};

/// A field that holds text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextField {
    /// `id`
    Id,
    /// `oui`
    Oui,
    /// `product_class`
    ProductClass,
    /// `serial_number`
    SerialNumber,
    /// `manufacturer`
    Manufacturer,
    /// `hardware_version`
    HardwareVersion,
    /// `software_version`
    SoftwareVersion,
}

/// A field that holds a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeField {
    /// `first_contact`
    FirstContact,
    /// `last_contact`
    LastContact,
    /// `last_boot`
    LastBoot,
}

#[derive(Clone, Copy)]
pub(crate) enum Field {
    Text(TextField),
    Time(TimeField),
    Mac,
    Address,
    Tags,
}

const FIELDS: [(&str, Field); 13] = [
    ("id", Field::Text(TextField::Id)),
    ("oui", Field::Text(TextField::Oui)),
    ("product_class", Field::Text(TextField::ProductClass)),
    ("serial_number", Field::Text(TextField::SerialNumber)),
    ("manufacturer", Field::Text(TextField::Manufacturer)),
    ("hardware_version", Field::Text(TextField::HardwareVersion)),
    ("software_version", Field::Text(TextField::SoftwareVersion)),
    ("mac", Field::Mac),
    ("address", Field::Address),
    ("tags", Field::Tags),
    ("first_contact", Field::Time(TimeField::FirstContact)),
    ("last_contact", Field::Time(TimeField::LastContact)),
    ("last_boot", Field::Time(TimeField::LastBoot)),
];

impl Field {
    pub(crate) fn named(name: &str, offset: usize) -> Result<Self, Mistake> {
        if let Some((_, field)) = FIELDS.iter().find(|(known, _)| *known == name) {
            return Ok(*field);
        }
        let names = FIELDS.map(|(known, _)| known);
        let lowercase = name.to_lowercase();
        let scored = names.iter().map(|known| (strsim::jaro_winkler(known, &lowercase), known));
        let remedy = match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((similarity, nearest)) if similarity > 0.8 => format!("did you mean `{nearest}`?"),
            _ => format!("use a full parameter path, or one of: {}", names.join(", ")),
        };
        Err(Mistake::new(offset, format!("unknown field {}", quote(name)), remedy))
    }
}

/// Checks that `path`, found at `offset`, could name parameters.
pub(crate) fn check_path(path: &str, mut offset: usize) -> Result<(), Mistake> {
    if path.ends_with('.') {
        let remedy = "name a parameter in it, as in Device.DeviceInfo.UpTime";
        return Err(Mistake::new(offset + path.len() - 1, format!("{} is an object", quote(path)), remedy));
    }
    for segment in path.split('.') {
        if segment.is_empty() {
            return Err(Mistake::new(offset, "a name is missing in the path", "remove the extra dot"));
        }
        if segment != "*" && segment.contains(['*', '{', '}', '[', ']']) {
            let remedy = "write an instance number, or `*` alone for any instance, as in Device.WiFi.SSID.*.SSID";
            return Err(Mistake::new(offset, format!("{} cannot be part of a path", quote(segment)), remedy));
        }
        offset += segment.len() + 1;
    }
    Ok(())
}
