//! Writes XML that is well formed whatever the text in it.

use std::fmt::{Display, Write};

pub(crate) struct Writer(String);

impl Writer {
    pub(crate) fn new() -> Self {
        Self(String::with_capacity(1024))
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0.into_bytes()
    }

    /// Appends our own markup, unescaped.
    pub(crate) fn raw(&mut self, markup: &str) -> &mut Self {
        self.0.push_str(markup);
        self
    }

    pub(crate) fn display(&mut self, number: impl Display) -> &mut Self {
        write!(self.0, "{number}").expect("writing to a String cannot fail");
        self
    }

    /// Appends text, fit for an element or an attribute. A character that XML cannot carry becomes U+FFFD.
    pub(crate) fn escaped(&mut self, text: &str) -> &mut Self {
        let mut done = 0;
        for (at, character) in text.char_indices() {
            let replacement = match character {
                '&' => "&amp;",
                '<' => "&lt;",
                '>' => "&gt;",
                '"' => "&quot;",
                // A parser would turn a literal one into a line feed.
                '\r' => "&#13;",
                '\t' | '\n' => continue,
                '\0'..' ' | '\u{fffe}' | '\u{ffff}' => "\u{fffd}",
                _ => continue,
            };
            self.raw(&text[done..at]).raw(replacement);
            done = at + character.len_utf8();
        }
        self.raw(&text[done..])
    }

    /// Appends a name that may have come from elsewhere, less anything that is unsafe in a tag.
    pub(crate) fn name(&mut self, name: &str) -> &mut Self {
        if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            self.0.push('_');
        }
        self.0.extend(name.chars().filter(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')));
        self
    }

    pub(crate) fn element(&mut self, name: &str, content: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        content(self.raw("<").raw(name).raw(">")).raw("</").raw(name).raw(">")
    }

    pub(crate) fn text(&mut self, name: &str, text: &str) -> &mut Self {
        self.element(name, |xml| xml.escaped(text))
    }

    pub(crate) fn number(&mut self, name: &str, number: impl Display) -> &mut Self {
        self.element(name, |xml| xml.display(number))
    }

    /// Some devices refuse `true` and `false`; all take `1` and `0`.
    pub(crate) fn boolean(&mut self, name: &str, value: bool) -> &mut Self {
        self.element(name, |xml| xml.raw(if value { "1" } else { "0" }))
    }

    /// One element called `name` for each of `items`.
    pub(crate) fn each<T>(&mut self, name: &str, items: &[T], content: Content<T>) -> &mut Self {
        for item in items {
            self.element(name, |xml| content(xml, item));
        }
        self
    }

    /// A SOAP array whose entries are of `entry_type`, such as `cwmp:EventStruct`, and are named after it.
    pub(crate) fn list<T>(&mut self, name: &str, entry_type: &str, items: &[T], content: Content<T>) -> &mut Self {
        let entry = entry_type.split_once(':').map_or(entry_type, |(_, local)| local);
        self.raw("<").raw(name).raw(" soap-enc:arrayType=\"").raw(entry_type).raw("[").display(items.len()).raw("]\">");
        self.each(entry, items, content).raw("</").raw(name).raw(">")
    }

    pub(crate) fn strings(&mut self, name: &str, items: &[String]) -> &mut Self {
        self.list(name, "xsd:string", items, |xml, item| xml.escaped(item))
    }
}

/// Writes what is inside the element for one item.
type Content<T> = for<'w> fn(&'w mut Writer, &T) -> &'w mut Writer;
