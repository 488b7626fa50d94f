use super::*;
use acsd_testbed::wait_until;

#[tokio::test]
async fn a_past_time_holds_a_task_and_the_queue_says_why_each_waits() {
    let (_node, acsctl, fleet) = start(1, unwakeable).await;
    let (device, set) = (fleet.device(0), |value| format!("--set {CODE}={value}"));
    let past = format!("task create --filter '' {} --at 2020-01-01T00:00Z --wait", set("past"));
    assert_refused(&acsctl, &past, 1, "was already past when it was submitted; reschedule or cancel it").await;
    let future = create(&acsctl, &format!("--filter '' {} --at +1h", set("future"))).await;
    let campaign = create(&acsctl, &format!("--filter '' {}", set("campaign"))).await;
    let help_desk = acsctl.queue(&device.id(), &set("help-desk")).await;
    reaches(&acsctl, &campaign, "/counts/total", 1).await;

    let queue = acsctl.json("queue list").await["entries"].take();
    assert_eq!(column(&queue, "/task/id"), [&*help_desk, &campaign, &future, "1"]);
    assert_eq!(column(&queue, "/task/state"), ["QUEUED", "QUEUED", "SCHEDULED", "HELD"]);
    assert!(acsctl.run("queue list -o table").await.stdout.contains("waiting until"));
    device.inform(&["2 PERIODIC"]).await.unwrap();
    assert_eq!(device.ledger().sets(), [(CODE, "help-desk"), (CODE, "campaign")]);

    assert_refused(&acsctl, "task resume 1", 1, "reschedule it").await;
    acsctl.json("task reschedule 1").await;
    reaches(&acsctl, "1", "/counts/total", 1).await;
    device.inform(&["2 PERIODIC"]).await.unwrap();
    assert_eq!(device.value(CODE).unwrap(), "past");
}

#[tokio::test]
async fn tasks_fall_due_across_a_crash_and_recur_until_they_are_cancelled() {
    let (mut node, acsctl, fleet) = start(2, |_| {}).await;
    let once = create(&acsctl, &format!("--filter '' --set {CODE}=due --at +2s")).await;
    let recurring = create(&acsctl, &format!("--filter '' --get {CODE} --cron '*/2 * * * * *' --time-zone UTC")).await;
    node.restart().await;
    assert_eq!(acsctl.finished(&once).await["state"], "SUCCEEDED");
    wait_until("two occurrences", async || {
        let succeeded = acsctl.json("task list --state succeeded").await;
        items(&succeeded["tasks"]).iter().filter(|task| task["occurrenceOf"] == *recurring).count() >= 2
    })
    .await;
    assert_eq!(acsctl.json(&format!("task cancel {recurring}")).await["state"], "CANCELLED");
    assert_eq!(receivers(&fleet, "GetParameterValues"), [0, 1]);
}

#[tokio::test]
async fn a_device_that_calls_outside_the_window_is_left_alone() {
    let (_node, acsctl, fleet) = start(1, |_| {}).await;
    // In hours from now, on the clock of a zone that is nine hours ahead of UTC all year.
    let hour = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 + 9;
    let window = |from: u64, to: u64| {
        format!("--window {}:00-{}:00 --time-zone Asia/Tokyo", (hour + from) % 24, (hour + to) % 24)
    };
    let closed = create(&acsctl, &format!("--filter '' --reboot {}", window(2, 22))).await;
    wait_until("the task to wait for its window", async || {
        text(&acsctl.json(&format!("task get {closed}")).await["statusMessage"]).contains("waiting for its window")
    })
    .await;
    acsctl.json(&format!("task create --filter '' --set {CODE}=open --wait {}", window(23, 2))).await;
    assert_eq!(fleet.device(0).ledger().received("Reboot"), 0);
}

#[tokio::test]
async fn finished_work_is_dropped_after_its_time() {
    let node = Node::start("--task-retention 2s").await;
    let (acsctl, _fleet) = (node.acsctl(), register(node.fleet_config()).await);
    let kept = create(&acsctl, "--filter '' --reboot --at +1h").await;
    create(&acsctl, &format!("--filter '' --get {CODE}")).await;
    wait_until("the task to go", async || column(&acsctl.json("task list").await["tasks"], "/id") == [&*kept]).await;
}

#[tokio::test]
async fn wrong_times_and_limits_are_refused_with_their_remedy() {
    let (_node, acsctl, fleet) = start(1, |_| {}).await;
    for (flags, message) in [
        ("--at '2030-01-31 02:00'", "it has no zone"),
        ("--window 02:00-04:00", "--time-zone"),
        ("--window 2-4 --time-zone UTC", "is no window"),
        ("--window 02:00-04:00 --time-zone Berlin", "is no time zone"),
        ("--cron nightly --time-zone UTC", "gives no time"),
        ("--rate 0/s", "above zero"),
        ("--max-in-flight 0", "give 1 or more"),
        ("--waves 10,0", "none of them empty"),
        ("--max-failures 5", "with its sign"),
        ("--max-failures 101%", "from 0 to 100"),
    ] {
        assert_refused(&acsctl, &format!("task create --filter '' --get {CODE} {flags}"), 2, message).await;
    }
    assert_refused(&acsctl, &format!("task create --device {} --reboot --rate 1/s", fleet.device(0).id()), 2, "limits")
        .await;
    assert_refused(&acsctl, "task create --group nowhere --reboot --yes", 1, "nowhere").await;
    assert!(items(&acsctl.json("task list").await["tasks"]).is_empty());
}
