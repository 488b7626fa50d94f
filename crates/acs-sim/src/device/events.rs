//! The events that a device has yet to deliver (TR-069 §3.7.1.5).

use std::collections::BTreeSet;

use acsd_cwmp::{InformEvent, event_code};

/// The most that an Inform may carry.
const MAX_EVENTS: usize = 64;

#[derive(Default)]
pub(super) struct Events {
    pub(super) list: Vec<InformEvent>,
    /// The parameters that VALUE CHANGE is about.
    pub(super) changed: BTreeSet<String>,
}

impl Events {
    /// Numbered events merge into one. Those of a method add up, one for each call.
    pub(super) fn raise(&mut self, code: &str, command_key: &str) {
        if code == event_code::BOOTSTRAP {
            self.list.retain(|event| event.code == event_code::BOOT);
            self.changed.clear();
        }
        if is_of_method(code) || !self.has(code) {
            self.list.push(InformEvent { code: code.to_owned(), command_key: command_key.to_owned() });
        }
        if self.list.len() > MAX_EVENTS {
            self.list.remove(self.list.iter().position(|event| is_of_method(&event.code)).unwrap_or(MAX_EVENTS));
        }
    }

    pub(super) fn value_changed(&mut self, path: &str) {
        self.raise(event_code::VALUE_CHANGE, "");
        self.changed.insert(path.to_owned());
    }

    /// Takes back what an unacknowledged Inform carried. A connection request is never retried.
    pub(super) fn restore(&mut self, sent: Self) {
        let newer = std::mem::replace(self, sent);
        self.list.retain(|event| event.code != event_code::CONNECTION_REQUEST);
        newer.list.iter().for_each(|event| self.raise(&event.code, &event.command_key));
        self.changed.extend(newer.changed);
    }

    /// Drops the events that do not outlive a restart, and raises BOOT.
    pub(super) fn boot(&mut self) {
        use event_code::{BOOT, BOOTSTRAP, PERIODIC, SCHEDULED};
        self.list.retain(|event| [BOOTSTRAP, PERIODIC, SCHEDULED].contains(&&*event.code) || is_of_method(&event.code));
        self.changed.clear();
        self.raise(BOOT, "");
    }

    fn has(&self, code: &str) -> bool {
        self.list.iter().any(|event| event.code == code)
    }
}

fn is_of_method(code: &str) -> bool {
    code.starts_with("M ")
}
