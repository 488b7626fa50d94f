//! The one place where a conversation pauses: it leaves an action for the driver, and wakes with an input.

use crate::{Action, Admission, Ending, Input};
use acsd_cwmp::{AcsMessage, CpeMessage, Envelope, Header, Namespace};
use acsd_machine::Time;
use acsd_state::{Command, Outcome};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{future::poll_fn, task::Poll};

#[derive(Clone)]
pub(crate) struct Link(Arc<Mutex<Mailbox>>);

struct Mailbox {
    now: Time,
    namespace: Namespace,
    action: Option<Action>,
    input: Option<Input>,
    admission: Option<Admission>,
}

/// The driver's side.
impl Link {
    pub(crate) fn new(now: Time, namespace: Namespace) -> Self {
        Self(Arc::new(Mutex::new(Mailbox { now, namespace, action: None, input: None, admission: None })))
    }

    pub(crate) fn deliver(&self, now: Time, input: Input) {
        let mut mailbox = self.mailbox();
        (mailbox.now, mailbox.input) = (now, Some(input));
    }

    pub(crate) fn take_action(&self) -> Option<Action> {
        self.mailbox().action.take()
    }

    pub(crate) fn admission(&self) -> Option<Admission> {
        self.mailbox().admission
    }

    fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The conversation's side.
impl Link {
    /// The time of the latest input.
    pub(crate) fn now(&self) -> Time {
        self.mailbox().now
    }

    pub(crate) fn admit(&self, admission: Admission) {
        self.mailbox().admission = Some(admission);
    }

    /// Sends a message in the device's own namespace, and yields its next post: `None` if that is empty.
    pub(crate) fn send(
        &self,
        header: Header,
        body: AcsMessage,
    ) -> impl Future<Output = Result<Option<Box<Envelope<CpeMessage>>>, Ending>> {
        let header = Header { namespace: self.mailbox().namespace, ..header };
        self.exchange(Action::Reply(Box::new(Envelope { header, body })), |input| match input {
            Input::Post(envelope) => Some(Some(envelope)),
            Input::EmptyPost => Some(None),
            _ => None,
        })
    }

    pub(crate) fn commit(&self, command: Command) -> impl Future<Output = Result<Outcome, Ending>> {
        self.exchange(Action::Commit(command), |input| match input {
            Input::Committed(outcome) => Some(outcome),
            _ => None,
        })
    }

    pub(crate) fn catch_up(&self) -> impl Future<Output = Result<(), Ending>> {
        self.exchange(Action::CatchUp, |input| matches!(input, Input::CaughtUp).then_some(()))
    }

    /// Any input but the expected kind ends the session.
    fn exchange<T>(&self, action: Action, expected: fn(Input) -> Option<T>) -> impl Future<Output = Result<T, Ending>> {
        self.mailbox().action = Some(action);
        poll_fn(move |_| match self.mailbox().input.take() {
            Some(input) => Poll::Ready(expected(input).ok_or(Ending::Interrupted)),
            None => Poll::Pending,
        })
    }
}
