//! Steps, in both directions. Secrets are sealed on the way in, before anything is proposed.

use super::Secrets;
use crate::error::{Error, Result, excerpt};
use acsd_model::{Assignment, AttributeEdit, DeviceId, Step, Value, ValueType, Vault, normalise_steps};
use acsd_proto::v1::attributes::{AccessList, Notification};
use acsd_proto::v1::{self, step, step::Kind};

pub(crate) fn read_steps(steps: Vec<v1::Step>, device: &DeviceId, vault: &Vault) -> Result<Vec<Step>> {
    let steps = steps.into_iter().map(|step| read_step(step, device, vault)).collect::<Result<_>>()?;
    normalise_steps(steps).map_err(invalid)
}

fn invalid(problem: impl ToString) -> Error {
    Error::invalid("task.steps", problem)
}

/// Blank space around a path is a slip of the hand or of a spreadsheet.
fn trimmed(path: &str) -> String {
    path.trim().into()
}

fn read_step(step: v1::Step, device: &DeviceId, vault: &Vault) -> Result<Step> {
    Ok(match step.kind.ok_or_else(|| invalid("a step is empty; give it a kind, such as `get` or `reboot`"))? {
        Kind::Get(get) => Step::Get(get.paths.iter().map(|path| trimmed(path)).collect()),
        Kind::Refresh(refresh) => Step::Refresh(trimmed(&refresh.path)),
        Kind::Set(set) => {
            Step::Set(set.values.into_iter().map(|value| read_assignment(value, device, vault)).collect::<Result<_>>()?)
        }
        Kind::GetAttributes(get) => Step::GetAttributes(get.paths.iter().map(|path| trimmed(path)).collect()),
        Kind::SetAttributes(set) => {
            Step::SetAttributes(set.attributes.into_iter().map(read_edit).collect::<Result<_>>()?)
        }
        Kind::AddObject(add) => Step::AddObject(trimmed(&add.path)),
        Kind::DeleteObject(delete) => Step::DeleteObject(trimmed(&delete.path)),
        Kind::Reboot(_) => Step::Reboot,
        Kind::FactoryReset(_) => Step::FactoryReset,
        Kind::ScheduleInform(inform) => {
            let seconds = inform.delay.unwrap_or_default().seconds.try_into();
            Step::ScheduleInform(seconds.map_err(|_| invalid("a delay is from 1 to 4294967295 seconds"))?)
        }
        Kind::Verify(_) => return Err(invalid("only the server makes `verify` steps; use `get`")),
    })
}

fn read_assignment(value: v1::Value, device: &DeviceId, vault: &Vault) -> Result<Assignment> {
    let path = trimmed(&value.path);
    if value.masked {
        return Err(invalid(format!("{}: the value is a mask copied from an answer; give the secret", excerpt(&path))));
    }
    let kind = ValueType::from_name(value.r#type.trim());
    if kind.is_none() && !value.r#type.is_empty() {
        return Err(invalid(format!(
            "{:?} is no type; leave it out, or use string, boolean, int, unsignedInt, long, unsignedLong, decimal, \
             dateTime, base64 or hexBinary",
            excerpt(&value.r#type)
        )));
    }
    // Checked while it is still text, since a sealed value cannot be.
    let plain = Assignment { path: path.clone(), value: Value::Text(value.value.clone()), kind };
    normalise_steps(vec![Step::Set(vec![plain])]).map_err(invalid)?;
    Ok(Assignment { value: vault.protect(device, &path, value.value), path, kind })
}

/// The enum counts from 1 where CWMP counts from 0.
fn read_edit(edit: v1::Attributes) -> Result<AttributeEdit> {
    let level = Notification::try_from(edit.notification).map_err(|_| invalid("a notification level is unknown"))?;
    Ok(AttributeEdit {
        path: trimmed(&edit.path),
        notification: (level as u8).checked_sub(1),
        access_list: edit.access_list.map(|list| list.entities),
    })
}

pub(super) fn attributes(path: &str, level: Option<u8>, access_list: Option<&Vec<String>>) -> v1::Attributes {
    let notification = level.and_then(|level| Notification::try_from(i32::from(level) + 1).ok());
    v1::Attributes {
        path: path.into(),
        notification: notification.unwrap_or_default().into(),
        access_list: access_list.map(|entities| AccessList { entities: entities.clone() }),
    }
}

pub(super) fn value(
    device: &DeviceId,
    path: &str,
    value: &Value,
    kind: Option<ValueType>,
    secrets: Secrets<'_>,
) -> v1::Value {
    let (value, masked) = secrets.show(device, path, value);
    v1::Value { path: path.into(), value, r#type: kind.map(|kind| kind.to_string()).unwrap_or_default(), masked }
}

pub(super) fn step(step: &Step, device: &DeviceId, secrets: Secrets<'_>) -> v1::Step {
    let set = |assignments: &[Assignment]| step::Set {
        values: assignments.iter().map(|one| value(device, &one.path, &one.value, one.kind, secrets)).collect(),
    };
    let kind = match step {
        Step::Get(paths) => Kind::Get(step::Get { paths: paths.clone() }),
        Step::Refresh(path) => Kind::Refresh(step::Refresh { path: path.clone() }),
        Step::Set(assignments) => Kind::Set(set(assignments)),
        Step::GetAttributes(paths) => Kind::GetAttributes(step::GetAttributes { paths: paths.clone() }),
        Step::SetAttributes(edits) => {
            let edits = edits.iter().map(|edit| attributes(&edit.path, edit.notification, edit.access_list.as_ref()));
            Kind::SetAttributes(step::SetAttributes { attributes: edits.collect() })
        }
        Step::AddObject(path) => Kind::AddObject(step::AddObject { path: path.clone() }),
        Step::DeleteObject(path) => Kind::DeleteObject(step::DeleteObject { path: path.clone() }),
        Step::Reboot => Kind::Reboot(step::Reboot {}),
        Step::FactoryReset => Kind::FactoryReset(step::FactoryReset {}),
        Step::ScheduleInform(seconds) => {
            let delay = Some(acsd_proto::Duration { seconds: (*seconds).into(), nanos: 0 });
            Kind::ScheduleInform(step::ScheduleInform { delay })
        }
        Step::Verify(assignments) => Kind::Verify(set(assignments)),
    };
    v1::Step { kind: Some(kind) }
}
