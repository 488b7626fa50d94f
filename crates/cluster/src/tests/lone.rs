//! A cluster of one.

use super::*;
use crate::{MAX_COMMAND_BYTES, OperatorError, ProposeError};
use futures_util::FutureExt;
use futures_util::future::join_all;

#[tokio::test]
async fn lone_node_leads_owns_everything_and_keeps_its_state() {
    let mut host = Host::new("solo").started().await;
    assert!(host.is_leader() && host.is_ready());
    assert_eq!(host.owned(), 1024);
    let mut notices = host.notices();
    assert_eq!(host.write("first").await, 0);
    assert_eq!(notices.recv().await, Ok(0));
    let identity = (host.id(), host.cluster_id(), host.data_key());

    host.shutdown().await;
    assert!(matches!(host.propose("late".into()).await, Err(ProposeError::Unavailable(_))));
    assert!(host.barrier().await.is_err());
    host.kill().await;
    host.config.name = "renamed".into();
    host.start().await;
    assert_eq!((host.id(), host.cluster_id(), host.data_key()), identity);
    assert_eq!(host.lines().await, ["first"]);
    let status = host.await_settled(1).await;
    assert_eq!((status.leader.as_deref(), status.survives_failures), (Some("renamed"), 0));
    assert_eq!(status.nodes[0].address, host.peer_address());
}

#[tokio::test]
async fn proposals_share_entries_and_each_gets_its_own_outcome() {
    let host = Host::new("solo").started().await;
    let before = host.shared.store.applied_index();
    let paused = host.pause();
    let mut writes = Box::pin(join_all((0..20).map(|number| host.propose(number.to_string()))));
    assert!((&mut writes).now_or_never().is_none());
    drop(paused);
    let (outcomes, lines) = (writes.await, host.lines().await);
    for (number, outcome) in outcomes.into_iter().enumerate() {
        assert_eq!(lines[outcome.unwrap().0 as usize], number.to_string());
    }
    assert!(host.shared.store.applied_index() - before < 20);
}

#[tokio::test]
async fn proposal_survives_its_caller() {
    let host = Host::new("solo").started().await;
    host.propose("abandoned".into()).now_or_never();
    host.write("awaited").await;
    assert_eq!(host.lines().await, ["abandoned", "awaited"]);
}

#[tokio::test]
async fn oversized_command_is_refused() {
    let host = Host::new("solo").started().await;
    assert!(matches!(host.propose("x".repeat(MAX_COMMAND_BYTES)).await, Err(ProposeError::Unavailable(_))));
    assert_eq!(host.write("small").await, 0);
}

#[tokio::test]
async fn only_member_cannot_be_drained_removed_or_succeeded() {
    let host = Host::new("solo").started().await;
    assert!(matches!(host.order("solo", Order::Drain, false).await, Err(OperatorError::Refused(_))));
    assert!(matches!(host.order("solo", Order::Remove, false).await, Err(OperatorError::Refused(_))));
    assert!(matches!(host.transfer_leadership(None, false).await, Err(OperatorError::Refused(_))));
    assert!(
        matches!(host.order("typo", Order::Drain, false).await, Err(OperatorError::NoSuchNode { members, .. }) if members == "solo")
    );
}

#[tokio::test]
async fn key_changes_only_by_way_of_both_keys() {
    let mut host = Host::new("solo").started().await;
    let data_key = host.data_key();
    host.stop().await;
    let steps = [(OTHER_KEY, None, false), (OTHER_KEY, Some(KEY), true), (OTHER_KEY, None, true), (KEY, None, false)];
    for (key, second, starts) in steps {
        host.config.keyring = Keyring::new(key, second).unwrap();
        if starts {
            host.start().await;
            assert_eq!(host.data_key(), data_key);
            host.stop().await;
        } else {
            assert!(host.try_start().await.unwrap_err().to_string().starts_with("wrong cluster key"));
        }
    }
}

#[tokio::test]
async fn new_key_works_after_a_crash_that_loses_the_committed_index() {
    let mut host = Host::new("solo").started().await;
    let data_key = host.data_key();
    host.stop().await;
    host.config.keyring = Keyring::new(OTHER_KEY, Some(KEY)).unwrap();
    host.start().await;
    host.kill().await;

    host.config.keyring = Keyring::new(OTHER_KEY, None).unwrap();
    crate::Survivor::open::<Journal>(host.disk.path(), &host.config).await.unwrap();
    host.start().await;
    assert_eq!(host.data_key(), data_key);
}

#[tokio::test]
async fn node_whose_log_is_gone_founds_no_empty_cluster() {
    let mut host = Host::new("solo").started().await;
    host.kill().await;
    for name in ["log", "cache"] {
        let _ = std::fs::remove_dir_all(host.disk.path().join(name));
    }
    for _ in 0..2 {
        assert!(host.try_start().await.unwrap_err().to_string().contains("is missing, though a node has run here"));
    }
}

#[tokio::test]
async fn backup_restores_as_a_new_cluster_that_is_told_so() {
    let old = Host::new("old").started().await;
    old.write("kept").await;
    let mut backup = tempfile::NamedTempFile::new().unwrap();
    std::io::copy(&mut old.snapshot().await.unwrap().into_file(), &mut backup).unwrap();
    old.write("too late").await;

    let mut new = Host::new("new");
    let backup = crate::Backup::open(backup.path()).unwrap();
    assert_eq!(backup.cluster_id, old.cluster_id());
    let restore =
        |key| backup.restore::<Journal>(new.disk.path(), &Keyring::new(key, None).unwrap(), vec!["restored".into()]);
    assert!(restore(OTHER_KEY).unwrap_err().to_string().starts_with("wrong cluster key"));
    let cluster = restore(KEY).unwrap();
    assert!(restore(KEY).unwrap_err().to_string().contains("already holds"));
    new.start().await;
    assert_eq!((new.cluster_id(), new.data_key(), new.owned()), (cluster, old.data_key(), 1024));
    assert_ne!(cluster, old.cluster_id());
    assert_eq!(new.lines().await, ["kept", "restored"]);
}
