//! What is known of one TCP connection. It stands in for the cookie of a device that returns none.

use crate::auth::Denial;
use crate::body::Post;
use crate::ticket::Ticket;
use acsd_model::{DeviceId, Time};
use http::HeaderMap;
use http::header::{FORWARDED, HeaderName, VIA};
use ipnet::IpNet;
use parking_lot::Mutex;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// How long a connection without a session may take over a request, or stay idle. Proxies give up on theirs sooner.
pub(crate) const PATIENCE: Duration = Duration::from_secs(75);

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

pub(crate) struct Connection {
    pub(crate) peer: IpAddr,
    pub(crate) is_tls: bool,
    /// Whether the caller may still be sending a body that was refused.
    pub(crate) has_unread_body: AtomicBool,
    /// The latest 401, unless something else has followed it.
    pub(crate) challenged: Mutex<Option<Challenged>>,
    deadline: Mutex<Instant>,
    usage: Mutex<Usage>,
}

/// A post that was answered with 401.
pub(crate) struct Challenged {
    pub(crate) address: IpAddr,
    pub(crate) at: Time,
    pub(crate) denial: Denial,
    pub(crate) post: Post,
}

enum Usage {
    Fresh,
    /// One device has opened this session here. Its Inform came with this cookie, left over from an earlier one.
    Device {
        id: DeviceId,
        session: u64,
        stale: Option<Ticket>,
    },
    /// It carries several devices, so it says nothing of whose a post is.
    Shared,
}

impl Connection {
    pub(crate) fn new(peer: IpAddr, is_tls: bool, proxies: &[IpNet]) -> Self {
        Self {
            peer,
            is_tls,
            has_unread_body: AtomicBool::new(false),
            challenged: Mutex::new(None),
            deadline: Mutex::new(Instant::now() + PATIENCE),
            usage: Mutex::new(if is_among(peer, proxies) { Usage::Shared } else { Usage::Fresh }),
        }
    }

    /// The nearest hop that is not one of our proxies: anything further is the caller's own word.
    pub(crate) fn caller_address(&self, headers: &HeaderMap, proxies: &[IpNet]) -> IpAddr {
        let mut caller = self.peer;
        if is_among(caller, proxies) {
            let lines = headers.get_all(FORWARDED_FOR).iter().map(|line| line.to_str().unwrap_or_default());
            for hop in lines.flat_map(|line| line.split(',')).rev().map_while(parse_hop) {
                caller = hop;
                if !is_among(caller, proxies) {
                    break;
                }
            }
        }
        caller
    }

    pub(crate) fn note_session(&self, headers: &HeaderMap, id: DeviceId, session: u64, stale: Option<Ticket>) {
        let mut usage = self.usage.lock();
        let is_proxied = [FORWARDED_FOR, FORWARDED, VIA].iter().any(|name| headers.contains_key(name));
        let is_its_own = match &*usage {
            Usage::Fresh => true,
            Usage::Device { id: earlier, .. } => *earlier == id,
            Usage::Shared => false,
        };
        *usage = if is_its_own && !is_proxied { Usage::Device { id, session, stale } } else { Usage::Shared };
    }

    /// The session of a post that has no cookie, or only the one that its Inform had.
    pub(crate) fn session_without(&self, cookie: Option<Ticket>) -> Option<u64> {
        match *self.usage.lock() {
            Usage::Device { session, stale, .. } if cookie.is_none() || cookie == stale => Some(session),
            _ => None,
        }
    }

    pub(crate) fn note_unread_body(&self) {
        self.has_unread_body.store(true, Relaxed);
    }

    /// Keeps the connection for at least this long.
    pub(crate) fn allow(&self, span: Duration) {
        let mut deadline = self.deadline.lock();
        *deadline = (Instant::now() + span).max(*deadline);
    }

    pub(crate) async fn expired(&self) {
        loop {
            let deadline = *self.deadline.lock();
            sleep_until(deadline).await;
            if deadline == *self.deadline.lock() {
                return;
            }
        }
    }
}

fn is_among(address: IpAddr, ranges: &[IpNet]) -> bool {
    ranges.iter().any(|range| range.contains(&address))
}

fn parse_hop(hop: &str) -> Option<IpAddr> {
    let with_port = || hop.trim().parse().ok().as_ref().map(SocketAddr::ip);
    hop.trim().parse().ok().or_else(with_port).as_ref().map(IpAddr::to_canonical)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forwarded_for(hops: &str) -> HeaderMap {
        [(FORWARDED_FOR, hops.parse().unwrap())].into_iter().collect()
    }

    #[test]
    fn only_our_proxies_are_believed() {
        let proxies = ["10.0.0.0/8".parse().unwrap()];
        let caller = |peer: &str, hops| {
            let connection = Connection::new(peer.parse().unwrap(), false, &proxies);
            connection.caller_address(&forwarded_for(hops), &proxies).to_string()
        };
        assert_eq!(caller("192.0.2.1", "127.0.0.1"), "192.0.2.1");
        assert_eq!(caller("10.0.0.1", "127.0.0.1, 192.0.2.1:4000, 10.0.0.2"), "192.0.2.1");
        assert_eq!(caller("10.0.0.1", "127.0.0.1, unknown"), "10.0.0.1");
    }

    #[test]
    fn a_connection_stands_in_for_a_cookie_only_while_it_is_one_devices_own() {
        let (direct, ticket) = (HeaderMap::new(), |session| Some(Ticket { node: 1, session }));
        let device = |serial| DeviceId::new("00AA11", "", serial);
        let connection = Connection::new([192, 0, 2, 1].into(), false, &[]);
        connection.note_session(&direct, device("1"), 8, ticket(7));
        assert_eq!([None, ticket(7), ticket(6)].map(|one| connection.session_without(one)), [Some(8), Some(8), None]);
        connection.note_session(&direct, device("2"), 9, None);
        assert_eq!(connection.session_without(None), None);

        let connection = Connection::new([192, 0, 2, 1].into(), false, &[]);
        connection.note_session(&forwarded_for("192.0.2.9"), device("1"), 8, None);
        assert_eq!(connection.session_without(None), None);
    }
}
