//! Finds what has been kept long enough. The search happens outside `apply`, which only drops what it is told to.

use crate::event_log::EventLog;
use crate::records::{self, Table};
use crate::{Prune, View};
use acsd_machine::StorageError;
use acsd_model::{Task, Time};
use std::{ops::ControlFlow, time::Duration};

/// How many of each kind one command drops, so that applying it is quick.
const BATCH: usize = 1024;
const REQUEST_ID_MEMORY: Duration = Duration::from_hours(24);

/// How long history is kept.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// Events.
    pub events: Duration,
    /// Tasks, from when they finished.
    pub tasks: Duration,
}

impl View<'_> {
    /// The next batch to drop, if there is any. Request ids are searched from `request_cursor`, which is moved on, and
    /// is empty again once all have been seen.
    pub fn plan_prune(
        &self,
        retention: Retention,
        now: Time,
        request_cursor: &mut Vec<u8>,
    ) -> Result<Option<Prune>, StorageError> {
        let oldest = self.event_span().start;
        let mut prune = Prune { events_before: oldest, ..Prune::default() };
        self.read_events(oldest, |number, event| {
            if event.at >= now - retention.events || number.0 - oldest.0 >= BATCH as u64 {
                return ControlFlow::Break(());
            }
            prune.events_before.0 = number.0 + 1;
            ControlFlow::Continue(())
        })?;
        prune.events_before = EventLog::cut_at(prune.events_before);

        // Tasks are stored in order of creation. A batch of those that finished late is passed over.
        let (cutoff, mut passed_over) = (now - retention.tasks, 0);
        records::scan(self.records, &Table::FinishedTasks.key([]), |_, task: Task| {
            if task.course.created_at >= cutoff || prune.tasks.len() == BATCH || passed_over == BATCH {
                return ControlFlow::Break(());
            }
            if task.course.finished_at >= Some(cutoff) {
                passed_over += 1;
                return ControlFlow::Continue(());
            }
            prune.tasks.push(task.id);
            // The runs of a task on many devices are a batch by themselves.
            if task.order.is_for_one() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;

        let (start, mut seen) = (Table::Requests.key(std::mem::take(request_cursor)), 0);
        self.records.scan(&start, &acsd_machine::prefix_end(&start[..1]), &mut |key, record| {
            seen += 1;
            if seen > BATCH {
                *request_cursor = key[1..].to_vec();
                return ControlFlow::Break(());
            }
            if postcard::from_bytes(record).is_ok_and(|at: Time| at < now - REQUEST_ID_MEMORY) {
                prune.requests.push(String::from_utf8_lossy(&key[1..]).into_owned());
            }
            ControlFlow::Continue(())
        })?;

        let is_empty = prune.events_before == oldest && prune.tasks.is_empty() && prune.requests.is_empty();
        Ok((!is_empty).then_some(prune))
    }
}
