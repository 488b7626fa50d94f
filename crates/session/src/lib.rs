//! The CWMP conversation, as a pure state machine
