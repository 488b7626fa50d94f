//! Every kind of step, on both data models, checked against the device's own account.

use acs_sim::{DeviceHandle, FleetConfig, Model};
use acsd_cwmp::CpeResponse;
use acsd_testbed::{Acsctl, Node, RawDevice, register, wait_until};
use serde_json::json;
use std::collections::BTreeSet;

/// Checks that the server has exactly the device's names, and its values but for secrets and counters.
pub(crate) async fn assert_tree_is_stored(acsctl: &Acsctl, device: &DeviceHandle) {
    let stored = acsctl.params(&device.id(), "").await;
    assert_eq!(stored.keys().cloned().collect::<BTreeSet<_>>(), device.paths("").into_iter().collect());
    let varies = ["time", "bytes", "packets", "pass", "key"];
    for (path, parameter) in stored.iter().filter(|(path, _)| !path.ends_with('.')) {
        let name = path.rsplit('.').next().unwrap().to_lowercase();
        assert!(parameter["value"].is_string(), "{path} was not read");
        if !varies.iter().any(|word| name.contains(word)) {
            assert_eq!(parameter["value"], json!(device.value(path)), "{path}");
        }
    }
}

async fn every_step(model: Model, ssid: &str, table: &str) {
    let node = Node::start("").await;
    let (acsctl, root) = (node.acsctl(), model.root().to_owned());
    let fleet = register(FleetConfig { models: vec![model], devices: 2, speed: 50, ..node.fleet_config() }).await;
    let (device, id) = (fleet.device(0), fleet.device(0).id());
    let first_result = async |steps: &str| acsctl.task(&id, steps).await["run"]["results"][0].clone();
    let factory_ssid = device.value(ssid);

    let server = format!("{root}Time.NTPServer1");
    let read = first_result(&format!("--get {server}")).await;
    assert_eq!((&read["values"][0]["path"], &read["values"][0]["value"]), (&json!(server), &json!("ntp1.example.com")));
    assert!(read["startTime"].is_string() && read["endTime"].is_string());

    let interval = format!("{root}ManagementServer.PeriodicInformInterval");
    let written = first_result(&format!("--set {interval}=900 --set '{ssid}=<Café & \"bar\">'")).await;
    assert!(written["values"].to_string().contains("xsd:unsignedInt"), "{written}");
    assert_eq!(device.value(&interval).as_deref(), Some("900"));
    assert_eq!(device.value(ssid).as_deref(), Some("<Café & \"bar\">"));

    let misspelt = acsctl.failed_task(&id, &format!("--set {root}Time.NTPSever1=a --reboot")).await;
    assert!(misspelt["run"]["statusMessage"].as_str().unwrap().contains("Time.NTPSever1"), "{misspelt:#}");

    assert_eq!(acsctl.params(&id, &interval).await[&interval]["writableKnown"], false);
    assert_eq!(first_result("--refresh ''").await["rpcCount"], 2);
    assert_tree_is_stored(&acsctl, &device).await;
    let stored = &acsctl.params(&id, &interval).await[&interval];
    assert_eq!((&stored["type"], &stored["writable"]), (&json!("xsd:unsignedInt"), &json!(true)));
    assert!(stored["writableKnown"] == true && stored["readTime"].as_str().unwrap().ends_with('Z'), "{stored}");
    assert_eq!(acsctl.json(&format!("device get {id}")).await["mac"].as_str().unwrap().len(), 17);
    acsctl.task(&fleet.device(1).id(), "--refresh ''").await;
    assert_tree_is_stored(&acsctl, &fleet.device(1)).await;
    assert_eq!(fleet.device(1).ledger().received("GetParameterNames"), 0, "the model's names are reused");

    let steps = format!("--set-notification {ssid}=active --set-access-list {ssid}= --get-attributes {ssid}");
    let attributes = &acsctl.task(&id, &steps).await["run"]["results"][1]["attributes"];
    assert_eq!(*attributes, json!([{"path": ssid, "notification": "ACTIVE", "accessList": {"entities": []}}]));
    device.change_locally(ssid, "by hand").unwrap();
    wait_until("the notification", async || acsctl.value(&id, ssid).await.as_deref() == Some("by hand")).await;

    let row = format!("{table}1.");
    assert_eq!(first_result(&format!("--add-object {table} --set {row}ExternalPort=80")).await["object"], row);
    assert_eq!(acsctl.value(&id, &format!("{row}ExternalPort")).await.as_deref(), Some("80"));
    acsctl.task(&id, &format!("--delete-object {row}")).await;
    assert!(acsctl.params(&id, &row).await.is_empty());
    assert_eq!((device.ledger().objects_added(), device.ledger().objects_deleted()), (vec![&*row], vec![&*row]));

    let has_reported = async |code: &str| json!(acsctl.events(&id).await).to_string().contains(code);
    acsctl.task(&id, "--schedule-inform 5s").await;
    wait_until("the scheduled Inform", async || has_reported("M ScheduleInform").await).await;

    acsctl.task(&id, "--reboot").await;
    assert!(has_reported("M Reboot").await);
    acsctl.task(&id, &format!("--factory-reset --get {ssid}")).await;
    assert_eq!(acsctl.value(&id, ssid).await, factory_ssid);
    assert_eq!((device.ledger().reboots, device.ledger().factory_resets), (1, 1));
    assert_eq!(fleet.progress().last_error, None);
}

#[tokio::test]
async fn every_step_works_on_tr_098() {
    let ssid = "InternetGatewayDevice.LANDevice.1.WLANConfiguration.1.SSID";
    let table = "InternetGatewayDevice.WANDevice.1.WANConnectionDevice.1.WANIPConnection.1.PortMapping.";
    every_step(Model::tr098(), ssid, table).await;
}

#[tokio::test]
async fn every_step_works_on_tr_181() {
    every_step(Model::tr181(), "Device.WiFi.SSID.1.SSID", "Device.NAT.PortMapping.").await;
}

#[tokio::test]
async fn a_task_that_has_expired_or_is_cancelled_is_never_sent() {
    let node = Node::start("").await;
    let (acsctl, mut device) = (node.acsctl(), node.raw_device("1"));
    device.session(&["0 BOOTSTRAP"]).await;
    let expiring = acsctl.queue(&device.id(), "--reboot --ttl 1s").await;
    let cancelled = acsctl.queue(&device.id(), "--factory-reset").await;
    assert_eq!(acsctl.json(&format!("task cancel {cancelled}")).await["state"], "CANCELLED");
    assert_eq!(acsctl.finished(&expiring).await["state"], "EXPIRED");
    device.session(&["2 PERIODIC"]).await;
}

#[tokio::test]
async fn a_version_that_informs_leave_out_is_taken_from_a_read() {
    let node = Node::start("").await;
    let (acsctl, mut device) = (node.acsctl(), node.raw_device("1"));
    let path = "Device.DeviceInfo.SoftwareVersion";
    device.inform.parameters = vec![RawDevice::text("Device.ManagementServer.ParameterKey", "")];
    device.session(&["0 BOOTSTRAP"]).await;
    for version in ["7.1", "7.2"] {
        acsctl.queue(&device.id(), &format!("--get {path}")).await;
        device.begin(&["2 PERIODIC"]).await;
        device.exchange("").await.unwrap();
        assert_eq!(device.answer(CpeResponse::GetParameterValues(vec![RawDevice::text(path, version)])).await, None);
        device.session(&["1 BOOT"]).await;
        assert_eq!(acsctl.count(&format!("software_version = {version}")).await, 1);
    }
}
