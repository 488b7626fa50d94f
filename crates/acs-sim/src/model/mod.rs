//! A model: the parameter tree that all devices of one kind leave the factory with. They share it.
//!
//! Every path's parents exist, there is one root, and the parameters that a session needs are always there.

mod csv;
mod role;
mod stun;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

pub(crate) use role::Role;

use crate::NoSuchParameter;

/// Stands for any instance number.
const ANY_INSTANCE: &str = "{i}";

/// What a device cannot work without, below its root: path, writability, type and default.
const REQUIRED: [(&str, bool, &str, &str); 16] = [
    ("DeviceInfo.Manufacturer", false, "string", "Example Networks"),
    ("DeviceInfo.ManufacturerOUI", false, "string", "0AC5E1"),
    ("DeviceInfo.ProductClass", false, "string", ""),
    ("DeviceInfo.SerialNumber", false, "string", ""),
    ("DeviceInfo.HardwareVersion", false, "string", "1"),
    ("DeviceInfo.SoftwareVersion", false, "string", "1.0"),
    ("DeviceInfo.ProvisioningCode", true, "string", ""),
    ("ManagementServer.URL", true, "string", ""),
    ("ManagementServer.Username", true, "string", ""),
    ("ManagementServer.Password", true, "string", ""),
    ("ManagementServer.PeriodicInformEnable", true, "boolean", "true"),
    ("ManagementServer.PeriodicInformInterval", true, "unsignedInt", "300"),
    ("ManagementServer.ParameterKey", false, "string", ""),
    ("ManagementServer.ConnectionRequestURL", false, "string", ""),
    ("ManagementServer.ConnectionRequestUsername", true, "string", ""),
    ("ManagementServer.ConnectionRequestPassword", true, "string", ""),
];

/// The parameters of every Inform, below the root, where the model has them.
const FORCED_INFORM: [&str; 9] = [
    "DeviceSummary",
    "RootDataModelVersion",
    "DeviceInfo.SpecVersion",
    "DeviceInfo.HardwareVersion",
    "DeviceInfo.SoftwareVersion",
    "DeviceInfo.ProvisioningCode",
    "ManagementServer.ParameterKey",
    "ManagementServer.ConnectionRequestURL",
    "ManagementServer.AliasBasedAddressing",
];

/// The factory parameter tree of one kind of device. Cloning it is cheap.
#[derive(Clone)]
pub struct Model {
    root: Arc<str>,
    entries: Arc<BTreeMap<String, Entry>>,
    /// What new instances are made from, by paths with `{i}` for every instance number.
    templates: Arc<BTreeMap<String, Entry>>,
    inform_paths: Arc<[String]>,
    hosts: u32,
}

/// An object, whose path ends in a dot, or a parameter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) writable: bool,
    /// Without its prefix; empty for an object.
    pub(crate) value_type: String,
    pub(crate) value: String,
    pub(crate) role: Role,
    /// Which row of the host table this belongs to, counted from 1; 0 for anything else.
    pub(crate) host: u32,
}

/// Why a model file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// The file cannot be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file as a whole is wrong.
    #[error("{0}")]
    File(&'static str),
    /// The row at this line is wrong.
    #[error("line {0}: {1}")]
    Row(usize, String),
}

impl Model {
    /// A small DSL gateway with the root `InternetGatewayDevice.` and the product class `Gateway`.
    pub fn tr098() -> Self {
        Self::from_csv(include_str!("../../models/tr098.csv")).expect("the built-in model is valid")
    }

    /// A small fibre router with the root `Device.` and the product class `Router`.
    pub fn tr181() -> Self {
        Self::from_csv(include_str!("../../models/tr181.csv")).expect("the built-in model is valid")
    }

    /// Reads a CSV file with the columns `path,kind,writable,type,value`.
    pub fn load(file: impl AsRef<Path>) -> Result<Self, ModelError> {
        Self::from_csv(&csv::read_file(file.as_ref())?)
    }

    /// As [`Model::load`], from text.
    pub fn from_csv(text: &str) -> Result<Self, ModelError> {
        let mut rows = csv::parse(text)?;
        let first = rows.keys().next().ok_or(ModelError::File("there are no rows below the header"))?;
        let root: Arc<str> = first.split_inclusive('.').next().unwrap_or(first).into();
        for (path, writable, value_type, value) in REQUIRED {
            let entry = Entry { writable, value_type: value_type.into(), value: value.into(), ..Entry::default() };
            rows.entry(format!("{root}{path}")).or_insert(entry);
        }
        if rows[&format!("{root}DeviceInfo.ManufacturerOUI")].value.trim().is_empty() {
            return Err(ModelError::File("DeviceInfo.ManufacturerOUI is empty; a device needs one, such as 0AC5E1"));
        }
        describe_hops(&mut rows);
        let parents: Vec<_> = rows
            .keys()
            .flat_map(|path| path.match_indices('.').map(|(dot, _)| &path[..=dot]))
            .filter(|parent| !rows.contains_key(*parent))
            .map(str::to_owned)
            .collect();
        rows.extend(parents.into_iter().map(|path| (path, Entry::default())));

        let hosts = role::assign(&mut rows);
        let templates = templates(&rows);
        rows.retain(|path, _| !path.contains(ANY_INSTANCE));
        let forced = FORCED_INFORM.iter().map(|path| format!("{root}{path}")).filter(|path| rows.contains_key(path));
        let wan_address = rows.keys().find(|path| path.ends_with(".ExternalIPAddress")).cloned();
        let inform_paths = forced.chain(wan_address).collect();
        Ok(Self { root, entries: Arc::new(rows), templates: Arc::new(templates), inform_paths, hosts })
    }

    /// The root object, with its dot.
    pub fn root(&self) -> &str {
        &self.root
    }

    /// This model with another factory value, the same on every device, for the parameter at `path`.
    pub fn with_value(mut self, path: &str, value: impl Into<String>) -> Result<Self, NoSuchParameter> {
        let entry = Arc::make_mut(&mut self.entries).get_mut(path).filter(|_| !path.ends_with('.'));
        let entry = entry.ok_or_else(|| NoSuchParameter(path.to_owned()))?;
        entry.value = value.into();
        if entry.role != Role::Secret {
            entry.role = Role::Plain;
        }
        Ok(self)
    }

    pub(crate) fn entry(&self, path: &str) -> Option<&Entry> {
        self.entries.get(path)
    }

    /// The object at `path` and everything below it.
    pub(crate) fn subtree<'a>(&'a self, path: &str) -> impl Iterator<Item = (&'a str, &'a Entry)> {
        starting_with(&self.entries, path)
    }

    /// What `path` is like in an instance that the factory did not make.
    pub(crate) fn template(&self, path: &str) -> Option<&Entry> {
        self.templates.get(&generalised(path))
    }

    /// What a new instance of `table` holds, by paths relative to it. Nothing, if `table` is no table.
    pub(crate) fn new_instance(&self, table: &str) -> Vec<&str> {
        let instance = format!("{}{ANY_INSTANCE}.", generalised(table));
        let members = starting_with(&self.templates, &instance).map(|(path, _)| &path[instance.len()..]);
        members.filter(|member| !member.contains(ANY_INSTANCE)).collect()
    }

    pub(crate) fn inform_paths(&self) -> &[String] {
        &self.inform_paths
    }

    /// The rows of the host table. Each device shows some of them.
    pub(crate) fn hosts(&self) -> u32 {
        self.hosts
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Model({} with {} entries)", self.root, self.entries.len())
    }
}

/// The entries of `map` whose paths start with `prefix`.
pub(crate) fn starting_with<'a, T>(
    map: &'a BTreeMap<String, T>,
    prefix: &str,
) -> impl Iterator<Item = (&'a str, &'a T)> {
    let rest = map.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
    rest.take_while(move |(path, _)| path.starts_with(prefix)).map(|(path, value)| (path.as_str(), value))
}

/// The table and number of the instance at `path`, if it is one.
pub(crate) fn split_instance(path: &str) -> Option<(&str, u32)> {
    let (table, number) = path.strip_suffix('.')?.rsplit_once('.')?;
    Some((&path[..=table.len()], number.parse().ok()?))
}

fn generalised(path: &str) -> String {
    let segments = path.split('.').map(|segment| if segment.parse::<u32>().is_ok() { ANY_INSTANCE } else { segment });
    segments.collect::<Vec<_>>().join(".")
}

/// A dump of a device that has traced no route does not show what a hop is like, so the standard has to.
fn describe_hops(rows: &mut BTreeMap<String, Entry>) {
    let tables = [
        ("InternetGatewayDevice.TraceRouteDiagnostics.RouteHops.", "Hop"),
        ("Device.IP.Diagnostics.TraceRoute.RouteHops.", ""),
    ];
    for (table, stem) in tables {
        if starting_with(rows, table).map(|(path, _)| path).eq([table]) {
            let column = |name| {
                (
                    format!("{table}{ANY_INSTANCE}.{stem}{name}"),
                    Entry { value_type: "string".into(), ..Entry::default() },
                )
            };
            rows.extend(["Host", "HostAddress", "RTTimes"].map(column));
        }
    }
}

/// A table's `{i}` rows describe its new instances. Without them, these are like its existing ones, but blank.
fn templates(rows: &BTreeMap<String, Entry>) -> BTreeMap<String, Entry> {
    let mut templates = BTreeMap::new();
    for (path, entry) in rows {
        let general = generalised(path);
        let is_empty_table = entry.writable
            && path.ends_with('.')
            && !general.ends_with("{i}.")
            && starting_with(rows, path).nth(1).is_none();
        if is_empty_table {
            templates.entry(format!("{general}{ANY_INSTANCE}.")).or_insert_with(|| entry.clone());
        }
        if path.contains(ANY_INSTANCE) {
            templates.insert(general, entry.clone());
        } else if general != *path {
            let value = match entry.value_type.as_str() {
                "boolean" => "false",
                "int" | "unsignedInt" | "long" | "unsignedLong" => "0",
                "dateTime" => acsd_cwmp::UNKNOWN_TIME,
                _ => "",
            };
            let role = if matches!(entry.role, Role::Secret | Role::EntryCount) { entry.role } else { Role::Plain };
            templates.entry(general).or_insert_with(|| Entry { value: value.into(), role, ..entry.clone() });
        }
    }
    templates
}
