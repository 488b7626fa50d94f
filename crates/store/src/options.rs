//! The store's settings.

use std::time::Duration;

/// How the store trades memory, disk and time to restart.
#[derive(Clone, Debug)]
pub struct Options {
    /// The log and the cache may grow to this many bytes before a snapshot is wanted, however small the last one was.
    pub snapshot_floor: u64,
    /// Changes are written back to the cache once they take this much memory.
    pub write_back_bytes: usize,
    /// Fewer changes are written back after this long.
    pub write_back_interval: Duration,
    /// The memory that sled aims to use for its pages.
    pub cache_bytes: u64,
    /// Names this boot of the kernel. Without it, the cache is kept only across a clean stop.
    pub boot_id: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            snapshot_floor: 16 << 20,
            write_back_bytes: 8 << 20,
            write_back_interval: Duration::from_secs(30),
            cache_bytes: 8 << 20,
            boot_id: std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok(),
        }
    }
}
