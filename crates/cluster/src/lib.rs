//! One Raft group: proposals, membership, partitions and gossip.
//!
//! A [`Node`] replicates any [`Machine`](acsd_machine::Machine) and knows nothing of devices. Beside the machine's state
//! it replicates a roster: the members, the partition map and the wrapped data key. A lone node is a group of one.
//!
//! Everything is reconciled. Each node keeps its own entry in the roster true (`attendance`), and the leader steers
//! Raft's membership and the partition map toward the roster (`leader`), so a lost message only delays. The decisions
//! are pure functions (`founding`, `partitions`, `leader::plan`, `leader::health`, `clock`).

mod attendance;
mod barrier;
mod clock;
mod config;
mod error;
mod founding;
mod keyring;
mod leader;
mod node;
mod offline;
mod operator;
mod partitions;
mod peer;
mod proposer;
mod replica;
mod roll_call;
mod roster;
mod shared;
mod snapshots;
mod start;
mod status;
mod tasks;
#[cfg(test)]
mod tests;

pub use acsd_machine::PARTITIONS;
pub use attendance::has_had_a_cluster;
pub use config::{Config, FORMATS, MAX_WEIGHT, Tuning};
pub use error::{CallError, KeyError, OperatorError, ProposeError, StartError};
pub use keyring::Keyring;
pub use node::{MAX_CALL_BYTES, Node};
pub use offline::{Backup, Survivor};
pub use operator::{Comparison, Order, ReplicaDigest};
pub use partitions::{Owner, Partitions};
pub use proposer::MAX_COMMAND_BYTES;
pub use status::{Liveness, NodeStatus, Role, Status};
