//! What a model's devices have shown that they cannot cope with, so that the next one is spared it.

use crate::{Time, path};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};

const BAD_PATH_MEMORY: Duration = Duration::from_secs(24 * 3600);
const MAX_BAD_PATHS: usize = 64;

/// How to read from the devices of one model and firmware.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Habits {
    /// Whether they can list or read a whole tree at once. One that did outweighs any that did not, which may just
    /// have lost its line.
    pub reads_whole_tree: Option<bool>,
    /// The most names to put in one GetParameterValues, if more proved too many.
    pub batch_size: Option<u16>,
    /// Parameters that made a read fail.
    pub bad_paths: BTreeMap<String, BadPath>,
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
        self.reads_whole_tree = self.reads_whole_tree.max(lessons.reads_whole_tree);
        self.batch_size = self.batch_size.into_iter().chain(lessons.batch_size).min();
        self.bad_paths.retain(|_, bad| now.since(bad.at) < BAD_PATH_MEMORY);
        let room = MAX_BAD_PATHS.saturating_sub(self.bad_paths.len());
        self.bad_paths.extend(lessons.bad_paths.into_iter().take(room));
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

    #[test]
    fn one_lost_line_does_not_condemn_a_model() {
        let mut habits = Habits { reads_whole_tree: Some(true), ..Habits::default() };
        habits.learn(Habits { reads_whole_tree: Some(false), ..Habits::default() }, Time(0));
        assert_eq!(habits.reads_whole_tree, Some(true));
    }
}
