//! CWMP messages and their XML.

pub mod event_code;
mod message;

pub use message::*;
