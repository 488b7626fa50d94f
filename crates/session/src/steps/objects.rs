//! AddObject and DeleteObject. Neither is repeated unless the evidence says that the first did not happen.

use super::reader::TreeReader;
use super::select::{MAX_ROWS, parse};
use super::{accepted, failure_at};
use crate::run::{Attempt, Halt};
use acsd_cwmp::{AcsRequest, CpeResponse, Status};
use acsd_model::selector::Part;
use acsd_model::tree::Node;
use acsd_model::{Failure, Memo, path};
use acsd_state::Reader;

impl<R: Reader> Attempt<'_, R> {
    pub(super) async fn add_object(&mut self, selector: &str) -> Result<(), Halt> {
        let table = self.one_table(selector, &parse(selector)?).await?;
        let rows = self.rows(&table).await?.ok().filter(|rows| rows.len() <= MAX_ROWS);
        let before = self.rows_before();
        let added = rows.as_ref().zip(before).map(|(rows, before)| new_rows(rows, before));
        let number = if self.key_confirms_lost_change() {
            // Rows may be numbered afresh at boot.
            added.and_then(only).filter(|_| !self.has_restarted)
        } else if self.change_was_lost() && (rows.is_none() || rows.as_ref() != before) {
            let evidence =
                added.map_or("its rows cannot be compared".into(), |added| format!("its new rows are {added:?}"));
            let text = format!("the device's answer was lost and it does not show our key; {table}: {evidence}");
            return Err(Halt::Failed(Failure::uncertain(text)));
        } else {
            self.add_row(&table, rows.as_deref(), rows.clone().map(Memo::Rows)).await?
        };
        (self.output.row, self.output.is_new) = (number.map(|number| format!("{table}{number}.")), true);
        Ok(())
    }

    /// Sends one AddObject, and yields the new row's number if the device gives it or its table shows it.
    pub(super) async fn add_row(
        &mut self,
        table: &str,
        before: Option<&[u32]>,
        memo: Option<Memo>,
    ) -> Result<Option<u32>, Halt> {
        let request = AcsRequest::AddObject { path: table.into(), parameter_key: self.key.clone() };
        let CpeResponse::AddObject { instance, status } = accepted(self.change(request, memo).await?, [table])? else {
            return Ok(None);
        };
        self.output.deferred = status == Status::Deferred;
        self.note_parameter_key()?;
        let is_believable = |number: &u32| *number > 0 && before.is_none_or(|before| !before.contains(number));
        if let Some(number) = instance.filter(is_believable) {
            self.findings.tree.update(format!("{table}{number}."), Node::default());
            return Ok(Some(number));
        }
        let _ = TreeReader::new(self).list(table).await?;
        Ok(self.rows(table).await?.ok().zip(before).and_then(|(rows, before)| only(new_rows(&rows, before))))
    }

    pub(super) async fn delete_object(&mut self, text: &str) -> Result<(), Halt> {
        let (selector, was_lost) = (parse(text)?, self.change_was_lost());
        let is_confirmed = selector.is_plain() && self.key_confirms_lost_change();
        // Rows that matched before the lost answer and match no longer have been deleted.
        let rows = if was_lost { self.resolve(text).await? } else { self.resolve_some(text).await? };
        if let Some(other) = rows.iter().find(|row| !path::is_row(row)) {
            return Err(failure_at(text, format!("it stands for {other}, which is no row")));
        }
        let is_by_number = matches!(selector.0.last(), Some(Part::Names(_)));
        if was_lost && !is_confirmed && is_by_number && self.may_be_renumbered(&rows).await? {
            let text = "the device's answer was lost, and that number may now be another row's";
            return Err(Halt::Failed(Failure::uncertain(text)));
        }
        // Some devices close the gap that a row leaves, which moves none of the rows before it.
        for row in rows.into_iter().rev() {
            if !is_confirmed {
                self.delete_row(&row).await?;
            }
            self.note_deleted(&row)?;
            self.output.deleted.insert(0, row);
        }
        Ok(())
    }

    fn rows_before(&self) -> Option<&Vec<u32>> {
        if let Some(Memo::Rows(before)) = self.memo() { Some(before) } else { None }
    }

    /// A row that is still there, in a table that has shrunk, may have moved into the gap that ours left.
    async fn may_be_renumbered(&mut self, rows: &[String]) -> Result<bool, Halt> {
        if self.has_restarted {
            return Ok(true);
        }
        for row in rows {
            let numbers = self.rows(path::parent(row)).await?.unwrap_or_default();
            if holds(&numbers, row) && self.rows_before().is_some_and(|before| numbers.len() < before.len()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn delete_row(&mut self, row: &str) -> Result<(), Halt> {
        let is_numbered = path::instance(path::leaf(row)).is_some();
        let numbers = self.rows(path::parent(row)).await?.ok().filter(|numbers| numbers.len() <= MAX_ROWS);
        let is_there = numbers.as_ref().filter(|_| is_numbered).map(|numbers| holds(numbers, row));
        if is_there == Some(false) && self.rows_before().is_some_and(|before| holds(before, row)) {
            self.may_have_changed = false;
            return Ok(());
        }
        let request = AcsRequest::DeleteObject { path: row.into(), parameter_key: self.key.clone() };
        let answer = self.change(request, numbers.filter(|_| is_there == Some(true)).map(Memo::Rows)).await?;
        // With no list of the rows, a refusal may be of a row that the lost request deleted.
        self.may_have_changed = self.change_was_lost() && is_there.is_none();
        self.output.deferred |= accepted(answer, [row])? == CpeResponse::DeleteObject(Status::Deferred);
        Ok(())
    }

    pub(super) fn note_deleted(&mut self, row: &str) -> Result<(), Halt> {
        self.findings.tree.retain(|path, _| !path.starts_with(row));
        self.findings.gone(row.into());
        self.note_parameter_key()
    }
}

fn holds(numbers: &[u32], row: &str) -> bool {
    path::instance(path::leaf(row)).is_some_and(|number| numbers.contains(&number))
}

fn new_rows(rows: &[u32], before: &[u32]) -> Vec<u32> {
    rows.iter().copied().filter(|row| before.binary_search(row).is_err()).collect()
}

fn only(rows: Vec<u32>) -> Option<u32> {
    rows.first().copied().filter(|_| rows.len() == 1)
}
