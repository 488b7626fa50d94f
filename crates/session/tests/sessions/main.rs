//! Sessions against the real state machine, with no network and no clock. They are one binary, since linking is slow.

#![cfg(test)]

mod acs;
mod notation;
mod opening;
mod properties;
mod transcript;
