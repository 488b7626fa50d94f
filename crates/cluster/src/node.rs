//! The product's handle on its node.

use crate::replica::{Command, Outcome};
use crate::roster::Change;
use crate::shared::{Shared, until};
use crate::tasks::RaftThread;
use crate::{CallError, Config, Keyring, Partitions, ProposeError, StartError, Status};
use acsd_machine::{Machine, Records, Time};
use acsd_store::DataDir;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{broadcast, watch};
use tokio::time::timeout;

/// The largest request of [`Node::call`].
pub const MAX_CALL_BYTES: usize = 34 << 20;

/// How long each step of handing over may take.
const HAND_OVER: Duration = Duration::from_secs(3);

/// A running member of a cluster, which may be a cluster of one. Clones are cheap and share the node.
pub struct Node<M: Machine> {
    pub(crate) shared: Arc<Shared<M>>,
    pub(crate) thread: Arc<RaftThread>,
}

impl<M: Machine> Clone for Node<M> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), thread: self.thread.clone() }
    }
}

impl<M: Machine> Node<M> {
    /// Loads the local state and starts serving peers. The cluster may not have formed yet: see [`Self::formed`].
    pub async fn start(dir: DataDir, config: Config) -> Result<Self, StartError> {
        let failed = |cause: &dyn std::error::Error| StartError::Failed(format!("cannot run Raft's thread: {cause}"));
        let thread = Arc::new(RaftThread::new().map_err(|error| failed(&error))?);
        let start = crate::start::start(dir, config, thread.tasks.clone(), Handle::current());
        match thread.tasks.runtime.spawn(start).await.map_err(|error| failed(&error))? {
            Ok(shared) => Ok(Self { shared, thread }),
            Err(error) => {
                thread.join().await;
                Err(error)
            }
        }
    }

    /// Returns once this node is a member, has caught up, and has the cluster id and the data key. A node that is
    /// refused never gets there, so wait for [`Self::failed`] too.
    pub async fn formed(&self) {
        let _ = self.shared.life.formed.subscribe().wait_for(|formed| *formed).await;
    }

    /// Returns the cause once this node cannot go on. Then call [`Self::shutdown`].
    pub async fn failed(&self) -> String {
        let mut failure = self.shared.life.failure.subscribe();
        let failure = failure.wait_for(Option::is_some).await;
        failure.ok().and_then(|failure| failure.clone()).unwrap_or_default()
    }

    /// Reads the local state, which may lag: see [`Self::barrier`]. Applying waits meanwhile, so be brief.
    pub fn read<T>(&self, read: impl FnOnce(&M, &dyn Records) -> T) -> T {
        self.shared.store.read(|replica, records| read(&replica.product, records))
    }

    /// Commits a command and applies it here. Once first polled, it goes ahead even if the future is dropped.
    pub async fn propose(&self, command: M::Command) -> Result<M::Outcome, ProposeError> {
        match self.shared.propose(Command::Product(command)).await? {
            Outcome::Product(outcome) => Ok(outcome),
            Outcome::Roster(_) => unreachable!("the product's command has the product's outcome"),
        }
    }

    /// Returns once the local state has every write that was acknowledged, on any node, before the call.
    pub async fn barrier(&self) -> Result<(), ProposeError> {
        self.shared.barrier().await
    }

    /// The machine's notices, as this node applies their commands.
    pub fn notices(&self) -> broadcast::Receiver<M::Notice> {
        self.shared.store.notices()
    }

    /// The partition map. It also ticks after a snapshot has replaced the state, when notices were missed.
    pub fn partitions(&self) -> watch::Receiver<Arc<Partitions>> {
        self.shared.partitions.subscribe()
    }

    /// This node's id, which lives as long as its log.
    pub fn id(&self) -> u64 {
        self.shared.id
    }

    /// This node's name.
    pub fn name(&self) -> &str {
        &self.shared.config.name
    }

    /// The cluster's id, which a restore changes. Zero until this node has found its cluster.
    pub fn cluster_id(&self) -> u64 {
        self.shared.peers.cluster().unwrap_or(0)
    }

    /// The newest format that every member understands, as committed. See [`FORMATS`](crate::FORMATS).
    pub fn cluster_version(&self) -> u32 {
        self.shared.roster.borrow().version
    }

    /// Whether this node believes that it leads.
    pub fn is_leader(&self) -> bool {
        self.shared.raft.is_leader()
    }

    /// Whether this node has formed, has not failed or shut down, and was lately in touch with a majority.
    pub fn is_ready(&self) -> bool {
        self.shared.life.ready.load(Relaxed)
    }

    /// Whether an operator wants work kept away from this node. It still serves whatever reaches it.
    pub fn is_drained(&self) -> bool {
        self.shared.roster.borrow().members.get(&self.id()).is_some_and(|member| member.drained)
    }

    /// The time by this node's clock or, if a majority of the voters disagree with that, by theirs.
    pub fn now(&self) -> Time {
        self.shared.clock.stamp()
    }

    /// The key for secrets at rest. It is the same on every node, and survives rotations and restores.
    ///
    /// # Panics
    /// Before [`Self::formed`] has returned.
    pub fn data_key(&self) -> [u8; 32] {
        *self.shared.life.data_key.get().expect("the data key is asked for only once the node has formed")
    }

    /// The cluster key.
    pub fn keyring(&self) -> &Keyring {
        &self.shared.config.keyring
    }

    /// Where peers reach this node, as `host:port`.
    pub fn peer_address(&self) -> String {
        self.shared.peers.own_address()
    }

    /// The IP addresses of all members, this one included.
    pub fn peer_addresses(&self) -> Vec<IpAddr> {
        self.shared.peers.member_ips()
    }

    /// The ids of the other members, but for those that gossip has declared dead.
    pub fn live_peers(&self) -> Vec<u64> {
        let is_live_peer = |id: &u64| *id != self.id() && !self.shared.rumours.is_dead(*id);
        self.shared.roster().members.keys().copied().filter(is_live_peer).collect()
    }

    /// Sets what answers [`Self::call`] on this node. The handler's future is dropped if the caller goes away.
    pub fn serve_calls(&self, handler: impl Fn(Bytes) -> BoxFuture<'static, Bytes> + Send + Sync + 'static) {
        *self.shared.call_handler.write() = Some(Arc::new(handler));
    }

    /// Calls the handler of node `to`, on a connection that Raft does not use. It fails soon if that node is dead, but
    /// waits for a live one's handler for as long as it takes.
    pub async fn call(&self, to: u64, request: Bytes) -> Result<Bytes, CallError> {
        if request.len() > MAX_CALL_BYTES {
            return Err(CallError::Undelivered(format!("a call may have {} MiB at most", MAX_CALL_BYTES >> 20)));
        }
        if to == self.id() {
            return self.shared.take_call(request).await.map_err(CallError::Undelivered);
        }
        tokio::select! {
            biased;
            answer = Box::pin(self.shared.peers.call(to, request)) => Ok(answer?),
            () = self.shared.rumours.dead(to) => {
                Err(CallError::Unanswered(format!("node {} is down", self.shared.roster().name_of(to))))
            }
        }
    }

    /// Tells the other nodes, by gossip, how busy this one is.
    pub fn report_load(&self, open_sessions: u32) {
        self.shared.rumours.own_sessions.store(open_sessions, Relaxed);
    }

    /// The cluster as its leader sees it or, failing that, as this node does.
    pub async fn status(&self) -> Status {
        self.shared.status().await
    }

    /// Passes this node's partitions and any leadership to others, as far as that can be done in a few seconds. The
    /// node still proposes and reads, so call this before finishing the open sessions.
    pub async fn hand_over(&self) {
        let shared = &self.shared;
        let was_stopping = shared.life.stopping.swap(true, SeqCst);
        if was_stopping || !self.is_ready() || !shared.has_an_heir() {
            return;
        }
        // The leader does the rest, even if that is this node.
        let handed_over = async {
            let _ = shared.change(Change::SetServing(shared.id, false)).await;
            until(|| !shared.roster().owners.values().any(|owner| *owner == shared.id)).await;
            until(|| shared.leader().is_some_and(|leader| leader != shared.id)).await;
        };
        if timeout(HAND_OVER, handed_over).await.is_err() {
            tracing::warn!("stopping without having handed over; the other nodes will take over by themselves");
        }
    }

    /// Hands over, stops and closes the store. The directory is free again once every clone is dropped.
    pub async fn shutdown(&self) {
        self.hand_over().await;
        self.shared.stop().await;
        self.thread.join().await;
    }
}
