//! [`EventPublisher`]: records each write as a Kubernetes Event, without delaying other writes.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};
use tokio::sync::mpsc;

use super::logging::DiagnosticLog;
use super::watcher::build_error;
use crate::cluster::api::{Connection, FIELD_MANAGER};
use crate::cluster::report::{Outcome, TargetReport};

/// Further Events are dropped while this many wait to be sent.
const QUEUE_CAPACITY: usize = 10_000;
/// The server's limit for the `note` of an Event.
const MAX_NOTE_BYTES: usize = 1024;

/// The queue of a background task that sends Events.
pub(super) struct EventPublisher {
    queue: mpsc::Sender<QueuedEvent>,
}

struct QueuedEvent {
    event: Event,
    regarding: ObjectReference,
}

impl EventPublisher {
    /// Starts the background task.
    pub fn start(connection: &Connection) -> Self {
        let recorder = Recorder::new(connection.client.kube_client.clone(), FIELD_MANAGER.into());
        let (queue, mut receiver) = mpsc::channel(QUEUE_CAPACITY);
        connection.runtime.spawn(async move {
            let mut log = DiagnosticLog::default();
            while let Some(QueuedEvent { event, regarding }) = receiver.recv().await {
                if let Err(error) = recorder.publish(&event, &regarding).await {
                    log.log_new(&[build_error("record an Event", error.into()).into_warning()]);
                }
            }
        });
        Self { queue }
    }

    /// Queues the Event for the write that `report` describes.
    pub fn publish(&self, report: &TargetReport) {
        let mut note = report.describe_write();
        note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
        let reason = match report.outcome {
            Outcome::Created => "Created",
            _ => "Corrected",
        };
        let event = Event {
            type_: EventType::Normal,
            reason: reason.into(),
            note: Some(note),
            action: "Remediate".into(),
            secondary: None,
        };
        let collection = &report.key.collection;
        let metadata = report.live.as_ref().and_then(|live| live.get("metadata"));
        let regarding = ObjectReference {
            api_version: Some(collection.to_api_resource().api_version),
            kind: Some(collection.kind.to_string()),
            namespace: collection.namespace.as_deref().map(String::from),
            name: Some(report.key.name.to_string()),
            uid: metadata.map(|metadata| metadata.get_str("uid").into()),
            ..ObjectReference::default()
        };
        // The log still has the write.
        self.queue.try_send(QueuedEvent { event, regarding }).ok();
    }
}
