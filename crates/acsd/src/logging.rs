//! The log, on stderr.

use crate::settings::{LogFormat, LogLevel, Settings};
use std::io::{self, IsTerminal, Write};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::{fmt, prelude::*};

/// The demo logs only what goes wrong, so that its instructions stay on the screen.
pub(crate) fn start(settings: &Settings, is_demo: bool) {
    let level = match settings.log_level.unwrap_or(if is_demo { LogLevel::Warn } else { LogLevel::Info }) {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    // Libraries report every retry as an error and, at lower levels, whole messages with their secrets.
    let libraries = if level == LevelFilter::TRACE { LevelFilter::WARN } else { LevelFilter::OFF };
    let logs = tracing_subscriber::registry().with(Targets::new().with_target("acsd", level).with_default(libraries));
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    match settings.log_format {
        LogFormat::Json => logs.with(lines.json().flatten_event(true).with_span_list(false)).init(),
        LogFormat::Text => {
            let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
            logs.with(lines.with_ansi(colour)).init();
        }
    }
}

/// Says why the process is ending.
pub(crate) fn fatal(settings: &Settings, error: &anyhow::Error) {
    match settings.log_format {
        LogFormat::Json => tracing::error!("{error:#}"),
        LogFormat::Text => drop(writeln!(io::stderr(), "error: {error:#}")),
    }
}
