//! Decides what each HTTP request is: a probe, a new session, the next post of one, or a caller to turn away.
//!
//! A login opens a session, and its cookie carries it on. An Inform always starts afresh, whatever cookie it has.

use crate::auth::Denial;
use crate::body::{Decoded, Post};
use crate::connection::{Challenged, Connection, PATIENCE};
use crate::reply::{self, Rejection, Reply, Response};
use crate::table::{Caller, Live};
use crate::ticket::Ticket;
use crate::{Shared, forward};
use acsd_cwmp::{CpeMessage, CpeRequest, DeviceIdentity, Envelope, Header, Inform};
use acsd_model::{DeviceId, RefusedLogin};
use http::header::{ALLOW, AUTHORIZATION, LOCATION, SET_COOKIE, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::{Body, Incoming};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Marks a redirected Inform, so that two nodes that disagree on its owner do not send it back and forth.
const REDIRECTED: &str = "redirected";

/// One POST.
struct Visit<'a> {
    shared: &'a Shared,
    connection: &'a Connection,
    head: Parts,
    address: IpAddr,
    cookie: Option<Ticket>,
}

/// Where a post belongs, unless it turns out to be an Inform.
enum Home {
    Here(u64, Arc<Live>),
    Elsewhere(Ticket),
    /// Its sender had a session, which is over.
    Gone,
    Nowhere,
}

impl Shared {
    pub(crate) async fn respond(&self, connection: &Connection, request: Request<Incoming>) -> Response {
        connection.allow(PATIENCE);
        let (head, body) = request.into_parts();
        if head.method != Method::POST {
            return self.probe(head.uri.path());
        }
        let address = connection.caller_address(&head.headers, &self.settings.proxies);
        let cookie = Ticket::from_headers(&head.headers, &self.tickets);
        Visit { shared: self, connection, head, address, cookie }.receive(body).await
    }

    fn probe(&self, path: &str) -> Response {
        match path {
            "/healthz" => reply::text(StatusCode::OK, "ok"),
            "/readyz" if self.is_ready() => reply::text(StatusCode::OK, "ready"),
            "/readyz" => reply::text(StatusCode::SERVICE_UNAVAILABLE, "not ready"),
            _ => {
                let hint = "this is a TR-069 server: set this URL as a device's ACS URL";
                reply::with_header(reply::text(StatusCode::METHOD_NOT_ALLOWED, hint), ALLOW, "POST".into())
            }
        }
    }

    /// Lists the connection's latest 401, now that no login has followed it there.
    pub(crate) fn note_refusal(&self, connection: &Connection) {
        let Some(Challenged { address, at, denial, post }) = connection.challenged.lock().take() else { return };
        let device = match post.decode() {
            Ok(Some(Envelope { body: CpeMessage::Request(CpeRequest::Inform(inform)), .. })) => {
                Some(id_of(&inform.device).to_string())
            }
            _ => None,
        };
        // Some devices answer every challenge on a new connection, so a plain one is no cause for a warning.
        let is_wrong = !matches!(denial, Denial::NoLogin | Denial::StaleNonce);
        let (username, reason) = match denial {
            Denial::NoLogin | Denial::StaleNonce => (None, "was challenged and never came back"),
            Denial::Malformed => (None, "sent a malformed Authorization header"),
            Denial::UnknownUser(user) => (Some(user), "unknown user name"),
            Denial::WrongPassword(user) => (Some(user), "wrong password"),
        };
        let refused = RefusedLogin { address, device, username, reason: reason.into(), attempts: 1, last_at: at };
        if self.refusals.note(refused.clone(), |one| self.has_called_since(one)) && is_wrong {
            tracing::warn!(%address, device_id = refused.device, username = refused.username, reason, "login refused");
        }
    }
}

impl Visit<'_> {
    async fn receive(&self, body: Incoming) -> Response {
        let home = self.home();
        let may_be_inform = matches!(home, Home::Nowhere) || (matches!(home, Home::Gone) && !body.is_end_stream());
        if may_be_inform && let Some(obstacle) = self.shared.obstacle() {
            self.connection.note_unread_body();
            self.connection.challenged.lock().take();
            return reply::with_header(unavailable(obstacle), http::header::CONNECTION, "close".into());
        }
        let is_stranger = matches!(home, Home::Nowhere);
        if is_stranger && let Err(denial) = self.log_in() {
            return match Post::skim(&self.head.headers, body).await {
                Ok(post) => self.challenge(denial, post),
                Err(rejection) => self.refuse_unread(rejection),
            };
        }

        let mut share = self.shared.bodies.share();
        let post = Post::read(&self.head.headers, body, &mut share).await;
        if post.is_err() {
            self.connection.note_unread_body();
        }
        match (post.as_ref().map_err(Clone::clone).and_then(Post::decode), post) {
            (Ok(Some(Envelope { header, body: CpeMessage::Request(CpeRequest::Inform(inform)) })), Ok(post)) => {
                match if is_stranger { Ok(()) } else { self.log_in() } {
                    Ok(()) => self.open(header, inform).await,
                    Err(denial) => self.challenge(denial, post),
                }
            }
            (message, post) => self.carry_on(home, message, post).await.into(),
        }
    }

    /// The cookie outranks the connection.
    fn home(&self) -> Home {
        let Self { shared, connection, cookie, .. } = self;
        let by_connection = connection.session_without(*cookie);
        let here = match (by_connection, cookie) {
            (Some(number), _) => shared.table.get(number).filter(|live| live.needs_no_cookie()).zip(Some(number)),
            (None, Some(ticket)) if ticket.node == shared.node.id() => {
                let live = shared.table.get(ticket.session);
                live.inspect(|live| live.has_returned_cookie.store(true, Relaxed)).zip(Some(ticket.session))
            }
            (None, Some(ticket)) => {
                connection.allow(shared.settings.session_timeout + PATIENCE);
                return Home::Elsewhere(*ticket);
            }
            (None, None) => return Home::Nowhere,
        };
        let Some((live, number)) = here else { return Home::Gone };
        live.hear();
        connection.allow(live.timeout + PATIENCE);
        Home::Here(number, live)
    }

    fn log_in(&self) -> Result<(), Denial> {
        let authorization = self.head.headers.get(AUTHORIZATION).map(HeaderValue::as_bytes);
        self.shared.auth.check(authorization, self.shared.node.now())?;
        self.connection.challenged.lock().take();
        Ok(())
    }

    fn challenge(&self, denial: Denial, post: Post) -> Response {
        let Self { shared, connection, address, .. } = *self;
        let at = shared.node.now();
        let challenge = shared.auth.challenge(&denial, connection.is_tls, at);
        // A login that answers the last challenge says more than that challenge did.
        let has_login = denial != Denial::NoLogin;
        let is_wrong = matches!(denial, Denial::WrongPassword(_) | Denial::UnknownUser(_));
        if !has_login {
            shared.note_refusal(connection);
        }
        *connection.challenged.lock() = Some(Challenged { address, at, denial, post });
        if is_wrong {
            shared.note_refusal(connection);
        }
        reply::with_header(reply::empty(StatusCode::UNAUTHORIZED), WWW_AUTHENTICATE, challenge)
    }

    async fn open(&self, header: Header, inform: Inform) -> Response {
        let Self { shared, connection, address, cookie, .. } = *self;
        let id = id_of(&inform.device);
        if let Some(url) = self.owner_url(&id) {
            return reply::with_header(reply::empty(StatusCode::TEMPORARY_REDIRECT), LOCATION, url);
        }
        let (reply, opened) = shared.open(Caller { id: id.clone(), address }, header, inform).await;
        let Some(opened) = opened else { return reply.into() };
        connection.note_session(&self.head.headers, id, opened.number, cookie);
        connection.allow(opened.timeout + PATIENCE);
        let ticket = Ticket { node: shared.node.id(), session: opened.number };
        reply::with_header(reply.into(), SET_COOKIE, ticket.to_cookie(&shared.tickets))
    }

    /// Where to redirect a known device's Inform, if anywhere.
    fn owner_url(&self, id: &DeviceId) -> Option<String> {
        let shared = self.shared;
        if !shared.settings.redirect_to_owner || self.head.uri.query().is_some_and(|query| query.ends_with(REDIRECTED))
        {
            return None;
        }
        let partition = shared.view(|view| view.find(id.as_str()).map(|row| row.device.partition()))?;
        let partitions = shared.node.partitions().borrow().clone();
        let url = partitions.owner(partition).filter(|owner| owner.id != shared.node.id())?.cwmp_url.as_ref()?;
        Some(format!("{url}{}{REDIRECTED}", if url.contains('?') { '&' } else { '?' }))
    }

    async fn carry_on(&self, home: Home, message: Decoded, post: Result<Post, Rejection>) -> Reply {
        let answered = match home {
            Home::Here(number, live) => return self.shared.resume(number, &live, message).await,
            Home::Elsewhere(ticket) => Box::pin(forward::send(self.shared, ticket, post)).await,
            Home::Gone | Home::Nowhere => Ok(None),
        };
        match (answered, message) {
            (Ok(Some(reply)), _) => reply,
            // An empty post asks for work, and there is none without a session. Some devices send one more at the end.
            (_, Ok(None)) => Reply::Empty,
            (_, Err(rejection)) | (Err(rejection), _) => self.refuse(rejection),
            (Ok(None), Ok(Some(_))) => self.refuse(Rejection::bad("there is no open session; begin with an Inform")),
        }
    }

    fn refuse_unread(&self, rejection: Rejection) -> Response {
        self.connection.note_unread_body();
        self.refuse(rejection).into()
    }

    fn refuse(&self, rejection: Rejection) -> Reply {
        let (address, status, cause) = (self.address, rejection.status().as_u16(), &rejection.cause);
        tracing::warn!(%address, status, cause, "message refused");
        rejection.into()
    }
}

fn unavailable(obstacle: &str) -> Response {
    reply::text(StatusCode::SERVICE_UNAVAILABLE, obstacle)
}

fn id_of(device: &DeviceIdentity) -> DeviceId {
    DeviceId::new(&device.oui, &device.product_class, &device.serial_number)
}
