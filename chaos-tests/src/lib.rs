//! What the chaos tests and the failover benchmark share: a client, ways to wait for a cluster, and a load that keeps a
//! record of what was acknowledged.

mod api;
mod load;
mod observe;

pub use api::Api;
pub use load::{Load, PROVISIONING_CODE};
pub use observe::{assert_replicas_agree, await_status, leader, member, owners, settled};
