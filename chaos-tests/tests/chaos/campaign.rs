//! A campaign that outlives its leaders.

use crate::room_for;
use acs_sim::{Calling, Fleet, FleetConfig, Ledger};
use acsd_chaos_tests::{Api, assert_replicas_agree, await_status, leader, settled};
use acsd_proto::v1::task::State;
use acsd_proto::v1::{GetTaskRequest, ListRunsRequest, RunCounts};
use acsd_testbed::{Cluster, Node, wait_for};
use std::collections::BTreeMap;
use std::time::Duration;

const DEVICES: usize = 10_000;
/// How many sessions are open at once, and so how many a death can cut off.
const SESSIONS: usize = 64;
const POLL: Duration = Duration::from_millis(200);

/// Follows a task until its counts are as wanted. However slow the machine is, only a standstill fails.
async fn follow(node: &Node, task: &str, is_there: impl Fn(RunCounts) -> bool) -> RunCounts {
    let (api, request) = (Api::of(node), GetTaskRequest { id: task.into(), ..GetTaskRequest::default() });
    let mut counts = None;
    loop {
        let moves_on = async || {
            tokio::time::sleep(POLL).await;
            api.tasks().get_task(request.clone()).await.ok()?.into_inner().counts.filter(|now| Some(*now) != counts)
        };
        let latest = wait_for(&format!("the task to move on from {counts:?}"), moves_on).await;
        if is_there(latest) {
            return latest;
        }
        counts = Some(latest);
    }
}

/// A Reboot that died with its node is never sent again. Its run would stay open for a quarter of an hour, unless the
/// device restarted for another reason.
fn switch_off_and_on_those_cut_off(fleet: &Fleet) {
    for (ledger, device) in fleet.devices().map(|device| (device.ledger(), device)) {
        if ledger.failed_sessions > 0 && ledger.received("Reboot") == 0 && ledger.power_cycles == 0 {
            device.power_cycle();
        }
    }
}

async fn outcomes(node: &Node, task: &str) -> BTreeMap<String, State> {
    let mut request = ListRunsRequest { task: task.into(), page_size: 1000, ..ListRunsRequest::default() };
    let (api, mut outcomes) = (Api::of(node), BTreeMap::new());
    loop {
        let page = wait_for("a page of runs", async || api.tasks().list_runs(request.clone()).await.ok()).await;
        let page = page.into_inner();
        outcomes.extend(page.runs.iter().map(|run| (run.device.clone(), run.state())));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return outcomes;
        }
    }
}

/// Whether a device's own account bears out what the cluster says of it.
fn bears_out(ledger: &Ledger, outcome: Option<State>) -> bool {
    let reboots = (ledger.received("Reboot"), ledger.reboots);
    matches!((outcome, reboots), (Some(State::Succeeded), (1, 1)) | (Some(State::Unknown), (0, 0) | (1, 0 | 1)))
}

#[test]
fn the_check_finds_a_second_reboot_a_false_success_and_a_forgotten_device() {
    let ledger = |sent, reboots| Ledger { reboots, rpc_counts: [("Reboot".into(), sent)].into(), ..Ledger::default() };
    assert!(bears_out(&ledger(1, 1), Some(State::Succeeded)));
    assert!(!bears_out(&ledger(2, 1), Some(State::Succeeded)) && !bears_out(&ledger(2, 2), Some(State::Unknown)));
    assert!(!bears_out(&ledger(0, 0), Some(State::Succeeded)));
    assert!(!bears_out(&ledger(0, 0), None) && !bears_out(&ledger(0, 0), Some(State::Queued)));
}

#[tokio::test]
async fn reboot_of_ten_thousand_devices_survives_two_leaders_and_reboots_none_twice() {
    let _room = room_for(10).await;
    // The nodes then wake few more devices than the simulator can serve.
    let mut cluster = Cluster::start(3, &format!("--session-capacity {}", 2 * SESSIONS)).await;
    settled(&cluster.nodes[0], 3).await;
    let config =
        FleetConfig { devices: DEVICES, concurrency: SESSIONS, speed: 5, history: 1, ..cluster.fleet_config() };
    // The devices make their own first calls, and so retry one that a busy node refuses.
    let config = FleetConfig { calling: Calling::Automatic, inform_interval: Some(365 * 86_400), ..config };
    let fleet = Fleet::start(config).await.unwrap();
    let mut known = 0;
    while known < DEVICES {
        known = await_status(&cluster.nodes[0], "more devices", |status| status.devices as usize > known).await.devices
            as usize;
        tokio::time::sleep(POLL).await;
    }
    let task = cluster.acsctl().json("task create --filter '' --reboot --yes").await;
    let task = task["id"].as_str().unwrap();

    // Once in the second of the default waves, and once in the last.
    for succeeded in [300, 4000] {
        let before = follow(&cluster.nodes[0], task, |runs| runs.succeeded >= succeeded).await;
        let at = leader(&cluster.nodes).await;
        cluster.nodes[at].kill().await;
        let survivor = &cluster.nodes[(at + 1) % 3];
        let after = follow(survivor, task, |runs| runs.succeeded >= before.succeeded + 300).await;
        assert!(after.queued > 0, "the leader outlived the campaign: {after:?}");
        cluster.nodes[at].restart().await;
    }
    follow(&cluster.nodes[0], task, |runs| runs.queued == 0).await;
    switch_off_and_on_those_cut_off(&fleet);
    let counts = follow(&cluster.nodes[0], task, |runs| runs.running == 0).await;
    fleet.stop().await;

    let outcomes = outcomes(&cluster.nodes[0], task).await;
    for device in fleet.devices() {
        let (id, ledger) = (device.id(), device.ledger());
        assert!(bears_out(&ledger, outcomes.get(&id).copied()), "{id} is {:?}, but {ledger:#?}", outcomes.get(&id));
    }
    let unknown = outcomes.values().filter(|state| **state == State::Unknown).count();
    assert_eq!(
        [counts.total, counts.succeeded, counts.unknown],
        [DEVICES, DEVICES - unknown, unknown].map(|n| n as i32)
    );
    assert!(unknown <= DEVICES / 50, "far more are in doubt than two deaths can cut off: {counts:?}");
    assert_replicas_agree(&cluster.nodes[0], 3).await;
    println!("{counts:?}");
}
