//! Named sets of devices.

use serde::{Deserialize, Serialize};

/// Device numbers. A million take 128 KiB.
pub type DeviceSet = roaring::RoaringBitmap;

/// A named set of devices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// Its name.
    pub name: String,
    /// The operator's note.
    pub description: String,
    /// Who is in it.
    pub membership: Membership,
}

/// Who is in a group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Membership {
    /// These devices, of which some may have been deleted since.
    Fixed(DeviceSet),
    /// The devices that match this filter at the time.
    Dynamic(String),
}
