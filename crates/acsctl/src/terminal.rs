//! Talking to the person at the terminal. All text passes through [`printable`], since much of it came from devices.

use crate::failure::{Failure, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::io::{IsTerminal, Write, stderr, stdin};

/// Whether a terminal would obey `c` instead of showing it: control characters, and those that reorder a line.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Writes a line to stderr. If that is closed there is nobody left to tell.
pub(crate) fn note(line: &str) {
    let _ = writeln!(stderr(), "{}", printable(line));
}

pub(crate) fn warn<'a>(warnings: impl IntoIterator<Item = &'a String>) {
    for warning in warnings {
        note(&format!("warning: {warning}"));
    }
}

/// Shows on a terminal, until it is dropped, that something is going on.
pub(crate) fn spinner(what: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(what).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(std::time::Duration::from_millis(120));
    spinner
}

/// Shows on a terminal, until it is dropped, how far a transfer has come.
pub(crate) fn byte_progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left");
    ProgressBar::no_length().with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear)
}

/// Shows on a terminal, until it is dropped, how many of a task's runs have ended.
pub(crate) fn run_progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}").expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Asks whether to go ahead with `action`, which cannot be undone.
pub(crate) fn confirm(action: &str) -> Result {
    if !stdin().is_terminal() {
        return Err(Failure::Usage(format!("this would {action}, and there is no terminal to ask on; add --yes")));
    }
    let _ = write!(stderr(), "This will {}. Go ahead? [y/N] ", printable(action));
    let mut answer = String::new();
    stdin().read_line(&mut answer).map_err(|error| Failure::Failed(format!("cannot read the answer: {error}")))?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::Failed("not confirmed; nothing was changed".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn control_characters_are_shown_not_obeyed() {
        assert_eq!(printable("é\x1b[2J\r\n\u{9b}\u{202e}"), r"é\u{1b}[2J\r\n\u{9b}\u{202e}");
    }
}
