//! `acsctl device ping` and its kin. The simulated devices send nothing to the hosts that are named here.

use acs_sim::{FleetConfig, Model, Quirk};
use acsd_testbed::{Node, register};

async fn each_command_prints_its_answer(model: Model) {
    let node = Node::start("").await;
    let fleet = register(FleetConfig { models: vec![model], speed: 50, ..node.fleet_config() }).await;
    let cases = [
        ("ping", "a.example", 0, "4 sent, 4 received, 0% lost, round trip min/avg/max 12/14/17 ms"),
        ("ping", "203.0.113.9 --count 2", 1, "2 sent, 0 received, 100% lost"),
        ("ping", "a.invalid", 1, "Error_CannotResolveHostName"),
        ("traceroute", "a.example", 0, "3 hops 1 gateway.isp.example (192.0.2.1) 4 ms 4 ms 4 ms 2 * 3 a.example 12 ms"),
        ("traceroute", "a.example --max-hops 1", 1, "1 gateway.isp.example"),
        ("speedtest", "--download http://a.example/f", 0, "100.0 Mbit/s (25000000 bytes in 2.00 s)"),
        ("speedtest", "--upload http://a.example/ --upload-bytes 5000000", 0, "100.0 Mbit/s (5000000 bytes in 0.40 s)"),
    ];
    for (verb, arguments, code, answer) in cases {
        let outcome = node.acsctl().run(&format!("device {verb} {} {arguments} -o table", fleet.device(0).id())).await;
        let text = [outcome.stdout, outcome.stderr].concat();
        let words: Vec<_> = text.split_whitespace().collect();
        assert!(outcome.code == Some(code) && words.join(" ").contains(answer), "{verb} {arguments}: {text}");
    }
    assert_eq!(fleet.device(0).ledger().diagnostics, cases.len() as u64);
}

#[tokio::test]
async fn diagnostics_work_on_tr_098() {
    each_command_prints_its_answer(Model::tr098()).await;
}

#[tokio::test]
async fn diagnostics_work_on_tr_181() {
    each_command_prints_its_answer(Model::tr181()).await;
}

#[tokio::test]
async fn a_result_is_fetched_from_a_device_that_does_not_announce_it() {
    let node = Node::start("").await;
    let fleet =
        register(FleetConfig { quirks: vec![Quirk::NoDiagnosticsEvent], speed: 50, ..node.fleet_config() }).await;
    let task = node.acsctl().json(&format!("device ping {} a.example --count 1", fleet.device(0).id())).await;
    assert_eq!(task["run"]["results"][0]["ping"]["received"], 1);
    assert_eq!(fleet.device(0).ledger().received("SetParameterValues"), 1);
}

#[tokio::test]
async fn two_tests_at_once_each_get_their_own_answer() {
    let node = Node::start("").await;
    let (acsctl, fleet) = (node.acsctl(), register(FleetConfig { speed: 50, ..node.fleet_config() }).await);
    let ping = async |count: u32| {
        let task = acsctl.json(&format!("device ping {} a.example --count {count}", fleet.device(0).id())).await;
        assert_eq!(task["run"]["results"][0]["ping"]["received"], count);
    };
    tokio::join!(ping(2), ping(5));
}
