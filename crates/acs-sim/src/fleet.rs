//! A running fleet, and handles on its devices.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::runner::Shared;
use crate::{FleetConfig, Ledger, NoSuchParameter, SessionError, SessionRecord, StartError, net};

/// How long [`Fleet::stop`] lets open sessions go on.
const GRACE: Duration = Duration::from_secs(3);

/// Simulated devices that run on the current tokio runtime until they are stopped or this is dropped.
pub struct Fleet {
    shared: Arc<Shared>,
    tasks: Mutex<JoinSet<()>>,
}

/// How a fleet is getting on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The devices that have had an Inform acknowledged, counted when that session ends.
    pub registered: usize,
    /// The sessions that are under way.
    pub open_sessions: usize,
    /// The sessions that ended cleanly.
    pub completed_sessions: u64,
    /// The sessions that did not.
    pub failed_sessions: u64,
    /// Why the latest of those failed.
    pub last_error: Option<SessionError>,
}

impl Fleet {
    /// Switches the devices on. The ACS need not be up yet: they retry.
    pub async fn start(config: FleetConfig) -> Result<Self, StartError> {
        config.check()?;
        let parse = |url: &String| {
            let remedy = || {
                format!("cannot use the ACS URL {url:?}; write plain HTTP with no login, like http://127.0.0.1:7547/")
            };
            net::parse_acs_url(url).ok_or_else(|| StartError::Config(remedy()))
        };
        let urls = config.acs_urls.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let ip = match config.address {
            Some(ip) => ip,
            None => net::local_address_towards(&urls[0])
                .await
                .map_err(|cause| StartError::NoRoute { url: urls[0].to_string(), cause })?,
        };
        let address = SocketAddr::new(ip, config.port);
        let cannot_listen = |cause| StartError::Listen { address, cause };
        let listener = net::bind(address).map_err(cannot_listen)?;
        let shared = Arc::new(Shared::new(config, urls, listener.local_addr().map_err(cannot_listen)?));

        let mut tasks = JoinSet::new();
        tasks.spawn(net::serve(listener, shared.clone()));
        for index in 0..shared.config.devices {
            tasks.spawn(shared.clone().run(index));
            if shared.config.stun.is_some() {
                tasks.spawn(net::udp::open(shared.clone(), index).await?);
            }
        }
        Ok(Self { shared, tasks: Mutex::new(tasks) })
    }

    /// The device at `index`, counted from 0.
    ///
    /// # Panics
    ///
    /// If the fleet has no such device.
    pub fn device(&self, index: usize) -> DeviceHandle {
        assert!(index < self.shared.config.devices, "the fleet has no device {index}");
        DeviceHandle { shared: self.shared.clone(), index }
    }

    /// Every device, in order.
    pub fn devices(&self) -> impl ExactSizeIterator<Item = DeviceHandle> {
        (0..self.shared.config.devices).map(|index| self.device(index))
    }

    /// Where the devices listen for connection requests.
    pub fn address(&self) -> SocketAddr {
        self.shared.address
    }

    /// The totals so far.
    pub fn progress(&self) -> Progress {
        self.shared.progress.lock().clone()
    }

    /// Gives open sessions three seconds to finish, and switches the devices off. Their values and ledgers stay readable.
    pub async fn stop(&self) {
        self.shared.stop();
        let mut tasks = self.tasks.lock().await;
        if timeout(GRACE, async { while tasks.join_next().await.is_some() {} }).await.is_err() {
            tasks.shutdown().await;
        }
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.shared.stop();
    }
}

/// One device of a fleet.
#[derive(Clone)]
pub struct DeviceHandle {
    shared: Arc<Shared>,
    index: usize,
}

impl DeviceHandle {
    /// What an ACS calls this device: `OUI-ProductClass-Serial`.
    pub fn id(&self) -> String {
        self.shared.read(self.index, |device, _| device.id())
    }

    /// The true value of the parameter at `path`, even if it is a secret.
    pub fn value(&self, path: &str) -> Option<String> {
        self.shared.read(self.index, |device, now| device.value(path, now))
    }

    /// The objects and parameters whose paths start with `prefix`.
    pub fn paths(&self, prefix: &str) -> Vec<String> {
        self.shared.read(self.index, |device, _| device.paths(prefix))
    }

    /// A copy of the ledger as it stands.
    pub fn ledger(&self) -> Ledger {
        self.shared.read(self.index, |device, _| device.ledger.clone())
    }

    /// Holds one session now, with `events` added to those still undelivered (at first, BOOTSTRAP and BOOT).
    pub async fn inform(&self, events: &[&str]) -> Result<SessionRecord, SessionError> {
        let (device, events) = (self.clone(), events.iter().map(|&code| code.to_owned()).collect::<Vec<_>>());
        // A task of its own sees the session to its end even if the caller stops waiting.
        let session = tokio::spawn(async move { device.shared.call(device.index, &events).await });
        session.await.expect("a session neither panics nor is aborted")
    }

    /// Changes a value, writable or not, as the subscriber or the device itself would. It notifies as its attributes say.
    pub fn change_locally(&self, path: &str, value: &str) -> Result<(), NoSuchParameter> {
        self.shared.change(self.index, |device, now| device.change_locally(path, value, now))
    }

    /// Switches the device off and on. An open session fails at its next reply, and BOOT follows.
    pub fn power_cycle(&self) {
        self.shared.change(self.index, |device, now| device.power_cycle(now));
    }
}
