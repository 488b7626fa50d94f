//! Real nodes and wakers, with devices and their sessions played by the tests.
#![allow(clippy::unwrap_used)]

mod bench;
mod cluster;
mod http;
mod timing;
mod udp;
