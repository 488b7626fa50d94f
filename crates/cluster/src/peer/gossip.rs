//! SWIM over UDP, by foca. Every packet is signed, names its cluster and recipient, and carries its sender's load and
//! clock. Packets go only to members, so a lone node sends nothing and has no timers.

use super::client::Peers;
use super::rumours::Rumours;
use super::wire::encode;
use crate::Config;
use acsd_machine::Time;
use acsd_store::NodeId;
use foca::{AccumulatingRuntime, Foca, NoCustomBroadcast, OwnedNotification, PeriodicParams, PostcardCodec, Timer};
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroUsize};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep_until};

const MAX_PACKET_BYTES: usize = 1400;
/// What is left for foca beside our own fields and the signature.
const MAX_SWIM_BYTES: NonZeroUsize = NonZeroUsize::new(1100).expect("not zero");
const FAN_OUT: NonZeroUsize = NonZeroUsize::new(3).expect("not zero");
const TRANSMISSIONS: NonZeroU8 = NonZeroU8::new(6).expect("not zero");

/// SWIM never revives the dead, so a node that restarts, or hears of its own death, takes a later generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Identity {
    node: NodeId,
    generation: (u64, u64),
}

impl foca::Identity for Identity {
    type Addr = NodeId;

    fn renew(&self) -> Option<Self> {
        Some(Self { generation: (self.generation.0, self.generation.1.saturating_add(1)), ..*self })
    }

    fn addr(&self) -> NodeId {
        self.node
    }

    fn win_addr_conflict(&self, other: &Self) -> bool {
        self.generation > other.generation
    }
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Packet<'a> {
    cluster: u64,
    sender: NodeId,
    recipient: NodeId,
    /// The sender's incarnation and a counter.
    serial: (u64, u64),
    sessions: u32,
    clock: Time,
    swim: &'a [u8],
}

impl<'a> Packet<'a> {
    fn sign(&self, key: &[u8; 32]) -> Vec<u8> {
        let body = encode(self);
        [blake3::keyed_hash(key, &body).as_slice(), &body].concat()
    }

    fn verify(bytes: &'a [u8], keys: &[[u8; 32]]) -> Option<Self> {
        let (signature, body) = bytes.split_first_chunk::<32>()?;
        // blake3 compares in constant time.
        keys.iter().find(|key| blake3::keyed_hash(key, body) == *signature)?;
        postcard::from_bytes(body).ok()
    }
}

pub(crate) struct Gossip {
    socket: UdpSocket,
    keys: Vec<[u8; 32]>,
    clock: fn() -> Time,
    peers: Arc<Peers>,
    rumours: Arc<Rumours>,
    foca: Foca<Identity, PostcardCodec, StdRng, NoCustomBroadcast>,
    effects: AccumulatingRuntime<Identity>,
    /// By due time and then order of scheduling.
    timers: BTreeMap<(Instant, u64), Timer<Identity>>,
    serial: (u64, u64),
    announce_every: Duration,
}

impl Gossip {
    pub(crate) fn new(
        socket: UdpSocket,
        incarnation: u64,
        config: &Config,
        peers: &Arc<Peers>,
        rumours: &Arc<Rumours>,
    ) -> Self {
        let unit = config.tuning.election_timeout;
        let swim = foca::Config {
            probe_period: unit * 2 / 3,
            probe_rtt: unit / 3,
            num_indirect_probes: FAN_OUT,
            max_transmissions: TRANSMISSIONS,
            suspect_to_down_after: unit * 2,
            max_packet_size: MAX_SWIM_BYTES,
            notify_down_members: true,
            periodic_gossip: Some(PeriodicParams { frequency: unit / 3, num_members: FAN_OUT }),
            ..foca::Config::simple()
        };
        let me = Identity { node: peers.id, generation: (incarnation, 0) };
        Self {
            socket,
            keys: config.keyring.derive("cluster: gossip"),
            clock: config.tuning.clock,
            peers: peers.clone(),
            rumours: rumours.clone(),
            foca: Foca::new(me, swim, rand::make_rng(), PostcardCodec),
            effects: AccumulatingRuntime::new(),
            timers: BTreeMap::new(),
            serial: (incarnation, 0),
            announce_every: unit,
        }
    }

    pub(crate) async fn run(mut self) {
        let mut members = self.peers.resolved.subscribe();
        let mut buffer = vec![0; MAX_PACKET_BYTES];
        let mut next_announcement = Instant::now();
        loop {
            let has_company = members.borrow().keys().any(|id| *id != self.peers.id);
            let next_timer = self.timers.first_key_value().map(|((due, _), _)| *due);
            let handled = tokio::select! {
                received = self.socket.recv(&mut buffer) => received.map_or(Ok(()), |size| self.receive(&buffer[..size])),
                () = sleep_until(next_timer.unwrap_or(next_announcement)), if next_timer.is_some() => {
                    self.timers.pop_first().map_or(Ok(()), |(_, timer)| self.foca.handle_timer(timer, &mut self.effects))
                }
                () = sleep_until(next_announcement), if has_company => {
                    next_announcement = Instant::now() + self.announce_every;
                    self.announce()
                }
                _ = members.changed() => self.announce(),
            };
            if let Err(error) = handled {
                tracing::debug!(%error, "gossip ignored an event");
            }
            self.carry_out_effects().await;
        }
    }

    fn receive(&mut self, bytes: &[u8]) -> Result<(), foca::Error> {
        let Some(packet) = Packet::verify(bytes, &self.keys) else { return Ok(()) };
        let offset = packet.clock.0.wrapping_sub((self.clock)().0).cast_signed();
        let is_for_me = Some(packet.cluster) == self.peers.cluster() && packet.recipient == self.peers.id;
        if is_for_me && self.rumours.hear(packet.sender, packet.serial, packet.sessions, offset) {
            self.foca.handle_data(packet.swim, &mut self.effects)?;
        }
        Ok(())
    }

    /// Calls on each member that is not known to be alive.
    fn announce(&mut self) -> Result<(), foca::Error> {
        let members: Vec<_> = self.peers.resolved.borrow().keys().copied().collect();
        for node in members.into_iter().filter(|node| *node != self.peers.id && !self.rumours.is_alive(*node)) {
            self.rumours.note_call(node);
            self.foca.announce(Identity { node, generation: (0, 0) }, &mut self.effects)?;
        }
        Ok(())
    }

    async fn carry_out_effects(&mut self) {
        while let Some(notification) = self.effects.to_notify() {
            match notification {
                OwnedNotification::MemberUp(member) => self.rumours.set_alive(member.node, true),
                OwnedNotification::MemberDown(member) => self.rumours.set_alive(member.node, false),
                _ => {}
            }
        }
        while let Some((after, timer)) = self.effects.to_schedule() {
            self.serial.1 += 1;
            self.timers.insert((Instant::now() + after, self.serial.1), timer);
        }
        while let Some((to, swim)) = self.effects.to_send() {
            self.send(to.node, &swim).await;
        }
    }

    async fn send(&mut self, recipient: NodeId, swim: &[u8]) -> Option<()> {
        let is_ipv4 = self.socket.local_addr().ok()?.is_ipv4();
        let addresses = self.peers.resolved.borrow().get(&recipient).cloned().filter(|_| !self.peers.is_cut(recipient));
        let address = addresses?.into_iter().min_by_key(|address| address.is_ipv4() != is_ipv4)?;
        self.serial.1 += 1;
        let packet = Packet {
            cluster: self.peers.cluster()?,
            sender: self.peers.id,
            recipient,
            serial: self.serial,
            sessions: self.rumours.own_sessions.load(Relaxed),
            clock: (self.clock)(),
            swim,
        };
        self.socket.send_to(&packet.sign(&self.keys[0]), address).await.ok().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packet_is_believed_only_unaltered_and_under_an_accepted_key() {
        let swim = [0xAB; MAX_SWIM_BYTES.get()];
        let most = u64::MAX;
        let packet = Packet {
            cluster: most,
            sender: most,
            recipient: most,
            serial: (most, most),
            sessions: u32::MAX,
            clock: Time(most),
            swim: &swim,
        };
        let mut signed = packet.sign(&[1; 32]);
        assert!(signed.len() <= MAX_PACKET_BYTES);
        assert_eq!(Packet::verify(&signed, &[[2; 32], [1; 32]]), Some(packet));
        assert_eq!(Packet::verify(&signed, &[[2; 32]]), None);
        assert_eq!(Packet::verify(&signed[..9], &[[1; 32]]), None);
        signed[200] ^= 1;
        assert_eq!(Packet::verify(&signed, &[[1; 32]]), None);
    }
}
