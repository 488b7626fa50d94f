//! Raft's messages, on their way out.

use super::client::{Lane, Link, Peers};
use super::proto::Envelope;
use super::wire::{Answer, Declined, PeerError, Question, decode, encode};
use acsd_store::{NodeId, PeerInfo, Snapshot, SnapshotFile, TypeConfig, Vote};
use bytes::BytesMut;
use futures_util::{Stream, StreamExt, stream};
use openraft::base::{BoxFuture, BoxStream};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{
    Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption, RaftNetworkFactory,
};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::future::ready;
use std::sync::Arc;
use tokio::io::AsyncReadExt;

const SNAPSHOT_PIECE_BYTES: usize = 256 << 10;

type RpcResult<T> = Result<T, RPCError<TypeConfig>>;

pub(crate) struct Network(pub(crate) Arc<Peers>);

/// No call has a deadline of its own: keepalives fail all the calls of a dead connection together.
pub(crate) struct Target {
    peers: Arc<Peers>,
    id: NodeId,
    appends: Lane,
}

impl RaftNetworkFactory<TypeConfig> for Network {
    type Network = Target;

    async fn new_client(&mut self, id: NodeId, _: &PeerInfo) -> Target {
        Target { peers: self.0.clone(), id, appends: Lane::Log }
    }

    async fn new_heartbeat_client(&mut self, id: NodeId, _: &PeerInfo) -> Target {
        Target { peers: self.0.clone(), id, appends: Lane::Control }
    }
}

fn unreachable(cause: impl Display) -> Unreachable<TypeConfig> {
    Unreachable::from_string(cause)
}

impl Target {
    async fn ask<T: DeserializeOwned>(&self, question: Question) -> RpcResult<T> {
        let answer = self.peers.ask(self.id, &question).await.and_then(|bytes| decode::<Answer<T>>(&bytes));
        Ok(answer.map_err(unreachable)?.map_err(Declined::into_reason).map_err(unreachable)?)
    }

    async fn send_snapshot(&self, vote: Vote, file: SnapshotFile) -> Result<SnapshotResponse<TypeConfig>, PeerError> {
        let Link { mut client, route, blank } = self.peers.link(self.id, Lane::Snapshot)?;
        let size = file.size();
        // A failed read cuts the file short, which the recipient's check of it reveals.
        let pieces = stream::unfold(tokio::fs::File::from_std(file.into_file()), async |mut file| {
            let mut piece = BytesMut::with_capacity(SNAPSHOT_PIECE_BYTES);
            let read = file.read_buf(&mut piece).await;
            let read = read.inspect_err(|error| tracing::error!(%error, "cannot read the snapshot")).ok()?;
            (read > 0).then(|| (piece.freeze(), file))
        });
        let bodies = stream::once(ready(encode(&(vote, size)))).chain(pieces);
        let reply = client.install_snapshot(bodies.map(move |body| Envelope { body, ..blank })).await;
        decode(&self.peers.check(&route, reply)?.body)
    }
}

impl NetBackoff<TypeConfig> for Target {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}

impl NetVote<TypeConfig> for Target {
    async fn vote(&mut self, request: VoteRequest<TypeConfig>, _: RPCOption) -> RpcResult<VoteResponse<TypeConfig>> {
        self.ask(Question::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<TypeConfig>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<TypeConfig>> {
        self.ask(Question::PreVote(request)).await
    }
}

impl NetTransferLeader<TypeConfig> for Target {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<TypeConfig>,
        _: RPCOption,
    ) -> RpcResult<TransferLeaderResponse<TypeConfig>> {
        self.ask(Question::TransferLeader(request)).await
    }
}

impl NetStreamAppend<TypeConfig> for Target {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, RpcResult<BoxStream<'s, RpcResult<AppendResult<TypeConfig>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<TypeConfig>> + Send + Unpin + 'static,
    {
        Box::pin(async move {
            let (peers, id) = (&self.peers, self.id);
            let Link { mut client, route, blank } = peers.link(id, self.appends).map_err(unreachable)?;
            let link = peers.clone();
            let requests = requests.take_while(move |_| ready(!link.is_cut(id)));
            let envelopes = requests.map(move |request| Envelope { body: encode(&request), ..blank });
            let replies = peers.check(&route, client.append(envelopes).await).map_err(unreachable)?;
            let results = replies.map(move |reply| {
                let reply = reply.map_err(|status| peers.failure(&route, &status));
                let result = reply.and_then(|reply| decode::<StreamAppendResult<TypeConfig>>(&reply.body));
                Ok(result.map_err(unreachable)?.map_err(Into::into))
            });
            Ok(Box::pin(results) as BoxStream<'s, _>)
        })
    }
}

impl NetSnapshot<TypeConfig> for Target {
    type SnapshotData = SnapshotFile;

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<TypeConfig>, StreamingError<TypeConfig>> {
        tokio::select! {
            sent = Box::pin(self.send_snapshot(vote, snapshot.snapshot)) => Ok(sent.map_err(unreachable)?),
            closed = cancel => Err(closed.into()),
        }
    }
}
