//! Searches over a state in memory.
#![allow(clippy::unwrap_used, reason = "tests")]

use acsd_filter::Filter;
use acsd_model::tree::{Findings, Listing, Node, Rewrite};
use acsd_model::{DeviceId, DeviceNumber, Model, Time, Vault};
use acsd_search::{Query, Search, explain_missing};
use acsd_state::{Change, Command, Learnt, MemoryState, Outcome, RecordInform, TreeUpdate};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::ops::ControlFlow;

const NOW: Time = Time(1_000_000);

/// Has device `serial` report `values`: as its whole tree, which goes to the base layer, or as an addition.
fn report(state: &mut MemoryState, serial: u32, is_whole: bool, values: &[(&str, &str)]) {
    let id = DeviceId::new("02AC50", "Hub", &serial.to_string());
    let model = Model { oui: "02AC50".into(), software_version: "1.9".into(), ..Model::default() };
    let mut findings = Findings { is_whole, ..Findings::default() };
    findings.listings.extend(is_whole.then(|| (String::new(), Listing::Names)));
    for (path, text) in values {
        let value = Vault::new([1; 32]).protect(&id, path, text.to_string());
        findings.tree.update(path.to_string(), Node::read(None, value, NOW));
    }
    let view = state.view();
    let row = view.find(id.as_str());
    let layers = row.map(|row| view.layers(row.number).unwrap()).unwrap_or_default();
    let shape = view.knowledge(&model).unwrap().shape;
    let recent = layers.recent.unpack().unwrap();
    let rewrite = Rewrite::plan(&layers.base, recent, findings, &view.shape(shape).unwrap(), true).unwrap();
    let tree = TreeUpdate {
        shape,
        new_shape: rewrite.new_shape.map(|shape| shape.to_bytes().into()),
        base: rewrite.base.map(Into::into),
        recent: rewrite.recent.into(),
        inform_digest: rewrite.inform_digest,
    };
    let tree_revision = row.map_or(0, |row| row.activity.tree_revision);
    let inform = RecordInform {
        id,
        serial_number: serial.to_string(),
        model: Some(model),
        address: [192, 0, 2, 1].into(),
        codes: Vec::new(),
        start: None,
        is_routine: false,
        changed: Vec::new(),
        learnt: Learnt { tree_revision, tree: Some(tree), ..Learnt::default() },
    };
    assert!(matches!(state.apply(NOW, Command::RecordInform(Box::new(inform))), Outcome::Informed { .. }));
}

fn fleet(size: u32) -> MemoryState {
    let mut state = MemoryState::default();
    for serial in 0..size {
        let host = format!("Device.Host.{}.Name", serial % 3 + 2);
        let values = [
            ("Device.Info.UpTime", &*serial.to_string()),
            ("Device.Host.1.Name", "tv"),
            (&host, "phone"),
            ("Device.Password", "pw"),
        ];
        report(&mut state, serial, true, &values);
    }
    state
}

fn find(search: &Search, state: &MemoryState, filter: &str) -> Vec<u32> {
    let (query, mut found) = (Query::new(Filter::parse(filter).unwrap(), NOW), Vec::new());
    let visit = |row: acsd_state::Row<'_>| {
        found.push(row.number.0);
        ControlFlow::Continue(())
    };
    search.scan(state, &query, 0..state.view().device_end(), visit).unwrap();
    found
}

#[test]
fn fields_and_parameters_are_found_across_slices_whatever_the_budget() {
    let mut state = fleet(600);
    state.apply(NOW, Command::Request { id: None, change: Change::DeleteDevice("02AC50-Hub-256".into()) });
    for search in [Search::new(1 << 24), Search::new(0)] {
        assert_eq!(find(&search, &state, "serial_number = 599 AND Device.Info.UpTime > 9"), [599]);
        assert_eq!(find(&search, &state, "Device.Info.UpTime > 254 Device.Info.UpTime < 258"), [255, 257]);
        assert_eq!(find(&search, &state, "Device.Host.3.Name = phone Device.Info.UpTime < 8"), [1, 4, 7]);
        assert_eq!(find(&search, &state, "Device.Host.*.Name = phone software_version < 1.10").len(), 599);
    }
}

#[test]
fn a_second_search_reads_no_tree() {
    let (mut state, search) = (fleet(10), Search::new(1 << 24));
    assert_eq!(find(&search, &state, "Device.Info.UpTime = 3"), [3]);
    state.records.0.clear();
    assert_eq!(find(&search, &state, "Device.Info.UpTime > 7"), [8, 9]);
}

#[test]
fn a_secret_matches_nothing() {
    let (mut state, search) = (fleet(2), Search::new(1 << 24));
    report(&mut state, 1, false, &[("Device.Password", "")]);
    for filter in ["Device.Password = pw", "Device.Password != x", "Device.Password:*", "Device.Password = ''"] {
        assert_eq!(find(&search, &state, filter), [], "{filter}");
    }
}

#[test]
fn a_value_that_has_become_a_secret_hides_the_one_before_it() {
    let (mut state, search) = (fleet(2), Search::new(1 << 24));
    report(&mut state, 1, false, &[("Device.Host.1.Name", "http://user:password@host/")]);
    assert_eq!(find(&search, &state, "Device.Host.1.Name:*"), [0]);
}

#[test]
fn a_missing_path_is_explained() {
    let state = fleet(1);
    for (path, advice) in [
        ("Device.Info.Uptme", "did you mean Device.Info.UpTime?"),
        ("InternetGatewayDevice.Info.UpTime", "did you mean Device.Info.UpTime?"),
        ("Device.Host.9.Name", "try Device.Host.*.Name"),
        ("Device.Info", "under Device.Info."),
        ("Device.Optical.Level", "refresh"),
        ("Device.Password", "secret"),
    ] {
        let explanation = explain_missing(&state, path).unwrap();
        assert!(explanation.contains(advice), "{explanation}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 40, ..Default::default() })]

    #[test]
    fn a_cached_search_agrees_with_unpacked_trees_through_changes(
        changes in prop::collection::vec((0..12u32, any::<bool>(), 1..5u32, 0..3u32, 0..12u32), 1..25),
    ) {
        let (mut state, search) = (fleet(12), Search::new(1 << 24));
        for (serial, is_whole, instance, value, spared) in changes {
            let name = ["tv", "phone", "lamp"][value as usize];
            report(&mut state, serial, is_whole, &[(&format!("Device.Host.{instance}.Name"), name)]);
            let has_tv = |number: &u32| {
                let tree = state.view().layers(DeviceNumber(*number)).unwrap().tree().unwrap();
                tree.under("Device.Host.").any(|(path, _)| tree.text(path) == Some("tv"))
            };
            let expected: Vec<_> = (0..12).filter(|number| *number != spared).filter(has_tv).collect();
            let found = find(&search, &state, &format!("Device.Host.*.Name = tv AND serial_number != {spared}"));
            prop_assert_eq!(found, expected);
        }
    }
}
