//! Founding, growing, shrinking, and being turned away.

use crate::{PAUSE, assert_fails, assert_gives_up, newcomer, room_for};
use acsd_chaos_tests::{Api, Load, assert_replicas_agree, await_status, member, settled};
use acsd_testbed::{Cluster, Node, register, wait_until};

#[tokio::test]
async fn nodes_named_in_dns_form_one_cluster_whatever_order_they_start_in() {
    let _room = room_for(4).await;
    let mut nodes = Cluster::new(4, "").nodes;
    let names: Vec<_> = nodes.iter().map(|node| format!("localhost:{}", node.peer().port())).collect();
    for (node, name) in nodes.iter_mut().zip(&names) {
        let join = names.join(",");
        node.flags =
            format!("--cluster-key-file cluster.key --bootstrap-expect 3 --join {join} --peer-advertise {name}");
    }
    // Three are up after these, but the last is no founder.
    for index in [3, 2, 0] {
        nodes[index].spawn();
        let api = Api::of(&nodes[index]);
        let says_why = async || api.status().await.is_some_and(|it| it.warnings[0].contains("waiting for 3 nodes"));
        wait_until("the reason for waiting", says_why).await;
        assert!(!nodes[index].is_ready().await);
    }
    assert_fails(&nodes[0].acsctl(), "status", 3, &nodes[1].peer().port().to_string()).await;

    nodes[1].restart().await;
    let cluster = settled(&nodes[1], 4).await.cluster_id;
    for (node, name) in nodes.iter().zip(&names) {
        let status = settled(node, 4).await;
        assert_eq!((&status.cluster_id, &member(&status, &node.name).peer_address), (&cluster, name));
    }
}

#[tokio::test]
async fn misfits_are_refused_with_the_reason_and_keep_their_data() {
    let _room = room_for(2).await;
    let member = Node::start("").await;
    let key = member.data_dir().join("cluster.key");

    let mut wrong_key = newcomer("wrong-key", &member, &key);
    wrong_key.write("cluster.key", [7; 32]);
    let mut too_new = newcomer("too-new", &member, &key);
    too_new.flags += " --pretend-formats 900-901";
    let mut stranger = newcomer("stranger", &member, &key);
    let joining = std::mem::replace(&mut stranger.flags, "--cluster-key-file cluster.key".into());
    stranger.restart().await;
    register(stranger.fleet_config()).await;
    stranger.flags = joining;
    let mut namesake = newcomer(&member.name, &member, &key);
    for (node, reason) in [
        (&mut wrong_key, "wrong cluster key"),
        (&mut too_new, "incompatible version"),
        (&mut stranger, "another cluster's data"),
        (&mut namesake, "in use by a live node"),
    ] {
        node.spawn();
        assert_gives_up(node, reason).await;
    }

    assert_eq!(settled(&member, 1).await.devices, 0);
    stranger.flags = "--cluster-key-file cluster.key".into();
    stranger.restart().await;
    assert_eq!(settled(&stranger, 1).await.devices, 1);
}

#[tokio::test]
async fn first_node_that_loses_its_disk_rejoins_though_it_was_never_told_of_a_peer() {
    let _room = room_for(6).await;
    let mut first = Node::new("first", "--cluster-key-file cluster.key");
    let key = first.write("cluster.key", [3; 32]);
    first.restart().await;
    register(first.fleet_config()).await;
    let mut others = ["second", "third"].map(|name| newcomer(name, &first, &key));
    others.iter_mut().for_each(Node::spawn);
    let cluster = settled(&first, 3).await.cluster_id;

    first.wipe().await;
    await_status(&others[0], "new owners", |status| member(status, "first").partitions == 0).await;
    first.restart().await;
    let status = Api::of(&first).status().await.unwrap();
    assert_eq!((status.cluster_id, status.devices), (cluster, 1));
    settled(&first, 3).await;
    assert_replicas_agree(&first, 3).await;
}

#[tokio::test]
async fn peer_port_serves_nobody_without_the_key() {
    let _room = room_for(2).await;
    let nodes = Cluster::start(2, "").await.nodes;
    // An operator mistakes it for the API's port, with or without TLS.
    for scheme in ["http", "https"] {
        let line = format!("status --timeout 1s --endpoints {scheme}://{}", nodes[0].peer());
        assert_fails(&nodes[0].acsctl(), &line, 3, "no node could serve the request").await;
    }
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for size in [0, 31, 200, 9000] {
        socket.send_to(&vec![1; size], nodes[0].peer()).unwrap();
    }
    let mut device = nodes[0].raw_device("gossiped");
    device.begin(&["0 BOOTSTRAP"]).await;
    settled(&nodes[0], 2).await;
    nodes[1].acsctl().json("leader transfer n1").await;
    await_status(&nodes[1], "that gossip goes on", |status| member(status, "n0").sessions == 1).await;
}

#[tokio::test]
async fn lone_node_grows_to_three_and_seven_and_shrinks_to_three_under_load() {
    let _room = room_for(10).await;
    let first = Node::start("").await;
    let key = first.data_dir().join("cluster.key");
    let mut nodes: Vec<_> = (1..7).map(|number| newcomer(&format!("n{number}"), &first, &key)).collect();
    nodes.insert(0, first);
    let load = Load::start(&nodes, PAUSE * 3).await;
    load.goes_on().await;

    for (from, to) in [(1, 3), (3, 7)] {
        nodes[from..to].iter_mut().for_each(Node::spawn);
        let status = settled(&nodes[0], to).await;
        assert_eq!(status.survives_failures, if to == 3 { 1 } else { 2 });
        for index in from..to {
            load.is_served_by(index).await;
        }
        load.goes_on().await;
        assert_replicas_agree(&nodes[to - 1], to).await;
    }

    // The first node, which has led so far, goes too. One is removed through its own API.
    let failed_before = load.failed_sessions();
    for (leaver, asked) in [(0, 4), (1, 1), (2, 5), (3, 6)] {
        nodes[asked].acsctl().json(&format!("member remove {} --yes", nodes[leaver].name)).await;
        assert_gives_up(&mut nodes[leaver], "removed from the cluster by an operator").await;
    }
    settled(&nodes[6], 3).await;
    load.goes_on().await;
    assert_eq!(load.failed_sessions()[4..], failed_before[4..]);
    load.verify(&nodes[4]).await;
    assert_replicas_agree(&nodes[5], 3).await;
}
