//! The event log, stored in pages. The page that is filling is in memory.

use crate::records::{self, Table};
use acsd_machine::{Records, RecordsMut, StorageError};
use acsd_model::{DeviceId, Event, EventNumber};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

const EVENTS_IN_PAGE: u64 = 32;

pub(crate) struct EventLog {
    /// The numbers of the events that are kept. It starts at the start of a page.
    span: Range<u64>,
    filling: Vec<Event>,
    is_settled: bool,
    /// The last event of each deleted device, so that its history can still be followed.
    departed: BTreeMap<DeviceId, EventNumber>,
}

fn page_key(event: u64) -> Vec<u8> {
    Table::Events.key((event / EVENTS_IN_PAGE).to_be_bytes())
}

impl EventLog {
    pub(crate) fn load(records: &dyn Records) -> Result<Self, StorageError> {
        let span: Range<u64> = records::get(records, &Table::EventSpan.key([]))?.unwrap_or_default();
        let filling = records::get(records, &page_key(span.end))?.unwrap_or_default();
        let mut departed = BTreeMap::new();
        records::for_each(records, &Table::Departed.key([]), |_, (id, last)| {
            departed.insert(id, last);
        })?;
        Ok(Self { span, filling, is_settled: true, departed })
    }

    pub(crate) fn settle(&mut self, records: &mut dyn RecordsMut) {
        if !std::mem::replace(&mut self.is_settled, true) {
            records::put(records, Table::EventSpan.key([]), &self.span);
            if !self.filling.is_empty() {
                records::put(records, page_key(self.span.end), &self.filling);
            }
        }
    }

    pub(crate) fn span(&self) -> Range<EventNumber> {
        EventNumber(self.span.start)..EventNumber(self.span.end)
    }

    pub(crate) fn append(&mut self, records: &mut dyn RecordsMut, event: Event) -> EventNumber {
        let number = self.span.end;
        self.span.end += 1;
        self.is_settled = false;
        self.filling.push(event);
        if self.span.end.is_multiple_of(EVENTS_IN_PAGE) {
            records::put(records, page_key(number), &self.filling);
            self.filling.clear();
        }
        EventNumber(number)
    }

    /// Visits the events from `from`, or from the oldest if that is gone, until the visitor breaks.
    pub(crate) fn read(
        &self,
        records: &dyn Records,
        from: EventNumber,
        mut visit: impl FnMut(EventNumber, &Event) -> ControlFlow<()>,
    ) -> Result<(), StorageError> {
        let mut next = from.0.max(self.span.start);
        while next < self.span.end {
            let page = self.page(records, next)?;
            let events = page.get((next % EVENTS_IN_PAGE) as usize..).filter(|events| !events.is_empty());
            for event in events.ok_or_else(|| StorageError(format!("event {next} is missing")))? {
                if visit(EventNumber(next), event).is_break() {
                    return Ok(());
                }
                next += 1;
            }
        }
        Ok(())
    }

    pub(crate) fn get(&self, records: &dyn Records, number: EventNumber) -> Result<Option<Event>, StorageError> {
        if !self.span.contains(&number.0) {
            return Ok(None);
        }
        Ok(self.page(records, number.0)?.get((number.0 % EVENTS_IN_PAGE) as usize).cloned())
    }

    fn page(&self, records: &dyn Records, event: u64) -> Result<Cow<'_, [Event]>, StorageError> {
        if event / EVENTS_IN_PAGE == self.span.end / EVENTS_IN_PAGE {
            return Ok(Cow::Borrowed(&self.filling));
        }
        Ok(Cow::Owned(records::get(records, &page_key(event))?.unwrap_or_default()))
    }

    /// The start of the page that holds `event`: the log is cut between pages only.
    pub(crate) fn cut_at(event: EventNumber) -> EventNumber {
        EventNumber(event.0 - event.0 % EVENTS_IN_PAGE)
    }

    pub(crate) fn drop_before(&mut self, records: &mut dyn RecordsMut, first_kept: EventNumber) {
        while self.span.start + EVENTS_IN_PAGE <= first_kept.0.min(self.span.end) {
            records.delete(page_key(self.span.start));
            self.span.start += EVENTS_IN_PAGE;
            self.is_settled = false;
        }
        for (id, _) in self.departed.extract_if(.., |_, last| last.0 < self.span.start) {
            records.delete(Table::Departed.key(id.as_str()));
        }
    }

    pub(crate) fn last_of_departed(&self, id: &str) -> Option<EventNumber> {
        self.departed.get(id).copied()
    }

    pub(crate) fn note_departure(&mut self, records: &mut dyn RecordsMut, id: DeviceId, last: EventNumber) {
        records::put(records, Table::Departed.key(id.as_str()), &(&id, last));
        self.departed.insert(id, last);
    }
}
