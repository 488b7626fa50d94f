//! An operator's orders, which any node takes. A member is named by its name or, if two share one, by its id.

use crate::error::NO_LEADER;
use crate::peer::{Declined, Question};
use crate::roster::{Change, Standing};
use crate::shared::{POLL, until};
use crate::{MAX_WEIGHT, Node, OperatorError, ProposeError, Status};
use acsd_machine::Machine;
use acsd_store::{NodeId, SnapshotFile};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// A digest reads every record.
const DIGEST_WITHIN: Duration = Duration::from_secs(900);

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
    /// Takes a node's partitions and leadership away until it is undrained. It stays a member, and keeps its vote.
    /// Returns once its partitions have moved.
    pub async fn drain(&self, node: &str) -> Result<(), OperatorError> {
        let id = self.find(node).await?;
        self.order(Change::SetDrained(id, true)).await?;
        let moved = until(|| !self.shared.roster().owners.values().any(|owner| *owner == id));
        self.finish(moved, format!("{node} is drained, but keeps its partitions until another node is up")).await
    }

    /// Undoes [`Self::drain`].
    pub async fn undrain(&self, node: &str) -> Result<(), OperatorError> {
        self.order(Change::SetDrained(self.find(node).await?, false)).await
    }

    /// Sets a node's share of the partitions, until the weight in its own settings changes.
    pub async fn set_weight(&self, node: &str, weight: u32) -> Result<(), OperatorError> {
        if weight > MAX_WEIGHT {
            return Err(OperatorError::Refused(format!("the weight {weight} is above the limit of {MAX_WEIGHT}")));
        }
        self.order(Change::SetWeight(self.find(node).await?, weight)).await
    }

    /// Removes a member for good, unless the rest would lack a majority. If it runs, it stops, and it can come back only
    /// with an empty data directory. Returns once it is out.
    pub async fn remove(&self, node: &str) -> Result<(), OperatorError> {
        let id = self.find(node).await?;
        self.ask_leader::<()>(Question::Expel(id)).await?;
        // This node hears no more of the log if it is the one removed, so ask.
        let lists_it = |status: Status| status.leader.is_none() || status.nodes.iter().any(|node| node.id == id);
        let gone = async {
            while lists_it(self.status().await) {
                sleep(POLL).await;
            }
        };
        self.finish(gone, format!("{node} is marked for removal, and leaves once the other voters are up")).await
    }

    /// Makes `to` the leader, or else the most suitable voter, and returns the new leader's name.
    pub async fn transfer_leadership(&self, to: Option<&str>) -> Result<String, OperatorError> {
        let to = match to {
            Some(node) => Some(self.find(node).await?),
            None => None,
        };
        let heir: NodeId = self.ask_leader(Question::HandOver(to)).await?;
        let name = self.shared.roster().name_of(heir);
        let taken_over = until(|| self.shared.leader() == Some(heir));
        self.finish(taken_over, format!("{name} was asked to lead, but has not taken over")).await?;
        Ok(name)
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

    /// A snapshot file with every write acknowledged before the call: a backup, for [`restore`](crate::restore).
    pub async fn snapshot(&self) -> Result<SnapshotFile, OperatorError> {
        self.shared.fresh_snapshot().await
    }

    async fn find(&self, name: &str) -> Result<NodeId, OperatorError> {
        self.barrier().await?;
        self.shared.publish_roster();
        let roster = self.shared.roster();
        let named = roster.members.values().filter(|member| member.card.name == name);
        let by_name = named.max_by_key(|member| member.standing == Standing::Active).map(|member| member.card.id);
        by_name.or(name.parse().ok().filter(|id| roster.members.contains_key(id))).ok_or_else(|| {
            let mut names: Vec<_> = roster.members.values().map(|member| member.card.name.as_str()).collect();
            names.sort_unstable();
            OperatorError::NoSuchNode { name: name.into(), members: names.join(", ") }
        })
    }

    async fn order(&self, change: Change) -> Result<(), OperatorError> {
        self.shared.change(change).await?.map_err(OperatorError::Refused)
    }

    async fn ask_leader<T: DeserializeOwned>(&self, question: Question) -> Result<T, OperatorError> {
        let answer = timeout(self.shared.config.tuning.patience, self.shared.ask_leader(question)).await;
        answer.map_err(|_| ProposeError::Unknown(NO_LEADER))?.map_err(OperatorError::Refused)
    }

    async fn finish(&self, effect: impl Future<Output = ()>, otherwise: String) -> Result<(), OperatorError> {
        timeout(self.shared.config.tuning.patience, effect).await.map_err(|_| OperatorError::Unfinished(otherwise))
    }
}
