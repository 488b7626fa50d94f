//! The contract between replicated state and the store that keeps it.
//!
//! A [`Machine`] is memory in front of ordered [`Records`]. The records are the whole truth: they are what a snapshot
//! holds and a digest covers, and [`Machine::load`] rebuilds the memory from them. Equal records and equal commands
//! must give equal records on every node.

mod records;
mod time;

pub use records::{MemoryRecords, Records, RecordsMut, StorageError, Visitor, prefix_end};
use serde::{Serialize, de::DeserializeOwned};
pub use time::Time;

/// How many partitions the fleet is divided into: the state puts each device in one, and the cluster shares them out.
/// It never changes.
pub const PARTITIONS: u16 = 1024;

/// State that changes only by applying commands.
pub trait Machine: Sized + Send + Sync + 'static {
    /// A change, as the log stores it.
    type Command: Serialize + DeserializeOwned + Send + 'static;
    /// The answer to the command's proposer. A refusal is an outcome, not an error.
    type Outcome: Send + 'static;
    /// A hint to every node that something happened. Hints can be lost; the state says what is true.
    type Notice: Clone + Send + Sync + 'static;

    /// Builds the memory from records, which are empty in a new cluster.
    fn load(records: &dyn Records) -> Result<Self, StorageError>;

    /// Applies one committed command. An error stops the node.
    fn apply(
        &mut self,
        context: &mut Context<'_, Self::Notice>,
        command: Self::Command,
    ) -> Result<Self::Outcome, StorageError>;

    /// Writes out what `apply` has changed in memory alone.
    ///
    /// The store calls this before a write-back, snapshot or digest. Nodes do so at different moments, so the records
    /// that result must not depend on when, or how often, it was called.
    fn settle(&mut self, records: &mut dyn RecordsMut);
}

/// All that a command may see and touch beside the machine's memory.
pub struct Context<'a, Notice> {
    /// The records, with every earlier command's writes.
    pub records: &'a mut dyn RecordsMut,
    /// The leader's stamp on the entry. It never goes back.
    pub now: Time,
    /// Hints to publish once the entry is applied.
    pub notices: &'a mut Vec<Notice>,
}
