//! Data directories that were copied, or put back as they once were.

use super::*;
use std::fs;
use std::path::Path;

fn copy_into(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_into(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// Three nodes, and the disk of the last, a follower, as it was before its present run. It has moved since.
async fn cluster_and_old_disk() -> (Vec<Host>, TempDir) {
    let mut hosts = cluster(3, |_| {}).await;
    leader_first(&mut hosts).await;
    hosts[2].barrier().await.unwrap();
    // Without a hand-over, so that its next start has nothing to propose.
    hosts[2].shared.stop().await;
    hosts[2].kill().await;
    let old = tempfile::tempdir().unwrap();
    copy_into(hosts[2].disk.path(), old.path());
    restart(&mut hosts, 2).await;
    (hosts, old)
}

#[tokio::test]
async fn copy_of_a_running_node_is_refused_and_the_original_works_on() {
    let (hosts, disk) = cluster_and_old_disk().await;
    let mut copy = Host::new("copy");
    copy.disk = disk;
    let refusal = copy.try_start().await.unwrap_err().to_string();
    assert!(refusal.starts_with(&format!("node {} at {}", hosts[2].name(), hosts[2].peer_address())), "{refusal}");
    assert_eq!(hosts[2].write("unharmed").await, 0);
    assert_replicas_agree(&hosts[0], 3).await;
}

#[tokio::test]
async fn disk_from_before_a_run_that_wrote_is_refused_at_every_start() {
    let (mut hosts, disk) = cluster_and_old_disk().await;
    hosts[2].write("later").await;
    hosts[0].barrier().await.unwrap();
    hosts[2].kill().await;
    hosts[2].disk = disk;
    for _ in 0..3 {
        assert!(hosts[2].try_start().await.unwrap_err().to_string().contains("is an old copy"));
    }

    // With nobody to ask, it finds out once it has caught up.
    hosts[0].kill().await;
    hosts[1].kill().await;
    hosts[2].try_start().await.unwrap();
    for at in 0..2 {
        hosts[at].config.join = vec![hosts[2].peer_address()];
        hosts[at].try_start().await.unwrap();
    }
    assert!(timeout(DEADLINE, hosts[2].failed()).await.unwrap().contains("is an old copy"));
    assert_eq!(hosts[0].lines().await, ["later"]);
}

#[tokio::test]
async fn disk_that_lacks_only_the_writes_of_others_is_sent_them_again() {
    let (mut hosts, disk) = cluster_and_old_disk().await;
    hosts[0].write("later").await;
    hosts[2].barrier().await.unwrap();
    hosts[2].kill().await;
    hosts[2].disk = disk;
    restart(&mut hosts, 2).await;
    hosts[2].write("its own").await;
    assert_eq!(hosts[2].lines().await, ["later", "its own"]);
    assert_replicas_agree(&hosts[0], 3).await;
}
