//! Which addresses may be dialled. A device chooses its own URL, and must not be able to aim us at anyone else.

use crate::Settings;
use acsd_cluster::Node;
use acsd_state::State;
use ipnet::IpNet;
use std::net::{IpAddr, SocketAddr};

/// The rules, with the addresses that they depend on as they were at one time.
pub(crate) struct Policy {
    ranges: Vec<IpNet>,
    proxies: Vec<IpNet>,
    /// This machine's.
    own_addresses: Vec<IpAddr>,
    /// A listener is known by its port alone, since it is usually bound to every address.
    own_ports: Vec<u16>,
    members: Vec<IpAddr>,
}

/// Why an address is not dialled. It reads on from the address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Forbidden {
    #[error("is not an address that a device can have")]
    Special,
    #[error("is one of this node's own listeners")]
    OwnListener,
    #[error("is a cluster node's address")]
    Node,
    #[error("is not in --connection-request-ranges, and its proxy, {0}, did not say in X-Forwarded-For where it is")]
    Proxied(IpAddr),
    #[error("is neither the address that it calls from, {0}, nor in --connection-request-ranges")]
    Elsewhere(IpAddr),
}

impl Policy {
    pub(crate) fn survey(node: &Node<State>, settings: &Settings) -> Self {
        let interfaces = if_addrs::get_if_addrs().unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot list this machine's addresses");
            Vec::new()
        });
        let listeners = settings.own_listeners.iter().chain(&settings.stun_listen);
        let own_addresses = interfaces.iter().map(if_addrs::Interface::ip).chain(listeners.clone().map(SocketAddr::ip));
        let peer_port = node.peer_address().rsplit(':').next().and_then(|port| port.parse().ok());
        Self {
            ranges: settings.allowed_ranges.clone(),
            proxies: settings.proxies.clone(),
            own_addresses: own_addresses.map(|ip| ip.to_canonical()).collect(),
            own_ports: listeners.map(SocketAddr::port).chain(peer_port).collect(),
            members: node.peer_addresses().iter().map(IpAddr::to_canonical).collect(),
        }
    }

    /// Whether a device that called from `caller` may be dialled at `target`.
    pub(crate) fn check(&self, target: SocketAddr, caller: IpAddr) -> Result<(), Forbidden> {
        let (ip, caller) = (target.ip().to_canonical(), caller.to_canonical());
        let is_here = ip.is_loopback() || self.own_addresses.contains(&ip);
        let is_proxied = self.proxies.iter().any(|proxies| proxies.contains(&caller));
        let is_callers = ip == caller && !is_proxied;
        if target.port() == 0 || is_special(ip) {
            Err(Forbidden::Special)
        } else if is_here && self.own_ports.contains(&target.port()) {
            Err(Forbidden::OwnListener)
        } else if is_here && is_callers {
            // It runs on this machine, as a simulator does, and could have dialled there itself.
            Ok(())
        } else if is_here || self.members.contains(&ip) {
            Err(Forbidden::Node)
        } else if is_callers || self.ranges.iter().any(|range| range.contains(&ip)) {
            Ok(())
        } else if is_proxied {
            Err(Forbidden::Proxied(caller))
        } else {
            Err(Forbidden::Elsewhere(caller))
        }
    }
}

fn is_special(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.octets()[0] == 0 || ip.is_link_local() || ip.is_multicast() || ip.is_broadcast(),
        IpAddr::V6(ip) => ip.is_unspecified() || ip.is_unicast_link_local() || ip.is_multicast(),
    }
}

#[cfg(test)]
mod tests {
    use super::{Forbidden::*, *};

    fn check(ranges: &[&str], target: &str, caller: &str) -> Result<(), Forbidden> {
        let policy = Policy {
            ranges: ranges.iter().map(|range| range.parse().unwrap()).collect(),
            proxies: ["192.0.2.9/32", "127.0.0.9/32"].map(|range| range.parse().unwrap()).into(),
            own_addresses: vec!["192.0.2.1".parse().unwrap()],
            own_ports: vec![7547],
            members: vec!["192.0.2.2".parse().unwrap()],
        };
        policy.check(target.parse().unwrap(), caller.parse().unwrap())
    }

    #[test]
    fn a_device_is_dialled_where_it_calls_from_or_in_a_range() {
        assert_eq!(check(&[], "198.51.100.7:7547", "::ffff:198.51.100.7"), Ok(()));
        assert_eq!(check(&[], "[2001:db8::7]:80", "2001:db8::7"), Ok(()));
        assert_eq!(check(&[], "203.0.113.9:80", "198.51.100.7"), Err(Elsewhere([198, 51, 100, 7].into())));
        assert_eq!(check(&["203.0.113.0/24"], "203.0.113.9:80", "198.51.100.7"), Ok(()));
    }

    #[test]
    fn a_proxys_address_is_not_the_devices() {
        assert_eq!(check(&[], "127.0.0.9:80", "127.0.0.9"), Err(Node));
        assert_eq!(check(&[], "192.0.2.9:80", "192.0.2.9"), Err(Proxied([192, 0, 2, 9].into())));
        assert_eq!(check(&["203.0.113.0/24"], "203.0.113.9:80", "192.0.2.9"), Ok(()));
    }

    #[test]
    fn no_range_opens_the_cluster_or_special_addresses() {
        let check = |target| check(&["0.0.0.0/0", "::/0"], target, "198.51.100.7");
        for target in
            ["127.0.0.1:80", "127.9.9.9:80", "[::1]:80", "[::ffff:127.0.0.1]:80", "192.0.2.1:80", "192.0.2.2:80"]
        {
            assert_eq!(check(target), Err(Node), "{target}");
        }
        for target in ["0.0.0.0:80", "[::]:80", "169.254.7.7:80", "[fe80::1]:80", "224.0.0.1:80", "198.51.100.7:0"] {
            assert_eq!(check(target), Err(Special), "{target}");
        }
    }

    #[test]
    fn a_device_on_this_machine_is_dialled_at_its_own_address_but_not_at_a_listener() {
        for ip in ["127.0.1.5", "192.0.2.1"] {
            assert_eq!(check(&[], &format!("{ip}:9000"), ip), Ok(()));
            assert_eq!(check(&[], &format!("{ip}:7547"), ip), Err(OwnListener));
            assert_eq!(check(&[], "127.0.0.1:9000", ip), Err(Node));
        }
        assert_eq!(check(&[], "192.0.2.2:9000", "192.0.2.2"), Err(Node));
    }
}
