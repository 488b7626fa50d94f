//! Whichever layers the records are in, they read as one ordered map.

use crate::harness::{Command, Node, after_reboot, options};
use acsd_store::Options;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
enum Step {
    Run(Vec<Command>),
    Scan(Vec<u8>, Vec<u8>, usize),
    Snapshot,
    Kill,
    PowerCut,
    Stop,
}

/// Few enough that they collide, and often prefixes of each other.
fn key() -> impl Strategy<Value = Vec<u8>> {
    vec(0..4u8, 0..4)
}

fn step() -> impl Strategy<Value = Step> {
    let length = prop_oneof![4 => 0..40usize, 1 => 0..10_000usize];
    let command = prop_oneof![
        2 => (key(), any::<u8>(), length).prop_map(|(key, byte, length)| Command::Put(key, vec![byte; length])),
        1 => key().prop_map(Command::Delete),
    ];
    prop_oneof![
        16 => vec(command, 0..12).prop_map(Step::Run),
        10 => (key(), key(), 1..30usize).prop_map(|(start, end, limit)| Step::Scan(start, end, limit)),
        2 => Just(Step::Snapshot),
        1 => prop_oneof![Just(Step::Kill), Just(Step::PowerCut), Just(Step::Stop)],
    ]
}

async fn check(steps: Vec<Step>) {
    let small = |options| Options { write_back_bytes: 6000, ..options };
    let mut node = Node::with(small(options())).await;
    let (mut model, mut touched) = (BTreeMap::new(), Vec::new());
    for step in steps {
        match step {
            Step::Run(commands) => {
                node.run(&commands).await;
                for command in commands {
                    let (key, value) = match command {
                        Command::Put(key, value) => (key, Some(value)),
                        Command::Delete(key) => (key, None),
                        Command::Fail => unreachable!(),
                    };
                    model.remove(&key);
                    model.extend(value.map(|value| (key.clone(), value)));
                    touched.push(key);
                }
            }
            Step::Scan(start, end, limit) => {
                let expected = model.clone().into_iter().filter(|(key, _)| start <= *key && *key < end).take(limit);
                assert_eq!(node.scan(&start, &end, limit), expected.collect::<Vec<_>>());
            }
            Step::Snapshot => drop(node.snapshot().await),
            Step::Kill => node = Node::start(node.kill(), small(options())).await,
            Step::PowerCut => node = Node::start(node.kill(), small(after_reboot())).await,
            Step::Stop => node = Node::start(node.stop().await, small(options())).await,
        }
        assert_eq!(node.count(), touched.len() as u64);
        assert_eq!(node.scan(&[], &[4], usize::MAX), model.clone().into_iter().collect::<Vec<_>>());
        for key in touched.iter().rev().step_by(7) {
            assert_eq!(node.store.read(|_, records| records.get(key)).unwrap().as_ref(), model.get(key));
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 10,
        rng_seed: RngSeed::Fixed(69),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    })]

    #[test]
    fn layered_records_read_as_one_map(steps in vec(step(), 40..80)) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(check(steps));
    }
}
