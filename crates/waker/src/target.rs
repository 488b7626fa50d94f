//! What is stored about a device that bears on waking it.

use crate::Shared;
use acsd_model::tree::Layers;
use acsd_model::{DataModel, DeviceId, DeviceNumber, Time, WakeLogin, parse_bool};
use acsd_scheduler::Periodic;
use std::net::IpAddr;
use std::time::Duration;

/// A copy, so that the state is not locked while it is unpacked.
pub(crate) struct Target {
    pub(crate) number: DeviceNumber,
    pub(crate) id: DeviceId,
    /// Where it last called from.
    pub(crate) caller: IpAddr,
    pub(crate) last_contact: Time,
    data_model: Option<DataModel>,
    layers: Layers,
}

impl Shared {
    pub(crate) fn target(&self, number: DeviceNumber) -> Result<Target, String> {
        self.view(|view| {
            let row = view.row(number).ok_or("it has been deleted")?;
            Ok(Target {
                number,
                id: row.device.id.clone(),
                caller: row.activity.address,
                last_contact: row.activity.last_contact,
                data_model: row.device.model.data_model,
                layers: view.layers(number).map_err(unreadable)?,
            })
        })
    }

    pub(crate) fn stored_login(&self, device: DeviceNumber) -> Result<WakeLogin, String> {
        self.view(|view| view.wake_login(device)).map_err(unreadable)
    }
}

fn unreadable(cause: impl std::fmt::Display) -> String {
    format!("its record cannot be read: {cause}")
}

impl Target {
    /// A parameter of `ManagementServer.`, unless it is unknown or blank.
    pub(crate) fn setting(&self, name: &str) -> Option<String> {
        let path = [self.data_model?.root(), "ManagementServer.", name].concat();
        let value = self.layers.parameter(&path).ok()??.value?;
        value.text().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
    }

    /// How long to wait for its periodic Inform, if that is near.
    pub(crate) fn calls_soon(&self, now: Time) -> Option<Duration> {
        let seconds: u32 = self.setting("PeriodicInformInterval")?.parse().ok()?;
        // The year 1, and so any time before 1970, leaves the phase to the device.
        let reference = self.setting("PeriodicInformTime").and_then(|time| time.parse::<jiff::Timestamp>().ok());
        let reference = reference.and_then(|time| time.as_millisecond().try_into().ok()).map(Time);
        let periodic = Periodic { interval: Duration::from_secs(seconds.into()), reference };
        let wait = periodic.worth_waiting(self.last_contact, now)?;
        parse_bool(&self.setting("PeriodicInformEnable")?)?.then_some(wait)
    }
}
