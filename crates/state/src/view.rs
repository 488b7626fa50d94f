//! Reading the state.

use crate::records::{self, Table};
use crate::{ModelKnowledge, State, shapes};
use acsd_machine::{Records, StorageError};
use acsd_model::tree::{Layers, Packed, Shape, ShapeId};
use acsd_model::{Activity, Device, DeviceNumber, Event, EventNumber, Model, WakeLogin};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

/// Something that can show the state. Commands wait while a view is open, so take what you need and work outside it.
pub trait Reader {
    /// Runs `read` on the state as it is now.
    fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T;
}

/// The state at one moment. Methods that cannot fail read memory alone.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(crate) state: &'a State,
    pub(crate) records: &'a dyn Records,
}

/// One device.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// Its number.
    pub number: DeviceNumber,
    /// What it is.
    pub device: &'a Device,
    /// How it has been.
    pub activity: &'a Activity,
}

/// Devices and their trees.
impl<'a> View<'a> {
    /// A view of `state` and the records behind it.
    pub fn new(state: &'a State, records: &'a dyn Records) -> Self {
        Self { state, records }
    }

    /// How many commands have been applied.
    pub fn epoch(&self) -> u64 {
        self.state.counters.epoch
    }

    /// How many devices there are.
    pub fn device_count(&self) -> usize {
        self.state.fleet.len()
    }

    /// Every device's number is below this.
    pub fn device_end(&self) -> u32 {
        self.state.fleet.end()
    }

    /// The device of this id.
    pub fn find(&self, id: &str) -> Option<Row<'a>> {
        self.row(self.state.fleet.number_of(id)?)
    }

    /// The device of this number, unless it was deleted.
    #[inline]
    pub fn row(&self, number: DeviceNumber) -> Option<Row<'a>> {
        self.state.fleet.get(number).map(|(device, activity)| Row { number, device, activity })
    }

    /// A device's stored tree.
    pub fn layers(&self, device: DeviceNumber) -> Result<Layers, StorageError> {
        Ok(Layers { base: self.layer(Table::Base, device)?, recent: self.recent_layer(device)? })
    }

    /// The small layer alone, which has the latest Inform's parameters.
    pub fn recent_layer(&self, device: DeviceNumber) -> Result<Packed, StorageError> {
        self.layer(Table::Recent, device)
    }

    fn layer(&self, table: Table, device: DeviceNumber) -> Result<Packed, StorageError> {
        let key = table.of_device(device);
        let Some(record) = self.records.get(&key)? else { return Ok(Packed::default()) };
        let (shape, bytes) = postcard::take_from_bytes(&record).map_err(|cause| records::damaged(&key, cause))?;
        Ok(Packed { shape: self.shape(shape)?, bytes: bytes.to_vec() })
    }

    /// Visits the packed base layers of these devices, in order. A device may have none.
    pub fn scan_base_layers(
        &self,
        devices: Range<u32>,
        visit: impl FnMut(DeviceNumber, ShapeId, &[u8]) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        self.scan_layers(Table::Base, devices, visit)
    }

    /// Visits the packed recent layers of these devices, in order. A device may have none.
    pub fn scan_recent_layers(
        &self,
        devices: Range<u32>,
        visit: impl FnMut(DeviceNumber, ShapeId, &[u8]) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        self.scan_layers(Table::Recent, devices, visit)
    }

    fn scan_layers(
        &self,
        table: Table,
        devices: Range<u32>,
        mut visit: impl FnMut(DeviceNumber, ShapeId, &[u8]) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let (start, end) = (table.of_device(DeviceNumber(devices.start)), table.of_device(DeviceNumber(devices.end)));
        let mut result = Ok(());
        self.records.scan(&start, &end, &mut |key, record| {
            let layer = postcard::take_from_bytes(record).map_err(|cause| records::damaged(key, cause));
            result =
                layer.and_then(|(shape, bytes)| visit(DeviceNumber(records::number(&key[1..]) as u32), shape, bytes));
            if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        result
    }

    /// A stored shape.
    pub fn shape(&self, id: ShapeId) -> Result<Arc<Shape>, StorageError> {
        self.state.shapes.get(self.records, id)
    }

    /// The id of every stored shape.
    pub fn shape_ids(&self) -> impl DoubleEndedIterator<Item = ShapeId> + use<> {
        (1..=self.state.counters.last_shape).map(ShapeId)
    }

    /// Whether another shape may be stored.
    pub fn has_room_for_shapes(&self) -> bool {
        self.state.counters.shape_bytes < shapes::MAX_SHAPE_BYTES
    }

    /// What is known of a model.
    pub fn knowledge(&self, model: &Model) -> Result<ModelKnowledge, StorageError> {
        Ok(records::get(self.records, &shapes::model_key(model))?.unwrap_or_default())
    }

    /// What is known of a device's connection request login.
    pub fn wake_login(&self, device: DeviceNumber) -> Result<WakeLogin, StorageError> {
        Ok(records::get(self.records, &Table::Logins.of_device(device))?.unwrap_or_default())
    }
}

/// Events.
impl View<'_> {
    /// The numbers of the events that are kept.
    pub fn event_span(&self) -> Range<EventNumber> {
        self.state.events.span()
    }

    /// Visits the events from `from`, or from the oldest if that is gone, until the visitor breaks.
    pub fn read_events(
        &self,
        from: EventNumber,
        visit: impl FnMut(EventNumber, &Event) -> ControlFlow<()>,
    ) -> Result<(), StorageError> {
        self.state.events.read(self.records, from, visit)
    }

    /// One event, unless it has been dropped.
    pub fn event(&self, number: EventNumber) -> Result<Option<Event>, StorageError> {
        self.state.events.get(self.records, number)
    }

    /// The latest event of a device, even a deleted one. [`Event::previous`] leads to its others.
    pub fn last_event_of(&self, id: &str) -> Option<EventNumber> {
        self.find(id).map_or_else(|| self.state.events.last_of_departed(id), |row| row.activity.last_event)
    }

    /// An event's id. It names the cluster that raised it, so it survives a restore and is never given to another.
    pub fn event_id(&self, number: EventNumber, this_cluster: u64) -> String {
        let former = self.state.counters.former_clusters.iter().find(|(end, _)| number < *end);
        format!("{:016x}-{}", former.map_or(this_cluster, |(_, cluster)| *cluster), number.0)
    }
}
