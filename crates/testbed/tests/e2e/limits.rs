//! A message that is broken or too large is refused and logged, and stores nothing. A large real one is taken.

use acsd_cwmp::limits::{MAX_BODY_BYTES, MAX_DEPTH, MAX_IDENTIFIER_BYTES};
use acsd_cwmp::{CpeMessage, CpeResponse};
use acsd_testbed::{Node, RawDevice};
use flate2::{Compression, write::GzEncoder};
use std::io::Write;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn a_bad_message_is_refused_and_logged_with_its_cause_and_sender() {
    let node = Node::start("--open-access").await;
    let inform = node.raw_device("1").inform_xml(&["0 BOOTSTRAP"]);
    let sized = |headers: &str, body: Vec<u8>| (format!("{headers}Content-Length: {}\r\n", body.len()), body);
    let plain = |body: &str| sized("", body.into());
    let nested = format!("{}{}<Event", "<a>".repeat(MAX_DEPTH), "</a>".repeat(MAX_DEPTH));
    let bomb = gzip(&vec![b' '; MAX_BODY_BYTES + 1]);
    let mut crowded = node.raw_device("1");
    // Each brings its row, so together they are over the limit on names.
    crowded.inform.parameters = (0..=50_000).map(|row| RawDevice::text(&format!("Device.T.{row}.A"), "")).collect();
    let cases = [
        (plain(&crowded.inform_xml(&["1 BOOT"])), 413, "names"),
        (plain(&inform[..inform.len() / 2]), 400, "truncated"),
        (plain("<html><body>Hello</body></html>"), 400, "no SOAP Envelope"),
        (plain(&inform.replace("</OUI>", "</UOI>")), 400, "end tag"),
        (plain(&inform.replacen("<Event", &nested, 1)), 400, "nested"),
        (plain(&node.raw_device(" ").inform_xml(&["1 BOOT"])), 400, "SerialNumber"),
        (plain(&node.raw_device(&"9".repeat(MAX_IDENTIFIER_BYTES + 1)).inform_xml(&["1 BOOT"])), 400, "longer"),
        (plain(&node.raw_device("1").inform_xml(&["1 BOOT"; 2000])), 413, "events"),
        ((format!("Content-Length: {}\r\n", MAX_BODY_BYTES + 1), Vec::new()), 413, "large"),
        (sized("Content-Encoding: gzip\r\n", bomb), 413, "large"),
        (sized("Content-Encoding: gzip\r\n", gzip(inform.as_bytes())[..200].into()), 400, "compress"),
    ];
    for ((headers, body), status, cause) in cases {
        let before = node.log().len();
        assert_eq!(node.raw_device("1").post_with(&headers, body).await.status, status, "{cause}");
        let logged = node.log().split_off(before);
        assert!(logged.lines().any(|line| line.contains(cause) && line.contains("127.0.0.1")), "{cause}: {logged}");
    }
    assert_eq!(node.acsctl().count("").await, 0);
    assert_eq!(node.acsctl().json("event list").await["events"], serde_json::json!([]));
    node.raw_device("1").session(&["0 BOOTSTRAP"]).await;
}

#[tokio::test]
async fn a_device_is_turned_away_for_its_headers_or_versions_with_a_log_line() {
    let node = Node::start("--open-access").await;
    let padding = format!("X-Padding: {}\r\n", "a".repeat(64 << 10));
    assert_eq!(node.raw_device("1").post_with(&padding, "").await.status, 431);
    node.logged(&["too large", "127.0.0.1"]).await;

    let mut device = node.raw_device("1");
    device.header.namespace = acsd_cwmp::Namespace(2);
    device.header.supported_versions = Some(vec!["2.0".into()]);
    assert!(device.post(device.inform_xml(&["1 BOOT"])).await.body.contains("8006"));
    node.logged(&["CWMP version", &device.id()]).await;
    assert_eq!(node.acsctl().count("").await, 0);
}

#[tokio::test]
async fn a_tree_of_megabytes_is_stored_and_a_truncated_one_is_not() {
    let node = Node::start("").await;
    let (acsctl, mut device) = (node.acsctl(), node.raw_device("1"));
    device.session(&["0 BOOTSTRAP"]).await;
    let task = acsctl.queue(&device.id(), "--get Device.Hosts.").await;
    let host = |row| RawDevice::text(&format!("Device.Hosts.Host.{row}.HostName"), &format!("{row:0>200}"));
    let answer = CpeResponse::GetParameterValues((1..=8000).map(host).collect());

    device.begin(&["2 PERIODIC"]).await;
    device.exchange("").await.unwrap();
    let xml = device.xml(CpeMessage::Response(answer.clone()));
    assert!(xml.len() > 2 << 20);
    assert_eq!(device.post(&xml[..xml.len() - 1000]).await.status, 400);
    assert!(acsctl.params(&device.id(), "Device.Hosts.").await.is_empty());
    acsctl.json(&format!("task cancel {task}")).await;

    let task = acsctl.queue(&device.id(), "--get Device.Hosts.").await;
    device.begin(&["2 PERIODIC"]).await;
    device.exchange("").await.unwrap();
    assert_eq!(device.answer(answer).await, None);
    assert_eq!(acsctl.finished(&task).await["run"]["results"][0]["parameterCount"], 8000);
    assert_eq!(acsctl.value(&device.id(), &host(8000).name).await, host(8000).value);
}

#[tokio::test]
async fn at_capacity_a_new_inform_is_asked_to_retry_and_open_sessions_finish() {
    let node = Node::start("--session-capacity 1").await;
    let (mut open, mut late) = (node.raw_device("1"), node.raw_device("2"));
    open.begin(&["1 BOOT"]).await;
    let reply = late.post(late.inform_xml(&["1 BOOT"])).await;
    assert!(reply.status == 503 && reply.header("retry-after").is_some(), "{reply:?}");
    assert_eq!(open.exchange("").await, None);
    assert_eq!(node.acsctl().count("").await, 1);
    late.session(&["1 BOOT"]).await;
}
