//! What the STUN server remembers of its clients. Anyone can send it datagrams, so all of it is bounded.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::net::IpAddr;
use std::time::Duration;
use tokio::time::Instant;

/// A binding is known for at least this long, and at most twice. NATs forget sooner, so devices renew sooner.
const GENERATION: Duration = Duration::from_mins(15);
const MAX_IN_GENERATION: usize = 3_000_000;

/// Carrier-grade NAT puts thousands of devices behind one address, each with a request every half minute or so.
const REPLIES_A_SECOND: u8 = 250;
const COUNTERS: usize = 1 << 16;

/// A map that forgets what is not inserted again.
pub(super) struct Recent<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
    young_since: Instant,
}

impl<K: Hash + Eq, V: Copy> Recent<K, V> {
    pub(super) fn new(now: Instant) -> Self {
        Self { young: HashMap::new(), old: HashMap::new(), young_since: now }
    }

    pub(super) fn insert(&mut self, now: Instant, key: K, value: V) {
        self.age(now);
        self.young.insert(key, value);
    }

    pub(super) fn get(&mut self, now: Instant, key: &K) -> Option<V> {
        self.age(now);
        self.young.get(key).or_else(|| self.old.get(key)).copied()
    }

    fn age(&mut self, now: Instant) {
        let age = now - self.young_since;
        if age >= GENERATION * 2 {
            *self = Self::new(now);
        } else if age >= GENERATION || self.young.len() >= MAX_IN_GENERATION {
            self.old = std::mem::take(&mut self.young);
            self.young_since = now.min(self.young_since + GENERATION);
        }
    }
}

/// Limits the replies to each IP address, since the sender of a datagram may be forged.
pub(super) struct Throttle {
    replies: Vec<u8>,
    hasher: RandomState,
    since: Instant,
}

impl Throttle {
    pub(super) fn new(now: Instant) -> Self {
        Self { replies: vec![0; COUNTERS], hasher: RandomState::new(), since: now }
    }

    pub(super) fn allows(&mut self, now: Instant, ip: IpAddr) -> bool {
        if now - self.since >= Duration::from_secs(1) {
            *self = Self::new(now);
        }
        let replies = &mut self.replies[self.hasher.hash_one(ip) as usize % COUNTERS];
        *replies = replies.saturating_add(1);
        *replies <= REPLIES_A_SECOND
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binding_lasts_while_it_is_renewed() {
        let start = Instant::now();
        let mut recent = Recent::new(start);
        recent.insert(start, "dropped", ());
        for generation in 0..3 {
            assert_eq!(recent.get(start + GENERATION * generation, &"dropped").is_some(), generation < 2);
            recent.insert(start + GENERATION * generation, "renewed", ());
        }
        assert!(recent.get(start + GENERATION * 3, &"renewed").is_some());
        assert!(recent.get(start + GENERATION * 9, &"renewed").is_none());
    }

    #[test]
    fn one_address_gets_only_so_many_replies_a_second() {
        let (start, ip) = (Instant::now(), IpAddr::from([192, 0, 2, 1]));
        let mut throttle = Throttle::new(start);
        assert_eq!((0..1000).filter(|_| throttle.allows(start, ip)).count(), usize::from(REPLIES_A_SECOND));
        assert!(throttle.allows(start + Duration::from_secs(1), ip));
    }
}
