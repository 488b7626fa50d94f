//! Tests that a device runs on its own line, where each data model keeps them, and what their results mean.

use crate::tree::Tree;
use crate::{DataModel, path};
use jiff::{Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How long a device waits for each echo. Some come with a default that a distant host cannot meet.
const ECHO_TIMEOUT: Duration = Duration::from_secs(3);
/// The standard's bound on a host or URL.
const MAX_TARGET: usize = 256;

/// A test, the same for every data model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    /// Which.
    pub test: Test,
    /// The host or URL.
    pub target: String,
    /// The path of the interface to test from; `None` leaves the device's choice as it is.
    pub interface: Option<String>,
}

/// A kind of test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Test {
    /// IP ping, with this many echoes.
    Ping(u32),
    /// Traceroute, over at most this many hops.
    Traceroute(u32),
    /// TR-143 download.
    Download,
    /// TR-143 upload, of this many bytes.
    Upload(u32),
}

/// What a test found. Times are in milliseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Diagnosis {
    /// Of a ping.
    Echoes {
        /// How many came back.
        received: u32,
        /// How many did not.
        lost: u32,
        /// The least, mean and greatest round trip, if any came back.
        times: Option<[u32; 3]>,
    },
    /// Of a traceroute.
    Route(Vec<Hop>),
    /// Of a download or upload.
    Transfer {
        /// How much was moved.
        bytes: u64,
        /// How long that took; never zero.
        duration: Duration,
    },
}

/// One router on a route.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hop {
    /// Its name or, without one, its address. Empty if it did not answer.
    pub host: String,
    /// Its address, if `host` is a name.
    pub address: String,
    /// The round trip of each try.
    pub times: Vec<u32>,
}

impl Diagnostic {
    /// The test in a word or two.
    pub fn name(&self) -> &'static str {
        match self.test {
            Test::Ping(_) => "ping",
            Test::Traceroute(_) => "traceroute",
            Test::Download => "download test",
            Test::Upload(_) => "upload test",
        }
    }

    /// The remedy, if no device could run it.
    pub fn check(&self) -> Result<(), &'static str> {
        let is_word = |text: &str| {
            (1..=MAX_TARGET).contains(&text.len()) && !text.contains(|c: char| c.is_whitespace() || c.is_control())
        };
        let is_host_letter = |c: char| c.is_ascii_alphanumeric() || ".-_:%{}".contains(c);
        let is_host = is_word(&self.target) && !self.target.starts_with('-') && self.target.chars().all(is_host_letter);
        let server = ["http://", "https://", "ftp://"].iter().find_map(|scheme| self.target.strip_prefix(scheme));
        let server = server.and_then(|rest| rest.split('/').next()).unwrap_or_default();
        let is_url = is_word(&self.target) && !server.is_empty() && !server.contains('@');
        match self.test {
            _ if !self.interface.as_deref().is_none_or(is_word) => Err("an interface is given by its path"),
            Test::Ping(_) | Test::Traceroute(_) if !is_host => Err("give a host name or an IP address"),
            Test::Download | Test::Upload(_) if !is_url => {
                Err("give an http, https or ftp URL of up to 256 characters, with no login in it")
            }
            Test::Ping(0 | 101..) => Err("send from 1 to 100 echoes"),
            Test::Traceroute(0 | 65..) => Err("a route has from 1 to 64 hops"),
            Test::Upload(0) => Err("upload at least one byte"),
            _ => Ok(()),
        }
    }

    /// The object that runs the test.
    pub fn object(&self, model: DataModel) -> &'static str {
        match (self.test, model) {
            (Test::Ping(_), DataModel::Tr098) => "InternetGatewayDevice.IPPingDiagnostics.",
            (Test::Ping(_), DataModel::Tr181) => "Device.IP.Diagnostics.IPPing.",
            (Test::Traceroute(_), DataModel::Tr098) => "InternetGatewayDevice.TraceRouteDiagnostics.",
            (Test::Traceroute(_), DataModel::Tr181) => "Device.IP.Diagnostics.TraceRoute.",
            (Test::Download, DataModel::Tr098) => "InternetGatewayDevice.DownloadDiagnostics.",
            (Test::Download, DataModel::Tr181) => "Device.IP.Diagnostics.DownloadDiagnostics.",
            (Test::Upload(_), DataModel::Tr098) => "InternetGatewayDevice.UploadDiagnostics.",
            (Test::Upload(_), DataModel::Tr181) => "Device.IP.Diagnostics.UploadDiagnostics.",
        }
    }

    /// The parameter of that object that holds the target.
    pub fn target_name(&self) -> &'static str {
        match self.test {
            Test::Ping(_) | Test::Traceroute(_) => "Host",
            Test::Download => "DownloadURL",
            Test::Upload(_) => "UploadURL",
        }
    }

    /// What to write in that object. The request comes last, for devices that act on each value as they read it.
    pub fn inputs(&self) -> Vec<(&'static str, String)> {
        let timeout = ("Timeout", ECHO_TIMEOUT.as_millis().to_string());
        let mut inputs = match self.test {
            Test::Ping(count) => vec![("NumberOfRepetitions", count.to_string()), timeout],
            Test::Traceroute(hops) => vec![("MaxHopCount", hops.to_string()), timeout],
            Test::Download => Vec::new(),
            Test::Upload(bytes) => vec![("TestFileLength", bytes.to_string())],
        };
        inputs.extend(self.interface.clone().map(|interface| ("Interface", interface)));
        inputs.extend([(self.target_name(), self.target.clone()), ("DiagnosticsState", "Requested".into())]);
        inputs
    }

    /// How long to leave the device alone before asking whether it has finished.
    pub fn poll_interval(&self) -> Duration {
        Duration::from_secs(if let Test::Ping(count) = self.test { 10 + u64::from(count) } else { 30 })
    }

    /// How long the test may take at worst.
    pub fn patience(&self) -> Duration {
        Duration::from_secs(60)
            + match self.test {
                Test::Ping(count) => ECHO_TIMEOUT * count,
                Test::Traceroute(hops) => ECHO_TIMEOUT * 3 * hops,
                Test::Download | Test::Upload(_) => Duration::from_secs(240),
            }
    }

    /// What the values of the test's object say. `None` if they make no sense.
    pub fn diagnosis(&self, values: &Tree) -> Option<Diagnosis> {
        let object = self.object(DataModel::of(values.under("").next()?.0)?);
        let text = |name: &str| values.text(&[object, name].concat()).map(str::trim);
        let number = |name: &str| text(name)?.parse::<u32>().ok();
        let size = |name: &str| text(name)?.parse::<u64>().ok().filter(|bytes| *bytes > 0);
        let transfer = |bytes: Option<u64>| {
            let duration = instant(text("EOMTime")?)?.duration_since(instant(text("BOMTime")?)?);
            let duration = Duration::try_from(duration).ok().filter(|duration| !duration.is_zero())?;
            Some(Diagnosis::Transfer { bytes: bytes?, duration })
        };
        match self.test {
            Test::Ping(_) => {
                let (received, lost) = (number("SuccessCount")?, number("FailureCount")?);
                let time = |which: &str| milliseconds(text(&format!("{which}ResponseTime"))?).filter(|_| received > 0);
                let times = || Some([time("Minimum")?, time("Average")?, time("Maximum")?]);
                (received > 0 || lost > 0).then(|| Diagnosis::Echoes { received, lost, times: times() })
            }
            Test::Traceroute(_) => Some(Diagnosis::Route(route(values, &[object, "RouteHops."].concat()))),
            Test::Download => transfer(size("TestBytesReceived")),
            // TR-143's first issue does not count the bytes of the test alone.
            Test::Upload(bytes) => transfer(size("TestBytesSent").or(Some(bytes.into()))),
        }
    }
}

/// The standard has whole numbers, but some devices pass on what `ping` or `traceroute` printed.
fn milliseconds(text: &str) -> Option<u32> {
    let time: f64 = text.trim().trim_end_matches("ms").trim_end().parse().ok()?;
    (0.0..=u32::MAX.into()).contains(&time).then(|| time.round() as u32)
}

/// Only differences matter, so a time without a zone is as good as any.
fn instant(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok())
}

fn route(values: &Tree, table: &str) -> Vec<Hop> {
    let mut rows = values.children(table);
    rows.sort_by(|left, right| path::natural_order(left, right));
    let hop = |row: &str| {
        // TR-098 puts `Hop` before each name.
        let text = |name: &str| ["", "Hop"].iter().find_map(|stem| values.text(&[row, stem, name].concat()));
        let text = |name| text(name).unwrap_or_default().trim();
        let times = text("RTTimes").split(',').filter_map(milliseconds).collect();
        Hop { host: text("Host").into(), address: text("HostAddress").into(), times }
    };
    rows.into_iter().map(hop).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Time, Value, tree::Node};

    fn diagnosis(test: Test, values: &[(&str, &str)]) -> Option<Diagnosis> {
        let (diagnostic, mut tree) = (Diagnostic { test, target: String::new(), interface: None }, Tree::default());
        for (name, text) in values {
            let path = [diagnostic.object(DataModel::Tr098), name].concat();
            tree.update(path, Node::read(None, Value::Text((*text).into()), Time(0)));
        }
        diagnostic.diagnosis(&tree)
    }

    #[test]
    fn a_ping_without_an_echo_has_no_times() {
        let values = [("SuccessCount", "0"), ("FailureCount", "4"), ("MinimumResponseTime", "65535")];
        assert_eq!(diagnosis(Test::Ping(4), &values), Some(Diagnosis::Echoes { received: 0, lost: 4, times: None }));
        assert_eq!(diagnosis(Test::Ping(4), &[("SuccessCount", "0"), ("FailureCount", "0")]), None);
    }

    #[test]
    fn a_round_trip_may_have_a_fraction_or_its_unit() {
        let values = [("RouteHops.1.HopHost", "a"), ("RouteHops.1.HopRTTimes", "5,4.875, 12.2 ms,*,-1,NaN")];
        let hop = Hop { host: "a".into(), address: String::new(), times: vec![5, 5, 12] };
        assert_eq!(diagnosis(Test::Traceroute(1), &values), Some(Diagnosis::Route(vec![hop])));
    }

    #[test]
    fn a_transfer_is_timed_to_the_microsecond_and_never_backwards() {
        let timed = |end| diagnosis(Test::Upload(9), &[("BOMTime", "2027-01-04T12:00:00.000001"), ("EOMTime", end)]);
        let duration = Duration::from_micros(1_499_999);
        assert_eq!(timed("2027-01-04T12:00:01.5"), Some(Diagnosis::Transfer { bytes: 9, duration }));
        assert_eq!([timed("0001-01-01T00:00:00Z"), timed("2027-01-04T12:00:00.000001"), timed("")], [None, None, None]);
    }

    #[test]
    fn targets_that_no_device_should_see_are_refused() {
        let check = |test, target: &str| Diagnostic { test, target: target.into(), interface: None }.check();
        assert_eq!([check(Test::Ping(4), "2001:db8::1"), check(Test::Download, "http://a.example/@1")], [Ok(()); 2]);
        for host in ["", "a b", "a;b", "-f", "http://a.example/"] {
            assert!(check(Test::Ping(4), host).is_err(), "{host}");
        }
        for url in ["a.example/file", "http://", "ftp://user:secret@a.example/"] {
            assert!(check(Test::Download, url).is_err(), "{url}");
        }
    }
}
