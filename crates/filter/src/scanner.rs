//! The words of a filter. The parser says which kind it expects, since `:` ends a name but not a value.

use crate::error::Mistake;
use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Has,
}

impl Operator {
    pub(crate) fn orders(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual | Self::Has)
    }

    /// Whether a value that stands in `order` to the literal passes.
    pub(crate) fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Equal | Self::Has => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

/// The right side of a comparison, with its escapes resolved.
pub(crate) struct Literal {
    /// The pieces between its wildcards; one piece if it has none.
    pub(crate) pieces: Vec<String>,
    pub(crate) quoted: bool,
    pub(crate) offset: usize,
}

impl Literal {
    pub(crate) fn text(&self) -> String {
        self.pieces.join("*")
    }

    pub(crate) fn has_wildcard(&self) -> bool {
        self.pieces.len() > 1
    }
}

pub(crate) struct Scanner<'a> {
    length: usize,
    rest: &'a str,
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

fn ends_value(c: char) -> bool {
    is_blank(c) || matches!(c, '(' | ')' | '"' | '\'')
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { length: text.len(), rest: text.trim_start_matches(is_blank) }
    }

    /// Where the next word starts.
    pub(crate) fn offset(&self) -> usize {
        self.length - self.rest.len()
    }

    pub(crate) fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start_matches(is_blank);
        taken
    }

    pub(crate) fn symbol(&mut self, symbol: &str) -> bool {
        let found = self.rest.starts_with(symbol);
        if found {
            self.take(symbol.len());
        }
        found
    }

    /// The next unquoted word, which is left in place.
    pub(crate) fn peek_word(&self) -> &'a str {
        &self.rest[..self.rest.find(ends_value).unwrap_or(self.rest.len())]
    }

    pub(crate) fn keyword(&mut self, keyword: &str) -> bool {
        self.peek_word() == keyword && self.symbol(keyword)
    }

    /// A field or path; empty if there is none here.
    pub(crate) fn name(&mut self) -> &'a str {
        let word = self.peek_word();
        self.take(word.find(['=', '!', '<', '>', ':', '~', ',']).unwrap_or(word.len()))
    }

    pub(crate) fn operator(&mut self) -> Result<Option<Operator>, Mistake> {
        use Operator::*;
        let foreign = [("==", "="), ("<>", "!="), ("=>", ">="), ("=<", "<="), ("=~", ":"), ("~", ":")];
        if let Some((wrong, right)) = foreign.iter().find(|(wrong, _)| self.rest.starts_with(wrong)) {
            let problem = format!("`{wrong}` is not an operator");
            return Err(Mistake::new(self.offset(), problem, format!("write `{right}`")));
        }
        let operators = [
            ("<=", LessOrEqual),
            (">=", GreaterOrEqual),
            ("!=", NotEqual),
            ("<", Less),
            (">", Greater),
            ("=", Equal),
            (":", Has),
        ];
        Ok(operators.into_iter().find(|(symbol, _)| self.symbol(symbol)).map(|(_, operator)| operator))
    }

    pub(crate) fn literal(&mut self) -> Result<Literal, Mistake> {
        let offset = self.offset();
        if let Some(quote @ ('"' | '\'')) = self.peek() {
            return Ok(Literal { pieces: self.quoted(quote)?, quoted: true, offset });
        }
        let word = self.peek_word();
        if matches!(word, "" | "AND" | "OR" | "NOT") || word.starts_with(['=', '<', '>', '!']) {
            return Err(Mistake::new(offset, "a value is missing", "write one here; empty text is \"\""));
        }
        if word.starts_with(['“', '”', '‘', '’']) {
            return Err(Mistake::new(offset, "a typographic quote cannot open a value", "use a plain \""));
        }
        // Taken as text, another language's list or conjunction would match no device, or with `!=` every one.
        if let Some(index) = word.find([',', ';', '|', '&', '[', '{', '`']) {
            let problem = format!("`{}` cannot be part of a value without quotes", &word[index..=index]);
            let remedy = "join with AND or OR, as in oui = (0AC5E1 OR 0AC5E2), or put the value in quotes";
            return Err(Mistake::new(offset + index, problem, remedy));
        }
        let pieces = self.take(word.len()).split('*').map(str::to_owned).collect();
        Ok(Literal { pieces, quoted: false, offset })
    }

    fn quoted(&mut self, quote: char) -> Result<Vec<String>, Mistake> {
        let (mut pieces, mut piece) = (Vec::new(), String::new());
        let mut chars = self.rest.char_indices().skip(1);
        while let Some((index, c)) = chars.next() {
            match c {
                '*' => pieces.push(std::mem::take(&mut piece)),
                '\\' => piece.push(match chars.next() {
                    Some((_, c @ ('"' | '\'' | '\\' | '*'))) => c,
                    Some((_, 'n')) => '\n',
                    Some((_, 'r')) => '\r',
                    Some((_, 't')) => '\t',
                    _ => {
                        let remedy = r#"the escapes are \\ \" \' \* \n \r and \t"#;
                        return Err(Mistake::new(self.offset() + index, "unknown escape", remedy));
                    }
                }),
                c if c == quote => {
                    self.take(index + 1);
                    pieces.push(piece);
                    return Ok(pieces);
                }
                c => piece.push(c),
            }
        }
        Err(Mistake::new(self.offset(), "this quote is never closed", format!("end the text with {quote}")))
    }
}
