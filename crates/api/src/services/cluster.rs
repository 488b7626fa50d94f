//! `ClusterService`

use super::Reply;
use crate::backend::Backend;
use crate::convert::count;
use acsd_cluster::{Liveness, NodeStatus, Role};
use acsd_proto::v1::{self, cluster_service_server::ClusterService, node};
use acsd_state::Reader;
use tonic::{Request, Response};

#[tonic::async_trait]
impl ClusterService for Backend {
    async fn get_cluster_status(&self, _: Request<v1::GetClusterStatusRequest>) -> Reply<v1::ClusterStatus> {
        let status = self.node.status().await;
        Ok(Response::new(v1::ClusterStatus {
            leader: status.leader.unwrap_or_default(),
            nodes: status.nodes.into_iter().map(node).collect(),
            answered_by: self.node.name().into(),
            term: status.term,
            devices: count(self.view(|view| view.device_count())),
            warnings: status.warnings,
            survives_failures: count(status.survives_failures),
        }))
    }
}

fn node(status: NodeStatus) -> v1::Node {
    let role = match status.role {
        Role::Leader => node::Role::Leader,
        Role::Voter => node::Role::Voter,
        Role::Learner => node::Role::Learner,
    };
    let liveness = match status.liveness {
        Liveness::Alive => node::Liveness::Alive,
        Liveness::Standby => node::Liveness::Standby,
        Liveness::Suspect => node::Liveness::Suspect,
        Liveness::Unreachable => node::Liveness::Unreachable,
        Liveness::Down => node::Liveness::Down,
    };
    v1::Node {
        name: status.name,
        partitions: count(status.partitions),
        role: role.into(),
        peer_address: status.address,
        lag: status.lag.map(count),
        liveness: liveness.into(),
        sessions: count(status.sessions),
        version: status.program_version,
    }
}
