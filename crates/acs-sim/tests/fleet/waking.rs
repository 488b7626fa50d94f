//! Connection requests.

use acs_sim::event_code::CONNECTION_REQUEST;
use acs_sim::{Fleet, FleetConfig, Login};
use http_auth::{PasswordClient, PasswordParams};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::mock::MockAcs;
use crate::{config, until};

const URL: &str = "InternetGatewayDevice.ManagementServer.ConnectionRequestURL";

async fn fleet(quirks: &str) -> Fleet {
    let acs = MockAcs::start().await;
    Fleet::start(FleetConfig { connection_request_login: Login::new("acs", "knock"), ..config(&acs.url, quirks) })
        .await
        .unwrap()
}

async fn connect(fleet: &Fleet) -> TcpStream {
    TcpStream::connect(fleet.address()).await.unwrap()
}

/// The reply's head, as far as it goes.
async fn get(stream: &mut TcpStream, path: &str, header: &str) -> String {
    let (mut reply, request) = (Vec::new(), format!("GET {path} HTTP/1.1\r\n{header}\r\n"));
    if stream.write_all(request.as_bytes()).await.is_ok() {
        while !reply.ends_with(b"\r\n\r\n") && stream.read_buf(&mut reply).await.unwrap_or(0) > 0 {}
    }
    String::from_utf8(reply).unwrap()
}

/// The status that the answer to the first device's challenge gets; empty if there is no reply.
async fn wake(fleet: &Fleet, password: &str, reconnects: bool) -> String {
    let mut stream = connect(fleet).await;
    let reply = get(&mut stream, "/1", "").await;
    let challenge = reply.lines().find_map(|line| line.strip_prefix("WWW-Authenticate: ")).unwrap();
    let login = PasswordParams { username: "acs", password, uri: "/1", method: "GET", body: None };
    let answer = PasswordClient::try_from(challenge).unwrap().respond(&login).unwrap();
    if reconnects {
        stream = connect(fleet).await;
    }
    get(&mut stream, "/1", &format!("Authorization: {answer}\r\n"))
        .await
        .split(' ')
        .nth(1)
        .unwrap_or_default()
        .to_owned()
}

#[tokio::test]
async fn the_reported_url_is_on_the_calling_address_and_wakes_its_device_alone() {
    let acs = MockAcs::start().await;
    let fleet = Fleet::start(FleetConfig { devices: 3, ..config(&acs.url, "") }).await.unwrap();
    let device = fleet.device(1);
    device.inform(&[]).await.unwrap();
    assert_eq!(device.value(URL).unwrap(), format!("http://{}:{}/2", acs.posts()[0].from, fleet.address().port()));
    assert!(get(&mut connect(&fleet).await, "/4", "").await.contains(" 404 "));
    assert!(get(&mut connect(&fleet).await, "/2", "").await.contains(" 200 "));
    until(|| device.ledger().completed_sessions == 2).await;
    assert_eq!(device.ledger().sessions[1].events, [CONNECTION_REQUEST]);
    assert_eq!(fleet.progress().registered, 1);
}

#[tokio::test]
async fn only_the_current_login_wakes_a_device() {
    let fleet = fleet("").await;
    assert_eq!([wake(&fleet, "wrong", false).await, wake(&fleet, "knock", false).await], ["401", "200"]);
    fleet.device(0).change_locally("InternetGatewayDevice.ManagementServer.ConnectionRequestPassword", "new").unwrap();
    assert_eq!([wake(&fleet, "knock", false).await, wake(&fleet, "new", true).await], ["401", "200"]);
    let ledger = fleet.device(0).ledger();
    assert_eq!((ledger.connection_requests, ledger.connection_requests_refused), (2, 2));
}

#[tokio::test]
async fn quirks_decide_which_connection_may_carry_the_answer() {
    for (quirk, on_same, on_new) in [
        ("wake-odd-challenge", "200", "200"),
        ("wake-same-connection", "200", "401"),
        ("wake-closes", "", "200"),
        ("wake-unterminated", "", "200"),
        ("wake-unknown-login", "401", "401"),
        ("wake-busy=1", "503", "200"),
    ] {
        let fleet = fleet(quirk).await;
        assert_eq!(
            [wake(&fleet, "knock", false).await, wake(&fleet, "knock", true).await],
            [on_same, on_new],
            "{quirk}"
        );
    }
}

#[tokio::test]
async fn some_devices_cannot_be_reached_and_some_call_before_they_reply() {
    let hidden = fleet("wake-unreachable,wake-bad-url").await;
    assert_eq!(get(&mut connect(&hidden).await, "/1", "").await, "");
    assert!(url::Url::parse(&hidden.device(0).value(URL).unwrap()).is_err());

    let eager = fleet("wake-informs-first").await;
    assert_eq!(wake(&eager, "knock", false).await, "200");
    assert_eq!(eager.device(0).ledger().completed_sessions, 1);
}
