//! The node, as the services use it.

use crate::RefusedLogins;
use crate::error::{Error, Result};
use acsd_cluster::{Node, ProposeError};
use acsd_model::{Membership, Target, Vault};
use acsd_search::Search;
use acsd_state::{Change, Command, Outcome, Reader, Refusal, Row, State, View};
use futures_util::FutureExt;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

const SEARCH_CACHE_BYTES: u64 = 128 << 20;
/// Long enough for an election, and short enough for a client to try another node.
const BARRIER_PATIENCE: Duration = Duration::from_secs(4);
const MAX_REQUEST_ID: usize = 128;

/// Implements every service. Clones share the node.
#[derive(Clone)]
pub(crate) struct Backend {
    pub(crate) node: Node<State>,
    pub(crate) search: Arc<Search>,
    pub(crate) refused_logins: RefusedLogins,
    pub(crate) stopping: CancellationToken,
    /// How many threads all calls together may keep busy. The other cores are left to sessions.
    pub(crate) workers: usize,
    turns: Arc<Semaphore>,
}

impl Reader for Backend {
    fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        self.node.read(|state, records| read(View::new(state, records)))
    }
}

impl Backend {
    pub(crate) fn new(node: Node<State>, refused_logins: RefusedLogins, stopping: CancellationToken) -> Self {
        let workers = (std::thread::available_parallelism().map_or(0, usize::from) / 2).max(2);
        let (search, turns) = (Arc::new(Search::new(SEARCH_CACHE_BYTES)), Arc::new(Semaphore::new(workers)));
        Self { node, search, refused_logins, stopping, workers, turns }
    }

    /// Returns once this node has every acknowledged write, and with it the key to their secrets.
    pub(crate) async fn catch_up(&self) -> Result<Vault> {
        let unformed = ProposeError::Unavailable("it has not formed yet; the status says what it is waiting for");
        self.node.formed().now_or_never().ok_or(unformed)?;
        let barrier = tokio::time::timeout(BARRIER_PATIENCE, self.node.barrier()).await;
        barrier.unwrap_or(Err(ProposeError::Unavailable("this node cannot reach a leader")))?;
        Ok(Vault::new(self.node.data_key()))
    }

    /// Runs work that may take milliseconds off the threads that serve sessions, taking turns with other calls.
    pub(crate) async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turns.clone().acquire_owned().await;
        let backend = self.clone();
        let running = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&backend)
        });
        match running.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_)) => Err(Error::STOPPING),
        }
    }

    /// Reads the device of this id.
    pub(crate) fn device<T>(&self, id: &str, read: impl FnOnce(View<'_>, Row<'_>) -> Result<T>) -> Result<T> {
        if id.is_empty() {
            return Err(Error::invalid("device", "the device's id is missing"));
        }
        self.view(|view| read(view, view.find(id).ok_or_else(|| Error::refused(Refusal::NoDevice, id))?))
    }

    /// Whom `target` means now.
    pub(crate) fn membership(&self, target: &Target) -> Result<Membership> {
        let missing = if matches!(target, Target::Device(_)) { Refusal::NoDevice } else { Refusal::NoGroup };
        self.view(|view| view.membership(target))?.ok_or_else(|| Error::refused(missing, target.name()))
    }

    /// Commits a change to `subject`, a device, task or group.
    pub(crate) async fn change(&self, request_id: RequestId, subject: &str, change: Change) -> Result<Outcome> {
        match self.node.propose(Command::Request { id: request_id.0, change }).await? {
            Outcome::Refused(refusal) => Err(Error::refused(refusal, subject)),
            outcome => Ok(outcome),
        }
    }
}

/// The id that a client gave its write, if any.
pub(crate) struct RequestId(Option<String>);

impl RequestId {
    pub(crate) fn new(id: String) -> Result<Self> {
        if id.len() > MAX_REQUEST_ID {
            return Err(Error::invalid("request_id", format!("it has over {MAX_REQUEST_ID} bytes; use a UUID")));
        }
        Ok(Self((!id.is_empty()).then_some(id)))
    }
}
