//! Fleets on real sockets, against a mock ACS.
#![allow(clippy::unwrap_used, reason = "tests")]

mod mock;
mod program;
mod sessions;
mod waking;

use std::time::Duration;

use acs_sim::{Calling, FleetConfig, Login};

/// One device that calls only when it is told to.
fn config(url: &str, quirks: &str) -> FleetConfig {
    let quirks = quirks.split_terminator(',').map(|quirk| quirk.parse().unwrap()).collect();
    FleetConfig { login: Login::new("cpe", "secret"), calling: Calling::Manual, quirks, ..FleetConfig::new(url) }
}

async fn until(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting).await.expect("the condition never came true");
}
