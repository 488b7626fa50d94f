//! An index of the elements of a SOAP envelope. It holds positions only, and borrows all text from the input.

use std::str::FromStr;

use memchr::memchr2;

use super::markup::{Kind, Markup, Scanner};
use super::text::{attributes, is_padding, push_text};
use crate::error::{DecodeError, check_count};
use crate::limits::{MAX_DEPTH, MAX_ELEMENTS, MAX_LIST_ENTRIES};

/// Elements whose text comes from subscribers or logs, which some devices do not escape.
const FREE_TEXT: [&str; 3] = ["Value", "FaultString", "faultstring"];

pub(crate) struct Document<'a> {
    text: &'a str,
    /// In document order, so that each element's descendants follow it.
    nodes: Vec<Node>,
}

/// Byte positions within `<prefix:name attributes>content</prefix:name>`. The limit on a body keeps them in range.
#[derive(Clone, Copy)]
struct Node {
    start: u32,
    name_start: u32,
    name_end: u32,
    content_start: u32,
    content_end: u32,
    end: u32,
    descendants: u32,
}

/// An element whose end tag has not come yet.
struct Open<'a> {
    name: &'a str,
    index: usize,
    children: usize,
}

impl<'a> Document<'a> {
    /// Indexes the first `Envelope` in `text`, ignoring whatever surrounds it.
    pub(crate) fn parse(text: &'a str) -> Result<Self, DecodeError> {
        let mut document = Self { text, nodes: Vec::with_capacity((text.len() / 32).min(MAX_ELEMENTS)) };
        let mut open: Vec<Open> = Vec::with_capacity(8);
        let mut scanner = Scanner::new(text);
        while let Some(markup) = scanner.next() {
            let name = &text[markup.name.0..markup.name.1];
            match markup.kind {
                Kind::Cdata | Kind::Ignored => continue,
                _ if open.is_empty() && (markup.kind == Kind::EndTag || !name.eq_ignore_ascii_case("Envelope")) => {
                    continue;
                }
                Kind::StartTag if FREE_TEXT.contains(&name) => {
                    let parent = open.last().map_or("", |parent| parent.name);
                    document.start(&mut open, name, &markup)?;
                    let (name, end) = end_of_text(&mut scanner, text, parent)?;
                    document.end(&mut open, name, &end)?;
                }
                Kind::StartTag | Kind::EmptyTag => document.start(&mut open, name, &markup)?,
                Kind::EndTag => document.end(&mut open, name, &markup)?,
            }
            if open.is_empty() {
                return Ok(document);
            }
        }
        Err(if open.is_empty() { DecodeError::NoEnvelope } else { DecodeError::Truncated })
    }

    pub(crate) fn envelope(&self) -> Element<'_> {
        Element { text: self.text, subtree: &self.nodes }
    }

    fn start(&mut self, open: &mut Vec<Open<'a>>, name: &'a str, tag: &Markup) -> Result<(), DecodeError> {
        if open.len() == MAX_DEPTH {
            return Err(DecodeError::TooDeep);
        }
        if let Some(parent) = open.last_mut() {
            parent.children += 1;
            check_count("entries in one list", parent.children, MAX_LIST_ENTRIES)?;
        }
        if tag.kind == Kind::StartTag {
            open.push(Open { name, index: self.nodes.len(), children: 0 });
        }
        let end = tag.end as u32;
        self.nodes.push(Node {
            start: tag.start as u32,
            name_start: tag.name.0 as u32,
            name_end: tag.name.1 as u32,
            content_start: end,
            content_end: end,
            end,
            descendants: 0,
        });
        check_count("elements", self.nodes.len(), MAX_ELEMENTS)
    }

    fn end(&mut self, open: &mut Vec<Open<'a>>, name: &str, tag: &Markup) -> Result<(), DecodeError> {
        let closed = open.pop().filter(|element| element.name == name && tag.kind == Kind::EndTag);
        let index = closed.ok_or(DecodeError::MismatchedTag { offset: tag.start })?.index;
        let descendants = (self.nodes.len() - index - 1) as u32;
        self.nodes[index] =
            Node { content_end: tag.start as u32, end: tag.end as u32, descendants, ..self.nodes[index] };
        Ok(())
    }
}

/// The tag that ends free text. Anything else that looks like a tag, as in `<Value><Loft></Value>`, is text. But a
/// value that is left open must not swallow what follows it, so its parent's end and the next value stop it too.
fn end_of_text<'a>(scanner: &mut Scanner, text: &'a str, parent: &str) -> Result<(&'a str, Markup), DecodeError> {
    let tags = std::iter::from_fn(|| scanner.next_in_text());
    let mut named = tags.map(|tag| (&text[tag.name.0..tag.name.1], tag));
    let end = named.find(|(name, tag)| FREE_TEXT.contains(name) || (tag.kind == Kind::EndTag && *name == parent));
    end.ok_or(DecodeError::Truncated)
}

/// An element, or the absence of one. An absent element has no name, text or children, so lookups chain freely.
#[derive(Clone, Copy, Default)]
pub(crate) struct Element<'a> {
    text: &'a str,
    /// The element itself and then its descendants.
    subtree: &'a [Node],
}

impl<'a> Element<'a> {
    pub(crate) fn present(self) -> Option<Self> {
        (!self.subtree.is_empty()).then_some(self)
    }

    /// The name without its prefix.
    pub(crate) fn name(self) -> &'a str {
        self.slice(|node| (node.name_start, node.name_end))
    }

    pub(crate) fn prefix(self) -> &'a str {
        self.slice(|node| (node.start + 1, node.name_start)).trim_end_matches(':')
    }

    pub(crate) fn is(self, name: &str) -> bool {
        let own = self.name();
        own == name || own.eq_ignore_ascii_case(name)
    }

    pub(crate) fn attributes(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        attributes(self.slice(|node| (node.name_end, node.content_start)))
    }

    /// The `xsi:type`, under any prefix and without the type's own.
    pub(crate) fn xsi_type(self) -> Option<&'a str> {
        let local =
            |name: &'a str| name.bytes().rposition(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..]);
        let (_, value) = self.attributes().find(|(name, _)| local(name) == "type")?;
        Some(local(value).trim_ascii()).filter(|name| !name.is_empty())
    }

    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let mut rest = self.subtree.get(1..).unwrap_or_default();
        std::iter::from_fn(move || {
            let subtree;
            (subtree, rest) = rest.split_at(rest.first()?.descendants as usize + 1);
            Some(Self { text: self.text, subtree })
        })
    }

    /// The first child of that name.
    pub(crate) fn child(self, name: &str) -> Self {
        self.children().find(|child| child.is(name)).unwrap_or_default()
    }

    /// The text as sent, less any child elements.
    pub(crate) fn text(self) -> String {
        let content = self.slice(|node| (node.content_start, node.content_end));
        if memchr2(b'<', b'&', content.as_bytes()).is_none() {
            return content.to_owned();
        }
        let mut text = String::new();
        let mut done = self.subtree[0].content_start as usize;
        for child in self.children() {
            push_text(&mut text, &self.text[done..child.subtree[0].start as usize]);
            done = child.subtree[0].end as usize;
        }
        push_text(&mut text, &self.text[done..self.subtree[0].content_end as usize]);
        text
    }

    pub(crate) fn trimmed(self) -> String {
        let text = self.text();
        let trimmed = text.trim_matches(is_padding);
        if trimmed.len() == text.len() { text } else { trimmed.to_owned() }
    }

    /// The trimmed text of the child `name`.
    pub(crate) fn field(self, name: &str) -> String {
        self.child(name).trimmed()
    }

    pub(crate) fn number<T: FromStr>(self, name: &str) -> Option<T> {
        self.field(name).parse().ok()
    }

    pub(crate) fn boolean(self, name: &str) -> Option<bool> {
        let mut text = self.field(name);
        text.make_ascii_lowercase();
        match text.as_str() {
            "1" | "true" => Some(true),
            "0" | "false" => Some(false),
            _ => None,
        }
    }

    /// Reads each entry of the array `name`. Some SOAP toolkits call every entry `item`.
    pub(crate) fn list<T>(self, name: &str, entry: &str, read: impl FnMut(Self) -> T) -> Vec<T> {
        self.child(name).children().filter(|child| child.is(entry) || child.is("item")).map(read).collect()
    }

    fn slice(self, bounds: impl Fn(&Node) -> (u32, u32)) -> &'a str {
        self.subtree.first().map(bounds).map_or("", |(start, end)| &self.text[start as usize..end as usize])
    }
}
