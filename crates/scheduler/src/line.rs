//! The order in which devices are woken: the heaviest task first, then the oldest.

use acsd_model::{DeviceNumber, TaskId, Weight};
use std::collections::{BTreeMap, BTreeSet};

/// One turn in this many goes to the lighter weights, each in turn, so that none is starved.
const LIGHT_TURN: u32 = 10;

/// A device's place in a [`Line`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) weight: Weight,
    pub(crate) task: TaskId,
}

/// Devices that wait for a connection request. Joining twice at one place changes nothing, and nobody leaves early:
/// whoever takes a device checks that it still belongs there.
#[derive(Default)]
pub(crate) struct Line {
    /// No set is empty.
    by_weight: BTreeMap<Weight, BTreeSet<(TaskId, DeviceNumber)>>,
    turns: u32,
    last_light: Option<Weight>,
}

impl Line {
    pub(crate) fn join(&mut self, device: DeviceNumber, place: Place) {
        self.by_weight.entry(place.weight).or_default().insert((place.task, device));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_weight.is_empty()
    }

    pub(crate) fn len_at(&self, weight: Weight) -> usize {
        self.by_weight.get(&weight).map_or(0, BTreeSet::len)
    }

    /// Takes the next device, if any weighs at least `lightest`. The light get their turns even so, since heavy work
    /// that keeps a node full would otherwise shut them out for as long as it lasts.
    pub(crate) fn take(&mut self, lightest: Weight) -> Option<(DeviceNumber, Place)> {
        let mut weight = *self.by_weight.range(lightest..).next_back()?.0;
        self.turns = (self.turns + 1) % LIGHT_TURN;
        if self.turns == 0 {
            let mut lighter = self.by_weight.range(..weight).rev().map(|(weight, _)| *weight);
            let next = lighter.clone().find(|weight| Some(*weight) < self.last_light);
            self.last_light = next.or_else(|| lighter.next());
            weight = self.last_light.unwrap_or(weight);
        }
        let waiting = self.by_weight.get_mut(&weight)?;
        let (task, device) = waiting.pop_first()?;
        if waiting.is_empty() {
            self.by_weight.remove(&weight);
        }
        Some((device, Place { weight, task }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(weight: u8, task: u64) -> Place {
        Place { weight: Weight(weight), task: TaskId(task) }
    }

    #[test]
    fn the_heaviest_goes_first_then_the_oldest() {
        let mut line = Line::default();
        for (device, weight, task) in [(0, 10, 1), (1, 50, 3), (2, 50, 2), (3, 80, 4), (3, 80, 4)] {
            line.join(DeviceNumber(device), place(weight, task));
        }
        assert_eq!(line.take(Weight(81)), None);
        let order: Vec<_> = std::iter::from_fn(|| line.take(Weight(0))).map(|(device, _)| device.0).collect();
        assert_eq!(order, [3, 2, 1, 0]);
    }

    #[test]
    fn every_lighter_weight_gets_turns() {
        let mut line = Line::default();
        for device in 0..3000 {
            line.join(DeviceNumber(device), place([10, 50, 100][device as usize % 3], 1));
        }
        let taken: Vec<_> = (0..200).map(|_| line.take(Weight(0)).unwrap().1.weight.0).collect();
        assert_eq!([10, 50, 100].map(|weight| taken.iter().filter(|taken| **taken == weight).count()), [10, 10, 180]);
    }
}
