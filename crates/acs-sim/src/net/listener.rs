//! The one listener for a whole fleet's connection requests. The URL's path is the device's number.
//!
//! Replies are written out here rather than by an HTTP library, because some quirks are malformed on purpose.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Quirk;
use crate::device::{WakeReply, WakeRequest};
use crate::runner::Shared;

const MAX_REQUEST_BYTES: usize = 16 * 1024;
/// An ACS may wake thousands of devices at once.
const BACKLOG: u32 = 4096;

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Answers connection requests until the fleet stops.
pub(crate) async fn serve(listener: TcpListener, fleet: Arc<Shared>) {
    let mut connections = JoinSet::new();
    for connection in 1.. {
        match fleet.stopping.run_until_cancelled(listener.accept()).await {
            None => return,
            Some(Ok((stream, _))) => {
                connections.spawn(converse(stream, connection, fleet.clone()));
            }
            Some(Err(error)) => {
                tracing::warn!(%error, "cannot accept a connection request");
                sleep(Duration::from_millis(100)).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

/// Answers one connection, which stays open only for the answer to a challenge.
async fn converse(mut stream: TcpStream, connection: u64, fleet: Arc<Shared>) -> io::Result<()> {
    const CLOSE: &str = "Content-Length: 0\r\nConnection: close\r\n\r\n";
    let config = &fleet.config;
    loop {
        let (target, authorization) = timeout(config.timeout, read_request(&mut stream)).await??;
        let Some(index) = target.strip_prefix('/').and_then(|number| fleet.index_of(number.parse().ok()?)) else {
            return stream.write_all(format!("HTTP/1.1 404 Not Found\r\n{CLOSE}").as_bytes()).await;
        };
        let request = WakeRequest { target: &target, authorization: authorization.as_deref(), connection };
        let (reply, stays_open) = match fleet.change(index, |device, now| device.connection_request(&request, now)) {
            WakeReply::Unreachable => return Ok(()),
            WakeReply::Busy => (format!("HTTP/1.1 503 Service Unavailable\r\n{CLOSE}"), false),
            WakeReply::Accepted => {
                if config.has(Quirk::WakeInformsFirst) {
                    fleet.call_if_due(index).await;
                }
                (format!("HTTP/1.1 200 OK\r\n{CLOSE}"), false)
            }
            WakeReply::Challenge(challenge) => {
                let is_unterminated = config.has(Quirk::WakeUnterminated);
                let end = if is_unterminated { "" } else { "\r\n" };
                let reply =
                    format!("HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: {challenge}\r\nContent-Length: 0\r\n{end}");
                (reply, !is_unterminated && !config.has(Quirk::WakeCloses))
            }
        };
        stream.write_all(reply.as_bytes()).await?;
        if !stays_open {
            return Ok(());
        }
    }
}

/// The target and `Authorization` of the next GET.
async fn read_request(stream: &mut TcpStream) -> io::Result<(String, Option<String>)> {
    let mut bytes = Vec::with_capacity(1024);
    while bytes.len() < MAX_REQUEST_BYTES && stream.read_buf(&mut bytes).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&bytes).map_err(io::Error::other)?.is_partial() {
            continue;
        }
        let (Some("GET"), Some(target)) = (request.method, request.path) else { break };
        let authorization = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("authorization"));
        return Ok((target.to_owned(), authorization.map(|header| String::from_utf8_lossy(header.value).into_owned())));
    }
    Err(io::ErrorKind::InvalidData.into())
}
