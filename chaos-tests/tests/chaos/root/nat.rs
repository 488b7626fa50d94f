//! Connection requests with a real NAT between the devices and a cluster of two.

use super::{execute, in_namespaces};
use acsd_testbed::{Outcome, Process, command, items, run, wait_for, wait_until};
use std::path::Path;
use std::process::{Command, Stdio};

const ACS: &str = "198.51.100.1";
const PUBLIC: &str = "198.51.100.2";
const SSID: &str = "InternetGatewayDevice.LANDevice.1.WLANConfiguration.1.SSID";
const DEVICES: usize = 8;

/// Each flow gets a port at random, and only its replies get back in.
const RULES: &str = "table ip router {
    chain translate { type nat hook postrouting priority srcnat; oifname wan masquerade fully-random; }
    chain guard { type filter hook forward priority filter; policy drop; iifname lan accept; ct state established accept; }
}";

struct Namespace(&'static str);

impl Namespace {
    fn new(name: &'static str) -> Self {
        execute("ip", &["netns", "add", name]);
        let namespace = Self(name);
        namespace.ip("link set lo up");
        namespace
    }

    fn ip(&self, line: &str) {
        execute("ip", &Vec::from_iter(["-n", self.0].into_iter().chain(line.split(' '))));
    }

    /// Joins two namespaces by a cable, given each end's name and address.
    fn connect(&self, (name, address): (&str, &str), other: &Self, (other_name, other_address): (&str, &str)) {
        self.ip(&format!("link add name {name} type veth peer name {other_name} netns {}", other.0));
        for (namespace, name, address) in [(self, name, address), (other, other_name, other_address)] {
            namespace.ip(&format!("address add {address}/24 dev {name}"));
            namespace.ip(&format!("link set dev {name} up"));
        }
    }

    /// One of our programs.
    fn program(&self, name: &str, line: &str, home: &Path) -> Command {
        let (inner, mut outer) = (command(name, line, home), Command::new("ip"));
        outer.args(["netns", "exec", self.0]).arg(inner.get_program()).args(inner.get_args()).current_dir(home);
        inner.get_envs().for_each(|(removed, _)| _ = outer.env_remove(removed));
        outer
    }
}

#[tokio::test]
#[ignore = "needs root, unshare, mount, ip and nft"]
async fn devices_behind_nat_are_woken_through_their_bindings() {
    in_namespaces(Box::pin(wake_through_nat())).await;
}

async fn wake_through_nat() {
    // `ip` names its namespaces here.
    execute("mount", &["-t", "tmpfs", "tmpfs", "/run"]);
    let (acs, router, lan) = (Namespace::new("acs"), Namespace::new("router"), Namespace::new("lan"));
    router.connect(("wan", PUBLIC), &acs, ("eth0", ACS));
    router.connect(("lan", "192.168.7.1"), &lan, ("eth0", "192.168.7.2"));
    lan.ip("route add default via 192.168.7.1");
    execute("ip", &["netns", "exec", router.0, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward"]);
    execute("ip", &["netns", "exec", router.0, "nft", RULES]);

    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    for (file, text) in
        [("key", "thirty-two bytes or more, of any kind"), ("logins", "cpe:in"), ("wake", "a:b\nacs:knock")]
    {
        std::fs::write(home.join(file), text).unwrap();
    }
    let _nodes = [1, 2].map(|n| {
        let line = format!(
            "--name node{n} --data-dir data{n} --cluster-key-file key --join 127.0.0.1:7561,127.0.0.1:7562 \
             --bootstrap-expect 2 --peer-listen 127.0.0.1:756{n} --api-listen 127.0.0.1:755{n} --cwmp-listen {ACS}:754{n} \
             --stun-listen {ACS}:347{n} --cwmp-credentials-file logins --connection-request-credentials-file wake \
             --no-starter-policies"
        );
        Process::spawn(acs.program("acsd", &line, home), home.join(format!("node{n}")))
    });
    let acsctl = async |line: &str| -> Outcome {
        let line = format!("--endpoints http://127.0.0.1:7551 --token-file data1/admin.token -o json {line}");
        run(acs.program("acsctl", &line, home)).await
    };
    let ask = async |line: &str| {
        Some(acsctl(line).await).filter(|outcome| outcome.code == Some(0)).map(|outcome| outcome.json())
    };
    wait_until("both nodes to own partitions", async || {
        let status = ask("status").await;
        status
            .is_some_and(|status| items(&status["nodes"]).iter().filter(|node| node["partitions"] == 512).count() == 2)
    })
    .await;

    // They call the first node and keep their bindings with the second, whichever owns them.
    let _fleets =
        [format!("--devices {DEVICES} --stun {ACS}:3472"), "--devices 1 --first-number 99".into()].map(|flags| {
            let line = format!(
                "--acs http://{ACS}:7541/ --credentials-file logins --connection-request-login acs:knock --model tr098 \
             --inform-interval 1h --duration 10m {flags}"
            );
            let mut fleet = tokio::process::Command::from(lan.program("acs-sim", &line, home));
            fleet.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap()
        });
    let bound = format!(
        "device count --filter 'InternetGatewayDevice.ManagementServer.UDPConnectionRequestAddress = \"{PUBLIC}:*\"'"
    );
    wait_until("every binding to be reported", async || {
        ask(&bound).await.is_some_and(|found| found["count"] == DEVICES)
    })
    .await;

    for (number, value) in (1..=DEVICES).flat_map(|number| [(number, "First"), (number, "Second")]) {
        let line = format!("task create --device 0AC5E1-Gateway-SIM{number:07} --set {SSID}={value} --wait=50s");
        let outcome = acsctl(&line).await;
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
    }

    let line = format!("task create --device 0AC5E1-Gateway-SIM0000099 --set {SSID}=Never");
    let task = wait_for("the device without STUN to appear", async || ask(&line).await).await;
    let line = format!("task get {}", task["id"].as_str().unwrap());
    wait_until("its task to say why it waits", async || {
        acsctl(&line).await.stdout.contains("behind NAT it needs STUN")
    })
    .await;
}
