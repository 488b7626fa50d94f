//! Whole nodes in one process, on loopback, with a toy machine. Each node has a runtime of its own, so it can be paused.

mod copies;
mod faults;
mod forming;
mod lone;
mod operating;

use crate::{Config, Keyring, Liveness, Node, Order, PARTITIONS, Role, StartError, Status};
use acsd_machine::{Context, Machine, Records, RecordsMut, StorageError, Time};
use acsd_store::DataDir;
use proptest::test_runner::RngSeed;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use tempfile::TempDir;
use tokio::runtime::{Handle, Runtime};
use tokio::time::{sleep, timeout};

const KEY: &[u8] = b"the cluster key of all these tests";
const OTHER_KEY: &[u8] = b"some other key, also long enough to use";
/// Only a test that is about to fail waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

/// A list of texts, which shows any command that is lost, repeated or out of order.
struct Journal {
    len: u64,
    /// Makes this replica diverge.
    is_faulty: AtomicBool,
}

impl Journal {
    fn key(line: u64) -> Vec<u8> {
        [&[0x20][..], &line.to_be_bytes()].concat()
    }

    fn lines(records: &dyn Records) -> Result<Vec<String>, StorageError> {
        let mut lines = Vec::new();
        records.scan(&[0x20], &[0x21], &mut |_, text| {
            lines.push(String::from_utf8_lossy(text).into());
            std::ops::ControlFlow::Continue(())
        })?;
        Ok(lines)
    }
}

impl Machine for Journal {
    type Command = String;
    type Outcome = (u64, Time);
    type Notice = u64;

    fn load(records: &dyn Records) -> Result<Self, StorageError> {
        Ok(Self { len: Self::lines(records)?.len() as u64, is_faulty: AtomicBool::new(false) })
    }

    fn apply(&mut self, context: &mut Context<'_, u64>, text: String) -> Result<(u64, Time), StorageError> {
        let line = self.len;
        self.len += 1;
        context.records.put(Self::key(line), if *self.is_faulty.get_mut() { Vec::new() } else { text.into() });
        context.notices.push(line);
        Ok((line, context.now))
    }

    fn settle(&mut self, _: &mut dyn RecordsMut) {}
}

/// A machine in the rack: its disk and settings outlive the node that runs on it.
struct Host {
    config: Config,
    disk: TempDir,
    running: Option<(Node<Journal>, Runtime)>,
}

impl Host {
    fn new(name: &str) -> Self {
        let mut config = Config::new(name, ([127, 0, 0, 1], 0).into(), Keyring::new(KEY, None).unwrap());
        config.tuning.patience = DEADLINE;
        Self { config, disk: tempfile::tempdir().unwrap(), running: None }
    }

    fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(&mut self.config);
        self
    }

    fn joining(self, peer: &Host) -> Self {
        self.with(|config| config.join = vec![peer.peer_address()])
    }

    fn dir(&self) -> DataDir {
        DataDir::open(self.disk.path()).unwrap()
    }

    async fn try_start(&mut self) -> Result<(), StartError> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        match runtime.spawn(Node::start(self.dir(), self.config.clone())).await.unwrap() {
            Ok(node) => self.running = Some((node, runtime)),
            Err(error) => {
                tokio::task::spawn_blocking(|| drop(runtime)).await.unwrap();
                return Err(error);
            }
        }
        Ok(())
    }

    async fn start(&mut self) {
        self.try_start().await.unwrap();
        self.await_formed().await;
    }

    async fn started(mut self) -> Self {
        self.start().await;
        self
    }

    async fn await_formed(&self) {
        tokio::select! {
            () = self.formed() => {}
            cause = self.failed() => panic!("{} failed: {cause}", self.name()),
            () = sleep(DEADLINE) => panic!("{} did not form: {:#?}", self.name(), self.status().await),
        }
    }

    /// Starts a node that should be turned away, and returns the reason.
    async fn refusal(&mut self) -> String {
        self.try_start().await.unwrap();
        let cause = timeout(DEADLINE, self.failed()).await.expect("the node is refused");
        assert!(!self.is_ready());
        self.stop().await;
        cause
    }

    async fn stop(&mut self) {
        self.shutdown().await;
        self.kill().await;
    }

    /// Stops without a word to the others, and without closing the store.
    async fn kill(&mut self) {
        let (node, runtime) = self.running.take().unwrap();
        node.thread.join().await;
        tokio::task::spawn_blocking(|| drop((node, runtime))).await.unwrap();
    }

    fn wipe(&mut self) {
        self.disk = tempfile::tempdir().unwrap();
    }

    fn runtime(&self) -> &Handle {
        self.running.as_ref().unwrap().1.handle()
    }

    /// Freezes both of the node's threads until the result is dropped.
    fn pause(&self) -> [Sender<()>; 2] {
        [self.runtime(), &self.shared.tasks.runtime].map(occupy)
    }

    fn set_link(&self, other: &Host, is_up: bool) {
        for (from, to) in [(self, other), (other, self)] {
            let mut cut = from.shared.peers.cut.lock();
            if is_up {
                cut.remove(&to.id())
            } else {
                cut.insert(to.id())
            };
        }
    }

    async fn write(&self, text: &str) -> u64 {
        self.propose(text.into()).await.unwrap().0
    }

    async fn lines(&self) -> Vec<String> {
        self.barrier().await.unwrap();
        self.read(|_, records| Journal::lines(records)).unwrap()
    }

    fn owned(&self) -> usize {
        let partitions = self.partitions().borrow().clone();
        (0..PARTITIONS).filter(|partition| partitions.is_mine(*partition)).count()
    }

    async fn await_status(&self, what: &str, holds: impl Fn(&Status) -> bool) -> Status {
        let started = std::time::Instant::now();
        loop {
            let status = self.status().await;
            if holds(&status) {
                return status;
            }
            assert!(started.elapsed() < DEADLINE, "never saw {what}: {status:#?}");
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// Waits until there are just `count` members, all up, with their votes and equal shares.
    async fn await_settled(&self, count: usize) -> Status {
        let settled = |status: &Status| {
            let has_share = |node: &crate::NodeStatus| node.partitions as usize >= usize::from(PARTITIONS) / count;
            status.leader.is_some()
                && status.nodes.len() == count
                && status.nodes.iter().all(|node| node.liveness == Liveness::Alive && has_share(node))
                && status.nodes.iter().filter(|node| node.role != Role::Learner).count() == count.min(5)
        };
        self.await_status("a settled cluster", settled).await
    }
}

impl Deref for Host {
    type Target = Node<Journal>;

    fn deref(&self) -> &Node<Journal> {
        &self.running.as_ref().expect("the node is running").0
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let Some((node, runtime)) = self.running.take() {
            std::thread::spawn(|| drop((node, runtime))).join().unwrap();
        }
    }
}

/// Grows a cluster from one node, with names from `n0`.
async fn cluster(count: usize, tune: impl Fn(&mut Config)) -> Vec<Host> {
    let mut hosts = vec![Host::new("n0").with(&tune).started().await];
    for number in 1..count {
        hosts.push(Host::new(&format!("n{number}")).joining(&hosts[0]).with(&tune).started().await);
    }
    hosts[0].await_settled(count).await;
    hosts
}

/// Moves the leader to the front.
async fn leader_first(hosts: &mut [Host]) {
    let leader = hosts[0].await_status("a leader", |status| status.leader.is_some()).await.leader;
    hosts.sort_by_key(|host| Some(&host.config.name) != leader.as_ref());
}

/// Starts `hosts[at]` again, on a new port, with every running node as a seed.
async fn restart(hosts: &mut [Host], at: usize) {
    hosts[at].config.join =
        hosts.iter().filter(|host| host.running.is_some()).map(|host| host.peer_address()).collect();
    hosts[at].start().await;
}

/// Holds a port until it is dropped, for a node whose address must be known before it starts.
fn reserve_port() -> (SocketAddr, (TcpListener, UdpSocket)) {
    loop {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        if let Ok(socket) = UdpSocket::bind(address) {
            return (address, (listener, socket));
        }
    }
}

/// Blocks a runtime's only worker until the result is dropped.
fn occupy(runtime: &Handle) -> Sender<()> {
    let ((resume, resumed), (block, blocked)) = (mpsc::channel(), mpsc::channel());
    runtime.spawn(async move { (block.send(()), resumed.recv()) });
    blocked.recv().unwrap();
    resume
}

async fn eventually(what: &str, holds: impl Fn() -> bool) {
    assert!(timeout(DEADLINE, crate::shared::until(holds)).await.is_ok(), "never saw {what}");
}

async fn assert_replicas_agree(host: &Host, count: usize) {
    let comparison = host.compare_digests().await.unwrap();
    assert!(comparison.all_equal() && comparison.replicas.len() == count, "{comparison:?}");
}

fn node<'a>(status: &'a Status, name: &str) -> &'a crate::NodeStatus {
    status.nodes.iter().find(|node| node.name == name).unwrap()
}
