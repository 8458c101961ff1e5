//! Decides whether the `status` of a live object is final, by the rules of kstatus.
//!
//! kstatus is the library with which `kpt live apply` waits for a source. It checks the standard
//! conditions of every kind, and the status fields of built-in kinds that lack those conditions.

use super::annotations;
use super::identity::ResourceId;
use crate::yaml::{Node, Value};

/// Marks an object of a snapshot that was ready, and lacks the status fields that show it.
pub const ASSUME_READY: &str = "krm-splice.dev/assume-ready";

/// Returns why the status of `object` cannot be trusted yet, or `None` if it can.
pub fn find_not_ready_reason(object: &Node) -> Option<&'static str> {
    if annotations::get(object, ASSUME_READY).and_then(Node::as_str) == Some("true") {
        return None;
    }
    let deletion_time = object.get_by_keys(&["metadata", "deletionTimestamp"]);
    if deletion_time.is_some_and(|time| !time.is_null()) {
        return Some("it is being deleted");
    }
    let ready = find_condition(object, "Ready");
    let mut observers = [object.get("status"), ready].into_iter().flatten();
    if let Some(generation) = get_integer(object, &["metadata", "generation"])
        && observers.any(|observer| {
            get_integer(observer, &["observedGeneration"]).is_some_and(|seen| seen != generation)
        })
    {
        return Some("its `observedGeneration` differs from `metadata.generation`");
    }
    if is_condition_true(object, "Reconciling") {
        return Some("its `Reconciling` condition is `True`");
    }
    if is_condition_true(object, "Stalled") {
        return Some("its `Stalled` condition is `True`");
    }

    let id = ResourceId::from_node(object);
    let phase = object
        .get("status")
        .map_or_default(|status| status.get_str("phase"));
    let (is_ready, reason) = match (id.group(), id.kind.as_str()) {
        ("apps", "Deployment") => (is_deployment_ready(object), ROLLOUT_REASON),
        ("apps", "StatefulSet") => (is_stateful_set_ready(object), ROLLOUT_REASON),
        ("apps", "DaemonSet") => (is_daemon_set_ready(object), ROLLOUT_REASON),
        ("apps", "ReplicaSet") => (is_replica_set_ready(object), ROLLOUT_REASON),
        ("batch", "Job") => (is_job_ready(object), "it has failed or has not started"),
        ("", "PersistentVolumeClaim") => (phase == "Bound", "it is not bound"),
        ("", "Pod") => (
            matches!(phase, "Succeeded" | "Failed") || is_condition_true(object, "Ready"),
            "it has not finished, and its `Ready` condition is not `True`",
        ),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => (
            is_condition_true(object, "Established"),
            "its `Established` condition is not `True`",
        ),
        _ => (
            ready.is_none() || is_condition_true(object, "Ready"),
            "its `Ready` condition is not `True`",
        ),
    };
    if is_ready { None } else { Some(reason) }
}

const ROLLOUT_REASON: &str = "its rollout is not complete";

fn is_deployment_ready(deployment: &Node) -> bool {
    // The controller sets `Progressing` only if the Deployment has a progress deadline.
    let deadline = get_integer(deployment, &["spec", "progressDeadlineSeconds"]);
    let has_progressed = deadline.is_none_or(|seconds| seconds == i64::from(i32::MAX))
        || find_condition(deployment, "Progressing")
            .is_some_and(|condition| condition.get_str("reason") == "NewReplicaSetAvailable");
    let counters = ["updatedReplicas", "availableReplicas", "readyReplicas"];
    has_progressed
        && is_condition_true(deployment, "Available")
        && has_all_replicas(deployment, &counters)
}

fn is_stateful_set_ready(set: &Node) -> bool {
    let strategy = set.get_by_keys(&["spec", "updateStrategy"]);
    if strategy.is_some_and(|strategy| strategy.get_str("type") == "OnDelete") {
        return true;
    }
    let partition =
        strategy.and_then(|strategy| get_integer(strategy, &["rollingUpdate", "partition"]));
    let is_updated = match partition {
        Some(partition) => {
            let updated_count = get_counter(set, "updatedReplicas");
            updated_count.saturating_add(partition) >= get_desired_replicas(set)
        }
        None => {
            has_all_replicas(set, &["currentReplicas"])
                && set.get_by_keys(&["status", "currentRevision"])
                    == set.get_by_keys(&["status", "updateRevision"])
        }
    };
    is_updated && has_all_replicas(set, &["readyReplicas"])
}

fn is_daemon_set_ready(set: &Node) -> bool {
    let desired_count = get_integer(set, &["status", "desiredNumberScheduled"]);
    let counters = [
        "currentNumberScheduled",
        "updatedNumberScheduled",
        "numberAvailable",
        "numberReady",
    ];
    get_integer(set, &["status", "observedGeneration"]).is_some()
        && desired_count.is_some_and(|count| reaches_count(set, &counters, count))
}

fn is_replica_set_ready(set: &Node) -> bool {
    let counters = ["fullyLabeledReplicas", "availableReplicas", "readyReplicas"];
    !is_condition_true(set, "ReplicaFailure") && has_all_replicas(set, &counters)
}

/// As in kstatus, a running Job is ready.
fn is_job_ready(job: &Node) -> bool {
    let has_started = job.get_by_keys(&["status", "startTime"]).is_some();
    is_condition_true(job, "Complete") || (has_started && !is_condition_true(job, "Failed"))
}

/// Whether `workload` has exactly its desired replicas, and each of `counters` includes them all.
fn has_all_replicas(workload: &Node, counters: &[&str]) -> bool {
    let desired_count = get_desired_replicas(workload);
    get_counter(workload, "replicas") == desired_count
        && reaches_count(workload, counters, desired_count)
}

fn reaches_count(workload: &Node, counters: &[&str], count: i64) -> bool {
    counters
        .iter()
        .all(|counter| get_counter(workload, counter) >= count)
}

fn get_desired_replicas(workload: &Node) -> i64 {
    get_integer(workload, &["spec", "replicas"]).unwrap_or(1)
}

fn get_counter(workload: &Node, key: &str) -> i64 {
    get_integer(workload, &["status", key]).unwrap_or(0)
}

fn get_integer(root: &Node, keys: &[&str]) -> Option<i64> {
    match root.get_by_keys(keys)?.value {
        Value::Int(integer) => Some(integer),
        _ => None,
    }
}

fn find_condition<'a>(object: &'a Node, condition_type: &str) -> Option<&'a Node> {
    let mut conditions = object.get("status")?.get_items("conditions").iter();
    conditions.find(|condition| condition.get_str("type") == condition_type)
}

fn is_condition_true(object: &Node, condition_type: &str) -> bool {
    find_condition(object, condition_type)
        .is_some_and(|condition| condition.get_str("status") == "True")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn find_not_ready_reason_follows_kstatus() {
        let replicas = "replicas: 1, readyReplicas: 1, availableReplicas: 1";
        let available = "conditions: [{type: Available, status: 'True'}]";
        let updated = format!("{replicas}, updatedReplicas: 1, {available}");
        let outdated = format!("{replicas}, {available}");
        let revision = |name| {
            format!("{replicas}, currentReplicas: 1, currentRevision: a, updateRevision: {name}")
        };
        let condition =
            |name, status| format!("conditions: [{{type: {name}, status: '{status}'}}]");
        for (api_version, kind, status, expected_ready) in [
            ("a.example/v1", "Widget", String::new(), true),
            (
                "a.example/v1",
                "Widget",
                "observedGeneration: 2".into(),
                true,
            ),
            (
                "a.example/v1",
                "Widget",
                "observedGeneration: 1".into(),
                false,
            ),
            ("a.example/v1", "Widget", condition("Ready", "True"), true),
            (
                "a.example/v1",
                "Widget",
                condition("Ready", "Unknown"),
                false,
            ),
            (
                "a.example/v1",
                "Widget",
                condition("Stalled", "True"),
                false,
            ),
            (
                "a.example/v1",
                "Widget",
                condition("Reconciling", "True"),
                false,
            ),
            (
                "a.example/v1",
                "Widget",
                condition("Reconciling", "False"),
                true,
            ),
            ("apps/v1", "Deployment", updated, true),
            ("apps/v1", "Deployment", outdated, false),
            ("apps/v1", "StatefulSet", revision("a"), true),
            ("apps/v1", "StatefulSet", revision("b"), false),
            (
                "apps/v1",
                "DaemonSet",
                "desiredNumberScheduled: 0".into(),
                false,
            ),
            ("batch/v1", "Job", "startTime: now".into(), true),
            ("batch/v1", "Job", condition("Failed", "True"), false),
            (
                "v1",
                "PersistentVolumeClaim",
                "phase: Pending".into(),
                false,
            ),
            (
                "v1",
                "Pod",
                format!("phase: Succeeded, {}", condition("Ready", "False")),
                true,
            ),
            ("v1", "Pod", "phase: Running".into(), false),
        ] {
            let text = format!(
                "{{apiVersion: {api_version}, kind: {kind}, metadata: {{generation: 2}}, \
                 status: {{{status}}}}}"
            );
            let reason = find_not_ready_reason(&parse_single_document(&text).unwrap());
            assert_eq!(reason.is_none(), expected_ready, "{text}");
        }
    }
}
