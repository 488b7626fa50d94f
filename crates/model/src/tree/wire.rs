//! The bytes of a packed tree.
//!
//! A packed tree is a program that copies entries from its shape. Each instruction is a varint whose low three bits
//! are the operation and whose other bits are its argument.

use super::{Corrupt, Node};
use crate::{Mac, Time, Value, ValueType};

/// Copies so many entries as they are.
pub(super) const KEEP: u64 = 0;
/// Copies so many entries as they are, and one more with the value that follows.
pub(super) const KEEP_THEN_VALUE: u64 = 1;
/// Copies one entry's name, with the flags in the argument and the value that follows.
pub(super) const RESTATE: u64 = 2;
/// Moves through the shape by a signed distance.
pub(super) const SEEK: u64 = 3;
/// So many instance numbers follow, to use in place of the shape's; none goes back to those.
pub(super) const RENUMBER: u64 = 4;
/// Changes the time at which the next values were read by a signed number of milliseconds.
pub(super) const TIME: u64 = 5;
/// A name that the shape lacks: so many bytes of the previous such name, the rest of it, flags and a value.
pub(super) const LITERAL: u64 = 6;

// A value is a varint whose low two bits say what the others are.
const NUMBER: u64 = 0;
const TEXT: u64 = 1;
const SEALED: u64 = 2;
const UNREAD: u64 = 3;
const USUAL: u64 = 3 | 1 << 2;
const UPPER_CASE_MAC: u64 = 3 | 2 << 2;
const LOWER_CASE_MAC: u64 = 3 | 3 << 2;

/// The longest number that fits beside its tag.
const MAX_DIGITS: usize = 18;

pub(super) fn flags(node: &Node) -> u8 {
    let writable = node.writable.map_or(0, |writable| 1 + u8::from(writable));
    ValueType::code(node.kind) << 3 | writable << 1 | u8::from(node.informed)
}

pub(super) fn kind(flags: u8) -> Option<ValueType> {
    ValueType::from_code(flags >> 3)
}

pub(super) fn node(flags: u8, value: Option<Value>, at: Time) -> Node {
    Node {
        writable: (flags >> 1 & 3).checked_sub(1).map(|writable| writable == 1),
        kind: kind(flags),
        reading: value.map(|value| (value, at)),
        informed: flags & 1 == 1,
    }
}

pub(super) fn zigzag(from: u64, to: u64) -> u64 {
    if to >= from { (to - from) << 1 } else { (from - to) << 1 | 1 }
}

pub(super) fn unzigzag(from: u64, distance: u64) -> u64 {
    if distance & 1 == 0 { from.wrapping_add(distance >> 1) } else { from.wrapping_sub(distance >> 1) }
}

#[derive(Default)]
pub(super) struct Writer(pub(super) Vec<u8>);

impl Writer {
    pub(super) fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    pub(super) fn instruction(&mut self, operation: u64, argument: u64) {
        self.varint(argument << 3 | operation);
    }

    fn tagged(&mut self, tag: u64, bytes: &[u8]) {
        self.varint(tag);
        self.0.extend_from_slice(bytes);
    }

    pub(super) fn value(&mut self, value: Option<&Value>, usual: Option<&Value>) {
        match value {
            None => self.varint(UNREAD),
            Some(_) if value == usual => self.varint(USUAL),
            Some(Value::Sealed(sealed)) => self.tagged((sealed.len() as u64) << 2 | SEALED, sealed),
            Some(Value::Text(text)) => match (as_number(text), as_mac(text)) {
                (Some(number), _) => self.varint(number << 2 | NUMBER),
                (_, Some((tag, mac))) => self.tagged(tag, &mac.0),
                _ => self.tagged((text.len() as u64) << 2 | TEXT, text.as_bytes()),
            },
        }
    }
}

/// Only text that prints back the same is stored as a number or a MAC.
fn as_number(text: &str) -> Option<u64> {
    let is_plain = text == "0" || text.starts_with(|first| matches!(first, '1'..='9'));
    if is_plain && text.len() <= MAX_DIGITS { text.parse().ok() } else { None }
}

fn as_mac(text: &str) -> Option<(u64, Mac)> {
    let mac: Mac = Some(text).filter(|text| text.len() == 17)?.parse().ok()?;
    let upper = mac.to_string();
    if text == upper {
        return Some((UPPER_CASE_MAC, mac));
    }
    (text == upper.to_ascii_lowercase()).then_some((LOWER_CASE_MAC, mac))
}

/// A value, still in its bytes.
#[derive(Clone, Copy)]
pub(super) enum RawValue<'a> {
    Unread,
    Usual,
    Number(u64),
    Text(&'a [u8]),
    Sealed(&'a [u8]),
    Mac { mac: Mac, lower_case: bool },
}

impl RawValue<'_> {
    pub(super) fn open(self, usual: Option<&Value>) -> Option<Value> {
        let mut text = String::new();
        match self {
            Self::Unread => return None,
            Self::Usual => return usual.cloned(),
            Self::Sealed(sealed) => return Some(Value::Sealed(sealed.to_vec())),
            Self::Text(bytes) => text.push_str(&String::from_utf8_lossy(bytes)),
            Self::Number(number) => text = number.to_string(),
            Self::Mac { mac, lower_case: false } => text = mac.to_string(),
            Self::Mac { mac, lower_case: true } => text = mac.to_string().to_ascii_lowercase(),
        }
        Some(Value::Text(text))
    }
}

pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub(super) fn varint(&mut self) -> Result<u64, Corrupt> {
        let mut number = 0;
        for (index, byte) in self.0.iter().take(10).enumerate() {
            number |= u64::from(byte & 0x7F) << (7 * index);
            if byte & 0x80 == 0 {
                self.0 = &self.0[index + 1..];
                return Ok(number);
            }
        }
        Err(Corrupt)
    }

    #[inline]
    pub(super) fn bytes(&mut self, length: u64) -> Result<&'a [u8], Corrupt> {
        self.0.split_off(..usize::try_from(length).or(Err(Corrupt))?).ok_or(Corrupt)
    }

    #[inline]
    pub(super) fn value(&mut self) -> Result<RawValue<'a>, Corrupt> {
        let tag = self.varint()?;
        Ok(match (tag & 3, tag) {
            (NUMBER, _) => RawValue::Number(tag >> 2),
            (TEXT, _) => RawValue::Text(self.bytes(tag >> 2)?),
            (SEALED, _) => RawValue::Sealed(self.bytes(tag >> 2)?),
            (_, UNREAD) => RawValue::Unread,
            (_, USUAL) => RawValue::Usual,
            (_, UPPER_CASE_MAC | LOWER_CASE_MAC) => {
                let mac = Mac(self.bytes(6)?.try_into().or(Err(Corrupt))?);
                RawValue::Mac { mac, lower_case: tag == LOWER_CASE_MAC }
            }
            _ => return Err(Corrupt),
        })
    }
}
