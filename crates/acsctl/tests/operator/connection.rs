//! Tokens, TLS, probes, and nodes that cannot serve.

use crate::bench::Bench;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::CancellationToken;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

/// A port of our own that refuses connections for as long as the socket lives.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

async fn probe(endpoint: &str, path: &str) -> String {
    let (mut connection, mut answer) = (TcpStream::connect(endpoint).await.unwrap(), String::new());
    connection
        .write_all(format!("GET {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").as_bytes())
        .await
        .unwrap();
    connection.read_to_string(&mut answer).await.unwrap();
    answer[9..12].into()
}

#[tokio::test]
async fn every_service_needs_the_token_and_the_right_default_is_found() {
    let bench = Bench::new().await;
    let (data, demo) = (bench.dir.path().join("acsd-data/admin.token"), bench.dir.path().join("acsd-demo"));
    std::fs::remove_file(&data).unwrap();
    bench.fails("status", 1, "there is no token").await;
    std::fs::write(&data, "stale").unwrap();
    for line in ["status", "device list", "task list", "event list"] {
        bench.fails(line, 1, "refused the token").await;
    }
    std::fs::create_dir(&demo).unwrap();
    std::fs::write(demo.join("admin.token"), "sesame").unwrap();
    assert_eq!(bench.run("device count").await.out, "1\n");
}

#[tokio::test]
async fn a_dead_endpoint_is_passed_over() {
    let (bench, (_socket, dead)) = (Bench::new().await, closed_port());
    assert_eq!(bench.run(&format!("--endpoints {dead},{} device count", bench.endpoint)).await.out, "1\n");
    bench.fails(&format!("task create --device ID --reboot --endpoints {dead}"), 3, &dead).await;
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_is_made_once_or_reported_as_unknown() {
    let bench = Bench::new().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (lossy, node) = (listener.local_addr().unwrap(), bench.endpoint.clone());
    let mut notices = bench.node.notices();
    // Passes requests on, returns nothing, and hangs up once the task exists.
    let proxy = tokio::spawn(async move {
        let ((mut client, _), mut node) = (listener.accept().await.unwrap(), TcpStream::connect(node).await.unwrap());
        tokio::select! { _ = copy(&mut client, &mut node) => {}, _ = notices.recv() => {} }
        listener
    });
    let task = bench.json(&format!("task create --device ID --reboot --endpoints {lossy},{}", bench.endpoint)).await;
    assert!(task["id"] == "1" && bench.view(|view| view.last_task().0) == 1);

    let _silent = proxy.await.unwrap();
    bench.fails(&format!("task cancel 1 --endpoints {lossy} --timeout 1s"), 4, "--request-id").await;
}

#[tokio::test]
async fn tls_needs_a_trusted_certificate() {
    let bench = Bench::new().await;
    let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    std::fs::write(bench.dir.path().join("ours.pem"), ours.cert.pem()).unwrap();
    std::fs::write(bench.dir.path().join("other.pem"), other.cert.pem()).unwrap();
    #[expect(deprecated, reason = "ring is the provider that builds without CMake")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let key = ours.signing_key.serialize_der().try_into().unwrap();
    let tls = config.with_single_cert(vec![ours.cert.der().clone()], key).unwrap();
    let endpoint = bench.serve(Some(tls), CancellationToken::new()).await;
    assert_eq!(bench.run(&format!("device count --endpoints {endpoint} --ca-file ours.pem")).await.out, "1\n");
    bench.fails(&format!("device count --endpoints https://{endpoint} --ca-file other.pem"), 3, "api-ca.crt").await;
}

#[tokio::test]
async fn a_node_without_a_cluster_gives_its_status_and_nothing_else() {
    let (_socket, absent) = closed_port();
    let bench = Bench::start(|config| config.join = vec![absent]).await;
    let status = bench.run("status -o json").await;
    assert!(status.code == 3 && status.out.contains(r#""leader": """#), "{}", status.err);
    bench.fails("device list --timeout 300ms", 3, "no node could serve").await;
    assert_eq!([probe(&bench.endpoint, "/healthz").await, probe(&bench.endpoint, "/readyz").await], ["200", "503"]);
    let channel = tonic::transport::Endpoint::from_shared(format!("http://{}", bench.endpoint)).unwrap();
    let health = HealthClient::new(channel.connect_lazy()).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.into_inner().status(), ServingStatus::NotServing);
}

#[tokio::test]
async fn an_empty_variable_is_ignored() {
    let bench = Bench::new().await;
    let blank = ["ACSCTL_TOKEN_FILE", "ACSCTL_CA_FILE", "ACSCTL_OUTPUT", "ACSCTL_TIMEOUT"].map(|name| (name, ""));
    let output = bench.command("device count").envs(blank).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}
