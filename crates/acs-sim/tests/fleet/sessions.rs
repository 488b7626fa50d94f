//! How devices talk HTTP, and when they call.

use std::sync::atomic::{AtomicBool, Ordering};

use acs_sim::event_code::{BOOT, BOOTSTRAP, M_REBOOT, PERIODIC};
use acs_sim::{Calling, Fleet, FleetConfig, Login, Model, Rotation, SessionError, SessionRecord};
use acsd_cwmp::{AcsRequest, ParameterValue};
use md5::{Digest, Md5};
use tokio::net::TcpSocket;

use crate::mock::{MockAcs, Post, Reply, acknowledge, status};
use crate::{config, until};

async fn one_session(config: FleetConfig) -> Result<SessionRecord, SessionError> {
    Fleet::start(config).await.unwrap().device(0).inform(&[]).await
}

/// Lets in cpe:secret alone.
fn digest_login(post: &Post) -> Option<Reply> {
    let md5 = |text: String| hex::encode(Md5::digest(text));
    let (secret, action) = (md5("cpe:acs:secret".into()), md5(format!("POST:{}", post.path)));
    let is_right = post.header("authorization").contains(&md5(format!("{secret}:n1:{action}")));
    (!is_right).then(|| status(401, &[("www-authenticate", "Digest realm=\"acs\", nonce=\"n1\"")]))
}

fn basic_login(post: &Post) -> Option<Reply> {
    let is_right = post.header("authorization") == "Basic Y3BlOnNlY3JldA==";
    (!is_right).then(|| status(401, &[("www-authenticate", "Basic realm=\"acs\"")]))
}

#[tokio::test]
async fn a_device_logs_in_with_either_scheme_and_gives_up_on_a_wrong_password() {
    for scheme in [digest_login, basic_login] {
        let acs = MockAcs::intercepting(scheme).await;
        assert_eq!(one_session(config(&acs.url, "")).await.unwrap().events, [BOOTSTRAP, BOOT]);
        let seen: Vec<_> = acs.posts().iter().map(|post| (post.connection, post.header("cookie").to_owned())).collect();
        assert_eq!(seen, [(0, String::new()), (0, String::new()), (0, "session=abc".into())]);
        let wrong = FleetConfig { login: Login::new("cpe", "wrong"), ..config(&acs.url, "") };
        assert_eq!(one_session(wrong).await, Err(SessionError::LoginRefused("cpe".into())));
    }
}

#[tokio::test]
async fn a_session_survives_a_closed_connection_and_follows_redirects() {
    let acs = MockAcs::intercepting(|post| match &*post.path {
        "/" => Some(status(307, &[("location", "/elsewhere"), ("set-cookie", "a=1")])),
        "/loop" => Some(status(302, &[("location", "/loop")])),
        _ => acknowledge(post, &[("connection", "close"), ("set-cookie", "b=2")]),
    })
    .await;
    one_session(config(&acs.url, "")).await.unwrap();
    let last = acs.posts().pop().unwrap();
    assert_eq!((&*last.path, last.connection, last.header("cookie")), ("/elsewhere", 1, "a=1; b=2"));
    assert!(matches!(one_session(config(&format!("{}loop", acs.url), "")).await, Err(SessionError::Protocol(_))));
}

#[tokio::test]
async fn addresses_rotate_and_a_dead_one_is_passed_over() {
    // Bound but not listening, so that it refuses connections and nothing else can take its port.
    let dead = TcpSocket::new_v4().unwrap();
    dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let dead_url = format!("http://{}/", dead.local_addr().unwrap());
    for (rotation, expected) in [(Rotation::Session, "/a/a/b/b"), (Rotation::Request, "/a/b/b/a")] {
        let acs = MockAcs::start().await;
        let acs_urls = vec![format!("{}a", acs.url), dead_url.clone(), format!("{}b", acs.url)];
        let fleet = Fleet::start(FleetConfig { acs_urls, rotation, ..config("", "") }).await.unwrap();
        for _ in 0..2 {
            fleet.device(0).inform(&[]).await.unwrap();
        }
        assert_eq!(acs.posts().iter().map(|post| &*post.path).collect::<String>(), expected);
    }
    assert!(matches!(one_session(config(&dead_url, "")).await, Err(SessionError::Unreachable(_))));
}

#[tokio::test]
async fn http_quirks_show_on_the_wire() {
    // Each check sees two sessions: a challenged Inform, the Inform again, and an empty POST.
    type Check = fn(&[Post]) -> bool;
    let checks: [(&str, Check); 15] = [
        ("no-cookies", |posts| posts[2].header("cookie").is_empty()),
        ("cookie-needs-path", |posts| posts[2].header("cookie").is_empty()),
        ("odd-cookies", |posts| posts[2].header("cookie").ends_with(", session=\"abc\"")),
        ("stale-cookie", |posts| posts[3].header("cookie") == "session=abc"),
        ("connection-per-request", |posts| posts[2].connection == 2),
        ("login-on-new-connection", |posts| (posts[1].connection, posts[2].connection) == (1, 1)),
        ("expect-continue", |posts| posts[1].header("expect") == "100-continue"),
        ("chunked", |posts| posts.iter().all(|post| post.header("transfer-encoding") == "chunked")),
        ("gzip", |posts| posts[1].header("content-encoding") == "gzip"),
        ("deflate", |posts| posts[1].header("content-encoding") == "deflate"),
        ("wrong-content-type", |posts| posts[1].header("content-type") == "text/html"),
        ("empty-post-first", |posts| posts[0].message.is_none()),
        ("extra-empty-post", |posts| posts[3].message.is_none()),
        ("basic-unasked", |posts| posts[0].header("authorization") == "Basic Y3BlOg=="),
        ("malformed-authorization", |posts| posts[0].header("authorization").starts_with("Digest")),
    ];
    for (quirk, check) in checks {
        for (quirks, shows) in [(quirk, true), ("", false)] {
            let acs = MockAcs::intercepting(basic_login).await;
            let fleet = Fleet::start(config(&acs.url, quirks)).await.unwrap();
            for _ in 0..2 {
                fleet.device(0).inform(&[]).await.unwrap();
            }
            assert_eq!(check(&acs.posts()), shows, "{quirk}");
        }
    }
}

#[tokio::test]
async fn fussy_devices_fail_sessions_that_others_complete() {
    let acs = MockAcs::intercepting(|post| {
        basic_login(post).or_else(|| acknowledge(post, &[("transfer-encoding", "chunked")]))
    })
    .await;
    one_session(config(&acs.url, "")).await.unwrap();
    // The mock always answers in the namespace of CWMP 1.0.
    for quirk in ["wants-200", "no-basic", "no-chunked-replies", "strict-xml"] {
        assert!(matches!(one_session(config(&acs.url, quirk)).await, Err(SessionError::Quirk(_))), "{quirk}");
    }
}

#[tokio::test]
async fn a_fleet_retries_until_it_is_let_in_and_then_informs_periodically() {
    static IS_READY: AtomicBool = AtomicBool::new(false);
    let acs = MockAcs::intercepting(|_| (!IS_READY.load(Ordering::Relaxed)).then(|| status(503, &[]))).await;
    let models = vec![Model::tr098(), Model::tr181()];
    let config = FleetConfig {
        devices: 20,
        models,
        speed: 1000,
        concurrency: 3,
        calling: Calling::Automatic,
        ..config(&acs.url, "")
    };
    let fleet = Fleet::start(config).await.unwrap();
    until(|| fleet.devices().all(|device| device.ledger().failed_sessions > 0)).await;
    IS_READY.store(true, Ordering::Relaxed);
    until(|| {
        assert!(fleet.progress().open_sessions <= 3);
        fleet.devices().all(|device| device.ledger().completed_sessions >= 2)
    })
    .await;
    fleet.stop().await;
    assert_eq!(fleet.progress().registered, 20);
    for device in fleet.devices() {
        let sessions: Vec<_> = device.ledger().sessions.into_iter().filter(|session| session.acknowledged).collect();
        assert!(sessions[0].retry_count > 0 && sessions[0].events[0] == BOOTSTRAP);
        assert_eq!(sessions[1].events, [PERIODIC]);
    }
    assert_eq!(fleet.device(0).inform(&[]).await, Err(SessionError::PowerLost));
}

#[tokio::test]
async fn a_device_comes_back_from_a_reboot_with_what_it_was_given() {
    let (old, new) = (MockAcs::start().await, MockAcs::start().await);
    let fleet = Fleet::start(FleetConfig { calling: Calling::OnDemand, speed: 1000, ..config(&old.url, "slow") })
        .await
        .unwrap();
    let device = fleet.device(0);
    let name = "InternetGatewayDevice.ManagementServer.URL".to_owned();
    let values = vec![ParameterValue { name, value: Some(new.url.clone()), value_type: None }];
    old.queue(AcsRequest::SetParameterValues { values, parameter_key: "k".into() });
    old.queue(AcsRequest::Reboot { command_key: "r".into() });
    assert_eq!(device.inform(&[]).await.unwrap().rpcs.len(), 2);
    until(|| device.ledger().completed_sessions == 2).await;
    assert_eq!(device.ledger().sessions[1].events, [BOOTSTRAP, M_REBOOT, BOOT]);
    assert_eq!((new.posts().len(), device.ledger().reboots), (2, 1));
}
