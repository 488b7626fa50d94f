//! Faults that take root: a full disk, a cut link, a changing DNS and a NAT. Run them with
//! `cargo test --workspace -- --ignored`.
//!
//! Each test runs itself again in mount and network namespaces of its own, so it changes nothing outside them.

mod nat;

use crate::disks::bulky_write;
use crate::{PAUSE, assert_gives_up, room_for};
use acsd_chaos_tests::{Api, Load, assert_replicas_agree, await_status, leader, member, settled};
use acsd_proto::v1::node::Liveness;
use acsd_testbed::{Cluster, Node, register, wait_until};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::Command;

const INSIDE: &str = "CHAOS_TEST_IS_IN_ITS_NAMESPACES";

fn execute(program: &str, arguments: &[&str]) {
    let output = Command::new(program).args(arguments).env(INSIDE, "1").output();
    let output = output.unwrap_or_else(|error| panic!("these tests need the program {program}: {error}"));
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{program} {arguments:?} failed (it needs root):\n{stdout}{stderr}");
    assert!(!stdout.contains("running 0 tests"));
}

async fn in_namespaces(test: impl Future<Output = ()>) {
    if std::env::var_os(INSIDE).is_some() {
        execute("ip", &["link", "set", "lo", "up"]);
        return test.await;
    }
    let _room = room_for(5).await;
    let (program, thread) = (std::env::current_exe().unwrap(), std::thread::current());
    execute(
        "unshare",
        &["--mount", "--net", program.to_str().unwrap(), "--ignored", "--exact", thread.name().unwrap()],
    );
}

/// Only gossip tells the leader of another node's open session.
async fn await_gossip(nodes: &[Node]) {
    let mut devices: Vec<_> = nodes.iter().map(|node| node.raw_device(&node.name)).collect();
    for device in &mut devices {
        device.begin(&["1 BOOT"]).await;
    }
    await_status(&nodes[0], "gossip from all", |status| status.nodes.iter().all(|node| node.sessions > 0)).await;
}

fn drop_packets(rules: &str) {
    execute("nft", &[&format!("table ip cut {{ chain out {{ type filter hook output priority 0; {rules} }}; }}")]);
}

/// Gives a node a small disk, and returns what fills it.
fn small_disk(node: &Node) -> impl Fn() -> std::path::PathBuf + use<> {
    let path = node.data_dir();
    fs::create_dir(&path).unwrap();
    execute("mount", &["-t", "tmpfs", "-o", "size=24m", "tmpfs", path.to_str().unwrap()]);
    move || {
        let ballast = path.join("ballast");
        let full = std::io::copy(&mut std::io::repeat(1), &mut File::create(&ballast).unwrap()).unwrap_err();
        assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
        ballast
    }
}

#[tokio::test]
#[ignore = "needs root, unshare, mount, ip and nft"]
async fn full_disk_stops_a_node_cleanly_with_nothing_lost() {
    in_namespaces(Box::pin(async {
        // A lone node has no other copy to make up for a loss.
        for size in [1, 3] {
            let mut cluster = Cluster::new(size, "--snapshot-floor 64KiB");
            let fill = small_disk(&cluster.nodes[0]);
            cluster.restart().await;
            settled(&cluster.nodes[0], size).await;
            cluster.acsctl().json("leader transfer n0").await;
            let nodes = &mut cluster.nodes;
            let (fleet, load) = (register(nodes[0].fleet_config()).await, Load::start(nodes, PAUSE / 5).await);
            load.goes_on().await;

            let (failed_before, ballast, api) = (load.failed_sessions(), fill(), Api::of(&nodes[0]));
            let is_refused = async || api.devices().update_device(bulky_write(&fleet.device(0).id())).await.is_err();
            wait_until("the disk to refuse", is_refused).await;
            assert_gives_up(&mut nodes[0], "No space left").await;
            assert!(!nodes[0].log().contains("panicked"));
            if size > 1 {
                load.goes_on().await;
            }
            // A supervisor starts it again before anyone has made room.
            nodes[0].spawn();
            assert_gives_up(&mut nodes[0], "No space left").await;

            fs::remove_file(ballast).unwrap();
            nodes[0].restart().await;
            load.goes_on().await;
            load.assert_unnoticed(&failed_before, 0);
            load.verify(&nodes[0]).await;
            assert_replicas_agree(&nodes[0], size).await;
            execute("umount", &["--lazy", nodes[0].data_dir().to_str().unwrap()]);
        }
    }))
    .await;
}

#[tokio::test]
#[ignore = "needs root, unshare, mount, ip and nft"]
async fn cut_link_causes_no_election_storm_and_no_loss_of_quorum() {
    const FIRST_GROUP: usize = 61_000;
    in_namespaces(Box::pin(async {
        let mut nodes = Cluster::new(3, "--removal-grace 1s").nodes;
        // All have one address, so the firewall tells them apart by their group.
        for (index, node) in nodes.iter_mut().enumerate() {
            let mut command = node.command();
            command.gid((FIRST_GROUP + index) as u32);
            node.spawn_with(command);
        }
        let at = leader(&nodes).await;
        let (far, third) = ((at + 1) % 3, (at + 2) % 3);
        for node in &mut nodes {
            node.ready().await;
        }
        let (load, term) = (Load::start(&nodes, PAUSE).await, settled(&nodes[third], 3).await.term);
        let failed_before = load.failed_sessions();
        let rule = |from: usize, to: usize| {
            format!(
                "meta skgid {} meta l4proto {{ tcp, udp }} th dport {} drop;",
                FIRST_GROUP + from,
                nodes[to].peer().port()
            )
        };
        drop_packets(&[rule(at, far), rule(far, at)].concat());

        // It stops being ready only after many election timeouts.
        wait_until("the far node to stop being ready", async || !nodes[far].is_ready().await).await;
        let is_cut_off = |node: &acsd_proto::v1::Node| node.partitions == 0 && node.liveness() == Liveness::Unreachable;
        await_status(&nodes[third], "it cut off", |status| is_cut_off(member(status, &nodes[far].name))).await;
        load.goes_on().await;

        execute("nft", &["delete table ip cut"]);
        nodes[far].ready().await;
        let status = settled(&nodes[far], 3).await;
        assert!(status.term <= term + 1, "the term rose from {term} to {}", status.term);
        load.is_served_by(far).await;
        load.assert_unnoticed(&failed_before, far);
        load.verify(&nodes[far]).await;
        assert_replicas_agree(&nodes[far], 3).await;
    }))
    .await;
}

#[tokio::test]
#[ignore = "needs root, unshare, mount, ip and nft"]
async fn cluster_without_gossip_says_so_and_still_gets_over_a_dead_node() {
    in_namespaces(Box::pin(async {
        drop_packets("meta l4proto udp drop;");
        let mut nodes = Cluster::start(3, "").await.nodes;
        let at = leader(&nodes).await;
        nodes.swap(0, at);
        let is_reported = |warning: &String| warning.contains("is UDP open");
        await_status(&nodes[1], "the missing gossip", |status| status.warnings.iter().any(is_reported)).await;
        nodes[0].kill().await;
        await_status(&nodes[1], "new owners", |status| member(status, &nodes[0].name).partitions == 0).await;

        execute("nft", &["delete table ip cut"]);
        nodes[0].restart().await;
        await_gossip(&nodes).await;
        await_status(&nodes[1], "no warning", |status| status.warnings.is_empty()).await;
    }))
    .await;
}

#[tokio::test]
#[ignore = "needs root, unshare, mount, ip and nft"]
async fn cluster_follows_advertised_names_whose_addresses_change() {
    in_namespaces(Box::pin(change_addresses(true))).await;
}

#[tokio::test]
#[ignore = "needs root, unshare, mount, ip and nft"]
async fn cluster_finds_itself_by_one_name_when_addresses_change() {
    in_namespaces(Box::pin(change_addresses(false))).await;
}

/// As in Kubernetes: one name stands for all the nodes, and each start brings a new address.
async fn change_addresses(is_advertised: bool) {
    let mut nodes = Cluster::new(3, "").nodes;
    let (hosts, port) = (nodes[0].write("hosts", ""), nodes[0].ports.address(5).port());
    execute("mount", &["--bind", hosts.to_str().unwrap(), "/etc/hosts"]);
    let place = |nodes: &mut [Node], networks: [u8; 3]| {
        let mut lines = String::new();
        for (index, (node, network)) in nodes.iter_mut().zip(networks).enumerate() {
            let (ip, name) = (format!("127.0.{network}.{}", index + 1), format!("{}.acs.test", node.name));
            lines += &format!("{ip} acs.test\n{ip} {name}\n");
            node.flags = format!("--cluster-key-file cluster.key --bootstrap-expect 3 --join acs.test:{port}");
            node.flags += &format!(" --peer-listen {ip}:{port}");
            if is_advertised {
                node.flags += &format!(" --peer-advertise {name}:{port}");
            }
        }
        fs::write(&hosts, lines).unwrap();
    };
    place(&mut nodes, [1, 1, 1]);
    nodes.iter_mut().for_each(Node::spawn);
    let cluster = settled(&nodes[0], 3).await.cluster_id;
    for node in &mut nodes {
        node.ready().await;
    }
    let load = Load::start(&nodes, PAUSE).await;

    for (networks, moved) in [([2, 1, 1], 0..1), ([3, 3, 3], 0..3)] {
        load.goes_on().await;
        place(&mut nodes, networks);
        nodes[moved.clone()].iter_mut().for_each(Node::spawn);
        for node in &mut nodes[moved] {
            node.ready().await;
        }
        assert_eq!(settled(&nodes[0], 3).await.cluster_id, cluster);
        await_gossip(&nodes).await;
    }
    load.verify(&nodes[0]).await;
    assert_replicas_agree(&nodes[0], 3).await;
}
