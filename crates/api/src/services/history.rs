//! A device's history: its events, with the routine sessions that raised none between them.

use super::events;
use crate::backend::Backend;
use crate::convert::{self, task::DeviceRun, timestamp};
use crate::error::Result;
use crate::page::Page;
use acsd_model::{DeviceNumber, Event, EventKind, EventNumber, Time};
use acsd_proto::v1;
use acsd_state::{Reader, View};

pub(super) fn list(backend: &Backend, request: &v1::ListHistoryRequest) -> Result<v1::ListHistoryResponse> {
    // A position is the next event, if any is left, and the latest time that is yet to be listed.
    let page = Page::<(Option<EventNumber>, Time)>::new(
        &["history", &request.device],
        request.page_size,
        100,
        &request.page_token,
    )?;
    let (device, contacts) =
        backend.device(&request.device, |_, row| Ok((row.number, row.activity.routine_contacts)))?;
    let (events, latest) = match page.start {
        Some((None, latest)) => (Vec::new(), latest),
        Some((next, latest)) => (events::of_device(backend, &request.device, next, page.size)?, latest),
        None => (events::of_device(backend, &request.device, None, page.size)?, Time(u64::MAX)),
    };
    let mut contacts: Vec<_> = contacts.into_iter().filter(|at| (Time(1)..=latest).contains(at)).collect();
    contacts.sort();

    let mut events = events.into_iter().peekable();
    let entries = std::iter::from_fn(|| {
        let next = events.peek().map(|(number, _)| *number);
        if let Some(at) = contacts.pop_if(|at| events.peek().is_none_or(|(_, event)| event.at < *at)) {
            return Some(Ok(((next, at), v1::HistoryEntry { time: Some(timestamp(at)), ..Default::default() })));
        }
        let (number, event) = events.next()?;
        let position = (next, event.at);
        Some(backend.view(|view| entry(backend, view, device, number, event)).map(|entry| (position, entry)))
    });
    let (entries, next_page_token) = page.fill(entries)?;
    Ok(v1::ListHistoryResponse { entries, next_page_token })
}

fn entry(
    backend: &Backend,
    view: View<'_>,
    device: DeviceNumber,
    number: EventNumber,
    event: Event,
) -> Result<v1::HistoryEntry> {
    let task = if let EventKind::TaskFinished { task, .. } = event.kind { view.task(task)? } else { None };
    // The event may be that of a former device with the same id.
    let run = match task {
        Some(task) if view.job_of(&task, device)?.is_some() => {
            Some(DeviceRun::new(view, &task, device)?.summary(&task, event.at))
        }
        _ => None,
    };
    let (time, id) = (Some(timestamp(event.at)), view.event_id(number, backend.node.cluster_id()));
    Ok(v1::HistoryEntry { time, event: Some(convert::event::event(id, event)), run })
}
