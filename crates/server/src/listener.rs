//! Accepts connections and speaks HTTP on them.

use crate::Shared;
use crate::connection::Connection;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use socket2::SockRef;
use std::convert::Infallible;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

/// The bound on a request's line and headers, and on what is read at once.
const READ_BUFFER_BYTES: usize = 64 << 10;
/// Closing on unread bytes resets the connection, and the caller would never see why it was refused.
const LINGER: Duration = Duration::from_secs(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(500);

pub(crate) async fn serve(shared: &Arc<Shared>, listener: TcpListener, tls: Option<Arc<ServerConfig>>) {
    // Accepted sockets inherit it, which saves a system call each.
    let _ = SockRef::from(&listener).set_tcp_nodelay(true);
    while let Ok(place) = shared.connections.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let connection = Connection::new(peer.ip().to_canonical(), tls.is_some(), &shared.settings.proxies);
                let (shared, tls) = (shared.clone(), tls.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        () = attend(&shared, &connection, stream, tls) => {}
                        () = connection.expired() => {}
                    }
                    shared.note_refusal(&connection);
                    drop(place);
                });
            }
            Err(cause) if cause.kind() == ErrorKind::ConnectionAborted => {}
            Err(cause) => {
                tracing::warn!(%cause, "cannot accept a connection; if files have run out, raise ulimit -n");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn attend(shared: &Shared, connection: &Connection, stream: TcpStream, tls: Option<Arc<ServerConfig>>) {
    let Some(tls) = tls else { return speak_http(shared, connection, stream).await };
    Box::pin(async {
        match TlsAcceptor::from(tls).accept(stream).await {
            Ok(stream) => speak_http(shared, connection, stream).await,
            Err(cause) => tracing::warn!(address = %connection.peer, %cause, "TLS handshake failed"),
        }
    })
    .await;
}

async fn speak_http(shared: &Shared, connection: &Connection, mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(shared.respond(connection, request).await) });
    let mut http = http1::Builder::new();
    // A post is worked through even if its sender hangs up: it may be the only evidence of what the device did.
    http.half_close(true).title_case_headers(true).ignore_invalid_headers(true).max_buf_size(READ_BUFFER_BYTES);
    http.max_header_size(READ_BUFFER_BYTES);
    let ended = http.serve_connection(TokioIo::new(&mut stream), service).await;
    if let Some(cause) = ended.err().filter(hyper::Error::is_parse) {
        tracing::warn!(address = %connection.peer, %cause, "request refused, as it is not usable HTTP");
        connection.note_unread_body();
    }
    if connection.has_unread_body.load(Relaxed) {
        let _ = timeout(LINGER, Box::pin(tokio::io::copy(&mut stream, &mut tokio::io::sink()))).await;
    }
}
