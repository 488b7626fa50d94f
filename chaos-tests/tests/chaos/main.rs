//! Clusters of real `acsd` processes, with simulated devices and the real `acsctl`.
#![allow(clippy::unwrap_used, reason = "tests")]

mod backup;
mod campaign;
mod demo;
mod disks;
mod faults;
mod fixture;
mod forming;
mod partitions;
mod root;
mod serving;
mod upgrades;

use acsd_testbed::{Acsctl, Node};
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Between one piece of a load's work and the next.
const PAUSE: Duration = Duration::from_millis(100);
/// A stopping node serves on while sessions keep coming, as a load's do, for up to half of this time.
const QUICK_STOP: &str = "--drain-time 2s";

/// Waits until the other tests leave room for this many nodes. Nodes that starve each other hold needless elections.
async fn room_for(nodes: u32) -> SemaphorePermit<'static> {
    static ROOM: Semaphore = Semaphore::const_new(10);
    ROOM.acquire_many(nodes).await.unwrap()
}

/// Checks a command's exit code, and that its message says why.
async fn assert_fails(acsctl: &Acsctl, line: &str, code: i32, message: &str) {
    let outcome = acsctl.run(line).await;
    assert!(outcome.code == Some(code) && outcome.stderr.contains(message), "acsctl {line}: {outcome:#?}");
}

/// Waits for a node to give up, and checks that its last words say why.
async fn assert_gives_up(node: &mut Node, reason: &str) {
    assert_eq!(node.process().ended().await.code(), Some(1));
    assert!(node.log().lines().last().unwrap().contains(reason), "{reason:?} is not last in:\n{}", node.log());
}

/// A new node with the key in the file `key`, that is to join `peer`.
fn newcomer(name: &str, peer: &Node, key: &std::path::Path) -> Node {
    let node = Node::new(name, &format!("--cluster-key-file cluster.key --join {}", peer.peer()));
    node.write("cluster.key", std::fs::read(key).unwrap());
    node
}
