//! Backups, and the loss of a majority.

use crate::{assert_fails, assert_gives_up, newcomer, room_for};
use acs_sim::{Calling, DeviceHandle, FleetConfig, event_code};
use acsd_chaos_tests::{assert_replicas_agree, leader, settled};
use acsd_testbed::{Acsctl, Cluster, Node, command, register, run, wait_until};
use std::fs;

/// Devices that get their work only when the test has them call.
fn unwakeable(config: FleetConfig) -> FleetConfig {
    FleetConfig { devices: 2, quirks: vec!["wake-bad-url".parse().unwrap()], calling: Calling::Manual, ..config }
}

async fn call(device: &DeviceHandle) {
    device.inform(&[event_code::CONNECTION_REQUEST]).await.unwrap();
}

async fn state(acsctl: &Acsctl, task: &str) -> serde_json::Value {
    acsctl.json(&format!("task get {task}")).await["state"].clone()
}

#[tokio::test]
async fn restored_backup_holds_unfinished_work_until_it_is_released() {
    let _room = room_for(3).await;
    let mut cluster = Cluster::start(3, "").await;
    let fleet = register(unwakeable(cluster.nodes[0].fleet_config())).await;
    let (acsctl, done, pending) = (cluster.acsctl(), fleet.device(0), fleet.device(1));
    let tasks = [acsctl.queue(&done.id(), "--reboot").await, acsctl.queue(&pending.id(), "--reboot").await];
    let home = cluster.nodes[0].home().to_owned();
    acsctl.json("snapshot save backup").await;
    acsctl.json(&format!("device update {} --add-tag saved", done.id())).await;
    assert_fails(&acsctl, "snapshot save backup", 2, "--yes").await;
    let saved = acsctl.json(&format!("snapshot save backup --yes --endpoints {}", cluster.nodes[2].api())).await;
    assert_eq!(acsctl.json("snapshot verify backup").await, saved);
    call(&done).await;
    wait_until("the reboot", async || done.ledger().reboots == 1).await;
    acsctl.json(&format!("device update {} --add-tag too-late", done.id())).await;
    let events = acsctl.events(&pending.id()).await;

    let restore = |file: &str| format!("snapshot restore {file} --data-dir data --cluster-key-file cluster.key");
    assert_fails(&acsctl, &restore("backup"), 1, "in use by another acsd").await;
    cluster.nodes.iter_mut().for_each(Node::pause);
    cluster.nodes[0].kill().await;
    assert_fails(&acsctl, &restore("backup"), 1, "already holds a node's data").await;
    for node in &mut cluster.nodes {
        node.wipe().await;
    }
    let mut damaged = fs::read(home.join("backup")).unwrap();
    *damaged.iter_mut().nth_back(40).unwrap() ^= 1;
    fs::write(home.join("damaged"), damaged).unwrap();
    assert_fails(&acsctl, "snapshot verify damaged", 1, "is damaged").await;
    assert_fails(&acsctl, &restore("damaged"), 1, "is damaged").await;
    acsctl.json(&format!("{} --dry-run", restore("backup"))).await;
    assert!(!home.join("data").exists());
    let restored = acsctl.json(&restore("backup")).await;
    assert_ne!(restored["clusterId"], saved["clusterId"]);

    // The nodes start as they always do.
    cluster.restart().await;
    assert_eq!(restored["clusterId"], settled(&cluster.nodes[1], 3).await.cluster_id);
    assert_eq!(acsctl.json(&format!("device get {}", done.id())).await["tags"], serde_json::json!(["saved"]));
    assert_eq!(acsctl.events(&pending.id()).await, events);
    for (device, task) in [&done, &pending].into_iter().zip(&tasks) {
        call(device).await;
        assert_eq!(state(&acsctl, task).await, "HELD");
    }
    assert_eq!([done.ledger().received("Reboot"), pending.ledger().received("Reboot")], [1, 0]);

    acsctl.json(&format!("task cancel {}", tasks[0])).await;
    acsctl.json(&format!("task release {} --yes", tasks[1])).await;
    call(&done).await;
    call(&pending).await;
    assert_eq!([done.ledger().received("Reboot"), pending.ledger().received("Reboot")], [1, 1]);
    assert_replicas_agree(&cluster.nodes[0], 3).await;
}

#[tokio::test]
async fn restored_campaign_does_not_reboot_the_fleet_again() {
    let _room = room_for(2).await;
    let mut node = Node::start("").await;
    let (fleet, acsctl) = (register(unwakeable(node.fleet_config())).await, node.acsctl());
    let created = acsctl.json("task create --filter '' --reboot --yes").await;
    let task = created["id"].as_str().unwrap();
    let reboots = || fleet.devices().map(|device| device.ledger().received("Reboot")).collect::<Vec<_>>();
    let call_all = async || {
        for device in fleet.devices() {
            // One that is rebooting cannot.
            let _ = device.inform(&[event_code::CONNECTION_REQUEST]).await;
        }
        state(&acsctl, task).await
    };
    acsctl.json("snapshot save backup").await;
    wait_until("the campaign", async || call_all().await == "SUCCEEDED").await;

    node.write("key", fs::read(node.data_dir().join("cluster.key")).unwrap());
    node.wipe().await;
    acsctl.json("snapshot restore backup --data-dir data --cluster-key-file key").await;
    node.flags = "--cluster-key-file key".into();
    node.restart().await;
    for device in fleet.devices() {
        call(&device).await;
    }
    assert_eq!((state(&acsctl, task).await, reboots()), ("HELD".into(), vec![1, 1]));
    acsctl.json("task release --all-held --yes").await;
    wait_until("the released campaign", async || call_all().await == "SUCCEEDED").await;
    assert_eq!(reboots(), [2, 2]);
}

#[tokio::test]
async fn wiped_founders_found_no_second_cluster_beside_a_survivor_that_they_do_not_list() {
    let _room = room_for(3).await;
    let mut nodes = Cluster::start(2, "").await.nodes;
    let mut survivor = newcomer("survivor", &nodes[0], &nodes[0].home().join("cluster.key"));
    register(nodes[0].fleet_config()).await;
    survivor.restart().await;
    settled(&survivor, 3).await;
    for node in &mut nodes {
        node.wipe().await;
    }

    wait_until("the survivor to stop being ready", async || !survivor.is_ready().await).await;
    nodes.iter_mut().for_each(Node::spawn);
    for node in &mut nodes {
        node.logged(&["waiting for the cluster of peer survivor"]).await;
    }
    for node in &mut nodes {
        node.kill().await;
    }

    survivor.kill().await;
    survivor.acsctl().json("member recover --data-dir data --cluster-key-file cluster.key --yes").await;
    survivor.restart().await;
    nodes.iter_mut().for_each(Node::spawn);
    assert_eq!(settled(&nodes[1], 3).await.devices, 1);
}

#[tokio::test]
async fn without_a_majority_nothing_is_acknowledged_and_a_survivor_is_recovered_only_deliberately() {
    let _room = room_for(5).await;
    let mut nodes = Cluster::start(4, "").await.nodes;
    // The leader survives, and so is sure to have every write.
    let at = leader(&nodes).await;
    nodes.swap(0, at);
    let fleet = register(unwakeable(nodes[0].fleet_config())).await;
    let (acsctl, device) = (nodes[0].acsctl(), fleet.device(0));
    let task = acsctl.queue(&device.id(), "--reboot").await;
    nodes[2].wipe().await;
    nodes[3].wipe().await;

    let impatient =
        FleetConfig { first_number: 9, timeout: std::time::Duration::from_secs(3), ..nodes[0].fleet_config() };
    let newborn = acs_sim::Fleet::start(FleetConfig { calling: Calling::Manual, ..impatient }).await.unwrap();
    assert!(newborn.device(0).inform(&[]).await.is_err());
    assert_eq!(newborn.device(0).ledger().informs_acknowledged, 0);
    assert_fails(&acsctl, "status", 3, "no leader").await;
    // Fresh nodes cannot make up the majority, and do not found a second cluster.
    nodes[2].spawn();
    wait_until("the survivor to stop being ready", async || !nodes[0].is_ready().await).await;
    assert!(!nodes[2].is_ready().await);
    nodes[2].wipe().await;
    nodes[2].write(&format!("{}.log", nodes[2].name), "");

    let recover = "member recover --data-dir data --cluster-key-file cluster.key";
    assert_fails(&acsctl, &format!("{recover} --yes"), 1, "in use by another acsd").await;
    nodes[0].kill().await;
    assert_fails(&acsctl, &format!("{recover} --yes"), 1, &format!("still running: {}", nodes[1].name)).await;
    nodes[1].kill().await;
    assert_fails(&acsctl, recover, 2, "--yes").await;
    let unconfirmed =
        run(command("acsd", "recover --data-dir data --cluster-key-file cluster.key", nodes[0].home())).await;
    assert!(unconfirmed.code == Some(1) && unconfirmed.stdout.contains("log ends at term"), "{unconfirmed:#?}");
    assert!(acsctl.json(&format!("{recover} --dry-run")).await["index"].is_string());
    acsctl.json(&format!("{recover} --yes")).await;

    // An old member that is started by mistake neither captures an empty node nor drives out the recovered one.
    nodes[1].spawn();
    nodes[2].spawn();
    nodes[2].logged(&["waiting for the cluster of peer", &nodes[1].name]).await;
    nodes[0].restart().await;
    call(&device).await;
    assert_eq!((state(&acsctl, &task).await, device.ledger().received("Reboot")), ("HELD".into(), 0));
    let mut fresh = newcomer("fresh", &nodes[0], &nodes[0].home().join("cluster.key"));
    fresh.spawn();
    assert_gives_up(&mut nodes[1], "another cluster's data").await;
    assert!(settled(&fresh, 3).await.devices >= 2);
    assert_replicas_agree(&fresh, 3).await;
}
