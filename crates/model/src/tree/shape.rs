//! What the trees of one model have in common.

use super::{Corrupt, Node, Tree, wire};
use crate::{Time, Value, path, path::Pattern};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A shape stops growing here, so that one device that invents names cannot make all others of its model dearer.
const MAX_ENTRIES: usize = 30_000;
/// Longer values, such as logs, are never the same on two devices.
const MAX_USUAL_VALUE: usize = 512;

/// The number under which a shape is stored. Stored shapes never change; 0 is the empty shape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ShapeId(pub u32);

/// A model's names, types, writability and usual values, taken from the first of its devices to show them.
///
/// Its table rows are examples: a device's row of any number is packed against one of them. It holds no secret.
#[derive(Debug, Default)]
pub struct Shape {
    pub(super) entries: Vec<Entry>,
    /// The positions in `entries` of each name with `*` for its instance numbers.
    names: BTreeMap<String, Vec<u32>>,
    is_whole: bool,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) path: String,
    pub(super) pattern: Pattern,
    pub(super) flags: u8,
    pub(super) value: Option<Value>,
}

impl Entry {
    fn node(&self) -> Node {
        wire::node(self.flags, self.value.clone(), Time(0))
    }
}

impl Shape {
    fn new(tree: Tree, is_whole: bool) -> Self {
        let mut shape = Self { is_whole, ..Self::default() };
        for (position, (path, mut node)) in (0..).zip(tree.0) {
            let pattern = Pattern::of(&path);
            shape.names.entry(pattern.name.clone()).or_default().push(position);
            node.informed = false;
            let is_usual = |value: &Value| value.text().is_some_and(|text| text.len() <= MAX_USUAL_VALUE);
            let flags = wire::flags(&node);
            let value = node.reading.map(|(value, _)| value).filter(is_usual);
            shape.entries.push(Entry { path, pattern, flags, value });
        }
        shape
    }

    fn tree(&self) -> Tree {
        Tree(self.entries.iter().map(|entry| (entry.path.clone(), entry.node())).collect())
    }

    /// The shape that also covers `tree`, if that is worth storing. `strangers` of the tree's names are not in this
    /// one. Each is a good deal larger than the last, so a model's shapes together cost a bounded multiple of one.
    pub(super) fn grown(&self, tree: &Tree, strangers: usize, is_whole: bool) -> Option<Self> {
        let is_worthwhile = strangers >= (self.entries.len() / 8).max(4) || (is_whole && !self.is_whole);
        if !is_worthwhile || self.entries.len() + tree.len() > MAX_ENTRIES {
            return None;
        }
        let mut union = self.tree();
        union.merge(tree.clone());
        Some(Self::new(union, self.is_whole || is_whole))
    }

    /// Whether it comes from the discovery of a whole tree, and so knows every object of the model.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// Every name, with `*` for instance numbers.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }

    /// Where the examples of a name with `*` for its instance numbers are, for [`super::select`].
    pub fn positions(&self, name: &str) -> &[u32] {
        self.names.get(name).map_or(&[], Vec::as_slice)
    }

    /// The position of the best example for `path`, trying `expected` first.
    pub(super) fn locate(&self, path: &str, expected: usize) -> Option<usize> {
        if self.entries.get(expected).is_some_and(|entry| entry.path == path) {
            return Some(expected);
        }
        if let Ok(position) = self.entries.binary_search_by(|entry| entry.path.as_str().cmp(path)) {
            return Some(position);
        }
        let examples = self.positions(&Pattern::of(path).name);
        let next = examples.partition_point(|position| (*position as usize) < expected);
        examples.get(next).or(examples.first()).map(|position| *position as usize)
    }

    /// The type and writability that `path` has on this model, and no value.
    pub fn describe(&self, path: &str) -> Option<Node> {
        self.locate(path, 0).map(|position| wire::node(self.entries[position].flags, None, Time(0)))
    }

    /// Gives a tree of values under `object` what GetParameterNames would add: writability and empty objects.
    /// Changes nothing and returns false if the tree has a name that the shape cannot describe.
    pub fn describe_all(&self, tree: &mut Tree, object: &str) -> bool {
        let mut examples = Vec::new();
        for (path, _) in tree.under(object) {
            match self.locate(path, examples.last().map_or(0, |last| last + 1)) {
                Some(position) => examples.push(position),
                None => return false,
            }
        }
        let mut fixed_objects = Vec::new();
        let nodes = tree.0.range_mut(object.to_owned()..);
        for ((path, node), position) in nodes.zip(examples) {
            let example = &self.entries[position];
            node.writable = node.writable.or(wire::node(example.flags, None, Time(0)).writable);
            if path::is_object(path) {
                let own = |fixed: &Entry| ([path, &fixed.path[example.path.len()..]].concat(), fixed.node());
                fixed_objects.extend(self.fixed_objects_under(position).map(own));
            }
        }
        fixed_objects.retain(|(path, _)| tree.get(path).is_none());
        tree.merge(fixed_objects.into_iter().collect());
        true
    }

    /// The objects under the one at `position` that every device of the model has: all that are in no row below it.
    fn fixed_objects_under(&self, position: usize) -> impl Iterator<Item = &Entry> {
        let object = &self.entries[position];
        let below = self.entries[position + 1..].iter().take_while(|entry| entry.path.starts_with(&object.path));
        let rows_above = object.pattern.instances.len();
        below.filter(move |entry| path::is_object(&entry.path) && entry.pattern.instances.len() == rows_above)
    }

    /// The stored form.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&[u8::from(self.is_whole)], &self.tree().to_bytes()[..]].concat()
    }

    /// Opens [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Corrupt> {
        let (is_whole, tree) = bytes.split_first().ok_or(Corrupt)?;
        Ok(Self::new(Tree::from_bytes(tree)?, *is_whole == 1))
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        self.entries.iter().map(|entry| 200 + 3 * entry.path.len()).sum()
    }
}
