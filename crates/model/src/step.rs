//! What a task asks of a device.

use crate::{DataModel, Value, ValueType, path, path::PathError};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const MAX_STEPS: usize = 64;
const MAX_PATHS: usize = 10_000;
/// Devices need only accept requests of 32 KiB, and a write cannot be split without losing its atomicity.
const MAX_WRITE_BYTES: usize = 30_000;
/// The markup around one entry of a write.
const ENTRY_MARKUP_BYTES: usize = 110;
const LOGIN_NAMES: [&str; 4] = ["Username", "Password", "ConnectionRequestUsername", "ConnectionRequestPassword"];

/// One thing to do. Steps run in order, and the first that fails ends the run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Reads the values at and under these paths.
    Get(Vec<String>),
    /// Discovers the names and values under a path; the empty path is the whole tree.
    Refresh(String),
    /// Writes values, all or none.
    Set(Vec<Assignment>),
    /// Reads the attributes at and under these paths.
    GetAttributes(Vec<String>),
    /// Writes attributes, all or none.
    SetAttributes(Vec<AttributeEdit>),
    /// Adds a row to a table.
    AddObject(String),
    /// Deletes a row.
    DeleteObject(String),
    /// Reboots the device, and waits until it is back.
    Reboot,
    /// Resets the device, and waits until it is back.
    FactoryReset,
    /// Has the device call after this many seconds.
    ScheduleInform(u32),
    /// Checks values that a device said it would apply later. Only the server makes this step.
    Verify(Vec<Assignment>),
}

/// A value to write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    /// The parameter.
    pub path: String,
    /// From [`crate::Vault::protect`], with this very path.
    pub value: Value,
    /// `None` uses the type that the device reports.
    pub kind: Option<ValueType>,
}

/// Attributes to write. `None` leaves one as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttributeEdit {
    /// A parameter, or an object for all under it.
    pub path: String,
    /// 0 off, 1 passive, 2 active, 3 to 6 their lightweight forms.
    pub notification: Option<u8>,
    /// Who else may write it.
    pub access_list: Option<Vec<String>>,
}

/// Why steps cannot be run.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum StepError {
    /// A path is malformed.
    #[error("{0:?} is no path: {1}")]
    Path(String, PathError),
    /// A path or its value does not suit the step.
    #[error("{0}: {1}")]
    Unsuitable(String, &'static str),
    /// There are none, or too many.
    #[error("a task has 1 to {MAX_STEPS} steps")]
    StepCount,
    /// A step has no paths, or too many.
    #[error("a step has 1 to {MAX_PATHS} paths")]
    PathCount,
    /// A write would not fit one request.
    #[error("a write must fit the 32 KiB that every device accepts; divide it into several steps")]
    TooLarge,
    /// ScheduleInform needs a delay.
    #[error("an Inform must be scheduled at least one second ahead")]
    NoDelay,
}

impl Step {
    /// The step in a word or two.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Get(_) => "get",
            Self::Refresh(_) => "refresh",
            Self::Set(_) => "set",
            Self::GetAttributes(_) => "get attributes",
            Self::SetAttributes(_) => "set attributes",
            Self::AddObject(_) => "add object",
            Self::DeleteObject(_) => "delete object",
            Self::Reboot => "reboot",
            Self::FactoryReset => "factory reset",
            Self::ScheduleInform(_) => "schedule Inform",
            Self::Verify(_) => "verify",
        }
    }

    /// Whether the step takes the subscriber offline.
    pub fn is_disruptive(&self) -> bool {
        matches!(self, Self::Reboot | Self::FactoryReset)
    }

    fn check(&self) -> Result<(), StepError> {
        match self {
            Self::Get(paths) | Self::GetAttributes(paths) => {
                check_count(paths)?;
                paths.iter().filter(|path| !path.is_empty()).try_for_each(|path| check_path(path))
            }
            Self::Refresh(path) if path.is_empty() => Ok(()),
            Self::Refresh(path) => check_path(path),
            Self::Set(assignments) | Self::Verify(assignments) => check_write(assignments, Assignment::check),
            Self::SetAttributes(edits) => check_write(edits, AttributeEdit::check),
            Self::AddObject(table) => {
                check_path(table)?;
                require(path::instance(path::leaf(table)).is_none(), table, "name the table, not one of its rows")
            }
            Self::DeleteObject(row) => {
                check_path(row)?;
                let is_row = path::instance(path::leaf(row)).is_some() || path::leaf(row).starts_with('[');
                require(is_row, row, "only a row can be deleted; end the path with its instance number")
            }
            Self::ScheduleInform(0) => Err(StepError::NoDelay),
            Self::Reboot | Self::FactoryReset | Self::ScheduleInform(_) => Ok(()),
        }
    }
}

impl Assignment {
    fn check(&self) -> Result<usize, StepError> {
        check_path(&self.path)?;
        require(!path::is_object(&self.path), &self.path, "an object has no value; name one of its parameters")?;
        let size = match &self.value {
            Value::Text(text) => {
                let is_xml = !text.contains(|c: char| c < ' ' && !matches!(c, '\t' | '\n' | '\r'));
                require(is_xml, &self.path, "the value has a control character, which CWMP cannot carry")?;
                text.len()
            }
            Value::Sealed(sealed) => sealed.len(),
        };
        Ok(self.path.len() + size)
    }

    fn management_name(&self) -> Option<&str> {
        DataModel::below_root(&self.path)?.strip_prefix("ManagementServer.")
    }
}

impl AttributeEdit {
    fn check(&self) -> Result<usize, StepError> {
        check_path(&self.path)?;
        let changes = self.notification.is_some() || self.access_list.is_some();
        require(changes, &self.path, "give a notification or an access list")?;
        require(self.notification.is_none_or(|level| level <= 6), &self.path, "a notification is from 0 to 6")?;
        let names = self.access_list.iter().flatten();
        require(names.clone().all(|name| name.len() <= 64), &self.path, "an access list's names have 64 characters")?;
        Ok(self.path.len() + ENTRY_MARKUP_BYTES + names.map(|name| name.len() + 17).sum::<usize>())
    }
}

fn require(holds: bool, path: &str, remedy: &'static str) -> Result<(), StepError> {
    if holds { Ok(()) } else { Err(StepError::Unsuitable(path.to_owned(), remedy)) }
}

fn check_path(path: &str) -> Result<(), StepError> {
    path::check(path).map_err(|cause| StepError::Path(path.chars().take(path::MAX_LENGTH).collect(), cause))
}

fn check_count<T>(entries: &[T]) -> Result<(), StepError> {
    if (1..=MAX_PATHS).contains(&entries.len()) { Ok(()) } else { Err(StepError::PathCount) }
}

fn check_write<T>(entries: &[T], size_of: fn(&T) -> Result<usize, StepError>) -> Result<(), StepError> {
    check_count(entries)?;
    let bytes = entries.iter().map(|entry| Ok(size_of(entry)? + ENTRY_MARKUP_BYTES)).sum::<Result<usize, _>>()?;
    if bytes <= MAX_WRITE_BYTES { Ok(()) } else { Err(StepError::TooLarge) }
}

/// Checks an operator's steps and puts them in the form in which they run.
pub fn normalise_steps(steps: Vec<Step>) -> Result<Vec<Step>, StepError> {
    if !(1..=MAX_STEPS).contains(&steps.len()) {
        return Err(StepError::StepCount);
    }
    let as_object = |path: String| if path::is_object(&path) { path } else { path + "." };
    let mut normal = Vec::new();
    for step in steps {
        match step {
            Step::Set(assignments) if !assignments.is_empty() => normal.extend(plan_writes(assignments)),
            Step::AddObject(table) => normal.push(Step::AddObject(as_object(table))),
            Step::DeleteObject(row) => normal.push(Step::DeleteObject(as_object(row))),
            other => normal.push(other),
        }
    }
    normal.iter().try_for_each(Step::check)?;
    Ok(normal)
}

/// The last value given for a path wins. Logins go in a request of their own, so that another refused value cannot
/// undo them, unless the ACS URL changes too: then they must all take effect or none.
fn plan_writes(mut assignments: Vec<Assignment>) -> impl Iterator<Item = Step> {
    let last: BTreeMap<_, _> = assignments.iter().enumerate().map(|(at, one)| (one.path.clone(), at)).collect();
    let mut positions = 0..;
    assignments.retain(|one| positions.next() == last.get(&one.path).copied());
    let moves_away = assignments.iter().any(|one| one.management_name() == Some("URL"));
    let is_login = |one: &Assignment| !moves_away && one.management_name().is_some_and(|n| LOGIN_NAMES.contains(&n));
    let (logins, others): (Vec<_>, Vec<_>) = assignments.into_iter().partition(is_login);
    [logins, others].into_iter().filter(|write| !write.is_empty()).map(Step::Set)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(pairs: &[(&str, &str)]) -> Step {
        let assign = |(path, text): &(&str, &str)| Assignment {
            path: (*path).into(),
            value: Value::Text((*text).into()),
            kind: None,
        };
        Step::Set(pairs.iter().map(assign).collect())
    }

    #[test]
    fn a_name_is_written_once_with_its_last_value() {
        let steps = normalise_steps(vec![set(&[("A.B", "1"), ("A.C", "2"), ("A.B", "3")])]);
        assert_eq!(steps, Ok(vec![set(&[("A.C", "2"), ("A.B", "3")])]));
    }

    #[test]
    fn logins_travel_alone_unless_the_device_moves_away() {
        let (other, login) = (("Device.A", "1"), ("Device.ManagementServer.Username", "u"));
        assert_eq!(normalise_steps(vec![set(&[other, login])]), Ok(vec![set(&[login]), set(&[other])]));
        let moving = vec![set(&[("Device.ManagementServer.URL", "http://acs.example/"), login])];
        assert_eq!(normalise_steps(moving.clone()), Ok(moving));
    }

    #[test]
    fn unsuitable_steps_are_refused_with_the_remedy() {
        let refusal = |step| normalise_steps(vec![step]).unwrap_err().to_string();
        assert!(refusal(set(&[("A.B.", "1")])).contains("an object has no value"));
        assert!(refusal(set(&[("A.B", "\u{2}")])).contains("control character"));
        assert!(refusal(set(&[("A.B", &"x".repeat(40_000))])).contains("32 KiB"));
        assert!(refusal(set(&[])).contains("1 to"));
        assert!(refusal(Step::DeleteObject("A.Table".into())).contains("instance number"));
        assert!(refusal(Step::AddObject(String::new())).contains("is no path"));
        assert!(refusal(Step::Get(vec!["A..B".into()])).contains("single dots"));
    }
}
