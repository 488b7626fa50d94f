//! Founding, joining, and being turned away.

use super::*;
use crate::peer::{Declined, Question};

#[tokio::test]
async fn founders_wait_for_each_other_and_then_form_one_cluster() {
    let mut ports: Vec<_> = (0..3).map(|_| reserve_port()).collect();
    let join: Vec<_> = ports.iter().map(|(address, _)| format!("localhost:{}", address.port())).collect();
    let mut hosts: Vec<Host> = Vec::new();
    while let Some((address, reservation)) = ports.pop() {
        if let Some(early) = hosts.last() {
            let says_why = |status: &Status| status.warnings.iter().any(|text| text.contains("waiting for 3 nodes"));
            assert_eq!(early.await_status("the reason for waiting", says_why).await.leader, None);
            assert!(!early.is_ready());
        }
        let mut host = Host::new(&format!("n{}", ports.len()));
        (host.config.peer_listen, host.config.join, host.config.bootstrap_expect) = (address, join.clone(), Some(3));
        // Another test's cluster may still be calling this port.
        host.config.keyring = Keyring::new(b"a key that only these three founders have", None).unwrap();
        drop(reservation);
        host.try_start().await.unwrap();
        hosts.push(host);
    }
    for host in &hosts {
        host.await_formed().await;
        host.write(host.name()).await;
        assert_eq!((host.cluster_id(), host.data_key()), (hosts[0].cluster_id(), hosts[0].data_key()));
    }
    assert_eq!(hosts[0].await_settled(3).await.survives_failures, 1);
    assert_eq!(hosts[1].lines().await, ["n2", "n1", "n0"]);
}

#[tokio::test]
async fn newcomer_gets_a_snapshot_once_the_log_is_purged() {
    let first = Host::new("first").with(|config| config.tuning.store.snapshot_floor = 4096).started().await;
    let mut written = 0;
    while first.shared.metrics(|metrics| metrics.purged.is_none()) {
        first.write(&"x".repeat(1000)).await;
        written += 1;
        assert!(written < 100_000, "the log was never purged");
    }
    let second = Host::new("second").joining(&first).started().await;
    assert_eq!(second.read(|journal, _| journal.len), written);
    let status = second.await_settled(2).await;
    assert!(status.survives_failures == 0 && status.warnings[0].contains("add a third node"));
    assert_replicas_agree(&second, 2).await;
}

#[tokio::test]
async fn misfits_are_refused_with_the_reason() {
    let member = Host::new("member").started().await;
    let newcomer = |name| Host::new(name).joining(&member);

    let mut wrong_key = newcomer("b").with(|config| config.keyring = Keyring::new(OTHER_KEY, None).unwrap());
    assert!(wrong_key.refusal().await.starts_with("wrong cluster key"));
    let mut too_new = newcomer("c").with(|config| config.tuning.formats = 2..=3);
    assert!(too_new.refusal().await.starts_with("incompatible version"));
    assert!(newcomer("member").refusal().await.contains("in use by a live node"));
    let mut stranger = Host::new("d").started().await;
    stranger.stop().await;
    assert!(stranger.joining(&member).refusal().await.contains("another cluster's data"));

    assert_eq!(member.status().await.nodes.len(), 1);
}

#[tokio::test]
async fn call_for_another_node_or_cluster_is_not_acted_on() {
    let hosts = cluster(2, |_| {}).await;
    let stranger = Host::new("stranger").started().await;
    let address = hosts[1].peer_address();
    stranger.shared.peers.greet(&address, &stranger.shared.hello()).await.unwrap();
    let answer = stranger.shared.ask::<u64>(hosts[1].id(), Question::ReadIndex).await;
    assert!(matches!(&answer, Err(Declined::NotNow(why)) if why.contains("not in cluster")), "{answer:?}");

    let mut predecessor = hosts[1].shared.hello();
    predecessor.card.id = 42;
    hosts[1].shared.peers.greet(&hosts[0].peer_address(), &predecessor).await.unwrap();
    let answer = hosts[0].shared.ask::<u64>(42, Question::ReadIndex).await;
    assert!(matches!(&answer, Err(Declined::NotNow(why)) if why.contains("not node 42")), "{answer:?}");
}

#[tokio::test]
async fn cluster_forms_again_after_every_address_has_changed() {
    let mut hosts = cluster(3, |_| {}).await;
    hosts[0].write("before").await;
    for host in &mut hosts {
        host.kill().await;
    }
    let mut join = Vec::new();
    for host in &mut hosts {
        host.config.join.clone_from(&join);
        host.try_start().await.unwrap();
        join = vec![host.peer_address()];
    }
    for host in &hosts {
        host.await_formed().await;
        assert_eq!(node(&host.await_settled(3).await, host.name()).address, host.peer_address());
        assert_eq!(host.lines().await, ["before"]);
    }
}

#[tokio::test]
async fn cluster_grows_to_seven_and_shrinks_to_three_under_load() {
    let first = Host::new("n0").started().await;
    let done = std::cell::Cell::new(false);
    let load = async {
        let mut written = Vec::new();
        while !done.get() {
            written.push(written.len().to_string());
            first.write(&written[written.len() - 1]).await;
            sleep(Duration::from_millis(10)).await;
        }
        written
    };
    let reshape = async {
        let mut others = Vec::new();
        for number in 1..7 {
            others.push(Host::new(&format!("n{number}")).joining(&first).started().await);
        }
        first.await_settled(7).await;
        assert_replicas_agree(&first, 7).await;
        for leaver in others.drain(..4) {
            leaver.order(leaver.name(), Order::Remove, false).await.unwrap();
        }
        first.await_settled(3).await;
        done.set(true);
        others
    };
    let (written, others) = tokio::join!(load, Box::pin(reshape));
    assert_eq!(others[1].lines().await, written);
    assert_replicas_agree(&others[0], 3).await;
}
