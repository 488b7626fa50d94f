//! The sessions that are open on this node.

use acsd_model::{DeviceId, DeviceNumber};
use acsd_session::Session;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) const FULL: &str = "this node has as many sessions as it can take";

pub(crate) struct Table {
    capacity: usize,
    seats: Arc<Semaphore>,
    sessions: Mutex<Sessions>,
}

struct Sessions {
    by_number: HashMap<u64, Arc<Live>>,
    by_device: HashMap<DeviceNumber, u64>,
    /// It starts at random, so that a cookie from before a restart finds nothing.
    last_number: u64,
    last_opened: Option<Instant>,
}

/// The right to one session, from before its Inform is committed.
pub(crate) type Seat = OwnedSemaphorePermit;

/// An open session.
pub(crate) struct Live {
    pub(crate) caller: Caller,
    pub(crate) device: DeviceNumber,
    pub(crate) timeout: Duration,
    /// Locked from a post to its reply.
    pub(crate) session: tokio::sync::Mutex<Session>,
    /// Once the device has returned its cookie, its connection no longer stands in for that.
    pub(crate) has_returned_cookie: AtomicBool,
    last_heard: Mutex<Instant>,
    _seat: Seat,
}

/// Who a session is with.
pub(crate) struct Caller {
    pub(crate) id: DeviceId,
    pub(crate) address: IpAddr,
}

impl Live {
    pub(crate) fn new(seat: Seat, caller: Caller, device: DeviceNumber, timeout: Duration, session: Session) -> Self {
        let (has_returned_cookie, last_heard) = (AtomicBool::new(false), Mutex::new(Instant::now()));
        Self { caller, device, timeout, session: session.into(), has_returned_cookie, last_heard, _seat: seat }
    }

    pub(crate) fn hear(&self) {
        *self.last_heard.lock() = Instant::now();
    }

    pub(crate) fn silence(&self) -> Duration {
        self.last_heard.lock().elapsed()
    }

    pub(crate) fn needs_no_cookie(&self) -> bool {
        !self.has_returned_cookie.load(Relaxed)
    }
}

impl Table {
    pub(crate) fn new(capacity: usize) -> Self {
        let (by_number, by_device) = (HashMap::new(), HashMap::new());
        let sessions = Sessions { by_number, by_device, last_number: rand::random(), last_opened: None };
        Self { capacity, seats: Arc::new(Semaphore::new(capacity)), sessions: Mutex::new(sessions) }
    }

    pub(crate) fn len(&self) -> usize {
        self.capacity - self.seats.available_permits()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.seats.available_permits() == 0
    }

    pub(crate) fn take_seat(&self) -> Option<Seat> {
        self.seats.clone().try_acquire_owned().ok()
    }

    /// Yields the session's number, and takes out the device's older session if it has one.
    pub(crate) fn insert(&self, live: Live) -> (u64, Option<Arc<Live>>) {
        let mut sessions = self.sessions.lock();
        let number = sessions.last_number.wrapping_add(1);
        (sessions.last_number, sessions.last_opened) = (number, Some(*live.last_heard.lock()));
        let older = sessions.by_device.insert(live.device, number);
        sessions.by_number.insert(number, Arc::new(live));
        (number, older.and_then(|older| sessions.by_number.remove(&older)))
    }

    pub(crate) fn get(&self, number: u64) -> Option<Arc<Live>> {
        self.sessions.lock().by_number.get(&number).cloned()
    }

    pub(crate) fn of_device(&self, device: DeviceNumber) -> Option<Arc<Live>> {
        let sessions = self.sessions.lock();
        sessions.by_number.get(sessions.by_device.get(&device)?).cloned()
    }

    pub(crate) fn remove(&self, number: u64) {
        let mut sessions = self.sessions.lock();
        if let Some(live) = sessions.by_number.remove(&number) {
            sessions.by_device.remove(&live.device);
        }
    }

    /// Takes out the sessions whose devices have been silent for too long.
    pub(crate) fn remove_silent(&self) -> Vec<Arc<Live>> {
        let Sessions { by_number, by_device, .. } = &mut *self.sessions.lock();
        let silent = by_number.extract_if(|_, live| live.silence() > live.timeout && live.session.try_lock().is_ok());
        let silent: Vec<_> = silent.map(|(_, live)| live).collect();
        for live in &silent {
            by_device.remove(&live.device);
        }
        silent
    }

    pub(crate) fn opened_within(&self, span: Duration) -> bool {
        self.sessions.lock().last_opened.is_some_and(|opened| opened.elapsed() < span)
    }
}
