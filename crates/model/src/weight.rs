//! Which work goes first.

use crate::{TaskId, Time};
use serde::{Deserialize, Serialize};

/// How much a task matters, from 1 to 100 for an operator's. The heaviest goes first, then the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Weight(pub u8);

impl Weight {
    /// The system's own tasks, which every operator's task outranks.
    pub const MAINTENANCE: Self = Self(0);
    /// An operator's task on many devices.
    pub const CAMPAIGN: Self = Self(50);
    /// An operator's task on one device.
    pub const HELP_DESK: Self = Self(80);
}

/// Why a device should be sent a connection request. One request serves all of its runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WakeNeed {
    /// Not before this, as the device is restarting, testing or settling.
    pub from: Time,
    /// The weight of its first run in line.
    pub weight: Weight,
    /// That run's task. Older tasks have lower numbers.
    pub task: TaskId,
    /// Whether someone is waiting, so that even a device that is about to call is asked.
    pub is_awaited: bool,
}
