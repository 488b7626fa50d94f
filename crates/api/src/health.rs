//! Liveness and readiness, for probes of either kind: gRPC's and plain HTTP.

use crate::backend::Backend;
use crate::error::Error;
use acsd_proto::v1::{cluster_service_server, device_service_server, event_service_server, task_service_server};
use axum::http::StatusCode;
use axum::{Router, routing::get};
use futures_util::stream::{self, BoxStream, StreamExt};
use std::time::Duration;
use tonic::{Request, Response, Status};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus, health_server::Health,
};

const POLL: Duration = Duration::from_millis(200);

pub(crate) fn add_routes(router: Router, backend: Backend) -> Router {
    let readiness = async move || {
        if backend.node.is_ready() {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "this node is not in touch with a majority of its cluster\n")
        }
    };
    // tonic's own fallback says 200, which a probe with a wrong path would believe. To gRPC, 404 is UNIMPLEMENTED.
    let unknown = async || (StatusCode::NOT_FOUND, "this port serves gRPC, /healthz and /readyz\n");
    router.route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness)).fallback(unknown)
}

impl Backend {
    /// The health of `service`; the empty name is the whole node.
    fn health(&self, service: &str) -> ServingStatus {
        match service {
            cluster_service_server::SERVICE_NAME => ServingStatus::Serving,
            ""
            | device_service_server::SERVICE_NAME
            | task_service_server::SERVICE_NAME
            | event_service_server::SERVICE_NAME => {
                if self.node.is_ready() {
                    ServingStatus::Serving
                } else {
                    ServingStatus::NotServing
                }
            }
            _ => ServingStatus::ServiceUnknown,
        }
    }
}

#[tonic::async_trait]
impl Health for Backend {
    async fn check(&self, request: Request<HealthCheckRequest>) -> Result<Response<HealthCheckResponse>, Status> {
        match self.health(&request.get_ref().service) {
            ServingStatus::ServiceUnknown => Err(Error::NoService.into()),
            status => Ok(Response::new(HealthCheckResponse { status: status.into() })),
        }
    }

    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn watch(&self, request: Request<HealthCheckRequest>) -> Result<Response<Self::WatchStream>, Status> {
        let start = (self.clone(), request.into_inner().service, None);
        let changes = stream::unfold(start, |(backend, service, sent)| async move {
            while Some(backend.health(&service)) == sent {
                tokio::time::sleep(POLL).await;
            }
            let status = backend.health(&service);
            Some((Ok(HealthCheckResponse { status: status.into() }), (backend, service, Some(status))))
        });
        Ok(Response::new(changes.take_until(self.stopping.clone().cancelled_owned()).boxed()))
    }
}
