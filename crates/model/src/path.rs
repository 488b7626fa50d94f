//! Parameter paths. An object's path ends in a dot; a segment that is a number is an instance of a table.

use std::{cmp::Ordering, fmt::Write};

/// TR-069's bound on a path.
pub const MAX_LENGTH: usize = 256;

/// Why text is no path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    /// It is too long.
    #[error("a path has at most {MAX_LENGTH} characters")]
    TooLong,
    /// It is empty, starts with a dot, or has two in a row.
    #[error("a path is names joined by single dots, as in Device.DeviceInfo.UpTime")]
    EmptySegment,
    /// It has a wildcard, a placeholder or a control character.
    #[error("a path cannot hold {0:?}")]
    Character(char),
}

/// Checks that `path` can name one parameter or object.
pub fn check(path: &str) -> Result<(), PathError> {
    if path.len() > MAX_LENGTH {
        return Err(PathError::TooLong);
    }
    let mut previous = b'.';
    for byte in path.bytes() {
        match byte {
            b'.' if previous == b'.' => return Err(PathError::EmptySegment),
            ..b' ' | 0x7F | b'*' | b'{' | b'}' => return Err(PathError::Character(byte.into())),
            _ => previous = byte,
        }
    }
    if path.is_empty() { Err(PathError::EmptySegment) } else { Ok(()) }
}

/// Whether `path` names an object. The empty path is the top of the tree.
pub fn is_object(path: &str) -> bool {
    matches!(path.as_bytes(), [] | [.., b'.'])
}

/// Whether `path` is `ancestor` or lies under it.
pub fn covers(ancestor: &str, path: &str) -> bool {
    if is_object(ancestor) { path.starts_with(ancestor) } else { path == ancestor }
}

/// The object that holds `path`.
pub fn parent(path: &str) -> &str {
    let own = &path.as_bytes()[..path.len().saturating_sub(1)];
    own.iter().rposition(|byte| *byte == b'.').map_or("", |dot| &path[..=dot])
}

/// The last segment, without a dot.
pub fn leaf(path: &str) -> &str {
    path[parent(path).len()..].trim_end_matches('.')
}

/// The child of the object `ancestor` on the way to `path`, which lies under it.
pub fn child_towards<'a>(ancestor: &str, path: &'a str) -> &'a str {
    path[ancestor.len()..].find('.').map_or(path, |dot| &path[..=ancestor.len() + dot])
}

/// The instance number that a segment is, if it is one.
pub fn instance(segment: &str) -> Option<u32> {
    let canonical = segment == "0" || segment.starts_with(|first| matches!(first, '1'..='9'));
    if canonical { segment.parse().ok() } else { None }
}

/// Whether `path` ends in an instance number or an alias.
pub fn is_row(path: &str) -> bool {
    instance(leaf(path)).is_some() || leaf(path).starts_with('[')
}

/// The innermost table row that is, or holds, `path`; empty if there is none.
pub fn row(mut path: &str) -> &str {
    while !path.is_empty() && instance(leaf(path)).is_none() {
        path = parent(path);
    }
    path
}

/// Orders paths as people expect, with instance 2 before instance 10.
pub fn natural_order(left: &str, right: &str) -> Ordering {
    fn segments(path: &str) -> impl Iterator<Item = (Option<u32>, &str)> {
        path.split('.').map(|segment| (instance(segment), segment))
    }
    segments(left).cmp(segments(right))
}

/// A path taken apart into what a model's devices share and what is one device's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// The path with `*` for each instance number.
    pub name: String,
    /// The instance numbers, outermost first.
    pub instances: Vec<u32>,
}

impl Pattern {
    /// Takes `path` apart.
    pub fn of(path: &str) -> Self {
        let mut pattern = Self { name: String::with_capacity(path.len()), instances: Vec::new() };
        for (index, segment) in path.split('.').enumerate() {
            let number = instance(segment);
            pattern.name.push_str(if index > 0 { "." } else { "" });
            pattern.name.push_str(if number.is_some() { "*" } else { segment });
            pattern.instances.extend(number);
        }
        pattern
    }

    /// Puts the path together again.
    pub fn path(&self) -> String {
        fill(&self.name, &self.instances)
    }
}

pub(crate) fn fill(name: &str, instances: &[u32]) -> String {
    let mut pieces = name.split('*');
    let mut path = String::with_capacity(name.len() + 8);
    path.push_str(pieces.next().unwrap_or_default());
    for (number, piece) in instances.iter().zip(pieces) {
        let _ = write!(path, "{number}{piece}");
    }
    path
}

/// A path in which `*` stands for any instance number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Wildcard {
    name: String,
    instances: Vec<Option<u32>>,
}

impl Wildcard {
    /// Reads `path`. One that is malformed matches nothing.
    pub fn new(path: &str) -> Self {
        let numbered = path.split('.').filter(|segment| *segment == "*" || instance(segment).is_some());
        Self { name: Pattern::of(path).name, instances: numbered.map(instance).collect() }
    }

    /// The path with `*` for every instance number.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether a path of this name, with these instance numbers, matches.
    pub fn admits(&self, instances: &[u32]) -> bool {
        self.instances.iter().zip(instances).all(|(wanted, number)| wanted.is_none_or(|wanted| wanted == *number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unusable_names_are_told_apart_from_odd_ones() {
        for path in ["Device.", "Device.X_A-B.[cpe-1].Name", "Device.X_Vendor.Odd Name"] {
            assert_eq!(check(path), Ok(()), "{path}");
        }
        for path in ["", ".Name", "Device..Name", "Device.Host.{i}.", "Device.*.", "Device.\u{1b}"] {
            assert!(check(path).is_err(), "{path}");
        }
    }

    #[test]
    fn paths_are_navigated_by_segment() {
        assert_eq!([parent("A.B.1."), parent("A.B"), parent("A."), parent("")], ["A.B.", "A.", "", ""]);
        assert_eq!([row("A.1.B.2.C.D"), row("A.1."), row("A.B")], ["A.1.B.2.", "A.1.", ""]);
        assert_eq!([child_towards("A.", "A.B.C"), child_towards("A.", "A.B")], ["A.B.", "A.B"]);
        assert_eq!(natural_order("A.2.B", "A.10.B"), Ordering::Less);
    }

    #[test]
    fn only_canonical_numbers_are_instances() {
        let pattern = Pattern::of("A.12.B.007.C.99999999999.D.0.");
        assert_eq!((pattern.name.as_str(), &pattern.instances[..]), ("A.*.B.007.C.99999999999.D.*.", &[12, 0][..]));
        assert_eq!(pattern.path(), "A.12.B.007.C.99999999999.D.0.");
        let wildcard = Wildcard::new("A.*.B.2.C");
        assert!(wildcard.admits(&[7, 2]) && !wildcard.admits(&[2, 7]));
    }
}
