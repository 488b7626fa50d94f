//! Steps, in both directions. Secrets are sealed on the way in, before anything is proposed.

use super::Secrets;
use crate::error::{Error, Result, excerpt};
use acsd_model::tree::Tree;
use acsd_model::{
    Assignment, AttributeEdit, DeviceId, Diagnosis, Diagnostic, Hop, Step, StepOutput, Test, Value, ValueType, Vault,
    check_sealed_references, is_misspelt_secret, normalise_steps,
};
use acsd_proto::v1::attributes::{AccessList, Notification};
use acsd_proto::v1::step::{Kind, diagnose};
use acsd_proto::v1::{self, step, step_result, traceroute_result};

const DEFAULT_ECHOES: u32 = 4;
const DEFAULT_HOPS: u32 = 30;
const DEFAULT_UPLOAD_BYTES: u32 = 10_000_000;

pub(crate) fn read_steps(steps: Vec<v1::Step>, device: &DeviceId, vault: &Vault) -> Result<Vec<Step>> {
    let steps = steps.into_iter().map(|step| read_step(step, device, vault)).collect::<Result<_>>()?;
    let steps = normalise_steps(steps).map_err(invalid)?;
    check_sealed_references(&steps, vault, device).map_err(invalid)?;
    Ok(steps)
}

fn invalid(problem: impl ToString) -> Error {
    Error::invalid("task.steps", problem)
}

/// Blank space around a path is a slip of the hand or of a spreadsheet.
fn trimmed(path: &str) -> String {
    path.trim().into()
}

fn read_step(step: v1::Step, device: &DeviceId, vault: &Vault) -> Result<Step> {
    let assignments = |values: Vec<v1::Value>| -> Result<Vec<_>> {
        values.into_iter().map(|value| read_assignment(value, device, vault)).collect()
    };
    let action = match step.kind.ok_or_else(|| invalid("a step is empty; give it a kind, such as `get` or `reboot`"))? {
        Kind::Get(get) => Step::Get(get.paths.iter().map(|path| trimmed(path)).collect()),
        Kind::Refresh(refresh) => Step::Refresh(trimmed(&refresh.path)),
        Kind::Set(set) => Step::Set(assignments(set.values)?),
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
        Kind::EnsureRow(ensure) => Step::EnsureRow { row: trimmed(&ensure.path), values: assignments(ensure.values)? },
        Kind::Diagnose(diagnose) => Step::Diagnose(read_diagnostic(diagnose)?),
    };
    Ok(if step.name.is_empty() { action } else { Step::Named(step.name, Box::new(action)) })
}

fn read_diagnostic(diagnose: step::Diagnose) -> Result<Diagnostic> {
    let or = |given, default| if given == 0 { default } else { given };
    let (test, target) =
        match diagnose.test.ok_or_else(|| invalid("a diagnostic has no test; give one, such as `ping`"))? {
            diagnose::Test::Ping(ping) => (Test::Ping(or(ping.count, DEFAULT_ECHOES)), ping.host),
            diagnose::Test::Traceroute(trace) => (Test::Traceroute(or(trace.max_hops, DEFAULT_HOPS)), trace.host),
            diagnose::Test::Download(download) => (Test::Download, download.url),
            diagnose::Test::Upload(upload) => (Test::Upload(or(upload.size_bytes, DEFAULT_UPLOAD_BYTES)), upload.url),
        };
    let interface = Some(trimmed(&diagnose.interface)).filter(|interface| !interface.is_empty());
    Ok(Diagnostic { test, target: trimmed(&target), interface })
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
    plain.check().map_err(invalid)?;
    let store = if value.secret() || is_misspelt_secret(&path) { Vault::seal } else { Vault::protect };
    Ok(Assignment { value: store(vault, device, &path, value.value), path, kind })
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
    v1::Value {
        path: path.into(),
        value,
        r#type: kind.map(|kind| kind.to_string()).unwrap_or_default(),
        masked,
        secret: None,
    }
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
        Step::EnsureRow { row, values } => {
            Kind::EnsureRow(step::EnsureRow { path: row.clone(), values: set(values).values })
        }
        Step::Diagnose(diagnostic) => Kind::Diagnose(self::diagnostic(diagnostic)),
        Step::Named(name, action) => return v1::Step { name: name.clone(), ..self::step(action, device, secrets) },
    };
    v1::Step { kind: Some(kind), name: String::new() }
}

fn diagnostic(diagnostic: &Diagnostic) -> step::Diagnose {
    let Diagnostic { test, target, interface } = diagnostic.clone();
    let test = match test {
        Test::Ping(count) => diagnose::Test::Ping(diagnose::Ping { host: target, count }),
        Test::Traceroute(max_hops) => diagnose::Test::Traceroute(diagnose::Traceroute { host: target, max_hops }),
        Test::Download => diagnose::Test::Download(diagnose::Download { url: target }),
        Test::Upload(size_bytes) => diagnose::Test::Upload(diagnose::Upload { url: target, size_bytes }),
    };
    step::Diagnose { test: Some(test), interface: interface.unwrap_or_default() }
}

/// The part of a result that depends on the kind of step.
pub(super) fn outcome(step: &Step, output: &StepOutput, values: &Tree) -> v1::StepResult {
    let found = if let Step::Diagnose(diagnostic) = step { diagnostic.diagnosis(values) } else { None };
    v1::StepResult {
        object: output.row.clone().unwrap_or_default(),
        added: output.is_new,
        deleted: output.deleted.clone(),
        diagnosis: found.map(diagnosis),
        ..Default::default()
    }
}

fn diagnosis(diagnosis: Diagnosis) -> step_result::Diagnosis {
    match diagnosis {
        Diagnosis::Echoes { received, lost, times } => {
            let [minimum_millis, average_millis, maximum_millis] = times.map_or([None; 3], |times| times.map(Some));
            step_result::Diagnosis::Ping(v1::PingResult {
                received,
                lost,
                minimum_millis,
                average_millis,
                maximum_millis,
            })
        }
        Diagnosis::Route(hops) => {
            let hop = |Hop { host, address, times }| traceroute_result::Hop { host, address, millis: times };
            step_result::Diagnosis::Traceroute(v1::TracerouteResult { hops: hops.into_iter().map(hop).collect() })
        }
        Diagnosis::Transfer { bytes, duration } => step_result::Diagnosis::Transfer(v1::TransferResult {
            size_bytes: bytes,
            duration: Some(duration.into()),
            bits_per_second: (8.0 * bytes as f64 / duration.as_secs_f64()).round(),
        }),
    }
}
