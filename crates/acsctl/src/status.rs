//! `acsctl status`

use crate::client::{Call, Client, Connection};
use crate::failure::{Failure, Result};
use crate::output::{Output, Row, Table, or_dash, properties};
use crate::terminal;
use acsd_proto::v1::cluster_service_client::ClusterServiceClient;
use acsd_proto::v1::{ClusterStatus, GetClusterStatusRequest, Node};

pub(crate) fn service(node: Connection) -> ClusterServiceClient<Connection> {
    ClusterServiceClient::new(node)
}

pub(crate) async fn fetch(client: &mut Client) -> Result<ClusterStatus> {
    let ask = async |node| service(node).get_cluster_status(GetClusterStatusRequest {}).await;
    let mut status = client.call(Call::Read, ask).await?;
    // A node that is cut off knows of no leader, though the others may have one.
    for _ in 1..client.endpoint_count() {
        if status.leader.is_empty() {
            client.move_on();
            status = client.call(Call::Read, ask).await.unwrap_or(status);
        }
    }
    Ok(status)
}

pub(crate) async fn run(client: &mut Client, output: &mut Output) -> Result {
    let status = fetch(client).await?;
    output.show(&status, |status| {
        let summary = properties([
            ("leader", if status.leader.is_empty() { "none".into() } else { status.leader.clone() }),
            ("term", status.term.to_string()),
            ("survives failures", status.survives_failures.to_string()),
            ("devices", status.devices.to_string()),
            ("cluster", status.cluster_id.clone()),
            ("format", status.format.to_string()),
            ("answered by", status.answered_by.clone()),
        ]);
        format!("{summary}\n{}", Table::default().rows(&status.nodes, true))
    })?;
    judge(&status)
}

/// Passes on the warnings, and fails without a leader.
pub(crate) fn judge(status: &ClusterStatus) -> Result {
    terminal::warn(&status.warnings);
    if status.leader.is_empty() {
        return Err(Failure::Unavailable("the cluster has no leader; a majority of its voters must be running".into()));
    }
    Ok(())
}

pub(crate) fn state(node: &Node) -> String {
    let (drained, leaving) = (if node.drained { ",drained" } else { "" }, if node.leaving { ",leaving" } else { "" });
    format!("{}{drained}{leaving}", node.liveness().as_str_name().to_lowercase())
}

impl Row for Node {
    const KEY: &str = "nodes";
    const HEADINGS: &[&str] = &["NAME", "ROLE", "STATE", "PARTITIONS", "SESSIONS", "LAG", "VERSION", "PEER ADDRESS"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.role().as_str_name().to_lowercase(),
            state(self),
            self.partitions.to_string(),
            self.sessions.to_string(),
            self.lag.map_or("-".into(), |lag| lag.to_string()),
            or_dash(&self.version),
            or_dash(&self.peer_address),
        ]
    }
}
