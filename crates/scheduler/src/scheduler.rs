//! The wake queue of one node.
//!
//! A device that is merely waiting its turn costs one entry in a line. It has a [`Case`] only once it has been asked or
//! held back, and then it is either in a line, in a request, or due to be looked at.

use crate::case::{Case, Facts, Outcome, Phase};
use crate::line::{Line, Place};
use crate::pace::{Load, Pace, Room};
use acsd_model::{DeviceNumber, Time, Wake, Weight};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How often to call [`Scheduler::turn`] while devices wait.
pub const TURN: Duration = Duration::from_millis(10);
/// How often to pass every device that has a need to [`Scheduler::found`].
pub const SWEEP_EVERY: Duration = Duration::from_secs(30);

/// The most devices whose facts each half of a turn reads.
const MAX_LOOKS: usize = 2048;
/// How often to look whether a session has ended.
const SESSION_POLL: Duration = Duration::from_millis(250);
/// While others wait, doubtful devices get at most one request in this many, and that part of the sockets and room.
const DOUBTFUL_SHARE: usize = 16;
/// The most requests to doubtful devices in a turn. Those that fail at once hold no socket, but do cost CPU.
const DOUBTFUL_IN_TURN: usize = 10;

/// A connection request to make. Answer each with [`Scheduler::finish`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// Whom to wake.
    pub device: DeviceNumber,
    /// Ask even if it is about to call.
    pub is_awaited: bool,
    /// Many of its weight are waiting, so give up soon. A device that fails by that is given its full time when it is retried.
    pub is_hurried: bool,
}

/// Decides whom this node wakes next.
pub struct Scheduler {
    prompt: Line,
    doubtful: Line,
    cases: BTreeMap<DeviceNumber, Case>,
    looks: BTreeSet<(Time, DeviceNumber)>,
    /// The cases that hold room, and how many of those are in a request or doubtful.
    expected: BTreeSet<DeviceNumber>,
    asking: usize,
    doubtful_expected: usize,
    pace: Pace,
    sockets: usize,
    since_doubtful: usize,
    doubtful_left_in_turn: usize,
    notes: BTreeMap<DeviceNumber, Wake>,
    random: SmallRng,
}

impl Scheduler {
    /// A scheduler that has at most `sockets` requests under way. The seed is for jitter.
    pub fn new(sockets: usize, seed: u64) -> Self {
        Self {
            prompt: Line::default(),
            doubtful: Line::default(),
            cases: BTreeMap::new(),
            looks: BTreeSet::new(),
            expected: BTreeSet::new(),
            asking: 0,
            doubtful_expected: 0,
            pace: Pace::default(),
            sockets,
            since_doubtful: 0,
            doubtful_left_in_turn: 0,
            notes: BTreeMap::new(),
            random: SmallRng::seed_from_u64(seed),
        }
    }

    /// There is a new reason or a new way to wake the device, so earlier failures no longer count. A request that is
    /// under way serves the new reason too.
    pub fn nudge(&mut self, now: Time, device: DeviceNumber, facts: &Facts) {
        match self.cases.get_mut(&device) {
            Some(case) if case.is_under_way() => case.has_news = true,
            _ => self.enqueue(now, device, facts, None),
        }
    }

    /// A sweep has found that the device needs waking.
    pub fn found(&mut self, now: Time, device: DeviceNumber, facts: &Facts) {
        match self.cases.get(&device) {
            Some(case) if case.place == facts.place() => {}
            _ => self.nudge(now, device, facts),
        }
    }

    /// Moves on the devices whose time has come, and returns the requests to make now. `nodes` has the load of every
    /// node, this one included. `facts` yields `None` for a device that this node need not wake.
    pub fn turn(&mut self, now: Time, nodes: &[Load], facts: impl Fn(DeviceNumber) -> Option<Facts>) -> Vec<Request> {
        for _ in 0..MAX_LOOKS {
            let Some(&(_, device)) = self.looks.first().filter(|(at, _)| *at <= now) else { break };
            self.look(now, device, facts(device));
        }
        let (sessions, sockets) = (Room::for_sessions(nodes), Room::new(self.sockets, self.asking));
        let slots = nodes.iter().map(|node| node.capacity).fold(self.sockets, usize::min);
        self.pace.fill(now, sessions, nodes.len());
        self.doubtful_left_in_turn = DOUBTFUL_IN_TURN;
        let mut requests = Vec::new();
        for _ in 0..MAX_LOOKS {
            let lightest = sessions.admits(requests.len()).zip(sockets.admits(requests.len())).map(|(a, b)| a.max(b));
            let lightest = lightest.filter(|_| self.pace.allows_one());
            let Some((device, place)) = lightest.and_then(|lightest| self.take(lightest, slots)) else { break };
            requests.extend(self.ask(now, device, place, facts(device), slots));
        }
        requests
    }

    /// Takes the outcome of a request, and the device's facts as they are after it.
    pub fn finish(&mut self, now: Time, device: DeviceNumber, outcome: Outcome, facts: Option<Facts>) {
        let Some(&case) = self.cases.get(&device).filter(|case| case.phase == Phase::Asking) else { return };
        let Some(facts) = facts else { return self.put(device, None) };
        let next = match outcome {
            Outcome::Deferred(_) if case.has_news => return self.enqueue(now, device, &facts, None),
            Outcome::Deferred(wait) => {
                Some(Case { tries: case.tries - 1, ..case }.enter(Phase::Held, Some(now + wait)))
            }
            // The session may come before the reply, or instead of it.
            _ if case.has_called(&facts) => return self.called(now, device, case, &facts),
            Outcome::Accepted => case.watch(now, now),
            Outcome::Busy => Some(self.fail(now, device, case, Wake::Busy)),
            Outcome::Failed(cause) => Some(self.fail(now, device, case, Wake::Unreachable(cause))),
        };
        self.put(device, next);
    }

    /// The devices that have been asked and should call soon. Their number is this node's [`Load::expected`].
    pub fn expected(&self) -> &BTreeSet<DeviceNumber> {
        &self.expected
    }

    /// When the next turn has something to do, if no news comes first.
    pub fn next_turn(&self, now: Time) -> Option<Time> {
        if self.has_waiting() { Some(now) } else { self.looks.first().map(|(at, _)| *at) }
    }

    /// Whether any device is in line.
    pub fn has_waiting(&self) -> bool {
        !self.prompt.is_empty() || !self.doubtful.is_empty()
    }

    /// Takes up to `most` failures that the operator has not been told of.
    pub fn take_notes(&mut self, most: usize) -> Vec<(DeviceNumber, Wake)> {
        std::iter::from_fn(|| self.notes.pop_first()).take(most).collect()
    }

    /// Whether [`Self::take_notes`] has any.
    pub fn has_notes(&self) -> bool {
        !self.notes.is_empty()
    }

    fn take(&mut self, lightest: Weight, slots: usize) -> Option<(DeviceNumber, Place)> {
        let share = if self.prompt.is_empty() { 2 } else { DOUBTFUL_SHARE };
        let has_room = self.doubtful_left_in_turn > 0 && self.doubtful_expected < slots.div_ceil(share);
        self.since_doubtful += 1;
        if has_room
            && (self.prompt.is_empty() || self.since_doubtful >= DOUBTFUL_SHARE)
            && let Some(next) = self.doubtful.take(lightest)
        {
            (self.since_doubtful, self.doubtful_left_in_turn) = (0, self.doubtful_left_in_turn - 1);
            return Some(next);
        }
        self.prompt.take(lightest)
    }

    /// A device has reached the head of its line, for a reason that may since have changed.
    fn ask(
        &mut self,
        now: Time,
        device: DeviceNumber,
        place: Place,
        facts: Option<Facts>,
        slots: usize,
    ) -> Option<Request> {
        let case = self.cases.get(&device).copied();
        if case.is_some_and(|case| case.phase != Phase::Waiting || case.place != place) {
            return None;
        }
        let Some(facts) = facts else {
            self.put(device, None);
            return None;
        };
        if facts.place() != place || held_until(now, &facts).is_some() {
            self.enqueue(now, device, &facts, case);
            return None;
        }
        let mut case = case.unwrap_or_else(|| Case::new(&facts));
        (case.tries, case.last_contact) = (case.tries.saturating_add(1), facts.last_contact);
        self.put(device, Some(case.enter(Phase::Asking, None)));
        self.pace.spend_one();
        let is_crowded = self.prompt.len_at(place.weight) > slots / 2;
        Some(Request { device, is_awaited: facts.need.is_awaited, is_hurried: is_crowded && case.tries == 1 })
    }

    fn look(&mut self, now: Time, device: DeviceNumber, facts: Option<Facts>) {
        let (case, Some(facts)) = (self.cases[&device], facts) else { return self.put(device, None) };
        match case.phase {
            Phase::Expected(_) | Phase::Late(_) if case.has_called(&facts) => self.called(now, device, case, &facts),
            Phase::Expected(since) | Phase::Late(since) => {
                let next = case.watch(since, now).unwrap_or_else(|| self.fail(now, device, case, Wake::Silent));
                self.put(device, Some(next));
            }
            _ => self.enqueue(now, device, &facts, Some(case)),
        }
    }

    /// The device has called, and still has a need. Its tries count on, in case its sessions never meet that need.
    fn called(&mut self, now: Time, device: DeviceNumber, case: Case, facts: &Facts) {
        self.notes.remove(&device);
        if case.place != facts.place() {
            return self.enqueue(now, device, facts, None);
        }
        let case = Case { tries: case.tries, ..Case::new(facts) }.back_off(now, self.random.random());
        self.put(device, Some(case));
    }

    fn fail(&mut self, now: Time, device: DeviceNumber, mut case: Case, wake: Wake) -> Case {
        if case.tell(&wake) {
            self.notes.insert(device, wake);
        }
        Case { is_doubtful: true, has_news: false, ..case.back_off(now, self.random.random()) }
    }

    /// Puts a device in line, or holds it until it may be. Its history counts only for the same task.
    fn enqueue(&mut self, now: Time, device: DeviceNumber, facts: &Facts, history: Option<Case>) {
        let history = history.filter(|case| case.place == facts.place());
        let next = match held_until(now, facts) {
            // A later sweep will find it, and until then it costs nothing.
            Some(until) if until > now + SWEEP_EVERY * 2 => None,
            Some(until) => Some(history.unwrap_or_else(|| Case::new(facts)).enter(Phase::Held, Some(until))),
            None => {
                let is_doubtful = history.is_some_and(|case| case.is_doubtful);
                (if is_doubtful { &mut self.doubtful } else { &mut self.prompt }).join(device, facts.place());
                history.map(|case| case.enter(Phase::Waiting, None))
            }
        };
        self.put(device, next);
    }

    /// Every change of phase goes through here, which keeps the timers and the counts true.
    fn put(&mut self, device: DeviceNumber, case: Option<Case>) {
        let former = match case {
            Some(case) => self.cases.insert(device, case),
            None => self.cases.remove(&device),
        };
        if let Some(former) = former {
            self.asking -= usize::from(former.phase == Phase::Asking);
            self.doubtful_expected -= usize::from(former.holds_room() && former.is_doubtful);
            if let Some(at) = former.look_at {
                self.looks.remove(&(at, device));
            }
        }
        if let Some(case) = case {
            self.asking += usize::from(case.phase == Phase::Asking);
            self.doubtful_expected += usize::from(case.holds_room() && case.is_doubtful);
            self.looks.extend(case.look_at.map(|at| (at, device)));
        }
        match [former, case].map(|case| case.is_some_and(|case| case.holds_room())) {
            [false, true] => _ = self.expected.insert(device),
            [true, false] => _ = self.expected.remove(&device),
            _ => {}
        }
    }
}

fn held_until(now: Time, facts: &Facts) -> Option<Time> {
    let until = facts.need.from.max(if facts.is_in_session { now + SESSION_POLL } else { now });
    (until > now).then_some(until)
}
