//! How fast a task on many devices may spread, and when it stops.

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The limits of a task on many devices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// How fast runs may begin.
    pub rate: Option<Rate>,
    /// How many may have begun and not ended.
    pub in_flight: Option<u32>,
    /// How many runs begin in each wave. The rest follow as a last one.
    pub waves: Vec<Size>,
    /// How long to wait between waves.
    pub wave_pause: Duration,
    /// It stops once more than this percentage of the runs that began have failed.
    pub max_failure_percent: Option<u8>,
}

/// So many runs in so much time, evenly spread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    /// How many.
    pub runs: u32,
    /// In how long.
    pub per: Duration,
}

/// The size of a wave: the larger of the two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// A number of devices.
    pub devices: u32,
    /// A percentage of the task's devices, rounded up.
    pub percent: u8,
}

impl Limits {
    /// The default for disruptive steps. That a device will not come back shows only after minutes, by when a stop
    /// rule without waves would have let the whole fleet through.
    pub fn cautious() -> Self {
        let waves = vec![Size { devices: 10, percent: 1 }, Size { devices: 50, percent: 10 }];
        Self { waves, max_failure_percent: Some(10), ..Self::default() }
    }

    /// How many of `total` runs may have begun by the end of wave `wave`, counted from 0. The last has no limit.
    pub fn quota(&self, wave: u8, total: u32) -> Option<u32> {
        let size =
            |size: &Size| u64::from(size.devices).max((u64::from(total) * u64::from(size.percent)).div_ceil(100));
        let quota: u64 = self.waves.get(..=usize::from(wave))?.iter().map(size).sum();
        u32::try_from(quota).ok().filter(|quota| *quota < total)
    }
}

impl Rate {
    /// The gap between two runs, in microseconds.
    pub fn gap(&self) -> u64 {
        let gap = self.per.as_micros().div_ceil(self.runs.max(1).into());
        gap.try_into().unwrap_or(u64::MAX).max(1)
    }
}
