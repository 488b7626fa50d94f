//! `acsctl snapshot restore` and `acsctl member recover`. They work on a data directory of this machine and call no API,
//! so no token can overwrite a running cluster.

use crate::failure::{Failure, Result};
use crate::input::Caution;
use crate::output::{Output, properties};
use crate::{snapshot, terminal};
use acsd_cluster::{Config, Keyring, StartError, Survivor};
use acsd_state::{Command, State};
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

pub(crate) const RESTORE_HELP: &str = "\
Example:
  acsctl snapshot restore backup.snapshot --data-dir /var/lib/acsd --cluster-key-file cluster.key

Restore on one machine only; the other nodes then join it with empty data directories. No running node is touched, and \
a directory that holds a node is refused. Unfinished tasks come back held.";

pub(crate) const RECOVER_HELP: &str = "\
Example:
  acsctl member recover --data-dir /var/lib/acsd --dry-run

Stop every survivor and run this with --dry-run on each. Then recover on the one with the greatest term, then index. \
Writes that had not reached it are lost, and unfinished tasks are held.";

const MAX_KEY_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Restore {
    /// The snapshot file
    file: PathBuf,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub(crate) struct Recover {
    #[command(flatten)]
    place: Place,
    /// Further peers that must not be running, as HOST:PORT, if addresses have changed
    #[arg(long, value_name = "PEER", value_delimiter = ',')]
    join: Vec<String>,
}

#[derive(clap::Args)]
struct Place {
    /// The node's data directory
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// The key that the cluster had [default: cluster.key in the data directory]
    #[arg(long, value_name = "FILE")]
    cluster_key_file: Option<PathBuf>,
    #[command(flatten)]
    caution: Caution,
}

impl Restore {
    pub(crate) fn run(self, output: &mut Output) -> Result {
        let Self { file, place } = self;
        let (keyring, backup) = (place.keyring()?, snapshot::verify(&file)?);
        if place.caution.dry_run {
            backup.check(&place.data_dir, &keyring)?;
            place.caution.report("");
            return snapshot::show(&backup, output);
        }
        let spinner = terminal::spinner("writing the data directory");
        let hold = Command::Restored { former_cluster: backup.cluster_id };
        let cluster = backup.restore::<State>(&place.data_dir, &keyring, vec![hold])?;
        drop(spinner);
        place.announce(cluster, output)
    }
}

impl Recover {
    pub(crate) async fn run(self, output: &mut Output) -> Result {
        let Self { place, join } = self;
        let config = Config { join, ..Config::new("acsctl", ([0, 0, 0, 0], 0).into(), place.keyring()?) };
        let survivor = Survivor::open::<State>(&place.data_dir, &config).await?;
        terminal::note(&survivor.to_string());
        survivor.check().await?;
        place.caution.confirm("drop the other members for good, with any write that had not reached this node")?;
        if place.caution.dry_run {
            place.caution.report("");
            let position =
                serde_json::json!({ "term": survivor.term.to_string(), "index": survivor.index.to_string() });
            return output.show(&position, |_| String::new());
        }
        let hold = Command::Restored { former_cluster: survivor.cluster_id };
        place.announce(survivor.recover::<State>(vec![hold]).await?, output)
    }
}

impl Place {
    fn keyring(&self) -> Result<Keyring> {
        let path = self.cluster_key_file.clone().unwrap_or_else(|| self.data_dir.join("cluster.key"));
        let unusable = |cause: &dyn std::error::Error| {
            Failure::Usage(format!("cannot use {}: {cause}; name the key with --cluster-key-file", path.display()))
        };
        let mut key = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(MAX_KEY_BYTES).read_to_end(&mut key));
        read.map_err(|error| unusable(&error))?;
        Keyring::new(&key, None).map_err(|error| unusable(&error))
    }

    fn announce(&self, cluster: u64, output: &mut Output) -> Result {
        let (cluster, path) = (format!("{cluster:016x}"), self.data_dir.display().to_string());
        let json = serde_json::json!({ "clusterId": cluster, "dataDir": path });
        output.show(&json, |_| properties([("new cluster", cluster), ("data directory", path)]))?;
        terminal::note("start acsd on this directory with the same key; other nodes join it with empty directories");
        terminal::note(
            "unfinished tasks are held, as they may have run meanwhile: see `acsctl task list --state held`",
        );
        Ok(())
    }
}

impl From<StartError> for Failure {
    fn from(error: StartError) -> Self {
        Self::Failed(error.to_string())
    }
}
