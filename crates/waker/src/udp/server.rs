//! The STUN server. It replies only to the IP address that asked, and notes each binding as it is renewed.

use super::bindings::{Recent, Throttle};
use crate::{Shared, StartError};
use acsd_model::DeviceNumber;
use acsd_stun::{Attribute, Kind, Message};
use parking_lot::Mutex;
use socket2::SockRef;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep};

/// A Binding Request with the longest user name is under 400 bytes.
const MAX_DATAGRAM: usize = 1024;
/// Room for a burst while the node is busy. The system may grant less.
const RECEIVE_BUFFER: usize = 4 << 20;
/// MESSAGE-INTEGRITY, which is passed over: STUN passwords are not known here.
const INTEGRITY: u16 = 0x0008;

pub(crate) struct Stun {
    socket: UdpSocket,
    pub(crate) address: SocketAddr,
    /// By a keyed hash of the address, which is a quarter of its size.
    heard: Mutex<Recent<u64, ()>>,
    hasher: RandomState,
    /// The bindings of devices whose `STUNUsername` is their id.
    named: Mutex<Recent<DeviceNumber, SocketAddr>>,
}

impl Stun {
    pub(crate) async fn bind(wanted: SocketAddr) -> Result<Self, StartError> {
        let failed = |error| StartError::Stun(wanted, error);
        let socket = UdpSocket::bind(wanted).await.map_err(failed)?;
        let _ = SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER);
        let (address, now) = (socket.local_addr().map_err(failed)?, Instant::now());
        Ok(Self {
            socket,
            address,
            heard: Recent::new(now).into(),
            hasher: RandomState::new(),
            named: Recent::new(now).into(),
        })
    }

    pub(super) fn holds(&self, address: SocketAddr) -> bool {
        self.heard.lock().get(Instant::now(), &self.hasher.hash_one(address)).is_some()
    }

    pub(super) fn binding_named(&self, device: DeviceNumber) -> Option<SocketAddr> {
        self.named.lock().get(Instant::now(), &device)
    }

    pub(super) async fn send(&self, datagram: &[u8], mut to: SocketAddr) -> bool {
        if let (IpAddr::V4(ip), true) = (to.ip(), self.address.is_ipv6()) {
            to.set_ip(ip.to_ipv6_mapped().into());
        }
        let sent = self.socket.send_to(datagram, to).await;
        sent.inspect_err(|error| tracing::debug!(%to, %error, "cannot send from the STUN socket")).is_ok()
    }
}

impl Shared {
    pub(crate) async fn serve_stun(&self) {
        let Some(stun) = &self.stun else { return };
        let (mut buffer, mut throttle) = (vec![0; MAX_DATAGRAM], Throttle::new(Instant::now()));
        loop {
            let (length, sender) = match stun.socket.recv_from(&mut buffer).await {
                Ok((length, sender)) => (length, canonical(sender)),
                Err(error) => {
                    tracing::debug!(%error, "cannot receive on the STUN socket");
                    sleep(Duration::from_millis(10)).await;
                    continue;
                }
            };
            let Some(request) = Message::decode(&buffer[..length]).filter(|message| message.kind == Kind::Request)
            else {
                continue;
            };
            if throttle.allows(Instant::now(), sender.ip()) {
                let (response, to) = respond(&request, sender, stun.address);
                // A request with a response address comes from a second port, on which nothing listens.
                if response.kind == Kind::Response && to == sender {
                    self.note_binding(stun, &request, sender);
                }
                stun.send(&response.encode(), to).await;
            }
        }
    }

    fn note_binding(&self, stun: &Stun, request: &Message, sender: SocketAddr) {
        stun.heard.lock().insert(Instant::now(), stun.hasher.hash_one(sender), ());
        let name = request.attributes.iter().find_map(|attribute| match attribute {
            Attribute::Username(name) => Some(name),
            _ => None,
        });
        if let Some(name) = name.filter(|_| request.attributes.contains(&Attribute::ConnectionRequestBinding))
            && let Some((device, caller)) =
                self.view(|view| view.find(name).map(|row| (row.number, row.activity.address)))
            && self.policy.read().check(sender, caller).is_ok()
        {
            stun.named.lock().insert(Instant::now(), device, sender);
        }
    }
}

/// An IPv4 client of an IPv6 socket is known by its IPv4 address.
pub(super) fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// The response to a Binding Request, and where it goes.
fn respond(request: &Message, sender: SocketAddr, server: SocketAddr) -> (Message, SocketAddr) {
    let refuse = |attributes| (Message { kind: Kind::Error, id: request.id, attributes }, sender);
    let unknown =
        |code| refuse(vec![Attribute::ErrorCode(420, "Unknown".into()), Attribute::UnknownAttributes(vec![code])]);
    let mut to = sender;
    for attribute in &request.attributes {
        match *attribute {
            Attribute::ResponseAddress(address) if address.ip().to_canonical() == sender.ip() => {
                to = canonical(address)
            }
            Attribute::ResponseAddress(_) => return refuse(vec![Attribute::ErrorCode(400, "Bad Request".into())]),
            // There is no second address to reply from, and Annex G needs none.
            Attribute::ChangeRequest(1..) => return unknown(Attribute::CHANGE_REQUEST),
            Attribute::Other(code @ ..0x8000) if code != INTEGRITY => return unknown(code),
            _ => {}
        }
    }
    // Clients of RFC 3489 read only addresses of their own family.
    let server = if sender.is_ipv4() && server.ip().is_unspecified() { ([0; 4], server.port()).into() } else { server };
    let mut attributes =
        vec![Attribute::MappedAddress(sender), Attribute::SourceAddress(server), Attribute::ChangedAddress(server)];
    attributes.extend((to != sender).then_some(Attribute::ReflectedFrom(sender)));
    (Message { kind: Kind::Response, id: request.id, attributes }, to)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(last: u8, port: u16) -> SocketAddr {
        ([192, 0, 2, last], port).into()
    }

    fn answer(attribute: Attribute) -> (Attribute, SocketAddr) {
        let request = Message { kind: Kind::Request, id: [3; 16], attributes: vec![attribute] };
        let (mut response, to) = respond(&request, at(7, 1000), at(1, 3478));
        assert_eq!(response.id, request.id);
        (response.attributes.remove(0), to)
    }

    #[test]
    fn a_response_goes_only_to_the_ip_address_that_asked() {
        assert_eq!(
            answer(Attribute::ResponseAddress(at(7, 2000))),
            (Attribute::MappedAddress(at(7, 1000)), at(7, 2000))
        );
        assert_eq!(
            answer(Attribute::ResponseAddress(at(8, 2000))),
            (Attribute::ErrorCode(400, "Bad Request".into()), at(7, 1000))
        );
    }

    #[test]
    fn only_what_must_be_understood_and_is_not_is_refused() {
        let is_refused = |attribute| matches!(answer(attribute).0, Attribute::ErrorCode(420, _));
        assert!([Attribute::ChangeRequest(4), Attribute::Other(0x0030)].into_iter().all(is_refused));
        assert!(
            ![Attribute::ChangeRequest(0), Attribute::Other(0x8022), Attribute::Other(INTEGRITY)]
                .into_iter()
                .any(is_refused)
        );
    }
}
