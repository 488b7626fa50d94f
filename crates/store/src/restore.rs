//! Work on the directory of a stopped node: restoring a backup, and recovering from the loss of a majority.
//!
//! Both write one snapshot that holds the whole new state. Once it is in place as `snapshots/restoring`, the rest is
//! repeated until done, so a crash leaves either the old node or the new one. All these functions block.

use crate::error::{Health, StoreError};
use crate::log::{Identity, Log};
use crate::snapshot::{self, Table};
use crate::state::State;
use crate::types::{Applied, LogId, StoredMembership, Vote};
use crate::{DataDir, NodeId, Options, PeerInfo, SnapshotFile, data_dir};
use acsd_machine::{Machine, Time};
use openraft::{LogIdOptionExt, Membership};
use std::collections::BTreeMap;
use std::path::Path;

/// How much of the log is read at a time.
const READ_BYTES: u64 = 16 << 20;

/// All that a stopped node knows, committed or not.
pub struct Remains<M> {
    /// The node's id.
    pub node_id: NodeId,
    /// Its last entry.
    pub last: LogId,
    /// The members as of that entry.
    pub membership: StoredMembership,
    /// The machine after that entry.
    pub machine: M,
}

/// Makes `dir`, which must hold no node yet, a group of one with the records of `snapshot`. Returns its new id.
///
/// `commands` are applied at `now` in the same atomic step, so the node never runs without them.
pub fn restore<M: Machine>(
    dir: &DataDir,
    snapshot: &SnapshotFile,
    node: PeerInfo,
    now: Time,
    commands: Vec<M::Command>,
) -> Result<NodeId, StoreError> {
    let state = State::<M>::of_snapshot(Table::open(snapshot.share()?)?, Health::default())?;
    check_vacant(dir)?;
    set_snapshot_aside(dir)?;
    found_group(dir, state, node, now, commands)
}

/// Refuses a directory that holds a node.
pub fn check_vacant(dir: &DataDir) -> Result<(), StoreError> {
    match open_log(dir, Health::default())?.last() {
        Some(_) => Err(StoreError::NotEmpty(dir.path().to_owned())),
        None => Ok(()),
    }
}

/// Reads what [`recover`] would start from.
pub fn inspect<M: Machine>(dir: &DataDir) -> Result<Remains<M>, StoreError> {
    let (identity, State { machine, position, .. }) = replay_whole_log::<M>(dir)?;
    let last = position.applied.last.ok_or_else(|| StoreError::NoLog(dir.path().to_owned()))?;
    Ok(Remains { node_id: identity.node_id, last, membership: position.applied.membership, machine })
}

/// Like [`restore`], but in place and from all that this node knows, as [`export`] has it.
pub fn recover<M: Machine>(
    dir: &DataDir,
    node: PeerInfo,
    now: Time,
    commands: Vec<M::Command>,
) -> Result<NodeId, StoreError> {
    found_group(dir, replay_whole_log::<M>(dir)?.1, node, now, commands)
}

/// Writes a stopped node's state as a snapshot at `to`, and leaves the node as it was.
///
/// The whole log is applied, since entries that this node does not know to be committed may have been acknowledged.
pub fn export<M: Machine>(dir: &DataDir, to: &Path) -> Result<SnapshotFile, StoreError> {
    let (_, mut state) = replay_whole_log::<M>(dir)?;
    state.settle();
    state.records.health.check()?;
    snapshot::write(to, &state.position.applied, &state.records)?;
    SnapshotFile::open(to)
}

/// Opens the log, after finishing a restore if one was interrupted.
pub(crate) fn open_log(dir: &DataDir, health: Health) -> Result<Log, StoreError> {
    let Some(file) = SnapshotFile::open_if_present(&dir.restoring())? else { return Log::open(dir, health) };
    let last = file.meta().last_log_id;
    let last = last.ok_or_else(|| StoreError::DamagedSnapshot(dir.restoring(), "it names no node".into()))?;
    data_dir::remove_dir(&dir.cache())?;
    data_dir::remove_dir(&dir.log())?;
    let log = Log::open(dir, health)?;
    log.start_after(last, Identity { node_id: last.leader_id.node_id, incarnation: 0 })?;
    data_dir::rename(&dir.restoring(), &dir.snapshot())?;
    Ok(log)
}

/// A snapshot whose log is gone cannot be used, but may be the only copy of the data.
fn set_snapshot_aside(dir: &DataDir) -> Result<(), StoreError> {
    if dir.snapshot().exists() {
        let path = dir.orphan();
        data_dir::rename(&dir.snapshot(), &path)?;
        tracing::warn!(?path, "the directory has a snapshot without a log; it is set aside as a backup");
    }
    Ok(())
}

/// The changes stay in memory: the cache must never hold an entry that may not be committed.
fn replay_whole_log<M: Machine>(dir: &DataDir) -> Result<(Identity, State<M>), StoreError> {
    let health = Health::default();
    let log = open_log(dir, health.clone())?;
    let (identity, last) = log.identity().zip(log.last()).ok_or_else(|| StoreError::NoLog(dir.path().to_owned()))?;
    let (mut state, _) = State::<M>::open(dir, &Options::default(), &log, health)?;
    loop {
        let entries = log.entries(state.position.applied.last.next_index(), u64::MAX, READ_BYTES)?;
        if entries.is_empty() {
            return Ok((identity, state));
        }
        for entry in &entries {
            state.apply(entry, &mut Vec::new())?;
        }
        tracing::info!(applied = state.position.applied.index(), of = last.index, "replaying the log");
    }
}

fn found_group<M: Machine>(
    dir: &DataDir,
    mut state: State<M>,
    node: PeerInfo,
    now: Time,
    commands: Vec<M::Command>,
) -> Result<NodeId, StoreError> {
    state.run(now, commands.into_iter().map(Ok), &mut Vec::new())?;
    state.settle();
    state.records.health.check()?;

    let node_id = Identity::random().node_id;
    let old = &state.position.applied;
    let term = old.last.map_or(0, |last| last.leader_id.term).saturating_add(1);
    let last = Some(LogId::new(Vote::new(term, node_id).leader_id, old.index().saturating_add(1)));
    let membership = StoredMembership::new(last, Membership::from(BTreeMap::from([(node_id, node)])));
    let applied = Applied { last, membership, stamp: old.stamp, proposers: BTreeMap::new() };
    snapshot::write(&dir.restoring(), &applied, &state.records)?;
    drop(state);
    open_log(dir, Health::default())?;
    Ok(node_id)
}
