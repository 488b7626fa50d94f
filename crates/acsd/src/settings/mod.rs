//! Every setting, declared once. Its flag, its variable, its key in the file and its help all come from its field.

mod sources;
#[cfg(test)]
mod tests;
mod values;

use anyhow::{Result, ensure};
use clap::{ArgAction, Args, ValueEnum, builder::BoolishValueParser, value_parser};
use ipnet::IpNet;
pub(crate) use sources::Sources;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;
pub(crate) use values::{Identity, Listener, Listeners, TlsVersion};

pub(crate) const CWMP_PORT: u16 = 7547;
pub(crate) const API_ADDRESS: &str = "127.0.0.1:7557";
pub(crate) const DATA_DIR: &str = "acsd-data";
const PEER_PORT: u16 = 7567;

#[derive(Args, Clone, Debug)]
pub(crate) struct Settings {
    /// Where the node keeps all its data [default: acsd-data]
    #[arg(long, global = true, value_name = "DIR", value_parser = values::path(), help_heading = "Node")]
    pub(crate) data_dir: Option<PathBuf>,
    /// The node's name, unique in its cluster [default: the host name]
    #[arg(long, help_heading = "Node")]
    pub(crate) name: Option<String>,
    /// How long open sessions may go on after SIGTERM
    #[arg(long, default_value = "20s", value_name = "DURATION", value_parser = values::duration, help_heading = "Node")]
    pub(crate) drain_time: Duration,
    /// How many threads serve devices and the API [default: the cores less one, from 1 to 4]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024), help_heading = "Node")]
    pub(crate) threads: Option<u16>,
    /// The least severe messages to log [default: info]
    #[arg(long, global = true, ignore_case = true, value_name = "LEVEL", help_heading = "Node")]
    pub(crate) log_level: Option<LogLevel>,
    /// The form of the log, which goes to stderr
    #[arg(long, global = true, ignore_case = true, default_value = "text", value_name = "FORMAT")]
    #[arg(help_heading = "Node")]
    pub(crate) log_format: LogFormat,

    #[command(flatten)]
    pub(crate) devices: Devices,
    #[command(flatten)]
    pub(crate) waking: Waking,
    #[command(flatten)]
    pub(crate) api: Api,
    #[command(flatten)]
    pub(crate) cluster: Cluster,
    #[command(flatten)]
    pub(crate) storage: Storage,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Devices")]
pub(crate) struct Devices {
    /// Where to serve devices; may be repeated. For HTTPS: ADDR,cert=FILE,key=FILE[,min-tls=1.3] [default: :7547]
    #[arg(long, value_name = "ADDR", value_parser = values::listeners)]
    pub(crate) cwmp_listen: Vec<Listeners>,
    /// Lines of user:password that any device may use [default: cwmp.credentials in the data directory]
    #[arg(long, value_name = "FILE", value_parser = values::path())]
    pub(crate) cwmp_credentials_file: Option<PathBuf>,
    /// Let any caller in as any device, with no login
    #[arg(long, switch())]
    pub(crate) open_access: bool,
    /// How devices are asked to log in
    #[arg(long, ignore_case = true, default_value = "digest", value_name = "SCHEME")]
    pub(crate) auth_scheme: AuthScheme,
    /// How long a device may stay silent within a session
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = values::duration)]
    pub(crate) session_timeout: Duration,
    /// The most sessions that are open at once on this node; further Informs are asked to retry
    #[arg(long, default_value = "10000", value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    pub(crate) session_capacity: u32,
    /// The proxies in front of this node, whose connections carry many devices
    #[arg(long, value_name = "RANGE", value_delimiter = ',', value_parser = values::range)]
    pub(crate) proxies: Vec<IpNet>,
    /// Redirect a new session to the node that owns the device; every node needs --cwmp-url
    #[arg(long, switch())]
    pub(crate) redirect_to_owner: bool,
    /// Where devices reach this very node
    #[arg(long, value_name = "URL", value_parser = values::url)]
    pub(crate) cwmp_url: Option<String>,
    /// Start a new cluster with no policy. There are no policies yet, so either way devices are sent nothing unasked
    #[arg(long, switch())]
    no_starter_policies: bool,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Connection requests")]
pub(crate) struct Waking {
    /// Lines of user:password to try, in order, after a device's own login
    #[arg(long, value_name = "FILE", value_parser = values::path())]
    pub(crate) connection_request_credentials_file: Option<PathBuf>,
    /// Where a device may be dialled, besides the address that it calls from
    #[arg(long, value_name = "RANGE", value_delimiter = ',', value_parser = values::range)]
    pub(crate) connection_request_ranges: Vec<IpNet>,
    /// Answer a Basic challenge, which shows the password to whoever asks
    #[arg(long, switch())]
    pub(crate) connection_request_basic: bool,
    /// How long a device may take to answer
    #[arg(long, default_value = "5s", value_name = "DURATION", value_parser = values::duration)]
    pub(crate) connection_request_timeout: Duration,
    /// Where to serve STUN, such as 0.0.0.0:3478, for devices behind NAT [default: off]
    #[arg(long, value_name = "ADDR", value_parser = values::address)]
    pub(crate) stun_listen: Option<SocketAddr>,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "API")]
pub(crate) struct Api {
    /// Where to serve the API
    #[arg(long, default_value = API_ADDRESS, value_name = "ADDR", value_parser = values::address)]
    pub(crate) api_listen: SocketAddr,
    /// Whether the API uses TLS
    #[arg(long, ignore_case = true, default_value = "auto", value_name = "WHEN")]
    pub(crate) api_tls: ApiTls,
    /// The API's certificate chain (PEM) [default: one signed by api-ca.crt in the data directory]
    #[arg(long, value_name = "FILE", value_parser = values::path())]
    pub(crate) api_cert_file: Option<PathBuf>,
    /// That certificate's private key (PEM)
    #[arg(long, value_name = "FILE", value_parser = values::path())]
    pub(crate) api_key_file: Option<PathBuf>,
    /// Further names or addresses for the certificate that acsd makes
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = values::host)]
    pub(crate) api_names: Vec<String>,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Cluster {
    /// 32 or more secret bytes, the same on every node [default: cluster.key in the data directory]
    #[arg(long, global = true, value_name = "FILE", value_parser = values::path())]
    pub(crate) cluster_key_file: Option<PathBuf>,
    /// A second key to accept, while the cluster key is being changed
    #[arg(long, global = true, value_name = "FILE", value_parser = values::path())]
    pub(crate) accepted_cluster_key_file: Option<PathBuf>,
    /// Peers, as HOST:PORT; a name may stand for several
    #[arg(long, global = true, value_name = "PEER", value_delimiter = ',', value_parser = values::peer)]
    pub(crate) join: Vec<String>,
    /// Found a new cluster from the first N peers of --join, unless one of them is in a cluster
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    pub(crate) bootstrap_expect: Option<u16>,
    /// Where to serve peers, on TCP and UDP [default: 127.0.0.1:7567; 0.0.0.0:7567 with --join or --peer-advertise]
    #[arg(long, value_name = "ADDR", value_parser = values::address)]
    pub(crate) peer_listen: Option<SocketAddr>,
    /// Where peers reach this node [default: the address through which it talks to them]
    #[arg(long, value_name = "HOST:PORT", value_parser = values::peer)]
    pub(crate) peer_advertise: Option<String>,
    /// This node's share of the partitions, relative to the others'
    #[arg(long, default_value = "100", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(..=i64::from(acsd_cluster::MAX_WEIGHT)))]
    pub(crate) weight: u32,
    /// How long a node must be dead before it loses its membership
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = values::duration)]
    pub(crate) removal_grace: Duration,
    /// Claim these formats, as OLDEST-NEWEST, so that a test can play another release
    #[arg(long, hide = true, value_parser = values::formats)]
    pub(crate) pretend_formats: Option<std::ops::RangeInclusive<u32>>,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Storage")]
pub(crate) struct Storage {
    /// How long events are kept
    #[arg(long, default_value = "30d", value_name = "DURATION", value_parser = values::duration)]
    pub(crate) event_retention: Duration,
    /// How long finished tasks are kept
    #[arg(long, default_value = "30d", value_name = "DURATION", value_parser = values::duration)]
    pub(crate) task_retention: Duration,
    /// How large the log may always grow before a snapshot replaces it
    #[arg(long, default_value = "16MiB", value_name = "SIZE", value_parser = values::size)]
    pub(crate) snapshot_floor: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum AuthScheme {
    /// The password never crosses the network
    Digest,
    /// The password is sent as it is
    Basic,
    /// Basic under TLS, and otherwise Digest
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum ApiTls {
    /// Off loopback, or with --api-cert-file
    Auto,
    /// Always
    On,
    /// Never: tokens cross the network as they are
    Off,
}

/// The context of an error in a file that this setting names. It makes the exit code that of a wrong setting.
#[derive(Debug)]
pub(crate) struct WrongSetting(pub(crate) &'static str);

impl std::fmt::Display for WrongSetting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cannot use {}", self.0)
    }
}

trait Switch {
    /// Makes a flag that also takes `=false`, so that it can overrule the file and the environment either way.
    fn switch(self) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self) -> Self {
        let flag = self.action(ArgAction::Set).num_args(0..=1).require_equals(true).value_name("BOOL");
        let flag = flag.value_parser(BoolishValueParser::new()).hide_possible_values(true).hide_default_value(true);
        flag.default_value("false").default_missing_value("true")
    }
}

impl Settings {
    /// Refuses settings that are each right, but do not go together.
    fn check(&self) -> Result<()> {
        let (devices, api) = (&self.devices, &self.api);
        ensure!(
            !devices.open_access || devices.cwmp_credentials_file.is_none(),
            "open-access lets every caller in, so cwmp-credentials-file would be ignored; set only one of them"
        );
        ensure!(
            !devices.redirect_to_owner || devices.cwmp_url.is_some(),
            "redirect-to-owner needs cwmp-url, the URL at which devices reach this very node"
        );
        ensure!(
            api.api_cert_file.is_some() == api.api_key_file.is_some(),
            "api-cert-file and api-key-file go together; set both or neither"
        );
        ensure!(
            api.api_tls != ApiTls::Off || api.api_cert_file.is_none(),
            "api-tls is off, so api-cert-file would be ignored; set only one of them"
        );
        // The real key may not exist yet, and has no part in this check.
        Ok(self.cluster_config(acsd_cluster::Keyring::new(&[0; 32], None)?).check()?)
    }

    pub(crate) fn data_dir(&self) -> &Path {
        self.data_dir.as_deref().unwrap_or(Path::new(DATA_DIR))
    }

    pub(crate) fn name(&self) -> String {
        self.name.clone().unwrap_or_else(crate::net::host_name)
    }

    pub(crate) fn cwmp_listeners(&self) -> Vec<Listener> {
        if self.devices.cwmp_listen.is_empty() {
            return vec![Listener { address: crate::net::all_addresses(CWMP_PORT), tls: None }];
        }
        self.devices.cwmp_listen.iter().flat_map(|listeners| listeners.0.clone()).collect()
    }

    pub(crate) fn peer_listen(&self) -> SocketAddr {
        let is_alone = self.cluster.join.is_empty() && self.cluster.peer_advertise.is_none();
        let ip = if is_alone { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        self.cluster.peer_listen.unwrap_or((ip, PEER_PORT).into())
    }

    pub(crate) fn cluster_config(&self, keyring: acsd_cluster::Keyring) -> acsd_cluster::Config {
        let mut config = acsd_cluster::Config::new(self.name(), self.peer_listen(), keyring);
        config.peer_advertise = self.cluster.peer_advertise.clone();
        config.cwmp_url = self.devices.cwmp_url.clone();
        config.join = self.cluster.join.clone();
        config.bootstrap_expect = self.cluster.bootstrap_expect.map(usize::from);
        config.weight = self.cluster.weight;
        config.tuning.removal_grace = self.cluster.removal_grace;
        config.tuning.formats = self.cluster.pretend_formats.clone().unwrap_or(acsd_cluster::FORMATS);
        config.tuning.store.snapshot_floor = self.storage.snapshot_floor;
        config
    }
}
