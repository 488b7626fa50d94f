//! `acsctl task`

pub(crate) mod diagnose;
mod step_view;
mod steps;
mod view;
mod wait;

use crate::client::{Call, Client, Connection, MAX_ANSWER};
use crate::failure::Result;
use crate::input::{self, Change};
use crate::output::Output;
use acsd_proto::v1::step::Kind;
use acsd_proto::v1::task::{State, Target};
use acsd_proto::v1::task_service_client::TaskServiceClient;
use acsd_proto::v1::{CancelTaskRequest, CreateTaskRequest, GetTaskRequest, ListTasksRequest, Task};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::time::Duration;

const CREATE_HELP: &str = "\
Examples:
  acsctl task create --device ID --set Device.WiFi.SSID.1.SSID=Home --wait
  acsctl task create --device ID --refresh \"\" --wait=2m
  acsctl task create --device ID --set Device.Time.Enable:boolean=true --reboot";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Queue steps for a device, and ask it to connect
    #[command(after_help = CREATE_HELP)]
    Create(Create),
    /// Show a task with its results and faults
    #[command(after_help = "Example:\n  acsctl task get 42 -o json")]
    Get(Lookup),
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
    /// Cancel a task that has not finished
    #[command(after_help = "Example:\n  acsctl task cancel 42")]
    Cancel {
        /// The task's id
        id: String,
        #[command(flatten)]
        change: Change,
    },
    /// Wait until a task has finished; exit 0 only if it succeeded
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

#[derive(clap::Args)]
pub(crate) struct Create {
    /// The device's id
    #[arg(long, value_name = "ID")]
    device: String,
    #[command(flatten)]
    steps: steps::StepFlags,
    /// Wait for the end, or at most DURATION; exit 0 only if the task succeeded
    #[arg(long, value_name = "DURATION", require_equals = true, value_parser = input::duration)]
    wait: Option<Option<Duration>>,
    /// How long the task may wait for the device [default: 1h with a reboot or reset, otherwise 7d]
    #[arg(long, value_name = "DURATION", value_parser = input::duration)]
    ttl: Option<Duration>,
    /// Show secrets, which are otherwise masked
    #[arg(long, requires = "wait")]
    reveal: bool,
    #[command(flatten)]
    change: Change,
}

fn state_parser() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(["queued", "running", "held", "succeeded", "failed", "unknown", "expired", "cancelled"])
        .try_map(|name| State::from_str_name(&name.to_uppercase()).ok_or("not a state"))
}

fn service(node: Connection) -> TaskServiceClient<Connection> {
    TaskServiceClient::new(node).max_decoding_message_size(MAX_ANSWER)
}

impl Command {
    pub(crate) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        match self {
            Self::Create(create) => create.run(client, output).await,
            Self::Get(task) => output.show(&task.get(client).await?, view::describe),
            Self::List { device, state, limit } => {
                let (device, state) = (device.unwrap_or_default(), state.unwrap_or_default().into());
                let fetch = async |page_size, page_token| {
                    let request = ListTasksRequest { device: device.clone(), state, page_size, page_token };
                    let page = client.call(Call::Read, async |node| service(node).list_tasks(request.clone()).await);
                    page.await.map(|page| (page.tasks, page.next_page_token))
                };
                output.list(limit, fetch).await
            }
            Self::Cancel { id, change } => {
                let request_id = change.request_id.clone();
                let request = CancelTaskRequest { id, request_id, validate_only: change.dry_run };
                let send = async |node| service(node).cancel_task(request.clone()).await;
                let task = client.call(Call::Write(&change.request_id), send).await?;
                change.report(&view::status(&task));
                output.show(&task, view::describe)
            }
            Self::Wait { task, wait } => {
                let current = task.get(client).await?;
                wait::wait(client, output, current, wait, task.reveal).await
            }
        }
    }
}

impl Lookup {
    async fn get(&self, client: &mut Client) -> Result<Task> {
        let request = GetTaskRequest { id: self.id.clone(), reveal: self.reveal };
        client.call(Call::Read, async |node| service(node).get_task(request.clone()).await).await
    }
}

impl Create {
    async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        let steps = self.steps.steps()?;
        let destructive = steps.iter().filter_map(|step| match &step.kind {
            Some(Kind::FactoryReset(_)) => Some(format!("reset {} to its factory settings", self.device)),
            Some(Kind::DeleteObject(object)) => Some(format!("delete {} from {}", object.path, self.device)),
            _ => None,
        });
        let destructive: Vec<_> = destructive.collect();
        if !destructive.is_empty() {
            self.change.confirm(&destructive.join(" and "))?;
        }

        let target = Some(Target::Device(self.device));
        let request = CreateTaskRequest {
            task: Some(Task { target, steps, ttl: self.ttl.map(Into::into), ..Default::default() }),
            request_id: self.change.request_id.clone(),
            validate_only: self.change.dry_run,
        };
        let send = async |node| service(node).create_task(request.clone()).await;
        let task = client.call(Call::Write(&request.request_id), send).await?;
        match self.wait {
            Some(limit) if !self.change.dry_run => wait::wait(client, output, task, limit, self.reveal).await,
            _ => {
                output.show(&task, view::describe)?;
                let Task { id, .. } = &task;
                self.change
                    .report(&format!("task {id} is {}; follow it with: acsctl task wait {id}", view::state(&task)));
                Ok(())
            }
        }
    }
}
