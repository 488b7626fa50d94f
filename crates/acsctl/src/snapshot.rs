//! `acsctl snapshot`

use crate::client::{Call, Client, is_transient};
use crate::failure::{Failure, Result};
use crate::input::Caution;
use crate::output::{Output, properties};
use crate::status::service;
use crate::{offline, terminal};
use acsd_cluster::Backup;
use acsd_proto::v1::{SaveSnapshotRequest, SnapshotPiece};
use indicatif::HumanBytes;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use tokio::time::timeout;
use tonic::{Status, Streaming};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Save all the cluster's data to a file, and check it; restoring it takes the cluster key too
    #[command(after_help = "Example:\n  acsctl snapshot save backup.snapshot")]
    Save {
        /// The file to write. One that exists is replaced, after asking, once the new one has been checked
        file: PathBuf,
        #[command(flatten)]
        caution: Caution,
    },
    /// Check a saved file from end to end, and say what it holds
    #[command(after_help = "Example:\n  acsctl snapshot verify backup.snapshot")]
    Verify {
        /// The snapshot file
        file: PathBuf,
    },
    /// Fill an empty data directory on this machine from a saved file, as a new cluster of one
    #[command(after_help = offline::RESTORE_HELP)]
    Restore(offline::Restore),
}

impl Command {
    pub(crate) async fn run(self, connect: impl Fn() -> Result<Client>, output: &mut Output) -> Result {
        match self {
            Self::Save { file, caution } => save(&file, &caution, &mut connect()?, output).await,
            Self::Verify { file } => show(&verify(&file)?, output),
            Self::Restore(restore) => restore.run(output),
        }
    }
}

pub(crate) fn verify(file: &Path) -> Result<Backup> {
    let _spinner = terminal::spinner("checking the snapshot");
    Ok(Backup::open(file)?)
}

async fn save(path: &Path, caution: &Caution, client: &mut Client, output: &mut Output) -> Result {
    let unwritable = |error: io::Error| Failure::Failed(format!("cannot write {}: {error}", path.display()));
    match path.metadata() {
        // Renaming over /dev/stdout or a pipe would not write to it, but destroy it.
        Ok(existing) if !existing.is_file() || path.is_symlink() => {
            return Err(Failure::Usage(format!("{} is not a regular file; name the file to write", path.display())));
        }
        Ok(_) => caution.confirm(&format!("replace {}", path.display()))?,
        Err(_) => {}
    }
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut partial = tempfile::NamedTempFile::with_prefix_in(".partial-snapshot-", directory).map_err(unwritable)?;
    if caution.dry_run {
        crate::status::judge(&crate::status::fetch(client).await?)?;
        caution.report("");
        return Ok(());
    }
    tokio::select! {
        downloaded = download(partial.as_file_mut(), client, unwritable) => downloaded?,
        Ok(()) = tokio::signal::ctrl_c() => return Err(Failure::Failed("interrupted; nothing was saved".into())),
    }
    partial.as_file().sync_all().map_err(unwritable)?;
    let backup = verify(partial.path())?;
    partial.persist(path).map_err(|error| unwritable(error.error))?;
    File::open(directory).and_then(|directory| directory.sync_all()).map_err(unwritable)?;
    terminal::note(&format!("saved and checked {}; restoring it takes the cluster key too", path.display()));
    show(&backup, output)
}

/// Nodes have different snapshots, so a transfer that breaks off starts again from nothing.
async fn download(file: &mut File, client: &mut Client, unwritable: impl Fn(io::Error) -> Failure) -> Result {
    let mut tries_left = client.endpoint_count();
    loop {
        let spinner = terminal::spinner("the node is taking a snapshot");
        let ask = async |node| service(node).save_snapshot(SaveSnapshotRequest {}).await;
        let pieces = client.call(Call::Lengthy, ask).await?;
        drop(spinner);
        let Some(status) = receive(pieces, file, client).await.map_err(&unwritable)? else { return Ok(()) };
        if !is_transient(&status) {
            return Err(client.refusal(&status));
        }
        let broke_off = format!("the transfer broke off: {}", status.message());
        tries_left = tries_left.checked_sub(1).ok_or_else(|| Failure::Unavailable(broke_off.clone()))?;
        terminal::note(&format!("{broke_off}; starting again"));
        client.move_on();
    }
}

/// Returns why the transfer broke off, if it did.
async fn receive(mut pieces: Streaming<SnapshotPiece>, file: &mut File, client: &Client) -> io::Result<Option<Status>> {
    file.set_len(0)?;
    file.rewind()?;
    let progress = terminal::byte_progress();
    loop {
        match timeout(client.timeout(), pieces.message()).await {
            Ok(Ok(Some(piece))) => {
                file.write_all(&piece.data)?;
                progress.set_length(piece.total_bytes);
                progress.inc(piece.data.len() as u64);
            }
            Ok(Ok(None)) => return Ok(None),
            Ok(Err(status)) => return Ok(Some(status)),
            Err(_) => return Ok(Some(Status::deadline_exceeded("nothing came within --timeout"))),
        }
    }
}

pub(crate) fn show(backup: &Backup, output: &mut Output) -> Result {
    let cluster = format!("{:016x}", backup.cluster_id);
    let taken = jiff::Timestamp::from_second(backup.taken.seconds() as i64).unwrap_or_default().to_string();
    let (index, bytes) = (backup.index.to_string(), backup.bytes.to_string());
    let json = serde_json::json!({ "clusterId": cluster, "index": index, "lastWriteTime": taken, "bytes": bytes });
    let size = HumanBytes(backup.bytes).to_string();
    output.show(&json, |_| {
        properties([("cluster", cluster), ("log index", index), ("last write", taken), ("size", size)])
    })
}
