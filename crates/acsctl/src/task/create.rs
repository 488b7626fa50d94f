//! `acsctl task create` and `retry`

use super::{service, state_parser, steps, values, view, wait};
use crate::client::{Call, Client, Connection};
use crate::failure::Result;
use crate::input::{self, Change};
use crate::output::Output;
use crate::terminal;
use acsd_proto::v1::limits::{Rate, Wave};
use acsd_proto::v1::step::Kind;
use acsd_proto::v1::task::{State, Target};
use acsd_proto::v1::{CreateTaskRequest, Limits, RetryPolicy, RetryTaskRequest, Task};
use clap::value_parser;
use std::time::Duration;

#[derive(clap::Args)]
pub(crate) struct Create {
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    steps: steps::StepFlags,
    #[command(flatten)]
    submit: Submit,
    #[command(flatten)]
    timing: Timing,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    retry: RetryFlags,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct TargetFlags {
    /// One device, by its id
    #[arg(long, value_name = "ID")]
    device: Option<String>,
    /// The devices that match this when the task falls due; "" is all
    #[arg(long, allow_hyphen_values = true)]
    filter: Option<String>,
    /// The devices that are in this group when the task falls due
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Time and weight")]
struct Timing {
    /// When to start: 2030-01-31T02:00Z, "2030-01-31 02:00" with --time-zone, or +2h [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// Make a task at each of these times, as in "30 3 * * SUN"
    #[arg(long, requires = "time_zone", conflicts_with = "wait", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    cron: Option<String>,
    /// Begin runs only in this window, as in 02:00-05:00 or "Mon-Fri 23:00-04:00"; may be repeated
    #[arg(long, requires = "time_zone")]
    window: Vec<String>,
    /// The zone of those times, as in Europe/Berlin or UTC
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// How long the task may take [default: 7d; with a reboot or reset that nothing slows, 1h, or 6h on many devices]
    #[arg(long, value_name = "DURATION", value_parser = input::duration)]
    ttl: Option<Duration>,
    /// From 1 to 100; the heaviest goes first [default: 80 on one device, 50 on many]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100))]
    weight: Option<u32>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits on many devices")]
struct LimitFlags {
    /// How fast runs may begin, as in 50/s or 100/15m
    #[arg(long, value_parser = values::rate)]
    rate: Option<Rate>,
    /// How many runs may have begun and not ended
    #[arg(long, value_name = "N")]
    max_in_flight: Option<u32>,
    /// The waves before the rest, as in 10,5%,25%; 100% is none [default with a reboot or reset: 1% or 10, 10% or 50]
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = values::wave)]
    waves: Vec<Wave>,
    /// How long to wait between waves
    #[arg(long, value_name = "DURATION", value_parser = input::duration)]
    wave_pause: Option<Duration>,
    /// Stop once more than this share of the runs fail; 100% is never [default with waves, a reboot or a reset: 10%]
    #[arg(long, value_name = "PERCENT", value_parser = values::percent)]
    max_failures: Option<u32>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Runs that break off")]
struct RetryFlags {
    /// Set a step aside after this many attempts [default: 4]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    attempts: Option<u32>,
    /// How long to leave the device alone after the first attempt; it doubles with each [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = input::duration)]
    backoff: Option<Duration>,
    /// How long a device may stay silent in a step, or take to restart [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = input::duration)]
    patience: Option<Duration>,
}

#[derive(clap::Args)]
pub(crate) struct Retry {
    /// The id of the task to repeat
    id: String,
    /// Repeat the runs in these states, of failed, unknown, expired and cancelled
    #[arg(long, value_delimiter = ',', default_value = "failed", ignore_case = true, value_parser = state_parser())]
    state: Vec<State>,
    #[command(flatten)]
    submit: Submit,
}

#[derive(clap::Args)]
struct Submit {
    /// Wait for the end, or at most DURATION; exit 0 only if every run succeeded
    #[arg(long, value_name = "DURATION", require_equals = true, value_parser = input::duration)]
    wait: Option<Option<Duration>>,
    /// Show secrets, which are otherwise masked
    #[arg(long, requires = "wait")]
    reveal: bool,
    #[command(flatten)]
    change: Change,
}

impl Create {
    pub(super) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        let Self { target: TargetFlags { device, filter, group }, steps, submit, timing, limits, retry } = self;
        let task = Task {
            target: device.map(Target::Device).or(filter.map(Target::Filter)).or(group.map(Target::Group)),
            steps: steps.steps()?,
            schedule_time: timing.at.map(|at| values::time(&at, timing.time_zone.as_deref())).transpose()?,
            cron: timing.cron.unwrap_or_default(),
            windows: timing.window,
            time_zone: timing.time_zone.unwrap_or_default(),
            ttl: timing.ttl.map(Into::into),
            weight: timing.weight.unwrap_or(0),
            limits: Some(Limits {
                rate: limits.rate,
                max_in_flight: limits.max_in_flight,
                waves: limits.waves,
                wave_pause: limits.wave_pause.map(Into::into),
                max_failure_percent: limits.max_failures,
            }),
            retry_policy: Some(RetryPolicy {
                attempts: retry.attempts.unwrap_or(0),
                backoff: retry.backoff.map(Into::into),
                patience: retry.patience.map(Into::into),
            }),
            ..Task::default()
        };
        let send = async |node, validate_only| {
            let (task, request_id) = (Some(task.clone()), submit.change.request_id.clone());
            service(node)
                .create_task(CreateTaskRequest { task, request_id, validate_only, confirm_disruption: true })
                .await
        };
        submit.run(client, output, !dangers(&task).is_empty(), send).await
    }
}

impl Retry {
    pub(super) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        let send = async |node, validate_only| {
            let (id, request_id) = (self.id.clone(), self.submit.change.request_id.clone());
            let states = self.state.iter().copied().map(Into::into).collect();
            service(node)
                .retry_task(RetryTaskRequest { id, states, request_id, validate_only, confirm_disruption: true })
                .await
        };
        self.submit.run(client, output, true, send).await
    }
}

impl Submit {
    /// `send` makes the task or, given `true`, only checks it. One that may be dangerous is checked first, so that the
    /// question can say how many devices it has.
    async fn run(
        &self,
        client: &mut Client,
        output: &mut Output,
        may_be_dangerous: bool,
        send: impl AsyncFn(Connection, bool) -> std::result::Result<tonic::Response<Task>, tonic::Status>,
    ) -> Result {
        let change = &self.change;
        let mut warned = Vec::new();
        if may_be_dangerous && change.asks() {
            let draft = client.call(Call::Read, async |node| send(node, true).await).await?;
            let whom = match (&draft.target, &draft.preview) {
                (Some(Target::Device(id)), _) => id.clone(),
                (_, preview) => format!("{} devices", preview.as_ref().map_or(0, |preview| preview.count)),
            };
            let dangers = dangers(&draft);
            // A misspelt path may be why there are so many.
            warned = draft.warnings;
            terminal::warn(&warned);
            if !dangers.is_empty() {
                change.confirm(&format!("{} {whom}", dangers.join(" and ")))?;
            }
        }
        let task = client.call(Call::Write(&change.request_id), async |node| send(node, change.dry_run).await).await?;
        terminal::warn(task.warnings.iter().filter(|warning| !warned.contains(warning)));
        match self.wait {
            Some(limit) if !change.dry_run => wait::wait(client, output, task, limit, self.reveal).await,
            _ => {
                output.show(&task, view::describe)?;
                change.report(&match task.state() {
                    State::Held | State::Scheduled => view::status(&task),
                    _ => format!(
                        "task {0} is {1}; follow it with: acsctl task wait {0}",
                        task.id,
                        view::state(task.state())
                    ),
                });
                Ok(())
            }
        }
    }
}

/// What the task does that needs a second thought, each as words to put before its devices.
fn dangers(task: &Task) -> Vec<String> {
    let is_for_one = matches!(task.target, Some(Target::Device(_)));
    let danger = |kind: &Kind| match kind {
        Kind::Reboot(_) if !is_for_one => Some("reboot".into()),
        Kind::FactoryReset(_) => Some("restore the factory settings of".into()),
        Kind::DeleteObject(object) => Some(format!("delete {} from", object.path)),
        _ => None,
    };
    task.steps.iter().filter_map(|step| danger(step.kind.as_ref()?)).collect()
}
