//! The sockets of a fleet: HTTP to the ACS, and connection requests from it.

mod client;
mod connection;
mod cookies;
mod listener;
pub(crate) mod udp;

pub(crate) use client::Client;
pub(crate) use connection::{local_address_towards, parse_acs_url};
pub(crate) use cookies::Cookies;
pub(crate) use listener::{bind, serve};
