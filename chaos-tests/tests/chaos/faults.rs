//! Nodes that die, pause and flap.

use crate::{PAUSE, assert_fails, assert_gives_up, room_for};
use acsd_chaos_tests::{Load, assert_replicas_agree, await_status, leader, member, owners, settled};
use acsd_cwmp::{AcsRequest, CpeMessage, CpeRequest, CpeResponse, Inform, InformEvent};
use acsd_proto::v1::node::{Liveness, Role};
use acsd_testbed::{Acsctl, Cluster, Node};

async fn await_given_up(observer: &Node, name: &str) {
    let is_given_up = |node: &acsd_proto::v1::Node| node.partitions == 0 && node.liveness() == Liveness::Down;
    await_status(observer, &format!("{name} given up"), |status| is_given_up(member(status, name))).await;
}

#[tokio::test]
async fn killed_leader_goes_unnoticed_and_returns_with_its_disk_or_an_empty_one() {
    let _room = room_for(3).await;
    let mut nodes = Cluster::start(3, "").await.nodes;
    let load = Load::start(&nodes, PAUSE).await;
    for keeps_its_disk in [true, false] {
        let at = leader(&nodes).await;
        let (name, other) = (nodes[at].name.clone(), (at + 1) % 3);
        let (id, owners_before) = (member(&settled(&nodes[at], 3).await, &name).id, owners(&nodes[at]).await);
        load.goes_on().await;
        let (everyone, failed_before) = (Acsctl::new(&nodes), load.failed_sessions());
        match keeps_its_disk {
            true => nodes[at].kill().await,
            false => nodes[at].wipe().await,
        }
        // acsctl finds the dead node first, and waits out the election on the next.
        let endpoints = format!("--endpoints {},{}", nodes[at].api(), nodes[other].api());
        assert_eq!(everyone.json(&format!("device count {endpoints}")).await["count"], 4);
        await_given_up(&nodes[other], &name).await;
        let kept = owners_before.iter().zip(owners(&nodes[other]).await);
        assert!(kept.filter(|(before, _)| **before != name).all(|(before, after)| *before == after));
        assert_fails(&everyone, &format!("member remove {} --yes", nodes[other].name), 1, "too few").await;
        load.goes_on().await;

        nodes[at].restart().await;
        assert_eq!(member(&settled(&nodes[at], 3).await, &name).id == id, keeps_its_disk);
        load.is_served_by(at).await;
        load.assert_unnoticed(&failed_before, at);
    }
    load.verify(&nodes[0]).await;
    assert_replicas_agree(&nodes[0], 3).await;
}

#[tokio::test]
async fn dead_voter_gives_way_to_a_learner_and_is_taken_back() {
    let _room = room_for(6).await;
    let mut nodes = Cluster::start(6, "--removal-grace 3s").await.nodes;
    let status = settled(&nodes[0], 6).await;
    let voter = nodes.iter().position(|node| member(&status, &node.name).role() == Role::Voter).unwrap();
    nodes.swap(0, voter);
    nodes[0].kill().await;
    assert_eq!(settled(&nodes[1], 5).await.survives_failures, 2);
    nodes[1].raw_device("meanwhile").session(&["0 BOOTSTRAP"]).await;

    nodes[0].restart().await;
    let (returned, name) = (settled(&nodes[0], 6).await, &nodes[0].name);
    assert_eq!((member(&returned, name).id, member(&returned, name).role()), (member(&status, name).id, Role::Learner));
    assert_eq!(returned.devices, 1);
    assert_replicas_agree(&nodes[0], 6).await;

    nodes[0].wipe().await;
    settled(&nodes[1], 5).await;
    nodes[0].restart().await;
    assert_eq!(settled(&nodes[0], 6).await.devices, 1);
}

#[tokio::test]
async fn pausing_and_flapping_cause_no_election_storm() {
    let _room = room_for(6).await;
    let mut nodes = Cluster::start(3, "--removal-grace 1s").await.nodes;
    let old_leader = leader(&nodes).await;
    nodes.swap(0, old_leader);
    let load = Load::start(&nodes, PAUSE).await;
    let (name, failed_before) = (nodes[0].name.clone(), load.failed_sessions());
    nodes[0].pause();
    // acsctl's first endpoint takes the connection, and never answers.
    assert_eq!(Acsctl::new(&nodes).json("device count").await["count"], 4);
    await_given_up(&nodes[1], &name).await;
    let term = await_status(&nodes[1], "a leader", |_| true).await.term;
    nodes[0].resume();

    for by_pausing in [false, true, false, true] {
        await_status(&nodes[1], "its return", |status| member(status, &name).liveness() == Liveness::Alive).await;
        match by_pausing {
            true => nodes[0].pause(),
            false => nodes[0].kill().await,
        }
        await_given_up(&nodes[1], &name).await;
        match by_pausing {
            true => nodes[0].resume(),
            false => nodes[0].restart().await,
        }
    }
    // A node that disturbed the others would cost an election at each of its five returns. A busy machine may cause one.
    let status = settled(&nodes[0], 3).await;
    assert!(status.term <= term + 2, "the term rose from {term} to {}", status.term);
    load.goes_on().await;
    load.assert_unnoticed(&failed_before, 0);
    load.verify(&nodes[0]).await;
    assert_replicas_agree(&nodes[0], 3).await;
}

#[tokio::test]
async fn cluster_that_is_killed_all_at_once_loses_nothing() {
    let _room = room_for(3).await;
    let mut cluster = Cluster::start(3, "--snapshot-floor 8KiB").await;
    let load = Load::start(&cluster.nodes, PAUSE / 5).await;
    for _ in 0..2 {
        load.goes_on().await;
        cluster.nodes.iter_mut().for_each(Node::pause);
        cluster.restart().await;
    }
    load.goes_on().await;
    load.verify(&cluster.nodes[0]).await;
    assert_replicas_agree(&cluster.nodes[0], 3).await;
}

#[tokio::test]
async fn node_that_is_removed_while_it_is_down_stays_out() {
    let _room = room_for(3).await;
    let mut nodes = Cluster::start(3, "").await.nodes;
    settled(&nodes[0], 3).await;
    nodes[2].kill().await;
    nodes[0].acsctl().json("member remove n2 --yes").await;
    settled(&nodes[0], 2).await;
    nodes[2].spawn();
    assert_gives_up(&mut nodes[2], "move its data directory aside").await;
    nodes[2].wipe().await;
    nodes[2].restart().await;
    settled(&nodes[2], 3).await;
}

#[tokio::test]
async fn reboot_that_was_sent_by_a_node_that_died_is_not_sent_again() {
    let _room = room_for(3).await;
    let mut nodes = Cluster::start(3, "").await.nodes;
    let at = leader(&nodes).await;
    nodes.swap(0, at);
    let (mut device, acsctl) = (nodes[0].raw_device("rebooted"), nodes[1].acsctl());
    device.session(&["0 BOOTSTRAP"]).await;
    let task = acsctl.queue(&device.id(), "--reboot").await;
    device.begin(&["6 CONNECTION REQUEST"]).await;
    let Some(AcsRequest::Reboot { command_key }) = device.exchange("").await else { panic!("no Reboot was sent") };
    nodes[0].kill().await;

    // The balancer takes the answer to another node, which cannot pass it on.
    (device.acs, device.connection) = (nodes[1].cwmp(), None);
    assert_eq!(device.post(device.xml(CpeMessage::Response(CpeResponse::Reboot))).await.status, 503);
    let events = [("1 BOOT", ""), ("M Reboot", &command_key)];
    let events = events.map(|(code, key)| InformEvent { code: code.into(), command_key: key.into() }).into();
    let inform = CpeRequest::Inform(Inform { events, ..device.inform.clone() });
    (device.acs, device.connection, device.cookie) = (nodes[2].cwmp(), None, None);
    assert_eq!(device.post(device.xml(CpeMessage::Request(inform))).await.status, 200);
    assert_eq!(device.exchange("").await, None);
    assert_eq!(acsctl.finished(&task).await["state"], "SUCCEEDED");
}
