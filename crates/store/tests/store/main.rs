//! The store on real files, driven as openraft drives it.
#![allow(clippy::unwrap_used, reason = "tests")]

mod applying;
mod directory;
mod harness;
mod model;
mod restarts;
mod restores;
mod snapshots;

use acsd_store::{LogStore, StateMachine, TypeConfig};
use harness::{Map, Node};
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};

struct Builder;

impl StoreBuilder<TypeConfig, LogStore, StateMachine<Map>, Node> for Builder {
    async fn build(&self) -> Result<(Node, LogStore, StateMachine<Map>), StorageError<TypeConfig>> {
        let node = Node::new().await;
        let (log, state_machine) = (node.store.log(), node.store.state_machine());
        Ok((node, log, state_machine))
    }
}

#[tokio::test]
async fn passes_the_openraft_storage_suite() {
    Box::pin(Suite::test_all(Builder)).await.unwrap();
}
