//! Connection requests through NAT (TR-069 Annex G).
//!
//! A NAT lets in only what comes from the STUN server's own address and port, so a request is sent by whichever node
//! the device keeps its binding with. No node sends to an address that it has not lately heard from.

mod bindings;
mod server;

use crate::target::Target;
use crate::{Login, Shared};
use acsd_model::DeviceNumber;
use acsd_scheduler::Outcome;
use acsd_stun::UdpRequest;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub(crate) use server::Stun;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;
use tokio::time::sleep;

/// No reply says which login is right, so a request is sent for each of the likeliest.
const MAX_LOGINS: usize = 4;
/// Nor does one say that a datagram was lost, so each is sent again after these pauses.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(20), Duration::from_millis(60)];

/// A request for any node that holds the device's binding to send. Logins stay out of it: each node has them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Order {
    device: DeviceNumber,
    /// Every node that sends it uses these, so that the device sees copies of one request.
    time: u64,
    id: u32,
}

/// The times given to requests that are not yet past. A device drops a request whose time is not later than the last.
#[derive(Default)]
pub(crate) struct Stamps(Mutex<(u64, BTreeMap<DeviceNumber, u64>)>);

impl Stamps {
    fn next(&self, device: DeviceNumber, now: u64) -> u64 {
        let (pruned_at, stamps) = &mut *self.0.lock();
        if std::mem::replace(pruned_at, now) != now {
            stamps.retain(|_, stamp| *stamp >= now);
        }
        *stamps.entry(device).and_modify(|stamp| *stamp += 1).or_insert(now)
    }
}

impl Shared {
    /// Tries UDP on a device that HTTP failed to reach, and otherwise adds to `failure` why that was no use either.
    pub(crate) async fn wake_by_udp(&self, target: &Target, failure: Outcome) -> Outcome {
        let is_served = self.stun.is_some() || self.peers.any_serves_stun();
        if is_served {
            let time = self.stamps.next(target.number, self.node.now().seconds());
            let order = Order { device: target.number, time, id: rand::random::<u32>() >> 1 };
            let (here, elsewhere) = tokio::join!(self.carry_out(&order), self.send_udp_elsewhere(order.clone()));
            if here || elsewhere {
                return Outcome::Accepted;
            }
        }
        let why = match self.udp_address(target) {
            None => return failure,
            Some(_) if !is_served => "it has a UDPConnectionRequestAddress, but no node has --stun-listen set".into(),
            Some(Err(why)) => why,
            Some(Ok(address)) => format!("no node has had a STUN request from {address} lately"),
        };
        match failure {
            Outcome::Failed(cause) => Outcome::Failed(format!("{cause}; and {why}")),
            other => other,
        }
    }

    /// Whether this node holds a binding of the device, and has sent the request through it.
    pub(crate) async fn carry_out(&self, order: &Order) -> bool {
        let Some(stun) = &self.stun else { return false };
        let Ok(target) = self.target(order.device) else { return false };
        let is_allowed = |address: &SocketAddr| self.policy.read().check(*address, target.caller).is_ok();
        // Anyone at the device's IP address can use its name, so a named binding adds to the reported one.
        let named = stun.binding_named(order.device).filter(is_allowed);
        let reported = self.udp_address(&target).and_then(Result::ok).filter(|address| stun.holds(*address));
        let addresses: BTreeSet<_> = named.into_iter().chain(reported).collect();
        if addresses.is_empty() {
            return false;
        }
        let logins = self.logins_of(&target).unwrap_or_default();
        let mut datagrams = Vec::new();
        for Login { username, password } in logins.into_iter().take(MAX_LOGINS) {
            let nonce = format!("{:016x}", rand::random::<u64>());
            let request = UdpRequest { time: order.time, id: order.id, username, nonce };
            datagrams.extend(addresses.iter().map(|address| (*address, request.encode(*address, &password))));
        }
        let mut is_sent = false;
        for pause in PAUSES {
            sleep(pause).await;
            for (address, datagram) in &datagrams {
                is_sent |= stun.send(datagram, *address).await;
            }
        }
        is_sent
    }

    /// The address that the device has reported, if any, or why it may not be used.
    fn udp_address(&self, target: &Target) -> Option<Result<SocketAddr, String>> {
        if target.setting("STUNEnable").and_then(|text| acsd_model::parse_bool(&text)) == Some(false) {
            return None;
        }
        let Some(address) = parse_address(&target.setting("UDPConnectionRequestAddress")?) else {
            return Some(Err("its UDPConnectionRequestAddress is not an IP address and port".into()));
        };
        let verdict = self.policy.read().check(address, target.caller);
        Some(verdict.map(|()| address).map_err(|why| format!("its UDPConnectionRequestAddress, {address}, {why}")))
    }
}

/// The port is 80 unless it is given.
fn parse_address(text: &str) -> Option<SocketAddr> {
    text.parse().or_else(|_| format!("{text}:80").parse()).ok().map(server::canonical)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_to_a_device_is_later_than_the_last() {
        let stamps = Stamps::default();
        let times = [(1, 100), (1, 100), (2, 100), (1, 101), (1, 110)]
            .map(|(device, now)| stamps.next(DeviceNumber(device), now));
        assert_eq!(times, [100, 101, 100, 102, 110]);
    }

    #[test]
    fn an_address_has_port_80_by_default() {
        let parsed =
            ["192.0.2.1", "[2001:db8::1]", "192.0.2.1:7", "name:7"].map(|text| parse_address(text).map(|at| at.port()));
        assert_eq!(parsed, [Some(80), Some(80), Some(7), None]);
    }
}
