//! The step flags of `task create`, which keep the order that they have on the command line.

use crate::failure::{Failure, Result};
use crate::input;
use acsd_proto::v1::attributes::{AccessList, Notification};
use acsd_proto::v1::step::{self, Kind};
use acsd_proto::v1::{Attributes, Step, Value};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command};

struct Flag {
    name: &'static str,
    /// Empty for a flag that takes no value.
    value: &'static str,
    help: &'static str,
    read: fn(&str) -> Result<Kind>,
}

const FLAGS: [Flag; 12] = [
    Flag {
        name: "get",
        value: "PATH",
        help: "Read a value, or all under a path that ends in a dot",
        read: |path| Ok(Kind::Get(step::Get { paths: vec![path.into()] })),
    },
    Flag {
        name: "refresh",
        value: "PATH",
        help: "Discover the names and values under a path; \"\" is the whole tree",
        read: |path| Ok(Kind::Refresh(step::Refresh { path: path.into() })),
    },
    Flag {
        name: "set",
        value: "PATH=VALUE",
        help: "Set a value; PATH:TYPE=VALUE states its type. Adjacent sets succeed or fail together",
        read: |text| assignment(text).map(|(target, value)| set(target, value.into())),
    },
    Flag {
        name: "set-file",
        value: "PATH=FILE",
        help: "Set a value from a file, which keeps a secret off the command line",
        read: |text| assignment(text).and_then(|(target, file)| Ok(set(target, input::read_secret(file.as_ref())?))),
    },
    Flag {
        name: "get-attributes",
        value: "PATH",
        help: "Read the notification setting and access list",
        read: |path| Ok(Kind::GetAttributes(step::GetAttributes { paths: vec![path.into()] })),
    },
    Flag {
        name: "set-notification",
        value: "PATH=LEVEL",
        help: "Set how a change is reported: off, passive (in the next Inform) or active (at once)",
        read: set_notification,
    },
    Flag {
        name: "set-access-list",
        value: "PATH=LIST",
        help: "Set who may write beside the ACS: Subscriber, or nothing",
        read: set_access_list,
    },
    Flag {
        name: "add-object",
        value: "PATH",
        help: "Add an instance to a table",
        read: |path| Ok(Kind::AddObject(step::AddObject { path: path.into() })),
    },
    Flag {
        name: "delete-object",
        value: "PATH",
        help: "Delete an instance (asks first)",
        read: |path| Ok(Kind::DeleteObject(step::DeleteObject { path: path.into() })),
    },
    Flag { name: "reboot", value: "", help: "Reboot", read: |_| Ok(Kind::Reboot(step::Reboot {})) },
    Flag {
        name: "factory-reset",
        value: "",
        help: "Reset to factory settings (asks first)",
        read: |_| Ok(Kind::FactoryReset(step::FactoryReset {})),
    },
    Flag {
        name: "schedule-inform",
        value: "DELAY",
        help: "Have the device call once more after a delay, as in 10m",
        read: |delay| {
            let delay = input::duration(delay).map_err(Failure::Usage)?;
            Ok(Kind::ScheduleInform(step::ScheduleInform { delay: Some(delay.into()) }))
        },
    },
];

/// The step flags that were given, in order, each with its value.
pub(crate) struct StepFlags(Vec<(&'static Flag, String)>);

impl StepFlags {
    pub(super) fn steps(&self) -> Result<Vec<Step>> {
        let mut kinds = Vec::new();
        for (flag, text) in &self.0 {
            let kind = (flag.read)(text).map_err(|failure| match failure {
                Failure::Usage(problem) => Failure::Usage(format!("--{} {}: {problem}", flag.name, flag.value)),
                other => other,
            })?;
            match (kinds.last_mut(), kind) {
                (Some(Kind::Get(last)), Kind::Get(next)) => last.paths.extend(next.paths),
                (Some(Kind::Set(last)), Kind::Set(next)) => last.values.extend(next.values),
                (Some(Kind::GetAttributes(last)), Kind::GetAttributes(next)) => last.paths.extend(next.paths),
                (Some(Kind::SetAttributes(last)), Kind::SetAttributes(next)) => last.attributes.extend(next.attributes),
                (_, kind) => kinds.push(kind),
            }
        }
        Ok(kinds.into_iter().map(|kind| Step { kind: Some(kind) }).collect())
    }
}

fn assignment(text: &str) -> Result<(&str, &str)> {
    text.split_once('=').ok_or_else(|| Failure::Usage(format!("there is no `=` in `{text}`")))
}

fn set(target: &str, value: String) -> Kind {
    let (path, kind) = target.split_once(':').unwrap_or((target, ""));
    Kind::Set(step::Set { values: vec![Value { path: path.into(), value, r#type: kind.into(), masked: false }] })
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
            let arg = arg.help_heading("Steps (done in the order given)");
            if flag.value.is_empty() { arg.num_args(0).default_missing_value("") } else { arg.value_name(flag.value) }
        });
        command.args(args).group(ArgGroup::new("steps").args(FLAGS.map(|flag| flag.name)).multiple(true).required(true))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for StepFlags {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let mut given = Vec::new();
        for flag in &FLAGS {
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

    #[test]
    fn steps_keep_their_order_and_neighbours_merge() {
        let line = "x --set D.A=b=c --set D.N:xsd:int=-1 --reboot --get D.A --get D.B --reboot --set D.E=";
        let matches = StepFlags::augment_args(Command::new("x")).get_matches_from(line.split(' '));
        let steps = StepFlags::from_arg_matches(&matches).unwrap().steps().unwrap();
        let value = |path, value, kind| json!({"path": path, "value": value, "type": kind, "masked": false});
        assert_eq!(
            json!(steps),
            json!([
                {"set": {"values": [value("D.A", "b=c", ""), value("D.N", "-1", "xsd:int")]}},
                {"reboot": {}},
                {"get": {"paths": ["D.A", "D.B"]}},
                {"reboot": {}},
                {"set": {"values": [value("D.E", "", "")]}},
            ])
        );
    }
}
