//! The order of version names, which vendors write as they please.
//!
//! A version is its runs of digits and of letters; all else separates them. Digits compare as numbers, missing parts
//! are zero, a leading `v` is ignored, and `1.0-rc1` comes before `1.0`, which comes before `1.0a`.

use std::cmp::Ordering;

#[derive(Clone, Debug)]
pub(crate) struct Version(Vec<Part>);

/// In ascending order. A word is packed into a number that sorts as its first eight letters do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    PreRelease(u64),
    Zero,
    Word(u64),
    Number(u64),
}

impl Version {
    pub(crate) fn new(text: &str) -> Option<Self> {
        parts(text).map(|parts| Self(parts.collect()))
    }

    /// How `text` compares with this version, if it is one.
    pub(crate) fn place(&self, text: &str) -> Option<Ordering> {
        let (mut theirs, mut ours) = (parts(text)?, self.0.iter().copied());
        loop {
            let order = match (theirs.next(), ours.next()) {
                (None, None) => return Some(Ordering::Equal),
                (their, our) => their.unwrap_or(Part::Zero).cmp(&our.unwrap_or(Part::Zero)),
            };
            if order.is_ne() {
                return Some(order);
            }
        }
    }
}

fn parts(text: &str) -> Option<impl Iterator<Item = Part>> {
    let text = match text.trim_ascii().as_bytes() {
        [b'v' | b'V', rest @ ..] if !rest.first().is_some_and(u8::is_ascii_alphabetic) => rest,
        text => text,
    };
    let runs = text.chunk_by(|a, b| {
        (a.is_ascii_digit() && b.is_ascii_digit()) || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
    });
    text.iter().any(u8::is_ascii_digit).then(|| runs.filter_map(part))
}

fn part(run: &[u8]) -> Option<Part> {
    let first = run.first().filter(|first| first.is_ascii_alphanumeric())?;
    if first.is_ascii_digit() {
        let number = run.iter().fold(0u64, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
        return Some(if number == 0 { Part::Zero } else { Part::Number(number) });
    }
    let word = u64::from_be_bytes(std::array::from_fn(|index| run.get(index).map_or(0, u8::to_ascii_lowercase)));
    let early = ["alpha", "beta", "dev", "pre", "rc"].iter().any(|name| run.eq_ignore_ascii_case(name.as_bytes()));
    Some(if early { Part::PreRelease(word) } else { Part::Word(word) })
}
