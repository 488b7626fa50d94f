//! The gRPC API's messages, clients and servers, generated from `proto/`. With serde, messages have their proto3
//! JSON form.

mod timestamp;

pub use pbjson_types::{Duration, Empty};
pub use timestamp::Timestamp;

/// The encoded `FileDescriptorSet` of the API, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The package `acsd.v1`.
#[allow(missing_docs, clippy::all, reason = "generated")]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/acsd.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/acsd.v1.serde.rs"));
}
