//! Tasks as text.

use crate::output::{Row, Table, age, properties, time};
use crate::terminal::printable;
use acsd_proto::Timestamp;
use acsd_proto::v1::attributes::Notification;
use acsd_proto::v1::step::Kind;
use acsd_proto::v1::task::Target;
use acsd_proto::v1::{Attributes, Fault, Step, StepResult, Task, Value};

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

fn name(step: &Step) -> &'static str {
    match &step.kind {
        Some(Kind::Get(_)) => "get",
        Some(Kind::Refresh(_)) => "refresh",
        Some(Kind::Set(_)) => "set",
        Some(Kind::GetAttributes(_)) => "get-attributes",
        Some(Kind::SetAttributes(_)) => "set-attributes",
        Some(Kind::AddObject(_)) => "add-object",
        Some(Kind::DeleteObject(_)) => "delete-object",
        Some(Kind::Reboot(_)) => "reboot",
        Some(Kind::FactoryReset(_)) => "factory-reset",
        Some(Kind::ScheduleInform(_)) => "schedule-inform",
        Some(Kind::Verify(_)) => "verify",
        None => "unknown",
    }
}

fn title(step: &Step) -> String {
    let name = name(step);
    match &step.kind {
        Some(Kind::Refresh(refresh)) if refresh.path.is_empty() => format!("{name} the whole tree"),
        Some(Kind::Refresh(refresh)) => format!("{name} {}", refresh.path),
        Some(Kind::AddObject(add)) => format!("{name} {}", add.path),
        Some(Kind::DeleteObject(delete)) => format!("{name} {}", delete.path),
        Some(Kind::ScheduleInform(inform)) => format!("{name} in {}s", inform.delay.unwrap_or_default().seconds),
        _ => name.into(),
    }
}

fn outcome(result: &StepResult) -> String {
    match result {
        StepResult { fault: Some(Fault { code, text, .. }), .. } => format!(": {}", fault(*code, text)),
        StepResult { object, .. } if !object.is_empty() => format!(": added {object}"),
        StepResult { deferred: true, .. } => ": accepted, to be applied later".into(),
        StepResult { parameter_count: count @ 2.., .. } => format!(": done, {count} parameters"),
        _ => ": done".into(),
    }
}

fn fault(code: Option<u32>, text: &str) -> String {
    code.map_or_else(|| text.into(), |code| format!("fault {code} {text}"))
}

/// What the step yielded or, where it yielded nothing, what it asks for.
fn details(step: &Step, result: Option<&StepResult>) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    if let Some(result) = result {
        rows.extend(result.values.iter().map(value));
        rows.extend(result.attributes.iter().map(attributes));
        let faults = result.fault.iter().flat_map(|fault| &fault.parameters);
        rows.extend(faults.map(|one| vec![one.path.clone(), fault(one.code, &one.text)]));
    }
    match &step.kind {
        _ if !rows.is_empty() => rows,
        Some(Kind::Get(get)) => get.paths.iter().map(|path| vec![path.clone()]).collect(),
        Some(Kind::GetAttributes(get)) => get.paths.iter().map(|path| vec![path.clone()]).collect(),
        Some(Kind::Set(set) | Kind::Verify(set)) => set.values.iter().map(value).collect(),
        Some(Kind::SetAttributes(set)) => set.attributes.iter().map(attributes).collect(),
        _ => rows,
    }
}

fn value(value: &Value) -> Vec<String> {
    vec![value.path.clone(), format!("= {}", if value.value.is_empty() { "\"\"" } else { &value.value })]
}

fn attributes(attributes: &Attributes) -> Vec<String> {
    let mut row = vec![attributes.path.clone()];
    if attributes.notification() != Notification::Unspecified {
        row.push(format!("notification {}", attributes.notification().as_str_name().to_lowercase()));
    }
    row.extend(attributes.access_list.iter().map(|list| format!("access list [{}]", list.entities.join(", "))));
    row
}

impl Row for Task {
    const KEY: &str = "tasks";
    const HEADINGS: &[&str] = &["ID", "DEVICE", "STATE", "STEPS", "CREATED", "STATUS"];

    fn cells(&self) -> Vec<String> {
        let steps = self.steps.iter().map(name).collect::<Vec<_>>().join(",");
        vec![self.id.clone(), target(self), state(self), steps, age(self.create_time), status_message(self)]
    }
}
