//! Writing to devices that refuse, alter, defer or forget.

use super::{LOGIN, SSID, assert_is_managed, attach, quirky, requests};
use acs_sim::FleetConfig;
use acsd_testbed::{Node, USER, items, wait_for};
use serde_json::json;

#[tokio::test]
async fn values_are_spelt_as_every_device_takes_them() {
    let node = Node::start("").await;
    let (_fleet, device, id) = attach(quirky(&node, 1, "strict-values,strict-xml")).await;
    let (flag, time) = ("Device.Time.Enable", "Device.ManagementServer.PeriodicInformTime");
    node.acsctl().task(&id, &format!("--set {flag}=false --set {time}=2030-01-02T03:04:05.678Z")).await;
    let spellings = [device.value(flag).unwrap(), device.value(time).unwrap()];
    assert!(matches!(&*spellings[0], "0" | "false") && spellings[1] == "2030-01-02T03:04:05Z", "{spellings:?}");
    assert_eq!(node.acsctl().count(&format!("{flag} = false")).await, 1);
}

#[tokio::test]
async fn a_value_that_reads_back_empty_or_altered_is_written_once() {
    let node = Node::start("").await;
    let (acsctl, password) = (node.acsctl(), "Device.PPP.Interface.1.Password");
    let (_fleet, device, id) = attach(quirky(&node, 1, "alters-values")).await;
    acsctl.task(&id, &format!("--set {SSID}=LOUD --set {password}=Secret-1 --refresh ''")).await;
    device.inform(&["2 PERIODIC"]).await.unwrap();
    assert_eq!(device.ledger().received("SetParameterValues"), 1);
    assert_eq!(acsctl.value(&id, SSID).await.as_deref(), Some("loud"));
    assert_eq!(device.value(password).as_deref(), Some("Secret-1"));
}

#[tokio::test]
async fn a_refused_value_is_named_and_does_not_undo_the_login() {
    let node = Node::start("").await;
    let (acsctl, channel) = (node.acsctl(), "Device.WiFi.Radio.1.Channel");
    let (_fleet, device, id) = attach(quirky(&node, 1, "accepts-duplicates")).await;
    let task = acsctl.failed_task(&id, &format!("--set {SSID}=lost --set {channel}=six --set {LOGIN}={USER}")).await;
    let fault = &task["run"]["fault"];
    assert_eq!((&fault["code"], &fault["parameters"][0]["path"]), (&json!(9003), &json!(channel)));
    assert_eq!(device.ledger().sets(), [(LOGIN, USER)]);
    assert_eq!(acsctl.value(&id, SSID).await, device.value(SSID));

    acsctl.task(&id, &format!("--set {SSID}=first --set {SSID}=last")).await;
    assert_eq!(requests(&device).last().unwrap().paths, [SSID]);
    assert_eq!(device.value(SSID).as_deref(), Some("last"));
}

#[tokio::test]
async fn a_deferred_write_succeeds_is_not_sent_again_and_is_verified() {
    let node = Node::start("").await;
    let acsctl = node.acsctl();
    let (_fleet, device, id) = attach(quirky(&node, 1, "deferred-set")).await;
    let task = acsctl.task(&id, &format!("--set {SSID}=soon")).await;
    assert_eq!(task["run"]["results"][0]["deferred"], true);
    let check = wait_for("the write to be verified", async || {
        device.inform(&["2 PERIODIC"]).await.unwrap();
        let listed = acsctl.json(&format!("task list --device {id} --state succeeded")).await;
        items(&listed["tasks"]).iter().find(|other| other["follows"] == task["id"]).cloned()
    })
    .await;
    assert_eq!(check["steps"][0]["verify"]["values"][0]["value"], "soon");
    assert_eq!(device.ledger().received("SetParameterValues"), 1);
}

#[tokio::test]
async fn neither_writability_nor_the_parameter_key_is_relied_on() {
    let node = Node::start("").await;
    let acsctl = node.acsctl();
    let (_fleet, _, id) = attach(quirky(&node, 1, "false-read-only")).await;
    acsctl.task(&id, "--refresh Device.WiFi.").await;
    assert_eq!(acsctl.params(&id, SSID).await[SSID]["writable"], false);
    acsctl.task(&id, &format!("--set {SSID}=anyway")).await;
    assert_is_managed(&node, quirky(&node, 2, "no-parameter-key")).await;

    let (_fleet, device, id) = attach(quirky(&node, 3, "no-parameter-key,drops-reply=SetParameterValues")).await;
    acsctl.task(&id, &format!("--set {SSID}=twice")).await;
    assert_eq!(device.value(SSID).as_deref(), Some("twice"));
}

#[tokio::test]
async fn a_device_that_refuses_or_forgets_settings_is_not_said_to_have_them() {
    let node = Node::start("").await;
    let acsctl = node.acsctl();
    let (_fleet, device, id) = attach(FleetConfig { speed: 1, ..quirky(&node, 1, "refuses-after-boot=600") }).await;
    assert_eq!(acsctl.failed_task(&id, &format!("--set {SSID}=early")).await["run"]["fault"]["code"], 9002);
    assert_eq!(requests(&device).iter().filter(|request| request.fault.is_some()).count(), 1);
    assert_eq!(acsctl.value(&id, SSID).await, device.value(SSID));

    let (_fleet, device, id) = attach(quirky(&node, 2, "forgets-on-reboot")).await;
    acsctl.task(&id, &format!("--set {SSID}=forgotten --reboot --get {SSID}")).await;
    assert_eq!(acsctl.value(&id, SSID).await, device.value(SSID));
    assert_eq!(acsctl.count(&format!("{SSID} = forgotten")).await, 0);
}

#[tokio::test]
async fn a_lost_reply_never_repeats_a_reboot_or_a_new_object() {
    let node = Node::start("").await;
    let (acsctl, add) = (node.acsctl(), "--add-object Device.NAT.PortMapping.");
    let cases = [
        ("drops-reply=Reboot", "--reboot", "SUCCEEDED", (1, 0)),
        ("drops-reply=AddObject", add, "SUCCEEDED", (0, 1)),
        ("drops-reply=AddObject,no-parameter-key", add, "UNKNOWN", (0, 1)),
    ];
    for (number, (quirks, step, state, done)) in (1..).zip(cases) {
        let (_fleet, device, id) = attach(quirky(&node, number, quirks)).await;
        let task = acsctl.finished(&acsctl.queue(&id, step).await).await;
        assert_eq!(task["state"], state, "{quirks}: {task:#}");
        assert_eq!((device.ledger().reboots, device.ledger().objects_added().len()), done, "{quirks}");
    }
}
