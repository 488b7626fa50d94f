//! Starting a new cluster from old data, in a data directory that no node is using.
//!
//! Both ways make a cluster of one with a new id, which old members cannot talk to, and apply the product's commands
//! in the same atomic step, so that no crash can leave the data restored but the product untold.

use crate::attendance::{new_cluster_id, write_binding};
use crate::replica::{Command, ROSTER_KEY, Replica, read_roster};
use crate::roster::Roster;
use crate::start::blocking;
use crate::{Config, FORMATS, Keyring, StartError, has_had_a_cluster, roll_call};
use acsd_machine::{Machine, Time};
use acsd_store::{DataDir, PeerInfo, Remains, SnapshotFile, StoreError};
use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::time::SystemTime;

/// A snapshot file that has passed its checks. Its methods block.
pub struct Backup {
    /// The cluster that it was taken of.
    pub cluster_id: u64,
    /// The index of its last entry.
    pub index: u64,
    /// The time of its last write.
    pub taken: Time,
    /// Its size.
    pub bytes: u64,
    file: SnapshotFile,
    roster: Roster,
}

impl Backup {
    /// Reads and checks the whole file. That needs no key.
    pub fn open(path: &Path) -> Result<Self, StartError> {
        let file = SnapshotFile::open(path)?;
        let roster = read_roster(file.verified_record(ROSTER_KEY)?.as_deref()).map_err(StoreError::from)?;
        let cluster_id = roster.cluster.ok_or_else(|| holds_no_cluster(path))?;
        let index = file.meta().last_log_id.map_or(0, |last| last.index);
        Ok(Self { cluster_id, index, taken: file.stamp(), bytes: file.size(), file, roster })
    }

    /// Why [`Self::restore`] would be refused, if it would. It creates no directory.
    pub fn check(&self, data_dir: &Path, keyring: &Keyring) -> Result<(), StartError> {
        check_usable(&self.roster, keyring)?;
        if data_dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            acsd_store::check_vacant(&DataDir::open(data_dir)?)?;
        }
        Ok(())
    }

    /// Fills `data_dir`, which must hold no node, and returns the new cluster's id. `keyring` needs a key that the
    /// cluster had when the snapshot was taken.
    pub fn restore<M: Machine>(
        &self,
        data_dir: &Path,
        keyring: &Keyring,
        commands: Vec<M::Command>,
    ) -> Result<u64, StartError> {
        self.check(data_dir, keyring)?;
        succeed(&DataDir::open(data_dir)?, commands, |dir, now, commands| {
            acsd_store::restore::<Replica<M>>(dir, &self.file, PeerInfo::default(), now, commands)
        })
    }
}

/// A stopped node. Of several survivors, recover from the one with the greatest `(term, index)`.
pub struct Survivor {
    /// The cluster that it was part of.
    pub cluster_id: u64,
    /// The term of its last entry.
    pub term: u64,
    /// The index of its last entry.
    pub index: u64,
    /// The names and addresses of the other members.
    pub others: Vec<(String, String)>,
    needs_others: bool,
    dir: DataDir,
    config: Config,
}

impl Survivor {
    /// Reads what the node in `data_dir` holds. `config` gives the key, and in `join` more places to look for members.
    pub async fn open<M: Machine>(data_dir: &Path, config: &Config) -> Result<Self, StartError> {
        if !has_had_a_cluster(data_dir) {
            return Err(holds_no_cluster(data_dir));
        }
        let dir = DataDir::open(data_dir)?;
        let reading = dir.clone();
        let Remains { node_id, last, membership, machine } =
            blocking(move || acsd_store::inspect::<Replica<M>>(&reading)).await??;
        let roster = machine.roster.borrow().clone();
        let cluster_id = roster.cluster.ok_or_else(|| holds_no_cluster(data_dir))?;
        // With another key, running members would not answer, and so would seem stopped.
        check_usable(&roster, &config.keyring)?;
        let others = roster.members.values().map(|member| &member.card).filter(|card| card.id != node_id);
        let mut others: Vec<_> = others.map(|card| (card.name.clone(), card.address.clone())).collect();
        others.sort();
        Ok(Self {
            cluster_id,
            term: last.leader_id.term,
            index: last.index,
            others,
            needs_others: membership.voter_ids().any(|voter| voter != node_id),
            dir,
            config: config.clone(),
        })
    }

    /// Why [`Self::recover`] would be refused, if it would: it is not needed, or another member still runs.
    pub async fn check(&self) -> Result<(), StartError> {
        if !self.needs_others {
            return Err(StartError::Refused("this node is its cluster's only voter, so just start it".into()));
        }
        let addresses = self.others.iter().map(|(_, address)| address);
        let running = roll_call::running_members(self.cluster_id, addresses, &self.config).await?;
        let running: BTreeSet<_> = running.into_iter().map(|hello| hello.card.name).collect();
        if running.is_empty() {
            return Ok(());
        }
        Err(StartError::Refused(format!(
            "members of this cluster are still running: {}; if they and this node are a majority of the voters, just \
             start this node; otherwise stop them all and recover on the one with the longest log",
            Vec::from_iter(running).join(", "),
        )))
    }

    /// After the permanent loss of a majority, makes this node a cluster of one, and returns its id. Writes that had not
    /// reached it are lost.
    pub async fn recover<M: Machine>(self, commands: Vec<M::Command>) -> Result<u64, StartError> {
        self.check().await?;
        let recover = |dir: &DataDir, now, all| acsd_store::recover::<Replica<M>>(dir, PeerInfo::default(), now, all);
        blocking(move || succeed(&self.dir, commands, recover)).await?
    }
}

impl fmt::Display for Survivor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let others: Vec<_> = self.others.iter().map(|(name, address)| format!("{name} ({address})")).collect();
        let others = if others.is_empty() { "none".into() } else { others.join(", ") };
        write!(f, "This node's log ends at term {}, index {}. The other members: {others}.", self.term, self.index)
    }
}

fn holds_no_cluster(path: &Path) -> StartError {
    StartError::Refused(format!("{} holds no cluster's data; check the path", path.display()))
}

fn check_usable(roster: &Roster, keyring: &Keyring) -> Result<(), StartError> {
    roster.check_formats(&FORMATS).map_err(StartError::Refused)?;
    keyring.unwrap_data_key(&roster.data_key).map(drop).map_err(StartError::Refused)
}

/// Has `found` apply the commands that start a new cluster, and returns its id.
fn succeed<C>(
    dir: &DataDir,
    commands: Vec<C>,
    found: impl FnOnce(&DataDir, Time, Vec<Command<C>>) -> Result<u64, StoreError>,
) -> Result<u64, StartError> {
    let cluster = new_cluster_id();
    let commands = [Command::Succeed(cluster)].into_iter().chain(commands.into_iter().map(Command::Product));
    found(dir, SystemTime::now().into(), commands.collect())?;
    write_binding(dir, cluster).map_err(|error| StoreError::Io(dir.path().into(), error.into()))?;
    Ok(cluster)
}
