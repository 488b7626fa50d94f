//! Backups, restores and recovery from a lost majority.

use crate::harness::{Map, Node, copy_of, files, options, put};
use acsd_machine::Time;
use acsd_store::{DataDir, NodeId, PeerInfo, SnapshotFile, StoreError, export, recover, restore};
use openraft::storage::RaftStateMachine;
use std::fs;
use tempfile::TempDir;

fn peer() -> PeerInfo {
    PeerInfo { name: "restored".into(), address: "127.0.0.1:7567".into() }
}

fn restore_into(dir: &TempDir, snapshot: &SnapshotFile) -> Result<NodeId, StoreError> {
    restore::<Map>(&DataDir::open(dir.path())?, snapshot, peer(), Time(9), vec![put("held", "yes")])
}

async fn assert_alone(node: &Node, id: NodeId) {
    let (_, members) = node.store.state_machine().applied_state().await.unwrap();
    assert_eq!(node.store.node_id(), id);
    assert_eq!(members.voter_ids().collect::<Vec<_>>(), [id]);
    assert_eq!(members.nodes().collect::<Vec<_>>(), [(&id, &peer())]);
}

/// A stopped node with a snapshot, a committed entry and one that it does not know to be committed.
async fn survivor() -> TempDir {
    let mut node = Node::new().await;
    node.run(&[put("a", "1")]).await;
    node.snapshot().await;
    node.run(&[put("b", "2")]).await;
    let batch = node.batch(&[put("c", "3")]);
    node.append(batch).await;
    node.stop().await
}

#[tokio::test]
async fn restore_makes_a_new_group_of_one_with_the_records_and_the_commands() {
    let mut old = Node::new().await;
    let batch = old.batch(&[put("a", "1")]);
    old.commit(batch.clone()).await.unwrap();
    let dir = TempDir::new().unwrap();
    let id = restore_into(&dir, &old.snapshot().await).unwrap();

    let node = Node::start(dir, options()).await;
    assert_alone(&node, id).await;
    assert_ne!(id, old.store.node_id());
    assert_eq!((node.contents(), node.count(), node.store.stamp()), ("a=1 held=yes".into(), 2, Time(9)));
    node.commit(batch).await.unwrap();
    assert_eq!(node.count(), 3, "the old proposers are forgotten");
}

#[tokio::test]
async fn restore_refuses_a_directory_that_holds_a_node() {
    let dir = survivor().await;
    let snapshot = SnapshotFile::open(dir.path().join("snapshots/current")).unwrap();
    assert!(matches!(restore_into(&dir, &snapshot), Err(StoreError::NotEmpty(_))));
    assert_eq!(Node::start(dir, options()).await.contents(), "a=1 b=2");
}

#[tokio::test]
async fn restore_works_where_the_log_is_gone_and_keeps_the_snapshot_that_it_finds() {
    let dir = survivor().await;
    fs::remove_dir_all(dir.path().join("log")).unwrap();
    restore_into(&dir, &SnapshotFile::open(dir.path().join("snapshots/current")).unwrap()).unwrap();
    assert_eq!(SnapshotFile::open(dir.path().join("snapshots/orphaned")).unwrap().verify().unwrap(), 2);
    assert_eq!(Node::start(dir, options()).await.contents(), "a=1 held=yes");
}

#[tokio::test]
async fn export_includes_the_log_tail_and_leaves_the_node_as_it_was() {
    let (dir, backups, restored) = (survivor().await, TempDir::new().unwrap(), TempDir::new().unwrap());
    let path = backups.path().join("backup");
    let snapshot = export::<Map>(&DataDir::open(dir.path()).unwrap(), &path).unwrap();
    assert_eq!(files(backups.path()), [path]);
    restore_into(&restored, &snapshot).unwrap();
    assert_eq!(Node::start(restored, options()).await.contents(), "a=1 b=2 c=3 held=yes");
    assert_eq!(Node::start(dir, options()).await.contents(), "a=1 b=2");
}

#[tokio::test]
async fn recovery_works_in_place_and_is_finished_if_interrupted() {
    let dir = survivor().await;
    let interrupted = copy_of(dir.path());
    let id = recover::<Map>(&DataDir::open(dir.path()).unwrap(), peer(), Time(9), Vec::new()).unwrap();
    fs::copy(dir.path().join("snapshots/current"), interrupted.path().join("snapshots/restoring")).unwrap();
    for dir in [dir, interrupted] {
        let node = Node::start(dir, options()).await;
        assert_alone(&node, id).await;
        assert_eq!(node.contents(), "a=1 b=2 c=3");
    }
}

#[test]
fn recovery_refuses_an_empty_directory() {
    let dir = TempDir::new().unwrap();
    let recovered = recover::<Map>(&DataDir::open(dir.path()).unwrap(), peer(), Time(9), Vec::new());
    assert!(matches!(recovered, Err(StoreError::NoLog(_))));
}
