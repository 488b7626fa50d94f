use super::*;
use crate::{Change, Contact, MAX_TAGS, Start};
use acsd_model::{EventKind, Group, Membership, Target};

fn kinds_of_events(stage: &Stage, device: u32) -> Vec<EventKind> {
    let event = |number| stage.view().event(number).unwrap();
    let last = stage.view().last_event_of(Stage::id(device).as_str()).and_then(event);
    std::iter::successors(last, |later| event(later.previous?)).map(|event| event.kind).collect()
}

#[test]
fn only_an_inform_with_news_raises_an_event() {
    let mut stage = Stage::new(2);
    stage.inform(0, None, "");
    stage.inform(0, Some(Start::Boot), "");
    let events = kinds_of_events(&stage, 0);
    assert!(matches!(events[..], [EventKind::Informed { first: false, .. }, EventKind::Informed { first: true, .. }]));
    assert_eq!(stage.view().device_count(), 2);
}

#[test]
fn an_inform_that_was_worked_out_for_an_unknown_device_is_stale_once_it_is_known() {
    let mut stage = Stage::new(0);
    let first = stage.inform_command(0, Some(Start::Bootstrap), "");
    assert!(matches!(stage.apply(first.clone()), Outcome::Informed { device: DeviceNumber(0), .. }));
    assert_eq!(stage.apply(first), refused(Refusal::Stale));
}

#[test]
fn a_contact_that_is_written_behind_never_moves_time_back_nor_ahead() {
    let mut stage = Stage::new(1);
    stage.pass(HOUR);
    let (device, address) = (DeviceNumber(0), [192, 0, 2, 2].into());
    for at in [stage.now + DAY, stage.now - MINUTE] {
        stage.apply(Command::RecordContacts(vec![Contact { device, at, address }]));
        assert_eq!(stage.view().row(device).unwrap().activity.last_contact, stage.now);
    }
}

#[test]
fn a_request_id_makes_one_change() {
    let mut stage = Stage::new(2);
    let request =
        |device| Command::Request { id: Some("once".into()), change: Stage::order_for(device, &[get()]).into() };
    assert_eq!([0, 0].map(|device| stage.apply(request(device))), [Outcome::Task(TaskId(1)), Outcome::Task(TaskId(1))]);
    assert_eq!(stage.apply(request(1)), refused(Refusal::RequestIdReused));
    assert_eq!(stage.view().last_task(), TaskId(1));
}

#[test]
fn a_repeated_request_has_the_same_time_or_one_as_far_ahead() {
    let mut stage = Stage::new(1);
    let request =
        |at| Command::Request { id: Some("once".into()), change: Order { at, ..Stage::order_for(0, &[get()]) }.into() };
    let at = stage.now + DAY;
    let first = stage.apply(request(Some(at)));
    stage.pass(HOUR);
    for same in [at, at + HOUR + SECOND] {
        assert_eq!(stage.apply(request(Some(same))), first);
    }
    for other in [None, Some(at - HOUR), Some(at + MINUTE), Some(at + DAY)] {
        assert_eq!(stage.apply(request(other)), refused(Refusal::RequestIdReused));
    }
}

#[test]
fn a_task_that_never_began_says_plainly_that_it_is_expiring() {
    let mut stage = Stage::new(1);
    let task = stage.submit(Stage::order_for(0, &[get()]));
    let (_, status) = stage.task(task).standing_of(&stage.job(task, 0), stage.now + 8 * DAY);
    assert_eq!(status, "its time is up, and it is about to expire");
}

#[test]
fn tags_are_bounded() {
    let mut stage = Stage::new(1);
    (0..MAX_TAGS).for_each(|tag| assert_eq!(stage.tag(0, &tag.to_string(), true), Outcome::Done));
    assert_eq!(stage.tag(0, "more", true), refused(Refusal::TooManyTags));
}

#[test]
fn a_deleted_device_loses_its_work_and_its_number_but_not_its_events() {
    let mut stage = Stage::new(2);
    let own = stage.submit(Stage::order_for(0, &[get()]));
    let shared = stage.launch(Stage::order_for_all(&[get()]), 0..2);
    stage.change(Change::DeleteDevice(Stage::id(0).to_string()));
    assert_eq!([own, shared].map(|task| stage.job(task, 0).run.state), [RunState::Cancelled; 2]);
    assert_eq!(stage.work(1), [shared]);

    assert!(matches!(stage.inform(0, Some(Start::Boot), ""), Outcome::Informed { device: DeviceNumber(2), .. }));
    assert_eq!(kinds_of_events(&stage, 0)[1], EventKind::DeviceDeleted);
    assert_eq!(stage.work(2), []);
}

#[test]
fn a_group_stays_until_its_tasks_have_chosen_their_devices() {
    let mut stage = Stage::new(3);
    let group = Group { name: "lab".into(), description: String::new(), membership: Membership::Fixed([0, 1].into()) };
    let (put, target) = (Change::PutGroup { group, replaces: false }, Target::Group("lab".into()));
    assert_eq!(stage.change(Order::new(target.clone(), vec![get()]).into()), refused(Refusal::NoGroup));
    assert_eq!([stage.change(put.clone()), stage.change(put)], [Outcome::Done, refused(Refusal::GroupExists)]);
    stage.change(Change::EditGroup { name: "lab".into(), add: [2].into(), remove: [0].into() });
    stage.change(Change::DeleteDevice(Stage::id(1).to_string()));
    assert_eq!(stage.view().membership(&target), Ok(Some(Membership::Fixed([2].into()))));

    let task = stage.submit(Order::new(target, vec![get()]));
    assert_eq!(stage.change(Change::DeleteGroup("lab".into())), refused(Refusal::GroupInUse(task)));
    stage.decide(task, Move::Start { members: Some([2].into()), filter: None, window: None });
    assert_eq!(stage.change(Change::DeleteGroup("lab".into())), Outcome::Done);
    assert_eq!(stage.work(2), [task]);
}
