//! The language that selects devices, in the syntax of Google's AIP-160.
//!
//! [`Filter::parse`] decides the type of every comparison and reads its literal, so [`Filter::matches`] allocates
//! nothing and cannot fail. A value that is absent, or that cannot be read as the literal's type, matches no
//! comparison, not even `!=`.

mod condition;
mod error;
mod field;
mod glob;
mod parser;
mod read;
mod scanner;
mod value_test;
mod version;

use condition::Condition;
pub use error::ParseError;
pub use field::{TextField, TimeField};
use glob::{Case, Glob};
use std::net::IpAddr;
use value_test::ValueTest;

/// The longest filter, in bytes.
pub const MAX_LENGTH: usize = 16 * 1024;
/// How deep parentheses and negations may nest.
pub const MAX_DEPTH: usize = 32;
/// How many different parameter paths one filter may name.
pub const MAX_PATHS: usize = 32;

/// What a filter can ask about one device.
pub trait Subject {
    /// A text field, if it is known.
    fn text(&self, field: TextField) -> Option<&str>;
    /// A time in milliseconds since the Unix epoch, if it is known.
    fn time(&self, field: TimeField) -> Option<u64>;
    /// The MAC address, if it is known.
    fn mac(&self) -> Option<[u8; 6]>;
    /// The address that the device last called from.
    fn address(&self) -> Option<IpAddr>;
    /// Whether `test` holds for any tag.
    fn any_tag(&self, test: impl FnMut(&str) -> bool) -> bool;
    /// Whether `test` holds for any value at the path that has index `path` in [`Filter::paths`].
    fn any_value(&self, path: usize, test: impl FnMut(&str) -> bool) -> bool;
}

/// A parsed filter.
#[derive(Clone, Debug)]
pub struct Filter {
    root: Expression,
    paths: Vec<String>,
}

impl Filter {
    /// Parses `text`. A blank filter matches every device.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        parser::parse(text).map_err(|mistake| ParseError::new(text, mistake))
    }

    /// The filter `path:*`.
    pub fn has_value(path: &str) -> Self {
        let anything = ValueTest::Pattern(Glob::anywhere(Vec::new(), Case::Exact), true);
        Self { root: Expression::Condition(Condition::Parameter(0, anything)), paths: vec![path.into()] }
    }

    /// The parameter paths that the filter names, each once. A `*` segment stands for any instance number.
    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    /// Whether `subject` matches. Relative times count from `now`, in milliseconds since the Unix epoch.
    pub fn matches(&self, subject: &impl Subject, now: u64) -> bool {
        self.root.holds(subject, now)
    }

    /// The verdict, if the subject's fields settle it whatever its parameters are. Asks for no parameter.
    pub fn matches_by_fields(&self, subject: &impl Subject, now: u64) -> Option<bool> {
        self.root.verdict(subject, now, |condition| matches!(condition, Condition::Parameter(..)))
    }

    /// Whether a subject that matched, and has just called, still does. That call itself does not count against it,
    /// or no device that was chosen for its silence would ever have its turn.
    pub fn still_matches(&self, subject: &impl Subject, now: u64) -> bool {
        let is_about_the_call = |condition: &Condition| matches!(condition, Condition::Time(TimeField::LastContact, _));
        self.root.verdict(subject, now, is_about_the_call) != Some(false)
    }
}

#[derive(Clone, Debug)]
enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Not(Box<Expression>),
    Condition(Condition),
}

impl Expression {
    fn holds(&self, subject: &impl Subject, now: u64) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(subject, now)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(subject, now)),
            Self::Not(inner) => !inner.holds(subject, now),
            Self::Condition(condition) => condition.holds(subject, now),
        }
    }

    /// The verdict, if it does not depend on the conditions that are left open.
    fn verdict(&self, subject: &impl Subject, now: u64, is_open: impl Fn(&Condition) -> bool + Copy) -> Option<bool> {
        let (parts, decisive) = match self {
            Self::All(parts) => (parts, false),
            Self::Any(parts) => (parts, true),
            Self::Not(inner) => return inner.verdict(subject, now, is_open).map(|holds| !holds),
            Self::Condition(condition) if is_open(condition) => return None,
            Self::Condition(condition) => return Some(condition.holds(subject, now)),
        };
        let mut verdict = Some(!decisive);
        for part in parts {
            match part.verdict(subject, now, is_open) {
                Some(holds) if holds == decisive => return Some(decisive),
                Some(_) => {}
                None => verdict = None,
            }
        }
        verdict
    }
}
