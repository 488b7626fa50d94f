//! Tasks on many devices: their targets, times, limits and recovery.

mod control;
mod recovery;
mod targets;
mod time;

use acs_sim::{Calling, Fleet, FleetConfig};
use acsd_testbed::{Acsctl, Node, items, register};
use serde_json::Value;

const CODE: &str = "InternetGatewayDevice.DeviceInfo.ProvisioningCode";

/// A node with this many gateways.
async fn start(devices: usize, adjust: impl FnOnce(&mut FleetConfig)) -> (Node, Acsctl, Fleet) {
    let node = Node::start("").await;
    let mut config = FleetConfig { devices, ..node.fleet_config() };
    adjust(&mut config);
    let (acsctl, fleet) = (node.acsctl(), register(config).await);
    (node, acsctl, fleet)
}

/// The devices get their work only when the test has them call.
fn unwakeable(config: &mut FleetConfig) {
    (config.quirks, config.calling) = (vec!["wake-bad-url".parse().unwrap()], Calling::Manual);
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}

/// One field of each item of a list.
fn column(list: &Value, pointer: &str) -> Vec<String> {
    items(list).iter().map(|item| text(item.pointer(pointer).unwrap())).collect()
}

async fn create(acsctl: &Acsctl, flags: &str) -> String {
    text(&acsctl.json(&format!("task create --yes {flags}")).await["id"])
}

/// Waits until a task has this at `pointer`, and returns the task.
async fn reaches(acsctl: &Acsctl, task: &str, pointer: &str, wanted: impl Into<Value>) -> Value {
    let wanted = wanted.into();
    let probe = async || {
        Some(acsctl.json(&format!("task get {task}")).await).filter(|task| task.pointer(pointer) == Some(&wanted))
    };
    acsd_testbed::wait_for(&format!("{pointer} of task {task} to be {wanted}"), probe).await
}

async fn assert_refused(acsctl: &Acsctl, line: &str, code: i32, message: &str) {
    let outcome = acsctl.run(line).await;
    assert!(outcome.code == Some(code) && outcome.stderr.contains(message), "acsctl {line}: {outcome:#?}");
}

/// The indexes of the devices that were sent `method`.
fn receivers(fleet: &Fleet, method: &str) -> Vec<usize> {
    fleet
        .devices()
        .enumerate()
        .filter(|(_, device)| device.ledger().received(method) > 0)
        .map(|(index, _)| index)
        .collect()
}
