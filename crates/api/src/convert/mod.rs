//! Between the model and the API's messages. Every stored value leaves through [`Secrets::show`].

pub(crate) mod device;
pub(crate) mod event;
pub(crate) mod step;
pub(crate) mod task;

use acsd_model::{DeviceId, Time, Value, Vault};
use acsd_proto::Timestamp;

const MASK: &str = "********";

pub(crate) fn timestamp(time: Time) -> Timestamp {
    Timestamp { seconds: time.seconds() as i64, nanos: (time.0 % 1000) as i32 * 1_000_000 }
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
