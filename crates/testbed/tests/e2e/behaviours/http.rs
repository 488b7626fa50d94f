//! HTTP, cookies and the ends of a session.

use super::{SSID, assert_is_managed, quirky};
use acs_sim::{CwmpVersion, FleetConfig};
use acsd_cwmp::{AcsRequest, CpeResponse, Namespace, Status};
use acsd_testbed::{Connection, Node, RawDevice};

const SET: &str = "--set Device.A:string=b";
const DONE: CpeResponse = CpeResponse::SetParameterValues(Status::Applied);

/// A known device for which a task waits, and that task.
async fn with_work(node: &Node, serial_number: &str) -> (RawDevice, String) {
    let mut device = node.raw_device(serial_number);
    device.session(&["0 BOOTSTRAP"]).await;
    let task = node.acsctl().queue(&device.id(), SET).await;
    (device, task)
}

async fn finish(node: &Node, device: &mut RawDevice, task: &str) {
    assert!(matches!(device.exchange("").await, Some(AcsRequest::SetParameterValues { .. })));
    assert_eq!(device.answer(DONE).await, None);
    assert_eq!(node.acsctl().finished(task).await["state"], "SUCCEEDED");
}

#[tokio::test]
async fn devices_with_odd_http_are_managed() {
    let node = Node::start("").await;
    let cases = [
        "no-cookies",
        "cookie-needs-path,connection-per-request",
        "odd-cookies,connection-per-request",
        "stale-cookie",
        "connection-per-request",
        "expect-continue",
        "chunked",
        "no-chunked-replies",
        "gzip",
        "deflate",
        "wrong-content-type",
        "empty-post-first",
        "extra-empty-post",
        "no-cookies,expect-continue,chunked,gzip,wrong-content-type,empty-post-first,extra-empty-post",
    ];
    for (number, quirks) in (1..).zip(cases) {
        assert_is_managed(&node, quirky(&node, number, quirks)).await;
    }
    assert_eq!(node.acsctl().count(&format!("{SSID} = managed")).await, cases.len() as u64);
}

#[tokio::test]
async fn each_version_is_answered_in_its_own_namespace_and_on_any_path() {
    use CwmpVersion::*;
    let node = Node::start("").await;
    for (number, cwmp_version) in (1..).zip([V1_0, V1_1, V1_2, V1_3, V1_4]) {
        let acs_urls = vec![format!("{}tr069/v{number}?a=b,c", node.cwmp_url())];
        assert_is_managed(&node, FleetConfig { cwmp_version, acs_urls, ..quirky(&node, number, "strict-xml") }).await;
    }
    let mut device = node.raw_device("1");
    (device.header.namespace, device.header.id) = (Namespace(4), Some("a<b".into()));
    let reply = device.post(device.inform_xml(&["1 BOOT"])).await;
    assert!(reply.body.starts_with("<?xml "));
    assert_eq!(reply.envelope().unwrap().header, device.header);
}

#[tokio::test]
async fn a_session_is_found_by_its_cookie_then_its_connection_and_never_by_address() {
    let node = Node::start("--open-access").await;
    let (mut first, first_task) = with_work(&node, "1").await;
    let (mut second, second_task) = with_work(&node, "2").await;

    first.begin(&["2 PERIODIC"]).await;
    second.connection = first.connection.take();
    let reply = second.post(second.inform_xml(&["2 PERIODIC"])).await;
    let (cookie, attributes) = reply.header("set-cookie").unwrap().split_once(';').unwrap();
    assert!(cookie.len() <= 100 && cookie.chars().all(|c| c.is_ascii_alphanumeric() || c == '='), "{cookie}");
    assert!(attributes.contains("Path=/"), "{attributes}");

    assert_eq!(node.raw_device("stranger").post("").await.status, 204);
    first.connection = second.connection.take();
    finish(&node, &mut first, &first_task).await;
    finish(&node, &mut second, &second_task).await;
}

#[tokio::test]
async fn a_connection_from_a_proxy_identifies_no_device() {
    let node = Node::start("--open-access --proxies 127.0.0.1").await;
    let (mut device, task) = with_work(&node, "1").await;
    device.begin(&["2 PERIODIC"]).await;
    let cookie = device.cookie.take();
    assert_eq!(device.exchange("").await, None);
    device.cookie = cookie;
    finish(&node, &mut device, &task).await;
}

#[tokio::test]
async fn a_new_inform_replaces_the_open_session() {
    let node = Node::start("").await;
    let (mut device, task) = with_work(&node, "1").await;
    device.begin(&["2 PERIODIC"]).await;
    let mut left_behind = node.raw_device("1");
    (left_behind.connection, left_behind.cookie) = (device.connection.take(), device.cookie.clone());
    device.begin(&["2 PERIODIC"]).await;
    assert_ne!(device.cookie, left_behind.cookie);
    assert_eq!(left_behind.post("").await.body, "");
    finish(&node, &mut device, &task).await;
}

#[tokio::test]
async fn an_empty_post_outside_a_session_is_harmless() {
    let (open, guarded) = tokio::join!(Node::start("--open-access"), Node::start(""));
    for (node, status) in [(&open, 204), (&guarded, 401)] {
        for blank in ["", " \r\n"] {
            let mut device = node.raw_device("1");
            device.login = None;
            assert_eq!(device.post(blank).await.status, status);
        }
        assert_eq!(node.acsctl().count("").await, 0);

        let mut device = node.raw_device("1");
        device.begin(&["1 BOOT"]).await;
        assert_eq!(device.post_with("transfer-ENCODING: chunked\r\n", "0\r\n\r\n").await.status, 204);
        assert_eq!(device.post_with("", "").await.status, 204);
    }
}

#[tokio::test]
async fn a_charset_counts_whatever_else_is_in_its_header() {
    let node = Node::start("").await;
    let mut device = node.raw_device("1");
    device.inform.parameters.push(RawDevice::text("Device.A", "é"));
    let xml = device.inform_xml(&["1 BOOT"]);
    let latin1: Vec<u8> = xml.split_once("?>").unwrap().1.chars().map(|c| c as u8).collect();
    let headers = format!("Content-Type: text/xml; by=é; charset=latin1\r\nContent-Length: {}\r\n", latin1.len());
    assert_eq!(device.post_with(&headers, latin1).await.status, 200);
    assert_eq!(node.acsctl().value(&device.id(), "Device.A").await.as_deref(), Some("é"));
}

#[tokio::test]
async fn a_body_that_is_held_back_is_asked_for() {
    let node = Node::start("--open-access").await;
    let mut device = node.raw_device("1");
    let (body, mut connection) = (device.inform_xml(&["1 BOOT"]), Connection::open(node.cwmp()).await.unwrap());
    connection.send(device.head(&format!("Expect: 100-continue\r\nContent-Length: {}\r\n", body.len()))).await.unwrap();
    assert_eq!(connection.reply().await.unwrap().status, 100);
    connection.send(body).await.unwrap();
    assert!(connection.reply().await.unwrap().body.contains("InformResponse"));
}

#[tokio::test]
async fn a_silent_device_loses_its_session_unless_it_asked_for_time() {
    let node = Node::start("--session-timeout 2s").await;
    let (mut slow, slow_task) = with_work(&node, "slow").await;
    let (mut silent, silent_task) = with_work(&node, "silent").await;
    (slow.header.namespace, slow.header.session_timeout) = (Namespace(2), Some(120));
    slow.begin(&["2 PERIODIC"]).await;
    assert!(slow.exchange("").await.is_some());
    silent.begin(&["2 PERIODIC"]).await;
    assert!(silent.exchange("").await.is_some());

    node.logged(&[&silent.id(), "timed out"]).await;
    slow.connection = None;
    assert_eq!(slow.answer(DONE).await, None);
    assert_eq!(node.acsctl().finished(&slow_task).await["state"], "SUCCEEDED");
    silent.connection = None;
    silent.begin(&["2 PERIODIC"]).await;
    finish(&node, &mut silent, &silent_task).await;
}
