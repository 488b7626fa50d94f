//! One comparison: what it looks at in a device, and the test that it applies there.

use crate::Subject;
use crate::error::{Mistake, quote};
use crate::field::{Field, TextField, TimeField};
use crate::glob::{Case, Glob};
use crate::read;
use crate::scanner::{Literal, Operator};
use crate::value_test::{AddressTest, TimeTest, ValueTest};

#[derive(Clone, Copy)]
pub(crate) enum Left<'a> {
    Field(Field),
    Parameter { index: usize, path: &'a str },
}

/// A test of `None` asks only that there is a value.
#[derive(Clone, Debug)]
pub(crate) enum Condition {
    Text(TextField, ValueTest),
    Time(TimeField, Option<TimeTest>),
    /// A pattern over the twelve hexadecimal digits, and whether it must match.
    Mac(Glob, bool),
    Address(Option<AddressTest>),
    Tag(Glob),
    Parameter(usize, ValueTest),
}

impl Condition {
    pub(crate) fn new(left: Left<'_>, operator: Operator, literal: &Literal) -> Result<Self, Mistake> {
        let presence = operator == Operator::Has && literal.pieces == ["", ""];
        let text = literal.text();
        let mistake = |problem: &str, remedy: &str| Mistake::new(literal.offset, problem, remedy);
        let field = match left {
            Left::Field(field) => field,
            Left::Parameter { index, path } => {
                return Ok(Self::Parameter(index, ValueTest::for_parameter(path, operator, literal)?));
            }
        };
        Ok(match field {
            // A field that a device leaves empty, such as its product class, is not present.
            Field::Text(field) if presence => {
                Self::Text(field, ValueTest::Pattern(Glob::new(vec![String::new()], Case::Exact), false))
            }
            Field::Text(field @ (TextField::HardwareVersion | TextField::SoftwareVersion)) => {
                Self::Text(field, ValueTest::version(operator, literal)?)
            }
            Field::Text(TextField::Oui) => Self::Text(TextField::Oui, ValueTest::text(operator, literal, Case::Any)?),
            Field::Text(field) => Self::Text(field, ValueTest::text(operator, literal, Case::Exact)?),
            Field::Time(field) if presence => Self::Time(field, None),
            Field::Time(field) => {
                let remedy = "write a date (2026-03-01), a time (2026-03-01T12:00:00Z) or a time ago (-90s, -1h, -7d)";
                let test = TimeTest::new(operator, &text);
                if !operator.orders() && read::offset(&text).is_some() {
                    return Err(mistake("that is a single instant", "use `>` for since then, or `<` for before"));
                }
                Self::Time(
                    field,
                    Some(test.ok_or_else(|| mistake(&format!("{} is not a time", quote(&text)), remedy))?),
                )
            }
            Field::Mac | Field::Address if operator.orders() => {
                return Err(mistake("addresses have no order", "use `=` with a prefix: 00:1A:2B:* or 10.0.0.0/8"));
            }
            Field::Mac => {
                let remedy = "write all of it, as in 00:1A:2B:3C:4D:5E, or a part with `*`, as in 00:1A:2B:*";
                let pattern = mac_pattern(operator, literal);
                let pattern = pattern.ok_or_else(|| mistake(&format!("{} is not a MAC address", quote(&text)), remedy));
                Self::Mac(pattern?, operator != Operator::NotEqual)
            }
            Field::Address if presence => Self::Address(None),
            Field::Address => {
                let remedy = "write an address, as in 192.0.2.7, or a network, as in 192.0.2.0/24";
                let test = AddressTest::new(operator, &text);
                let test = test.ok_or_else(|| mistake(&format!("{} is not an IP address", quote(&text)), remedy));
                Self::Address(Some(test?))
            }
            Field::Tags if matches!(operator, Operator::Has | Operator::Equal) => {
                Self::Tag(Glob::new(literal.pieces.clone(), Case::Exact))
            }
            Field::Tags => return Err(mistake("a device either has a tag or not", "write tags:NAME or NOT tags:NAME")),
        })
    }

    pub(crate) fn holds(&self, subject: &impl Subject, now: u64) -> bool {
        match self {
            Self::Text(field, test) => subject.text(*field).is_some_and(|value| test.passes(value, now)),
            Self::Time(field, test) => {
                subject.time(*field).is_some_and(|time| test.as_ref().is_none_or(|test| test.passes(time.into(), now)))
            }
            Self::Mac(pattern, wanted) => subject.mac().is_some_and(|mac| pattern.matches(&digits(mac)) == *wanted),
            Self::Address(test) => {
                subject.address().is_some_and(|address| test.as_ref().is_none_or(|test| test.passes(address)))
            }
            Self::Tag(pattern) => subject.any_tag(|tag| pattern.matches(tag.as_bytes())),
            Self::Parameter(path, test) => subject.any_value(*path, |value| test.passes(value, now)),
        }
    }
}

fn digits(mac: [u8; 6]) -> [u8; 12] {
    std::array::from_fn(|index| b"0123456789abcdef"[usize::from((mac[index / 2] >> (4 - index % 2 * 4)) & 15)])
}

fn mac_pattern(operator: Operator, literal: &Literal) -> Option<Glob> {
    if let Some(mac) = read::mac(&literal.text()) {
        return Some(Glob::new(vec![digits(mac).map(char::from).iter().collect()], Case::Exact));
    }
    let pieces: Vec<_> =
        literal.pieces.iter().map(|piece| piece.replace(read::MAC_SEPARATORS, "").to_ascii_lowercase()).collect();
    let all = pieces.concat();
    if all.len() > 12 || !all.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    if operator == Operator::Has && !literal.has_wildcard() {
        return Some(Glob::anywhere(pieces, Case::Exact));
    }
    literal.has_wildcard().then(|| Glob::new(pieces, Case::Exact))
}
