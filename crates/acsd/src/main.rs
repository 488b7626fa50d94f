//! The server program. It reads the settings, keeps the keys and wires the parts together; it has no logic about devices.
//!
//! What is meant for a person at the terminal goes to stdout, and the log to stderr.

mod banner;
mod cli;
mod credentials;
mod demo;
mod files;
mod keys;
mod logging;
mod net;
mod offline;
mod running;
mod settings;
mod signals;
mod tls;

use anyhow::{Context, Result};
use cli::{Cli, Mode};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use settings::{Sources, WrongSetting};
use std::io::{self, Write};
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Sessions are cheap, so more threads than this mostly cost memory.
const DEFAULT_THREADS: usize = 4;
const BAD_USAGE: u8 = 2;

fn main() -> ExitCode {
    let (cli, sources) = match Cli::load() {
        Ok(loaded) => loaded,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            return ExitCode::from(BAD_USAGE);
        }
    };
    logging::start(&cli.settings, cli.demo);
    match run(&cli, &sources) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging::fatal(&cli.settings, &error);
            if error.is::<WrongSetting>() { ExitCode::from(BAD_USAGE) } else { ExitCode::FAILURE }
        }
    }
}

fn run(cli: &Cli, sources: &Sources) -> Result<()> {
    raise_open_file_limit();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // One core is left to Raft and the disk, which have threads of their own.
    let threads = cli.settings.threads.map_or((cores - 1).clamp(1, DEFAULT_THREADS), usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let runtime = runtime.context("cannot start the threads")?;
    let outcome = runtime.block_on(Box::pin(async {
        match &cli.mode {
            Some(Mode::Restore { snapshot }) => offline::restore(&cli.settings, snapshot),
            Some(Mode::Recover { yes }) => offline::recover(&cli.settings, *yes).await,
            None if cli.demo => demo::run(cli, sources, &signals::watch(cli.stop_with_stdin)?).await,
            None => running::run(&cli.settings, &signals::watch(cli.stop_with_stdin)?).await,
        }
    }));
    // All that must be on disk is by now, so a search or a name lookup in progress is not waited for.
    runtime.shutdown_background();
    outcome
}

/// Every open session is a socket, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!(%cause, limit = limit.current, "cannot raise the limit on open files; raise it with ulimit -n");
    }
}
