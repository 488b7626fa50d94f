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
