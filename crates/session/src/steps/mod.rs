//! The RPCs that each kind of step takes, and how a step whose answer was lost is settled.

mod attributes;
mod diagnose;
mod ensure;
mod names;
mod objects;
mod read;
mod reader;
mod select;
mod write;

use crate::conversation::Answer;
use crate::learning::clip;
use crate::run::{Attempt, Done, Halt};
use acsd_cwmp::{AcsRequest, CpeResponse, Fault, fault_code};
use acsd_model::{DataModel, Failure, Memo, PathFault, Step};
use acsd_state::Reader;
pub(crate) use names::Names;

/// How many paths a failure names.
const MAX_PATH_FAULTS: usize = 64;

impl<R: Reader> Attempt<'_, R> {
    pub(crate) async fn perform(&mut self, step: &Step) -> Result<Done, Halt> {
        // A step that fails before it has settled a lost change cannot say that nothing happened.
        self.carry_out(step).await.map_err(|halt| match halt {
            Halt::Failed(failure) if self.may_have_changed => Halt::Failed(Failure { uncertain: true, ..failure }),
            other => other,
        })
    }

    async fn carry_out(&mut self, step: &Step) -> Result<Done, Halt> {
        if !matches!(step, Step::Reboot | Step::FactoryReset | Step::ScheduleInform(_)) {
            self.find_named_rows().await?;
        }
        let command_key = self.key.clone();
        match step {
            Step::Get(paths) => self.get(paths).await?,
            Step::Refresh(path) => self.refresh(path).await?,
            Step::Set(assignments) => self.set(assignments).await?,
            Step::Verify(assignments) => self.verify(assignments).await?,
            Step::GetAttributes(paths) => self.get_attributes(paths).await?,
            Step::SetAttributes(edits) => self.set_attributes(edits).await?,
            Step::AddObject(table) => self.add_object(table).await?,
            Step::DeleteObject(row) => self.delete_object(row).await?,
            Step::EnsureRow { row, values } => self.ensure_row(row, values).await?,
            Step::Diagnose(diagnostic) => return self.diagnose(diagnostic).await,
            Step::Named(_, step) => return Box::pin(self.carry_out(step)).await,
            // A repeat under the same key replaces the first, or at worst costs one more session.
            Step::ScheduleInform(delay_seconds) => {
                self.order(AcsRequest::ScheduleInform { delay_seconds: *delay_seconds, command_key }).await?;
            }
            // These two are never repeated: once claimed, only an Inform or the deadline ends them.
            Step::Reboot => return self.order(AcsRequest::Reboot { command_key }).await.and(Ok(Done::Later)),
            Step::FactoryReset => return self.order(AcsRequest::FactoryReset).await.and(Ok(Done::Later)),
        }
        Ok(Done::Now)
    }

    async fn order(&mut self, request: AcsRequest) -> Result<(), Halt> {
        accepted(self.change(request, None).await?, []).map(drop)
    }

    /// The device's root object, which stands in for the empty path, on which many devices fault.
    fn root(&self) -> &'static str {
        self.stored.data_model.map_or("", DataModel::root)
    }

    /// What the session that broke off noted with its last change.
    fn memo(&self) -> Option<&Memo> {
        self.earlier.as_ref()?.memo.as_ref()
    }
}

/// The response, or the failure that names the paths at fault: those that were `sent`, if the device names none.
fn accepted<'a>(answer: Answer, sent: impl IntoIterator<Item = &'a str>) -> Result<CpeResponse, Halt> {
    answer.map_err(|fault| {
        let named = fault.parameters.iter().map(|one| path_fault(&one.name, one.code, &one.text));
        let mut paths: Vec<_> = named.take(MAX_PATH_FAULTS).collect();
        if paths.is_empty() {
            paths.extend(sent.into_iter().take(MAX_PATH_FAULTS).map(|path| fault_at(path, &fault)));
        }
        let PathFault { code, text, .. } = fault_at("", &fault);
        Halt::Failed(Failure { code, text, paths, uncertain: false })
    })
}

fn fault_at(path: &str, fault: &Fault) -> PathFault {
    path_fault(path, fault.code, &fault.text)
}

fn path_fault(path: &str, code: u32, text: &str) -> PathFault {
    let text =
        if text.trim().is_empty() { fault_code::meaning(code).unwrap_or("the device gave no reason") } else { text };
    PathFault { path: clip(path), code: Some(code).filter(|code| *code != 0), text: clip(text) }
}

fn finding_at(path: &str, text: impl Into<String>) -> PathFault {
    PathFault { path: path.to_owned(), code: None, text: text.into() }
}

fn failure_at(path: &str, text: impl Into<String>) -> Halt {
    let fault = finding_at(path, text);
    Halt::Failed(Failure { text: fault.text.clone(), paths: vec![fault], ..Failure::default() })
}

/// Fails the step if any path is at fault, with the first one's code and words.
fn fail_on(mut paths: Vec<PathFault>) -> Result<(), Halt> {
    let Some(first) = paths.first() else { return Ok(()) };
    let (code, text) = (first.code, first.text.clone());
    paths.truncate(MAX_PATH_FAULTS);
    Err(Halt::Failed(Failure { code, text, paths, uncertain: false }))
}
