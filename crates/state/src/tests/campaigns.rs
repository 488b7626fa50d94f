use super::*;
use crate::{Control, Progress, Start, records};
use acsd_model::{Counts, Limits, Rate, Retry, Size, StepOutput, Value, tree::Node, tree::Tree};

fn limited(limits: Limits) -> Order {
    Order { limits, ..Stage::order_for_all(&[add()]) }
}

/// Has each of these devices try to begin, and counts those that may.
fn admitted(stage: &mut Stage, task: TaskId, devices: std::ops::Range<u32>) -> usize {
    devices.filter(|device| stage.claim(task, *device) == Outcome::Done).count()
}

#[test]
fn a_task_on_a_million_devices_is_one_small_entry_and_a_run_is_one_record() {
    let mut stage = Stage::new(1);
    let task = stage.submit(Stage::order_for_all(&[add()]));
    let members = Some(DeviceSet::from_lsb0_bytes(0, &vec![u8::MAX; 1_000_000 / 8]));
    let start = stage.move_of(task, Move::Start { members, filter: None, window: None });
    assert!(records::encode(&start).len() < 140_000);
    stage.apply(start);
    assert_eq!((stage.task(task).course.counts.queued, stage.task_records()), (1_000_000, 3));

    let before = stage.memory.records.clone();
    stage.perform(task, 0, None);
    let written = stage.memory.records.0.iter().filter(|(key, value)| before.0.get(*key) != Some(value));
    assert!(matches!(written.map(|(_, value)| value.len()).collect::<Vec<_>>()[..], [..100]));
}

#[test]
fn no_more_runs_than_the_limit_are_in_flight() {
    let mut stage = Stage::new(10);
    let task = stage.launch(limited(Limits { in_flight: Some(3), ..Limits::default() }), 0..10);
    assert_eq!(admitted(&mut stage, task, 0..10), 3);
    assert_eq!(stage.report(task, 9, Stage::ended(None)), refused(Refusal::NotAdmitted));
    stage.report(task, 0, Stage::ended(None));
    assert_eq!(admitted(&mut stage, task, 3..10), 1);
}

#[test]
fn devices_that_call_by_themselves_do_not_beat_the_rate() {
    let mut stage = Stage::new(40);
    let task = stage.launch(limited(Limits { rate: Some(Rate { runs: 5, per: SECOND }), ..Limits::default() }), 0..40);
    assert_eq!(admitted(&mut stage, task, 0..20), 5);
    // Idle time is not saved up.
    stage.pass(HOUR);
    assert_eq!(admitted(&mut stage, task, 20..40), 5);
}

#[test]
fn a_wave_passes_only_once_its_outcome_is_certain() {
    let mut stage = Stage::new(10);
    let task =
        stage.launch(limited(Limits { waves: vec![Size { devices: 2, percent: 0 }], ..Limits::cautious() }), 0..10);
    assert_eq!(admitted(&mut stage, task, 0..10), 2);
    for (device, has_passed) in [(0, false), (1, true)] {
        stage.report(task, device, Stage::ended(None));
        assert_eq!(stage.task(task).has_passed_wave(), has_passed);
    }
    stage.decide(task, Move::NextWave);
    assert_eq!(admitted(&mut stage, task, 2..10), 8);
}

#[test]
fn the_failure_that_tips_the_stop_rule_stops_the_task_and_a_resume_counts_afresh() {
    let mut stage = Stage::new(50);
    let task = stage.launch(limited(Limits { max_failure_percent: Some(10), ..Limits::default() }), 0..50);
    for devices in [0..3, 3..6] {
        devices.clone().for_each(|device| stage.perform(task, device, Some("refused")));
        assert_eq!((stage.state(task), admitted(&mut stage, task, devices.end..50)), (RunState::Paused, 0));
        assert!(stage.task(task).status(stage.now).contains("(3 of 3)"));
        stage.control(task, Control::Resume);
    }
    assert_eq!(stage.task(task).course.campaign.unwrap().causes, [("add object: refused".into(), 6)].into());
}

#[test]
fn a_pause_lets_only_the_runs_that_have_begun_go_on() {
    let mut stage = Stage::new(2);
    let task = stage.launch(Stage::order_for_all(&[get(), get()]), 0..2);
    stage.perform(task, 0, None);
    stage.control(task, Control::Pause);
    assert_eq!((stage.work(0), stage.work(1)), (vec![task], vec![]));
}

#[test]
fn a_cancelled_task_accounts_for_every_device() {
    let mut stage = Stage::new(5);
    let task = stage.launch(Stage::order_for_all(&[add()]), 0..5);
    stage.perform(task, 0, None);
    stage.claim(task, 1);
    stage.apply(Command::SkipRun(task, DeviceNumber(2)));
    stage.control(task, Control::Cancel);
    assert_eq!(admitted(&mut stage, task, 0..5), 0);
    stage.decide(task, Move::Close);
    let counts = Counts { succeeded: 1, unknown: 1, skipped: 1, cancelled: 2, ..Counts::default() };
    assert_eq!((stage.state(task), stage.task(task).course.counts), (RunState::Cancelled, counts));
    assert_eq!(stage.job(task, 4).run.state, RunState::Cancelled);
}

#[test]
fn a_decision_that_an_operator_has_overtaken_is_refused() {
    let mut stage = Stage::new(1);
    let task = stage.submit(Stage::order_for_all(&[get()]));
    let start = stage.move_of(task, Move::Start { members: Some([0].into()), filter: None, window: None });
    stage.control(task, Control::Reschedule(Some(stage.now + DAY)));
    assert_eq!(stage.apply(start), refused(Refusal::Stale));
}

#[test]
fn a_large_task_is_kept_for_its_time_and_then_dropped_whole() {
    let mut stage = Stage::new(0);
    let task = stage.launch(Stage::order_for_all(&[get()]), 0..5000);
    (0..5000).for_each(|device| _ = stage.apply(Command::SkipRun(task, DeviceNumber(device))));
    for (time, records) in [(DAY, 5002), (SECOND, 0)] {
        stage.pass(time);
        stage.prune();
        assert_eq!(stage.task_records(), records);
    }
}

#[test]
fn late_proofs_of_forgiven_failures_do_not_hide_new_ones() {
    let mut stage = Stage::new(50);
    let limits = Limits { max_failure_percent: Some(10), ..Limits::default() };
    let task = stage.launch(Order { limits, ..Stage::order_for_all(&[Step::Reboot]) }, 0..50);
    let key = stage.job(task, 0).step_key(0);
    let lose = |stage: &mut Stage, devices| {
        assert_eq!(admitted(stage, task, devices), 5);
        stage.pass(Retry::default().patience);
        stage.reap();
        assert!(stage.task(task).status(stage.now).contains("(5 of 5)"));
    };
    lose(&mut stage, 0..5);
    stage.control(task, Control::Resume);
    (0..5).for_each(|device| _ = stage.inform(device, Some(Start::Boot), &key));
    lose(&mut stage, 5..10);

    // Only an operator lets it go on, as the devices may have come back with a technician's help.
    (5..10).for_each(|device| _ = stage.inform(device, Some(Start::Boot), &key));
    assert_eq!((stage.state(task), stage.task(task).course.counts.succeeded), (RunState::Paused, 10));
    assert!(stage.task(task).status(stage.now).contains("(later outcomes have made that 0 of 5)"));
}

/// Does the current step, as a write of `values` that the device may put off.
fn write(stage: &mut Stage, task: TaskId, device: u32, values: &[(&str, &str)], deferred: bool) {
    let mut tree = Tree::default();
    values
        .iter()
        .for_each(|(path, text)| tree.update((*path).into(), Node::read(None, Value::Text((*text).into()), stage.now)));
    let output = StepOutput { values: tree.to_bytes().into(), deferred, ..StepOutput::default() };
    assert_eq!(stage.claim(task, device), Outcome::Done);
    stage.report(task, device, Progress::Ended { output, failure: None });
}

#[test]
fn a_deferred_write_counts_only_once_it_has_been_read_back() {
    let mut stage = Stage::new(10);
    let limits = Limits { waves: vec![Size { devices: 3, percent: 0 }], ..Limits::cautious() };
    let task = stage.launch(Order { limits, ..Stage::order_for_all(&[Step::Set(Vec::new())]) }, 0..10);
    (0..3).for_each(|device| write(&mut stage, task, device, &[("Device.A", "1")], true));
    assert_eq!((stage.view().last_task(), stage.task(task).has_passed_wave()), (task, false));
    assert_eq!(stage.view().wake_need(DeviceNumber(0)).unwrap().from, stage.now + 15 * SECOND);

    stage.perform(task, 0, None);
    stage.perform(task, 1, Some("it has 2"));
    assert_eq!(stage.job(task, 1).status(), "the check of its deferred write: it has 2");
    for _ in 0..Retry::default().attempts {
        stage.pass(Retry::default().patience);
        stage.reap();
    }
    let counts = Counts { queued: 7, succeeded: 1, failed: 1, unknown: 1, ..Counts::default() };
    assert_eq!((stage.state(task), stage.task(task).course.counts), (RunState::Paused, counts));
}

#[test]
fn a_check_leaves_out_what_later_steps_replaced_and_waits_long_if_no_limit_needs_it() {
    let mut stage = Stage::new(1);
    let task = stage.launch(Stage::order_for_all(&[Step::Set(Vec::new()), Step::Set(Vec::new())]), [0]);
    write(&mut stage, task, 0, &[("Device.A", "1"), ("Device.B", "1")], true);
    write(&mut stage, task, 0, &[("Device.A", "2")], false);
    for _ in 0..24 {
        stage.pass(HOUR);
        stage.reap();
    }
    let job = stage.job(task, 0);
    assert!(
        matches!(job.current_step(), Some(Step::Verify(values)) if values.len() == 1 && values[0].path == "Device.B")
    );
    stage.perform(task, 0, None);
    assert_eq!(stage.state(task), RunState::Succeeded);
}
