//! The name by which a device is known for life.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use std::{borrow::Borrow, fmt, sync::Arc};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');

/// `OUI-ProductClass-Serial`, or `OUI-Serial` without a class, encoded as TR-069 encodes user names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceId(Arc<str>);

impl DeviceId {
    /// The id of the device with this identity. Distinct identities have distinct ids.
    pub fn new(oui: &str, product_class: &str, serial_number: &str) -> Self {
        let mut id = String::with_capacity(oui.len() + product_class.len() + serial_number.len() + 2);
        id.extend(utf8_percent_encode(oui, ESCAPED));
        if !product_class.is_empty() {
            id.push('-');
            id.extend(utf8_percent_encode(product_class, ESCAPED));
        }
        id.push('-');
        id.extend(utf8_percent_encode(serial_number, ESCAPED));
        Self(id.into())
    }

    /// Stands for all the devices of a task, when its secrets are sealed. No device has this id.
    pub fn any() -> Self {
        Self("*".into())
    }

    /// The id as text, which is plain ASCII.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for DeviceId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_is_encoded_so_that_identities_cannot_collide() {
        assert_eq!(DeviceId::new("00AA11", "Hub 2-b", "é_1%2D").as_str(), "00AA11-Hub%202%2Db-%C3%A9_1%252D");
        assert_eq!(DeviceId::new("00AA11", "", "S1").as_str(), "00AA11-S1");
        assert_ne!(DeviceId::new("00AA11", "", "A-B"), DeviceId::new("00AA11", "A", "B"));
        assert_ne!(DeviceId::new("00AA11-A", "", "B"), DeviceId::new("00AA11", "A", "B"));
    }
}
