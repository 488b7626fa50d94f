//! What the wakers of a cluster ask each other. A device's session may be on any node.
//!
//! A node that does not answer in time is done without: at worst, a device gets a request that it did not need.

use crate::udp::Order;
use crate::{CALL_PREFIX, Shared};
use acsd_model::DeviceNumber;
use acsd_scheduler::{Load, Request};
use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::{Instant, timeout};

const ANSWER_WITHIN: Duration = Duration::from_millis(500);
/// A silent node's last load counts this long: it may be too busy to answer, but must not hold the others back for ever.
const BELIEVED_FOR: Duration = Duration::from_secs(5);

/// Sent by position, so new variants go last.
#[derive(Serialize, Deserialize)]
enum Question {
    /// Yields a [`Status`], and those of these devices that have a session there.
    Status(Vec<DeviceNumber>),
    /// Yields whether the node holds the binding, and has sent the request.
    SendUdp(Order),
}

#[derive(Serialize, Deserialize)]
struct Status {
    load: Load,
    serves_stun: bool,
}

/// What the other nodes last said, and when. Even one that owns no partition has sessions and bindings.
#[derive(Default)]
pub(crate) struct Peers(Mutex<BTreeMap<u64, (Instant, Status)>>);

impl Peers {
    pub(crate) fn loads(&self) -> Vec<Load> {
        self.0.lock().values().map(|(_, status)| status.load).collect()
    }

    pub(crate) fn any_serves_stun(&self) -> bool {
        self.0.lock().values().any(|(_, status)| status.serves_stun)
    }
}

impl Shared {
    /// Learns the others' loads, and returns those of `devices` that have a session on one of them.
    pub(crate) async fn poll_peers(&self, devices: Vec<DeviceNumber>) -> BTreeSet<DeviceNumber> {
        let answers = self.ask::<(Status, Vec<DeviceNumber>)>(&Question::Status(devices)).await;
        let (mut known, mut in_session, now) = (self.peers.0.lock(), BTreeSet::new(), Instant::now());
        for (id, (status, devices)) in answers {
            known.insert(id, (now, status));
            in_session.extend(devices);
        }
        known.retain(|_, (heard_at, _)| now - *heard_at < BELIEVED_FOR);
        in_session
    }

    /// Each request, and whether its device has a session on another node.
    pub(crate) async fn find_sessions_elsewhere(&self, requests: Vec<Request>) -> Vec<(Request, bool)> {
        let busy = self.poll_peers(requests.iter().map(|request| request.device).collect()).await;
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
                encode(Vec::new(), &(Status { load, serves_stun: self.stun.is_some() }, devices))
            }
            // A node that has not formed has no key to the logins.
            Question::SendUdp(order) => encode(Vec::new(), &(self.node.is_ready() && self.carry_out(&order).await)),
        }
    }

    async fn ask<A: DeserializeOwned>(&self, question: &Question) -> Vec<(u64, A)> {
        let request = &encode(vec![CALL_PREFIX], question);
        let asked = self.node.live_peers().into_iter().map(|id| async move {
            let answer = timeout(ANSWER_WITHIN, self.node.call(id, request.clone())).await.ok()?.ok()?;
            Some((id, postcard::from_bytes(&answer).ok()?))
        });
        join_all(asked).await.into_iter().flatten().collect()
    }
}

fn encode(mut prefix: Vec<u8>, message: &impl Serialize) -> Bytes {
    postcard::to_extend(message, &mut prefix).expect("a message of plain data can be written to memory");
    prefix.into()
}
