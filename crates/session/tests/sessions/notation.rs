//! Steps, messages and results as short text. Items are separated by spaces, and a value is `path=text` or
//! `path:type=text`.

use acsd_cwmp::*;
use acsd_model::tree::Tree;
use acsd_model::{Assignment, AttributeEdit, Diagnostic, Run, Step, Test, Value, ValueType};

pub(crate) fn first_word(text: &str) -> (&str, &str) {
    text.trim().split_once(' ').unwrap_or((text.trim(), ""))
}

fn parameter(text: &str) -> ParameterValue {
    let (target, value) = text.rsplit_once('=').unwrap_or_else(|| panic!("{text} has no value"));
    let (name, kind) = target.split_once(':').filter(|_| !target.contains('[')).unwrap_or((target, ""));
    ParameterValue { name: name.into(), value: Some(value.into()), value_type: (!kind.is_empty()).then(|| kind.into()) }
}

fn assignments(text: &str) -> Vec<Assignment> {
    let assignment = |ParameterValue { name, value, value_type }| Assignment {
        path: name,
        value: Value::Text(value.unwrap_or_default()),
        kind: value_type.as_deref().and_then(ValueType::from_name),
    };
    text.split_whitespace().map(parameter).map(assignment).collect()
}

/// Steps, separated by semicolons.
pub(crate) fn steps(text: &str) -> Vec<Step> {
    text.split(';').map(step).collect()
}

fn step(text: &str) -> Step {
    if let Some((action, name)) = text.split_once(" as ") {
        return Step::Named(name.trim().into(), Box::new(step(action)));
    }
    let (verb, rest) = first_word(text);
    let ((first, others), paths) = (first_word(rest), rest.split_whitespace().map(String::from).collect());
    let diagnose = |test| Step::Diagnose(Diagnostic { test, target: first.into(), interface: None });
    match verb {
        "get" => Step::Get(paths),
        "refresh" => Step::Refresh(rest.into()),
        "set" => Step::Set(assignments(rest)),
        "attributes" => Step::GetAttributes(paths),
        "notify" => {
            Step::SetAttributes(vec![AttributeEdit { path: rest.into(), notification: Some(2), access_list: None }])
        }
        "add" => Step::AddObject(rest.into()),
        "delete" => Step::DeleteObject(rest.into()),
        "ensure" => Step::EnsureRow { row: first.into(), values: assignments(others) },
        "reboot" => Step::Reboot,
        "reset" => Step::FactoryReset,
        "schedule" => Step::ScheduleInform(rest.parse().unwrap()),
        "ping" => diagnose(Test::Ping(others.parse().unwrap_or(4))),
        "download" => diagnose(Test::Download),
        _ => panic!("{verb} is no step"),
    }
}

/// An Inform of a TR-181 device. `key` is its ParameterKey, and the CommandKey of its `M` events.
pub(crate) fn inform(serial_number: &str, events: &[&str], key: &str) -> Envelope<CpeMessage> {
    let event = |code: &&str| {
        let command_key = if code.starts_with("M ") { key } else { "" };
        InformEvent { code: (*code).into(), command_key: command_key.into() }
    };
    let inform = Inform {
        device: DeviceIdentity { oui: "0AC5E1".into(), serial_number: serial_number.into(), ..Default::default() },
        events: events.iter().map(event).collect(),
        parameters: vec![parameter(&format!("Device.ManagementServer.ParameterKey:string={key}"))],
        ..Inform::default()
    };
    Envelope { header: Header::default(), body: CpeMessage::Request(CpeRequest::Inform(inform)) }
}

/// A request, without its key. `ListChildren` and `ListAll` are the two kinds of GetParameterNames.
pub(crate) fn request(request: &AcsRequest) -> String {
    let (method, items) = match request {
        AcsRequest::GetParameterNames { path, next_level: true } => ("ListChildren", vec![path.clone()]),
        AcsRequest::GetParameterNames { path, next_level: false } => ("ListAll", vec![path.clone()]),
        AcsRequest::GetParameterValues { paths } => ("Get", paths.clone()),
        AcsRequest::GetParameterAttributes { paths } => ("GetAttributes", paths.clone()),
        AcsRequest::SetParameterValues { values, .. } => {
            let item = |one: &ParameterValue| {
                let kind = one.value_type.as_ref().map(|kind| format!(":{kind}")).unwrap_or_default();
                format!("{}{kind}={}", one.name, one.value.as_deref().unwrap_or_default())
            };
            ("Set", values.iter().map(item).collect())
        }
        AcsRequest::SetParameterAttributes { changes } => {
            let item = |one: &AttributeChange| format!("{}={}", one.name, one.notification.unwrap_or_default());
            ("SetAttributes", changes.iter().map(item).collect())
        }
        AcsRequest::AddObject { path, .. } => ("Add", vec![path.clone()]),
        AcsRequest::DeleteObject { path, .. } => ("Delete", vec![path.clone()]),
        AcsRequest::ScheduleInform { delay_seconds, .. } => ("ScheduleInform", vec![delay_seconds.to_string()]),
        other => (other.name(), Vec::new()),
    };
    format!("{method} {}", items.join(" ")).trim_end().into()
}

/// The answer to `request`: its items, `nothing`, `ok`, `later` for Status 1, `status NUMBER`, or
/// `fault CODE [PATH=CODE…] [: TEXT]`.
pub(crate) fn answer(request: &AcsRequest, text: &str) -> CpeMessage {
    if let Some(fault) = text.strip_prefix("fault ") {
        let (codes, text) = fault.split_once(": ").unwrap_or((fault, ""));
        let (code, paths) = first_word(codes);
        let named = |one: ParameterValue| ParameterFault {
            name: one.name,
            code: one.value.unwrap().parse().unwrap(),
            text: text.into(),
        };
        let parameters = paths.split_whitespace().map(parameter).map(named).collect();
        return CpeMessage::Fault(Fault { code: code.parse().unwrap(), text: text.into(), parameters });
    }
    let items = text.split_whitespace().filter(|item| *item != "nothing");
    let status = match text.strip_prefix("status ") {
        Some(number) => Status::Other(number.parse().unwrap()),
        None if text.ends_with("later") => Status::Deferred,
        None => Status::Applied,
    };
    let name = |name: &str| ParameterInfo { name: name.into(), writable: Some(true) };
    let attributes = |one: ParameterValue| ParameterAttributes {
        name: one.name,
        notification: one.value.unwrap().parse().ok(),
        access_list: Vec::new(),
    };
    CpeMessage::Response(match request {
        AcsRequest::GetParameterNames { .. } => CpeResponse::GetParameterNames(items.map(name).collect()),
        AcsRequest::GetParameterValues { .. } => CpeResponse::GetParameterValues(items.map(parameter).collect()),
        AcsRequest::GetParameterAttributes { .. } => {
            CpeResponse::GetParameterAttributes(items.map(parameter).map(attributes).collect())
        }
        AcsRequest::SetParameterValues { .. } => CpeResponse::SetParameterValues(status),
        AcsRequest::SetParameterAttributes { .. } => CpeResponse::SetParameterAttributes,
        AcsRequest::AddObject { .. } => CpeResponse::AddObject { instance: first_word(text).0.parse().ok(), status },
        AcsRequest::DeleteObject { .. } => CpeResponse::DeleteObject(status),
        AcsRequest::Reboot { .. } => CpeResponse::Reboot,
        AcsRequest::FactoryReset => CpeResponse::FactoryReset,
        AcsRequest::ScheduleInform { .. } => CpeResponse::ScheduleInform,
        other => panic!("no step sends {other:?}"),
    })
}

pub(crate) fn values(tree: &Tree, prefix: &str) -> Vec<String> {
    let read = tree.under(prefix).filter_map(|(path, node)| Some((path, node.value()?)));
    read.map(|(path, value)| format!("{path}={}", value.text().unwrap_or("(sealed)"))).collect()
}

/// A run's state, and what its latest step yielded.
pub(crate) fn run(run: &Run) -> String {
    let mut items = vec![format!("{:?}", run.state)];
    if let Some(result) = run.results.last() {
        let output = &result.output;
        items.extend(output.row.iter().map(|row| format!("{} {row}", if output.is_new { "added" } else { "found" })));
        items.extend(output.deleted.iter().map(|row| format!("deleted {row}")));
        items.extend(values(&Tree::from_bytes(&output.values).unwrap(), ""));
        items.extend(output.attributes.iter().map(|one| format!("{}={}", one.path, one.notification.unwrap())));
        items.extend(output.deferred.then(|| "later".into()));
        items.extend(result.failure.iter().map(|failure| format!("({failure})")));
    }
    items.join(" ")
}
