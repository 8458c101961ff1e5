//! Ends the watcher on SIGINT or SIGTERM.

use std::time::Duration;

use tokio::runtime::Handle;

use super::message::{Message, MessageSender};

/// How long a round may continue after a shutdown signal.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// Spawns a task that sends [`Message::Shutdown`] on SIGINT or SIGTERM.
pub(super) fn spawn_shutdown_handler(runtime: &Handle, sender: MessageSender) {
    let sigterm = listen_for_sigterm(runtime);
    runtime.spawn(async move {
        tokio::select! {
            Some(()) = sigterm => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        sender.send(Message::Shutdown);
        // The current round may be waiting for a server that does not respond. Exiting is safe,
        // because each write is atomic.
        tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
        std::process::exit(0)
    });
}

/// Installs a SIGTERM handler immediately, and returns a future that yields `Some` on the signal.
#[cfg(unix)]
fn listen_for_sigterm(runtime: &Handle) -> impl Future<Output = Option<()>> + use<> {
    use tokio::signal::unix::{SignalKind, signal};

    let _runtime_guard = runtime.enter();
    let listener = signal(SignalKind::terminate()).ok();
    async move { listener?.recv().await }
}

/// Returns a future that yields `None`, because this platform has no SIGTERM.
#[cfg(not(unix))]
fn listen_for_sigterm(_runtime: &Handle) -> impl Future<Output = Option<()>> + use<> {
    std::future::ready(None)
}
