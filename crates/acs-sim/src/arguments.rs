//! The command line, and the fleet that it describes.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use acs_sim::{Calling, CwmpVersion, FleetConfig, Login, Model, Quirk, Rotation};
use anyhow::{Context, Result};

/// Where an `acsd` that was started with no flags writes its device login.
const DEFAULT_CREDENTIALS: &str = "./acsd-data/cwmp.credentials";

const EXAMPLES: &str = "\
Examples:
  acs-sim                                   ten devices, beside an acsd that was started with no flags
  acs-sim --acs http://127.0.0.1:7547/ --devices 1000 --user cpe --password secret --duration 5m
  acs-sim --model router.csv --quirk no-cookies,read-limit=50 --ledger ledger.json";

/// Simulates a fleet of TR-069 devices
#[derive(clap::Parser)]
#[command(name = "acs-sim", version, after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The ACS's address, or several with commas between them
    #[arg(long, value_name = "URL", value_delimiter = ',', default_value = "http://127.0.0.1:7547/")]
    acs: Vec<String>,
    /// How many devices to simulate
    #[arg(long, value_name = "N", default_value_t = 10)]
    devices: usize,
    /// Stop after this long, such as 90s or 5m [default: at Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(crate) duration: Option<Duration>,
    /// At exit, write what was done to each device to this file, as JSON
    #[arg(long, value_name = "FILE")]
    pub(crate) ledger: Option<PathBuf>,

    /// Log in with the first user:password line of this file [default: ./acsd-data/cwmp.credentials]
    #[arg(long, value_name = "FILE", conflicts_with = "user", help_heading = "Logins")]
    credentials_file: Option<PathBuf>,
    /// Log in as this user
    #[arg(long, requires = "password", help_heading = "Logins")]
    user: Option<String>,
    /// That user's password
    #[arg(long, env = "ACS_SIM_PASSWORD", hide_env_values = true, requires = "user", help_heading = "Logins")]
    password: Option<String>,
    /// The factory login for connection requests [default: none is asked for until the ACS sets one]
    #[arg(long, value_name = "USER:PASSWORD", value_parser = login, help_heading = "Logins")]
    connection_request_login: Option<Login>,

    /// tr098, tr181 or a CSV file; with several, the devices take them in turn
    #[arg(long, value_delimiter = ',', default_value = "tr098,tr181", help_heading = "Devices")]
    model: Vec<String>,
    /// The number of the first device, so that several fleets do not share serial numbers
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Devices")]
    first_number: u32,
    /// The version of CWMP that the devices speak
    #[arg(long, value_name = "VERSION", value_enum, default_value_t, help_heading = "Devices")]
    cwmp_version: CwmpVersion,
    /// Misbehave as real devices do, in these ways
    #[arg(long, value_name = "NAME[=ARGUMENT]", value_delimiter = ',', help_heading = "Devices")]
    quirk: Vec<Quirk>,
    /// List the quirks and exit
    #[arg(long, help_heading = "Devices")]
    pub(crate) list_quirks: bool,

    /// When devices call unasked
    #[arg(long, value_name = "MODE", value_enum, default_value_t, help_heading = "Timing")]
    calling: Calling,
    /// The factory interval of periodic Informs [default: the model's, which is 5m for the built-in ones]
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = "Timing")]
    inform_interval: Option<Duration>,
    /// Spread the first calls over this long
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "0s", help_heading = "Timing")]
    ramp_up: Duration,
    /// How long a reboot takes
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "2s", help_heading = "Timing")]
    boot_time: Duration,
    /// Run the devices' clocks this many times faster
    #[arg(long, value_name = "FACTOR", default_value_t = 1, help_heading = "Timing")]
    speed: u32,

    /// How often a device moves on to the next ACS address
    #[arg(long, value_name = "PER", value_enum, default_value_t, help_heading = "Network")]
    rotate: Rotation,
    /// The most sessions that are open at once
    #[arg(long, value_name = "N", default_value_t = 256, help_heading = "Network")]
    concurrency: usize,
    /// How long a device waits for each reply, in real time
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "30s", help_heading = "Network")]
    timeout: Duration,
    /// The address to call from and listen on [default: the one that leads to the ACS]
    #[arg(long, value_name = "IP", help_heading = "Network")]
    address: Option<IpAddr>,
    /// The port for connection requests; 0 is any free one
    #[arg(long, default_value_t = 0, help_heading = "Network")]
    port: u16,
    /// Keep a NAT binding with this STUN server, and accept UDP connection requests; each device takes a socket
    #[arg(long, value_name = "IP:PORT", help_heading = "Network")]
    stun: Option<SocketAddr>,
}

impl Arguments {
    pub(crate) fn fleet_config(&self) -> Result<FleetConfig> {
        Ok(FleetConfig {
            acs_urls: self.acs.clone(),
            rotation: self.rotate,
            devices: self.devices,
            first_number: self.first_number,
            models: self.model.iter().map(|name| model(name.trim())).collect::<Result<_>>()?,
            login: self.login()?,
            connection_request_login: self.connection_request_login.clone().unwrap_or_default(),
            cwmp_version: self.cwmp_version,
            quirks: self.quirk.clone(),
            calling: self.calling,
            inform_interval: self.inform_interval.map(|time| time.as_secs().try_into().unwrap_or(u32::MAX)),
            ramp_up: self.ramp_up,
            boot_time: self.boot_time,
            speed: self.speed,
            timeout: self.timeout,
            concurrency: self.concurrency,
            address: self.address,
            port: self.port,
            stun: self.stun,
            history: if self.ledger.is_some() { 1000 } else { 0 },
        })
    }

    fn login(&self) -> Result<Login> {
        if let (Some(user), Some(password)) = (&self.user, &self.password) {
            return Ok(Login::new(user, password));
        }
        let file = self.credentials_file.as_deref().unwrap_or(Path::new(DEFAULT_CREDENTIALS));
        if self.credentials_file.is_none() && !file.exists() {
            eprintln!(
                "There is no {DEFAULT_CREDENTIALS}, so the devices have no login; give --credentials-file or --user if the ACS wants one."
            );
            return Ok(Login::default());
        }
        let bytes = fs::read(file).with_context(|| format!("cannot read the credentials file {}", file.display()))?;
        Login::first_in(&encoding_rs::UTF_8.decode(&bytes).0)
            .with_context(|| format!("{} has no line of the form user:password", file.display()))
    }
}

fn model(name: &str) -> Result<Model> {
    match name.to_ascii_lowercase().as_str() {
        "tr098" | "tr-098" => Ok(Model::tr098()),
        "tr181" | "tr-181" => Ok(Model::tr181()),
        _ => Model::load(name)
            .with_context(|| format!("cannot use the model file {name} (the built-in models are tr098 and tr181)")),
    }
}

fn login(text: &str) -> Result<Login, &'static str> {
    text.split_once(':').map(|(user, password)| Login::new(user, password)).ok_or("write it as user:password")
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let with_unit = || Duration::try_from(text.parse::<jiff::SignedDuration>().ok()?).ok();
    text.parse().ok().map(Duration::from_secs).or_else(with_unit).ok_or("write a time like 500ms, 90s, 5m or 2h")
}
