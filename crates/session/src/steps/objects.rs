//! AddObject and DeleteObject. Neither is repeated unless the evidence says that the first did not happen.

use super::accepted;
use super::reader::TreeReader;
use crate::run::{Attempt, Halt};
use acsd_cwmp::{AcsRequest, CpeResponse, Status, fault_code};
use acsd_model::tree::Node;
use acsd_model::{Failure, path};
use acsd_state::Reader;

/// A table with more rows than this is not recorded in a claim.
const MAX_ROWS_RECORDED: usize = 4096;

impl<R: Reader> Attempt<'_, R> {
    pub(super) async fn add_object(&mut self, table: &str) -> Result<(), Halt> {
        let rows = self.rows(table).await?;
        let rows_before = self.earlier.as_ref().and_then(|claim| claim.rows_before.as_ref());
        let added: Option<Vec<u32>> = rows
            .as_ref()
            .zip(rows_before)
            .map(|(rows, before)| rows.iter().copied().filter(|row| before.binary_search(row).is_err()).collect());
        if self.key_confirms_lost_change() {
            // Rows may be numbered afresh at boot.
            let only_row = added.filter(|added| added.len() == 1 && !self.has_restarted);
            self.output.instance = only_row.map(|added| added[0]);
            return Ok(());
        }
        if self.change_was_lost() && (rows.is_none() || rows.as_ref() != rows_before) {
            let evidence =
                added.map_or("its rows cannot be compared".into(), |added| format!("its new rows are {added:?}"));
            let text = format!("the device's answer was lost and it does not show our key; {table}: {evidence}");
            return Err(Halt::Failed(Failure::uncertain(text)));
        }
        let request = AcsRequest::AddObject { path: table.into(), parameter_key: self.key.clone() };
        if let CpeResponse::AddObject { instance, status } = accepted(self.change(request, rows).await?, [table])? {
            (self.output.instance, self.output.deferred) = (instance, status == Status::Deferred);
        }
        if let Some(instance) = self.output.instance {
            self.findings.tree.update(format!("{table}{instance}."), Node::default());
        }
        Ok(self.note_parameter_key()?)
    }

    /// The table's instance numbers, sorted; `None` if the device will not list them.
    async fn rows(&mut self, table: &str) -> Result<Option<Vec<u32>>, Halt> {
        if TreeReader::new(self).names(table, true).await?.is_err() {
            return Ok(None);
        }
        let children = self.findings.tree.children(table);
        let mut rows: Vec<_> = children.into_iter().filter_map(|row| path::instance(path::leaf(row))).collect();
        rows.sort_unstable();
        Ok(Some(rows).filter(|rows| rows.len() <= MAX_ROWS_RECORDED))
    }

    pub(super) async fn delete_object(&mut self, row: &str) -> Result<(), Halt> {
        if !self.key_confirms_lost_change() {
            if self.change_was_lost() && self.has_restarted {
                let text = "the device's answer was lost, and since its restart that number may be another row's";
                return Err(Halt::Failed(Failure::uncertain(text)));
            }
            let request = AcsRequest::DeleteObject { path: row.into(), parameter_key: self.key.clone() };
            match self.change(request, None).await? {
                Err(fault) if fault.code == fault_code::INVALID_PARAMETER_NAME && self.change_was_lost() => {}
                answer => {
                    self.output.deferred = accepted(answer, [row])? == CpeResponse::DeleteObject(Status::Deferred);
                    self.note_parameter_key()?;
                }
            }
        }
        self.findings.gone(row.into());
        Ok(())
    }
}
