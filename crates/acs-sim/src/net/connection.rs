//! One HTTP connection to an ACS.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::Frame;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::{Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpSocket, TcpStream, UdpSocket, lookup_host};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::SessionError;

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

/// Dropping it closes the socket.
pub(super) struct Connection {
    authority: String,
    sender: SendRequest<Body>,
    _io: AbortOnDropHandle<hyper::Result<()>>,
}

impl Connection {
    /// Connects within the address family of `local`, and from that very address if `must_bind`.
    pub(super) async fn open(url: &Url, local: IpAddr, must_bind: bool) -> io::Result<Self> {
        let mut stream = Err(io::Error::other(format!("it has no address that {local} can reach")));
        for remote in resolve(url).await?.filter(|remote| remote.is_ipv4() == local.is_ipv4()) {
            stream = connect(remote, must_bind.then_some(local)).await;
            if stream.is_ok() {
                break;
            }
        }
        let (sender, io) =
            Builder::new().title_case_headers(true).handshake(TokioIo::new(stream?)).await.map_err(io::Error::other)?;
        Ok(Self { authority: url.authority().to_owned(), sender, _io: AbortOnDropHandle::new(tokio::spawn(io)) })
    }

    /// Whether this leads to `url`, and the ACS has not closed it.
    pub(super) async fn is_usable_for(&mut self, url: &Url) -> bool {
        self.authority == url.authority() && self.sender.ready().await.is_ok()
    }

    /// Sends `request`, whose headers say how its body is framed, and reads the whole reply.
    pub(super) async fn send(&mut self, request: Request<Bytes>) -> Result<Response<Bytes>, SessionError> {
        let go_on = request.headers().contains_key(header::EXPECT).then(|| Arc::new(Notify::new()));
        let waiting = go_on.clone();
        let mut request = request.map(|bytes| {
            let frame = async move {
                if let Some(go_on) = waiting {
                    go_on.notified().await;
                }
                Ok(Frame::data(bytes))
            };
            StreamBody::new(stream::once(frame).boxed())
        });
        if let Some(go_on) = go_on.clone() {
            hyper::ext::on_informational(&mut request, move |reply| {
                if reply.status() == StatusCode::CONTINUE {
                    go_on.notify_one();
                }
            });
        }
        let (head, body) = self.sender.send_request(request).await.map_err(broken)?.into_parts();
        // An ACS that replied without asking for the body must still get it before the connection can be used again.
        go_on.inspect(|go_on| go_on.notify_one());
        let body = Limited::new(body, acsd_cwmp::limits::MAX_BODY_BYTES).collect().await.map_err(broken)?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}

fn broken(error: impl ToString) -> SessionError {
    SessionError::Connection(error.to_string())
}

async fn connect(remote: SocketAddr, from: Option<IpAddr>) -> io::Result<TcpStream> {
    let socket = if remote.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // Binding takes a port for this socket alone, which a large fleet soon runs out of, so it is done only on request.
    if let Some(from) = from {
        socket.bind((from, 0).into())?;
    }
    socket.set_nodelay(true)?;
    socket.connect(remote).await
}

async fn resolve(url: &Url) -> io::Result<impl Iterator<Item = SocketAddr>> {
    lookup_host(format!("{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(80))).await
}

/// This machine's address as the ACS at `url` will see it, IPv4 if there is a choice. It sends nothing.
pub(crate) async fn local_address_towards(url: &Url) -> io::Result<IpAddr> {
    let remote =
        resolve(url).await?.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::Error::other("it has no address"))?;
    let any: IpAddr = if remote.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(remote).await?;
    Ok(socket.local_addr()?.ip())
}

/// `None` unless `text` is a plain HTTP URL with no login in it.
pub(crate) fn parse_acs_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| url.scheme() == "http" && !url.authority().contains('@'))
}
