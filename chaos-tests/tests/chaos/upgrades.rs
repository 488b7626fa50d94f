//! Rolling restarts: for a new key, and for a new release.

use crate::{PAUSE, QUICK_STOP, assert_fails, assert_gives_up, newcomer, room_for};
use acsd_chaos_tests::{Load, assert_replicas_agree, await_status, settled};
use acsd_testbed::{Cluster, Node, register};

const PASSWORD: &str = "InternetGatewayDevice.ManagementServer.ConnectionRequestPassword";

/// Restarts one node with `flags`, and checks that only its own devices could tell.
async fn roll(nodes: &mut [Node], index: usize, flags: String, load: &Load) {
    let failed_before = load.failed_sessions();
    assert!(nodes[index].terminate().await.success());
    load.writes_go_on().await;
    nodes[index].flags = flags;
    nodes[index].restart().await;
    load.is_served_by(index).await;
    load.assert_unnoticed(&failed_before, index);
}

#[tokio::test]
async fn key_is_rotated_without_downtime_and_secrets_stay_readable() {
    let _room = room_for(3).await;
    let mut nodes = Cluster::start(3, QUICK_STOP).await.nodes;
    let fleet = register(nodes[0].fleet_config()).await;
    let device = fleet.device(0).id();
    nodes[0].acsctl().task(&device, &format!("--set {PASSWORD}=sealed-before")).await;
    nodes[0].write("old.token", std::fs::read(nodes[0].data_dir().join("admin.token")).unwrap());
    let (load, flags) = (Load::start(&nodes, PAUSE).await, nodes[0].flags.clone());
    let new_first = flags.replace("cluster.key", "new.key");
    for flags in [
        format!("{flags} --accepted-cluster-key-file new.key"),
        format!("{new_first} --accepted-cluster-key-file cluster.key"),
        new_first,
    ] {
        for index in 0..3 {
            nodes[index].write("new.key", [9; 32]);
            roll(&mut nodes, index, flags.clone(), &load).await;
        }
    }
    load.verify(&nodes[0]).await;
    assert_replicas_agree(&nodes[0], 3).await;

    let acsctl = nodes[0].acsctl();
    let revealed = acsctl.json(&format!("device params {device} {PASSWORD} --reveal")).await;
    assert_eq!(revealed["parameters"][0]["value"], "sealed-before");
    assert_fails(&acsctl, "status --token-file old.token", 1, "refused the token").await;
    acsctl.json("snapshot save backup").await;
    let restore = "snapshot restore backup --data-dir restored --dry-run --cluster-key-file";
    assert_fails(&acsctl, &format!("{restore} cluster.key"), 1, "wrong cluster key").await;
    acsctl.json(&format!("{restore} new.key")).await;
    let mut late = newcomer("late", &nodes[0], &nodes[0].home().join("cluster.key"));
    late.spawn();
    assert_gives_up(&mut late, "wrong cluster key").await;
}

#[tokio::test]
async fn new_format_is_used_only_once_every_node_understands_it_and_then_bars_the_old_release() {
    let _room = room_for(3).await;
    let mut nodes = Cluster::start(3, QUICK_STOP).await.nodes;
    let (load, old_release) = (Load::start(&nodes, PAUSE).await, nodes[0].flags.clone());
    let old = settled(&nodes[0], 3).await.format;
    let new_release = format!("{old_release} --pretend-formats 1-{}", old + 1);
    // Until the last node is upgraded, any can go back.
    for (index, release) in [(0, &new_release), (0, &old_release), (0, &new_release), (1, &new_release)] {
        roll(&mut nodes, index, release.clone(), &load).await;
        assert_eq!(settled(&nodes[index], 3).await.format, old);
    }
    roll(&mut nodes, 2, new_release.clone(), &load).await;
    await_status(&nodes[0], "the new format", |status| status.format == old + 1).await;

    load.writes_go_on().await;
    assert!(nodes[0].terminate().await.success());
    nodes[0].flags = old_release;
    nodes[0].spawn();
    assert_gives_up(&mut nodes[0], "run a newer acsd").await;
    nodes[0].flags = new_release;
    nodes[0].restart().await;
    load.verify(&nodes[0]).await;
    assert_replicas_agree(&nodes[0], 3).await;
}

#[tokio::test]
async fn login_that_acsd_made_works_on_a_node_that_joins_after_the_key_has_changed() {
    let _room = room_for(2).await;
    let login_of = async |node: &mut Node| {
        let _ = std::fs::remove_file(node.home().join("logins"));
        node.restart().await;
        std::fs::read_to_string(node.data_dir().join("cwmp.credentials")).unwrap()
    };
    let mut first = Node::new("first", "");
    let (login, new_key) = (login_of(&mut first).await, first.write("new.key", [9; 32]));
    assert_ne!(login_of(&mut Node::new("unrelated", "")).await, login);
    for flags in ["--accepted-cluster-key-file data/cluster.key", ""] {
        first.flags = format!("--cluster-key-file new.key {flags}");
        first.restart().await;
    }
    let mut late = newcomer("late", &first, &new_key);
    assert_eq!(login_of(&mut late).await, login);
    let mut device = late.raw_device("faithful");
    device.login = login.trim().split_once(':').map(|(user, password)| (user.into(), password.into()));
    device.session(&["0 BOOTSTRAP"]).await;
}
