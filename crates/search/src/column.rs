//! The values at one path for one slice of the fleet. A column never holds a secret.

use crate::SLICE;
use acsd_machine::StorageError;
use acsd_model::path::Wildcard;
use acsd_model::tree::{Selected, Shape, ShapeId, select};
use acsd_model::{DeviceNumber, Value, is_secret};
use acsd_state::{Row, View};
use std::collections::{BTreeMap, btree_map};
use std::ops::Range;
use std::sync::Arc;

/// Stepping over this many records is cheaper than starting another scan.
const MAX_GAP: u32 = 4;

#[derive(Default)]
pub(crate) struct Column {
    /// One for each device of the slice; none before the first refresh.
    entries: Vec<Entry>,
    /// In the order of their devices.
    cells: Vec<Cell>,
    text: String,
}

#[derive(Clone, Default)]
struct Entry {
    /// The tree revision that was read; 0, which no device has, if none was.
    revision: u32,
    cells: Range<u32>,
}

/// One value.
struct Cell {
    slot: u16,
    text: Range<u32>,
}

fn slot(device: DeviceNumber) -> usize {
    (device.0 % SLICE) as usize
}

fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Column {
    pub(crate) fn is_current(&self, row: Row<'_>) -> bool {
        self.entries.get(slot(row.number)).is_some_and(|entry| entry.revision == row.activity.tree_revision)
    }

    pub(crate) fn values(&self, device: DeviceNumber) -> impl Iterator<Item = &str> {
        let cells = self.entries.get(slot(device)).map_or(&[][..], |entry| &self.cells[widen(&entry.cells)]);
        cells.iter().map(|cell| &self.text[widen(&cell.text)])
    }

    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.entries) + size_of_val(&*self.cells) + self.text.len()
    }

    /// A copy in which the `stale` devices, given in order, are read anew.
    pub(crate) fn refreshed(&self, view: View<'_>, path: &Wildcard, stale: &[Row<'_>]) -> Result<Self, StorageError> {
        let mut column = Self { entries: self.entries.clone(), ..Self::default() };
        column.entries.resize(SLICE as usize, Entry::default());
        let mut is_stale = [false; SLICE as usize];
        for row in stale {
            is_stale[slot(row.number)] = true;
            column.entries[slot(row.number)].revision = row.activity.tree_revision;
        }
        for cell in self.cells.iter().filter(|cell| !is_stale[usize::from(cell.slot)]) {
            column.push(cell.slot.into(), &self.text[widen(&cell.text)]);
        }
        if !is_secret(path.name()) {
            let mut picker = Picker { view, path, is_stale, shapes: BTreeMap::new() };
            for run in stale.chunk_by(|a, b| b.number.0 - a.number.0 <= MAX_GAP) {
                column.read(&mut picker, run[0].number.0..run[run.len() - 1].number.0 + 1)?;
            }
        }
        column.index();
        Ok(column)
    }

    fn read(&mut self, picker: &mut Picker<'_>, devices: Range<u32>) -> Result<(), StorageError> {
        let view = picker.view;
        // The parameters whose recent value hides the one in the base layer, in the order of their devices.
        let mut hidden: Vec<(DeviceNumber, Vec<u32>)> = Vec::new();
        view.scan_recent_layers(devices.clone(), |device, shape, bytes| {
            picker.pick(device, shape, bytes, |instances, value| {
                hidden.push((device, instances.to_vec()));
                if let Some(text) = value.text() {
                    self.push(slot(device), text);
                }
            })
        })?;
        view.scan_base_layers(devices, |device, shape, bytes| {
            let rest = &hidden[hidden.partition_point(|(other, _)| *other < device)..];
            picker.pick(device, shape, bytes, |instances, value| {
                if let Some(text) = value.text()
                    && !rest.iter().take_while(|(other, _)| *other == device).any(|(_, recent)| recent == instances)
                {
                    self.push(slot(device), text);
                }
            })
        })
    }

    fn push(&mut self, slot: usize, text: &str) {
        // No real slice comes near 4 GiB of values at one path; what would pass that is left out.
        if let Ok(end) = u32::try_from(self.text.len() + text.len()) {
            self.cells.push(Cell { slot: slot as u16, text: self.text.len() as u32..end });
            self.text.push_str(text);
        }
    }

    fn index(&mut self) {
        self.cells.sort_by_key(|cell| cell.slot);
        let mut start = 0;
        for (slot, entry) in (0..).zip(&mut self.entries) {
            let end = start + self.cells[start..].iter().take_while(|cell| cell.slot == slot).count();
            entry.cells = start as u32..end as u32;
            start = end;
        }
        self.cells.shrink_to_fit();
        self.text.shrink_to_fit();
    }
}

/// Picks one path's values out of packed layers.
struct Picker<'a> {
    view: View<'a>,
    path: &'a Wildcard,
    is_stale: [bool; SLICE as usize],
    /// The shapes met so far, with the path's positions in each.
    shapes: BTreeMap<ShapeId, (Arc<Shape>, Vec<u32>)>,
}

impl Picker<'_> {
    fn pick(
        &mut self,
        device: DeviceNumber,
        shape: ShapeId,
        bytes: &[u8],
        mut visit: impl FnMut(&[u32], &Value),
    ) -> Result<(), StorageError> {
        if !self.is_stale[slot(device)] {
            return Ok(());
        }
        let (shape, positions) = match self.shapes.entry(shape) {
            btree_map::Entry::Occupied(known) => known.into_mut(),
            btree_map::Entry::Vacant(place) => {
                let shape = self.view.shape(shape)?;
                let positions = shape.positions(self.path.name()).to_vec();
                place.insert((shape, positions))
            }
        };
        Ok(select(bytes, shape, self.path, positions, |Selected { instances, value, .. }| {
            if let Some(value) = value {
                visit(instances, value);
            }
        })?)
    }
}
