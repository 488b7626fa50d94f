//! The cluster's own replicated state, and the changes to it.
//!
//! These types are stored with postcard, so their fields and order are part of the format. The roster says who should
//! be a member; Raft's membership follows it. Only a member owns partitions, and the data key always has a wrapping.

use crate::Config;
use crate::keyring::{Fingerprint, WrappedKey};
use acsd_store::NodeId;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// `None` until the first leader has founded the cluster.
    pub(crate) cluster: Option<u64>,
    /// The newest format in use. Every member understands it.
    pub(crate) version: u32,
    /// The data key, under each cluster key that some member holds.
    pub(crate) data_key: Vec<WrappedKey>,
    pub(crate) members: BTreeMap<NodeId, Member>,
    /// Nodes that an operator removed, which may not come back.
    pub(crate) expelled: BTreeSet<NodeId>,
    /// Owners by partition.
    pub(crate) owners: BTreeMap<u16, NodeId>,
    /// Members that were dropped for being away while an operator's order applied to them, by name.
    pub(crate) absent: BTreeMap<String, Member>,
}

/// What a node says about itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Card {
    pub(crate) id: NodeId,
    pub(crate) name: String,
    pub(crate) address: String,
    pub(crate) cwmp_url: Option<String>,
    pub(crate) weight: u32,
    pub(crate) program_version: String,
    pub(crate) formats: RangeInclusive<u32>,
    /// The signing key first.
    pub(crate) keys: Vec<Fingerprint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) card: Card,
    pub(crate) standing: Standing,
    /// The card's weight or an operator's, whichever changed last.
    pub(crate) weight: u32,
    pub(crate) drained: bool,
    /// Set by the node once it has caught up, and cleared when it stops in good order.
    pub(crate) serving: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Active,
    /// A newer node has its name.
    Replaced,
    Expelled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Change {
    Found {
        cluster: u64,
        version: u32,
        data_key: Vec<WrappedKey>,
    },
    /// Adds a node or updates its card.
    Admit(Card),
    SetServing(NodeId, bool),
    SetDrained(NodeId, bool),
    SetWeight(NodeId, u32),
    Expel(NodeId),
    /// Drops a node that has left Raft's membership.
    Forget(NodeId),
    Assign(Vec<(u16, NodeId)>),
    RaiseVersion(u32),
    Wrap(Vec<WrappedKey>),
}

impl Card {
    pub(crate) fn new(id: NodeId, address: String, config: &Config) -> Self {
        Self {
            id,
            name: config.name.clone(),
            address,
            cwmp_url: config.cwmp_url.clone(),
            weight: config.weight,
            program_version: env!("CARGO_PKG_VERSION").into(),
            formats: config.tuning.formats.clone(),
            keys: config.keyring.fingerprints(),
        }
    }
}

impl Member {
    /// Whether it is willing to own partitions and to lead.
    pub(crate) fn takes_work(&self) -> bool {
        self.standing == Standing::Active && self.serving && !self.drained
    }

    fn is_under_orders(&self) -> bool {
        self.standing == Standing::Active && (self.drained || self.weight != self.card.weight)
    }
}

impl Roster {
    /// Makes the change, or leaves everything as it was and says why.
    pub(crate) fn apply(&mut self, change: Change) -> Result<(), String> {
        match change {
            Change::Found { cluster, version, data_key } => {
                if self.cluster.is_none() {
                    *self = Self { cluster: Some(cluster), version, data_key, ..Self::default() };
                }
            }
            Change::Admit(card) => self.admit(card)?,
            Change::SetServing(id, serving) => self.member(id)?.serving = serving,
            Change::SetDrained(id, drained) => {
                if drained {
                    self.require_another(id, "drain")?;
                }
                self.member(id)?.drained = drained;
            }
            Change::SetWeight(id, weight) => self.member(id)?.weight = weight,
            Change::Expel(id) => {
                self.require_another(id, "remove")?;
                self.member(id)?.standing = Standing::Expelled;
                self.expelled.insert(id);
            }
            Change::Forget(id) => {
                if let Some(member) = self.members.remove(&id).filter(Member::is_under_orders) {
                    self.absent.insert(member.card.name.clone(), member);
                }
                self.owners.retain(|_, owner| *owner != id);
                self.drop_unused_wrappings();
            }
            Change::Assign(moves) => {
                self.owners.extend(moves.into_iter().filter(|(_, owner)| self.members.contains_key(owner)));
            }
            Change::RaiseVersion(version) => self.version = self.version.max(version.min(self.common_version())),
            Change::Wrap(wrapped) => {
                self.data_key.retain(|old| wrapped.iter().all(|new| new.under != old.under));
                self.data_key.extend(wrapped);
                self.drop_unused_wrappings();
            }
        }
        Ok(())
    }

    /// Why the change would be refused, if it would.
    pub(crate) fn rehearse(&self, change: Change) -> Result<(), String> {
        self.clone().apply(change)
    }

    /// The roster of a new cluster that has this one's data and none of its members.
    pub(crate) fn successor(&self, cluster: u64) -> Self {
        Self { cluster: Some(cluster), version: self.version, data_key: self.data_key.clone(), ..Self::default() }
    }

    /// The newest format that every member understands.
    pub(crate) fn common_version(&self) -> u32 {
        self.members.values().map(|member| *member.card.formats.end()).min().unwrap_or(self.version)
    }

    /// Why a program that understands `formats` cannot work with this cluster, if it cannot.
    pub(crate) fn check_formats(&self, formats: &RangeInclusive<u32>) -> Result<(), String> {
        if self.cluster.is_none() || formats.contains(&self.version) {
            return Ok(());
        }
        let remedy = if self.version > *formats.end() {
            "run a newer acsd on this node"
        } else {
            "upgrade the cluster through an earlier release first"
        };
        let (version, oldest, newest) = (self.version, formats.start(), formats.end());
        Err(format!(
            "incompatible version: the cluster uses format {version}, but this node understands {oldest} to {newest}; \
             {remedy}"
        ))
    }

    pub(crate) fn check_admission(&self, card: &Card) -> Result<(), String> {
        if self.expelled.contains(&card.id) {
            return Err(format!(
                "node {} was removed from the cluster by an operator; to add it again, move its data directory aside",
                card.name
            ));
        }
        self.check_formats(&card.formats)
    }

    /// The active member, other than `card`'s own node, that has its name.
    pub(crate) fn namesake(&self, card: &Card) -> Option<&Member> {
        let mut others = self.members.values().filter(|member| member.card.id != card.id);
        others.find(|member| member.standing == Standing::Active && member.card.name == card.name)
    }

    /// Whether admitting `card` would change nothing.
    pub(crate) fn has(&self, card: &Card) -> bool {
        self.members.get(&card.id).is_some_and(|member| member.card == *card && member.standing != Standing::Replaced)
    }

    pub(crate) fn name_of(&self, id: NodeId) -> String {
        self.members.get(&id).map_or_else(|| id.to_string(), |member| member.card.name.clone())
    }

    fn admit(&mut self, card: Card) -> Result<(), String> {
        self.check_admission(&card)?;
        let namesake = self.namesake(&card).map(|member| member.card.id);
        if let Some(old) = namesake {
            self.member(old)?.standing = Standing::Replaced;
        }
        // An operator's orders are for the machine, so they outlive its disk and its membership.
        let returning = self.absent.extract_if(.., |name, old| *name == card.name || old.card.id == card.id);
        let returning = returning.map(|(_, old)| old).max_by_key(|old| old.card.id == card.id);
        let before = self.members.get(&card.id).or_else(|| self.members.get(&namesake?)).or(returning.as_ref());
        let member = Member {
            standing: Standing::Active,
            weight: before.filter(|old| old.card.weight == card.weight).map_or(card.weight, |old| old.weight),
            drained: before.is_some_and(|old| old.drained),
            serving: self.members.get(&card.id).is_some_and(|old| old.serving),
            card,
        };
        self.members.insert(member.card.id, member);
        self.drop_unused_wrappings();
        Ok(())
    }

    fn member(&mut self, id: NodeId) -> Result<&mut Member, String> {
        self.members.get_mut(&id).ok_or_else(|| format!("node {id} is no longer a member"))
    }

    fn require_another(&self, id: NodeId, verb: &str) -> Result<(), String> {
        let mut others = self.members.values().filter(|member| member.card.id != id);
        if others.any(|member| member.standing == Standing::Active && !member.drained) {
            return Ok(());
        }
        Err(format!("cannot {verb} {}: no other node could take its work; add or undrain one first", self.name_of(id)))
    }

    /// A retired cluster key must not open later backups.
    fn drop_unused_wrappings(&mut self) {
        let is_held = |key: &WrappedKey| self.members.values().any(|member| member.card.keys.contains(&key.under));
        if self.data_key.iter().any(is_held) {
            self.data_key.retain(is_held);
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::Keyring;

    pub(crate) fn card(id: NodeId, name: &str) -> Card {
        Card {
            id,
            name: name.into(),
            address: format!("{name}:7567"),
            cwmp_url: None,
            weight: 100,
            program_version: "1.0.0".into(),
            formats: 1..=1,
            keys: Vec::new(),
        }
    }

    fn roster(cards: impl IntoIterator<Item = Card>) -> Roster {
        let mut roster = Roster::default();
        roster.apply(Change::Found { cluster: 9, version: 1, data_key: Vec::new() }).unwrap();
        cards.into_iter().for_each(|card| roster.apply(Change::Admit(card)).unwrap());
        roster
    }

    #[test]
    fn second_founding_changes_nothing() {
        let mut founded = roster([card(1, "a")]);
        founded.apply(Change::Found { cluster: 10, version: 2, data_key: Vec::new() }).unwrap();
        assert_eq!(founded, roster([card(1, "a")]));
    }

    #[test]
    fn new_node_replaces_its_namesake_and_inherits_the_operators_orders() {
        let mut roster = roster([card(1, "a"), card(2, "b")]);
        for change in [Change::SetWeight(2, 7), Change::SetDrained(2, true), Change::Admit(card(3, "b"))] {
            roster.apply(change).unwrap();
        }
        assert_eq!(roster.members[&2].standing, Standing::Replaced);
        assert_eq!((roster.members[&3].weight, roster.members[&3].drained), (7, true));
        roster.apply(Change::Admit(Card { weight: 50, ..card(3, "b") })).unwrap();
        assert_eq!(roster.members[&3].weight, 50);
    }

    #[test]
    fn orders_outlive_an_absence_but_not_a_removal_by_an_operator() {
        let orders_on_return = |leaving: &[Change], card: Card| {
            let mut roster = roster([self::card(1, "a"), self::card(2, "b")]);
            let (id, orders) = (card.id, [Change::SetWeight(2, 7), Change::SetDrained(2, true)]);
            for change in [&orders, leaving, &[Change::Forget(2), Change::Admit(card)]].concat() {
                roster.apply(change).unwrap();
            }
            assert!(roster.absent.is_empty());
            (roster.members[&id].weight, roster.members[&id].drained)
        };
        for returning in [card(2, "b"), card(3, "b"), card(2, "renamed")] {
            assert_eq!(orders_on_return(&[], returning), (7, true));
        }
        assert_eq!(orders_on_return(&[Change::Expel(2)], card(3, "b")), (100, false));
    }

    #[test]
    fn last_working_node_can_be_neither_drained_nor_removed() {
        let mut roster = roster([card(1, "a"), card(2, "b")]);
        roster.apply(Change::SetDrained(2, true)).unwrap();
        assert!(roster.apply(Change::SetDrained(1, true)).is_err());
        assert!(roster.apply(Change::Expel(1)).is_err());
    }

    #[test]
    fn version_rises_only_as_far_as_every_member_follows() {
        let mut roster = roster([Card { formats: 1..=3, ..card(1, "a") }, Card { formats: 1..=2, ..card(2, "b") }]);
        roster.apply(Change::RaiseVersion(3)).unwrap();
        assert_eq!(roster.version, 2);
        assert!(roster.apply(Change::Admit(card(3, "c"))).unwrap_err().starts_with("incompatible version"));
    }

    #[test]
    fn wrapping_lasts_as_long_as_some_member_holds_its_key() {
        let both = Keyring::new(&[1; 32], Some(&[2; 32])).unwrap();
        let holding = |id, name, keys: &[Fingerprint]| Card { keys: keys.to_vec(), ..card(id, name) };
        let keys = both.fingerprints();
        let mut roster = roster([holding(1, "a", &keys[..1]), holding(2, "b", &keys)]);
        roster.apply(Change::Wrap(both.wrap(&[7; 32]))).unwrap();
        assert_eq!(roster.data_key.len(), 2);
        roster.apply(Change::Admit(holding(2, "b", &keys[..1]))).unwrap();
        assert_eq!(roster.data_key, both.wrap(&[7; 32])[..1]);
    }
}
