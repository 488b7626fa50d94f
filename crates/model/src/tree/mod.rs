//! A device's parameter tree, and its stored form.
//!
//! A [`Tree`] is plain and is used for one device at a time. At rest it is [`pack`]ed as its differences from the
//! [`Shape`] of its model, which is stored once. Each device has two packed [`Layers`], so that what changes often is
//! rewritten without the rest.

mod findings;
mod layers;
mod pack;
mod shape;
#[cfg(test)]
pub(crate) mod tests;
mod unpack;
mod wire;

use crate::{Time, Value, ValueType, path};
pub use findings::{Findings, Listing};
pub use layers::{Layers, Packed, Parameter, Rewrite, inform_digest};
pub use pack::pack;
pub use shape::{Shape, ShapeId};
use std::collections::{BTreeMap, btree_map};
use std::ops::Bound;
pub use unpack::{Corrupt, Selected, select, unpack};

/// The most parameters and objects that one device may have. The largest real trees have a fifth of this.
pub const MAX_NODES: usize = 100_000;

/// Parameters and objects by path, in byte order. Every path passes [`path::check`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree(BTreeMap<String, Node>);

/// What is known of one parameter or object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// As the device claims; only a hint.
    pub writable: Option<bool>,
    /// As the device reported it.
    pub kind: Option<ValueType>,
    /// The value and when it was last read or written; `None` for an object, or until it is read.
    pub reading: Option<(Value, Time)>,
    /// It came with the latest Inform. An Inform that repeats it is not stored, so it is as fresh as the last contact.
    pub informed: bool,
}

impl Node {
    /// A parameter as it was at `at`.
    pub fn read(kind: Option<ValueType>, value: Value, at: Time) -> Self {
        Self { kind, reading: Some((value, at)), ..Self::default() }
    }

    /// The value, if it has been read.
    pub fn value(&self) -> Option<&Value> {
        self.reading.as_ref().map(|(value, _)| value)
    }

    /// When the device last confirmed the value.
    pub fn read_at(&self, last_contact: Time) -> Option<Time> {
        self.reading.as_ref().map(|(_, at)| if self.informed { last_contact.max(*at) } else { *at })
    }

    fn update(&mut self, newer: Self) {
        self.writable = newer.writable.or(self.writable);
        self.kind = newer.kind.or(self.kind);
        self.reading = newer.reading.or(self.reading.take());
        self.informed |= newer.informed;
    }

    fn fall_back_on(&mut self, older: Self) {
        let newer = std::mem::replace(self, older);
        self.update(newer);
    }
}

impl Tree {
    /// How many parameters and objects it has.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What is at `path`.
    pub fn get(&self, path: &str) -> Option<&Node> {
        self.0.get(path)
    }

    /// The value at `path`, if it has been read and is no secret.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.value()?.text()
    }

    /// Everything whose path starts with `prefix`.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Node)> {
        let from = self.0.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.map(|(path, node)| (path.as_str(), node)).take_while(move |(path, _)| path.starts_with(prefix))
    }

    /// The paths right under an object, whether or not the objects among them are listed themselves.
    pub fn children<'a>(&'a self, object: &'a str) -> Vec<&'a str> {
        let below = self.under(object).filter(|(path, _)| *path != object);
        let mut children: Vec<_> = below.map(|(path, _)| path::child_towards(object, path)).collect();
        children.dedup();
        children
    }

    /// Adds what `node` knows to what is known of `path`. A name that is no path is skipped.
    pub fn update(&mut self, path: String, node: Node) {
        if let Some((path, node)) = cleaned(path, node) {
            self.join(path, node, Node::update);
        }
    }

    /// Adds all that `newer` knows.
    pub fn merge(&mut self, mut newer: Self) {
        if newer.len() <= self.len() {
            newer.0.into_iter().for_each(|(path, node)| self.join(path, node, Node::update));
        } else {
            // Moving the smaller tree is cheaper.
            std::mem::swap(self, &mut newer);
            newer.0.into_iter().for_each(|(path, older)| self.join(path, older, Node::fall_back_on));
        }
    }

    fn join(&mut self, path: String, node: Node, combine: fn(&mut Node, Node)) {
        match self.0.entry(path) {
            btree_map::Entry::Occupied(known) => combine(known.into_mut(), node),
            btree_map::Entry::Vacant(place) => drop(place.insert(node)),
        }
    }

    /// Adds the objects that are implied by what lies under them. A name with children is an object, even if it was
    /// listed without its dot.
    pub fn complete(&mut self) {
        let mut implied = Vec::new();
        let mut previous = "";
        for path in self.0.keys() {
            // An object sorts right before its contents, so one that the previous path is not under is unlisted.
            let mut object = path::parent(path);
            while !previous.starts_with(object) {
                implied.push((object.to_owned(), None));
                object = path::parent(object);
            }
            if let Some(undotted) = path.strip_suffix('.').filter(|undotted| previous.starts_with(undotted)) {
                implied.extend(self.0.get(undotted).map(|node| (path.clone(), node.writable)));
            }
            previous = path;
        }
        for (object, writable) in implied {
            let undotted = self.0.remove(&object[..object.len() - 1]);
            let node = self.0.entry(object).or_default();
            node.writable = node.writable.or(writable).or(undotted.and_then(|undotted| undotted.writable));
        }
    }

    /// Keeps only what `keep` chooses, which may change it too.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &mut Node) -> bool) {
        self.0.retain(|path, node| keep(path, node));
    }

    /// The tree packed by itself, with no shape.
    pub fn to_bytes(&self) -> Vec<u8> {
        pack(self, &Shape::default()).0
    }

    /// Opens [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Corrupt> {
        unpack(bytes, &Shape::default())
    }
}

/// Gives what [`Tree::update`] would for each in turn, with far fewer comparisons of long paths.
impl FromIterator<(String, Node)> for Tree {
    fn from_iter<I: IntoIterator<Item = (String, Node)>>(nodes: I) -> Self {
        let mut nodes: Vec<_> = nodes.into_iter().filter_map(|(path, node)| cleaned(path, node)).collect();
        nodes.sort_by(|(left, _), (right, _)| left.cmp(right));
        nodes.dedup_by(|(later_path, later), (path, node)| {
            let is_repeat = later_path == path;
            if is_repeat {
                node.update(std::mem::take(later));
            }
            is_repeat
        });
        Self(nodes.into_iter().collect())
    }
}

/// A row gets the dot that it lacks, and an object has no value.
fn cleaned(mut path: String, mut node: Node) -> Option<(String, Node)> {
    path::check(&path).ok()?;
    if node.reading.is_none() && !path::is_object(&path) && path::instance(path::leaf(&path)).is_some() {
        path.push('.');
    }
    if path::is_object(&path) {
        node = Node { writable: node.writable, ..Node::default() };
    }
    Some((path, node))
}
