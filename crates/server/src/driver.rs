//! Runs sessions: feeds them posts and timeouts, and carries out their commits and barriers.

use crate::Shared;
use crate::body::Decoded;
use crate::reply::{Rejection, Reply};
use crate::table::{self, Caller, Live};
use acsd_cluster::ProposeError;
use acsd_cwmp::{Header, Inform};
use acsd_session::{Action, Ending, Input, Session};
use acsd_state::Contact;
use http::StatusCode;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::time::{MissedTickBehavior, interval};

/// The longest silence that a device may ask for in its Inform.
const MAX_ASKED_TIMEOUT: Duration = Duration::from_hours(1);
/// Half of the second within which contacts are committed.
const HOUSEKEEPING: Duration = Duration::from_millis(500);

/// A session that has just begun.
pub(crate) struct Opened {
    pub(crate) number: u64,
    pub(crate) timeout: Duration,
}

impl Shared {
    /// Begins a session on an authenticated Inform. It replaces any other that the device has here.
    pub(crate) async fn open(&self, caller: Caller, header: Header, inform: Inform) -> (Reply, Option<Opened>) {
        let seat = self.obstacle().map_or_else(|| self.table.take_seat().ok_or(table::FULL), Err);
        let seat = match seat {
            Ok(seat) => seat,
            Err(obstacle) => return (Rejection::unavailable(obstacle).into(), None),
        };
        let asked = Duration::from_secs(header.session_timeout.unwrap_or(0).into()).min(MAX_ASKED_TIMEOUT);
        let (timeout, at, address) = (self.settings.session_timeout.max(asked), self.node.now(), caller.address);
        let (mut session, action) = Session::open(self.host().clone(), at, address, caller.id.clone(), header, inform);
        let reply = self.carry_out(&caller, &mut session, action).await;
        let Reply::Soap(_) = reply else { return (reply, None) };
        let Some(admission) = session.admission() else {
            tracing::warn!(device_id = %caller.id, %address, "Inform refused, as it offers no CWMP version that we speak");
            return (reply, None);
        };
        if admission.is_routine {
            self.contacts.push(Contact { device: admission.device, at, address });
        }
        let (number, older) = self.table.insert(Live::new(seat, caller, admission.device, timeout, session));
        if let Some(older) = older {
            Box::pin(self.interrupt(&older)).await;
        }
        (reply, Some(Opened { number, timeout }))
    }

    /// Gives a post to session `number`. One that cannot be read ends the session.
    pub(crate) async fn resume(&self, number: u64, live: &Live, post: Decoded) -> Reply {
        let input = match post {
            Ok(post) => post.map_or(Input::EmptyPost, |envelope| Input::Post(Box::new(envelope))),
            Err(rejection) => {
                self.table.remove(number);
                log_rejection(&live.caller, &rejection);
                Box::pin(self.interrupt(live)).await;
                return rejection.into();
            }
        };
        let reply = self.feed(live, input).await;
        match reply {
            Reply::Soap(_) => live.hear(),
            Reply::Empty | Reply::Rejected(_) => self.table.remove(number),
        }
        reply
    }

    /// Lets a session that is out of the table store what it has read.
    async fn interrupt(&self, live: &Live) {
        self.feed(live, Input::Interrupted).await;
    }

    async fn feed(&self, live: &Live, input: Input) -> Reply {
        let mut session = live.session.lock().await;
        let action = session.handle(self.node.now(), input);
        self.carry_out(&live.caller, &mut session, action).await
    }

    async fn carry_out(&self, caller: &Caller, session: &mut Session, mut action: Action) -> Reply {
        let rejection = loop {
            let input: Result<_, ProposeError> = match action {
                Action::Reply(envelope) => return Reply::Soap(envelope.encode().into()),
                Action::Commit(command) => Box::pin(self.node.propose(command)).await.map(Input::Committed),
                Action::CatchUp => Box::pin(self.node.barrier()).await.map(|()| Input::CaughtUp),
                Action::End(Ending::Finished | Ending::Interrupted) => return Reply::Empty,
                Action::End(ending @ Ending::Breach(_)) => break Rejection::bad(ending),
                Action::End(ending @ Ending::TooLarge) => break Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, ending),
                Action::End(ending @ (Ending::Contended | Ending::Storage(_))) => break Rejection::unavailable(ending),
            };
            match input {
                Ok(input) => action = session.handle(self.node.now(), input),
                Err(error) => break Rejection::unavailable(error),
            }
        };
        log_rejection(caller, &rejection);
        rejection.into()
    }
}

fn log_rejection(Caller { id, address }: &Caller, rejection: &Rejection) {
    let (status, cause) = (rejection.status().as_u16(), &rejection.cause);
    tracing::warn!(device_id = %id, %address, status, cause, "session failed");
}

/// Commits contacts and ends silent sessions, for as long as the server exists.
pub(crate) async fn keep_house(shared: Weak<Shared>) {
    let mut ticks = interval(HOUSEKEEPING);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let Some(shared) = shared.upgrade() else { return };
        for live in shared.table.remove_silent() {
            let (shared, Caller { id, address }) = (Arc::clone(&shared), &live.caller);
            tracing::info!(device_id = %id, %address, timeout = ?live.timeout, "session timed out");
            tokio::spawn(async move { shared.interrupt(&live).await });
        }
        shared.contacts.flush(&shared.node).await;
    }
}
