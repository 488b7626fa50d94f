//! A node in memory. It drives one session at a time, and checks that no change is sent without a committed claim.

use acsd_cwmp::{AcsMessage, AcsRequest, CpeMessage, CpeRequest, Envelope};
use acsd_model::tree::Tree;
use acsd_model::{DeviceId, Order, Run, Step, Target, TaskId, Time, Vault, normalise_steps};
use acsd_session::{Action, Ending, Host, Input, Session};
use acsd_state::{Command, MemoryState, Outcome, Reader, View};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const START: Time = Time::from_seconds(1_800_000_000);
const TICK: Duration = Duration::from_millis(10);

struct Shared(Mutex<MemoryState>);

impl Reader for Shared {
    fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        read(self.0.lock().unwrap().view())
    }
}

/// What the node sends next, or how the session ended.
pub(crate) type Turn = Result<Envelope<AcsMessage>, Ending>;

/// Where the node dies, around its next commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Crash {
    BeforeCommit,
    AfterCommit,
}

pub(crate) struct Acs {
    host: Arc<Host<Shared>>,
    pub(crate) now: Time,
    pub(crate) crash: Option<Crash>,
    /// The commands that sessions have committed.
    pub(crate) log: Vec<Command>,
    pub(crate) barriers: usize,
    pub(crate) session: Option<Session>,
    /// The device that called last.
    device: Option<DeviceId>,
}

impl Acs {
    pub(crate) fn new() -> Self {
        let host =
            Host { state: Shared(Mutex::default()), vault: Vault::new([7; 32]), cluster_id: 1, started_at: START };
        Self { host: host.into(), now: START, crash: None, log: Vec::new(), barriers: 0, session: None, device: None }
    }

    /// Gives the device that called last a task.
    pub(crate) fn queue(&mut self, steps: Vec<Step>) -> TaskId {
        let (device, steps) = (self.device.clone().unwrap(), normalise_steps(steps).unwrap());
        let change = Order::new(Target::Device(device), steps).into();
        match self.apply(Command::Request { id: None, change }) {
            Outcome::Task(id) => id,
            other => panic!("{other:?}"),
        }
    }

    pub(crate) fn last_task(&self) -> TaskId {
        self.host.state.view(|view| view.last_task())
    }

    pub(crate) fn run(&self, task: TaskId) -> Run {
        self.host.state.view(|view| view.sole_job(task)).unwrap().unwrap().run
    }

    /// What is stored of the device that called last.
    pub(crate) fn tree(&self) -> Tree {
        let id = self.device.as_ref().unwrap().as_str();
        self.host.state.view(|view| view.layers(view.find(id).unwrap().number)).unwrap().tree().unwrap()
    }

    pub(crate) fn open(&mut self, Envelope { header, body }: Envelope<CpeMessage>) -> Turn {
        let CpeMessage::Request(CpeRequest::Inform(inform)) = body else { panic!("{body:?} is no Inform") };
        let id = DeviceId::new(&inform.device.oui, &inform.device.product_class, &inform.device.serial_number);
        self.device = Some(id.clone());
        let address = Ipv4Addr::new(192, 0, 2, 1).into();
        let (session, action) = Session::open(self.host.clone(), self.now, address, id, header, inform);
        self.drive(session, action)
    }

    pub(crate) fn send(&mut self, input: Input) -> Turn {
        let mut session = self.session.take().expect("a session is open");
        let action = session.handle(self.now, input);
        self.drive(session, action)
    }

    fn drive(&mut self, mut session: Session, mut action: Action) -> Turn {
        let mut claimed_key = None;
        loop {
            let input = match action {
                Action::End(ending) => return Err(ending),
                Action::Reply(reply) => {
                    if let Some(key) = key_of_change(&reply.body) {
                        assert!(claimed_key.is_some_and(|own| key.is_none_or(|key| own == key)), "unclaimed {reply:?}");
                    }
                    self.session = Some(session);
                    return Ok(*reply);
                }
                Action::CatchUp => {
                    self.barriers += 1;
                    Input::CaughtUp
                }
                Action::Commit(command) => {
                    let crash = self.crash.take();
                    let outcome = (crash != Some(Crash::BeforeCommit)).then(|| self.apply(command.clone()));
                    let Some(outcome) = outcome.filter(|_| crash.is_none()) else { return Err(Ending::Interrupted) };
                    if let (Command::ClaimStep(claim), false) = (&command, matches!(outcome, Outcome::Refused(_))) {
                        claimed_key.clone_from(&claim.key);
                    }
                    self.log.push(command);
                    Input::Committed(outcome)
                }
            };
            action = session.handle(self.now, input);
        }
    }

    fn apply(&mut self, command: Command) -> Outcome {
        self.now = self.now + TICK;
        self.host.state.0.lock().unwrap().apply(self.now, command)
    }
}

/// `None` unless the message changes the device; then its key, if its method has one.
pub(crate) fn key_of_change(message: &AcsMessage) -> Option<Option<&str>> {
    let AcsMessage::Request(request) = message else { return None };
    match request {
        AcsRequest::SetParameterValues { parameter_key: key, .. }
        | AcsRequest::AddObject { parameter_key: key, .. }
        | AcsRequest::DeleteObject { parameter_key: key, .. }
        | AcsRequest::Reboot { command_key: key }
        | AcsRequest::ScheduleInform { command_key: key, .. } => Some(Some(key)),
        other => (!other.name().starts_with("Get")).then_some(None),
    }
}
