//! Catching up, and what is on the disk.

use crate::{PAUSE, QUICK_STOP, assert_fails, newcomer, room_for};
use acs_sim::FleetConfig;
use acsd_chaos_tests::{Api, Load, assert_replicas_agree, settled};
use acsd_proto::v1::UpdateDeviceRequest;
use acsd_testbed::{Cluster, Node, register, wait_until};
use futures_util::future::join_all;
use std::fs;
use std::path::{Path, PathBuf};

fn files_under(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Copies the files that are at or under `names`.
pub(crate) fn copy(from: &Path, to: &Path, names: &[&str]) {
    for file in files_under(from) {
        let relative = file.strip_prefix(from).unwrap();
        if names.iter().any(|name| relative.starts_with(name)) && !relative.ends_with("LOCK") {
            fs::create_dir_all(to.join(relative).parent().unwrap()).unwrap();
            fs::copy(&file, to.join(relative)).unwrap();
        }
    }
}

/// A write of 6 KiB that leaves the state as large as it was.
pub(crate) fn bulky_write(device: &str) -> UpdateDeviceRequest {
    UpdateDeviceRequest { id: device.into(), remove_tags: long_tags(0), ..Default::default() }
}

fn long_tags(first: usize) -> Vec<String> {
    (first..first + 100).map(|number| format!("{number:064}")).collect()
}

#[tokio::test]
async fn log_stays_bounded_and_stale_and_new_nodes_get_a_snapshot_before_they_are_ready() {
    const LOG_CHUNK: u64 = 4 << 20;
    const DEVICES: usize = 60;
    let _room = room_for(6).await;
    let mut cluster = Cluster::start(3, "--snapshot-floor 256KiB").await;
    cluster.nodes[2].kill().await;
    let fleet = register(FleetConfig { devices: DEVICES, ..cluster.nodes[0].fleet_config() }).await;
    let api = Api::of(&cluster.nodes[0]);
    let write = async |request: &UpdateDeviceRequest| {
        wait_until("a write", async || api.devices().update_device(request.clone()).await.is_ok()).await;
    };
    // Tags make the snapshot too large for one message.
    let tag =
        |device: acs_sim::DeviceHandle| UpdateDeviceRequest { add_tags: long_tags(100), ..bulky_write(&device.id()) };
    let requests: Vec<_> = fleet.devices().map(tag).collect();
    join_all(requests.iter().map(write)).await;
    // Few writers, since the last 256 entries are kept however large their batches are.
    let writers = requests[..2].iter().map(async |request| {
        for _ in 0..500 {
            write(request).await;
        }
    });
    join_all(writers).await;
    for node in &cluster.nodes[..2] {
        let log = || files_under(&node.data_dir().join("log"));
        let size = || log().iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum::<u64>();
        wait_until("13 MiB of log to be purged, though a member is down", async || size() <= 2 * LOG_CHUNK).await;
    }

    cluster.add("");
    for node in &mut cluster.nodes[2..] {
        node.restart().await;
        // The count is the node's own, and takes no barrier.
        assert_eq!(Api::of(node).status().await.unwrap().devices, DEVICES as i32);
        let line = node.logged(&["receiving a snapshot from the leader"]).await;
        assert!(line.rsplit_once("bytes=").unwrap().1.parse::<u64>().unwrap() > 256 << 10, "{line}");
    }
    settled(&cluster.nodes[3], 4).await;
    assert_replicas_agree(&cluster.nodes[3], 4).await;
}

#[tokio::test]
async fn deleted_or_damaged_cache_is_rebuilt() {
    let _room = room_for(3).await;
    let mut nodes = Cluster::start(3, QUICK_STOP).await.nodes;
    let load = Load::start(&nodes, PAUSE).await;
    let damages: [fn(&Path); 3] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, vec![0xA5; file.metadata().unwrap().len() as usize]).unwrap(),
        |file| fs::File::options().write(true).open(file).unwrap().set_len(file.metadata().unwrap().len() / 2).unwrap(),
    ];
    for (index, damage) in damages.into_iter().enumerate() {
        load.goes_on().await;
        // After a clean stop the cache holds everything, and would be trusted.
        assert!(nodes[index].terminate().await.success());
        let cache = nodes[index].data_dir().join("cache");
        assert!(!files_under(&cache).is_empty());
        files_under(&cache).iter().for_each(|file| damage(file));
        if index == 0 {
            fs::remove_dir_all(cache).unwrap();
        }
        nodes[index].restart().await;
    }
    load.verify(&nodes[2]).await;
    assert_replicas_agree(&nodes[0], 3).await;
}

#[tokio::test]
async fn replica_with_other_data_is_found_out_and_mended_by_an_empty_disk() {
    let _room = room_for(3).await;
    let mut first = Node::start("").await;
    let device = register(first.fleet_config()).await.device(0).id();
    assert!(first.terminate().await.success());

    // A copy of the node lives another life, and its snapshot is valid in all but its content.
    let mut twin = Node::new(&first.name, "");
    copy(&first.data_dir(), &twin.data_dir(), &[""]);
    twin.restart().await;
    twin.acsctl().json(&format!("device update {device} --add-tag astray")).await;
    twin.acsctl().json("snapshot save astray").await;
    twin.kill().await;
    for _ in 0..2 {
        first.restart().await;
        for _ in 0..5 {
            first.acsctl().json(&format!("device update {device} --add-tag true")).await;
        }
    }
    let mut others = ["second", "third"].map(|name| newcomer(name, &first, &first.data_dir().join("cluster.key")));
    others.iter_mut().for_each(Node::spawn);
    settled(&first, 3).await;
    assert_replicas_agree(&first, 3).await;

    first.kill().await;
    let acsctl = others[0].acsctl();
    assert_fails(&acsctl, "member compare", 1, "not every node gave a digest").await;
    fs::copy(twin.home().join("astray"), first.data_dir().join("snapshots/current")).unwrap();
    first.restart().await;
    assert_fails(&acsctl, "member compare", 1, "the nodes differ").await;

    let mut mended = newcomer(&first.name, &others[0], &first.data_dir().join("cluster.key"));
    first.kill().await;
    mended.restart().await;
    settled(&mended, 3).await;
    assert_replicas_agree(&mended, 3).await;
}
