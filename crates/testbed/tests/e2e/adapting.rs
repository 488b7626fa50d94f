//! Steps that find their rows by key, and use what earlier steps yielded.

use acs_sim::{FleetConfig, Model};
use acsd_testbed::{Node, items, register};
use serde_json::json;

const MAPPINGS: &str = "Device.NAT.PortMapping.";

fn router(node: &Node, first_number: u32, quirks: &str) -> FleetConfig {
    let quirks = quirks.split_terminator(',').map(|quirk| quirk.parse().unwrap()).collect();
    FleetConfig { models: vec![Model::tr181()], first_number, quirks, speed: 50, ..node.fleet_config() }
}

#[tokio::test]
async fn a_port_is_forwarded_to_a_host_that_is_found_by_name() {
    let node = Node::start("").await;
    let (acsctl, fleet) = (node.acsctl(), register(node.fleet_config()).await);
    let (device, id) = (fleet.device(0), fleet.device(0).id());
    let host = "InternetGatewayDevice.LANDevice.*.Hosts.Host.[HostName=laptop].IPAddress";
    let table = "InternetGatewayDevice.WANDevice.*.WANConnectionDevice.*.WANIPConnection.[Enable=true].PortMapping.";
    let steps = format!(
        "--get {host} --as laptop --ensure-row {table}[ExternalPort=2222,PortMappingProtocol=TCP] --as rule \
         --with InternalClient={{laptop}} --with InternalPort=22 --set {{rule}}.PortMappingDescription=ssh-{{rule.instance}}"
    );
    let row = "InternetGatewayDevice.WANDevice.1.WANConnectionDevice.1.WANIPConnection.1.PortMapping.1.";
    for is_first in [true, false] {
        let ensured = &acsctl.task(&id, &steps).await["run"]["results"][1];
        assert_eq!((&ensured["object"], &ensured["added"]), (&json!(row), &json!(is_first)));
    }
    let values = ["ExternalPort", "InternalClient", "PortMappingDescription"];
    assert_eq!(values.map(|name| device.value(&[row, name].concat()).unwrap()), ["2222", "192.168.1.102", "ssh-1"]);
    assert_eq!(device.ledger().objects_added(), [row]);

    let deletion = format!("--delete-object {table}[InternalPort=22]");
    assert_eq!(acsctl.task(&id, &deletion).await["run"]["results"][0]["deleted"], json!([row]));
    assert!(device.paths(row).is_empty() && acsctl.params(&id, row).await.is_empty());
    assert_eq!(acsctl.failed_task(&id, &deletion).await["run"]["fault"]["text"], "no row matches");
}

#[tokio::test]
async fn a_row_is_added_once_whichever_reply_is_lost() {
    let node = Node::start("").await;
    let cases = ["drops-reply=AddObject", "drops-reply=AddObject,drops-reply=SetParameterValues,no-parameter-key"];
    for (number, quirks) in (1..).zip(cases) {
        let fleet = register(router(&node, number, quirks)).await;
        let device = fleet.device(0);
        node.acsctl().task(&device.id(), &format!("--ensure-row {MAPPINGS}[ExternalPort=80] --with Enable=true")).await;
        assert_eq!(device.ledger().received("AddObject"), 1, "{quirks}");
        assert_eq!(device.value(&format!("{MAPPINGS}1.Enable")).as_deref(), Some("1"), "{quirks}");
    }
}

#[tokio::test]
async fn wildcards_reach_every_row_and_keep_secrets_masked() {
    let node = Node::start("").await;
    let (acsctl, fleet) = (node.acsctl(), register(router(&node, 1, "")).await);
    let steps =
        "--set Device.WiFi.AccessPoint.*.Security.KeyPassphrase=correct-horse --get Device.WiFi.Radio.*.Channel";
    let task = acsctl.task(&fleet.device(0).id(), steps).await;
    let channels: Vec<_> = items(&task["run"]["results"][1]["values"]).iter().map(|one| &one["value"]).collect();
    assert_eq!(channels, ["6", "36"]);
    assert!(!task.to_string().contains("correct-horse"), "{task:#}");
    let unmatched = format!("task create --device {} --get {MAPPINGS}*.Enable --wait -o table", fleet.device(0).id());
    assert!(acsctl.run(&unmatched).await.stdout.contains("nothing is there"));
    for number in [1, 2] {
        let path = format!("Device.WiFi.AccessPoint.{number}.Security.KeyPassphrase");
        assert_eq!(fleet.device(0).value(&path).as_deref(), Some("correct-horse"));
    }
}

#[tokio::test]
async fn a_slip_in_a_step_is_refused_with_its_remedy() {
    let node = Node::start("").await;
    let fleet = register(router(&node, 1, "")).await;
    for (steps, remedy) in [
        ("--ensure-row Device.NAT.PortMapping.", "the row's key"),
        ("--get Device.NAT.PortMapping[Enable=1].Protocol", "Table.[Name=value"),
        ("--get Device.NAT.PortMapping.{i}.Enable", "* for every row"),
        ("--set {rule}.Enable=1", "no earlier step"),
        ("--ping 'a.example; reboot'", "a host name or an IP address"),
    ] {
        let outcome = node.acsctl().run(&format!("task create --device {} {steps}", fleet.device(0).id())).await;
        assert!(outcome.code != Some(0) && outcome.stderr.contains(remedy), "{steps}: {}", outcome.stderr);
    }
    assert!(items(&node.acsctl().json("task list").await["tasks"]).is_empty());
}
