//! `acsctl task`

mod control;
mod create;
pub(crate) mod diagnose;
mod step_view;
mod steps;
mod values;
pub(crate) mod view;
mod wait;

use crate::client::{Call, Client, Connection, MAX_ANSWER};
use crate::failure::Result;
use crate::input;
use crate::output::{Format, Output};
use acsd_proto::v1::task::State;
use acsd_proto::v1::task_service_client::TaskServiceClient;
use acsd_proto::v1::{GetTaskRequest, ListRunsRequest, ListTasksRequest, Task};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::time::Duration;

const CREATE_HELP: &str = "\
Examples:
  acsctl task create --device ID --set Device.WiFi.SSID.1.SSID=Home --wait
  acsctl task create --device ID --refresh \"\" --wait=2m
  acsctl task create --filter 'tags:trial' --set Device.Time.Enable:boolean=true --rate 50/s --dry-run
  acsctl task create --group north --reboot --window 02:00-05:00 --time-zone Europe/Berlin";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Queue steps for a device, a filter or a group
    #[command(after_help = CREATE_HELP)]
    Create(Box<create::Create>),
    /// Show a task with its results and faults
    #[command(after_help = "Example:\n  acsctl task get 42 -o json")]
    Get {
        #[command(flatten)]
        task: Lookup,
        /// Show the run of this one of its devices
        #[arg(long, value_name = "ID")]
        device: Option<String>,
    },
    /// List what has become of each device of a task; with -o json, their results too
    #[command(after_help = "Example:\n  acsctl task runs 42 --state failed")]
    Runs {
        #[command(flatten)]
        task: Lookup,
        /// Only the runs in this state
        #[arg(long, ignore_case = true, value_parser = state_parser())]
        state: Option<State>,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// List tasks, the newest first
    #[command(after_help = "Example:\n  acsctl task list --state failed --limit 20")]
    List {
        /// Only the tasks of this device
        #[arg(long, value_name = "ID")]
        device: Option<String>,
        /// Only the tasks in this state
        #[arg(long, ignore_case = true, value_parser = state_parser())]
        state: Option<State>,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    #[command(flatten)]
    Control(control::Command),
    /// Make a task that repeats all the steps of another, on the devices where that failed
    #[command(after_help = "Example:\n  acsctl task retry 42 --state failed,expired --wait")]
    Retry(create::Retry),
    /// Wait until a task has finished; exit 0 only if every run succeeded
    #[command(after_help = "Example:\n  acsctl task wait 42 --wait=5m")]
    Wait {
        #[command(flatten)]
        task: Lookup,
        /// Stop waiting after this long; the task stays
        #[arg(long, value_name = "DURATION", value_parser = input::duration)]
        wait: Option<Duration>,
    },
}

#[derive(clap::Args)]
pub(crate) struct Lookup {
    /// The task's id
    id: String,
    /// Show secrets, which are otherwise masked
    #[arg(long)]
    reveal: bool,
}

fn state_parser() -> impl TypedValueParser<Value = State> {
    let open = ["scheduled", "queued", "running", "paused", "held"];
    PossibleValuesParser::new(open.into_iter().chain([
        "succeeded",
        "failed",
        "unknown",
        "expired",
        "cancelled",
        "skipped",
    ]))
    .try_map(|name| State::from_str_name(&name.to_uppercase()).ok_or("not a state"))
}

pub(crate) fn service(node: Connection) -> TaskServiceClient<Connection> {
    TaskServiceClient::new(node).max_decoding_message_size(MAX_ANSWER)
}

impl Command {
    pub(crate) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        match self {
            Self::Create(create) => create.run(client, output).await,
            Self::Get { task, device } => output.show(&task.get_run(client, device).await?, view::describe),
            Self::Runs { task: Lookup { id, reveal }, state, limit } => {
                let (state, with_results) = (state.unwrap_or_default().into(), output.format == Format::Json);
                let fetch = async |page_size, page_token| {
                    let request =
                        ListRunsRequest { task: id.clone(), state, with_results, reveal, page_size, page_token };
                    let page = client.call(Call::Read, async |node| service(node).list_runs(request.clone()).await);
                    page.await.map(|page| (page.runs, page.next_page_token))
                };
                output.list(limit, fetch).await
            }
            Self::List { device, state, limit } => {
                let (device, state) = (device.unwrap_or_default(), state.unwrap_or_default().into());
                let fetch = async |page_size, page_token| {
                    let request = ListTasksRequest { device: device.clone(), state, page_size, page_token };
                    let page = client.call(Call::Read, async |node| service(node).list_tasks(request.clone()).await);
                    page.await.map(|page| (page.tasks, page.next_page_token))
                };
                output.list(limit, fetch).await
            }
            Self::Control(control) => control.run(client, output).await,
            Self::Retry(retry) => retry.run(client, output).await,
            Self::Wait { task, wait } => {
                let current = task.get(client).await?;
                wait::wait(client, output, current, wait, task.reveal).await
            }
        }
    }
}

impl Lookup {
    async fn get(&self, client: &mut Client) -> Result<Task> {
        self.get_run(client, None).await
    }

    async fn get_run(&self, client: &mut Client, device: Option<String>) -> Result<Task> {
        let request = GetTaskRequest { id: self.id.clone(), reveal: self.reveal, device: device.unwrap_or_default() };
        client.call(Call::Read, async |node| service(node).get_task(request.clone()).await).await
    }
}
