//! Devices, parameter trees, tasks and events
