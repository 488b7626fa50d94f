//! Binding Requests and their responses (RFC 3489 §11).

use std::net::{IpAddr, SocketAddr};

const HEADER_BYTES: usize = 20;
const BINDING_MARK: &[u8] = b"dslforum.org/TR-111 ";

/// One STUN message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// What it is.
    pub kind: Kind,
    /// A response has the id of its request.
    pub id: [u8; 16],
    /// In order.
    pub attributes: Vec<Attribute>,
}

/// The type of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Binding Request.
    Request = 0x0001,
    /// Binding Response.
    Response = 0x0101,
    /// Binding Error Response.
    Error = 0x0111,
}

/// One attribute of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// Where the request came from.
    MappedAddress(SocketAddr),
    /// Where to send the response. Devices use it to find how long their NAT keeps a binding.
    ResponseAddress(SocketAddr),
    /// Flags that ask for the response to come from another address or port.
    ChangeRequest(u32),
    /// Where the response was sent from.
    SourceAddress(SocketAddr),
    /// Where it would have come from after a change request.
    ChangedAddress(SocketAddr),
    /// `STUNUsername`, without its padding.
    Username(String),
    /// A code as in HTTP, and its reason.
    ErrorCode(u16, String),
    /// The attributes that the server cannot honour. An odd list has its last repeated.
    UnknownAttributes(Vec<u16>),
    /// Who asked for a response that was sent to a response address.
    ReflectedFrom(SocketAddr),
    /// The request comes from the port on which the device listens for connection requests.
    ConnectionRequestBinding,
    /// The device's binding is new.
    BindingChange,
    /// Any other, by its type. Its value is not kept.
    Other(u16),
}

impl Message {
    /// `None` if the datagram is anything else, or is cut short.
    pub fn decode(datagram: &[u8]) -> Option<Self> {
        let (header, rest) = datagram.split_first_chunk::<HEADER_BYTES>()?;
        let kind =
            [Kind::Request, Kind::Response, Kind::Error].into_iter().find(|kind| *kind as u16 == word(header))?;
        let (mut rest, mut attributes) = (rest.get(..word(&header[2..]).into())?, Vec::new());
        while !rest.is_empty() {
            let (head, tail) = rest.split_first_chunk::<4>()?;
            let length = usize::from(word(&head[2..]));
            attributes.push(Attribute::decode(word(head), tail.get(..length)?)?);
            rest = tail.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
        Some(Self { kind, id: header[4..].try_into().ok()?, attributes })
    }

    /// The datagram.
    pub fn encode(&self) -> Vec<u8> {
        let mut body = Vec::new();
        for (code, mut value) in self.attributes.iter().map(Attribute::encode) {
            // Only texts are ever short of a multiple of four, and the padding counts as part of them.
            value.resize(value.len().next_multiple_of(4), b' ');
            body.extend([code, value.len() as u16].into_iter().flat_map(u16::to_be_bytes).chain(value));
        }
        [&(self.kind as u16).to_be_bytes()[..], &(body.len() as u16).to_be_bytes(), &self.id, &body].concat()
    }
}

impl Attribute {
    /// The type of [`Self::ChangeRequest`].
    pub const CHANGE_REQUEST: u16 = 0x0003;

    fn decode(code: u16, value: &[u8]) -> Option<Self> {
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end_matches([' ', '\0']).to_owned();
        Some(match code {
            0x0001 => Self::MappedAddress(decode_address(value)?),
            0x0002 => Self::ResponseAddress(decode_address(value)?),
            Self::CHANGE_REQUEST => Self::ChangeRequest(u32::from_be_bytes(value.try_into().ok()?)),
            0x0004 => Self::SourceAddress(decode_address(value)?),
            0x0005 => Self::ChangedAddress(decode_address(value)?),
            0x0006 => Self::Username(text(value)),
            0x0009 => {
                let (&[_, _, class, number], reason) = value.split_first_chunk()?;
                Self::ErrorCode(u16::from(class & 7) * 100 + u16::from(number), text(reason))
            }
            0x000A => Self::UnknownAttributes(value.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect()),
            0x000B => Self::ReflectedFrom(decode_address(value)?),
            0xC001 if value.trim_ascii_end() == BINDING_MARK.trim_ascii_end() => Self::ConnectionRequestBinding,
            0xC002 => Self::BindingChange,
            _ => Self::Other(code),
        })
    }

    fn encode(&self) -> (u16, Vec<u8>) {
        match self {
            Self::MappedAddress(address) => (0x0001, encode_address(*address)),
            Self::ResponseAddress(address) => (0x0002, encode_address(*address)),
            Self::ChangeRequest(flags) => (Self::CHANGE_REQUEST, flags.to_be_bytes().into()),
            Self::SourceAddress(address) => (0x0004, encode_address(*address)),
            Self::ChangedAddress(address) => (0x0005, encode_address(*address)),
            Self::Username(name) => (0x0006, name.as_bytes().into()),
            Self::ErrorCode(code, reason) => {
                (0x0009, [&[0, 0, (code / 100) as u8, (code % 100) as u8], reason.as_bytes()].concat())
            }
            Self::UnknownAttributes(codes) => {
                let repeat = codes.last().filter(|_| codes.len() % 2 == 1);
                (0x000A, codes.iter().chain(repeat).flat_map(|code| code.to_be_bytes()).collect())
            }
            Self::ReflectedFrom(address) => (0x000B, encode_address(*address)),
            Self::ConnectionRequestBinding => (0xC001, BINDING_MARK.into()),
            Self::BindingChange => (0xC002, Vec::new()),
            Self::Other(code) => (*code, Vec::new()),
        }
    }
}

fn word(bytes: &[u8]) -> u16 {
    u16::from_be_bytes([bytes[0], bytes[1]])
}

fn decode_address(value: &[u8]) -> Option<SocketAddr> {
    let (head, ip) = value.split_first_chunk::<4>()?;
    let ip = match head[1] {
        1 => IpAddr::from(<[u8; 4]>::try_from(ip).ok()?),
        2 => IpAddr::from(<[u8; 16]>::try_from(ip).ok()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip, word(&head[2..])))
}

fn encode_address(address: SocketAddr) -> Vec<u8> {
    let port = address.port().to_be_bytes();
    match address.ip() {
        IpAddr::V4(ip) => [&[0, 1][..], &port, &ip.octets()].concat(),
        IpAddr::V6(ip) => [&[0, 2][..], &port, &ip.octets()].concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::{Attribute::*, *};
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    #[test]
    fn the_bytes_are_those_of_the_standard() {
        let bytes = b"\x00\x01\x00\x280123456789abcdef\x00\x06\x00\x08cpe-1   \xc0\x01\x00\x14dslforum.org/TR-111 \xc0\x02\x00\x00";
        let attributes = vec![Username("cpe-1".into()), ConnectionRequestBinding, BindingChange];
        let request = Message { kind: Kind::Request, id: *b"0123456789abcdef", attributes };
        assert_eq!((Message::decode(bytes).as_ref(), &request.encode()[..]), (Some(&request), &bytes[..]));

        let attributes = vec![MappedAddress(([192, 0, 2, 1], 0x1234).into())];
        let response = Message { kind: Kind::Response, attributes, ..request }.encode();
        assert_eq!(response, b"\x01\x01\x00\x0c0123456789abcdef\x00\x01\x00\x08\x00\x01\x12\x34\xc0\x00\x02\x01");
    }

    #[test]
    fn every_attribute_survives_and_no_damage_panics() {
        let (v4, v6) = ("192.0.2.1:1".parse().unwrap(), "[2001:db8::1]:2".parse().unwrap());
        let mut attributes = vec![MappedAddress(v6), ResponseAddress(v4), SourceAddress(v4), ChangedAddress(v6)];
        attributes.extend([ChangeRequest(6), ErrorCode(420, "No".into()), UnknownAttributes(vec![3, 7])]);
        attributes.extend([ReflectedFrom(v4), Other(0x8022)]);
        let message = Message { kind: Kind::Error, id: [9; 16], attributes };
        let bytes = message.encode();
        assert_eq!(Message::decode(&bytes), Some(message));
        assert!((0..bytes.len()).all(|length| Message::decode(&bytes[..length]).is_none()));

        let mut random = SmallRng::seed_from_u64(1);
        for _ in 0..20_000 {
            let mut damaged = bytes.clone();
            for _ in 0..3 {
                damaged[random.random_range(0..bytes.len())] = random.random_range(0..24);
            }
            if let Some(message) = Message::decode(&damaged) {
                assert_eq!(Message::decode(&message.encode()).map(|again| again.id), Some(message.id));
            }
        }
    }
}
