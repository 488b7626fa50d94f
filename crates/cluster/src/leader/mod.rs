//! What only the leader does: judging the others' health, steering membership and partitions, and ruling on requests.

mod health;
mod plan;
mod requests;
mod steward;

pub(crate) use health::Health;
pub(crate) use plan::MAX_VOTERS;

use acsd_store::NodeId;
use parking_lot::Mutex;

/// What a node keeps while it leads.
#[derive(Default)]
pub(crate) struct Office {
    /// Everyone, as last observed.
    seats: Mutex<Vec<plan::Seat>>,
    /// Held while ruling on a request that depends on what earlier ones did. It counts the digests asked for.
    rulings: tokio::sync::Mutex<u64>,
}

impl Office {
    pub(crate) fn health_of(&self, node: NodeId) -> Health {
        self.seats.lock().iter().find(|seat| seat.id == node).map_or(Health::Doubtful, |seat| seat.health)
    }
}
