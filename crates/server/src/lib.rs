//! Serves CWMP over HTTP: lets devices in, finds each post's session, and carries out what sessions ask for.
//!
//! A session lives in the memory of the node that took its Inform. Its signed cookie names that node, and any other
//! node passes the post there. Nothing here waits on the network for a routine Inform.

mod auth;
mod body;
mod connection;
mod contacts;
mod door;
mod driver;
mod forward;
mod listener;
mod refusals;
mod reply;
mod settings;
mod signer;
mod table;
mod ticket;

use acsd_cluster::Node;
use acsd_model::{DeviceNumber, RefusedLogin, Time, Vault};
use acsd_session::Host;
use acsd_state::{Reader, State, View};
use bytes::Bytes;
pub use forward::CALL_PREFIX;
use rustls::ServerConfig;
pub use settings::{Access, Scheme, Settings};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

/// Connections beyond one for each session: those that are logging in, being refused, or idle.
const SPARE_CONNECTIONS: usize = 4096;
/// After this long without a new session, a balancer is taken to have noticed that the node is stopping.
const QUIET: Duration = Duration::from_secs(1);
const DRAIN_POLL: Duration = Duration::from_millis(20);

/// A node's CWMP service. Clones are cheap and share it.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    node: Node<State>,
    settings: Settings,
    auth: auth::Authenticator,
    tickets: signer::Signer,
    table: table::Table,
    contacts: contacts::Contacts,
    refusals: refusals::Refusals,
    connections: Arc<Semaphore>,
    bodies: body::Budget,
    started_at: Time,
    /// Made once the node has formed.
    host: OnceLock<Arc<Host<Replica>>>,
    is_stopping: AtomicBool,
    is_closed: AtomicBool,
}

/// The node's copy of the state.
struct Replica(Node<State>);

impl Reader for Replica {
    fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        self.0.read(|state, records| read(View::new(state, records)))
    }
}

impl Server {
    /// The node need not have formed: until it is ready, and until [`Self::admit`], devices get 503.
    pub fn new(node: Node<State>, settings: Settings) -> Self {
        let signer = |purpose| signer::Signer::new(node.keyring().derive(purpose));
        let shared = Arc::new(Shared {
            auth: auth::Authenticator::new(settings.scheme, signer("cwmp nonce")),
            tickets: signer("cwmp cookie"),
            table: table::Table::new(settings.capacity),
            contacts: contacts::Contacts::default(),
            refusals: refusals::Refusals::default(),
            connections: Arc::new(Semaphore::new(settings.capacity + SPARE_CONNECTIONS)),
            bodies: body::Budget::default(),
            started_at: node.now(),
            host: OnceLock::new(),
            is_stopping: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            node,
            settings,
        });
        tokio::spawn(driver::keep_house(Arc::downgrade(&shared)));
        Self(shared)
    }

    /// Says who is let in. Only the first call counts.
    pub fn admit(&self, access: &Access) {
        self.0.auth.admit(access);
    }

    /// Serves devices, `/healthz` and `/readyz` on `listener` for as long as the future is polled.
    pub async fn serve(&self, listener: TcpListener, tls: Option<Arc<ServerConfig>>) {
        listener::serve(&self.0, listener, tls).await;
    }

    /// Answers another node's call, given without its [`CALL_PREFIX`].
    pub async fn answer_call(&self, request: Bytes) -> Bytes {
        forward::answer(self.0.clone(), &request).await
    }

    /// Stops being ready, lets open sessions finish within `grace`, and commits what was written behind.
    ///
    /// If there are other nodes, new sessions are still served for as long as they keep coming, up to half of `grace`:
    /// a balancer needs a few probes to notice, and no device should fail meanwhile.
    pub async fn drain(&self, grace: Duration) {
        let (shared, began) = (&self.0, Instant::now());
        shared.is_stopping.store(true, Relaxed);
        let has_peers = shared.node.partitions().borrow().has_other_nodes();
        while has_peers && began.elapsed() < grace / 2 && shared.table.opened_within(QUIET) {
            sleep(DRAIN_POLL).await;
        }
        shared.is_closed.store(true, Relaxed);
        while shared.table.len() > 0 && began.elapsed() < grace {
            sleep(DRAIN_POLL).await;
        }
        shared.contacts.flush(&shared.node).await;
    }

    /// The callers that this node has lately turned away, and that have not been let in since.
    pub fn refused_logins(&self) -> Vec<RefusedLogin> {
        self.0.refusals.list(|refused| self.0.has_called_since(refused))
    }

    /// How many sessions are open.
    pub fn open_sessions(&self) -> usize {
        self.0.table.len()
    }

    /// How many may be.
    pub fn capacity(&self) -> usize {
        self.0.settings.capacity
    }

    /// How long ago the device last spoke, if it has a session here.
    pub fn last_heard(&self, device: DeviceNumber) -> Option<Duration> {
        self.0.table.of_device(device).map(|live| live.silence())
    }
}

impl Shared {
    fn is_ready(&self) -> bool {
        self.can_serve() && !self.node.is_drained() && !self.is_stopping.load(Relaxed)
    }

    fn can_serve(&self) -> bool {
        self.node.is_ready() && self.auth.knows_whom_to_admit()
    }

    /// Why no new session can begin now, if none can.
    fn obstacle(&self) -> Option<&'static str> {
        if self.is_closed.load(Relaxed) {
            Some("this node is stopping")
        } else if !self.can_serve() {
            Some("this node is not in touch with a majority of its cluster")
        } else {
            self.table.is_full().then_some(table::FULL)
        }
    }

    /// Only for a node that is, or has been, ready.
    fn host(&self) -> &Arc<Host<Replica>> {
        self.host.get_or_init(|| {
            Arc::new(Host {
                state: Replica(self.node.clone()),
                vault: Vault::new(self.node.data_key()),
                cluster_id: self.node.cluster_id(),
                started_at: self.started_at,
            })
        })
    }

    fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        self.node.read(|state, records| read(View::new(state, records)))
    }

    /// A device may answer its challenge on another connection, or another node.
    fn has_called_since(&self, refused: &RefusedLogin) -> bool {
        let last_contact = |id| self.view(|view| view.find(id).map(|row| row.activity.last_contact));
        refused.device.as_deref().and_then(last_contact).is_some_and(|at| at >= refused.last_at)
    }
}
