//! Making tasks: new ones, and retries of others.

use crate::backend::{Backend, RequestId};
use crate::convert::{self, count, task::Snapshot};
use crate::error::{Error, Result};
use crate::scan;
use acsd_model::{DeviceNumber, DeviceSet, Membership, Order, Origin, Target, Task, TaskId, Vault};
use acsd_proto::v1::{self, task::State};
use acsd_state::{Outcome, Reader, Refusal, draft};
use std::sync::Arc;
use std::time::Duration;

const SAMPLE: u64 = 10;
const TOO_SLOW: &str = "at this rate the task expires before it has reached every device; give a longer ttl";
const OUTLASTS_PERIOD: &str = "at this rate the task does not reach every device before its next time, which goes on \
    where it stopped; give a higher rate or a longer period";

/// How a task is to be made.
pub(super) struct Submission {
    pub(super) request_id: RequestId,
    pub(super) validate_only: bool,
    pub(super) confirm_disruption: bool,
}

impl Backend {
    pub(super) async fn create(&self, mut task: v1::Task, submission: Submission) -> Result<v1::Task> {
        let no_target = || Error::invalid("task.device", "it is missing; give a device's id, a filter or a group");
        let target = task.target.take().ok_or_else(no_target)?;
        let vault = self.catch_up().await?;
        let target = match target {
            v1::task::Target::Device(id) => Target::Device(self.device(&id, |_, row| Ok(row.device.id.clone()))?),
            v1::task::Target::Filter(filter) => Target::Filter(filter),
            v1::task::Target::Group(name) => Target::Group(name.trim().into()),
        };
        let order = convert::order::read(task, target, &vault, self.node.now())?;
        self.submit(order, submission, vault).await
    }

    pub(super) async fn retry(&self, id: TaskId, mut states: Vec<i32>, submission: Submission) -> Result<v1::Task> {
        let repeatable = [State::Failed, State::Unknown, State::Expired, State::Cancelled].map(i32::from);
        if !states.iter().all(|state| repeatable.contains(state)) {
            return Err(Error::invalid("states", "only failed, unknown, expired and cancelled runs can be retried"));
        }
        states.extend(states.is_empty().then_some(repeatable[0]));
        states.sort_unstable();
        states.dedup();
        let vault = self.catch_up().await?;
        let task = self.task(id, None)?.task;
        let order = Order::clone(&task.order);
        let only = self.work(move |backend| backend.members_in(&task, &states)).await?;
        if only.is_empty() {
            return Err(Error::Unsuitable(format!("task {id} has no run in such a state; its counts say what it has")));
        }
        let order = Order { only: Some(only), at: None, origin: Origin::Retries(id), ..order };
        self.submit(order, submission, vault).await
    }

    fn members_in(&self, task: &Task, states: &[i32]) -> Result<DeviceSet> {
        let mut found = DeviceSet::new();
        for device in self.view(|view| view.members(task))? {
            let job = self.view(|view| view.job_of_member(task, DeviceNumber(device)))?;
            found.extend(states.contains(&convert::task::state(job.run.state).into()).then_some(device));
        }
        Ok(found)
    }

    async fn submit(&self, order: Order, submission: Submission, vault: Vault) -> Result<v1::Task> {
        let membership = self.membership(&order.target)?;
        let mut warnings = match &membership {
            Membership::Dynamic(filter) => self.check_paths(&scan::parse(filter)?).await?,
            Membership::Fixed(_) => Vec::new(),
        };
        if submission.validate_only || order.limits.rate.is_some() {
            let mut members = self.members(membership).await?;
            order.only.iter().for_each(|only| members &= only);
            let at_its_rate =
                order.limits.rate.map(|rate| Duration::from_micros(rate.gap().saturating_mul(members.len())));
            let (time, warning) = match order.period(self.node.now()) {
                Some(period) if period < order.lifetime => (period, OUTLASTS_PERIOD),
                _ => (order.lifetime, TOO_SLOW),
            };
            warnings.extend((at_its_rate > Some(time)).then(|| warning.into()));
            if submission.validate_only {
                return Ok(v1::Task { warnings, ..self.preview(order, &members) });
            }
        }
        if order.is_disruptive() && !order.is_for_one() && !submission.confirm_disruption {
            let remedy = "see how many with `validate_only`, then set `confirm_disruption`";
            return Err(Error::Unsuitable(format!(
                "this task takes the subscribers of many devices offline; {remedy}"
            )));
        }
        let subject = order.target.name().to_owned();
        match self.change(submission.request_id, &subject, order.into()).await? {
            Outcome::Task(id) => Ok(v1::Task { warnings, ..self.show(self.task(id, None)?, vault, false).await? }),
            _ => Err(Error::refused(Refusal::RequestIdReused, subject)),
        }
    }

    fn preview(&self, order: Order, members: &DeviceSet) -> v1::Task {
        let picks = members.iter().step_by(members.len().div_ceil(SAMPLE).max(1) as usize);
        let sample = self.view(|view| {
            picks.filter_map(|device| Some(view.row(DeviceNumber(device))?.device.id.to_string())).collect()
        });
        let now = self.node.now();
        let mut task = draft(TaskId(0), Arc::new(order), now);
        task.course.counts.queued = members.len() as u32;
        let preview = Some(v1::Preview { count: count(members.len()), sample });
        v1::Task { id: String::new(), preview, ..Snapshot { task, run: None, now, status: None }.summary() }
    }
}
