//! What can go wrong with a fleet. Text that came from an ACS is always shown escaped.

use std::io;
use std::time::Duration;

use acsd_cwmp::DecodeError;

/// Why a fleet could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A setting cannot be used; the text says which, and what would do.
    #[error("{0}")]
    Config(String),
    /// The ACS's name does not resolve, or this machine has no way to it.
    #[error("cannot find a route to the ACS at {url}: {cause}")]
    NoRoute {
        /// The first ACS URL.
        url: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The port for connection requests cannot be opened.
    #[error("cannot listen for connection requests on {address}: {cause}; choose another address or port")]
    Listen {
        /// Where it tried.
        address: std::net::SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
}

/// Why a session failed. The device keeps its unacknowledged events for the next one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SessionError {
    /// No address of the ACS took a connection.
    #[error("cannot connect to {0}; is the ACS running there?")]
    Unreachable(String),
    /// The connection broke before the reply was complete.
    #[error("the connection to the ACS broke: {0}")]
    Connection(String),
    /// The ACS did not reply in time.
    #[error("the ACS did not reply within {0:?}")]
    Timeout(Duration),
    /// The ACS refused this user's login.
    #[error("the ACS refused the login of user {0:?}; check the user name and password")]
    LoginRefused(String),
    /// The ACS replied with this HTTP status.
    #[error("the ACS replied with HTTP status {0}")]
    Status(u16),
    /// The reply was no CWMP message.
    #[error("cannot read the ACS's reply: {0}")]
    Unreadable(#[from] DecodeError),
    /// The ACS answered the Inform with this fault code and text.
    #[error("the ACS refused the Inform with fault {0}: {1:?}")]
    Fault(u32, String),
    /// The ACS broke a rule of CWMP or HTTP.
    #[error("the ACS broke the protocol: {0}")]
    Protocol(&'static str),
    /// One of the device's quirks ended the session.
    #[error("a quirk ended the session: the device {0}")]
    Quirk(&'static str),
    /// The device was switched off.
    #[error("the device lost power")]
    PowerLost,
}

/// The device has no parameter at this path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the device has no parameter {0:?}")]
pub struct NoSuchParameter(pub String);
