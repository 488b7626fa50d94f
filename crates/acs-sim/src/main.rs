//! The `acs-sim` program: runs a fleet until it is told to stop, and says how it is getting on.

mod arguments;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use acs_sim::{Fleet, Ledger, Progress, Quirk};
use anyhow::{Context, Result, bail};
use clap::Parser;
use serde::{Serialize, Serializer};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, interval_at, sleep};

use crate::arguments::Arguments;

const REPORT_EVERY: Duration = Duration::from_secs(1);

#[tokio::main]
async fn main() -> ExitCode {
    match run(Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(arguments: Arguments) -> Result<()> {
    if arguments.list_quirks {
        let list: String =
            Quirk::ALL.iter().map(|(usage, description)| format!("{usage:30} {description}\n")).collect();
        return Ok(io::stdout().write_all(list.as_bytes())?);
    }
    let config = arguments.fleet_config()?;
    let (devices, acs) = (config.devices, config.acs_urls.join(", "));
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let fleet = Fleet::start(config).await?;
    // Opened now, so that a path that cannot be written does not cost a whole run.
    let ledger_file = arguments
        .ledger
        .as_ref()
        .map(|path| File::create(path).with_context(|| format!("cannot write the ledger to {}", path.display())));
    let ledger_file = ledger_file.transpose()?;
    eprintln!("Simulating {devices} device(s) against {acs}; the first is {}.", fleet.device(0).id());
    eprintln!("They take connection requests on {}. Press Ctrl-C to stop.", fleet.address());

    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        () = sleep(arguments.duration.unwrap_or(Duration::MAX)) => {}
        () = report_changes(&fleet) => {}
    }
    fleet.stop().await;
    let progress = fleet.progress();
    eprintln!("Stopped: {}", summary(&progress, devices));
    if let Some(file) = ledger_file {
        write_ledgers(&fleet, file).context("cannot write the ledger")?;
    }
    if let Progress { completed_sessions: 0, last_error: Some(error), .. } = progress {
        bail!("no session succeeded: {error}");
    }
    Ok(())
}

/// Prints a line for each second in which anything happened.
async fn report_changes(fleet: &Fleet) {
    let started = Instant::now();
    let mut ticks = interval_at(started + REPORT_EVERY, REPORT_EVERY);
    let mut before = Progress::default();
    loop {
        ticks.tick().await;
        let now = fleet.progress();
        if now != before {
            let (seconds, rate) = (started.elapsed().as_secs(), now.completed_sessions - before.completed_sessions);
            eprintln!("{seconds:>5} s  {}, {} open, {rate}/s", summary(&now, fleet.devices().len()), now.open_sessions);
        }
        if let Some(error) = now.last_error.as_ref().filter(|_| now.last_error != before.last_error) {
            eprintln!("         latest failure: {error}");
        }
        before = now;
    }
}

fn summary(progress: &Progress, devices: usize) -> String {
    let Progress { registered, completed_sessions, failed_sessions, .. } = progress;
    format!("{registered}/{devices} registered; sessions: {completed_sessions} completed, {failed_sessions} failed")
}

/// Writes a JSON array with an object for each device, one at a time.
fn write_ledgers(fleet: &Fleet, file: File) -> Result<()> {
    #[derive(Serialize)]
    struct Entry {
        id: String,
        #[serde(flatten)]
        ledger: Ledger,
    }
    let mut out = BufWriter::new(file);
    let entries = fleet.devices().map(|device| Entry { id: device.id(), ledger: device.ledger() });
    serde_json::Serializer::pretty(&mut out).collect_seq(entries)?;
    writeln!(out)?;
    Ok(out.flush()?)
}
