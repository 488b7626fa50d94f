//! The next step that brings Raft's membership closer to the roster.
//!
//! No step leaves the voters without a working majority, and none takes them below three unless an operator asked.

use super::Health;
use acsd_store::NodeId;
use std::collections::BTreeSet;

pub(crate) const MAX_VOTERS: usize = 5;
const MIN_VOTERS: usize = 3;

/// One node, as the leader sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seat {
    pub(super) id: NodeId,
    pub(super) place: Place,
    pub(super) fate: Fate,
    pub(super) health: Health,
    /// Up for a while, caught up, and serving.
    pub(super) fit: bool,
    /// Neither drained nor stopping, and with a clock that agrees.
    pub(super) would_lead: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// In the roster only.
    Outside,
    Learner,
    Voter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Stays,
    /// Replaced, or dead for longer than the grace period.
    Lapsed,
    Expelled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    AddLearner(NodeId),
    /// Voters that are left out leave Raft altogether.
    SetVoters(BTreeSet<NodeId>),
    RemoveLearner(NodeId),
    Forget(NodeId),
    HandOver(NodeId),
}

pub(super) fn next_step(seats: &[Seat], leader: NodeId) -> Option<Step> {
    for seat in seats {
        match (seat.place, seat.fate) {
            (Place::Outside, Fate::Stays) => return Some(Step::AddLearner(seat.id)),
            (Place::Outside, _) => return Some(Step::Forget(seat.id)),
            (Place::Learner, Fate::Lapsed | Fate::Expelled) => return Some(Step::RemoveLearner(seat.id)),
            _ => {}
        }
    }
    let voters = voters(seats);
    let leaving = seats.iter().filter(|seat| seat.place == Place::Voter && seat.fate != Fate::Stays);
    for seat in leaving.filter(|seat| seat.id != leader) {
        let rest = voters_without(seats, seat.id);
        let is_enough = seat.fate == Fate::Expelled || rest.len() >= MIN_VOTERS.min(voters.len());
        if is_enough && has_majority(seats, &rest) {
            return Some(Step::SetVoters(rest));
        }
    }
    if let Some(spare) = spare(seats).filter(|_| voters.len() < MAX_VOTERS) {
        return Some(Step::SetVoters(voters.into_iter().chain([spare]).collect()));
    }
    let wants_out = seats.iter().any(|seat| seat.id == leader && (seat.fate != Fate::Stays || !seat.would_lead));
    heir(seats, leader).filter(|_| wants_out).map(Step::HandOver)
}

/// A voter that could lead in `leader`'s place.
pub(super) fn heir(seats: &[Seat], leader: NodeId) -> Option<NodeId> {
    seats.iter().find(|seat| seat.id != leader && seat.can_lead()).map(|seat| seat.id)
}

/// Whether the voters would still have a working majority without `node`.
pub(super) fn can_spare(seats: &[Seat], node: NodeId) -> bool {
    let mut seats = seats.to_vec();
    seats.retain(|seat| seat.fate != Fate::Expelled || seat.id == node);
    !voters(&seats).contains(&node) || has_majority(&seats, &voters_without(&seats, node))
}

impl Seat {
    pub(super) fn can_lead(&self) -> bool {
        self.place == Place::Voter && self.fate == Fate::Stays && self.fit && self.would_lead
    }
}

fn voters(seats: &[Seat]) -> BTreeSet<NodeId> {
    seats.iter().filter(|seat| seat.place == Place::Voter).map(|seat| seat.id).collect()
}

/// The voters once `node` has left, and a learner has taken its vote if one can.
fn voters_without(seats: &[Seat], node: NodeId) -> BTreeSet<NodeId> {
    voters(seats).into_iter().filter(|voter| *voter != node).chain(spare(seats)).collect()
}

fn spare(seats: &[Seat]) -> Option<NodeId> {
    let learners = seats.iter().filter(|seat| seat.place == Place::Learner && seat.fate == Fate::Stays && seat.fit);
    learners.max_by_key(|seat| seat.would_lead).map(|seat| seat.id)
}

fn has_majority(seats: &[Seat], voters: &BTreeSet<NodeId>) -> bool {
    seats.iter().filter(|seat| voters.contains(&seat.id) && seat.health == Health::Up).count() > voters.len() / 2
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn up(id: NodeId, place: Place) -> Seat {
        Seat { id, place, fate: Fate::Stays, health: Health::Up, fit: true, would_lead: true }
    }

    fn dead(seat: Seat, fate: Fate) -> Seat {
        Seat { fate, health: Health::Failed, fit: false, ..seat }
    }

    fn cluster(voters: u64, learners: u64) -> Vec<Seat> {
        (0..voters + learners).map(|id| up(id, if id < voters { Place::Voter } else { Place::Learner })).collect()
    }

    #[test]
    fn learner_takes_the_vote_of_a_lapsed_node_in_one_step() {
        let mut seats = cluster(5, 1);
        seats[2] = dead(seats[2], Fate::Stays);
        assert_eq!(next_step(&seats, 0), None);
        seats[2].fate = Fate::Lapsed;
        assert_eq!(next_step(&seats, 0), Some(Step::SetVoters([0, 1, 3, 4, 5].into())));
    }

    #[test]
    fn only_an_operator_takes_the_voters_below_three() {
        let mut seats = cluster(3, 0);
        seats[2] = dead(seats[2], Fate::Lapsed);
        assert_eq!(next_step(&seats, 0), None);
        seats[2].fate = Fate::Expelled;
        assert_eq!(next_step(&seats, 0), Some(Step::SetVoters([0, 1].into())));
    }

    #[test]
    fn live_voter_cannot_be_spared_while_another_is_down() {
        let mut seats = cluster(3, 0);
        seats[2] = dead(seats[2], Fate::Stays);
        assert_eq!([0, 1, 2].map(|node| can_spare(&seats, node)), [false, false, true]);
    }

    #[test]
    fn leader_hands_over_before_it_leaves() {
        let mut seats = cluster(3, 0);
        seats[0].fate = Fate::Expelled;
        seats[1].would_lead = false;
        assert_eq!(next_step(&seats, 0), Some(Step::HandOver(2)));
    }

    fn any_seat() -> impl Strategy<Value = Seat> {
        let place = prop::sample::select(vec![Place::Outside, Place::Learner, Place::Voter, Place::Voter]);
        let fate = prop::sample::select(vec![Fate::Stays, Fate::Stays, Fate::Lapsed, Fate::Expelled]);
        (place, fate, prop::bool::weighted(0.7), any::<bool>()).prop_map(|(place, fate, is_up, would_lead)| {
            let seat = Seat { fate, would_lead, ..up(0, place) };
            if is_up { seat } else { dead(seat, fate) }
        })
    }

    proptest! {
        #![proptest_config(crate::tests::seeded(512))]

        #[test]
        fn every_plan_is_safe_at_each_step_and_comes_to_rest(mut seats in prop::collection::vec(any_seat(), 1..10)) {
            seats[0] = Seat { fate: seats[0].fate, ..up(0, Place::Voter) };
            (0..).zip(&mut seats).for_each(|(id, seat)| seat.id = id);
            let surplus = seats.iter_mut().filter(|seat| seat.place == Place::Voter).skip(MAX_VOTERS);
            surplus.for_each(|seat| seat.place = Place::Learner);
            prop_assume!(has_majority(&seats, &voters(&seats)));

            let (mut leader, mut steps) = (0, 0);
            while let Some(step) = next_step(&seats, leader) {
                steps += 1;
                prop_assert!(steps < 40);
                let before = seats.clone();
                for seat in &mut seats {
                    seat.place = match &step {
                        Step::AddLearner(id) if *id == seat.id => Place::Learner,
                        Step::RemoveLearner(id) if *id == seat.id => Place::Outside,
                        Step::SetVoters(ids) if ids.contains(&seat.id) => Place::Voter,
                        Step::SetVoters(_) if seat.place == Place::Voter => Place::Outside,
                        _ => seat.place,
                    };
                }
                seats.retain(|seat| step != Step::Forget(seat.id));
                if let Step::HandOver(heir) = step {
                    leader = heir;
                }
                let (old, new) = (voters(&before), voters(&seats));
                prop_assert!(has_majority(&seats, &new) && new.contains(&leader) && new.len() <= MAX_VOTERS);
                for left in before.iter().filter(|seat| old.contains(&seat.id) && !new.contains(&seat.id)) {
                    prop_assert_ne!(left.fate, Fate::Stays);
                    prop_assert!(left.fate == Fate::Expelled || new.len() >= old.len().min(3));
                }
            }
            let idle_learner = seats.iter().any(|seat| seat.place == Place::Learner && seat.fit);
            prop_assert!(!idle_learner || voters(&seats).len() == MAX_VOTERS);
        }
    }
}
