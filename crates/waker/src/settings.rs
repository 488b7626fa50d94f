//! What the operator can set.

use ipnet::IpNet;
use std::{fmt, net::SocketAddr, time::Duration};

/// The waker's settings. Use `..Settings::default()`.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Logins to try, in order, after a device's own.
    pub logins: Vec<Login>,
    /// Whether to answer a Basic challenge, which shows the password to whoever asks.
    pub allow_basic: bool,
    /// Where a device may be dialled, besides the address that it calls from.
    pub allowed_ranges: Vec<IpNet>,
    /// The proxies in front of the cluster. A call from one says nothing of where its device is.
    pub proxies: Vec<IpNet>,
    /// The TCP addresses that this node listens on, as bound. They are never dialled.
    pub own_listeners: Vec<SocketAddr>,
    /// How long one HTTP exchange with a device may take, connecting included.
    pub timeout: Duration,
    /// Where to serve STUN, and send UDP connection requests from. `None` turns both off.
    pub stun_listen: Option<SocketAddr>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            logins: Vec::new(),
            allow_basic: false,
            allowed_ranges: Vec::new(),
            proxies: Vec::new(),
            own_listeners: Vec::new(),
            timeout: Duration::from_secs(5),
            stun_listen: None,
        }
    }
}

/// A connection request login.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    /// `ManagementServer.ConnectionRequestUsername`.
    pub username: String,
    /// `ManagementServer.ConnectionRequestPassword`.
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("username", &self.username).finish_non_exhaustive()
    }
}
