//! One simulated device. It has no socket or clock: messages and the time arrive as arguments.
//!
//! Times are on the device's clock, as the span since the Unix epoch.

mod calls;
mod diagnostics;
mod events;
mod read;
mod session;
mod stun;
#[cfg(test)]
mod tests;
mod tree;
mod wake;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use acsd_cwmp::{DeviceIdentity, Fault, event_code, fault_code};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use self::calls::Timers;
use self::diagnostics::Tests;
use self::events::Events;
pub(crate) use self::session::METHODS;
use self::session::Session;
pub use self::session::Step;
pub(crate) use self::stun::Binding;
use self::tree::Tree;
pub(crate) use self::wake::{WakeReply, WakeRequest};
use crate::{FleetConfig, Ledger, Login, Model, NoSuchParameter, Quirk};

/// The levels of the Notification attribute.
const PASSIVE: u8 = 1;
const ACTIVE: u8 = 2;

/// One device without a network, for tests that carry its messages and keep its time themselves.
pub struct Device {
    config: Arc<FleetConfig>,
    tree: Tree,
    /// Those that the ACS has changed.
    attributes: BTreeMap<String, Attributes>,
    events: Events,
    timers: Timers,
    tests: Tests,
    session: Option<Box<Session>>,
    /// What the ACS asked for, waiting for a session to end cleanly.
    restart: Option<Restart>,
    busy_replies: u32,
    /// What has been done to it.
    pub ledger: Ledger,
}

#[derive(Clone)]
struct Attributes {
    notification: u8,
    access_list: Vec<String>,
}

enum Restart {
    /// With the CommandKey of each request for it.
    Reboot(Vec<String>),
    FactoryReset,
}

impl Device {
    /// The first device of `config`, switched on at `now`, which is the time since the Unix epoch.
    pub fn first_of(config: FleetConfig, now: Duration) -> Self {
        let (model, number) = (Arc::new(provisioned(&config.models[0], &config)), config.first_number);
        Self::new(Arc::new(config), model, number, "http://cpe/".into(), now, Duration::ZERO)
    }

    /// A device fresh from the factory, switched on at `now`, that would first call after `delay`.
    pub(crate) fn new(
        config: Arc<FleetConfig>,
        model: Arc<Model>,
        number: u32,
        url_stem: Arc<str>,
        now: Duration,
        delay: Duration,
    ) -> Self {
        let mut device = Self {
            timers: Timers::new(&config, now, delay),
            config,
            tree: Tree::new(model, number, url_stem),
            attributes: BTreeMap::new(),
            events: Events::default(),
            tests: Tests::default(),
            session: None,
            restart: None,
            busy_replies: 0,
            ledger: Ledger::default(),
        };
        device.events.raise(event_code::BOOTSTRAP, "");
        device.events.raise(event_code::BOOT, "");
        device
    }

    /// `OUI-ProductClass-Serial`, spelt as TR-069 §3.4.4 spells a user name.
    pub(crate) fn id(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');
        let identity = self.identity();
        let parts = [&identity.oui, &identity.product_class, &identity.serial_number]
            .into_iter()
            .filter(|part| !part.is_empty());
        parts.map(|part| utf8_percent_encode(part, ESCAPED).to_string()).collect::<Vec<_>>().join("-")
    }

    pub(crate) fn identity(&self) -> DeviceIdentity {
        let field = |path| self.setting(path).trim().to_owned();
        DeviceIdentity {
            manufacturer: field("DeviceInfo.Manufacturer"),
            oui: field("DeviceInfo.ManufacturerOUI").to_ascii_uppercase(),
            product_class: field("DeviceInfo.ProductClass"),
            serial_number: field("DeviceInfo.SerialNumber"),
        }
    }

    /// The true value, even of a secret.
    pub fn value(&self, path: &str, now: Duration) -> Option<String> {
        Some(self.tree.value(path, self.tree.parameter(path)?, self.up_time(now)))
    }

    /// The objects and parameters whose paths start with `prefix`.
    pub fn paths(&self, prefix: &str) -> Vec<String> {
        self.tree.subtree(prefix).into_iter().map(|(path, _)| path.to_owned()).collect()
    }

    pub(crate) fn acs_url(&self) -> String {
        self.setting("ManagementServer.URL")
    }

    pub(crate) fn acs_login(&self) -> Login {
        Login::new(self.setting("ManagementServer.Username"), self.setting("ManagementServer.Password"))
    }

    pub(crate) fn raise(&mut self, code: &str) {
        self.events.raise(code, "");
    }

    /// A change that the ACS did not make, and so hears of if it asked to.
    pub(crate) fn change_locally(&mut self, path: &str, value: &str, now: Duration) -> Result<(), NoSuchParameter> {
        if self.value(path, now).ok_or_else(|| NoSuchParameter(path.to_owned()))? == value {
            return Ok(());
        }
        self.store(path, value.to_owned(), now);
        let notification = self.attributes_of(path).notification;
        if notification >= PASSIVE {
            self.events.value_changed(path);
        }
        if notification == ACTIVE {
            self.timers.call_by(now);
        }
        Ok(())
    }

    /// Cuts the power. An open session dies, and a restart that was asked for is forgotten.
    pub fn power_cycle(&mut self, now: Duration) {
        self.ledger.power_cycles += 1;
        self.restart = None;
        self.interrupt_session(now);
        self.boot(now);
    }

    fn restart_if_asked(&mut self, now: Duration) {
        match self.restart.take() {
            None => return,
            Some(Restart::Reboot(keys)) => {
                self.ledger.reboots += 1;
                keys.iter().for_each(|key| self.events.raise(event_code::M_REBOOT, key));
            }
            Some(Restart::FactoryReset) => {
                self.ledger.factory_resets += 1;
                self.tree.reset(|_| false);
                self.attributes.clear();
                self.timers.scheduled.clear();
                self.events.raise(event_code::BOOTSTRAP, "");
                if self.config.has(Quirk::ResetLosesLogin) {
                    self.store_setting("ManagementServer.Username", "");
                    self.store_setting("ManagementServer.Password", "");
                }
            }
        }
        self.boot(now);
    }

    fn boot(&mut self, now: Duration) {
        if self.config.has(Quirk::ForgetsOnReboot) {
            self.tree.reset(is_management);
        }
        if self.config.has(Quirk::RenumbersOnReboot) {
            self.tree.renumber();
        }
        self.abort_tests();
        self.events.boot();
        self.timers.boot(now + self.config.boot_time);
    }

    /// Writes a value, with the effects that the standard gives to some.
    fn store(&mut self, path: &str, value: String, now: Duration) {
        let is_new = self.value(path, now).is_some_and(|old| old != value);
        self.tree.set(path, value);
        if path.contains("Diagnostics") {
            self.note_test_input(path);
        }
        if is_new && path.ends_with(".ManagementServer.URL") {
            self.events.raise(event_code::BOOTSTRAP, "");
            self.timers.call_by(now);
        }
        if is_new && path.contains(".ManagementServer.PeriodicInform") {
            self.timers.periodic_since = now;
        }
    }

    /// The value at `path` below the root; empty if there is none.
    fn setting(&self, path: &str) -> String {
        self.value(&[self.tree.model.root(), path].concat(), Duration::ZERO).unwrap_or_default()
    }

    fn store_setting(&mut self, path: &str, value: &str) {
        self.tree.set(&[self.tree.model.root(), path].concat(), value.to_owned());
    }

    fn attributes_of(&self, path: &str) -> Attributes {
        const ACTIVE_BY_DEFAULT: [&str; 4] = [
            ".DeviceInfo.SoftwareVersion",
            ".DeviceInfo.ProvisioningCode",
            ".ConnectionRequestURL",
            ".UDPConnectionRequestAddress",
        ];
        self.attributes.get(path).cloned().unwrap_or_else(|| Attributes {
            notification: if ACTIVE_BY_DEFAULT.iter().any(|ending| path.ends_with(ending)) { ACTIVE } else { 0 },
            access_list: vec!["Subscriber".to_owned()],
        })
    }

    fn up_time(&self, now: Duration) -> u64 {
        now.saturating_sub(self.up_at()).as_secs()
    }
}

/// `model` with the settings that `config` gives every device at the factory.
pub(crate) fn provisioned(model: &Model, config: &FleetConfig) -> Model {
    let wake_login = match config.has(Quirk::WakeUnknownLogin) {
        true => Login::new("factory", "known-to-the-maker-alone"),
        false => config.connection_request_login.clone(),
    };
    let settings = [
        ("URL", config.acs_urls.first().cloned()),
        ("Username", Some(config.login.username.clone())),
        ("Password", Some(config.login.password.clone())),
        ("ConnectionRequestUsername", Some(wake_login.username)),
        ("ConnectionRequestPassword", Some(wake_login.password)),
        ("ConnectionRequestURL", config.has(Quirk::WakeBadUrl).then(|| "http://:/".to_owned())),
        ("PeriodicInformInterval", config.inform_interval.map(|seconds| seconds.to_string())),
        ("PeriodicInformEnable", config.inform_interval.map(|_| "true".to_owned())),
    ];
    let mut model = config.stun.map_or_else(|| model.clone(), |server| model.clone().with_stun(server));
    for (name, value) in settings {
        let Some(value) = value else { continue };
        let path = format!("{}ManagementServer.{name}", model.root());
        model = model.with_value(&path, value).expect("every model has the management parameters");
    }
    model
}

fn is_management(path: &str) -> bool {
    path.contains(".ManagementServer.")
}

fn fault(code: u32) -> Fault {
    Fault { code, text: fault_code::meaning(code).unwrap_or_default().to_owned(), parameters: Vec::new() }
}
