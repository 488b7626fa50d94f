//! A node with its waker, and a device that answers as a test tells it to.

use acsd_cluster::{Config, Keyring, Node};
use acsd_model::tree::{Node as TreeNode, Tree};
use acsd_model::{DataModel, DeviceId, DeviceNumber, Model, Order, Step, Target, TaskId, ValueType, Vault, Wake};
use acsd_state::{Change, Command, Learnt, Outcome, RecordInform, State, TreeUpdate, View};
use acsd_store::DataDir;
use acsd_waker::{Sessions, Settings, Waker};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
pub(crate) const CAPACITY: usize = 1000;

pub(crate) async fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let wait = async {
        loop {
            match probe() {
                Some(found) => return found,
                None => sleep(Duration::from_millis(10)).await,
            }
        }
    };
    timeout(Duration::from_secs(60), wait).await.unwrap_or_else(|_| panic!("timed out waiting for {what}"))
}

#[derive(Default)]
pub(crate) struct OpenSessions {
    pub(crate) devices: Mutex<BTreeSet<DeviceNumber>>,
    /// Those of devices that the test does not follow.
    pub(crate) others: AtomicUsize,
    /// How often the waker has asked how many are open, and about a device that has one.
    pub(crate) counted: AtomicUsize,
    pub(crate) found: AtomicUsize,
}

impl Sessions for OpenSessions {
    fn open(&self) -> usize {
        self.counted.fetch_add(1, SeqCst);
        self.devices.lock().len() + self.others.load(SeqCst)
    }

    fn capacity(&self) -> usize {
        CAPACITY
    }

    fn last_heard(&self, device: DeviceNumber) -> Option<Duration> {
        let is_open = self.devices.lock().contains(&device);
        self.found.fetch_add(usize::from(is_open), SeqCst);
        is_open.then_some(Duration::ZERO)
    }
}

pub(crate) struct Bench {
    pub(crate) node: Node<State>,
    pub(crate) sessions: Arc<OpenSessions>,
    pub(crate) waker: Waker,
    running: Option<DropGuard>,
    _dir: tempfile::TempDir,
}

impl Bench {
    pub(crate) async fn new(settings: Settings) -> Self {
        let mut bench = Self::idle("solo", None, settings).await;
        bench.start_waking();
        bench
    }

    /// A node whose waker does not run yet.
    pub(crate) async fn idle(name: &str, join: Option<&Self>, settings: Settings) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut config = Config::new(name, (LOOPBACK, 0).into(), Keyring::new(&[7; 32], None).unwrap());
        config.join.extend(join.map(|other| other.node.peer_address()));
        let node = Node::start(DataDir::open(dir.path().join("data")).unwrap(), config).await.unwrap();
        node.formed().await;
        let waker = Waker::new(node.clone(), settings).await.unwrap();
        let answering = waker.clone();
        node.serve_calls(move |request| {
            let waker = answering.clone();
            Box::pin(async move { waker.answer_call(request.slice(1..)).await })
        });
        Self { node, sessions: Arc::default(), waker, running: None, _dir: dir }
    }

    pub(crate) fn start_waking(&mut self) {
        let stop = CancellationToken::new();
        tokio::spawn(self.waker.clone().run(self.sessions.clone(), stop.clone()));
        self.running = Some(stop.drop_guard());
    }

    pub(crate) fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        self.node.read(|state, records| read(View::new(state, records)))
    }

    /// Records an Inform from `address` with these parameters of `ManagementServer.`.
    pub(crate) async fn inform(&self, id: &DeviceId, address: IpAddr, settings: &[(&str, &str)]) -> DeviceNumber {
        let mut tree = Tree::default();
        for (name, text) in settings {
            let path = format!("Device.ManagementServer.{name}");
            let value = Vault::new(self.node.data_key()).protect(id, &path, text.to_string());
            tree.update(path, TreeNode::read(Some(ValueType::STRING), value, self.node.now()));
        }
        let recent = tree.to_bytes().into();
        let tree = TreeUpdate { shape: Default::default(), new_shape: None, base: None, recent, inform_digest: 0 };
        let tree_revision = self.view(|view| view.find(id.as_str()).map_or(0, |row| row.activity.tree_revision));
        let inform = RecordInform {
            id: id.clone(),
            serial_number: id.as_str().into(),
            model: Some(Model { data_model: Some(DataModel::Tr181), ..Model::default() }),
            address,
            codes: Vec::new(),
            start: None,
            is_routine: true,
            changed: Vec::new(),
            learnt: Learnt { tree_revision, tree: Some(tree), ..Learnt::default() },
        };
        match self.node.propose(Command::RecordInform(Box::new(inform))).await.unwrap() {
            Outcome::Informed { device, .. } => device,
            other => panic!("the Inform was not recorded: {other:?}"),
        }
    }

    /// A new device on loopback that has this `ConnectionRequestURL`.
    pub(crate) async fn add(&self, url: &str) -> (DeviceId, DeviceNumber) {
        let id = new_id();
        let number = self.inform(&id, LOOPBACK, &[("ConnectionRequestURL", url)]).await;
        (id, number)
    }

    pub(crate) async fn change(&self, change: Change) -> Outcome {
        let outcome = self.node.propose(Command::Request { id: None, change }).await.unwrap();
        assert!(!matches!(outcome, Outcome::Refused(_)), "{outcome:?}");
        outcome
    }

    pub(crate) async fn give_task(&self, id: &DeviceId) -> TaskId {
        let steps = vec![Step::Get(vec!["Device.DeviceInfo.UpTime".into()])];
        let change = Order::new(Target::Device(id.clone()), steps).into();
        let Outcome::Task(task) = self.change(change).await else { panic!("no task was created") };
        task
    }

    pub(crate) fn note_on(&self, task: TaskId) -> Option<Wake> {
        Some(self.view(|view| view.sole_job(task)).unwrap()?.run.wake?.1)
    }

    /// Gives the device a task, and checks what its operator is told.
    pub(crate) async fn is_unreachable(&self, id: &DeviceId, expected: &str) {
        let task = self.give_task(id).await;
        let note = until(expected, || self.note_on(task)).await;
        assert!(matches!(&note, Wake::Unreachable(cause) if cause.contains(expected)), "{note:?} lacks {expected:?}");
    }
}

pub(crate) fn new_id() -> DeviceId {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    DeviceId::new("02AC50", "", &MADE.fetch_add(1, SeqCst).to_string())
}

/// An HTTP listener that keeps the head of each request.
pub(crate) struct MockDevice {
    pub(crate) address: SocketAddr,
    pub(crate) requests: Arc<Mutex<Vec<String>>>,
}

impl MockDevice {
    pub(crate) async fn accepting() -> Self {
        Self::new(|_| reply("200 OK", "")).await
    }

    /// An empty reply is silence.
    pub(crate) async fn new(answer: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((LOOPBACK, 0)).await.unwrap();
        let device = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let (requests, answer) = (device.requests.clone(), Arc::new(answer));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (requests, answer, mut stream) = (requests.clone(), answer.clone(), BufReader::new(stream));
                tokio::spawn(async move {
                    let mut head = String::new();
                    while stream.read_line(&mut head).await.unwrap_or(0) > 0 {
                        if head.ends_with("\r\n\r\n") {
                            let reply = answer(&head);
                            requests.lock().push(std::mem::take(&mut head));
                            let _ = stream.write_all(reply.as_bytes()).await;
                        }
                    }
                });
            }
        });
        device
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/wake", self.address)
    }

    pub(crate) fn count(&self) -> usize {
        self.requests.lock().len()
    }

    pub(crate) async fn has_had(&self, count: usize) {
        until(&format!("{count} requests"), || (self.count() >= count).then_some(())).await;
    }
}

pub(crate) fn reply(status: &str, headers: &str) -> String {
    format!("HTTP/1.1 {status}\r\n{headers}Content-Length: 0\r\n\r\n")
}
