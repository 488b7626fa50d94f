//! Nodes that die, pause, lose a link, lose their disk or have the wrong time.

use super::*;
use crate::{CallError, ProposeError};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;

#[tokio::test]
async fn writes_outlive_the_leader_and_are_applied_once() {
    let mut hosts = cluster(3, |_| {}).await;
    leader_first(&mut hosts).await;
    let (leader, followers) = hosts.split_first_mut().unwrap();
    let writers = join_all(followers.iter().map(async |host| {
        for number in 0..50 {
            host.write(&format!("{} {number}", host.name())).await;
        }
    }));
    let kill = async {
        eventually("some writes", || leader.read(|journal, _| journal.len) > 5).await;
        leader.kill().await;
    };
    tokio::join!(writers, kill);
    let lines = followers[0].lines().await;
    assert_eq!((lines.len(), lines.iter().collect::<std::collections::BTreeSet<_>>().len()), (100, 100));
    eventually("the partitions move", || followers.iter().all(|host| host.owned() == 512)).await;

    restart(&mut hosts, 0).await;
    hosts[0].await_settled(3).await;
    assert_replicas_agree(&hosts[0], 3).await;
}

#[tokio::test]
async fn paused_leader_is_replaced_and_reads_nothing_stale_when_it_wakes() {
    let mut hosts = cluster(3, |_| {}).await;
    leader_first(&mut hosts).await;
    let paused = hosts[0].pause();
    let replaced =
        |status: &Status| status.leader.is_some() && node(status, hosts[0].name()).liveness == Liveness::Down;
    hosts[1].await_status("the paused node given up", replaced).await;
    hosts[1].write("meanwhile").await;
    drop(paused);
    assert_eq!(hosts[0].lines().await, ["meanwhile"]);
    hosts[0].await_settled(3).await;
    eventually("gossip revives it", || hosts[1].shared.rumours.is_alive(hosts[0].id())).await;
}

/// Elections are slow here, so that a busy machine causes none.
#[tokio::test]
async fn cut_link_costs_a_follower_its_work_but_causes_no_election() {
    let mut hosts = cluster(3, |config| {
        config.tuning.election_timeout = Duration::from_millis(1500);
        config.tuning.leader_loss = Duration::from_secs(3);
    })
    .await;
    leader_first(&mut hosts).await;
    let term = hosts[0].status().await.term;
    hosts[0].set_link(&hosts[1], false);
    let cut_off = |status: &Status| {
        status.leader.is_some() && node(status, hosts[1].name()).partitions == 0 && !hosts[1].is_ready()
    };
    let status = hosts[2].await_status("the follower cut off", cut_off).await;
    assert_eq!(node(&status, hosts[1].name()).liveness, Liveness::Unreachable);
    hosts[2].write("still working").await;

    hosts[0].set_link(&hosts[1], true);
    eventually("it is ready again", || hosts[1].is_ready()).await;
    assert_eq!(hosts[1].await_settled(3).await.term, term);
}

#[tokio::test]
async fn nodes_that_are_too_busy_for_any_work_still_answer_each_other() {
    let hosts = cluster(3, |_| {}).await;
    let _busy: Vec<_> = hosts.iter().map(|host| occupy(host.runtime())).collect();
    for host in &hosts {
        host.barrier().await.unwrap();
    }
    hosts[0].await_settled(3).await;
}

#[tokio::test]
async fn without_a_majority_writes_fail_and_status_says_why() {
    let mut hosts = cluster(3, |_| {}).await;
    hosts[0].stop().await;
    (hosts[0].config.tuning.patience, hosts[0].config.tuning.leader_loss) = (Duration::from_secs(1), Duration::ZERO);
    restart(&mut hosts, 0).await;
    hosts[1].kill().await;
    hosts[2].kill().await;
    eventually("it is no longer ready", || !hosts[0].is_ready()).await;
    let refusal = hosts[0].propose("refused".into()).await.unwrap_err();
    assert!(hosts[0].barrier().await.is_err());
    let status = hosts[0].status().await;
    assert!(status.leader.is_none() && status.nodes.len() == 3 && status.warnings[0].starts_with("no leader"));

    restart(&mut hosts, 1).await;
    hosts[1].write("accepted").await;
    assert!(hosts[1].lines().await == ["accepted"] || matches!(refusal, ProposeError::Unknown(_)));
}

#[tokio::test]
async fn dead_voter_gives_way_to_a_learner_and_is_taken_back() {
    let mut hosts = cluster(6, |config| config.tuning.removal_grace = Duration::from_secs(2)).await;
    let status = hosts[0].await_settled(6).await;
    let voter = hosts.iter().position(|host| node(&status, host.name()).role == Role::Voter).unwrap();
    hosts.swap(0, voter);
    let id = hosts[0].id();
    hosts[0].kill().await;
    assert!(hosts[1].await_settled(5).await.nodes.iter().all(|node| node.id != id));
    hosts[1].write("in its absence").await;

    restart(&mut hosts, 0).await;
    assert_eq!(node(&hosts[1].await_settled(6).await, hosts[0].name()).id, id);
    assert_replicas_agree(&hosts[0], 6).await;
}

#[tokio::test]
async fn wiped_node_replaces_the_member_of_its_name() {
    let mut hosts = cluster(3, |_| {}).await;
    hosts[0].write("kept").await;
    let old = hosts[2].id();
    hosts[2].kill().await;
    hosts[2].wipe();
    restart(&mut hosts, 2).await;
    assert_ne!(hosts[2].id(), old);
    assert_eq!(node(&hosts[0].await_settled(3).await, "n2").id, hosts[2].id());
    assert_eq!(hosts[2].lines().await, ["kept"]);
}

#[tokio::test]
async fn leader_with_a_wrong_clock_hands_over() {
    const DAY: Duration = Duration::from_hours(24);
    let slow = Host::new("slow").with(|config| config.tuning.clock = || Time::from(std::time::SystemTime::now()) - DAY);
    let slow = slow.started().await;
    let right = [Host::new("a").joining(&slow).started().await, Host::new("b").joining(&slow).started().await];
    let handed_over = |status: &Status| {
        status.leader.as_ref().is_some_and(|leader| leader != "slow")
            && status.warnings.iter().any(|warning| warning.contains("the clock of slow"))
    };
    right[0].await_status("a leader with the right time", handed_over).await;
    let (_, stamp) = slow.propose("stamped".into()).await.unwrap();
    assert!(right[1].now().since(stamp) < DAY / 2);
}

#[tokio::test]
async fn calls_and_load_reach_live_nodes_and_calls_fail_for_silent_ones() {
    let hosts = cluster(3, |_| {}).await;
    let (caller, callee) = (&hosts[0], &hosts[1]);
    assert!(matches!(caller.call(callee.id(), Bytes::new()).await, Err(CallError::Undelivered(_))));
    assert!(matches!(caller.call(42, Bytes::new()).await, Err(CallError::Undelivered(_))));
    callee.serve_calls(|request| async move { request.slice(1..) }.boxed());
    let large = Bytes::from(vec![7; 5 << 20]);
    assert!(caller.call(callee.id(), large.clone()).await.unwrap() == large[1..]);
    assert!(caller.peer_addresses().contains(&[127, 0, 0, 1].into()));
    callee.report_load(17);
    caller.await_status("the load", |status| node(status, "n1").sessions == 17).await;

    let _paused = callee.pause();
    eventually("gossip gives it up", || caller.shared.rumours.is_dead(callee.id())).await;
    assert!(timeout(DEADLINE, caller.call(callee.id(), large)).await.unwrap().is_err());
}
