//! The demo's cluster: child processes that end with this one, and come back a while after they are killed.

use super::tour;
use crate::banner::{Directions, say};
use crate::keys;
use crate::settings::{Settings, Sources};
use anyhow::{Context, Result, bail};
use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

const FORMING: Duration = Duration::from_secs(60);
const DOWNTIME: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);

struct Member {
    name: String,
    api: SocketAddr,
    flags: Vec<OsString>,
    log: PathBuf,
    process: Child,
}

pub(super) async fn run(settings: &Settings, sources: &Sources, nodes: u16, stop: &CancellationToken) -> Result<()> {
    let keyring = keys::read_or_make_keyring(settings)?;
    keys::write_admin_token(settings.data_dir(), &keyring)?;
    let logins = match keys::read_logins(settings)? {
        None => keys::make_logins(settings, &rand::random())?,
        found => found,
    };
    let firsts = [settings.cwmp_listeners()[0].address, settings.api.api_listen, settings.peer_listen()];
    let [cwmp, api, peers] = free_addresses(firsts, nodes).await?;

    let mut sources = sources.clone();
    sources.set("cluster-key-file", keys::key_file(settings));
    sources.set("join", peers.iter().map(ToString::to_string).collect::<Vec<_>>().join(","));
    sources.set("bootstrap-expect", nodes.to_string());
    if let Some(logins) = &logins {
        sources.set("cwmp-credentials-file", &logins.file);
    }
    let mut members = Vec::new();
    for index in 0..usize::from(nodes) {
        let name = format!("node-{}", index + 1);
        sources.set("name", &name);
        sources.set("data-dir", settings.data_dir().join(&name));
        sources.set("cwmp-listen", cwmp[index].to_string());
        sources.set("cwmp-url", format!("http://{}/", cwmp[index]));
        sources.set("api-listen", api[index].to_string());
        sources.set("peer-listen", peers[index].to_string());
        let (flags, log) = (sources.flags(), settings.data_dir().join(format!("{name}.log")));
        members.push(Member { process: spawn(&flags, &log)?, name, api: api[index], flags, log });
    }
    let directions = Directions {
        cwmp_urls: cwmp.iter().map(|address| format!("http://{address}/")).collect(),
        logins,
        api_urls: api.iter().map(|address| format!("http://{address}")).collect(),
        authority: None,
        data_dir: settings.data_dir().into(),
    };

    let outcome = stop.run_until_cancelled(Box::pin(show(settings, &directions, &mut members))).await;
    for member in &mut members {
        drop(member.process.stdin.take());
    }
    for member in &mut members {
        member.process.wait().await?;
    }
    outcome.transpose().map(drop)
}

async fn show(settings: &Settings, directions: &Directions, members: &mut [Member]) -> Result<Infallible> {
    say(format!("\nForming a cluster of {} nodes...", members.len()));
    let late = || format!("the cluster did not form; see the logs in {}", settings.data_dir().display());
    timeout(FORMING, form(members)).await.with_context(late)??;
    let rows: String = members.iter().map(|member| format!("  {}\n", member.describe())).collect();
    let postscript = format!(
        "Then `kill -9` the node that `status` calls the leader, and try them again. It comes back after {DOWNTIME:?}.\n\n{rows}\n"
    );
    tokio::select! {
        failed = tour::run(settings, directions, &postscript) => failed,
        failed = revive(members) => failed,
    }
}

async fn form(members: &mut [Member]) -> Result<()> {
    loop {
        let mut all_ready = true;
        for member in &mut *members {
            if member.process.try_wait()?.is_some() {
                let log = std::fs::read_to_string(&member.log).unwrap_or_default();
                bail!("{} could not start: {}", member.name, log.lines().last().unwrap_or("it logged nothing"));
            }
            all_ready &= is_ready(member.api).await.unwrap_or(false);
        }
        if all_ready {
            return Ok(());
        }
        sleep(POLL).await;
    }
}

async fn is_ready(api: SocketAddr) -> std::io::Result<bool> {
    let (mut connection, mut status) = (TcpStream::connect(api).await?, [0; 12]);
    connection.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
    connection.read_exact(&mut status).await?;
    Ok(status.ends_with(b" 200"))
}

async fn revive(members: &mut [Member]) -> Result<Infallible> {
    let mut returns = vec![None; members.len()];
    loop {
        for (member, back_at) in members.iter_mut().zip(&mut returns) {
            if back_at.take_if(|at| *at <= Instant::now()).is_some() {
                member.process = spawn(&member.flags, &member.log)?;
                say(format!("Started again: {}", member.describe()));
            } else if let (None, Some(status)) = (*back_at, member.process.try_wait()?) {
                say(format!("{} has ended ({status}), and comes back in {DOWNTIME:?}.", member.name));
                *back_at = Some(Instant::now() + DOWNTIME);
            }
        }
        sleep(POLL).await;
    }
}

impl Member {
    fn describe(&self) -> String {
        format!("{}  pid {}  log {}", self.name, self.process.id().unwrap_or_default(), self.log.display())
    }
}

/// The child has a process group of its own, so that Ctrl-C reaches only us. It stops when its stdin closes.
fn spawn(flags: &[OsString], log: &Path) -> Result<Child> {
    let log = File::options()
        .create(true)
        .append(true)
        .open(log)
        .with_context(|| format!("cannot write {}", log.display()))?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(flags).arg("--stop-with-stdin").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log);
    command.process_group(0).spawn().context("cannot start a node")
}

/// For each address, `count` that are free now: the ports from its own on or, from port 0, any.
async fn free_addresses(firsts: [SocketAddr; 3], count: u16) -> Result<[Vec<SocketAddr>; 3]> {
    let (mut held, mut found) = (Vec::new(), <[Vec<SocketAddr>; 3]>::default());
    for ((service, first), found) in ["cwmp", "api", "peer"].into_iter().zip(firsts).zip(&mut found) {
        for offset in 0..count {
            let port = if first.port() == 0 { 0 } else { first.port().saturating_add(offset) };
            let (listener, address) = crate::net::listen(service, SocketAddr::new(first.ip(), port))?;
            held.push(listener);
            found.push(address);
        }
    }
    Ok(found)
}
