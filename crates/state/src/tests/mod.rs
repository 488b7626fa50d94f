//! The state machine, driven by commands alone.

mod campaigns;
mod devices;
mod properties;
mod runs;

use crate::{Command, Move, Outcome, Refusal, Retention, Stage};
use acsd_machine::Machine;
use acsd_model::{DeviceNumber, DeviceSet, Order, RunState, Step, TaskId};
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

fn get() -> Step {
    Step::Get(vec!["Device.".into()])
}

fn add() -> Step {
    Step::AddObject("Device.NAT.PortMapping.".into())
}

fn refused(refusal: Refusal) -> Outcome {
    Outcome::Refused(refusal)
}

impl Stage {
    fn move_of(&self, task: TaskId, decision: Move) -> Command {
        Command::Conduct { task, revision: self.task(task).course.revision, decision }
    }

    fn decide(&mut self, task: TaskId, decision: Move) -> Outcome {
        self.apply(self.move_of(task, decision))
    }

    /// Makes a task, and starts it on these devices.
    fn launch(&mut self, order: Order, members: impl IntoIterator<Item = u32>) -> TaskId {
        let (task, members) = (self.submit(order), Some(DeviceSet::from_iter(members)));
        assert_eq!(self.decide(task, Move::Start { members, filter: None, window: None }), Outcome::Done);
        task
    }

    /// Claims the current step, which must be granted, and ends it.
    fn perform(&mut self, task: TaskId, device: u32, failure: Option<&str>) {
        assert_eq!(self.claim(task, device), Outcome::Done);
        assert_eq!(self.report(task, device, Self::ended(failure)), Outcome::Done);
    }

    fn state(&self, task: TaskId) -> RunState {
        self.task(task).state(self.now)
    }

    fn work(&self, device: u32) -> Vec<TaskId> {
        self.view().work_for(DeviceNumber(device), self.view().last_task(), self.now)
    }

    /// Drops all that is older than a day.
    fn prune(&mut self) {
        let (retention, mut cursor) = (Retention { events: DAY, tasks: DAY }, Vec::new());
        while let Some(prune) = self.view().plan_prune(retention, self.now, &mut cursor).unwrap() {
            self.apply(Command::Prune(prune));
        }
    }

    fn settle(&mut self) {
        self.memory.state.settle(&mut self.memory.records);
    }

    /// How many records there are of tasks, runs and request ids.
    fn task_records(&mut self) -> usize {
        self.settle();
        self.memory.records.0.keys().filter(|key| b"nopqtwx".contains(&key[0])).count()
    }
}
