//! The leader's loop: observe everyone, take one step toward what should be, and look again.

use super::Health;
use super::health::Record;
use super::plan::{self, Fate, Place, Seat, Step};
use crate::clock::TOLERANCE_MILLIS;
use crate::partitions::rebalance;
use crate::peer::{Answer, Declined};
use crate::roster::{Change, Roster, Standing};
use crate::shared::{POLL, Shared, until};
use acsd_machine::Machine;
use acsd_store::{NodeId, PeerInfo};
use openraft::{ChangeMembers, Instant as _, ReadPolicy};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// A lone node has nobody to watch, and hears of a newcomer from the roster.
const LOOK_EVERY_ALONE: Duration = Duration::from_secs(2);
const STEP_WITHIN: Duration = Duration::from_secs(3);

/// What the leader has seen in this term.
struct Watch {
    term: u64,
    records: BTreeMap<NodeId, Record>,
    /// The commit index a little while ago. A node that has this much keeps up.
    committed_before: (Instant, [u64; 2]),
    clock_agreed: Instant,
}

#[derive(Debug, PartialEq)]
enum Action {
    Found,
    Change(Change),
    Step(Step),
}

impl<M: Machine> Shared<M> {
    pub(crate) async fn steward(self: Arc<Self>) {
        let mut rosters = self.roster.subscribe();
        let mut watch: Option<Watch> = None;
        let mut last_leader = None;
        loop {
            rosters.mark_unchanged();
            let (leader, term) = self.metrics(|metrics| (metrics.current_leader, metrics.current_term));
            let name = leader.and_then(|id| Some(self.roster().members.get(&id)?.card.name.clone()));
            if name.is_some() && last_leader.replace(leader) != Some(leader) {
                tracing::info!(leader = name, term, "the cluster has a leader");
            }
            let offset = |id| if id == self.id { Some(0) } else { self.rumours.clock_offset(id) };
            self.clock.compare(&self.membership().voter_ids().map(offset).collect::<Vec<_>>());
            if self.raft.is_leader() {
                watch.take_if(|watch| watch.term != term);
                let watch = watch.get_or_insert_with(|| Watch::new(term, self.store.applied_index()));
                match timeout(STEP_WITHIN, Box::pin(self.act(watch))).await {
                    Ok(Ok(true)) => continue,
                    Ok(Ok(false)) => {}
                    setback => tracing::debug!(?setback, "the leader will try again"),
                }
            } else if watch.take().is_some() {
                self.office.seats.lock().clear();
            }
            let pause = match (self.life.alone.load(SeqCst), self.roster().members.is_empty()) {
                (true, _) => LOOK_EVERY_ALONE,
                (false, true) => POLL,
                (false, _) => LOOK_EVERY,
            };
            let _ = timeout(pause, rosters.changed()).await;
        }
    }

    /// Confirms with a majority that this node leads, and brings its roster up to date.
    pub(crate) async fn confirm_lead(&self) -> Answer<()> {
        self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.map_err(|_| Declined::not_leader())?;
        self.publish_roster();
        Ok(())
    }

    /// Returns whether there was anything to do.
    async fn act(&self, watch: &mut Watch) -> Result<bool, String> {
        if self.decide(watch).is_none() {
            return Ok(false);
        }
        // A leader that was paused or cut off sees everyone as dead, and its proposals would reach its successor.
        self.confirm_lead().await.map_err(Declined::into_reason)?;
        match self.decide(watch) {
            None => return Ok(false),
            Some(Action::Step(step)) => self.take(step).await?,
            Some(Action::Change(change)) => self.enact(change).await?,
            Some(Action::Found) => {
                let cluster = self.peers.cluster().ok_or("the cluster has no id")?;
                let (version, data_key) =
                    (*self.config.tuning.formats.start(), self.config.keyring.wrap(&rand::random()));
                self.enact(Change::Found { cluster, version, data_key }).await?;
            }
        }
        Ok(true)
    }

    fn decide(&self, watch: &mut Watch) -> Option<Action> {
        let roster = self.roster();
        let seats = self.observe(watch, &roster);
        self.office.seats.lock().clone_from(&seats);
        if roster.cluster.is_none() {
            return Some(Action::Found);
        }
        let moves = rebalance(&roster.owners, &weights(&roster, &seats));
        if !moves.is_empty() {
            return Some(Action::Change(Change::Assign(moves)));
        }
        // A founder that has not shown its card yet may be older than the rest.
        let version = roster.common_version();
        if version > roster.version && seats.iter().all(|seat| roster.members.contains_key(&seat.id)) {
            return Some(Action::Change(Change::RaiseVersion(version)));
        }
        // An earlier leader may have got halfway through a change.
        if let [_, .., target] = self.membership().get_joint_config().as_slice() {
            return Some(Action::Step(Step::SetVoters(target.clone())));
        }
        plan::next_step(&seats, self.id).map(Action::Step)
    }

    fn observe(&self, watch: &mut Watch, roster: &Roster) -> Vec<Seat> {
        let (now, tuning) = (Instant::now(), &self.config.tuning);
        let metrics = self.metrics(Clone::clone);
        let membership = &metrics.membership_config;
        let everyone = self.everyone();
        watch.records.retain(|id, _| everyone.contains(id));
        let (sampled, [_, newer]) = watch.committed_before;
        if now - sampled > tuning.election_timeout {
            watch.committed_before = (now, [newer, self.store.applied_index()]);
        }
        if self.clock.correction() == 0 {
            watch.clock_agreed = now;
        }

        let seat = |id: NodeId| {
            let (member, is_me) = (roster.members.get(&id), id == self.id);
            let answered = metrics
                .heartbeat
                .as_ref()
                .and_then(|nodes| *nodes.get(&id)?)
                .and_then(|at| now.checked_sub(at.elapsed()));
            let matched = metrics.replication.as_ref().and_then(|nodes| *nodes.get(&id)?).map(|last| last.index);
            let record = watch.records.entry(id).or_insert(Record::new(now));
            let answered = if is_me { Some(now) } else { answered };
            let verdict = record.judge(now, tuning.election_timeout, answered, self.rumours.verdict(id));
            let clock_agrees = match is_me {
                true => now - watch.clock_agreed < tuning.election_timeout * 4,
                false => {
                    self.rumours.clock_offset(id).unwrap_or(0).abs_diff(self.clock.correction()) <= TOLERANCE_MILLIS
                }
            };
            let keeps_up = is_me || matched >= Some(watch.committed_before.1[0]);
            Seat {
                id,
                place: match (membership.voter_ids().any(|voter| voter == id), membership.get_node(&id)) {
                    (true, _) => Place::Voter,
                    (false, Some(_)) => Place::Learner,
                    (false, None) => Place::Outside,
                },
                fate: match member.map(|member| member.standing) {
                    Some(Standing::Expelled) => Fate::Expelled,
                    Some(Standing::Replaced) => Fate::Lapsed,
                    _ if verdict.health == Health::Failed && verdict.gone_for > tuning.removal_grace => Fate::Lapsed,
                    _ => Fate::Stays,
                },
                health: verdict.health,
                fit: verdict.steady && keeps_up && member.is_some_and(|member| member.serving),
                would_lead: clock_agrees
                    && member.is_none_or(|member| !member.drained)
                    && !(is_me && self.life.stopping.load(SeqCst)),
            }
        };
        let seats: Vec<_> = everyone.into_iter().map(seat).collect();
        for seat in seats.iter().filter(|seat| seat.health == Health::Failed) {
            if self.office.health_of(seat.id) != Health::Failed {
                tracing::warn!(node = roster.name_of(seat.id), "a node has stopped answering");
            }
        }
        seats
    }

    async fn enact(&self, change: Change) -> Result<(), String> {
        match &change {
            Change::Assign(moves) => tracing::info!(partitions = moves.len(), "assigning partitions"),
            Change::RaiseVersion(version) => tracing::info!(version, "every node understands a newer format"),
            _ => {}
        }
        self.change(change).await.map_err(|error| error.to_string())?
    }

    async fn take(&self, step: Step) -> Result<(), String> {
        let roster = self.roster();
        let change = match step {
            Step::AddLearner(id) => ChangeMembers::AddNodes([(id, PeerInfo::default())].into()),
            Step::RemoveLearner(id) => ChangeMembers::RemoveNodes([id].into()),
            Step::SetVoters(ids) => {
                let voters: Vec<_> = ids.iter().map(|id| roster.name_of(*id)).collect();
                tracing::info!(voters = voters.join(", "), "changing the voters");
                ChangeMembers::ReplaceAllVoters(ids)
            }
            Step::Forget(id) => {
                tracing::info!(node = roster.name_of(id), "a node has left the cluster");
                return self.enact(Change::Forget(id)).await;
            }
            Step::HandOver(heir) => {
                self.pass_lead(heir).await?;
                until(|| !self.raft.is_leader()).await;
                return Ok(());
            }
        };
        let changed = self.raft.change_membership(change, false).await.map_err(|error| error.to_string())?;
        // The next observation must see it.
        while *self.membership().log_id() < Some(changed.log_id) {
            sleep(POLL).await;
        }
        Ok(())
    }

    pub(super) async fn pass_lead(&self, heir: NodeId) -> Result<(), String> {
        tracing::info!(to = self.roster().name_of(heir), "handing over the lead");
        self.raft.trigger().transfer_leader(heir).await.map_err(|error| error.to_string())
    }
}

impl Watch {
    fn new(term: u64, committed: u64) -> Self {
        let now = Instant::now();
        Self { term, records: BTreeMap::new(), committed_before: (now, [committed; 2]), clock_agreed: now }
    }
}

/// Who should own partitions. A node must be fit to get its first, but keeps its share until it fails.
fn weights(roster: &Roster, seats: &[Seat]) -> BTreeMap<NodeId, u32> {
    let owns_some = |id| roster.owners.values().any(|owner| *owner == id);
    let able = seats.iter().filter(|seat| seat.fit || (seat.health != Health::Failed && owns_some(seat.id)));
    let members = able.filter_map(|seat| roster.members.get(&seat.id));
    members.filter(|member| member.takes_work()).map(|member| (member.card.id, member.weight)).collect()
}
