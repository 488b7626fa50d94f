//! A device's stored tree: a large layer that discovery writes, under a small one that every other change does.

use super::{Corrupt, Findings, Shape, Tree, pack, select, unpack};
use crate::{Value, ValueType, path::Wildcard};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Past this size the recent layer is folded into the other.
const MAX_RECENT: usize = 256;

/// One layer, with the shape that it was packed against.
#[derive(Clone, Debug, Default)]
pub struct Packed {
    /// Its shape.
    pub shape: Arc<Shape>,
    /// Its differences from that.
    pub bytes: Vec<u8>,
}

impl Packed {
    /// The layer as a tree.
    pub fn unpack(&self) -> Result<Tree, Corrupt> {
        unpack(&self.bytes, &self.shape)
    }

    fn parameter(&self, path: &Wildcard) -> Result<Option<Parameter>, Corrupt> {
        let mut parameter = None;
        select(&self.bytes, &self.shape, path, self.shape.positions(path.name()), |found| {
            parameter = Some(Parameter { kind: found.kind, value: found.value.cloned() });
        })?;
        Ok(parameter)
    }
}

/// Both layers of one device.
#[derive(Clone, Debug, Default)]
pub struct Layers {
    /// The tree as of its last change of structure.
    pub base: Packed,
    /// The latest Inform's parameters, and values read or written since. It overrides the base.
    pub recent: Packed,
}

/// One parameter of a stored tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// As the device reported it.
    pub kind: Option<ValueType>,
    /// `None` if it has not been read.
    pub value: Option<Value>,
}

/// New contents for a device's layers.
#[derive(Debug)]
pub struct Rewrite {
    /// The model's next shape, if the layers are packed against that and not the current one.
    pub new_shape: Option<Shape>,
    /// `None` leaves the base as it is.
    pub base: Option<Vec<u8>>,
    /// The recent layer.
    pub recent: Vec<u8>,
    /// [`inform_digest`] of the recent layer.
    pub inform_digest: u64,
    /// How many parameters and objects the largest rewritten layer has.
    pub node_count: usize,
}

impl Layers {
    /// Looks up one parameter, at a small part of the cost of [`Self::tree`].
    pub fn parameter(&self, path: &str) -> Result<Option<Parameter>, Corrupt> {
        let path = Wildcard::new(path);
        self.recent.parameter(&path)?.map_or_else(|| self.base.parameter(&path), |recent| Ok(Some(recent)))
    }

    /// The device's tree, with every object listed.
    pub fn tree(&self) -> Result<Tree, Corrupt> {
        let mut tree = self.base.unpack()?;
        tree.merge(self.recent.unpack()?);
        tree.complete();
        Ok(tree)
    }
}

impl Rewrite {
    /// The layers once `findings` are added to `base` and the unpacked `recent` layer, packed against `shape` or, if it
    /// `may_grow`, a successor.
    pub fn plan(
        base: &Packed,
        mut recent: Tree,
        findings: Findings,
        shape: &Shape,
        may_grow: bool,
    ) -> Result<Self, Corrupt> {
        let is_whole = findings.is_whole;
        let base = if findings.listings.is_empty() && recent.len() + findings.tree.len() <= MAX_RECENT {
            recent.merge(findings.tree);
            None
        } else {
            let mut tree = base.unpack()?;
            tree.merge(recent);
            findings.apply_to(&mut tree);
            recent = Tree::default();
            tree.retain(|path, node| {
                if node.informed {
                    recent.update(path.to_owned(), node.clone());
                }
                node.informed = false;
                true
            });
            Some(tree)
        };
        let largest = base.as_ref().unwrap_or(&recent);
        let node_count = largest.len();
        let (mut bytes, strangers) = pack(largest, shape);
        let new_shape = if may_grow { shape.grown(largest, strangers, is_whole) } else { None };
        if let Some(shape) = &new_shape {
            bytes = pack(largest, shape).0;
        }
        let informed = recent.under("").filter(|(_, node)| node.informed);
        let inform_digest = inform_digest(informed.filter_map(|(path, node)| Some((path, node.value()?))));
        let (base, recent) = match base {
            Some(_) => (Some(bytes), pack(&recent, new_shape.as_ref().unwrap_or(shape)).0),
            None => (None, bytes),
        };
        Ok(Self { new_shape, base, recent, inform_digest, node_count })
    }
}

/// A hash of an Inform's parameters, in any order. It lets a routine Inform be recognised without reading a tree.
pub fn inform_digest<'a>(parameters: impl Iterator<Item = (&'a str, &'a Value)>) -> u64 {
    parameters.fold(0, |digest, (path, value)| {
        let bytes = match value {
            Value::Text(text) => text.as_bytes(),
            Value::Sealed(sealed) => sealed,
        };
        digest.wrapping_add(xxh3_64_with_seed(bytes, xxh3_64_with_seed(path.as_bytes(), 0)))
    })
}
