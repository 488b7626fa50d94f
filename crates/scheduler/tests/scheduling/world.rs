//! A seeded world of nodes and devices around the real schedulers, on a clock of its own.
//!
//! Nodes here refuse no session, so that any excess shows. As in a real cluster, they learn of each other's loads and
//! sessions ten times a second, and a contact is stored within a second.

use acsd_model::{DeviceNumber, TaskId, Time, Wake, WakeNeed, Weight};
use acsd_scheduler::{Facts, Load, Outcome, Request, SWEEP_EVERY, Scheduler, TURN};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

pub(crate) const SOCKETS: usize = 4096;
pub(crate) const CAMPAIGN: WakeNeed =
    WakeNeed { from: Time(0), weight: Weight::CAMPAIGN, task: TaskId(1), is_awaited: false };
/// The surge of [`World::campaign_with_surge`], in seconds.
pub(crate) const SURGE: Range<u64> = 80..120;

/// How a device takes a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It calls after this many milliseconds, for a session of that many.
    Calls(u64, u64),
    /// Its periodic Inform is this many milliseconds away when it is first considered.
    AboutToCall(u64),
    /// The request times out.
    Unanswering,
    /// The request fails at once.
    Refusing,
    /// It accepts, and does not call.
    Silent,
    Busy,
}

pub(crate) struct Device {
    pub(crate) kind: Kind,
    pub(crate) need: Option<WakeNeed>,
    pub(crate) asked_at: Vec<Time>,
    pub(crate) notes: Vec<Wake>,
    pub(crate) owner: usize,
    last_contact: Time,
    session_on: Option<usize>,
    is_seen_in_session: bool,
}

enum Event {
    Answer(usize, DeviceNumber, Outcome),
    Call(DeviceNumber, u64),
    ContactIsStored(DeviceNumber),
    End(usize, Option<DeviceNumber>),
}

/// The whole cluster over one second.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Second {
    /// The least sessions that the nodes in use had on average, and the most that any had.
    pub(crate) least: usize,
    pub(crate) most: usize,
    /// Those that devices opened by themselves, at its end.
    pub(crate) unasked: usize,
    pub(crate) requests: usize,
    /// The devices that were yet to be asked, at its end.
    pub(crate) waiting: usize,
}

pub(crate) struct World {
    pub(crate) now: Time,
    pub(crate) devices: Vec<Device>,
    pub(crate) seconds: Vec<Second>,
    /// How many of the nodes the balancer uses, in turn.
    pub(crate) served_by: usize,
    /// During [`SURGE`], this many devices a second call by themselves.
    pub(crate) surge_rate: f64,
    pub(crate) most_asking: usize,
    pub(crate) schedulers: Vec<Scheduler>,
    loads: Vec<Load>,
    heard: Vec<Load>,
    /// The devices whose sessions on other nodes are followed.
    asked_after: BTreeSet<DeviceNumber>,
    events: BTreeMap<Time, Vec<Event>>,
    random: SmallRng,
    second: Second,
    sessions_begun: usize,
    asking: usize,
    surge_due: f64,
}

/// Four in five devices take 1 to 4 s over a session, and the rest 10 to 40 s.
fn session_length(random: &mut SmallRng) -> u64 {
    if random.random_ratio(4, 5) { random.random_range(1000..4000) } else { random.random_range(10_000..40_000) }
}

impl World {
    pub(crate) fn new(seed: u64, nodes: usize, capacity: usize) -> Self {
        let loads = vec![Load { capacity, ..Load::default() }; nodes];
        Self {
            now: Time(0),
            devices: Vec::new(),
            seconds: Vec::new(),
            served_by: nodes,
            surge_rate: 0.0,
            most_asking: 0,
            schedulers: (0..nodes).map(|node| Scheduler::new(SOCKETS, seed + node as u64)).collect(),
            heard: loads.clone(),
            asked_after: BTreeSet::new(),
            loads,
            events: BTreeMap::new(),
            random: SmallRng::seed_from_u64(seed),
            second: Second::default(),
            sessions_begun: 0,
            asking: 0,
            surge_due: 0.0,
        }
    }

    /// A campaign of about three minutes on slow and fast devices. Midway, others call at a rate that alone would fill
    /// two thirds of the capacity.
    pub(crate) fn campaign_with_surge(seed: u64, nodes: usize, served_by: usize, capacity: usize) -> Self {
        let total = capacity * served_by;
        let mut world = Self { served_by, surge_rate: total as f64 / 10.5, ..Self::new(seed, nodes, capacity) };
        for _ in 0..total * 22 {
            let length = session_length(&mut world.random);
            let delay = world.random.random_range(20..60) + length / 100;
            world.add(Kind::Calls(delay, length), CAMPAIGN);
        }
        world
    }

    /// A device whose need is found by the next sweep.
    pub(crate) fn add(&mut self, kind: Kind, need: WakeNeed) -> usize {
        let (owner, need) = (self.devices.len() % self.schedulers.len(), Some(need));
        let (asked_at, notes) = (Vec::new(), Vec::new());
        self.devices.push(Device {
            kind,
            need,
            asked_at,
            notes,
            owner,
            last_contact: Time(0),
            session_on: None,
            is_seen_in_session: false,
        });
        self.second.waiting += 1;
        self.devices.len() - 1
    }

    pub(crate) fn nudge(&mut self, index: usize) {
        let device = &self.devices[index];
        if let Some(facts) = device.facts(device.owner) {
            self.schedulers[device.owner].nudge(self.now, DeviceNumber(index as u32), &facts);
        }
    }

    pub(crate) fn run_until(&mut self, second: u64) {
        let end = Time::from_seconds(second);
        while self.now < end {
            self.step();
            self.advance(end);
        }
    }

    /// Moves the clock on by a turn or, if the whole cluster is at rest, to the first turn that has something to do.
    fn advance(&mut self, end: Time) {
        let mut next = self.now + TURN;
        if self.surge_rate == 0.0 && self.heard == self.loads && self.asked_after.is_empty() {
            let sweep = Time(next.0.next_multiple_of(SWEEP_EVERY.as_millis() as u64));
            let turns = self.schedulers.iter().filter_map(|scheduler| scheduler.next_turn(self.now));
            let due = turns.chain(self.events.keys().next().copied()).fold(sweep.min(end), Time::min);
            next = next.max(Time(due.0.next_multiple_of(TURN.as_millis() as u64)));
        }
        let most = self.loads.iter().map(|load| load.open).max().unwrap_or(0);
        let least = self.loads.iter().map(|load| load.open).sum::<usize>() / self.served_by;
        (self.second.least, self.second.most) = (self.second.least.min(least), self.second.most.max(most));
        for _ in self.now.seconds()..next.seconds() {
            self.seconds.push(self.second);
            self.second = Second { least, most, requests: 0, ..self.second };
        }
        self.now = next;
    }

    fn step(&mut self) {
        while let Some(due) = self.events.first_entry().filter(|due| *due.key() <= self.now) {
            due.remove().into_iter().for_each(|event| self.happen(event));
        }
        if SURGE.contains(&self.now.seconds()) {
            self.surge_due += self.surge_rate * TURN.as_secs_f64();
            while self.surge_due >= 1.0 {
                let length = session_length(&mut self.random);
                self.open_session(None, length);
                (self.surge_due, self.second.unasked) = (self.surge_due - 1.0, self.second.unasked + 1);
            }
        }
        if self.now.0.is_multiple_of(SWEEP_EVERY.as_millis() as u64) {
            for (device, number) in self.devices.iter().zip(0..) {
                if let Some(facts) = device.facts(device.owner) {
                    self.schedulers[device.owner].found(self.now, DeviceNumber(number), &facts);
                }
            }
        }
        (0..self.schedulers.len()).for_each(|node| self.turn(node));
        if self.now.0.is_multiple_of(100) {
            self.heard = self.loads.clone();
            self.asked_after.extend(self.schedulers.iter().flat_map(Scheduler::expected));
            self.asked_after.retain(|device| {
                let device = &mut self.devices[device.0 as usize];
                device.is_seen_in_session = device.session_on.is_some();
                device.is_seen_in_session
            });
        }
    }

    fn turn(&mut self, node: usize) {
        let mut loads = self.heard.clone();
        loads[node] = Load { expected: self.schedulers[node].expected().len(), ..self.loads[node] };
        let requests =
            self.schedulers[node].turn(self.now, &loads, |device| self.devices[device.0 as usize].facts(node));
        self.loads[node].expected = self.schedulers[node].expected().len();
        requests.into_iter().for_each(|request| self.ask(node, request));
        for (device, wake) in self.schedulers[node].take_notes(usize::MAX) {
            self.devices[device.0 as usize].notes.push(wake);
        }
    }

    fn ask(&mut self, node: usize, request: Request) {
        let device = &self.devices[request.device.0 as usize];
        let (kind, is_in_session) = (device.kind, device.session_on.is_some());
        self.asking += 1;
        self.most_asking = self.most_asking.max(self.asking);
        if is_in_session {
            self.asked_after.insert(request.device);
            return self.after(0, Event::Answer(node, request.device, Outcome::Deferred(TURN * 50)));
        }
        let device = &mut self.devices[request.device.0 as usize];
        if let (Kind::AboutToCall(delay), false) = (kind, request.is_awaited) {
            let wait = Outcome::Deferred(Duration::from_millis(delay + 2000));
            self.after(0, Event::Answer(node, request.device, wait));
            return self.after(delay, Event::Call(request.device, 1000));
        }
        self.second.waiting -= usize::from(device.asked_at.is_empty());
        self.second.requests += 1;
        device.asked_at.push(self.now);
        let (delay, outcome) = match kind {
            Kind::Calls(..) | Kind::AboutToCall(_) | Kind::Silent => (20, Outcome::Accepted),
            Kind::Refusing => (1, Outcome::Failed("refused".into())),
            Kind::Busy => (20, Outcome::Busy),
            Kind::Unanswering => (if request.is_hurried { 500 } else { 5000 }, Outcome::Failed("no answer".into())),
        };
        self.after(delay, Event::Answer(node, request.device, outcome));
        if let Kind::Calls(delay, length) = kind {
            self.after(delay, Event::Call(request.device, length));
        }
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Answer(node, device, outcome) => {
                self.asking -= 1;
                self.schedulers[node].finish(self.now, device, outcome, self.devices[device.0 as usize].facts(node));
            }
            Event::Call(device, length) => {
                self.devices[device.0 as usize].session_on = Some(self.open_session(Some(device), length));
                let delay = self.random.random_range(0..1000);
                self.after(delay, Event::ContactIsStored(device));
            }
            Event::ContactIsStored(device) => self.devices[device.0 as usize].last_contact = self.now,
            Event::End(node, device) => {
                self.loads[node].open -= 1;
                match device.map(|device| &mut self.devices[device.0 as usize]) {
                    Some(device) => (device.need, device.session_on) = (None, None),
                    None => self.second.unasked -= 1,
                }
            }
        }
    }

    fn open_session(&mut self, device: Option<DeviceNumber>, length: u64) -> usize {
        self.sessions_begun += 1;
        let node = self.sessions_begun % self.served_by;
        self.loads[node].open += 1;
        self.after(length, Event::End(node, device));
        node
    }

    fn after(&mut self, millis: u64, event: Event) {
        self.events.entry(Time(self.now.0 + millis)).or_default().push(event);
    }
}

impl Device {
    fn facts(&self, node: usize) -> Option<Facts> {
        let need = self.need.filter(|_| self.owner == node)?;
        Some(Facts {
            need,
            last_contact: self.last_contact,
            is_in_session: self.session_on == Some(node) || self.is_seen_in_session,
        })
    }
}
