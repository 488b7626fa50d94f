//! Batches, their outcomes, digests and failures.

use crate::harness::{Command, Node, copy_of, open, options, put};
use acsd_machine::Time;
use acsd_store::{Batch, Entry, LogId, StoreError, TypeConfig, Vote};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use openraft::{EntryPayload, RaftLogReader};

#[tokio::test]
async fn proposer_gets_outcomes_and_listeners_get_notices() {
    let mut node = Node::new().await;
    let batch = Batch { stamp: Time(7), ..node.batch(&[put("a", "1"), put("b", "2")]) };
    let (mut outcomes, mut notices) = (node.store.expect(batch.sequence), node.store.notices());

    node.commit(Batch { proposer: 0, ..batch.clone() }).await.unwrap();
    assert!(outcomes.try_recv().is_err(), "another node's batch has the same sequence");
    node.commit(batch).await.unwrap();

    assert_eq!(outcomes.await.unwrap(), [Time(7), Time(7)]);
    assert_eq!(std::iter::from_fn(|| notices.try_recv().ok()).collect::<Vec<_>>(), [1, 2, 3, 4]);
}

#[tokio::test]
async fn retried_batch_is_applied_once_even_after_a_snapshot_and_a_restart() {
    let mut node = Node::new().await;
    let first = node.batch(&[put("a", "1")]);
    node.commit(first.clone()).await.unwrap();
    node.commit(first.clone()).await.unwrap();
    assert!(node.store.expect(first.sequence).await.is_err());
    node.snapshot().await;

    let mut node = Node::start(node.kill(), options()).await;
    node.commit(first.clone()).await.unwrap();
    assert_eq!(node.count(), 1);

    // The new incarnation counts from one again, and outranks a straggler of the old one.
    node.run(&[put("a", "2")]).await;
    node.commit(Batch { sequence: 9, ..first }).await.unwrap();
    assert_eq!((node.count(), node.contents()), (2, "a=2".into()));
}

#[tokio::test]
async fn stamp_never_goes_back() {
    let mut node = Node::new().await;
    let batch = Batch { stamp: Time(500), ..node.batch(&[]) };
    node.commit(batch).await.unwrap();
    node.snapshot().await;

    let mut node = Node::start(node.kill(), options()).await;
    let batch = Batch { stamp: Time(100), ..node.batch(&[put("a", "1")]) };
    let outcomes = node.store.expect(batch.sequence);
    node.commit(batch).await.unwrap();
    assert_eq!(outcomes.await.unwrap(), [Time(500)]);
}

#[tokio::test]
async fn digest_entry_hashes_the_same_index_on_every_replica() {
    let (mut one, mut other) = (Node::new().await, Node::new().await);
    for node in [&mut one, &mut other] {
        node.run(&[put("a", "1"), put("b", "2")]).await;
    }
    other.snapshot().await;
    for (node, later) in [(&mut one, "x"), (&mut other, "y")] {
        let batch = Batch { digest: true, ..node.batch(&[Command::Delete("a".into())]) };
        node.commit(batch).await.unwrap();
        node.run(&[put("c", later)]).await;
    }

    let digest = one.store.digest_at(2).await.unwrap().unwrap();
    assert_eq!(digest.index, 2);
    assert_eq!(other.store.digest_at(2).await.unwrap(), Some(digest));
    assert_eq!(one.store.digest_at(1).await.unwrap(), None);
    assert_ne!(one.store.digest().await.unwrap(), other.store.digest().await.unwrap());
}

#[tokio::test]
async fn failed_command_stops_the_store_and_its_half_applied_entry_is_not_kept() {
    let mut node = Node::new().await;
    node.run(&[put("a", "1")]).await;
    node.write_back().await;
    let batch = node.batch(&[put("a", "half"), Command::Fail]);
    assert!(node.commit(batch).await.is_err());

    assert_eq!(node.store.failed().await.to_string(), "storage failed: told to fail");
    assert!(matches!(node.store.close().await, Err(StoreError::Machine(_))));
    assert!(matches!(node.store.digest_at(9).await, Err(StoreError::Machine(_))));
    let dir = node.kill();
    let store = open(dir.path(), options()).unwrap();
    assert_eq!(store.read(|_, records| records.get(b"a")).unwrap().unwrap(), b"1");
}

#[tokio::test]
async fn unknown_command_stops_the_store_and_names_the_entry() {
    let mut node = Node::new().await;
    let batch = Batch { commands: vec![vec![99].into()], ..node.batch(&[]) };
    assert!(node.commit(batch).await.is_err());
    assert!(matches!(node.store.failed().await, StoreError::UnknownCommand(1, _)));
}

#[tokio::test]
async fn appends_that_overlap_a_sync_are_all_acknowledged() {
    let node = Node::new().await;
    let mut log = node.store.log();
    let mut acknowledgements = Vec::new();
    for index in 0..200 {
        let (sender, receiver) = TypeConfig::oneshot();
        let entry = Entry { log_id: LogId::new(Vote::new(1, 1).leader_id, index), payload: EntryPayload::Blank };
        log.append([entry], IOFlushed::signal(sender)).await.unwrap();
        acknowledgements.push(receiver);
    }
    for acknowledgement in acknowledgements {
        acknowledgement.await.unwrap().unwrap();
    }
    let copy = Node::start(copy_of(node.dir.path()), options()).await;
    assert_eq!(copy.store.log().try_get_log_entries(..).await.unwrap().len(), 200);
}
