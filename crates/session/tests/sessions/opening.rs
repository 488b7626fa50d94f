//! The Inform, the device's own requests, and breaches of the protocol.

use crate::acs::{Acs, Crash, Turn};
use crate::notation::{inform, steps};
use acsd_cwmp::event_code::{BOOT, BOOTSTRAP, CONNECTION_REQUEST, PERIODIC};
use acsd_cwmp::*;
use acsd_model::RunState;
use acsd_session::{Ending, Input};
use acsd_state::Command;

/// A node with a session open, in the device's turn.
fn opened() -> Acs {
    let mut acs = Acs::new();
    acs.open(inform("1", &[BOOTSTRAP], "")).unwrap();
    acs
}

fn post(acs: &mut Acs, id: Option<&str>, body: CpeMessage) -> Turn {
    acs.send(Input::Post(Box::new(Envelope { header: Header { id: id.map(Into::into), ..Header::default() }, body })))
}

#[test]
fn only_an_inform_with_news_is_committed() {
    let mut acs = opened();
    for (event, key, commits) in [(PERIODIC, "", 0), (BOOT, "", 1), (PERIODIC, "new", 1), (PERIODIC, "new", 0)] {
        acs.log.clear();
        acs.open(inform("1", &[event], key)).unwrap();
        assert_eq!(acs.session.as_ref().unwrap().admission().unwrap().is_routine, commits == 0);
        assert_eq!((acs.send(Input::EmptyPost), acs.log.len()), (Err(Ending::Finished), commits), "{event} {key}");
    }
}

#[test]
fn a_woken_device_is_sent_away_only_after_a_read_barrier() {
    let mut acs = opened();
    for (event, barriers) in [(PERIODIC, 0), (CONNECTION_REQUEST, 1)] {
        acs.open(inform("1", &[event], "")).unwrap();
        assert_eq!((acs.send(Input::EmptyPost), acs.barriers), (Err(Ending::Finished), barriers));
    }
}

#[test]
fn replies_use_the_namespace_id_and_best_version_of_the_inform() {
    let offer = |versions: [&str; 2]| {
        let (id, supported_versions) = (Some("x".into()), Some(versions.map(String::from).into()));
        let header = Header { namespace: Namespace(2), id, supported_versions, ..Header::default() };
        let mut acs = Acs::new();
        (acs.open(Envelope { header, ..inform("1", &[BOOT], "") }).unwrap(), acs.log.len())
    };
    let Header { namespace, id, use_version, .. } = offer(["1.2", " 1.3"]).0.header;
    assert_eq!((namespace, id.as_deref(), use_version.as_deref()), (Namespace(2), Some("x"), Some("1.3")));
    let (refusal, commits) = offer(["2.0", "3.0"]);
    assert!(matches!((refusal.body, commits), (AcsMessage::Fault(Fault { code: 8006, .. }), 0)));
}

#[test]
fn an_old_namespace_gets_no_header_that_its_schema_lacks() {
    let header = Header { namespace: Namespace(0), supported_versions: Some(vec!["1.4".into()]), ..Header::default() };
    let reply = Acs::new().open(Envelope { header, ..inform("1", &[BOOT], "") }).unwrap();
    assert_eq!((reply.header.use_version, reply.body), (None, AcsMessage::Response(AcsResponse::Inform)));
}

#[test]
fn a_report_is_acknowledged_only_once_it_is_committed() {
    let report = CpeRequest::TransferComplete { command_key: "unknown".into(), outcome: TransferOutcome::default() };
    let mut acs = opened();
    let reply = post(&mut acs, Some("7"), CpeMessage::Request(report.clone())).unwrap();
    assert_eq!(
        (reply.header.id.as_deref(), reply.body),
        (Some("7"), AcsMessage::Response(AcsResponse::TransferComplete))
    );
    assert!(matches!(acs.log.last(), Some(Command::RecordEvent(..))));
    acs.crash = Some(Crash::BeforeCommit);
    assert!(post(&mut acs, None, CpeMessage::Request(report)).is_err());
}

#[test]
fn an_unknown_method_gets_a_fault_and_a_looping_device_is_cut_off() {
    let mut acs = opened();
    let replies =
        (0..300).map_while(|_| post(&mut acs, None, CpeMessage::Request(CpeRequest::Unknown("X".into()))).ok());
    let faults = replies.filter(|reply| matches!(reply.body, AcsMessage::Fault(Fault { code: 8000, .. })));
    assert_eq!(faults.count(), 255);
}

#[test]
fn an_answer_to_something_else_proves_nothing() {
    let done = || CpeMessage::Response(CpeResponse::SetParameterValues(Status::Applied));
    let answers = [
        (Some("acs9"), done(), RunState::Running),
        (None, CpeMessage::Response(CpeResponse::Reboot), RunState::Running),
        (None, inform("1", &[BOOT], "").body, RunState::Running),
        (Some("its own"), done(), RunState::Succeeded),
        (None, done(), RunState::Succeeded),
    ];
    for (id, answer, state) in answers {
        let mut acs = opened();
        let task = acs.queue(steps("set Device.A:int=1"));
        acs.send(Input::EmptyPost).unwrap();
        let is_breach = matches!(post(&mut acs, id, answer), Err(Ending::Breach(_)));
        assert_eq!((acs.run(task).state, is_breach), (state, state == RunState::Running), "{id:?}");
    }
}

#[test]
fn a_newer_session_fences_the_older_one() {
    let mut acs = opened();
    let (task, older) = (acs.queue(steps("reboot")), acs.session.take());
    acs.open(inform("1", &[BOOT], "")).unwrap();
    acs.session = older;
    assert_eq!((acs.send(Input::EmptyPost), acs.run(task).state), (Err(Ending::Finished), RunState::Queued));
}
