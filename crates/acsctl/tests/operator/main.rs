//! What an operator sees: the real acsctl, talking to the real API.
#![allow(clippy::unwrap_used, reason = "tests")]

mod bench;
mod connection;
mod devices;
mod tasks;
