//! Drives the devices: gives them the time, and carries their sessions over HTTP.
//!
//! A device has one session at a time, and the fleet no more than its concurrency.

use std::net::SocketAddr;
use std::slice;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use acsd_cwmp::{CpeMessage, Envelope};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::device::{self, Device, Step};
use crate::net::{Client, Cookies, parse_acs_url};
use crate::quirk::argument;
use crate::{FleetConfig, Login, Progress, Quirk, SessionError, SessionRecord};

/// What a fleet's tasks and handles have in common.
pub(crate) struct Shared {
    pub(crate) config: Arc<FleetConfig>,
    /// Where connection requests arrive.
    pub(crate) address: SocketAddr,
    pub(crate) stopping: CancellationToken,
    pub(crate) progress: Mutex<Progress>,
    urls: Vec<Url>,
    slots: Vec<Slot>,
    permits: Semaphore,
    /// The start, by the real clock and by the devices'.
    started: (Instant, Duration),
}

struct Slot {
    device: Mutex<Device>,
    /// Tells the device's task that its next call may have moved.
    replan: Notify,
    /// Held for the length of a session. It keeps the last one's cookies for [`Quirk::StaleCookie`].
    line: tokio::sync::Mutex<Cookies>,
}

impl Shared {
    pub(crate) fn new(config: FleetConfig, urls: Vec<Url>, address: SocketAddr) -> Self {
        let config = Arc::new(config);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let url_stem: Arc<str> = format!("http://{address}/").into();
        let models: Vec<_> = config.models.iter().map(|model| Arc::new(device::provisioned(model, &config))).collect();
        let slot = |index: usize| {
            let (model, number) = (models[index % models.len()].clone(), config.first_number + index as u32);
            let delay = config.ramp_up.mul_f64(index as f64 / config.devices as f64);
            let device = Device::new(config.clone(), model, number, url_stem.clone(), now, delay);
            Slot { device: Mutex::new(device), replan: Notify::new(), line: Default::default() }
        };
        Self {
            slots: (0..config.devices).map(slot).collect(),
            permits: Semaphore::new(config.concurrency),
            stopping: CancellationToken::new(),
            progress: Mutex::default(),
            started: (Instant::now(), now),
            config,
            address,
            urls,
        }
    }

    pub(crate) fn index_of(&self, number: u32) -> Option<usize> {
        Some(number.checked_sub(self.config.first_number)? as usize).filter(|&index| index < self.slots.len())
    }

    /// Looks at a device, at the present time on its clock.
    pub(crate) fn read<T>(&self, index: usize, read: impl FnOnce(&Device, Duration) -> T) -> T {
        read(&self.slots[index].device.lock(), self.now())
    }

    /// Changes a device in a way that may move its next call.
    pub(crate) fn change<T>(&self, index: usize, change: impl FnOnce(&mut Device, Duration) -> T) -> T {
        let result = change(&mut self.slots[index].device.lock(), self.now());
        self.slots[index].replan.notify_one();
        result
    }

    /// One device's task: calls whenever the device wants to, until the fleet stops.
    pub(crate) async fn run(self: Arc<Self>, index: usize) {
        while !self.stopping.is_cancelled() {
            let replanned = self.slots[index].replan.notified();
            match self.time_to_call(index) {
                // Boxed, so that an idle device does not hold the memory of a session.
                Some(Duration::ZERO) => Box::pin(self.call_if_due(index)).await,
                Some(wait) => drop(timeout(wait / self.config.speed, replanned).await),
                None => replanned.await,
            }
        }
    }

    /// Lets no more sessions start, and has every idle device's task end.
    pub(crate) fn stop(&self) {
        self.stopping.cancel();
        self.permits.close();
        self.slots.iter().for_each(|slot| slot.replan.notify_one());
    }

    pub(crate) async fn call_if_due(&self, index: usize) {
        let mut line = self.slots[index].line.lock().await;
        if self.time_to_call(index) == Some(Duration::ZERO)
            && let Err(error) = self.session(index, &mut line, &[]).await
        {
            tracing::debug!(device_id = self.read(index, |device, _| device.id()), %error, "simulated session failed");
        }
    }

    /// Holds a session with `events`, as soon as any open session and any reboot are over.
    pub(crate) async fn call(&self, index: usize, events: &[String]) -> Result<SessionRecord, SessionError> {
        let mut line = self.slots[index].line.lock().await;
        sleep(self.read(index, |device, now| device.up_at().saturating_sub(now)) / self.config.speed).await;
        self.session(index, &mut line, events).await
    }

    async fn session(
        &self,
        index: usize,
        cookies: &mut Cookies,
        events: &[String],
    ) -> Result<SessionRecord, SessionError> {
        let _permit = self.permits.acquire().await.map_err(|_| SessionError::PowerLost)?;
        let (inform, url, login, turn, was_known) = self.change(index, |device, now| {
            events.iter().for_each(|code| device.raise(code));
            let turn = index + (device.ledger.completed_sessions + device.ledger.failed_sessions) as usize;
            (
                device.begin_session(now),
                device.acs_url(),
                device.acs_login(),
                turn,
                device.ledger.informs_acknowledged > 0,
            )
        });
        self.progress.lock().open_sessions += 1;
        // Boxed, so that a device that is waiting for a permit does not yet hold the memory of an HTTP client.
        let outcome = Box::pin(self.dial(index, inform, &url, login, turn, cookies)).await;
        let (outcome, is_known) = self.change(index, |device, now| {
            (device.end_session(outcome, now, rand::random()), device.ledger.informs_acknowledged > 0)
        });
        let mut progress = self.progress.lock();
        progress.open_sessions -= 1;
        progress.registered += usize::from(is_known && !was_known);
        match &outcome {
            Ok(_) => progress.completed_sessions += 1,
            Err(error) => {
                progress.failed_sessions += 1;
                progress.last_error = Some(error.clone());
            }
        }
        outcome
    }

    async fn dial(
        &self,
        index: usize,
        inform: Envelope<CpeMessage>,
        url: &str,
        login: Login,
        turn: usize,
        cookies: &mut Cookies,
    ) -> Result<(), SessionError> {
        // The factory URL stands for all of the fleet's addresses; one that the ACS has set stands alone.
        let own_url;
        let urls = if url == self.config.acs_urls[0] {
            &self.urls[..]
        } else {
            own_url =
                parse_acs_url(url).ok_or_else(|| SessionError::Unreachable(format!("{url:?} (not an http:// URL)")))?;
            slice::from_ref(&own_url)
        };
        let mut client = Client::new(&self.config, self.address.ip(), urls, turn, login);
        client.cookies = std::mem::take(cookies);
        let outcome = self.converse(index, inform, &mut client).await;
        if self.config.has(Quirk::StaleCookie) {
            *cookies = client.cookies;
        }
        outcome
    }

    async fn converse(
        &self,
        index: usize,
        inform: Envelope<CpeMessage>,
        client: &mut Client<'_>,
    ) -> Result<(), SessionError> {
        if self.config.has(Quirk::EmptyPostFirst) {
            client.post(None).await?;
        }
        let mut message = Some(Box::new(inform));
        loop {
            let reply = client.post(message.as_deref()).await?;
            message = match self.change(index, |device, now| device.receive(reply, now))? {
                Step::Post(message) => message,
                Step::Done => break,
                Step::GoSilent => {
                    sleep(self.config.timeout).await;
                    return Err(SessionError::Quirk("went silent on a large read"));
                }
            };
            if let (Some(_), Some(&seconds)) = (&message, argument!(self.config, Slow)) {
                sleep(Duration::from_secs(seconds.into()) / self.config.speed).await;
            }
        }
        if self.config.has(Quirk::ExtraEmptyPost) && client.post(None).await?.is_some() {
            return Err(SessionError::Protocol("it sent a message after ending the session"));
        }
        Ok(())
    }

    /// How long, on its clock, until the device wants to call.
    fn time_to_call(&self, index: usize) -> Option<Duration> {
        self.read(index, |device, now| Some(device.next_call()?.saturating_sub(now)))
    }

    fn now(&self) -> Duration {
        self.started.1 + self.started.0.elapsed() * self.config.speed
    }
}
