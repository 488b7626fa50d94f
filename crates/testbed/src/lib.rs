//! Runs the real `acsd` and `acsctl` for the end-to-end tests, which are the modules of `tests/e2e`.
//!
//! Everything here panics rather than return an error, and every wait ends after [`PATIENCE`]. A failing test prints
//! the end of each node's log. The programs are the ones beside the test binary: `cargo test --workspace` builds
//! them, and before `cargo test -p acsd-testbed` so does `cargo build -p acsd -p acsctl`.
//!
//! ```no_run
//! # async fn example() {
//! let mut node = acsd_testbed::Node::start("--session-timeout 10s").await;
//! let fleet = acsd_testbed::register(node.fleet_config()).await;
//! node.restart().await;
//! let task = node.acsctl().task(&fleet.device(0).id(), "--reboot").await;
//! assert_eq!(task["state"], "SUCCEEDED");
//! # }
//! ```

mod acsctl;
mod cluster;
mod device;
mod http;
mod node;
mod ports;
mod process;

pub use acsctl::{Acsctl, items};
pub use cluster::Cluster;
pub use device::RawDevice;
pub use http::{Connection, Reply};
pub use node::{Node, PASSWORD, USER};
pub use ports::Ports;
pub use process::{Outcome, Process, Signal, command, run, use_programs_in};

use acs_sim::{Fleet, FleetConfig};
use std::time::Duration;

/// How long any wait may take. It is generous because the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(25);

/// Waits for `future`, or panics that `what` did not happen.
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("waited {PATIENCE:?} for {what}"))
}

/// Asks `probe` until it has an answer.
pub async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let polling = async {
        loop {
            match probe().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(POLL).await,
            }
        }
    };
    within(what, polling).await
}

/// Waits until `holds` does.
pub async fn wait_until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    wait_for(what, async || holds().await.then_some(())).await;
}

/// Starts a fleet, and has each device hold its first session.
pub async fn register(config: FleetConfig) -> Fleet {
    let fleet = Fleet::start(config).await.expect("the fleet starts");
    let first = |device: acs_sim::DeviceHandle| async move { (device.inform(&[]).await, device.id()) };
    for (session, id) in fleet.devices().map(first).collect::<tokio::task::JoinSet<_>>().join_all().await {
        session.unwrap_or_else(|error| panic!("the first session of {id} failed: {error}"));
    }
    fleet
}

/// The words of a command line, with a shell's quoting.
fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap_or_else(|| panic!("a quote is not closed in: {line}"))
}
