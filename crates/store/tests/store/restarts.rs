//! What a node finds after a stop, a kill or a power cut.

use crate::harness::{Node, after_reboot, copy_of, damage, edit, eventually, files, open, options, put, refusal};
use acsd_store::{Options, StoreError};
use openraft::storage::RaftLogStorage;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

const CONTENTS: &str = "a=in-snapshot b=in-cache c=in-memory";

/// Entry 1 is in the snapshot, 2 in the cache and 3 in memory.
async fn layered() -> Node {
    let mut node = Node::new().await;
    node.run(&[put("a", "in-snapshot")]).await;
    node.snapshot().await;
    node.run(&[put("b", "in-cache")]).await;
    node.write_back().await;
    node.run(&[put("c", "in-memory")]).await;
    node
}

fn assert_whole(node: &Node, resumed_at: u64) {
    assert_eq!((node.contents().as_str(), node.count(), node.resumed_at), (CONTENTS, 3, resumed_at));
}

fn last_chunk(dir: &Path) -> PathBuf {
    files(&dir.join("log")).pop().unwrap()
}

#[tokio::test]
async fn clean_stop_keeps_the_cache_across_a_reboot_and_the_id() {
    let node = layered().await;
    let id = node.store.node_id();
    let node = Node::start(node.stop().await, after_reboot()).await;
    assert_whole(&node, 3);
    assert_eq!((node.store.node_id(), node.store.incarnation()), (id, 2));
}

#[tokio::test]
async fn clean_stop_vouches_for_one_start_only() {
    let node = Node::start(layered().await.stop().await, options()).await;
    assert_whole(&Node::start(node.kill(), after_reboot()).await, 1);
}

#[tokio::test]
async fn kill_keeps_the_cache_within_the_same_boot() {
    assert_whole(&Node::start(layered().await.kill(), options()).await, 2);
}

#[tokio::test]
async fn power_cut_rebuilds_the_cache() {
    assert_whole(&Node::start(layered().await.kill(), after_reboot()).await, 1);
}

#[tokio::test]
async fn damaged_or_deleted_cache_is_rebuilt_even_after_a_clean_stop() {
    let stopped = layered().await.stop().await;
    let harms: [fn(&Path); 7] = [
        |cache| fs::remove_dir_all(cache).unwrap(),
        |cache| fs::remove_dir_all(cache.join("sled")).unwrap(),
        |cache| edit(&cache.join("checkpoint"), |bytes| bytes[20] ^= 1),
        |cache| damage(&cache.join("sled/db"), "in-cache"),
        |cache| edit(&cache.join("sled/db"), |bytes| bytes.truncate(100)),
        |cache| edit(&cache.join("sled/db"), |bytes| bytes.fill(0x5A)),
        |cache| files(&cache.join("sled")).iter().for_each(|file| edit(file, |bytes| bytes.fill(0x5A))),
    ];
    for harm in harms {
        let dir = copy_of(stopped.path());
        harm(&dir.path().join("cache"));
        assert_whole(&Node::start(dir, options()).await, 1);
    }
}

#[tokio::test]
async fn cache_of_an_older_snapshot_is_not_used() {
    let node = layered().await;
    let old = copy_of(node.dir.path());
    node.snapshot().await;
    let dir = node.kill();
    fs::rename(old.path().join("cache"), dir.path().join("cache")).unwrap();
    assert_whole(&Node::start(dir, options()).await, 3);
}

#[tokio::test]
async fn idle_node_writes_back_after_the_interval() {
    let mut node = Node::with(Options { write_back_interval: Duration::ZERO, ..options() }).await;
    node.run(&[put("a", "1")]).await;
    eventually(async || node.dir.path().join("cache/checkpoint").exists()).await;
    assert_eq!(Node::start(node.kill(), options()).await.resumed_at, 1);
}

#[tokio::test]
async fn idle_node_saves_its_committed_index() {
    let mut node = Node::new().await;
    node.run(&[put("a", "1")]).await;
    eventually(async || Node::start(copy_of(node.dir.path()), options()).await.contents() == "a=1").await;
}

#[tokio::test]
async fn torn_log_tail_is_cut_off() {
    let mut node = layered().await;
    let batch = node.batch(&[put("d", "torn")]);
    node.append(batch).await;
    let killed = node.kill();
    let at = |bytes: &[u8]| bytes.windows(4).rposition(|window| window == b"torn").unwrap();
    for zeros in [0, 4096] {
        let dir = copy_of(killed.path());
        edit(&last_chunk(dir.path()), |bytes| {
            bytes.truncate(at(bytes));
            bytes.extend(vec![0; zeros]);
        });
        let mut node = Node::start(dir, after_reboot()).await;
        assert_whole(&node, 1);
        assert_eq!(node.store.log().get_log_state().await.unwrap().last_log_id.unwrap().index, 3);

        node.run(&[put("d", "new")]).await;
        assert_eq!(Node::start(node.kill(), options()).await.contents(), format!("{CONTENTS} d=new"));
    }
}

#[tokio::test]
async fn damage_inside_the_log_is_refused_rather_than_cut_off() {
    let dir = layered().await.kill();
    damage(&last_chunk(dir.path()), "in-cache");
    assert!(matches!(refusal(dir.path()), StoreError::DamagedLog(..)));
}

#[tokio::test]
async fn damaged_or_missing_snapshot_is_refused() {
    let dir = layered().await.stop().await;
    let snapshot = dir.path().join("snapshots/current");
    damage(&snapshot, "in-snapshot");
    let message = refusal(dir.path()).to_string();
    assert!(message.contains("snapshots/current is damaged: the checksum"), "{message}");
    fs::remove_file(snapshot).unwrap();
    assert!(refusal(dir.path()).to_string().contains("missing"));
}

#[tokio::test]
async fn log_that_ends_before_the_checkpoint_is_refused_and_the_cache_is_kept() {
    for dir in [layered().await.stop().await, layered().await.kill()] {
        edit(&last_chunk(dir.path()), |bytes| {
            bytes.truncate(bytes.windows(8).rposition(|window| window == b"in-cache").unwrap());
        });
        for options in [options(), after_reboot()] {
            let message = open(dir.path(), options).map(drop).unwrap_err().to_string();
            assert!(message.contains("is damaged: it ends at entry 1, but"), "{message}");
        }
        fs::rename(dir.path().join("cache"), dir.path().join("aside")).unwrap();
        assert_eq!(Node::start(dir, options()).await.contents(), "a=in-snapshot");
    }
}

#[tokio::test]
async fn missing_log_is_refused_until_it_is_put_back() {
    let dir = layered().await.stop().await;
    let (log, elsewhere) = (dir.path().join("log"), dir.path().join("elsewhere"));
    fs::rename(&log, &elsewhere).unwrap();
    for _ in 0..2 {
        assert!(matches!(refusal(dir.path()), StoreError::MissingLog(_)));
    }
    fs::remove_dir_all(&log).unwrap();
    fs::rename(&elsewhere, &log).unwrap();
    assert_whole(&Node::start(dir, options()).await, 3);
}
