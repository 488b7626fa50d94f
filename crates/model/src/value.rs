//! Parameter values, kept as the text that was sent and interpreted only when it matters.

use jiff::{Timestamp, civil};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A parameter's value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Value {
    /// As the device or operator wrote it.
    Text(String),
    /// A secret, which only the [`crate::Vault`] opens.
    Sealed(Vec<u8>),
}

impl Value {
    /// The text, unless it is a secret.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Sealed(_) => None,
        }
    }
}

/// TR-069's types, then others that devices are known to claim. A type is stored as its position, in five bits.
const TYPE_NAMES: [&str; 22] = [
    "string",
    "boolean",
    "dateTime",
    "int",
    "unsignedInt",
    "long",
    "unsignedLong",
    "base64",
    "hexBinary",
    "decimal",
    "base64Binary",
    "integer",
    "short",
    "unsignedShort",
    "byte",
    "unsignedByte",
    "float",
    "double",
    "date",
    "time",
    "anyURI",
    "anySimpleType",
];

/// An XML Schema type. It prints as `xsd:unsignedInt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueType(u8);

impl ValueType {
    /// Any text.
    pub const STRING: Self = Self(0);
    /// True or false.
    pub const BOOLEAN: Self = Self(1);
    /// An instant.
    pub const DATE_TIME: Self = Self(2);

    /// The type of this name, in any case, with or without a prefix.
    pub fn from_name(name: &str) -> Option<Self> {
        let local = name.rsplit(':').next()?;
        TYPE_NAMES.iter().position(|known| known.eq_ignore_ascii_case(local)).map(|index| Self(index as u8))
    }

    /// The name without a prefix.
    pub fn name(self) -> &'static str {
        TYPE_NAMES.get(usize::from(self.0)).unwrap_or(&TYPE_NAMES[0])
    }

    pub(crate) fn code(kind: Option<Self>) -> u8 {
        kind.map_or(0, |kind| kind.0 + 1)
    }

    pub(crate) fn from_code(code: u8) -> Option<Self> {
        code.checked_sub(1).map(Self)
    }

    /// Whether two texts spell one value of this type.
    pub fn is_same(self, left: &str, right: &str) -> bool {
        let is_integer = ["int", "long", "short", "byte"].iter().any(|word| self.name().to_lowercase().contains(word));
        let integer = |text: &str| text.trim().parse::<i128>().ok().filter(|_| is_integer);
        self.spell(left) == self.spell(right) || integer(left).is_some_and(|left| Some(left) == integer(right))
    }

    /// Spells `text` as the fussiest devices want it: `1` or `0`, and times in whole seconds.
    /// Text that is not of this type stays as it is, for the device to judge.
    pub fn spell(self, text: &str) -> String {
        let spelt = match self {
            Self::BOOLEAN => parse_bool(text).map(|flag| u8::from(flag).to_string()),
            Self::DATE_TIME => spell_time(text.trim()),
            _ => None,
        };
        spelt.unwrap_or_else(|| text.to_owned())
    }
}

fn spell_time(text: &str) -> Option<String> {
    match text.parse::<Timestamp>() {
        Ok(instant) => Some(instant.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()),
        Err(_) => Some(text.parse::<civil::DateTime>().ok()?.strftime("%Y-%m-%dT%H:%M:%S").to_string()),
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "xsd:{}", self.name())
    }
}

/// Reads `1`, `0`, and `true` or `false` in any case.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text.trim() {
        text if text == "1" || text.eq_ignore_ascii_case("true") => Some(true),
        text if text == "0" || text.eq_ignore_ascii_case("false") => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_spelt_for_fussy_devices() {
        assert_eq!(ValueType::BOOLEAN.spell("True"), "1");
        assert_eq!(ValueType::BOOLEAN.spell("maybe"), "maybe");
        assert_eq!(ValueType::DATE_TIME.spell("2027-01-04T12:00:00.987+01:00"), "2027-01-04T11:00:00Z");
        assert_eq!(ValueType::DATE_TIME.spell("0001-01-01T00:00:00Z"), "0001-01-01T00:00:00Z");
        assert_eq!(ValueType::DATE_TIME.spell("2027-01-04 12:00:00.5"), "2027-01-04T12:00:00");
        assert_eq!(ValueType::STRING.spell("true"), "true");
    }

    #[test]
    fn type_names_are_read_in_any_case() {
        assert_eq!(ValueType::from_name("xs:UNSIGNEDINT").unwrap().to_string(), "xsd:unsignedInt");
        assert_eq!(ValueType::from_name("xsd:"), None);
    }
}
