//! Tasks as text.

use super::step_view::{details, name, outcome, title};
use crate::output::{Row, Table, age, or_dash, properties, time};
use crate::terminal::printable;
use acsd_proto::Timestamp;
use acsd_proto::v1::task::{State, Target};
use acsd_proto::v1::{Limits, Run, Task};

pub(super) fn state(state: State) -> String {
    state.as_str_name().to_lowercase()
}

/// Where the task stands, on one line.
pub(super) fn status(task: &Task) -> String {
    match state(task.state()) {
        state if task.status_message.starts_with(&state) => format!("task {} is {}", task.id, task.status_message),
        state => format!("task {} {state}: {}", task.id, task.status_message),
    }
}

pub(crate) fn target(task: &Task) -> String {
    match &task.target {
        Some(Target::Device(id)) => id.clone(),
        Some(Target::Filter(filter)) if filter.trim().is_empty() => "all devices".into(),
        Some(Target::Filter(filter)) => format!("filter {filter}"),
        Some(Target::Group(name)) => format!("group {name}"),
        None => String::new(),
    }
}

pub(crate) fn step_names(task: &Task) -> String {
    task.steps.iter().map(name).collect::<Vec<_>>().join(",")
}

/// A task's runs by state, with its wave and its time left.
pub(super) fn progress(task: &Task) -> String {
    let (Some(runs), Some(progress)) = (task.counts, &task.progress) else { return String::new() };
    let counts = [
        (runs.succeeded, "succeeded"),
        (runs.failed, "failed"),
        (runs.unknown, "unknown"),
        (runs.expired, "expired"),
        (runs.cancelled, "cancelled"),
        (runs.skipped, "skipped"),
        (runs.running, "running"),
        (runs.queued, "queued"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {state}"));
    let has_waves = progress.wave_count > 1 && task.end_time.is_none();
    let wave = has_waves.then(|| format!("wave {} of {}", progress.wave, progress.wave_count));
    let left = progress.time_left.map(|left| format!("about {} left", span(left)));
    counts.chain(wave).chain(left).collect::<Vec<_>>().join(", ")
}

fn limits(limits: &Limits) -> String {
    let waves = limits.waves.iter().map(|wave| match (wave.devices, wave.percent) {
        (devices, 0) => devices.to_string(),
        (0, percent) => format!("{percent}%"),
        (devices, percent) => format!("{percent}% or {devices}"),
    });
    let parts = [
        limits.rate.map(|rate| format!("{} runs in {}", rate.runs, span(rate.period.unwrap_or_default()))),
        limits.max_in_flight.map(|most| format!("{most} in flight")),
        (!limits.waves.is_empty()).then(|| format!("waves of {}", waves.collect::<Vec<_>>().join(", "))),
        limits.wave_pause.map(|pause| format!("{} between waves", span(pause))),
        limits.max_failure_percent.map(|share| format!("stops above {share}% of failures")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn span(span: acsd_proto::Duration) -> String {
    format!("{:#}", jiff::SignedDuration::from_secs(span.seconds))
}

pub(super) fn describe(task: &Task) -> String {
    let is_for_one = matches!(task.target, Some(Target::Device(_)));
    let (start, end) = task.run.as_ref().map_or((None, None), |run| (run.start_time, run.end_time));
    let chosen_run = task.run.as_ref().filter(|_| !is_for_one);
    let preview = task.preview.as_ref().filter(|_| !is_for_one);
    let mut text = properties([
        ("id", task.id.clone()),
        (if is_for_one { "device" } else { "target" }, target(task)),
        ("devices", preview.map(|preview| preview.count.to_string()).unwrap_or_default()),
        ("sample", preview.map(|preview| preview.sample.join(" ")).unwrap_or_default()),
        ("state", state(task.state())),
        ("status", task.status_message.clone()),
        ("runs", progress(task)),
        ("verifies task", task.follows.clone()),
        ("made by task", task.occurrence_of.clone()),
        ("retries task", task.retry_of.clone()),
        ("weight", task.weight.to_string()),
        ("limits", task.limits.as_ref().map(limits).unwrap_or_default()),
        ("cron", task.cron.clone()),
        ("windows", task.windows.join("; ")),
        ("time zone", task.time_zone.clone()),
        ("created", time(task.create_time)),
        ("due", time(task.schedule_time)),
        ("expires", time(task.expire_time.filter(|_| task.end_time.is_none()))),
        ("ended", time(task.end_time)),
        (
            "run",
            chosen_run
                .map(|run| format!("{} {}: {}", run.device, state(run.state()), run.status_message))
                .unwrap_or_default(),
        ),
        ("waited", elapsed(task.create_time, start)),
        ("ran for", elapsed(start, end)),
    ]);
    let lists = task.progress.iter().flat_map(|it| [("failures", &it.causes), ("not reached", &it.unreachable_causes)]);
    for (heading, causes) in lists.filter(|(_, causes)| !causes.is_empty()) {
        let causes = causes.iter().map(|cause| vec![cause.runs.to_string(), cause.text.clone()]);
        text += &format!("\n{heading}:\n{}", Table::default().align("   ", causes));
    }
    text.push('\n');
    for (index, step) in task.steps.iter().enumerate() {
        let result = task.run.as_ref().and_then(|run| run.results.get(index));
        let outcome = result.map_or_else(|| without_result(task.run.as_ref(), index).into(), outcome);
        text += &printable(&format!("{}. {}{outcome}", index + 1, title(step)));
        text.push('\n');
        text += &Table::default().align("   ", details(step, result));
    }
    text
}

/// What to say of the step at `index`, which has no result.
fn without_result(run: Option<&Run>, index: usize) -> &'static str {
    let Some(run) = run.filter(|run| run.end_time.is_some()) else { return "" };
    let was_under_way = index == run.results.len() && run.results.iter().all(|result| result.fault.is_none());
    if was_under_way && run.state() == State::Unknown { ": may or may not have been done" } else { ": not done" }
}

fn elapsed(from: Option<Timestamp>, to: Option<Timestamp>) -> String {
    let millis = |time: Timestamp| time.seconds.saturating_mul(1000).saturating_add((time.nanos / 1_000_000).into());
    let span = from.zip(to).map(|(from, to)| millis(to).saturating_sub(millis(from)));
    span.map(|millis| format!("{:#}", jiff::SignedDuration::from_millis(millis))).unwrap_or_default()
}

impl Row for Task {
    const KEY: &str = "tasks";
    const HEADINGS: &[&str] = &["ID", "TARGET", "STATE", "STEPS", "CREATED", "STATUS"];

    fn cells(&self) -> Vec<String> {
        let (created, status) = (age(self.create_time), self.status_message.clone());
        vec![self.id.clone(), target(self), state(self.state()), step_names(self), created, status]
    }
}

impl Row for Run {
    const KEY: &str = "runs";
    const HEADINGS: &[&str] = &["DEVICE", "STATE", "ENDED", "STATUS"];

    fn cells(&self) -> Vec<String> {
        vec![or_dash(&self.device), state(self.state()), age(self.end_time), self.status_message.clone()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_step_that_was_never_sent_is_called_not_done() {
        let run = |state: State| Run { state: state.into(), end_time: Some(Timestamp::default()), ..Run::default() };
        let said = |state| [0, 1].map(|index| without_result(Some(&run(state)), index));
        assert_eq!(said(State::Unknown), [": may or may not have been done", ": not done"]);
        assert_eq!(said(State::Expired), [": not done"; 2]);
    }
}
