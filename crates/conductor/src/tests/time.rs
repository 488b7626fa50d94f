//! When tasks run. The clock opens on a Wednesday at 01:00 in Berlin, and goes forward there on Sunday at 02:00.

use super::*;
use acsd_model::{Group, Limits, Membership, Rate, Target};
use acsd_state::{Change, Control};

fn after(time: Duration, order: Order) -> Order {
    Order { at: Some(Stage::OPENING + time), ..order }
}

#[test]
fn a_week_of_scheduling() {
    let mut world = World::new(60);
    world.unreachable.insert(59);
    let limits = Limits { rate: Some(Rate { runs: 1, per: 30 * MINUTE }), ..Limits::cautious() };
    let reboots = in_berlin(Order { limits, ..Stage::order_for_all(&[Step::Reboot]) }, None, Some("23:00-04:00"));
    let reboots = world.stage.submit(after(12 * HOUR, Order { lifetime: 6 * DAY, ..reboots }));
    let nightly = world.stage.submit(in_berlin(Stage::order_for(0, &[get()]), Some("30 2 * * *"), None));
    let weekend = world.stage.submit(in_berlin(Stage::order_for(1, &[get()]), None, Some("Sat,Sun 10:00-11:00")));
    let later = world.stage.submit(after(5 * DAY, Stage::order_for(2, &[get()])));
    world.run(7 * DAY, MINUTE);

    assert_eq!((world.times(later), world.times(weekend)), (vec![5 * DAY], vec![3 * DAY + 9 * HOUR]));
    // 02:30 does not come on Sunday, so that night's task is made at 03:00.
    let nights = (0..).zip([90, 90, 90, 90, 60, 30, 30]).map(|(day, minutes)| day * DAY + minutes * MINUTE);
    assert_eq!(world.times(nightly), nights.collect::<Vec<_>>());

    let times = world.times(reboots);
    for time in &times {
        let offset = if *time < 4 * DAY + HOUR { HOUR } else { 2 * HOUR };
        assert!(matches!((*time + offset).as_secs() / 3600 % 24, 23 | 0..4), "a reboot after {time:?}");
    }
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= 30 * MINUTE));
    // Ten fit a night, and eight the night that is an hour short.
    let nights: Vec<_> = times.chunk_by(|a, b| *b - *a < 12 * HOUR).map(<[_]>::len).collect();
    assert_eq!(nights, [10, 10, 10, 8, 10, 10, 1]);
    let counts = world.stage.task(reboots).course.counts;
    assert_eq!((counts.succeeded, counts.expired, world.state(reboots)), (59, 1, RunState::Expired));
}

#[test]
fn what_fell_due_during_an_outage_runs_unless_it_is_disruptive_and_hours_late() {
    let mut world = World::new(1);
    let (read, reboot) = (Stage::order_for_all(&[get()]), Stage::order_for_all(&[Step::Reboot]));
    let harmless = world.stage.submit(after(HOUR, read.clone()));
    let windowed = world.stage.submit(after(HOUR, in_berlin(read.clone(), None, Some("02:00-04:00"))));
    let hourly = world.stage.submit(in_berlin(read, Some("10 * * * *"), None));
    let [late, just_due] = [HOUR, 9 * HOUR].map(|time| world.stage.submit(after(time, reboot.clone())));
    world.run(MINUTE, MINUTE);
    world.stage.now = Stage::OPENING + 10 * HOUR;
    world.run(10 * MINUTE, MINUTE);
    assert_eq!([harmless, just_due, hourly].map(|task| world.times(task).len()), [1; 3]);

    world.run(DAY, 10 * MINUTE);
    assert_eq!(world.times(windowed), [DAY + HOUR]);
    assert_eq!((world.state(late), world.times(late)), (RunState::Held, vec![]));
    world.stage.control(late, Control::Reschedule(None));
    world.run(5 * MINUTE, MINUTE);
    assert_eq!(world.state(late), RunState::Succeeded);
}

#[test]
fn a_dynamic_group_is_evaluated_when_the_task_falls_due() {
    let mut world = World::new(3);
    let membership = Membership::Dynamic("tags:trial".into());
    let group = Group { name: "trial".into(), description: String::new(), membership };
    world.stage.change(Change::PutGroup { group, replaces: false });
    world.stage.tag(0, "trial", true);
    let task = world.stage.submit(after(HOUR, Order::new(Target::Group("trial".into()), vec![get()])));
    world.run(HOUR, MINUTE);
    world.stage.tag(0, "trial", false);
    world.stage.tag(1, "trial", true);
    world.run(MINUTE, MINUTE);
    world.stage.tag(2, "trial", true);
    world.run(HOUR, MINUTE);
    assert_eq!(world.sent, [(Stage::OPENING + HOUR, task, 1)]);
}

#[test]
fn a_recurring_task_does_not_pile_up_nor_make_up_for_a_pause() {
    let mut world = World::new(1);
    world.unreachable.insert(0);
    let hourly = world.stage.submit(in_berlin(Stage::order_for(0, &[get()]), Some("0 * * * *"), None));
    world.run(DAY + 30 * MINUTE, 10 * MINUTE);
    world.unreachable.clear();
    world.stage.control(hourly, Control::Pause);
    world.run(DAY, 10 * MINUTE);
    world.stage.control(hourly, Control::Resume);
    world.run(HOUR, 10 * MINUTE);
    assert_eq!(world.times(hourly), [DAY + 30 * MINUTE, 2 * DAY + HOUR]);
}

#[test]
fn a_recurring_task_does_not_get_round_its_stop_rule() {
    let mut world = World::new(100);
    world.fragile.extend(0..100);
    world.stage.submit(in_berlin(Stage::order_for_all(&[Step::Reboot]), Some("0 3 * * *"), None));
    world.run(3 * DAY, 10 * MINUTE);
    assert_eq!(world.sent.len(), 10);
}

#[test]
fn a_rescheduled_recurring_task_keeps_to_its_times() {
    let mut world = World::new(1);
    let nightly = in_berlin(Stage::order_for(0, &[Step::Reboot]), Some("0 3 * * *"), None);
    let task = world.stage.submit(Order { at: Some(Stage::OPENING - HOUR), ..nightly });
    assert!(world.stage.task(task).status(world.stage.now).contains("its time (2027-03-23T23:00:00Z) was"));
    world.stage.control(task, Control::Reschedule(None));
    world.run(3 * HOUR, 10 * MINUTE);
    world.stage.control(task, Control::Reschedule(Some(Stage::OPENING + DAY + 5 * HOUR)));
    world.run(2 * DAY, 10 * MINUTE);
    assert_eq!(world.times(task), [2 * HOUR, 2 * DAY + 2 * HOUR]);
}

#[test]
fn a_recurring_task_that_outlasts_its_period_serves_its_devices_in_turn() {
    let mut world = World::new(30);
    world.unreachable.insert(3);
    let limits = Limits { rate: Some(Rate { runs: 1, per: MINUTE }), ..Limits::default() };
    let order = in_berlin(Order { limits, ..Stage::order_for_all(&[get()]) }, Some("*/10 * * * *"), None);
    assert_eq!(order.period(world.stage.now), Some(10 * MINUTE));
    world.stage.submit(order);
    world.run(90 * MINUTE, 5 * SECOND);
    for device in (0..30).filter(|device| *device != 3) {
        let served = world.sent.iter().filter(|(.., to)| *to == device).count();
        assert!((2..=3).contains(&served), "device {device} was served {served} times");
    }
}

#[test]
fn a_recurring_task_names_its_unfinished_task_and_takes_it_along_when_cancelled() {
    let mut world = World::new(100);
    world.fragile.extend(0..100);
    let task = world.stage.submit(in_berlin(Stage::order_for_all(&[Step::Reboot]), Some("0 3 * * *"), None));
    let made = TaskId(task.0 + 1);
    let status = |world: &World| world.stage.task(task).status_beside(&world.stage.task(made), world.stage.now);
    world.run(2 * HOUR + MINUTE, MINUTE);
    assert_eq!(status(&world), "makes a task at 2027-03-25T02:00:00Z; its task 2 has not finished");
    world.run(HOUR, MINUTE);
    assert!(status(&world).starts_with("makes no task while its task 2 is stopped"), "{}", status(&world));
    world.stage.control(task, Control::Cancel);
    assert_eq!([task, made].map(|task| world.state(task)), [RunState::Cancelled; 2]);
}

#[test]
fn a_task_with_a_window_chooses_its_devices_when_that_opens() {
    let mut world = World::new(2);
    let order = Order::new(Target::Filter("tags:trial".into()), vec![Step::Reboot]);
    let task = world.stage.submit(in_berlin(order, None, Some("Thu 02:00-04:00")));
    world.run(DAY, 10 * MINUTE);
    assert!(world.stage.task(task).status(world.stage.now).starts_with("waiting for its window, from 2027-03-25T01"));
    world.stage.tag(1, "trial", true);
    world.run(2 * HOUR, 10 * MINUTE);
    assert_eq!(world.sent, [(Stage::OPENING + DAY + HOUR, task, 1)]);
}

#[test]
fn a_disruptive_campaign_that_an_outage_stops_for_hours_is_held() {
    let mut world = World::new(20);
    let limits = Limits { rate: Some(Rate { runs: 1, per: 3 * HOUR }), ..Limits::default() };
    let [reboot, read] = [Step::Reboot, get()].map(|step| {
        world.stage.submit(Order { limits: limits.clone(), lifetime: 7 * DAY, ..Stage::order_for_all(&[step]) })
    });
    world.run(4 * HOUR, MINUTE);
    world.stage.outage(HOUR);
    world.run(2 * HOUR, MINUTE);
    assert_eq!(world.times(reboot).len(), 3);

    // Not even a device that calls before the leader has looked gets through.
    world.stage.outage(5 * HOUR);
    world.session(19);
    world.run(DAY, 10 * MINUTE);
    assert_eq!((world.state(reboot), world.times(reboot).len()), (RunState::Held, 3));
    assert_eq!(world.state(read), RunState::Running);
    world.stage.control(reboot, Control::Reschedule(None));
    world.run(MINUTE, MINUTE);
    assert_eq!(world.times(reboot).len(), 4);
}
