//! Listening sockets, and this host's names and addresses.

use anyhow::{Result, anyhow};
use socket2::{Domain, Socket, Type};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use tokio::net::TcpListener;

/// A whole area may call at once after a power cut. The kernel lowers this to its own limit.
const BACKLOG: i32 = 65_535;

/// Listens for `service`, which is `cwmp` or `api` as in the name of its flag.
pub(crate) fn listen(service: &str, address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let (listener, bound) = bind(address).map_err(|cause| {
        let remedy = match cause.kind() {
            ErrorKind::AddrInUse => "stop the program that has the port, or choose",
            _ => "choose",
        };
        anyhow!("cannot listen on {address}: {cause}; {remedy} another address with --{service}-listen")
    })?;
    log_listening(service, bound);
    Ok((listener, bound))
}

pub(crate) fn log_listening(service: &str, address: impl std::fmt::Display) {
    tracing::info!(service, %address, "listening");
}

fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    let listener = TcpListener::from_std(socket.into())?;
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}

/// The wildcard for IPv4 and, where the host has it, IPv6.
pub(crate) fn all_addresses(port: u16) -> SocketAddr {
    match UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)) {
        Ok(_) => (Ipv6Addr::UNSPECIFIED, port).into(),
        Err(_) => (Ipv4Addr::UNSPECIFIED, port).into(),
    }
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// The addresses of this host's interfaces, those that others can likeliest reach first.
pub(crate) fn host_addresses() -> Vec<IpAddr> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let mut addresses: Vec<_> = interfaces.iter().filter(|one| !one.is_link_local()).map(|one| one.ip()).collect();
    addresses.sort_by_key(|address| (address.is_loopback(), address.is_ipv6()));
    addresses
}

/// An address at which a listener can be dialled: its own or, if that is a wildcard, one of the host's.
pub(crate) fn dialable(listener: SocketAddr) -> SocketAddr {
    if !listener.ip().is_unspecified() {
        return listener;
    }
    let ip = host_addresses().into_iter().find(|ip| ip.is_ipv4() || listener.is_ipv6());
    SocketAddr::new(ip.unwrap_or(Ipv4Addr::LOCALHOST.into()), listener.port())
}
