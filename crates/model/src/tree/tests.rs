use super::*;
use crate::path::{Pattern, Wildcard};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::sync::Arc;

pub(crate) fn tree_of(values: &[(&str, &str)]) -> Tree {
    let mut tree = Tree::default();
    for (path, text) in values {
        tree.update((*path).into(), Node::read(Some(ValueType::STRING), Value::Text((*text).into()), Time(1000)));
    }
    tree
}

fn paths(tree: &Tree) -> Vec<&str> {
    tree.under("").map(|(path, _)| path).collect()
}

fn shape_of(tree: &Tree) -> Shape {
    Shape::default().grown(tree, 0, true).unwrap()
}

fn home(host: u32, name: &str) -> Tree {
    let mut tree = Tree::default();
    for index in 0..200 {
        tree.merge(tree_of(&[(&format!("D.Fixed.Name{index}"), "usual")]));
    }
    for leaf in ["Active", "Interface", "Lease", "Source"] {
        tree.merge(tree_of(&[(&format!("D.Host.{host}.{leaf}"), "usual")]));
    }
    tree.merge(tree_of(&[(&format!("D.Host.{host}.Name"), name)]));
    tree.complete();
    tree
}

#[test]
fn a_home_costs_only_what_is_its_own() {
    let shape = shape_of(&home(1, "tv"));
    let (bytes, strangers) = pack(&home(57, "laptop"), &shape);
    assert_eq!(strangers, 0);
    assert!(bytes.len() < 24, "{} bytes", bytes.len());
    assert_eq!(unpack(&bytes, &shape), Ok(home(57, "laptop")));
}

#[test]
fn anything_with_children_is_an_object() {
    let mut tree = Tree::default();
    for path in ["D.Host", "D.Host-2", "D.Host.1", "D.Host.1.Name", "D.Time", "D.Time.", "D.Deep.A.B", ".Lost"] {
        tree.update(path.into(), Node { writable: Some(true), ..Node::default() });
    }
    tree.complete();
    let expected =
        ["D.", "D.Deep.", "D.Deep.A.", "D.Deep.A.B", "D.Host-2", "D.Host.", "D.Host.1.", "D.Host.1.Name", "D.Time."];
    assert_eq!(paths(&tree), expected);
    assert_eq!(tree.get("D.Host.").unwrap().writable, Some(true));
    assert_eq!(tree.children("D."), ["D.Deep.", "D.Host-2", "D.Host.", "D.Time."]);
}

#[test]
fn a_listing_removes_only_what_it_rules_out() {
    let after = |found: &[(&str, &str)], path: &str, listing| {
        let mut stored = tree_of(&[("D.A", ""), ("D.AB", ""), ("D.Empty.", ""), ("D.T.1.X", ""), ("D.T.2.X", "")]);
        Findings { tree: tree_of(found), listings: vec![(path.into(), listing)], is_whole: false }
            .apply_to(&mut stored);
        paths(&stored).join(" ")
    };
    assert_eq!(after(&[("D.T.2.X", "")], "D.", Listing::Names), "D. D.T. D.T.2. D.T.2.X");
    assert_eq!(after(&[("D.T.2.X", "")], "D.", Listing::Values), "D. D.A D.AB D.Empty. D.T. D.T.2. D.T.2.X");
    assert_eq!(after(&[("D.T.", "")], "D.", Listing::Children), "D. D.T. D.T.1. D.T.1.X D.T.2. D.T.2.X");
    assert_eq!(after(&[], "D.A", Listing::Names), "D. D.AB D.Empty. D.T. D.T.1. D.T.1.X D.T.2. D.T.2.X");
}

#[test]
fn a_shape_describes_another_devices_values() {
    let mut first = tree_of(&[("D.T.1.X", "a")]);
    for path in ["D.T.1.X", "D.T.1.Empty.Table.", "D.T.1.Full.2."] {
        first.update(path.into(), Node { writable: Some(true), ..Node::default() });
    }
    first.complete();
    let shape = shape_of(&first);
    let mut second = tree_of(&[("D.T.9.X", "b")]);
    second.complete();
    assert!(shape.describe_all(&mut second, "D."));
    assert_eq!(
        paths(&second),
        ["D.", "D.T.", "D.T.9.", "D.T.9.Empty.", "D.T.9.Empty.Table.", "D.T.9.Full.", "D.T.9.X"]
    );
    assert_eq!(second.get("D.T.9.X").unwrap().writable, Some(true));
    assert!(!shape.describe_all(&mut tree_of(&[("D.T.9.New", "")]), "D."));
}

#[test]
fn a_few_values_leave_the_base_alone() {
    let shape = Arc::new(shape_of(&home(1, "tv")));
    let base = Packed { bytes: pack(&home(1, "tv"), &shape).0, shape: shape.clone() };
    let findings = Findings { tree: tree_of(&[("D.Fixed.Name7", "123456")]), ..Findings::default() };
    let rewrite = Rewrite::plan(&base, Tree::default(), findings, &shape, true).unwrap();
    assert!(rewrite.base.is_none() && rewrite.new_shape.is_none() && rewrite.recent.len() < 12);
    let tree = Layers { base, recent: Packed { shape, bytes: rewrite.recent } }.tree().unwrap();
    assert_eq!((tree.text("D.Fixed.Name7"), tree.text("D.Fixed.Name8")), (Some("123456"), Some("usual")));
}

#[test]
fn a_shape_holds_no_secret() {
    let mut tree = Tree::default();
    tree.update("D.Password".into(), Node::read(None, Value::Sealed(b"ciphertext".to_vec()), Time(1)));
    assert!(!shape_of(&tree).to_bytes().windows(10).any(|window| window == b"ciphertext"));
}

fn any_tree() -> impl Strategy<Value = Tree> {
    let text = prop_oneof![
        "[01]?[0-9]{0,20}",
        "([0-9A-F]{2}:){5}[0-9A-F]{2}",
        "([0-9a-fA]{2}[:-]){5}[0-9a-f]{2}",
        "\\PC{0,5}",
        Just("usual".to_owned())
    ];
    let value = prop_oneof![5 => text.prop_map(Value::Text), 1 => any::<Vec<u8>>().prop_map(Value::Sealed)];
    let reading = prop::option::weighted(0.9, (value, (0..3_u64).prop_map(|at| Time(1_800_000_000_000 + at))));
    let node =
        (any::<Option<bool>>(), 0..3_u8, reading, any::<bool>()).prop_map(|(writable, kind, reading, informed)| Node {
            writable,
            kind: ValueType::from_code(kind),
            reading,
            informed,
        });
    prop::collection::vec(("D(\\.[Aé](\\.(1|2|10))?){1,2}\\.[XYè]?", node), 0..40).prop_map(|nodes| {
        let mut tree = Tree::default();
        nodes.into_iter().for_each(|(path, node)| tree.update(path, node));
        tree
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(69), failure_persistence: None, cases: 200, ..ProptestConfig::default() })]

    #[test]
    fn any_tree_survives_packing_against_any_shape(tree in any_tree(), example in any_tree()) {
        let shape = shape_of(&example);
        let stored_shape = Shape::from_bytes(&shape.to_bytes()).unwrap();
        prop_assert_eq!(unpack(&pack(&tree, &shape).0, &stored_shape), Ok(tree));
    }

    #[test]
    fn selection_agrees_with_unpacking(tree in any_tree(), example in any_tree(), wanted in "D\\.A(\\.[12*])?\\.X?") {
        let (shape, wanted) = (shape_of(&example), Wildcard::new(&wanted));
        let mut found = Vec::new();
        select(&pack(&tree, &shape).0, &shape, &wanted, shape.positions(wanted.name()), |selected| {
            found.push((selected.instances.to_vec(), selected.value.cloned()));
        }).unwrap();
        let all = tree.under("").map(|(path, node)| (Pattern::of(path), node.value().cloned()));
        let matching = all.filter(|(pattern, _)| pattern.name == wanted.name() && wanted.admits(&pattern.instances));
        prop_assert_eq!(found, matching.map(|(pattern, value)| (pattern.instances, value)).collect::<Vec<_>>());
    }

    #[test]
    fn merging_and_collecting_agree_with_updating_in_turn(older in any_tree(), newer in any_tree()) {
        let nodes = || older.0.clone().into_iter().chain(newer.0.clone());
        let (mut updated, mut merged) = (Tree::default(), older.clone());
        nodes().for_each(|(path, node)| updated.update(path, node));
        merged.merge(newer.clone());
        prop_assert_eq!(&merged, &updated);
        prop_assert_eq!(nodes().collect::<Tree>(), updated);
    }

    #[test]
    fn completion_lists_every_parent_once(mut tree in any_tree()) {
        tree.complete();
        for path in paths(&tree) {
            let parent = path::parent(path);
            let dotted = format!("{path}.");
            prop_assert!(parent.is_empty() || tree.get(parent).is_some());
            prop_assert!(tree.get(&dotted).is_none());
        }
    }

    #[test]
    fn damaged_bytes_never_panic(example in any_tree(), bytes in any::<Vec<u8>>()) {
        let shape = shape_of(&example);
        let selection = select(&bytes, &shape, &Wildcard::new("D.A.X"), shape.positions("D.A.X"), |_| {});
        prop_assert_eq!(selection.is_ok(), unpack(&bytes, &shape).is_ok());
    }
}
