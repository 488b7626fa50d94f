//! Writes a tree as its differences from a shape.

use super::wire::{self, Writer};
use super::{Node, Shape, Tree};
use crate::{Time, path::Pattern};

/// The packed bytes of `tree`, and how many of its names the shape lacks.
pub fn pack(tree: &Tree, shape: &Shape) -> (Vec<u8>, usize) {
    let mut packer = Packer::default();
    let mut strangers = 0;
    for (path, node) in &tree.0 {
        if let Some((_, at)) = node.reading {
            packer.set_time(at);
        }
        match shape.locate(path, packer.cursor) {
            Some(position) => packer.copy(shape, position, path, node),
            None => {
                strangers += 1;
                packer.literal(path, node);
            }
        }
    }
    packer.end_run();
    (packer.out.0, strangers)
}

/// Mirrors the state that the unpacker will have.
#[derive(Default)]
struct Packer<'a> {
    out: Writer,
    cursor: usize,
    /// Entries to copy as they are, not yet written.
    run: u64,
    instances: Vec<u32>,
    time: Time,
    last_literal: &'a str,
}

impl<'a> Packer<'a> {
    fn end_run(&mut self) {
        if self.run > 0 {
            self.out.instruction(wire::KEEP, std::mem::take(&mut self.run));
        }
    }

    fn instruction(&mut self, operation: u64, argument: u64) {
        self.end_run();
        self.out.instruction(operation, argument);
    }

    fn set_time(&mut self, at: Time) {
        if at != self.time {
            self.instruction(wire::TIME, wire::zigzag(self.time.0, at.0));
            self.time = at;
        }
    }

    fn copy(&mut self, shape: &Shape, position: usize, path: &str, node: &Node) {
        let example = &shape.entries[position];
        if position != self.cursor {
            self.instruction(wire::SEEK, wire::zigzag(self.cursor as u64, position as u64));
        }
        self.cursor = position + 1;
        let instances = if example.path == path { Vec::new() } else { Pattern::of(path).instances };
        if instances != self.instances {
            self.instruction(wire::RENUMBER, instances.len() as u64);
            instances.iter().for_each(|number| self.out.varint((*number).into()));
            self.instances = instances;
        }
        let flags = wire::flags(node);
        if flags != example.flags {
            self.instruction(wire::RESTATE, flags.into());
        } else if node.value() != example.value.as_ref() {
            self.out.instruction(wire::KEEP_THEN_VALUE, std::mem::take(&mut self.run));
        } else {
            self.run += 1;
            return;
        }
        self.out.value(node.value(), example.value.as_ref());
    }

    fn literal(&mut self, path: &'a str, node: &Node) {
        let shared = path.bytes().zip(self.last_literal.bytes()).take_while(|(new, old)| new == old).count();
        self.instruction(wire::LITERAL, shared as u64);
        self.out.varint((path.len() - shared) as u64);
        self.out.0.extend_from_slice(&path.as_bytes()[shared..]);
        self.out.varint(wire::flags(node).into());
        self.out.value(node.value(), None);
        self.last_literal = path;
    }
}
