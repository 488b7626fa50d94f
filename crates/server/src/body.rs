//! Reads a post's body within the limits on one body and on all of them together.

use crate::reply::Rejection;
use acsd_cwmp::limits::MAX_BODY_BYTES;
use acsd_cwmp::{CpeMessage, Envelope};
use bytes::{Bytes, BytesMut};
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use serde::{Deserialize, Serialize};
use std::io::Read;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Each body may have this much without drawing on the budget. No more is kept of a caller that is turned away.
const SMALL_BODY_BYTES: usize = 64 << 10;
const BUDGET_BYTES: usize = 16 * MAX_BODY_BYTES;

/// The memory that large bodies share.
pub(crate) struct Budget(Semaphore);

/// What one body holds of the [`Budget`].
pub(crate) struct Share<'a> {
    budget: &'a Budget,
    held: Option<SemaphorePermit<'a>>,
}

/// A body, inflated.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Post {
    content_type: Option<String>,
    body: Bytes,
}

/// A message, or `None` for an empty post.
pub(crate) type Decoded = Result<Option<Envelope<CpeMessage>>, Rejection>;

impl Default for Budget {
    fn default() -> Self {
        Self(Semaphore::new(BUDGET_BYTES))
    }
}

impl Budget {
    pub(crate) fn share(&self) -> Share<'_> {
        Share { budget: self, held: None }
    }
}

impl Share<'_> {
    fn grow_to(&mut self, length: usize) -> Result<(), Rejection> {
        if length > MAX_BODY_BYTES {
            return Err(too_large());
        }
        let more = length.saturating_sub(SMALL_BODY_BYTES + self.held.as_ref().map_or(0, SemaphorePermit::num_permits));
        if more > 0 {
            let refused = |_| Rejection::unavailable("too many large messages are arriving at once");
            let more = self.budget.0.try_acquire_many(more as u32).map_err(refused)?;
            match &mut self.held {
                Some(held) => held.merge(more),
                None => self.held = Some(more),
            }
        }
        Ok(())
    }
}

impl Post {
    pub(crate) async fn read(headers: &HeaderMap, body: Incoming, share: &mut Share<'_>) -> Result<Self, Rejection> {
        let mut body = collect(body, |length| share.grow_to(length).map(|()| true)).await?;
        if let Some(encoding) = headers.get(CONTENT_ENCODING).filter(|_| !body.is_empty()) {
            body = inflate(encoding.to_str().unwrap_or("?"), body)?;
            share.grow_to(body.len())?;
        }
        Ok(Self::new(headers, body))
    }

    /// Reads the body of a caller that is turned away, so that its connection can go on. Only the start is kept.
    pub(crate) async fn skim(headers: &HeaderMap, body: Incoming) -> Result<Self, Rejection> {
        let keeps = |length| if length > MAX_BODY_BYTES { Err(too_large()) } else { Ok(length <= SMALL_BODY_BYTES) };
        Ok(Self::new(headers, collect(body, keeps).await?))
    }

    fn new(headers: &HeaderMap, body: Bytes) -> Self {
        let content_type = headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()).into());
        Self { content_type, body }
    }

    pub(crate) fn decode(&self) -> Decoded {
        Envelope::<CpeMessage>::decode(&self.body, self.content_type.as_deref()).map_err(|error| {
            let status = if error.is_too_large() { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
            Rejection::new(status, error)
        })
    }
}

/// `keeps` is told the length so far, and says whether to keep the latest piece.
async fn collect(
    mut body: Incoming,
    mut keeps: impl FnMut(usize) -> Result<bool, Rejection>,
) -> Result<Bytes, Rejection> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let (mut whole, mut length) = (BytesMut::new(), 0);
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|cause| Rejection::bad(format!("the message is cut short: {cause}")))?;
        let Ok(piece) = frame.into_data() else { continue };
        length += piece.len();
        match keeps(length)? {
            true if whole.is_empty() && body.is_end_stream() => return Ok(piece),
            true => whole.extend_from_slice(&piece),
            false => {}
        }
    }
    Ok(whole.freeze())
}

/// Stops one byte past the limit, and ignores any padding after the stream.
fn inflate(encoding: &str, body: Bytes) -> Result<Bytes, Rejection> {
    let read = |decoder: &mut dyn Read| {
        let mut plain = Vec::new();
        decoder.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut plain).map(|_| plain.into())
    };
    let inflated = match encoding.trim().to_ascii_lowercase().as_str() {
        "" | "identity" => return Ok(body),
        "gzip" | "x-gzip" => read(&mut GzDecoder::new(&*body)),
        // HTTP means zlib by this word, but devices also take it for the bare stream.
        "deflate" => read(&mut ZlibDecoder::new(&*body)).or_else(|_| read(&mut DeflateDecoder::new(&*body))),
        other => {
            let cause = format!("the content encoding {other:?} is not supported; use gzip, deflate or none");
            return Err(Rejection::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
        }
    };
    inflated.map_err(|cause| Rejection::bad(format!("the compressed message is damaged: {cause}")))
}

fn too_large() -> Rejection {
    Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the message is larger than {} MiB", MAX_BODY_BYTES >> 20))
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::Compression;
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

    fn all(mut encoder: impl Read) -> Bytes {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes.into()
    }

    #[test]
    fn each_encoding_is_inflated() {
        let (text, level) = (&b"<Envelope/>"[..], Compression::fast());
        let gzip = all(GzEncoder::new(text, level));
        assert_eq!(inflate("GZip", gzip.clone()).unwrap(), text);
        assert_eq!(inflate("gzip", [&gzip[..], b"\r\n\0"].concat().into()).unwrap(), text);
        assert_eq!(inflate("deflate", all(ZlibEncoder::new(text, level))).unwrap(), text);
        assert_eq!(inflate("deflate", all(DeflateEncoder::new(text, level))).unwrap(), text);
        assert_eq!(inflate("gzip", gzip.slice(..15)).unwrap_err().status(), 400);
        assert_eq!(inflate("compress", gzip).unwrap_err().status(), 415);
    }

    #[test]
    fn large_bodies_share_a_budget_that_small_ones_never_need() {
        let budget = Budget::default();
        assert_eq!(budget.share().grow_to(MAX_BODY_BYTES + 1).unwrap_err().status(), 413);
        let mut shares: Vec<_> = (0..16).map(|_| budget.share()).collect();
        shares.iter_mut().for_each(|share| share.grow_to(MAX_BODY_BYTES).unwrap());
        assert_eq!(budget.share().grow_to(MAX_BODY_BYTES).unwrap_err().status(), 503);
        assert_eq!(budget.share().grow_to(SMALL_BODY_BYTES), Ok(()));
        shares.pop();
        assert_eq!(budget.share().grow_to(MAX_BODY_BYTES), Ok(()));
    }
}
