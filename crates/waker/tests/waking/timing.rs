//! When a request is held back.

use crate::bench::{Bench, CAPACITY, MockDevice, reply, until};
use acsd_waker::Settings;
use std::sync::atomic::Ordering::SeqCst;

#[tokio::test]
async fn work_from_before_the_start_is_found() {
    let (mut bench, device) = (Bench::idle("solo", None, Settings::default()).await, MockDevice::accepting().await);
    let url = device.url();
    futures_util::future::join_all((0..300).map(async |_| bench.give_task(&bench.add(&url).await.0).await)).await;
    bench.start_waking();
    device.has_had(300).await;
}

#[tokio::test]
async fn a_device_in_session_is_asked_only_afterwards() {
    let (bench, device) = (Bench::new(Settings::default()).await, MockDevice::accepting().await);
    let (id, number) = bench.add(&device.url()).await;
    bench.sessions.devices.lock().insert(number);
    bench.give_task(&id).await;
    until("the session to be seen thrice", || (bench.sessions.found.load(SeqCst) >= 3).then_some(())).await;
    assert_eq!(device.count(), 0);
    bench.sessions.devices.lock().clear();
    device.has_had(1).await;
}

#[tokio::test]
async fn several_tasks_share_one_request() {
    let (bench, device) = (Bench::new(Settings::default()).await, MockDevice::accepting().await);
    let (id, _) = bench.add(&device.url()).await;
    for _ in 0..5 {
        bench.give_task(&id).await;
        device.has_had(1).await;
    }
    let counted = bench.sessions.counted.load(SeqCst);
    until("many turns", || (bench.sessions.counted.load(SeqCst) > counted + 20).then_some(())).await;
    assert_eq!(device.count(), 1);
}

#[tokio::test]
async fn a_full_node_asks_nobody_and_says_how_busy_it_is() {
    let (bench, device) = (Bench::new(Settings::default()).await, MockDevice::accepting().await);
    bench.sessions.others.store(CAPACITY, SeqCst);
    bench.give_task(&bench.add(&device.url()).await.0).await;
    let counted = bench.sessions.counted.load(SeqCst);
    until("many turns", || (bench.sessions.counted.load(SeqCst) > counted + 150).then_some(())).await;
    assert_eq!((device.count(), bench.node.status().await.nodes[0].sessions as usize), (0, CAPACITY));
    bench.sessions.others.store(0, SeqCst);
    device.has_had(1).await;
}

#[tokio::test]
async fn a_failure_is_retried_and_told_to_each_new_task() {
    let (bench, device) = (Bench::new(Settings::default()).await, MockDevice::new(|_| reply("500 Oops", "")).await);
    let (id, _) = bench.add(&device.url()).await;
    bench.is_unreachable(&id, "HTTP 500").await;
    device.has_had(2).await;
    bench.is_unreachable(&id, "HTTP 500").await;
}
