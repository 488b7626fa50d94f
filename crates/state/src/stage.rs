//! The state in memory with a clock that is moved by hand, for tests that play its devices and operators.

use crate::{Change, ClaimStep, Command, Control, Learnt, MemoryState, Outcome, Progress, RecordInform, ReportStep};
use crate::{Start, View};
use acsd_model::{DeviceId, DeviceNumber, Failure, InformCode, Job, Model, Order, Step, Target, Task, TaskId, Time};
use std::time::Duration;

/// Its methods panic if what they are to act on does not exist.
pub struct Stage {
    /// The state.
    pub memory: MemoryState,
    /// The stamp of the next command.
    pub now: Time,
    /// When the last outage ended.
    pub served_since: Time,
}

impl Stage {
    /// Midnight UTC on Wednesday 24 March 2027, four days before Europe's clocks go forward.
    pub const OPENING: Time = Time::from_seconds(1_805_846_400);

    /// A fleet of this many devices, numbered from 0, that last called an hour before the opening.
    pub fn new(devices: u32) -> Self {
        let now = Self::OPENING - Duration::from_hours(1);
        let mut stage = Self { memory: MemoryState::default(), now, served_since: now };
        (0..devices).for_each(|device| _ = stage.inform(device, Some(Start::Bootstrap), ""));
        Self { now: Self::OPENING, ..stage }
    }

    /// The id of the device that was given this number.
    pub fn id(device: u32) -> DeviceId {
        DeviceId::new("02AC50", "", &device.to_string())
    }

    /// An order for one device, with every default.
    pub fn order_for(device: u32, steps: &[Step]) -> Order {
        Order::new(Target::Device(Self::id(device)), steps.into())
    }

    /// An order for the whole fleet, with every default.
    pub fn order_for_all(steps: &[Step]) -> Order {
        Order::new(Target::Filter(String::new()), steps.into())
    }

    /// A view of the state.
    pub fn view(&self) -> View<'_> {
        self.memory.view()
    }

    /// Moves the clock on.
    pub fn pass(&mut self, time: Duration) {
        self.now = self.now + time;
    }

    /// Moves the clock on, with the cluster down meanwhile.
    pub fn outage(&mut self, time: Duration) {
        self.pass(time);
        self.served_since = self.now;
    }

    /// Applies a command now.
    pub fn apply(&mut self, command: Command) -> Outcome {
        self.memory.apply(self.now, command)
    }

    /// Applies an operator's change.
    pub fn change(&mut self, change: Change) -> Outcome {
        self.apply(Command::Request { id: None, change })
    }

    /// Makes a task, which must not be refused.
    pub fn submit(&mut self, order: Order) -> TaskId {
        match self.change(order.into()) {
            Outcome::Task(task) => task,
            other => panic!("no task was made: {other:?}"),
        }
    }

    /// Steers a task.
    pub fn control(&mut self, task: TaskId, control: Control) -> Outcome {
        self.change(Change::ControlTask(task, control))
    }

    /// Adds a tag to a device, or removes it.
    pub fn tag(&mut self, device: u32, tag: &str, has_it: bool) -> Outcome {
        let tags = |are_wanted| if are_wanted { vec![tag.to_owned()] } else { Vec::new() };
        let (device, add_tags, remove_tags) = (Self::id(device).to_string(), tags(has_it), tags(!has_it));
        self.change(Change::UpdateDevice { device, add_tags, remove_tags, mac: None, wake_login: None })
    }

    /// Begins a session, with an Inform that names `command_key`.
    pub fn inform(&mut self, device: u32, start: Option<Start>, command_key: &str) -> Outcome {
        self.apply(self.inform_command(device, start, command_key))
    }

    /// The command of [`Self::inform`].
    pub fn inform_command(&self, device: u32, start: Option<Start>, command_key: &str) -> Command {
        let code = if start.is_some() { "1 BOOT" } else { "6 CONNECTION REQUEST" }.into();
        Command::RecordInform(Box::new(RecordInform {
            id: Self::id(device),
            serial_number: device.to_string(),
            model: Some(Model { oui: "02AC50".into(), ..Model::default() }),
            address: [192, 0, 2, 1].into(),
            codes: vec![InformCode { code, command_key: command_key.into() }],
            start,
            changed: Vec::new(),
            is_routine: start.is_none(),
            learnt: self.nothing_learnt(device),
        }))
    }

    fn nothing_learnt(&self, device: u32) -> Learnt {
        let row = self.view().find(Self::id(device).as_str());
        Learnt { tree_revision: row.map_or(0, |row| row.activity.tree_revision), ..Learnt::default() }
    }

    /// The claim that the device's newest session would make for the run's current step.
    pub fn claim_of(&self, task: TaskId, device: u32) -> ClaimStep {
        let job = self.job(task, device);
        ClaimStep {
            task,
            device: job.device,
            revision: job.run.revision,
            epoch: self.view().epoch(),
            attempts: job.run.claim.as_ref().map_or(0, |claim| claim.attempts).saturating_add(1),
            key: (!matches!(job.current_step(), Some(Step::Get(_) | Step::Verify(_)))).then(|| job.step_key(0)),
            memo: None,
        }
    }

    /// Makes that claim.
    pub fn claim(&mut self, task: TaskId, device: u32) -> Outcome {
        self.apply(Command::ClaimStep(self.claim_of(task, device)))
    }

    /// The report of the session that made the run's latest claim.
    pub fn report_of(&self, task: TaskId, device: u32, progress: Progress) -> Command {
        let Job { run, device: number, .. } = self.job(task, device);
        let (revision, key, learnt) =
            (run.revision, run.claim.and_then(|claim| claim.key), self.nothing_learnt(device));
        Command::ReportStep(Box::new(ReportStep { task, device: number, revision, key, progress, learnt }))
    }

    /// Makes that report.
    pub fn report(&mut self, task: TaskId, device: u32, progress: Progress) -> Outcome {
        self.apply(self.report_of(task, device, progress))
    }

    /// The end of a step, in a failure if one is given.
    pub fn ended(failure: Option<&str>) -> Progress {
        Progress::Ended { output: Default::default(), failure: failure.map(Failure::finding) }
    }

    /// Has the reaper deal with every run that is overdue.
    pub fn reap(&mut self) {
        let overdue: Vec<_> = self.view().overdue_runs(self.now).collect();
        if !overdue.is_empty() {
            self.apply(Command::ReapRuns(overdue, self.served_since));
        }
    }

    /// A task, finished or not.
    pub fn task(&self, task: TaskId) -> Task {
        self.view().task(task).ok().flatten().expect("the task is kept").into_owned()
    }

    /// What has become of one of a task's devices.
    pub fn job(&self, task: TaskId, device: u32) -> Job {
        self.view().job_of_member(&self.task(task), DeviceNumber(device)).expect("records in memory are readable")
    }
}
