//! Steering tasks that have not finished.

use super::{service, values, view};
use crate::client::{Call, Client};
use crate::failure::{Failure, Result};
use crate::input::Change;
use crate::output::Output;
use crate::terminal;
use acsd_proto::v1::task::State;
use acsd_proto::v1::{ControlTaskRequest, ListTasksRequest, RescheduleTaskRequest, Task};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// End a task that has not finished
    #[command(after_help = "Examples:\n  acsctl task cancel 42\n  acsctl task cancel --all-held")]
    Cancel(OneOrHeld),
    /// Let no more runs begin; those that have begun go on
    #[command(after_help = "Example:\n  acsctl task pause 42")]
    Pause(One),
    /// Go on after a pause, or a stop by the stop rule
    #[command(after_help = "Example:\n  acsctl task resume 42")]
    Resume(One),
    /// Give a task another time
    #[command(after_help = "Example:\n  acsctl task reschedule 42 --at +2h")]
    Reschedule {
        #[command(flatten)]
        task: One,
        /// As for `task create` [default: now]
        #[arg(long, value_name = "TIME")]
        at: Option<String>,
        /// The zone of that time, if it has no offset
        #[arg(long, value_name = "ZONE", requires = "at")]
        time_zone: Option<String>,
    },
    /// Let a task go on that has been held since a restore
    #[command(after_help = "Examples:\n  acsctl task release 42\n  acsctl task release --all-held")]
    Release(OneOrHeld),
}

#[derive(clap::Args)]
pub(crate) struct OneOrHeld {
    /// The task's id
    #[arg(required_unless_present = "all_held")]
    id: Option<String>,
    /// Every task that is held
    #[arg(long, conflicts_with = "id")]
    all_held: bool,
    #[command(flatten)]
    change: Change,
}

#[derive(clap::Args)]
pub(crate) struct One {
    /// The task's id
    id: String,
    #[command(flatten)]
    change: Change,
}

#[derive(Clone, Copy)]
enum Verb {
    Cancel,
    Pause,
    Resume,
    Release,
    Reschedule(Option<acsd_proto::Timestamp>),
}

impl Command {
    pub(crate) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        let (verb, One { id, change }) = match self {
            Self::Cancel(OneOrHeld { id: Some(id), change, .. }) => (Verb::Cancel, One { id, change }),
            Self::Cancel(all) => return Verb::Cancel.send_to_held(client, output, &all.change).await,
            Self::Pause(task) => (Verb::Pause, task),
            Self::Resume(task) => (Verb::Resume, task),
            Self::Reschedule { task, at, time_zone } => {
                (Verb::Reschedule(at.map(|at| values::time(&at, time_zone.as_deref())).transpose()?), task)
            }
            Self::Release(OneOrHeld { id: Some(id), change, .. }) => (Verb::Release, One { id, change }),
            Self::Release(all) => return Verb::Release.send_to_held(client, output, &all.change).await,
        };
        let request = ControlTaskRequest { id, request_id: change.request_id.clone(), validate_only: change.dry_run };
        let task = verb.send(client, request).await?;
        change.report(&view::status(&task));
        output.show(&task, view::describe)
    }
}

impl Verb {
    async fn send(self, client: &mut Client, request: ControlTaskRequest) -> Result<Task> {
        let send = async |node| match (self, request.clone()) {
            (Self::Cancel, request) => service(node).cancel_task(request).await,
            (Self::Pause, request) => service(node).pause_task(request).await,
            (Self::Resume, request) => service(node).resume_task(request).await,
            (Self::Release, request) => service(node).release_task(request).await,
            (Self::Reschedule(schedule_time), ControlTaskRequest { id, request_id, validate_only }) => {
                service(node)
                    .reschedule_task(RescheduleTaskRequest { id, schedule_time, request_id, validate_only })
                    .await
            }
        };
        client.call(Call::Write(&request.request_id), send).await
    }

    /// Cancels or releases every held task. The oldest go first, so that a device does its tasks in their order.
    async fn send_to_held(self, client: &mut Client, output: &mut Output, change: &Change) -> Result {
        let (mut held, mut request) =
            (Vec::new(), ListTasksRequest { state: State::Held.into(), ..Default::default() });
        loop {
            let page = client.call(Call::Read, async |node| service(node).list_tasks(request.clone()).await).await?;
            held.extend(page.tasks.into_iter().map(|task| task.id));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
        let (question, verb) = match self {
            Self::Cancel => (format!("cancel {} held tasks", held.len()), "cancelled"),
            _ => (format!("release up to {} held tasks, which may have run since the backup", held.len()), "released"),
        };
        change.confirm(&question)?;
        let (mut done, working) = (Vec::new(), terminal::spinner("going through the held tasks"));
        for id in held.into_iter().rev() {
            let request = ControlTaskRequest {
                request_id: format!("{}/{id}", change.request_id),
                id,
                validate_only: change.dry_run,
            };
            match self.send(client, request.clone()).await {
                Ok(task) => done.push(task),
                Err(Failure::Failed(why)) => {
                    working.suspend(|| terminal::note(&format!("task {} is left: {why}", request.id)))
                }
                Err(failure) => return Err(failure),
            }
        }
        drop(working);
        change.report(&format!("{verb} {} tasks", done.len()));
        output.list(None, async |_, _| Ok((std::mem::take(&mut done), String::new()))).await
    }
}
