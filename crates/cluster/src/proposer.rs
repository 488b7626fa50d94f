//! Turns proposals into batches and sees each batch committed.
//!
//! One batch is in flight at a time, and whatever arrives meanwhile forms the next. The store skips a batch that it has
//! seen, so resending is harmless, and outcomes come from this node's own apply, so a proposer can read its write.

use crate::ProposeError::{self, Unavailable, Unknown};
use crate::error::{NO_LEADER, STOPPING};
use crate::peer::{Answer, Declined, Question, encode};
use crate::replica::{Command, Outcome};
use crate::roster::Change;
use crate::shared::{POLL, Shared};
use acsd_machine::Machine;
use acsd_store::Batch;
use bytes::Bytes;
use openraft::errors::{ClientWriteError, RaftError};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, timeout_at};

/// The largest command, encoded.
pub const MAX_COMMAND_BYTES: usize = 32 << 20;
/// A batch grows beyond this only to hold a single command.
const BATCH_BYTES: usize = 1 << 20;
const MAX_QUEUED_COMMANDS: usize = 1 << 16;
const MAX_QUEUED_BYTES: usize = 256 << 20;

pub(crate) struct Queue<O> {
    waiting: Mutex<Waiting<O>>,
    wake: Notify,
}

struct Waiting<O> {
    proposals: VecDeque<Proposal<O>>,
    bytes: usize,
    closed: bool,
}

struct Proposal<O> {
    command: Bytes,
    deadline: Instant,
    reply: oneshot::Sender<Result<Outcome<O>, ProposeError>>,
}

impl<O> Queue<O> {
    pub(crate) fn new() -> Self {
        Self {
            waiting: Mutex::new(Waiting { proposals: VecDeque::new(), bytes: 0, closed: false }),
            wake: Notify::new(),
        }
    }

    /// Refuses what waits, and all that comes later.
    pub(crate) fn close(&self) {
        let mut waiting = self.waiting.lock();
        waiting.closed = true;
        refuse(waiting.proposals.drain(..), &Unavailable(STOPPING));
    }

    fn push(&self, proposal: Proposal<O>) -> Result<(), ProposeError> {
        let size = proposal.command.len();
        if size > MAX_COMMAND_BYTES {
            return Err(Unavailable("the write is larger than the limit of 32 MiB"));
        }
        let mut waiting = self.waiting.lock();
        if waiting.closed {
            return Err(Unavailable(STOPPING));
        }
        if waiting.proposals.len() >= MAX_QUEUED_COMMANDS || waiting.bytes + size > MAX_QUEUED_BYTES {
            return Err(Unavailable("too many writes are waiting on this node"));
        }
        waiting.bytes += size;
        waiting.proposals.push_back(proposal);
        drop(waiting);
        self.wake.notify_one();
        Ok(())
    }

    /// Tops up `batch` from the front of the queue.
    fn fill(&self, batch: &mut VecDeque<Proposal<O>>) {
        let mut bytes: usize = batch.iter().map(|proposal| proposal.command.len()).sum();
        let mut waiting = self.waiting.lock();
        while let Some(next) =
            waiting.proposals.pop_front_if(|next| bytes == 0 || bytes + next.command.len() <= BATCH_BYTES)
        {
            bytes += next.command.len();
            waiting.bytes -= next.command.len();
            batch.push_back(next);
        }
    }

    /// Refuses the proposals that have waited too long behind the batch in flight.
    fn expire(&self, by: Instant) {
        let mut waiting = self.waiting.lock();
        while let Some(late) = waiting.proposals.pop_front_if(|next| next.deadline <= by) {
            waiting.bytes -= late.command.len();
            refuse([late], &Unavailable(NO_LEADER));
        }
    }
}

fn refuse<O>(proposals: impl IntoIterator<Item = Proposal<O>>, error: &ProposeError) {
    for proposal in proposals {
        let _ = proposal.reply.send(Err(error.clone()));
    }
}

impl<M: Machine> Shared<M> {
    pub(crate) async fn propose(&self, command: Command<M::Command>) -> Result<Outcome<M::Outcome>, ProposeError> {
        let (reply, outcome) = oneshot::channel();
        let deadline = Instant::now() + self.config.tuning.patience;
        self.proposals.push(Proposal { command: encode(&command), deadline, reply })?;
        drop(command);
        outcome.await.unwrap_or(Err(Unknown(STOPPING)))
    }

    /// Proposes a change to the roster, which may refuse it with a reason.
    pub(crate) async fn change(&self, change: Change) -> Result<Result<(), String>, ProposeError> {
        let Outcome::Roster(result) = self.propose(Command::Roster(change)).await? else {
            unreachable!("a change to the roster has the roster's outcome");
        };
        self.publish_roster();
        Ok(result)
    }

    pub(crate) async fn run_proposer(self: Arc<Self>) {
        let mut proposals = VecDeque::new();
        for sequence in 1..=u64::MAX {
            self.proposals.fill(&mut proposals);
            while proposals.is_empty() {
                self.proposals.wake.notified().await;
                self.proposals.fill(&mut proposals);
            }
            self.commit(sequence, &mut proposals).await;
        }
    }

    /// Answers every one of `proposals`, except those that certainly were not appended and still have time.
    async fn commit(&self, sequence: u64, proposals: &mut VecDeque<Proposal<M::Outcome>>) {
        let batch = Batch {
            proposer: self.id,
            incarnation: self.store.incarnation(),
            sequence,
            commands: proposals.iter().map(|proposal| proposal.command.clone()).collect(),
            ..Batch::default()
        };
        let mut applied = self.store.expect(sequence);
        let mut maybe_appended = false;
        while let Some(deadline) = proposals.front().map(|oldest| oldest.deadline) {
            let delivery = async {
                self.deliver(&batch, &mut maybe_appended, || !applied.is_empty()).await;
                (&mut applied).await
            };
            match timeout_at(deadline, delivery).await {
                Ok(Ok(outcomes)) => {
                    let given_up = batch.commands.len() - proposals.len();
                    for (proposal, outcome) in proposals.drain(..).zip(outcomes.into_iter().skip(given_up)) {
                        let _ = proposal.reply.send(Ok(outcome));
                    }
                }
                Ok(Err(_)) => refuse(proposals.drain(..), &Unknown("this node caught up past it from a snapshot")),
                Err(_) => {
                    // Giving up on several at once spares the leader a resend for each.
                    let soon = deadline + Duration::min(self.config.tuning.patience / 10, Duration::from_secs(1));
                    let late = proposals.iter().take_while(|proposal| proposal.deadline <= soon).count();
                    let error = if maybe_appended { Unknown(NO_LEADER) } else { Unavailable(NO_LEADER) };
                    refuse(proposals.drain(..late), &error);
                    self.proposals.expire(soon);
                    if !maybe_appended {
                        return;
                    }
                }
            }
        }
    }

    /// Sends `batch` to whoever leads until it is known to be committed.
    async fn deliver(&self, batch: &Batch, maybe_appended: &mut bool, is_applied: impl Fn() -> bool) {
        while !is_applied() {
            if let Some(leader) = self.leader() {
                let before = std::mem::replace(maybe_appended, true);
                let request = async {
                    match leader == self.id {
                        true => self.append(batch.clone()).await,
                        false => self.ask(leader, Question::Append(batch.clone())).await,
                    }
                };
                match self.while_led_by(leader, request).await {
                    Ok(_) => return,
                    Err(Declined::NotNow(_)) => *maybe_appended = before,
                    Err(Declined::Unsure(_) | Declined::Refused(_)) => {}
                }
            }
            sleep(POLL).await;
        }
    }

    /// As the leader, stamps and commits a batch, and returns its index.
    pub(crate) async fn append(&self, batch: Batch) -> Answer<u64> {
        match self.raft.client_write(Batch { stamp: self.clock.stamp(), ..batch }).await {
            Ok(response) => Ok(response.log_id.index),
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => Err(Declined::not_leader()),
            Err(error) => Err(Declined::Unsure(error.to_string())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proposal(command: &Bytes) -> Proposal<()> {
        Proposal { command: command.clone(), deadline: Instant::now(), reply: oneshot::channel().0 }
    }

    #[test]
    fn full_queue_refuses_until_a_batch_leaves() {
        let (queue, command) = (Queue::new(), Bytes::from(vec![0; MAX_COMMAND_BYTES]));
        (0..MAX_QUEUED_BYTES / MAX_COMMAND_BYTES).for_each(|_| queue.push(proposal(&command)).unwrap());
        assert!(matches!(queue.push(proposal(&command)), Err(Unavailable(_))));
        let mut batch = VecDeque::new();
        queue.fill(&mut batch);
        assert_eq!(batch.len(), 1);
        assert_eq!(queue.push(proposal(&command)), Ok(()));
    }
}
