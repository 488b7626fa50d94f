//! What the operator can set.

use ipnet::IpNet;
use std::time::Duration;

/// The CWMP service's settings.
#[derive(Clone)]
pub struct Settings {
    /// How a caller is challenged. A right login is accepted in either scheme.
    pub scheme: Scheme,
    /// How long a device may stay silent within a session, unless its Inform asks for longer.
    pub session_timeout: Duration,
    /// How many sessions may be open.
    pub capacity: usize,
    /// The proxies whose `X-Forwarded-For` is believed, and whose connections carry many devices.
    pub proxies: Vec<IpNet>,
    /// Whether to send a new session to the node that owns the device.
    pub redirect_to_owner: bool,
}

/// Who is let in.
#[derive(Clone)]
pub enum Access {
    /// Anyone, as any device.
    Open,
    /// Those with one of these user names and passwords.
    Logins(Vec<(String, String)>),
}

/// An HTTP authentication scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Digest with MD5, which every device has.
    Digest,
    /// Basic, which shows the password to the network unless there is TLS.
    Basic,
    /// Basic under TLS, otherwise Digest.
    Auto,
}
