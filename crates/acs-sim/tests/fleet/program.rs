//! The `acs-sim` program.

use std::fs;
use std::process::Stdio;

use tokio::process::Command;

use crate::mock::{MockAcs, status};
use crate::until;

fn program(directory: &tempfile::TempDir, acs: &MockAcs) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_acs-sim"));
    command.current_dir(directory).args(["--acs", &acs.url]).env_remove("ACS_SIM_PASSWORD").kill_on_drop(true);
    command
}

#[tokio::test]
async fn it_finds_the_login_of_a_default_acsd_and_writes_its_ledger_when_interrupted() {
    let acs = MockAcs::intercepting(|post| {
        (post.header("authorization") != "Basic Y3BlOnNlY3JldA==")
            .then(|| status(401, &[("www-authenticate", "Basic realm=\"acs\"")]))
    })
    .await;
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("acsd-data")).unwrap();
    fs::write(
        directory.path().join("acsd-data/cwmp.credentials"),
        "\u{feff}# user:password\r\n\r\ncpe:secret \r\nold:one\r\n",
    )
    .unwrap();
    let mut child = program(&directory, &acs)
        .args(["--devices", "2", "--ledger", "ledger.json"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    until(|| acs.posts().iter().filter(|post| post.message.is_none()).count() == 2).await;
    let interrupt = format!("kill -INT {}", child.id().unwrap());
    assert!(Command::new("sh").args(["-c", &interrupt]).status().await.unwrap().success());
    assert!(child.wait().await.unwrap().success());

    let ledger: serde_json::Value =
        serde_json::from_slice(&fs::read(directory.path().join("ledger.json")).unwrap()).unwrap();
    assert_eq!([&ledger[0]["id"], &ledger[1]["id"]], ["0AC5E1-Gateway-SIM0000001", "0AC5E1-Router-SIM0000002"]);
    assert_eq!(ledger[1]["informsAcknowledged"], 1);
    assert_eq!(ledger[1]["sessions"][0]["events"][0], "0 BOOTSTRAP");
}

#[tokio::test]
async fn a_mistake_is_named() {
    let (acs, directory) = (MockAcs::start().await, tempfile::tempdir().unwrap());
    fs::write(directory.path().join("bad.csv"), "path,kind,writable,type,value\nDevice.,thing,true,,").unwrap();
    for (arguments, cause) in [
        (["--model", "bad.csv"], "line 2"),
        (["--quirk", "gzip,nope"], "--list-quirks"),
        (["--quirk", "drops-reply=Rebot"], "choose one of"),
        (["--quirk", "poisoned=Nope"], "no parameter"),
        (["--devices", "0"], "number of devices"),
        (["--acs", "127.0.0.1"], "write plain HTTP"),
        (["--credentials-file", "bad.csv"], "user:password"),
        (["--ledger", "absent/ledger.json"], "cannot write the ledger"),
    ] {
        let output = program(&directory, &acs).args(arguments).args(["--duration", "0"]).output().await.unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && message.contains(cause), "{message}");
    }
}
