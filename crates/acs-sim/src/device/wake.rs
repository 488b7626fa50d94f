//! How a device answers a connection request (TR-069 §3.2.2).

use std::time::Duration;

use acsd_cwmp::event_code;
use md5::{Digest, Md5};

use super::Device;
use crate::Quirk;
use crate::quirk::argument;

pub(crate) struct WakeRequest<'a> {
    /// The request's target, as on its first line.
    pub(crate) target: &'a str,
    pub(crate) authorization: Option<&'a str>,
    /// Tells the TCP connection from all others.
    pub(crate) connection: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum WakeReply {
    Accepted,
    /// A 401 with this `WWW-Authenticate`.
    Challenge(String),
    Busy,
    /// The connection closes without a reply.
    Unreachable,
}

impl Device {
    /// A request that is accepted during a session leads to another session after it.
    pub(crate) fn connection_request(&mut self, request: &WakeRequest, now: Duration) -> WakeReply {
        if now < self.up_at() || self.config.has(Quirk::WakeUnreachable) {
            return WakeReply::Unreachable;
        }
        let is_odd = self.config.has(Quirk::WakeOddChallenge);
        let realm = if is_odd { "Home Gateway, zone=wan" } else { "acs-sim" };
        let connection = if self.config.has(Quirk::WakeSameConnection) { request.connection } else { 0 };
        let nonce = digest(&[&self.tree.number.to_string(), &connection.to_string()]) + if is_odd { " ==" } else { "" };
        let needs_login = !self.setting("ManagementServer.ConnectionRequestUsername").is_empty();
        if needs_login && self.is_authorized(request, realm, &nonce, !is_odd) != Some(true) {
            self.ledger.connection_requests_refused += u64::from(request.authorization.is_some());
            let options = if is_odd { "algorithm=\"MD5\"" } else { "qop=\"auth\", opaque=\"wake\", algorithm=MD5" };
            return WakeReply::Challenge(format!("Digest realm=\"{realm}\", nonce=\"{nonce}\", {options}"));
        }
        if argument!(self.config, WakeBusy).is_some_and(|&times| self.busy_replies < times) {
            self.busy_replies += 1;
            self.ledger.connection_requests_refused += 1;
            return WakeReply::Busy;
        }
        self.busy_replies = 0;
        self.wake();
        WakeReply::Accepted
    }

    pub(super) fn wake(&mut self) {
        self.ledger.connection_requests += 1;
        self.events.raise(event_code::CONNECTION_REQUEST, "");
        self.timers.woken = true;
    }

    /// Checks a Digest answer, which must have `qop` and `opaque` if and only if the challenge did. `None` if malformed.
    fn is_authorized(&self, request: &WakeRequest, realm: &str, nonce: &str, has_qop: bool) -> Option<bool> {
        // An answer has the same grammar as a challenge.
        let answer = http_auth::parse_challenges(request.authorization?).ok()?.pop()?;
        let field = |name: &str| {
            answer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        let username = self.setting("ManagementServer.ConnectionRequestUsername");
        let secret = digest(&[&username, realm, &self.setting("ManagementServer.ConnectionRequestPassword")]);
        let action = digest(&["GET", request.target]);
        let expected = match has_qop {
            true => digest(&[&secret, nonce, &field("nc")?, &field("cnonce")?, "auth", &action]),
            false => digest(&[&secret, nonce, &action]),
        };
        Some(
            answer.scheme.eq_ignore_ascii_case("Digest")
                && ["qop", "opaque"].iter().all(|name| field(name).is_some() == has_qop)
                && field("username")? == username
                && field("response")? == expected,
        )
    }
}

fn digest(parts: &[&str]) -> String {
    hex::encode(Md5::digest(parts.join(":")))
}
