//! A device as a filter sees it.

use crate::column::Column;
use acsd_filter::{Subject, TextField, TimeField};
use acsd_state::Row;
use std::{net::IpAddr, sync::Arc};

pub(crate) struct Candidate<'a> {
    pub(crate) row: Row<'a>,
    /// One for each of the filter's paths.
    pub(crate) columns: &'a [Arc<Column>],
}

impl Subject for Candidate<'_> {
    fn text(&self, field: TextField) -> Option<&str> {
        let device = self.row.device;
        match field {
            TextField::Id => Some(device.id.as_str()),
            TextField::Oui => Some(&device.model.oui),
            TextField::ProductClass => Some(&device.model.product_class),
            TextField::SerialNumber => Some(&device.serial_number),
            TextField::Manufacturer => Some(&device.model.manufacturer),
            TextField::HardwareVersion => reported(&device.model.hardware_version),
            TextField::SoftwareVersion => reported(&device.model.software_version),
        }
    }

    fn time(&self, field: TimeField) -> Option<u64> {
        match field {
            TimeField::FirstContact => Some(self.row.device.first_contact.0),
            TimeField::LastContact => Some(self.row.activity.last_contact.0),
            TimeField::LastBoot => self.row.activity.last_boot.map(|time| time.0),
        }
    }

    fn mac(&self) -> Option<[u8; 6]> {
        self.row.device.mac.map(|(mac, _)| mac.0)
    }

    fn address(&self) -> Option<IpAddr> {
        Some(self.row.activity.address)
    }

    fn any_tag(&self, test: impl FnMut(&str) -> bool) -> bool {
        self.row.device.tags.iter().map(String::as_str).any(test)
    }

    fn any_value(&self, path: usize, test: impl FnMut(&str) -> bool) -> bool {
        self.columns[path].values(self.row.number).any(test)
    }
}

fn reported(version: &str) -> Option<&str> {
    (!version.is_empty()).then_some(version)
}
