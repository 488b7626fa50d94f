//! How a device keeps a NAT binding, and answers a UDP connection request (TR-069 Annex G).

use std::net::SocketAddr;
use std::time::Duration;

use acsd_stun::{Attribute, Kind, Message, UdpRequest};

use super::Device;

/// How soon a Binding Request that got no response is sent again.
const RESEND: Duration = Duration::from_secs(2);

/// What a device remembers between datagrams.
#[derive(Default)]
pub(crate) struct Binding {
    /// The id of the Binding Request that has no response yet.
    unanswered: Option<[u8; 16]>,
    has_changed: bool,
    /// The time and id of the last connection request that was accepted.
    accepted: Option<(u64, u32)>,
}

impl Device {
    /// Where the STUN server is, unless STUN is off. Host names are not resolved.
    fn stun_server(&self) -> Option<SocketAddr> {
        let ip = self.setting("ManagementServer.STUNServerAddress").parse().ok()?;
        let port = self.setting("ManagementServer.STUNServerPort").parse().ok()?;
        matches!(&*self.setting("ManagementServer.STUNEnable"), "1" | "true").then_some(SocketAddr::new(ip, port))
    }

    /// The next Binding Request, and where it goes.
    pub(crate) fn keep_alive(&self, binding: &mut Binding, id: [u8; 16]) -> Option<(Vec<u8>, SocketAddr)> {
        let server = self.stun_server()?;
        let username = Some(self.setting("ManagementServer.STUNUsername")).filter(|name| !name.is_empty());
        let mut attributes = Vec::from_iter(username.map(Attribute::Username));
        attributes.push(Attribute::ConnectionRequestBinding);
        attributes.extend(binding.has_changed.then_some(Attribute::BindingChange));
        binding.unanswered = Some(id);
        Some((Message { kind: Kind::Request, id, attributes }.encode(), server))
    }

    /// How long after a Binding Request the next is due.
    pub(crate) fn keep_alive_period(&self, binding: &Binding) -> Duration {
        let seconds = self.setting("ManagementServer.STUNMaximumKeepAlivePeriod").parse::<u32>().unwrap_or(30);
        let period = Duration::from_secs(seconds.max(1).into());
        if binding.unanswered.is_some() || binding.has_changed { period.min(RESEND) } else { period }
    }

    /// Takes a datagram that has come to the device's own address, `local`.
    pub(crate) fn receive_datagram(
        &mut self,
        binding: &mut Binding,
        datagram: &[u8],
        local: SocketAddr,
        now: Duration,
    ) {
        let Some(response) = Message::decode(datagram) else { return self.udp_request(binding, datagram, now) };
        let mapped = response.attributes.iter().find_map(|attribute| match attribute {
            Attribute::MappedAddress(mapped) => Some(*mapped),
            _ => None,
        });
        let Some(mapped) = mapped.filter(|_| binding.unanswered == Some(response.id)) else { return };
        binding.unanswered = None;
        binding.has_changed = self.setting("ManagementServer.UDPConnectionRequestAddress") != mapped.to_string();
        self.store_setting("ManagementServer.NATDetected", &(mapped != local).to_string());
        let path = format!("{}ManagementServer.UDPConnectionRequestAddress", self.tree.model.root());
        self.change_locally(&path, &mapped.to_string(), now).expect("a model with STUN has its parameters");
    }

    /// As over HTTP, a device with no user name asks for no login.
    fn udp_request(&mut self, binding: &mut Binding, datagram: &[u8], now: Duration) {
        let password = self.setting("ManagementServer.ConnectionRequestPassword");
        let Some((request, is_signed)) = UdpRequest::decode(datagram, &password) else { return };
        if now < self.up_at() || binding.accepted.is_some_and(|(time, id)| request.time <= time || request.id == id) {
            return;
        }
        let username = self.setting("ManagementServer.ConnectionRequestUsername");
        if username.is_empty() || (is_signed && request.username == username) {
            binding.accepted = Some((request.time, request.id));
            self.wake();
        } else {
            self.ledger.connection_requests_refused += 1;
        }
    }
}
