//! What holds after any commands, in any order, however stale or senseless.

use super::*;
use crate::{Change, Control, Progress, Start, State};
use acsd_machine::MemoryRecords;
use acsd_model::{Counts, Limits, Rate, Size, Task, Wake};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use std::collections::BTreeSet;

const DEVICES: u32 = 5;

#[derive(Clone, Debug)]
enum Action {
    Submit {
        is_for_all: bool,
        steps: Vec<Step>,
        limits: Limits,
    },
    Decide(Move),
    Control(Control),
    Claim,
    Report(Progress),
    Inform(Option<Start>),
    Skip,
    Miss,
    Delete,
    Restore,
    PassAndReap(Duration),
    /// An earlier command comes again, as from a node that lags.
    Repeat(Index),
}

fn actions() -> impl Strategy<Value = Action> {
    let steps = prop::collection::vec(select(vec![get(), add(), Step::Reboot]), 1..3);
    let limits = select(vec![
        Limits::default(),
        Limits { in_flight: Some(2), ..Limits::default() },
        Limits { rate: Some(Rate { runs: 2, per: SECOND }), ..Limits::default() },
        Limits { waves: vec![Size { devices: 2, percent: 0 }], ..Limits::cautious() },
    ]);
    let start = Move::Start { members: None, filter: None, window: None };
    let offer = Move::Offer { count: 3, rewinds: true, rate_clock: 0 };
    let controls = vec![Control::Cancel, Control::Pause, Control::Resume, Control::Release, Control::Reschedule(None)];
    prop_oneof![
        4 => (prop::bool::weighted(0.7), steps, limits)
            .prop_map(|(is_for_all, steps, limits)| Action::Submit { is_for_all, steps, limits }),
        10 => Just(Action::Decide(start)),
        5 => select(vec![offer.clone(), offer, Move::NextWave, Move::Close, Move::Expire]).prop_map(Action::Decide),
        4 => select(controls).prop_map(Action::Control),
        30 => Just(Action::Claim),
        20 => select(vec![Stage::ended(None), Stage::ended(Some("refused")), Progress::Accepted]).prop_map(Action::Report),
        8 => select(vec![None, Some(Start::Boot)]).prop_map(Action::Inform),
        2 => select(vec![Action::Skip, Action::Miss]),
        1 => select(vec![Action::Delete, Action::Restore]),
        5 => select(vec![SECOND, 20 * MINUTE]).prop_map(Action::PassAndReap),
        8 => any::<Index>().prop_map(Action::Repeat),
    ]
}

/// The action's command, on one of the two newest tasks.
fn command(stage: &mut Stage, log: &[Command], action: Action, older: bool, device: u32) -> Option<Command> {
    let task = TaskId(stage.view().last_task().0.saturating_sub(older.into()));
    let found = stage.view().task(task).unwrap().map(|task| task.into_owned());
    let device = found.as_ref().and_then(|task| task.course.device).map_or(device, |only| only.0);
    let request = |change| Command::Request { id: None, change };
    Some(match action {
        Action::Submit { is_for_all: false, steps, .. } => request(Stage::order_for(device, &steps).into()),
        Action::Submit { steps, limits, .. } => request(Order { limits, ..Stage::order_for_all(&steps) }.into()),
        Action::Inform(start) => {
            stage.view().row(DeviceNumber(device)).map(|_| stage.inform_command(device, start, ""))?
        }
        Action::Miss => Command::NoteWakes(vec![(DeviceNumber(device), Wake::Silent)]),
        Action::Delete => request(Change::DeleteDevice(Stage::id(device).to_string())),
        Action::Restore => Command::Restored { former_cluster: 7 },
        Action::PassAndReap(time) => {
            stage.pass(time);
            Command::ReapRuns(stage.view().overdue_runs(stage.now).collect(), stage.served_since)
        }
        Action::Repeat(index) => Some(log).filter(|log| !log.is_empty()).map(|log| index.get(log).clone())?,
        Action::Control(control) => request(Change::ControlTask(task, control)),
        Action::Skip => Command::SkipRun(task, DeviceNumber(device)),
        Action::Claim => found.map(|_| Command::ClaimStep(stage.claim_of(task, device)))?,
        Action::Report(progress) => found.map(|_| stage.report_of(task, device, progress))?,
        Action::Decide(decision) => {
            let Task { order, course, .. } = found?;
            let must_choose = !order.is_for_one() && course.campaign.is_none();
            let decision = match decision {
                Move::Start { .. } if course.expires_at.is_some() => return None,
                Move::Start { filter, window, .. } => {
                    Move::Start { members: must_choose.then(|| (0..DEVICES).collect()), filter, window }
                }
                Move::Expire if course.ending.is_some() => return None,
                decision => decision,
            };
            stage.move_of(task, decision)
        }
    })
}

/// The records, without the count of commands.
fn settled_records(stage: &mut Stage) -> MemoryRecords {
    stage.settle();
    let mut records = stage.memory.records.clone();
    records.0.remove(&b"c"[..]);
    records
}

fn assert_counts_are_true(stage: &Stage) {
    for task in (1..=stage.view().last_task().0).map(|id| stage.task(TaskId(id))) {
        let members = stage.view().members(&task).unwrap();
        let mut counts = Counts { queued: members.len() as u32, ..Counts::default() };
        let mut jobs: Vec<_> = members.iter().map(|device| stage.job(task.id, device)).collect();
        jobs.iter().for_each(|job| counts.shift(RunState::Queued, job.run.state, 1));
        assert_eq!(task.course.counts, counts);
        assert!(counts.running <= task.order.limits.in_flight.unwrap_or(DEVICES));
        assert_eq!(task.course.finished_at.is_some() || members.is_empty(), counts.open() == 0);
        assert!(task.course.campaign.is_none_or(|campaign| campaign.causes.values().sum::<u32>() == counts.failures()));
        jobs.retain(|job| job.run.state == RunState::Succeeded);
        assert!(jobs.iter().all(|job| job.current_step().is_none()));
    }
}

fn scripts() -> impl Strategy<Value = Vec<(Action, bool, u32)>> {
    prop::collection::vec((actions(), prop::bool::weighted(0.3), 0..DEVICES), 40..120)
}

/// Plays a script, and shows `check` the stage before each command, which it is to apply.
fn play(script: Vec<(Action, bool, u32)>, mut check: impl FnMut(&mut Stage, Command)) -> Stage {
    let (mut stage, mut log) = (Stage::new(DEVICES), Vec::new());
    for (action, older, device) in script {
        if let Some(command) = command(&mut stage, &log, action, older, device) {
            log.push(command.clone());
            check(&mut stage, command);
        }
    }
    stage
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(4), cases: 64, ..Default::default() })]

    #[test]
    fn every_device_is_counted_once_and_no_reboot_is_granted_twice(script in scripts()) {
        let mut reboots = BTreeSet::new();
        play(script, |stage, command| {
            if let (Outcome::Done, Command::ClaimStep(claim)) = (stage.apply(command.clone()), command) {
                let job = stage.job(claim.task, claim.device.0);
                assert!(!job.awaits_restart() || reboots.insert((job.task, job.device, job.run.results.len())));
            }
            assert_counts_are_true(stage);
        });
    }

    #[test]
    fn a_refused_command_changes_nothing(script in scripts()) {
        play(script, |stage, command| {
            let before = settled_records(stage);
            if matches!(stage.apply(command), Outcome::Refused(_)) {
                assert_eq!(settled_records(stage), before);
            }
        });
    }

    #[test]
    fn a_replica_that_restarts_after_every_command_agrees_with_one_that_never_does(script in scripts()) {
        let mut replica = Stage::new(DEVICES);
        let mut steady = play(script, |stage, command| {
            assert_eq!(replica.memory.apply(stage.now, command.clone()), stage.apply(command));
            replica.settle();
            replica.memory.state = State::load(&replica.memory.records).unwrap();
        });
        prop_assert_eq!(replica.memory.state.queue.contents(), steady.memory.state.queue.contents());
        steady.settle();
        prop_assert_eq!(replica.memory.records, steady.memory.records);
    }

    #[test]
    fn all_work_can_be_ended_and_then_leaves_no_record(script in scripts()) {
        let mut stage = play(script, |stage, command| _ = stage.apply(command));
        for task in (1..=stage.view().last_task().0).map(TaskId) {
            stage.control(task, Control::Cancel);
            stage.decide(task, Move::Close);
        }
        stage.pass(HOUR);
        stage.reap();
        prop_assert_eq!(stage.view().open_tasks().count(), 0);
        stage.pass(2 * DAY);
        stage.prune();
        prop_assert_eq!(stage.task_records(), 0);
    }
}
