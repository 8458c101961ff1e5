//! [`Message`]: what the background tasks tell the main loop.

use std::sync::mpsc;

use super::versions::{VersionUpdate, WatchScope};
use crate::diagnostic::Diagnostic;

/// A message from a background task to the main loop.
pub(super) enum Message {
    Update {
        scope: WatchScope,
        update: VersionUpdate,
    },
    /// The watch of `scope` failed, and will be retried.
    WatchFailed {
        scope: WatchScope,
        warning: Diagnostic,
    },
    /// The watch of this scope has started again after a failure.
    WatchRecovered(WatchScope),
    /// The server no longer serves this scope's API version, so its watch has ended.
    VersionRemoved(WatchScope),
    /// This process has acquired or lost the Lease.
    LeadershipChanged,
    /// The process cannot do its job, and must exit.
    Fatal(Diagnostic),
    /// The process received SIGINT or SIGTERM.
    Shutdown,
}

/// The sending side of the main loop's queue.
#[derive(Clone)]
pub(super) struct MessageSender(pub mpsc::Sender<Message>);

impl MessageSender {
    /// Sends `message`. It is dropped if the main loop has already ended.
    pub fn send(&self, message: Message) {
        self.0.send(message).ok();
    }
}
