//! A small ACS that remembers each POST, and can be told to answer differently.

use std::collections::VecDeque;
use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use acsd_cwmp::{AcsMessage, AcsRequest, AcsResponse, CpeMessage, CpeRequest, Envelope, Header};
use bytes::Bytes;
use flate2::read::{GzDecoder, ZlibDecoder};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;

pub(crate) type Reply = Response<Full<Bytes>>;

#[derive(Clone)]
pub(crate) struct Post {
    pub(crate) from: IpAddr,
    /// Counted from 0.
    pub(crate) connection: usize,
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) message: Option<Envelope<CpeMessage>>,
}

impl Post {
    /// Empty if it is absent.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

pub(crate) struct MockAcs {
    pub(crate) url: String,
    posts: Mutex<Vec<Post>>,
    requests: Mutex<VecDeque<AcsRequest>>,
    /// Answers in the mock's place, if it wants to.
    intercept: fn(&Post) -> Option<Reply>,
}

impl MockAcs {
    pub(crate) async fn start() -> Arc<Self> {
        Self::intercepting(|_| None).await
    }

    pub(crate) async fn intercepting(intercept: fn(&Post) -> Option<Reply>) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let acs = Arc::new(Self { url, posts: Mutex::default(), requests: Mutex::default(), intercept });
        tokio::spawn(acs.clone().serve(listener));
        acs
    }

    pub(crate) fn queue(&self, request: AcsRequest) {
        self.requests.lock().push_back(request);
    }

    pub(crate) fn posts(&self) -> Vec<Post> {
        self.posts.lock().clone()
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        for connection in 0..=usize::MAX {
            let (stream, peer) = listener.accept().await.unwrap();
            let acs = self.clone();
            let service = service_fn(move |request| acs.clone().answer(request, peer, connection));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: SocketAddr,
        connection: usize,
    ) -> hyper::Result<Reply> {
        let (head, body) = request.into_parts();
        let (sent, mut body) = (body.collect().await?.to_bytes(), Vec::new());
        match head.headers.get("content-encoding").map(|value| value.as_bytes()) {
            Some(b"gzip") => GzDecoder::new(&*sent).read_to_end(&mut body),
            Some(_) => ZlibDecoder::new(&*sent).read_to_end(&mut body),
            None => (&*sent).read_to_end(&mut body),
        }
        .unwrap();
        let message = Envelope::<CpeMessage>::decode(&body, None).unwrap();
        let post =
            Post { from: peer.ip(), connection, path: head.uri.path().to_owned(), headers: head.headers, message };
        self.posts.lock().push(post.clone());
        Ok((self.intercept)(&post).unwrap_or_else(|| self.usual_reply(&post)))
    }

    fn usual_reply(&self, post: &Post) -> Reply {
        acknowledge(post, &[("set-cookie", "session=abc; HttpOnly")]).unwrap_or_else(|| {
            match self.requests.lock().pop_front() {
                Some(request) => Reply::new(
                    Envelope { header: Header::default(), body: AcsMessage::Request(request) }.encode().into(),
                ),
                None => status(204, &[]),
            }
        })
    }
}

/// The InformResponse, if `post` is an Inform.
pub(crate) fn acknowledge(post: &Post, headers: &[(&str, &str)]) -> Option<Reply> {
    let inform =
        post.message.as_ref().filter(|message| matches!(message.body, CpeMessage::Request(CpeRequest::Inform(_))))?;
    let header = Header { id: inform.header.id.clone(), ..Header::default() };
    let body = Envelope { header, body: AcsMessage::Response(AcsResponse::Inform) }.encode();
    Some(status(200, headers).map(|_| body.into()))
}

pub(crate) fn status(code: u16, headers: &[(&str, &str)]) -> Reply {
    let builder =
        headers.iter().fold(Response::builder().status(code), |reply, &(name, value)| reply.header(name, value));
    builder.body(Full::default()).unwrap()
}
