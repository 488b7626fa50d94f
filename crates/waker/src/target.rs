//! What is stored about a device that bears on waking it.

use crate::Shared;
use acsd_model::tree::Layers;
use acsd_model::{DataModel, DeviceId, DeviceNumber, Time, Vault, WakeLogin, parse_bool};
use acsd_scheduler::{Periodic, Request};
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
    vault: Vault,
}

impl Shared {
    pub(crate) fn target(&self, number: DeviceNumber) -> Result<Target, String> {
        let vault = Vault::new(self.node.data_key());
        self.view(|view| {
            let row = view.row(number).ok_or("it has been deleted")?;
            Ok(Target {
                number,
                id: row.device.id.clone(),
                caller: row.activity.address,
                last_contact: row.activity.last_contact,
                data_model: row.device.model.data_model,
                layers: view.layers(number).map_err(unreadable)?,
                vault,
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
        // A URL with a password in it is sealed.
        Some(self.vault.reveal(&self.id, &path, &value)?.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// How long to wait for its periodic Inform, if that is near and nobody is waiting.
    pub(crate) fn wait_instead_of(&self, request: Request, now: Time) -> Option<Duration> {
        if request.is_awaited {
            return None;
        }
        let seconds: u32 = self.setting("PeriodicInformInterval")?.parse().ok()?;
        // The year 1, and so any time before 1970, leaves the phase to the device.
        let reference = self.setting("PeriodicInformTime").and_then(|time| time.parse::<jiff::Timestamp>().ok());
        let reference = reference.and_then(|time| time.as_millisecond().try_into().ok()).map(Time);
        let periodic = Periodic { interval: Duration::from_secs(seconds.into()), reference };
        let wait = periodic.worth_waiting(self.last_contact, now)?;
        parse_bool(&self.setting("PeriodicInformEnable")?)?.then_some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use acsd_model::tree::{Node, Packed, Tree};
    use acsd_model::{Value, ValueType};

    /// At second 1295, for a device that last called at 1000.
    fn wait(is_awaited: bool, [enable, interval, time]: [&str; 3]) -> Option<u64> {
        let (mut tree, number, last_contact) = (Tree::default(), DeviceNumber(1), Time::from_seconds(1000));
        for (name, text) in [("Enable", enable), ("Interval", interval), ("Time", time)] {
            let node = Node::read(Some(ValueType::STRING), Value::Text(text.into()), last_contact);
            tree.update(format!("Device.ManagementServer.PeriodicInform{name}"), node);
        }
        let target = Target {
            number,
            id: DeviceId::new("02AC50", "", "1"),
            caller: [192, 0, 2, 1].into(),
            last_contact,
            data_model: Some(DataModel::Tr181),
            layers: Layers { base: Packed { bytes: tree.to_bytes(), ..Packed::default() }, ..Layers::default() },
            vault: Vault::new([0; 32]),
        };
        let request = Request { device: number, is_awaited, is_hurried: false };
        target.wait_instead_of(request, Time::from_seconds(1295)).map(|wait| wait.as_secs())
    }

    #[test]
    fn a_device_that_is_about_to_call_is_asked_only_if_someone_waits() {
        for time in ["", "0001-01-01T00:00:00Z", "soon", "1970-01-01T00:01:40Z"] {
            assert_eq!(wait(false, ["1", " 300 ", time]), Some(7), "{time}");
            assert_eq!(wait(true, ["1", "300", time]), None);
        }
        for settings in [["false", "300", ""], ["", "300", ""], ["1", "-1", ""], ["1", "300", "1970-01-01T00:02:30Z"]] {
            assert_eq!(wait(false, settings), None, "{settings:?}");
        }
    }
}
