//! Turns a body into text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use memchr::memchr;

/// Decodes by the XML declaration's label, else by `Content-Type`'s, else as UTF-8. A byte order mark wins over all.
pub(crate) fn to_text<'a>(body: &'a [u8], content_type: Option<&str>) -> Cow<'a, str> {
    // A declaration that can be read as ASCII is not UTF-16, whatever it claims.
    let declared = declaration(body).and_then(|text| labelled(text, b"encoding")).map(Encoding::output_encoding);
    let encoding = declared.or_else(|| labelled(content_type?.as_bytes(), b"charset")).unwrap_or(UTF_8);
    encoding.decode(body).0
}

/// Only the first markup can be the declaration. A later one belongs to a value.
fn declaration(body: &[u8]) -> Option<&[u8]> {
    let rest = body[memchr(b'<', body)?..].strip_prefix(b"<?xml")?;
    Some(&rest[..memchr(b'>', rest)?])
}

/// The encoding named by `key=label` in `text`, quoted or not.
fn labelled(text: &[u8], key: &[u8]) -> Option<&'static Encoding> {
    let mut words = text.split(|byte| b" \t\r\n;=\"'?".contains(byte)).filter(|word| !word.is_empty());
    words.find(|word| word.eq_ignore_ascii_case(key))?;
    Encoding::for_label_no_replacement(words.next()?)
}
