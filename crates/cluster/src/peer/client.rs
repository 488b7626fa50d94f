//! Where the other nodes are, and the connections to them.
//!
//! Addresses can change while there is no majority to commit the fact, so what a node has said in a greeting overrides
//! the roster. A wrong address does no harm, since every call names its cluster and recipient.

use super::proto::{Envelope, peer_client::PeerClient};
use super::tls::{Tls, is_wrong_key};
use super::wire::{Hello, MAX_MESSAGE_BYTES, PeerError, Question, encode};
use crate::Config;
use crate::roster::{Card, Roster};
use acsd_store::NodeId;
use bytes::Bytes;
use futures_util::future::join_all;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::net::{TcpStream, lookup_host};
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Response, Status};

const CONNECT_WITHIN: Duration = Duration::from_secs(2);
const RESOLVE_EVERY: Duration = Duration::from_secs(5);
pub(super) const PING_AFTER: Duration = Duration::from_secs(2);
pub(super) const PONG_WITHIN: Duration = Duration::from_secs(4);
pub(super) const WINDOW_BYTES: u32 = 4 << 20;

/// Each has a connection of its own, so that nothing large delays a heartbeat and no call delays the log.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    Control,
    Log,
    Snapshot,
    Calls,
}

pub(crate) struct Peers {
    pub(super) id: NodeId,
    pub(super) tls: Tls,
    /// Drives every connection but those for the product's calls.
    runtime: Handle,
    cluster: OnceLock<u64>,
    own: Arc<OwnAddress>,
    book: Mutex<Book>,
    book_changed: Notify,
    /// The members' addresses as numbers.
    pub(super) resolved: watch::Sender<BTreeMap<NodeId, Vec<SocketAddr>>>,
    clients: Mutex<HashMap<(String, Lane), PeerClient<Channel>>>,
    /// Nodes to which the link is cut.
    #[cfg(test)]
    pub(crate) cut: Mutex<std::collections::BTreeSet<NodeId>>,
}

#[derive(Default)]
struct Book {
    committed: BTreeMap<NodeId, String>,
    greeted: BTreeMap<NodeId, String>,
}

struct OwnAddress {
    advertised: Option<String>,
    is_wildcard: bool,
    seen: Mutex<SocketAddr>,
}

/// A connection to one node, and what to write on the envelopes for it.
pub(super) struct Link {
    pub(super) client: PeerClient<Channel>,
    pub(super) route: (String, Lane),
    pub(super) blank: Envelope,
}

impl OwnAddress {
    /// A node that listens on a wildcard learns its address from its end of a connection with a peer.
    fn observe(&self, local: SocketAddr) {
        let (mut seen, ip) = (self.seen.lock(), local.ip().to_canonical());
        let is_better = seen.ip().is_unspecified() || (seen.ip().is_loopback() && !ip.is_loopback());
        if self.is_wildcard && is_better && (ip.is_ipv4() || seen.is_ipv6()) {
            seen.set_ip(ip);
        }
    }
}

impl Peers {
    pub(crate) fn new(id: NodeId, listening: SocketAddr, config: &Config, tls: Tls) -> Self {
        let (advertised, is_wildcard) = (config.peer_advertise.clone(), listening.ip().is_unspecified());
        Self {
            id,
            tls,
            runtime: Handle::current(),
            cluster: OnceLock::new(),
            own: Arc::new(OwnAddress { advertised, is_wildcard, seen: Mutex::new(listening) }),
            book: Mutex::default(),
            book_changed: Notify::new(),
            resolved: watch::Sender::default(),
            clients: Mutex::default(),
            #[cfg(test)]
            cut: Mutex::default(),
        }
    }

    pub(crate) fn cluster(&self) -> Option<u64> {
        self.cluster.get().copied()
    }

    pub(crate) fn bind(&self, cluster: u64) {
        self.cluster.get_or_init(|| cluster);
    }

    pub(crate) fn own_address(&self) -> String {
        self.own.advertised.clone().unwrap_or_else(|| self.own.seen.lock().to_string())
    }

    pub(super) fn observe_own_address(&self, local: SocketAddr) {
        self.own.observe(local);
    }

    pub(crate) fn address_of(&self, id: NodeId) -> Option<String> {
        if id == self.id {
            return Some(self.own_address()).filter(|address| is_dialable(address));
        }
        let book = self.book.lock();
        book.greeted.get(&id).or(book.committed.get(&id)).filter(|address| is_dialable(address)).cloned()
    }

    pub(crate) fn set_members(&self, roster: &Roster) {
        let committed: BTreeMap<_, _> =
            roster.members.iter().map(|(id, member)| (*id, member.card.address.clone())).collect();
        let mut book = self.book.lock();
        if book.committed != committed {
            // A node that has committed a new address has left the one that it last greeted from.
            let Book { committed: before, greeted } = &mut *book;
            greeted.retain(|id, _| before.get(id).is_none_or(|address| committed.get(id) == Some(address)));
            book.committed = committed;
            self.book_changed.notify_one();
        }
    }

    /// Notes where a node says that it is.
    pub(super) fn learn(&self, card: &Card) {
        let address = &card.address;
        if is_dialable(address) && self.book.lock().greeted.insert(card.id, address.clone()).as_ref() != Some(address) {
            self.book_changed.notify_one();
        }
    }

    pub(crate) async fn keep_resolved(self: Arc<Self>) {
        loop {
            let members: Vec<_> = self.book.lock().committed.keys().copied().collect();
            let resolved = join_all(members.into_iter().map(async |id| {
                let found = resolve(&self.address_of(id)?).await.ok();
                Some((id, found.or_else(|| self.resolved.borrow().get(&id).cloned())?))
            }));
            let resolved = resolved.await.into_iter().flatten().collect();
            if *self.resolved.borrow() != resolved {
                self.resolved.send_replace(resolved);
            }
            let _ = timeout(RESOLVE_EVERY, self.book_changed.notified()).await;
        }
    }

    pub(crate) fn member_ips(&self) -> Vec<IpAddr> {
        self.resolved.borrow().values().flatten().map(SocketAddr::ip).collect()
    }

    /// Greets whichever node is at `address`.
    pub(crate) async fn greet(&self, address: &str, me: &Hello) -> Result<Hello, PeerError> {
        let route = (address.to_owned(), Lane::Control);
        let reply = timeout(CONNECT_WITHIN, self.client(&route).greet(me.to_greeting())).await;
        let reply = reply.unwrap_or_else(|_| Err(Status::deadline_exceeded("timed out")));
        let hello = me.read(&self.check(&route, reply)?, address)?;
        self.learn(&hello.card);
        Ok(hello)
    }

    pub(crate) async fn ask(&self, to: NodeId, question: &Question) -> Result<Bytes, PeerError> {
        let lane = if matches!(question, Question::Append(_)) { Lane::Log } else { Lane::Control };
        let Link { mut client, route, blank } = self.link(to, lane)?;
        Ok(self.check(&route, client.ask(Envelope { body: encode(question), ..blank }).await)?.body)
    }

    pub(crate) async fn call(&self, to: NodeId, body: Bytes) -> Result<Bytes, PeerError> {
        let Link { mut client, route, blank } = self.link(to, Lane::Calls)?;
        Ok(self.check(&route, client.call(Envelope { body, ..blank }).await)?.body)
    }

    pub(crate) fn hang_up(&self) {
        self.clients.lock().clear();
    }

    #[cfg(not(test))]
    pub(super) fn is_cut(&self, _: NodeId) -> bool {
        false
    }

    #[cfg(test)]
    pub(super) fn is_cut(&self, node: NodeId) -> bool {
        self.cut.lock().contains(&node)
    }

    pub(super) fn link(&self, to: NodeId, lane: Lane) -> Result<Link, PeerError> {
        let (Some(cluster), Some(address), false) = (self.cluster(), self.address_of(to), self.is_cut(to)) else {
            return Err(PeerError::Undelivered(format!("no way to node {to} is known")));
        };
        let route = (address, lane);
        Ok(Link { client: self.client(&route), route, blank: Envelope { cluster, recipient: to, body: Bytes::new() } })
    }

    pub(super) fn check<T>(&self, route: &(String, Lane), reply: Result<Response<T>, Status>) -> Result<T, PeerError> {
        reply.map(Response::into_inner).map_err(|status| self.failure(route, &status))
    }

    /// Explains a failure, and forgets the connection, since its name may stand for another address by now.
    pub(super) fn failure(&self, route: &(String, Lane), status: &Status) -> PeerError {
        self.clients.lock().remove(route);
        let mut causes = std::iter::successors(status.source(), |cause| (*cause).source());
        match (causes.find_map(|cause| cause.downcast_ref::<PeerError>()), status.code()) {
            (Some(error), _) => error.clone(),
            (None, Code::FailedPrecondition) => {
                PeerError::Undelivered(format!("peer {}: {}", route.0, status.message()))
            }
            (None, _) => PeerError::Unanswered(format!("peer {} did not answer: {}", route.0, status.message())),
        }
    }

    fn client(&self, route: &(String, Lane)) -> PeerClient<Channel> {
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(route) {
            return client.clone();
        }
        let (address, tls, own) = (route.0.clone(), self.tls.clone(), self.own.clone());
        let lane = route.1;
        let connector = tower::service_fn(move |_| dial(address.clone(), lane, tls.clone(), own.clone()));
        let _driven_there = (lane != Lane::Calls).then(|| self.runtime.enter());
        let channel = Endpoint::from_static("http://peer")
            .http2_keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PONG_WITHIN)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES * 4)
            .connect_with_connector_lazy(connector);
        let client = PeerClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        clients.insert(route.clone(), client.clone());
        client
    }
}

async fn dial(
    address: String,
    lane: Lane,
    tls: Tls,
    own: Arc<OwnAddress>,
) -> Result<TokioIo<tokio_rustls::client::TlsStream<TcpStream>>, PeerError> {
    let connect = async {
        let stream = tls.connect(TcpStream::connect(&address).await?, lane).await?;
        own.observe(stream.get_ref().0.local_addr()?);
        Ok(TokioIo::new(stream))
    };
    let connected = timeout(CONNECT_WITHIN, Box::pin(connect)).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    connected.map_err(|error: std::io::Error| match is_wrong_key(&error) {
        true => PeerError::Incompatible(format!(
            "wrong cluster key: peer {address} has a different one; give every node the same --cluster-key-file"
        )),
        false => PeerError::Undelivered(format!("cannot reach peer {address}: {error}")),
    })
}

/// The addresses behind `host:port`, in an order that every node agrees on.
pub(super) async fn resolve(address: &str) -> Result<Vec<SocketAddr>, PeerError> {
    let found = timeout(CONNECT_WITHIN, lookup_host(address)).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    let found = found.map_err(|error| PeerError::Undelivered(format!("cannot resolve {address}: {error}")))?;
    let mut found: Vec<_> = found.collect();
    found.sort_unstable();
    found.dedup();
    Ok(found)
}

pub(super) fn is_dialable(address: &str) -> bool {
    !address.is_empty() && !address.parse().is_ok_and(|address: SocketAddr| address.ip().is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_seeing(listening: &str, locals: &[&str]) -> String {
        let listening: SocketAddr = listening.parse().unwrap();
        let own = OwnAddress { advertised: None, is_wildcard: listening.ip().is_unspecified(), seen: listening.into() };
        locals.iter().for_each(|local| own.observe(local.parse().unwrap()));
        own.seen.into_inner().to_string()
    }

    #[test]
    fn wildcard_listener_settles_on_the_first_address_that_others_can_reach() {
        assert_eq!(after_seeing("0.0.0.0:7567", &["127.0.0.1:1", "10.0.0.5:2", "10.0.1.5:3"]), "10.0.0.5:7567");
        assert_eq!(after_seeing("[::]:7567", &["[::ffff:10.0.0.5]:1"]), "10.0.0.5:7567");
        assert_eq!(after_seeing("0.0.0.0:7567", &["[fd00::5]:1"]), "0.0.0.0:7567");
        assert_eq!(after_seeing("127.0.0.1:7567", &["10.0.0.5:1"]), "127.0.0.1:7567");
    }
}
