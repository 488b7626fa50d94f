//! The device's own account of what was done to it, against which an ACS's claims can be checked.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

/// What happened to one device. The counts are complete; the detail covers the sessions that are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// Sessions that ended cleanly.
    pub completed_sessions: u64,
    /// Sessions that did not.
    pub failed_sessions: u64,
    /// Informs that the ACS answered with an InformResponse.
    pub informs_acknowledged: u64,
    /// Connection requests that were accepted.
    pub connection_requests: u64,
    /// Connection requests that had the wrong login or found the device busy.
    pub connection_requests_refused: u64,
    /// Reboots that the ACS asked for and the device carried out.
    pub reboots: u64,
    /// Factory resets that were carried out.
    pub factory_resets: u64,
    /// Restarts that the ACS did not ask for: power cycles and crashes.
    pub power_cycles: u64,
    /// Pings, traceroutes and speed tests that ran to their end.
    pub diagnostics: u64,
    /// How often each method was received.
    pub rpc_counts: BTreeMap<String, u64>,
    /// The latest sessions, oldest first. The last may still be open.
    pub sessions: VecDeque<SessionRecord>,
}

impl Ledger {
    /// How often `method`, such as `Reboot`, was received.
    pub fn received(&self, method: &str) -> u64 {
        self.rpc_counts.get(method).copied().unwrap_or(0)
    }

    /// Each path and value that the ACS set, in order.
    pub fn sets(&self) -> Vec<(&str, &str)> {
        self.sessions.iter().flat_map(|session| &session.sets).map(|(path, value)| (&**path, &**value)).collect()
    }

    /// Each object that the ACS added, in order.
    pub fn objects_added(&self) -> Vec<&str> {
        self.sessions.iter().flat_map(|session| &session.objects_added).map(String::as_str).collect()
    }

    /// Each object that the ACS deleted, in order.
    pub fn objects_deleted(&self) -> Vec<&str> {
        self.sessions.iter().flat_map(|session| &session.objects_deleted).map(String::as_str).collect()
    }
}

/// One session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionRecord {
    /// The event codes of its Inform.
    pub events: Vec<String>,
    /// How many sessions in a row had failed before it.
    pub retry_count: u32,
    /// Whether the ACS acknowledged the Inform.
    pub acknowledged: bool,
    /// The requests that the ACS made.
    pub rpcs: Vec<RpcRecord>,
    /// The paths and values that were set.
    pub sets: Vec<(String, String)>,
    /// The instances that were made, each ending in a dot.
    pub objects_added: Vec<String>,
    /// The instances that were deleted.
    pub objects_deleted: Vec<String>,
    /// Why it failed, if it did.
    pub error: Option<String>,
}

/// One request from the ACS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RpcRecord {
    /// Its name on the wire.
    pub method: String,
    /// The paths that it named.
    pub paths: Vec<String>,
    /// Its CommandKey or ParameterKey, if it has one.
    pub key: Option<String>,
    /// The code of the fault that it got, if any.
    pub fault: Option<u32>,
}
