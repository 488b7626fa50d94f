//! `acsd --demo`: a node, or a cluster of child processes, with simulated devices to manage. All is on loopback.

mod cluster;
mod tour;

use crate::cli::Cli;
use crate::running::Running;
use crate::settings::{CWMP_PORT, Settings, Sources};
use crate::{files, keys};
use acsd_store::DataDir;
use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

pub(crate) const DATA_DIR: &str = "acsd-demo";
/// Marks a directory as the demo's.
const MARK: &str = "demo";

pub(crate) async fn run(cli: &Cli, sources: &Sources, stop: &CancellationToken) -> Result<()> {
    let mut sources = sources.clone();
    if cli.settings.data_dir.is_none() {
        sources.set("data-dir", DATA_DIR);
    }
    if cli.settings.devices.cwmp_listen.is_empty() {
        sources.set("cwmp-listen", format!("127.0.0.1:{CWMP_PORT}"));
    }
    let settings = sources.settings()?;
    check_is_private(&settings)?;
    let dir = claim_directory(&settings)?;
    if let Some(nodes @ 2..) = cli.demo_nodes {
        return cluster::run(&settings, &sources, nodes, stop).await;
    }
    let (running, directions) = Box::pin(Running::start(&settings, dir)).await?;
    running
        .serve(&settings, directions, stop, async |directions| Box::pin(tour::run(&settings, directions, "")).await)
        .await
}

fn check_is_private(settings: &Settings) -> Result<()> {
    ensure!(settings.cluster.join.is_empty(), "the demo joins no cluster; leave out join, or --demo");
    let cwmp = settings.cwmp_listeners();
    let others = [settings.api.api_listen, settings.peer_listen()].into_iter().chain(settings.waking.stun_listen);
    for address in cwmp.iter().map(|listener| listener.address).chain(others) {
        ensure!(address.ip().is_loopback(), "the demo listens on loopback only, not on {address}; use 127.0.0.1");
    }
    let has_tls = settings.api.api_cert_file.is_some() || settings.api.api_tls == crate::settings::ApiTls::On;
    ensure!(
        !has_tls && cwmp.iter().all(|listener| listener.tls.is_none()),
        "the demo runs without TLS; leave out the TLS settings, or --demo"
    );
    Ok(())
}

/// A stray `ACSD_DATA_DIR` must not put simulated devices among real ones.
fn claim_directory(settings: &Settings) -> Result<DataDir> {
    let dir = DataDir::open(settings.data_dir())?;
    ensure!(
        dir.path().join(MARK).exists() || !keys::has_been_used(dir.path()),
        "{} holds a real node's data, to which the demo would add simulated devices; give it another --data-dir",
        dir.path().display()
    );
    files::write_private(dir.path(), MARK, "Made by `acsd --demo`. Remove this directory to start afresh.\n")?;
    Ok(dir)
}
