//! One node, from its start to its stop.

use crate::banner::{self, Directions};
use crate::keys::{self, DeviceLogins};
use crate::settings::{AuthScheme, Settings, WrongSetting};
use crate::{credentials, net, tls};
use acsd_cluster::{Config, Node};
use acsd_model::DeviceNumber;
use acsd_server::{Access, Scheme, Server};
use acsd_state::{Retention, State};
use acsd_store::DataDir;
use acsd_waker::Waker;
use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// How long the services may take to end once the sessions have.
const LAST_CALLS: Duration = Duration::from_secs(5);

/// A node whose listeners are served. Its cluster may not have formed yet.
pub(crate) struct Running {
    node: Node<State>,
    server: Server,
    services: JoinSet<Result<()>>,
    stop_services: CancellationToken,
    drain_time: Duration,
}

/// Runs a node until it is told to stop, or cannot go on.
pub(crate) async fn run(settings: &Settings, stop: &CancellationToken) -> Result<()> {
    let dir = DataDir::open(settings.data_dir())?;
    let Some(started) = stop.run_until_cancelled(Box::pin(Running::start(settings, dir))).await else { return Ok(()) };
    let (running, directions) = started?;
    // Once the cluster has formed, so that what it suggests works at once.
    let greet = async |directions: &Directions| {
        banner::say(format!("\nacsd {} is running as {}.", env!("CARGO_PKG_VERSION"), settings.name()));
        banner::say(directions.summary());
        banner::say(directions.first_steps());
        std::future::pending().await
    };
    running.serve(settings, directions, stop, greet).await
}

impl Running {
    /// What can be refused at once is checked before a key is made or a cluster founded, which cannot be undone.
    pub(crate) async fn start(settings: &Settings, dir: DataDir) -> Result<(Self, Directions)> {
        tracing::info!(version = env!("CARGO_PKG_VERSION"), name = settings.name(), data_dir = ?dir.path(), "starting");
        let logins = keys::read_logins(settings)?;
        let api_security = tls::for_api(settings)?;
        let (api_listener, api_address) = net::listen("api", settings.api.api_listen)?;
        let (mut cwmp, mut cwmp_urls, mut own_listeners) = (Vec::new(), Vec::new(), vec![api_address]);
        for wanted in settings.cwmp_listeners() {
            let tls = wanted.tls.as_ref().map(tls::load).transpose().context(WrongSetting("cwmp-listen"))?;
            let (listener, address) = net::listen("cwmp", wanted.address)?;
            cwmp_urls.push(url(address, tls.is_some()) + "/");
            own_listeners.push(address);
            cwmp.push((listener, tls));
        }
        let waking = waker_settings(settings, own_listeners)?;

        let key_may_be_in_use = keys::key_file(settings).exists();
        let keyring = keys::read_or_make_keyring(settings)?;
        let config = Config { key_may_be_in_use, ..settings.cluster_config(keyring.clone()) };
        let node = Node::<State>::start(dir, config).await?;
        net::log_listening("peer", node.peer_address());
        // Only now is the key known to fit the data.
        let equip = async {
            keys::write_admin_token(settings.data_dir(), &keyring)?;
            anyhow::Ok(Waker::new(node.clone(), waking).await?)
        };
        let waker = match equip.await {
            Ok(waker) => waker,
            Err(error) => {
                node.shutdown().await;
                return Err(error);
            }
        };
        if let Some(address) = waker.stun_address() {
            net::log_listening("stun", address);
        }
        let server = Server::new(node.clone(), server_settings(settings));
        route_calls(&node, server.clone(), waker.clone());

        let (mut services, stop_services) = (JoinSet::new(), CancellationToken::new());
        for (listener, tls) in cwmp {
            let (server, stop) = (server.clone(), stop_services.clone());
            services.spawn(async move {
                stop.run_until_cancelled(server.serve(listener, tls)).await;
                Ok(())
            });
        }
        let waking = waker.run(Arc::new(OpenSessions(server.clone())), stop_services.clone());
        services.spawn(async {
            waking.await;
            Ok(())
        });
        let retention = Retention { events: settings.storage.event_retention, tasks: settings.storage.task_retention };
        let conducting =
            acsd_conductor::run(node.clone(), acsd_conductor::Settings { retention }, stop_services.clone());
        services.spawn(async {
            conducting.await;
            Ok(())
        });
        let api_urls = vec![url(api_address, api_security.config.is_some())];
        let refusing = server.clone();
        let api = acsd_api::Api {
            node: node.clone(),
            tokens: keys::admin_tokens(&keyring),
            tls: api_security.config,
            refused_logins: Arc::new(move || refusing.refused_logins()),
        };
        let serving_api = Box::pin(acsd_api::serve(api, api_listener, stop_services.clone()));
        services.spawn(async { Ok(serving_api.await?) });

        let data_dir = settings.data_dir().into();
        let directions = Directions { cwmp_urls, logins, api_urls, authority: api_security.authority, data_dir };
        Ok((Self { node, server, services, stop_services, drain_time: settings.drain_time }, directions))
    }

    /// Serves until `stop` is cancelled or something fails, which may be `meanwhile`. Then stops in good order.
    pub(crate) async fn serve(
        mut self,
        settings: &Settings,
        mut directions: Directions,
        stop: &CancellationToken,
        meanwhile: impl AsyncFnOnce(&Directions) -> Result<Infallible>,
    ) -> Result<()> {
        let once_formed = async {
            self.node.formed().await;
            if directions.logins.is_none() {
                directions.logins = keys::make_logins(settings, &self.node.data_key())?;
            }
            self.server.admit(&access(directions.logins.as_ref()));
            tracing::info!("ready");
            meanwhile(&directions).await
        };
        let outcome = tokio::select! {
            () = stop.cancelled() => Ok(()),
            cause = self.node.failed() => Err(anyhow!(cause).context("the node cannot go on")),
            Err(error) = once_formed => Err(error),
            Some(ended) = self.services.join_next() => {
                ended.context("a service crashed").flatten().and(Err(anyhow!("a service ended by itself")))
            }
        };
        let grace = if outcome.is_ok() { self.drain_time } else { Duration::ZERO };
        tracing::info!(?grace, "stopping: open sessions may finish, unless a second signal comes");
        tokio::join!(self.server.drain(grace), self.node.hand_over());
        self.stop_services.cancel();
        let _ = timeout(LAST_CALLS, async { while self.services.join_next().await.is_some() {} }).await;
        self.node.shutdown().await;
        tracing::info!("stopped");
        outcome
    }
}

/// What the waker may know of the server.
struct OpenSessions(Server);

impl acsd_waker::Sessions for OpenSessions {
    fn open(&self) -> usize {
        self.0.open_sessions()
    }

    fn capacity(&self) -> usize {
        self.0.capacity()
    }

    fn last_heard(&self, device: DeviceNumber) -> Option<Duration> {
        self.0.last_heard(device)
    }
}

/// The first byte of a call from another node says whom it is for.
fn route_calls(node: &Node<State>, server: Server, waker: Waker) {
    node.serve_calls(move |request| {
        let (server, waker) = (server.clone(), waker.clone());
        Box::pin(async move {
            match request.first() {
                Some(&acsd_server::CALL_PREFIX) => server.answer_call(request.slice(1..)).await,
                Some(&acsd_waker::CALL_PREFIX) => waker.answer_call(request.slice(1..)).await,
                _ => Bytes::new(),
            }
        })
    });
}

fn access(logins: Option<&DeviceLogins>) -> Access {
    if logins.is_none() {
        tracing::warn!("access is open: any caller is let in as any device");
    }
    logins.map_or(Access::Open, |logins| Access::Logins(logins.logins.clone()))
}

fn server_settings(settings: &Settings) -> acsd_server::Settings {
    let devices = &settings.devices;
    acsd_server::Settings {
        scheme: match devices.auth_scheme {
            AuthScheme::Digest => Scheme::Digest,
            AuthScheme::Basic => Scheme::Basic,
            AuthScheme::Auto => Scheme::Auto,
        },
        session_timeout: devices.session_timeout,
        capacity: devices.session_capacity as usize,
        proxies: devices.proxies.clone(),
        redirect_to_owner: devices.redirect_to_owner,
    }
}

fn waker_settings(settings: &Settings, own_listeners: Vec<SocketAddr>) -> Result<acsd_waker::Settings> {
    let waking = &settings.waking;
    let logins = waking.connection_request_credentials_file.as_deref().map(credentials::read).transpose();
    let logins = logins.context(WrongSetting("connection-request-credentials-file"))?;
    let logins = logins.into_iter().flatten().map(|(username, password)| acsd_waker::Login { username, password });
    Ok(acsd_waker::Settings {
        logins: logins.collect(),
        allow_basic: waking.connection_request_basic,
        allowed_ranges: waking.connection_request_ranges.clone(),
        proxies: settings.devices.proxies.clone(),
        own_listeners,
        timeout: waking.connection_request_timeout,
        stun_listen: waking.stun_listen,
    })
}

fn url(listener: SocketAddr, is_secure: bool) -> String {
    format!("http{}://{}", if is_secure { "s" } else { "" }, net::dialable(listener))
}
