//! Ping, traceroute and the tests of TR-143. Nothing is sent: the results derive from the inputs and the device's number.

use std::time::Duration;

use acsd_cwmp::event_code;

use super::Device;
use crate::Quirk;

/// The parameter that asks for a test, and tells how it went.
pub(super) const STATE: &str = ".DiagnosticsState";
pub(super) const REQUESTED: &str = "Requested";
/// How long any test takes, from the end of the session that asked for it.
const TEST_TIME: Duration = Duration::from_secs(1);
const DOWNLOAD_BYTES: u64 = 25_000_000;
/// The host and address of each router before any target. The second does not answer.
const ROUTERS: [(&str, &str); 2] = [("gateway.isp.example", "192.0.2.1"), ("", "")];

/// The tests that have been asked for.
#[derive(Default)]
pub(super) struct Tests {
    objects: Vec<String>,
    ends_at: Option<Duration>,
}

impl Device {
    /// Writing any input of a test aborts it, and makes its last result void.
    pub(super) fn note_test_input(&mut self, path: &str) {
        let object = &path[..path.rfind('.').map_or(0, |dot| dot + 1)];
        self.tests.objects.retain(|other| other != object);
        if path.ends_with(STATE) {
            self.tests.objects.push(object.to_owned());
        } else {
            self.put(object, "DiagnosticsState", "None");
        }
    }

    pub(super) fn start_tests(&mut self, now: Duration) {
        let tests = &mut self.tests;
        tests.ends_at = tests.ends_at.or(Some(now + TEST_TIME)).filter(|_| !tests.objects.is_empty());
    }

    pub(super) fn abort_tests(&mut self) {
        for object in std::mem::take(&mut self.tests).objects {
            self.put(&object, "DiagnosticsState", "None");
        }
    }

    /// When the device will call to say that its tests have ended.
    pub(super) fn tests_announced_at(&self) -> Option<Duration> {
        self.tests.ends_at.filter(|_| !self.config.has(Quirk::NoDiagnosticsEvent))
    }

    pub(super) fn finish_due_tests(&mut self, now: Duration) {
        let Some(end) = self.tests.ends_at.filter(|end| *end <= now) else { return };
        if self.tests_announced_at().is_some() {
            self.raise(event_code::DIAGNOSTICS_COMPLETE);
        }
        for object in std::mem::take(&mut self.tests).objects {
            let state = match object.rsplit('.').nth(1).unwrap_or_default() {
                "IPPing" | "IPPingDiagnostics" => self.ping(&object),
                "TraceRoute" | "TraceRouteDiagnostics" => self.trace(&object),
                "DownloadDiagnostics" => self.transfer(&object, "DownloadURL", "Received", DOWNLOAD_BYTES, end),
                "UploadDiagnostics" => {
                    self.transfer(&object, "UploadURL", "Sent", self.count(&object, "TestFileLength").into(), end)
                }
                _ => "Error_Other",
            };
            self.put(&object, "DiagnosticsState", state);
            self.ledger.diagnostics += 1;
        }
    }

    fn ping(&mut self, object: &str) -> &'static str {
        let (host, count) = (self.input(object, "Host"), self.count(object, "NumberOfRepetitions"));
        if host.ends_with(".invalid") {
            return "Error_CannotResolveHostName";
        }
        let received = if host.starts_with("203.0.113.") { 0 } else { count };
        self.put(object, "SuccessCount", received);
        self.put(object, "FailureCount", count - received);
        for (name, delay) in [("MinimumResponseTime", 0), ("AverageResponseTime", 2), ("MaximumResponseTime", 5)] {
            self.put(object, name, if received > 0 { self.round_trip() + delay } else { 0 });
        }
        "Complete"
    }

    fn trace(&mut self, object: &str) -> &'static str {
        let (target, limit) = (self.input(object, "Host"), self.count(object, "MaxHopCount") as usize);
        if target.ends_with(".invalid") {
            return "Error_CannotResolveHostName";
        }
        let table = format!("{object}RouteHops.");
        self.tree.clear(&table);
        let stem = if self.is_tr098() { "Hop" } else { "" };
        for ((host, address), hop) in ROUTERS.into_iter().chain([(&*target, "")]).take(limit).zip(1..) {
            let Some(number) = self.tree.grow(&table) else { break };
            let (row, time) = (format!("{table}{number}.{stem}"), self.round_trip() * hop / 3);
            self.put(&row, "Host", host);
            self.put(&row, "HostAddress", address);
            self.put(&row, "RTTimes", if host.is_empty() { String::new() } else { format!("{time},{time},{time}") });
        }
        self.put(object, "ResponseTime", self.round_trip());
        if limit > ROUTERS.len() { "Complete" } else { "Error_MaxHopCountExceeded" }
    }

    /// The line carries 100 Mbit/s either way.
    fn transfer(&mut self, object: &str, url: &str, moved: &str, bytes: u64, end: Duration) -> &'static str {
        let url = url::Url::parse(&self.input(object, url));
        if !url.is_ok_and(|url| url.host_str().is_some_and(|host| !host.ends_with(".invalid"))) {
            return "Error_InitConnectionFailed";
        }
        let start = end.saturating_sub(Duration::from_nanos(bytes * 80));
        for (name, time) in [("ROMTime", start), ("BOMTime", start), ("EOMTime", end)] {
            let time = jiff::Timestamp::from_microsecond(time.as_micros() as i64).unwrap_or_default();
            self.put(object, name, format!("{time:.6}"));
        }
        self.put(object, &format!("TestBytes{moved}"), bytes);
        if self.is_tr098() { "Completed" } else { "Complete" }
    }

    fn is_tr098(&self) -> bool {
        self.tree.model.root() == "InternetGatewayDevice."
    }

    /// In milliseconds.
    fn round_trip(&self) -> u32 {
        11 + self.tree.number % 20
    }

    fn input(&self, object: &str, name: &str) -> String {
        self.value(&[object, name].concat(), Duration::ZERO).unwrap_or_default()
    }

    fn count(&self, object: &str, name: &str) -> u32 {
        self.input(object, name).parse().unwrap_or(0)
    }

    /// Stores a result, if the model has a place for it.
    fn put(&mut self, object: &str, name: &str, value: impl ToString) {
        let path = [object, name].concat();
        if self.tree.parameter(&path).is_some() {
            self.tree.set(&path, value.to_string());
        }
    }
}
