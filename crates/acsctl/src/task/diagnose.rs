//! `acsctl device ping`, `traceroute` and `speedtest`: a task that is waited for and shown as its answer.

use super::step_view::{details, outcome, title};
use super::{Lookup, service, wait};
use crate::client::{Call, Client};
use crate::failure::{Failure, Result};
use crate::input::{self, Change};
use crate::output::{Output, Table};
use crate::terminal::printable;
use acsd_proto::v1::step::diagnose::{Download, Ping, Test, Traceroute, Upload};
use acsd_proto::v1::step::{Diagnose, Kind};
use acsd_proto::v1::step_result::Diagnosis;
use acsd_proto::v1::task::Target;
use acsd_proto::v1::{CreateTaskRequest, Step, Task};
use clap::value_parser;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Have a device ping a host; exit 0 only if an echo came back
    #[command(after_help = "Example:\n  acsctl device ping 0AC5E1-Gateway-00123 example.com")]
    Ping {
        #[command(flatten)]
        options: Options,
        /// A host name or an IP address
        host: String,
        /// How many echoes to send [default: 4]
        #[arg(long, short, value_name = "N", value_parser = value_parser!(u32).range(1..))]
        count: Option<u32>,
    },
    /// Have a device trace the route to a host
    #[command(after_help = "Example:\n  acsctl device traceroute 0AC5E1-Gateway-00123 example.com")]
    Traceroute {
        #[command(flatten)]
        options: Options,
        /// A host name or an IP address
        host: String,
        /// Give up after this many hops [default: 30]
        #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
        max_hops: Option<u32>,
    },
    /// Have a device time a download, an upload or both (TR-143)
    #[command(
        after_help = "Example:\n  acsctl device speedtest 0AC5E1-Gateway-00123 --download http://speed.example/100MB"
    )]
    Speedtest {
        #[command(flatten)]
        options: Options,
        /// The file to fetch
        #[arg(long, value_name = "URL", required_unless_present = "upload")]
        download: Option<String>,
        /// Where to send data
        #[arg(long, value_name = "URL")]
        upload: Option<String>,
        /// How much to send [default: 10000000]
        #[arg(long, value_name = "N", requires = "upload", value_parser = value_parser!(u32).range(1..))]
        upload_bytes: Option<u32>,
    },
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The device's id
    id: String,
    /// Test from this interface of the device
    #[arg(long, value_name = "PATH")]
    interface: Option<String>,
    /// Give up if the device has not answered after this long
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = input::duration)]
    ttl: Duration,
    #[command(flatten)]
    change: Change,
}

impl Command {
    pub(crate) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        let (options, tests) = match self {
            Self::Ping { options, host, count } => {
                (options, vec![Test::Ping(Ping { host, count: count.unwrap_or(0) })])
            }
            Self::Traceroute { options, host, max_hops } => {
                (options, vec![Test::Traceroute(Traceroute { host, max_hops: max_hops.unwrap_or(0) })])
            }
            Self::Speedtest { options, download, upload, upload_bytes } => {
                let download = download.map(|url| Test::Download(Download { url }));
                let upload = upload.map(|url| Test::Upload(Upload { url, size_bytes: upload_bytes.unwrap_or(0) }));
                (options, download.into_iter().chain(upload).collect())
            }
        };
        options.run(tests, client, output).await
    }
}

impl Options {
    async fn run(self, tests: Vec<Test>, client: &mut Client, output: &mut Output) -> Result {
        let step = |test| {
            let diagnose = Diagnose { test: Some(test), interface: self.interface.clone().unwrap_or_default() };
            Step { kind: Some(Kind::Diagnose(diagnose)), name: String::new() }
        };
        let (target, steps) = (Some(Target::Device(self.id.clone())), tests.into_iter().map(step).collect());
        let request = CreateTaskRequest {
            task: Some(Task { target, steps, ttl: Some(self.ttl.into()), ..Default::default() }),
            request_id: self.change.request_id.clone(),
            validate_only: self.change.dry_run,
            confirm_disruption: false,
        };
        let send = async |node| service(node).create_task(request.clone()).await;
        let task = client.call(Call::Write(&request.request_id), send).await?;
        if self.change.dry_run {
            self.change.report("");
            return output.show(&task, answer);
        }

        let lookup = Lookup { id: task.id.clone(), reveal: false };
        let ending = wait::wait(client, &mut Output::new(output.format, std::io::sink()), task, None, false).await;
        if let Err(Failure::Unavailable(_)) = ending {
            return ending;
        }
        let task = lookup.get(client).await?;
        output.show(&task, answer)?;
        let mut results = task.run.iter().flat_map(|run| &run.results);
        if results.any(|result| matches!(result.diagnosis, Some(Diagnosis::Ping(ping)) if ping.received == 0)) {
            return Err(Failure::Failed("no echo came back".into()));
        }
        ending
    }
}

fn answer(task: &Task) -> String {
    let results = task.steps.iter().zip(task.run.iter().flat_map(|run| &run.results));
    let lines = results.filter(|(_, result)| result.diagnosis.is_some()).map(|(step, result)| {
        printable(&(title(step) + &outcome(result))) + "\n" + &Table::default().align("  ", details(step, Some(result)))
    });
    lines.collect()
}
