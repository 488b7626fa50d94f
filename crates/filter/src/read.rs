//! Reads typed values from text, in the spellings that devices and operators use. Nothing here allocates.

use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{Span, SpanRelativeTo};
use std::cmp::Ordering;

pub(crate) const MAC_SEPARATORS: [char; 4] = [':', '-', '.', ' '];

/// Integers stay exact, since 64-bit counters differ in digits that a float drops.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Integer(i128),
    Decimal(f64),
}

impl Number {
    pub(crate) fn read(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        let decimal = || text.parse().ok().filter(|decimal: &f64| decimal.is_finite()).map(Self::Decimal);
        text.parse().ok().map(Self::Integer).or_else(decimal)
    }

    pub(crate) fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Integer(this), Self::Integer(that)) => this.cmp(&that),
            _ => self.approximate().total_cmp(&other.approximate()),
        }
    }

    fn approximate(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            // Adding zero turns -0.0 into 0.0, which `total_cmp` would tell apart.
            Self::Decimal(decimal) => decimal + 0.0,
        }
    }
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let text = text.trim_ascii();
    let among = |spellings: [&str; 4]| spellings.iter().any(|spelling| text.eq_ignore_ascii_case(spelling));
    among(["1", "true", "yes", "on"]).then_some(true).or_else(|| among(["0", "false", "no", "off"]).then_some(false))
}

/// A date or time as milliseconds since the epoch, and how many it spans. Without a zone it is UTC.
pub(crate) fn time(text: &str) -> Option<(i128, i128)> {
    let text = text.trim_ascii();
    // TR-106 uses years before 1000 for "unknown" and for time since boot.
    if !matches!(text.as_bytes(), [b'1'..=b'9', _, _, _, b'-', ..]) {
        return None;
    }
    let pieces = Pieces::parse(text).ok()?;
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let since_epoch = civil.duration_since(jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0));
    let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
    let width = match pieces.time() {
        None => 86_400_000,
        Some(time) if time.subsec_nanosecond() == 0 => 1000,
        Some(_) => 1,
    };
    Some((since_epoch.as_millis() - i128::from(offset.seconds()) * 1000, width))
}

/// A signed duration such as `-1h30m`, in milliseconds.
pub(crate) fn offset(text: &str) -> Option<i128> {
    let span: Span = text.starts_with(['-', '+']).then(|| text.parse().ok())??;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok().map(|duration| duration.as_millis())
}

/// `00:1a:2b:3c:4d:5e`, also with hyphens, spaces or short octets, `001a.2b3c.4d5e`, or twelve plain digits.
pub(crate) fn mac(text: &str) -> Option<[u8; 6]> {
    let groups = text.trim_ascii().split(MAC_SEPARATORS);
    let count = groups.clone().count();
    let width = 12usize.is_multiple_of(count).then(|| 12 / count).filter(|width| *width > 1)?;
    let mut bits = 0;
    for group in groups {
        let complete = group.len() == width || (width == 2 && group.len() == 1);
        if !complete || !group.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return None;
        }
        bits = (bits << (4 * width)) | u64::from_str_radix(group, 16).ok()?;
    }
    bits.to_be_bytes()[2..].try_into().ok()
}
