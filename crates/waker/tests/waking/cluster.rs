//! Waking with more than one node.

use crate::bench::{Bench, CAPACITY, MockDevice, until};
use acsd_cluster::PARTITIONS;
use acsd_model::{DeviceId, DeviceNumber, Mac};
use acsd_state::Change;
use acsd_waker::Settings;
use std::sync::atomic::Ordering::SeqCst;

/// Two nodes that share the partitions. Only the first is waking yet.
pub(crate) async fn pair(second: Settings) -> (Bench, Bench) {
    let first = Bench::new(Settings::default()).await;
    let second = Bench::idle("second", Some(&first), second).await;
    let has_half = |bench: &Bench| {
        let map = bench.node.partitions().borrow().clone();
        (0..PARTITIONS).filter(|partition| map.is_mine(*partition)).count() == usize::from(PARTITIONS / 2)
    };
    until("the partitions to be shared", || (has_half(&first) && has_half(&second)).then_some(())).await;
    (first, second)
}

pub(crate) fn owns(bench: &Bench, id: &DeviceId) -> bool {
    let partition = bench.view(|view| view.find(id.as_str()).unwrap().device.partition());
    bench.node.partitions().borrow().is_mine(partition)
}

pub(crate) async fn add_owned_by(bench: &Bench, url: &str) -> (DeviceId, DeviceNumber) {
    loop {
        let device = bench.add(url).await;
        if owns(bench, &device.0) {
            return device;
        }
    }
}

/// Returns once `asked` has told the other node its load a few times, or been asked as often by its own waker.
pub(crate) async fn is_heard(asked: &Bench) {
    let counted = asked.sessions.counted.load(SeqCst);
    until("loads to be exchanged", || (asked.sessions.counted.load(SeqCst) > counted + 6).then_some(())).await;
}

#[tokio::test]
async fn a_device_is_woken_by_its_new_owner() {
    let ((first, second), device) = (pair(Settings::default()).await, MockDevice::accepting().await);
    let (learnt, moved) = (add_owned_by(&second, &device.url()).await.0, add_owned_by(&second, &device.url()).await.0);
    first.give_task(&learnt).await;
    first.give_task(&moved).await;
    for last in 0.. {
        assert_eq!(device.count(), 0, "only an owner wakes a device");
        let (device, mac) = (learnt.as_str().into(), Some(Mac([2, 0, 0, 0, 0, last])));
        first
            .change(Change::UpdateDevice { device, add_tags: vec![], remove_tags: vec![], mac, wake_login: None })
            .await;
        if owns(&first, &learnt) {
            break;
        }
    }
    device.has_had(1).await;
    second.node.hand_over().await;
    device.has_had(2).await;
}

#[tokio::test]
async fn sessions_on_another_node_hold_requests_back() {
    let ((first, mut second), device) = (pair(Settings::default()).await, MockDevice::accepting().await);
    let (id, number) = add_owned_by(&first, &device.url()).await;
    second.sessions.devices.lock().insert(number);
    second.start_waking();
    first.give_task(&id).await;
    until("the session to be seen twice", || (second.sessions.found.load(SeqCst) >= 2).then_some(())).await;
    assert_eq!(device.count(), 0);

    second.sessions.others.store(CAPACITY, SeqCst);
    is_heard(&second).await;
    second.sessions.devices.lock().clear();
    is_heard(&second).await;
    assert_eq!(device.count(), 0, "it might land on the full node");
    second.sessions.others.store(0, SeqCst);
    device.has_had(1).await;
}
