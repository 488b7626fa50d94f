//! Host names: the device's, which are resolved before the policy is asked, and the aliases that the client is given.
//!
//! The client never sees a device's name, so it cannot resolve it to another address than the one that was allowed. It
//! pools connections by name, so an alias that is new for each request also keeps that request's connection its own.

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::sync::Semaphore;
use url::{Host, Url};

/// Each lookup blocks a thread, which storage needs too.
const MAX_LOOKUPS: usize = 32;

pub(super) struct Names {
    lookups: Arc<Semaphore>,
    aliases_made: AtomicU64,
}

impl Default for Names {
    fn default() -> Self {
        Self { lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)), aliases_made: AtomicU64::new(0) }
    }
}

impl Names {
    pub(super) async fn resolve(&self, url: &Url) -> Option<Vec<SocketAddr>> {
        if !matches!(url.host()?, Host::Domain(_)) {
            return url.socket_addrs(|| None).ok();
        }
        let (permit, url) = (self.lookups.clone().acquire_owned().await.ok()?, url.clone());
        let lookup = tokio::task::spawn_blocking(move || (url.socket_addrs(|| None), permit).0);
        // In a steady order, so that the same failure is told in the same words.
        let mut addresses = lookup.await.ok()?.ok()?;
        addresses.sort();
        Some(addresses)
    }

    /// A `host:port` that [`Aliases`] resolves to `address`.
    pub(super) fn alias(&self, address: SocketAddr) -> String {
        let ip = match address.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        format!("{:x}.{}.invalid:{}", ip.to_bits(), self.aliases_made.fetch_add(1, Relaxed), address.port())
    }
}

pub(super) struct Aliases;

impl Resolve for Aliases {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let bits = u128::from_str_radix(name.as_str().split('.').next().unwrap_or_default(), 16)?;
            let address = SocketAddr::new(Ipv6Addr::from_bits(bits).to_canonical(), 0);
            Ok(Box::new(std::iter::once(address)) as Addrs)
        })
    }
}
