//! How devices log in.

use super::{assert_is_managed, attach, quirky};
use acs_sim::{Calling, Fleet, FleetConfig};
use acsd_testbed::{Node, USER, items, wait_for, wait_until};
use serde_json::Value;

async fn refusal(node: &Node, device: &str) -> Value {
    wait_for("the device to be listed as refused", async || {
        let listed = node.acsctl().json("device refused").await;
        items(&listed["refusedLogins"]).iter().find(|refused| refused["device"] == device).cloned()
    })
    .await
}

#[tokio::test]
async fn devices_that_log_in_oddly_are_managed() {
    let (digest, basic) = tokio::join!(Node::start(""), Node::start("--auth-scheme basic"));
    for (number, quirks) in (1..).zip(["login-on-new-connection", "basic-unasked", "malformed-authorization"]) {
        assert_is_managed(&digest, quirky(&digest, number, quirks)).await;
        assert_is_managed(&basic, quirky(&basic, number, quirks)).await;
    }
    assert_is_managed(&digest, quirky(&digest, 9, "no-basic")).await;

    let silent = Fleet::start(FleetConfig { calling: Calling::Manual, ..quirky(&basic, 9, "no-basic") }).await.unwrap();
    silent.device(0).inform(&[]).await.unwrap_err();
    assert_eq!(refusal(&basic, &silent.device(0).id()).await["address"], "127.0.0.1");
}

#[tokio::test]
async fn a_wrong_login_stores_nothing_and_is_shown_to_the_operator() {
    let node = Node::start("").await;
    let mut device = node.raw_device("1");
    let inform = device.inform_xml(&["0 BOOTSTRAP"]);
    device.login = None;
    for header in ["", "Digest", "Digest username=\"", "Digest username=\"é\", nonce=", "Basic !", "Basic Og==", "A b"]
    {
        let headers = format!("Authorization: {header}\r\nContent-Length: {}\r\n", inform.len());
        let reply = device.post_with(&headers, &inform).await;
        assert_eq!(reply.status, 401, "{header}");
        assert!(reply.header("www-authenticate").unwrap().starts_with("Digest "));
    }
    let mut guesser = node.raw_device("2");
    guesser.login = Some((USER.into(), "a guess".into()));
    assert_eq!(guesser.post(guesser.inform_xml(&["0 BOOTSTRAP"])).await.status, 401);
    assert_eq!(refusal(&node, &guesser.id()).await["username"], USER);
    assert_eq!(node.acsctl().count("").await, 0);
}

#[tokio::test]
async fn a_device_that_a_reset_leaves_without_a_login_is_shown_as_refused() {
    let node = Node::start("").await;
    let (_fleet, device, id) = attach(quirky(&node, 1, "reset-loses-login")).await;
    let task = node.acsctl().queue(&id, "--factory-reset").await;
    wait_until("the reset", async || device.ledger().factory_resets == 1).await;
    refusal(&node, &id).await;
    assert_eq!(node.acsctl().json(&format!("task get {task}")).await["state"], "RUNNING");
}
