//! The command line: what to do, around the settings that say how.

use crate::settings::{Settings, Sources};
use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use std::path::PathBuf;

const AFTER_HELP: &str = "\
Examples:
  acsd                    one node, with its data in ./acsd-data
  acsd --demo             the same, with simulated devices to manage
  acsd --name a --cluster-key-file key --join a:7567,b:7567,c:7567 --bootstrap-expect 3

A setting such as --data-dir is also ACSD_DATA_DIR in the environment and data-dir in the --config file. A flag beats \
the environment, which beats the file.";

/// A clustered TR-069 auto-configuration server
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) mode: Option<Mode>,
    /// Read settings from this TOML file [env: ACSD_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Run on loopback with a simulated fleet, and with the data in ./acsd-demo
    #[arg(long)]
    pub(crate) demo: bool,
    /// Run the demo as a cluster of this many processes
    #[arg(long, requires = "demo", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=9))]
    pub(crate) demo_nodes: Option<u16>,
    /// Stop when stdin ends, so that a child cannot outlive the parent that holds its pipe
    #[arg(long, hide = true)]
    pub(crate) stop_with_stdin: bool,
    #[command(flatten)]
    pub(crate) settings: Settings,
}

#[derive(Subcommand)]
pub(crate) enum Mode {
    /// Fill an empty data directory from a snapshot, as a new cluster of one; unfinished tasks come back held
    #[command(after_help = "Example:\n  acsd restore backup.snapshot --data-dir new --cluster-key-file cluster.key")]
    Restore {
        /// The snapshot file
        snapshot: PathBuf,
    },
    /// After the permanent loss of a majority, make this stopped node a new cluster of one
    #[command(after_help = "Example:\n  acsd recover --data-dir /var/lib/acsd --yes")]
    Recover {
        /// Do it; without this, only show what the node holds
        #[arg(long)]
        yes: bool,
    },
}

impl Cli {
    /// Reads the flags, the environment and the file. A wrong flag ends the process, as does `--help`.
    pub(crate) fn load() -> Result<(Self, Sources)> {
        let matches = Self::command().get_matches();
        let mut cli = Self::from_arg_matches(&matches)?;
        let mut sources = Sources::default();
        let from_variable = std::env::var_os("ACSD_CONFIG").filter(|file| !file.to_string_lossy().trim().is_empty());
        if let Some(file) = cli.config.clone().or(from_variable.map(PathBuf::from)) {
            sources.read_file(&file)?;
        }
        sources.read_environment(std::env::vars_os())?;
        sources.read_flags(&matches);
        cli.settings = sources.settings()?;
        Ok((cli, sources))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_is_in_the_manual() {
        Cli::command().debug_assert();
        let manual = include_str!("../../../docs/configuration.md");
        for flag in Cli::command().get_arguments().filter(|flag| !flag.is_hide_set()).filter_map(clap::Arg::get_long) {
            assert!(manual.contains(&format!("`--{flag}")), "--{flag} is not in docs/configuration.md");
        }
    }
}
