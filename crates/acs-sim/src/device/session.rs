//! The device's side of a CWMP session (TR-069 §3.7.1).

use std::time::Duration;

use acsd_cwmp::{
    AcsMessage, AcsRequest, AcsResponse, CpeMessage, CpeRequest, CpeResponse, Envelope, Fault, Header, Inform,
    Namespace, UNKNOWN_TIME, fault_code,
};

use super::events::Events;
use super::{Device, fault};
use crate::quirk::argument;
use crate::{CwmpVersion, Quirk, RpcRecord, SessionError, SessionRecord};

/// How often an Inform is sent again on fault 8005.
const MAX_RESENDS: u8 = 3;

/// The methods that a device carries out.
pub(crate) const METHODS: [&str; 11] = [
    "GetRPCMethods",
    "GetParameterNames",
    "GetParameterValues",
    "SetParameterValues",
    "GetParameterAttributes",
    "SetParameterAttributes",
    "AddObject",
    "DeleteObject",
    "Reboot",
    "FactoryReset",
    "ScheduleInform",
];

pub(super) struct Session {
    /// The Inform and its events, until they are acknowledged.
    unacknowledged: Option<(Envelope<CpeMessage>, Events)>,
    resends: u8,
    lost_power: bool,
    /// Whether the device withheld a reply, and so goes ahead without a clean end.
    dropped_reply: bool,
    /// Writes that take effect when the session ends.
    pub(super) deferred: Vec<(String, String)>,
}

/// What a device does next.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Sends this, or an empty POST.
    Post(Option<Box<Envelope<CpeMessage>>>),
    /// Keeps the connection open and says nothing more.
    GoSilent,
    /// Ends the session, which has gone well.
    Done,
}

impl Device {
    /// Opens a session and returns its Inform. [`Device::end_session`] must follow.
    pub fn begin_session(&mut self, now: Duration) -> Envelope<CpeMessage> {
        self.raise_due_events(now);
        self.finish_due_tests(now);
        let events = std::mem::take(&mut self.events);
        let forced = self.tree.model.inform_paths();
        let paths = forced.iter().chain(events.changed.iter().filter(|path| !forced.contains(path)));
        let time = jiff::Timestamp::from_second(now.as_secs() as i64);
        let inform = Inform {
            device: self.identity(),
            events: events.list.clone(),
            current_time: time.map_or_else(|_| UNKNOWN_TIME.to_owned(), |time| time.to_string()),
            retry_count: self.timers.retries,
            parameters: paths.filter_map(|path| Some(self.reported(path, self.tree.parameter(path)?, now))).collect(),
        };
        let version = self.config.cwmp_version;
        let header = Header {
            session_timeout: (version >= CwmpVersion::V1_3).then_some(60),
            supported_versions: (version == CwmpVersion::V1_4)
                .then(|| (0..=4).map(|minor| format!("1.{minor}")).collect()),
            ..self.header(Some((self.ledger.completed_sessions + self.ledger.failed_sessions + 1).to_string()))
        };
        self.ledger.sessions.push_back(SessionRecord {
            events: events.list.iter().map(|event| event.code.clone()).collect(),
            retry_count: self.timers.retries,
            ..SessionRecord::default()
        });
        let envelope = Envelope { header, body: CpeMessage::Request(CpeRequest::Inform(inform)) };
        let unacknowledged = Some((envelope.clone(), events));
        let session =
            Session { unacknowledged, resends: 0, lost_power: false, dropped_reply: false, deferred: Vec::new() };
        self.session = Some(Box::new(session));
        envelope
    }

    /// Takes the ACS's reply to the last POST; `None` is an empty one.
    pub fn receive(&mut self, reply: Option<Envelope<AcsMessage>>, now: Duration) -> Result<Step, SessionError> {
        let namespace = self.header(None).namespace;
        let session = self.session.as_mut().filter(|session| !session.lost_power).ok_or(SessionError::PowerLost)?;
        if self.config.has(Quirk::StrictXml) && reply.as_ref().is_some_and(|reply| reply.header.namespace != namespace)
        {
            return Err(SessionError::Quirk("cannot read another CWMP namespace than its own"));
        }
        let Some((inform, _)) = &session.unacknowledged else {
            return match reply {
                None => Ok(Step::Done),
                Some(Envelope { header, body: AcsMessage::Request(request) }) => self.answer(header.id, &request, now),
                Some(_) => Err(SessionError::Protocol("it sent a response where a request or nothing was due")),
            };
        };
        match reply {
            Some(Envelope { header, body: AcsMessage::Response(AcsResponse::Inform) }) => {
                if header.id != inform.header.id {
                    return Err(SessionError::Protocol("its InformResponse does not echo the Inform's ID"));
                }
                session.unacknowledged = None;
                self.ledger.informs_acknowledged += 1;
                self.record().acknowledged = true;
                Ok(Step::Post(None))
            }
            Some(Envelope { body: AcsMessage::Fault(fault), .. }) => {
                if fault.code != fault_code::ACS_RETRY_REQUEST || session.resends == MAX_RESENDS {
                    return Err(SessionError::Fault(fault.code, fault.text));
                }
                session.resends += 1;
                Ok(Step::Post(Some(Box::new(inform.clone()))))
            }
            _ => Err(SessionError::Protocol("it did not answer the Inform with an InformResponse")),
        }
    }

    /// Closes the session, and returns its record if it succeeded. `jitter` is a random number from 0 to 1.
    pub fn end_session(
        &mut self,
        outcome: Result<(), SessionError>,
        now: Duration,
        jitter: f64,
    ) -> Result<SessionRecord, SessionError> {
        let session = *self.session.take().expect("a session ends only after it began");
        let outcome = outcome.and(if session.lost_power { Err(SessionError::PowerLost) } else { Ok(()) });
        if let Some((_, events)) = session.unacknowledged {
            self.events.restore(events);
        }
        for (path, value) in session.deferred {
            self.store(&path, value, now);
        }
        self.start_tests(now);
        match &outcome {
            Ok(()) => {
                self.ledger.completed_sessions += 1;
                self.timers.retries = 0;
            }
            Err(error) => {
                self.ledger.failed_sessions += 1;
                self.record().error = Some(error.to_string());
                if !session.lost_power {
                    self.plan_retry(now, jitter);
                }
            }
        }
        if outcome.is_ok() || session.dropped_reply {
            self.restart_if_asked(now);
        }
        let outcome = outcome.map(|()| self.record().clone());
        if self.ledger.sessions.len() > self.config.history {
            self.ledger.sessions.pop_front();
        }
        if self.ledger.sessions.is_empty() {
            self.ledger.sessions.shrink_to_fit();
        }
        outcome
    }

    pub(super) fn interrupt_session(&mut self, now: Duration) {
        let Some(session) = &mut self.session else { return };
        session.lost_power = true;
        if let Some((_, events)) = session.unacknowledged.take() {
            self.events.restore(events);
        }
        // They were saved, and belong to the rows as these are numbered now.
        for (path, value) in std::mem::take(&mut session.deferred) {
            self.store(&path, value, now);
        }
    }

    /// The ledger's record of the open session.
    pub(super) fn record(&mut self) -> &mut SessionRecord {
        self.ledger.sessions.back_mut().expect("an open session has a record")
    }

    fn answer(&mut self, id: Option<String>, request: &AcsRequest, now: Duration) -> Result<Step, SessionError> {
        let method = request.name();
        *self.ledger.rpc_counts.entry(method.to_owned()).or_default() += 1;
        let rpc = describe(request);
        let has_long_key = rpc.key.as_ref().is_some_and(|key| key.chars().count() > 32);
        self.record().rpcs.push(rpc);
        if self.config.has(Quirk::RebootOnFullRead) && self.is_full_read(request) {
            self.power_cycle(now);
            return Err(SessionError::Quirk("crashed on a read of its whole tree"));
        }
        let result =
            if has_long_key { Err(fault(fault_code::INVALID_ARGUMENTS)) } else { self.carry_out(request, now) };
        if let (Err(fault), Some(rpc)) = (&result, self.record().rpcs.last_mut()) {
            rpc.fault = Some(fault.code);
        }
        if let (Ok(CpeResponse::GetParameterValues(values)), Some(&limit)) =
            (&result, argument!(self.config, SilentReadLimit))
            && values.len() > limit
        {
            return Ok(Step::GoSilent);
        }
        let drops = |quirk: &Quirk| matches!(quirk, Quirk::DropsReply(name) if name.eq_ignore_ascii_case(method));
        if self.ledger.received(method) == 1
            && self.config.quirks.iter().any(drops)
            && let Some(session) = &mut self.session
        {
            session.dropped_reply = true;
            return Err(SessionError::Quirk("dropped the connection instead of replying"));
        }
        let body = result.map_or_else(CpeMessage::Fault, CpeMessage::Response);
        Ok(Step::Post(Some(Box::new(Envelope { header: self.header(id), body }))))
    }

    fn carry_out(&mut self, request: &AcsRequest, now: Duration) -> Result<CpeResponse, Fault> {
        match request {
            AcsRequest::GetRpcMethods => Ok(CpeResponse::GetRpcMethods(METHODS.map(str::to_owned).into())),
            AcsRequest::GetParameterNames { path, next_level } => self.get_names(path, *next_level),
            AcsRequest::GetParameterValues { paths } => self.get_values(paths, now),
            AcsRequest::GetParameterAttributes { paths } => self.get_attributes(paths),
            AcsRequest::SetParameterValues { values, parameter_key } => {
                self.keyed_write(parameter_key, now, |device| device.set_values(values, now))
            }
            AcsRequest::AddObject { path, parameter_key } => {
                self.keyed_write(parameter_key, now, |device| device.add_object(path))
            }
            AcsRequest::DeleteObject { path, parameter_key } => {
                self.keyed_write(parameter_key, now, |device| device.delete_object(path))
            }
            AcsRequest::SetParameterAttributes { changes } => self.set_attributes(changes),
            AcsRequest::Reboot { command_key } => Ok(self.reboot(command_key)),
            AcsRequest::FactoryReset => Ok(self.factory_reset()),
            AcsRequest::ScheduleInform { delay_seconds, command_key } => {
                self.schedule_inform(*delay_seconds, command_key, now)
            }
            _ => Err(fault(fault_code::METHOD_NOT_SUPPORTED)),
        }
    }

    fn header(&self, id: Option<String>) -> Header {
        // CWMP 1.3 and 1.4 kept the namespace of 1.2.
        Header { namespace: Namespace(self.config.cwmp_version.min(CwmpVersion::V1_2) as u8), id, ..Header::default() }
    }
}

fn describe(request: &AcsRequest) -> RpcRecord {
    let (paths, key) = match request {
        AcsRequest::GetParameterNames { path, .. } => (vec![path.clone()], None),
        AcsRequest::GetParameterValues { paths } | AcsRequest::GetParameterAttributes { paths } => {
            (paths.clone(), None)
        }
        AcsRequest::SetParameterValues { values, parameter_key } => {
            (values.iter().map(|value| value.name.clone()).collect(), Some(parameter_key))
        }
        AcsRequest::SetParameterAttributes { changes } => {
            (changes.iter().map(|change| change.name.clone()).collect(), None)
        }
        AcsRequest::AddObject { path, parameter_key } | AcsRequest::DeleteObject { path, parameter_key } => {
            (vec![path.clone()], Some(parameter_key))
        }
        AcsRequest::Reboot { command_key } | AcsRequest::ScheduleInform { command_key, .. } => {
            (Vec::new(), Some(command_key))
        }
        _ => (Vec::new(), None),
    };
    RpcRecord { method: request.name().to_owned(), paths, key: key.cloned(), fault: None }
}
