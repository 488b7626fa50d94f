//! The machine that the store runs: the product's, with the roster beside it.

use crate::roster::{Change, Roster};
use acsd_machine::{Context, Machine, Records, RecordsMut, StorageError};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tokio::sync::watch;

pub(crate) const ROSTER_KEY: &[u8] = &[0x10];

pub(crate) struct Replica<M> {
    pub(crate) product: M,
    /// Its own channel, so that the store's notices can be the product's with no task in between.
    pub(crate) roster: watch::Sender<Arc<Roster>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Command<C> {
    Product(C),
    Roster(Change),
    /// Starts a new cluster, of this id, on this data. It is applied offline and never logged.
    Succeed(u64),
}

pub(crate) enum Outcome<O> {
    Product(O),
    Roster(Result<(), String>),
}

impl<M: Machine> Machine for Replica<M> {
    type Command = Command<M::Command>;
    type Outcome = Outcome<M::Outcome>;
    type Notice = M::Notice;

    fn load(records: &dyn Records) -> Result<Self, StorageError> {
        let roster = read_roster(records.get(ROSTER_KEY)?.as_deref())?;
        Ok(Self { product: M::load(records)?, roster: watch::Sender::new(Arc::new(roster)) })
    }

    fn apply(
        &mut self,
        context: &mut Context<'_, Self::Notice>,
        command: Self::Command,
    ) -> Result<Self::Outcome, StorageError> {
        let roster = match command {
            Command::Product(command) => return self.product.apply(context, command).map(Outcome::Product),
            Command::Roster(change) => {
                let mut roster = Roster::clone(&self.roster.borrow());
                if let Err(reason) = roster.apply(change) {
                    return Ok(Outcome::Roster(Err(reason)));
                }
                roster
            }
            Command::Succeed(cluster) => self.roster.borrow().successor(cluster),
        };
        context.records.put(ROSTER_KEY.to_vec(), crate::peer::encode(&roster).into());
        self.roster.send_replace(Arc::new(roster));
        Ok(Outcome::Roster(Ok(())))
    }

    fn settle(&mut self, records: &mut dyn RecordsMut) {
        self.product.settle(records);
    }
}

pub(crate) fn read_roster(record: Option<&[u8]>) -> Result<Roster, StorageError> {
    let roster = record.map_or(Ok(Roster::default()), postcard::from_bytes);
    roster.map_err(|error| StorageError(format!("the cluster's roster is unreadable: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Keyring;
    use crate::peer::decode;
    use crate::roster::tests::card;
    use crate::roster::{Card, Standing};
    use std::collections::BTreeMap;

    /// Commands and the roster that they leave, as format 1 has them. It must stay readable for good.
    const FORMAT_1: &[u8] = include_bytes!("../tests/fixtures/roster-1.postcard");

    #[test]
    fn first_stored_format_keeps_its_meaning() {
        let keyring = Keyring::new(&[1; 32], None).unwrap();
        let first = Card { keys: keyring.fingerprints(), cwmp_url: Some("http://a/".into()), ..card(1, "a") };
        let changes = [
            Change::Found { cluster: 9, version: 1, data_key: keyring.wrap(&[7; 32]) },
            Change::Admit(first),
            Change::Admit(card(2, "b")),
            Change::Admit(card(3, "b")),
            Change::Admit(card(4, "c")),
            Change::Admit(card(5, "d")),
            Change::SetServing(1, true),
            Change::SetDrained(3, true),
            Change::SetWeight(1, 300),
            Change::Assign(vec![(0, 1), (1023, 3)]),
            Change::Expel(4),
            Change::Forget(5),
            Change::RaiseVersion(1),
            Change::Wrap(keyring.wrap(&[7; 32])),
        ];
        let (commands, stored): (Vec<Command<()>>, Roster) = decode(FORMAT_1).unwrap();
        assert_eq!(commands.len(), changes.len());
        let mut roster = Roster::default();
        for (command, change) in commands.into_iter().zip(changes) {
            assert!(matches!(command, Command::Roster(logged) if logged == change));
            roster.apply(change).unwrap();
        }
        assert_eq!(roster, stored);
        assert_eq!(keyring.unwrap_data_key(&stored.data_key), Ok([7; 32]));
        assert_eq!(
            (stored.members[&2].standing, stored.owners),
            (Standing::Replaced, BTreeMap::from([(0, 1), (1023, 3)]))
        );
    }
}
