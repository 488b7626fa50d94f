//! HTTP with nothing hidden: the bytes that are sent are the test's own, right or wrong.

use crate::within;
use acsd_cwmp::{AcsMessage, Envelope};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// One connection to a server.
pub struct Connection {
    stream: Box<dyn Stream>,
    unread: Vec<u8>,
}

/// An HTTP response.
#[derive(Clone, Debug)]
pub struct Reply {
    /// Such as 204.
    pub status: u16,
    /// With their names in lower case.
    pub headers: Vec<(String, String)>,
    /// As much as `Content-Length` announced.
    pub body: String,
}

impl Connection {
    /// Connects over TCP.
    pub async fn open(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self::over(stream))
    }

    /// Uses a stream that the test has opened, such as one with TLS.
    pub fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        Self { stream: Box::new(stream), unread: Vec::new() }
    }

    /// A whole `GET`.
    pub async fn get(&mut self, path: &str) -> io::Result<Reply> {
        self.send(format!("GET {path} HTTP/1.1\r\nHost: acs\r\n\r\n")).await?;
        self.reply().await
    }

    /// Sends these very bytes.
    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        within("the server to take a request", self.stream.write_all(bytes.as_ref())).await?;
        self.stream.flush().await
    }

    /// The next response, which may be `100 Continue`.
    pub async fn reply(&mut self) -> io::Result<Reply> {
        loop {
            if let Some(reply) = self.take_reply() {
                return Ok(reply);
            }
            if within("an HTTP reply", self.stream.read_buf(&mut self.unread)).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }

    fn take_reply(&mut self) -> Option<Reply> {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(&self.unread).expect("the reply is HTTP") else {
            return None;
        };
        let text = |bytes: &[u8]| String::from_utf8(bytes.into()).expect("the reply is UTF-8");
        let headers = head.headers.iter().map(|header| (header.name.to_lowercase(), text(header.value))).collect();
        let mut reply = Reply { status: head.code?, headers, body: String::new() };
        assert_eq!(reply.header("transfer-encoding"), None, "some devices cannot read a chunked reply");
        let end = start + reply.header("content-length").map_or(0, |length| length.parse().expect("a length"));
        reply.body = text(self.unread.get(start..end)?);
        self.unread.drain(..end);
        Some(reply)
    }
}

impl Reply {
    /// The first header of this lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| &**value)
    }

    /// The CWMP message in it, or `None` for the empty reply that ends a session. Panics on any other reply.
    #[track_caller]
    pub fn envelope(&self) -> Option<Envelope<AcsMessage>> {
        assert!(matches!(self.status, 200 | 204), "the ACS refused: {self:#?}");
        Envelope::<AcsMessage>::decode(self.body.as_bytes(), None).expect("the reply is CWMP")
    }
}
