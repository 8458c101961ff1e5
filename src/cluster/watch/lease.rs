//! [`Election`]: holds or waits for a Lease, so that only one of several replicas writes.

use std::time::{Duration, SystemTime};

use hyper::StatusCode;
use kube::runtime::events::Reporter;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::logging::DiagnosticLog;
use super::message::{Message, MessageSender};
use super::watcher::{MAX_FORBIDDEN_ATTEMPTS, build_error};
use crate::cluster::api::{Connection, FIELD_MANAGER, NamespacedName, find_status_code};

const DURATION_SECONDS: u64 = 15;
/// The Lease is renewed this long before it expires.
const GRACE_SECONDS: u64 = 10;
const ERROR_DELAY: Duration = Duration::from_secs(1);

/// The background task that takes part in the election.
pub(super) struct Election {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

struct Candidate {
    client: kube::Client,
    lease: NamespacedName,
    identity: String,
    /// Is 1 while this process holds the Lease.
    leader: Gauge,
    sender: MessageSender,
    /// `None` before the first attempt and after a failed one.
    manager: Option<LeaseManager>,
}

impl Election {
    /// Starts competing for `lease`. `leader` is 1 while this process holds it.
    pub fn start(
        connection: &Connection,
        lease: NamespacedName,
        leader: Gauge,
        sender: MessageSender,
    ) -> Self {
        let host_name = Reporter::from(FIELD_MANAGER).instance.unwrap_or_default();
        let start_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut candidate = Candidate {
            client: connection.client.kube_client.clone(),
            lease,
            identity: format!("{host_name}_{:x}", start_time.as_nanos()),
            leader,
            sender,
            manager: None,
        };
        let (stop, stopped) = oneshot::channel();
        let task = connection.runtime.spawn(async move {
            tokio::select! {
                () = candidate.compete() => {}
                _ = stopped => {}
            }
            if let Some(manager) = &candidate.manager {
                // If this fails, the Lease expires.
                manager.release().await.ok();
            }
        });
        Self { stop, task }
    }

    /// Releases the Lease, if this process holds it.
    pub async fn resign(self) {
        drop(self.stop);
        self.task.await.ok();
    }
}

impl Candidate {
    /// Returns only if access to the Lease is forbidden.
    async fn compete(&mut self) {
        let mut log = DiagnosticLog::default();
        let mut forbidden_count = 0;
        while forbidden_count < MAX_FORBIDDEN_ATTEMPTS {
            let error = match self.wait_for_change().await {
                Ok(is_leader) => {
                    self.set_leader(is_leader);
                    continue;
                }
                Err(error) => anyhow::Error::from(error),
            };
            // A manager would keep its old state while it cannot renew the Lease.
            self.manager = None;
            self.set_leader(false);
            forbidden_count = match find_status_code(&error) {
                Some(StatusCode::FORBIDDEN) => forbidden_count + 1,
                _ => 0,
            };
            let error = build_error(&format!("use the Lease {}", self.lease), error);
            if forbidden_count == MAX_FORBIDDEN_ATTEMPTS {
                self.sender.send(Message::Fatal(error));
            } else {
                log.log_new(&[error.into_warning()]);
                tokio::time::sleep(ERROR_DELAY).await;
            }
        }
    }

    /// Renews or polls the Lease until this process acquires or loses it, and returns which.
    async fn wait_for_change(&mut self) -> Result<bool, LeaseManagerError> {
        let manager = match &mut self.manager {
            Some(manager) => manager,
            vacant @ None => {
                let builder = LeaseManagerBuilder::new(self.client.clone(), &*self.lease.name)
                    .with_namespace(&*self.lease.namespace)
                    .with_identity(&self.identity)
                    .with_field_manager(&self.identity)
                    .with_duration(DURATION_SECONDS)
                    .with_grace(GRACE_SECONDS);
                vacant.insert(builder.build().await?)
            }
        };
        manager.changed().await
    }

    fn set_leader(&self, is_leader: bool) {
        if self.leader.set(is_leader.into()) == i64::from(is_leader) {
            return;
        }
        let verb = if is_leader { "acquired" } else { "lost" };
        tracing::info!(lease = %self.lease, identity = self.identity, "{verb} the Lease");
        self.sender.send(Message::LeadershipChanged);
    }
}
