//! Any node serves any device.

use crate::room_for;
use acs_sim::{Calling, FleetConfig, Rotation};
use acsd_chaos_tests::{PROVISIONING_CODE, assert_replicas_agree, await_status, leader, member, settled};
use acsd_testbed::{Cluster, register};

#[tokio::test]
async fn task_from_any_node_runs_in_a_session_whose_every_request_goes_to_another_node() {
    let _room = room_for(3).await;
    let cluster = Cluster::start(3, "").await;
    let config = FleetConfig { devices: 3, rotation: Rotation::Request, ..cluster.fleet_config() };
    let fleet = register(config).await;
    for (round, node) in cluster.nodes.iter().enumerate() {
        for device in fleet.devices() {
            let steps =
                format!("--set {PROVISIONING_CODE}={round} --refresh InternetGatewayDevice.DeviceInfo. --reboot");
            node.acsctl().task(&device.id(), &steps).await;
            assert_eq!(device.value(PROVISIONING_CODE), Some(round.to_string()));
            assert_eq!(device.ledger().reboots, round as u64 + 1);
        }
    }
    assert_eq!(fleet.progress().last_error, None);
    assert_replicas_agree(&cluster.nodes[0], 3).await;
}

#[tokio::test]
async fn device_that_cannot_be_woken_gets_another_nodes_task_when_it_calls() {
    let _room = room_for(3).await;
    let cluster = Cluster::start(3, "").await;
    let quirks = vec!["wake-bad-url".parse().unwrap()];
    let fleet = register(FleetConfig { quirks, calling: Calling::Manual, ..cluster.fleet_config() }).await;
    let device = fleet.device(0);
    for round in 0..9 {
        let acsctl = cluster.nodes[round / 3].acsctl();
        let task = acsctl.queue(&device.id(), &format!("--set {PROVISIONING_CODE}={round}")).await;
        device.inform(&[acs_sim::event_code::CONNECTION_REQUEST]).await.unwrap();
        assert_eq!(device.value(PROVISIONING_CODE), Some(round.to_string()));
        assert_eq!(acsctl.finished(&task).await["state"], "SUCCEEDED");
    }
}

#[tokio::test]
async fn new_session_is_redirected_to_the_owner_if_that_is_asked_for() {
    let _room = room_for(3).await;
    let cluster = Cluster::start(3, "--redirect-to-owner").await;
    settled(&cluster.nodes[0], 3).await;
    let mut device = cluster.nodes[0].raw_device("redirected");
    device.session(&["0 BOOTSTRAP"]).await;
    for node in &cluster.nodes {
        let location = node.acsctl().json(&format!("device locate {}", device.id())).await;
        (device.acs, device.connection, device.cookie) = (node.cwmp(), None, None);
        let reply = device.post(device.inform_xml(&["2 PERIODIC"])).await;
        if location["node"] == *node.name {
            assert_eq!((reply.status, device.exchange("").await), (200, None));
        } else {
            assert_eq!(reply.status, 307);
            assert!(reply.header("location").unwrap().starts_with(location["cwmpUrl"].as_str().unwrap()));
        }
    }

    let fleet = register(FleetConfig { devices: 4, ..cluster.nodes[0].fleet_config() }).await;
    for device in fleet.devices() {
        cluster.acsctl().task(&device.id(), &format!("--set {PROVISIONING_CODE}=found")).await;
    }
    assert_eq!(fleet.progress().last_error, None);
}

#[tokio::test]
async fn status_shows_the_load_that_gossip_carries() {
    let _room = room_for(3).await;
    let nodes = Cluster::start(3, "").await.nodes;
    let at = leader(&nodes).await;
    let (busy, asked) = (&nodes[(at + 1) % 3], &nodes[(at + 2) % 3]);
    let mut devices = ["first", "second"].map(|serial_number| busy.raw_device(serial_number));
    for device in &mut devices {
        device.begin(&["0 BOOTSTRAP"]).await;
    }
    await_status(asked, "two open sessions", |status| member(status, &busy.name).sessions == 2).await;

    let screen = asked.acsctl().run("status -o table").await.stdout;
    let row = |start: &str| {
        let line = screen.lines().find(|line| line.starts_with(start)).unwrap_or_else(|| panic!("{screen}"));
        line.split_whitespace().collect::<Vec<_>>()
    };
    assert_eq!((row("leader").len(), row("term").len()), (2, 2));
    assert_eq!(row("NAME")[..7], ["NAME", "ROLE", "STATE", "PARTITIONS", "SESSIONS", "LAG", "VERSION"]);
    let cells = row(&busy.name);
    assert_eq!([cells[2], cells[4], cells[6]], ["alive", "2", env!("CARGO_PKG_VERSION")]);
    assert!(["341", "342"].contains(&cells[3]) && cells[5].parse::<u64>().is_ok(), "{screen}");
}
