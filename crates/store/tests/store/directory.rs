//! The data directory's lock and format.

use crate::harness::{Node, copy_of, open, options, refusal};
use acsd_store::{DataDir, StoreError};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::TempDir;

#[test]
fn new_directory_is_private() {
    let parent = TempDir::new().unwrap();
    let dir = DataDir::open(parent.path().join("var/acsd")).unwrap();
    assert_eq!(dir.path().metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn directory_is_refused_until_its_last_user_is_gone() {
    let dir = TempDir::new().unwrap();
    let log = open(dir.path(), options()).unwrap().log();
    assert!(matches!(refusal(dir.path()), StoreError::InUse(_)));
    drop(log);
    assert_eq!(open(dir.path(), options()).unwrap().incarnation(), 2);
}

#[test]
fn newer_format_is_refused_however_it_was_saved() {
    let dir = TempDir::new().unwrap();
    for text in ["2", "\u{feff}2 \r\n"] {
        fs::write(dir.path().join("format"), text).unwrap();
        assert!(matches!(refusal(dir.path()), StoreError::NewerFormat(_, 2)));
    }
}

#[test]
fn files_of_others_are_left_alone() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("cluster.key"), "key").unwrap();
    fs::create_dir(dir.path().join("cache")).unwrap();
    assert!(matches!(refusal(dir.path()), StoreError::Foreign(path) if path.ends_with("cache")));

    fs::remove_dir(dir.path().join("cache")).unwrap();
    open(dir.path(), options()).unwrap();
    assert_eq!(fs::read(dir.path().join("cluster.key")).unwrap(), b"key");
}

#[test]
fn partial_snapshot_of_a_killed_node_is_removed() {
    let dir = TempDir::new().unwrap();
    DataDir::open(dir.path()).unwrap();
    let partial = dir.path().join("snapshots/partial-abc");
    fs::write(&partial, "half").unwrap();
    DataDir::open(dir.path()).unwrap();
    assert!(!partial.exists());
}

/// The fixture is never regenerated: it stands for the directories that users have.
#[tokio::test]
async fn directory_of_format_1_is_read() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let node = Node::start(copy_of(&fixture), options()).await;
    assert_eq!((node.contents(), node.count()), ("a=in-snapshot b=in-log".into(), 2));
    assert_eq!((node.store.incarnation(), node.store.applied_index()), (2, 3));
}
