//! What is sent to a device, and what the operator is told of its answer.

use crate::bench::{Bench, LOOPBACK, MockDevice, new_id, reply, until};
use acs_sim::{Calling, Fleet, FleetConfig, Quirk};
use acsd_model::{DeviceId, Vault, Wake, WakeLogin};
use acsd_state::Change;
use acsd_waker::{Login, Settings};
use std::time::Duration;

fn with_logins(logins: &[(&str, &str)]) -> Settings {
    let login =
        |(username, password): &(&str, &str)| Login { username: username.to_string(), password: password.to_string() };
    Settings { logins: logins.iter().map(login).collect(), timeout: Duration::from_secs(20), ..Settings::default() }
}

/// Simulated devices that want `wake:sesame`. Their sessions go to a listener that never answers.
async fn fleet(bench: &Bench, devices: usize, quirks: &[Quirk]) -> (Fleet, Vec<DeviceId>) {
    let config = FleetConfig {
        devices,
        quirks: quirks.to_vec(),
        calling: Calling::Manual,
        connection_request_login: acs_sim::Login::new("wake", "sesame"),
        ..FleetConfig::new(MockDevice::new(|_| String::new()).await.url())
    };
    let (fleet, mut ids) = (Fleet::start(config).await.unwrap(), Vec::new());
    for device in fleet.devices() {
        ids.push(
            bench.add(&device.value("InternetGatewayDevice.ManagementServer.ConnectionRequestURL").unwrap()).await.0,
        );
    }
    (fleet, ids)
}

async fn is_woken(fleet: &Fleet, times: u64) {
    let what = format!("request {times} to be accepted");
    until(&what, || fleet.devices().all(|device| device.ledger().connection_requests == times).then_some(())).await;
}

#[tokio::test]
async fn every_way_of_challenging_is_answered() {
    let bench = Bench::new(with_logins(&[("wake", "wrong"), ("wake", "sesame")])).await;
    use Quirk::*;
    for quirks in [&[][..], &[WakeOddChallenge], &[WakeSameConnection], &[WakeCloses], &[WakeUnterminated]] {
        println!("{quirks:?}");
        let (fleet, ids) = fleet(&bench, 8, quirks).await;
        futures_util::future::join_all(ids.iter().map(|id| bench.give_task(id))).await;
        is_woken(&fleet, 1).await;
    }
}

#[tokio::test]
async fn a_url_that_is_sealed_for_its_password_is_dialled() {
    let (bench, device) = (Bench::new(with_logins(&[])).await, MockDevice::accepting().await);
    let (id, _) = bench.add(&format!("http://wake:sesame@{}/", device.address)).await;
    let task = bench.give_task(&id).await;
    let note = until("the request to be sent", || bench.note_on(task)).await;
    assert!(!matches!(note, acsd_model::Wake::Unreachable(_)), "{note:?}");
}

#[tokio::test]
async fn the_login_that_worked_is_tried_first_next_time() {
    let bench = Bench::new(with_logins(&[("a", "1"), ("b", "2"), ("wake", "sesame")])).await;
    let (fleet, ids) = fleet(&bench, 1, &[]).await;
    let task = bench.give_task(&ids[0]).await;
    is_woken(&fleet, 1).await;
    let refused = fleet.device(0).ledger().connection_requests_refused;
    assert!(refused >= 2);
    bench.change(Change::ControlTask(task, acsd_state::Control::Cancel)).await;
    bench.give_task(&ids[0]).await;
    is_woken(&fleet, 2).await;
    assert_eq!(fleet.device(0).ledger().connection_requests_refused, refused);
}

#[tokio::test]
async fn an_unknown_login_is_reported_and_the_devices_own_then_wakes_it() {
    let bench = Bench::new(with_logins(&[("wake", "wrong")])).await;
    let (fleet, ids) = fleet(&bench, 1, &[]).await;
    bench.is_unreachable(&ids[0], "refused every connection request login").await;
    let login = WakeLogin::new(&Vault::new(bench.node.data_key()), &ids[0], Some("wake".into()), Some("sesame".into()));
    let device = ids[0].as_str().into();
    bench
        .change(Change::UpdateDevice {
            device,
            add_tags: vec![],
            remove_tags: vec![],
            mac: None,
            wake_login: Some(login),
        })
        .await;
    is_woken(&fleet, 1).await;
}

#[tokio::test]
async fn a_busy_device_is_asked_again() {
    let bench = Bench::new(with_logins(&[("wake", "sesame")])).await;
    let (fleet, ids) = fleet(&bench, 1, &[Quirk::WakeBusy(1)]).await;
    let task = bench.give_task(&ids[0]).await;
    assert_eq!(until("a note", || bench.note_on(task)).await, Wake::Busy);
    is_woken(&fleet, 1).await;
}

#[tokio::test]
async fn a_password_is_shown_to_basic_only_by_opt_in() {
    let device = MockDevice::new(|head| match head.contains("Basic d2FrZTpzZXNhbWU=") {
        true => reply("204 No Content", ""),
        false => reply("401 Unauthorized", "WWW-Authenticate: Basic realm=\"box\"\r\n"),
    })
    .await;
    let has_seen_a_login = || device.requests.lock().iter().any(|head| head.contains("Authorization"));
    let settings = with_logins(&[("wake", "sesame")]);
    let bench = Bench::new(settings.clone()).await;
    let url = format!("http://user:word@{}/", device.address);
    bench.is_unreachable(&bench.add(&url).await.0, "--connection-request-basic").await;
    assert!(!has_seen_a_login());

    let bench = Bench::new(Settings { allow_basic: true, ..settings }).await;
    bench.give_task(&bench.add(&url).await.0).await;
    until("the login", || device.requests.lock().iter().any(|head| head.contains("d2FrZTpzZXNhbWU=")).then_some(()))
        .await;
}

#[tokio::test]
async fn a_host_name_is_resolved_and_kept_in_the_request() {
    let (bench, device) = (Bench::new(Settings::default()).await, MockDevice::accepting().await);
    let port = device.address.port();
    bench.give_task(&bench.add(&format!(" http://localhost:{port}/a?b=c#d\n")).await.0).await;
    device.has_had(1).await;
    let head = device.requests.lock()[0].clone();
    assert!(
        head.starts_with("GET /a?b=c HTTP/1.1\r\n") && head.contains(&format!("Host: localhost:{port}\r\n")),
        "{head}"
    );
}

#[tokio::test]
async fn a_device_cannot_aim_a_request_at_anyone_else() {
    let (bystander, listener) = (MockDevice::accepting().await, MockDevice::accepting().await);
    let bench = Bench::new(Settings { own_listeners: vec![listener.address], ..Settings::default() }).await;
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        let (id, url) = (new_id(), format!("http://{host}:{}/", bystander.address.port()));
        bench.inform(&id, [198, 51, 100, 7].into(), &[("ConnectionRequestURL", &url)]).await;
        bench.is_unreachable(&id, "is a cluster node's address").await;
    }
    for url in [listener.url(), format!("http://{}/", bench.node.peer_address())] {
        bench.is_unreachable(&bench.add(&url).await.0, "own listeners").await;
    }
    let location = format!("Location: {}\r\n", bystander.url());
    let redirecting = MockDevice::new(move |_| reply("302 Found", &location)).await;
    bench.is_unreachable(&bench.add(&redirecting.url()).await.0, "redirects are not followed").await;
    assert_eq!((bystander.count(), listener.count()), (0, 0));
}

#[tokio::test]
async fn each_failure_names_its_cause() {
    let bench = Bench::new(with_logins(&[])).await;
    let answers = [
        (reply("404 Not Found", ""), "answered HTTP 404"),
        (reply("401 Unauthorized", ""), "without a valid Digest or Basic challenge"),
        ("SSH-2.0\r\n".repeat(4000), "gave no HTTP reply"),
    ];
    for (answer, expected) in answers {
        let device = MockDevice::new(move |_| answer.clone()).await;
        bench.is_unreachable(&bench.add(&device.url()).await.0, expected).await;
    }
    // Bound, so that it is nobody else's, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind((LOOPBACK, 0).into()).unwrap();
    let closed = closed.local_addr().map(|address| (address, closed)).unwrap();
    let urls = [
        (format!("http://{}/", closed.0), "refused"),
        (format!("https://{}/", closed.0), "not an http:// URL"),
        ("http://:/".into(), "is not a URL"),
        (String::new(), "has not reported a ConnectionRequestURL"),
    ];
    for (url, expected) in urls {
        bench.is_unreachable(&bench.add(&url).await.0, expected).await;
    }
    let bench = Bench::new(Settings { timeout: Duration::from_millis(100), ..Settings::default() }).await;
    let silent = MockDevice::new(|_| String::new()).await;
    bench.is_unreachable(&bench.add(&silent.url()).await.0, "no answer from").await;
}
