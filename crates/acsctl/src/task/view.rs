//! Tasks as text.

use super::step_view::{details, name, outcome, title};
use crate::output::{Row, Table, age, properties, time};
use crate::terminal::printable;
use acsd_proto::Timestamp;
use acsd_proto::v1::Task;
use acsd_proto::v1::task::Target;

pub(super) fn state(task: &Task) -> String {
    task.state().as_str_name().to_lowercase()
}

/// Where the task stands, on one line.
pub(super) fn status(task: &Task) -> String {
    format!("task {} {}: {}", task.id, state(task), status_message(task))
}

fn status_message(task: &Task) -> String {
    task.run.as_ref().map(|run| run.status_message.clone()).unwrap_or_default()
}

fn target(task: &Task) -> String {
    task.target.as_ref().map(|Target::Device(id)| id.clone()).unwrap_or_default()
}

pub(super) fn describe(task: &Task) -> String {
    let (start, end) = task.run.as_ref().map_or((None, None), |run| (run.start_time, run.end_time));
    let mut text = properties([
        ("id", task.id.clone()),
        ("device", target(task)),
        ("state", state(task)),
        ("status", status_message(task)),
        ("verifies task", task.follows.clone()),
        ("created", time(task.create_time)),
        ("expires", time(task.expire_time.filter(|_| end.is_none()))),
        ("waited", elapsed(task.create_time, start)),
        ("ran for", elapsed(start, end)),
    ]);
    text.push('\n');
    for (index, step) in task.steps.iter().enumerate() {
        let result = task.run.as_ref().and_then(|run| run.results.get(index));
        let outcome = result.map_or_else(|| if end.is_some() { ": not done" } else { "" }.into(), outcome);
        text += &printable(&format!("{}. {}{outcome}", index + 1, title(step)));
        text.push('\n');
        text += &Table::default().align("   ", details(step, result));
    }
    text
}

fn elapsed(from: Option<Timestamp>, to: Option<Timestamp>) -> String {
    let millis = |time: Timestamp| time.seconds.saturating_mul(1000).saturating_add((time.nanos / 1_000_000).into());
    let span = from.zip(to).map(|(from, to)| millis(to).saturating_sub(millis(from)));
    span.map(|millis| format!("{:#}", jiff::SignedDuration::from_millis(millis))).unwrap_or_default()
}

impl Row for Task {
    const KEY: &str = "tasks";
    const HEADINGS: &[&str] = &["ID", "DEVICE", "STATE", "STEPS", "CREATED", "STATUS"];

    fn cells(&self) -> Vec<String> {
        let steps = self.steps.iter().map(name).collect::<Vec<_>>().join(",");
        vec![self.id.clone(), target(self), state(self), steps, age(self.create_time), status_message(self)]
    }
}
