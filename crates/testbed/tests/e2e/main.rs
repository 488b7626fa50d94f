//! End-to-end tests on the real programs. They are one binary, since linking is slow.

#![cfg(test)]

mod adapting;
mod behaviours;
mod campaigns;
mod diagnostics;
mod limits;
mod program;
mod secrets;
mod steps;
mod story;
