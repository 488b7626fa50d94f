//! Wakes the devices of this node's partitions with connection requests.
//!
//! `acsd-scheduler` decides whom and when; `driver` feeds it from the replicated state; `request` carries out one
//! request. Every address in a request came from a device, so none is used until `policy` has allowed it.

mod driver;
mod http;
mod logins;
mod peers;
mod policy;
mod reader;
mod request;
mod settings;
mod target;
mod udp;

use acsd_cluster::Node;
use acsd_model::DeviceNumber;
use acsd_scheduler::Load;
use acsd_state::{State, View};
use bytes::Bytes;
use futures_util::future::OptionFuture;
use parking_lot::RwLock;
pub use settings::{Login, Settings};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::task::JoinSet;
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
    #[error("cannot listen for STUN on {0}: {1}; choose another address for --stun-listen")]
    Stun(SocketAddr, std::io::Error),
    /// The HTTP client cannot be made.
    #[error("cannot make the client for connection requests: {0}")]
    Client(#[from] reqwest::Error),
}

/// A node's work between sessions. Clones are cheap and share it.
#[derive(Clone)]
pub struct Waker(Arc<Shared>);

struct Shared {
    node: Node<State>,
    settings: Settings,
    sessions: OnceLock<Arc<dyn Sessions>>,
    expected: AtomicUsize,
    policy: RwLock<policy::Policy>,
    logins: logins::Logins,
    http: http::Dialler,
    stun: Option<udp::Stun>,
    stamps: udp::Stamps,
    peers: peers::Peers,
}

impl Waker {
    /// Binds the STUN socket, if there is to be one. Nothing is sent or answered until [`Self::run`].
    pub async fn new(node: Node<State>, settings: Settings) -> Result<Self, StartError> {
        let stun = OptionFuture::from(settings.stun_listen.map(udp::Stun::bind)).await.transpose()?;
        Ok(Self(Arc::new(Shared {
            stun,
            stamps: udp::Stamps::default(),
            sessions: OnceLock::new(),
            expected: AtomicUsize::new(0),
            policy: RwLock::new(policy::Policy::survey(&node, &settings)),
            logins: logins::Logins::new(settings.logins.clone()),
            http: http::Dialler::new(&settings)?,
            peers: peers::Peers::default(),
            node,
            settings,
        })))
    }

    /// Waits for the node to form, and works until `stop` is cancelled.
    pub async fn run(self, sessions: Arc<dyn Sessions>, stop: CancellationToken) {
        let shared = self.0;
        shared.sessions.get_or_init(|| sessions);
        let work = async {
            shared.node.formed().await;
            // Each has a task of its own, so that a long turn does not hold up STUN.
            let (mut parts, serving) = (JoinSet::new(), shared.clone());
            parts.spawn(driver::drive(shared.clone()));
            parts.spawn(async move { serving.serve_stun().await });
            parts.join_all().await;
        };
        stop.run_until_cancelled(Box::pin(work)).await;
    }

    /// Answers another node's call, given without its [`CALL_PREFIX`].
    pub async fn answer_call(&self, request: Bytes) -> Bytes {
        self.0.answer_peer(&request).await
    }

    /// Where the STUN server listens, if it is on.
    pub fn stun_address(&self) -> Option<SocketAddr> {
        self.0.stun.as_ref().map(|stun| stun.address)
    }
}

impl Shared {
    fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        self.node.read(|state, records| read(View::new(state, records)))
    }

    fn is_in_session(&self, device: DeviceNumber) -> bool {
        self.sessions.get().is_some_and(|sessions| sessions.last_heard(device).is_some())
    }

    /// This node's load, once it runs.
    fn load(&self) -> Option<Load> {
        let sessions = self.sessions.get()?;
        Some(Load { open: sessions.open(), capacity: sessions.capacity(), expected: self.expected.load(Relaxed) })
    }
}
