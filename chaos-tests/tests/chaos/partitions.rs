//! Who works for which devices, and the operator's orders about that.

use crate::{assert_fails, room_for};
use acs_sim::{Calling, DeviceHandle, Fleet, FleetConfig, Login};
use acsd_chaos_tests::{PROVISIONING_CODE, await_status, leader, member, owners, settled};
use acsd_testbed::{Acsctl, Cluster, Node, items, register, wait_until};
use futures_util::future::join_all;
use serde_json::Value;

fn moves<'a>(before: &'a [String], after: &'a [String]) -> Vec<(&'a str, &'a str)> {
    before.iter().zip(after).filter(|(from, to)| from != to).map(|(from, to)| (&**from, &**to)).collect()
}

async fn locate(acsctl: &Acsctl, device: &DeviceHandle) -> Value {
    acsctl.json(&format!("device locate {}", device.id())).await
}

async fn fleet(cluster: &Cluster, numbers: std::ops::Range<u32>, quirk: &str) -> Fleet {
    let (quirks, calling) = (quirk.parse().into_iter().collect::<Vec<_>>(), Calling::Manual);
    assert_eq!(quirks.is_empty(), quirk.is_empty());
    register(FleetConfig {
        devices: numbers.len(),
        first_number: numbers.start,
        quirks,
        calling,
        ..cluster.fleet_config()
    })
    .await
}

#[tokio::test]
async fn partitions_follow_weights_and_drains_in_the_fewest_moves() {
    let _room = room_for(3).await;
    let mut cluster = Cluster::start(2, "").await;
    assert!(settled(&cluster.nodes[0], 2).await.warnings[0].contains("add a third node"));
    let halves = owners(&cluster.nodes[0]).await;
    cluster.add("--weight 200").restart().await;
    let (node, acsctl) = (&cluster.nodes[0], cluster.acsctl());
    let shares = async |wanted: [i32; 3]| {
        await_status(node, "the shares", |it| it.nodes.iter().map(|node| node.partitions).eq(wanted)).await;
        owners(node).await
    };
    let weighted = shares([256, 256, 512]).await;
    assert!(moves(&halves, &weighted).iter().all(|(_, to)| *to == "n2"));

    for order in ["member set-weight n2 0", "member drain n1", "member remove n1", "leader transfer"] {
        acsctl.json(&format!("{order} --dry-run")).await;
    }
    assert_fails(&acsctl, "member remove n1", 2, "--yes").await;
    assert_fails(&acsctl, "member drain n9", 1, "the members are n0, n1, n2").await;
    assert_fails(&acsctl, "member set-weight n1 10001", 2, "0 to 10000").await;
    assert_eq!(owners(node).await, weighted);

    assert_eq!(acsctl.json("member set-weight n2 600").await["weight"], 600);
    let heavier = shares([128, 128, 768]).await;
    assert_eq!(moves(&weighted, &heavier).len(), 256);
    assert_eq!(items(&acsctl.json("partition list --node n1").await["partitions"]).len(), 128);

    assert_eq!(acsctl.json("leader transfer n2").await["role"], "LEADER");
    let drained = acsctl.json("member drain n2").await;
    assert!(drained["drained"] == true && drained["partitions"] == 0, "{drained}");
    assert!(moves(&heavier, &shares([512, 512, 0]).await).iter().all(|(from, _)| *from == "n2"));
    await_status(node, "another leader", |status| status.leader != "n2").await;
    assert_fails(&acsctl, "leader transfer n2", 1, "drained").await;
    assert!(acsctl.run("status -o table").await.stdout.contains("alive,drained"));
    wait_until("the balancer to be warned off", async || !cluster.nodes[2].is_ready().await).await;
    acsctl.json("member undrain n2").await;
    wait_until("it to be ready again", async || cluster.nodes[2].is_ready().await).await;
    shares([128, 128, 768]).await;
    assert_eq!(acsctl.json("member list").await["nodes"][2]["drained"], false);
}

#[tokio::test]
async fn connection_request_comes_from_the_owner_and_no_other_node() {
    let _room = room_for(3).await;
    let mut cluster = Cluster::new(2, "--connection-request-credentials-file wake");
    // Each node knows a login of its own, so a device can tell which one calls.
    cluster.nodes.iter().for_each(|node| drop(node.write("wake", format!("{}:knock", node.name))));
    cluster.restart().await;
    settled(&cluster.nodes[0], 2).await;
    let (acsctl, set) = (cluster.acsctl(), format!("--set {PROVISIONING_CODE}=woken"));
    let connection_request_login = Login::new("n1", "knock");
    let config = FleetConfig { connection_request_login, calling: Calling::Manual, ..cluster.nodes[0].fleet_config() };
    let fleet = register(config).await;
    let device = fleet.device(0);

    acsctl.json("member drain n1").await;
    let task = acsctl.queue(&device.id(), &set).await;
    wait_until("a refused request", async || device.ledger().connection_requests_refused > 0).await;
    assert_eq!(cluster.nodes[1].acsctl().json(&format!("task get {task}")).await["state"], "QUEUED");
    acsctl.json("member undrain n1").await;
    acsctl.json("member drain n0").await;
    assert_eq!(acsctl.finished(&task).await["state"], "SUCCEEDED");
}

#[tokio::test]
async fn run_is_woken_by_the_new_owner_when_a_mac_moves_its_device() {
    let _room = room_for(3).await;
    let cluster = Cluster::start(3, "--session-timeout 3s").await;
    settled(&cluster.nodes[0], 3).await;
    let acsctl = &cluster.acsctl();
    let set = &format!("--set {PROVISIONING_CODE}=moved");
    let has_moved = async |device: &DeviceHandle, before: Value, task: String, basis: &str| {
        assert_eq!(acsctl.finished(&task).await["state"], "SUCCEEDED");
        let after = locate(acsctl, device).await;
        assert!(before["basis"] == "DEVICE_ID" && after["basis"] == basis, "{before} {after}");
        assert_eq!(device.value(PROVISIONING_CODE).unwrap(), "moved");
        before["node"] != after["node"]
    };

    // These break off the session after their MAC has been read, and never call unasked.
    let reading = fleet(&cluster, 100..112, "drops-reply=SetParameterValues").await;
    let read = join_all(reading.devices().map(async |device| {
        let before = locate(acsctl, &device).await;
        let task = acsctl.queue(&device.id(), &format!("--get InternetGatewayDevice.WANDevice. {set}")).await;
        has_moved(&device, before, task, "DEVICE_MAC").await
    }));
    assert!(read.await.contains(&true));

    // These refuse their first owner's connection request.
    let busy = fleet(&cluster, 200..212, "wake-busy=2").await;
    let recorded = join_all(busy.devices().enumerate().map(async |(number, device)| {
        let before = locate(acsctl, &device).await;
        let task = acsctl.queue(&device.id(), set).await;
        wait_until("a refused request", async || device.ledger().connection_requests_refused > 0).await;
        acsctl.json(&format!("device update {} --mac 02:00:00:00:07:{number:02x}", device.id())).await;
        has_moved(&device, before, task, "OPERATOR_MAC").await
    }));
    assert!(recorded.await.contains(&true));
    let listed = acsctl.json("partition list").await;
    assert_eq!(items(&listed["partitions"]).iter().map(|row| row["devices"].as_u64().unwrap()).sum::<u64>(), 24);
}

#[tokio::test]
async fn no_wake_or_deadline_is_forgotten_when_the_owner_dies() {
    Box::pin(assert_work_follows_the_partitions(async |owner| owner.kill().await)).await;
}

#[tokio::test]
async fn no_wake_or_deadline_is_forgotten_when_the_owner_is_drained() {
    let drain = async |owner: &mut Node| drop(owner.acsctl().json(&format!("member drain {}", owner.name)).await);
    Box::pin(assert_work_follows_the_partitions(drain)).await;
}

async fn assert_work_follows_the_partitions(dispossess: impl AsyncFnOnce(&mut Node)) {
    let _room = room_for(3).await;
    let mut cluster = Cluster::start(3, "").await;
    let victim = leader(&cluster.nodes).await;
    let (name, survivor) = (cluster.nodes[victim].name.clone(), (victim + 1) % 3);
    let acsctl = cluster.nodes[survivor].acsctl();
    let (idle, busy) = (fleet(&cluster, 100..101, "").await, fleet(&cluster, 200..201, "wake-busy=2").await);
    let unreachable = fleet(&cluster, 300..301, "wake-bad-url").await;
    // Which node has which partitions depends on random ids, so give the victim all of them.
    for node in cluster.nodes.iter().filter(|node| node.name != name) {
        acsctl.json(&format!("member set-weight {} 0", node.name)).await;
    }
    await_status(&cluster.nodes[survivor], "one owner", |status| member(status, &name).partitions == 1024).await;
    let (idle, busy) = (idle.device(0), busy.device(0));

    let set = format!("--set {PROVISIONING_CODE}=woken");
    let retried = acsctl.queue(&busy.id(), &set).await;
    wait_until("a refused request", async || busy.ledger().connection_requests_refused > 0).await;
    let overdue = acsctl.queue(&unreachable.device(0).id(), &format!("{set} --ttl 3s")).await;
    dispossess(&mut cluster.nodes[victim]).await;
    let orphaned = acsctl.queue(&idle.id(), &set).await;

    for (task, state) in [(retried, "SUCCEEDED"), (orphaned, "SUCCEEDED"), (overdue, "EXPIRED")] {
        assert_eq!(acsctl.finished(&task).await["state"], state);
    }
    assert_ne!(locate(&acsctl, &idle).await["node"], *name);
}
