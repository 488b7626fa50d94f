//! Finds the markup in XML text. A `<` that starts none is text.
//!
//! Every position that this yields is next to an ASCII character, so it is safe to slice at.

use memchr::{memchr, memchr2, memmem};

/// A construct whose content is not markup, by what opens and closes it.
type Section = (&'static str, &'static str, Kind);

const SECTIONS: [Section; 3] =
    [(CDATA_OPEN, CDATA_CLOSE, Kind::Cdata), ("<!--", "-->", Kind::Ignored), ("<?", "?>", Kind::Ignored)];
pub(super) const CDATA_OPEN: &str = "<![CDATA[";
pub(super) const CDATA_CLOSE: &str = "]]>";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    StartTag,
    EndTag,
    EmptyTag,
    Cdata,
    /// A comment or processing instruction.
    Ignored,
}

pub(super) struct Markup {
    pub(super) kind: Kind,
    pub(super) start: usize,
    pub(super) end: usize,
    /// Where a tag's name starts and ends, without its prefix.
    pub(super) name: (usize, usize),
}

pub(super) struct Scanner<'a> {
    bytes: &'a [u8],
    position: usize,
    /// The sections whose closer is known to be absent. Searching again would take quadratic time.
    never_closed: [bool; SECTIONS.len()],
}

impl Iterator for Scanner<'_> {
    type Item = Markup;

    fn next(&mut self) -> Option<Markup> {
        self.advance(&SECTIONS)
    }
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { bytes: text.as_bytes(), position: 0, never_closed: Default::default() }
    }

    /// Like `next`, but only CDATA hides tags: a stray `<!--` in one value must not pair with a `-->` in another.
    pub(super) fn next_in_text(&mut self) -> Option<Markup> {
        self.advance(&SECTIONS[..1])
    }

    fn advance(&mut self, sections: &[Section]) -> Option<Markup> {
        loop {
            let rest = &self.bytes[self.position..];
            // Most tags follow another directly.
            let start = self.position + if *rest.first()? == b'<' { 0 } else { memchr(b'<', rest)? };
            let markup = match self.bytes.get(start + 1)? {
                b'!' | b'?' => self.section(start, sections),
                _ => self.tag(start),
            };
            self.position = markup.as_ref().map_or(start + 1, |markup| markup.end);
            if markup.is_some() {
                return markup;
            }
        }
    }

    fn section(&mut self, start: usize, sections: &[Section]) -> Option<Markup> {
        let index = sections.iter().position(|(open, ..)| self.bytes[start..].starts_with(open.as_bytes()))?;
        if self.never_closed[index] {
            return None;
        }
        let (open, close, kind) = SECTIONS[index];
        let length = memmem::find(&self.bytes[start + open.len()..], close.as_bytes());
        self.never_closed[index] = length.is_none();
        Some(Markup { kind, start, end: start + open.len() + length? + close.len(), name: (start, start) })
    }

    fn tag(&self, start: usize) -> Option<Markup> {
        let is_end = self.bytes[start + 1] == b'/';
        let mut name_start = start + 1 + usize::from(is_end);
        let first = *self.bytes.get(name_start)?;
        if !(first.is_ascii_alphabetic() || first == b'_' || !first.is_ascii()) {
            return None;
        }
        let mut name_end = name_start;
        loop {
            // Letters, by far the most common, all come after `>`.
            name_end += self.bytes[name_end..].iter().position(|&byte| byte <= b'>')?;
            match self.bytes[name_end] {
                b':' => name_start = name_end + 1,
                b'0'..=b'9' | b'-' | b'.' => {}
                _ => break,
            }
            name_end += 1;
        }
        let close = self.closing_bracket(name_end)?;
        let kind = match (is_end, self.bytes[close - 1]) {
            (true, _) => Kind::EndTag,
            (false, b'/') => Kind::EmptyTag,
            (false, _) => Kind::StartTag,
        };
        Some(Markup { kind, start, end: close + 1, name: (name_start, name_end) })
    }

    /// The `>` that ends a tag, past any in quoted attributes. `None` if a `<` comes first.
    fn closing_bracket(&self, mut at: usize) -> Option<usize> {
        loop {
            match *self.bytes.get(at)? {
                b'>' => return Some(at),
                b'<' => return None,
                b'=' => {
                    if let Some(&quote @ (b'"' | b'\'')) = self.bytes.get(at + 1)
                        && let Some(length) = memchr2(quote, b'<', &self.bytes[at + 2..])
                        && self.bytes[at + 2 + length] == quote
                    {
                        at += 2 + length;
                    }
                }
                _ => {}
            }
            at += 1;
        }
    }
}
