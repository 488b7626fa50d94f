//! Reading from devices that cannot bear it.

use super::{SSID, attach, quirky, requests};
use crate::steps::assert_tree_is_stored;
use acs_sim::FleetConfig;
use acsd_testbed::{Node, items, wait_until};
use serde_json::json;
use std::collections::BTreeSet;

#[tokio::test]
async fn a_whole_tree_is_read_from_a_device_that_cannot_give_it_at_once() {
    let node = Node::start("").await;
    let acsctl = node.acsctl();
    for (number, quirk) in (1..).zip(["no-empty-path", "reboot-on-full-read", "read-limit=20", "silent-read-limit=20"])
    {
        // A device that has gone silent calls again when its own wait ends.
        let timeout = std::time::Duration::from_secs(3);
        let (fleet, first, id) = attach(FleetConfig { devices: 2, timeout, ..quirky(&node, number * 10, quirk) }).await;
        acsctl.task(&id, "--refresh ''").await;
        assert_tree_is_stored(&acsctl, &first).await;

        let second = fleet.device(1);
        acsctl.task(&second.id(), "--refresh ''").await;
        assert_tree_is_stored(&acsctl, &second).await;
        let ledger = second.ledger();
        assert_eq!((ledger.power_cycles, ledger.failed_sessions), (0, 0), "{quirk}: the model's next device is spared");
    }
}

#[tokio::test]
async fn discovery_ends_even_if_the_device_lists_nothing_or_has_no_end() {
    let node = Node::start("").await;
    let acsctl = node.acsctl();
    for (number, quirks) in [(1, "no-names"), (2, "endless-tree,reboot-on-full-read")] {
        let (_fleet, device, id) = attach(quirky(&node, number, quirks)).await;
        let task = acsctl.finished(&acsctl.queue(&id, "--refresh ''").await).await;
        assert!(task["run"]["endTime"].is_string(), "{task:#}");
        assert_eq!(acsctl.value(&id, SSID).await, device.value(SSID), "{quirks}");
        let below_root: Vec<_> = requests(&device)
            .into_iter()
            .filter(|request| request.method == "GetParameterNames" && request.paths != ["Device."])
            .map(|request| request.paths)
            .collect();
        assert_eq!(below_root.iter().collect::<BTreeSet<_>>().len(), below_root.len(), "a path was asked for twice");
    }
}

#[tokio::test]
async fn one_bad_path_does_not_lose_the_other_values() {
    let node = Node::start("").await;
    let acsctl = node.acsctl();
    let (_fleet, device, id) = attach(quirky(&node, 1, "poisoned")).await;
    let task =
        acsctl.failed_task(&id, &format!("--get {SSID} --get Device.Tiem.Enable --get Device.DeviceInfo.")).await;
    let faults = items(&task["run"]["fault"]["parameters"]).iter();
    let faults: BTreeSet<_> = faults.map(|fault| (fault["path"].as_str().unwrap(), fault["code"].as_u64())).collect();
    assert_eq!(faults, [("Device.DeviceInfo.DeviceLog", Some(9002)), ("Device.Tiem.Enable", Some(9005))].into());
    assert_eq!(acsctl.value(&id, SSID).await, device.value(SSID));
    assert_eq!(acsctl.value(&id, "Device.DeviceInfo.MemoryStatus.Total").await.as_deref(), Some("262144"));

    let before = requests(&device).len();
    acsctl.failed_task(&id, "--get Device.DeviceInfo.").await;
    let refused: Vec<_> = requests(&device).into_iter().skip(before).filter(|rpc| rpc.fault.is_some()).collect();
    assert!(refused.iter().all(|rpc| rpc.paths == ["Device.DeviceInfo.DeviceLog"]), "{refused:?}");
}

#[tokio::test]
async fn rows_are_read_afresh_after_a_boot_and_the_tree_is_dropped_on_bootstrap() {
    let node = Node::start("").await;
    let acsctl = node.acsctl();
    let (_fleet, device, id) = attach(quirky(&node, 4, "renumbers-on-reboot")).await;
    acsctl.task(&id, "--refresh ''").await;
    let before = device.paths("Device.Hosts.");
    acsctl.task(&id, "--reboot --get Device.Hosts.").await;
    assert_ne!(device.paths("Device.Hosts."), before);
    assert_tree_is_stored(&acsctl, &device).await;

    wait_until("a session with BOOTSTRAP", async || device.inform(&["0 BOOTSTRAP"]).await.is_ok()).await;
    assert_eq!(json!(acsctl.params(&id, "Device.Hosts.").await), json!({}));
    assert_eq!(acsctl.value(&id, "Device.DeviceInfo.SoftwareVersion").await.as_deref(), Some("4.0"));
}

#[tokio::test]
async fn each_firmware_keeps_its_own_types() {
    let node = Node::start("").await;
    let kinds = [(1, "xsd:int"), (2, "xsd:string")];
    for (number, kind) in kinds {
        let rows = [
            "path,kind,writable,type,value".into(),
            format!("Device.DeviceInfo.SoftwareVersion,param,false,xsd:string,{number}"),
            format!("Device.X_Vendor.Power,param,true,{kind},-1"),
        ];
        let models = vec![acs_sim::Model::from_csv(&rows.join("\n")).unwrap()];
        let (_fleet, _, id) = attach(FleetConfig { models, ..quirky(&node, number, "") }).await;
        let task = node.acsctl().task(&id, "--set Device.X_Vendor.Power=-7 --refresh ''").await;
        assert_eq!(task["run"]["results"][0]["values"][0]["type"], kind);
    }
    assert_eq!(node.acsctl().count("Device.X_Vendor.Power < -5").await, 2);
}
