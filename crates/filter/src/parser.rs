//! The grammar. As AIP-160 has it, `OR` binds tighter than `AND`:
//!
//! ```text
//! all  = any { ["AND"] any }
//! any  = term { "OR" term }
//! term = ("NOT" | "-") term | "(" all ")" | name operator (literal | "(" all-of-literals ")")
//! ```

use crate::condition::{Condition, Left};
use crate::error::{Mistake, quote};
use crate::field::{Field, check_path};
use crate::scanner::{Operator, Scanner};
use crate::{Expression, Filter, MAX_DEPTH, MAX_LENGTH, MAX_PATHS};

pub(crate) fn parse(text: &str) -> Result<Filter, Mistake> {
    if text.len() > MAX_LENGTH {
        let problem = format!("the filter is longer than {MAX_LENGTH} bytes");
        return Err(Mistake::new(MAX_LENGTH, problem, "tag the devices and select the tag"));
    }
    let mut parser = Parser { scanner: Scanner::new(text), paths: Vec::new(), depth: 0, comparing: None };
    let root = if parser.scanner.peek().is_none() { Expression::All(Vec::new()) } else { parser.all()? };
    if parser.scanner.peek().is_some() {
        return Err(Mistake::new(parser.scanner.offset(), "this `)` closes nothing", "remove it, or add a `(`"));
    }
    Ok(Filter { root, paths: parser.paths })
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    paths: Vec<String>,
    depth: usize,
    /// Set inside `tags:(a OR b)`, where each term is a literal for this left side.
    comparing: Option<(Left<'a>, Operator)>,
}

fn join(parts: Vec<Expression>, combine: fn(Vec<Expression>) -> Expression) -> Expression {
    <[Expression; 1]>::try_from(parts).map_or_else(combine, |[only]| only)
}

impl<'a> Parser<'a> {
    fn all(&mut self) -> Result<Expression, Mistake> {
        let mut parts = vec![self.any()?];
        while !matches!(self.scanner.peek(), None | Some(')')) {
            self.scanner.keyword("AND");
            parts.push(self.any()?);
        }
        Ok(join(parts, Expression::All))
    }

    fn any(&mut self) -> Result<Expression, Mistake> {
        let mut parts = vec![self.term()?];
        while self.scanner.keyword("OR") {
            parts.push(self.term()?);
        }
        Ok(join(parts, Expression::Any))
    }

    fn term(&mut self) -> Result<Expression, Mistake> {
        let offset = self.scanner.offset();
        self.refuse_foreign_keyword()?;
        // Among literals a minus is a sign.
        if self.scanner.keyword("NOT") || (self.comparing.is_none() && self.scanner.symbol("-")) {
            return Ok(Expression::Not(Box::new(self.nested(offset, Self::term)?)));
        }
        if self.scanner.symbol("(") {
            let inner = self.nested(offset, Self::all)?;
            if !self.scanner.symbol(")") {
                return Err(Mistake::new(offset, "this `(` is never closed", "add a `)`"));
            }
            return Ok(inner);
        }
        match self.comparing {
            Some((left, operator)) => self.condition(left, operator),
            None => self.comparison(),
        }
    }

    fn nested(
        &mut self,
        offset: usize,
        inner: fn(&mut Self) -> Result<Expression, Mistake>,
    ) -> Result<Expression, Mistake> {
        if self.depth == MAX_DEPTH {
            let problem = format!("the filter nests more than {MAX_DEPTH} deep");
            return Err(Mistake::new(offset, problem, "remove parentheses that are not needed"));
        }
        self.depth += 1;
        let expression = inner(self);
        self.depth -= 1;
        expression
    }

    fn refuse_foreign_keyword(&self) -> Result<(), Mistake> {
        let word = self.scanner.peek_word();
        let meant = match word.to_ascii_uppercase().as_str() {
            "AND" | "&&" | "&" => "AND",
            "OR" | "||" | "|" => "OR",
            "NOT" | "!" => "NOT",
            _ => return Ok(()),
        };
        if word == meant {
            return Ok(());
        }
        Err(Mistake::new(self.scanner.offset(), format!("`{word}` is not a keyword"), format!("write `{meant}`")))
    }

    fn comparison(&mut self) -> Result<Expression, Mistake> {
        let offset = self.scanner.offset();
        let name = self.scanner.name();
        if matches!(name, "" | "AND" | "OR") {
            let remedy = "write a field or path, an operator and a value, as in product_class = \"Gateway\"";
            return Err(Mistake::new(offset, "a comparison is missing", remedy));
        }
        let operator_offset = self.scanner.offset();
        let Some(operator) = self.scanner.operator()? else {
            let remedy = "add one of = != < <= > >= : and a value; a value with spaces needs quotes";
            return Err(Mistake::new(operator_offset, format!("an operator is missing after {}", quote(name)), remedy));
        };
        let left = self.left(name, offset)?;
        if self.scanner.peek() != Some('(') {
            return self.condition(left, operator);
        }
        if !matches!(operator, Operator::Equal | Operator::Has) {
            let remedy = "use `=` or `:`, as in NOT oui = (0AC5E1 OR 0AC5E2)";
            return Err(Mistake::new(operator_offset, "this operator takes a single value", remedy));
        }
        self.comparing = Some((left, operator));
        let choices = self.term();
        self.comparing = None;
        choices
    }

    fn left(&mut self, name: &'a str, offset: usize) -> Result<Left<'a>, Mistake> {
        if !name.contains('.') {
            return Field::named(name, offset).map(Left::Field);
        }
        check_path(name, offset)?;
        let index = self.paths.iter().position(|known| known == name).unwrap_or(self.paths.len());
        if index == MAX_PATHS {
            let problem = format!("the filter names more than {MAX_PATHS} paths");
            return Err(Mistake::new(offset, problem, "use `*` for instance numbers, or search in several steps"));
        }
        if index == self.paths.len() {
            self.paths.push(name.to_owned());
        }
        Ok(Left::Parameter { index, path: name })
    }

    fn condition(&mut self, left: Left<'a>, operator: Operator) -> Result<Expression, Mistake> {
        let literal = self.scanner.literal()?;
        Condition::new(left, operator, &literal).map(Expression::Condition)
    }
}
