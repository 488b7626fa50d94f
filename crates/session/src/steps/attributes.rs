//! Notification and access attributes. Both RPCs are safe to repeat.

use super::{MAX_PATH_FAULTS, accepted, fail_on, fault_at, finding_at};
use crate::run::{Attempt, Halt};
use acsd_cwmp::{AcsRequest, AttributeChange, CpeResponse};
use acsd_model::{AttributeEdit, Attributes, Failure, Step, normalise_steps, path};
use acsd_state::Reader;

impl<R: Reader> Attempt<'_, R> {
    /// One path to a request, so that a bad one is known and loses no other.
    pub(super) async fn get_attributes(&mut self, paths: &[String]) -> Result<(), Halt> {
        let (paths, mut faults) = self.resolve_each(paths).await?;
        for path in paths {
            match self.ask(AcsRequest::GetParameterAttributes { paths: vec![path.clone()] }).await? {
                Ok(CpeResponse::GetParameterAttributes(list)) if !list.is_empty() => {
                    let usable = list.into_iter().filter(|one| path::check(&one.name).is_ok());
                    self.output.attributes.extend(usable.map(|one| Attributes {
                        path: one.name,
                        notification: one.notification,
                        access_list: one.access_list,
                    }));
                }
                Ok(_) if path::is_object(&path) && !self.is_missing(&path).await? => {}
                Ok(_) => faults.push(finding_at(&path, "the device gave no attributes for it")),
                Err(fault) => faults.push(fault_at(&path, &fault)),
            }
            if faults.len() >= MAX_PATH_FAULTS {
                break;
            }
        }
        self.output.parameter_count = self.output.attributes.len() as u32;
        fail_on(faults)
    }

    pub(super) async fn set_attributes(&mut self, selected: &[AttributeEdit]) -> Result<(), Halt> {
        let mut edits = Vec::new();
        for edit in selected {
            let paths = self.resolve_some(&edit.path).await?;
            edits.extend(paths.into_iter().map(|path| AttributeEdit { path, ..edit.clone() }));
        }
        normalise_steps(vec![Step::SetAttributes(edits.clone())])
            .map_err(|cause| Halt::Failed(Failure::finding(cause.to_string())))?;
        let change = |edit: &AttributeEdit| AttributeChange {
            name: edit.path.clone(),
            notification: edit.notification,
            access_list: edit.access_list.clone(),
        };
        let request = AcsRequest::SetParameterAttributes { changes: edits.iter().map(change).collect() };
        accepted(self.change(request, None).await?, edits.iter().map(|edit| edit.path.as_str())).map(drop)
    }
}
