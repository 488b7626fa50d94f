//! The command-line client of acsd. Data goes to stdout and all else to stderr; logic lives in the server.

mod apply;
mod client;
mod device;
mod event;
mod failure;
mod group;
mod input;
mod leader;
mod member;
mod offline;
mod output;
mod partition;
mod queue;
mod snapshot;
mod status;
mod task;
mod terminal;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use client::Client;
use failure::Result;
use output::{Format, Output};
use std::process::ExitCode;

const AFTER_HELP: &str = "\
Examples:
  acsctl device list --filter 'last_contact > -1h'
  acsctl task create --device ID --set Device.WiFi.SSID.1.SSID=Home --wait

Exit codes: 0 success, 1 failure, 2 bad usage, 3 no connection or no leader, 4 a write whose outcome is unknown";

/// Manage the devices of an acsd cluster
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to print data
    #[arg(long, short, global = true, env = "ACSCTL_OUTPUT", value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    connection: client::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Show the leader and the nodes
    #[command(after_help = "Example:\n  acsctl status --endpoints acs-0:7557,acs-1:7557")]
    Status,
    /// Find devices, and see or change what is recorded of them
    #[command(subcommand, after_help = "Example:\n  acsctl device list --filter 'tags:vip'")]
    Device(device::Command),
    /// Have devices do something, and follow it
    #[command(subcommand, after_help = "Example:\n  acsctl task create --device ID --reboot --wait")]
    Task(task::Command),
    /// See what runs next, and why the rest waits
    #[command(subcommand, after_help = "Example:\n  acsctl queue list")]
    Queue(queue::Command),
    /// Name sets of devices, for tasks to target
    #[command(subcommand, after_help = "Example:\n  acsctl group create vips --filter 'tags:vip'")]
    Group(group::Command),
    /// Make or replace the groups in a YAML file
    #[command(after_help = "Example:\n  printf 'kind: Group\\nname: vips\\nmatch: tags:vip\\n' | acsctl apply -f -")]
    Apply(apply::Command),
    /// See what has happened
    #[command(subcommand, after_help = "Example:\n  acsctl event list --device ID")]
    Event(event::Command),
    /// See, drain, weigh, remove and compare the nodes
    #[command(subcommand, after_help = "Example:\n  acsctl member drain acs-2")]
    Member(member::Command),
    /// Choose which node leads
    #[command(subcommand, after_help = "Example:\n  acsctl leader transfer acs-1")]
    Leader(leader::Command),
    /// See which node works for which devices
    #[command(subcommand, after_help = "Example:\n  acsctl partition list --node acs-1")]
    Partition(partition::Command),
    /// Back up the cluster, or start a new one from a backup
    #[command(subcommand, after_help = "Example:\n  acsctl snapshot save backup.snapshot")]
    Snapshot(snapshot::Command),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(acsctl completions bash)")]
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

// The worker keeps the connection alive while this thread waits on a slow reader of stdout.
#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    run(parse()).await.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}

/// A variable that is empty counts as unset, as templates leave them so.
fn parse() -> Cli {
    let is_blank = |name| std::env::var(name).is_ok_and(|value| value.trim().is_empty());
    let unset_if_blank = |flag: clap::Arg| {
        if flag.get_env().is_some_and(|name| is_blank(name.to_owned())) { flag.env(None) } else { flag }
    };
    let matches = Cli::command().mut_args(unset_if_blank).get_matches();
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

async fn run(cli: Cli) -> Result {
    let output = &mut Output::new(cli.output, std::io::stdout());
    let client = || Client::new(&cli.connection);
    match cli.command {
        Command::Status => status::run(&mut client()?, output).await,
        Command::Device(command) => command.run(&mut client()?, output).await,
        Command::Task(command) => command.run(&mut client()?, output).await,
        Command::Queue(command) => command.run(&mut client()?, output).await,
        Command::Group(command) => command.run(&mut client()?, output).await,
        Command::Apply(command) => command.run(&mut client()?, output).await,
        Command::Event(command) => command.run(&mut client()?, output).await,
        Command::Member(command) => command.run(client, output).await,
        Command::Leader(command) => command.run(&mut client()?, output).await,
        Command::Partition(command) => command.run(&mut client()?, output).await,
        Command::Snapshot(command) => command.run(client, output).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "acsctl", &mut script);
            output.write(script)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example() {
        fn check(command: &clap::Command) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("Example"), "{} has no example", command.get_name());
            command.get_subcommands().for_each(check);
        }
        Cli::command().debug_assert();
        check(&Cli::command());
    }
}
