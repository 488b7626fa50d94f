//! The UDP connection request (TR-069 §G.2.2.3): an HTTP GET in one datagram, signed with the device's password.

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use std::net::SocketAddr;
use url::form_urlencoded;

/// What is signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UdpRequest {
    /// Seconds since 1970. A device drops a request unless this is later than in the last one that it accepted.
    pub time: u64,
    /// The same in every copy of one request, and different in the next.
    pub id: u32,
    /// `ConnectionRequestUsername`.
    pub username: String,
    /// A random text.
    pub nonce: String,
}

impl UdpRequest {
    /// The datagram for the device at `address`.
    pub fn encode(&self, address: SocketAddr, password: &str) -> Vec<u8> {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("ts", self.time.to_string()), ("id", self.id.to_string())])
            .extend_pairs([("un", &self.username), ("cn", &self.nonce)])
            .append_pair("sig", &hex::encode(self.signature(password).finalize().into_bytes()))
            .finish();
        format!("GET http://{address}?{query} HTTP/1.1\r\nHost: {address}\r\n\r\n").into_bytes()
    }

    /// The request in `datagram`, and whether it was signed with `password`.
    pub fn decode(datagram: &[u8], password: &str) -> Option<(Self, bool)> {
        let target = str::from_utf8(datagram.strip_prefix(b"GET ")?).ok()?.split(' ').next()?;
        let query = form_urlencoded::parse(target.split_once('?')?.1.as_bytes());
        let field = |name| query.into_iter().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        let (time, id) = (field("ts")?.parse().ok()?, field("id")?.parse().ok()?);
        let request = Self { time, id, username: field("un")?, nonce: field("cn")? };
        let is_signed = request.signature(password).verify_slice(&hex::decode(field("sig")?).ok()?).is_ok();
        Some((request, is_signed))
    }

    fn signature(&self, password: &str) -> Hmac<Sha1> {
        let Self { time, id, username, nonce } = self;
        let mac = Hmac::<Sha1>::new_from_slice(password.as_bytes()).expect("HMAC takes a key of any length");
        mac.chain_update(format!("{time}{id}{username}{nonce}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_signed_over_its_values_in_order() {
        let request =
            UdpRequest { time: 1120673700, id: 1234, username: "CPE57689".into(), nonce: "XTGRWIPC6D3IPXS3".into() };
        assert_eq!(
            str::from_utf8(&request.encode(([192, 0, 2, 1], 8080).into(), "secret")).unwrap(),
            "GET http://192.0.2.1:8080?ts=1120673700&id=1234&un=CPE57689&cn=XTGRWIPC6D3IPXS3\
             &sig=fda44088e52a347ce49d6312521d5621eeb40037 HTTP/1.1\r\nHost: 192.0.2.1:8080\r\n\r\n"
        );
    }

    #[test]
    fn any_user_name_survives_and_only_the_password_verifies() {
        let request = UdpRequest { time: 1, id: 2, username: "a b&c=\r\né".into(), nonce: "n".into() };
        let datagram = request.encode(([192, 0, 2, 1], 80).into(), "right");
        assert_eq!(UdpRequest::decode(&datagram, "right"), Some((request.clone(), true)));
        assert_eq!(UdpRequest::decode(&datagram, "wrong"), Some((request, false)));
    }
}
