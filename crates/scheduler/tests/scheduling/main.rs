//! The scheduler in a simulated world.

mod world;

use acsd_model::{TaskId, Time, Wake, WakeNeed, Weight};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use world::{CAMPAIGN, Kind, SOCKETS, SURGE, World};

const QUICK: Kind = Kind::Calls(100, 1000);
const HELP_DESK: WakeNeed = WakeNeed { weight: Weight::HELP_DESK, task: TaskId(2), is_awaited: true, ..CAMPAIGN };

fn check_pacing(seed: u64, nodes: usize, served_by: usize, capacity: usize) {
    let mut world = World::campaign_with_surge(seed, nodes, served_by, capacity);
    world.run_until(260);
    let case = format!("seed {seed}, {served_by} of {nodes} nodes");
    assert!(world.devices.iter().all(|device| device.need.is_none() && device.asked_at.len() == 1), "{case}");
    let busy: Vec<_> = world.seconds.iter().skip(15).take_while(|second| second.waiting > 0).collect();
    assert!(busy.len() as u64 > SURGE.end, "{case}: the surge comes midway");
    let most = world.seconds.iter().map(|second| second.most).max().unwrap_or(0);
    // Round robin fills nodes unevenly from moment to moment, and the fullest sets the pace.
    let spans = busy.chunks_exact(if served_by == 1 { 1 } else { 10 });
    let least = spans.map(|span| span.iter().map(|second| second.least).sum::<usize>() / span.len()).min().unwrap_or(0);
    println!("{case}: from {least} to {most} sessions");
    assert!(most <= capacity && least >= capacity * 9 / 10, "{case}");
    let requests = |from: u64| world.seconds[from as usize..][..10].iter().map(|second| second.requests).sum::<usize>();
    assert!(requests(SURGE.end - 10) * 2 < requests(SURGE.start - 10).min(requests(SURGE.end + 20)), "{case}");
}

#[test]
fn a_node_stays_between_nine_tenths_and_all_of_its_capacity() {
    (0..3).for_each(|seed| check_pacing(seed, 1, 1, 1000));
}

#[test]
fn so_does_a_cluster_wherever_its_devices_land() {
    check_pacing(3, 3, 3, 1000);
    check_pacing(4, 3, 1, 1000);
}

#[test]
fn nobody_is_asked_while_a_surge_fills_the_node() {
    let mut world = World::campaign_with_surge(5, 1, 1, 200);
    world.surge_rate *= 5.0;
    world.run_until(400);
    let full: Vec<_> = world.seconds.iter().filter(|second| second.least >= 200).collect();
    assert!(full.len() > 30 && full.iter().all(|second| second.requests == 0));
    assert!(world.devices.iter().all(|device| device.need.is_none()));
}

#[test]
fn a_help_desk_task_passes_a_campaign_that_fills_the_node() {
    let mut world = World::new(6, 1, 500);
    (0..5000).for_each(|_| _ = world.add(Kind::Calls(100, 100_000), CAMPAIGN));
    world.run_until(5);
    world.devices[4999].need = Some(HELP_DESK);
    world.nudge(4999);
    world.run_until(6);
    assert_eq!(world.seconds[5].requests, 1);
    assert!(world.devices[4999].asked_at[0] < Time(5100));
}

#[test]
fn a_help_desk_task_gets_a_socket_and_its_full_time_while_a_campaign_has_the_rest() {
    let mut world = World::new(14, 1, 10_000);
    (0..20_000).for_each(|_| _ = world.add(Kind::Unanswering, CAMPAIGN));
    world.run_until(1);
    let device = world.add(Kind::Unanswering, HELP_DESK);
    world.nudge(device);
    world.run_until(6);
    assert!(world.most_asking > SOCKETS * 9 / 10);
    assert!(world.devices[device].asked_at == [Time(1000)] && world.devices[device].notes.is_empty());
}

#[test]
fn light_work_gets_through_while_heavy_work_keeps_the_node_full() {
    let mut world = World::new(11, 1, 500);
    let heavy = WakeNeed { weight: Weight(100), ..CAMPAIGN };
    (0..50).for_each(|_| {
        world.add(QUICK, WakeNeed { from: Time::from_seconds(5), weight: Weight::MAINTENANCE, ..CAMPAIGN });
    });
    (0..5000).for_each(|index| _ = world.add(Kind::Calls(100, 5000 + index * 7 % 10_000), heavy));
    world.run_until(40);
    assert!(world.seconds[39].waiting > 2000 && world.devices[..50].iter().all(|device| device.need.is_none()));
}

/// How long a campaign on 30,000 devices takes, if it starts at `start`, behind one on so many that fail.
fn seconds_to_reach(start: u64, failing: usize, kind: Kind) -> u64 {
    let mut world = World::new(7, 1, 10_000);
    (0..failing).for_each(|_| _ = world.add(kind, CAMPAIGN));
    world.run_until(start);
    (0..30_000).for_each(|_| _ = world.add(QUICK, WakeNeed { task: TaskId(2), ..CAMPAIGN }));
    while world.devices[failing..].iter().any(|device| device.need.is_some()) {
        world.run_until(world.now.seconds() + 1);
    }
    assert!(world.most_asking <= SOCKETS);
    assert!(world.devices[..failing].iter().all(|device| device.notes.len() == 1));
    assert!(start == 0 || world.seconds[start as usize - 1].requests <= 1000, "retries are cheap");
    let seconds = world.now.seconds() - start;
    println!("{seconds} s from second {start}, behind {failing} that are {kind:?}");
    seconds
}

#[test]
fn a_hundred_thousand_unreachable_devices_do_not_slow_the_rest() {
    let alone = seconds_to_reach(0, 0, QUICK);
    for kind in [Kind::Unanswering, Kind::Refusing] {
        assert!(seconds_to_reach(30, 100_000, kind) <= alone + 1);
    }
    // Each must be tried once to be found out. With full timeouts that would take two minutes.
    assert!(seconds_to_reach(0, 100_000, Kind::Unanswering) <= alone + 20);
}

#[test]
fn failures_back_off_with_jitter_and_are_told_once() {
    let kinds = [
        (Kind::Unanswering, Wake::Unreachable("no answer".into())),
        (Kind::Silent, Wake::Silent),
        (Kind::Busy, Wake::Busy),
    ];
    let mut world = World::new(8, 1, 1000);
    (0..30).for_each(|index| _ = world.add(kinds[index % 3].0, CAMPAIGN));
    world.run_until(3 * 3600);
    for (index, device) in world.devices.iter().enumerate() {
        let gaps: Vec<_> = device.asked_at.windows(2).map(|pair| pair[1].since(pair[0]).as_secs()).collect();
        assert_eq!(device.notes, [kinds[index % 3].1.clone()]);
        assert!(gaps[..10].is_sorted() && gaps[10..].iter().all(|gap| (900..=1835).contains(gap)), "{gaps:?}");
        assert!(device.kind != Kind::Silent || gaps[0] >= 30, "it has 30 s to call");
        assert_ne!(device.asked_at[5], world.devices[(index + 3) % 30].asked_at[5]);
    }
    world.nudge(2);
    world.run_until(3 * 3600 + 1);
    assert!(world.devices[2].asked_at.last() >= Some(&Time::from_seconds(3 * 3600)), "news ends the wait");
    assert_eq!(world.devices[2].notes, [Wake::Busy, Wake::Busy]);
}

#[test]
fn a_device_is_left_alone_until_it_has_settled() {
    let mut world = World::new(9, 1, 1000);
    for second in [7, 1000] {
        world.add(QUICK, WakeNeed { from: Time::from_seconds(second), ..CAMPAIGN });
    }
    world.run_until(1100);
    assert_eq!([&world.devices[0].asked_at, &world.devices[1].asked_at], [&[Time(7000)], &[Time(1_000_000)]]);
}

#[test]
fn a_device_that_is_about_to_call_is_waited_for_unless_someone_waits() {
    let mut world = World::new(12, 1, 1000);
    (0..2).for_each(|_| _ = world.add(Kind::AboutToCall(8000), CAMPAIGN));
    world.run_until(1);
    world.devices[1].need = Some(HELP_DESK);
    world.nudge(1);
    world.run_until(100);
    assert_eq!([&world.devices[0].asked_at[..], &world.devices[1].asked_at], [&[][..], &[Time(1000)]]);
    assert!(world.devices.iter().all(|device| device.need.is_none() && device.notes.is_empty()));
}

#[test]
fn a_week_of_nightly_tasks_goes_as_planned() {
    const DAY: u64 = 24 * 3600;
    let kinds = [QUICK, Kind::Calls(5000, 40_000), Kind::Unanswering, Kind::Refusing, Kind::Silent, Kind::Busy];
    let mut world = World::new(13, 2, 1000);
    (0..12).for_each(|index| _ = world.add(kinds[index / 2], CAMPAIGN));
    let window = |day: u64| Time::from_seconds(day * DAY + 2 * 3600)..Time::from_seconds(day * DAY + 5 * 3600);
    for day in 0..7 {
        let need = WakeNeed { from: window(day).start, task: TaskId(day), ..CAMPAIGN };
        world.devices.iter_mut().for_each(|device| device.need = Some(need));
        world.run_until(window(day).end.seconds());
        assert!(world.devices[..4].iter().all(|device| device.need.is_none()));
        world.devices.iter_mut().for_each(|device| device.need = None);
        world.run_until((day + 1) * DAY);
    }
    for device in &world.devices {
        let is_reachable = matches!(device.kind, Kind::Calls(..));
        assert_eq!(device.notes.len(), if is_reachable { 0 } else { 7 });
        for day in 0..7 {
            let asked: Vec<_> = device.asked_at.iter().filter(|at| at.seconds() / DAY == day).collect();
            assert!(
                asked[0].seconds() == window(day).start.seconds() && asked.iter().all(|at| window(day).contains(at))
            );
            assert!((if is_reachable { 1..=1 } else { 15..=23 }).contains(&asked.len()), "{asked:?}");
        }
    }
}

#[test]
fn several_tasks_share_one_request() {
    let mut world = World::new(10, 1, 1000);
    world.add(Kind::Calls(3000, 3000), CAMPAIGN);
    for second in 1..=5 {
        world.run_until(second);
        world.devices[0].need = Some(HELP_DESK);
        world.nudge(0);
    }
    world.run_until(100);
    assert_eq!((world.devices[0].asked_at.len(), world.devices[0].need), (1, None));
}

#[test]
fn no_device_is_forgotten_and_nothing_is_left_over() {
    for seed in 0..20 {
        let (mut world, mut random) = (World::new(seed, 2, 1 + seed as usize * 3), SmallRng::seed_from_u64(seed));
        (0..40).for_each(|_| _ = world.add(QUICK, CAMPAIGN));
        for second in 0..120 {
            world.run_until(second);
            for _ in 0..5 {
                let index = random.random_range(0..40);
                let device = &mut world.devices[index];
                let (weight, task) = (Weight(random.random_range(1..=100)), TaskId(random.random_range(1..4)));
                let from = Time::from_seconds(second + random.random_range(0..3));
                match random.random_range(0..5) {
                    0 => device.need = None,
                    1 => device.owner = 1 - device.owner,
                    2 => device.kind = [QUICK, Kind::Unanswering, Kind::Silent, Kind::Busy][random.random_range(0..4)],
                    _ => device.need = Some(WakeNeed { from, weight, task, is_awaited: false }),
                }
                // Hints may be lost.
                if random.random() {
                    world.nudge(index);
                }
            }
        }
        world.devices.iter_mut().for_each(|device| device.kind = QUICK);
        world.run_until(500);
        assert!(world.devices.iter().all(|device| device.need.is_none()), "seed {seed}");
        assert!(
            world.schedulers.iter().all(|idle| idle.expected().is_empty() && idle.next_turn(world.now).is_none()),
            "seed {seed}"
        );
    }
}
