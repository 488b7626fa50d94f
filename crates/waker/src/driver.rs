//! Feeds the scheduler with time, notices, sweeps and outcomes, and carries out what it decides.

use crate::Shared;
use crate::policy::Policy;
use crate::reader::Reader;
use acsd_model::{DeviceNumber, Time, Wake};
use acsd_scheduler::{Outcome, Request, SWEEP_EVERY, Scheduler, TURN};
use acsd_state::{Command, Notice};
use rustix::process::{Resource, getrlimit};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::sync::broadcast::{Receiver, error::RecvError, error::TryRecvError};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

/// The most requests under way at once, if the limit on open files allows.
const MAX_SOCKETS: u64 = 4096;
/// How much of a sweep is done in one turn.
const STRETCHES_IN_TURN: usize = 16;
const MAX_NOTES: usize = 512;
/// The pause between batches of notes, which keeps a fleet that is down from filling the log.
const NOTE_GAP: Duration = Duration::from_millis(50);
/// How often loads are exchanged while devices are being woken, and otherwise.
const BUSY_POLL: Duration = Duration::from_millis(100);
const IDLE_POLL: Duration = Duration::from_secs(1);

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
    polling: JoinSet<BTreeSet<DeviceNumber>>,
    polled_at: Option<Time>,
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
        polling: JoinSet::new(),
        polled_at: None,
    };
    partitions.mark_changed();
    loop {
        driver.reader.tick();
        if partitions.has_changed().unwrap_or(false) {
            driver.reader.partitions = partitions.borrow_and_update().clone();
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
        shared.expected.store(self.scheduler.expected().len(), Relaxed);
        let mut loads = shared.peers.loads();
        loads.extend(shared.load());
        // Without a majority, a device that called would be refused.
        let loads = if shared.node.is_ready() { &loads[..] } else { &[] };
        let requests = self.scheduler.turn(now, loads, |device| self.reader.facts(device));
        shared.expected.store(self.scheduler.expected().len(), Relaxed);
        if !self.reader.partitions.has_other_nodes() {
            self.send(requests.into_iter().map(|request| (request, false)));
        } else if !requests.is_empty() {
            self.checks.spawn(async move { shared.find_sessions_elsewhere(requests).await });
        }
        self.note();
        let next_poll = self.poll();

        let is_idle = self.sweep.is_none() && self.checks.is_empty() && self.requests.is_empty();
        let next = self.scheduler.next_turn(now).into_iter().fold(self.next_sweep.min(next_poll), Time::min);
        (is_idle && !self.scheduler.has_notes()).then(|| self.reader.started + Duration::from_millis(next.0))
    }

    fn send(&mut self, requests: impl IntoIterator<Item = (Request, bool)>) {
        for (request, is_in_session) in requests {
            let (shared, device) = (self.reader.shared.clone(), request.device);
            if is_in_session {
                self.reader.in_session_elsewhere.insert(device);
                self.scheduler.finish(self.reader.now, device, Outcome::Deferred(BUSY_POLL), self.reader.facts(device));
            } else {
                self.requests.spawn(async move { (device, shared.wake(request).await) });
            }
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

    /// Exchanges loads with the other nodes, and follows our devices' sessions there. Returns when that is next due.
    fn poll(&mut self) -> Time {
        if let Some(polled) = self.polling.try_join_next() {
            self.reader.in_session_elsewhere = polled.expect("a poll neither panics nor is aborted");
        }
        let Reader { shared, now, in_session_elsewhere, .. } = &self.reader;
        let expected = self.scheduler.expected();
        let is_busy = self.scheduler.has_waiting() || !expected.is_empty() || !in_session_elsewhere.is_empty();
        let gap = if is_busy { BUSY_POLL } else { IDLE_POLL };
        if self.polling.is_empty() && self.polled_at.is_none_or(|at| at + gap <= *now) {
            self.polled_at = Some(*now);
            shared.node.report_load(shared.load().map_or(0, |load| load.open as u32));
            let (shared, followed) = (shared.clone(), expected.union(in_session_elsewhere).copied().collect());
            self.polling.spawn(async move { shared.poll_peers(followed).await });
        }
        if self.polling.is_empty() { self.polled_at.unwrap_or_default() + gap } else { *now }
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
