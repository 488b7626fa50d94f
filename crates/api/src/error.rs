//! Why a call failed, and the one place where that becomes a gRPC status.

use crate::convert;
use acsd_cluster::{OperatorError, ProposeError};
use acsd_machine::StorageError;
use acsd_state::Refusal;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

/// A status travels in headers, which clients limit to 8 KiB.
const MAX_MESSAGE: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{field}: {problem}")]
    Invalid { field: &'static str, problem: String },
    #[error("the call needs a valid token; send `authorization: Bearer TOKEN`, from admin.token in the data directory")]
    NoToken,
    #[error("no such service; leave the name empty for the whole node")]
    NoService,
    /// The request is well formed, but does not suit the state.
    #[error("{0}")]
    Unsuitable(String),
    /// With the id of the device, task or group that it concerns.
    #[error("{}", explain(*.0, .1))]
    Refused(Refusal, String),
    #[error(transparent)]
    Cluster(#[from] ProposeError),
    #[error(transparent)]
    Operator(#[from] OperatorError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) const STOPPING: Self = Self::Cluster(ProposeError::Unavailable("this node is stopping"));

    pub(crate) fn invalid(field: &'static str, problem: impl ToString) -> Self {
        Self::Invalid { field, problem: shorten(&problem.to_string(), MAX_MESSAGE) }
    }

    pub(crate) fn refused(refusal: Refusal, subject: impl ToString) -> Self {
        Self::Refused(refusal, excerpt(&subject.to_string()))
    }

    fn code(&self) -> Code {
        match self {
            Self::Invalid { .. } | Self::Refused(Refusal::RequestIdReused, _) => Code::InvalidArgument,
            Self::NoToken => Code::Unauthenticated,
            Self::NoService | Self::Refused(Refusal::NoDevice | Refusal::NoTask | Refusal::NoGroup, _) => {
                Code::NotFound
            }
            Self::Refused(Refusal::GroupExists, _) => Code::AlreadyExists,
            Self::Refused(Refusal::TooManyTasks | Refusal::TooManyCampaigns, _) => Code::ResourceExhausted,
            Self::Refused(Refusal::Stale | Refusal::Fenced, _) => Code::Aborted,
            Self::Refused(..) | Self::Unsuitable(_) => Code::FailedPrecondition,
            Self::Operator(OperatorError::NoSuchNode { .. }) => Code::NotFound,
            Self::Operator(OperatorError::Refused(_)) => Code::FailedPrecondition,
            Self::Operator(OperatorError::Unfinished(_)) => Code::Aborted,
            Self::Operator(OperatorError::Propose(error)) => Self::Cluster(error.clone()).code(),
            Self::Cluster(ProposeError::Unavailable(_)) => Code::Unavailable,
            // The one standard code that says "it may have happened all the same".
            Self::Cluster(ProposeError::Unknown(_)) => Code::DeadlineExceeded,
            Self::Storage(_) => Code::Internal,
        }
    }
}

fn explain(refusal: Refusal, subject: &str) -> String {
    match refusal {
        Refusal::NoDevice => {
            format!("no device has the id {subject:?}; the device list has the ids of those that have called")
        }
        Refusal::NoTask => format!("no task has the id {subject:?}; finished tasks are dropped after a while"),
        Refusal::NoGroup => format!("no group has the name {subject:?}; the group list has their names"),
        Refusal::WrongState(state) => {
            format!(
                "task {subject} is {}, so that cannot be done",
                convert::task::state(state).as_str_name().to_lowercase()
            )
        }
        other => other.to_string(),
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match &error {
            Error::Invalid { field, problem } => {
                let details = ErrorDetails::with_bad_request_violation(*field, problem);
                return Self::with_error_details(error.code(), error.to_string(), details);
            }
            Error::Storage(cause) => tracing::error!(%cause, "an API call could not read the state"),
            _ => {}
        }
        Self::new(error.code(), error.to_string())
    }
}

/// The caller's own text, short enough to repeat in a message.
pub(crate) fn excerpt(text: &str) -> String {
    shorten(text, 256)
}

fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.into() } else { format!("{}...", &text[..text.floor_char_boundary(bytes)]) }
}
