//! The step flags of `task create`, which keep the order that they have on the command line.

use crate::failure::{Failure, Result};
use crate::input;
use acsd_proto::v1::attributes::{AccessList, Notification};
use acsd_proto::v1::step::diagnose::{Download, Ping, Test, Traceroute, Upload};
use acsd_proto::v1::step::{self, Kind};
use acsd_proto::v1::{Attributes, Step, Value};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command};

struct Flag {
    name: &'static str,
    /// Empty for a flag that takes no value.
    value: &'static str,
    help: &'static str,
    action: Action,
}

enum Action {
    /// Makes a step.
    Make(fn(&str) -> Result<Kind>),
    /// Changes the step before it.
    Amend(fn(&mut Vec<Step>, &str) -> Result),
}

use Action::{Amend, Make};

const FLAGS: &[Flag] = &[
    Flag {
        name: "get",
        value: "PATH",
        help: "Read a value, or all under a path that ends in a dot",
        action: Make(|path| Ok(Kind::Get(step::Get { paths: vec![path.into()] }))),
    },
    Flag {
        name: "refresh",
        value: "PATH",
        help: "Discover the names and values under a path; \"\" is the whole tree",
        action: Make(|path| Ok(Kind::Refresh(step::Refresh { path: path.into() }))),
    },
    Flag {
        name: "set",
        value: "PATH=VALUE",
        help: "Set a value; PATH:TYPE=VALUE states its type. Adjacent sets succeed or fail together",
        action: Make(|text| given_value(text).map(set)),
    },
    Flag {
        name: "set-file",
        value: "PATH=FILE",
        help: "Set a secret from a file, which keeps it off the command line",
        action: Make(|text| filed_value(text).map(set)),
    },
    Flag {
        name: "get-attributes",
        value: "PATH",
        help: "Read the notification setting and access list",
        action: Make(|path| Ok(Kind::GetAttributes(step::GetAttributes { paths: vec![path.into()] }))),
    },
    Flag {
        name: "set-notification",
        value: "PATH=LEVEL",
        help: "Set how a change is reported: off, passive (in the next Inform) or active (at once)",
        action: Make(set_notification),
    },
    Flag {
        name: "set-access-list",
        value: "PATH=LIST",
        help: "Set who may write beside the ACS: Subscriber, or nothing",
        action: Make(set_access_list),
    },
    Flag {
        name: "add-object",
        value: "PATH",
        help: "Add an instance to a table",
        action: Make(|path| Ok(Kind::AddObject(step::AddObject { path: path.into() }))),
    },
    Flag {
        name: "ensure-row",
        value: "TABLE.[KEY=VALUE]",
        help: "Add a row unless the table has one with this key",
        action: Make(|path| Ok(Kind::EnsureRow(step::EnsureRow { path: path.into(), values: Vec::new() }))),
    },
    Flag {
        name: "with",
        value: "NAME=VALUE",
        help: "Set a value in the row of the --ensure-row before it",
        action: Amend(|steps, text| set_in_row(steps, given_value(text)?)),
    },
    Flag {
        name: "with-file",
        value: "NAME=FILE",
        help: "The same, from a file",
        action: Amend(|steps, text| set_in_row(steps, filed_value(text)?)),
    },
    Flag {
        name: "as",
        value: "NAME",
        help: "Let later steps use the row or value of the --add-object, --ensure-row or --get before it as {NAME}",
        action: Amend(name_last),
    },
    Flag {
        name: "delete-object",
        value: "PATH",
        help: "Delete an instance, or all that match (asks first)",
        action: Make(|path| Ok(Kind::DeleteObject(step::DeleteObject { path: path.into() }))),
    },
    Flag { name: "reboot", value: "", help: "Reboot", action: Make(|_| Ok(Kind::Reboot(step::Reboot {}))) },
    Flag {
        name: "factory-reset",
        value: "",
        help: "Reset to factory settings (asks first)",
        action: Make(|_| Ok(Kind::FactoryReset(step::FactoryReset {}))),
    },
    Flag {
        name: "schedule-inform",
        value: "DELAY",
        help: "Have the device call once more after a delay, as in 10m",
        action: Make(|delay| {
            let delay = input::duration(delay).map_err(Failure::Usage)?;
            Ok(Kind::ScheduleInform(step::ScheduleInform { delay: Some(delay.into()) }))
        }),
    },
    Flag {
        name: "ping",
        value: "HOST",
        help: "Ping a host from the device",
        action: Make(|host| diagnose(Test::Ping(Ping { host: host.into(), count: 0 }))),
    },
    Flag {
        name: "traceroute",
        value: "HOST",
        help: "Trace the route from the device to a host",
        action: Make(|host| diagnose(Test::Traceroute(Traceroute { host: host.into(), max_hops: 0 }))),
    },
    Flag {
        name: "download-test",
        value: "URL",
        help: "Time a download (TR-143)",
        action: Make(|url| diagnose(Test::Download(Download { url: url.into() }))),
    },
    Flag {
        name: "upload-test",
        value: "URL",
        help: "Time an upload (TR-143)",
        action: Make(|url| diagnose(Test::Upload(Upload { url: url.into(), size_bytes: 0 }))),
    },
];

/// The step flags that were given, in order, each with its value.
pub(crate) struct StepFlags(Vec<(&'static Flag, String)>);

impl StepFlags {
    pub(super) fn steps(&self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for (flag, text) in &self.0 {
            let applied = match flag.action {
                Make(read) => read(text).map(|kind| append(&mut steps, kind)),
                Amend(amend) => amend(&mut steps, text),
            };
            applied.map_err(|failure| match failure {
                Failure::Usage(problem) => Failure::Usage(format!("--{} {}: {problem}", flag.name, flag.value)),
                other => other,
            })?;
        }
        Ok(steps)
    }
}

fn append(steps: &mut Vec<Step>, kind: Kind) {
    match (steps.last_mut().filter(|last| last.name.is_empty()).and_then(|last| last.kind.as_mut()), kind) {
        (Some(Kind::Get(last)), Kind::Get(next)) => last.paths.extend(next.paths),
        (Some(Kind::Set(last)), Kind::Set(next)) => last.values.extend(next.values),
        (Some(Kind::GetAttributes(last)), Kind::GetAttributes(next)) => last.paths.extend(next.paths),
        (Some(Kind::SetAttributes(last)), Kind::SetAttributes(next)) => last.attributes.extend(next.attributes),
        (_, kind) => steps.push(Step { kind: Some(kind), name: String::new() }),
    }
}

fn set_in_row(steps: &mut [Step], value: Value) -> Result {
    let Some(Kind::EnsureRow(row)) = steps.last_mut().and_then(|last| last.kind.as_mut()) else {
        return Err(Failure::Usage("put it after the --ensure-row that it belongs to".into()));
    };
    row.values.push(value);
    Ok(())
}

fn name_last(steps: &mut Vec<Step>, name: &str) -> Result {
    let Some(last) = steps.last_mut().filter(|last| last.name.is_empty() && !name.is_empty()) else {
        return Err(Failure::Usage("give one name, after the step that it names".into()));
    };
    match &mut last.kind {
        // The name is for the last of the gets that were merged.
        Some(Kind::Get(get)) if get.paths.len() > 1 => {
            let paths = get.paths.split_off(get.paths.len() - 1);
            steps.push(Step { kind: Some(Kind::Get(step::Get { paths })), name: name.into() });
        }
        _ => last.name = name.into(),
    }
    Ok(())
}

/// Splits at the first `separator` that is not within a row's key.
fn split_path(text: &str, separator: char) -> Option<(&str, &str)> {
    let (mut in_key, mut quote, mut previous) = (false, None, ' ');
    let (at, _) = text.char_indices().filter(|(_, letter)| !letter.is_whitespace()).find(|&(_, letter)| {
        match (quote, letter) {
            (Some(opening), _) if letter == opening => quote = None,
            // A quote within a value, as in `Bob's`, opens nothing.
            (None, '"' | '\'') if in_key && previous == '=' => quote = Some(letter),
            (None, '[' | ']') => in_key = letter == '[',
            _ => {}
        }
        previous = letter;
        !in_key && letter == separator
    })?;
    Some((&text[..at], &text[at + 1..]))
}

fn assignment(text: &str) -> Result<(&str, &str)> {
    split_path(text, '=').ok_or_else(|| Failure::Usage("there is no `=` after the path, or a `[` is not closed".into()))
}

fn given_value(text: &str) -> Result<Value> {
    let (target, value) = assignment(text)?;
    let (path, kind) = split_path(target, ':').unwrap_or((target, ""));
    Ok(Value { path: path.into(), value: value.into(), r#type: kind.into(), ..Value::default() })
}

fn filed_value(text: &str) -> Result<Value> {
    let given = given_value(text)?;
    Ok(Value { value: input::read_secret(given.value.as_ref())?, secret: Some(true), ..given })
}

fn set(value: Value) -> Kind {
    Kind::Set(step::Set { values: vec![value] })
}

fn diagnose(test: Test) -> Result<Kind> {
    Ok(Kind::Diagnose(step::Diagnose { test: Some(test), interface: String::new() }))
}

fn set_notification(text: &str) -> Result<Kind> {
    let (path, level) = assignment(text)?;
    let notification = Notification::from_str_name(&level.to_uppercase())
        .ok_or_else(|| Failure::Usage(format!("`{level}` is not a level; write off, passive or active")))?;
    let attributes = vec![Attributes { path: path.into(), notification: notification.into(), access_list: None }];
    Ok(Kind::SetAttributes(step::SetAttributes { attributes }))
}

fn set_access_list(text: &str) -> Result<Kind> {
    let (path, list) = assignment(text)?;
    let access_list = Some(AccessList { entities: list.split_terminator(',').map(str::to_owned).collect() });
    let attributes = vec![Attributes { path: path.into(), access_list, ..Default::default() }];
    Ok(Kind::SetAttributes(step::SetAttributes { attributes }))
}

impl clap::Args for StepFlags {
    fn augment_args(command: Command) -> Command {
        let args = FLAGS.iter().map(|flag| {
            let arg = Arg::new(flag.name).long(flag.name).help(flag.help).action(ArgAction::Append);
            let arg = arg.help_heading(
                "Steps (done in the order given; in a path, * is every row and [Name=value] the rows with that value)",
            );
            if flag.value.is_empty() { arg.num_args(0).default_missing_value("") } else { arg.value_name(flag.value) }
        });
        command
            .args(args)
            .group(ArgGroup::new("steps").args(FLAGS.iter().map(|flag| flag.name)).multiple(true).required(true))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for StepFlags {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let mut given = Vec::new();
        for flag in FLAGS {
            let places = matches.indices_of(flag.name).into_iter().flatten();
            let values = matches.get_many::<String>(flag.name).into_iter().flatten();
            given.extend(places.zip(values).map(|(place, value)| (place, flag, value.clone())));
        }
        given.sort_by_key(|(place, ..)| *place);
        Ok(Self(given.into_iter().map(|(_, flag, value)| (flag, value)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::{Args, FromArgMatches};
    use serde_json::json;

    fn steps(line: &str) -> Result<serde_json::Value> {
        let matches = StepFlags::augment_args(Command::new("x").no_binary_name(true)).get_matches_from(line.split(' '));
        StepFlags::from_arg_matches(&matches).unwrap().steps().map(|steps| json!(steps))
    }

    fn value(path: &str, value: &str, kind: &str) -> serde_json::Value {
        json!({"path": path, "value": value, "type": kind, "masked": false})
    }

    #[test]
    fn steps_keep_their_order_and_neighbours_merge() {
        assert_eq!(
            steps("--set D.A=b=c --set D.N:xsd:int=-1 --reboot --get D.A --get D.B --reboot --set D.E=").unwrap(),
            json!([
                {"name": "", "set": {"values": [value("D.A", "b=c", ""), value("D.N", "-1", "xsd:int")]}},
                {"name": "", "reboot": {}},
                {"name": "", "get": {"paths": ["D.A", "D.B"]}},
                {"name": "", "reboot": {}},
                {"name": "", "set": {"values": [value("D.E", "", "")]}},
            ])
        );
    }

    #[test]
    fn keys_stay_whole_and_names_go_to_the_step_before() {
        let line =
            r#"--get A --get B --as b --get C --ensure-row T.[K=1] --as t --with V={b} --set T.[M="a:]"].V:int=[1"#;
        assert_eq!(
            steps(line).unwrap(),
            json!([
                {"name": "", "get": {"paths": ["A"]}},
                {"name": "b", "get": {"paths": ["B"]}},
                {"name": "", "get": {"paths": ["C"]}},
                {"name": "t", "ensureRow": {"path": "T.[K=1]", "values": [value("V", "{b}", "")]}},
                {"name": "", "set": {"values": [value(r#"T.[M="a:]"].V"#, "[1", "int")]}},
            ])
        );
        for slip in ["--with V=1", "--as a", "--get A --as a --as b", "--set T.[K=1].V"] {
            assert!(matches!(steps(slip), Err(Failure::Usage(_))), "{slip}");
        }
    }

    #[test]
    fn a_key_may_have_either_kind_of_quotes() {
        for path in [r#"T.[D='5" disk'].V"#, r#"T.[D= "Bob's]=:"].V"#, "T.[D='a]=b',E=Bob's].V", r#"T.[D=5"].V"#] {
            assert_eq!(assignment(&format!("{path}='5")).ok(), Some((path, "'5")));
        }
    }
}
