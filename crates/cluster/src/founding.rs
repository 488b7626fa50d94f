//! What a fresh node does about the peers that it was told to join.
//!
//! If any peer is in a cluster, it joins that once it works. Otherwise only the first N peers can found one, all fresh
//! and all agreeing.
//! Of those, the lowest id proposes the set of founders, each of the others pledges itself to that one proposal, and the
//! proposer founds once all have. A node pledges to one set at a time, so two overlapping sets cannot both be founded.

use crate::peer::Hello;
use acsd_store::NodeId;
use std::collections::BTreeSet;

pub(crate) type Founders = BTreeSet<NodeId>;

/// One entry of `--join`, and the nodes behind it.
#[derive(Clone, Debug)]
pub(crate) struct Seed {
    pub(crate) nodes: Vec<Hello>,
    /// Why the entry, or one of its addresses, gave no answer.
    pub(crate) problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Join(u64),
    Found(Founders),
    Wait { pledge: Option<Founders>, reason: String },
}

/// `me` is this node as it last presented itself. `others` are further nodes that it has heard from.
pub(crate) fn decide(me: &Hello, expect: Option<usize>, seeds: &[Seed], others: &[&Hello]) -> Decision {
    let id = me.card.id;
    let peers = || seeds.iter().flat_map(|seed| &seed.nodes).filter(|node| node.card.id != id);
    // Joining is for good, and a cluster without a majority may be the one that a restore has replaced.
    let joinable = |node: &Hello| node.cluster.filter(|_| node.is_ready || node.voters.contains(&id));
    let others = || others.iter().copied();
    if let Some(cluster) = peers().filter_map(joinable).max().or_else(|| others().filter_map(joinable).max()) {
        return Decision::Join(cluster);
    }
    if let Some(peer) = peers().chain(others()).find(|node| node.cluster.is_some()) {
        let reason = format!("waiting for the cluster of peer {} to have a majority of its voters", peer.card.name);
        return Decision::Wait { pledge: me.pledge.clone(), reason };
    }
    if seeds.is_empty() {
        return Decision::Found([id].into());
    }
    let is_pledged = |node: NodeId, founders: &Founders| {
        peers().any(|peer| peer.card.id == node && peer.pledge.as_ref() == Some(founders))
    };
    let is_proposed = |founders: &Founders| founders.first().is_some_and(|first| is_pledged(*first, founders));
    let waiting_for_agreement = |pledge| Decision::Wait {
        pledge,
        reason: "waiting for the founders to agree; all need the same --bootstrap-expect and first peers of --join"
            .into(),
    };
    if me.pledge.as_ref().is_some_and(is_proposed) {
        return waiting_for_agreement(me.pledge.clone());
    }
    let founders = match founders(me, expect, seeds) {
        Ok(founders) => founders,
        Err(reason) => return Decision::Wait { pledge: None, reason },
    };
    if founders.first() != Some(&id) {
        return waiting_for_agreement(Some(founders).filter(is_proposed));
    }
    if me.pledge.as_ref() == Some(&founders) && founders.iter().skip(1).all(|node| is_pledged(*node, &founders)) {
        return Decision::Found(founders);
    }
    waiting_for_agreement(Some(founders))
}

/// The first `expect` nodes of the list, to which this node adds itself if that is just one short.
fn founders(me: &Hello, expect: Option<usize>, seeds: &[Seed]) -> Result<Founders, String> {
    let Some(expect) = expect else {
        let problems = seeds.iter().filter_map(|seed| Some(format!("; {}", seed.problem.as_ref()?)));
        let problems: String = problems.collect();
        return Err(format!("no peer of --join is in a cluster, and --bootstrap-expect is not set{problems}"));
    };
    let mut founders: Vec<&Hello> = Vec::new();
    let everyone_listed = Seed { nodes: vec![me.clone()], problem: None };
    for seed in seeds.iter().chain([&everyone_listed]) {
        if let Some(problem) = seed.problem.as_ref().filter(|_| founders.len() < expect) {
            return Err(format!("waiting for {expect} nodes to found the cluster: {problem}"));
        }
        for node in &seed.nodes {
            if founders.len() < expect && founders.iter().all(|founder| founder.card.id != node.card.id) {
                founders.push(node);
            }
        }
    }
    let ids: Founders = founders.iter().map(|node| node.card.id).collect();
    let mut names = BTreeSet::new();
    if ids.len() < expect {
        Err(format!("waiting for {expect} nodes to found the cluster, but --join leads to {}", ids.len()))
    } else if !ids.contains(&me.card.id) {
        Err(format!("waiting for the first {expect} peers of --join to found the cluster"))
    } else if let Some(twin) = founders.iter().find(|node| !names.insert(&node.card.name)) {
        Err(format!("two founders are named {}; give each its own --name", twin.card.name))
    } else {
        Ok(ids)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::roster::tests::card;
    use proptest::prelude::*;

    fn fresh(count: u64) -> Vec<Hello> {
        let hello = |id| Hello::fresh(card(id, &format!("node-{id}")));
        (0..count).map(hello).collect()
    }

    fn seeds(nodes: &[Hello], list: &[usize]) -> Vec<Seed> {
        let seed = |at: &usize| match nodes.get(*at) {
            Some(node) => Seed { nodes: vec![node.clone()], problem: None },
            None => Seed { nodes: Vec::new(), problem: Some("no answer".into()) },
        };
        list.iter().map(seed).collect()
    }

    /// Lets one node decide, and returns the founders if it founds.
    fn step(nodes: &mut [Hello], at: usize, expect: usize, list: &[usize]) -> Option<Founders> {
        if nodes[at].cluster.is_some() {
            return None;
        }
        match decide(&nodes[at], Some(expect), &seeds(nodes, list), &[]) {
            Decision::Join(cluster) => (nodes[at].cluster, nodes[at].is_ready) = (Some(cluster), true),
            Decision::Wait { pledge, .. } => nodes[at].pledge = pledge,
            Decision::Found(founders) => {
                (nodes[at].cluster, nodes[at].is_ready) = (Some(at as u64), true);
                return Some(founders);
            }
        }
        None
    }

    fn foundings(mut nodes: Vec<Hello>, expect: usize, lists: &[&[usize]]) -> Vec<Founders> {
        let turns = (0..lists.len()).cycle().take(5 * lists.len());
        turns.filter_map(|at| step(&mut nodes, at, expect, lists[at])).collect()
    }

    #[test]
    fn founders_agree_whether_or_not_they_list_themselves() {
        let all = [Founders::from([0, 1, 2])];
        assert_eq!(foundings(fresh(3), 3, &[&[0, 1, 2], &[2, 1, 0], &[0, 1, 2]]), all);
        assert_eq!(foundings(fresh(3), 3, &[&[1, 2], &[0, 2], &[0, 1]]), all);
    }

    #[test]
    fn only_the_first_peers_found_and_later_ones_need_not_be_up() {
        let list: &[usize] = &[3, 1, 2, 0, 9];
        assert_eq!(foundings(fresh(4), 3, &[list; 4]), [Founders::from([1, 2, 3])]);
    }

    #[test]
    fn nothing_is_founded_while_a_founder_is_missing_or_disagrees() {
        assert_eq!(foundings(fresh(3), 3, &[&[9, 0, 1, 2][..]; 3]), []);
        assert_eq!(foundings(fresh(4), 3, &[&[0, 1, 2], &[0, 1, 2], &[1, 2, 3], &[1, 2, 3]]), []);
    }

    #[test]
    fn peers_cluster_is_joined_instead_once_it_works_or_needs_this_vote() {
        let mut nodes = fresh(4);
        let decision = |nodes: &[Hello], at: usize| decide(&nodes[at], Some(3), &seeds(nodes, &[0, 1, 2, 3]), &[]);
        (nodes[3].cluster, nodes[3].leader, nodes[3].voters) = (Some(77), Some(9), [1, 3, 9].into());
        assert!(matches!(decision(&nodes, 0), Decision::Wait { pledge: None, reason } if reason.contains("node-3")));
        assert_eq!(decision(&nodes, 1), Decision::Join(77));
        (nodes[2].cluster, nodes[2].is_ready) = (Some(5), true);
        assert_eq!(decision(&nodes, 0), Decision::Join(5));
    }

    #[test]
    fn unlisted_peers_cluster_counts_too_but_a_listed_one_comes_first() {
        let mut nodes = fresh(3);
        let decision = |nodes: &[Hello]| decide(&nodes[0], Some(2), &seeds(nodes, &[0, 1]), &[&nodes[2]]);
        nodes[2].cluster = Some(77);
        assert!(matches!(decision(&nodes), Decision::Wait { pledge: None, reason } if reason.contains("node-2")));
        nodes[2].is_ready = true;
        assert_eq!(decision(&nodes), Decision::Join(77));
        (nodes[1].cluster, nodes[1].is_ready) = (Some(5), true);
        assert_eq!(decision(&nodes), Decision::Join(5));
    }

    #[test]
    fn founders_with_one_name_are_told_so() {
        let mut nodes = fresh(2);
        nodes[1].card.name = "node-0".into();
        let decision = decide(&nodes[0], Some(2), &seeds(&nodes, &[0, 1]), &[]);
        assert!(matches!(decision, Decision::Wait { reason, .. } if reason.contains("--name")));
    }

    proptest! {
        #![proptest_config(crate::tests::seeded(128))]

        /// As when a DNS name lists the same nodes in changing order.
        #[test]
        fn shifting_lists_found_at_most_one_cluster_and_a_steady_list_founds_one(
            turns in prop::collection::vec((0..4usize, Just(vec![0, 1, 2, 3]).prop_shuffle()), 0..60),
        ) {
            let mut nodes = fresh(4);
            let steady = (0..24).map(|turn| (turn % 4, vec![3, 2, 1, 0]));
            let founded = turns.into_iter().chain(steady).filter_map(|(at, list)| step(&mut nodes, at, 2, &list));
            prop_assert_eq!(founded.count(), 1);
            prop_assert!(nodes.iter().all(|node| node.cluster == nodes[0].cluster));
        }
    }
}
