//! What an owner does for its devices between sessions: connection requests, deadlines and retention.

mod settings;

use acsd_cluster::Node;
use acsd_model::DeviceNumber;
use acsd_state::State;
use bytes::Bytes;
pub use settings::{Login, Settings};
use std::{net::SocketAddr, sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

/// The first byte of every [`Node::call`] that is meant for [`Waker::answer_call`].
pub const CALL_PREFIX: u8 = b'W';

/// This node's CWMP sessions. Every method is called often, and must be quick.
pub trait Sessions: Send + Sync {
    /// How many are open.
    fn open(&self) -> usize;
    /// How many may be.
    fn capacity(&self) -> usize;
    /// How long ago the device last spoke, if it has a session that is still open on this node.
    fn last_heard(&self, device: DeviceNumber) -> Option<Duration>;
}

/// Why the waker cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The STUN address cannot be bound.
    #[error("cannot listen for STUN on {0}: {1}; choose another address for stun_listen")]
    Stun(SocketAddr, std::io::Error),
}

/// A node's work between sessions. Clones are cheap and share it.
#[derive(Clone)]
pub struct Waker {}

impl Waker {
    /// Binds the STUN socket, if there is to be one. Nothing is sent or answered until [`Self::run`].
    pub async fn new(_node: Node<State>, _settings: Settings) -> Result<Self, StartError> {
        Ok(Self {})
    }

    /// Waits for the node to form, and works until `stop` is cancelled.
    pub async fn run(self, _sessions: Arc<dyn Sessions>, _stop: CancellationToken) {}

    /// Answers another node's call, given without its [`CALL_PREFIX`].
    pub async fn answer_call(&self, request: Bytes) -> Bytes {
        request
    }

    /// Where the STUN server listens, if it is on.
    pub fn stun_address(&self) -> Option<SocketAddr> {
        None
    }
}
