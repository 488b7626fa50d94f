//! Requests that only the leader can rule on.

use super::Health;
use super::plan::{self, Place};
use crate::peer::{Answer, Declined};
use crate::roster::{Card, Change};
use crate::shared::Shared;
use acsd_machine::Machine;
use acsd_store::{Batch, NodeId};

impl<M: Machine> Shared<M> {
    /// Admits a node, takes one back, or updates its card.
    pub(crate) async fn admit(&self, card: Card) -> Answer<()> {
        let _ruling = self.office.rulings.lock().await;
        self.confirm_lead().await?;
        let roster = self.roster();
        if roster.cluster.is_none() {
            return Err(Declined::NotNow("the cluster is being founded".into()));
        }
        if roster.has(&card) {
            return Ok(());
        }
        roster.check_admission(&card).map_err(Declined::Refused)?;
        if let Some(namesake) = roster.namesake(&card) {
            self.check_gone(&namesake.card).await?;
        }
        if card.id != self.id {
            tracing::info!(node = card.name, address = card.address, "admitting a node");
        }
        self.rule(Change::Admit(card)).await
    }

    /// A name passes to a new node only once its holder is dead.
    async fn check_gone(&self, holder: &Card) -> Answer<()> {
        let (name, address) = (&holder.name, self.peers.address_of(holder.id).unwrap_or_default());
        let answering = match holder.id == self.id {
            true => Some(self.id),
            false => self.peers.greet(&address, &self.hello()).await.ok().map(|hello| hello.card.id),
        };
        match answering {
            Some(id) if id == holder.id => Err(Declined::Refused(format!(
                "the name {name} is in use by a live node at {address}; give this node another with --name"
            ))),
            None if self.office.health_of(holder.id) != Health::Failed || self.rumours.is_alive(holder.id) => {
                Err(Declined::NotNow(format!("waiting to be sure that the earlier node named {name} is dead")))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn expel(&self, node: NodeId, dry_run: bool) -> Answer<()> {
        let _ruling = self.office.rulings.lock().await;
        self.confirm_lead().await?;
        let roster = self.roster();
        if roster.expelled.contains(&node) {
            return Ok(());
        }
        let mut seats = self.settled_seats()?;
        for seat in seats.iter_mut().filter(|seat| roster.expelled.contains(&seat.id)) {
            seat.fate = plan::Fate::Expelled;
        }
        if roster.members.len() > 1 && !plan::can_spare(&seats, node) {
            let down = seats.iter().filter(|seat| seat.place == Place::Voter && seat.health != Health::Up);
            let down: Vec<_> = down.map(|seat| roster.name_of(seat.id)).collect();
            return Err(Declined::Refused(format!(
                "removing {} would leave too few working voters for a majority; first add a node, or bring back or \
                 remove those that are down ({})",
                roster.name_of(node),
                down.join(", "),
            )));
        }
        if dry_run {
            return roster.rehearse(Change::Expel(node)).map_err(Declined::Refused);
        }
        self.rule(Change::Expel(node)).await
    }

    pub(crate) async fn hand_over_to(&self, to: Option<NodeId>, dry_run: bool) -> Answer<NodeId> {
        self.confirm_lead().await?;
        if to == Some(self.id) {
            return Ok(self.id);
        }
        let seats = self.settled_seats()?;
        let refuse = |reason: String| Err(Declined::Refused(reason));
        let Some(heir) = to.or_else(|| plan::heir(&seats, self.id)) else {
            return refuse("no other voter is up, caught up and undrained; see `acsctl status`".into());
        };
        let name = self.roster().name_of(heir);
        match seats.iter().find(|seat| seat.id == heir) {
            Some(seat) if seat.can_lead() && dry_run => Ok(heir),
            Some(seat) if seat.can_lead() => self.pass_lead(heir).await.map(|()| heir).map_err(Declined::NotNow),
            Some(seat) if seat.place != Place::Voter => refuse(format!("{name} is a learner; choose a voter")),
            Some(seat) if !seat.would_lead => refuse(format!("{name} is drained or its clock is off; choose another")),
            _ => refuse(format!("{name} is down, behind or leaving; choose another, or wait for it to catch up")),
        }
    }

    pub(crate) async fn mark_digest(&self) -> Answer<u64> {
        let mut count = self.office.rulings.lock().await;
        *count += 1;
        // No node has id zero, and terms only grow, so the store never takes this for a retry.
        let incarnation = self.metrics(|metrics| metrics.current_term);
        self.append(Batch { proposer: 0, incarnation, sequence: *count, digest: true, ..Batch::default() }).await
    }

    /// Whether some other node could take over this one's work.
    pub(crate) fn has_an_heir(&self) -> bool {
        let roster = self.roster();
        let mut others = roster.members.values().filter(|member| member.card.id != self.id);
        others.any(|other| other.takes_work() && !self.rumours.is_dead(other.card.id))
    }

    /// The last observation, once it has a verdict on everyone.
    pub(crate) fn settled_seats(&self) -> Answer<Vec<plan::Seat>> {
        let seats = self.office.seats.lock().clone();
        if seats.is_empty() || seats.iter().any(|seat| seat.place == Place::Voter && seat.health == Health::Doubtful) {
            return Err(Declined::NotNow("the leader is still finding out who is up".into()));
        }
        Ok(seats)
    }

    async fn rule(&self, change: Change) -> Answer<()> {
        self.change(change).await.map_err(|error| Declined::Unsure(error.to_string()))?.map_err(Declined::Refused)
    }
}
