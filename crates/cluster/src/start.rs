//! Starting and stopping a node.

use crate::clock::Clock;
use crate::peer::{Gossip, Network, Peers, Rumours, Tls};
use crate::replica::Replica;
use crate::shared::{Life, Raft, Shared};
use crate::{Config, StartError, Tuning, attendance, proposer, roll_call, tasks::Tasks};
use acsd_machine::Machine;
use acsd_store::{DataDir, Store};
use openraft::{SnapshotPolicy, StorageHelper};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use tokio::net::{TcpListener, UdpSocket};
use tokio::runtime::Handle;
use tokio::sync::watch;

/// Runs on the thread of `tasks`, so that Raft and the sockets stay there.
pub(crate) async fn start<M: Machine>(
    dir: DataDir,
    config: Config,
    tasks: Tasks,
    product: Handle,
) -> Result<Arc<Shared<M>>, StartError> {
    config.check()?;
    let store = open::<M>(&dir, &config).await?;
    if let Err(error) = Box::pin(roll_call::check_is_original(&store, &config)).await {
        store.close().await?;
        return Err(error);
    }
    let address = config.peer_listen;
    let (listener, socket, bound) = listen(address).await.map_err(|cause| StartError::Listen { address, cause })?;
    let id = store.node_id();
    let peers = Arc::new(Peers::new(id, bound, &config, Tls::new(&config.keyring)?));
    let raft = Raft::new(id, raft_config(&config.tuning)?, Network(peers.clone()), store.log(), store.state_machine());
    let raft = raft.await.map_err(|error| StartError::Failed(format!("cannot start Raft: {error}")))?;
    let shared = Arc::new(Shared {
        id,
        store,
        raft,
        peers,
        rumours: Arc::new(Rumours::default()),
        product_tasks: tasks.on(product),
        tasks,
        clock: Clock::new(config.tuning.clock),
        proposals: proposer::Queue::new(),
        barriers: Default::default(),
        snapshot_turn: Default::default(),
        office: Default::default(),
        publishing: Default::default(),
        roster: watch::Sender::default(),
        partitions: watch::Sender::default(),
        call_handler: Default::default(),
        life: Life::default(),
        config,
    });
    shared.publish_roster();
    if let Err(error) = shared.resume(&dir).await {
        shared.stop().await;
        return Err(error);
    }

    let gossip = Gossip::new(socket, shared.store.incarnation(), &shared.config, &shared.peers, &shared.rumours);
    let tasks = &shared.tasks;
    tasks.spawn(gossip.run());
    tasks.spawn(shared.peers.clone().keep_resolved());
    tasks.spawn(shared.clone().serve(listener));
    tasks.spawn(shared.clone().keep_calling());
    tasks.spawn(shared.clone().follow_roster());
    shared.product_tasks.spawn(shared.clone().run_proposer());
    tasks.spawn(shared.clone().run_barriers());
    tasks.spawn(shared.clone().take_snapshots());
    tasks.spawn(shared.clone().steward());
    tasks.spawn(shared.clone().watch_for_failure());
    tasks.spawn(attendance::attend(shared.clone(), dir));
    Ok(shared)
}

/// Opens the store, and applies what its log has as committed.
async fn open<M: Machine>(dir: &DataDir, config: &Config) -> Result<Store<Replica<M>>, StartError> {
    let (dir, options) = (dir.clone(), config.tuning.store.clone());
    let open = if attendance::has_had_a_cluster(dir.path()) { Store::reopen } else { Store::open };
    let store = blocking(move || open(dir, options)).await??;
    let (mut log, mut machine) = (store.log(), store.state_machine());
    let replayed =
        Box::pin(StorageHelper::new(&mut log, &mut machine).with_id(store.node_id()).get_initial_state()).await;
    replayed.map_err(|error| StartError::Failed(format!("cannot replay the log: {error}")))?;
    Ok(store)
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, StartError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| StartError::Failed(error.to_string()))
}

/// Binds TCP and UDP to one port.
async fn listen(address: SocketAddr) -> io::Result<(TcpListener, UdpSocket, SocketAddr)> {
    let mut other_ports_to_try = if address.port() == 0 { 16 } else { 0 };
    loop {
        let listener = TcpListener::bind(address).await?;
        let bound = listener.local_addr()?;
        match UdpSocket::bind(bound).await {
            Ok(socket) => return Ok((listener, socket, bound)),
            Err(error) if other_ports_to_try == 0 => return Err(error),
            Err(_) => other_ports_to_try -= 1,
        }
    }
}

fn raft_config(tuning: &Tuning) -> Result<Arc<openraft::Config>, StartError> {
    let timeout = u64::try_from(tuning.election_timeout.as_millis()).unwrap_or(u64::MAX);
    let config = openraft::Config {
        cluster_name: "acsd".into(),
        heartbeat_interval: timeout / 4,
        // A follower waits out the leader's lease, which is the maximum, and then a random time in this range.
        election_timeout_min: timeout / 2,
        election_timeout_max: timeout,
        enable_pre_vote: Some(true),
        // It would campaign without a pre-vote, and so could unseat its successor.
        enable_leader_restore: Some(false),
        // A disk that was put back to within its node's last run passes the roll call. Resend what it has lost.
        allow_log_reversion: Some(true),
        max_payload_entries: crate::peer::MAX_ENTRIES_A_MESSAGE as u64,
        snapshot_policy: SnapshotPolicy::Never,
        // Enough that a follower which is only a moment behind is not sent a whole snapshot.
        max_in_snapshot_log_to_keep: 256,
        install_snapshot_timeout: 24 * 3_600_000,
        backoff: Some("50ms 100ms ...400ms".into()),
        ..openraft::Config::default()
    };
    let config =
        config.validate().map_err(|error| StartError::Config(format!("unusable election timeout: {error}")))?;
    Ok(Arc::new(config))
}

impl<M: Machine> Shared<M> {
    /// Takes up the cluster that the data belongs to, if this program and key can.
    async fn resume(&self, dir: &DataDir) -> Result<(), StartError> {
        let failed = |error: &dyn std::error::Error| StartError::Failed(error.to_string());
        if self.raft.is_initialized().await.map_err(|error| failed(&error))? {
            let cluster = self.roster().cluster.map_or_else(|| attendance::read_binding(dir), Ok);
            self.peers.bind(cluster.map_err(StartError::Failed)?);
        }
        // A crash can lose the committed index, and the last entries may have changed the key or the format.
        if self.membership().voter_ids().eq([self.id]) {
            let last = self.metrics(|metrics| metrics.last_log_index);
            self.raft.wait(None).applied_index_at_least(last, "").await.map_err(|error| failed(&error))?;
            self.publish_roster();
        }
        let roster = self.roster();
        roster.check_formats(&self.config.tuning.formats).map_err(StartError::Refused)?;
        // With peers, this node may only have missed a rotation, and will learn of it.
        if roster.cluster.is_some() && self.knows_no_others() {
            self.config.keyring.unwrap_data_key(&roster.data_key).map_err(StartError::Refused)?;
        }
        Ok(())
    }

    async fn watch_for_failure(self: Arc<Self>) {
        let raft_failure = async {
            loop {
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                if let Err(error) = self.metrics(|metrics| metrics.running_state.clone()) {
                    return format!("Raft has stopped: {error}");
                }
            }
        };
        self.fail(tokio::select! {
            biased;
            error = self.store.failed() => error.to_string(),
            cause = raft_failure => cause,
        });
    }

    /// Stops without telling anyone.
    pub(crate) async fn stop(&self) {
        self.life.stopping.store(true, SeqCst);
        self.tasks.stop().await;
        self.life.ready.store(false, SeqCst);
        self.life.alone.store(false, SeqCst);
        self.proposals.close();
        self.barriers.close();
        // The handler may well hold a clone of this node.
        self.call_handler.write().take();
        if let Err(error) = self.raft.shutdown().await {
            tracing::error!(%error, "Raft did not stop cleanly");
        }
        self.peers.hang_up();
        if let Err(error) = self.store.close().await {
            tracing::error!(%error, "the store did not close cleanly");
        }
    }
}
