//! The ways a command can fail, which are its exit codes.

use std::process::ExitCode;

#[derive(Debug)]
pub(crate) enum Failure {
    /// The command was understood and did not succeed.
    Failed(String),
    /// The command line is wrong.
    Usage(String),
    /// No node answered, or none had a leader. Nothing was changed.
    Unavailable(String),
    /// A write was sent and no answer came.
    OutcomeUnknown(String),
}

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    pub(crate) fn report(self) -> ExitCode {
        let (code, message) = match self {
            Self::Failed(message) => (1, message),
            Self::Usage(message) => (2, message),
            Self::Unavailable(message) => (3, message),
            Self::OutcomeUnknown(message) => (4, message),
        };
        for line in format!("error: {message}").lines() {
            crate::terminal::note(line);
        }
        ExitCode::from(code)
    }
}
