//! A small machine, and a node that feeds it entries without a Raft group.

use acsd_machine::{Context, Machine, Records, RecordsMut, StorageError, Time};
use acsd_store::{Batch, DataDir, Entry, LogId, Options, SnapshotFile, Store, StoreError, TypeConfig, Vote};
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftSnapshotBuilder, RaftStateMachine};
use openraft::{EntryPayload, LogIdOptionExt, StorageHelper};
use serde::{Deserialize, Serialize};
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Sorts after every key that tests use.
const COUNT_KEY: &[u8] = &[0xFF, 0xFF];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Put(Vec<u8>, Vec<u8>),
    Delete(Vec<u8>),
    Fail,
}

pub(crate) fn put(key: &str, value: &str) -> Command {
    Command::Put(key.into(), value.into())
}

/// Counts its commands in memory and writes the count only when it settles.
pub(crate) struct Map {
    pub(crate) count: u64,
}

impl Machine for Map {
    type Command = Command;
    type Outcome = Time;
    type Notice = u64;

    fn load(records: &dyn Records) -> Result<Self, StorageError> {
        Ok(Self { count: records.get(COUNT_KEY)?.map_or(0, |bytes| postcard::from_bytes(&bytes).unwrap()) })
    }

    fn apply(&mut self, context: &mut Context<'_, u64>, command: Command) -> Result<Time, StorageError> {
        match command {
            Command::Put(key, value) => context.records.put(key, value),
            Command::Delete(key) => context.records.delete(key),
            Command::Fail => return Err(StorageError("told to fail".into())),
        }
        self.count += 1;
        context.notices.push(self.count);
        Ok(context.now)
    }

    fn settle(&mut self, records: &mut dyn RecordsMut) {
        records.put(COUNT_KEY.to_vec(), postcard::to_vec(&self.count).unwrap());
    }
}

pub(crate) fn options() -> Options {
    Options { boot_id: Some("first boot".into()), write_back_interval: Duration::MAX, ..Options::default() }
}

pub(crate) fn after_reboot() -> Options {
    Options { boot_id: Some("second boot".into()), ..options() }
}

pub(crate) struct Node {
    pub(crate) store: Store<Map>,
    /// How far the store had applied when it opened, before any replay.
    pub(crate) resumed_at: u64,
    sequence: u64,
    pub(crate) dir: TempDir,
}

impl Node {
    pub(crate) async fn new() -> Self {
        Self::with(options()).await
    }

    pub(crate) async fn with(options: Options) -> Self {
        Self::start(TempDir::new().unwrap(), options).await
    }

    /// Opens the store and replays its log as `Raft::new` does.
    pub(crate) async fn start(dir: TempDir, options: Options) -> Self {
        let store = open(dir.path(), options).unwrap();
        let resumed_at = store.applied_index();
        let (mut log, mut state_machine) = (store.log(), store.state_machine());
        let mut helper = StorageHelper::<TypeConfig, _, _>::new(&mut log, &mut state_machine).with_id(store.node_id());
        helper.get_initial_state().await.unwrap();
        Self { store, resumed_at, sequence: 0, dir }
    }

    pub(crate) fn batch(&mut self, commands: &[Command]) -> Batch {
        self.sequence += 1;
        Batch {
            proposer: self.store.node_id(),
            incarnation: self.store.incarnation(),
            sequence: self.sequence,
            commands: commands.iter().map(|command| postcard::to_vec(command).unwrap().into()).collect(),
            ..Batch::default()
        }
    }

    /// Logs a batch without committing it. The first gets index 1.
    pub(crate) async fn append(&self, batch: Batch) -> Entry {
        let mut log = self.store.log();
        let last = log.get_log_state().await.unwrap().last_log_id;
        let leader = last.map_or(Vote::new(1, 1).leader_id, |last| last.leader_id);
        if last.is_none() {
            log.blocking_append([Entry { log_id: LogId::new(leader, 0), payload: EntryPayload::Blank }]).await.unwrap();
        }
        let entry =
            Entry { log_id: LogId::new(leader, last.next_index().max(1)), payload: EntryPayload::Normal(batch) };
        log.blocking_append([entry.clone()]).await.unwrap();
        entry
    }

    pub(crate) async fn commit(&self, batch: Batch) -> std::io::Result<()> {
        let entry = self.append(batch).await;
        self.store.log().save_committed(Some(entry.log_id)).await?;
        self.store.state_machine().apply(futures_util::stream::iter([Ok((entry, None))])).await
    }

    pub(crate) async fn run(&mut self, commands: &[Command]) {
        let batch = self.batch(commands);
        self.commit(batch).await.unwrap();
    }

    /// Takes a snapshot and purges the log.
    pub(crate) async fn snapshot(&self) -> SnapshotFile {
        let snapshot = self.store.state_machine().get_snapshot_builder().await.build_snapshot().await.unwrap();
        if let Some(last) = snapshot.meta.last_log_id {
            self.store.log().purge(last).await.unwrap();
        }
        snapshot.snapshot
    }

    /// Waits until all changes are in the cache: the second digest queues behind the first one's write-back.
    pub(crate) async fn write_back(&self) {
        self.store.digest().await.unwrap();
        self.store.digest().await.unwrap();
    }

    pub(crate) fn count(&self) -> u64 {
        self.store.read(|map, _| map.count)
    }

    pub(crate) fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut found = Vec::new();
        let mut visit = |key: &[u8], value: &[u8]| {
            found.push((key.to_vec(), value.to_vec()));
            if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        self.store.read(|_, records| records.scan(start, end, &mut visit)).unwrap();
        found
    }

    /// All records, as `key=value` with spaces between.
    pub(crate) fn contents(&self) -> String {
        let text = |(key, value)| format!("{}={}", String::from_utf8(key).unwrap(), String::from_utf8(value).unwrap());
        self.scan(&[], COUNT_KEY, usize::MAX).into_iter().map(text).collect::<Vec<_>>().join(" ")
    }

    /// Stops without closing. The files are copied, since sled can hold its lock for a moment after it is dropped.
    pub(crate) fn kill(self) -> TempDir {
        drop(self.store);
        copy_of(self.dir.path())
    }

    pub(crate) async fn stop(self) -> TempDir {
        self.store.close().await.unwrap();
        self.kill()
    }
}

pub(crate) fn open(path: &Path, options: Options) -> Result<Store<Map>, StoreError> {
    Store::open(DataDir::open(path)?, options)
}

pub(crate) fn refusal(path: &Path) -> StoreError {
    open(path, options()).map(drop).unwrap_err()
}

pub(crate) fn copy_of(path: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    for file in files(path) {
        let target = copy.path().join(file.strip_prefix(path).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        // sled may still be removing files that it no longer needs.
        assert!(fs::copy(&file, target).is_ok() || !file.exists());
    }
    copy
}

/// Every file at or below `path`, in order.
pub(crate) fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let mut all: Vec<_> = entries.flat_map(|entry| files(&entry.unwrap().path())).collect();
    all.sort();
    all
}

pub(crate) fn edit(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Changes the first byte of each place where `text` occurs in a file.
pub(crate) fn damage(path: &Path, text: &str) {
    edit(path, |bytes| {
        let places: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(text.as_bytes())).collect();
        assert!(!places.is_empty(), "{text} is not in {path:?}");
        places.into_iter().for_each(|at| bytes[at] ^= 1);
    });
}

pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds().await {
        assert!(Instant::now() < deadline, "the condition never held");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
