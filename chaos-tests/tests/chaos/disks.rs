//! Catching up, and what is on the disk.

use crate::{PAUSE, room_for};
use acs_sim::FleetConfig;
use acsd_chaos_tests::{Api, Load, assert_replicas_agree, settled};
use acsd_proto::v1::UpdateDeviceRequest;
use acsd_testbed::{Cluster, register, wait_until};
use futures_util::future::join_all;
use std::fs;
use std::path::{Path, PathBuf};

pub(crate) fn files_under(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// A write of 6 KiB that leaves the state as large as it was.
pub(crate) fn bulky_write(device: &str) -> UpdateDeviceRequest {
    let remove_tags = (0..100).map(|number| format!("{number:064}")).collect();
    UpdateDeviceRequest { id: device.into(), remove_tags, ..Default::default() }
}

#[tokio::test]
async fn log_stays_bounded_and_stale_and_new_nodes_get_a_snapshot_before_they_are_ready() {
    const LOG_CHUNK: u64 = 4 << 20;
    let _room = room_for(6).await;
    let mut cluster = Cluster::start(3, "--snapshot-floor 256KiB").await;
    cluster.nodes[2].kill().await;
    let fleet = register(FleetConfig { devices: 30, ..cluster.nodes[0].fleet_config() }).await;
    let (api, write) = (Api::of(&cluster.nodes[0]), bulky_write(&fleet.device(0).id()));
    let writers = (0..2).map(async |_| {
        for _ in 0..1100 {
            wait_until("a write", async || api.devices().update_device(write.clone()).await.is_ok()).await;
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
        assert_eq!(Api::of(node).status().await.unwrap().devices, 30);
        assert!(node.log().contains("receiving a snapshot from the leader"));
    }
    settled(&cluster.nodes[3], 4).await;
    assert_replicas_agree(&cluster.nodes[3], 4).await;
}

#[tokio::test]
async fn deleted_or_damaged_cache_is_rebuilt() {
    let _room = room_for(3).await;
    let mut nodes = Cluster::start(3, "").await.nodes;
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
