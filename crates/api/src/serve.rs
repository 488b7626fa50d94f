//! The API's port.

use crate::auth::Tokens;
use crate::backend::Backend;
use crate::{Api, health};
use acsd_proto::v1::cluster_service_server::ClusterServiceServer;
use acsd_proto::v1::device_service_server::DeviceServiceServer;
use acsd_proto::v1::event_service_server::EventServiceServer;
use acsd_proto::v1::group_service_server::GroupServiceServer;
use acsd_proto::v1::task_service_server::TaskServiceServer;
use futures_util::{Stream, StreamExt, future, stream};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic_health::pb::health_server::HealthServer;

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(5);
const MAX_HANDSHAKES: usize = 1024;
/// How long the calls in progress may take once the node is stopping.
const DRAIN: Duration = Duration::from_secs(3);
const KEEPALIVE: Duration = Duration::from_secs(60);

/// The API could not be served.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// The API's descriptors are damaged.
    #[error("cannot describe the API: {0}")]
    Reflection(#[from] tonic_reflection::server::Error),
    /// The HTTP server failed.
    #[error("cannot serve the API: {0}")]
    Transport(#[from] tonic::transport::Error),
}

/// Serves gRPC, `/healthz` and `/readyz` on `listener` until `stop` fires and the calls in progress have ended.
pub async fn serve(api: Api, listener: TcpListener, stop: CancellationToken) -> Result<(), ServeError> {
    let backend = Backend::new(api.node, api.refused_logins, stop.clone());
    let routes = routes(&backend, Tokens::new(&api.tokens))?;
    let routes = Routes::from(health::add_routes(routes.into_axum_router(), backend.clone()));
    let server = Server::builder().accept_http1(true).http2_keepalive_interval(Some(KEEPALIVE)).add_routes(routes);

    let connections = accept(listener);
    let serving = Box::pin(async {
        match api.tls {
            None => server.serve_with_incoming_shutdown(connections.map(Accepted::Ok), stop.cancelled()).await,
            Some(tls) => {
                server.serve_with_incoming_shutdown(secure(connections, &tls).map(Accepted::Ok), stop.cancelled()).await
            }
        }
    });
    let overdue = async {
        stop.cancelled().await;
        sleep(DRAIN).await;
    };
    tokio::select! {
        served = serving => served?,
        () = overdue => tracing::debug!("stopped with API calls still open"),
    }
    Ok(())
}

type Accepted<T> = std::io::Result<T>;

fn routes(backend: &Backend, tokens: Tokens) -> Result<Routes, ServeError> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(acsd_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(Routes::new(ClusterServiceServer::with_interceptor(backend.clone(), tokens.clone()))
        .add_service(DeviceServiceServer::with_interceptor(backend.clone(), tokens.clone()))
        .add_service(TaskServiceServer::with_interceptor(backend.clone(), tokens.clone()))
        .add_service(GroupServiceServer::with_interceptor(backend.clone(), tokens.clone()))
        .add_service(EventServiceServer::with_interceptor(backend.clone(), tokens))
        .add_service(HealthServer::new(backend.clone()))
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?))
}

fn accept(listener: TcpListener) -> impl Stream<Item = TcpStream> {
    stream::unfold(listener, async |listener| {
        loop {
            match listener.accept().await {
                Ok((connection, _)) => {
                    let _ = connection.set_nodelay(true);
                    return Some((connection, listener));
                }
                Err(cause) => {
                    // Most likely no file descriptor is free, and trying again at once would only spin.
                    tracing::warn!(%cause, "cannot accept an API connection");
                    sleep(Duration::from_millis(250)).await;
                }
            }
        }
    })
}

fn secure<S: Stream<Item = TcpStream>>(
    connections: S,
    tls: &rustls::ServerConfig,
) -> impl Stream<Item = TlsStream<TcpStream>> + use<S> {
    let mut tls = tls.clone();
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    let handshakes = connections.map(move |connection| timeout(HANDSHAKE_PATIENCE, acceptor.accept(connection)));
    handshakes.buffer_unordered(MAX_HANDSHAKES).filter_map(|handshake| {
        let secured = handshake.unwrap_or_else(|elapsed| Err(elapsed.into()));
        future::ready(secured.inspect_err(|cause| tracing::debug!(%cause, "an API handshake failed")).ok())
    })
}
