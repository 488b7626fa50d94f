//! Reads a packed tree: all of it, or the values of one name without building the rest.

use super::shape::Entry;
use super::wire::{self, RawValue, Reader};
use super::{Shape, Tree};
use crate::path::{self, Pattern, Wildcard};
use crate::{Time, Value, ValueType};
use std::ops::Range;

/// Bytes that are no packed tree of the given shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a stored parameter tree is damaged")]
pub struct Corrupt;

impl From<Corrupt> for acsd_machine::StorageError {
    fn from(corrupt: Corrupt) -> Self {
        Self(corrupt.to_string())
    }
}

/// The tree that was packed against `shape`.
pub fn unpack(bytes: &[u8], shape: &Shape) -> Result<Tree, Corrupt> {
    let mut nodes = Vec::new();
    walk(bytes, shape, |piece, scope| {
        let mut copy = |entry: &Entry, flags, value| {
            let path = match scope.instances.as_slice() {
                [] => entry.path.clone(),
                instances => path::fill(&entry.pattern.name, instances),
            };
            nodes.push((path, wire::node(flags, value, scope.time)));
        };
        match piece {
            Piece::Kept(run) => {
                shape.entries[run].iter().for_each(|usual| copy(usual, usual.flags, usual.value.clone()))
            }
            Piece::Changed { position, flags, value } => {
                let entry = &shape.entries[position];
                copy(entry, flags.unwrap_or(entry.flags), value.open(entry.value.as_ref()));
            }
            Piece::Literal { flags, value } => {
                let path = String::from_utf8_lossy(&scope.literal).into_owned();
                nodes.push((path, wire::node(flags, value.open(None), scope.time)));
            }
        }
    })?;
    Ok(Tree(nodes.into_iter().collect()))
}

/// One parameter that [`select`] found.
pub struct Selected<'a> {
    /// Its instance numbers. Where both of a device's layers have these, the recent one's value counts.
    pub instances: &'a [u32],
    /// `None` if it has not been read.
    pub value: Option<&'a Value>,
    /// As the device reported it.
    pub kind: Option<ValueType>,
}

/// Visits the parameters that match `wanted`. `positions` is `shape.positions(wanted.name())`, looked up once for all
/// the devices of a shape.
pub fn select(
    bytes: &[u8],
    shape: &Shape,
    wanted: &Wildcard,
    positions: &[u32],
    mut visit: impl FnMut(Selected<'_>),
) -> Result<(), Corrupt> {
    let span =
        positions.first().map_or(0, |first| *first as usize)..positions.last().map_or(0, |last| *last as usize + 1);
    let leaf = path::leaf(wanted.name());
    let mut offer = |instances: &[u32], flags: u8, value: Option<&Value>| {
        if wanted.admits(instances) {
            visit(Selected { instances, value, kind: wire::kind(flags) });
        }
    };
    walk(bytes, shape, |piece, scope| match piece {
        Piece::Kept(run) if run.start < span.end && span.start < run.end => {
            let from_start = &positions[positions.partition_point(|position| (*position as usize) < run.start)..];
            for position in from_start.iter().take_while(|position| (**position as usize) < run.end) {
                let entry = &shape.entries[*position as usize];
                offer(scope.instances_of(entry), entry.flags, entry.value.as_ref());
            }
        }
        Piece::Changed { position, flags, value }
            if span.contains(&position) && positions.binary_search(&(position as u32)).is_ok() =>
        {
            let entry = &shape.entries[position];
            offer(scope.instances_of(entry), flags.unwrap_or(entry.flags), value.open(entry.value.as_ref()).as_ref());
        }
        // A name that the shape has is never a literal.
        Piece::Literal { flags, value } if positions.is_empty() => {
            let own = scope.literal.strip_suffix(b".").unwrap_or(&scope.literal);
            if leaf == "*" || own.ends_with(leaf.as_bytes()) {
                let pattern = Pattern::of(&String::from_utf8_lossy(&scope.literal));
                if pattern.name == wanted.name() {
                    offer(&pattern.instances, flags, value.open(None).as_ref());
                }
            }
        }
        _ => {}
    })
}

/// Entries of the tree. Positions are within the shape.
enum Piece<'a> {
    Kept(Range<usize>),
    Changed { position: usize, flags: Option<u8>, value: RawValue<'a> },
    Literal { flags: u8, value: RawValue<'a> },
}

/// What earlier instructions have set for the current piece.
#[derive(Default)]
struct Scope {
    instances: Vec<u32>,
    time: Time,
    literal: Vec<u8>,
}

impl Scope {
    fn instances_of<'a>(&'a self, entry: &'a Entry) -> &'a [u32] {
        if self.instances.is_empty() { &entry.pattern.instances } else { &self.instances }
    }
}

#[inline]
fn walk<'a>(bytes: &'a [u8], shape: &Shape, mut visit: impl FnMut(Piece<'a>, &Scope)) -> Result<(), Corrupt> {
    let (mut reader, mut scope, mut cursor) = (Reader(bytes), Scope::default(), 0_u64);
    let take = |cursor: &mut u64, count: u64| {
        let start = *cursor;
        *cursor = start.checked_add(count).filter(|end| *end <= shape.entries.len() as u64).ok_or(Corrupt)?;
        Ok(start as usize..*cursor as usize)
    };
    while !reader.0.is_empty() {
        let instruction = reader.varint()?;
        let argument = instruction >> 3;
        match instruction & 7 {
            wire::KEEP => visit(Piece::Kept(take(&mut cursor, argument)?), &scope),
            wire::KEEP_THEN_VALUE => {
                let run = take(&mut cursor, argument + 1)?;
                let position = run.end - 1;
                visit(Piece::Kept(run.start..position), &scope);
                visit(Piece::Changed { position, flags: None, value: reader.value()? }, &scope);
            }
            wire::RESTATE => {
                let position = take(&mut cursor, 1)?.start;
                visit(Piece::Changed { position, flags: Some(argument as u8), value: reader.value()? }, &scope);
            }
            wire::SEEK => cursor = wire::unzigzag(cursor, argument),
            wire::RENUMBER => {
                scope.instances.clear();
                for _ in 0..argument {
                    scope.instances.push(reader.varint()? as u32);
                }
            }
            wire::TIME => scope.time = Time(wire::unzigzag(scope.time.0, argument)),
            wire::LITERAL => {
                scope.literal.truncate(argument as usize);
                let rest = reader.varint()?;
                scope.literal.extend_from_slice(reader.bytes(rest)?);
                visit(Piece::Literal { flags: reader.varint()? as u8, value: reader.value()? }, &scope);
            }
            _ => return Err(Corrupt),
        }
    }
    Ok(())
}
