//! The background task that watches the metadata of one [`WatchScope`].

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::time::Duration;

use futures::StreamExt;
use hyper::StatusCode;
use kube::api::Api;
use kube::runtime::watcher;

use super::message::{Message, MessageSender};
use super::versions::{ObjectMetadata, WatchScope, convert_event};
use crate::cluster::api::{find_status_code, format_root_cause};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::yaml::Text;

/// The delay before a failed watch is retried.
const ERROR_DELAY: Duration = Duration::from_secs(1);
/// A retry that has not failed after this time counts as successful. The watcher has no event for
/// that, and each failure to connect takes less time.
const RECOVERY_DELAY: Duration = Duration::from_secs(30);
/// New roles, and the roles of a server that has just started, take a moment to become effective.
pub(super) const MAX_FORBIDDEN_ATTEMPTS: usize = 4;

/// The state of one watch between two events.
struct Watch {
    scope: WatchScope,
    sender: MessageSender,
    /// The versions of a listing that has not ended yet.
    listed_versions: HashMap<Text, Text>,
    is_failing: bool,
    forbidden_count: usize,
}

/// Watches `scope`, and reports to `sender` until the task is aborted or cannot continue.
pub(super) async fn watch_scope(client: kube::Client, scope: WatchScope, sender: MessageSender) {
    let resource = scope.collection.to_api_resource();
    let api: Api<ObjectMetadata> = match &scope.collection.namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    let mut config = watcher::Config::default();
    if let Some(name) = &scope.name {
        config = config.fields(&format!("metadata.name={name}"));
    }
    let mut events = watcher(api, config).boxed();
    let mut watch = Watch {
        scope,
        sender,
        listed_versions: HashMap::new(),
        is_failing: false,
        forbidden_count: 0,
    };
    loop {
        match tokio::time::timeout(RECOVERY_DELAY, events.next()).await {
            Ok(Some(Ok(event))) => watch.handle_event(event),
            Ok(Some(Err(error))) => {
                if watch.handle_error(error.into()).await.is_break() {
                    return;
                }
            }
            Ok(None) => return,
            Err(_elapsed) => {
                watch.forbidden_count = 0;
                watch.report_recovery();
            }
        }
    }
}

impl Watch {
    fn handle_event(&mut self, event: watcher::Event<ObjectMetadata>) {
        // A listing can succeed although the watch that follows it is forbidden.
        if matches!(event, watcher::Event::Apply(_) | watcher::Event::Delete(_)) {
            self.forbidden_count = 0;
        }
        // `Init` precedes the request.
        if !matches!(event, watcher::Event::Init) {
            self.report_recovery();
        }
        if let Some(update) = convert_event(event, &mut self.listed_versions) {
            let scope = self.scope.clone();
            self.sender.send(Message::Update { scope, update });
        }
    }

    fn report_recovery(&mut self) {
        if self.is_failing {
            self.is_failing = false;
            self.sender
                .send(Message::WatchRecovered(self.scope.clone()));
        }
    }

    /// Reports `error`, and waits until the retry is due. `Break` ends the watch.
    async fn handle_error(&mut self, error: anyhow::Error) -> ControlFlow<()> {
        match find_status_code(&error) {
            // The watch has expired, and the watcher lists the objects again.
            Some(StatusCode::GONE) => return ControlFlow::Continue(()),
            Some(StatusCode::NOT_FOUND) => {
                tokio::time::sleep(ERROR_DELAY).await;
                self.sender
                    .send(Message::VersionRemoved(self.scope.clone()));
                return ControlFlow::Break(());
            }
            Some(StatusCode::FORBIDDEN) => self.forbidden_count += 1,
            _ => {}
        }
        let error = build_error(&format!("watch {}", self.scope.collection), error);
        if self.forbidden_count >= MAX_FORBIDDEN_ATTEMPTS {
            self.sender.send(Message::Fatal(error));
            return ControlFlow::Break(());
        }
        self.is_failing = true;
        self.sender.send(Message::WatchFailed {
            scope: self.scope.clone(),
            warning: error.into_warning(),
        });
        tokio::time::sleep(ERROR_DELAY).await;
        ControlFlow::Continue(())
    }
}

/// Builds the error for a background request. `action` is the verb phrase that follows "cannot".
pub(super) fn build_error(action: &str, cause: anyhow::Error) -> Diagnostic {
    let mut help = None;
    if find_status_code(&cause) == Some(StatusCode::FORBIDDEN) {
        help = Some("grant the roles that `krm-splice rbac` prints".into());
    }
    Diagnostic::error(format!("cannot {action}: {}", format_root_cause(cause)))
        .with_kind(DiagnosticKind::Io)
        .with_optional_help(help)
}
