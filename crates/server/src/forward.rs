//! Passes a post to the node where its session lives.

use crate::Shared;
use crate::body::Post;
use crate::reply::{Rejection, Reply};
use crate::ticket::Ticket;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The first byte of every call between nodes that is meant for [`crate::Server::answer_call`].
pub const CALL_PREFIX: u8 = b'S';

#[derive(Serialize, Deserialize)]
struct Forwarded {
    session: u64,
    post: Result<Post, Rejection>,
}

/// Yields `None` if the session is over, and fails if its node cannot be asked.
pub(crate) async fn send(
    shared: &Shared,
    ticket: Ticket,
    post: Result<Post, Rejection>,
) -> Result<Option<Reply>, Rejection> {
    let lost = |cause: &dyn std::fmt::Display| Rejection::unavailable(format!("the session's node is gone: {cause}"));
    let mut request = vec![CALL_PREFIX];
    postcard::to_extend(&Forwarded { session: ticket.session, post }, &mut request).map_err(|error| lost(&error))?;
    let answer = shared.node.call(ticket.node, request.into()).await.map_err(|error| lost(&error))?;
    postcard::from_bytes(&answer).map_err(|error| lost(&error))
}

pub(crate) async fn answer(shared: Arc<Shared>, request: &[u8]) -> Bytes {
    let Ok(Forwarded { session, post }) = postcard::from_bytes(request) else { return Bytes::new() };
    // A task of its own finishes the step even if the other node goes away.
    let reply = tokio::spawn(async move {
        let live = shared.table.get(session)?;
        live.has_returned_cookie.store(true, Relaxed);
        Some(shared.resume(session, &live, post.and_then(|post| post.decode())).await)
    });
    postcard::to_vec(&reply.await.ok().flatten()).unwrap_or_default().into()
}
