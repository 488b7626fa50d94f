//! Routine Informs, which are committed after their replies, in batches.

use acsd_cluster::Node;
use acsd_state::{Command, Contact, State};
use parking_lot::Mutex;

/// Few enough that applying a batch holds up no session.
const BATCH: usize = 4096;

/// It needs no bound of its own: a node that cannot commit soon stops taking Informs.
#[derive(Default)]
pub(crate) struct Contacts {
    waiting: Mutex<Vec<Contact>>,
    /// Held during a flush, so that the last one also waits for the one before.
    turn: tokio::sync::Mutex<()>,
}

impl Contacts {
    pub(crate) fn push(&self, contact: Contact) {
        self.waiting.lock().push(contact);
    }

    /// What cannot be committed waits for the next flush. A repeat is harmless.
    pub(crate) async fn flush(&self, node: &Node<State>) {
        let _turn = self.turn.lock().await;
        let contacts = std::mem::take(&mut *self.waiting.lock());
        for (index, batch) in contacts.chunks(BATCH).enumerate() {
            if node.propose(Command::RecordContacts(batch.to_vec())).await.is_err() {
                return self.waiting.lock().extend(&contacts[index * BATCH..]);
            }
        }
    }
}
