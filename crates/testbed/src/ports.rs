//! Ports that stay a test's own, even while its node is down.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

const BLOCK: u16 = 16;
/// Below the ports that kernels give to outgoing connections, which could otherwise take those of a stopped node.
const BLOCKS: std::ops::Range<u16> = 10_000 / BLOCK..32_000 / BLOCK;

/// Fifteen consecutive free ports on loopback. Listening on the port before them keeps other tests away.
pub struct Ports {
    first: u16,
    _claim: TcpListener,
}

impl Ports {
    /// Finds a block that no other test has, in this process or another.
    pub fn claim() -> Self {
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
        let is_free = |port| listen(port).is_some() && UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        let attempt = |_| {
            let start = rand::random_range(BLOCKS) * BLOCK;
            let claim = listen(start)?;
            (start + 1..start + BLOCK).all(is_free).then_some(Self { first: start + 1, _claim: claim })
        };
        BLOCKS.into_iter().find_map(attempt).expect("some ports are free")
    }

    /// The address at `index`, from 0 to 14.
    pub fn address(&self, index: u16) -> SocketAddr {
        assert!(index < BLOCK - 1, "a block has no port {index}");
        (Ipv4Addr::LOCALHOST, self.first + index).into()
    }
}
