//! Measures failover with default settings and under load: `failover DIRECTORY [ROUNDS]`, where the directory holds
//! `acsd` and `acsctl`. Each round kills the leader of three nodes, and then a follower. Exits 1 if a target is missed.

use acs_sim::{Calling, Fleet, FleetConfig};
use acsd_chaos_tests::{Api, Load, assert_replicas_agree, await_status, leader, member};
use acsd_proto::v1::UpdateDeviceRequest;
use acsd_testbed::{Cluster, Node, register, wait_until};
use std::process::ExitCode;
use std::time::{Duration, Instant};

const WRITES_WITHIN: Duration = Duration::from_secs(2);
const OWNERS_WITHIN: Duration = Duration::from_secs(5);
/// Each calls its own node once a second, beside the writes, BOOTs and tasks of [`Load`].
const DEVICES_A_NODE: usize = 200;

struct Round {
    writes: Duration,
    owners: Duration,
    failed_elsewhere: u64,
}

#[tokio::main]
async fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let (Some(programs), Ok(rounds @ 1..)) = (arguments.next(), arguments.next().map_or(Ok(5), |n| n.parse())) else {
        eprintln!("usage: failover DIRECTORY [ROUNDS], where the directory holds acsd and acsctl");
        return ExitCode::from(2);
    };
    acsd_testbed::use_programs_in(programs.as_ref());
    let mut nodes = Cluster::start(3, "").await.nodes;
    let mut fleets = Vec::new();
    for (first_number, node) in (10_000..).step_by(DEVICES_A_NODE).zip(&nodes) {
        let config = FleetConfig { devices: DEVICES_A_NODE, first_number, history: 1, ..node.fleet_config() };
        // Quick retries, and Informs once a second.
        let busy = FleetConfig { calling: Calling::Automatic, speed: 60, inform_interval: Some(60), ..config };
        fleets.push(register(busy).await);
    }
    let (load, started) = (Load::start(&nodes, Duration::from_millis(10)).await, Instant::now());

    println!("killed    next write  new owners  sessions failed elsewhere");
    let mut results = Vec::new();
    for role in ["leader", "follower"].into_iter().cycle().take(rounds * 2) {
        let victim = (leader(&nodes).await + usize::from(role == "follower")) % nodes.len();
        let round = Box::pin(kill(&mut nodes, victim, &load, &fleets)).await;
        let (writes, owners) = (round.writes.as_secs_f64(), round.owners.as_secs_f64());
        println!("{role:8}  {writes:8.2} s  {owners:8.2} s  {}", round.failed_elsewhere);
        results.push(round);
    }
    let sessions: u64 = fleets.iter().map(|fleet| fleet.progress().completed_sessions).sum();
    let rate = sessions as f64 / started.elapsed().as_secs_f64();
    load.verify(&nodes[0]).await;
    assert_replicas_agree(&nodes[0], nodes.len()).await;
    println!("{rate:.0} periodic sessions a second; nothing acknowledged was lost, and the replicas agree");

    let worst = |measure: fn(&Round) -> Duration| results.iter().map(measure).max().unwrap_or_default();
    let (writes, owners) = (worst(|round| round.writes), worst(|round| round.owners));
    let failed: u64 = results.iter().map(|round| round.failed_elsewhere).sum();
    println!("worst next write: {writes:.2?} (target {WRITES_WITHIN:?})");
    println!("worst new owners: {owners:.2?} (target {OWNERS_WITHIN:?})");
    println!("sessions failed on other nodes: {failed} (target 0)");
    ExitCode::from(u8::from(writes > WRITES_WITHIN || owners > OWNERS_WITHIN || failed > 0))
}

/// Kills a node, measures, and brings it back.
async fn kill(nodes: &mut [Node], victim: usize, load: &Load, fleets: &[Fleet]) -> Round {
    let survivor = (victim + 1) % nodes.len();
    let failed_elsewhere = || -> u64 {
        let failed = fleets.iter().zip(load.failed_sessions()).map(|(it, more)| it.progress().failed_sessions + more);
        failed.enumerate().filter(|(index, _)| *index != victim).map(|(_, failed)| failed).sum()
    };
    let (api, name) = (Api::of(&nodes[survivor]), nodes[victim].name.clone());
    let id = fleets[survivor].device(0).id();
    let request = UpdateDeviceRequest { id, add_tags: vec!["probe".into()], ..Default::default() };
    load.goes_on().await;
    // The kill must not fall at the same point of the heartbeat's and the gossip's cycles each time.
    tokio::time::sleep(Duration::from_millis(rand::random_range(1000..2000))).await;
    let (failed_before, killed) = (failed_elsewhere(), Instant::now());
    nodes[victim].kill().await;

    let writes = async {
        wait_until("a write", async || api.devices().update_device(request.clone()).await.is_ok()).await;
        killed.elapsed()
    };
    let owners = async {
        await_status(&nodes[survivor], "new owners", |status| member(status, &name).partitions == 0).await;
        killed.elapsed()
    };
    let (writes, owners) = tokio::join!(writes, owners);
    nodes[victim].restart().await;
    load.is_served_by(victim).await;
    Round { writes, owners, failed_elsewhere: failed_elsewhere() - failed_before }
}
