//! The program around the node: its first start, settings, log, stop, TLS and demo.

use acsd_cwmp::{CpeResponse, Status};
use acsd_testbed::{Connection, Node, Ports, Process, RawDevice, Signal, command, items, run, wait_until};
use rustls::pki_types::ServerName;
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

/// `acsd` in `home`, with `flags` and otherwise only its ports, which must not be the fixed ones.
fn bare(home: &Path, ports: &Ports, flags: &str) -> Process {
    let [cwmp, api, peer] = [0, 5, 10].map(|index| ports.address(index));
    let flags = format!("--cwmp-listen {cwmp} --api-listen {api} --peer-listen {peer} {flags}");
    Process::spawn(command("acsd", &flags, home), home.join("acsd"))
}

/// The arguments of each `acsctl` command that it suggests, once it has printed `last`.
async fn suggestions(acsd: &mut Process, last: &str) -> Vec<String> {
    wait_until("the instructions", async || {
        assert_eq!(acsd.status(), None);
        acsd.stdout().contains(last)
    })
    .await;
    acsd.stdout().lines().filter_map(|line| Some(line.split_once("acsctl ")?.1.into())).collect()
}

async fn succeeds(home: &Path, arguments: &str) -> String {
    let outcome = run(command("acsctl", arguments, home)).await;
    assert_eq!(outcome.code, Some(0), "{arguments}: {outcome:?}");
    outcome.stdout
}

#[tokio::test]
async fn a_first_start_makes_its_keys_and_says_what_to_do() {
    let (home, ports) = (tempfile::tempdir().unwrap(), Ports::claim());
    let mut acsd = bare(home.path(), &ports, "");
    let commands = suggestions(&mut acsd, "device list").await;
    for name in ["cluster.key", "admin.token", "cwmp.credentials"] {
        let mode = home.path().join("acsd-data").join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{name}");
    }
    assert!(succeeds(home.path(), &commands[0]).await.contains("1024"));

    let printed = acsd.stdout();
    assert!(printed.contains(&format!("http://{}/", ports.address(0))), "{printed}");
    let password = printed.split_once("password ").unwrap().1.split(' ').next().unwrap();
    let mut device = RawDevice::new(ports.address(0), "1");
    device.login = Some(("cpe".into(), password.into()));
    device.session(&["0 BOOTSTRAP"]).await;
    assert!(succeeds(home.path(), &commands[1]).await.contains(&device.id()));
}

#[tokio::test]
async fn a_flag_beats_the_environment_which_beats_the_file_and_the_log_can_be_json() {
    let node = Node::new("from-flag", "--config acsd.toml");
    node.write("acsd.toml", "name = 'from-file'\nlog-format = 'text'\nauth-scheme = 'basic'\n");
    let mut command = node.command();
    command.envs([("ACSD_NAME", "from-environment"), ("ACSD_LOG_FORMAT", "json")]);
    let mut acsd = Process::spawn(command, node.home().join("acsd"));
    wait_until("the node to be ready", async || node.is_ready().await).await;
    assert_eq!(node.acsctl().json("status").await["leader"], "from-flag");
    let mut device = node.raw_device("1");
    device.login = None;
    assert!(device.post("").await.header("www-authenticate").unwrap().starts_with("Basic"));

    acsd.signal(Signal::INT);
    assert!(acsd.ended().await.success());
    let lines: Vec<Value> = acsd.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| line["level"] == "INFO" && line["timestamp"].is_string()), "{lines:#?}");
    assert_eq!(lines.last().unwrap()["message"], "stopped");
}

#[tokio::test]
async fn a_wrong_setting_is_refused_by_name_before_anything_is_made() {
    let cases = [
        ("--sesion-timeout 1m", ("", ""), "", "--session-timeout"),
        ("--session-timeout 60", ("", ""), "", "--session-timeout"),
        ("--name 'a b'", ("", ""), "", "name"),
        ("--bootstrap-expect 3", ("", ""), "", "--join"),
        ("", ("ACSD_SESION_TIMEOUT", "1m"), "", "ACSD_SESSION_TIMEOUT"),
        ("", ("ACSD_WEIGHT", "heavy"), "", "ACSD_WEIGHT"),
        ("", ("", ""), "sesion-timeout = '1m'", "sesion-timeout"),
        ("", ("", ""), "[api]\ntls = 'maybe'", "api.tls"),
    ];
    for (flags, variable, file, named) in cases {
        let node = Node::new("alone", &format!("--config acsd.toml {flags}"));
        node.write("acsd.toml", file);
        let mut command = node.command();
        command.envs(Some(variable).filter(|(name, _)| !name.is_empty()));
        let outcome = run(command).await;
        assert!(outcome.code == Some(2) && outcome.stderr.contains(named), "{outcome:?}");
        assert!(!node.data_dir().exists());
    }
}

#[tokio::test]
async fn a_first_start_that_fails_leaves_the_directory_free_for_any_cluster() {
    let mut node = Node::new("alone", "");
    node.write("any.key", [7; 32]);
    for (setting, rest) in [
        ("cwmp-credentials-file", ""),
        ("connection-request-credentials-file", ""),
        ("api-cert-file", "--api-key-file missing"),
        ("cluster-key-file", ""),
        ("accepted-cluster-key-file", "--cluster-key-file any.key"),
    ] {
        node.flags = format!("--{setting} missing {rest}");
        let mut command = node.command();
        command.env("ACSD_CONFIG", "");
        let outcome = run(command).await;
        let names_both = outcome.stderr.contains(&format!("use {setting}")) && outcome.stderr.contains("read missing");
        assert!(outcome.code == Some(2) && names_both, "{outcome:?}");
    }
    assert!(!node.data_dir().join("cluster.key").exists());
    node.write("other.key", [7; 32]);
    node.flags = "--cluster-key-file other.key".into();
    node.restart().await;
}

#[tokio::test]
async fn only_the_probes_paths_say_that_all_is_well() {
    let node = Node::start("").await;
    for address in [node.cwmp(), node.api()] {
        for path in ["/healthz", "/readyz", "/ready", "/"] {
            let reply = Connection::open(address).await.unwrap().get(path).await.unwrap();
            assert_eq!(reply.status == 200, path.ends_with('z'), "{address}{path}");
        }
    }
}

#[tokio::test]
async fn a_directory_in_use_of_a_newer_format_or_another_key_is_refused_and_unharmed() {
    let mut node = Node::start("").await;
    node.raw_device("1").session(&["0 BOOTSTRAP"]).await;
    let data = node.data_dir();
    let refused = async |flags: &str, cause: &str| {
        let other = Node::new("alone", &format!("--data-dir '{}' {flags}", data.display()));
        other.write("other.key", [7; 32]);
        let outcome = run(other.command()).await;
        assert!(outcome.code == Some(1) && outcome.stderr.contains(cause), "{outcome:?}");
    };
    refused("", "in use").await;
    node.terminate().await;
    refused("--cluster-key-file other.key", "key").await;
    refused("--demo", "real node's data").await;
    let format = std::fs::read(data.join("format")).unwrap();
    node.write("data/format", "999\n");
    refused("", "newer").await;
    node.write("data/format", format);
    node.restart().await;
    assert_eq!(node.acsctl().count("").await, 1);
}

#[tokio::test]
async fn sigterm_lets_an_open_session_finish_and_keeps_the_last_contact() {
    let mut node = Node::start("--drain-time 5m").await;
    let (acsctl, mut device, mut idle) = (node.acsctl(), node.raw_device("1"), node.raw_device("2"));
    device.session(&["0 BOOTSTRAP"]).await;
    idle.session(&["0 BOOTSTRAP"]).await;
    let task = acsctl.queue(&device.id(), "--set Device.A:string=b").await;
    device.begin(&["2 PERIODIC"]).await;
    device.exchange("").await.unwrap();
    let last_contact = async || acsctl.json("device get 00AA11-Raw-2").await["lastContact"].clone();
    let before = last_contact().await;
    idle.session(&["2 PERIODIC"]).await;

    node.process().signal(Signal::TERM);
    wait_until("the node to stop being ready", async || !node.is_ready().await).await;
    assert_eq!(idle.post(idle.inform_xml(&["1 BOOT"])).await.status, 503);
    device.connection = None;
    assert_eq!(device.answer(CpeResponse::SetParameterValues(Status::Applied)).await, None);
    assert!(node.process().ended().await.success());

    node.restart().await;
    assert_eq!(acsctl.finished(&task).await["state"], "SUCCEEDED");
    assert_ne!(last_contact().await, before);
}

#[tokio::test]
async fn https_is_served_beside_http_and_a_failed_handshake_is_logged() {
    let mut node = Node::new("alone", "");
    let (plain, secure) = (node.cwmp(), node.ports.address(3));
    node.flags = format!("--cwmp-listen {plain},{secure},cert=acs.crt,key=acs.key --auth-scheme auto --api-tls on");
    let identity = rcgen::generate_simple_self_signed(["acs.example".into()]).unwrap();
    node.write("acs.crt", identity.cert.pem());
    node.write("acs.key", identity.signing_key.serialize_pem());
    node.restart().await;

    let mut trusted = rustls::RootCertStore::empty();
    trusted.add(identity.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "ring is the provider that the server is built with")]
    let config = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = config.with_root_certificates(trusted).with_no_client_auth();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    let connect = async |name: &'static str| {
        let socket = tokio::net::TcpStream::connect(secure).await.unwrap();
        connector.connect(ServerName::try_from(name).unwrap(), socket).await
    };
    connect("other.example").await.unwrap_err();
    node.logged(&["TLS", "127.0.0.1"]).await;
    let mut device = node.raw_device("1");
    device.connection = Some(Connection::over(connect("acs.example").await.unwrap()));
    device.session(&["0 BOOTSTRAP"]).await;
    node.raw_device("2").session(&["0 BOOTSTRAP"]).await;

    let count = format!("device count --endpoints https://{} --ca-file data/api-ca.crt", node.api());
    assert_eq!(node.acsctl().json(&count).await["count"], 2);
}

/// Every command that the demo prints must work as printed. Returns `status`.
async fn tour(flags: &str) -> Value {
    let (home, ports) = (tempfile::tempdir().unwrap(), Ports::claim());
    let mut acsd = bare(home.path(), &ports, flags);
    let commands = suggestions(&mut acsd, "Ctrl-C").await;
    assert!(commands.len() >= 5, "{commands:?}");
    for arguments in &commands[1..] {
        assert!(succeeds(home.path(), arguments).await.contains("0AC5E1"), "{arguments}");
    }
    let status = serde_json::from_str(&succeeds(home.path(), &format!("{} -o json", commands[0])).await).unwrap();
    acsd.signal(Signal::INT);
    assert!(acsd.ended().await.success());
    for index in 0..3 {
        assert!(Connection::open(ports.address(index)).await.is_err(), "a node has outlived the demo");
    }
    status
}

#[tokio::test]
async fn the_demo_works_as_it_says() {
    assert_eq!(tour("--demo").await["devices"], 36);
}

#[tokio::test]
async fn the_demo_works_as_a_cluster() {
    assert_eq!(items(&tour("--demo --demo-nodes 3").await["nodes"]).len(), 3);
}
