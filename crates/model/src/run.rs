//! How far a task has got on a device, and what came of it.

use crate::Time;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::fmt;

/// How many faults a failure's one-line form names.
const FAULTS_IN_SUMMARY: usize = 3;

/// One task on one device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// Where it stands.
    pub state: RunState,
    /// Goes up with every claim and result, so that of two sessions that planned alike only one acts.
    pub revision: u32,
    /// One for each step that has ended.
    pub results: Vec<StepResult>,
    /// In a campaign, a last step of its own: it reads back what the device said that it would apply later.
    pub check: Option<Box<crate::Step>>,
    /// The current step, if it has begun and its outcome is not known.
    pub claim: Option<Claim>,
    /// The latest attempt to wake the device that an operator should know of.
    pub wake: Option<(Time, Wake)>,
    /// Its first claim.
    pub started_at: Option<Time>,
    /// Set once the state is final.
    pub finished_at: Option<Time>,
    /// Its latest claim or result, when it was last found stuck, or the end of an outage since.
    pub moved_at: Time,
    /// How often it has been found stuck since it last moved.
    pub stalls: u8,
    /// Why it is stuck or has ended, if no step's failure says so.
    pub reason: Option<String>,
}

/// Where a run or a task stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RunState {
    /// Nothing has been sent yet.
    #[default]
    Queued,
    /// It has begun.
    Running,
    /// It may not be wanted any more, and waits for an operator: see [`crate::Hold`].
    Held,
    /// The device did all of it.
    Succeeded,
    /// The device refused a step, or never answered it.
    Failed,
    /// A change was sent, and we cannot find out whether it happened.
    Unknown,
    /// Its time ran out first.
    Expired,
    /// An operator cancelled it, or deleted its device.
    Cancelled,
    /// By its turn the device no longer matched the filter.
    Skipped,
    /// Its time has not come.
    Scheduled,
    /// An operator or the stop rule has paused it.
    Paused,
}

impl RunState {
    /// Whether nothing more will be sent.
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Held | Self::Scheduled | Self::Paused)
    }
}

/// The record, committed first, that a step's RPC is about to be sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// When the step was first claimed.
    pub first_at: Time,
    /// When it was last claimed.
    pub at: Time,
    /// How many sessions have tried the step.
    pub attempts: u8,
    /// The CommandKey or ParameterKey of an RPC that changes the device; `None` while it only reads.
    pub key: Option<String>,
    /// What another session needs to settle that RPC.
    pub memo: Option<crate::Memo>,
    /// Whether the device has agreed to restart, or to run a test.
    pub accepted: bool,
}

/// What came of a connection request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wake {
    /// It failed, for this reason.
    Unreachable(String),
    /// The device answered 503.
    Busy,
    /// The device accepted it, but did not call.
    Silent,
}

/// How a step ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepResult {
    /// Its first claim.
    pub started_at: Time,
    /// When its result was committed.
    pub finished_at: Time,
    /// What it yielded. A read that failed in part still yields the rest.
    pub output: StepOutput,
    /// `None` if it succeeded.
    pub failure: Option<Failure>,
}

/// What a step yielded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepOutput {
    /// The values that it read or wrote; [`crate::tree::Tree::from_bytes`] opens them. A refresh only counts them.
    pub values: Bytes,
    /// How many parameters it read or wrote.
    pub parameter_count: u32,
    /// The attributes that it read.
    pub attributes: Vec<Attributes>,
    /// The row that it added or found, if its number is known.
    pub row: Option<String>,
    /// Whether it added that row.
    pub is_new: bool,
    /// The rows that it deleted.
    pub deleted: Vec<String>,
    /// The device answered Status 1: saved, and applied later.
    pub deferred: bool,
    /// How many RPCs it took, in the session that finished it.
    pub rpc_count: u32,
}

/// A parameter's attributes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes {
    /// The parameter.
    pub path: String,
    /// `None` if the device gave no usable number.
    pub notification: Option<u8>,
    /// Who else may write it.
    pub access_list: Vec<String>,
}

/// Why a step did not succeed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The device's fault code; `None` if the failure is our own finding.
    pub code: Option<u32>,
    /// The device's fault string, or our finding.
    pub text: String,
    /// The paths at fault or, if the device named none, those that were sent.
    pub paths: Vec<PathFault>,
    /// The step may have happened all the same.
    pub uncertain: bool,
}

/// What was wrong with one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathFault {
    /// The parameter or object.
    pub path: String,
    /// The device's fault code for it.
    pub code: Option<u32>,
    /// The device's fault string, or our finding.
    pub text: String,
}

impl Failure {
    /// A failure that we found, not the device.
    pub fn finding(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// The step may or may not have happened, for this reason.
    pub fn uncertain(text: impl Into<String>) -> Self {
        Self { uncertain: true, ..Self::finding(text) }
    }
}

fn write_fault(f: &mut fmt::Formatter<'_>, code: Option<u32>, text: &str) -> fmt::Result {
    match code {
        Some(code) => write!(f, "fault {code} {text}"),
        None => f.write_str(text),
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_fault(f, self.code, &self.text)?;
        for fault in self.paths.iter().take(FAULTS_IN_SUMMARY) {
            write!(f, "; {}", fault.path)?;
            if (fault.code, &fault.text) != (self.code, &self.text) {
                f.write_str(": ")?;
                write_fault(f, fault.code, &fault.text)?;
            }
        }
        match self.paths.len().saturating_sub(FAULTS_IN_SUMMARY) {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}
