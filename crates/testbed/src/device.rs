//! A device whose every message is written by the test.

use crate::{Connection, PASSWORD, Reply, USER};
use acsd_cwmp::{AcsMessage, AcsRequest, AcsResponse, CpeMessage, CpeRequest, CpeResponse, Envelope, Header};
use acsd_cwmp::{DeviceIdentity, Inform, InformEvent, ParameterValue};
use http_auth::{PasswordClient, PasswordParams};
use std::net::SocketAddr;

/// A TR-181 device that keeps its connection, returns its cookie and answers a challenge. It cannot be woken.
pub struct RawDevice {
    /// Where its next connection goes.
    pub acs: SocketAddr,
    /// The path that it posts to.
    pub path: String,
    /// Set it to `None` for a new connection with the next request.
    pub connection: Option<Connection>,
    /// Its next `Cookie` header.
    pub cookie: Option<String>,
    /// Its user name and password; without them a 401 is returned as it is.
    pub login: Option<(String, String)>,
    /// Its next Inform, but for the events.
    pub inform: Inform,
    /// The header of its next message. The id follows that of the ACS's latest request.
    pub header: Header,
    challenge: Option<PasswordClient>,
}

impl RawDevice {
    /// The device `00AA11-Raw-SERIAL`, which has not called yet.
    pub fn new(acs: SocketAddr, serial_number: &str) -> Self {
        let device = DeviceIdentity {
            manufacturer: "Testbed".into(),
            oui: "00AA11".into(),
            product_class: "Raw".into(),
            serial_number: serial_number.into(),
        };
        let parameters = vec![Self::text("Device.DeviceInfo.SoftwareVersion", "1.0")];
        Self {
            acs,
            path: "/".into(),
            connection: None,
            cookie: None,
            login: Some((USER.into(), PASSWORD.into())),
            inform: Inform { device, current_time: "2026-01-01T00:00:00Z".into(), parameters, ..Inform::default() },
            header: Header { id: Some("1".into()), ..Header::default() },
            challenge: None,
        }
    }

    /// A parameter of type `xsd:string`.
    pub fn text(name: &str, value: &str) -> ParameterValue {
        ParameterValue { name: name.into(), value: Some(value.into()), value_type: Some("string".into()) }
    }

    /// Its id, if its serial number needs no escaping.
    pub fn id(&self) -> String {
        let DeviceIdentity { oui, product_class, serial_number, .. } = &self.inform.device;
        format!("{oui}-{product_class}-{serial_number}")
    }

    /// The XML of an Inform with `events`.
    pub fn inform_xml(&self, events: &[&str]) -> String {
        let events = events.iter().map(|&code| InformEvent { code: code.into(), command_key: String::new() }).collect();
        self.xml(CpeMessage::Request(CpeRequest::Inform(Inform { events, ..self.inform.clone() })))
    }

    /// The XML of any message.
    pub fn xml(&self, body: CpeMessage) -> String {
        String::from_utf8(Envelope { header: self.header.clone(), body }.encode()).expect("XML is UTF-8")
    }

    /// Sends an Inform, which must be acknowledged.
    pub async fn begin(&mut self, events: &[&str]) {
        let reply = self.post(self.inform_xml(events)).await;
        assert_eq!(reply.envelope().map(|sent| sent.body), Some(AcsMessage::Response(AcsResponse::Inform)));
    }

    /// Holds a whole session, in which the ACS must ask for nothing.
    pub async fn session(&mut self, events: &[&str]) {
        self.begin(events).await;
        assert_eq!(self.exchange("").await, None);
    }

    /// Posts `body`, and returns what the ACS asks for next; `None` ends the session. The first body is empty.
    pub async fn exchange(&mut self, body: impl AsRef<[u8]>) -> Option<AcsRequest> {
        let Envelope { header, body } = self.post(body).await.envelope()?;
        self.header.id = header.id;
        let AcsMessage::Request(request) = body else { panic!("the ACS sent no request, but {body:?}") };
        Some(request)
    }

    /// Answers the ACS's request, and returns its next.
    pub async fn answer(&mut self, response: CpeResponse) -> Option<AcsRequest> {
        self.exchange(self.xml(CpeMessage::Response(response))).await
    }

    /// Posts `body` as XML.
    pub async fn post(&mut self, body: impl AsRef<[u8]>) -> Reply {
        let length = body.as_ref().len();
        self.post_with(&format!("Content-Type: text/xml\r\nContent-Length: {length}\r\n"), body).await
    }

    /// Posts `body` as it is, with `headers` that each end in CRLF and must say how it is framed.
    pub async fn post_with(&mut self, headers: &str, body: impl AsRef<[u8]>) -> Reply {
        let reply = self.attempt(headers, body.as_ref()).await;
        if reply.status == 401 && self.login.is_some() { self.attempt(headers, body.as_ref()).await } else { reply }
    }

    /// The head of a request, with `headers`, the cookie, and the answer to the latest challenge.
    pub fn head(&mut self, headers: &str) -> String {
        let mut head = format!("POST {} HTTP/1.1\r\nHost: {}\r\n{headers}", self.path, self.acs);
        if let Some(cookie) = &self.cookie {
            head += &format!("Cookie: {cookie}\r\n");
        }
        if let (Some(challenge), Some((username, password))) = (&mut self.challenge, &self.login) {
            let request = PasswordParams { username, password, uri: &self.path, method: "POST", body: None };
            head += &format!("Authorization: {}\r\n", challenge.respond(&request).expect("an answer to the challenge"));
        }
        head + "\r\n"
    }

    async fn attempt(&mut self, headers: &str, body: &[u8]) -> Reply {
        let mut connection = match self.connection.take() {
            Some(open) => open,
            None => Connection::open(self.acs).await.expect("the ACS takes a connection"),
        };
        // The ACS may refuse a body, and close, before all of it is sent.
        let _ = connection.send([self.head(headers).as_bytes(), body].concat()).await;
        let reply = connection.reply().await.expect("the ACS replies");
        if let Some(cookie) = reply.header("set-cookie") {
            self.cookie = cookie.split(';').next().map(Into::into);
        }
        if let Some(challenge) = reply.header("www-authenticate") {
            self.challenge = Some(challenge.try_into().expect("the challenge is Digest or Basic"));
        }
        self.connection = (reply.header("connection") != Some("close")).then_some(connection);
        reply
    }
}
