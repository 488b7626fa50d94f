//! Why a body is refused. No error holds text from the body, so all are safe to log.

/// Why a body is not a usable CWMP message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The message holds more of something than [`crate::limits`] allows.
    #[error("the message is too large: it has more than {limit} {what}")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// How many are allowed.
        limit: usize,
    },
    /// One field is longer than [`crate::limits`] allows.
    #[error("the {field} is longer than {limit} bytes")]
    FieldTooLong {
        /// The field's name.
        field: &'static str,
        /// How many bytes are allowed.
        limit: usize,
    },
    /// Elements nest deeper than [`crate::limits::MAX_DEPTH`].
    #[error("the XML is nested more than {} levels deep", crate::limits::MAX_DEPTH)]
    TooDeep,
    /// The body is something other than SOAP.
    #[error("the body holds no SOAP Envelope")]
    NoEnvelope,
    /// The body stops early.
    #[error("the message is truncated: the body ends before the SOAP Envelope does")]
    Truncated,
    /// An end tag closes something other than the open element.
    #[error("the XML is broken: the end tag at byte {offset} does not match the open element")]
    MismatchedTag {
        /// Where the tag starts, once the body is UTF-8.
        offset: usize,
    },
    /// The envelope is empty.
    #[error("the SOAP Envelope has no Body with a message in it")]
    NoMessage,
    /// An Inform leaves the named part of its `DeviceId` out, or empty.
    #[error("the Inform does not identify its device: the {0} is missing or empty")]
    NoIdentity(&'static str),
}

impl DecodeError {
    /// Whether HTTP should answer 413 rather than 400.
    pub fn is_too_large(&self) -> bool {
        matches!(self, Self::TooLarge { .. })
    }
}

/// Refuses a `count` of `what` that is over `limit`.
pub(crate) fn check_count(what: &'static str, count: usize, limit: usize) -> Result<(), DecodeError> {
    if count > limit { Err(DecodeError::TooLarge { what, limit }) } else { Ok(()) }
}

/// Passes `text` on unless it is over `limit`.
pub(crate) fn check_length(field: &'static str, text: String, limit: usize) -> Result<String, DecodeError> {
    if text.len() > limit { Err(DecodeError::FieldTooLong { field, limit }) } else { Ok(text) }
}
