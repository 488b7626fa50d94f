//! What travels inside the envelopes, in postcard encoding. Add variants and fields only at the end.

use super::proto::Greeting;
use crate::founding::Founders;
use crate::roster::Card;
use crate::{CallError, MAX_COMMAND_BYTES};
use acsd_store::{Batch, NodeId, TypeConfig};
use bytes::Bytes;
use openraft::raft::{TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::{BTreeMap, BTreeSet};

pub(crate) const MAX_ENTRIES_A_MESSAGE: usize = 64;
pub(super) const MAX_MESSAGE_BYTES: usize = (MAX_ENTRIES_A_MESSAGE + 1) * MAX_COMMAND_BYTES;

/// Who a node is and what it knows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) card: Card,
    /// `None` on a fresh node.
    pub(crate) cluster: Option<u64>,
    pub(crate) leader: Option<NodeId>,
    /// The founders that a fresh node has agreed to.
    pub(crate) pledge: Option<Founders>,
    /// Where it believes the members to be.
    pub(crate) addresses: Vec<String>,
    /// Whether it was lately in touch with a majority. `leader` may be from before a restart.
    pub(crate) is_ready: bool,
    pub(crate) voters: BTreeSet<NodeId>,
    /// The last incarnation in which it has seen each member write.
    pub(crate) incarnations: BTreeMap<NodeId, u64>,
}

/// Each is answered with an [`Answer`] of the type named.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    /// `VoteResponse`.
    Vote(VoteRequest<TypeConfig>),
    /// `VoteResponse`.
    PreVote(VoteRequest<TypeConfig>),
    /// `TransferLeaderResponse`.
    TransferLeader(TransferLeaderRequest<TypeConfig>),
    /// The index at which the leader committed it.
    Append(Batch),
    /// The index that a reader must apply.
    ReadIndex,
    /// `()`, once the roster has this card.
    Join(Card),
    /// Whether the node has the turn.
    SnapshotTurn { node: NodeId, wanted: bool },
    /// `Status`.
    Status,
    /// `()`, once the node is marked for removal.
    Expel { node: NodeId, dry_run: bool },
    /// The id of the node that is taking over.
    HandOver { to: Option<NodeId>, dry_run: bool },
    /// The index of a new entry at which every replica digests its records.
    MarkDigest,
    /// The recipient's hash at that index.
    Digest(u64),
}

pub(crate) type Answer<T> = Result<T, Declined>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Declined {
    /// Nothing was done; ask again.
    NotNow(String),
    /// Something may have been done.
    Unsure(String),
    /// Asking again will not help.
    Refused(String),
}

/// Why a peer gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PeerError {
    /// The request did not get to the node that it was for.
    #[error("{0}")]
    Undelivered(String),
    /// The peer has another key, or no format in common.
    #[error("{0}")]
    Incompatible(String),
    #[error("{0}")]
    Unanswered(String),
}

impl Hello {
    pub(crate) fn fresh(card: Card) -> Self {
        Self {
            card,
            cluster: None,
            leader: None,
            pledge: None,
            addresses: Vec::new(),
            is_ready: false,
            voters: BTreeSet::new(),
            incarnations: BTreeMap::new(),
        }
    }

    pub(super) fn to_greeting(&self) -> Greeting {
        Greeting {
            program_version: self.card.program_version.clone(),
            oldest_format: *self.card.formats.start(),
            newest_format: *self.card.formats.end(),
            body: encode(self),
        }
    }

    /// Reads the greeting of the peer at `address`, if it has a format in common with this node.
    pub(super) fn read(&self, greeting: &Greeting, address: &str) -> Result<Self, PeerError> {
        let (oldest, newest) = (*self.card.formats.start(), *self.card.formats.end());
        let Greeting { program_version, oldest_format, newest_format, body } = greeting;
        if *newest_format < oldest || newest < *oldest_format {
            return Err(PeerError::Incompatible(format!(
                "incompatible version: peer {address} runs acsd {program_version:?} with formats {oldest_format} to \
                 {newest_format}, but this node understands {oldest} to {newest}; run the same release on both"
            )));
        }
        decode(body)
    }
}

impl Declined {
    pub(crate) fn not_leader() -> Self {
        Self::NotNow(crate::error::NO_LEADER.into())
    }

    pub(crate) fn into_reason(self) -> String {
        let (Self::NotNow(reason) | Self::Unsure(reason) | Self::Refused(reason)) = self;
        reason
    }
}

impl From<PeerError> for Declined {
    fn from(error: PeerError) -> Self {
        match error {
            PeerError::Undelivered(reason) | PeerError::Incompatible(reason) => Self::NotNow(reason),
            PeerError::Unanswered(reason) => Self::Unsure(reason),
        }
    }
}

impl From<PeerError> for CallError {
    fn from(error: PeerError) -> Self {
        match error {
            PeerError::Undelivered(reason) | PeerError::Incompatible(reason) => Self::Undelivered(reason),
            PeerError::Unanswered(reason) => Self::Unanswered(reason),
        }
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    postcard::to_vec(value).expect("commands and messages hold only what postcard can encode").into()
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, PeerError> {
    postcard::from_bytes(bytes)
        .map_err(|error| PeerError::Unanswered(format!("a peer's message is unreadable: {error}")))
}
