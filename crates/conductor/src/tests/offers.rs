//! How many devices a task with limits has woken.

use super::*;
use acsd_model::{Limits, Rate};
use acsd_state::Control;

const TICK: Duration = Duration::from_millis(100);

impl World {
    fn is_asked(&self, device: u32) -> bool {
        self.stage.view().wake_need(DeviceNumber(device)).is_some_and(|need| need.from <= self.stage.now)
    }

    /// Runs with `devices` that call `delay` after they are asked, and counts the requests.
    fn run_slowly(&mut self, devices: u32, delay: Duration, time: Duration) -> usize {
        let (end, mut calls, mut requests) = (self.stage.now + time, BTreeMap::new(), 0);
        while self.stage.now < end {
            while self.conduct() {}
            let now = self.stage.now;
            for device in (0..devices).filter(|device| self.is_asked(*device)) {
                calls.entry(device).or_insert_with(|| {
                    requests += 1;
                    now + delay
                });
            }
            calls.extract_if(.., |_, at| *at <= now).for_each(|(device, _)| self.session(device));
            self.stage.pass(TICK);
        }
        requests
    }
}

#[test]
fn devices_that_are_slow_to_call_are_not_woken_in_vain() {
    for delay in [1, 4, 8] {
        let mut world = World::new(100);
        world.stage.submit(Stage::order_for_all(&[Step::Reboot]));
        assert_eq!((world.run_slowly(100, delay * SECOND, MINUTE), world.sent.len()), (10, 10), "{delay} s");
    }
}

#[test]
fn devices_that_are_slow_to_call_use_the_rate() {
    let mut world = World::new(300);
    let limits = Limits { rate: Some(Rate { runs: 2, per: SECOND }), ..Limits::default() };
    world.stage.submit(Order { limits, ..Stage::order_for_all(&[get()]) });
    let requests = world.run_slowly(300, 4 * SECOND + 3 * TICK, 100 * SECOND);
    assert!(requests <= 202 && world.sent.len() >= 190, "{requests} requests, {} runs", world.sent.len());
}

#[test]
fn unreachable_devices_are_retried_ever_less_often_while_others_call() {
    let mut world = World::new(700);
    let limits = Limits { in_flight: Some(50), ..Limits::default() };
    let task = world.stage.submit(Order { limits, ..Stage::order_for_all(&[get()]) });
    let (mut tries, refused) = (0, Wake::Unreachable("192.0.2.1:7547 refused the login".into()));
    for caller in 100..700 {
        while world.conduct() {
            let campaign = world.stage.task(task).course.campaign.unwrap();
            tries += campaign.offers.expected(&campaign.pending, world.stage.now);
            let asked = campaign.pending.range(..campaign.offers.cursor);
            world
                .stage
                .apply(Command::NoteWakes(asked.map(|device| (DeviceNumber(device), refused.clone())).collect()));
        }
        world.session(caller);
        world.stage.pass(3 * SECOND);
    }
    assert!((2 * 700..7 * 700).contains(&tries), "{tries} offers in half an hour");

    world.stage.control(task, Control::Cancel);
    let job = world.stage.view().job_of_member(&world.stage.task(task), DeviceNumber(0)).unwrap();
    let reason = "the task ended before the device had begun; it was not reachable (<address> refused the login)";
    assert_eq!(job.status(), reason);
}
