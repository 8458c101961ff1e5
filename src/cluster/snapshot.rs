//! `snapshot`: the sources that the input reads from a cluster, reduced to the read fields.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::api::{Connection, FetchResult};
use super::input::ClusterInput;
use super::reduce::reduce_object;
use crate::config::FUNCTION_CONFIG_PHRASE;
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::engine::{EngineOutput, ExternalRead, ObjectRequest};
use crate::krm::{Resource, ResourceId, fields};
use crate::pipeline::Cluster;
use crate::yaml::Node;

/// The objects of an `observed` file.
pub struct Snapshot {
    /// Sorted by group, kind, name and namespace.
    pub objects: Vec<Resource>,
    /// The warnings of the evaluation.
    pub warnings: Diagnostics,
}

/// A [`Cluster`] that keeps the objects that it returns.
struct RecordingCluster<'a> {
    connection: &'a Connection,
    objects: RefCell<HashMap<ObjectRequest, Node>>,
}

/// One version of a live object, and all reads of it.
struct ReadObject<'a> {
    live: &'a Node,
    reads: Vec<&'a ExternalRead>,
}

/// Evaluates `input` against the cluster alone, and returns what it read there.
///
/// Fails unless the snapshot renders offline to the same objects.
pub fn take_snapshot(
    connection: &Connection,
    mut input: ClusterInput,
) -> Result<Snapshot, Diagnostics> {
    input.run_config.observed = None;
    let cluster = RecordingCluster {
        connection,
        objects: RefCell::default(),
    };
    let mut output = input.evaluate(&cluster);
    let mut diagnostics = std::mem::take(&mut output.diagnostics).into_result()?;

    let live_objects = cluster.objects.into_inner();
    let mut objects = Vec::new();
    for ReadObject { live, reads } in group_reads(&output, &live_objects) {
        let object = Resource::new(reduce_object(live, &reads));
        if contains_secret_data(&object) && !input.run_config.allows_secret_copy(&object.id) {
            diagnostics.push(build_secret_error(&object.id));
        }
        objects.push(object);
    }
    let warnings = diagnostics.into_result()?;

    input.run_config.observed = Some(objects.clone());
    check_same_output(&output, &input.run_config.evaluate(input.resources, None))?;
    Ok(Snapshot { objects, warnings })
}

/// Describes each object that differs between the `saved` snapshot and the `current` one.
pub fn list_stale_objects(saved: &[Resource], current: &[Resource]) -> Vec<String> {
    let index_objects = |objects: &[Resource]| {
        let entries = objects.iter().map(|Resource { id, node, .. }| {
            ((id.to_object_ref(), id.api_version.clone()), node.clone())
        });
        BTreeMap::from_iter(entries)
    };
    let saved = index_objects(saved);
    let current = index_objects(current);
    let mut descriptions = Vec::new();
    for key in BTreeSet::from_iter(saved.keys().chain(current.keys())) {
        let state = match (saved.get(key), current.get(key)) {
            (Some(old), Some(new)) if old == new => continue,
            (Some(_), Some(_)) => "has changed",
            (None, _) => "is missing from the file",
            (_, None) => "is no longer read from the cluster",
        };
        descriptions.push(format!("{} {state}", key.0));
    }
    descriptions
}

impl Cluster for RecordingCluster<'_> {
    fn fetch(&self, requests: &[ObjectRequest]) -> Vec<FetchResult> {
        let responses = self.connection.fetch(requests);
        for (request, response) in requests.iter().zip(&responses) {
            if let Ok(Some(object)) = response {
                self.objects
                    .borrow_mut()
                    .insert(request.clone(), object.clone());
            }
        }
        responses
    }
}

fn group_reads<'a>(
    output: &'a EngineOutput,
    live_objects: &'a HashMap<ObjectRequest, Node>,
) -> Vec<ReadObject<'a>> {
    let mut groups = BTreeMap::new();
    for read in &output.external_reads {
        if let Some(live) = live_objects.get(&read.request) {
            let id = ResourceId::from_node(live);
            let group = groups.entry((id.to_object_ref(), id.api_version));
            let reads = Vec::new();
            group.or_insert(ReadObject { live, reads }).reads.push(read);
        }
    }
    // A reference without a version reads the first version that a snapshot has.
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_cached_key(|((reference, _), ReadObject { reads, .. })| {
        let is_preferred = reads.iter().any(|read| read.request.version.is_empty());
        (reference.clone(), !is_preferred)
    });
    groups.into_iter().map(|(_, group)| group).collect()
}

fn contains_secret_data(object: &Resource) -> bool {
    let mut secret_fields = fields::SECRET_FIELDS.iter();
    object.id.is_secret() && secret_fields.any(|keys| object.node.get_by_keys(keys).is_some())
}

fn build_secret_error(secret: &ResourceId) -> Diagnostic {
    Diagnostic::error(format!("the snapshot would contain data of {secret}"))
        .with_kind(DiagnosticKind::PermissionDenied)
        .with_help(format!(
            "to allow it, set `allowSecretCopy: [{}/{}]` in {FUNCTION_CONFIG_PHRASE}",
            secret.namespace, secret.name
        ))
}

/// Fails if the `offline` output differs from the `live` one.
fn check_same_output(live: &EngineOutput, offline: &EngineOutput) -> Result<(), Diagnostic> {
    let mut pairs = live.resources.iter().zip(&offline.resources);
    let first_difference = pairs.find(|(left, right)| left.node != right.node);
    let cause = if let Some(error) = offline.diagnostics.errors().next() {
        error.message.clone()
    } else if let Some((resource, _)) = first_difference {
        format!("{} differs", resource.id)
    } else if live.resources.len() != offline.resources.len() {
        "the number of objects differs".into()
    } else {
        return Ok(());
    };
    Err(
        Diagnostic::error("the snapshot would not render as the cluster does")
            .with_note(cause)
            .with_help("read narrower fields, or save the sources with `kubectl get -o yaml`"),
    )
}
