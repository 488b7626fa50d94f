//! Text patterns in which `*` stands for any run of characters. Matching never backtracks.

#[derive(Clone, Copy, Debug)]
pub(crate) enum Case {
    Exact,
    /// Letters match in either case.
    Any,
    /// The same, at less cost, for a pattern that is all ASCII.
    AnyAscii,
}

#[derive(Clone, Debug)]
pub(crate) struct Glob {
    /// The text between the wildcards.
    pieces: Vec<String>,
    case: Case,
}

impl Glob {
    pub(crate) fn new(pieces: Vec<String>, case: Case) -> Self {
        let is_ascii = matches!(case, Case::Any) && pieces.iter().all(|piece| piece.is_ascii());
        Self { pieces, case: if is_ascii { Case::AnyAscii } else { case } }
    }

    /// A pattern that may be found anywhere in the text.
    pub(crate) fn anywhere(mut pieces: Vec<String>, case: Case) -> Self {
        pieces.insert(0, String::new());
        pieces.push(String::new());
        Self::new(pieces, case)
    }

    pub(crate) fn matches(&self, text: &[u8]) -> bool {
        let [first, middle @ .., last] = self.pieces.as_slice() else {
            return self.pieces.iter().all(|only| self.same(text, only));
        };
        if text.len() < first.len() + last.len() {
            return false;
        }
        let (head, rest) = text.split_at(first.len());
        let (mut rest, tail) = rest.split_at(rest.len() - last.len());
        if !self.same(head, first) || !self.same(tail, last) {
            return false;
        }
        for piece in middle.iter().filter(|piece| !piece.is_empty()) {
            let Some(start) = rest.windows(piece.len()).position(|window| self.same(window, piece)) else {
                return false;
            };
            rest = &rest[start + piece.len()..];
        }
        true
    }

    #[inline]
    fn same(&self, text: &[u8], piece: &str) -> bool {
        match self.case {
            Case::Exact => text == piece.as_bytes(),
            Case::AnyAscii => text.eq_ignore_ascii_case(piece.as_bytes()),
            Case::Any => same_letters(text, piece),
        }
    }
}

/// `text` is cut to the piece's length, which suits all but the few letters whose two cases differ in size.
#[inline(never)]
fn same_letters(text: &[u8], piece: &str) -> bool {
    let capitals = piece.chars().flat_map(char::to_uppercase);
    str::from_utf8(text).is_ok_and(|text| text.chars().flat_map(char::to_uppercase).eq(capitals))
}
