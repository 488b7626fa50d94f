//! Asking who is running without being known for a member, since a member's greeting redirects its traffic.

use crate::peer::{Hello, Peers, Tls};
use crate::replica::Replica;
use crate::roster::Card;
use crate::{Config, StartError};
use acsd_machine::Machine;
use acsd_store::Store;
use futures_util::future::join_all;
use std::collections::BTreeSet;

pub(crate) const OUTDATED: &str = "this data directory is an old copy: its node has written to the cluster since; \
                                   move it aside, and start this node again to join anew";

/// The members of `cluster` that answer at `addresses`, at those of `--join`, or wherever those believe members to be.
pub(crate) async fn running_members(
    cluster: u64,
    addresses: impl Iterator<Item = &String>,
    config: &Config,
) -> Result<Vec<Hello>, StartError> {
    let peers = Peers::new(0, config.peer_listen, config, Tls::new(&config.keyring)?);
    let visitor = Hello::fresh(Card::new(0, String::new(), config));
    let greet = async |addresses: Vec<String>| -> Vec<Hello> {
        let answers = join_all(addresses.iter().map(|address| peers.greet_all(address, &visitor))).await;
        answers.into_iter().flatten().flatten().filter(|hello| hello.cluster == Some(cluster)).collect()
    };
    let mut asked: BTreeSet<String> = addresses.cloned().chain(config.join.iter().cloned()).collect();
    let mut members = greet(asked.iter().cloned().collect()).await;
    let hearsay = members.iter().flat_map(|hello| hello.addresses.clone());
    let hearsay = hearsay.filter(|address| asked.insert(address.clone())).collect();
    members.extend(greet(hearsay).await);
    Ok(members)
}

/// Refuses data that is a copy of a running node's, or older than the others know its node to be. This node must not
/// be listening yet, or it would find itself.
pub(crate) async fn check_is_original<M: Machine>(
    store: &Store<Replica<M>>,
    config: &Config,
) -> Result<(), StartError> {
    let (id, roster) = (store.node_id(), store.read(|replica, _| replica.roster.borrow().clone()));
    // A node that calls nobody can confuse nobody.
    let has_peers = !config.join.is_empty() || roster.members.keys().any(|member| *member != id);
    let Some(cluster) = roster.cluster.filter(|_| has_peers) else { return Ok(()) };
    let members = running_members(cluster, roster.members.values().map(|member| &member.card.address), config).await?;
    let reason = if let Some(Hello { card, .. }) = members.iter().find(|hello| hello.card.id == id) {
        format!(
            "node {} at {} is running on a copy of this data directory, or on its original; stop that one or, to add \
             a node, move this directory aside and start again",
            card.name, card.address
        )
    } else if members.iter().any(|hello| hello.incarnations.get(&id) >= Some(&store.incarnation())) {
        OUTDATED.into()
    } else {
        return Ok(());
    };
    // Or else it would be let in after enough tries.
    store.retract_start()?;
    Err(StartError::Refused(reason))
}
