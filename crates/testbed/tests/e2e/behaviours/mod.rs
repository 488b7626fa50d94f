//! What real devices do wrong, or merely oddly, and how the server copes.

mod http;
mod login;
mod reading;
mod waking;
mod writing;

use acs_sim::{DeviceHandle, Fleet, FleetConfig, Model, RpcRecord};
use acsd_testbed::{Node, register};

const SSID: &str = "Device.WiFi.SSID.1.SSID";
const LOGIN: &str = "Device.ManagementServer.Username";

/// A TR-181 device with `quirks` and a fast clock. Each `number` has its own firmware, so what the server learns
/// about one case's model does not touch another's.
fn quirky(node: &Node, number: u32, quirks: &str) -> FleetConfig {
    let model = Model::tr181().with_value("Device.DeviceInfo.SoftwareVersion", format!("{number}.0")).unwrap();
    let quirks = quirks.split_terminator(',').map(|quirk| quirk.parse().unwrap()).collect();
    FleetConfig { first_number: number, models: vec![model], quirks, speed: 50, ..node.fleet_config() }
}

/// Registers a device, which runs until the fleet is dropped.
async fn attach(config: FleetConfig) -> (Fleet, DeviceHandle, String) {
    let fleet = register(config).await;
    let device = fleet.device(0);
    let id = device.id();
    (fleet, device, id)
}

/// Every request that a device has had, in order.
fn requests(device: &DeviceHandle) -> Vec<RpcRecord> {
    device.ledger().sessions.into_iter().flat_map(|session| session.rpcs).collect()
}

/// Checks that a device is woken and takes a value, without one failed session.
async fn assert_is_managed(node: &Node, config: FleetConfig) {
    let quirks = config.quirks.clone();
    let (fleet, device, id) = attach(config).await;
    node.acsctl().task(&id, &format!("--set {SSID}=managed")).await;
    fleet.stop().await;
    assert_eq!(device.ledger().sets(), [(SSID, "managed")], "{quirks:?}");
    assert_eq!(fleet.progress().last_error, None, "{quirks:?}");
}
