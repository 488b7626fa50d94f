//! What a task asks for, in both directions. Every bound and default is applied on the way in.

use super::{Secrets, read_time, step, timestamp};
use crate::error::{Error, Result};
use acsd_model::{Calendar, Limits, Order, Origin, Rate, Retry, Size, Target, TaskId, Time, Vault, Weight};
use acsd_proto::v1::{self, limits};
use std::ops::RangeInclusive;
use std::time::Duration;

const MAX_DAYS: u64 = 365;
const MAX_WAVES: usize = 32;

pub(crate) fn read(task: v1::Task, target: Target, vault: &Vault, now: Time) -> Result<Order> {
    let steps = step::read_steps(task.steps, &target.addressee(), vault)?;
    let mut order = Order::new(target, steps);
    order.at = read_time("task.schedule_time", task.schedule_time)?;
    let cron = Some(task.cron.trim().to_owned()).filter(|cron| !cron.is_empty());
    if cron.is_some() || !task.windows.is_empty() {
        let calendar = Calendar { zone: task.time_zone.trim().into(), cron, windows: task.windows };
        calendar.check(now).map_err(|cause| Error::invalid("task", cause))?;
        order.calendar = Some(Box::new(calendar));
    }
    if task.weight != 0 {
        order.weight = Weight(within("task.weight", task.weight, 1..=100)?);
    }
    if let Some(limits) = task.limits.filter(|limits| *limits != v1::Limits::default()) {
        if order.is_for_one() {
            return Err(Error::invalid("task.limits", "they are for a task on a filter or group; leave them out"));
        }
        order.limits = read_limits(limits, order.limits)?;
    }
    order.retry = read_retry(task.retry_policy.unwrap_or_default())?;
    order.allow_time_for_limits();
    order.lifetime = span("task.ttl", task.ttl)?.unwrap_or(order.lifetime);
    Ok(order)
}

fn read_limits(limits: v1::Limits, usual: Limits) -> Result<Limits> {
    let rate = limits.rate.map(|rate| match span("task.limits.rate", rate.period)? {
        Some(per) if rate.runs > 0 => Ok(Rate { runs: rate.runs, per }),
        _ => Err(Error::invalid("task.limits.rate", "give a number of runs above zero, and a period")),
    });
    if limits.max_in_flight == Some(0) {
        return Err(Error::invalid("task.limits.max_in_flight", "nothing could run; give 1 or more"));
    }
    if limits.waves.len() > MAX_WAVES || limits.waves.contains(&limits::Wave::default()) {
        return Err(Error::invalid("task.limits.waves", format!("give up to {MAX_WAVES} waves, none of them empty")));
    }
    let size = |wave: &limits::Wave| {
        Ok(Size { devices: wave.devices, percent: within("task.limits.waves.percent", wave.percent, 0..=100)? })
    };
    let waves = limits.waves.iter().map(size).collect::<Result<Vec<_>>>()?;
    // A canary is of no use unless its failure stops the rest.
    let usual = if waves.is_empty() { usual } else { Limits { waves, ..Limits::cautious() } };
    let share = limits.max_failure_percent.map(|share| within("task.limits.max_failure_percent", share, 0..=100));
    let wave_pause = span("task.limits.wave_pause", limits.wave_pause)?;
    if wave_pause.is_some() && usual.waves.is_empty() {
        return Err(Error::invalid("task.limits.wave_pause", "the task has no waves to pause between; give some"));
    }
    Ok(Limits {
        rate: rate.transpose()?,
        in_flight: limits.max_in_flight,
        waves: usual.waves,
        wave_pause: wave_pause.unwrap_or_default(),
        max_failure_percent: share.transpose()?.or(usual.max_failure_percent),
    })
}

fn read_retry(policy: v1::RetryPolicy) -> Result<Retry> {
    let usual = Retry::default();
    Ok(Retry {
        attempts: match policy.attempts {
            0 => usual.attempts,
            attempts => within("task.retry_policy.attempts", attempts, 1..=100)?,
        },
        backoff: span("task.retry_policy.backoff", policy.backoff)?.unwrap_or(usual.backoff),
        patience: span("task.retry_policy.patience", policy.patience)?.unwrap_or(usual.patience),
    })
}

fn within(field: &'static str, number: u32, range: RangeInclusive<u8>) -> Result<u8> {
    let number = u8::try_from(number).ok().filter(|number| range.contains(number));
    number.ok_or_else(|| Error::invalid(field, format!("give from {} to {}", range.start(), range.end())))
}

fn span(field: &'static str, span: Option<acsd_proto::Duration>) -> Result<Option<Duration>> {
    let allowed = Duration::from_secs(1)..=Duration::from_secs(MAX_DAYS * 86_400);
    let read = |span: acsd_proto::Duration| {
        let nanos = Duration::from_nanos(span.nanos.try_into().ok()?);
        Duration::from_secs(span.seconds.try_into().ok()?).checked_add(nanos).filter(|span| allowed.contains(span))
    };
    let out_of_range = || Error::invalid(field, format!("give from one second to {MAX_DAYS} days"));
    span.map(|span| read(span).ok_or_else(out_of_range)).transpose()
}

/// A task of which only what was asked for is filled in.
pub(super) fn order(order: &Order, secrets: Secrets<'_>) -> v1::Task {
    let Calendar { zone, cron, windows } = order.calendar.as_deref().cloned().unwrap_or_default();
    let (addressee, Retry { attempts, backoff, patience }) = (order.target.addressee(), order.retry);
    let source = |kind: fn(TaskId) -> Origin| match order.origin {
        Origin::Follows(id) | Origin::Occurrence(id) | Origin::Retries(id) if order.origin == kind(id) => {
            id.to_string()
        }
        _ => String::new(),
    };
    v1::Task {
        target: Some(match &order.target {
            Target::Device(id) => v1::task::Target::Device(id.to_string()),
            Target::Filter(filter) => v1::task::Target::Filter(filter.clone()),
            Target::Group(name) => v1::task::Target::Group(name.clone()),
        }),
        steps: order.steps.iter().map(|one| step::step(one, &addressee, secrets)).collect(),
        ttl: Some(order.lifetime.into()),
        schedule_time: order.at.map(timestamp),
        cron: cron.unwrap_or_default(),
        windows,
        time_zone: zone,
        weight: order.weight.0.into(),
        limits: (!order.is_for_one()).then(|| limits(&order.limits)),
        retry_policy: Some(v1::RetryPolicy {
            attempts: attempts.into(),
            backoff: Some(backoff.into()),
            patience: Some(patience.into()),
        }),
        follows: source(Origin::Follows),
        occurrence_of: source(Origin::Occurrence),
        retry_of: source(Origin::Retries),
        ..v1::Task::default()
    }
}

fn limits(limits: &Limits) -> v1::Limits {
    let wave = |size: &Size| limits::Wave { devices: size.devices, percent: size.percent.into() };
    v1::Limits {
        rate: limits.rate.map(|rate| limits::Rate { runs: rate.runs, period: Some(rate.per.into()) }),
        max_in_flight: limits.in_flight,
        waves: limits.waves.iter().map(wave).collect(),
        wave_pause: (!limits.wave_pause.is_zero()).then(|| limits.wave_pause.into()),
        max_failure_percent: limits.max_failure_percent.map(Into::into),
    }
}
