//! A device appears, is woken and takes a value, and all of it outlives the process.

use acs_sim::{Calling, Fleet, FleetConfig, Login};
use acsd_testbed::{Node, RawDevice, items, register, wait_until};
use serde_json::json;

const SSID: &str = "InternetGatewayDevice.LANDevice.1.WLANConfiguration.1.SSID";

#[tokio::test]
async fn a_device_takes_a_value_and_all_of_it_survives_kill_9() {
    let mut node = Node::new("alone", "--connection-request-credentials-file wake");
    node.write("wake", "wrong:guess\nacs:knock-knock\n");
    node.restart().await;
    let connection_request_login = Login::new("acs", "knock-knock");
    let fleet = register(FleetConfig { connection_request_login, ..node.fleet_config() }).await;
    let (acsctl, device) = (node.acsctl(), fleet.device(0));
    let id = device.id();

    let listed = acsctl.json("device list").await;
    assert_eq!(listed["devices"][0]["id"], "0AC5E1-Gateway-SIM0000001");
    assert_eq!(acsctl.events(&id).await[0]["eventCodes"], json!(["0 BOOTSTRAP", "1 BOOT"]));

    let task = acsctl.task(&id, &format!("--set {SSID}=Home")).await;
    assert_eq!((&task["state"], &task["counts"]["succeeded"]), (&json!("SUCCEEDED"), &json!(1)));
    assert_eq!(device.ledger().sets(), [(SSID, "Home")]);
    assert_eq!(device.ledger().sessions[1].events, ["6 CONNECTION REQUEST"]);

    let events = acsctl.events(&id).await;
    node.restart().await;
    assert_eq!(acsctl.value(&id, SSID).await.as_deref(), Some("Home"));
    assert_eq!(acsctl.finished(task["id"].as_str().unwrap()).await, task);
    assert_eq!(acsctl.events(&id).await, events);
    assert_eq!(acsctl.count(&format!("{SSID} = Home")).await, 1);

    acsctl.task(&id, &format!("--set {SSID}=Again")).await;
    assert_eq!(device.ledger().sets(), [(SSID, "Home"), (SSID, "Again")]);
}

#[tokio::test]
async fn a_reboot_that_was_sent_before_a_kill_is_not_sent_again() {
    let mut node = Node::start("").await;
    let (acsctl, mut device) = (node.acsctl(), node.raw_device("1"));
    device.session(&["0 BOOTSTRAP"]).await;
    let task = acsctl.queue(&device.id(), "--reboot").await;
    node.restart().await;
    device.connection = None;
    device.begin(&["2 PERIODIC"]).await;
    assert_eq!(device.exchange("").await.unwrap().name(), "Reboot");

    node.restart().await;
    device.connection = None;
    device.session(&["1 BOOT"]).await;
    let state = acsctl.finished(&task).await["state"].clone();
    assert!(state == "SUCCEEDED" || state == "UNKNOWN", "{state}");
}

#[tokio::test]
async fn a_kill_in_a_storm_loses_no_device_that_was_acknowledged() {
    let mut node = Node::start("").await;
    let config = FleetConfig { devices: 2000, concurrency: 32, calling: Calling::Automatic, ..node.fleet_config() };
    let fleet = Fleet::start(config).await.unwrap();
    wait_until("some devices to register", async || fleet.progress().registered >= 100).await;
    node.kill().await;
    fleet.stop().await;

    node.restart().await;
    let listed = node.acsctl().json("device list").await;
    for device in fleet.devices().filter(|device| device.ledger().informs_acknowledged > 0) {
        let id = device.id();
        assert!(items(&listed["devices"]).iter().any(|known| known["id"] == id), "{id} was lost");
    }
}

#[tokio::test]
async fn a_deleted_device_loses_its_tasks_and_comes_back_as_new() {
    let mut node = Node::start("").await;
    let (acsctl, mut device) = (node.acsctl(), node.raw_device("1"));
    let id = device.id();
    device.inform.parameters.push(RawDevice::text("Device.Old", "1"));
    device.session(&["0 BOOTSTRAP"]).await;
    node.raw_device("2").session(&["0 BOOTSTRAP"]).await;
    acsctl.json(&format!("device update {id} --add-tag vip")).await;
    let task = acsctl.queue(&id, "--reboot").await;
    device.begin(&["2 PERIODIC"]).await;

    assert_ne!(acsctl.run(&format!("device delete {id}")).await.code, Some(0));
    assert_eq!(acsctl.count("tags:vip").await, 1);
    assert_eq!(acsctl.run(&format!("device delete {id} --yes")).await.code, Some(0));
    assert_eq!(device.exchange("").await, None);
    node.restart().await;
    assert_eq!(acsctl.run(&format!("device get {id}")).await.code, Some(1));
    assert_eq!(acsctl.finished(&task).await["state"], "CANCELLED");
    assert_eq!(acsctl.count("").await, 1);

    node.raw_device("1").session(&["2 PERIODIC"]).await;
    assert_eq!(acsctl.events(&id).await[0]["informed"]["first"], true);
    assert_eq!((acsctl.count("").await, acsctl.count("tags:vip OR Device.Old = 1").await), (2, 0));
}
