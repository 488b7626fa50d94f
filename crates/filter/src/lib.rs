//! The language that selects devices
