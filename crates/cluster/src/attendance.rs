//! A node's own part in membership: finding or founding its cluster, keeping its card in the roster, and staying in touch.
//!
//! The same loop serves a first start, a restart, a new address and a return after removal. A read barrier is the test of
//! being in touch: it passes only on a member that has caught up with a leader that has a majority.

use crate::founding::{self, Decision, Founders};
use crate::leader::MAX_VOTERS;
use crate::peer::{Declined, Question, Survey};
use crate::roster::{Change, Standing};
use crate::shared::Shared;
use crate::{PARTITIONS, error::NO_LEADER, roll_call};
use acsd_machine::Machine;
use acsd_store::{DataDir, PeerInfo};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// Holds the cluster's id from before the first entry arrives until the roster has it.
const BINDING_FILE: &str = "cluster-id";
const CHECK_EVERY: Duration = Duration::from_secs(1);
const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const RETRY_SOONEST: Duration = Duration::from_millis(5);
const RETRY_LATEST: Duration = Duration::from_millis(250);
const REMIND_EVERY: Duration = Duration::from_secs(30);

enum Setback {
    Waiting(String),
    Fatal(String),
}

struct Attendance<M: Machine> {
    node: Arc<Shared<M>>,
    dir: DataDir,
    started: Instant,
    in_touch: bool,
    last_in_touch: Instant,
    last_logged: Instant,
}

pub(crate) async fn attend<M: Machine>(node: Arc<Shared<M>>, dir: DataDir) {
    let now = Instant::now();
    let mut this = Attendance { node, dir, started: now, in_touch: false, last_in_touch: now, last_logged: now };
    let mut retry = RETRY_SOONEST;
    loop {
        match Box::pin(this.check_in()).await {
            Ok(()) => {
                *this.node.life.problem.lock() = None;
                retry = RETRY_SOONEST;
                sleep(CHECK_EVERY).await;
            }
            Err(Setback::Waiting(reason)) => {
                this.report(reason);
                sleep(retry).await;
                retry = RETRY_LATEST.min(retry * 2);
            }
            Err(Setback::Fatal(cause)) => return this.node.fail(cause),
        }
    }
}

impl<M: Machine> Attendance<M> {
    async fn check_in(&mut self) -> Result<(), Setback> {
        let node = self.node.clone();
        let roster = node.roster();
        let mut leader = node.leader();
        let mut trouble = None;
        if !self.in_touch {
            let survey = node.survey().await;
            if !*node.life.formed.borrow() {
                self.check_welcome(&survey)?;
            }
            if node.peers.cluster().is_none() {
                self.find_cluster(&survey).await?;
            }
            leader = survey.leader_of(node.peers.cluster()).or(node.leader());
            trouble = survey.trouble();
        }

        let no_leader = || Setback::Waiting(trouble.map_or(NO_LEADER.into(), |why| format!("{NO_LEADER}: {why}")));
        let card = node.card();
        if !self.in_touch || !roster.has(&card) {
            self.in_touch = false;
            let Some(leader) = leader else { return Err(no_leader()) };
            match timeout(ANSWER_WITHIN * 2, node.ask::<()>(leader, Question::Join(card))).await {
                Ok(Ok(())) => {}
                Ok(Err(Declined::Refused(reason))) => return Err(Setback::Fatal(reason)),
                Ok(Err(Declined::NotNow(reason) | Declined::Unsure(reason))) => return Err(Setback::Waiting(reason)),
                Err(_) => return Err(no_leader()),
            }
        }
        self.in_touch = timeout(ANSWER_WITHIN, node.barrier()).await == Ok(Ok(()));
        if !self.in_touch {
            let (applied, address) = (node.store.applied_index(), node.peers.own_address());
            return Err(Setback::Waiting(format!(
                "catching up, at entry {applied}; the leader needs a majority, and to reach this node at {address}"
            )));
        }
        self.last_in_touch = Instant::now();
        node.publish_roster();
        self.take_up_work().await
    }

    /// Stops a node that is plainly in the wrong place. One odd peer must not stop a node that has others.
    fn check_welcome(&self, survey: &Survey) -> Result<(), Setback> {
        let node = &self.node;
        let roster = node.roster();
        if node.config.keyring.unwrap_data_key(&roster.data_key).is_err()
            && let Some(reason) = survey.unanimous_refusal()
        {
            return Err(Setback::Fatal(reason));
        }
        let Some(ours) = node.peers.cluster() else { return Ok(()) };
        if let Some((peer, theirs)) = survey.only_strangers(ours)
            && (node.knows_no_others() || self.started.elapsed() > node.config.tuning.patience)
        {
            return Err(Setback::Fatal(format!(
                "{} holds another cluster's data: it is of cluster {ours:016x}, but peer {peer} is in cluster \
                 {theirs:016x}; correct --join or, to join that cluster, move this data directory aside",
                self.dir.path().display(),
            )));
        }
        Ok(())
    }

    async fn find_cluster(&self, survey: &Survey) -> Result<(), Setback> {
        let node = &self.node;
        let me = node.hello();
        let decision = founding::decide(&me, node.config.bootstrap_expect, &survey.seeds, &survey.answers());
        match decision {
            Decision::Join(cluster) => self.bind(cluster).await,
            Decision::Wait { pledge, reason } => {
                if pledge.is_some() && pledge != me.pledge {
                    self.check_no_cluster_calls()?;
                }
                *node.life.pledge.lock() = pledge;
                Err(Setback::Waiting(reason))
            }
            Decision::Found(founders) => {
                self.check_no_cluster_calls()?;
                self.found(founders).await
            }
        }
    }

    /// This node and its fellow founders may be members of a cluster that have lost their disks.
    fn check_no_cluster_calls(&self) -> Result<(), Setback> {
        let (config, life) = (&self.node.config, &self.node.life);
        if let Some(caller) = life.callers.lock().last() {
            return Err(Setback::Waiting(format!(
                "a member of a cluster has called from {caller}, so no other is founded; let this node reach it or, \
                 if that cluster is gone for good, restart this node"
            )));
        }
        // Long enough for three calls, or for an election if this node led before it lost its disk.
        let quiet_for = life.summoned.lock().unwrap_or(self.started).elapsed();
        if (config.key_may_be_in_use || !config.join.is_empty()) && quiet_for < config.tuning.election_timeout * 3 {
            return Err(Setback::Waiting("listening for a cluster that has this key, before founding one".into()));
        }
        Ok(())
    }

    async fn found(&self, founders: Founders) -> Result<(), Setback> {
        let cluster = new_cluster_id();
        self.bind(cluster).await?;
        tracing::info!(cluster = %format_args!("{cluster:016x}"), nodes = founders.len(), "founding a cluster");
        // Names and addresses change, so the roster keeps them, and Raft's membership only ids.
        let voters: BTreeMap<_, _> =
            founders.into_iter().take(MAX_VOTERS).map(|id| (id, PeerInfo::default())).collect();
        let founded = self.node.raft.initialize(voters).await;
        founded.map_err(|error| Setback::Fatal(format!("cannot found the cluster: {error}")))
    }

    async fn bind(&self, cluster: u64) -> Result<(), Setback> {
        let dir = self.dir.clone();
        let written = tokio::task::spawn_blocking(move || write_binding(&dir, cluster)).await;
        written.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
            Setback::Fatal(format!("cannot write {}: {error}", self.dir.path().join(BINDING_FILE).display()))
        })?;
        self.node.peers.bind(cluster);
        Ok(())
    }

    /// Does what is left for a member that has caught up.
    async fn take_up_work(&self) -> Result<(), Setback> {
        let (node, life) = (&self.node, &self.node.life);
        let roster = node.roster();
        let Some(me) = roster.members.get(&node.id) else {
            return Err(Setback::Waiting("waiting to be admitted".into()));
        };
        if life.stopping.load(SeqCst) {
            return Ok(());
        }
        // The roll call misses this if no other member was up.
        if node.store.is_superseded() {
            return Err(Setback::Fatal(roll_call::OUTDATED.into()));
        }
        let keyring = &node.config.keyring;
        if life.data_key.get().is_none() {
            let _ = life.data_key.set(keyring.unwrap_data_key(&roster.data_key).map_err(Setback::Fatal)?);
        }
        let is_wrapped = |key| roster.data_key.iter().any(|wrapped| wrapped.under == key);
        if let Some(data_key) = life.data_key.get().filter(|_| !keyring.fingerprints().into_iter().all(is_wrapped)) {
            self.change(Change::Wrap(keyring.wrap(data_key))).await?;
        }
        if !me.serving && me.standing == Standing::Active {
            self.change(Change::SetServing(node.id, true)).await?;
        }
        let mut rosters = node.roster.subscribe();
        if !*life.formed.borrow() {
            let assigned = rosters.wait_for(|roster| roster.owners.len() == usize::from(PARTITIONS));
            let _ = timeout(ANSWER_WITHIN, assigned).await;
        }
        if !life.ready.swap(true, SeqCst) {
            tracing::info!(nodes = roster.members.len(), "this node has caught up with its cluster");
        }
        node.publish_roster();
        life.callers.lock().clear();
        life.formed.send_if_modified(|formed| !std::mem::replace(formed, true));
        Ok(())
    }

    async fn change(&self, change: Change) -> Result<(), Setback> {
        let changed = timeout(ANSWER_WITHIN, self.node.change(change)).await;
        changed.ok().and_then(Result::ok).unwrap_or(Err(NO_LEADER.into())).map_err(Setback::Waiting)
    }

    fn report(&mut self, reason: String) {
        let life = &self.node.life;
        if self.last_in_touch.elapsed() > self.node.config.tuning.leader_loss && life.ready.swap(false, SeqCst) {
            tracing::warn!(%reason, "this node has lost touch with its cluster, and is no longer ready");
        }
        // Most waits are over in a moment, and not worth a line.
        let mut problem = life.problem.lock();
        let quiet_for = self.last_logged.max(self.last_in_touch).elapsed();
        if quiet_for > CHECK_EVERY {
            if problem.as_ref() != Some(&reason) || quiet_for > REMIND_EVERY {
                tracing::warn!("{reason}");
                self.last_logged = Instant::now();
            }
            *problem = Some(reason);
        }
    }
}

/// Never zero, which stands for none.
pub(crate) fn new_cluster_id() -> u64 {
    rand::random_range(1..1 << 63)
}

/// Whether the data directory at `path` has been part of a cluster, and so is bound to that cluster's key.
pub fn has_had_a_cluster(path: &Path) -> bool {
    path.join(BINDING_FILE).exists()
}

/// It is read only if Raft has state, and Raft gets none until this is synced.
pub(crate) fn write_binding(dir: &DataDir, cluster: u64) -> io::Result<()> {
    let mut file = File::create(dir.path().join(BINDING_FILE))?;
    writeln!(file, "{cluster:016x}")?;
    file.sync_all()?;
    File::open(dir.path())?.sync_all()
}

pub(crate) fn read_binding(dir: &DataDir) -> Result<u64, String> {
    let path = dir.path().join(BINDING_FILE);
    let text = fs::read_to_string(&path).map_err(|error| error.to_string());
    let cluster = text.and_then(|text| u64::from_str_radix(text.trim(), 16).map_err(|error| error.to_string()));
    cluster
        .map_err(|error| format!("cannot read {}: {error}; move the data directory aside to join anew", path.display()))
}
