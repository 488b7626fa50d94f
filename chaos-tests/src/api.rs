//! The API of one node, for calls that are too frequent to start `acsctl` for.

use acsd_proto::v1::cluster_service_client::ClusterServiceClient;
use acsd_proto::v1::device_service_client::DeviceServiceClient;
use acsd_proto::v1::task_service_client::TaskServiceClient;
use acsd_proto::v1::{ClusterStatus, GetClusterStatusRequest};
use acsd_testbed::Node;
use std::path::PathBuf;
use std::time::Duration;
use tonic::service::{Interceptor, interceptor::InterceptedService};
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

/// Longer than a node waits for a leader before a read, so that only a paused node runs into it.
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

type Connection = InterceptedService<Channel, Token>;

/// It outlasts the node's restarts, and changes of its token.
#[derive(Clone)]
pub struct Api(Connection);

/// Reads the node's token for each call.
#[derive(Clone)]
pub struct Token(PathBuf);

impl Interceptor for Token {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let token = std::fs::read_to_string(&self.0).map_err(|_| Status::unavailable("the node has not started"))?;
        let bearer = format!("Bearer {}", token.trim()).parse().expect("a token is ASCII");
        request.metadata_mut().insert("authorization", bearer);
        Ok(request)
    }
}

impl Api {
    /// The node need not be running yet.
    pub fn of(node: &Node) -> Self {
        let endpoint = Endpoint::from_shared(format!("http://{}", node.api())).expect("an address makes a URL");
        let channel = endpoint.timeout(ANSWER_WITHIN).connect_lazy();
        Self(InterceptedService::new(channel, Token(node.data_dir().join("admin.token"))))
    }

    /// `DeviceService`.
    pub fn devices(&self) -> DeviceServiceClient<Connection> {
        DeviceServiceClient::new(self.0.clone())
    }

    /// `TaskService`.
    pub fn tasks(&self) -> TaskServiceClient<Connection> {
        TaskServiceClient::new(self.0.clone())
    }

    /// The cluster's status, if the node answers.
    pub async fn status(&self) -> Option<ClusterStatus> {
        let answer = ClusterServiceClient::new(self.0.clone()).get_cluster_status(GetClusterStatusRequest {}).await;
        answer.ok().map(tonic::Response::into_inner)
    }
}
