//! Tasks on a simulated device, with mishaps at random points, judged by what the device says was done to it.

use crate::acs::{Acs, Crash, Turn};
use crate::notation::{self, steps};
use acs_sim::{Device, FleetConfig, Model, SessionError};
use acsd_cwmp::{AcsMessage, Envelope, Header};
use acsd_model::tree::Tree;
use acsd_model::{Run, RunState};
use acsd_session::{Ending, Input};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use std::collections::VecDeque;
use std::time::Duration;

const TABLE: &str = "Device.NAT.PortMapping.";
/// No task here needs as many, whatever befalls it.
const MAX_SESSIONS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mishap {
    RequestLost,
    AnswerLost,
    /// The device carries the request out, and loses power before it answers.
    PowerCut,
    /// The node dies at the commit that follows the answer.
    Node(Crash),
}

/// Each mishap, after how many undisturbed requests.
type Mishaps = VecDeque<(u8, Mishap)>;

/// Fewer than set a step aside.
fn mishaps() -> impl Strategy<Value = Mishaps> {
    use Mishap::*;
    let kinds = vec![RequestLost, AnswerLost, PowerCut, Node(Crash::BeforeCommit), Node(Crash::AfterCommit)];
    proptest::collection::vec_deque((0..6u8, select(kinds)), 0..4)
}

fn quirks(names: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
    subsequence(names, 0..=names.len())
}

struct Line {
    acs: Acs,
    device: Device,
    mishaps: Mishaps,
}

impl Line {
    /// A registered device that has a port mapping for each of `ports`.
    fn new(quirks: &[&str], ports: &[u16]) -> Self {
        let (acs, quirks) = (Acs::new(), quirks.iter().map(|quirk| quirk.parse().unwrap()).collect());
        let config = FleetConfig { models: vec![Model::tr181()], quirks, ..FleetConfig::new("http://acs/") };
        let device = Device::first_of(config, Duration::from_millis(acs.now.0));
        let mut line = Self { acs, device, mishaps: Mishaps::new() };
        line.session();
        for port in ports {
            let run = line.finish(&format!("add {TABLE} as row; set {{row}}.ExternalPort={port}"), Mishaps::new());
            assert_eq!(run.state, RunState::Succeeded);
        }
        line
    }

    fn finish(&mut self, task: &str, mishaps: Mishaps) -> Run {
        let task = self.acs.queue(steps(task));
        self.mishaps = mishaps;
        for _ in 0..MAX_SESSIONS {
            if !self.acs.run(task).state.is_finished() {
                self.session();
            }
        }
        self.mishaps.clear();
        self.acs.run(task)
    }

    fn clock(&self) -> Duration {
        Duration::from_millis(self.acs.now.0)
    }

    fn session(&mut self) {
        self.acs.now = self.acs.now + Duration::from_secs(10);
        let turn = self.acs.open(self.device.begin_session(self.clock()));
        let outcome = self.converse(turn);
        if self.acs.session.is_some() {
            self.acs.send(Input::Interrupted).unwrap_err();
        }
        let _ = self.device.end_session(outcome, self.clock(), 0.0);
    }

    fn converse(&mut self, mut turn: Turn) -> Result<(), SessionError> {
        let broken = || SessionError::Connection(String::new());
        loop {
            let reply = match turn {
                Ok(reply) => reply,
                Err(Ending::Finished) => return Ok(()),
                Err(ending) => return Err(broken()).inspect_err(|_| assert_eq!(ending, Ending::Interrupted)),
            };
            let mishap = matches!(reply.body, AcsMessage::Request(_)).then(|| self.next_mishap()).flatten();
            if mishap == Some(Mishap::RequestLost) {
                return Err(broken());
            }
            let acs_sim::Step::Post(post) = self.device.receive(Some(reply), self.clock())? else {
                return Err(broken());
            };
            match mishap {
                Some(Mishap::Node(crash)) => self.acs.crash = Some(crash),
                Some(Mishap::PowerCut) => return Err(broken()).inspect_err(|_| self.device.power_cycle(self.clock())),
                Some(_) => return Err(broken()),
                None => {}
            }
            turn = self.acs.send(post.map_or(Input::EmptyPost, Input::Post));
        }
    }

    fn next_mishap(&mut self) -> Option<Mishap> {
        let (gap, _) = self.mishaps.front_mut()?;
        match gap.checked_sub(1) {
            Some(rest) => *gap = rest,
            None => return self.mishaps.pop_front().map(|(_, mishap)| mishap),
        }
        None
    }

    /// The device's own values of one column, sorted.
    fn column(&self, name: &str) -> Vec<u16> {
        let cells = self.device.paths(TABLE).into_iter().filter(|path| path.ends_with(name));
        let mut values: Vec<_> =
            cells.map(|path| self.device.value(&path, self.clock()).unwrap().parse().unwrap()).collect();
        values.sort_unstable();
        values
    }
}

const ROW_QUIRKS: &[&str] = &["no-parameter-key", "renumbers-on-reboot", "deferred-set", "no-names"];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(69), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_ensured_row_is_there_once_and_the_others_are_left_alone(
        quirks in quirks(ROW_QUIRKS), ports in subsequence(vec![22, 53, 80], 0..=3), mishaps in mishaps()
    ) {
        let mut line = Line::new(&quirks, &ports);
        let run = line.finish(&format!("ensure {TABLE}[ExternalPort=80] InternalPort=8080"), mishaps);
        prop_assert_eq!(run.state, RunState::Succeeded, "{}", notation::run(&run));
        let wanted: Vec<_> = ports.iter().copied().filter(|port| *port != 80).chain([80]).collect();
        prop_assert_eq!(line.column(".InternalPort").iter().sum::<u16>(), 8080);
        prop_assert_eq!(line.column(".ExternalPort"), wanted);
        prop_assert_eq!(line.device.ledger.objects_added().len(), line.column(".ExternalPort").len());
    }

    #[test]
    fn a_row_is_never_added_twice(
        quirks in quirks(ROW_QUIRKS), ports in subsequence(vec![22, 53], 0..=2), mishaps in mishaps()
    ) {
        let mut line = Line::new(&quirks, &ports);
        let run = line.finish(&format!("add {TABLE}"), mishaps);
        let added = line.column(".ExternalPort").len() - ports.len();
        prop_assert!(matches!((run.state, added), (RunState::Succeeded, 1) | (RunState::Unknown, 0 | 1)), "{added} {run:?}");
    }

    #[test]
    fn no_row_is_deleted_but_the_one_that_was_meant(
        quirks in quirks(ROW_QUIRKS), row in select(&["2", "[ExternalPort=53]"]), mishaps in mishaps()
    ) {
        let mut line = Line::new(&quirks, &[22, 53, 80]);
        let run = line.finish(&format!("delete {TABLE}{row}."), mishaps);
        let (left, is_renumbered) = (line.column(".ExternalPort"), line.device.ledger.power_cycles > 0);
        prop_assert!(line.device.ledger.objects_deleted().len() <= 1);
        // After a boot, a number may have come to mean another row before anything was sent.
        if row != "2" || !is_renumbered {
            prop_assert_eq!((run.state, left), (RunState::Succeeded, vec![22, 80]), "{}", notation::run(&run));
        }
    }

    #[test]
    fn a_restart_is_never_sent_twice_and_succeeds_only_if_it_happened(
        step in select(&["reboot", "reset"]), mishaps in mishaps()
    ) {
        let mut line = Line::new(&[], &[]);
        let run = line.finish(&format!("get Device.Time.; {step}; get Device.Time."), mishaps);
        let ledger = &line.device.ledger;
        prop_assert!(ledger.received("Reboot") + ledger.received("FactoryReset") <= 1);
        prop_assert!(run.state != RunState::Succeeded || ledger.reboots + ledger.factory_resets == 1, "{run:?}");
    }

    #[test]
    fn a_write_gets_through(quirks in quirks(&["no-parameter-key", "deferred-set", "strict-values"]), mishaps in mishaps()) {
        let mut line = Line::new(&quirks, &[]);
        let run = line.finish("get Device.Time.NTPServer1 as name; set Device.WiFi.SSID.*.SSID={name} Device.Time.Enable=false", mishaps);
        prop_assert_eq!(run.state, RunState::Succeeded, "{}", notation::run(&run));
        let values = ["Device.WiFi.SSID.2.SSID", "Device.Time.Enable"].map(|path| line.device.value(path, line.clock()).unwrap());
        prop_assert_eq!(values, ["ntp1.example.com", "0"]);
    }

    #[test]
    fn a_diagnostic_never_yields_the_result_of_the_one_before(
        quirks in quirks(&["no-parameter-key", "deferred-set", "no-diagnostics-event"]), mishaps in mishaps()
    ) {
        let mut line = Line::new(&quirks, &[]);
        line.finish("ping a.example 2", Mishaps::new());
        let run = line.finish("ping a.example 7", mishaps);
        if run.state == RunState::Succeeded {
            let values = Tree::from_bytes(&run.results[0].output.values).unwrap();
            prop_assert_eq!(values.text("Device.IP.Diagnostics.IPPing.SuccessCount"), Some("7"));
        } else {
            prop_assert!(notation::run(&run).contains("the device restarted during the test"), "{run:?}");
        }
    }

    #[test]
    fn discovery_stores_the_whole_tree(
        quirks in quirks(&["no-empty-path", "reboot-on-full-read", "read-limit=20"]), mut mishaps in mishaps()
    ) {
        mishaps.truncate(2);
        let mut line = Line::new(&quirks, &[]);
        let run = line.finish("refresh", mishaps);
        prop_assert_eq!(run.state, RunState::Succeeded, "{}", notation::run(&run));
        let tree = line.acs.tree();
        prop_assert_eq!(tree.under("").map(|(path, _)| path).collect::<Vec<_>>(), line.device.paths(""));
        prop_assert!(tree.under("").all(|(path, node)| path.ends_with('.') || node.value().is_some()));
    }

    #[test]
    fn every_step_ends_whatever_the_device_answers(
        task in select(&["get Device.T.*.K", "refresh", "set Device.T.[K=1].V=2", "ensure Device.T.[K=1] V=2",
            "add Device.T. as row; delete {row}", "attributes Device.T.", "delete Device.T.*"]),
        answers in proptest::collection::vec(select(&["nothing", "fault 9005", "fault 9004", "fault 0", "Device.T.=1",
            "Device.T.1.K=1", "Device.T.1.=1 Device.T.2.K.=1", "Device.T.1.K=0 Device.T.1.V=0 Other.=1 .=1"]), 1..8),
    ) {
        let mut acs = Acs::new();
        acs.open(notation::inform("1", &["0 BOOTSTRAP"], "")).unwrap();
        let (task, mut answers) = (acs.queue(steps(task)), answers.into_iter().cycle());
        let mut turn = acs.send(Input::EmptyPost);
        while let Ok(Envelope { body: AcsMessage::Request(request), .. }) = turn {
            let answer = answers.next().unwrap();
            let answer = if request.name() == "GetParameterNames" { answer.replace("=1", "") } else { answer.into() };
            let body = notation::answer(&request, &answer);
            turn = acs.send(Input::Post(Box::new(Envelope { header: Header::default(), body })));
        }
        prop_assert!(acs.run(task).state.is_finished());
    }
}
