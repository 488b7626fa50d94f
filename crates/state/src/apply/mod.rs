//! How commands change the state, a module for each family. A command that is refused has changed nothing.

mod devices;
mod groups;
mod informs;
mod moves;
mod outcomes;
mod runs;
mod tasks;

use crate::records::{self, Table};
use crate::{Change, Command, Control, Notice, Outcome, Prune, Refusal, State, View};
use acsd_machine::{RecordsMut, StorageError};
use acsd_model::{DeviceNumber, Event, EventKind, Task, Time};
pub use devices::MAX_TAGS;
pub use moves::MAX_BATCH;
use serde::{Deserialize, Serialize};
use std::time::Duration;
pub use tasks::{MAX_OPEN_TASKS, MAX_STANDING_TASKS, draft};
use xxhash_rust::xxh3::xxh3_64;

const RUNS_PRUNED_AT_ONCE: usize = 4096;
/// How much longer one sending of a request may take to be committed than another.
const MAX_TRANSIT: Duration = Duration::from_secs(30);

/// One command's access to the state.
pub(crate) struct Apply<'a> {
    pub(crate) state: &'a mut State,
    pub(crate) records: &'a mut dyn RecordsMut,
    pub(crate) now: Time,
    pub(crate) notices: &'a mut Vec<Notice>,
}

/// Why a command stopped short.
enum Stop {
    Refused(Refusal),
    Failed(StorageError),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<StorageError> for Stop {
    fn from(error: StorageError) -> Self {
        Self::Failed(error)
    }
}

type Applied<T = Outcome> = Result<T, Stop>;

fn require(holds: bool, otherwise: Refusal) -> Applied<()> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// What tells a repeated request from another one. A repeat may differ in what is worked out afresh each time that it
/// is sent: a time that was given as `+2h`, and which runs a retry finds.
#[derive(Serialize, Deserialize)]
struct Fingerprint {
    /// First, since pruning reads no further.
    received_at: Time,
    scheduled_for: Option<Time>,
    hash_of_the_rest: u32,
}

impl Fingerprint {
    fn new(mut change: Change, received_at: Time) -> Self {
        let scheduled_for = match &mut change {
            Change::CreateTask(order) => order.at.take(),
            Change::ControlTask(_, Control::Reschedule(at)) => at.take(),
            _ => None,
        };
        if let Change::CreateTask(order) = &mut change {
            order.only = None;
        }
        Self { received_at, scheduled_for, hash_of_the_rest: xxh3_64(&records::encode(&change)) as u32 }
    }

    fn repeats(&self, first: &Self) -> bool {
        let is_as_far_ahead = self.scheduled_for.zip(first.scheduled_for).is_some_and(|(at, first_at)| {
            let moved_on = first_at + self.received_at.since(first.received_at);
            at > first_at && at.since(moved_on).max(moved_on.since(at)) < MAX_TRANSIT
        });
        self.hash_of_the_rest == first.hash_of_the_rest
            && (self.scheduled_for == first.scheduled_for || is_as_far_ahead)
    }
}

impl Apply<'_> {
    pub(crate) fn run(&mut self, command: Command) -> Result<Outcome, StorageError> {
        let applied = match command {
            Command::RecordInform(inform) => self.record_inform(*inform),
            Command::RecordContacts(contacts) => self.record_contacts(&contacts),
            Command::RecordEvent(device, kind) => self.raise(device, kind).map(|()| Outcome::Done),
            Command::Request { id: None, change } => self.change(change),
            Command::Request { id: Some(id), change } => self.change_once(&id, change),
            Command::ClaimStep(claim) => self.claim_step(claim),
            Command::ReportStep(report) => self.report_step(*report),
            Command::NoteWakes(notes) => {
                notes.iter().try_for_each(|(device, wake)| self.note_wake(*device, wake)).map(|()| Outcome::Done)
            }
            Command::SkipRun(task, device) => self.skip_run(task, device),
            Command::ReapRuns(runs, served_since) => self.reap_runs(&runs, served_since),
            Command::Conduct { task, revision, decision } => self.make_move(task, revision, decision),
            Command::Prune(prune) => self.prune(prune),
            Command::Restored { former_cluster } => {
                self.state.counters.former_clusters.push((self.state.events.span().end, former_cluster));
                self.hold_tasks()
            }
        };
        match applied {
            Ok(outcome) => Ok(outcome),
            Err(Stop::Refused(refusal)) => Ok(Outcome::Refused(refusal)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    fn change(&mut self, change: Change) -> Applied {
        match change {
            Change::CreateTask(order) => self.create_task(*order).map(Outcome::Task),
            Change::ControlTask(task, control) => self.control_task(task, control),
            Change::PutGroup { group, replaces } => self.put_group(&group, replaces),
            Change::EditGroup { name, add, remove } => self.edit_group(&name, &add, &remove),
            Change::DeleteGroup(name) => self.delete_group(&name),
            Change::UpdateDevice { device, add_tags, remove_tags, mac, wake_login } => {
                self.update_device(self.number_of(&device)?, add_tags, &remove_tags, mac, wake_login)
            }
            Change::DeleteDevice(device) => self.delete_device(self.number_of(&device)?),
        }
    }

    fn change_once(&mut self, request_id: &str, change: Change) -> Applied {
        let (key, request) = (Table::Requests.key(request_id), Fingerprint::new(change.clone(), self.now));
        if let Some((first, outcome)) = records::get::<(Fingerprint, Outcome)>(self.records, &key)? {
            require(request.repeats(&first), Refusal::RequestIdReused)?;
            return Ok(outcome);
        }
        let outcome = self.change(change)?;
        records::put(self.records, key, &(request, &outcome));
        Ok(outcome)
    }

    fn prune(&mut self, prune: Prune) -> Applied {
        self.state.events.drop_before(self.records, prune.events_before);
        for id in prune.tasks {
            let Some(task) = records::get::<Task>(self.records, &Table::FinishedTasks.of_task(id))? else { continue };
            let mut members = self.view().members(&task)?;
            for device in members.iter().take(RUNS_PRUNED_AT_ONCE) {
                self.records.delete(Table::FinishedRuns.of_run(DeviceNumber(device), id));
            }
            members.remove_smallest(RUNS_PRUNED_AT_ONCE as u64);
            if members.is_empty() {
                self.records.delete(Table::Members.of_task(id));
                self.records.delete(Table::FinishedTasks.of_task(id));
            } else {
                records::put(self.records, Table::Members.of_task(id), &members);
            }
        }
        prune.requests.iter().for_each(|id| self.records.delete(Table::Requests.key(id)));
        Ok(Outcome::Done)
    }

    fn view(&self) -> View<'_> {
        View::new(self.state, self.records)
    }

    fn number_of(&self, device: &str) -> Applied<DeviceNumber> {
        Ok(self.state.fleet.number_of(device).ok_or(Refusal::NoDevice)?)
    }

    fn raise(&mut self, device: DeviceNumber, kind: EventKind) -> Applied<()> {
        let (row, activity) = self.state.fleet.get(device).ok_or(Refusal::NoDevice)?;
        let event = Event { at: self.now, device: row.id.clone(), kind, previous: activity.last_event };
        let number = self.state.events.append(self.records, event);
        self.state.fleet.activity_mut(device).ok_or(Refusal::NoDevice)?.last_event = Some(number);
        Ok(())
    }
}
