//! Receives a snapshot from a peer.

use super::SnapshotFile;
use crate::data_dir::{self, DataDir};
use crate::error::{At, StoreError};
use tempfile::TempPath;
use tokio::io::AsyncWriteExt;

/// A temporary file in the data directory. It is deleted when dropped, unless it has been installed.
#[derive(Debug)]
pub struct IncomingSnapshot {
    file: tokio::fs::File,
    path: TempPath,
}

impl IncomingSnapshot {
    pub(crate) fn create(dir: &DataDir) -> Result<Self, StoreError> {
        let (file, path) = data_dir::temporary_beside(&dir.snapshot())?.into_parts();
        Ok(Self { file: file.into(), path })
    }

    /// Appends the next bytes.
    pub async fn write(&mut self, chunk: &[u8]) -> Result<(), StoreError> {
        self.file.write_all(chunk).await.at(&self.path)
    }

    /// Syncs and verifies the file, so that a bad transfer is refused here and does not stop the node.
    pub async fn finish(mut self) -> Result<SnapshotFile, StoreError> {
        self.file.flush().await.at(&self.path)?;
        self.file.sync_all().await.at(&self.path)?;
        let verify = move || {
            let file = SnapshotFile::open_temporary(self.path)?;
            file.verify()?;
            Ok(file)
        };
        tokio::task::spawn_blocking(verify).await.unwrap_or(Err(StoreError::Closed))
    }
}
