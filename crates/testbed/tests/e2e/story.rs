//! A device appears, is woken and takes a value, and all of it outlives the process.

use acs_sim::{FleetConfig, Login};
use acsd_testbed::{Node, register};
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
