//! Taking, checking, sending and installing snapshots.

use crate::harness::{Command, Node, after_reboot, damage, eventually, files, options, put};
use acsd_store::{Options, SnapshotFile, StoreError};
use openraft::storage::{RaftSnapshotBuilder, RaftStateMachine};
use std::fs;
use std::io::Read;
use tokio::sync::oneshot::error::TryRecvError::{Closed, Empty};

fn bytes_of(snapshot: SnapshotFile) -> Vec<u8> {
    let mut bytes = Vec::new();
    snapshot.into_file().read_to_end(&mut bytes).unwrap();
    bytes
}

async fn receive(node: &Node, bytes: &[u8]) -> Result<SnapshotFile, StoreError> {
    let mut incoming = node.store.incoming_snapshot()?;
    for chunk in bytes.chunks(1000) {
        incoming.write(chunk).await?;
    }
    incoming.finish().await
}

async fn install(node: &Node, snapshot: SnapshotFile) {
    let file = receive(node, &bytes_of(snapshot)).await.unwrap();
    node.store.state_machine().install_snapshot(&file.meta().clone(), file).await.unwrap();
}

#[tokio::test]
async fn snapshot_holds_one_index_while_writes_go_on() {
    let mut node = Node::with(Options { write_back_bytes: 20_000, ..options() }).await;
    let round = |value: &str| (0..300).map(|key| put(&format!("{key:03}"), value)).collect::<Vec<_>>();
    node.run(&round("old")).await;
    let (contents, digest) = (node.contents(), node.store.digest().await.unwrap());

    let mut builder = node.store.state_machine().get_snapshot_builder().await;
    for value in 0..8 {
        node.run(&round(&value.to_string())).await;
    }
    let copy = Node::new().await;
    install(&copy, builder.build_snapshot().await.unwrap().snapshot).await;

    assert_eq!((copy.contents(), copy.store.digest().await.unwrap()), (contents, digest));
    assert_eq!(node.contents().matches("=7").count(), 300);
}

#[tokio::test]
async fn install_replaces_the_state_durably_and_tells_those_who_wait() {
    let (mut leader, mut follower) = (Node::new().await, Node::new().await);
    follower.run(&[put("stale", "1")]).await;
    follower.write_back().await;
    let passed_over = follower.batch(&[put("b", "2")]);
    let (mut lost, mut later) = (follower.store.expect(2), follower.store.expect(3));
    let reloads = follower.store.reloads();
    leader.run(&[put("a", "1")]).await;
    leader.commit(passed_over).await.unwrap();

    install(&follower, leader.snapshot().await).await;

    assert_eq!((lost.try_recv(), later.try_recv()), (Err(Closed), Err(Empty)));
    assert!(reloads.has_changed().unwrap());
    assert_eq!((follower.contents(), follower.count(), follower.store.applied_index()), ("a=1 b=2".into(), 2, 2));
    assert_eq!(Node::start(follower.kill(), after_reboot()).await.contents(), "a=1 b=2");
}

#[tokio::test]
async fn every_changed_missing_or_extra_byte_is_detected() {
    let mut node = Node::new().await;
    node.run(&[put("a", "1"), put("b", "2")]).await;
    let good = bytes_of(node.snapshot().await);
    let path = node.dir.path().join("backup");
    let verify = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        SnapshotFile::open(&path)?.verify()
    };
    assert_eq!(verify(&good).unwrap(), 3);
    for at in 0..good.len() {
        let mut changed = good.clone();
        changed[at] ^= 0x10;
        assert!(verify(&changed).is_err() && verify(&good[..at]).is_err(), "byte {at}");
    }
    assert!(verify(&[&good[..], &[0]].concat()).is_err());
    assert!(matches!(verify(b"ACSDSNAP\x02\0\0\0"), Err(StoreError::NewerFormat(_, 2))));
}

#[tokio::test]
async fn bad_transfer_is_refused_and_leaves_nothing() {
    let (mut leader, follower) = (Node::new().await, Node::new().await);
    leader.run(&[put("a", "1")]).await;
    let bytes = bytes_of(leader.snapshot().await);
    assert!(matches!(receive(&follower, &bytes[..bytes.len() - 1]).await, Err(StoreError::DamagedSnapshot(..))));
    assert!(files(&follower.dir.path().join("snapshots")).is_empty());
    follower.store.close().await.unwrap();
}

#[tokio::test]
async fn snapshot_damaged_while_in_use_stops_the_store() {
    let mut node = Node::new().await;
    node.run(&[put("a", "value")]).await;
    node.snapshot().await;
    damage(&node.dir.path().join("snapshots/current"), "value");
    assert!(node.store.read(|_, records| records.get(b"a")).is_err());
    assert!(matches!(node.store.failed().await, StoreError::DamagedSnapshot(..)));
}

#[tokio::test]
async fn snapshot_that_cannot_be_written_stops_the_store_and_loses_nothing() {
    let mut node = Node::new().await;
    node.run(&[put("a", "1")]).await;
    fs::remove_dir(node.dir.path().join("snapshots")).unwrap();
    let error = node.store.state_machine().get_snapshot_builder().await.build_snapshot().await.unwrap_err();
    assert!(error.to_string().contains("snapshots/current"), "{error}");
    assert!(matches!(node.store.failed().await, StoreError::Io(..)));
    assert_eq!(Node::start(node.kill(), options()).await.contents(), "a=1");
}

#[tokio::test]
async fn snapshot_is_wanted_at_the_floor_and_then_at_the_size_of_the_last() {
    let mut node = Node::with(Options { snapshot_floor: 10_000, ..options() }).await;
    let of_size = |key: u8, bytes| [Command::Put(vec![key], vec![0; bytes])];
    let mut wanted = Vec::new();
    for (key, bytes) in [(1, 5000), (2, 40_000), (3, 30_000), (4, 30_000)] {
        node.run(&of_size(key, bytes)).await;
        wanted.push(node.store.wants_snapshot());
        if node.store.wants_snapshot() {
            node.snapshot().await;
        }
    }
    assert_eq!(wanted, [false, true, false, true]);
}

#[tokio::test]
async fn scans_that_keep_stepping_over_deleted_records_bring_on_a_snapshot() {
    let mut node = Node::with(Options { snapshot_floor: 4 << 20, ..options() }).await;
    let keys = || (0..200u8).map(|key| vec![0, key]);
    node.run(&keys().map(|key| Command::Put(key, Vec::new())).collect::<Vec<_>>()).await;
    node.snapshot().await;
    node.run(&keys().map(Command::Delete).collect::<Vec<_>>()).await;
    node.write_back().await;
    assert!(!node.store.wants_snapshot());
    for _ in 0..100 {
        assert!(node.scan(&[0], &[1], 1).is_empty());
    }
    assert!(node.store.wants_snapshot());
}

#[tokio::test]
async fn snapshot_and_purge_free_the_disk() {
    let mut node = Node::new().await;
    let dir = node.dir.path().to_owned();
    let size = || files(&dir).iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum::<u64>();
    // Encoded by hand, since a debug build is slow to serialise this much: `Put`, an empty key, 2^20 bytes.
    let command = [&[0, 0, 0x80, 0x80, 0x40][..], &vec![7; 1 << 20]].concat();
    for _ in 0..5 {
        let mut batch = node.batch(&[]);
        batch.commands.push(command.clone().into());
        node.commit(batch).await.unwrap();
    }
    assert!(size() > 5 << 20);
    node.snapshot().await;
    eventually(async || size() < 3 << 20).await;
}
