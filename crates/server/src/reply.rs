//! What a device is answered, in a form that can cross from one node to another.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderName, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use http_body_util::Full;
use serde::{Deserialize, Serialize};

/// Always of known length, since some devices cannot read chunks.
pub(crate) type Response = http::Response<Full<Bytes>>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Soap(Bytes),
    /// The session is over.
    Empty,
    Rejected(Rejection),
}

/// Why a post fails its session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rejection {
    status: u16,
    pub(crate) cause: String,
}

impl Rejection {
    pub(crate) fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self { status: status.as_u16(), cause: cause.to_string() }
    }

    pub(crate) fn bad(cause: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    /// The fault is ours, and the device should try again later.
    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    pub(crate) fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

impl From<Rejection> for Reply {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection)
    }
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        match reply {
            Reply::Soap(envelope) => typed(StatusCode::OK, "text/xml; charset=\"utf-8\"", envelope),
            Reply::Empty => empty(StatusCode::NO_CONTENT),
            Reply::Rejected(rejection) => text(rejection.status(), &rejection.cause),
        }
    }
}

pub(crate) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub(crate) fn text(status: StatusCode, line: &str) -> Response {
    let mut response = typed(status, "text/plain; charset=utf-8", format!("{line}\n").into());
    if status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("30"));
    }
    response
}

/// A value that cannot stand in a header is left out.
pub(crate) fn with_header(mut response: Response, name: HeaderName, value: String) -> Response {
    response.headers_mut().extend(HeaderValue::try_from(value).map(|value| (name, value)));
    response
}

fn typed(status: StatusCode, content_type: &'static str, body: Bytes) -> Response {
    let mut response = empty(status);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    *response.body_mut() = Full::new(body);
    response
}
