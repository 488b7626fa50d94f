//! An operator's orders, upgrades and recovery.

use super::*;
use crate::OperatorError;

#[tokio::test]
async fn weights_drains_and_leadership_follow_orders_given_to_any_node() {
    let hosts = cluster(3, |_| {}).await;
    hosts[2].order("n1", Order::SetWeight(200), false).await.unwrap();
    eventually("weighted shares", || hosts.iter().map(Host::owned).eq([256, 512, 256])).await;

    assert_eq!(hosts[1].transfer_leadership(Some("n2"), false).await.unwrap().name, "n2");
    hosts[0].order("n2", Order::Drain, false).await.unwrap();
    eventually("the drained node idle", || hosts[2].is_drained() && hosts[2].owned() == 0 && !hosts[2].is_leader())
        .await;
    assert!(matches!(hosts[0].transfer_leadership(Some("n2"), false).await, Err(OperatorError::Refused(_))));
    hosts[2].order("n2", Order::Undrain, false).await.unwrap();
    eventually("its share back", || hosts[2].owned() == 256).await;
}

#[tokio::test]
async fn stopping_leader_leaves_a_successor_and_no_partitions_behind() {
    let mut hosts = cluster(3, |_| {}).await;
    leader_first(&mut hosts).await;
    hosts[0].hand_over().await;
    eventually("nothing is left with it", || hosts[0].owned() == 0 && !hosts[0].is_leader()).await;
    assert_eq!(hosts[0].write("a last session").await, 0);
    hosts[1].await_status("it on standby", |status| node(status, hosts[0].name()).liveness == Liveness::Standby).await;
}

#[tokio::test]
async fn removed_node_stops_and_stays_out_until_it_is_wiped() {
    let mut hosts = cluster(3, |_| {}).await;
    leader_first(&mut hosts).await;
    hosts[1].order(hosts[0].name(), Order::Remove, false).await.unwrap();
    assert!(timeout(DEADLINE, hosts[0].failed()).await.unwrap().contains("removed from the cluster by an operator"));
    hosts[0].stop().await;
    hosts[0].config.join = vec![hosts[1].peer_address()];
    assert!(hosts[0].refusal().await.contains("removed from the cluster by an operator"));
    hosts[1].await_settled(2).await;

    hosts[0].wipe();
    hosts[0].start().await;
    hosts[1].await_settled(3).await;
}

#[tokio::test]
async fn removal_that_would_lose_the_majority_is_refused() {
    let mut hosts = cluster(3, |_| {}).await;
    hosts[2].kill().await;
    hosts[0].await_status("n2 down", |status| node(status, "n2").liveness == Liveness::Down).await;
    let refusal = hosts[0].order("n1", Order::Remove, false).await;
    assert!(matches!(&refusal, Err(OperatorError::Refused(why)) if why.contains("(n2)")), "{refusal:?}");
    let comparison = hosts[0].compare_digests().await.unwrap();
    assert!(!comparison.all_equal() && comparison.replicas[2].digest.is_err());
    hosts[0].order("n2", Order::Remove, false).await.unwrap();
    hosts[0].await_settled(2).await;
}

#[tokio::test]
async fn comparison_finds_a_replica_that_differs() {
    let hosts = cluster(2, |_| {}).await;
    assert_replicas_agree(&hosts[0], 2).await;
    hosts[1].read(|journal, _| journal.is_faulty.store(true, std::sync::atomic::Ordering::SeqCst));
    hosts[0].write("garbled on one node").await;
    let comparison = hosts[0].compare_digests().await.unwrap();
    assert!(comparison.replicas.iter().all(|replica| replica.digest.is_ok()) && !comparison.all_equal());
}

#[tokio::test]
async fn key_is_rotated_by_three_rolling_restarts() {
    let mut hosts = cluster(3, |_| {}).await;
    let data_key = hosts[0].data_key();
    for (key, second) in [(KEY, Some(OTHER_KEY)), (OTHER_KEY, Some(KEY)), (OTHER_KEY, None)] {
        for at in 0..3 {
            hosts[at].stop().await;
            hosts[(at + 1) % 3].write("no downtime").await;
            hosts[at].config.keyring = Keyring::new(key, second).unwrap();
            restart(&mut hosts, at).await;
            assert_eq!(hosts[at].data_key(), data_key);
        }
    }
    assert!(Keyring::new(KEY, None).unwrap().unwrap_data_key(&hosts[2].shared.roster().data_key).is_err());
}

#[tokio::test]
async fn version_rises_once_every_node_is_upgraded_and_then_bars_the_old_program() {
    let mut hosts = cluster(3, |_| {}).await;
    for at in 0..3 {
        assert_eq!(hosts[at].status().await.cluster_version, 1);
        hosts[at].stop().await;
        hosts[at].config.tuning.formats = 1..=2;
        restart(&mut hosts, at).await;
    }
    eventually("the new version", || hosts.iter().all(|host| host.cluster_version() == 2)).await;
    assert!(Host::new("old").joining(&hosts[0]).refusal().await.starts_with("incompatible version"));
    hosts[2].stop().await;
    hosts[2].config.tuning.formats = 1..=1;
    assert!(hosts[2].try_start().await.unwrap_err().to_string().starts_with("incompatible version"));
}

#[tokio::test]
async fn survivor_recovers_only_once_the_others_are_stopped_and_then_grows_again() {
    let mut hosts = cluster(3, |_| {}).await;
    let old_cluster = hosts[0].cluster_id();
    hosts[0].write("kept").await;
    hosts[0].kill().await;
    hosts[1].kill().await;
    let recover = async |host: &Host| {
        let survivor = crate::Survivor::open::<Journal>(host.disk.path(), &host.config).await?;
        survivor.recover::<Journal>(vec!["recovered".into()]).await
    };
    assert!(recover(&hosts[0]).await.unwrap_err().to_string().contains("still running: n2"));

    hosts[2].kill().await;
    let cluster = recover(&hosts[0]).await.unwrap();
    hosts[0].start().await;
    assert!(hosts[0].cluster_id() == cluster && cluster != old_cluster);
    hosts[1].config.join = vec![hosts[0].peer_address()];
    hosts[1].config.tuning.patience = Duration::ZERO;
    assert!(hosts[1].refusal().await.contains("another cluster's data"));
    hosts[2].wipe();
    restart(&mut hosts, 2).await;
    assert_eq!(hosts[2].lines().await, ["kept", "recovered"]);
}
