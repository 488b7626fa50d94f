//! The kinds of value that settings take. Each complaint shows a right value.

use clap::builder::{PathBufValueParser, TypedValueParser};
use jiff::{Span, SpanRelativeTo};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

const LONGEST: Duration = Duration::from_hours(3650 * 24);
const SMALLEST_SIZE: u64 = 4096;
const LISTENER_FORM: &str = "write ADDR, or for HTTPS ADDR,cert=FILE,key=FILE[,min-tls=1.2|1.3]";

type Parsed<T> = Result<T, String>;

/// The listeners of one value of `cwmp-listen`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listeners(pub(crate) Vec<Listener>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    pub(crate) tls: Option<Identity>,
}

/// What a TLS listener presents, and the oldest version that it speaks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
    pub(crate) lowest: TlsVersion,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TlsVersion {
    #[default]
    V1_2,
    V1_3,
}

/// Addresses between commas, each followed by its own options.
pub(super) fn listeners(text: &str) -> Parsed<Listeners> {
    let mut listeners: Vec<Listener> = Vec::new();
    for item in text.split(',') {
        let Some((option, value)) = item.split_once('=') else {
            listeners.push(Listener { address: address(item)?, tls: None });
            continue;
        };
        let tls = listeners.last_mut().ok_or(LISTENER_FORM)?.tls.get_or_insert_default();
        match (option.trim(), value.trim()) {
            ("cert", file) => tls.certificate = written_out(file.into())?,
            ("key", file) => tls.key = written_out(file.into())?,
            ("min-tls", "1.2") => tls.lowest = TlsVersion::V1_2,
            ("min-tls", "1.3") => tls.lowest = TlsVersion::V1_3,
            ("min-tls", _) => return Err("min-tls is 1.2 or 1.3; for older devices, end TLS in a proxy".into()),
            (unknown, _) => return Err(format!("a listener has no option {unknown:?}; {LISTENER_FORM}")),
        }
    }
    let mut identities = listeners.iter().filter_map(|listener| listener.tls.as_ref());
    if identities.any(|tls| tls.certificate.as_os_str().is_empty() || tls.key.as_os_str().is_empty()) {
        return Err(format!("HTTPS needs both cert and key; {LISTENER_FORM}"));
    }
    Ok(Listeners(listeners))
}

pub(super) fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(written_out)
}

/// Taken as it is, `~/data` would put the data in a directory called `~`, which is hard to find and risky to remove.
fn written_out(path: PathBuf) -> Parsed<PathBuf> {
    if path.starts_with("~") { Err("only a shell knows `~`; write the path in full".into()) } else { Ok(path) }
}

pub(super) fn address(text: &str) -> Parsed<SocketAddr> {
    let text = text.trim();
    if let Some(port) = text.strip_prefix(':').and_then(|port| port.parse().ok()) {
        return Ok(crate::net::all_addresses(port));
    }
    let found = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "write an address and port, like 127.0.0.1:7547 or [::1]:7547, or :7547 for all".into())
}

pub(super) fn peer(text: &str) -> Parsed<String> {
    let text = text.trim();
    match text.rsplit_once(':') {
        Some((name, port)) if url::Host::parse(name).is_ok() && port.parse::<u16>().is_ok_and(|port| port != 0) => {
            Ok(text.into())
        }
        _ => Err("write a host and port, like acs-1.example:7567 or [fd00::1]:7567".into()),
    }
}

pub(super) fn host(text: &str) -> Parsed<String> {
    let name = rustls::pki_types::ServerName::try_from(text.trim());
    name.map(|name| name.to_str().into()).map_err(|_| "write a name or an IP address, like acs.example".into())
}

pub(super) fn url(text: &str) -> Parsed<String> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(String::from).ok_or_else(|| "write an HTTP or HTTPS URL, like http://acs-1.example:7547/".into())
}

pub(super) fn range(text: &str) -> Parsed<ipnet::IpNet> {
    let range = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(Into::into));
    range.map_err(|_| "write an address or a range, like 192.0.2.7, 10.0.0.0/8 or fd00::/8".into())
}

pub(super) fn duration(text: &str) -> Parsed<Duration> {
    let span = text.trim().parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = span.ok().and_then(|span| Duration::try_from(span).ok());
    duration
        .filter(|duration| !duration.is_zero() && *duration <= LONGEST)
        .ok_or_else(|| "write a duration above zero and up to 3650d, with its unit: 30s, 5m, 1h30m or 7d".into())
}

pub(super) fn formats(text: &str) -> Parsed<std::ops::RangeInclusive<u32>> {
    let range = text.split_once('-').and_then(|(oldest, newest)| Some(oldest.parse().ok()?..=newest.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or_else(|| "write the oldest and the newest, like 1-2".into())
}

pub(super) fn size(text: &str) -> Parsed<u64> {
    let size = text.trim().parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|size| *size >= SMALLEST_SIZE).ok_or_else(|| "write a size of 4KiB or more, like 16MiB".into())
}
