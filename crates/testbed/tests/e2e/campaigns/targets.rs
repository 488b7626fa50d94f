use super::*;

#[tokio::test]
async fn a_filter_is_previewed_and_then_reaches_just_its_devices() {
    let (_node, acsctl, fleet) = start(30, |_| {}).await;
    let line = format!("task create --filter 'serial_number <= \"SIM0000020\"' --set {CODE}=gold");
    let preview = acsctl.json(&format!("{line} --dry-run")).await["preview"].take();
    assert_eq!((&preview["count"], items(&preview["sample"]).len()), (&20.into(), 10));
    assert!(items(&acsctl.json("task list").await["tasks"]).is_empty());

    let task = acsctl.json(&format!("{line} --wait")).await;
    assert_eq!((&task["state"], &task["counts"]["succeeded"]), (&"SUCCEEDED".into(), &20.into()));
    assert_eq!(receivers(&fleet, "SetParameterValues"), Vec::from_iter(0..20));
    assert_eq!(acsctl.count(&format!("{CODE} = gold")).await, 20);

    let history = acsd_testbed::wait_for("the routine session, which is written behind", async || {
        let history = acsctl.json(&format!("device history {}", fleet.device(0).id())).await["entries"].take();
        (items(&history).len() > 2).then_some(history)
    })
    .await;
    let [run, woken, first] = items(&history) else { panic!("{history:#}") };
    assert_eq!((&run["run"]["state"], &woken["event"]), (&"SUCCEEDED".into(), &Value::Null));
    assert_eq!(first["event"]["eventCodes"][0], "0 BOOTSTRAP");
    assert_refused(&acsctl, "task create --filter tags:nobody --refresh '' --wait", 1, "no device was in its target")
        .await;
}

#[tokio::test]
async fn a_fixed_group_is_edited_and_targeted() {
    let (_node, acsctl, fleet) = start(4, |_| {}).await;
    let id = |index| fleet.device(index).id();
    acsctl.json(&format!("group create lab {} {}", id(0), id(1))).await;
    assert_refused(&acsctl, "group create lab", 1, "exists").await;
    assert_refused(&acsctl, &format!("group add lab {} nobody", id(2)), 1, "nobody").await;
    acsctl.json(&format!("group add lab {}", id(3))).await;
    acsctl.json(&format!("group remove lab {}", id(0))).await;
    acsctl.json(&format!("task create --group lab --set {CODE}=lab --wait")).await;
    assert_eq!(receivers(&fleet, "SetParameterValues"), [1, 3]);

    acsctl.json(&format!("group create frozen --filter '{CODE} = lab' --freeze")).await;
    acsctl.task(&id(1), &format!("--set {CODE}=other")).await;
    assert_eq!(acsctl.json("group get frozen").await["deviceCount"], 2);
    let later = create(&acsctl, "--group lab --reboot --at +1h").await;
    assert_refused(&acsctl, "group delete lab --yes", 1, &format!("task {later} will need the group")).await;
    acsctl.json(&format!("task cancel {later}")).await;
    acsctl.json("group delete lab --yes").await;
    assert_eq!(column(&acsctl.json("group list").await["groups"], "/name"), ["frozen"]);
}

#[tokio::test]
async fn a_dynamic_group_is_read_when_due_and_again_at_each_turn() {
    let (_node, acsctl, fleet) = start(3, unwakeable).await;
    let update =
        async |index, flag| acsctl.json(&format!("device update {} {flag} trial", fleet.device(index).id())).await;
    acsctl.json("group create trial --filter tags:trial").await;
    let task = create(&acsctl, &format!("--group trial --set {CODE}=trial --at +1h")).await;
    update(0, "--add-tag").await;
    update(1, "--add-tag").await;
    acsctl.json(&format!("task reschedule {task}")).await;
    reaches(&acsctl, &task, "/counts/total", 2).await;
    update(1, "--remove-tag").await;
    update(2, "--add-tag").await;
    for device in fleet.devices() {
        device.inform(&["2 PERIODIC"]).await.unwrap();
    }
    assert_eq!(receivers(&fleet, "SetParameterValues"), [0]);
    assert_eq!(
        acsctl.json(&format!("task get {task} --device {}", fleet.device(1).id())).await["run"]["state"],
        "SKIPPED"
    );
    assert_refused(&acsctl, &format!("task wait {task}"), 1, "1 of 2 devices did it; 1 were skipped").await;
}

#[tokio::test]
async fn groups_are_applied_from_yaml_as_editors_save_it() {
    let (node, acsctl, fleet) = start(2, |_| {}).await;
    let clean = format!(
        "kind: Group\nname: 2027\ndevices:\n  - {}\n---\nkind: group\nname: all\nmatch: product_class = \"Gateway\"\n",
        fleet.device(0).id()
    );
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", clean.replace('\n', " \r\n")).into_bytes();
    for saved in [format!("# Ours\n---\n{clean}---\n").into_bytes(), windows, utf16] {
        node.write("groups.yaml", saved);
        let groups = acsctl.json("apply -f groups.yaml").await["groups"].take();
        assert_eq!(column(&groups, "/name"), ["2027", "all"]);
        assert_eq!([&groups[0]["deviceCount"], &groups[1]["deviceCount"]], [1, 2]);
    }
    for (second, message) in [
        ("kind: Group\nname: b\nmacth: tags:x", "macth"),
        ("kind: Group\nname: b\nmatch:", "needs either `match`"),
        ("kind: Group\nname: b\nmatch: oui =", "nothing was applied"),
        ("kind: Group\nname: a\nmatch: tags:x", "twice"),
        ("kind:\u{a0}Group\nname: b", "no-break spaces"),
        ("kind: Grupo\nname: b", "Grupo"),
    ] {
        node.write("wrong.yaml", format!("kind: Group\nname: a\ndevices: []\n---\n{second}"));
        assert_refused(&acsctl, "apply -f wrong.yaml", 2, message).await;
    }
    assert_eq!(column(&acsctl.json("group list").await["groups"], "/name"), ["2027", "all"]);
}

#[tokio::test]
async fn a_secret_for_many_devices_reaches_them_and_nothing_else() {
    const KEY: &str = "InternetGatewayDevice.LANDevice.1.WLANConfiguration.1.KeyPassphrase";
    let (mut node, acsctl, fleet) = start(2, |_| {}).await;
    let secret = format!("{}-for-all", crate::secrets::MARK);
    let task = create(&acsctl, &format!("--filter '' --set {KEY}={secret} --at +1h")).await;
    let mut said = acsctl.run("queue list").await.stdout;
    acsctl.json(&format!("task reschedule {task}")).await;
    assert_eq!(acsctl.finished(&task).await["state"], "SUCCEEDED");
    assert!(fleet.devices().all(|device| device.value(KEY).as_ref() == Some(&secret)));

    for line in
        [format!("task get {task}"), format!("task runs {task}"), format!("device params {}", fleet.device(0).id())]
    {
        said += &acsctl.json(&line).await.to_string();
        assert!(acsctl.json(&format!("{line} --reveal")).await.to_string().contains(&secret), "{line}");
    }
    node.terminate().await;
    crate::secrets::assert_clean("the output", (said + &node.log()).as_bytes());
    crate::secrets::assert_files_are_clean(&node.data_dir());
}
