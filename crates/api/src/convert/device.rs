//! Devices and their parameters as messages.

use super::{Secrets, timestamp};
use acsd_model::tree::Node;
use acsd_model::{Activity, Device, DeviceId, Time, path};
use acsd_proto::v1;

pub(crate) fn device(device: &Device, activity: &Activity) -> v1::Device {
    let model = &device.model;
    v1::Device {
        id: device.id.to_string(),
        oui: model.oui.clone(),
        product_class: model.product_class.clone(),
        serial_number: device.serial_number.to_string(),
        manufacturer: model.manufacturer.clone(),
        hardware_version: model.hardware_version.clone(),
        software_version: model.software_version.clone(),
        mac: device.mac.map(|(mac, _)| mac.to_string()).unwrap_or_default(),
        address: activity.address.to_canonical().to_string(),
        tags: device.tags.clone(),
        first_contact: Some(timestamp(device.first_contact)),
        last_contact: Some(timestamp(activity.last_contact)),
        last_boot: activity.last_boot.map(timestamp),
        partition: device.partition().into(),
        root: model.data_model.map(|data_model| data_model.root().into()).unwrap_or_default(),
    }
}

pub(crate) fn parameter(
    device: &DeviceId,
    last_contact: Time,
    path: &str,
    node: &Node,
    secrets: Secrets<'_>,
) -> v1::Parameter {
    let (value, masked) = node.value().map(|value| secrets.show(device, path, value)).unzip();
    let kind = node.kind.map(|kind| kind.to_string()).unwrap_or_default();
    v1::Parameter {
        path: path.into(),
        value,
        r#type: if path::is_object(path) { "object".into() } else { kind },
        writable: node.writable.unwrap_or_default(),
        writable_known: node.writable.is_some(),
        read_time: node.read_at(last_contact).map(timestamp),
        masked: masked.unwrap_or_default(),
    }
}
