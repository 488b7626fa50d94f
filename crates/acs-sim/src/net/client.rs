//! The HTTP side of one session: addresses, logins, cookies and redirects (TR-069 §3.4).

use std::io::Read;
use std::net::IpAddr;

use acsd_cwmp::{AcsMessage, CpeMessage, Envelope};
use bytes::Bytes;
use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};
use http_auth::{PasswordClient, PasswordParams};
use hyper::header::{self, HeaderName};
use hyper::{Request, Response, StatusCode};
use tokio::time::timeout;
use url::{Position, Url};

use super::connection::Connection;
use super::{Cookies, parse_acs_url};
use crate::{FleetConfig, Login, Quirk, Rotation, SessionError};

const MAX_REDIRECTS: usize = 5;

pub(crate) struct Client<'a> {
    config: &'a FleetConfig,
    local: IpAddr,
    urls: &'a [Url],
    /// Counts on through `urls`.
    turn: usize,
    /// Where a redirect has sent the rest of the session.
    redirected: Option<Url>,
    connection: Option<Connection>,
    login: Login,
    challenge: Option<PasswordClient>,
    pub(crate) cookies: Cookies,
}

impl<'a> Client<'a> {
    pub(crate) fn new(config: &'a FleetConfig, local: IpAddr, urls: &'a [Url], turn: usize, login: Login) -> Self {
        Self {
            config,
            local,
            urls,
            turn,
            redirected: None,
            connection: None,
            login,
            challenge: None,
            cookies: Cookies::default(),
        }
    }

    /// Sends a message, or an empty POST, and returns the ACS's reply.
    pub(crate) async fn post(
        &mut self,
        message: Option<&Envelope<CpeMessage>>,
    ) -> Result<Option<Envelope<AcsMessage>>, SessionError> {
        let body = message.map(Envelope::<CpeMessage>::encode).unwrap_or_default();
        let (body, encoding) = self.compressed(body);
        let (mut redirects, mut has_answered) = (0, false);
        loop {
            let url = self.connect().await?;
            let reply = self.exchange(&url, body.clone(), encoding).await?;
            match reply.status().as_u16() {
                200 | 204 => return self.read(&reply),
                401 if has_answered || self.login.username.is_empty() => {
                    return Err(SessionError::LoginRefused(self.login.username.clone()));
                }
                401 => {
                    self.take_challenge(&reply)?;
                    has_answered = true;
                }
                301 | 302 | 307 | 308 if redirects == MAX_REDIRECTS => {
                    return Err(SessionError::Protocol("it redirected more than five times in a row"));
                }
                301 | 302 | 307 | 308 => {
                    let location =
                        headers(&reply, header::LOCATION).next().and_then(|location| url.join(location).ok());
                    let location = location.and_then(|location| parse_acs_url(location.as_str()));
                    self.redirected = Some(location.ok_or(SessionError::Protocol("it redirected to no http:// URL"))?);
                    (redirects, has_answered) = (redirects + 1, false);
                }
                status => return Err(SessionError::Status(status)),
            }
        }
    }

    /// Makes sure of a connection to the address whose turn it is, or else to the next that answers, and returns it.
    async fn connect(&mut self) -> Result<Url, SessionError> {
        let mut failures = Vec::new();
        for _ in 0..if self.redirected.is_some() { 1 } else { self.urls.len() } {
            let url = self.redirected.as_ref().unwrap_or(&self.urls[self.turn % self.urls.len()]);
            let (current, must_bind) = (self.connection.take(), self.config.address.is_some());
            let connecting = async {
                if let Some(mut connection) = current
                    && connection.is_usable_for(url).await
                {
                    return Ok(connection);
                }
                Connection::open(url, self.local, must_bind).await
            };
            match timeout(self.config.timeout, connecting).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(connection) => {
                    self.connection = Some(connection);
                    return Ok(url.clone());
                }
                Err(error) => failures.push(format!("{url} ({error})")),
            }
            self.turn += 1;
        }
        Err(SessionError::Unreachable(failures.join(" or ")))
    }

    async fn exchange(
        &mut self,
        url: &Url,
        body: Bytes,
        encoding: Option<&str>,
    ) -> Result<Response<Bytes>, SessionError> {
        let request = self.request(url, body, encoding)?;
        let connection = self.connection.as_mut().expect("an exchange follows a connect");
        let reply = timeout(self.config.timeout, connection.send(request)).await;
        let reply = reply.map_err(|_| SessionError::Timeout(self.config.timeout))??;
        for cookie in headers(&reply, header::SET_COOKIE) {
            self.cookies.store(cookie, self.config);
        }
        let is_challenge = reply.status() == StatusCode::UNAUTHORIZED;
        if headers(&reply, header::CONNECTION).any(|option| option.eq_ignore_ascii_case("close"))
            || self.config.has(Quirk::ConnectionPerRequest)
            || (is_challenge && self.config.has(Quirk::LoginOnNewConnection))
        {
            self.connection = None;
        }
        self.turn += usize::from(self.config.rotation == Rotation::Request);
        Ok(reply)
    }

    fn request(&mut self, url: &Url, body: Bytes, encoding: Option<&str>) -> Result<Request<Bytes>, SessionError> {
        let config = self.config;
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let (has_body, is_mislabelled) = (!body.is_empty(), config.has(Quirk::WrongContentType));
        let (authorization, cookies) = (self.authorization(target)?, self.cookies.header(config));
        let length = body.len().to_string();
        let headers = [
            ("host", Some(url.authority())),
            ("user-agent", Some("acs-sim")),
            ("authorization", authorization.as_deref()),
            ("cookie", cookies.as_deref()),
            ("content-type", has_body.then_some(if is_mislabelled { "text/html" } else { "text/xml; charset=utf-8" })),
            ("soapaction", (has_body && !is_mislabelled).then_some("")),
            ("content-encoding", encoding),
            ("expect", (has_body && config.has(Quirk::ExpectContinue)).then_some("100-continue")),
            if config.has(Quirk::Chunked) {
                ("transfer-encoding", Some("chunked"))
            } else {
                ("content-length", Some(&*length))
            },
        ];
        let present = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let request = present.fold(Request::post(target), |request, (name, value)| request.header(name, value));
        request
            .body(body)
            .map_err(|_| SessionError::Protocol("it gave the device a URL, login or cookie that HTTP cannot carry"))
    }

    fn authorization(&mut self, target: &str) -> Result<Option<String>, SessionError> {
        let Login { username, password } = &self.login;
        Ok(match &mut self.challenge {
            Some(challenge) => {
                let answer =
                    challenge.respond(&PasswordParams { username, password, uri: target, method: "POST", body: None });
                Some(
                    answer.map_err(|_| {
                        SessionError::Protocol("its challenge cannot be answered with the device's login")
                    })?,
                )
            }
            None if self.config.has(Quirk::BasicUnasked) => Some(http_auth::basic::encode_credentials(username, "")),
            None if self.config.has(Quirk::MalformedAuthorization) => Some("Digest username=\"".to_owned()),
            None => None,
        })
    }

    fn take_challenge(&mut self, reply: &Response<Bytes>) -> Result<(), SessionError> {
        let offers = headers(reply, header::WWW_AUTHENTICATE)
            .fold(PasswordClient::builder(), |all, offer| all.challenges(offer));
        let challenge =
            offers.build().map_err(|_| SessionError::Protocol("its 401 has no Digest or Basic challenge"))?;
        if matches!(challenge, PasswordClient::Basic(_)) && self.config.has(Quirk::NoBasic) {
            return Err(SessionError::Quirk("does not answer a Basic challenge"));
        }
        self.challenge = Some(challenge);
        Ok(())
    }

    fn read(&self, reply: &Response<Bytes>) -> Result<Option<Envelope<AcsMessage>>, SessionError> {
        let body = reply.body();
        let objections = [
            (Quirk::Wants200, reply.status() == StatusCode::NO_CONTENT, "takes 204 for an error"),
            (
                Quirk::NoChunkedReplies,
                reply.headers().contains_key(header::TRANSFER_ENCODING),
                "cannot read a chunked reply",
            ),
            (Quirk::StrictXml, !body.is_empty() && !body.starts_with(b"<?xml"), "needs the XML declaration"),
        ];
        for (quirk, applies, objection) in objections {
            if applies && self.config.has(quirk) {
                return Err(SessionError::Quirk(objection));
            }
        }
        Ok(Envelope::<AcsMessage>::decode(body, headers(reply, header::CONTENT_TYPE).next())?)
    }

    /// The body as it is sent, and its `Content-Encoding`.
    fn compressed(&self, body: Vec<u8>) -> (Bytes, Option<&'static str>) {
        let mut packed = Vec::new();
        let (result, encoding) = match (self.config.has(Quirk::Gzip), self.config.has(Quirk::Deflate)) {
            (true, _) if !body.is_empty() => {
                (GzEncoder::new(&*body, Compression::fast()).read_to_end(&mut packed), "gzip")
            }
            (_, true) if !body.is_empty() => {
                (ZlibEncoder::new(&*body, Compression::fast()).read_to_end(&mut packed), "deflate")
            }
            _ => return (body.into(), None),
        };
        result.expect("compressing in memory cannot fail");
        (packed.into(), Some(encoding))
    }
}

fn headers(reply: &Response<Bytes>, name: HeaderName) -> impl Iterator<Item = &str> {
    reply.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}
