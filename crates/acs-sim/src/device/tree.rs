//! One device's parameter tree, held as its differences from the model.
//!
//! What sets a new device apart (serial number, MACs, SSIDs, hosts, counters) is computed from its number and takes
//! no memory.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use crate::model::{Entry, Model, Role, split_instance, starting_with};

pub(super) struct Tree {
    pub(super) model: Arc<Model>,
    pub(super) number: u32,
    /// What `ConnectionRequestURL` has before the device's number.
    url_stem: Arc<str>,
    values: BTreeMap<String, String>,
    /// Paths that were added (`true`) or are no longer there (`false`).
    presence: BTreeMap<String, bool>,
    /// Instances that were deleted, whose numbers must not be used again.
    retired: BTreeSet<String>,
}

impl Tree {
    pub(super) fn new(model: Arc<Model>, number: u32, url_stem: Arc<str>) -> Self {
        Self { model, number, url_stem, values: BTreeMap::new(), presence: BTreeMap::new(), retired: BTreeSet::new() }
    }

    pub(super) fn entry(&self, path: &str) -> Option<&Entry> {
        match self.presence.get(path) {
            Some(true) => self.model.template(path),
            Some(false) => None,
            None => self.model.entry(path).filter(|entry| self.shows(entry)),
        }
    }

    pub(super) fn parameter(&self, path: &str) -> Option<&Entry> {
        self.entry(path).filter(|_| !path.ends_with('.'))
    }

    /// The object at `path` and everything below it, in order.
    pub(super) fn subtree(&self, path: &str) -> Vec<(&str, &Entry)> {
        let made =
            self.model.subtree(path).filter(|(path, entry)| self.shows(entry) && !self.presence.contains_key(*path));
        let added = starting_with(&self.presence, path).filter_map(|(path, _)| Some((path, self.entry(path)?)));
        let mut entries: Vec<_> = made.chain(added).collect();
        entries.sort_by_key(|(path, _)| *path);
        entries
    }

    /// The true value, even of a secret, after `up_time` seconds of running.
    pub(super) fn value(&self, path: &str, entry: &Entry, up_time: u64) -> String {
        if let Some(value) = self.values.get(path) {
            return value.clone();
        }
        let number = self.number;
        match entry.role {
            Role::Plain | Role::Secret => entry.value.clone(),
            Role::SerialNumber => format!("SIM{number:07}"),
            Role::Mac(nth) => {
                let [a, b, c, d] = number.to_be_bytes();
                format!("02:{a:02X}:{b:02X}:{c:02X}:{d:02X}:{nth:02X}")
            }
            Role::Ssid => format!("{}-{number:04}", entry.value),
            // Within 100.64.0.0/10, the range of carrier-grade NAT.
            Role::WanAddress => Ipv4Addr::from_bits(0x6440_0000 | (number & 0x3f_ffff)).to_string(),
            Role::ConnectionRequestUrl => format!("{}{number}", self.url_stem),
            Role::UpTime => (up_time as u32).to_string(),
            Role::Counter => {
                let rate = (1 + number % 97) * path.len() as u32;
                entry.value.parse().unwrap_or(0u32).wrapping_add((up_time as u32).wrapping_mul(rate)).to_string()
            }
            Role::EntryCount => {
                let table = format!("{}.", path.trim_end_matches("NumberOfEntries"));
                self.entry(&table).map_or_else(|| entry.value.clone(), |_| self.instances(&table).len().to_string())
            }
        }
    }

    pub(super) fn set(&mut self, path: &str, value: String) {
        self.values.insert(path.to_owned(), value);
    }

    /// Makes an instance of `table` and returns its number. `None` if `table` is no table that can grow.
    pub(super) fn add(&mut self, table: &str) -> Option<u32> {
        self.entry(table).filter(|entry| entry.writable && table.ends_with('.'))?;
        self.grow(table)
    }

    /// As [`Tree::add`], but by the device's own doing, so the table need not be writable.
    pub(super) fn grow(&mut self, table: &str) -> Option<u32> {
        let members = self.model.new_instance(table);
        members.first()?;
        let retired = self.retired.iter().filter_map(|path| split_instance(path)).filter(|(own, _)| *own == table);
        let highest = self.instances(table).into_iter().chain(retired.map(|(_, number)| number)).max();
        let number = highest.unwrap_or(0).checked_add(1)?;
        self.presence.extend(members.iter().map(|member| (format!("{table}{number}.{member}"), true)));
        Some(number)
    }

    pub(super) fn delete(&mut self, instance: &str) {
        let paths: Vec<_> = self.subtree(instance).into_iter().map(|(path, _)| path.to_owned()).collect();
        for path in paths {
            self.values.remove(&path);
            match self.model.entry(&path) {
                Some(_) => self.presence.insert(path, false),
                None => self.presence.remove(&path),
            };
        }
        self.retired.insert(instance.to_owned());
    }

    /// Empties a table that is filled afresh each time, and numbered from 1.
    pub(super) fn clear(&mut self, table: &str) {
        self.instances(table).into_iter().for_each(|number| self.delete(&format!("{table}{number}.")));
        self.retired.retain(|path| !path.starts_with(table));
    }

    /// Moves each row of the host and port-mapping tables to the next number, which another row may have had.
    pub(super) fn renumber(&mut self) {
        let is_row = |path: &str| {
            split_instance(path)
                .is_some_and(|(table, _)| table.ends_with(".Hosts.Host.") || table.ends_with(".PortMapping."))
        };
        let rows: Vec<_> =
            self.subtree("").into_iter().filter(|(path, _)| is_row(path)).map(|(path, _)| path.to_owned()).collect();
        let mut moved = Vec::new();
        for row in &rows {
            let Some((table, number)) = split_instance(row) else { continue };
            for (path, entry) in self.subtree(row) {
                let new_path = format!("{table}{}.{}", number.saturating_add(1), &path[row.len()..]);
                moved.push((new_path, self.value(path, entry, 0)));
            }
            self.delete(row);
        }
        for (path, value) in moved {
            self.presence.insert(path.clone(), true);
            self.values.insert(path, value);
        }
    }

    /// Returns to the factory state, except for the values whose paths `keep` accepts.
    pub(super) fn reset(&mut self, keep: impl Fn(&str) -> bool) {
        self.values.retain(|path, _| keep(path));
        self.presence.clear();
        self.retired.clear();
    }

    fn instances(&self, table: &str) -> Vec<u32> {
        let instances = self.subtree(table).into_iter().filter_map(|(path, _)| split_instance(path));
        instances.filter(|(own, _)| *own == table).map(|(_, number)| number).collect()
    }

    /// Whether this device has that part of the model: device 1 has all the rows of its host table, and others from one
    /// to all.
    fn shows(&self, entry: &Entry) -> bool {
        let hosts = self.model.hosts().max(1);
        entry.host <= hosts - self.number.wrapping_sub(1) % hosts
    }
}
