//! The cluster on one screen.

use crate::error::NO_LEADER;
use crate::keyring::listed;
use crate::leader::Health;
use crate::peer::{Answer, Question};
use crate::roster::{Member, Standing};
use crate::shared::{Shared, until};
use acsd_machine::Machine;
use acsd_store::NodeId;
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::timeout;

const ANSWER_WITHIN: Duration = Duration::from_secs(2);

/// The state of the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Zero until the node has found its cluster.
    pub cluster_id: u64,
    /// The newest format in use.
    pub cluster_version: u32,
    /// The leader's name. If there is none, the rest is what the node that was asked last knew.
    pub leader: Option<String>,
    /// Raft's term, which grows with each election.
    pub term: u64,
    /// The index of the last entry applied by the node that reports.
    pub applied_index: u64,
    /// How many more voters may fail before writes stop.
    pub survives_failures: u32,
    /// The members, by name.
    pub nodes: Vec<NodeStatus>,
    /// What an operator should know, as sentences.
    pub warnings: Vec<String>,
}

/// The state of one member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeStatus {
    /// Its id.
    pub id: u64,
    /// Its name.
    pub name: String,
    /// Where peers reach it.
    pub address: String,
    /// Its part in Raft.
    pub role: Role,
    /// Whether it answers.
    pub liveness: Liveness,
    /// The version of its program.
    pub program_version: String,
    /// The newest format that it understands.
    pub newest_format: u32,
    /// Fingerprints of its cluster keys, the signing key first.
    pub keys: Vec<String>,
    /// How many committed entries it lacks. Only a leader knows.
    pub lag: Option<u64>,
    /// How many partitions it owns.
    pub partitions: u32,
    /// Its open sessions, as last heard.
    pub sessions: u32,
    /// Its share of the partitions, relative to the others'.
    pub weight: u32,
    /// Whether an operator has drained it.
    pub drained: bool,
    /// Whether it has been removed or replaced, and is on its way out.
    pub leaving: bool,
}

/// A member's part in Raft.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It orders the writes.
    Leader,
    /// It counts toward the majority.
    Voter,
    /// It does all the same work, but does not vote.
    Learner,
}

/// Whether a member answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Liveness {
    /// It answers and serves.
    Alive,
    /// It answers, but is still catching up or is stopping.
    Standby,
    /// The leader has not heard from it just now, but has not given it up.
    Suspect,
    /// Other nodes hear it, but the leader cannot reach it.
    Unreachable,
    /// Nobody hears it.
    Down,
}

impl<M: Machine> Shared<M> {
    pub(crate) async fn status(&self) -> Status {
        if self.leader().is_some()
            && let Ok(Ok(status)) = timeout(ANSWER_WITHIN, self.ask_leader(Question::Status)).await
        {
            return status;
        }
        let mut status = self.describe(false);
        let problem = self.life.problem.lock().clone().unwrap_or(NO_LEADER.into());
        status.warnings.insert(0, format!("no leader; this is what {} last knew ({problem})", self.config.name));
        status
    }

    pub(crate) async fn status_as_leader(&self) -> Answer<Status> {
        self.confirm_lead().await?;
        // A new leader needs a moment to hear from everyone.
        let _ = timeout(ANSWER_WITHIN / 4, until(|| self.settled_seats().is_ok())).await;
        Ok(self.describe(true))
    }

    fn describe(&self, leading: bool) -> Status {
        let roster = self.roster();
        let mut nodes: Vec<_> = roster.members.values().map(|member| self.describe_node(member, leading)).collect();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let voters = self.membership().voter_ids().count();
        let is_working_voter = |node: &&NodeStatus| {
            node.role != Role::Learner && matches!(node.liveness, Liveness::Alive | Liveness::Standby)
        };
        let working = nodes.iter().filter(is_working_voter).count();
        let survives_failures = if leading { working.saturating_sub(voters / 2 + 1) as u32 } else { 0 };

        let mut warnings = Vec::new();
        if leading && survives_failures == 0 && voters > 1 {
            let remedy = if working < voters { "bring back or replace the others" } else { "add a third node" };
            warnings
                .push(format!("{working} of {voters} voters are up, so one more failure stops all writes; {remedy}"));
        }
        for node in &nodes {
            let offset = self.rumours.clock_offset(node.id).unwrap_or(0).saturating_sub(self.clock.correction());
            if self.rumours.is_alive(node.id) && offset.unsigned_abs() > crate::clock::TOLERANCE_MILLIS {
                warnings.push(format!("the clock of {} is off by {} s", node.name, offset / 1000));
            }
            if leading && node.liveness == Liveness::Alive && self.rumours.is_silent(node.id) {
                warnings.push(format!("no gossip from {}; is UDP open on its peer port?", node.name));
            }
        }
        Status {
            cluster_id: self.peers.cluster().unwrap_or(0),
            cluster_version: roster.version,
            leader: leading.then(|| self.config.name.clone()),
            term: self.metrics(|metrics| metrics.current_term),
            applied_index: self.store.applied_index(),
            survives_failures,
            nodes,
            warnings,
        }
    }

    fn describe_node(&self, member: &Member, leading: bool) -> NodeStatus {
        let (card, id) = (&member.card, member.card.id);
        let is_me = id == self.id;
        let is_voter = self.membership().voter_ids().any(|voter| voter == id);
        NodeStatus {
            id,
            name: card.name.clone(),
            address: card.address.clone(),
            role: match (is_me && leading, is_voter) {
                (true, _) => Role::Leader,
                (false, true) => Role::Voter,
                (false, false) => Role::Learner,
            },
            liveness: self.liveness(member, leading),
            program_version: card.program_version.clone(),
            newest_format: *card.formats.end(),
            keys: card.keys.iter().map(|key| listed([*key])).collect(),
            lag: leading.then(|| self.lag(id)),
            partitions: self.roster().owners.values().filter(|owner| **owner == id).count() as u32,
            sessions: if is_me { self.rumours.own_sessions.load(Relaxed) } else { self.rumours.sessions(id) },
            weight: member.weight,
            drained: member.drained,
            leaving: member.standing != Standing::Active,
        }
    }

    fn liveness(&self, member: &Member, leading: bool) -> Liveness {
        let id = member.card.id;
        let is_heard = id == self.id || self.rumours.is_alive(id);
        let by_gossip = if is_heard { Health::Up } else { Health::Failed };
        match if leading { self.office.health_of(id) } else { by_gossip } {
            Health::Up if member.serving => Liveness::Alive,
            Health::Up => Liveness::Standby,
            Health::Doubtful => Liveness::Suspect,
            Health::Failed if is_heard => Liveness::Unreachable,
            Health::Failed => Liveness::Down,
        }
    }

    fn lag(&self, id: NodeId) -> u64 {
        self.metrics(|metrics| {
            let matched = metrics.replication.as_ref().and_then(|nodes| *nodes.get(&id)?).map_or(0, |last| last.index);
            let committed = metrics.local_committed.map_or(0, |last| last.index);
            if id == self.id { 0 } else { committed.saturating_sub(matched) }
        })
    }
}
