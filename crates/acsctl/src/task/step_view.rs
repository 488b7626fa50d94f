//! Steps and their results as text.

use acsd_proto::v1::attributes::Notification;
use acsd_proto::v1::step::{Diagnose, Kind, diagnose::Test};
use acsd_proto::v1::step_result::Diagnosis;
use acsd_proto::v1::{Attributes, Fault, PingResult, Step, StepResult, TransferResult, Value, traceroute_result::Hop};

pub(super) fn name(step: &Step) -> &'static str {
    match &step.kind {
        Some(Kind::Get(_)) => "get",
        Some(Kind::Refresh(_)) => "refresh",
        Some(Kind::Set(_)) => "set",
        Some(Kind::GetAttributes(_)) => "get-attributes",
        Some(Kind::SetAttributes(_)) => "set-attributes",
        Some(Kind::AddObject(_)) => "add-object",
        Some(Kind::DeleteObject(_)) => "delete-object",
        Some(Kind::Reboot(_)) => "reboot",
        Some(Kind::FactoryReset(_)) => "factory-reset",
        Some(Kind::ScheduleInform(_)) => "schedule-inform",
        Some(Kind::Verify(_)) => "verify",
        Some(Kind::EnsureRow(_)) => "ensure-row",
        Some(Kind::Diagnose(diagnose)) => test(diagnose).0,
        None => "unknown",
    }
}

pub(super) fn title(step: &Step) -> String {
    let name = name(step);
    let title = match &step.kind {
        Some(Kind::EnsureRow(ensure)) => format!("{name} {}", ensure.path),
        Some(Kind::Diagnose(diagnose)) => format!("{name} {}", test(diagnose).1),
        Some(Kind::Refresh(refresh)) if refresh.path.is_empty() => format!("{name} the whole tree"),
        Some(Kind::Refresh(refresh)) => format!("{name} {}", refresh.path),
        Some(Kind::AddObject(add)) => format!("{name} {}", add.path),
        Some(Kind::DeleteObject(delete)) => format!("{name} {}", delete.path),
        Some(Kind::ScheduleInform(inform)) => format!("{name} in {}s", inform.delay.unwrap_or_default().seconds),
        _ => name.into(),
    };
    if step.name.is_empty() { title } else { format!("{title} as {{{}}}", step.name) }
}

pub(super) fn outcome(result: &StepResult) -> String {
    match result {
        StepResult { fault: Some(Fault { code, text, .. }), .. } => format!(": {}", fault(*code, text)),
        StepResult { diagnosis: Some(found), .. } => format!(": {}", diagnosis(found)),
        StepResult { object, added: true, .. } if object.is_empty() => {
            ": added, under a number that is not known".into()
        }
        StepResult { object, added: true, .. } => format!(": added {object}"),
        StepResult { object, .. } if !object.is_empty() => format!(": found {object}"),
        StepResult { deferred: true, .. } => ": accepted, to be applied later".into(),
        StepResult { parameter_count: count @ 2.., .. } => format!(": done, {count} parameters"),
        _ => ": done".into(),
    }
}

fn fault(code: Option<u32>, text: &str) -> String {
    code.map_or_else(|| text.into(), |code| format!("fault {code} {text}"))
}

/// What the step yielded or, where it yielded nothing, what it asks for.
pub(super) fn details(step: &Step, result: Option<&StepResult>) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    if let Some(result) = result {
        match &result.diagnosis {
            Some(Diagnosis::Traceroute(route)) => return route.hops.iter().zip(1..).map(hop).collect(),
            Some(_) => {}
            None => rows.extend(result.values.iter().map(value)),
        }
        rows.extend(result.deleted.iter().map(|row| vec![row.clone(), "deleted".into()]));
        rows.extend(result.attributes.iter().map(attributes));
        let faults = result.fault.iter().flat_map(|fault| &fault.parameters);
        rows.extend(faults.map(|one| vec![one.path.clone(), fault(one.code, &one.text)]));
    }
    let is_done = result.is_some_and(|result| result.fault.is_none());
    let unread = |path: &String| [path.clone()].into_iter().chain(is_done.then(|| "nothing is there".into())).collect();
    match &step.kind {
        _ if !rows.is_empty() => rows,
        Some(Kind::Get(get)) => get.paths.iter().map(unread).collect(),
        Some(Kind::GetAttributes(get)) => get.paths.iter().map(unread).collect(),
        Some(Kind::Set(set) | Kind::Verify(set)) => set.values.iter().map(value).collect(),
        Some(Kind::EnsureRow(ensure)) => ensure.values.iter().map(value).collect(),
        Some(Kind::SetAttributes(set)) => set.attributes.iter().map(attributes).collect(),
        _ => rows,
    }
}

fn value(value: &Value) -> Vec<String> {
    vec![value.path.clone(), format!("= {}", if value.value.is_empty() { "\"\"" } else { &value.value })]
}

fn attributes(attributes: &Attributes) -> Vec<String> {
    let mut row = vec![attributes.path.clone()];
    if attributes.notification() != Notification::Unspecified {
        row.push(format!("notification {}", attributes.notification().as_str_name().to_lowercase()));
    }
    row.extend(attributes.access_list.iter().map(|list| format!("access list [{}]", list.entities.join(", "))));
    row
}

/// A test's flag, and its host or URL.
fn test(diagnose: &Diagnose) -> (&'static str, &str) {
    match &diagnose.test {
        Some(Test::Ping(ping)) => ("ping", &ping.host),
        Some(Test::Traceroute(trace)) => ("traceroute", &trace.host),
        Some(Test::Download(download)) => ("download-test", &download.url),
        Some(Test::Upload(upload)) => ("upload-test", &upload.url),
        None => ("diagnose", ""),
    }
}

fn diagnosis(diagnosis: &Diagnosis) -> String {
    match diagnosis {
        Diagnosis::Ping(PingResult { received, lost, minimum_millis, average_millis, maximum_millis }) => {
            let sent = u64::from(*received) + u64::from(*lost);
            let times = match (minimum_millis, average_millis, maximum_millis) {
                (Some(least), Some(mean), Some(most)) => format!(", round trip min/avg/max {least}/{mean}/{most} ms"),
                _ => String::new(),
            };
            format!("{sent} sent, {received} received, {}% lost{times}", u64::from(*lost) * 100 / sent.max(1))
        }
        Diagnosis::Traceroute(route) if route.hops.len() == 1 => "1 hop".into(),
        Diagnosis::Traceroute(route) => format!("{} hops", route.hops.len()),
        Diagnosis::Transfer(TransferResult { size_bytes, duration, bits_per_second }) => {
            let seconds = duration.map_or(0.0, |span| span.seconds as f64 + f64::from(span.nanos) / 1e9);
            format!("{:.1} Mbit/s ({size_bytes} bytes in {seconds:.2} s)", bits_per_second / 1e6)
        }
    }
}

fn hop((hop, number): (&Hop, u32)) -> Vec<String> {
    let host = match (hop.host.as_str(), hop.address.as_str()) {
        ("", "") => "*".into(),
        (only, "") | ("", only) => only.into(),
        (name, address) => format!("{name} ({address})"),
    };
    [number.to_string(), host].into_iter().chain(hop.millis.iter().map(|millis| format!("{millis} ms"))).collect()
}
