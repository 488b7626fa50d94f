//! Data on stdout, as tables or JSON. A reader that has gone away is not an error.

use crate::failure::{Failure, Result};
use crate::terminal::{is_unprintable, printable};
use acsd_proto::Timestamp;
use serde::Serialize;
use std::io::{ErrorKind, Write};

/// A column is padded to its widest cell, up to this many characters.
const WIDEST: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// For people
    Table,
    /// For scripts: the proto3 mapping of the API's messages
    Json,
}

/// A message that is a row in lists.
pub(crate) trait Row: Serialize {
    /// The list's key in JSON.
    const KEY: &str;
    const HEADINGS: &[&str];
    fn cells(&self) -> Vec<String>;
}

pub(crate) struct Output {
    pub(crate) format: Format,
    sink: Box<dyn Write>,
    closed: bool,
}

impl Output {
    pub(crate) fn new(format: Format, sink: impl Write + 'static) -> Self {
        Self { format, sink: Box::new(sink), closed: false }
    }

    pub(crate) fn write(&mut self, text: impl AsRef<[u8]>) -> Result {
        match self.sink.write_all(text.as_ref()).and_then(|()| self.sink.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.closed = true,
            result => result.map_err(|error| Failure::Failed(format!("cannot write the output: {error}")))?,
        }
        Ok(())
    }

    /// Prints one message: its JSON, or the text that `describe` makes of it.
    pub(crate) fn show<T: Serialize>(&mut self, message: &T, describe: impl FnOnce(&T) -> String) -> Result {
        match self.format {
            Format::Json => self.write(json(serde_json::to_string_pretty(message))? + "\n"),
            Format::Table => self.write(describe(message)),
        }
    }

    /// Prints a list of at most `limit` rows, holding one page at a time.
    ///
    /// `fetch` turns a page's size and token into its rows and the next token.
    pub(crate) async fn list<T: Row>(
        &mut self,
        limit: Option<u32>,
        mut fetch: impl AsyncFnMut(i32, String) -> Result<(Vec<T>, String)>,
    ) -> Result {
        // The server lowers this to what suits the list.
        const PAGE: usize = 10_000;
        let limit = limit.map_or(usize::MAX, |limit| limit as usize);
        let (mut token, mut printed, mut table) = (String::new(), 0, Table::default());
        loop {
            let (rows, next) = fetch((limit - printed).min(PAGE) as i32, token).await?;
            let rows = &rows[..rows.len().min(limit - printed)];
            let text = match self.format {
                Format::Json => json_rows(rows, printed == 0)?,
                Format::Table => table.rows(rows, printed == 0),
            };
            self.write(text)?;
            printed += rows.len();
            if next.is_empty() || printed == limit || self.closed {
                break;
            }
            token = next;
        }
        match (self.format, printed) {
            (Format::Json, 0) => self.write(format!("{{\"{}\": []}}\n", T::KEY))?,
            (Format::Json, _) => self.write("\n]}\n")?,
            (Format::Table, 0) => crate::terminal::note("none found"),
            (Format::Table, _) => {}
        }
        Ok(())
    }
}

fn json_rows<T: Row>(rows: &[T], first: bool) -> Result<String> {
    let mut text = String::new();
    for row in rows {
        text += &if first && text.is_empty() { format!("{{\"{}\": [\n  ", T::KEY) } else { ",\n  ".into() };
        text += &json(serde_json::to_string(row))?;
    }
    Ok(text)
}

/// JSON lets some control characters stand as they are. Escaping them changes no value.
fn json(encoded: serde_json::Result<String>) -> Result<String> {
    let encoded = encoded.map_err(|error| Failure::Failed(format!("cannot show the answer as JSON: {error}")))?;
    let mut safe = String::with_capacity(encoded.len());
    for c in encoded.chars() {
        if c != '\n' && is_unprintable(c) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    Ok(safe)
}

/// Aligns rows that arrive in batches. Columns only ever widen.
#[derive(Default)]
pub(crate) struct Table {
    widths: Vec<usize>,
}

impl Table {
    pub(crate) fn rows<T: Row>(&mut self, rows: &[T], with_headings: bool) -> String {
        let headings = (with_headings && !rows.is_empty()).then(|| T::HEADINGS.iter().map(|&h| h.into()).collect());
        self.align("", headings.into_iter().chain(rows.iter().map(Row::cells)))
    }

    pub(crate) fn align(&mut self, indent: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
        let rows: Vec<Vec<_>> = rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
        for row in &rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.chars().count().min(WIDEST).max(*width);
            }
        }
        let mut text = String::new();
        for row in rows {
            let line: String = row.iter().zip(&self.widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
            text.extend([indent, line.trim_end(), "\n"]);
        }
        text
    }
}

/// A line for each property that has a value.
pub(crate) fn properties<const N: usize>(properties: [(&str, String); N]) -> String {
    let known = properties.into_iter().filter(|(_, value)| !value.is_empty());
    Table::default().align("", known.map(|(name, value)| vec![format!("{name}:"), value]))
}

/// Keeps an empty cell from shifting the columns that `awk` sees.
pub(crate) fn or_dash(cell: &str) -> String {
    if cell.is_empty() { "-" } else { cell }.into()
}

fn timestamp(time: Option<Timestamp>) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_second(time?.seconds).ok()
}

/// A time with its distance from now; empty if there is none.
pub(crate) fn time(time: Option<Timestamp>) -> String {
    timestamp(time).map(|at| format!("{at} ({})", age(time))).unwrap_or_default()
}

pub(crate) fn date_time(time: Option<Timestamp>) -> String {
    timestamp(time).map_or("-".into(), |at| at.to_string())
}

/// How long ago a time was, in its largest useful unit.
pub(crate) fn age(time: Option<Timestamp>) -> String {
    let Some(time) = timestamp(time) else { return "-".into() };
    let seconds = jiff::Timestamp::now().as_second() - time.as_second();
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds.abs() >= 2 * size).unwrap_or((1, 's'));
    let amount = (seconds.abs() + size / 2) / size;
    if seconds < 0 { format!("in {amount}{unit}") } else { format!("{amount}{unit} ago") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_value_without_raw_control_characters() {
        let value = "a\x1b\x7f\u{9b}\u{202e}\n";
        let text = json(serde_json::to_string(value)).unwrap();
        assert!(!text.contains(is_unprintable));
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), value);
    }
}
