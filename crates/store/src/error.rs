//! What can go wrong, and the signal that tells the node to stop.

use acsd_machine::StorageError;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::sync::watch;

const REPLACE: &str = "move the data directory aside, then let the node join its cluster again or restore a backup";

/// Why the store cannot be opened or cannot go on. The message names the cause and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Another process holds the data directory's lock.
    #[error("the data directory {0} is in use by another acsd; stop that one, or choose another directory")]
    InUse(PathBuf),
    /// A data directory or snapshot was written by a later version.
    #[error(
        "{0} has format {1}, which is newer than this acsd can read; run the version that wrote it, or a later one"
    )]
    NewerFormat(PathBuf, u32),
    /// The directory holds files under the store's names, but no format that says they are the store's.
    #[error("{0} is in the way, and no valid `format` file says that acsd made it; choose an empty data directory")]
    Foreign(PathBuf),
    /// A restore would overwrite a node's data.
    #[error("the data directory {0} already holds a node's data; restore into an empty directory")]
    NotEmpty(PathBuf),
    /// There is no node's data to export or recover.
    #[error("the data directory {0} holds no log; name the directory of a node that has run")]
    NoLog(PathBuf),
    /// A snapshot file fails its checks.
    #[error("the snapshot {0} is damaged: {1}; use an intact copy or, if it is a node's own, {REPLACE}")]
    DamagedSnapshot(PathBuf, String),
    /// The log is damaged in a way that no crash explains.
    #[error("the log in {0} is damaged: {1}; {REPLACE}")]
    DamagedLog(PathBuf, String),
    /// The directory has held a node, but its log is gone.
    #[error("the log in {0} is missing, though a node has run here; put it back or {REPLACE}")]
    MissingLog(PathBuf),
    /// sled failed.
    #[error("the cache in {0} failed: {1}; check the disk and its free space, then start again to rebuild the cache")]
    Cache(PathBuf, String),
    /// The operating system refused.
    #[error("cannot use {0}: {1}; check the path, its permissions and the disk's free space")]
    Io(PathBuf, Arc<io::Error>),
    /// A committed command is not one that this version knows.
    #[error("log entry {0} holds a command that this acsd cannot read ({1}); run the same version as the other nodes")]
    UnknownCommand(u64, String),
    /// The machine could not load or apply.
    #[error(transparent)]
    Machine(#[from] StorageError),
    /// The store was closed.
    #[error("the store is closed")]
    Closed,
}

impl From<StoreError> for io::Error {
    fn from(error: StoreError) -> Self {
        Self::other(error)
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, StoreError>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|error| StoreError::Io(path.to_owned(), Arc::new(error.into())))
    }
}

/// The first failure of any part of a store. After it, nothing more is applied or written back.
#[derive(Clone, Default)]
pub(crate) struct Health(watch::Sender<Option<StoreError>>);

impl Health {
    /// Records a failure and returns the first one, since later ones are its effects.
    pub(crate) fn fail(&self, error: StoreError) -> StoreError {
        let mut first = error;
        self.0.send_modify(|failure| first = failure.get_or_insert_with(|| first.clone()).clone());
        first
    }

    pub(crate) fn check(&self) -> Result<(), StoreError> {
        self.0.borrow().clone().map_or(Ok(()), Err)
    }

    pub(crate) async fn failed(&self) -> StoreError {
        let failure = self.0.subscribe().wait_for(Option::is_some).await.ok().and_then(|failure| failure.clone());
        failure.expect("the sender lives as long as this wait")
    }
}
