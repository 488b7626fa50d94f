//! `ClusterService`

use super::Reply;
use crate::backend::Backend;
use crate::convert::count;
use crate::error::{Error, Result, excerpt};
use crate::scan;
use acsd_cluster::{Liveness, NodeStatus, Order, PARTITIONS, Role};
use acsd_machine::StorageError;
use acsd_model::MacSource;
use acsd_proto::v1::{self, cluster_service_server::ClusterService, device_location::Basis, node};
use acsd_state::Reader;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::io::AsyncReadExt;
use tonic::{Request, Response, Status};

const SNAPSHOT_PIECE_BYTES: usize = 256 << 10;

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
            cluster_id: if status.cluster_id == 0 { String::new() } else { format!("{:016x}", status.cluster_id) },
            format: count(status.cluster_version),
        }))
    }

    async fn drain_node(&self, request: Request<v1::DrainNodeRequest>) -> Reply<v1::Node> {
        let request = request.into_inner();
        Ok(Response::new(self.order(&request.node, Order::Drain, request.validate_only).await?))
    }

    async fn undrain_node(&self, request: Request<v1::UndrainNodeRequest>) -> Reply<v1::Node> {
        let request = request.into_inner();
        Ok(Response::new(self.order(&request.node, Order::Undrain, request.validate_only).await?))
    }

    async fn set_node_weight(&self, request: Request<v1::SetNodeWeightRequest>) -> Reply<v1::Node> {
        const MAX: u32 = acsd_cluster::MAX_WEIGHT;
        let request = request.into_inner();
        let weight = request.weight.filter(|weight| *weight <= MAX);
        let weight = weight.ok_or_else(|| Error::invalid("weight", format!("give a number from 0 to {MAX}")))?;
        Ok(Response::new(self.order(&request.node, Order::SetWeight(weight), request.validate_only).await?))
    }

    async fn remove_node(&self, request: Request<v1::RemoveNodeRequest>) -> Reply<v1::Node> {
        let request = request.into_inner();
        Ok(Response::new(self.order(&request.node, Order::Remove, request.validate_only).await?))
    }

    async fn transfer_leadership(&self, request: Request<v1::TransferLeadershipRequest>) -> Reply<v1::Node> {
        let request = request.into_inner();
        self.catch_up().await?;
        let to = Some(excerpt(&request.node)).filter(|name| !name.is_empty());
        let heir = self.node.transfer_leadership(to.as_deref(), request.validate_only).await;
        Ok(Response::new(node(heir.map_err(Error::from)?)))
    }

    async fn list_partitions(&self, request: Request<v1::ListPartitionsRequest>) -> Reply<v1::ListPartitionsResponse> {
        self.catch_up().await?;
        let only = match &*request.get_ref().node {
            "" => None,
            name => Some(self.node.find(&excerpt(name)).await.map_err(Error::from)?),
        };
        let mut devices = vec![0; PARTITIONS.into()];
        for partition in self.find(scan::parse("")?, 0, usize::MAX, |row| row.device.partition()).await? {
            devices[usize::from(partition)] += 1;
        }
        let map = self.node.partitions().borrow().clone();
        let wanted = (0..).zip(devices).filter(|(id, _)| only.is_none() || map.owner(*id).map(|it| it.id) == only);
        let partitions = wanted.map(|(id, devices)| {
            let node = map.owner(id).map(|owner| owner.name.clone()).unwrap_or_default();
            v1::Partition { id: id.into(), node, devices }
        });
        Ok(Response::new(v1::ListPartitionsResponse { partitions: partitions.collect() }))
    }

    async fn locate_device(&self, request: Request<v1::LocateDeviceRequest>) -> Reply<v1::DeviceLocation> {
        self.catch_up().await?;
        let device = self.device(&request.get_ref().device, |_, row| Ok(row.device.clone()))?;
        let owner = self.node.partitions().borrow().owner(device.partition()).cloned();
        let (node, cwmp_url) = owner.map(|owner| (owner.name, owner.cwmp_url.unwrap_or_default())).unwrap_or_default();
        let basis = match device.mac.map(|(_, source)| source) {
            None => Basis::DeviceId,
            Some(MacSource::SerialNumber) => Basis::SerialNumber,
            Some(MacSource::Device) => Basis::DeviceMac,
            Some(MacSource::Operator) => Basis::OperatorMac,
        };
        Ok(Response::new(v1::DeviceLocation {
            device: device.id.to_string(),
            partition: device.partition().into(),
            node,
            cwmp_url,
            mac: device.mac.map(|(mac, _)| mac.to_string()).unwrap_or_default(),
            basis: basis.into(),
        }))
    }

    async fn compare_replicas(&self, _: Request<v1::CompareReplicasRequest>) -> Reply<v1::CompareReplicasResponse> {
        self.catch_up().await?;
        let comparison = self.node.compare_digests().await.map_err(Error::from)?;
        let (equal, index) = (comparison.all_equal(), comparison.index);
        let replicas = comparison.replicas.into_iter().map(|replica| v1::Replica {
            node: replica.name,
            digest: replica.digest.as_ref().map(hex::encode).unwrap_or_default(),
            problem: replica.digest.err().unwrap_or_default(),
        });
        Ok(Response::new(v1::CompareReplicasResponse { equal, index, replicas: replicas.collect() }))
    }

    type SaveSnapshotStream = BoxStream<'static, std::result::Result<v1::SnapshotPiece, Status>>;

    async fn save_snapshot(&self, _: Request<v1::SaveSnapshotRequest>) -> Reply<Self::SaveSnapshotStream> {
        self.catch_up().await?;
        let snapshot = self.node.snapshot().await.map_err(Error::from)?;
        let total_bytes = snapshot.size();
        tracing::info!(bytes = total_bytes, "sending a backup");
        let pieces = stream::try_unfold(tokio::fs::File::from_std(snapshot.into_file()), move |mut file| async move {
            let mut data = Vec::with_capacity(SNAPSHOT_PIECE_BYTES);
            let read = file.read_buf(&mut data).await;
            read.map_err(|error| Error::from(StorageError(format!("cannot read the snapshot: {error}"))))?;
            Ok((!data.is_empty()).then_some((v1::SnapshotPiece { data, total_bytes }, file)))
        });
        Ok(Response::new(pieces.boxed()))
    }
}

impl Backend {
    async fn order(&self, name: &str, order: Order, dry_run: bool) -> Result<v1::Node> {
        if name.is_empty() {
            return Err(Error::invalid("node", "the node's name is missing"));
        }
        self.catch_up().await?;
        let member = Box::pin(self.node.order(&excerpt(name), order, dry_run)).await?;
        if !dry_run {
            tracing::info!(node = member.name, ?order, "carried out an operator's order");
        }
        Ok(node(member))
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
        id: status.id,
        weight: count(status.weight),
        drained: status.drained,
        leaving: status.leaving,
        newest_format: count(status.newest_format),
        key_fingerprints: status.keys,
    }
}
