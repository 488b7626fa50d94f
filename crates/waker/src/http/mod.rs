//! HTTP connection requests (TR-069 §3.2.2): a GET, and the answer to its challenge.

mod lenient;
mod names;

use crate::{Login, Settings};
use acsd_scheduler::Outcome;
use http_auth::{PasswordClient, PasswordParams};
use hyper_util::client::legacy::connect::HttpInfo;
use reqwest::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use reqwest::{Client, redirect};
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::time::timeout;
use url::{Position, Url};

/// How long a hurried request waits for a connection, and for a whole exchange.
const HURRIED_CONNECT: Duration = Duration::from_millis(500);
const HURRIED_EXCHANGE: Duration = Duration::from_secs(2);
/// A connection is kept only long enough to answer its challenge.
const KEEP_OPEN: Duration = Duration::from_millis(200);
/// A challenge's page is read so that its connection can be used again, but not if it is longer than this.
const MAX_BODY_BYTES: usize = 64 << 10;

pub(crate) struct Dialler {
    patient: Client,
    hurried: Client,
    timeout: Duration,
    allow_basic: bool,
    names: names::Names,
}

/// A URL, and the address of its host that the policy allows.
pub(crate) struct Destination {
    pub(crate) url: Url,
    pub(crate) address: SocketAddr,
}

/// The exchanges of one connection request, on connections that no other shares.
pub(crate) struct Call<'a> {
    dialler: &'a Dialler,
    client: &'a Client,
    destination: Destination,
    alias: String,
    /// The device's replies are too broken for the HTTP client.
    is_lenient: bool,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    challenges: Vec<String>,
    /// Our end of its connection.
    connection: Option<SocketAddr>,
}

impl Reply {
    pub(crate) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

impl Dialler {
    pub(crate) fn new(settings: &Settings) -> reqwest::Result<Self> {
        let client = |connect: Duration, exchange: Duration| {
            Client::builder()
                .no_proxy()
                .redirect(redirect::Policy::none())
                .retry(reqwest::retry::never())
                .dns_resolver(names::Aliases)
                .http1_title_case_headers()
                .http1_ignore_invalid_headers_in_responses(true)
                .http1_allow_obsolete_multiline_headers_in_responses(true)
                .http1_allow_spaces_after_header_name_in_responses(true)
                .tcp_keepalive(None)
                .pool_idle_timeout(KEEP_OPEN)
                .connect_timeout(connect)
                .timeout(exchange.min(settings.timeout))
                .build()
        };
        Ok(Self {
            patient: client(settings.timeout, settings.timeout)?,
            hurried: client(HURRIED_CONNECT, HURRIED_EXCHANGE)?,
            timeout: settings.timeout,
            allow_basic: settings.allow_basic,
            names: names::Names::default(),
        })
    }

    pub(crate) async fn resolve(&self, url: &Url) -> Result<Vec<SocketAddr>, String> {
        let addresses = timeout(self.timeout, self.names.resolve(url)).await.ok().flatten();
        addresses.ok_or_else(|| "the host name in its ConnectionRequestURL cannot be resolved".to_owned())
    }

    pub(crate) fn call(&self, destination: Destination, is_hurried: bool) -> Call<'_> {
        let client = if is_hurried { &self.hurried } else { &self.patient };
        let alias = format!("http://{}{}", self.names.alias(destination.address), destination.path());
        Call { dialler: self, client, destination, alias, is_lenient: false }
    }
}

impl Destination {
    fn host(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    fn path(&self) -> &str {
        &self.url[Position::BeforePath..Position::AfterQuery]
    }

    /// Its text depends on the cause alone, since the operator is told again whenever it changes.
    fn failure(&self, error: &(dyn Error + 'static)) -> Outcome {
        let mut causes = std::iter::successors(Some(error), |error| (*error).source());
        let is_timeout = error.downcast_ref().is_some_and(reqwest::Error::is_timeout);
        let address = self.address;
        match causes.find_map(|cause| cause.downcast_ref::<io::Error>()) {
            _ if is_timeout => self.silence(),
            Some(cause) if cause.kind() == io::ErrorKind::TimedOut => self.silence(),
            Some(cause) => Outcome::Failed(format!("{address}: {cause}")),
            None => Outcome::Failed(format!("{address} gave no HTTP reply")),
        }
    }

    fn silence(&self) -> Outcome {
        Outcome::Failed(format!("no answer from {}; it may be off, or behind NAT or a firewall", self.address))
    }
}

impl Call<'_> {
    pub(crate) async fn get(&mut self) -> Result<Reply, Outcome> {
        self.exchange(None).await
    }

    /// Answers the challenge in `refusal`. Some devices accept an answer only on the connection of its challenge, so a
    /// refusal on another does not yet count against the login, and nor does a stale nonce.
    pub(crate) async fn answer(&mut self, refusal: Reply, login: &Login) -> Result<Reply, Outcome> {
        let reply = self.exchange(Some(self.authorization(&refusal, login)?)).await?;
        let is_stale = || matches!(self.responder(&reply), Ok(PasswordClient::Digest(digest)) if digest.stale());
        if reply.status == 401 && (reply.connection != refusal.connection || is_stale()) {
            return self.exchange(Some(self.authorization(&reply, login)?)).await;
        }
        Ok(reply)
    }

    fn authorization(&self, refusal: &Reply, login: &Login) -> Result<String, Outcome> {
        let (username, password, uri) = (&*login.username, &*login.password, self.destination.path());
        let answer = self.responder(refusal)?.respond(&PasswordParams {
            username,
            password,
            uri,
            method: "GET",
            body: Some(&[]),
        });
        answer.map_err(|_| self.refuse("sent a Digest challenge that cannot be answered"))
    }

    fn responder(&self, refusal: &Reply) -> Result<PasswordClient, Outcome> {
        let challenges = refusal.challenges.iter().map(String::as_str);
        match challenges.fold(PasswordClient::builder(), |builder, challenge| builder.challenges(challenge)).build() {
            Ok(PasswordClient::Basic(_)) if !self.dialler.allow_basic => Err(self.refuse(
                "asks for Basic authentication, which shows the password; --connection-request-basic allows that",
            )),
            Ok(responder) => Ok(responder),
            Err(_) => Err(self.refuse("answered HTTP 401 without a valid Digest or Basic challenge")),
        }
    }

    fn refuse(&self, why: &str) -> Outcome {
        Outcome::Failed(format!("{} {why}", self.destination.address))
    }

    /// A connection that breaks gets one more try on a new one, whose reply is read leniently. That serves the device
    /// that closes after its challenge, and the one that ends its challenge by closing.
    async fn exchange(&mut self, authorization: Option<String>) -> Result<Reply, Outcome> {
        if !self.is_lenient {
            match self.send(authorization.as_deref()).await {
                Ok(reply) => return Ok(reply),
                Err(error) if error.is_connect() || error.is_timeout() => return Err(self.destination.failure(&error)),
                Err(_) => self.is_lenient = true,
            }
        }
        let exchange = Box::pin(lenient::get(&self.destination, authorization.as_deref()));
        match timeout(self.dialler.timeout, exchange).await {
            Ok(Ok(Some(reply))) => Ok(reply),
            Ok(Ok(None)) => Err(self.refuse("gave no HTTP reply")),
            Ok(Err(error)) => Err(self.destination.failure(&error)),
            Err(_) => Err(self.destination.silence()),
        }
    }

    async fn send(&self, authorization: Option<&str>) -> reqwest::Result<Reply> {
        let mut request = self.client.get(&self.alias).header(HOST, self.destination.host());
        if let Some(authorization) = authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let mut response = request.send().await?;
        let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let reply = Reply {
            status: response.status().as_u16(),
            challenges: challenges.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).collect(),
            connection: response.extensions().get().map(HttpInfo::local_addr),
        };
        if reply.status == 401 && response.content_length() != Some(0) {
            let read_page = async {
                let mut length = 0;
                while let (true, Ok(Some(chunk))) = (length < MAX_BODY_BYTES, response.chunk().await) {
                    length += chunk.len();
                }
            };
            // A page that states no length may never end.
            let _ = timeout(HURRIED_CONNECT, read_page).await;
        }
        Ok(reply)
    }
}
