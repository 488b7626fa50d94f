//! The stored format: a committed data directory, with a snapshot and a log after it, must open whole.
//!
//! `answers.json` holds what the API said when the directory was made. Later releases may say more, but nothing else.
//! Until a format is released, `REMAKE_FIXTURE=1 cargo test --workspace first_stored_format` writes the fixture anew.

use crate::disks::copy;
use crate::room_for;
use acs_sim::{Calling, DeviceHandle, FleetConfig, Model, event_code};
use acsd_chaos_tests::{PROVISIONING_CODE, assert_replicas_agree};
use acsd_testbed::{Acsctl, Node, command, register, run};
use serde_json::{Map, Value};
use std::fs;
use std::path::{Path, PathBuf};

/// The fixture's history must not be dropped for its age.
const FLAGS: &str = "--cluster-key-file key --event-retention 3650d --task-retention 3650d";
const KEY: &str = "the cluster key of the stored-format fixture";

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")
}

fn node() -> Node {
    let node = Node::new("fixture", FLAGS);
    node.write("key", KEY);
    node
}

/// Where `now` first fails to say what `then` did.
fn difference(then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().find_map(|(name, then)| Some(format!(".{name}{}", difference(then, &now[name])?)))
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            (0..then.len()).find_map(|at| Some(format!("[{at}]{}", difference(&then[at], &now[at])?)))
        }
        _ => (then != now).then(|| format!(" was {then}, but is {now}")),
    }
}

async fn assert_answers_as_before(node: &Node) {
    let answers: Map<_, _> = serde_json::from_slice(&fs::read(fixture().join("answers.json")).unwrap()).unwrap();
    assert!(!answers.is_empty());
    for (line, then) in answers {
        assert_eq!(difference(&then, &node.acsctl().json(&line).await), None, "acsctl {line}");
    }
}

#[tokio::test]
async fn first_stored_format_opens_whole_and_can_be_backed_up_and_restored() {
    let _room = room_for(2).await;
    if std::env::var_os("REMAKE_FIXTURE").is_some() {
        Box::pin(remake()).await;
    }
    let (mut opened, mut restored) = (node(), node());
    copy(&fixture().join("data"), &opened.data_dir(), &[""]);
    opened.restart().await;
    assert_answers_as_before(&opened).await;
    assert_replicas_agree(&opened, 1).await;

    opened.acsctl().json(&format!("snapshot save '{}'", restored.home().join("backup").display())).await;
    let outcome = run(command("acsd", "restore backup --data-dir data --cluster-key-file key", restored.home())).await;
    assert_eq!(outcome.code, Some(0), "{outcome:#?}");
    restored.restart().await;
    assert_answers_as_before(&restored).await;
}

#[test]
fn answer_may_gain_fields_but_not_lose_or_change_any() {
    let differs = |now: &str| difference(&r#"{"a": [{"b": 1}]}"#.parse().unwrap(), &now.parse().unwrap()).is_some();
    assert!(!differs(r#"{"a": [{"b": 1, "c": 2}]}"#));
    assert!([r#"{"a": [{"b": 2}]}"#, r#"{"a": [{}]}"#, r#"{"a": []}"#, "{}"].into_iter().all(differs));
}

/// Makes the same kinds of record before a snapshot and after it. No device has an address that could be dialled later.
async fn remake() {
    let mut node = node();
    node.restart().await;
    let (acsctl, mut lines) = (node.acsctl(), vec!["device list".to_owned(), "group list".to_owned()]);
    node.write("wake-login", "waker:sesame");
    for first_number in [1, 3] {
        let (models, quirks) = (vec![Model::tr098(), Model::tr181()], vec!["wake-bad-url".parse().unwrap()]);
        let calling = Calling::Manual;
        let fleet =
            register(FleetConfig { devices: 2, first_number, models, quirks, calling, ..node.fleet_config() }).await;
        let (gateway, router) = (fleet.device(0), fleet.device(1));
        let secret = "InternetGatewayDevice.ManagementServer.ConnectionRequestPassword";
        for (device, steps, state) in [
            (&gateway, "--refresh InternetGatewayDevice.DeviceInfo.".to_owned(), "SUCCEEDED"),
            (&gateway, format!("--set {PROVISIONING_CODE}=kept --set {secret}=sealed --reboot"), "SUCCEEDED"),
            (&router, "--refresh Device.Ethernet. --get-attributes Device.DeviceInfo.UpTime".into(), "SUCCEEDED"),
            (&router, "--set Device.DeviceInfo.Misspelt=1".into(), "FAILED"),
        ] {
            let task = acsctl.queue(&device.id(), &steps).await;
            let has_ended = async || {
                let _ = device.inform(&[event_code::CONNECTION_REQUEST]).await;
                acsctl.json(&format!("task get {task}")).await["state"] == state
            };
            acsd_testbed::wait_until(&steps, has_ended).await;
            lines.push(format!("task get {task} --reveal"));
        }
        let update = "--add-tag vip --mac 02:00:00:00:00:07 --connection-request-login-file wake-login";
        acsctl.json(&format!("device update {} {update}", gateway.id())).await;
        let cancelled = acsctl.queue(&router.id(), "--factory-reset").await;
        acsctl.json(&format!("task cancel {cancelled}")).await;
        lines.push(format!("task get {cancelled}"));
        lines.extend(run_campaigns(&acsctl, [&gateway, &router], first_number).await);
        for id in [gateway.id(), router.id()] {
            lines.extend([format!("device params {id} --reveal"), format!("event list --device {id}")]);
            lines.push(format!("device history {id}"));
        }
        if first_number == 1 {
            acsctl.json("snapshot save backup").await;
        }
    }

    assert!(node.terminate().await.success());
    let _ = fs::remove_dir_all(fixture());
    copy(&node.data_dir(), &fixture().join("data"), &["format", "cluster-id", "log", "snapshots"]);
    node.restart().await;
    let mut answers = Map::new();
    for line in lines {
        answers.insert(line.clone(), acsctl.json(&line).await);
    }
    fs::write(fixture().join("answers.json"), format!("{:#}\n", Value::Object(answers))).unwrap();
}

/// Leaves groups, a campaign that ran and one that was to recur, and returns the commands that show them.
async fn run_campaigns(acsctl: &Acsctl, devices: [&DeviceHandle; 2], number: u32) -> Vec<String> {
    acsctl.json(&format!("group create fixed-{number} {} {}", devices[0].id(), devices[1].id())).await;
    acsctl.json(&format!("group create dynamic-{number} --filter tags:vip")).await;
    let create = async |flags: String| {
        let task = acsctl.json(&format!("task create --yes {flags}")).await;
        task["id"].as_str().unwrap().to_owned()
    };
    let recurring = create(format!("--group dynamic-{number} --reboot --cron '0 3 29 2 *' --time-zone UTC")).await;
    acsctl.json(&format!("task cancel {recurring}")).await;
    let ran = create(format!("--group fixed-{number} --get {PROVISIONING_CODE} --rate 50/s --max-in-flight 1")).await;
    let has_ended = async || {
        for device in devices {
            let _ = device.inform(&[event_code::CONNECTION_REQUEST]).await;
        }
        acsctl.json(&format!("task get {ran}")).await["state"] == "FAILED"
    };
    acsd_testbed::wait_until("the campaign to fail on the router", has_ended).await;
    let tasks = [format!("task get {recurring}"), format!("task get {ran}"), format!("task runs {ran}")];
    tasks.into_iter().chain([format!("group devices fixed-{number}")]).collect()
}
