//! Makes sure that a table has a row with a key.
//!
//! CWMP adds a blank row and fills it in with a second request, and a session can break off anywhere between. So the
//! claim notes what the table held, and the next session finds the half-made row and finishes it. A row that the device
//! will not fill in is deleted again.

use super::select::{MAX_ROWS, parse};
use super::{accepted, fail_on, failure_at, finding_at};
use crate::run::{Attempt, Halt};
use acsd_cwmp::AcsRequest;
use acsd_model::selector::Condition;
use acsd_model::{Assignment, Failure, Memo, NewRow, RowMark, Value, is_secret, parse_bool};
use acsd_state::Reader;

/// The row that a step asks for, with its references filled in.
struct Wanted {
    table: String,
    key: Vec<Condition>,
    /// The key and the other values, by their names within the row.
    columns: Vec<Assignment>,
}

impl Wanted {
    fn row(&self, number: u32) -> String {
        format!("{}{number}.", self.table)
    }

    fn values(&self) -> &[Assignment] {
        &self.columns[self.key.len()..]
    }
}

fn within(row: &str, columns: &[Assignment]) -> Vec<Assignment> {
    columns.iter().map(|one| Assignment { path: format!("{row}{}", one.path), ..one.clone() }).collect()
}

fn noted(memo: &NewRow) -> Option<Memo> {
    Some(Memo::NewRow(Box::new(memo.clone())))
}

impl<R: Reader> Attempt<'_, R> {
    pub(super) async fn ensure_row(&mut self, selector: &str, values: &[Assignment]) -> Result<(), Halt> {
        let wanted = self.wanted(selector, values).await?;
        let marks = self.survey(&wanted).await?;
        let (own, mut memo) = match self.memo().cloned() {
            Some(Memo::NewRow(memo)) => (self.own_row(&wanted, &marks, &memo).await?, *memo),
            _ => (None, NewRow { table: wanted.table.clone(), before: Vec::new(), number: None, refusal: None }),
        };
        memo.before = marks.iter().copied().filter(|mark| Some(mark.number) != own).collect();
        memo.number = own;
        if let Some(refusal) = memo.refusal.clone() {
            return Err(self.take_back(&wanted, memo, refusal).await);
        }

        let others = memo.before.iter().map(|mark| wanted.row(mark.number));
        let matching: Vec<_> = others.filter(|row| self.has_key(row, &wanted.key)).collect();
        let Some(found) = matching.first() else { return self.make_row(&wanted, memo).await };
        // Someone else has made the row meanwhile.
        self.delete_own_row(&wanted, &memo).await?;
        if matching.len() > 1 {
            let text = format!("{} rows have this key; add to the key, or delete all but one", matching.len());
            return fail_on(matching.iter().map(|row| finding_at(row, &text)).collect());
        }
        self.output.row = Some(found.clone());
        let values = within(found, wanted.values());
        self.refuse_to_repeat(&values)?;
        if values.is_empty() { Ok(()) } else { self.write(values, None).await }
    }

    async fn wanted(&mut self, selector: &str, values: &[Assignment]) -> Result<Wanted, Halt> {
        let (table, key) = parse(selector)?.split_key().ok_or_else(|| failure_at(selector, "it has no key"))?;
        let (table, key) = (self.one_table(selector, &table).await?, self.fill_key(&key)?);
        let column =
            |one: &Condition| Assignment { path: one.name.clone(), value: Value::Text(one.value.clone()), kind: None };
        let columns = key.iter().map(column).map(Ok).chain(values.iter().map(|one| self.open(one)));
        Ok(Wanted { columns: columns.collect::<Result<_, _>>()?, table, key })
    }

    /// Reads the key of every row.
    async fn survey(&mut self, wanted: &Wanted) -> Result<Vec<RowMark>, Halt> {
        let numbers = self.rows(&wanted.table).await?.or_else(|fault| fail_on(vec![fault]).map(|()| Vec::new()))?;
        if numbers.len() > MAX_ROWS {
            return Err(failure_at(&wanted.table, format!("it has more than {MAX_ROWS} rows")));
        }
        self.read_keys(&numbers.iter().map(|number| wanted.row(*number)).collect::<Vec<_>>(), &wanted.key).await?;
        let mark = |number| {
            let text = |one: &Condition| self.findings.tree.text(&(wanted.row(number) + &one.name));
            RowMark::new(number, wanted.key.iter().filter_map(text))
        };
        Ok(numbers.into_iter().map(mark).collect())
    }

    /// The row that an earlier session added, if there is one. The subscriber and UPnP add rows too, and theirs must
    /// not be taken for it.
    async fn own_row(&mut self, wanted: &Wanted, marks: &[RowMark], memo: &NewRow) -> Result<Option<u32>, Halt> {
        if memo.table != wanted.table {
            return Err(failure_at(&memo.table, "the device's answer was lost, and the path now leads elsewhere"));
        }
        if let Some(number) = memo.number.filter(|_| !self.has_restarted) {
            return Ok(marks.iter().any(|mark| mark.number == number).then_some(number));
        }
        let count = |marks: &[RowMark], key| marks.iter().filter(|mark| mark.key == key).count();
        let is_new = |mark: &&RowMark| match self.has_restarted {
            true => count(marks, mark.key) > count(&memo.before, mark.key),
            false => memo.before.iter().all(|old| old.number != mark.number),
        };
        let new: Vec<_> = marks.iter().filter(is_new).map(|mark| mark.number).collect();
        if new.is_empty() || (new.len() == 1 && !self.has_restarted && self.key_confirms_lost_change()) {
            return Ok(new.first().copied());
        }
        self.read(&new.iter().map(|number| wanted.row(*number)).collect::<Vec<_>>()).await?;
        let (keyed, unkeyed): (Vec<_>, Vec<_>) =
            new.iter().copied().partition(|number| self.has_key(&wanted.row(*number), &wanted.key));
        let blank: Vec<_> = unkeyed.iter().copied().filter(|number| self.is_blank(wanted, *number)).collect();
        match (&blank[..], &keyed[..]) {
            ([number], _) => Ok(Some(*number)),
            ([], [number]) => Ok(memo.number.and(Some(*number))),
            _ => {
                let text = format!("the device's answer was lost, and none of the new rows {new:?} is clearly ours");
                Err(failure_at(&wanted.table, text))
            }
        }
    }

    /// Whether at least half of what the step would put in the row is still empty, zero or false.
    fn is_blank(&self, wanted: &Wanted, number: u32) -> bool {
        let is_blank = |text: &str| text.is_empty() || text == "0.0.0.0" || parse_bool(text) == Some(false);
        let telling = within(&wanted.row(number), &wanted.columns).into_iter();
        let telling = telling.filter(|one| !is_secret(&one.path) && !one.value.text().is_some_and(is_blank));
        let (blank, filled): (Vec<_>, Vec<_>) =
            telling.partition(|one| self.findings.tree.text(&one.path).is_some_and(is_blank));
        blank.len() >= filled.len().max(1)
    }

    async fn make_row(&mut self, wanted: &Wanted, mut memo: NewRow) -> Result<(), Halt> {
        let is_resumed = memo.number.is_some();
        let number = match memo.number {
            Some(number) => number,
            None => {
                let before: Vec<_> = memo.before.iter().map(|mark| mark.number).collect();
                let number = self.add_row(&wanted.table, Some(&before), noted(&memo)).await?;
                self.may_have_changed = true;
                number.ok_or_else(|| failure_at(&wanted.table, "the device added a row, but does not say which"))?
            }
        };
        memo.number = Some(number);
        self.claim(Some(self.key.clone()), noted(&memo)).await?;
        match self.fill_in(wanted, number, &memo, is_resumed).await {
            Err(Halt::Failed(refusal)) if !refusal.uncertain => {
                return Err(self.take_back(wanted, memo, refusal).await);
            }
            other => other?,
        }
        (self.output.row, self.output.is_new) = (Some(wanted.row(number)), true);
        Ok(())
    }

    async fn fill_in(&mut self, wanted: &Wanted, number: u32, memo: &NewRow, is_resumed: bool) -> Result<(), Halt> {
        let row = [wanted.row(number)];
        let columns = within(&row[0], &wanted.columns);
        // One read gives all the types, and shows whether a write whose answer was lost went through.
        self.read(&row).await?;
        let is_there = |one: &Assignment| one.value.text().is_some_and(|text| self.has_value(&one.path, text));
        if is_resumed && columns.iter().all(is_there) {
            return self.note_written(self.spell(&columns)?);
        }
        if is_resumed && self.has_key(&row[0], &wanted.key) {
            self.refuse_to_repeat(&columns)?;
        }
        self.write(columns.clone(), noted(memo)).await?;
        if self.output.deferred {
            return Ok(());
        }
        // If the device alters the key, every later run would add another row.
        self.may_have_changed = true;
        let key = &columns[..wanted.key.len()];
        fail_on(self.read(&key.iter().map(|one| one.path.clone()).collect::<Vec<_>>()).await?)?;
        fail_on(self.differences(key, "the row could not be found again, as the device was sent"))
    }

    /// Deletes the row that could not be filled in, and fails the step for that reason.
    async fn take_back(&mut self, wanted: &Wanted, memo: NewRow, mut refusal: Failure) -> Halt {
        let memo = NewRow { refusal: Some(refusal.clone()), ..memo };
        match self.delete_own_row(wanted, &memo).await {
            Ok(()) => self.may_have_changed = false,
            Err(Halt::Failed(failure)) => refusal.text += &format!(", and the new row is left behind: {failure}"),
            Err(halt) => return halt,
        }
        self.output_values(&Default::default());
        Halt::Failed(refusal)
    }

    async fn delete_own_row(&mut self, wanted: &Wanted, memo: &NewRow) -> Result<(), Halt> {
        let Some(row) = memo.number.map(|number| wanted.row(number)) else { return Ok(()) };
        let request = AcsRequest::DeleteObject { path: row.clone(), parameter_key: self.key.clone() };
        accepted(self.change(request, noted(memo)).await?, [&*row])?;
        self.note_deleted(&row)
    }
}
