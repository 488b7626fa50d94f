//! `google.protobuf.Timestamp`. pbjson's own ends in `+00:00`, where the JSON mapping demands `Z`.

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};

/// An instant.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Timestamp {
    /// Since 1970 began in UTC.
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    /// Within that second.
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let instant = jiff::Timestamp::new(self.seconds, self.nanos).map_err(S::Error::custom)?;
        let digits = [0, 3, 6].into_iter().find(|digits| self.nanos % 10_i32.pow(9 - digits) == 0).unwrap_or(9);
        serializer.collect_str(&format_args!("{instant:.*}", digits as usize))
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pbjson_types::Timestamp { seconds, nanos } = Deserialize::deserialize(deserializer)?;
        Ok(Self { seconds, nanos })
    }
}
