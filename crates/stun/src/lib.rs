//! The datagrams of TR-069 Annex G, which wakes devices through NAT.
//!
//! Annex G uses the STUN of RFC 3489. The STUN libraries implement its successor, and refuse a message that lacks that
//! one's magic cookie.

mod message;
mod request;

pub use message::{Attribute, Kind, Message};
pub use request::UdpRequest;
