//! Following a task to its end, across restarts and failovers.

use super::{service, view};
use crate::client::{Call, Client, PAUSE, is_transient};
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::terminal::{note, printable, run_progress};
use acsd_proto::v1::task::State;
use acsd_proto::v1::{Task, WatchTaskRequest};
use indicatif::ProgressBar;
use std::time::{Duration, Instant};

/// How often a task on many devices is reported where there is no terminal for a bar.
const LINE_EVERY: Duration = Duration::from_secs(5);

/// Prints the task once it has finished, needs an operator or `limit` has passed. Fails unless every run succeeded.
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
        Ok(Ok(())) if task.state() == State::Succeeded && task.counts.is_some_and(|runs| runs.skipped == 0) => Ok(()),
        Ok(Ok(())) if task.state() == State::Unknown => Err(Failure::OutcomeUnknown(view::status(&task))),
        Ok(Ok(())) => Err(Failure::Failed(view::status(&task))),
        Ok(Err(Failure::Unavailable(why))) => Err(Failure::Unavailable(format!("{why}\ntask {id} stands; {resume}"))),
        Ok(Err(failure)) => Err(failure),
        Err(_) => Err(Failure::Failed(format!("stopped waiting; {}\n{resume}", view::status(&task)))),
    }
}

/// Keeps `task` up to date until there is nothing to wait for.
async fn follow(client: &mut Client, task: &mut Task, reveal: bool) -> Result {
    let request = WatchTaskRequest { id: task.id.clone(), reveal };
    let mut reporter = Reporter { bar: run_progress(), last_line: None };
    loop {
        let mut updates =
            client.call(Call::Resume, async |node| service(node).watch_task(request.clone()).await).await?;
        loop {
            match updates.message().await {
                Ok(Some(update)) => *task = update,
                Err(status) if !is_transient(&status) => return Err(client.refusal(&status)),
                Ok(None) | Err(_) => break,
            }
            if !matches!(task.state(), State::Scheduled | State::Queued | State::Running) {
                return Ok(());
            }
            reporter.report(task);
        }
        reporter.bar.suspend(|| note("lost the node; looking for another"));
        client.move_on();
        tokio::time::sleep(PAUSE).await;
    }
}

/// A bar for a task on many devices, if there is a terminal; otherwise lines.
struct Reporter {
    bar: ProgressBar,
    last_line: Option<(String, Instant)>,
}

impl Reporter {
    fn report(&mut self, task: &Task) {
        let (runs, is_for_many) = (task.counts.unwrap_or_default(), task.progress.is_some());
        if is_for_many && !self.bar.is_hidden() {
            self.bar.set_length(runs.total.unsigned_abs().into());
            self.bar.set_position((runs.total - runs.queued - runs.running).unsigned_abs().into());
            return self.bar.set_message(printable(&format!("{}; {}", view::progress(task), task.status_message)));
        }
        let line =
            if is_for_many { format!("{} ({})", view::status(task), view::progress(task)) } else { view::status(task) };
        if self
            .last_line
            .as_ref()
            .is_none_or(|(last, at)| *last != line && (!is_for_many || at.elapsed() >= LINE_EVERY))
        {
            note(&line);
            self.last_line = Some((line, Instant::now()));
        }
    }
}
