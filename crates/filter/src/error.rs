//! Mistakes in a filter, and how they are shown.

use std::fmt;

/// How many characters of a long filter are shown on each side of a mistake.
const CONTEXT: usize = 60;

/// What is wrong at a byte offset of the filter.
pub(crate) struct Mistake {
    offset: usize,
    problem: String,
    remedy: String,
}

impl Mistake {
    pub(crate) fn new(offset: usize, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { offset, problem: problem.into(), remedy: remedy.into() }
    }
}

/// A mistake in a filter. It displays as the problem, the filter with a caret under the place, and the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// Where the mistake is, in characters; the first is 1.
    pub position: usize,
    /// What is wrong.
    pub problem: String,
    /// What to write instead.
    pub remedy: String,
    before: String,
    after: String,
}

impl ParseError {
    pub(crate) fn new(filter: &str, mistake: Mistake) -> Self {
        let (before, after) = filter.split_at(filter.floor_char_boundary(mistake.offset));
        let preceding = before.chars().count();
        let hidden = preceding.saturating_sub(CONTEXT);
        let ellipsis = |cut: bool| if cut { "..." } else { "" };
        Self {
            position: preceding + 1,
            problem: one_line(mistake.problem.chars()),
            remedy: one_line(mistake.remedy.chars()),
            before: format!("{}{}", ellipsis(hidden > 0), one_line(before.chars().skip(hidden))),
            after: one_line(after.chars().take(CONTEXT)) + ellipsis(after.chars().nth(CONTEXT).is_some()),
        }
    }
}

fn one_line(text: impl Iterator<Item = char>) -> String {
    text.map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// Quotes a piece of the filter for a message, which has to stay short enough for a gRPC trailer.
pub(crate) fn quote(piece: &str) -> String {
    match piece.char_indices().nth(2 * CONTEXT) {
        Some((end, _)) => format!("`{}...`", &piece[..end]),
        None => format!("`{piece}`"),
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { position, problem, remedy, before, after } = self;
        let indent = before.chars().count();
        write!(f, "{problem} at position {position}\n  {before}{after}\n  {:indent$}^\n{remedy}", "")
    }
}

impl std::error::Error for ParseError {}
