//! How tasks spread.

use super::*;
use acsd_model::{Limits, Rate};
use acsd_state::Control;

#[test]
fn a_reboot_spreads_in_waves_that_each_wait_for_the_one_before() {
    let mut world = World::new(200);
    let limits = Limits { wave_pause: 10 * MINUTE, ..Limits::cautious() };
    let task = world.stage.submit(Order { limits, ..Stage::order_for_all(&[Step::Reboot]) });
    world.run(HOUR, 10 * SECOND);
    let times = world.times(task);
    let waves: Vec<_> = times.chunk_by(|a, b| *b - *a < 10 * MINUTE + BOOT_TIME).map(<[_]>::len).collect();
    assert_eq!((waves, world.state(task)), (vec![10, 50, 140], RunState::Succeeded));
}

#[test]
fn canaries_that_never_come_back_stop_a_reboot_by_default() {
    let mut world = World::new(200);
    world.fragile.extend([3, 7]);
    let task = world.stage.submit(Stage::order_for_all(&[Step::Reboot]));
    world.run(DAY, MINUTE);
    assert_eq!((world.sent.len(), world.state(task)), (10, RunState::Paused));
    let causes = world.stage.task(task).course.campaign.unwrap().causes;
    assert_eq!(causes, [("the device has not come back; reboot was accepted".into(), 2)].into());

    world.stage.control(task, Control::Resume);
    world.run(HOUR, MINUTE);
    let counts = world.stage.task(task).course.counts;
    assert_eq!((world.sent.len(), counts.succeeded, counts.unknown), (200, 198, 2));
}

#[test]
fn the_rate_is_kept_and_used_and_gives_the_time_left() {
    let mut world = World::new(1000);
    let limits = Limits { rate: Some(Rate { runs: 50, per: SECOND }), ..Limits::default() };
    let task = world.stage.submit(Order { limits, ..Stage::order_for_all(&[get()]) });
    world.run(10 * SECOND, SECOND / 25);
    assert!((490..=510).contains(&world.sent.len()), "{}", world.sent.len());
    let left = world.stage.task(task).time_left(world.stage.now).unwrap();
    assert!(left.abs_diff(10 * SECOND) < SECOND / 2, "{left:?}");
    world.run(11 * SECOND, SECOND / 25);
    assert_eq!(world.state(task), RunState::Succeeded);
}

#[test]
fn unreachable_devices_hold_neither_a_wave_nor_a_place_in_flight() {
    let mut world = World::new(330);
    world.unreachable.extend(0..300);
    let limits = Limits { in_flight: Some(5), ..Limits::cautious() };
    let task = world.stage.submit(Order { limits, ..Stage::order_for_all(&[get()]) });
    world.run(MINUTE, SECOND);
    assert_eq!(world.stage.task(task).course.counts.succeeded, 30);

    // One calls by itself, and the others are found once they can be reached.
    world.session(0);
    assert_eq!(world.stage.job(task, 0).run.state, RunState::Succeeded);
    world.unreachable.clear();
    world.run(20 * MINUTE, SECOND);
    assert_eq!(world.state(task), RunState::Succeeded);
}

#[test]
fn a_light_task_is_done_although_heavier_ones_keep_coming() {
    let mut world = World::new(1);
    let light = world.stage.submit(Order { weight: acsd_model::Weight(1), ..Stage::order_for(0, &[get()]) });
    for _ in 0..3 {
        world.stage.submit(Stage::order_for(0, &[get()]));
        world.run(SECOND, SECOND);
    }
    assert_eq!(world.sent.iter().position(|(_, task, _)| *task == light), Some(1));
}
