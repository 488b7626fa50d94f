//! Errors, split by what the caller does next.

use acsd_store::StoreError;
use std::io;
use std::net::SocketAddr;

/// The cluster key is too short.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a cluster key needs 32 or more bytes, but this one has {0}; make one with `head -c 32 /dev/urandom`")]
pub struct KeyError(pub(crate) usize);

/// A node could not be started, restored or recovered.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A setting cannot work.
    #[error("{0}")]
    Config(String),
    /// The peer port is not to be had.
    #[error("cannot listen for peers on {address}: {cause}; choose another address with --peer-listen")]
    Listen {
        /// The address asked for.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The store could not be opened.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The data does not go with this key, program or request.
    #[error("{0}")]
    Refused(String),
    /// Raft, TLS or a file failed.
    #[error("{0}")]
    Failed(String),
}

/// A proposal or barrier did not complete.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProposeError {
    /// The command was certainly not applied, and never will be.
    #[error("the cluster is unavailable: {0}")]
    Unavailable(&'static str),
    /// The command may have been applied, or may yet be.
    #[error("the write may or may not have been applied: {0}")]
    Unknown(&'static str),
}

/// A call to another node failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The other node certainly did not act on it.
    #[error("{0}")]
    Undelivered(String),
    /// No answer came; the other node may have acted on it.
    #[error("{0}")]
    Unanswered(String),
}

/// An operator's order was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OperatorError {
    /// No member has that name or id.
    #[error("no member is named {name:?}; the members are {members}")]
    NoSuchNode {
        /// What was asked for.
        name: String,
        /// The names that exist.
        members: String,
    },
    /// The order is unsafe or makes no sense. The text gives the remedy.
    #[error("{0}")]
    Refused(String),
    /// The order was accepted, but has not taken effect yet.
    #[error("{0}")]
    Unfinished(String),
    /// There is no leader, or it was lost.
    #[error(transparent)]
    Propose(#[from] ProposeError),
}

pub(crate) const NO_LEADER: &str = "no leader with a majority of the voters can be reached";
pub(crate) const STOPPING: &str = "this node is stopping";
