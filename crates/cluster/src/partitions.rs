//! Who owns each partition, and how the leader shares them out.

use crate::roster::Roster;
use acsd_machine::PARTITIONS;
use acsd_store::NodeId;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The partition map, as one node sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partitions {
    me: NodeId,
    nodes: Vec<Owner>,
    /// For each partition, a position in `nodes`.
    owners: Vec<Option<usize>>,
}

/// A node that owns partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// Its id.
    pub id: u64,
    /// Its name.
    pub name: String,
    /// Where devices reach it, if it said.
    pub cwmp_url: Option<String>,
}

impl Partitions {
    pub(crate) fn new(me: NodeId, roster: &Roster) -> Self {
        let cards = roster.members.values().map(|member| &member.card);
        let nodes: Vec<_> =
            cards.map(|card| Owner { id: card.id, name: card.name.clone(), cwmp_url: card.cwmp_url.clone() }).collect();
        let position = |partition| nodes.iter().position(|node| roster.owners.get(&partition) == Some(&node.id));
        Self { me, owners: (0..PARTITIONS).map(position).collect(), nodes }
    }

    /// Whether this node owns `partition`.
    pub fn is_mine(&self, partition: u16) -> bool {
        self.owner(partition).is_some_and(|owner| owner.id == self.me)
    }

    /// Whether the cluster has a member besides this node.
    pub fn has_other_nodes(&self) -> bool {
        self.nodes.iter().any(|node| node.id != self.me)
    }

    /// The owner of `partition`. There is none only for a moment, while a cluster forms or loses a member.
    pub fn owner(&self, partition: u16) -> Option<&Owner> {
        self.nodes.get((*self.owners.get(usize::from(partition))?)?)
    }
}

/// The fewest moves that give each node of `weights` its share, to within one partition, and no other node any.
/// Nodes of weight zero get a share only if there are no others. With no nodes at all, nothing moves.
pub(crate) fn rebalance(owners: &BTreeMap<u16, NodeId>, weights: &BTreeMap<NodeId, u32>) -> Vec<(u16, NodeId)> {
    let mut room = shares(owners, weights);
    let mut homeless = Vec::new();
    for partition in 0..PARTITIONS {
        match owners.get(&partition).and_then(|owner| room.get_mut(owner)) {
            Some(room @ 1..) => *room -= 1,
            _ => homeless.push(partition),
        }
    }
    let places = room.into_iter().flat_map(|(node, room)| std::iter::repeat_n(node, room));
    homeless.into_iter().zip(places).collect()
}

fn shares(owners: &BTreeMap<u16, NodeId>, weights: &BTreeMap<NodeId, u32>) -> BTreeMap<NodeId, usize> {
    let least = u32::from(weights.values().all(|weight| *weight == 0));
    let weight = |weight: u32| u64::from(weight.max(least));
    let total: u64 = weights.values().copied().map(weight).sum();
    let mut shares = BTreeMap::new();
    let mut may_round_up = Vec::new();
    for (&node, &stated) in weights {
        let exact = weight(stated) * u64::from(PARTITIONS);
        let (share, fraction) = ((exact / total) as usize, exact % total);
        shares.insert(node, share);
        if fraction > 0 {
            let saves_a_move = owners.values().filter(|owner| **owner == node).count() > share;
            may_round_up.push((Reverse((saves_a_move, fraction)), node));
        }
    }
    may_round_up.sort();
    let left_over = usize::from(PARTITIONS) - shares.values().sum::<usize>();
    for (_, node) in may_round_up.into_iter().take(left_over) {
        *shares.entry(node).or_default() += 1;
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn count(owners: &BTreeMap<u16, NodeId>, node: NodeId) -> usize {
        owners.values().filter(|owner| **owner == node).count()
    }

    fn balanced(weights: &[(NodeId, u32)]) -> BTreeMap<u16, NodeId> {
        rebalance(&BTreeMap::new(), &weights.iter().copied().collect()).into_iter().collect()
    }

    #[test]
    fn only_a_failed_nodes_partitions_move() {
        let owners = balanced(&[(1, 1), (2, 1), (3, 1)]);
        let moves = rebalance(&owners, &[(1, 1), (3, 1)].into());
        assert_eq!(moves.len(), count(&owners, 2));
        assert!(moves.iter().all(|(partition, _)| owners[partition] == 2));
    }

    #[test]
    fn weight_zero_owns_nothing_unless_nobody_else_can() {
        assert_eq!(count(&balanced(&[(1, 0), (2, 3), (3, 4)]), 1), 0);
        assert_eq!(count(&balanced(&[(1, 0), (2, 0)]), 1), 512);
        assert_eq!(rebalance(&balanced(&[(1, 1)]), &BTreeMap::new()), []);
    }

    proptest! {
        #![proptest_config(crate::tests::seeded(32))]

        #[test]
        fn shares_are_fair_stable_and_reached_in_the_fewest_moves(
            history in prop::collection::vec(prop::collection::btree_map(0..9u64, 1..=crate::MAX_WEIGHT, 1..9), 1..5),
        ) {
            let mut owners = BTreeMap::new();
            for weights in history {
                let before = owners.clone();
                let moves = rebalance(&before, &weights);
                owners.extend(moves.iter().copied());
                prop_assert_eq!(weights.keys().map(|node| count(&owners, *node)).sum::<usize>(), 1024);
                prop_assert_eq!(rebalance(&owners, &weights), []);

                let total = f64::from(weights.values().sum::<u32>());
                let (mut kept_rounding_down, mut kept_rounding_up, mut left_over) = (0, 0, 1024);
                for (&node, &weight) in &weights {
                    let exact = 1024.0 * f64::from(weight) / total;
                    prop_assert!((count(&owners, node) as f64 - exact).abs() < 1.0);
                    kept_rounding_down += count(&before, node).min(exact.floor() as usize);
                    kept_rounding_up += count(&before, node).min(exact.ceil() as usize);
                    left_over -= exact.floor() as usize;
                }
                prop_assert_eq!(moves.len(), 1024 - kept_rounding_up.min(kept_rounding_down + left_over));
            }
        }
    }
}
