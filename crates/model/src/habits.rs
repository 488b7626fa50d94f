//! What a model's devices have shown that they cannot cope with, so that the next one is spared it.
//!
//! A device may just have had a bad moment, so one alone never speaks for its model for long, and all is forgotten.

use crate::{DeviceNumber, Time, path};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};

const BAD_PATH_MEMORY: Duration = Duration::from_hours(24);
const MAX_BAD_PATHS: usize = 64;
const TROUBLE_MEMORY: Duration = Duration::from_hours(24);
/// Learning this again costs a subscriber a crash.
const SERIOUS_TROUBLE_MEMORY: Duration = Duration::from_hours(30 * 24);
/// For so long, the serious trouble of one device holds for all of its model.
const ALARM: Duration = Duration::from_hours(1);
const MAX_TROUBLES: usize = 32;

/// How to read from the devices of one model and firmware.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Habits {
    /// One has given its whole tree at once, which outweighs the others' troubles with that.
    pub has_given_whole_tree: bool,
    /// One has answered for the most names that are ever asked at once, which does likewise.
    pub has_given_full_batch: bool,
    /// The devices that have lately been asked for too much.
    pub troubles: BTreeMap<DeviceNumber, Trouble>,
    /// Parameters that made a read fail.
    pub bad_paths: BTreeMap<String, BadPath>,
}

/// What one device could not bear.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    /// When.
    pub at: Time,
    /// It restarted, broke off several sessions or said that it was asked too much. One fault or lost line is less.
    pub is_serious: bool,
    /// It could not list or read its whole tree at once.
    pub needs_walk: bool,
    /// The most names to put in one GetParameterValues, if more proved too many.
    pub batch_size: Option<u16>,
}

impl Trouble {
    fn forgotten_at(&self) -> Time {
        self.at + if self.is_serious { SERIOUS_TROUBLE_MEMORY } else { TROUBLE_MEMORY }
    }
}

/// How a parameter made a read fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadPath {
    /// When.
    pub at: Time,
    /// It fails a read of any object above it too, unlike a name that is merely wrong.
    pub spoils_subtree: bool,
}

impl Habits {
    /// Adds what a session has learnt.
    pub fn learn(&mut self, lessons: Self, now: Time) {
        self.has_given_whole_tree |= lessons.has_given_whole_tree;
        self.has_given_full_batch |= lessons.has_given_full_batch;
        self.troubles.retain(|_, trouble| now < trouble.forgotten_at());
        lessons.troubles.into_iter().for_each(|(device, trouble)| self.note(device, trouble));
        self.bad_paths.retain(|_, bad| now.since(bad.at) < BAD_PATH_MEMORY);
        let room = MAX_BAD_PATHS.saturating_sub(self.bad_paths.len());
        self.bad_paths.extend(lessons.bad_paths.into_iter().take(room));
    }

    /// Adds to what is known of one device.
    pub fn note(&mut self, device: DeviceNumber, trouble: Trouble) {
        let known = self.troubles.entry(device).or_default();
        known.at = trouble.at;
        known.is_serious |= trouble.is_serious;
        known.needs_walk |= trouble.needs_walk;
        known.batch_size = known.batch_size.into_iter().chain(trouble.batch_size).min();
        if self.troubles.len() > MAX_TROUBLES
            && let Some((&first_to_go, _)) = self.troubles.iter().min_by_key(|(_, trouble)| trouble.forgotten_at())
        {
            self.troubles.remove(&first_to_go);
        }
    }

    /// Whether to go through the tree of `device` level by level.
    pub fn needs_walk(&self, device: DeviceNumber, now: Time) -> bool {
        self.limit(device, now, self.has_given_whole_tree, |trouble| trouble.needs_walk.then_some(())).is_some()
    }

    /// The most names to ask of `device` at once, if that is fewer than usual.
    pub fn batch_size(&self, device: DeviceNumber, now: Time) -> Option<u16> {
        self.limit(device, now, self.has_given_full_batch, |trouble| trouble.batch_size)
    }

    /// The strictest limit that holds for `device`: its own, one that two devices need, or a fresh and serious one.
    fn limit<T: Ord + Copy>(
        &self,
        device: DeviceNumber,
        now: Time,
        is_outweighed: bool,
        limit_of: fn(&Trouble) -> Option<T>,
    ) -> Option<T> {
        let remembered = self.troubles.iter().filter(|(_, trouble)| now < trouble.forgotten_at());
        let mut limits: Vec<_> = remembered.filter_map(|(whose, one)| Some((limit_of(one)?, *whose, one))).collect();
        limits.sort_by_key(|(limit, ..)| *limit);
        limits.into_iter().enumerate().find_map(|(stricter_ones, (limit, whose, trouble))| {
            let speaks_for_model = stricter_ones > 0 || (trouble.is_serious && now.since(trouble.at) < ALARM);
            (whose == device || (speaks_for_model && !is_outweighed)).then_some(limit)
        })
    }

    /// Whether reading `path` would touch a parameter that lately made a read fail.
    pub fn is_tainted(&self, path: &str, now: Time) -> bool {
        let mut recent = self.bad_paths.iter().filter(|(_, bad)| now.since(bad.at) < BAD_PATH_MEMORY);
        recent.any(|(name, bad)| name == path || (bad.spoils_subtree && path::covers(path, name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_path_taints_its_ancestors_for_a_day() {
        let mut habits = Habits::default();
        let bad = |name: &str, spoils_subtree| (name.to_owned(), BadPath { at: Time(0), spoils_subtree });
        habits
            .learn(Habits { bad_paths: [bad("A.B.C", true), bad("X.Y", false)].into(), ..Habits::default() }, Time(0));
        assert!(habits.is_tainted("X.Y", Time(1)) && !habits.is_tainted("X.", Time(1)));
        assert!(habits.is_tainted("A.", Time(1)) && habits.is_tainted("A.B.C", Time(1)));
        assert!(!habits.is_tainted("A.B.D", Time(1)) && !habits.is_tainted("A.", Time(0) + BAD_PATH_MEMORY));
    }

    fn troubled(devices: impl IntoIterator<Item = (u32, u16)>, is_serious: bool) -> Habits {
        let mut habits = Habits::default();
        for (device, size) in devices {
            habits.note(
                DeviceNumber(device),
                Trouble { at: Time(0), is_serious, needs_walk: true, batch_size: Some(size) },
            );
        }
        habits
    }

    /// The batch sizes of device 1 and of one that has had no trouble.
    fn sizes(habits: &Habits, later: Duration) -> [Option<u16>; 2] {
        [1, 999].map(|device| habits.batch_size(DeviceNumber(device), Time(0) + later))
    }

    #[test]
    fn one_device_speaks_for_its_model_only_briefly_and_only_if_its_trouble_is_serious() {
        let (slight, serious) = (troubled([(1, 16), (1, 8)], false), troubled([(1, 8)], true));
        assert_eq!((sizes(&slight, Duration::ZERO), sizes(&slight, TROUBLE_MEMORY)), ([Some(8), None], [None; 2]));
        assert_eq!((sizes(&serious, Duration::ZERO), sizes(&serious, ALARM)), ([Some(8); 2], [Some(8), None]));
    }

    #[test]
    fn what_two_devices_need_holds_for_their_model_until_it_is_forgotten_or_outweighed() {
        let mut habits = troubled([(1, 8), (2, 32)], true);
        assert_eq!(
            (sizes(&habits, TROUBLE_MEMORY), sizes(&habits, SERIOUS_TROUBLE_MEMORY)),
            ([Some(8), Some(32)], [None; 2])
        );
        habits.learn(Habits { has_given_full_batch: true, ..Habits::default() }, Time(0));
        assert_eq!(sizes(&habits, Duration::ZERO), [Some(8), None]);
        assert!(habits.needs_walk(DeviceNumber(999), Time(0)));
    }

    #[test]
    fn slight_troubles_do_not_crowd_out_a_serious_one() {
        let mut habits = troubled([(1, 8)], true);
        for device in 2..100 {
            habits.learn(troubled([(device, 32)], false), Time(0));
        }
        assert_eq!((habits.troubles.len(), sizes(&habits, ALARM)[0]), (MAX_TROUBLES, Some(8)));
    }
}
