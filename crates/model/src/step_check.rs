//! Checks an operator's steps, so that a slip is refused at once and not days later on a device.

use crate::selector::{self, INSTANCE, Part, Selector, SelectorError};
use crate::{Assignment, AttributeEdit, DataModel, DeviceId, Step, Value, Vault, path};
use std::collections::{BTreeMap, BTreeSet};

const MAX_STEPS: usize = 64;
const MAX_PATHS: usize = 10_000;
/// Devices need only accept requests of 32 KiB, and a write cannot be split without losing its atomicity.
const MAX_WRITE_BYTES: usize = 30_000;
/// The markup around one entry of a write.
const ENTRY_MARKUP_BYTES: usize = 110;
const LOGIN_NAMES: [&str; 4] = ["Username", "Password", "ConnectionRequestUsername", "ConnectionRequestPassword"];

/// Why steps cannot be run.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum StepError {
    /// A path is malformed.
    #[error("{0:?} is no path: {1}")]
    Path(String, SelectorError),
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
    /// A reference names no earlier step.
    #[error("{{{0}}}: no earlier step of that name yields it")]
    Reference(String),
}

/// Checks an operator's steps and puts them in the form in which they run.
pub fn normalise_steps(steps: Vec<Step>) -> Result<Vec<Step>, StepError> {
    if !(1..=MAX_STEPS).contains(&steps.len()) {
        return Err(StepError::StepCount);
    }
    let mut normal = Vec::new();
    for step in steps {
        match step {
            Step::Set(assignments) if !assignments.is_empty() => normal.extend(plan_writes(assignments)),
            other => normal.push(other.tidy()),
        }
    }
    normal.iter().try_for_each(Step::check)?;
    check_references(&normal, |_| None)?;
    Ok(normal)
}

/// Checks the references within the secrets of `steps`, which [`normalise_steps`] cannot see.
pub fn check_sealed_references(steps: &[Step], vault: &Vault, device: &DeviceId) -> Result<(), StepError> {
    check_references(steps, |one| vault.reveal(device, &one.path, &one.value))
}

/// The values as one SetParameterValues, once their paths are a device's own.
pub fn one_write(assignments: Vec<Assignment>) -> Result<Vec<Assignment>, StepError> {
    let assignments = last_for_each_path(assignments);
    check_write(&assignments, Assignment::size)?;
    Ok(assignments)
}

impl Step {
    fn tidy(self) -> Self {
        let as_object = |path: String| if path::is_object(&path) { path } else { path + "." };
        match self {
            Self::AddObject(table) => Self::AddObject(as_object(table)),
            Self::DeleteObject(row) => Self::DeleteObject(as_object(row)),
            Self::EnsureRow { row, values } => {
                Self::EnsureRow { row: as_object(row), values: last_for_each_path(values) }
            }
            Self::Named(name, step) => Self::Named(name, Box::new(step.tidy())),
            other => other,
        }
    }

    fn check(&self) -> Result<(), StepError> {
        match self {
            Self::Get(paths) | Self::GetAttributes(paths) => {
                check_count(paths)?;
                paths.iter().filter(|path| !path.is_empty()).try_for_each(|path| parse(path).map(drop))
            }
            Self::Refresh(path) if path.is_empty() => Ok(()),
            Self::Refresh(path) => parse(path).map(drop),
            Self::Set(assignments) | Self::Verify(assignments) => check_write(assignments, Assignment::check),
            Self::SetAttributes(edits) => check_write(edits, AttributeEdit::check),
            Self::AddObject(table) => {
                let is_row = !table.ends_with("}.") && path::is_row(&parse(table)?.example());
                require(!is_row, table, "name the table, not one of its rows")
            }
            Self::DeleteObject(row) => {
                let is_row = path::is_row(&parse(row)?.example());
                require(is_row, row, "only a row can be deleted; end the path with its instance number or its key")
            }
            Self::EnsureRow { row, values } => check_row(row, values),
            Self::Diagnose(test) => test.check().map_err(|remedy| StepError::Unsuitable(test.name().into(), remedy)),
            Self::Named(name, step) => {
                let remedy = "a step's name is a letter, then up to 31 letters, digits, `_` or `-`";
                require(selector::is_step_name(name), name, remedy)?;
                step.check()?;
                let yields_one = match &**step {
                    Self::Get(paths) => matches!(&paths[..], [path] if !path::is_object(path)),
                    other => matches!(other, Self::AddObject(_) | Self::EnsureRow { .. }),
                };
                require(yields_one, name, "only a step that adds or ensures a row, or gets one value, can have a name")
            }
            Self::ScheduleInform(0) => Err(StepError::NoDelay),
            Self::Reboot | Self::FactoryReset | Self::ScheduleInform(_) => Ok(()),
        }
    }

    /// The step's paths and the values that it writes: all that may hold a reference.
    fn texts(&self) -> (Vec<&String>, &[Assignment]) {
        match self {
            Self::Get(paths) | Self::GetAttributes(paths) => (paths.iter().collect(), &[]),
            Self::Refresh(path) | Self::AddObject(path) | Self::DeleteObject(path) => (vec![path], &[]),
            Self::Set(values) | Self::Verify(values) => (values.iter().map(|one| &one.path).collect(), values),
            Self::SetAttributes(edits) => (edits.iter().map(|edit| &edit.path).collect(), &[]),
            Self::EnsureRow { row, values } => (vec![row], values),
            Self::Diagnose(test) => (test.interface.iter().chain([&test.target]).collect(), &[]),
            Self::Named(_, step) => step.texts(),
            Self::Reboot | Self::FactoryReset | Self::ScheduleInform(_) => (Vec::new(), &[]),
        }
    }
}

fn check_row(row: &str, values: &[Assignment]) -> Result<(), StepError> {
    let key = parse(row)?.split_key().map(|(_, key)| key).unwrap_or_default();
    require(!key.is_empty(), row, "end the path with the row's key, as in Table.[Name=value]")?;
    for Assignment { path, .. } in values {
        let is_column = path::check(path).is_ok() && DataModel::of(path).is_none();
        require(is_column, path, "give the parameter's name within the row, as in Enable")?;
        require(key.iter().all(|one| one.name != *path), path, "it is part of the row's key, and is set from there")?;
    }
    if values.is_empty() { Ok(()) } else { check_write(values, Assignment::check) }
}

/// Braces in a value are plain text in a task that names no step.
fn check_references(steps: &[Step], open: impl Fn(&Assignment) -> Option<String>) -> Result<(), StepError> {
    let has_names = steps.iter().any(|step| matches!(step, Step::Named(..)));
    let mut known = BTreeSet::new();
    for step in steps {
        let (paths, values) = step.texts();
        for sealed in values.iter().filter(|one| has_names && one.value.text().is_none()) {
            // What the braces hold may be a part of the secret, so it is not quoted.
            let remedy = "its secret has a name in braces that no earlier step yields; correct it or, if the braces are \
                          meant, write it in a task that names no step";
            let text = open(sealed).unwrap_or_default();
            require(selector::references(&text).all(|(_, name)| known.contains(name)), &sealed.path, remedy)?;
        }
        let values = values.iter().filter_map(|one| one.value.text()).filter(|_| has_names);
        let mut used = paths.into_iter().map(String::as_str).chain(values).flat_map(selector::references);
        if let Some((_, unknown)) = used.find(|(_, name)| !known.contains(*name)) {
            require(unknown != "i", "{i}", "write a row's number in its place, or * for every row")?;
            return Err(StepError::Reference(unknown.into()));
        }
        if let Step::Named(name, step) = step {
            require(known.insert(name.clone()), name, "two steps have this name")?;
            known.extend((!matches!(**step, Step::Get(_))).then(|| [name, INSTANCE].concat()));
        }
    }
    Ok(())
}

impl Assignment {
    /// Checks it by itself, and yields its size. A sealed value can be checked only while it is still text.
    pub fn check(&self) -> Result<usize, StepError> {
        // The last name decides whether the value is a secret, so it cannot be left to a reference.
        let ends_in_name = matches!(parse(&self.path)?.0.last(), Some(Part::Names(_))) && !self.path.ends_with('}');
        let is_parameter = ends_in_name && !path::is_object(&self.path);
        require(is_parameter, &self.path, "an object has no value; name one of its parameters")?;
        self.size()
    }

    fn size(&self) -> Result<usize, StepError> {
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
        parse(&self.path)?;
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

fn parse(path: &str) -> Result<Selector, StepError> {
    Selector::parse(path).map_err(|cause| StepError::Path(path.chars().take(path::MAX_LENGTH).collect(), cause))
}

fn check_count<T>(entries: &[T]) -> Result<(), StepError> {
    if (1..=MAX_PATHS).contains(&entries.len()) { Ok(()) } else { Err(StepError::PathCount) }
}

fn check_write<T>(entries: &[T], size_of: fn(&T) -> Result<usize, StepError>) -> Result<(), StepError> {
    check_count(entries)?;
    let bytes = entries.iter().map(|entry| Ok(size_of(entry)? + ENTRY_MARKUP_BYTES)).sum::<Result<usize, _>>()?;
    if bytes <= MAX_WRITE_BYTES { Ok(()) } else { Err(StepError::TooLarge) }
}

fn last_for_each_path(mut assignments: Vec<Assignment>) -> Vec<Assignment> {
    let last: BTreeMap<_, _> = assignments.iter().enumerate().map(|(at, one)| (one.path.clone(), at)).collect();
    let mut positions = 0..;
    assignments.retain(|one| positions.next() == last.get(&one.path).copied());
    assignments
}

/// Logins go in a request of their own, so that another refused value cannot undo them, unless the ACS URL changes
/// too: then they must all take effect or none.
fn plan_writes(assignments: Vec<Assignment>) -> impl Iterator<Item = Step> {
    let assignments = last_for_each_path(assignments);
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

    fn named(name: &str, step: Step) -> Step {
        Step::Named(name.into(), Box::new(step))
    }

    #[test]
    fn a_reference_needs_an_earlier_step_that_yields_it() {
        let add = || named("row", Step::AddObject("A.Table.".into()));
        let get = || named("it", Step::Get(vec!["A.B".into()]));
        assert!(normalise_steps(vec![add(), get(), set(&[("{row}.C", "{row.instance} {it}")])]).is_ok());
        assert!(normalise_steps(vec![set(&[("A.B", "{plain}")])]).is_ok());
        for (steps, remedy) in [
            (vec![set(&[("{row}.C", "1")]), add()], "{row}: no earlier step"),
            (vec![add(), set(&[("A.B", "{rwo}")])], "{rwo}: no earlier step"),
            (vec![get(), set(&[("A.B", "{it.instance}")])], "no earlier step"),
            (vec![get(), set(&[("A.{it}", "1")])], "name one of its parameters"),
            (vec![add(), add()], "two steps"),
            (vec![named("it", Step::Reboot)], "can have a name"),
            (vec![named("1", Step::AddObject("A.Table.".into()))], "a letter"),
        ] {
            let refusal = normalise_steps(steps).unwrap_err().to_string();
            assert!(refusal.contains(remedy), "{refusal}");
        }
    }

    #[test]
    fn a_row_to_ensure_has_a_key_that_its_values_leave_alone() {
        let refusal = |row: &str, name| {
            let Step::Set(values) = set(&[(name, "1")]) else { unreachable!() };
            normalise_steps(vec![Step::EnsureRow { row: row.into(), values }]).unwrap_err().to_string()
        };
        assert!(refusal("A.Table.*", "B").contains("the row's key, as in"));
        assert!(refusal("A.Table.[B=2]", "B").contains("part of the row's key"));
        assert!(refusal("A.Table.[B=2]", "Device.A.C").contains("within the row"));
    }
}
