//! A device's behaviour, on a clock that the tests move.

use acsd_cwmp::event_code::*;
use acsd_cwmp::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Calling, CwmpVersion, SessionError};

const SSID: &str = "Device.WiFi.SSID.1.SSID";
const CHANNEL: &str = "Device.WiFi.Radio.1.Channel";
const KEY: &str = "Device.ManagementServer.ParameterKey";
const INTERVAL: &str = "Device.ManagementServer.PeriodicInformInterval";
const MAPPINGS: &str = "Device.NAT.PortMapping.";
const START: Duration = Duration::from_secs(1_800_000_000);

/// Plays the ACS to one TR-181 device.
struct Bench {
    device: Device,
    now: Duration,
}

impl Bench {
    fn with(config: FleetConfig, number: u32) -> Self {
        Self { device: Device::first_of(FleetConfig { first_number: number, ..config }, START), now: START }
    }

    /// A device in its first session, waiting for requests.
    fn open(quirks: &str) -> Self {
        let quirks = quirks.split_terminator(',').map(|quirk| quirk.parse().unwrap()).collect();
        let mut bench = Self::with(FleetConfig { quirks, ..config() }, 1);
        bench.inform();
        bench
    }

    fn begin(&mut self) -> (Header, Inform) {
        let Envelope { header, body } = self.device.begin_session(self.now);
        let CpeMessage::Request(CpeRequest::Inform(inform)) = body else { panic!("{body:?}") };
        (header, inform)
    }

    /// Begins a session and acknowledges its Inform.
    fn inform(&mut self) -> Inform {
        let (header, inform) = self.begin();
        let reply = Envelope { header, body: AcsMessage::Response(AcsResponse::Inform) };
        assert_eq!(self.device.receive(Some(reply), self.now), Ok(Step::Post(None)));
        inform
    }

    fn send(&mut self, request: AcsRequest) -> Result<Step, SessionError> {
        self.device.receive(Some(Envelope { header: Header::default(), body: AcsMessage::Request(request) }), self.now)
    }

    fn ask(&mut self, request: AcsRequest) -> Result<CpeResponse, Fault> {
        let Ok(Step::Post(Some(envelope))) = self.send(request) else { panic!("no answer") };
        match envelope.body {
            CpeMessage::Response(response) => Ok(response),
            CpeMessage::Fault(fault) => Err(fault),
            other => panic!("{other:?}"),
        }
    }

    fn get(&mut self, path: &str) -> Result<Vec<String>, u32> {
        let response = self.ask(get(path)).map_err(|fault| fault.code)?;
        let CpeResponse::GetParameterValues(values) = response else { panic!("{response:?}") };
        Ok(values.into_iter().map(|value| value.value.unwrap()).collect())
    }

    fn names(&mut self, path: &str, next_level: bool) -> Result<Vec<String>, u32> {
        let response =
            self.ask(AcsRequest::GetParameterNames { path: path.into(), next_level }).map_err(|fault| fault.code)?;
        let CpeResponse::GetParameterNames(names) = response else { panic!("{response:?}") };
        Ok(names.into_iter().map(|info| info.name).collect())
    }

    fn set(&mut self, values: &[(&str, &str, &str)]) -> Result<CpeResponse, Fault> {
        let values = values.iter().map(|&(name, value_type, value)| ParameterValue {
            name: name.into(),
            value: Some(value.into()),
            value_type: Some(value_type.into()),
        });
        self.ask(AcsRequest::SetParameterValues { values: values.collect(), parameter_key: "set".into() })
    }

    fn add(&mut self, table: &str) -> Result<u32, u32> {
        let response = self
            .ask(AcsRequest::AddObject { path: table.into(), parameter_key: "add".into() })
            .map_err(|fault| fault.code)?;
        let CpeResponse::AddObject { instance, .. } = response else { panic!("{response:?}") };
        Ok(instance.unwrap())
    }

    fn delete(&mut self, path: &str) -> Result<CpeResponse, u32> {
        self.ask(AcsRequest::DeleteObject { path: path.into(), parameter_key: "delete".into() })
            .map_err(|fault| fault.code)
    }

    fn end(&mut self) {
        self.device.end_session(Ok(()), self.now, 0.0).unwrap();
    }

    fn fail(&mut self, jitter: f64) {
        self.device.end_session(Err(SessionError::Status(503)), self.now, jitter).unwrap_err();
    }

    fn value(&self, path: &str) -> String {
        self.device.value(path, self.now).unwrap()
    }

    /// Moves the clock to the device's next call, and says how many seconds that was.
    fn wait(&mut self) -> u64 {
        let wait = self.device.next_call().unwrap().saturating_sub(self.now);
        self.now += wait;
        wait.as_secs()
    }
}

fn config() -> FleetConfig {
    FleetConfig { models: vec![Model::tr181()], login: Login::new("cpe", "secret"), ..FleetConfig::new("http://acs/") }
}

fn get(path: &str) -> AcsRequest {
    AcsRequest::GetParameterValues { paths: vec![path.into()] }
}

fn reboot() -> AcsRequest {
    AcsRequest::Reboot { command_key: "r1".into() }
}

fn codes(inform: &Inform) -> Vec<&str> {
    inform.events.iter().map(|event| &*event.code).collect()
}

#[test]
fn devices_of_one_model_differ() {
    let [one, two] = [1, 2].map(|number| Bench::with(config(), number));
    assert_eq!(one.device.id(), "0AC5E1-Router-SIM0000001");
    for path in [
        "Device.Ethernet.Interface.1.MACAddress",
        SSID,
        "Device.Hosts.HostNumberOfEntries",
        "Device.Hosts.Host.1.PhysAddress",
    ] {
        assert_ne!(one.value(path), two.value(path), "{path}");
    }
}

#[test]
fn events_are_kept_until_acknowledged_and_retries_back_off() {
    let mut bench = Bench::with(FleetConfig { calling: Calling::OnDemand, ..config() }, 1);
    assert_eq!(bench.device.next_call(), None);
    bench.device.raise(CONNECTION_REQUEST);
    let mut waits = Vec::new();
    for jitter in [0.0, 1.0].repeat(6) {
        bench.begin();
        bench.fail(jitter);
        waits.push(bench.wait());
    }
    assert_eq!(waits, [5, 20, 20, 80, 80, 320, 320, 1280, 1280, 5120, 2560, 5120]);
    let inform = bench.inform();
    assert_eq!((codes(&inform), inform.retry_count), (vec![BOOTSTRAP, BOOT], 12));
    bench.fail(0.0);
    assert!(bench.inform().events.is_empty());
    bench.end();
    assert_eq!(bench.inform().retry_count, 0);
}

#[test]
fn an_inform_is_sent_again_three_times_on_request() {
    let mut bench = Bench::with(config(), 1);
    let inform = bench.device.begin_session(START);
    let retry =
        || Some(Envelope { header: Header::default(), body: AcsMessage::Fault(fault(fault_code::ACS_RETRY_REQUEST)) });
    for _ in 0..3 {
        assert_eq!(bench.device.receive(retry(), START), Ok(Step::Post(Some(Box::new(inform.clone())))));
    }
    assert!(matches!(bench.device.receive(retry(), START), Err(SessionError::Fault(8005, _))));
}

#[test]
fn each_version_announces_itself_in_its_own_way() {
    use CwmpVersion::*;
    for (cwmp_version, expected) in [
        (V1_0, (0, false, false)),
        (V1_1, (1, false, false)),
        (V1_2, (2, false, false)),
        (V1_3, (2, true, false)),
        (V1_4, (2, true, true)),
    ] {
        let (header, _) = Bench::with(FleetConfig { cwmp_version, ..config() }, 1).begin();
        assert_eq!(
            (header.namespace.0, header.session_timeout.is_some(), header.supported_versions.is_some()),
            expected
        );
    }
}

#[test]
fn periodic_and_scheduled_informs_follow_their_settings() {
    let mut bench = Bench::open("");
    bench.end();
    assert_eq!((bench.wait(), codes(&bench.inform())), (300, vec![PERIODIC]));
    let time = ("Device.ManagementServer.PeriodicInformTime", "dateTime", "2020-01-01T00:07:00Z");
    bench.set(&[(INTERVAL, "unsignedInt", "3600"), time]).unwrap();
    bench.ask(AcsRequest::ScheduleInform { delay_seconds: 20, command_key: "s".into() }).unwrap();
    bench.end();
    assert_eq!((bench.wait(), codes(&bench.inform())), (20, vec![SCHEDULED, M_SCHEDULE_INFORM]));
    bench.end();
    bench.wait();
    assert!(bench.inform().current_time.ends_with(":07:00Z"));
    bench.set(&[("Device.ManagementServer.PeriodicInformEnable", "boolean", "0")]).unwrap();
    bench.end();
    assert_eq!(bench.device.next_call(), None);
}

#[test]
fn names_are_listed_by_level_or_by_subtree() {
    let mut bench = Bench::open("");
    assert_eq!(bench.names("", true).unwrap(), ["Device."]);
    assert_eq!(bench.names("Device.NAT.", true).unwrap(), [MAPPINGS, "Device.NAT.PortMappingNumberOfEntries"]);
    assert_eq!(bench.names(MAPPINGS, false).unwrap(), [MAPPINGS]);
    assert_eq!(bench.names(SSID, false).unwrap(), [SSID]);
    assert_eq!((bench.names(SSID, true), bench.names("Device.Nope.", true)), (Err(9003), Err(9005)));
    assert_eq!((bench.get("Device.WiFi"), bench.get(MAPPINGS)), (Err(9005), Ok(vec![])));
}

#[test]
fn a_set_is_typed_and_atomic_and_names_each_fault() {
    let mut bench = Bench::open("");
    let before = bench.value(SSID);
    let refused = bench.set(&[
        (SSID, "string", "Harbour"),
        ("Device.Nope", "string", ""),
        (CHANNEL, "string", "6"),
        (INTERVAL, "unsignedInt", "-1"),
        ("Device.DeviceInfo.UpTime", "unsignedInt", "1"),
    ]);
    let refused = refused.unwrap_err();
    let codes: Vec<_> = refused.parameters.iter().map(|fault| fault.code).collect();
    assert_eq!((refused.code, codes), (9003, vec![9005, 9006, 9007, 9008]));
    assert_eq!(bench.set(&[(SSID, "string", "a"), (SSID, "string", "b")]).unwrap_err().code, 9003);
    assert_eq!((bench.value(SSID), bench.value(KEY)), (before, String::new()));

    let password = "Device.PPP.Interface.1.Password";
    bench.set(&[(SSID, "string", "Harbour"), (password, "string", "pw")]).unwrap();
    assert_eq!(
        (bench.get(password).unwrap(), bench.value(password), bench.value(KEY)),
        (vec![String::new()], "pw".into(), "set".into())
    );
    assert_eq!(bench.device.ledger.sets(), [(SSID, "Harbour"), (password, "pw")]);
}

#[test]
fn instances_are_added_to_an_empty_table_and_their_numbers_never_reused() {
    let mut bench = Bench::open("");
    assert_eq!((bench.add(MAPPINGS), bench.add(MAPPINGS)), (Ok(1), Ok(2)));
    bench.set(&[("Device.NAT.PortMapping.2.ExternalPort", "unsignedInt", "80")]).unwrap();
    bench.delete("Device.NAT.PortMapping.2.").unwrap();
    assert_eq!(bench.delete("Device.NAT.PortMapping.2."), Err(9005));
    assert_eq!(bench.add(MAPPINGS), Ok(3));
    assert_eq!(bench.value("Device.NAT.PortMapping.3.Protocol"), "TCP");
    assert_eq!(bench.value("Device.NAT.PortMappingNumberOfEntries"), "2");
    for no_table in ["Device.Hosts.Host.", "Device.NAT.PortMapping.1.", "Device.NAT.PortMapping", ""] {
        assert_eq!(bench.add(no_table), Err(9005), "{no_table}");
    }
    assert_eq!((bench.delete(MAPPINGS), bench.delete("Device.Hosts.Host.1.")), (Err(9005), Err(9005)));
    assert_eq!(bench.device.ledger.objects_deleted(), ["Device.NAT.PortMapping.2."]);
}

#[test]
fn a_bare_csv_makes_a_working_device_whose_tables_grow() {
    let csv = "path,kind,writable,type,value\nD.Empty.,object,true,,\nD.Rows.,object,true,,\nD.Rows.4.Port,param,true,xsd:int,80";
    let mut bench = Bench::with(FleetConfig { models: vec![Model::from_csv(csv).unwrap()], ..config() }, 7);
    bench.inform();
    assert_eq!(bench.device.id(), "0AC5E1-SIM0000007");
    assert_eq!((bench.add("D.Empty."), bench.add("D.Rows.")), (Ok(1), Ok(5)));
    assert_eq!(bench.get("D.Rows.").unwrap(), ["80", "0"]);
}

#[test]
fn local_changes_notify_as_their_attributes_say() {
    let mut bench = Bench::open("");
    let change =
        |name: &str, level| AttributeChange { name: name.into(), notification: Some(level), access_list: None };
    let set = |changes| AcsRequest::SetParameterAttributes { changes };
    assert_eq!(bench.ask(set(vec![change("Device.Time.", 2), change("Device.Nope", 1)])).unwrap_err().code, 9005);
    bench.ask(set(vec![change("Device.WiFi.", 1), change(SSID, 2)])).unwrap();
    bench.set(&[(SSID, "string", "from the ACS")]).unwrap();
    bench.end();
    bench.device.change_locally("Device.Time.NTPServer1", "silent", START).unwrap();
    bench.device.change_locally(CHANNEL, "11", START).unwrap();
    assert!(bench.device.next_call() > Some(START));
    bench.device.change_locally(SSID, "from home", START).unwrap();
    assert_eq!(bench.wait(), 0);
    let inform = bench.inform();
    let changed: Vec<_> =
        inform.parameters.iter().skip(bench.device.tree.model.inform_paths().len()).map(|value| &*value.name).collect();
    assert_eq!((codes(&inform), changed), (vec![VALUE_CHANGE], vec![CHANNEL, SSID]));
}

#[test]
fn a_reboot_waits_for_a_clean_end_of_session() {
    let mut bench = Bench::open("");
    bench.ask(reboot()).unwrap();
    bench.fail(0.0);
    assert_eq!((bench.inform().events.len(), bench.device.ledger.reboots), (0, 0));
    bench.end();
    let inform = bench.inform();
    assert_eq!(
        (codes(&inform), &*inform.events[0].command_key, bench.device.ledger.reboots),
        (vec![M_REBOOT, BOOT], "r1", 1)
    );
}

#[test]
fn a_factory_reset_forgets_everything_and_bootstraps() {
    for (quirks, username) in [("", "cpe"), ("reset-loses-login", "")] {
        let mut bench = Bench::open(quirks);
        bench.set(&[(SSID, "string", "x"), ("Device.ManagementServer.Username", "string", "own")]).unwrap();
        bench.add(MAPPINGS).unwrap();
        bench.ask(AcsRequest::FactoryReset).unwrap();
        bench.end();
        assert_eq!(codes(&bench.inform()), [BOOTSTRAP, BOOT]);
        assert_eq!(
            [bench.value(SSID), bench.value(KEY), bench.device.acs_login().username],
            ["Home-0001", "", username]
        );
        assert_eq!(bench.device.paths(MAPPINGS), [MAPPINGS]);
    }
}

#[test]
fn a_power_cut_ends_the_session_and_keeps_only_lasting_events() {
    let mut bench = Bench::with(config(), 1);
    bench.device.raise(DIAGNOSTICS_COMPLETE);
    bench.begin();
    bench.device.power_cycle(START);
    assert_eq!(bench.send(reboot()), Err(SessionError::PowerLost));
    bench.fail(0.0);
    assert_eq!((bench.wait(), codes(&bench.inform())), (0, vec![BOOTSTRAP, BOOT]));
}

#[test]
fn reading_quirks_spoil_only_the_reads_that_they_name() {
    let mut bench = Bench::open("no-empty-path,poisoned,read-limit=4");
    assert_eq!((bench.names("", true), bench.names("Device.", true).is_ok()), (Err(9005), true));
    assert_eq!((bench.get("Device.DeviceInfo."), bench.get("Device.WiFi.")), (Err(9002), Err(9004)));
    assert_eq!(bench.get("Device.Time.").unwrap().len(), 4);
    assert_eq!(Bench::open("no-names").names("Device.", false), Ok(vec![]));
    assert_eq!(Bench::open("silent-read-limit=3").send(get("Device.Time.")), Ok(Step::GoSilent));

    let (mut bench, mut path) = (Bench::open("endless-tree"), "Device.".to_owned());
    for depth in 1..20 {
        path = bench.names(&path, true).unwrap().pop().unwrap();
        assert_eq!(path.matches("X_").count(), depth);
    }

    let mut bench = Bench::open("reboot-on-full-read");
    assert!(bench.names("Device.", true).is_ok() && bench.get("Device.WiFi.").is_ok());
    assert!(matches!(bench.send(get("Device.")), Err(SessionError::Quirk(_))));
    bench.fail(0.0);
    assert_eq!(codes(&bench.inform()), [BOOT]);
}

#[test]
fn writing_quirks_change_what_a_set_does() {
    let mut bench = Bench::open("alters-values,accepts-duplicates,no-parameter-key,strict-values,false-read-only");
    bench
        .set(&[(SSID, "string", "First"), (SSID, "string", "Second"), ("Device.Time.Enable", "boolean", "0")])
        .unwrap();
    assert_eq!([bench.value(SSID), bench.value(KEY)], ["second", ""]);
    let time = ("Device.ManagementServer.PeriodicInformTime", "dateTime", "2020-01-01T00:00:00.000Z");
    assert_eq!(bench.set(&[("Device.Time.Enable", "boolean", "true"), time]).unwrap_err().parameters.len(), 2);
    let listed = bench.ask(AcsRequest::GetParameterNames { path: SSID.into(), next_level: false });
    assert_eq!(
        listed,
        Ok(CpeResponse::GetParameterNames(vec![ParameterInfo { name: SSID.into(), writable: Some(false) }]))
    );

    let mut bench = Bench::open("deferred-set,refuses-after-boot=60");
    assert_eq!(bench.set(&[(CHANNEL, "unsignedInt", "1")]).unwrap_err().code, 9002);
    bench.now += Duration::from_secs(60);
    assert_eq!(bench.set(&[(CHANNEL, "unsignedInt", "1")]), Ok(CpeResponse::SetParameterValues(Status::Deferred)));
    assert_eq!(bench.value(CHANNEL), "6");
    bench.end();
    assert_eq!(bench.value(CHANNEL), "1");
}

#[test]
fn some_devices_forget_or_renumber_when_they_reboot() {
    let mut bench = Bench::open("forgets-on-reboot,renumbers-on-reboot");
    bench.set(&[(CHANNEL, "unsignedInt", "1"), (INTERVAL, "unsignedInt", "9")]).unwrap();
    let host = bench.get("Device.Hosts.Host.1.");
    bench.ask(reboot()).unwrap();
    bench.end();
    bench.inform();
    assert_eq!([bench.value(CHANNEL), bench.value(INTERVAL)], ["6", "9"]);
    assert_eq!((bench.get("Device.Hosts.Host.1."), bench.get("Device.Hosts.Host.2.")), (Err(9005), host));
}

#[test]
fn a_dropped_reply_is_carried_out_and_happens_once() {
    let mut bench = Bench::open("drops-reply=Reboot");
    assert!(bench.send(reboot()).is_err());
    bench.fail(0.0);
    assert_eq!((codes(&bench.inform()), bench.ask(reboot())), (vec![M_REBOOT, BOOT], Ok(CpeResponse::Reboot)));
}

#[test]
fn a_diagnostic_runs_after_the_session_unless_its_inputs_change() {
    let [state, host, echoes] =
        ["DiagnosticsState", "Host", "SuccessCount"].map(|name| format!("Device.IP.Diagnostics.IPPing.{name}"));
    let request = [(&*state, "string", "Requested"), (&*host, "string", "a.example")];
    let mut bench = Bench::open("");
    assert!(bench.set(&[(&state, "string", "Complete")]).is_err());
    bench.set(&request).unwrap();
    assert_eq!([bench.value(&state), bench.value(&echoes)], ["Requested", "0"]);
    bench.end();
    assert_eq!((bench.wait(), codes(&bench.inform())), (1, vec![DIAGNOSTICS_COMPLETE]));
    assert_eq!([bench.value(&state), bench.value(&echoes)], ["Complete", "3"]);

    bench.set(&request).unwrap();
    bench.set(&request[1..]).unwrap();
    bench.end();
    bench.wait();
    assert_eq!(codes(&bench.inform()), [PERIODIC]);
    assert_eq!((&*bench.value(&state), bench.device.ledger.diagnostics), ("None", 1));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(69), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_tree_stays_whole_through_any_changes(steps in proptest::collection::vec((0..4u8, 1..5u32), 0..12)) {
        let mut bench = Bench::open("renumbers-on-reboot");
        let mut rows = 0;
        for (action, number) in steps {
            match action {
                0 | 1 => rows += usize::from(bench.add(MAPPINGS).is_ok()),
                2 => rows -= usize::from(bench.delete(&format!("{MAPPINGS}{number}.")).is_ok()),
                _ => {
                    bench.end();
                    bench.device.power_cycle(START);
                    bench.inform();
                }
            }
            prop_assert_eq!(bench.value("Device.NAT.PortMappingNumberOfEntries"), rows.to_string());
            prop_assert_eq!(bench.get(MAPPINGS).unwrap().len(), rows * 8);
        }
        let names = bench.names("", false).unwrap();
        prop_assert!(names.is_sorted_by(|a, b| a < b));
        for name in &names[1..] {
            let parent = &name[..=name.trim_end_matches('.').rfind('.').unwrap()];
            prop_assert!(names.iter().any(|other| other == parent), "{} has no parent", name);
        }
    }
}
