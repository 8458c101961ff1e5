//! Replays the builtins that set fields by their field specs: labels, annotations, `images` and
//! `replicas`.

use std::sync::{Arc, LazyLock};

use super::layer::Layer;
use super::state::BuildReplay;
use super::tracked::TrackedResource;
use crate::krm::{EditKind, FieldSpec, ImageEdit};
use crate::yaml::{Node, NodePath};

/// The kinds with a pod template at `spec.template`.
const TEMPLATE_KINDS: [&str; 6] = [
    "Deployment",
    "ReplicaSet",
    "DaemonSet",
    "StatefulSet",
    "Job",
    "ReplicationController",
];

const SCALABLE_KINDS: [&str; 4] = [
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "ReplicationController",
];

/// The default fields of `replicas`.
pub(super) static REPLICA_FIELDS: LazyLock<Vec<FieldSpec>> =
    LazyLock::new(|| create_fields(&SCALABLE_KINDS, &["spec/replicas"]));

/// The fields to which a transformer adds its labels or annotations.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum MetadataScope {
    Object,
    /// The object and its pod and job templates.
    Templates,
    /// The object, its templates and its label selector.
    Selectors,
}

/// Returns the default fields for `metadata_key`, which is `labels` or `annotations`.
pub(super) fn list_metadata_fields(metadata_key: &str, scope: MetadataScope) -> Vec<FieldSpec> {
    let path = format!("metadata/{metadata_key}");
    let mut fields = create_fields(&[""], &[&path]);
    if scope >= MetadataScope::Templates {
        let job_paths = [
            &format!("spec/jobTemplate/{path}"),
            &format!("spec/jobTemplate/spec/template/{path}"),
        ];
        fields.extend(create_fields(&["CronJob"], &job_paths.map(String::as_str)));
        fields.extend(create_fields(
            &TEMPLATE_KINDS,
            &[&format!("spec/template/{path}")],
        ));
    }
    if scope == MetadataScope::Selectors {
        let workloads = ["Deployment", "ReplicaSet", "DaemonSet", "StatefulSet"];
        fields.extend(create_fields(&workloads, &["spec/selector/matchLabels"]));
        fields.extend(create_fields(
            &["v1/Service", "ReplicationController"],
            &["spec/selector"],
        ));
        let budgets = ["PodDisruptionBudget"];
        fields.extend(FieldSpec::from_product(
            &budgets,
            &["spec/selector/matchLabels"],
        ));
        let policies = ["NetworkPolicy"];
        fields.extend(FieldSpec::from_product(
            &policies,
            &["spec/podSelector/matchLabels"],
        ));
    }
    fields
}

/// Adds `pairs` to the maps that `fields` name, and attributes them to `layer`.
pub(super) fn add_pairs(
    replay: &mut BuildReplay,
    pairs: &Node,
    fields: &[FieldSpec],
    layer: &Layer,
    stream: &mut [TrackedResource],
) {
    let pairs = pairs.clone().with_layer_id(layer.id);
    if pairs.child_count() == 0 {
        return;
    }
    let edit = EditKind::Fields {
        name: None,
        fields: fields.into(),
        value: pairs.clone(),
    };
    replay.log_edit(layer, edit);
    for resource in stream {
        for path in find_field_paths(fields, resource) {
            if let Some(map) = resource.resource.node.get_or_create(&path) {
                for (key, value) in pairs.entries() {
                    *map.entry(key) = value.clone();
                }
            }
        }
    }
}

/// Replays one `entry` of the form `{name, count}`.
pub(super) fn set_replicas(
    replay: &mut BuildReplay,
    entry: &Node,
    fields: &[FieldSpec],
    layer: &Layer,
    stream: &mut [TrackedResource],
) {
    let count = entry.get("count").cloned().unwrap_or(0_usize.into());
    let name = entry.get_str("name");
    let edit = EditKind::Fields {
        name: Some(name.into()),
        fields: fields.into(),
        value: count.clone(),
    };
    replay.log_edit(layer, edit);
    for resource in stream {
        if !resource.id().names().any(|candidate| candidate == name) {
            continue;
        }
        for path in find_field_paths(fields, resource) {
            if let Some(node) = resource.resource.node.get_or_create(&path) {
                *node = count.clone().with_layer_id(layer.id);
            }
        }
    }
}

/// Replays `edits`, which apply to the image of every container, and to `fields`.
pub(super) fn set_images(
    edits: &[Arc<ImageEdit>],
    fields: &[FieldSpec],
    layer: &Layer,
    stream: &mut [TrackedResource],
) {
    if edits.is_empty() {
        return;
    }
    for resource in stream {
        if resource.id().kind == "CustomResourceDefinition" {
            continue;
        }
        let mut paths = find_field_paths(fields, resource);
        resource
            .node()
            .walk(&mut NodePath::default(), &mut |path, _| {
                if ImageEdit::is_container_image(path) && !paths.contains(path) {
                    paths.push(path.clone());
                }
            });
        if !paths.is_empty() {
            resource.image_edits.extend_from_slice(edits);
        }
        for path in paths {
            for edit in edits {
                let object = &mut resource.resource.node;
                let image = object.get_by_path(&path).and_then(Node::as_str);
                if let Some(updated) = image.and_then(|image| edit.apply(image))
                    && let Some(node) = object.get_by_path_mut(&path)
                {
                    // The value keeps the span of the entry's name.
                    *node = edit.get_name_node();
                    node.set(updated);
                    node.layer_id = layer.id;
                }
            }
        }
    }
}

fn find_field_paths(fields: &[FieldSpec], resource: &TrackedResource) -> Vec<NodePath> {
    let find_paths = |field: &FieldSpec| field.find_paths(resource.id(), resource.node());
    fields.iter().flat_map(find_paths).collect()
}

fn create_fields(kinds: &[&str], paths: &[&str]) -> Vec<FieldSpec> {
    let mut fields = FieldSpec::from_product(kinds, paths);
    for field in &mut fields {
        field.create = true;
    }
    fields
}
