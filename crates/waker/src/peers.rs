//! What the wakers of a cluster ask each other. A device's session may be on any node.
//!
//! A node that does not answer in time is done without: at worst, a device gets a request that it did not need.

use crate::udp::Order;
use crate::{CALL_PREFIX, Shared};
use acsd_cluster::{PARTITIONS, Partitions};
use acsd_model::DeviceNumber;
use acsd_scheduler::{Load, Request};
use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const ANSWER_WITHIN: Duration = Duration::from_millis(500);
/// How often loads are exchanged while devices wait, and otherwise.
const BUSY_POLL: Duration = Duration::from_millis(100);
const IDLE_POLL: Duration = Duration::from_secs(1);

/// Sent by position, so new variants go last.
#[derive(Serialize, Deserialize)]
enum Question {
    /// Yields a [`Status`] about these devices.
    Status(Vec<DeviceNumber>),
    /// Yields whether the node holds the binding, and has sent the request.
    SendUdp(Order),
}

#[derive(Serialize, Deserialize)]
struct Status {
    load: Load,
    serves_stun: bool,
    in_session: Vec<DeviceNumber>,
}

/// The other nodes that own partitions.
#[derive(Default)]
pub(crate) struct Peers {
    /// As last heard, if ever.
    loads: Mutex<BTreeMap<u64, Option<Load>>>,
    is_busy: AtomicBool,
    any_serves_stun: AtomicBool,
}

impl Peers {
    pub(crate) fn loads(&self) -> Vec<Load> {
        self.loads.lock().values().flatten().copied().collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.loads.lock().is_empty()
    }

    fn set_nodes(&self, nodes: &BTreeSet<u64>) {
        let mut loads = self.loads.lock();
        *loads = nodes.iter().map(|id| (*id, loads.get(id).copied().flatten())).collect();
    }

    pub(crate) fn set_busy(&self, is_busy: bool) {
        self.is_busy.store(is_busy, Relaxed);
    }

    pub(crate) fn any_serves_stun(&self) -> bool {
        self.any_serves_stun.load(Relaxed)
    }

    fn ids(&self) -> Vec<u64> {
        self.loads.lock().keys().copied().collect()
    }
}

impl Shared {
    /// Follows a change of the partition map.
    pub(crate) fn meet_peers(&self, map: &Partitions) {
        let owners = (0..PARTITIONS).filter_map(|partition| Some(map.owner(partition)?.id));
        self.peers.set_nodes(&owners.filter(|id| *id != self.node.id()).collect());
    }

    /// Keeps the others' loads fresh, and tells gossip of this node's.
    pub(crate) async fn watch_peers(&self) {
        loop {
            self.node.report_load(self.load().map_or(0, |load| load.open as u32));
            let answers = self.ask::<Status>(&Question::Status(Vec::new())).await;
            self.peers.any_serves_stun.store(answers.iter().any(|(_, status)| status.serves_stun), Relaxed);
            for (id, status) in answers {
                self.peers.loads.lock().entry(id).and_modify(|load| *load = Some(status.load));
            }
            let asked_at = Instant::now();
            sleep(BUSY_POLL).await;
            while !self.peers.is_busy.load(Relaxed) && asked_at.elapsed() < IDLE_POLL {
                sleep(BUSY_POLL).await;
            }
        }
    }

    /// Each request, and whether its device has a session on another node.
    pub(crate) async fn find_sessions_elsewhere(&self, requests: Vec<Request>) -> Vec<(Request, bool)> {
        let question = Question::Status(requests.iter().map(|request| request.device).collect());
        let answers = self.ask::<Status>(&question).await;
        let busy: BTreeSet<_> = answers.into_iter().flat_map(|(_, status)| status.in_session).collect();
        requests.into_iter().map(|request| (request, busy.contains(&request.device))).collect()
    }

    /// Whether another node has sent the request.
    pub(crate) async fn send_udp_elsewhere(&self, order: Order) -> bool {
        self.ask(&Question::SendUdp(order)).await.into_iter().any(|(_, is_sent)| is_sent)
    }

    /// An empty answer is no answer.
    pub(crate) async fn answer_peer(&self, request: &[u8]) -> Bytes {
        let (Ok(question), Some(load)) = (postcard::from_bytes(request), self.load()) else { return Bytes::new() };
        match question {
            Question::Status(mut devices) => {
                devices.retain(|device| self.is_in_session(*device));
                encode(Vec::new(), &Status { load, serves_stun: self.stun.is_some(), in_session: devices })
            }
            // A node that has not formed has no key to the logins.
            Question::SendUdp(order) => encode(Vec::new(), &(self.node.is_ready() && self.carry_out(&order).await)),
        }
    }

    async fn ask<A: DeserializeOwned>(&self, question: &Question) -> Vec<(u64, A)> {
        let request = &encode(vec![CALL_PREFIX], question);
        let asked = self.peers.ids().into_iter().map(|id| async move {
            let answer = timeout(ANSWER_WITHIN, self.node.call(id, request.clone())).await.ok()?.ok()?;
            Some((id, postcard::from_bytes(&answer).ok()?))
        });
        join_all(asked).await.into_iter().flatten().collect()
    }
}

fn encode(prefix: Vec<u8>, message: &impl Serialize) -> Bytes {
    postcard::to_extend(message, prefix).expect("a message of plain data can be written to memory").into()
}
