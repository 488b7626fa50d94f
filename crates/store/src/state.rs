//! The applied state: the machine, its records, and how far the log has been applied to them.

use crate::cache::{CacheWriter, Position};
use crate::error::{Health, StoreError};
use crate::layers::Layers;
use crate::log::Log;
use crate::snapshot::{SnapshotFile, Table};
use crate::types::{Entry, Payload, StoredMembership, command_bytes};
use crate::{DataDir, Options};
use acsd_machine::{Context, Machine, Time};
use std::sync::Arc;

/// About what an entry costs beyond its commands, in the log's files and in the memory that indexes them.
const ENTRY_OVERHEAD: u64 = 256;

pub(crate) struct State<M> {
    pub(crate) machine: M,
    pub(crate) records: Layers,
    pub(crate) position: Position,
}

impl<M: Machine> State<M> {
    /// Loads the snapshot, and the cache if it can be trusted. The rest of the log remains to be applied.
    pub(crate) fn open(
        dir: &DataDir,
        options: &Options,
        log: &Log,
        health: Health,
    ) -> Result<(Self, CacheWriter), StoreError> {
        let table = SnapshotFile::open_if_present(&dir.snapshot())?.map(Table::open).transpose()?;
        let applied = table.as_ref().map(|table| table.file().applied().clone()).unwrap_or_default();
        if let Some(purged) = log.purged().filter(|purged| Some(*purged) > applied.last) {
            let cause = format!("it is missing or too old, since the log starts after entry {}", purged.index);
            return Err(StoreError::DamagedSnapshot(dir.snapshot(), cause));
        }
        let cache = CacheWriter::open(dir, options, applied.last, log.last())?;
        let position = cache.position().cloned().unwrap_or(Position { applied, logged: 0 });
        let records = Layers { cache: cache.reader(), table: table.map(Arc::new), health, ..Layers::default() };
        Ok((Self { machine: M::load(&records)?, records, position }, cache))
    }

    /// The state that a snapshot holds.
    pub(crate) fn of_snapshot(table: Table, health: Health) -> Result<Self, StoreError> {
        let position = Position { applied: table.file().applied().clone(), logged: 0 };
        let records = Layers { table: Some(Arc::new(table)), health, ..Layers::default() };
        Ok(Self { machine: M::load(&records)?, records, position })
    }

    /// Applies the next entry. Returns the outcomes if it is a batch and no retry. An error leaves it half applied.
    pub(crate) fn apply(
        &mut self,
        entry: &Entry,
        notices: &mut Vec<M::Notice>,
    ) -> Result<Option<Vec<M::Outcome>>, StoreError> {
        self.position.logged += ENTRY_OVERHEAD + command_bytes(&entry.payload);
        let applied = &mut self.position.applied;
        applied.last = Some(entry.log_id);
        match &entry.payload {
            Payload::Normal(batch) if !applied.covers(batch.proposer, batch.incarnation, batch.sequence) => {
                applied.proposers.insert(batch.proposer, (batch.incarnation, batch.sequence));
                let unknown = |error| StoreError::UnknownCommand(entry.log_id.index, format!("{error}"));
                let commands = batch.commands.iter().map(|bytes| postcard::from_bytes(bytes).map_err(unknown));
                return self.run(batch.stamp, commands, notices).map(Some);
            }
            Payload::Membership(members) => {
                applied.membership = StoredMembership::new(Some(entry.log_id), members.clone());
            }
            Payload::Normal(_) | Payload::Blank => {}
        }
        Ok(None)
    }

    pub(crate) fn run(
        &mut self,
        stamp: Time,
        commands: impl ExactSizeIterator<Item = Result<M::Command, StoreError>>,
        notices: &mut Vec<M::Notice>,
    ) -> Result<Vec<M::Outcome>, StoreError> {
        let now = self.position.applied.stamp.max(stamp);
        self.position.applied.stamp = now;
        let mut context = Context { records: &mut self.records, now, notices };
        let mut outcomes = Vec::with_capacity(commands.len());
        for command in commands {
            outcomes.push(self.machine.apply(&mut context, command?)?);
        }
        Ok(outcomes)
    }

    /// Makes the records whole.
    pub(crate) fn settle(&mut self) {
        self.machine.settle(&mut self.records);
    }
}
