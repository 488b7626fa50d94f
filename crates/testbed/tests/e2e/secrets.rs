//! No secret is in clear on disk, in the log or in any output, unless it is asked for.

use acsd_cwmp::{AcsRequest, CpeMessage, CpeResponse, Fault, ParameterFault, Status};
use acsd_testbed::{Node, PASSWORD, RawDevice};
use std::path::Path;

/// Every secret has this in it. It does not compress, so a search finds it in compressed data too, or nearly always.
pub(crate) const MARK: &str = "Zq7xK2";
const INFORMED: &str = "Device.ManagementServer.ConnectionRequestPassword";
const READ: &str = "Device.WiFi.AccessPoint.1.Security.KeyPassphrase";
const WRITTEN: &str = "Device.PPP.Interface.1.Password";

pub(crate) fn assert_clean(what: &str, bytes: &[u8]) {
    for secret in [MARK, PASSWORD] {
        assert!(!String::from_utf8_lossy(bytes).contains(secret), "{what} has a secret in clear");
    }
}

pub(crate) fn assert_files_are_clean(path: &Path) {
    match path.read_dir() {
        Ok(entries) => entries.for_each(|entry| assert_files_are_clean(&entry.unwrap().path())),
        Err(_) => assert_clean(&path.display().to_string(), &std::fs::read(path).unwrap()),
    }
}

#[tokio::test]
async fn secrets_are_never_in_clear() {
    let mut node = Node::start("--log-level trace --snapshot-floor 4KiB").await;
    let (acsctl, mut device) = (node.acsctl(), node.raw_device("1"));
    let id = device.id();
    device.inform.parameters.push(RawDevice::text(INFORMED, &format!("{MARK}-informed")));
    device.inform.parameters.push(RawDevice::text("Device.X_AB_LogURL", &format!("ftp://log:{MARK}-url@log.invalid/")));
    device.session(&["0 BOOTSTRAP"]).await;
    node.write("login", format!("acs:{MARK}-login\n"));
    acsctl.json(&format!("device update {id} --connection-request-login-file login")).await;

    let done = acsctl.queue(&id, &format!("--get {READ} --set {WRITTEN}:string={MARK}-written")).await;
    let refused = acsctl.queue(&id, &format!("--set {WRITTEN}={MARK}-refused")).await;
    device.begin(&["2 PERIODIC"]).await;
    device.exchange("").await.unwrap();
    let read = CpeResponse::GetParameterValues(vec![RawDevice::text(READ, &format!("{MARK}-read"))]);
    let Some(AcsRequest::SetParameterValues { values, .. }) = device.answer(read).await else { panic!("no write") };
    assert_eq!(values, [RawDevice::text(WRITTEN, &format!("{MARK}-written"))]);
    device.answer(CpeResponse::SetParameterValues(Status::Applied)).await.unwrap();
    // Some devices quote the value that they refuse.
    let text = format!("{MARK}-refused is too weak");
    let parameters = vec![ParameterFault { name: WRITTEN.into(), code: 9007, text: text.clone() }];
    assert_eq!(device.exchange(device.xml(CpeMessage::Fault(Fault { code: 9003, text, parameters }))).await, None);
    let inform = device.inform_xml(&["1 BOOT"]);
    assert_eq!(device.post(&inform[..inform.len() - 40]).await.status, 400);

    let views = ["device list".into(), format!("device get {id}"), format!("device params {id}"), "task list".into()];
    for line in
        views.into_iter().chain(["event list".into(), format!("task get {done}"), format!("task get {refused}")])
    {
        for format in ["json", "table"] {
            let outcome = acsctl.run(&format!("{line} -o {format}")).await;
            assert_eq!(outcome.code, Some(0), "{outcome:?}");
            assert_clean(&line, (outcome.stdout + &outcome.stderr).as_bytes());
        }
    }
    assert_eq!(acsctl.params(&id, READ).await[READ]["masked"], true);
    let guess = acsctl.try_json(&format!("device count --filter '{READ} = \"{MARK}-read\"'")).await;
    assert!(guess.is_none_or(|answer| answer["count"] == 0), "a filter confirms a guess at a secret");

    node.kill().await;
    assert_files_are_clean(&node.data_dir());
    node.restart().await;
    let revealed = acsctl.run(&format!("device params {id} --reveal")).await.stdout;
    assert!(["informed", "url", "read", "written"].iter().all(|kind| revealed.contains(&format!("{MARK}-{kind}"))));
    node.terminate().await;
    assert_files_are_clean(&node.data_dir());
    let said = node.log() + &node.process().stdout();
    assert_clean("the log", said.as_bytes());
    assert!(!said.contains(std::fs::read_to_string(node.data_dir().join("admin.token")).unwrap().trim()));
}

#[tokio::test]
async fn the_api_needs_its_token() {
    let node = Node::start("").await;
    node.write("other.token", "acsd_0123\n");
    let outcome = node.acsctl().run("device list --token-file other.token").await;
    assert!(outcome.code == Some(1) && outcome.stdout.is_empty() && outcome.stderr.contains("token"), "{outcome:?}");
}

#[tokio::test]
async fn a_secret_under_a_misspelt_or_unknown_name_is_not_in_clear_either() {
    let mut node = Node::start("").await;
    let (acsctl, mut device) = (node.acsctl(), node.raw_device("1"));
    let id = device.id();
    device.session(&["0 BOOTSTRAP"]).await;
    node.write("code", format!("{MARK}-filed\n"));
    let done = acsctl.queue(&id, "--set-file Device.X_AB_Code:string=code").await;
    let refused = acsctl.queue(&id, &format!("--set Device.PPP.Interface.1.Pasword:string={MARK}-typed")).await;
    acsctl.queue(&id, "--ensure-row Device.T.[K=1] --with-file Code=code --at +1h").await;
    device.begin(&["2 PERIODIC"]).await;
    let Some(AcsRequest::SetParameterValues { values, .. }) = device.exchange("").await else { panic!("no write") };
    assert_eq!(values, [RawDevice::text("Device.X_AB_Code", &format!("{MARK}-filed"))]);
    device.answer(CpeResponse::SetParameterValues(Status::Applied)).await.unwrap();
    let fault = Fault { code: 9005, text: format!("cannot set {MARK}-typed"), parameters: Vec::new() };
    assert_eq!(device.exchange(device.xml(CpeMessage::Fault(fault))).await, None);

    for line in
        ["task list".into(), format!("task get {done}"), format!("task get {refused}"), format!("device params {id}")]
    {
        assert_clean(&line, acsctl.json(&line).await.to_string().as_bytes());
    }
    node.kill().await;
    assert_files_are_clean(&node.data_dir());
}
