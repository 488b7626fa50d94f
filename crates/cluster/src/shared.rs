//! What the tasks of one node share.

use crate::clock::Clock;
use crate::error::NO_LEADER;
use crate::founding::Founders;
use crate::peer::{Answer, Declined, Hello, Peers, Question, Rumours};
use crate::replica::Replica;
use crate::roster::{Card, Roster};
use crate::{Config, Partitions, barrier, leader, proposer, snapshots, tasks::Tasks};
use acsd_machine::Machine;
use acsd_store::{NodeId, StateMachine, Store, StoredMembership, TypeConfig};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use openraft::{RaftMetrics, async_runtime::WatchReceiver};
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

pub(crate) type Raft<M> = openraft::Raft<TypeConfig, StateMachine<Replica<M>>>;
pub(crate) type CallHandler = Arc<dyn Fn(Bytes) -> BoxFuture<'static, Bytes> + Send + Sync>;

/// How often something that is expected soon is looked for. Nothing waits this long on the way to a commit.
pub(crate) const POLL: Duration = Duration::from_millis(25);

pub(crate) struct Shared<M: Machine> {
    pub(crate) id: NodeId,
    pub(crate) config: Config,
    pub(crate) store: Store<Replica<M>>,
    pub(crate) raft: Raft<M>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) rumours: Arc<Rumours>,
    pub(crate) tasks: Tasks,
    pub(crate) product_tasks: Tasks,
    pub(crate) clock: Clock,
    pub(crate) proposals: proposer::Queue<M::Outcome>,
    pub(crate) barriers: barrier::Queue,
    pub(crate) snapshot_turn: snapshots::Turn,
    pub(crate) office: leader::Office,
    pub(crate) publishing: Mutex<()>,
    pub(crate) roster: watch::Sender<Arc<Roster>>,
    pub(crate) partitions: watch::Sender<Arc<Partitions>>,
    pub(crate) call_handler: RwLock<Option<CallHandler>>,
    pub(crate) life: Life,
}

/// How far this node has come.
#[derive(Default)]
pub(crate) struct Life {
    pub(crate) pledge: Mutex<Option<Founders>>,
    /// When some other cluster last called, taking this node for its member.
    pub(crate) summoned: Mutex<Option<Instant>>,
    /// The addresses of the members of any cluster that greeted this node while it had none. Kept until it has formed.
    pub(crate) callers: Mutex<BTreeSet<String>>,
    /// Whether every peer of `--join` was in this node's cluster at the last survey.
    pub(crate) seeds_are_members: AtomicBool,
    pub(crate) data_key: OnceLock<[u8; 32]>,
    pub(crate) formed: watch::Sender<bool>,
    /// Formed, and in touch with a majority not long ago.
    pub(crate) ready: AtomicBool,
    /// Ready, and the only member.
    pub(crate) alone: AtomicBool,
    pub(crate) stopping: AtomicBool,
    /// What this node is waiting for.
    pub(crate) problem: Mutex<Option<String>>,
    pub(crate) failure: watch::Sender<Option<String>>,
}

impl<M: Machine> Shared<M> {
    pub(crate) fn roster(&self) -> Arc<Roster> {
        self.roster.borrow().clone()
    }

    pub(crate) fn metrics<T>(&self, read: impl FnOnce(&RaftMetrics<TypeConfig>) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    /// Raft's newest membership, committed or not.
    pub(crate) fn membership(&self) -> Arc<StoredMembership> {
        self.metrics(|metrics| metrics.membership_config.clone())
    }

    /// Everyone in the roster or in Raft's membership. The two differ while a node joins or leaves.
    pub(crate) fn everyone(&self) -> BTreeSet<NodeId> {
        self.roster().members.keys().chain(self.membership().nodes().map(|(id, _)| id)).copied().collect()
    }

    pub(crate) fn knows_no_others(&self) -> bool {
        self.everyone().iter().all(|id| *id == self.id)
    }

    pub(crate) fn leader(&self) -> Option<NodeId> {
        self.metrics(|metrics| metrics.current_leader)
    }

    pub(crate) fn card(&self) -> Card {
        Card::new(self.id, self.peers.own_address(), &self.config)
    }

    pub(crate) fn hello(&self) -> Hello {
        let everyone = self.everyone();
        Hello {
            cluster: self.peers.cluster(),
            leader: self.leader(),
            pledge: self.life.pledge.lock().clone(),
            addresses: everyone.iter().filter_map(|id| self.peers.address_of(*id)).collect(),
            is_ready: self.life.ready.load(SeqCst),
            voters: self.membership().voter_ids().collect(),
            incarnations: everyone.iter().filter_map(|id| Some((*id, self.store.last_incarnation_of(*id)?))).collect(),
            card: self.card(),
        }
    }

    /// Passes on the roster as last applied.
    pub(crate) fn publish_roster(&self) {
        let _in_order = self.publishing.lock();
        let roster = self.store.read(|replica, _| replica.roster.borrow().clone());
        // The leader adds a node to Raft only after seeing it in the published roster, so this is cleared in time.
        let alone = roster.members.keys().eq([&self.id]) && self.membership().nodes().all(|(id, _)| *id == self.id);
        self.life.alone.store(alone && self.life.ready.load(SeqCst), SeqCst);
        if Arc::ptr_eq(&roster, &self.roster.borrow()) {
            return;
        }
        self.peers.set_members(&roster);
        let partitions = Partitions::new(self.id, &roster);
        if partitions != **self.partitions.borrow() {
            self.partitions.send_replace(Arc::new(partitions));
        }
        self.roster.send_replace(roster);
    }

    pub(crate) async fn follow_roster(self: Arc<Self>) {
        let mut reloads = self.store.reloads();
        loop {
            let mut changes = self.store.read(|replica, _| replica.roster.subscribe());
            self.publish_roster();
            tokio::select! {
                Ok(()) = changes.changed() => {}
                Ok(()) = reloads.changed() => {
                    self.publish_roster();
                    self.partitions.send_modify(|_| {});
                }
                else => return,
            }
        }
    }

    /// Asks any node, even this one.
    pub(crate) async fn ask<T: DeserializeOwned>(&self, node: NodeId, question: Question) -> Answer<T> {
        let answer = match node == self.id {
            true => Box::pin(self.answer(question)).await,
            false => self.peers.ask(node, &question).await?,
        };
        crate::peer::decode(&answer)?
    }

    /// Asks whoever leads until one gives a final answer. The caller sets the deadline.
    pub(crate) async fn ask_leader<T: DeserializeOwned>(&self, question: Question) -> Result<T, String> {
        loop {
            if let Some(leader) = self.leader() {
                match self.while_led_by(leader, self.ask(leader, question.clone())).await {
                    Ok(answer) => return Ok(answer),
                    Err(Declined::Refused(reason)) => return Err(reason),
                    Err(Declined::NotNow(_) | Declined::Unsure(_)) => {}
                }
            }
            sleep(POLL).await;
        }
    }

    /// Gives up on `request` when another node takes over, since a dead leader's silence can last.
    pub(crate) async fn while_led_by<T>(&self, leader: NodeId, request: impl Future<Output = Answer<T>>) -> Answer<T> {
        let replaced = async {
            sleep(POLL).await;
            until(|| self.leader().is_some_and(|now| now != leader)).await;
        };
        tokio::select! {
            biased;
            answer = request => answer,
            () = replaced => Err(Declined::Unsure(NO_LEADER.into())),
        }
    }

    /// Records why this node cannot go on. The first cause stands.
    pub(crate) fn fail(&self, cause: String) {
        self.life.stopping.store(true, SeqCst);
        self.life.ready.store(false, SeqCst);
        self.life.alone.store(false, SeqCst);
        self.life.failure.send_modify(|failure| {
            failure.get_or_insert(cause);
        });
    }
}

/// Returns once `condition` holds. The caller sets the deadline.
pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        sleep(POLL).await;
    }
}
