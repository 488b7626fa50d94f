//! The event log's entries.

use crate::{DeviceId, RunState, TaskId, Time};
use serde::{Deserialize, Serialize};

/// An event's place in the log, from 0, with no gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EventNumber(pub u64);

/// Something that happened to a device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// When it was committed.
    pub at: Time,
    /// Whom it concerns.
    pub device: DeviceId,
    /// What happened.
    pub kind: EventKind,
    /// That device's event before this one.
    pub previous: Option<EventNumber>,
}

/// What happened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventKind {
    /// An Inform that was not routine.
    Informed {
        /// Its events, in the order sent.
        codes: Vec<InformCode>,
        /// Whether it made the device known.
        first: bool,
        /// The stored parameters to which it gave another value.
        changed: Vec<String>,
    },
    /// TransferComplete or AutonomousTransferComplete.
    TransferCompleted {
        /// `None` for a transfer that the ACS did not ask for.
        command_key: Option<String>,
        /// Known for an autonomous transfer only.
        file_type: Option<String>,
        /// 0 means transferred and applied; `None` that the device did not say.
        fault_code: Option<u32>,
        /// The device's words.
        fault_text: String,
    },
    /// DUStateChangeComplete or its autonomous form.
    SoftwareChanged {
        /// `None` for a change that the ACS did not ask for.
        command_key: Option<String>,
        /// One for each deployment unit.
        changes: Vec<SoftwareChange>,
    },
    /// RequestDownload.
    DownloadRequested {
        /// What the device wants.
        file_type: String,
    },
    /// A task reached its end.
    TaskFinished {
        /// Which.
        task: TaskId,
        /// How.
        state: RunState,
    },
    /// An operator deleted the device.
    DeviceDeleted,
}

/// One of an Inform's events.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InformCode {
    /// Such as `1 BOOT`.
    pub code: String,
    /// Empty for a numbered event.
    pub command_key: String,
}

/// What became of one deployment unit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SoftwareChange {
    /// The unit.
    pub uuid: String,
    /// Its version.
    pub version: String,
    /// `Installed`, `Uninstalled` or `Failed`.
    pub state: String,
    /// 0 means done; `None` that the device did not say.
    pub fault_code: Option<u32>,
}
