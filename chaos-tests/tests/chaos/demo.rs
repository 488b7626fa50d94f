//! `acsd --demo --demo-nodes 3`, as a newcomer uses it.

use crate::room_for;
use acsd_testbed::{Node, Process, Signal, command, run, wait_for};
use rustix::process::{Pid, kill_process, test_kill_process};

#[tokio::test]
async fn newcomer_can_kill_the_leader_and_carry_on() {
    let _room = room_for(5).await;
    let place = Node::new("demo", "");
    let [cwmp, api, peer] = [0, 3, 6].map(|index| place.ports.address(index));
    let flags = format!("--demo --demo-nodes 3 --cwmp-listen {cwmp} --api-listen {api} --peer-listen {peer}");
    let mut demo = Process::spawn(command("acsd", &flags, place.home()), place.home().join("demo"));
    let tour = wait_for("the tour", async || {
        assert_eq!(demo.status(), None);
        Some(demo.stdout()).filter(|text| text.contains("Ctrl-C ends the demo"))
    });
    let tour = tour.await;
    let try_it = async |wanted: &str| {
        let line = tour.lines().find(|line| line.contains("acsctl") && line.contains(wanted)).unwrap();
        let line = format!("{} -o json --timeout 45s", line.split_once("acsctl").unwrap().1);
        let outcome = run(command("acsctl", &line, place.home())).await;
        assert_eq!(outcome.code, Some(0), "{line}: {outcome:#?}");
        outcome.json()
    };
    let pid_of = |name: &str| {
        let after = tour.split_once(&format!("{name}  pid ")).unwrap().1;
        Pid::from_raw(after.split(' ').next().unwrap().parse().unwrap()).unwrap()
    };

    let leader = try_it(" status").await["leader"].clone();
    kill_process(pid_of(leader.as_str().unwrap()), Signal::KILL).unwrap();
    assert_eq!(try_it("--set ").await["state"], "SUCCEEDED");
    assert_ne!(try_it(" status").await["leader"], "");

    demo.signal(Signal::INT);
    assert!(demo.ended().await.success());
    assert!(["node-1", "node-2", "node-3"].iter().all(|name| test_kill_process(pid_of(name)).is_err()));
}
