//! Following a task to its end, across restarts and failovers.

use super::{service, view};
use crate::client::{Call, Client, PAUSE, is_transient};
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::terminal::note;
use acsd_proto::v1::task::State;
use acsd_proto::v1::{Task, WatchTaskRequest};
use std::time::Duration;

/// Prints the task once it has finished or `limit` has passed. Fails unless it succeeded.
pub(super) async fn wait(
    client: &mut Client,
    output: &mut Output,
    mut task: Task,
    limit: Option<Duration>,
    reveal: bool,
) -> Result {
    let id = task.id.clone();
    let following = tokio::time::timeout(limit.unwrap_or(Duration::MAX), follow(client, &mut task, reveal)).await;
    output.show(&task, view::describe)?;
    let resume = format!("follow it with: acsctl task wait {id}");
    match following {
        Ok(Ok(())) if task.state() == State::Succeeded => Ok(()),
        Ok(Ok(())) if task.state() == State::Unknown => Err(Failure::OutcomeUnknown(view::status(&task))),
        Ok(Ok(())) => Err(Failure::Failed(view::status(&task))),
        Ok(Err(Failure::Unavailable(why))) => Err(Failure::Unavailable(format!("{why}\ntask {id} stands; {resume}"))),
        Ok(Err(failure)) => Err(failure),
        Err(_) => Err(Failure::Failed(format!("stopped waiting; {}\n{resume}", view::status(&task)))),
    }
}

/// Keeps `task` up to date until it has finished.
async fn follow(client: &mut Client, task: &mut Task, reveal: bool) -> Result {
    let request = WatchTaskRequest { id: task.id.clone(), reveal };
    let mut shown = String::new();
    loop {
        let mut updates =
            client.call(Call::Resume, async |node| service(node).watch_task(request.clone()).await).await?;
        loop {
            match updates.message().await {
                Ok(Some(update)) => *task = update,
                Err(status) if !is_transient(&status) => return Err(client.refusal(&status)),
                Ok(None) | Err(_) => break,
            }
            if !matches!(task.state(), State::Queued | State::Running | State::Held) {
                return Ok(());
            }
            let status = view::status(task);
            if status != shown {
                note(&status);
                shown = status;
            }
        }
        note("lost the node; looking for another");
        client.move_on();
        tokio::time::sleep(PAUSE).await;
    }
}
