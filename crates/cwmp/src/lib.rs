//! CWMP messages and their XML: every method of TR-069, in both directions.
//!
//! Reading is tolerant, because real devices are sloppy; writing is strict, because they are also fussy. Only a
//! message that is incomplete, broken, over a [limit](limits) or without an identity is refused.
//!
//! ```
//! use acsd_cwmp::{AcsMessage, AcsRequest, Envelope, Header};
//!
//! let reboot = AcsRequest::Reboot { command_key: "night-1".into() };
//! let sent = Envelope { header: Header::default(), body: AcsMessage::Request(reboot) };
//! assert_eq!(Envelope::<AcsMessage>::decode(&sent.encode(), None), Ok(Some(sent)));
//! ```

mod decode;
mod encode;
mod error;
pub mod event_code;
pub mod fault_code;
pub mod limits;
mod message;
mod method;
mod xml;

pub use error::DecodeError;
pub use message::*;

/// How TR-069 spells a time that is not known.
pub const UNKNOWN_TIME: &str = "0001-01-01T00:00:00Z";

/// The start of every CWMP namespace; a [`Namespace`] number completes it.
const NAMESPACE_STEM: &str = "urn:dslforum-org:cwmp-1-";
