//! `acsd restore` and `acsd recover`: a new cluster of one from old data, in a directory that no node is using.

use crate::banner::say;
use crate::keys;
use crate::settings::Settings;
use acsd_cluster::{Backup, Survivor};
use acsd_state::{Command, State};
use anyhow::{Result, ensure};
use std::path::Path;

const WHAT_NEXT: &str = "Start acsd on this directory with the same cluster key, then let other nodes join it with \
empty data directories.\nUnfinished tasks are held, as they may have run meanwhile: see `acsctl task list --state held`.";

pub(crate) fn restore(settings: &Settings, snapshot: &Path) -> Result<()> {
    let (keyring, path) = (keys::read_keyring(settings)?, settings.data_dir());
    say(format!("Checking {}...", snapshot.display()));
    let backup = Backup::open(snapshot)?;
    let cluster =
        backup.restore::<State>(path, &keyring, vec![Command::Restored { former_cluster: backup.cluster_id }])?;
    say(format!("Restored it into {}, as cluster {cluster:016x}.", path.display()));
    say(WHAT_NEXT);
    Ok(())
}

pub(crate) async fn recover(settings: &Settings, is_confirmed: bool) -> Result<()> {
    let (config, path) = (settings.cluster_config(keys::read_keyring(settings)?), settings.data_dir());
    let survivor = Survivor::open::<State>(path, &config).await?;
    say(survivor.to_string());
    survivor.check().await?;
    ensure!(
        is_confirmed,
        "nothing was changed. Recovery drops the other members for good, and with them any write that had not reached \
         this node. If a majority cannot come back, run this on every survivor, and add --yes on the one with the \
         greatest term, then index"
    );
    let hold = Command::Restored { former_cluster: survivor.cluster_id };
    let cluster = survivor.recover::<State>(vec![hold]).await?;
    say(format!("Recovered {} as cluster {cluster:016x}.", path.display()));
    say(WHAT_NEXT);
    Ok(())
}
