//! A real node behind the real API, with the test playing its devices.

use acsd_api::{Api, RefusedLogin};
use acsd_cluster::{Config, Keyring, Node};
use acsd_model::tree::{Node as TreeNode, Tree};
use acsd_model::{DeviceId, DeviceNumber, Failure, InformCode, Model, StepOutput, TaskId, Time, ValueType, Vault};
use acsd_state::{ClaimStep, Command, Learnt, Outcome, Progress, RecordInform, ReportStep, State, TreeUpdate, View};
use acsd_store::DataDir;
use serde_json::Value;
use std::process::Stdio;
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub(crate) const DEVICE: &str = "02AC50-0";

pub(crate) struct Bench {
    pub(crate) node: Node<State>,
    pub(crate) endpoint: String,
    pub(crate) stop: CancellationToken,
    pub(crate) dir: tempfile::TempDir,
}

pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Bench {
    /// A node that knows [`DEVICE`].
    pub(crate) async fn new() -> Self {
        let bench = Self::start(|_| {}).await;
        bench.node.formed().await;
        bench.register(0..1).await;
        bench
    }

    pub(crate) async fn start(adjust: impl FnOnce(&mut Config)) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut config = Config::new("solo", ([127, 0, 0, 1], 0).into(), Keyring::new(&[7; 32], None).unwrap());
        adjust(&mut config);
        let node = Node::start(DataDir::open(dir.path().join("acsd-data")).unwrap(), config).await.unwrap();
        std::fs::write(dir.path().join("acsd-data/admin.token"), "\u{feff}sesame\r\n").unwrap();
        let mut bench = Self { node, endpoint: String::new(), stop: CancellationToken::new(), dir };
        bench.endpoint = bench.serve(None, bench.stop.clone()).await;
        bench
    }

    /// Opens another port to the same node.
    pub(crate) async fn serve(&self, tls: Option<rustls::ServerConfig>, stop: CancellationToken) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = listener.local_addr().unwrap().to_string();
        let refused = RefusedLogin {
            address: [192, 0, 2, 9].into(),
            device: None,
            username: Some("cpe".into()),
            reason: "wrong password".into(),
            attempts: 3,
            last_at: Time(1000),
        };
        let refused_logins = Arc::new(move || vec![refused.clone()]);
        let api =
            Api { node: self.node.clone(), tokens: vec!["sesame".into()], tls: tls.map(Arc::new), refused_logins };
        tokio::spawn(acsd_api::serve(api, listener, stop));
        endpoint
    }

    pub(crate) fn tree(&self, id: &DeviceId, values: &[(&str, &str)]) -> Tree {
        let (vault, mut tree) = (Vault::new(self.node.data_key()), Tree::default());
        for (path, text) in values {
            let value = vault.protect(id, path, text.to_string());
            tree.update(path.to_string(), TreeNode::read(Some(ValueType::STRING), value, self.node.now()));
        }
        tree
    }

    pub(crate) async fn register(&self, serials: std::ops::Range<u32>) {
        let mut informs = tokio::task::JoinSet::new();
        for serial in serials.map(|serial| serial.to_string()) {
            let id = DeviceId::new("02AC50", "", &serial);
            let values = [
                ("Device.Info.UpTime", &*serial),
                ("Device.Host.10.Name", "\x1b[2Jtv\u{9b}"),
                ("Device.Host.2.Name", ""),
                ("Device.Password", "hunter2"),
            ];
            let mut tree = self.tree(&id, &values);
            tree.update("Device.Unread".into(), TreeNode::default());
            let recent = tree.to_bytes().into();
            let tree = TreeUpdate { shape: Default::default(), new_shape: None, base: None, recent, inform_digest: 0 };
            let inform = RecordInform {
                id,
                serial_number: serial,
                model: Some(Model { oui: "02AC50".into(), ..Model::default() }),
                address: [192, 0, 2, 1].into(),
                codes: vec![InformCode { code: "1 BOOT".into(), command_key: String::new() }],
                start: None,
                is_routine: false,
                changed: Vec::new(),
                learnt: Learnt { tree: Some(tree), ..Learnt::default() },
            };
            let node = self.node.clone();
            informs.spawn(async move { node.propose(Command::RecordInform(Box::new(inform))).await.unwrap() });
        }
        assert!(informs.join_all().await.iter().all(|outcome| matches!(outcome, Outcome::Informed { .. })));
    }

    pub(crate) fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        self.node.read(|state, records| read(View::new(state, records)))
    }

    /// Ends the current step of task 1 as a session would.
    pub(crate) async fn end_step(&self, output: StepOutput, failure: Option<Failure>) {
        let (task, device) = (TaskId(1), DeviceNumber(0));
        let (revision, epoch) = self.view(|view| (view.sole_job(task).unwrap().unwrap().run.revision, view.epoch()));
        let claim = ClaimStep { task, device, revision, epoch, attempts: 1, key: None, memo: None };
        let progress = Progress::Ended { output, failure };
        let tree_revision = self.view(|view| view.find(DEVICE).unwrap().activity.tree_revision);
        let learnt = Learnt { tree_revision, ..Learnt::default() };
        let report = ReportStep { task, device, revision: revision + 1, key: None, progress, learnt };
        for command in [Command::ClaimStep(claim), Command::ReportStep(Box::new(report))] {
            assert!(!matches!(self.node.propose(command).await.unwrap(), Outcome::Refused(_)));
        }
    }

    /// `line` is split at spaces; `ID` is [`DEVICE`].
    pub(crate) fn command(&self, line: &str) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_acsctl"));
        command.args(line.split(' ').map(|word| if word == "ID" { DEVICE } else { word }));
        command.current_dir(self.dir.path()).env_clear().env("ACSCTL_ENDPOINTS", &self.endpoint);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    pub(crate) async fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    pub(crate) async fn json(&self, line: &str) -> Value {
        let ran = self.run(&format!("{line} -o json")).await;
        assert_eq!(ran.code, 0, "{line}: {}", ran.err);
        serde_json::from_str(&ran.out).unwrap()
    }

    pub(crate) async fn fails(&self, line: &str, code: i32, message: &str) {
        let ran = self.run(line).await;
        assert!(ran.code == code && ran.err.contains(message), "{line}: exit {}: {}", ran.code, ran.err);
    }
}
