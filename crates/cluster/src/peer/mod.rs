//! Talking to other nodes: gRPC under mutual TLS, and gossip, all keyed by the cluster key.

mod client;
mod gossip;
mod network;
mod rumours;
mod server;
mod survey;
mod tls;
mod wire;

pub(crate) use client::Peers;
pub(crate) use gossip::Gossip;
pub(crate) use network::Network;
pub(crate) use rumours::Rumours;
pub(crate) use survey::Survey;
pub(crate) use tls::Tls;
pub(crate) use wire::{Answer, Declined, Hello, MAX_ENTRIES_A_MESSAGE, Question, decode, encode};

#[allow(unreachable_pub, clippy::all, reason = "generated")]
mod proto {
    tonic::include_proto!("acsd.peer.v1");
}
