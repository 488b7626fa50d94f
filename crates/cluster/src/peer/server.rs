//! Answering other nodes. Nothing but a greeting is acted on unless it names this cluster and this node.

use super::client::{PING_AFTER, PONG_WITHIN, WINDOW_BYTES};
use super::proto::peer_server::{Peer, PeerServer};
use super::proto::{Envelope, Greeting, Reply};
use super::tls::{CALLS_NAME, is_wrong_key};
use super::wire::{Answer, Declined, MAX_MESSAGE_BYTES, Question, decode, encode};
use crate::shared::Shared;
use crate::tasks::Tasks;
use acsd_machine::Machine;
use acsd_store::{Snapshot, TypeConfig, Vote};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use hyper::server::conn::http2;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use openraft::raft::StreamAppendResult;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::server::TlsStream;
use tonic::{Request, Response, Status, Streaming};

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(3);
const MAX_HANDSHAKES: usize = 256;
const LOG_EVERY: Duration = Duration::from_secs(5);

struct Service<M: Machine> {
    node: Arc<Shared<M>>,
    last_complaint: Mutex<Option<Instant>>,
}

impl<M: Machine> Shared<M> {
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let service = Arc::new(Service { node: self.clone(), last_complaint: Mutex::default() });
        let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
        while let Ok(permit) = handshakes.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, from)) => self.tasks.spawn(service.clone().accept(stream, from, permit)),
                Err(error) => {
                    service.complain(format_args!("cannot accept a peer's connection: {error}"));
                    sleep(crate::shared::POLL).await;
                }
            }
        }
    }

    /// The encoded [`Answer`] to a question from any node, even this one.
    pub(crate) async fn answer(&self, question: Question) -> Bytes {
        fn stopped<T>(result: Result<T, impl Display>) -> Answer<T> {
            result.map_err(|error| Declined::Unsure(error.to_string()))
        }
        match question {
            Question::Vote(request) => encode(&stopped(self.raft.vote(request).await)),
            Question::PreVote(request) => encode(&stopped(self.raft.pre_vote(request).await)),
            Question::TransferLeader(request) => encode(&stopped(self.raft.handle_transfer_leader(request).await)),
            Question::Append(batch) => encode(&self.append(batch).await),
            Question::ReadIndex => encode(&self.read_index().await),
            Question::Join(card) => encode(&Box::pin(self.admit(card)).await),
            Question::SnapshotTurn { node, wanted } => {
                encode(&Answer::Ok(self.snapshot_turn.claim(node, wanted, Instant::now())))
            }
            Question::Status => encode(&self.status_as_leader().await),
            Question::Expel { node, dry_run } => encode(&self.expel(node, dry_run).await),
            Question::HandOver { to, dry_run } => encode(&self.hand_over_to(to, dry_run).await),
            Question::MarkDigest => encode(&self.mark_digest().await),
            Question::Digest(index) => {
                let missed = || Declined::NotNow("it restarted or caught up from a snapshot; compare again".into());
                let digest = stopped(self.store.digest_at(index).await).and_then(|digest| digest.ok_or_else(missed));
                encode(&digest.map(|digest| digest.hash))
            }
        }
    }

    pub(crate) async fn take_call(&self, request: Bytes) -> Result<Bytes, String> {
        let handler = self.call_handler.read().clone();
        Ok(handler.ok_or_else(|| format!("node {} takes no calls yet", self.config.name))?(request).await)
    }

    fn open(&self, envelope: Envelope) -> Result<Bytes, Status> {
        let Envelope { cluster, recipient, body } = envelope;
        if self.peers.cluster() != Some(cluster) {
            *self.life.summoned.lock() = Some(Instant::now());
            return Err(Status::failed_precondition(format!("it is not in cluster {cluster:016x}")));
        }
        if recipient != self.id {
            return Err(Status::failed_precondition(format!("it is node {}, not node {recipient}", self.id)));
        }
        Ok(body)
    }

    fn open_as<T: DeserializeOwned>(&self, envelope: Option<Envelope>) -> Result<T, Status> {
        let envelope = envelope.ok_or_else(|| Status::invalid_argument("the stream is empty"))?;
        decode(&self.open(envelope)?).map_err(|error| Status::invalid_argument(error.to_string()))
    }
}

impl<M: Machine> Service<M> {
    async fn accept(self: Arc<Self>, stream: TcpStream, from: SocketAddr, permit: OwnedSemaphorePermit) {
        let node = self.node.clone();
        let mut stream = match timeout(HANDSHAKE_WITHIN, node.peers.tls.accept(stream)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) if is_wrong_key(&error) => {
                return self.complain(format_args!("refused a peer at {}: it has a different cluster key", from.ip()));
            }
            _ => return tracing::debug!(%from, "a connection to the peer port made no handshake"),
        };
        drop(permit);
        if let Ok(local) = stream.get_ref().0.local_addr() {
            node.peers.observe_own_address(local);
        }
        let (socket, session) = stream.get_mut();
        let tasks = if session.server_name() == Some(CALLS_NAME) { &node.product_tasks } else { &node.tasks };
        match rehome(socket, tasks) {
            Ok(()) => tasks.spawn(self.serve_connection(stream, from, tasks.clone())),
            Err(error) => self.complain(format_args!("cannot serve a peer's connection: {error}")),
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: TlsStream<TcpStream>, from: SocketAddr, tasks: Tasks) {
        let service = PeerServer::from_arc(self).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut http = http2::Builder::new(tasks);
        http.timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER * 5)
            .keep_alive_timeout(PONG_WITHIN)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES * 4)
            .max_concurrent_streams(None)
            // A node that was paused finds many requests that their senders gave up on.
            .max_pending_accept_reset_streams(4096);
        if let Err(error) = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)).await {
            tracing::debug!(%from, %error, "a peer's connection broke");
        }
    }

    fn complain(&self, complaint: impl Display) {
        let mut last = self.last_complaint.lock();
        if last.is_none_or(|last| last.elapsed() > LOG_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!("{complaint}");
        }
    }
}

/// Has the runtime of `tasks` watch the socket, so that no other thread wakes for its traffic.
fn rehome(socket: &mut TcpStream, tasks: &Tasks) -> io::Result<()> {
    let _there = tasks.runtime.enter();
    *socket = TcpStream::from_std(socket2::SockRef::from(&*socket).try_clone()?.into())?;
    Ok(())
}

fn internal(error: impl Display) -> Status {
    Status::internal(error.to_string())
}

#[tonic::async_trait]
impl<M: Machine> Peer for Service<M> {
    type AppendStream = BoxStream<'static, Result<Reply, Status>>;

    async fn greet(&self, request: Request<Greeting>) -> Result<Response<Greeting>, Status> {
        let me = self.node.hello();
        match me.read(request.get_ref(), "that called") {
            Ok(hello) => {
                self.node.peers.learn(&hello.card);
                if me.cluster.is_none() && hello.cluster.is_some() {
                    self.node.life.callers.lock().insert(hello.card.address);
                }
            }
            Err(error) => self.complain(error),
        }
        Ok(Response::new(me.to_greeting()))
    }

    async fn ask(&self, request: Request<Envelope>) -> Result<Response<Reply>, Status> {
        let question = self.node.open_as(Some(request.into_inner()))?;
        Ok(Response::new(Reply { body: self.node.answer(question).await }))
    }

    async fn append(&self, request: Request<Streaming<Envelope>>) -> Result<Response<Self::AppendStream>, Status> {
        let (node, mut envelopes) = (self.node.clone(), request.into_inner());
        let Some(first) = envelopes.message().await? else { return Ok(Response::new(stream::empty().boxed())) };
        let first = node.open_as(Some(first))?;
        let rest = envelopes.scan((), move |(), envelope| ready(node.open_as(envelope.ok()).ok()));
        let results = self.node.raft.stream_append(stream::once(ready(first)).chain(rest));
        let replies = results.map(|result| {
            let result: StreamAppendResult<TypeConfig> = result.map_err(internal)?.map_err(Into::into);
            Ok(Reply { body: encode(&result) })
        });
        Ok(Response::new(replies.boxed()))
    }

    async fn install_snapshot(&self, request: Request<Streaming<Envelope>>) -> Result<Response<Reply>, Status> {
        let (node, mut envelopes) = (&self.node, request.into_inner());
        let (vote, size): (Vote, u64) = node.open_as(envelopes.message().await?)?;
        tracing::info!(bytes = size, "receiving a snapshot from the leader");
        let unstored = |error| {
            self.complain(format_args!("cannot take the leader's snapshot: {error}"));
            internal(error)
        };
        let mut incoming = node.store.incoming_snapshot().map_err(unstored)?;
        let (mut received, mut last_logged) = (0, Instant::now());
        while let Some(envelope) = envelopes.message().await? {
            let piece = node.open(envelope)?;
            incoming.write(&piece).await.map_err(unstored)?;
            received += piece.len();
            if last_logged.elapsed() > LOG_EVERY {
                tracing::info!(received, bytes = size, "still receiving the snapshot");
                last_logged = Instant::now();
            }
        }
        let file = incoming.finish().await.map_err(unstored)?;
        let snapshot = Snapshot { meta: file.meta().clone(), snapshot: file };
        let response = node.raft.install_full_snapshot(vote, snapshot).await.map_err(internal)?;
        Ok(Response::new(Reply { body: encode(&response) }))
    }

    async fn call(&self, request: Request<Envelope>) -> Result<Response<Reply>, Status> {
        let answer = self.node.take_call(self.node.open(request.into_inner())?).await;
        Ok(Response::new(Reply { body: answer.map_err(Status::failed_precondition)? }))
    }
}
