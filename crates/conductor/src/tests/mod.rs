//! The real plan and the real state, with made-up devices and a fake clock.

mod offers;
mod pace;
mod time;

use crate::plan;
use acsd_model::{Calendar, DeviceNumber, Order, RunState, Step, TaskId, Time, Wake};
use acsd_state::{Command, Move, Outcome, Progress, Stage, Start};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);
const BOOT_TIME: Duration = Duration::from_mins(2);

fn get() -> Step {
    Step::Get(vec!["Device.".into()])
}

fn in_berlin(order: Order, cron: Option<&str>, window: Option<&str>) -> Order {
    let windows = window.into_iter().map(Into::into).collect();
    let calendar = Calendar { zone: "Europe/Berlin".into(), cron: cron.map(Into::into), windows };
    let mut order = Order { calendar: Some(calendar.into()), ..order };
    order.allow_time_for_limits();
    order
}

struct World {
    stage: Stage,
    /// The devices that answer no connection request, and those that a reboot kills.
    unreachable: BTreeSet<u32>,
    fragile: BTreeSet<u32>,
    /// When each restarting device is back.
    booting: BTreeMap<u32, Time>,
    /// Every step that a device was sent, in order.
    sent: Vec<(Time, TaskId, u32)>,
}

impl World {
    fn new(devices: u32) -> Self {
        let (unreachable, fragile, booting, sent) = Default::default();
        Self { stage: Stage::new(devices), unreachable, fragile, booting, sent }
    }

    /// Lets `time` pass, with a turn of the leader and the devices at every `tick`.
    fn run(&mut self, time: Duration, tick: Duration) {
        let end = self.stage.now + time;
        while self.stage.now < end {
            while self.conduct() {}
            self.stage.reap();
            let now = self.stage.now;
            for (device, _) in self.booting.extract_if(.., |_, back_at| *back_at <= now) {
                self.stage.inform(device, Some(Start::Boot), "");
            }
            self.wake();
            self.stage.pass(tick);
        }
    }

    /// Makes the moves that are due, and says whether there were any.
    fn conduct(&mut self) -> bool {
        let (view, now) = (self.stage.view(), self.stage.now);
        let decide = |task| {
            let mut decision = plan::next_move(view, task, now)?;
            if let Move::Start { members, filter, .. } = &mut decision
                && plan::must_choose(task)
            {
                let chosen = plan::choose(&self.stage.memory, &task.order, now).unwrap();
                (*members, *filter) = (Some(chosen.0), chosen.1);
            }
            Some(Command::Conduct { task: task.id, revision: task.course.revision, decision })
        };
        let moves: Vec<_> = view.agenda(now).filter_map(decide).collect();
        moves.iter().for_each(|command| assert_eq!(self.stage.apply(command.clone()), Outcome::Done));
        !moves.is_empty()
    }

    fn wake(&mut self) {
        let mut from = DeviceNumber(0);
        while let Some(device) = self.stage.view().next_device_with_tasks(from) {
            from.0 = device.0 + 1;
            if self.stage.view().wake_need(device).is_none_or(|need| need.from > self.stage.now) {
                continue;
            }
            if self.unreachable.contains(&device.0) || self.booting.contains_key(&device.0) {
                self.stage.apply(Command::NoteWakes(vec![(device, Wake::Silent)]));
            } else {
                self.session(device.0);
            }
        }
    }

    fn session(&mut self, device: u32) {
        let (now, stage) = (self.stage.now, &mut self.stage);
        stage.inform(device, None, "");
        while let Some(&task) = stage.view().work_for(DeviceNumber(device), TaskId(0), now).first() {
            assert_eq!(stage.claim(task, device), Outcome::Done);
            self.sent.push((now, task, device));
            if stage.job(task, device).awaits_restart() {
                stage.report(task, device, Progress::Accepted);
                self.booting
                    .insert(device, if self.fragile.contains(&device) { Time(u64::MAX) } else { now + BOOT_TIME });
                return;
            }
            stage.report(task, device, Stage::ended(None));
        }
    }

    fn state(&self, task: TaskId) -> RunState {
        self.stage.task(task).state(self.stage.now)
    }

    /// How long after the opening each step of a task, or of its occurrences, was sent.
    fn times(&self, task: TaskId) -> Vec<Duration> {
        let belongs = |id| id == task || self.stage.task(id).order.origin == acsd_model::Origin::Occurrence(task);
        self.sent.iter().filter(|(_, id, _)| belongs(*id)).map(|(at, ..)| at.since(Stage::OPENING)).collect()
    }
}
