//! The CWMP conversation, as a pure state machine.
//!
//! A [`Session`] is fed one [`Input`] at a time and answers each with one [`Action`]. Its driver owns the socket, the
//! clock and the Raft handle. Inside, the conversation is written as straight-line `async` code whose only suspension
//! point is that exchange, so there is no runtime, and a session that waits costs only its memory.
//!
//! Two orderings matter after a crash: a device's event is committed before it is acknowledged, and a step is claimed
//! before its RPC is sent.

mod conversation;
mod inform;
mod learning;
mod link;
mod reports;
mod run;
mod steps;

use acsd_cwmp::{AcsMessage, CpeMessage, Envelope, Header, Inform};
use acsd_machine::{StorageError, Time};
use acsd_model::{DeviceId, DeviceNumber, Vault, tree::MAX_NODES};
use acsd_state::{Command, Outcome, Reader};
use link::Link;
use std::task::{Context, Poll, Waker};
use std::{net::IpAddr, pin::Pin, sync::Arc};

/// What all the sessions of a node share.
pub struct Host<R> {
    /// The node's copy of the state.
    pub state: R,
    /// For secrets.
    pub vault: Vault,
    /// Part of every command key.
    pub cluster_id: u64,
    /// When this process began. An attempt from before then may have been lost by us, not by the device.
    pub started_at: Time,
}

/// What can happen to a session.
#[derive(Debug)]
pub enum Input {
    /// After [`Action::Reply`]: the device posted this.
    Post(Box<Envelope<CpeMessage>>),
    /// After [`Action::Reply`]: the device posted nothing.
    EmptyPost,
    /// After [`Action::Reply`]: the device is gone. It fell silent, sent rubbish or began another session.
    Interrupted,
    /// After [`Action::Commit`]: the command has been applied on this node.
    Committed(Outcome),
    /// After [`Action::CatchUp`].
    CaughtUp,
}

/// What the driver must do next. If it cannot, it fails the HTTP request and drops the session.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Send this to the device, and wait for its next post.
    Reply(Box<Envelope<AcsMessage>>),
    /// Propose this.
    Commit(Command),
    /// Take a read barrier.
    CatchUp,
    /// The session is over.
    End(Ending),
}

/// How a session ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Ending {
    /// There is nothing more to say.
    #[error("finished")]
    Finished,
    /// The device went away.
    #[error("the device broke off")]
    Interrupted,
    /// The device broke the protocol.
    #[error("{0}")]
    Breach(String),
    /// The device sent more than can be stored.
    #[error("its tree is too large: over {MAX_NODES} names, or {} MiB as stored", learning::MAX_TREE_BYTES >> 20)]
    TooLarge,
    /// Other writers kept changing the device's record.
    #[error("its record kept changing")]
    Contended,
    /// The node's storage failed.
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// What is known of a session once its Inform has been taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Admission {
    /// Its device.
    pub device: DeviceNumber,
    /// The Inform was routine and has not been committed, so the driver should write the contact behind.
    pub is_routine: bool,
}

/// One session with one device.
pub struct Session {
    link: Link,
    /// `None` once it has ended.
    conversation: Option<Pin<Box<dyn Future<Output = Ending> + Send>>>,
}

impl Session {
    /// Opens a session on the authenticated Inform of device `id`, which came from `address`.
    pub fn open<R: Reader + Send + Sync + 'static>(
        host: Arc<Host<R>>,
        now: Time,
        address: IpAddr,
        id: DeviceId,
        header: Header,
        inform: Inform,
    ) -> (Self, Action) {
        let link = Link::new(now, header.namespace);
        let conversation = conversation::converse(host, link.clone(), address, id, header, inform);
        let mut session = Self { link, conversation: Some(Box::pin(conversation)) };
        let action = session.resume();
        (session, action)
    }

    /// Moves the session on.
    pub fn handle(&mut self, now: Time, input: Input) -> Action {
        self.link.deliver(now, input);
        self.resume()
    }

    /// Set from the first reply on, unless the Inform was refused.
    pub fn admission(&self) -> Option<Admission> {
        self.link.admission()
    }

    fn resume(&mut self) -> Action {
        let Some(conversation) = &mut self.conversation else { return Action::End(Ending::Finished) };
        match conversation.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => self.link.take_action().expect("a conversation pauses only to have an action carried out"),
            Poll::Ready(ending) => {
                self.conversation = None;
                Action::End(ending)
            }
        }
    }
}
