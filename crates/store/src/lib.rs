//! The Raft log, snapshot files and the sled cache: everything that a node keeps on disk.
//!
//! The latest snapshot and the log after it are the truth, and both are synced before they count. All else can be
//! rebuilt from them. `docs/storage.md` describes the layers and the formats.
//!
//! A program takes the [`DataDir`], opens a [`Store`] in it, and gives openraft the store's
//! [`log`](Store::log) and [`state_machine`](Store::state_machine).

mod cache;
mod data_dir;
mod error;
mod frame;
mod keeper;
mod layers;
mod log;
mod options;
mod restore;
mod shared;
mod snapshot;
mod state;
mod state_machine;
mod store;
mod types;

pub use data_dir::DataDir;
pub use error::StoreError;
pub use log::LogStore;
pub use options::Options;
pub use restore::{Remains, check_vacant, export, inspect, recover, restore};
pub use snapshot::{IncomingSnapshot, SnapshotFile};
pub use state_machine::{SnapshotBuilder, StateMachine};
pub use store::Store;
pub use types::{
    Batch, Digest, Entry, LogId, NodeId, PeerInfo, Snapshot, SnapshotMeta, StoredMembership, TypeConfig, Vote,
};
