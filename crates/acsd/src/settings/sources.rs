//! Gathers settings from the file, the environment and the flags.
//!
//! Every source is turned into flags, so one parser judges them all. A later source replaces a setting whole, lists too.

use super::Settings;
use crate::files;
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::path::Path;

const PREFIX: &str = "ACSD_";

/// The values that were given for each setting, by its flag's name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sources(BTreeMap<String, Vec<OsString>>);

impl Sources {
    pub(crate) fn read_file(&mut self, file: &Path) -> Result<()> {
        self.read_toml(&files::read_text(file)?).with_context(|| format!("in {}", file.display()))
    }

    pub(super) fn read_toml(&mut self, text: &str) -> Result<()> {
        self.read_table("", &text.parse()?, &mut BTreeSet::new())
    }

    /// A table's name is the start of its keys: `listen` in `[api]` is `api-listen`.
    fn read_table(&mut self, prefix: &str, table: &toml::Table, seen: &mut BTreeSet<String>) -> Result<()> {
        for (key, value) in table {
            let key = format!("{prefix}{key}");
            let items = match value {
                toml::Value::Table(table) => {
                    self.read_table(&format!("{key}."), table, seen)?;
                    continue;
                }
                toml::Value::Array(items) => &items[..],
                item => std::slice::from_ref(item),
            };
            let name = key.replace(['_', '.'], "-");
            let values = items.iter().map(scalar).collect::<Option<_>>();
            self.accept(
                &name,
                values.with_context(|| format!("{key:?} takes text, or a list of texts"))?,
                &key,
                str::to_owned,
            )?;
            ensure!(seen.insert(name), "{key} is set twice, in two spellings; keep one");
        }
        Ok(())
    }

    /// A variable that is empty counts as unset, as templates leave them so.
    pub(crate) fn read_environment(&mut self, variables: impl IntoIterator<Item = (OsString, OsString)>) -> Result<()> {
        for (variable, value) in variables {
            let variable = variable.to_string_lossy();
            let Some(rest) = variable.strip_prefix(PREFIX) else { continue };
            let value = value.to_str().map_or(&*value, |text| text.trim().as_ref());
            if rest == "CONFIG" || value.is_empty() || is_from_kubernetes(rest, value) {
                continue;
            }
            let spell = |name: &str| format!("{PREFIX}{}", name.to_uppercase().replace('-', "_"));
            let name = rest.to_lowercase().replace('_', "-");
            self.accept(&name, vec![value.into()], &variable, spell).context("in the environment")?;
        }
        Ok(())
    }

    pub(crate) fn read_flags(&mut self, matches: &ArgMatches) {
        for setting in parser().get_arguments() {
            let id = setting.get_id().as_str();
            if let (Some(name), Some(ValueSource::CommandLine)) = (setting.get_long(), matches.value_source(id)) {
                self.0.insert(name.into(), matches.get_raw(id).into_iter().flatten().map(Into::into).collect());
            }
        }
    }

    /// Overrules one setting.
    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), vec![value.into()]);
    }

    /// The flags that say the same as all the sources together.
    pub(crate) fn flags(&self) -> Vec<OsString> {
        self.0.iter().flat_map(|(name, values)| as_flags(name, values)).collect()
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let settings = Settings::from_arg_matches(&parser().try_get_matches_from(self.flags())?)?;
        settings.check()?;
        Ok(settings)
    }

    /// Takes the setting `name`, which its source wrote as `written` and in which `spell` writes any other.
    fn accept(&mut self, name: &str, values: Vec<OsString>, written: &str, spell: fn(&str) -> String) -> Result<()> {
        let parser = parser();
        let Some(setting) = parser.get_arguments().find(|setting| setting.get_long() == Some(name)) else {
            let names = parser.get_arguments().filter(|setting| !setting.is_hide_set()).filter_map(Arg::get_long);
            let nearest = names.max_by(|a, b| likeness(name, a).total_cmp(&likeness(name, b))).unwrap_or_default();
            bail!("there is no setting {written:?}; the nearest is {}, and `acsd --help` lists them", spell(nearest));
        };
        let is_list = matches!(setting.get_action(), ArgAction::Append);
        ensure!(is_list || values.len() == 1, "{written} takes one value, not a list");
        let checked = parser.clone().try_get_matches_from(as_flags(name, &values));
        checked.map_err(|error| complaint(written, &error))?;
        self.0.insert(name.into(), values);
        Ok(())
    }
}

fn parser() -> Command {
    Settings::augment_args(Command::new("acsd").no_binary_name(true))
}

fn as_flags<'a>(name: &'a str, values: &'a [OsString]) -> impl Iterator<Item = OsString> + 'a {
    values.iter().map(move |value| [OsStr::new(&format!("--{name}=")), value].into_iter().collect())
}

fn scalar(value: &toml::Value) -> Option<OsString> {
    match value {
        toml::Value::String(text) => Some(text.into()),
        toml::Value::Integer(number) => Some(number.to_string().into()),
        toml::Value::Boolean(flag) => Some(flag.to_string().into()),
        _ => None,
    }
}

fn likeness(a: &str, b: &str) -> f64 {
    strsim::jaro_winkler(a, b) + strsim::sorensen_dice(a, b)
}

/// clap's complaint, about the setting as its source wrote it rather than about a flag.
fn complaint(written: &str, error: &clap::Error) -> anyhow::Error {
    let part = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let remedy = match (error.source(), error.kind()) {
        (Some(cause), _) => cause.to_string(),
        (None, ErrorKind::InvalidValue) if !part(ContextKind::ValidValue).is_empty() => {
            format!("choose one of {}", part(ContextKind::ValidValue))
        }
        (None, ErrorKind::InvalidValue) => "give it a value, or leave it out".into(),
        (None, kind) => kind.to_string(),
    };
    anyhow!("{written} cannot be {:?}: {remedy}", part(ContextKind::InvalidValue))
}

/// Kubernetes tells every pod about a service called `acsd` or `acsd-…` in variables that start like ours.
fn is_from_kubernetes(name: &str, value: &OsStr) -> bool {
    let is_link = ["tcp://", "udp://", "sctp://"].iter().any(|scheme| value.to_string_lossy().starts_with(scheme));
    let words: Vec<&str> = name.split('_').collect();
    let is_about_a_service = |pair: &[&str]| match pair {
        ["SERVICE", "HOST" | "PORT"] => true,
        ["PORT", number] => number.parse::<u16>().is_ok(),
        _ => false,
    };
    (words.last() == Some(&"PORT") && is_link) || words.windows(2).any(is_about_a_service)
}
