//! One node, with a directory and ports of its own.

use crate::{Acsctl, Connection, Ports, Process, RawDevice, Signal, command, wait_for, wait_until};
use acs_sim::{Calling, FleetConfig, Login};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use tempfile::TempDir;

/// The user name that every node lets devices in with, unless its flags say otherwise or its file `logins` is removed.
pub const USER: &str = "testbed";
/// That user's password.
pub const PASSWORD: &str = "let-the-testbed-in";

/// A node, running or not. It runs in [`Node::home`], so flags can name files there by relative paths.
pub struct Node {
    /// Its `--name`.
    pub name: String,
    /// Further flags, with a shell's quoting, for its next start. One that the testbed gives by default is replaced.
    pub flags: String,
    /// The first three are for CWMP, the API and peers; the test may use the others.
    pub ports: Ports,
    process: Option<Process>,
    home: TempDir,
}

impl Node {
    /// A lone node that is ready.
    pub async fn start(flags: &str) -> Self {
        let mut node = Self::new("alone", flags);
        node.restart().await;
        node
    }

    /// A node that has not been started.
    pub fn new(name: &str, flags: &str) -> Self {
        let home = tempfile::Builder::new().prefix("acsd-test-").tempdir().expect("a temporary directory");
        let node = Self { name: name.into(), flags: flags.into(), ports: Ports::claim(), process: None, home };
        node.write("logins", format!("{USER}:{PASSWORD}\n"));
        node
    }

    /// Its working directory, which holds its data directory and its log.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file in its home.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(name);
        std::fs::write(&path, content).expect("a file in the node's home");
        path
    }

    /// Its `--data-dir`.
    pub fn data_dir(&self) -> PathBuf {
        self.home().join("data")
    }

    /// Where it serves devices.
    pub fn cwmp(&self) -> SocketAddr {
        self.ports.address(0)
    }

    /// Where it serves the API.
    pub fn api(&self) -> SocketAddr {
        self.ports.address(1)
    }

    /// Where it serves its peers.
    pub fn peer(&self) -> SocketAddr {
        self.ports.address(2)
    }

    /// What to point a device at.
    pub fn cwmp_url(&self) -> String {
        format!("http://{}/", self.cwmp())
    }

    /// The command that starts it.
    pub fn command(&self) -> Command {
        let mut defaults = vec![
            ("--name", self.name.clone()),
            ("--data-dir", "data".into()),
            ("--cwmp-listen", self.cwmp().to_string()),
            ("--cwmp-url", self.cwmp_url()),
            ("--api-listen", self.api().to_string()),
            ("--peer-listen", self.peer().to_string()),
        ];
        let is_given = |flag: &str| self.flags.split([' ', '=']).any(|word| word == flag);
        if !is_given("--open-access") && self.home().join("logins").exists() {
            defaults.push(("--cwmp-credentials-file", "logins".into()));
        }
        let mut command = command("acsd", &self.flags, self.home());
        for (flag, value) in defaults.into_iter().filter(|(flag, _)| !is_given(flag)) {
            command.args([flag, &value]);
        }
        if !is_given("--no-starter-policies") {
            command.arg("--no-starter-policies");
        }
        command
    }

    /// Starts it without waiting, after a `kill -9` if it is running.
    pub fn spawn(&mut self) {
        self.spawn_with(self.command());
    }

    /// Like [`Node::spawn`], with a [`Node::command`] that the test has changed.
    pub fn spawn_with(&mut self, command: Command) {
        self.process = None;
        self.process = Some(Process::spawn(command, self.home().join(&self.name)));
    }

    /// [`Node::spawn`], then [`Node::ready`].
    pub async fn restart(&mut self) {
        self.spawn();
        self.ready().await;
    }

    /// Whether `/readyz` says so now.
    pub async fn is_ready(&self) -> bool {
        let ask = async { Connection::open(self.cwmp()).await?.get("/readyz").await };
        ask.await.is_ok_and(|reply| reply.status == 200)
    }

    /// Waits until it is ready. Panics at once if it ends instead.
    pub async fn ready(&mut self) {
        let what = format!("{} to be ready", self.name);
        wait_until(&what, async || {
            assert_eq!(self.process().status(), None, "acsd ended while we waited for {what}");
            self.is_ready().await
        })
        .await;
    }

    /// Its latest process.
    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the node has been started")
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.process().signal(Signal::KILL);
        self.process().ended().await;
    }

    /// Sends SIGTERM, and waits for its end.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.process().signal(Signal::TERM);
        self.process().ended().await
    }

    /// SIGSTOP.
    pub fn pause(&mut self) {
        self.process().signal(Signal::STOP);
    }

    /// SIGCONT.
    pub fn resume(&mut self) {
        self.process().signal(Signal::CONT);
    }

    /// Kills it, and removes its data directory.
    pub async fn wipe(&mut self) {
        self.kill().await;
        std::fs::remove_dir_all(self.data_dir()).expect("the data directory can be removed");
    }

    /// All that it has logged, over all its starts.
    pub fn log(&self) -> String {
        self.process.as_ref().map(Process::log).unwrap_or_default()
    }

    /// Waits for a line of its log that has all of `parts`.
    pub async fn logged(&self, parts: &[&str]) -> String {
        let is_wanted = |line: &&str| parts.iter().all(|part| line.contains(part));
        let what = format!("{} to log {parts:?}", self.name);
        wait_for(&what, async || self.log().lines().find(is_wanted).map(Into::into)).await
    }

    /// `acsctl`, for this node alone.
    pub fn acsctl(&self) -> Acsctl {
        Acsctl::new(std::slice::from_ref(self))
    }

    /// One TR-098 device that has this node's URL and login, and makes no first or periodic call by itself.
    pub fn fleet_config(&self) -> FleetConfig {
        let (login, timeout) = (Login::new(USER, PASSWORD), crate::PATIENCE);
        FleetConfig { login, timeout, calling: Calling::OnDemand, ..FleetConfig::new(self.cwmp_url()) }
    }

    /// A device for hand-written exchanges with this node.
    pub fn raw_device(&self, serial_number: &str) -> RawDevice {
        RawDevice::new(self.cwmp(), serial_number)
    }
}
