//! An operator's orders, which any node takes. A member is named by its name or, if two share one, by its id.

use crate::error::NO_LEADER;
use crate::partitions::rebalance;
use crate::peer::{Declined, Question};
use crate::roster::{Change, Standing};
use crate::shared::{POLL, until};
use crate::{MAX_WEIGHT, Node, NodeStatus, OperatorError, ProposeError, Status};
use acsd_machine::Machine;
use acsd_store::{NodeId, SnapshotFile};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// A digest reads every record.
const DIGEST_WITHIN: Duration = Duration::from_secs(900);
const REBALANCE_WITHIN: Duration = Duration::from_secs(2);

/// What an operator can have done with a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Takes its partitions and leadership away until it is undrained. It stays a member, and keeps its vote.
    Drain,
    /// Undoes a drain.
    Undrain,
    /// Sets its share of the partitions, until the weight in its own settings changes.
    SetWeight(u32),
    /// Removes it for good, unless the rest would lack a majority. If it runs, it stops, and it can come back only with
    /// an empty data directory.
    Remove,
}

/// The digests of all replicas at one index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// The entry after which each replica digested its records.
    pub index: u64,
    /// One for each member, by name.
    pub replicas: Vec<ReplicaDigest>,
}

/// One replica's part of a [`Comparison`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicaDigest {
    /// The node's id.
    pub id: u64,
    /// The node's name.
    pub name: String,
    /// Its digest, or why it gave none.
    pub digest: Result<[u8; 32], String>,
}

impl Comparison {
    /// Whether every replica answered, and all alike.
    pub fn all_equal(&self) -> bool {
        self.replicas.iter().all(|replica| replica.digest.is_ok() && replica.digest == self.replicas[0].digest)
    }
}

impl<M: Machine> Node<M> {
    /// Carries out an order about a member, and waits for its effect. Repeating one changes nothing more.
    ///
    /// Returns the member as it is afterwards or, for a removal or a dry run, as it was.
    pub async fn order(&self, node: &str, order: Order, dry_run: bool) -> Result<NodeStatus, OperatorError> {
        let id = self.find(node).await?;
        let change = match order {
            Order::Remove => return self.remove(id, dry_run).await,
            Order::Drain => Change::SetDrained(id, true),
            Order::Undrain => Change::SetDrained(id, false),
            Order::SetWeight(weight @ ..=MAX_WEIGHT) => Change::SetWeight(id, weight),
            Order::SetWeight(weight) => {
                return Err(OperatorError::Refused(format!("the weight {weight} is above the limit of {MAX_WEIGHT}")));
            }
        };
        if dry_run {
            self.shared.roster().rehearse(change).map_err(OperatorError::Refused)?;
            return self.member(id).await;
        }
        self.shared.change(change).await?.map_err(OperatorError::Refused)?;
        if order == Order::Drain {
            let moved = until(|| !self.shared.roster().owners.values().any(|owner| *owner == id));
            let name = self.shared.roster().name_of(id);
            self.finish(moved, format!("{name} is drained, but keeps its partitions until another node is up")).await?;
        }
        // Only so that the answer shows the new shares. The leader may have its reasons to wait longer.
        let _ = timeout(REBALANCE_WITHIN, until(|| self.is_balanced())).await;
        self.member(id).await
    }

    /// Makes `to` the leader, or else the most suitable other voter, and returns that node.
    pub async fn transfer_leadership(&self, to: Option<&str>, dry_run: bool) -> Result<NodeStatus, OperatorError> {
        let to = match to {
            Some(node) => Some(self.find(node).await?),
            None => None,
        };
        let heir: NodeId = self.ask_leader(Question::HandOver { to, dry_run }).await?;
        if !dry_run {
            let (name, taken_over) = (self.shared.roster().name_of(heir), until(|| self.shared.leader() == Some(heir)));
            self.finish(taken_over, format!("{name} was asked to lead, but has not taken over")).await?;
        }
        self.member(heir).await
    }

    /// Has every replica digest its records at the same index. Writes go on meanwhile.
    pub async fn compare_digests(&self) -> Result<Comparison, OperatorError> {
        let shared = &self.shared;
        self.barrier().await?;
        shared.publish_roster();
        let index = self.ask_leader(Question::MarkDigest).await?;
        let roster = shared.roster();
        let digests = roster.members.values().map(|member| async move {
            let id = member.card.id;
            let digest = tokio::select! {
                biased;
                digest = shared.ask(id, Question::Digest(index)) => digest.map_err(Declined::into_reason),
                () = shared.rumours.dead(id) => Err("it is down".into()),
                () = sleep(DIGEST_WITHIN) => Err("it did not answer in time".into()),
            };
            ReplicaDigest { id, name: member.card.name.clone(), digest }
        });
        let mut replicas = join_all(digests).await;
        replicas.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Comparison { index, replicas })
    }

    /// A snapshot file with every write acknowledged before the call: a backup, for [`Backup`](crate::Backup).
    pub async fn snapshot(&self) -> Result<SnapshotFile, OperatorError> {
        self.shared.fresh_snapshot().await
    }

    async fn remove(&self, id: NodeId, dry_run: bool) -> Result<NodeStatus, OperatorError> {
        let member = self.member(id).await?;
        self.ask_leader::<()>(Question::Expel { node: id, dry_run }).await?;
        // This node hears no more of the log if it is the one removed, so ask.
        let lists_it = |status: Status| status.leader.is_none() || status.nodes.iter().any(|node| node.id == id);
        let gone = async {
            while !dry_run && lists_it(self.status().await) {
                sleep(POLL).await;
            }
        };
        let name = &member.name;
        self.finish(gone, format!("{name} is marked for removal, and leaves once the other voters are up")).await?;
        Ok(member)
    }

    async fn member(&self, id: NodeId) -> Result<NodeStatus, OperatorError> {
        let member = self.status().await.nodes.into_iter().find(|node| node.id == id);
        member.ok_or_else(|| self.no_such_node(&id.to_string()))
    }

    fn is_balanced(&self) -> bool {
        let roster = self.shared.roster();
        let working = roster.members.values().filter(|it| it.takes_work() && !self.shared.rumours.is_dead(it.card.id));
        rebalance(&roster.owners, &working.map(|member| (member.card.id, member.weight)).collect()).is_empty()
    }

    /// The id of the member with this name or id.
    pub async fn find(&self, name: &str) -> Result<NodeId, OperatorError> {
        self.barrier().await?;
        self.shared.publish_roster();
        let roster = self.shared.roster();
        let named = roster.members.values().filter(|member| member.card.name == name);
        let by_name = named.max_by_key(|member| member.standing == Standing::Active).map(|member| member.card.id);
        let by_id = name.parse().ok().filter(|id| roster.members.contains_key(id));
        by_name.or(by_id).ok_or_else(|| self.no_such_node(name))
    }

    fn no_such_node(&self, name: &str) -> OperatorError {
        let roster = self.shared.roster();
        let mut names: Vec<_> = roster.members.values().map(|member| member.card.name.as_str()).collect();
        names.sort_unstable();
        OperatorError::NoSuchNode { name: name.into(), members: names.join(", ") }
    }

    async fn ask_leader<T: DeserializeOwned>(&self, question: Question) -> Result<T, OperatorError> {
        let answer = timeout(self.shared.config.tuning.patience, self.shared.ask_leader(question)).await;
        answer.map_err(|_| ProposeError::Unknown(NO_LEADER))?.map_err(OperatorError::Refused)
    }

    async fn finish(&self, effect: impl Future<Output = ()>, otherwise: String) -> Result<(), OperatorError> {
        // Sooner than a client gives up, so that it hears why.
        timeout(self.shared.config.tuning.patience * 2 / 3, effect)
            .await
            .map_err(|_| OperatorError::Unfinished(otherwise))
    }
}
