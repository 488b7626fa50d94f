//! Snapshot files: all records at one log index, in key order. `docs/storage.md` gives the format.
//!
//! A file is never changed once written, and is read by position only, so any number of readers share one handle.

mod incoming;
mod table;
mod writer;

pub use incoming::IncomingSnapshot;
pub(crate) use table::Table;
pub(crate) use writer::write;

use crate::data_dir;
use crate::error::{At, StoreError};
use crate::frame;
use crate::types::{Applied, Snapshot, SnapshotMeta};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, TempPath};
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8; 8] = b"ACSDSNAP";
const VERSION: u32 = 1;
/// The header's frame follows the magic and the version.
const HEADER_OFFSET: u64 = 12;

/// An open snapshot file; openraft's `SnapshotData`. It stays readable after a newer one replaces it.
#[derive(Debug)]
pub struct SnapshotFile {
    file: File,
    path: PathBuf,
    size: u64,
    meta: SnapshotMeta,
    applied: Applied,
    first_block: u64,
    /// Each frame's checksum is seeded with this and its offset, so a frame is valid in one place of one snapshot.
    salt: u64,
    /// Deletes a new file that is never published.
    temporary: Option<TempPath>,
}

impl SnapshotFile {
    /// Opens a file and reads its header, but does not [`verify`](Self::verify) the rest.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        let file = File::open(path).at(path)?;
        let mut this = Self {
            size: file.metadata().at(path)?.len(),
            file,
            path: path.to_owned(),
            meta: SnapshotMeta::default(),
            applied: Applied::default(),
            first_block: 0,
            salt: 0,
            temporary: None,
        };
        let mut buffer = Vec::new();
        if this.read(0, MAGIC.len() as u64, &mut buffer)? != MAGIC {
            return Err(this.damaged("it does not start as an acsd snapshot does"));
        }
        match this.read_u32(MAGIC.len() as u64)? {
            VERSION => {}
            newer if newer > VERSION => return Err(StoreError::NewerFormat(this.path, newer)),
            _ => return Err(this.damaged("its version is unknown")),
        }
        this.first_block = this.frame_end(HEADER_OFFSET)?;
        let header = this.frame(HEADER_OFFSET, this.first_block, &mut buffer)?;
        this.applied = postcard::from_bytes(header).map_err(|_| this.damaged("its header is malformed"))?;
        this.salt = xxh3_64(header);
        this.meta = SnapshotMeta { last_log_id: this.applied.last, last_membership: this.applied.membership.clone() };
        Ok(this)
    }

    /// Reads the whole file, blocking, and checks all of it. Returns the number of records.
    pub fn verify(&self) -> Result<u64, StoreError> {
        table::Index::build(self).map(|index| index.records)
    }

    /// Checks the whole file, as [`verify`](Self::verify) does, and returns one record.
    pub fn verified_record(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Table::open(self.share()?)?.get(key)
    }

    /// The time of the last write that it holds.
    pub fn stamp(&self) -> acsd_machine::Time {
        self.applied.stamp
    }

    /// The last entry and the membership that it covers.
    pub fn meta(&self) -> &SnapshotMeta {
        &self.meta
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The file at its start, to be streamed as it is.
    pub fn into_file(self) -> File {
        self.file
    }

    pub(crate) fn open_if_present(path: &Path) -> Result<Option<Self>, StoreError> {
        path.try_exists().at(path)?.then(|| Self::open(path)).transpose()
    }

    fn open_temporary(path: TempPath) -> Result<Self, StoreError> {
        let file = Self::open(&path)?;
        Ok(Self { temporary: Some(path), ..file })
    }

    pub(crate) fn applied(&self) -> &Applied {
        &self.applied
    }

    pub(crate) fn into_snapshot(self) -> Snapshot {
        Snapshot { meta: self.meta.clone(), snapshot: self }
    }

    /// A second handle for reads by position.
    pub(crate) fn share(&self) -> Result<Self, StoreError> {
        Ok(Self {
            file: self.file.try_clone().at(&self.path)?,
            path: self.path.clone(),
            meta: self.meta.clone(),
            applied: self.applied.clone(),
            temporary: None,
            ..*self
        })
    }

    /// Durably puts the snapshot at `path`: by renaming if it is a temporary file beside it, else by copying.
    fn publish(&mut self, path: &Path) -> Result<(), StoreError> {
        let absolute = std::path::absolute(path).at(path)?;
        let file = match self.temporary.take_if(|temporary| temporary.parent() == absolute.parent()) {
            Some(temporary) => NamedTempFile::from_parts(self.file.try_clone().at(path)?, temporary),
            None => {
                let mut copy = data_dir::temporary_beside(path)?;
                std::io::copy(&mut &self.file, copy.as_file_mut()).at(path)?;
                self.file = copy.reopen().at(path)?;
                copy
            }
        };
        self.path = path.to_owned();
        data_dir::publish(file, path)
    }

    fn frame_end(&self, start: u64) -> Result<u64, StoreError> {
        Ok(start + frame::HEAD as u64 + u64::from(self.read_u32(start)?))
    }

    /// The checked body of the frame between two offsets.
    fn frame<'a>(&self, start: u64, end: u64, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], StoreError> {
        frame::body(self.read(start, end, buffer)?, self.salt ^ start)
            .ok_or_else(|| self.damaged(format!("the checksum at byte {start} is wrong")))
    }

    fn read_u32(&self, start: u64) -> Result<u32, StoreError> {
        let mut bytes = [0; 4];
        bytes.copy_from_slice(self.read(start, start + 4, &mut Vec::new())?);
        Ok(u32::from_le_bytes(bytes))
    }

    fn read<'a>(&self, start: u64, end: u64, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], StoreError> {
        if end > self.size {
            return Err(self.damaged(format!("it is cut short at {} bytes", self.size)));
        }
        buffer.resize((end - start) as usize, 0);
        self.file.read_exact_at(buffer, start).at(&self.path)?;
        Ok(buffer)
    }

    fn damaged(&self, cause: impl Into<String>) -> StoreError {
        StoreError::DamagedSnapshot(self.path.clone(), cause.into())
    }
}
