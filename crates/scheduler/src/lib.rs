//! Decides which devices to wake, and when.
