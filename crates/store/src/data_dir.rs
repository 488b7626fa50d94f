//! The data directory: its lock, its format and the names in it. Other names at its top level belong to others.

use crate::error::{At, StoreError};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::NamedTempFile;

const FORMAT: u32 = 1;
const TEMPORARY_PREFIX: &str = "partial-";

/// A locked data directory of a known format. Clones share the lock, which lasts until the last is dropped.
#[derive(Clone, Debug)]
pub struct DataDir {
    path: PathBuf,
    _lock: Arc<File>,
}

impl DataDir {
    /// Creates the directory if need be, for its owner alone, and locks it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = std::path::absolute(&path).at(path.as_ref())?;
        create_dir(&path)?;
        let lock_path = path.join("lock");
        let lock = File::options().create(true).append(true).open(&lock_path).at(&lock_path)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(StoreError::InUse(path)),
            locked => locked.at(&lock_path)?,
        }
        let dir = Self { path, _lock: Arc::new(lock) };
        dir.check_format()?;
        create_dir(&dir.snapshots())?;
        for entry in fs::read_dir(dir.snapshots()).at(&dir.snapshots())? {
            let entry = entry.at(&dir.snapshots())?;
            if entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX) {
                fs::remove_file(entry.path()).at(&entry.path())?;
            }
        }
        Ok(dir)
    }

    /// The directory's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.path.join("log")
    }

    pub(crate) fn cache(&self) -> PathBuf {
        self.path.join("cache")
    }

    fn snapshots(&self) -> PathBuf {
        self.path.join("snapshots")
    }

    pub(crate) fn snapshot(&self) -> PathBuf {
        self.snapshots().join("current")
    }

    /// A snapshot that is about to replace all else.
    pub(crate) fn restoring(&self) -> PathBuf {
        self.snapshots().join("restoring")
    }

    /// Where a snapshot is set aside when its log is gone.
    pub(crate) fn orphan(&self) -> PathBuf {
        self.snapshots().join("orphaned")
    }

    fn check_format(&self) -> Result<(), StoreError> {
        let path = self.path.join("format");
        if let Some(text) = if_found(fs::read_to_string(&path)).at(&path)? {
            return match text.trim_start_matches('\u{feff}').trim().parse() {
                Ok(FORMAT) => Ok(()),
                Ok(newer) if newer > FORMAT => Err(StoreError::NewerFormat(self.path.clone(), newer)),
                _ => Err(StoreError::Foreign(path)),
            };
        }
        // The store deletes freely under these names, so it must not adopt someone else's.
        if let Some(taken) = [self.log(), self.cache(), self.snapshots()].into_iter().find(|path| path.exists()) {
            return Err(StoreError::Foreign(taken));
        }
        let mut file = temporary_beside(&path)?;
        writeln!(file, "{FORMAT}").at(&path)?;
        publish(file, &path)
    }
}

/// Turns "no such file" into `None`.
pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Durably creates a private directory, unless it exists.
pub(crate) fn create_dir(path: &Path) -> Result<(), StoreError> {
    if path.is_dir() {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)?;
    sync(parent(path))
}

pub(crate) fn remove_dir(path: &Path) -> Result<(), StoreError> {
    if_found(fs::remove_dir_all(path)).at(path).map(drop)
}

/// A private file that can later be renamed to `path`.
pub(crate) fn temporary_beside(path: &Path) -> Result<NamedTempFile, StoreError> {
    NamedTempFile::with_prefix_in(TEMPORARY_PREFIX, parent(path)).at(path)
}

/// Puts a file at `path`, whole or not at all, so that it survives a power cut.
pub(crate) fn publish(file: NamedTempFile, path: &Path) -> Result<(), StoreError> {
    file.as_file().sync_all().at(path)?;
    file.persist(path).at(path)?;
    sync(parent(path))
}

/// Durably renames a file within its directory.
pub(crate) fn rename(from: &Path, to: &Path) -> Result<(), StoreError> {
    fs::rename(from, to).at(to)?;
    sync(parent(to))
}

/// Syncs a file or a directory.
pub(crate) fn sync(path: &Path) -> Result<(), StoreError> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
