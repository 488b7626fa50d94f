//! Steady work on every node, and the verdict on it.
//!
//! Each node has a device that calls only that node, with a BOOT each time, and a writer that prefers that node. Write
//! number N swaps that device's tag N-1 for tag N, so a write that is lost, or repeated late, leaves a second tag
//! behind. One more device does a task at a time, created on each node in turn.

use crate::Api;
use acs_sim::{Calling, DeviceHandle, Fleet, FleetConfig, event_code};
use acsd_proto::v1::{CreateTaskRequest, GetTaskRequest, Step, Task, UpdateDeviceRequest, Value, step, task};
use acsd_testbed::{Node, items, register, wait_until, within};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Response, Status};

/// A writable text in the simulator's TR-098 model.
pub const PROVISIONING_CODE: &str = "InternetGatewayDevice.DeviceInfo.ProvisioningCode";
/// Above the devices that tests make for themselves.
const FIRST_DEVICE: u32 = 5000;
const RETRY_AFTER: Duration = Duration::from_millis(25);

/// Work that goes on until [`Load::verify`].
pub struct Load {
    lanes: Vec<Arc<Lane>>,
    tasked: Fleet,
    tasks_done: Arc<AtomicU64>,
    stop: CancellationToken,
    workers: JoinSet<()>,
}

/// The work that is aimed at one node.
struct Lane {
    fleet: Fleet,
    writes: AtomicU64,
    boots: AtomicU64,
}

/// Calls one node after another until one answers.
#[derive(Clone)]
struct Caller {
    apis: Arc<[Api]>,
    next: usize,
}

impl Load {
    /// Aims work at all of `nodes`, though only the first need be running.
    pub async fn start(nodes: &[Node], pause: Duration) -> Self {
        let apis: Arc<[Api]> = nodes.iter().map(Api::of).collect();
        let (stop, mut workers, mut lanes) = (CancellationToken::new(), JoinSet::new(), Vec::new());
        for (index, node) in nodes.iter().enumerate() {
            let first_number = FIRST_DEVICE + 1 + index as u32;
            let config = FleetConfig { first_number, calling: Calling::Manual, history: 1, ..node.fleet_config() };
            register(FleetConfig { acs_urls: vec![nodes[0].cwmp_url()], ..config.clone() }).await.stop().await;
            let fleet = Fleet::start(config).await.expect("the fleet starts");
            let lane = Arc::new(Lane { fleet, writes: AtomicU64::new(0), boots: AtomicU64::new(1) });
            workers.spawn(lane.clone().call(pause, stop.clone()));
            workers.spawn(lane.clone().write(Caller { apis: apis.clone(), next: index }, pause, stop.clone()));
            lanes.push(lane);
        }
        let acs_urls = nodes.iter().map(Node::cwmp_url).collect();
        let config = FleetConfig { acs_urls, first_number: FIRST_DEVICE, speed: 50, ..nodes[0].fleet_config() };
        let (tasked, tasks_done) = (register(config).await, Arc::<AtomicU64>::default());
        workers.spawn(run_tasks(tasked.device(0), Caller { apis, next: 0 }, tasks_done.clone(), pause, stop.clone()));
        Self { lanes, tasked, tasks_done, stop, workers }
    }

    /// Waits until every writer has had two more writes acknowledged, so one that began after this call.
    pub async fn writes_go_on(&self) {
        for (lane, before) in self.lanes.iter().map(|lane| (lane, lane.writes.load(SeqCst))).collect::<Vec<_>>() {
            wait_until("writes to go on", async || lane.writes.load(SeqCst) > before + 1).await;
        }
    }

    /// Like [`Self::writes_go_on`], and waits for a task too.
    pub async fn goes_on(&self) {
        let before = self.tasks_done.load(SeqCst);
        self.writes_go_on().await;
        wait_until("tasks to go on", async || self.tasks_done.load(SeqCst) > before).await;
    }

    /// Waits until the node at `index` has held two more sessions, so that no earlier one can still fail.
    pub async fn is_served_by(&self, index: usize) {
        let completed = || self.lanes[index].fleet.progress().completed_sessions;
        let before = completed();
        wait_until("sessions to go on", async || completed() > before + 1).await;
    }

    /// How many sessions have failed on each node.
    pub fn failed_sessions(&self) -> Vec<u64> {
        self.lanes.iter().map(|lane| lane.fleet.progress().failed_sessions).collect()
    }

    /// Checks that since `before`, sessions have failed only on the node at `disturbed`.
    #[track_caller]
    pub fn assert_unnoticed(&self, before: &[u64], disturbed: usize) {
        for (index, lane) in self.lanes.iter().enumerate().filter(|(index, _)| *index != disturbed) {
            let progress = lane.fleet.progress();
            assert_eq!(progress.failed_sessions, before[index], "on node {index}: {:?}", progress.last_error);
        }
    }

    /// Stops, and checks through `node` that nothing that was acknowledged is lost.
    pub async fn verify(self, node: &Node) {
        self.stop.cancel();
        within("the load to end", self.workers.join_all()).await;
        let acsctl = node.acsctl();
        for lane in &self.lanes {
            let id = lane.fleet.device(0).id();
            let device = acsctl.json(&format!("device get {id}")).await;
            let tags: Vec<_> = items(&device["tags"]).iter().filter_map(|tag| tag.as_str()).collect();
            let events = acsctl.events(&id).await;
            let boots = events.iter().filter(|event| items(&event["eventCodes"]).contains(&event_code::BOOT.into()));
            let stored = Stored { tags: &tags, boots: boots.count() as u64 };
            assert_eq!(stored.fault(lane.writes.load(SeqCst), lane.boots.load(SeqCst)), None, "for {id}");
        }
        let (device, done) = (self.tasked.device(0), self.tasks_done.load(SeqCst));
        let tasks = acsctl.json(&format!("task list --device {}", device.id())).await;
        let states: Vec<_> = items(&tasks["tasks"]).iter().filter_map(|task| task["state"].as_str()).collect();
        assert_eq!(states, vec!["SUCCEEDED"; done as usize]);
        assert_eq!(acsctl.value(&device.id(), PROVISIONING_CODE).await, Some(done.to_string()));
    }
}

/// What the cluster holds of one lane.
struct Stored<'a> {
    tags: &'a [&'a str],
    boots: u64,
}

impl Stored<'_> {
    /// A BOOT whose acknowledgement was lost may be stored as well.
    fn fault(&self, writes: u64, boots: u64) -> Option<String> {
        if self.tags != [writes.to_string()] {
            return Some(format!("{writes} writes were acknowledged, but the tags are {:?}", self.tags));
        }
        (self.boots < boots).then(|| format!("{boots} BOOTs were acknowledged, but {} are stored", self.boots))
    }
}

impl Lane {
    async fn call(self: Arc<Self>, pause: Duration, stop: CancellationToken) {
        while !stop.is_cancelled() {
            if self.fleet.device(0).inform(&[event_code::BOOT]).await.is_ok() {
                self.boots.fetch_add(1, SeqCst);
            }
            sleep(pause).await;
        }
    }

    async fn write(self: Arc<Self>, caller: Caller, pause: Duration, stop: CancellationToken) {
        while !stop.is_cancelled() {
            let last = self.writes.load(SeqCst);
            let request = UpdateDeviceRequest {
                id: self.fleet.device(0).id(),
                add_tags: vec![(last + 1).to_string()],
                remove_tags: vec![last.to_string()],
                request_id: rand::random::<u128>().to_string(),
                ..Default::default()
            };
            let send = |api: Api, request| async move { api.devices().update_device(request).await };
            caller.clone().call(request, send).await;
            self.writes.fetch_add(1, SeqCst);
            sleep(pause).await;
        }
    }
}

async fn run_tasks(
    device: DeviceHandle,
    mut caller: Caller,
    done: Arc<AtomicU64>,
    pause: Duration,
    stop: CancellationToken,
) {
    while !stop.is_cancelled() {
        let value = (done.load(SeqCst) + 1).to_string();
        let values = vec![Value { path: PROVISIONING_CODE.into(), value: value.clone(), ..Value::default() }];
        let steps = vec![Step { kind: Some(step::Kind::Set(step::Set { values })), ..Step::default() }];
        let task = Some(Task { target: Some(task::Target::Device(device.id())), steps, ..Task::default() });
        let request = CreateTaskRequest { task, request_id: rand::random::<u128>().to_string(), ..Default::default() };
        caller.next += 1;
        let mut task = caller.call(request, |api, request| async move { api.tasks().create_task(request).await }).await;
        while matches!(task.state(), task::State::Queued | task::State::Running) {
            sleep(RETRY_AFTER.max(pause)).await;
            let request = GetTaskRequest { id: task.id, ..Default::default() };
            task = caller.call(request, |api, request| async move { api.tasks().get_task(request).await }).await;
        }
        assert_eq!((task.state(), device.value(PROVISIONING_CODE)), (task::State::Succeeded, Some(value)), "{task:#?}");
        done.fetch_add(1, SeqCst);
        sleep(pause).await;
    }
}

impl Caller {
    async fn call<R: Clone, T, F>(&mut self, request: R, send: impl Fn(Api, R) -> F) -> T
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        loop {
            let status = match send(self.apis[self.next % self.apis.len()].clone(), request.clone()).await {
                Ok(response) => return response.into_inner(),
                Err(status) => status,
            };
            // A token is refused if the node has changed its key between the reading and the call.
            let passing = [Code::Unavailable, Code::DeadlineExceeded, Code::Cancelled, Code::Unauthenticated];
            assert!(passing.contains(&status.code()) || std::error::Error::source(&status).is_some(), "{status:?}");
            self.next += 1;
            sleep(RETRY_AFTER).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Stored;

    #[test]
    fn verdict_fails_a_history_with_a_loss() {
        let is_wrong = |tags: &[&str], boots| Stored { tags, boots }.fault(9, 5).is_some();
        assert!(!is_wrong(&["9"], 5) && !is_wrong(&["9"], 6));
        assert!(is_wrong(&["8"], 5), "the last write is lost");
        assert!(is_wrong(&["3", "9"], 5), "the fourth write is lost");
        assert!(is_wrong(&["9"], 4), "a BOOT is lost");
    }
}
