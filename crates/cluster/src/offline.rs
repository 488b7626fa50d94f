//! Starting a new cluster from old data, in a data directory that no node is using.
//!
//! Both ways make a cluster of one with a new id, which old members cannot talk to, and apply the product's commands
//! in the same atomic step, so that no crash can leave the data restored but the product untold.

use crate::attendance::new_cluster_id;
use crate::peer::{Hello, Peers, Tls};
use crate::replica::{Command, Replica};
use crate::start::{blocking, open};
use crate::{Config, StartError};
use acsd_machine::Machine;
use acsd_store::{DataDir, PeerInfo, SnapshotFile, StoreError};
use futures_util::future::join_all;
use openraft::{StorageHelper, storage::RaftLogStorage};
use std::path::Path;

/// What a stopped node holds. Of several survivors, recover from the one with the greatest `(term, index)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survivor {
    /// The cluster that it was part of.
    pub cluster_id: u64,
    /// The term of its last entry.
    pub term: u64,
    /// The index of its last entry.
    pub index: u64,
    /// Whether any other node votes. If none does, there is nothing to recover from.
    pub needs_others: bool,
    /// The names and addresses of the other members.
    pub others: Vec<(String, String)>,
}

/// Fills `dir`, which must hold no log, from the snapshot `file`, and returns the new cluster's id. `config` needs a key
/// that the cluster had when the snapshot was taken. `commands` gets the new id and says what to apply.
pub async fn restore<M: Machine>(
    dir: &DataDir,
    file: &Path,
    config: &Config,
    commands: impl FnOnce(u64) -> Vec<M::Command>,
) -> Result<u64, StartError> {
    let (cluster, commands) = succession::<M>(config, commands);
    let (dir, file, now) = (dir.clone(), file.to_owned(), (config.tuning.clock)());
    let restore =
        move || acsd_store::restore::<Replica<M>>(&dir, &SnapshotFile::open(file)?, PeerInfo::default(), now, commands);
    blocking(restore).await?.map_err(explain)?;
    Ok(cluster)
}

/// Reads what the stopped node in `dir` holds.
pub async fn inspect<M: Machine>(dir: &DataDir, config: &Config) -> Result<Survivor, StartError> {
    let store = open::<M>(dir, config).await?;
    let (mut log, mut machine) = (store.log(), store.state_machine());
    // After a crash the applied state is behind the log, until this replays it.
    let state = Box::pin(StorageHelper::new(&mut log, &mut machine).get_initial_state()).await;
    let state = state.map_err(|error| StartError::Failed(format!("cannot read the log: {error}")))?;
    let last = log.get_log_state().await.map_err(|error| StartError::Failed(error.to_string()))?.last_log_id;
    let roster = store.read(|replica, _| replica.roster.borrow().clone());
    store.close().await?;
    let (Some(cluster_id), Some(last)) = (roster.cluster, last) else {
        return Err(StartError::Refused(format!("{} holds no cluster's data", dir.path().display())));
    };
    let others = roster.members.values().map(|member| &member.card).filter(|card| card.id != store.node_id());
    Ok(Survivor {
        cluster_id,
        term: last.leader_id.term,
        index: last.index,
        needs_others: state.membership_state.effective().voter_ids().any(|voter| voter != store.node_id()),
        others: others.map(|card| (card.name.clone(), card.address.clone())).collect(),
    })
}

/// After the permanent loss of a majority, makes the stopped node in `dir` a cluster of one, and returns its id. Writes
/// that had not reached this node are lost. It is refused while any other member still runs. Otherwise like [`restore`].
pub async fn recover<M: Machine>(
    dir: &DataDir,
    config: &Config,
    commands: impl FnOnce(u64) -> Vec<M::Command>,
) -> Result<u64, StartError> {
    let survivor = inspect::<M>(dir, config).await?;
    if !survivor.needs_others {
        return Err(StartError::Refused("this node is its cluster's only voter, so just start it".into()));
    }
    let running = running_members(&survivor, config).await?;
    if !running.is_empty() {
        return Err(StartError::Refused(format!(
            "members of this cluster are still running: {}; if they and this node are a majority of the voters, just \
             start this node; otherwise stop them all and recover on the one with the longest log",
            running.join(", "),
        )));
    }
    let (cluster, commands) = succession::<M>(config, commands);
    let (dir, now) = (dir.clone(), (config.tuning.clock)());
    blocking(move || acsd_store::recover::<Replica<M>>(&dir, PeerInfo::default(), now, commands))
        .await?
        .map_err(explain)?;
    Ok(cluster)
}

async fn running_members(survivor: &Survivor, config: &Config) -> Result<Vec<String>, StartError> {
    let peers = Peers::new(0, config.peer_listen, config, Tls::new(&config.keyring)?);
    let visitor = Hello::fresh(crate::roster::Card::new(0, String::new(), config));
    let addresses = survivor.others.iter().map(|(_, address)| address).chain(&config.join);
    let answers = join_all(addresses.map(|address| peers.greet_all(address, &visitor))).await;
    let members = answers.into_iter().flatten().flatten().filter(|hello| hello.cluster == Some(survivor.cluster_id));
    let names: std::collections::BTreeSet<_> = members.map(|hello| hello.card.name).collect();
    Ok(names.into_iter().collect())
}

/// The machine's complaint is about the key or the version, not about storage.
fn explain(error: StoreError) -> StartError {
    match error {
        StoreError::Machine(complaint) => StartError::Refused(complaint.0),
        error => error.into(),
    }
}

fn succession<M: Machine>(
    config: &Config,
    commands: impl FnOnce(u64) -> Vec<M::Command>,
) -> (u64, Vec<Command<M::Command>>) {
    let cluster = new_cluster_id();
    let first =
        Command::Succeed { cluster, keys: config.keyring.fingerprints(), formats: config.tuning.formats.clone() };
    (cluster, [first].into_iter().chain(commands(cluster).into_iter().map(Command::Product)).collect())
}
