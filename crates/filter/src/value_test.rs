//! Typed tests on a value. The literal and the parameter's name decide the type, never the type that a device claims.

use crate::error::{Mistake, quote};
use crate::glob::{Case, Glob};
use crate::read::{self, Number};
use crate::scanner::{Literal, Operator};
use crate::version::Version;
use ipnet::IpNet;
use std::cmp::Ordering;
use std::net::IpAddr;

/// A test on a value in its text form. A `bool` says whether the value must match or must not.
#[derive(Clone, Debug)]
pub(crate) enum ValueTest {
    Pattern(Glob, bool),
    TextOrder(Operator, String),
    Boolean(bool),
    /// A boolean where the value is one, and otherwise a test on its text.
    BooleanOr(bool, Box<Self>),
    Number(Operator, Number),
    Time(TimeTest),
    Version(Operator, Version),
    Mac([u8; 6], bool),
    Address(AddressTest),
}

impl ValueTest {
    pub(crate) fn text(operator: Operator, literal: &Literal, case: Case) -> Result<Self, Mistake> {
        let pieces = literal.pieces.clone();
        Ok(match operator {
            Operator::Has => Self::Pattern(Glob::anywhere(pieces, Case::Any), true),
            Operator::Equal | Operator::NotEqual => Self::Pattern(Glob::new(pieces, case), operator == Operator::Equal),
            _ if !literal.quoted => {
                let problem =
                    format!("{} would be compared as text, in which 9 comes after 10", quote(&literal.text()));
                return Err(Mistake::new(literal.offset, problem, "put it in quotes if that is meant"));
            }
            // The one such field, the OUI, is stored in upper case.
            _ if matches!(case, Case::Any) => Self::TextOrder(operator, literal.text().to_ascii_uppercase()),
            _ => Self::TextOrder(operator, literal.text()),
        })
    }

    /// Equality stays that of text: firmware `1.02` is not firmware `1.2`.
    pub(crate) fn version(operator: Operator, literal: &Literal) -> Result<Self, Mistake> {
        if !operator.orders() {
            return Self::text(operator, literal, Case::Exact);
        }
        let text = literal.text();
        match Version::new(&text) {
            Some(version) if !literal.has_wildcard() => Ok(Self::Version(operator, version)),
            _ => Err(Mistake::new(
                literal.offset,
                format!("{} is not a version", quote(&text)),
                "write one with a number and no `*`, as in \"1.10.0\"",
            )),
        }
    }

    pub(crate) fn for_parameter(path: &str, operator: Operator, literal: &Literal) -> Result<Self, Mistake> {
        let as_text = || Self::text(operator, literal, Case::Exact);
        if literal.has_wildcard() || path.ends_with("SerialNumber") || path.ends_with("OUI") {
            return as_text();
        }
        if path.ends_with("Version") {
            return Self::version(operator, literal);
        }
        let text = literal.text();
        // Devices spell a boolean as they like, and our own writes store `1`.
        if let Ok(flag) = text.to_ascii_lowercase().parse::<bool>()
            && !operator.orders()
        {
            let wanted = flag == (operator != Operator::NotEqual);
            let may_be_text = literal.quoted || operator == Operator::Has;
            return Ok(if may_be_text { Self::BooleanOr(wanted, Box::new(as_text()?)) } else { Self::Boolean(wanted) });
        }
        let typed = match operator {
            Operator::Has => return as_text(),
            Operator::Equal | Operator::NotEqual => equality(path, operator, literal)?,
            _ => ordering(operator, literal)?,
        };
        typed.or_else(|| TimeTest::absolute(operator, &text).map(Self::Time)).map_or_else(as_text, Ok)
    }

    pub(crate) fn passes(&self, value: &str, now: u64) -> bool {
        match self {
            Self::Pattern(pattern, wanted) => pattern.matches(value.as_bytes()) == *wanted,
            Self::TextOrder(operator, text) => operator.accepts(value.cmp(text)),
            Self::Boolean(wanted) => read::boolean(value) == Some(*wanted),
            Self::BooleanOr(wanted, text) => {
                read::boolean(value).map_or_else(|| text.passes(value, now), |flag| flag == *wanted)
            }
            Self::Number(operator, literal) => {
                let number = Number::read(value).or_else(|| {
                    // `Enable = 1` is how many operators spell `Enable = true`.
                    let is_flag = !operator.orders() && matches!(literal, Number::Integer(0 | 1));
                    read::boolean(value).filter(|_| is_flag).map(|flag| Number::Integer(flag.into()))
                });
                number.is_some_and(|number| operator.accepts(number.compare(*literal)))
            }
            Self::Time(test) => read::time(value).is_some_and(|(time, _)| test.passes(time, now)),
            Self::Version(operator, literal) => literal.place(value).is_some_and(|order| operator.accepts(order)),
            Self::Mac(literal, wanted) => read::mac(value).is_some_and(|mac| (mac == *literal) == *wanted),
            Self::Address(test) => value.trim_ascii().parse().is_ok_and(|address| test.passes(address)),
        }
    }
}

/// For `<` and its kin, where nobody means the order of letters in a number, quoted or not.
fn ordering(operator: Operator, literal: &Literal) -> Result<Option<ValueTest>, Mistake> {
    let text = literal.text();
    if let Some(number) = Number::read(&text) {
        return Ok(Some(ValueTest::Number(operator, number)));
    }
    if let Some(test) = TimeTest::new(operator, &text) {
        return Ok(Some(ValueTest::Time(test)));
    }
    let dotted = text.split('.').take(2).filter(|part| part.parse::<u64>().is_ok()).count() == 2;
    if let Some(version) = Version::new(&text).filter(|_| dotted) {
        return Ok(Some(ValueTest::Version(operator, version)));
    }
    refuse_typographic_minus(literal)?;
    // What starts as a number or date does is a misspelt one, unless it is TR-106's unknown time or time since boot.
    let starts_as_figure = text.trim_start_matches([' ', '+', '-']).starts_with(|first: char| first.is_ascii_digit())
        && !matches!(text.as_bytes(), [b'0', _, _, _, b'-', ..]);
    if starts_as_figure || !literal.quoted {
        let problem = format!("{} is not a number, time or version", quote(&text));
        let or_text = if starts_as_figure { "" } else { ", or quote it to compare as text" };
        let remedy = format!("write a plain number (3600) or a time (2026-03-01, -1h){or_text}");
        return Err(Mistake::new(literal.offset, problem, remedy));
    }
    Ok(None)
}

/// Data sheets and word processors print negative numbers with these.
fn refuse_typographic_minus(literal: &Literal) -> Result<(), Mistake> {
    if literal.text().starts_with(|first| matches!(first, '\u{2010}'..='\u{2015}' | '\u{2212}')) {
        return Err(Mistake::new(literal.offset, "a typographic dash is no minus sign", "use a plain -"));
    }
    Ok(())
}

fn equality(path: &str, operator: Operator, literal: &Literal) -> Result<Option<ValueTest>, Mistake> {
    let (text, wanted) = (literal.text(), operator == Operator::Equal);
    let address = |test: Option<ValueTest>, example| {
        if test.is_some() || literal.quoted {
            return Ok(test);
        }
        let remedy = format!("write one like {example}, or quote it to compare as text");
        Err(Mistake::new(literal.offset, format!("{} is not an address", quote(&text)), remedy))
    };
    // Some names that end so are switches, such as `UseStaticIPAddress`.
    let is_address = |ending: &&str| path.ends_with(ending) && read::boolean(&text).is_none();
    if is_address(&"IPAddress") {
        return address(AddressTest::new(operator, &text).map(ValueTest::Address), "192.0.2.7 or 192.0.2.0/24");
    }
    if ["MACAddress", "PhysAddress", "BSSID"].iter().any(is_address) {
        return address(read::mac(&text).map(|mac| ValueTest::Mac(mac, wanted)), "00:1A:2B:3C:4D:5E");
    }
    // Leading zeros mark a code, not an amount.
    if literal.quoted || matches!(text.as_bytes(), [b'0', second, ..] if *second != b'.') {
        return Ok(None);
    }
    refuse_typographic_minus(literal)?;
    Ok(Number::read(&text).map(|number| ValueTest::Number(operator, number)))
}

#[derive(Clone, Debug)]
pub(crate) struct TimeTest {
    operator: Operator,
    millis: i128,
    from_now: bool,
    /// How long the time that `=` names lasts: a date is its whole day.
    width: i128,
}

impl TimeTest {
    pub(crate) fn new(operator: Operator, text: &str) -> Option<Self> {
        let relative = read::offset(text).map(|millis| Self { operator, millis, from_now: true, width: 1 });
        relative.or_else(|| Self::absolute(operator, text))
    }

    fn absolute(operator: Operator, text: &str) -> Option<Self> {
        read::time(text).map(|(millis, width)| Self { operator, millis, from_now: false, width })
    }

    pub(crate) fn passes(&self, time: i128, now: u64) -> bool {
        let after = time - self.millis - if self.from_now { now.into() } else { 0 };
        let within = !self.operator.orders() && (0..self.width).contains(&after);
        self.operator.accepts(if within { Ordering::Equal } else { after.cmp(&0) })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct AddressTest {
    network: IpNet,
    inside: bool,
}

impl AddressTest {
    pub(crate) fn new(operator: Operator, text: &str) -> Option<Self> {
        let single = text.parse::<IpAddr>().map(|address| address.to_canonical().into());
        let network = single.or_else(|_| text.parse::<IpNet>()).ok()?;
        Some(Self { network, inside: operator != Operator::NotEqual })
    }

    pub(crate) fn passes(&self, address: IpAddr) -> bool {
        self.network.contains(&address.to_canonical()) == self.inside
    }
}
