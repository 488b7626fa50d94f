//! The scheduler's view of the state, which is locked for one device, or one short stretch of a sweep, at a time.

use crate::Shared;
use acsd_cluster::Partitions;
use acsd_model::{DeviceNumber, Time, WakeNeed};
use acsd_scheduler::Facts;
use acsd_state::View;
use std::collections::BTreeSet;
use std::sync::Arc;
use tokio::time::Instant;

/// How many devices a sweep reads under one lock.
const STRETCH: usize = 256;

/// Reads facts for the scheduler, whose clock counts from the start and so never jumps.
pub(crate) struct Reader {
    pub(crate) shared: Arc<Shared>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) started: Instant,
    pub(crate) now: Time,
    wall_clock: Time,
    /// Of the devices that were asked, or were about to be.
    pub(crate) in_session_elsewhere: BTreeSet<DeviceNumber>,
}

impl Reader {
    pub(crate) fn new(shared: Arc<Shared>, partitions: Arc<Partitions>) -> Self {
        Self {
            partitions,
            started: Instant::now(),
            now: Time(0),
            wall_clock: shared.node.now(),
            in_session_elsewhere: BTreeSet::new(),
            shared,
        }
    }

    pub(crate) fn tick(&mut self) {
        (self.now, self.wall_clock) = (Time(0) + self.started.elapsed(), self.shared.node.now());
    }

    pub(crate) fn facts(&self, device: DeviceNumber) -> Option<Facts> {
        let facts = self.shared.view(|view| self.stored_facts(view, device))?;
        let is_in_session = self.in_session_elsewhere.contains(&device) || self.shared.is_in_session(device);
        Some(Facts { is_in_session, ..facts })
    }

    /// Sessions are left out: they are not asked under the state's lock, and are checked before any request.
    fn stored_facts(&self, view: View<'_>, device: DeviceNumber) -> Option<Facts> {
        let row = view.row(device).filter(|row| self.partitions.is_mine(row.device.partition()))?;
        let need = view.wake_need(device)?;
        let need = WakeNeed { from: self.now + need.from.since(self.wall_clock), ..need };
        Some(Facts { need, last_contact: row.activity.last_contact, is_in_session: false })
    }

    /// The next few devices to wake, and where to go on.
    pub(crate) fn stretch(&self, mut from: DeviceNumber) -> (Vec<(DeviceNumber, Facts)>, Option<DeviceNumber>) {
        self.shared.view(|view| {
            let mut found = Vec::new();
            for _ in 0..STRETCH {
                let Some(device) = view.next_device_with_tasks(from) else { return (found, None) };
                found.extend(self.stored_facts(view, device).map(|facts| (device, facts)));
                from = DeviceNumber(device.0 + 1);
            }
            (found, Some(from))
        })
    }
}
