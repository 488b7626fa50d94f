//! What a message may hold. Each limit is far above what real devices send, and past it decoding stops at once.

/// The size of a body, after any decompression. A whole parameter tree takes a few megabytes.
pub const MAX_BODY_BYTES: usize = 32 * 1024 * 1024;

/// How deeply elements may nest. CWMP needs seven levels.
pub const MAX_DEPTH: usize = 64;

/// The entries of one list, such as the parameters of a response. A large tree has about 20,000.
pub const MAX_LIST_ENTRIES: usize = 250_000;

/// The elements of a whole message: enough for a full list of parameters.
pub const MAX_ELEMENTS: usize = 5 * MAX_LIST_ENTRIES;

/// The events of one Inform. The standard allows 64.
pub const MAX_EVENTS: usize = 1024;

/// The size of an identity field, an event's code or key, or a method's name. The standard allows 64 characters.
pub const MAX_IDENTIFIER_BYTES: usize = 256;

/// The size of a SOAP header's text, such as the `ID` that a reply must echo.
pub const MAX_HEADER_BYTES: usize = 4096;
