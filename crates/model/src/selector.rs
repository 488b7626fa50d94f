//! Paths as steps give them: with `*` or `[Name=value]` in place of a row's number, and `{name}` for what an earlier
//! step yielded. Only a session can turn one into a device's own paths.

use crate::{holds_secret, is_secret, path, path::PathError};
use std::ops::Range;

/// A selector is longer than the paths that it stands for.
const MAX_LENGTH: usize = 4 * path::MAX_LENGTH;

/// A path taken apart at its tables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector(pub Vec<Part>);

/// A stretch of a [`Selector`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// Names with their dots, as they are.
    Names(String),
    /// The rows that meet all of these; with none, every row.
    Rows(Vec<Condition>),
}

/// A value that a row must have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// The parameter, relative to the row.
    pub name: String,
    /// Its value.
    pub value: String,
}

/// Why text is no selector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    /// Its names are malformed.
    #[error(transparent)]
    Path(#[from] PathError),
    /// Its brackets are.
    #[error("choose rows as in Table.[Name=value,Other=\"a,b\"].Parameter, or Table.*.Parameter")]
    Brackets,
    /// It would put a secret where it is not masked.
    #[error("a secret cannot choose a row, as devices do not reveal it")]
    Secret,
}

impl Selector {
    /// Reads `text`. An alias, as in `[cpe-1]`, is a name like any other.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        if text.len() > MAX_LENGTH {
            return Err(PathError::TooLong.into());
        }
        let (mut parts, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let key = rest.strip_prefix('[').filter(|key| key.split(']').next().is_some_and(|key| key.contains('=')));
            let rows = match key {
                Some(key) => Some(conditions(key)?),
                None => rest.strip_prefix('*').map(|after| (Vec::new(), after)),
            };
            if let Some((conditions, after)) = rows {
                let table = &text[..text.len() - rest.len()];
                let is_placed = !parts.is_empty() && (after.is_empty() || after.starts_with('.'));
                rest = is_placed.then(|| after.get(1..).unwrap_or_default()).ok_or(SelectorError::Brackets)?;
                let is_unusable = |path: &str, value| is_secret(path) || holds_secret(path, value);
                if conditions.iter().any(|one| is_unusable(&[table, &one.name].concat(), &one.value)) {
                    return Err(SelectorError::Secret);
                }
                parts.push(Part::Rows(conditions));
                continue;
            }
            let name;
            (name, rest) = rest.split_at(rest.find('.').map_or(rest.len(), |dot| dot + 1));
            match parts.last_mut() {
                _ if name.contains(['=', '<', '>']) => return Err(SelectorError::Brackets),
                Some(Part::Names(names)) => names.push_str(name),
                _ => parts.push(Part::Names(name.into())),
            }
        }
        let selector = Self(parts);
        path::check(&selector.example())?;
        Ok(selector)
    }

    /// A path of the kind that it stands for, with 1 for each row and reference.
    pub fn example(&self) -> String {
        let piece = |part: &Part| match part {
            Part::Names(names) => substitute(names, |_| Some("1")),
            Part::Rows(_) => "1.".into(),
        };
        self.0.iter().map(piece).collect()
    }

    /// Whether it stands for one path, whatever the device's tables hold.
    pub fn is_plain(&self) -> bool {
        self.0.iter().all(|part| matches!(part, Part::Names(_)))
    }

    /// Its table and key, if it ends by choosing a row by key.
    pub fn split_key(mut self) -> Option<(Self, Vec<Condition>)> {
        match self.0.pop()? {
            Part::Rows(key) if !key.is_empty() => Some((self, key)),
            _ => None,
        }
    }
}

/// Reads what follows a `[`, and yields what follows its `]`.
fn conditions(mut text: &str) -> Result<(Vec<Condition>, &str), SelectorError> {
    let mut conditions: Vec<Condition> = Vec::new();
    loop {
        let (name, rest) = text.split_once('=').ok_or(SelectorError::Brackets)?;
        let (name, rest) = (name.trim(), rest.strip_prefix('=').unwrap_or(rest).trim_start());
        let value = match rest.chars().next().filter(|first| matches!(first, '"' | '\'')) {
            Some(quote) => rest[1..].split_once(quote).map(|(value, rest)| (value, rest.trim_start())),
            None => rest.find([',', ']']).map(|end| (rest[..end].trim_end(), &rest[end..])),
        };
        let (value, rest) = value.ok_or(SelectorError::Brackets)?;
        let is_name = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '-' | '.');
        let is_new = conditions.iter().all(|earlier| earlier.name != name);
        if path::is_object(name) || !name.chars().all(is_name) || !is_new || value.contains(char::is_control) {
            return Err(SelectorError::Brackets);
        }
        path::check(name)?;
        conditions.push(Condition { name: name.into(), value: value.into() });
        match rest.strip_prefix(']') {
            Some(after) => return Ok((conditions, after)),
            None => text = rest.strip_prefix(',').ok_or(SelectorError::Brackets)?,
        }
    }
}

/// What follows a step's name to mean its row's number, as in `{row.instance}`.
pub const INSTANCE: &str = ".instance";

/// Whether a step may be called this.
pub fn is_step_name(name: &str) -> bool {
    let is_letter = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-');
    name.len() <= 32 && name.starts_with(|first: char| first.is_ascii_alphabetic()) && name.chars().all(is_letter)
}

/// Each `{name}` and `{name.instance}` in `text`: where it is, and what its braces hold.
pub fn references(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices('{').filter_map(|(start, _)| {
        let inside = &text[start + 1..];
        let inside = &inside[..inside.find(['{', '}']).filter(|end| inside[*end..].starts_with('}'))?];
        is_step_name(inside.strip_suffix(INSTANCE).unwrap_or(inside))
            .then_some((start..start + inside.len() + 2, inside))
    })
}

/// `text` with the references that `meaning` knows replaced. What is put in is not looked at again.
pub fn substitute<'a>(text: &str, meaning: impl Fn(&str) -> Option<&'a str>) -> String {
    let (mut filled, mut copied) = (String::new(), 0);
    for (place, meaning) in references(text).filter_map(|(place, name)| Some((place, meaning(name)?))) {
        filled.extend([&text[copied..place.start], meaning]);
        copied = place.end;
    }
    filled + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn rows(conditions: &[(&str, &str)]) -> Part {
        Part::Rows(
            conditions.iter().map(|&(name, value)| Condition { name: name.into(), value: value.into() }).collect(),
        )
    }

    #[test]
    fn a_selector_is_split_at_its_tables() {
        let names = |text: &str| Part::Names(text.into());
        let selector = Selector::parse(r#"A.B.*.C.[IP=10.0.0.1, D.Note=="a,].b",E=].F"#).unwrap();
        let key = rows(&[("IP", "10.0.0.1"), ("D.Note", "a,].b"), ("E", "")]);
        assert_eq!(selector.0, [names("A.B."), rows(&[]), names("C."), key, names("F")]);
        assert_eq!(Selector::parse("A.[cpe-1].{row.instance}.B").unwrap().example(), "A.[cpe-1].1.B");
        assert!(Selector::parse("InternetGatewayDevice.Layer2Bridging.Bridge.[BridgeKey=1].").is_ok());
        assert_eq!(Selector::parse(r#"A.[B='"c"']"#).unwrap().0[1], rows(&[("B", r#""c""#)]));
        assert_eq!(Selector::parse("A.*").unwrap(), Selector::parse("A.*.").unwrap());
    }

    #[test]
    fn slips_are_refused() {
        for text in ["*.A", "A.*B", "A.B*", "A[B=1].C", "A.[B=1", "A.[B=1]C", "A.[=1]", "A.[B=1,]", "A.[B=1,B=2]"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
        for text in ["", "A.*..B", "A.[B!=1]", "A.[B>=1]", "A.[B=\"1]", "A.{1}.B", "A.[Password=x]"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_comparison_is_not_taken_for_an_alias() {
        assert_eq!(Selector::parse("A.[Port>5].B"), Err(SelectorError::Brackets));
    }

    #[test]
    fn only_known_references_are_replaced_and_only_once() {
        let meaning = |name: &str| (name == "a").then_some("{a}!");
        assert_eq!(substitute(r#"{"k": {a}} {b} {a"#, meaning), r#"{"k": {a}!} {b} {a"#);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_read_or_refused(text in r#"A\.[A1é.*=,"{}\[\] ]{0,16}"#) {
            prop_assert!(Selector::parse(&text).iter().all(|selector| path::check(&selector.example()).is_ok()));
        }
    }
}
