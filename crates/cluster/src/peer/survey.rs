//! Greeting every peer that this node knows of, and what their answers add up to.

use super::client::{Peers, is_dialable, resolve};
use super::wire::{Hello, PeerError};
use crate::founding::Seed;
use crate::shared::Shared;
use acsd_machine::Machine;
use acsd_store::NodeId;
use futures_util::future::{join, join_all};
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use tokio::time::sleep;

type Greeted = Result<Hello, PeerError>;

pub(crate) struct Survey {
    /// The entries of `--join` in order.
    pub(crate) seeds: Vec<Seed>,
    /// Every answer but this node's own.
    others: Vec<Greeted>,
}

impl Peers {
    /// Greets each node behind `host:port`. A name with addresses in both families names each node twice, so only one
    /// family counts: the first in which any node answers.
    pub(crate) async fn greet_all(&self, name: &str, me: &Hello) -> Vec<Greeted> {
        let addresses = match resolve(name).await {
            Ok(addresses) => addresses,
            Err(error) => return vec![Err(error)],
        };
        let mut first = None;
        for family in addresses.chunk_by(|a, b| a.is_ipv4() == b.is_ipv4()) {
            let family: Vec<_> = family.iter().map(SocketAddr::to_string).collect();
            let answers = join_all(family.iter().map(|address| self.greet(address, me))).await;
            if answers.iter().any(|answer| matches!(answer, Ok(_) | Err(PeerError::Incompatible(_)))) {
                return answers;
            }
            first.get_or_insert(answers);
        }
        first.unwrap_or_default()
    }
}

impl<M: Machine> Shared<M> {
    /// Keeps greeting members that are silent, since they may have moved, and peers of `--join` that are not in this
    /// cluster. Either may be a fresh node, which must hear of this cluster before it founds another.
    pub(crate) async fn keep_calling(self: Arc<Self>) {
        loop {
            let is_silent = |id: &NodeId| *id != self.id && !self.rumours.is_alive(*id);
            let misses_someone =
                self.roster().members.keys().any(is_silent) || !self.life.seeds_are_members.load(SeqCst);
            if misses_someone && self.peers.cluster().is_some() {
                // A peer that is slow to fail must not delay the next round.
                let node = self.clone();
                self.tasks.spawn(async move { node.survey().await });
            }
            sleep(self.config.tuning.election_timeout).await;
        }
    }

    /// Greets the seeds, the members and those that have called, and then whomever they know of.
    pub(crate) async fn survey(&self) -> Survey {
        let me = self.hello();
        let roster = self.roster();
        let committed = roster.members.values().filter(|member| member.card.id != self.id);
        let (seeds, callers) = (&self.config.join, self.life.callers.lock().clone());
        let mut asked: BTreeSet<&String> = seeds.iter().chain([&me.card.address]).collect();
        let members = me.addresses.iter().chain(&callers).chain(committed.map(|member| &member.card.address));
        let members: Vec<_> = members.filter(|address| is_dialable(address) && asked.insert(address)).collect();
        let (listed, members) = join(
            join_all(seeds.iter().map(|name| self.peers.greet_all(name, &me))),
            join_all(members.into_iter().map(|address| self.peers.greet(address, &me))),
        )
        .await;

        let is_member =
            |answer: &Greeted| answer.as_ref().is_ok_and(|it| it.cluster.is_some() && it.cluster == me.cluster);
        self.life.seeds_are_members.store(listed.iter().flatten().all(is_member), SeqCst);

        let mut others: Vec<Greeted> = listed.iter().flatten().cloned().chain(members).collect();
        let answered: Vec<_> = others.iter().flatten().collect();
        asked.extend(answered.iter().map(|hello| &hello.card.address));
        let kin = answered.iter().filter(|hello| me.cluster.is_none() || hello.cluster == me.cluster);
        let hearsay: Vec<_> = kin.flat_map(|hello| &hello.addresses).filter(|address| asked.insert(address)).collect();
        let heard = join_all(hearsay.into_iter().map(|address| self.peers.greet(address, &me))).await;
        others.extend(heard);
        others.retain(|answer| !answer.as_ref().is_ok_and(|hello| hello.card.id == self.id));

        let seed = |answers: Vec<Greeted>| Seed {
            problem: answers.iter().find_map(|answer| Some(answer.as_ref().err()?.to_string())),
            nodes: answers.into_iter().flatten().collect(),
        };
        Survey { seeds: listed.into_iter().map(seed).collect(), others }
    }
}

impl Survey {
    /// Every other node that answered, listed or not.
    pub(crate) fn answers(&self) -> Vec<&Hello> {
        self.others.iter().flatten().collect()
    }

    /// The node that says it leads `cluster`.
    pub(crate) fn leader_of(&self, cluster: Option<u64>) -> Option<NodeId> {
        let kin = || self.others.iter().flatten().filter(|hello| hello.cluster == cluster);
        let leaders =
            kin().map(|hello| hello.card.id).filter(|id| kin().any(|it| it.card.id == *id && it.leader == Some(*id)));
        // A deposed leader may not know it yet.
        leaders.max_by_key(|id| kin().filter(|hello| hello.leader == Some(*id)).count())
    }

    /// The most telling reason why some peer gave no answer.
    pub(crate) fn trouble(&self) -> Option<String> {
        let errors = self.others.iter().filter_map(|answer| answer.as_ref().err());
        errors.min_by_key(|error| !matches!(error, PeerError::Incompatible(_))).map(PeerError::to_string)
    }

    /// The reason, if every other peer has another key or version.
    pub(crate) fn unanimous_refusal(&self) -> Option<String> {
        self.trouble().filter(|_| self.others.iter().all(|answer| matches!(answer, Err(PeerError::Incompatible(_)))))
    }

    /// A seed in another, working cluster, with that cluster's id, if no peer is in `ours`.
    pub(crate) fn only_strangers(&self, ours: u64) -> Option<(&str, u64)> {
        if self.others.iter().flatten().any(|hello| hello.cluster == Some(ours)) {
            return None;
        }
        let mut working = self.seeds.iter().flat_map(|seed| &seed.nodes).filter(|hello| hello.is_ready);
        working.find_map(|hello| Some((hello.card.name.as_str(), hello.cluster.filter(|theirs| *theirs != ours)?)))
    }
}
