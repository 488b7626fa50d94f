//! The settings of a fleet.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::device::METHODS;
use crate::{Model, Quirk, StartError};

/// The most devices in one fleet.
const MAX_DEVICES: usize = 4_000_000;

/// What a fleet is made of and how it behaves. Start from [`FleetConfig::new`].
#[derive(Clone, Debug)]
pub struct FleetConfig {
    /// The `http://` addresses of the ACS. One that takes no connection is passed over for the next.
    pub acs_urls: Vec<String>,
    /// How often a device moves on to the next address.
    pub rotation: Rotation,
    /// How many devices there are. Default: 1.
    pub devices: usize,
    /// The number of the first device, from which its serial number and MACs derive. Default: 1.
    pub first_number: u32,
    /// Device `i` is of model `i % models.len()`. Default: [`Model::tr098`] alone.
    pub models: Vec<Model>,
    /// The factory login for the ACS. Default: none.
    pub login: Login,
    /// The factory login for connection requests. While its user name is empty, the default, none is asked for.
    pub connection_request_login: Login,
    /// The version that the devices speak.
    pub cwmp_version: CwmpVersion,
    /// How every device departs from the standard.
    pub quirks: Vec<Quirk>,
    /// When devices call unasked.
    pub calling: Calling,
    /// The factory `PeriodicInformInterval` in seconds, in place of the model's.
    pub inform_interval: Option<u32>,
    /// The device time over which first calls are spread. Default: none.
    pub ramp_up: Duration,
    /// The device time that a reboot takes. Default: none.
    pub boot_time: Duration,
    /// How many times faster than real time the devices' clocks run, for retries, Informs and reboots. Default: 1.
    pub speed: u32,
    /// The real time that a device waits for each reply. Default: 30 s.
    pub timeout: Duration,
    /// The most sessions that are open at once. Default: 256.
    pub concurrency: usize,
    /// The address that devices call from and listen on. Default: the one that leads to the first ACS URL.
    pub address: Option<IpAddr>,
    /// The port for connection requests. Default: any free one.
    pub port: u16,
    /// The STUN server with which every device keeps a NAT binding, from a UDP socket of its own. Default: none.
    pub stun: Option<SocketAddr>,
    /// How many sessions each ledger keeps in detail. Default: 1,000.
    pub history: usize,
}

impl FleetConfig {
    /// One conforming TR-098 device that calls `acs_url` as soon as the fleet starts.
    pub fn new(acs_url: impl Into<String>) -> Self {
        Self {
            acs_urls: vec![acs_url.into()],
            rotation: Rotation::default(),
            devices: 1,
            first_number: 1,
            models: vec![Model::tr098()],
            login: Login::default(),
            connection_request_login: Login::default(),
            cwmp_version: CwmpVersion::default(),
            quirks: Vec::new(),
            calling: Calling::default(),
            inform_interval: None,
            ramp_up: Duration::ZERO,
            boot_time: Duration::ZERO,
            speed: 1,
            timeout: Duration::from_secs(30),
            concurrency: 256,
            address: None,
            port: 0,
            stun: None,
            history: 1000,
        }
    }

    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    pub(crate) fn check(&self) -> Result<(), StartError> {
        let year = Duration::from_hours(365 * 24);
        let rules = [
            (!self.acs_urls.is_empty(), "give at least one ACS URL"),
            (!self.models.is_empty(), "give at least one model"),
            ((1..=MAX_DEVICES).contains(&self.devices), "the number of devices must be from 1 to 4,000,000"),
            (self.first_number <= 1_000_000_000, "the first device number must be at most 1,000,000,000"),
            ((1..=1_000_000).contains(&self.concurrency), "the concurrency must be from 1 to 1,000,000"),
            ((1..=100_000).contains(&self.speed), "the speed must be from 1 to 100,000"),
            (self.inform_interval != Some(0), "the Inform interval must be at least 1 second"),
            (!self.timeout.is_zero(), "the timeout must be longer than zero"),
            (self.ramp_up.max(self.boot_time).max(self.timeout) <= year, "no wait may be longer than a year"),
            (
                !self.address.is_some_and(|ip| ip.is_unspecified()),
                "the devices' address must be one that the ACS can dial",
            ),
        ];
        if let Some((_, remedy)) = rules.into_iter().find(|(holds, _)| !holds) {
            return Err(StartError::Config(remedy.to_owned()));
        }
        self.quirks.iter().try_for_each(|quirk| self.check_argument(quirk)).map_err(StartError::Config)
    }

    /// A misspelt argument would leave its quirk without effect, and a test passing for no reason.
    fn check_argument(&self, quirk: &Quirk) -> Result<(), String> {
        let mut paths = self.models.iter().flat_map(|model| model.subtree(""));
        match quirk {
            Quirk::DropsReply(method) if !METHODS.iter().any(|known| known.eq_ignore_ascii_case(method)) => {
                Err(format!("drops-reply names {method:?}; choose one of {}", METHODS.join(", ")))
            }
            Quirk::Poisoned(ending) if ending.ends_with('.') || !paths.any(|(path, _)| path.ends_with(ending)) => {
                Err(format!("poisoned names {ending:?}, but no parameter's path ends in that"))
            }
            _ => Ok(()),
        }
    }
}

/// A user name and password.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Login {
    /// Empty if there is no login.
    pub username: String,
    /// Left out of `Debug` output.
    pub password: String,
}

impl Login {
    /// A login from its two parts.
    pub fn new(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self { username: username.into(), password: password.into() }
    }

    /// The first `user:password` line of a credentials file. Blank lines and `#` comments are passed over.
    pub fn first_in(text: &str) -> Option<Self> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let (username, password) = lines.filter(|line| !line.starts_with('#')).find_map(|line| line.split_once(':'))?;
        Some(Self::new(username, password))
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Login").field("username", &self.username).finish_non_exhaustive()
    }
}

/// When devices call the ACS. In every mode they call when told to, or when woken by a connection request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Calling {
    /// Whenever the standard says
    #[default]
    Automatic,
    /// Not at the start and not periodically, but to follow up: retries, reboots, scheduled Informs, notifications
    OnDemand,
    /// Never unasked; events wait for the next session
    Manual,
}

/// How a device uses several ACS addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Rotation {
    /// Each session goes to the next address
    #[default]
    Session,
    /// Each HTTP request goes to the next address, as behind a balancer with no stickiness
    Request,
}

/// A version of CWMP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
#[expect(missing_docs, reason = "each name is its own description")]
pub enum CwmpVersion {
    #[value(name = "1.0")]
    V1_0,
    #[value(name = "1.1")]
    V1_1,
    #[default]
    #[value(name = "1.2")]
    V1_2,
    #[value(name = "1.3")]
    V1_3,
    #[value(name = "1.4")]
    V1_4,
}
