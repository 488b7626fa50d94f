use super::*;
use crate::{Control, Progress, Start};
use acsd_model::{Calendar, Retry, Weight};

#[test]
fn the_heaviest_run_goes_first_and_then_the_oldest() {
    let mut stage = Stage::new(1);
    let upkeep = stage.submit(Order { weight: Weight::MAINTENANCE, ..Stage::order_for(0, &[get()]) });
    let lightest = stage.submit(Order { weight: Weight(1), ..Stage::order_for(0, &[add()]) });
    let campaign = stage.launch(Stage::order_for_all(&[get()]), [0]);
    let [older, newer] = [(); 2].map(|()| stage.submit(Stage::order_for(0, &[get()])));
    assert_eq!(stage.work(0), [older, newer, campaign, lightest, upkeep]);
    assert_eq!(stage.view().wake_need(DeviceNumber(0)).unwrap().weight, Weight::HELP_DESK);

    // Any other write would replace the key that tells whether this one ran.
    stage.claim(lightest, 0);
    assert_eq!(stage.work(0)[0], lightest);
}

#[test]
fn of_two_sessions_only_one_may_send_a_step() {
    let mut stage = Stage::new(1);
    let task = stage.submit(Stage::order_for(0, &[add()]));
    let older = stage.claim_of(task, 0);
    stage.inform(0, None, "");
    assert_eq!(stage.apply(Command::ClaimStep(older)), refused(Refusal::Fenced));
    let claim = Command::ClaimStep(stage.claim_of(task, 0));
    assert_eq!([stage.apply(claim.clone()), stage.apply(claim)], [Outcome::Done, refused(Refusal::Stale)]);
}

#[test]
fn the_first_step_that_fails_ends_the_run() {
    let mut stage = Stage::new(1);
    let task = stage.submit(Stage::order_for(0, &[get(), add(), get()]));
    stage.perform(task, 0, None);
    stage.perform(task, 0, Some("the table is full"));
    assert_eq!((stage.state(task), stage.work(0)), (RunState::Failed, vec![]));
    assert_eq!(stage.job(task, 0).status(), "step 2 of 3 (add object): the table is full");
}

#[test]
fn a_reboot_is_settled_by_its_key_and_never_claimed_again() {
    for (was_accepted, names_key, outcome) in
        [(false, true, RunState::Succeeded), (true, false, RunState::Succeeded), (false, false, RunState::Unknown)]
    {
        let mut stage = Stage::new(1);
        let task = stage.submit(Stage::order_for(0, &[Step::Reboot]));
        let key = stage.job(task, 0).step_key(0);
        stage.claim(task, 0);
        if was_accepted {
            stage.report(task, 0, Progress::Accepted);
        }
        stage.inform(0, None, "");
        assert_eq!((stage.work(0), stage.claim(task, 0)), (vec![], refused(Refusal::WrongState(RunState::Running))));
        stage.inform(0, Some(Start::Boot), if names_key { &key } else { "" });
        assert_eq!(stage.state(task), outcome);
    }
}

#[test]
fn a_reboot_that_never_shows_is_unknown_and_says_whether_the_device_has_called() {
    let mut stage = Stage::new(2);
    let tasks = [0, 1].map(|device| stage.submit(Stage::order_for(device, &[Step::Reboot])));
    assert_eq!([stage.claim(tasks[0], 0), stage.claim(tasks[1], 1)], [Outcome::Done, Outcome::Done]);
    stage.pass(Retry::default().patience - SECOND);
    stage.inform(1, None, "");
    stage.reap();
    assert_eq!(tasks.map(|task| stage.state(task)), [RunState::Running; 2]);
    stage.pass(SECOND);
    stage.reap();
    assert_eq!(tasks.map(|task| stage.state(task)), [RunState::Unknown; 2]);
    assert!(stage.job(tasks[0], 0).status().starts_with("the device has not come back"));
    assert!(stage.job(tasks[1], 1).status().starts_with("the device has called since, but has not restarted"));

    // Only its own key shows, however late, that it did happen.
    let key = stage.job(tasks[0], 0).step_key(0);
    for device in [0, 0, 1] {
        stage.inform(device, Some(Start::Boot), &key);
    }
    assert_eq!(tasks.map(|task| stage.state(task)), [RunState::Succeeded, RunState::Unknown]);
}

#[test]
fn a_stuck_run_is_marked_and_retried_and_at_last_set_aside() {
    let mut stage = Stage::new(1);
    let retry = Retry { attempts: 3, backoff: 10 * SECOND, patience: MINUTE };
    let task = stage.launch(Order { retry, ..Stage::order_for_all(&[get()]) }, [0]);
    for rest in [10 * SECOND, 20 * SECOND] {
        stage.claim(task, 0);
        assert_eq!(stage.view().wake_need(DeviceNumber(0)).unwrap().from, stage.now + rest);
        stage.pass(MINUTE);
        stage.reap();
        assert!(stage.job(task, 0).status().starts_with("stuck, as the device fell silent during get"));
        assert_eq!(stage.work(0), [task]);
    }
    stage.claim(task, 0);
    stage.pass(MINUTE);
    stage.reap();
    assert_eq!(stage.job(task, 0).cause().unwrap(), "set aside, as the device fell silent during get");
}

#[test]
fn no_attempt_is_used_up_during_the_backoff() {
    let mut stage = Stage::new(1);
    let retry = Retry { attempts: 2, backoff: HOUR, patience: MINUTE };
    let task = stage.launch(Order { retry, ..Stage::order_for_all(&[get()]) }, [0]);
    stage.claim(task, 0);
    for minute in 1..=61 {
        stage.pass(MINUTE);
        stage.reap();
        assert_eq!(stage.state(task), if minute < 61 { RunState::Running } else { RunState::Failed });
    }
}

#[test]
fn patience_counts_only_from_the_end_of_an_outage() {
    let mut stage = Stage::new(4);
    let own = stage.submit(Stage::order_for(0, &[Step::FactoryReset]));
    let shared = stage.launch(Stage::order_for_all(&[Step::Reboot, get()]), 1..3);
    let retry = Retry { attempts: 1, ..Retry::default() };
    let read = stage.launch(Order { retry, ..Stage::order_for_all(&[get()]) }, [3]);
    let runs = [(own, 0), (shared, 1), (shared, 2), (read, 3)];
    assert!(runs.iter().all(|(task, device)| stage.claim(*task, *device) == Outcome::Done));
    stage.outage(3 * HOUR);
    stage.reap();
    stage.pass(retry.patience - SECOND);
    stage.reap();
    assert_eq!(runs.map(|(task, device)| stage.job(task, device).run.state), [RunState::Running; 4]);

    stage.inform(0, Some(Start::Bootstrap), "");
    stage.inform(1, Some(Start::Boot), &stage.job(shared, 1).step_key(0));
    stage.pass(SECOND);
    stage.reap();
    assert_eq!((stage.state(own), stage.work(1)), (RunState::Succeeded, vec![shared]));
    assert!(stage.job(shared, 2).cause().unwrap().starts_with("the device has not come back"));
}

#[test]
fn a_restart_that_shows_late_is_recorded_unless_it_may_have_had_another_cause() {
    let mut stage = Stage::new(3);
    let steps = [vec![Step::FactoryReset], vec![Step::FactoryReset], vec![Step::Reboot, get()]];
    let tasks = [0, 1, 2].map(|device| stage.submit(Stage::order_for(device, &steps[device as usize])));
    assert!((0..).zip(tasks).all(|(device, task)| stage.claim(task, device) == Outcome::Done));
    stage.pass(Retry::default().patience);
    stage.reap();
    stage.inform(1, None, "");
    (0..2).for_each(|device| _ = stage.inform(device, Some(Start::Bootstrap), ""));
    stage.inform(2, Some(Start::Boot), &stage.job(tasks[2], 2).step_key(0));
    assert_eq!(tasks.map(|task| stage.state(task)), [RunState::Succeeded, RunState::Unknown, RunState::Failed]);
    assert!(stage.job(tasks[2], 2).status().starts_with("ended before its last step"));
}

/// A task whose window closes in twenty minutes, and whose run has its reboot ahead.
fn half_done(retry: Retry) -> (Stage, TaskId) {
    let mut stage = Stage::new(1);
    let calendar = Calendar { zone: "UTC".into(), cron: None, windows: vec!["00:00-00:20".into()] };
    let order = Stage::order_for(0, &[get(), Step::Reboot]);
    let task = stage.submit(Order { calendar: Some(calendar.into()), lifetime: DAY, retry, ..order });
    stage.decide(task, Move::Start { members: None, filter: None, window: Some(stage.now..stage.now + 20 * MINUTE) });
    stage.claim(task, 0);
    (stage, task)
}

#[test]
fn neither_an_outage_nor_a_backoff_carries_a_reboot_past_its_window() {
    let (mut stage, task) = half_done(Retry::default());
    stage.outage(HOUR);
    stage.reap();
    assert_eq!(stage.state(task), RunState::Failed);

    let (mut stage, task) = half_done(Retry { backoff: HOUR, ..Retry::default() });
    stage.pass(Retry::default().patience);
    stage.reap();
    assert_eq!(stage.state(task), RunState::Failed);
}

#[test]
fn a_run_that_broke_off_does_not_reboot_its_device_long_after_the_window() {
    let (mut stage, task) = half_done(Retry::default());
    stage.report(task, 0, Stage::ended(None));
    for work in [vec![task], vec![]] {
        stage.pass(Retry::default().patience);
        stage.reap();
        assert_eq!(stage.work(0), work);
    }
    assert!(stage.job(task, 0).cause().unwrap().contains("its window has closed"));
}

#[test]
fn a_change_that_was_cancelled_on_its_way_is_unknown_until_its_answer_comes() {
    let mut stage = Stage::new(1);
    let task = stage.submit(Stage::order_for(0, &[add()]));
    stage.claim(task, 0);
    let answer = stage.report_of(task, 0, Stage::ended(None));
    stage.control(task, Control::Cancel);
    assert_eq!(stage.state(task), RunState::Unknown);
    stage.apply(answer);
    assert_eq!((stage.state(task), stage.task(task).course.counts.total()), (RunState::Succeeded, 1));
}

#[test]
fn a_reboot_expires_within_the_hour_unless_it_is_paused() {
    let mut stage = Stage::new(1);
    let [left, paused] = [(); 2].map(|()| stage.submit(Stage::order_for(0, &[Step::Reboot])));
    stage.control(paused, Control::Pause);
    stage.pass(HOUR);
    assert_eq!(stage.claim(left, 0), refused(Refusal::NotAdmitted));
    stage.reap();
    stage.control(paused, Control::Resume);
    assert_eq!((stage.state(left), stage.work(0)), (RunState::Expired, vec![paused]));
}

#[test]
fn a_late_answer_leaves_a_run_expired_or_cancelled_as_its_task_was() {
    let mut stage = Stage::new(2);
    let order = |device| Order { lifetime: MINUTE, ..Stage::order_for(device, &[add(), get()]) };
    let tasks = [0, 1].map(|device| stage.submit(order(device)));
    assert_eq!([stage.claim(tasks[0], 0), stage.claim(tasks[1], 1)], [Outcome::Done, Outcome::Done]);
    stage.control(tasks[1], Control::Cancel);
    stage.pass(2 * MINUTE);
    stage.reap();
    assert_eq!(tasks.map(|task| stage.state(task)), [RunState::Unknown; 2]);
    stage.report(tasks[0], 0, Stage::ended(None));
    stage.report(tasks[1], 1, Stage::ended(None));
    assert_eq!(tasks.map(|task| stage.state(task)), [RunState::Expired, RunState::Cancelled]);
}

#[test]
fn a_time_more_than_a_minute_past_holds_the_task_until_it_is_rescheduled() {
    let mut stage = Stage::new(1);
    let [timely, late] = [MINUTE, MINUTE + SECOND]
        .map(|ago| stage.submit(Order { at: Some(Stage::OPENING - ago), ..Stage::order_for(0, &[get()]) }));
    assert_eq!([timely, late].map(|task| stage.state(task)), [RunState::Queued, RunState::Held]);
    assert_eq!(stage.claim(late, 0), refused(Refusal::NotAdmitted));
    assert_eq!(stage.control(late, Control::Resume), refused(Refusal::NeedsTime));
    for (at, state) in [(stage.now - HOUR, RunState::Held), (stage.now + HOUR, RunState::Scheduled)] {
        stage.control(late, Control::Reschedule(Some(at)));
        assert_eq!(stage.state(late), state);
    }
}

#[test]
fn a_restore_holds_all_unfinished_work_until_it_is_released_or_cancelled() {
    let mut stage = Stage::new(2);
    let own = stage.submit(Stage::order_for(0, &[Step::Reboot]));
    let shared = stage.launch(Stage::order_for_all(&[get(), get()]), 0..2);
    stage.perform(shared, 1, None);
    stage.apply(Command::Restored { former_cluster: 7 });
    assert_eq!([own, shared].map(|task| stage.state(task)), [RunState::Held; 2]);
    for device in 0..2 {
        assert_eq!((stage.work(device), stage.view().wake_need(DeviceNumber(device))), (vec![], None));
        assert_eq!(stage.claim(shared, device), refused(Refusal::NotAdmitted));
    }
    stage.control(own, Control::Cancel);
    stage.control(shared, Control::Release);
    assert_eq!((stage.state(own), stage.work(0), stage.work(1)), (RunState::Cancelled, vec![shared], vec![shared]));
}

#[test]
fn a_task_that_finished_late_does_not_keep_later_ones_from_being_dropped() {
    let mut stage = Stage::new(1);
    let [slow, quick] = [(); 2].map(|()| stage.submit(Stage::order_for(0, &[get()])));
    stage.perform(quick, 0, None);
    stage.pass(DAY + SECOND);
    stage.perform(slow, 0, None);
    stage.prune();
    assert_eq!(stage.view().tasks_of(DeviceNumber(0)), Ok(vec![slow]));
}

#[test]
fn restored_work_does_not_expire_and_is_released_with_a_new_lifetime() {
    let mut stage = Stage::new(1);
    let order = Stage::order_for(0, &[Step::Reboot]);
    let [own, paused] = [(); 2].map(|()| stage.submit(order.clone()));
    let shared = stage.launch(Stage::order_for_all(&[Step::Reboot]), [0]);
    stage.control(paused, Control::Pause);
    stage.outage(DAY);
    stage.apply(Command::Restored { former_cluster: 7 });
    stage.pass(DAY);
    stage.reap();
    for task in [own, paused, shared] {
        assert_eq!((stage.state(task), stage.control(task, Control::Release)), (RunState::Held, Outcome::Task(task)));
    }
    stage.control(paused, Control::Resume);
    stage.pass(HOUR - SECOND);
    stage.reap();
    assert_eq!(stage.work(0), [own, paused, shared]);
    stage.pass(SECOND);
    assert_eq!(stage.work(0), [shared]);
}
