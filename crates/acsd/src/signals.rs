//! Being told to stop.

use anyhow::{Context, Result};
use std::io;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// A token that the first SIGTERM or SIGINT cancels. A second ends the process, which loses nothing acknowledged.
pub(crate) fn watch(stop_with_stdin: bool) -> Result<CancellationToken> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let on_signal = stop.clone();
    tokio::spawn(async move {
        let mut next = async || {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        next().await;
        on_signal.cancel();
        next().await;
        tracing::warn!("stopping at once, on a second signal");
        std::process::exit(1);
    });
    if stop_with_stdin {
        let on_end = stop.clone();
        std::thread::spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            on_end.cancel();
        });
    }
    Ok(stop)
}
