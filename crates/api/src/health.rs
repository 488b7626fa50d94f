//! Liveness and readiness, for probes of either kind: gRPC's and plain HTTP.

use crate::backend::Backend;
use acsd_proto::v1::{device_service_server, event_service_server, task_service_server};
use axum::http::StatusCode;
use axum::{Router, routing::get};
use std::time::Duration;
use tonic_health::{ServingStatus, server::HealthReporter};

const POLL: Duration = Duration::from_millis(200);

pub(crate) fn add_routes(router: Router, backend: Backend) -> Router {
    let readiness = async move || {
        if backend.node.is_ready() {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "this node is not in touch with a majority of its cluster\n")
        }
    };
    router.route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness))
}

/// Keeps gRPC's health service in step with the node's readiness, for as long as it is polled.
pub(crate) async fn report(reporter: HealthReporter, backend: &Backend) {
    let services = [
        "",
        device_service_server::SERVICE_NAME,
        task_service_server::SERVICE_NAME,
        event_service_server::SERVICE_NAME,
    ];
    let mut reported = None;
    loop {
        let status = if backend.node.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if reported.replace(status) != Some(status) {
            for service in services {
                reporter.set_service_status(service, status).await;
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
