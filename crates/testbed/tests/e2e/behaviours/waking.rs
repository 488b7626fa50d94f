//! Connection requests. The waker's own tests have the details.

use super::{SSID, assert_is_managed, attach, quirky};
use acs_sim::{FleetConfig, Login};
use acsd_testbed::{Node, RawDevice, wait_for};

#[tokio::test]
async fn devices_that_answer_oddly_are_woken() {
    let mut node = Node::new("alone", "--connection-request-credentials-file wake");
    node.write("wake", "acs:knock-knock\n");
    node.restart().await;
    let cases = [
        "wake-odd-challenge",
        "wake-same-connection",
        "wake-closes",
        "wake-unterminated",
        "wake-busy=1",
        "wake-informs-first",
    ];
    let wake = |(number, quirks)| {
        let connection_request_login = Login::new("acs", "knock-knock");
        assert_is_managed(&node, FleetConfig { connection_request_login, ..quirky(&node, number, quirks) })
    };
    futures_util::future::join_all((1..).zip(cases).map(wake)).await;
}

#[tokio::test]
async fn a_device_that_cannot_be_woken_keeps_its_task_and_the_operator_is_told() {
    let node = Node::start("--connection-request-timeout 1s").await;
    let acsctl = node.acsctl();
    for (number, quirk) in (1..).zip(["wake-unreachable", "wake-unknown-login", "wake-bad-url"]) {
        let (_fleet, device, id) = attach(quirky(&node, number, quirk)).await;
        let task = acsctl.queue(&id, &format!("--set {SSID}=later")).await;
        let told = wait_for("word that the device is not reachable", async || {
            let task = acsctl.json(&format!("task get {task}")).await;
            task["run"]["statusMessage"].as_str().unwrap().contains("not reachable").then_some(task)
        })
        .await;
        assert_eq!(told["state"], "QUEUED");
        assert!(told["run"]["statusMessage"].as_str().unwrap().contains("next Inform"), "{told}");
        device.inform(&["2 PERIODIC"]).await.unwrap();
        assert_eq!(acsctl.finished(&task).await["state"], "SUCCEEDED", "{quirk}");
    }
}

#[tokio::test]
async fn a_login_that_the_server_has_set_is_the_one_that_it_wakes_with() {
    let node = Node::start("").await;
    let (_fleet, device, id) = attach(quirky(&node, 1, "")).await;
    let login = "Device.ManagementServer.ConnectionRequest";
    node.acsctl().task(&id, &format!("--set {login}Username=own --set {login}Password=own-password")).await;
    node.acsctl().task(&id, "--refresh ''").await;
    node.acsctl().task(&id, &format!("--set {SSID}=woken")).await;
    assert_eq!(device.value(SSID).as_deref(), Some("woken"));
    assert_eq!(device.ledger().connection_requests_refused, 0);
}

#[tokio::test]
async fn a_password_that_reads_back_as_a_hash_does_not_replace_the_written_one() {
    let node = Node::start("").await;
    let (_fleet, device, id) = attach(quirky(&node, 1, "")).await;
    let login = "Device.ManagementServer.ConnectionRequest";
    node.acsctl().task(&id, &format!("--set {login}Username=own --set {login}Password=own-password")).await;

    let [oui, class, serial_number] = id.split('-').collect::<Vec<_>>()[..] else { panic!("{id}") };
    let mut twin = node.raw_device(serial_number);
    (twin.inform.device.oui, twin.inform.device.product_class) = (oui.into(), class.into());
    twin.inform.parameters.push(RawDevice::text(&format!("{login}Password"), "$2a9f8e7d6c5b$"));
    twin.session(&["4 VALUE CHANGE"]).await;
    node.acsctl().task(&id, &format!("--set {SSID}=woken")).await;
    assert_eq!(device.ledger().connection_requests_refused, 0);
}
