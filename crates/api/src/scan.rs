//! Searches, in stretches of the fleet. Each stretch takes its turn on a worker, so searches share the workers
//! fairly, and one whose caller has gone away stops.

use crate::backend::Backend;
use crate::error::{Error, Result};
use acsd_filter::Filter;
use acsd_model::{DeviceSet, Membership};
use acsd_search::{Query, explain_missing};
use acsd_state::{Reader, Row};
use futures_util::future::try_join_all;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

const STRETCH: u32 = 8192;

pub(crate) fn parse(filter: &str) -> Result<Filter> {
    Filter::parse(filter).map_err(|error| Error::invalid("filter", error))
}

impl Backend {
    /// What `take` makes of the first `limit` matching devices, from number `from` on.
    pub(crate) async fn find<T: Send + 'static>(
        &self,
        filter: Filter,
        from: u32,
        limit: usize,
        take: fn(Row<'_>) -> T,
    ) -> Result<Vec<T>> {
        let query = Arc::new(Query::new(filter, self.node.now()));
        let end = self.view(|view| view.device_end());
        let mut stretches =
            (from..end).step_by(STRETCH as usize).map(|start| start..end.min(start.saturating_add(STRETCH)));
        let mut found = Vec::new();
        // The first stretch often fills a page, and then the others would be scanned for nothing.
        let mut width = 1;
        while found.len() < limit && stretches.len() > 0 {
            let room = limit - found.len();
            let round = stretches.by_ref().take(width).map(|stretch| self.find_in(query.clone(), stretch, room, take));
            found.extend(try_join_all(round).await?.into_iter().flatten());
            width = self.workers;
        }
        found.truncate(limit);
        Ok(found)
    }

    async fn find_in<T: Send + 'static>(
        &self,
        query: Arc<Query>,
        stretch: Range<u32>,
        limit: usize,
        take: fn(Row<'_>) -> T,
    ) -> Result<Vec<T>> {
        self.work(move |backend| {
            let mut found = Vec::new();
            backend.search.scan(backend, &query, stretch, |row| {
                found.push(take(row));
                if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
            Ok(found)
        })
        .await
    }

    /// The devices that `membership` means now.
    pub(crate) async fn members(&self, membership: Membership) -> Result<DeviceSet> {
        match membership {
            Membership::Fixed(devices) => Ok(devices),
            Membership::Dynamic(filter) => {
                Ok(self.find(parse(&filter)?, 0, usize::MAX, |row| row.number.0).await?.into_iter().collect())
            }
        }
    }

    /// A warning for each of the filter's paths for which no device has a value.
    pub(crate) async fn check_paths(&self, filter: &Filter) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for path in filter.paths() {
            if self.find(Filter::has_value(path), 0, 1, |_| ()).await?.is_empty() {
                let path = path.clone();
                warnings.push(self.work(move |backend| Ok(explain_missing(backend, &path)?)).await?);
            }
        }
        Ok(warnings)
    }
}
