//! Devices, parameters and events.

use crate::bench::{Bench, DEVICE};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn distinct(list: &Value, key: &str) -> usize {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect::<BTreeSet<_>>().len()
}

#[tokio::test]
async fn fixed_keys_are_present_when_empty() {
    let bench = Bench::new().await;
    assert_eq!(bench.json("device count --filter tags:vip").await, json!({"count": 0}));
    assert_eq!(bench.json("device list --filter tags:vip").await, json!({"devices": []}));
    assert_eq!(bench.json("device list --filter -tags:vip").await["devices"][0]["productClass"], "");
    let status = bench.json("status").await;
    assert_eq!((&status["leader"], &status["nodes"][0]["name"]), (&json!("solo"), &json!("solo")));
    assert!(status["nodes"][0]["partitions"].is_number());
    assert_eq!(bench.json("device refused").await["refusedLogins"][0]["attempts"], 3);
}

#[tokio::test]
async fn lists_run_through_all_pages() {
    let bench = Bench::new().await;
    bench.register(1..1100).await;
    assert_eq!(distinct(&bench.json("device list").await["devices"], "id"), 1100);
    assert_eq!(distinct(&bench.json("device list --filter Device.Info.UpTime>=50").await["devices"], "id"), 1050);
    assert_eq!(bench.run("device count --filter Device.Info.UpTime<9").await.out, "9\n");
    assert_eq!(bench.run("device list --limit 1001").await.out.lines().count(), 1002);
    let events = &bench.json("event list").await["events"];
    assert_eq!((distinct(events, "id"), events.as_array().unwrap().len()), (1100, 1100));
    assert_eq!((&events[1099]["device"], &events[1099]["eventCodes"]), (&json!(DEVICE), &json!(["1 BOOT"])));

    let mut listing = bench.command("device list -o json").spawn().unwrap();
    drop(listing.stdout.take());
    let ended = listing.wait_with_output().await.unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty(), "a closed pipe is not an error");
}

#[tokio::test]
async fn parameters_are_ordered_masked_and_harmless_to_a_terminal() {
    let bench = Bench::new().await;
    let listed = bench.json("device params ID").await;
    let rows = listed["parameters"].as_array().unwrap().iter();
    assert_eq!(
        json!(rows.map(|row| json!([row["path"], row.get("value").unwrap_or(&json!("absent"))])).collect::<Vec<_>>()),
        json!([
            ["Device.", "absent"],
            ["Device.Host.", "absent"],
            ["Device.Host.2.", "absent"],
            ["Device.Host.2.Name", ""],
            ["Device.Host.10.", "absent"],
            ["Device.Host.10.Name", "\x1b[2Jtv\u{9b}"],
            ["Device.Info.", "absent"],
            ["Device.Info.UpTime", "0"],
            ["Device.Password", "********"],
            ["Device.Unread", "absent"],
        ])
    );
    assert_eq!(bench.json("device params ID Device.Pass --reveal").await["parameters"][0]["value"], "hunter2");
    for line in ["device params ID Device.Host.*.Name", "device params ID -o json"] {
        let out = bench.run(line).await.out;
        assert!(out.contains("tv") && !out.contains(['\x1b', '\u{9b}']), "{out}");
    }
    bench.fails("device params ID Device.Hots", 0, "warning: nothing").await;
}

#[tokio::test]
async fn mistakes_in_a_filter_are_pointed_out() {
    let bench = Bench::new().await;
    bench.fails("device list --filter oui==1", 2, "position 4\n  oui==1\n     ^\nwrite `=`").await;
    bench.fails("device count --filter Device.Nope=1", 0, "warning: no device has a value for Device.Nope").await;
    let guess = bench.run("device count --filter Device.Password=hunter2").await;
    assert!(guess.out == "0\n" && guess.err.contains("secret"));
    assert_eq!(bench.run("device count --filter Device.Info.UpTime=7").await.err, "");
}

#[tokio::test]
async fn a_device_is_updated_and_deleted_only_when_that_is_meant() {
    let bench = Bench::new().await;
    assert_eq!(bench.json("device update ID --add-tag trial --dry-run").await["tags"], json!(["trial"]));
    std::fs::write(bench.dir.path().join("login"), "acs:pass:word\n").unwrap();
    let update = "device update ID --add-tag vip,b --mac 02ac.5000.0001 --connection-request-login-file login";
    let device = bench.json(update).await;
    assert_eq!((&device["tags"], &device["mac"]), (&json!(["b", "vip"]), &json!("02:AC:50:00:00:01")));
    let (login, id) = bench.view(|view| {
        let row = view.find(DEVICE).unwrap();
        (view.wake_login(row.number).unwrap(), row.device.id.clone())
    });
    assert_eq!(login.password(&acsd_model::Vault::new(bench.node.data_key()), &id).as_deref(), Some("pass:word"));
    bench.fails("device update ID --add-tag a*", 2, "add_tags").await;
    bench.fails("device update ID --mac 12", 2, "twelve").await;

    bench.fails("device delete ID", 2, "--yes").await;
    bench.json("device delete ID --dry-run").await;
    for _ in 0..2 {
        bench.json("device delete ID --yes --request-id once").await;
    }
    bench.fails("device get ID", 1, "no device has the id").await;
    assert_eq!(distinct(&bench.json("event list --device ID").await["events"], "id"), 2);
}
