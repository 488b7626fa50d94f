//! The changes since the last snapshot, in sled. No other module knows sled, and only the keeper writes to it.
//!
//! sled does not sync, and its atomic batches stall every reader. So changes are inserted one by one, and a checkpoint
//! file then says which entry they lead up to and what the contents hash to. At start the cache is kept only if it
//! cannot have lost writes (a clean stop, or the same boot) and it matches that hash. Otherwise the log refills it.

use crate::data_dir::{self, DataDir};
use crate::error::{At, StoreError};
use crate::layers::{Changes, KeyRange};
use crate::snapshot::Table;
use crate::types::{Applied, LogId};
use crate::{Options, frame};
use serde::{Deserialize, Serialize};
use std::error::Error;
use std::fs;
use std::ops::RangeBounds;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Starts a stored value. An empty one hides a record of the snapshot.
const PRESENT: u8 = 1;
/// Stepping over a deleted record takes about as long as copying this many bytes to a snapshot.
const SKIP_COST: u64 = 256;

/// Reads the cache.
#[derive(Clone)]
pub(crate) struct Cache(Arc<Sled>);

struct Sled {
    db: sled::Db,
    path: PathBuf,
    disk_bytes: AtomicU64,
    skipped: AtomicU64,
}

pub(crate) struct Value(sled::IVec);

impl AsRef<[u8]> for Value {
    fn as_ref(&self) -> &[u8] {
        &self.0[1..]
    }
}

impl Cache {
    fn open(path: PathBuf, memory: u64) -> Result<Self, StoreError> {
        let config = sled::Config::new().path(&path).cache_capacity(memory.max(1 << 20)).flush_every_ms(None);
        let db = config.open().map_err(|error| StoreError::Cache(path.clone(), error.to_string()))?;
        Ok(Self(Arc::new(Sled { db, path, disk_bytes: 0.into(), skipped: 0.into() })))
    }

    /// The change to a record, if it has one: its value, or `None` if it was deleted.
    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Option<Value>>, StoreError> {
        Ok(self.checked(self.0.db.get(key))?.map(change))
    }

    pub(crate) fn range(
        &self,
        range: KeyRange<'_>,
    ) -> impl Iterator<Item = Result<(sled::IVec, Option<Value>), StoreError>> {
        self.0.db.range::<&[u8], _>((range.start_bound(), range.end_bound())).map(|record| {
            let (key, stored) = self.checked(record)?;
            if stored.is_empty() {
                self.0.skipped.fetch_add(1, Ordering::Relaxed);
            }
            Ok((key, change(stored)))
        })
    }

    /// What a snapshot would save, in bytes: the disk in use, and the work that scans have spent on deleted records.
    pub(crate) fn burden(&self) -> u64 {
        self.0.disk_bytes.load(Ordering::Relaxed) + self.0.skipped.load(Ordering::Relaxed) * SKIP_COST
    }

    fn flush(&self) -> Result<(), StoreError> {
        self.checked(self.0.db.flush())?;
        // Measuring fails if sled removes a file meanwhile; the last figure will do.
        if let Ok(bytes) = self.0.db.size_on_disk() {
            self.0.disk_bytes.store(bytes, Ordering::Relaxed);
        }
        Ok(())
    }

    fn checked<T>(&self, result: sled::Result<T>) -> Result<T, StoreError> {
        result.map_err(|error| StoreError::Cache(self.0.path.clone(), error.to_string()))
    }
}

fn change(stored: sled::IVec) -> Option<Value> {
    (!stored.is_empty()).then_some(Value(stored))
}

/// The XOR of these is the hash of the contents, which each write can keep up to date.
fn hash(key: &[u8], stored: &[u8]) -> u64 {
    xxh3_64_with_seed(stored, xxh3_64(key))
}

/// How far the log has been applied.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) applied: Applied,
    /// About how many bytes of log that is since the snapshot.
    pub(crate) logged: u64,
}

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    synced: bool,
    boot_id: Option<String>,
    /// The snapshot that the changes are to.
    base: Option<LogId>,
    position: Position,
    hash: u64,
}

/// The cache's one writer.
pub(crate) struct CacheWriter {
    path: PathBuf,
    options: Options,
    /// Opened by the first write after a snapshot.
    open: Option<(Cache, Checkpoint)>,
}

impl CacheWriter {
    /// Keeps the cache on disk if it continues the snapshot `base`; else deletes it. Refuses a log that ends at `last`
    /// though the cache is further on.
    pub(crate) fn open(
        dir: &DataDir,
        options: &Options,
        base: Option<LogId>,
        last: Option<LogId>,
    ) -> Result<Self, StoreError> {
        let mut this = Self { path: dir.cache(), options: options.clone(), open: None };
        if !this.path.exists() {
            return Ok(this);
        }
        let checkpoint = this.read_checkpoint();
        // The log is synced before any checkpoint is written, so no crash explains this.
        if let Ok(Checkpoint { position: Position { applied, .. }, .. }) = &checkpoint
            && applied.last > last.max(base)
        {
            let (end, reached) = (last.max(base).map_or(0, |last| last.index), applied.index());
            let cause = format!("it ends at entry {end}, but this node had got to entry {reached}");
            return Err(StoreError::DamagedLog(dir.log(), cause));
        }
        match checkpoint.and_then(|checkpoint| this.reopen(checkpoint, base)) {
            Ok(open) => this.open = Some(open),
            Err(reason) => {
                tracing::warn!(%reason, "discarding the cache; it will be rebuilt from the snapshot and the log");
                this.clear()?;
            }
        }
        this.save_checkpoint(false)?;
        Ok(this)
    }

    fn read_checkpoint(&self) -> Result<Checkpoint, Box<dyn Error>> {
        let bytes = fs::read(self.checkpoint_path()).map_err(|error| format!("it has no checkpoint: {error}"))?;
        Ok(postcard::from_bytes(frame::body(&bytes, 0).ok_or("its checkpoint is damaged")?)?)
    }

    fn reopen(&self, checkpoint: Checkpoint, base: Option<LogId>) -> Result<(Cache, Checkpoint), Box<dyn Error>> {
        if !checkpoint.synced && (checkpoint.boot_id.is_none() || checkpoint.boot_id != self.options.boot_id) {
            return Err("the machine has restarted since the node stopped uncleanly".into());
        }
        if checkpoint.base != base {
            return Err("it does not match the snapshot".into());
        }
        // If sled crashes on what it finds, the next start must not try again.
        fs::remove_file(self.checkpoint_path())?;
        data_dir::sync(&self.path)?;
        let cache = self.open_sled()?;
        let mut found = 0;
        for record in cache.0.db.iter() {
            let (key, stored) = record?;
            found ^= hash(&key, &stored);
        }
        if found != checkpoint.hash {
            return Err("it is damaged, or a write to it was interrupted".into());
        }
        cache.flush()?;
        Ok((cache, checkpoint))
    }

    pub(crate) fn reader(&self) -> Option<Cache> {
        self.open.as_ref().map(|(cache, _)| cache.clone())
    }

    pub(crate) fn position(&self) -> Option<&Position> {
        self.open.as_ref().map(|(_, checkpoint)| &checkpoint.position)
    }

    /// Adds the changes that lead up to `position`, whose entries must be synced in the log.
    pub(crate) fn write(
        &mut self,
        changes: &Changes,
        position: &Position,
        table: Option<&Table>,
    ) -> Result<(), StoreError> {
        let (cache, mut contents) = match self.open.take() {
            Some((cache, checkpoint)) => (cache, checkpoint.hash),
            None => {
                data_dir::create_dir(&self.path)?;
                (self.open_sled()?, 0)
            }
        };
        let mut stored = Vec::new();
        for (key, value) in &changes.map {
            stored.clear();
            if let Some(value) = value {
                stored.push(PRESENT);
                stored.extend_from_slice(value);
            }
            let old = if value.is_some() || table.map_or(Ok(None), |table| table.get(key))?.is_some() {
                contents ^= hash(key, &stored);
                cache.0.db.insert(key, stored.as_slice())
            } else {
                cache.0.db.remove(key)
            };
            contents ^= cache.checked(old)?.map_or(0, |old| hash(key, &old));
        }
        cache.flush()?;
        let base = table.and_then(|table| table.file().meta().last_log_id);
        let checkpoint = Checkpoint { synced: false, boot_id: None, base, position: position.clone(), hash: contents };
        self.open = Some((cache, checkpoint));
        self.save_checkpoint(false)
    }

    /// Syncs the cache, so that it is trusted after a reboot too. Nothing may be written afterwards.
    pub(crate) fn seal(&mut self) -> Result<(), StoreError> {
        sync_tree(&self.path)?;
        self.save_checkpoint(true)
    }

    /// Deletes the cache, which must have no readers left.
    pub(crate) fn clear(&mut self) -> Result<(), StoreError> {
        self.open = None;
        data_dir::remove_dir(&self.path)
    }

    fn save_checkpoint(&mut self, synced: bool) -> Result<(), StoreError> {
        let path = self.checkpoint_path();
        let Some((_, checkpoint)) = &mut self.open else { return Ok(()) };
        checkpoint.synced = synced;
        checkpoint.boot_id = self.options.boot_id.clone();
        let body = postcard::to_vec(checkpoint).map_err(std::io::Error::other).at(&path)?;
        let mut file = data_dir::temporary_beside(&path)?;
        frame::write(&mut file, &body, 0).at(&path)?;
        if synced { data_dir::publish(file, &path) } else { file.persist(&path).map(drop).at(&path) }
    }

    fn open_sled(&self) -> Result<Cache, StoreError> {
        Cache::open(self.path.join("sled"), self.options.cache_bytes)
    }

    fn checkpoint_path(&self) -> PathBuf {
        self.path.join("checkpoint")
    }
}

fn sync_tree(path: &Path) -> Result<(), StoreError> {
    if path.is_dir() {
        for entry in fs::read_dir(path).at(path)? {
            sync_tree(&entry.at(path)?.path())?;
        }
    }
    // sled may still be removing files that it no longer needs.
    data_dir::if_found(fs::File::open(path).and_then(|file| file.sync_all())).at(path).map(drop)
}
