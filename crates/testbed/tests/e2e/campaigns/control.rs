use super::*;
use acs_sim::Model;

#[tokio::test]
async fn a_reboot_of_many_asks_first_and_stops_when_its_canaries_do_not_come_back() {
    let (_node, acsctl, fleet) = start(30, |config| config.boot_time = std::time::Duration::from_hours(24)).await;
    assert_refused(&acsctl, "task create --filter '' --reboot", 2, "this would reboot 30 devices").await;
    assert_refused(&acsctl, "task create --filter '' --reboot --yes --wait --patience 3s", 1, "stopped, as over 10%")
        .await;
    let task = reaches(&acsctl, "1", "/counts/running", 0).await;
    let rebooted = receivers(&fleet, "Reboot").len();
    assert!((2..=10).contains(&rebooted) && task["counts"]["unknown"] == rebooted, "{rebooted} of {task:#}");
    assert!(text(&task["progress"]["causes"][0]["text"]).contains("has not come back"));

    let counts = acsctl.json("task cancel 1").await["counts"].take();
    assert_eq!((&counts["cancelled"], &counts["queued"]), (&(30 - rebooted).into(), &0.into()));
}

#[tokio::test]
async fn failures_are_counted_by_cause_and_only_they_are_retried() {
    let (_node, acsctl, fleet) = start(10, |config| config.models.push(Model::tr181())).await;
    let outcome = acsctl.run(&format!("task create --filter '' --set {CODE}:string=x --max-in-flight 2 --wait")).await;
    let task = outcome.json();
    assert_eq!(
        (outcome.code, &task["counts"]["succeeded"], &task["counts"]["failed"]),
        (Some(1), &5.into(), &5.into())
    );
    let [cause] = items(&task["progress"]["causes"]) else { panic!("{task:#}") };
    assert!(cause["runs"] == 5 && text(&cause["text"]).contains(CODE), "{cause}");

    let routers: Vec<_> = fleet.devices().skip(1).step_by(2).map(|device| device.id()).collect();
    assert_eq!(acsctl.run("task retry 1 --wait").await.json()["retryOf"], "1");
    for line in ["task runs 1 --state failed", "task runs 2"] {
        let mut devices = column(&acsctl.json(line).await["runs"], "/device");
        devices.sort();
        assert_eq!(devices, routers);
    }
}

#[tokio::test]
async fn a_slow_task_is_paused_and_resumed_and_tells_the_time_left() {
    let (_node, acsctl, fleet) = start(3, |_| {}).await;
    let slow = create(&acsctl, &format!("--filter '' --get {CODE} --rate 1/h")).await;
    reaches(&acsctl, &slow, "/counts/succeeded", 1).await;
    assert_refused(&acsctl, &format!("task wait {slow} --wait=3s"), 1, "1 succeeded, 2 queued, about ").await;

    let hopeless = format!("task create --filter '' --get {CODE} --rate 1/h --ttl 2h --at +1h");
    assert!(acsctl.run(&hopeless).await.stderr.contains("at this rate the task expires"));
    let hourly =
        format!("task create --filter '' --get {CODE} --rate 1/h --cron '0 * * * *' --time-zone UTC --dry-run");
    assert!(acsctl.run(&hourly).await.stderr.contains("before its next time"));

    let paused = create(&acsctl, &format!("--filter '' --set {CODE}=x --at +1h")).await;
    acsctl.json(&format!("task pause {paused}")).await;
    assert_eq!(acsctl.json(&format!("task reschedule {paused}")).await["state"], "PAUSED");
    for device in fleet.devices() {
        device.inform(&["2 PERIODIC"]).await.unwrap();
    }
    assert_eq!(["GetParameterValues", "SetParameterValues"].map(|method| receivers(&fleet, method).len()), [1, 0]);
    acsctl.json(&format!("task resume {paused}")).await;
    assert_eq!(acsctl.finished(&paused).await["counts"]["succeeded"], 3);
}

#[tokio::test]
async fn all_held_tasks_are_cancelled_at_once_and_no_others() {
    let (_node, acsctl, _fleet) = start(1, |_| {}).await;
    for time in ["2020-01-01T00:00Z", "+1h", "2021-01-01T00:00Z"] {
        create(&acsctl, &format!("--filter '' --reboot --at {time}")).await;
    }
    assert!(items(&acsctl.json("task release --all-held --yes").await["tasks"]).is_empty());
    assert_refused(&acsctl, "task cancel --all-held", 2, "cancel 2 held tasks").await;
    acsctl.json("task cancel --all-held --yes").await;
    assert_eq!(column(&acsctl.json("task list").await["tasks"], "/state"), ["CANCELLED", "SCHEDULED", "CANCELLED"]);
}

#[tokio::test]
async fn a_deferred_write_is_read_back_in_a_later_session_and_counts_against_its_campaign() {
    const SSID: &str = "InternetGatewayDevice.LANDevice.1.WLANConfiguration.1.SSID";
    let (_node, acsctl, fleet) = start(1, |config| {
        config.quirks = ["deferred-set", "alters-values"].map(|quirk| quirk.parse().unwrap()).into();
    })
    .await;
    // The device turns what it is sent into lower case.
    for (value, state) in [("kept", "SUCCEEDED"), ("Altered", "FAILED")] {
        let task = create(&acsctl, &format!("--filter '' --set {SSID}={value}")).await;
        acsd_testbed::wait_until("the write to be read back", async || {
            fleet.device(0).inform(&["2 PERIODIC"]).await.unwrap();
            acsctl.json(&format!("task get {task}")).await["state"] == state
        })
        .await;
    }
    assert!(text(&acsctl.json("task get 2").await["progress"]["causes"][0]["text"]).contains("but has \"altered\""));
    assert_eq!(items(&acsctl.json("task list").await["tasks"]).len(), 2);
}
