//! Between the model and the API's messages. Every stored value leaves through [`Secrets::show`].

pub(crate) mod device;
pub(crate) mod event;
pub(crate) mod order;
pub(crate) mod step;
pub(crate) mod task;

use crate::error::{Error, Result};
use acsd_model::{DeviceId, Time, Value, Vault};
use acsd_proto::Timestamp;

const MASK: &str = "********";

pub(crate) fn timestamp(time: Time) -> Timestamp {
    Timestamp { seconds: time.seconds() as i64, nanos: (time.0 % 1000) as i32 * 1_000_000 }
}

pub(crate) fn read_time(field: &'static str, time: Option<Timestamp>) -> Result<Option<Time>> {
    const YEAR_9000: u64 = 221_845_392_000;
    let read = |time: Timestamp| {
        let seconds = u64::try_from(time.seconds).ok().filter(|seconds| *seconds < YEAR_9000)?;
        Some(Time::from_seconds(seconds) + std::time::Duration::from_nanos(time.nanos.try_into().ok()?))
    };
    time.map(|time| read(time).ok_or_else(|| Error::invalid(field, "give a time in the years 1970 to 8999")))
        .transpose()
}

/// A count in the 32 bits that proto3's JSON writes as a number.
pub(crate) fn count(count: impl TryInto<i32>) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

/// What to do with the secrets in an answer.
#[derive(Clone, Copy)]
pub(crate) enum Secrets<'a> {
    Mask,
    Reveal(&'a Vault),
}

impl<'a> Secrets<'a> {
    pub(crate) fn new(vault: &'a Vault, reveal: bool) -> Self {
        if reveal { Self::Reveal(vault) } else { Self::Mask }
    }

    /// The text of a value, and whether it is a mask.
    fn show(self, device: &DeviceId, path: &str, value: &Value) -> (String, bool) {
        let text = match self {
            Self::Mask => value.text().map(str::to_owned),
            Self::Reveal(vault) => vault.reveal(device, path, value),
        };
        text.map_or_else(|| (MASK.into(), true), |text| (text, false))
    }
}
