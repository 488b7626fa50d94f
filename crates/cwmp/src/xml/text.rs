//! Decodes character data and attributes, once and without ever failing.

use memchr::memchr;

use super::markup::{CDATA_CLOSE, CDATA_OPEN, Kind, Scanner};

/// The most that is searched for a reference's `;`, which leaves room for leading zeros.
const LONGEST_REFERENCE: usize = 24;

/// Whether `c` is something that devices put around a name or a document without meaning it.
pub(crate) fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\0' | '\u{feff}')
}

/// Appends what `raw` stands for. Any tag in it stands in free text, so it is text too.
pub(super) fn push_text(out: &mut String, raw: &str) {
    let mut done = 0;
    for markup in Scanner::new(raw).filter(|markup| matches!(markup.kind, Kind::Cdata | Kind::Ignored)) {
        push_unescaped(out, &raw[done..markup.start]);
        if markup.kind == Kind::Cdata {
            out.push_str(&raw[markup.start + CDATA_OPEN.len()..markup.end - CDATA_CLOSE.len()]);
        }
        done = markup.end;
    }
    push_unescaped(out, &raw[done..]);
}

fn push_unescaped(out: &mut String, mut raw: &str) {
    while let Some(ampersand) = memchr(b'&', raw.as_bytes()) {
        out.push_str(&raw[..ampersand]);
        let after = &raw[ampersand + 1..];
        let (character, rest) = reference(after).unwrap_or(('&', after));
        out.push(character);
        raw = rest;
    }
    out.push_str(raw);
}

/// The character named by the text after an `&`, and what follows its `;`.
fn reference(after: &str) -> Option<(char, &str)> {
    let length = after.bytes().take(LONGEST_REFERENCE).position(|byte| byte == b';')?;
    let character = match &after[..length] {
        "lt" => '<',
        "gt" => '>',
        "amp" => '&',
        "quot" => '"',
        "apos" => '\'',
        name => {
            let number = name.strip_prefix('#').filter(|number| !number.contains('+'))?;
            let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |digits| (digits, 16));
            char::from_u32(u32::from_str_radix(digits, radix).ok()?)?
        }
    };
    Some((character, &after[length + 1..]))
}

/// The `name=value` pairs in the rest of a start tag, quoted or not. Words without a value are passed over.
pub(super) fn attributes(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (before, after) = rest.split_once('=')?;
        let (before, after) = (before.trim_ascii_end(), after.trim_ascii_start());
        let name_start = before.bytes().rposition(|byte| byte.is_ascii_whitespace()).map_or(0, |space| space + 1);
        let split = match after.as_bytes().first() {
            Some(&quote @ (b'"' | b'\'')) => after[1..].split_once(char::from(quote)),
            _ => after.split_once(char::is_whitespace),
        };
        let value;
        (value, rest) = split.unwrap_or((after.trim_matches(['"', '\'', '/', '>']), ""));
        Some((&before[name_start..], value))
    })
}
