//! Waiting for a cluster to reach a state.

use crate::Api;
use acsd_proto::v1::node::{Liveness, Role};
use acsd_proto::v1::{self, ClusterStatus};
use acsd_testbed::{Node, PATIENCE, items};
use std::time::{Duration, Instant};

const MAX_VOTERS: usize = 5;

/// Asks `node` until the status is as wanted, and has a leader.
pub async fn await_status(node: &Node, what: &str, holds: impl Fn(&ClusterStatus) -> bool) -> ClusterStatus {
    let (api, started) = (Api::of(node), Instant::now());
    loop {
        match api.status().await {
            Some(status) if !status.leader.is_empty() && holds(&status) => return status,
            last => assert!(started.elapsed() < PATIENCE, "{} never showed {what}: {last:#?}", node.name),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Waits until there are just `count` members, all up, with their votes and equal shares.
pub async fn settled(node: &Node, count: usize) -> ClusterStatus {
    let is_working = |node: &v1::Node| node.liveness() == Liveness::Alive && node.partitions >= 1024 / count as i32;
    let is_settled = |status: &ClusterStatus| {
        let voters = status.nodes.iter().filter(|node| node.role() != Role::Learner).count();
        status.nodes.len() == count && status.nodes.iter().all(is_working) && voters == count.min(MAX_VOTERS)
    };
    await_status(node, &format!("a settled cluster of {count}"), is_settled).await
}

/// The index of the leader, once all of `nodes` have settled.
pub async fn leader(nodes: &[Node]) -> usize {
    let status = settled(&nodes[0], nodes.len()).await;
    nodes.iter().position(|node| node.name == status.leader).expect("the leader is one of the nodes")
}

/// What the status says of the member of this name.
#[track_caller]
pub fn member<'a>(status: &'a ClusterStatus, name: &str) -> &'a v1::Node {
    status.nodes.iter().find(|node| node.name == name).unwrap_or_else(|| panic!("no {name} in {status:#?}"))
}

/// The name of each partition's owner.
pub async fn owners(node: &Node) -> Vec<String> {
    let listed = node.acsctl().json("partition list").await;
    items(&listed["partitions"]).iter().map(|row| row["node"].as_str().expect("a name").into()).collect()
}

/// Checks that there are `count` replicas, with one digest.
pub async fn assert_replicas_agree(node: &Node, count: usize) {
    let comparison = node.acsctl().json("member compare").await;
    let replicas = items(&comparison["replicas"]);
    assert!(replicas.len() == count && replicas[0]["digest"] != "", "{comparison:#}");
    assert!(replicas.iter().all(|replica| replica["digest"] == replicas[0]["digest"]), "{comparison:#}");
}
