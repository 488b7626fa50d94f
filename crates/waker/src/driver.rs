//! Feeds the scheduler with time, notices, sweeps and outcomes, and carries out what it decides.
//!
//! The state is locked for one device, or one short stretch of a sweep, at a time.

use crate::Shared;
use crate::policy::Policy;
use acsd_cluster::Partitions;
use acsd_model::{DeviceNumber, Time, Wake, WakeNeed};
use acsd_scheduler::{Facts, Outcome, Request, SWEEP_EVERY, Scheduler, TURN};
use acsd_state::{Command, Notice, View};
use rustix::process::{Resource, getrlimit};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::sync::broadcast::{Receiver, error::RecvError, error::TryRecvError};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

/// The most requests under way at once, if the limit on open files allows.
const MAX_SOCKETS: u64 = 4096;
/// A sweep reads this many devices under one lock, and that many stretches in a turn.
const STRETCH: usize = 256;
const STRETCHES_IN_TURN: usize = 16;
const MAX_NOTES: usize = 512;
/// The pause between batches of notes, which keeps a fleet that is down from filling the log.
const NOTE_GAP: Duration = Duration::from_millis(50);

struct Driver {
    reader: Reader,
    scheduler: Scheduler,
    /// Where the present sweep goes on.
    sweep: Option<DeviceNumber>,
    next_sweep: Time,
    /// Requests that wait to hear whether their devices are in session on another node.
    checks: JoinSet<Vec<(Request, bool)>>,
    requests: JoinSet<(DeviceNumber, Outcome)>,
    noting: JoinSet<()>,
}

/// Runs until it is dropped, which ends its requests too.
pub(crate) async fn drive(shared: Arc<Shared>) {
    let (mut notices, mut partitions) = (shared.node.notices(), shared.node.partitions());
    // The other three quarters are for sessions and storage.
    let sockets = getrlimit(Resource::Nofile).current.map_or(MAX_SOCKETS, |files| (files / 4).clamp(1, MAX_SOCKETS));
    let mut driver = Driver {
        reader: Reader::new(shared, partitions.borrow().clone()),
        scheduler: Scheduler::new(sockets as usize, rand::random()),
        sweep: None,
        next_sweep: Time(0),
        checks: JoinSet::new(),
        requests: JoinSet::new(),
        noting: JoinSet::new(),
    };
    partitions.mark_changed();
    loop {
        driver.reader.tick();
        if partitions.has_changed().unwrap_or(false) {
            driver.reader.partitions = partitions.borrow_and_update().clone();
            driver.reader.shared.meet_peers(&driver.reader.partitions);
            driver.hear(Notice::Sweep);
        }
        driver.hear_all(&mut notices);
        let idle_until = driver.turn();
        sleep(TURN).await;
        let Some(idle_until) = idle_until else { continue };
        tokio::select! {
            () = sleep_until(idle_until) => {}
            Ok(()) = partitions.changed() => partitions.mark_changed(),
            notice = next_hint(&mut notices) => {
                driver.reader.tick();
                driver.hear(notice);
            }
        }
    }
}

async fn next_hint(notices: &mut Receiver<Notice>) -> Notice {
    loop {
        match notices.recv().await {
            Ok(notice @ (Notice::Work(_) | Notice::Sweep)) => return notice,
            Ok(_) => {}
            Err(RecvError::Lagged(_)) => return Notice::Sweep,
            Err(RecvError::Closed) => std::future::pending().await,
        }
    }
}

impl Driver {
    fn hear_all(&mut self, notices: &mut Receiver<Notice>) {
        for _ in 0..notices.len() {
            match notices.try_recv() {
                Ok(notice) => self.hear(notice),
                Err(TryRecvError::Lagged(_)) => self.hear(Notice::Sweep),
                Err(TryRecvError::Empty | TryRecvError::Closed) => break,
            }
        }
    }

    fn hear(&mut self, notice: Notice) {
        if notice == Notice::Sweep {
            self.next_sweep = Time(0);
        } else if let Notice::Work(device) = notice
            && let Some(facts) = self.reader.facts(device)
        {
            self.scheduler.nudge(self.reader.now, device, &facts);
        }
    }

    /// Returns how long there is nothing more to do, if there is nothing now.
    fn turn(&mut self) -> Option<Instant> {
        let (shared, now) = (self.reader.shared.clone(), self.reader.now);
        self.sweep_on();
        while let Some(checked) = self.checks.try_join_next() {
            self.send(checked.expect("a check neither panics nor is aborted"));
        }
        while let Some(ended) = self.requests.try_join_next() {
            let (device, outcome) = ended.expect("a request neither panics nor is aborted");
            self.scheduler.finish(now, device, outcome, self.reader.facts(device));
        }
        shared.expected.store(self.scheduler.expected(), Relaxed);
        let mut loads = shared.peers.loads();
        loads.extend(shared.load());
        // Without a majority, a device that called would be refused.
        let loads = if shared.node.is_ready() { &loads[..] } else { &[] };
        let requests = self.scheduler.turn(now, loads, |device| self.reader.facts(device));
        shared.expected.store(self.scheduler.expected(), Relaxed);
        shared.peers.set_busy(self.scheduler.has_waiting());
        if shared.peers.is_empty() {
            self.send(requests.into_iter().map(|request| (request, false)));
        } else if !requests.is_empty() {
            self.checks.spawn(async move { shared.find_sessions_elsewhere(requests).await });
        }
        self.note();

        let is_idle = self.sweep.is_none() && self.checks.is_empty() && self.requests.is_empty();
        let next = self.scheduler.next_turn(now).map_or(self.next_sweep, |next| next.min(self.next_sweep));
        (is_idle && !self.scheduler.has_notes()).then(|| self.reader.started + Duration::from_millis(next.0))
    }

    fn send(&mut self, requests: impl IntoIterator<Item = (Request, bool)>) {
        for (request, is_in_session) in requests {
            let shared = self.reader.shared.clone();
            self.requests.spawn(async move { (request.device, shared.wake(request, is_in_session).await) });
        }
    }

    /// A sweep that is asked for during another follows it, so that constant asking starves no device.
    fn sweep_on(&mut self) {
        let Reader { shared, now, .. } = &self.reader;
        if self.sweep.is_none() && self.next_sweep <= *now {
            (self.sweep, self.next_sweep) = (Some(DeviceNumber(0)), *now + SWEEP_EVERY);
            *shared.policy.write() = Policy::survey(&shared.node, &shared.settings);
        }
        for _ in 0..STRETCHES_IN_TURN {
            let Some(from) = self.sweep else { return };
            let found;
            (found, self.sweep) = self.reader.stretch(from);
            for (device, facts) in found {
                self.scheduler.found(*now, device, &facts);
            }
        }
    }

    fn note(&mut self) {
        self.noting.try_join_next();
        if self.noting.is_empty() && self.scheduler.has_notes() {
            self.noting.spawn(propose_notes(self.reader.shared.clone(), self.scheduler.take_notes(MAX_NOTES)));
        }
    }
}

/// The scheduler says each thing once, so a batch is proposed until it is committed.
async fn propose_notes(shared: Arc<Shared>, notes: Vec<(DeviceNumber, Wake)>) {
    while let Err(error) = shared.node.propose(Command::NoteWakes(notes.clone())).await {
        tracing::debug!(%error, "cannot record why devices were not woken; trying again");
        sleep(Duration::from_secs(1)).await;
    }
    sleep(NOTE_GAP).await;
}

/// Reads facts for the scheduler, whose clock counts from the start and so never jumps.
struct Reader {
    shared: Arc<Shared>,
    partitions: Arc<Partitions>,
    started: Instant,
    now: Time,
    wall_clock: Time,
}

impl Reader {
    fn new(shared: Arc<Shared>, partitions: Arc<Partitions>) -> Self {
        Self { partitions, started: Instant::now(), now: Time(0), wall_clock: shared.node.now(), shared }
    }

    fn tick(&mut self) {
        (self.now, self.wall_clock) = (Time(0) + self.started.elapsed(), self.shared.node.now());
    }

    fn facts(&self, device: DeviceNumber) -> Option<Facts> {
        let facts = self.shared.view(|view| self.stored_facts(view, device))?;
        Some(Facts { is_in_session: self.shared.is_in_session(device), ..facts })
    }

    /// Sessions are left out: they are not asked under the state's lock, and are checked before any request.
    fn stored_facts(&self, view: View<'_>, device: DeviceNumber) -> Option<Facts> {
        let row = view.row(device).filter(|row| self.partitions.is_mine(row.device.partition()))?;
        let need = view.wake_need(device)?;
        let need = WakeNeed { from: self.now + need.from.since(self.wall_clock), ..need };
        Some(Facts { need, last_contact: row.activity.last_contact, is_in_session: false })
    }

    /// The next few devices to wake, and where to go on.
    fn stretch(&self, mut from: DeviceNumber) -> (Vec<(DeviceNumber, Facts)>, Option<DeviceNumber>) {
        self.shared.view(|view| {
            let mut found = Vec::new();
            for _ in 0..STRETCH {
                let Some(device) = view.next_device_with_tasks(from) else { return (found, None) };
                found.extend(self.stored_facts(view, device).map(|facts| (device, facts)));
                from = DeviceNumber(device.0 + 1);
            }
            (found, Some(from))
        })
    }
}
