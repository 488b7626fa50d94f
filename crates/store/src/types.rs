//! What the Raft log holds. These types are stored with postcard, so their fields and order are part of the format.

use crate::SnapshotFile;
use acsd_machine::Time;
use bytes::Bytes;
use openraft::type_config::alias;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

openraft::declare_raft_types!(
    /// The types of our Raft group.
    pub TypeConfig: D = Batch, R = (), NodeId = NodeId, Node = PeerInfo,
);

/// A node's identity: random, below 2^63, and made anew with each new log.
pub type NodeId = u64;
/// The position of an entry in the log, with the leader that wrote it.
pub type LogId = alias::LogIdOf<TypeConfig>;
/// One entry of the log.
pub type Entry = alias::EntryOf<TypeConfig>;
/// Whom this node voted for or follows.
pub type Vote = alias::VoteOf<TypeConfig>;
/// The members of the group, with the entry that made them so.
pub type StoredMembership = alias::StoredMembershipOf<TypeConfig>;
/// The last entry and the membership that a snapshot covers.
pub type SnapshotMeta = alias::SnapshotMetaOf<TypeConfig>;
/// A snapshot as openraft passes it around.
pub type Snapshot = alias::SnapshotOf<TypeConfig, SnapshotFile>;

/// What the membership records about a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerInfo {
    /// The operator's name for it.
    pub name: String,
    /// Where its peers reach it, as `host:port`.
    pub address: String,
}

/// Commands that one node proposes as one log entry.
///
/// A node has one batch in flight, so a batch whose `(incarnation, sequence)` is not above the last one applied for its
/// proposer is a retry, and is skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// The node that waits for the outcomes.
    pub proposer: NodeId,
    /// The proposer's [`Store::incarnation`](crate::Store::incarnation).
    pub incarnation: u64,
    /// Grows with each new batch of an incarnation.
    pub sequence: u64,
    /// The leader's clock. Commands see the highest stamp applied so far.
    pub stamp: Time,
    /// Has every replica digest its records as they are after this entry: see
    /// [`Store::digest_at`](crate::Store::digest_at).
    pub digest: bool,
    /// Each a postcard-encoded `Machine::Command`.
    pub commands: Vec<Bytes>,
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { proposer, incarnation, sequence, commands, .. } = self;
        write!(f, "batch {incarnation}.{sequence} of node {proposer} ({} commands)", commands.len())
    }
}

/// A hash of all records. Replicas that agree have equal hashes at equal indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    /// The last entry applied to the records.
    pub index: u64,
    /// BLAKE3 of the keys and values, in order.
    pub hash: [u8; 32],
}

/// What an entry holds beside its id.
pub(crate) type Payload = alias::PayloadOf<TypeConfig>;

/// The bytes of an entry's commands.
pub(crate) fn command_bytes(payload: &Payload) -> u64 {
    match payload {
        Payload::Normal(batch) => batch.commands.iter().map(|command| command.len() as u64).sum(),
        Payload::Blank | Payload::Membership(_) => 0,
    }
}

/// The replicated state that is the store's own, beside the machine's records.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Applied {
    pub(crate) last: Option<LogId>,
    pub(crate) membership: StoredMembership,
    /// The highest stamp so far.
    pub(crate) stamp: Time,
    /// The incarnation and sequence of each proposer's last batch.
    pub(crate) proposers: BTreeMap<NodeId, (u64, u64)>,
}

impl Applied {
    pub(crate) fn index(&self) -> u64 {
        self.last.map_or(0, |last| last.index)
    }

    /// Whether this batch, or a later one of its proposer, has been applied.
    pub(crate) fn covers(&self, proposer: NodeId, incarnation: u64, sequence: u64) -> bool {
        self.proposers.get(&proposer).is_some_and(|last| *last >= (incarnation, sequence))
    }
}
