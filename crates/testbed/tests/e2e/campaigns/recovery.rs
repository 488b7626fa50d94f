use super::*;

#[tokio::test]
async fn lost_replies_are_settled_without_doing_anything_twice() {
    const TABLE: &str = "InternetGatewayDevice.WANDevice.1.WANConnectionDevice.1.WANIPConnection.1.PortMapping.";
    let (_node, acsctl, fleet) = start(5, |config| {
        config.quirks = ["drops-reply=AddObject", "drops-reply=Reboot"].map(|quirk| quirk.parse().unwrap()).into();
        config.speed = 20;
    })
    .await;
    acsctl.json(&format!("task create --filter '' --add-object {TABLE} --reboot --yes --wait")).await;
    for ledger in fleet.devices().map(|device| device.ledger()) {
        assert_eq!((ledger.failed_sessions, ledger.objects_added().len()), (2, 1));
        assert_eq!((ledger.received("Reboot"), ledger.reboots), (1, 1));
    }
}

#[tokio::test]
async fn a_run_that_crashes_its_device_is_set_aside_and_the_next_goes_on() {
    let node = Node::start("").await;
    let (acsctl, mut device) = (node.acsctl(), node.raw_device("fragile"));
    device.session(&["0 BOOTSTRAP"]).await;
    let deadly = create(&acsctl, "--filter '' --set Device.Deadly:string=1 --attempts 2").await;
    let next = create(&acsctl, "--filter '' --reboot").await;
    for task in [&deadly, &next] {
        reaches(&acsctl, task, "/counts/total", 1).await;
    }
    for method in ["SetParameterValues", "SetParameterValues", "Reboot"] {
        (device.connection, device.cookie) = (None, None);
        device.begin(&["1 BOOT"]).await;
        assert_eq!(device.exchange("").await.unwrap().name(), method);
    }
    let task = acsctl.finished(&deadly).await;
    assert!(
        text(&task["progress"]["causes"][0]["text"]).contains("set aside, as the device broke off 2 sessions"),
        "{task:#}"
    );
}

#[tokio::test]
async fn the_reaper_marks_a_silent_run_and_then_gives_it_up() {
    let node = Node::start("").await;
    let (acsctl, mut device) = (node.acsctl(), node.raw_device("silent"));
    device.session(&["0 BOOTSTRAP"]).await;
    let task = create(&acsctl, "--filter '' --get Device.DeviceInfo.UpTime --patience 1s --attempts 2").await;
    reaches(&acsctl, &task, "/counts/total", 1).await;
    device.begin(&["2 PERIODIC"]).await;
    device.exchange("").await.unwrap();
    assert_eq!(
        acsctl.finished(&task).await["progress"]["causes"][0]["text"],
        "set aside, as the device fell silent during get"
    );
}
