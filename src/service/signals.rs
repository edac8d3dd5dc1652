//! Shuts down on SIGTERM and SIGINT.

use anyhow::Context;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// What a shell reports for a process that SIGINT has ended.
const EXIT_INTERRUPTED: i32 = 130;

/// A token that the first SIGTERM or SIGINT cancels. The second ends the process.
pub fn shutdown_on_signal() -> anyhow::Result<CancellationToken> {
    let terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
    let interrupt = signal(SignalKind::interrupt()).context("cannot listen for signals")?;
    let shutdown = CancellationToken::new();
    tokio::spawn(handle_signals(terminate, interrupt, shutdown.clone()));
    Ok(shutdown)
}

async fn handle_signals(mut terminate: Signal, mut interrupt: Signal, shutdown: CancellationToken) {
    loop {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        if shutdown.is_cancelled() {
            std::process::exit(EXIT_INTERRUPTED);
        }
        shutdown.cancel();
    }
}
