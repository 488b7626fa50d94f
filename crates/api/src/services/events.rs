//! `EventService`

use super::{Reply, history};
use crate::backend::Backend;
use crate::convert;
use crate::error::{Error, Result};
use crate::page::Page;
use acsd_model::{Event, EventNumber};
use acsd_proto::v1::{self, event_service_server::EventService};
use acsd_state::{Reader, Refusal};
use std::ops::ControlFlow;
use tonic::{Request, Response};

#[tonic::async_trait]
impl EventService for Backend {
    async fn list_events(&self, request: Request<v1::ListEventsRequest>) -> Reply<v1::ListEventsResponse> {
        let v1::ListEventsRequest { device, page_size, page_token } = request.into_inner();
        let page = Page::new(&["events", &device], page_size, 100, &page_token)?;
        self.catch_up().await?;
        let listing = self.work(move |backend| {
            let events = if device.is_empty() {
                of_all(backend, &page)?
            } else {
                of_device(backend, &device, page.start, page.size)?
            };
            page.fill(events.into_iter().map(|(number, event)| {
                let id = backend.view(|view| view.event_id(number, backend.node.cluster_id()));
                Ok((number, convert::event::event(id, event)))
            }))
        });
        let (events, next_page_token) = listing.await?;
        Ok(Response::new(v1::ListEventsResponse { events, next_page_token }))
    }

    async fn list_history(&self, request: Request<v1::ListHistoryRequest>) -> Reply<v1::ListHistoryResponse> {
        self.catch_up().await?;
        Ok(Response::new(self.work(move |backend| history::list(backend, request.get_ref())).await?))
    }
}

/// A page of events and one more, the newest first.
fn of_all(backend: &Backend, page: &Page<EventNumber>) -> Result<Vec<(EventNumber, Event)>> {
    let mut events = Vec::new();
    backend.view(|view| {
        let newest = page.start.unwrap_or(EventNumber(view.event_span().end.0.saturating_sub(1)));
        view.read_events(EventNumber(newest.0.saturating_sub(page.size as u64)), |number, event| {
            if number > newest {
                return ControlFlow::Break(());
            }
            events.push((number, event.clone()));
            ControlFlow::Continue(())
        })
    })?;
    events.reverse();
    Ok(events)
}

/// A page of a device's events and one more, following their chain from the newest.
pub(super) fn of_device(
    backend: &Backend,
    device: &str,
    start: Option<EventNumber>,
    size: usize,
) -> Result<Vec<(EventNumber, Event)>> {
    let newest = backend.view(|view| view.last_event_of(device));
    let mut next = Some(start.or(newest).ok_or_else(|| Error::refused(Refusal::NoDevice, device))?);
    let mut events = Vec::new();
    while let Some(number) = next.filter(|_| events.len() <= size)
        && let Some(event) = backend.view(|view| view.event(number))?
    {
        next = event.previous;
        events.push((number, event));
    }
    Ok(events)
}
