//! `acsd restore` and `acsd recover`: a new cluster of one from old data, in a directory that no node is using.

use crate::banner::say;
use crate::keys;
use crate::settings::Settings;
use acsd_cluster::Config;
use acsd_state::{Command, State};
use acsd_store::{DataDir, PeerInfo, SnapshotFile};
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;

const WHAT_NEXT: &str = "Start acsd on this directory with the same cluster key, then let other nodes join it with \
empty data directories.\nUnfinished tasks are held, as they may have run meanwhile: see `acsctl task list --state held`.";

pub(crate) async fn restore(settings: &Settings, snapshot: &Path) -> Result<()> {
    let keyring = keys::read_keyring(settings)?;
    let config = settings.cluster_config(keyring.clone());
    let dir = DataDir::open(settings.data_dir())?;
    let former_cluster = cluster_of(snapshot, &dir, &config).await?;
    let hold = |_| vec![Command::Restored { former_cluster }];
    let cluster = acsd_cluster::restore::<State>(&dir, snapshot, &config, hold).await?;
    keys::write_admin_token(dir.path(), &keyring)?;
    say(format!("Restored {} into {}, as cluster {cluster:016x}.", snapshot.display(), dir.path().display()));
    say(WHAT_NEXT);
    Ok(())
}

/// Only a node's directory can be inspected, so this lays the snapshot out in a scratch one.
async fn cluster_of(snapshot: &Path, beside: &DataDir, config: &Config) -> Result<u64> {
    let scratch = tempfile::tempdir_in(beside.path()).context("cannot make a scratch directory")?;
    let dir = DataDir::open(&scratch)?;
    let now = (config.tuning.clock)();
    acsd_store::restore::<State>(&dir, &SnapshotFile::open(snapshot)?, PeerInfo::default(), now, Vec::new())?;
    Ok(acsd_cluster::inspect::<State>(&dir, config).await?.cluster_id)
}

pub(crate) async fn recover(settings: &Settings, is_confirmed: bool) -> Result<()> {
    let path = settings.data_dir();
    ensure!(path.is_dir(), "there is no data directory {}; name the survivor's with --data-dir", path.display());
    let dir = DataDir::open(path)?;
    let config = settings.cluster_config(keys::read_keyring(settings)?);
    let survivor = acsd_cluster::inspect::<State>(&dir, &config).await?;
    let others: Vec<_> = survivor.others.iter().map(|(name, address)| format!("{name} ({address})")).collect();
    ensure!(!others.is_empty(), "this node is its cluster's only member, so just start it");
    say(format!("This node's log ends at term {}, index {}.", survivor.term, survivor.index));
    say(format!("The other members are {}.", others.join(", ")));
    if !is_confirmed {
        bail!(
            "nothing was changed. Recovery drops the other members for good, and with them any write that had not \
             reached this node. If a majority cannot come back, stop every survivor, run this on each, and add --yes \
             on the one with the greatest term, then index"
        );
    }
    let hold = |_| vec![Command::Restored { former_cluster: survivor.cluster_id }];
    let cluster = acsd_cluster::recover::<State>(&dir, &config, hold).await?;
    say(format!("Recovered {} as cluster {cluster:016x}.", path.display()));
    say(WHAT_NEXT);
    Ok(())
}
