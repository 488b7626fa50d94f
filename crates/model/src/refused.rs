//! Callers that were not let in.

use crate::Time;
use std::net::IpAddr;

/// A caller that was challenged and never came back, or that gave a wrong login.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusedLogin {
    /// Where it called from.
    pub address: IpAddr,
    /// The id that it claimed, if it sent an Inform.
    pub device: Option<String>,
    /// The user name that it gave.
    pub username: Option<String>,
    /// Why it was not let in.
    pub reason: String,
    /// How many times.
    pub attempts: u32,
    /// The latest of them.
    pub last_at: Time,
}
