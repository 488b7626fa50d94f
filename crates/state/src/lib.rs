//! The replicated state: its commands, how they apply, and how to read it.
//!
//! `apply` is cheap and cannot fail on any command: the node that proposes has parsed, diffed and packed already. It
//! reads no clock but the entry's stamp, and it alone raises events.

mod apply;
mod command;
mod event_log;
mod fleet;
mod groups;
mod line;
mod queue;
mod records;
mod retention;
mod shapes;
mod stage;
#[cfg(test)]
mod tests;
mod view;
mod work;

use acsd_machine::{Context, Machine, MemoryRecords, Records, RecordsMut, StorageError, Time};
use acsd_model::EventNumber;
pub use apply::{MAX_BATCH, MAX_OPEN_TASKS, MAX_STANDING_TASKS, MAX_TAGS, draft};
pub use command::*;
pub use line::rank;
use records::Table;
pub use retention::Retention;
use serde::{Deserialize, Serialize};
pub use shapes::ModelKnowledge;
pub use stage::Stage;
pub use view::{Reader, Row, View};

/// What every node holds in memory. Read it through a [`View`].
pub struct State {
    counters: Counters,
    fleet: fleet::Fleet,
    queue: queue::Queue,
    events: event_log::EventLog,
    shapes: shapes::ShapeCache,
}

#[derive(Default, Serialize, Deserialize)]
struct Counters {
    /// How many commands have been applied: a clock that every node agrees on.
    epoch: u64,
    last_task: u64,
    last_shape: u32,
    shape_bytes: u64,
    /// The clusters that this state was restored from: where each one's events end, and its id.
    former_clusters: Vec<(EventNumber, u64)>,
}

impl Machine for State {
    type Command = Command;
    type Outcome = Outcome;
    type Notice = Notice;

    fn load(records: &dyn Records) -> Result<Self, StorageError> {
        Ok(Self {
            counters: records::get(records, &Table::Counters.key([]))?.unwrap_or_default(),
            fleet: fleet::Fleet::load(records)?,
            queue: queue::Queue::load(records)?,
            events: event_log::EventLog::load(records)?,
            shapes: shapes::ShapeCache::default(),
        })
    }

    fn apply(&mut self, context: &mut Context<'_, Notice>, command: Command) -> Result<Outcome, StorageError> {
        self.counters.epoch += 1;
        apply::Apply { state: self, records: context.records, now: context.now, notices: context.notices }.run(command)
    }

    fn settle(&mut self, records: &mut dyn RecordsMut) {
        records::put(records, Table::Counters.key([]), &self.counters);
        self.fleet.settle(records);
        self.queue.settle(records);
        self.events.settle(records);
    }
}

/// The state with its records in memory, for tests and simulations.
pub struct MemoryState {
    /// The memory.
    pub state: State,
    /// The records behind it.
    pub records: MemoryRecords,
}

impl MemoryState {
    /// Applies `command` as if it were committed at `now`.
    pub fn apply(&mut self, now: Time, command: Command) -> Outcome {
        let mut context = Context { records: &mut self.records, now, notices: &mut Vec::new() };
        self.state.apply(&mut context, command).expect("records in memory are always readable")
    }

    /// A view of it.
    pub fn view(&self) -> View<'_> {
        View::new(&self.state, &self.records)
    }
}

impl Default for MemoryState {
    fn default() -> Self {
        let records = MemoryRecords::default();
        Self { state: State::load(&records).expect("no records are a valid state"), records }
    }
}

impl Reader for MemoryState {
    fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        read(self.view())
    }
}
