//! The tables of the state, and typed access to their records. Numbers in keys are big-endian, so that they sort.

use acsd_machine::{Records, RecordsMut, StorageError, prefix_end};
use acsd_model::{DeviceNumber, TaskId};
use serde::{Serialize, de::DeserializeOwned};
use std::ops::ControlFlow;

/// The first byte of a key.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Table {
    /// Pages of what changes whenever a device calls.
    Activity = b'a',
    /// By device: its base layer.
    Base = b'b',
    /// One record.
    Counters = b'c',
    /// Pages of what devices are.
    Devices = b'd',
    /// Pages of the event log.
    Events = b'e',
    /// By id: the last event of a deleted device.
    Departed = b'g',
    /// One record: where the event log begins and ends.
    EventSpan = b'h',
    /// By device: its connection request login.
    Logins = b'l',
    /// By model: its shape and habits.
    Models = b'm',
    /// By task on many devices: who they are.
    Members = b'n',
    /// By unfinished task.
    Orders = b'o',
    /// By unfinished task.
    Courses = b'p',
    /// By request id: when it came, a hash of it, and its outcome.
    Requests = b'q',
    /// By device: its recent layer.
    Recent = b'r',
    /// By shape.
    Shapes = b's',
    /// By task.
    FinishedTasks = b't',
    /// By name.
    Groups = b'u',
    /// By device and task.
    OpenRuns = b'w',
    /// By device and task.
    FinishedRuns = b'x',
}

impl Table {
    pub(crate) fn key(self, rest: impl AsRef<[u8]>) -> Vec<u8> {
        [&[self as u8], rest.as_ref()].concat()
    }

    pub(crate) fn of_device(self, device: DeviceNumber) -> Vec<u8> {
        self.key(device.0.to_be_bytes())
    }

    pub(crate) fn of_task(self, task: TaskId) -> Vec<u8> {
        self.key(task.0.to_be_bytes())
    }

    pub(crate) fn of_run(self, device: DeviceNumber, task: TaskId) -> Vec<u8> {
        [&[self as u8], &device.0.to_be_bytes()[..], &task.0.to_be_bytes()].concat()
    }
}

/// The device and task in a run's key, given without its table.
pub(crate) fn run_of_key(key: &[u8]) -> (DeviceNumber, TaskId) {
    let (device, task) = key.split_at(key.len().min(size_of::<u32>()));
    (DeviceNumber(number(device) as u32), TaskId(number(task)))
}

/// The number that a key ends in.
pub(crate) fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("our records are all serialisable")
}

pub(crate) fn damaged(key: &[u8], cause: impl std::fmt::Display) -> StorageError {
    StorageError(format!("record {} is damaged: {cause}", key.escape_ascii()))
}

pub(crate) fn get<T: DeserializeOwned>(records: &dyn Records, key: &[u8]) -> Result<Option<T>, StorageError> {
    records.get(key)?.map(|bytes| postcard::from_bytes(&bytes).map_err(|cause| damaged(key, cause))).transpose()
}

pub(crate) fn put(records: &mut dyn RecordsMut, key: Vec<u8>, value: &impl Serialize) {
    records.put(key, encode(value));
}

/// Visits each record under `prefix`, with the rest of its key, until the visitor breaks.
pub(crate) fn scan<T: DeserializeOwned>(
    records: &dyn Records,
    prefix: &[u8],
    mut visit: impl FnMut(&[u8], T) -> ControlFlow<()>,
) -> Result<(), StorageError> {
    let mut result = Ok(());
    records.scan(prefix, &prefix_end(prefix), &mut |key, bytes| match postcard::from_bytes(bytes) {
        Ok(value) => visit(&key[prefix.len()..], value),
        Err(cause) => {
            result = Err(damaged(key, cause));
            ControlFlow::Break(())
        }
    })?;
    result
}

/// Visits every record under `prefix`, with the rest of its key.
pub(crate) fn for_each<T: DeserializeOwned>(
    records: &dyn Records,
    prefix: &[u8],
    mut visit: impl FnMut(&[u8], T),
) -> Result<(), StorageError> {
    scan(records, prefix, |key, value| {
        visit(key, value);
        ControlFlow::Continue(())
    })
}
