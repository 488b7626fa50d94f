//! What a node is told at start.

use crate::{Keyring, StartError};
use acsd_machine::Time;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

/// The cluster versions that this program understands. Raise the end with each new command or behaviour of `apply`, and
/// propose it only once [`Node::cluster_version`](crate::Node::cluster_version) has reached that number.
pub const FORMATS: RangeInclusive<u32> = 1..=1;

/// The highest weight of a node.
pub const MAX_WEIGHT: u32 = 10_000;

const MAX_NAME_BYTES: usize = 253;

/// A node's settings. Start from [`Config::new`].
#[derive(Clone, Debug)]
pub struct Config {
    /// Unique in the cluster. A node with an empty disk replaces the dead member of its name.
    pub name: String,
    /// Where to serve peers: TCP, and UDP for gossip.
    pub peer_listen: SocketAddr,
    /// Where peers reach this node, as `host:port`. By default the listening address or, if that is a wildcard, the
    /// address through which this node first talks to a peer.
    pub peer_advertise: Option<String>,
    /// Where devices reach this very node, for redirects.
    pub cwmp_url: Option<String>,
    /// Peers as `host:port`; a name may stand for several. With none, a fresh node founds a cluster of one.
    pub join: Vec<String>,
    /// How many of the first peers of `join` found the cluster, if there is none yet.
    pub bootstrap_expect: Option<usize>,
    /// Whether a cluster may have this key already. Then a fresh node listens for a moment before it founds one, as it
    /// always does with `join`, and joins any that calls: it may be that cluster's first node, with an empty disk.
    pub key_may_be_in_use: bool,
    /// This node's share of the partitions, relative to the others'. The default is 100.
    pub weight: u32,
    /// The cluster key.
    pub keyring: Keyring,
    /// What rarely needs changing.
    pub tuning: Tuning,
}

/// Timings and sizes. Use `..Tuning::default()`.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// A follower campaigns after one and a half to two times this without a leader. Failure detection scales with it.
    pub election_timeout: Duration,
    /// How long a proposal or barrier waits for a leader.
    pub patience: Duration,
    /// How long a node stays ready without reaching a leader that has a majority.
    pub leader_loss: Duration,
    /// How long a node must be dead before it loses its membership.
    pub removal_grace: Duration,
    /// The store's sizes, such as the snapshot floor.
    pub store: acsd_store::Options,
    /// The cluster versions that this node offers.
    pub formats: RangeInclusive<u32>,
    /// The wall clock.
    pub clock: fn() -> Time,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            election_timeout: Duration::from_millis(650),
            patience: Duration::from_secs(15),
            leader_loss: Duration::from_secs(10),
            removal_grace: Duration::from_secs(300),
            store: acsd_store::Options::default(),
            formats: FORMATS,
            clock: || SystemTime::now().into(),
        }
    }
}

impl Config {
    /// The settings of a lone node.
    pub fn new(name: impl Into<String>, peer_listen: SocketAddr, keyring: Keyring) -> Self {
        Self {
            name: name.into(),
            peer_listen,
            peer_advertise: None,
            cwmp_url: None,
            join: Vec::new(),
            bootstrap_expect: None,
            key_may_be_in_use: false,
            weight: 100,
            keyring,
            tuning: Tuning::default(),
        }
    }

    /// Refuses what no node could start with.
    pub fn check(&self) -> Result<(), StartError> {
        let wrong = |reason: String| Err(StartError::Config(reason));
        let name = &self.name;
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(|c: char| c.is_control() || c == ' ') {
            return wrong(format!("the node name {name:?} must be 1 to {MAX_NAME_BYTES} bytes without spaces"));
        }
        if self.weight > MAX_WEIGHT {
            return wrong(format!("the weight {} is above the limit of {MAX_WEIGHT}", self.weight));
        }
        for address in self.join.iter().chain(&self.peer_advertise) {
            if !is_host_and_port(address) {
                return wrong(format!("the peer address {address:?} must be HOST:PORT, such as acs-1.example:7567"));
            }
        }
        match self.bootstrap_expect {
            Some(0) => wrong("--bootstrap-expect must be at least 1".into()),
            Some(count @ 2..) if self.join.is_empty() => {
                wrong(format!("--bootstrap-expect {count} needs --join with the addresses of those {count} nodes"))
            }
            _ => Ok(()),
        }
    }
}

fn is_host_and_port(address: &str) -> bool {
    if let Ok(address) = address.parse::<SocketAddr>() {
        return address.port() != 0 && !address.ip().is_unspecified();
    }
    address.split_once(':').is_some_and(|(host, port)| {
        let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        is_name && port.parse::<u16>().is_ok_and(|port| port != 0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(change: impl FnOnce(&mut Config)) -> Option<String> {
        let mut config = Config::new("a", ([127, 0, 0, 1], 0).into(), Keyring::new(&[1; 32], None).unwrap());
        change(&mut config);
        config.check().err().map(|error| error.to_string())
    }

    #[test]
    fn peer_addresses_need_a_host_and_a_port() {
        for good in ["acs-0.acs.svc:7567", "10.0.0.1:1", "[fd00::1]:7567"] {
            assert_eq!(complaint(|config| config.join = vec![good.into()]), None);
        }
        for bad in ["acs-0", ":7567", "http://a:1", "a:0", "0.0.0.0:7567", "fd00::1", "a b:1"] {
            assert!(complaint(|config| config.join = vec![bad.into()]).unwrap().contains(bad));
        }
    }

    #[test]
    fn settings_that_cannot_work_are_refused_by_name() {
        assert!(complaint(|config| config.bootstrap_expect = Some(3)).unwrap().contains("--join"));
        assert!(complaint(|config| config.name = "a\nb".into()).unwrap().contains("name"));
        assert!(complaint(|config| config.weight = MAX_WEIGHT + 1).unwrap().contains("weight"));
    }
}
