//! What a session learnt of a tree, including what is no longer there.

use super::Tree;
use crate::path;

/// Names and values that a device gave, and where they are all that there is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// What it gave.
    pub tree: Tree,
    /// Paths for which it gave a full account.
    pub listings: Vec<(String, Listing)>,
    /// Whether this is the whole tree, names and values.
    pub is_whole: bool,
}

/// How full an account of a path was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// Every name at and under it. With nothing found there, the path is gone.
    Names,
    /// The names right under it.
    Children,
    /// Every value under it, which shows the rows of its tables but not its empty objects.
    Values,
}

impl Findings {
    /// Notes that `path` does not exist.
    pub fn gone(&mut self, path: String) {
        self.listings.push((path, Listing::Names));
    }

    /// Brings `stored` up to date.
    pub(super) fn apply_to(mut self, stored: &mut Tree) {
        self.tree.complete();
        for (listed, listing) in &self.listings {
            let is_gone = |path: &&str| {
                let witness = match listing {
                    Listing::Names => path,
                    Listing::Children => path::child_towards(listed, path),
                    Listing::Values => path::row(path),
                };
                let is_judged = witness.len() > listed.len() || *listing == Listing::Names;
                is_judged && path::covers(listed, path) && self.tree.get(witness).is_none()
            };
            let gone: Vec<_> = stored.under(listed).map(|(path, _)| path).filter(is_gone).map(String::from).collect();
            for path in gone {
                stored.0.remove(&path);
            }
        }
        stored.merge(self.tree);
        stored.complete();
    }
}
