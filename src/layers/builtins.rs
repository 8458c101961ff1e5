//! Replays kustomize's builtin generators and transformers.
//!
//! The replay computes each resource's name, the fields that a builtin changes, and the layer that
//! wrote each value. A builtin is either a field of a kustomization or a config with
//! `apiVersion: builtin`.

use std::slice;
use std::sync::Arc;

use super::builtin_fields::{
    MetadataScope, REPLICA_FIELDS, add_pairs, list_metadata_fields, set_images, set_replicas,
};
use super::builtin_generators::{Generator, replay_generator};
use super::builtin_patches::{PatchContext, replay_patch_entry, replay_strategic_merge_entries};
use super::builtin_replacements::replay_replacements;
use super::key_case::normalize_key_case;
use super::layer::Layer;
use super::state::BuildReplay;
use super::tracked::TrackedResource;
use crate::diagnostic::Diagnostic;
use crate::krm::{EditKind, FieldSpec, ImageEdit, is_flag_set, read_string};
use crate::yaml::Node;

/// The kinds to which `namePrefix` and `nameSuffix` do not apply.
const KINDS_WITHOUT_AFFIXES: [&str; 3] = ["CustomResourceDefinition", "APIService", "Namespace"];

/// The resources whose namespace a transformer sets.
#[derive(Clone, Copy, PartialEq)]
enum NamespaceMode {
    /// All namespaced resources. `Namespace` resources are renamed.
    Overwrite,
    /// The namespaced resources that have no namespace.
    UnsetOnly,
}

/// Replays the generator fields of `kustomization`.
pub(super) fn replay_generator_fields(
    replay: &mut BuildReplay,
    kustomization: &Node,
    layer: &Layer,
    stream: &mut Vec<TrackedResource>,
) {
    for (key, kind) in [
        ("configMapGenerator", "ConfigMap"),
        ("secretGenerator", "Secret"),
    ] {
        for entry in kustomization.get_items(key) {
            let generator = Generator {
                kind,
                config: entry,
                metadata: entry,
                shared_options: kustomization.get("generatorOptions"),
            };
            replay_generator(replay, &generator, layer, stream);
        }
    }
    let has_charts = !kustomization.get_items("helmCharts").is_empty()
        || !kustomization
            .get_items("helmChartInflationGenerator")
            .is_empty();
    if has_charts {
        replay.mark_layer_opaque(&layer.ancestry);
    }
}

/// Replays the transformer fields of `kustomization`, in the order that kustomize applies them.
pub(super) fn replay_transformer_fields(
    replay: &mut BuildReplay,
    kustomization: &Node,
    layer: &Layer,
    stream: &mut Vec<TrackedResource>,
) -> Result<(), Diagnostic> {
    let context = PatchContext {
        layer,
        declaring_layer_id: layer.id,
        is_in_kustomization: true,
    };
    let merge_entries = kustomization.get_items("patchesStrategicMerge");
    replay_strategic_merge_entries(replay, merge_entries, context, stream)?;
    for entry in kustomization.get_items("patches") {
        replay_patch_entry(replay, entry, context, stream)?;
    }

    let namespace = read_string(kustomization.get("namespace"));
    set_namespace(&namespace, NamespaceMode::Overwrite, stream);
    // The prefix and the suffix are separate renames, each with an entry in the name history.
    let prefix = read_string(kustomization.get("namePrefix"));
    add_name_affixes(&prefix, "", stream.iter_mut());
    let suffix = read_string(kustomization.get("nameSuffix"));
    add_name_affixes("", &suffix, stream.iter_mut());

    replay_metadata_fields(replay, kustomization, layer, stream);

    for entry in kustomization.get_items("patchesJson6902") {
        replay_patch_entry(replay, entry, context, stream)?;
    }
    let replica_fields = replay.kind_config.get_transformer_fields("replicas");
    let replica_fields = [&REPLICA_FIELDS, replica_fields].concat();
    for entry in kustomization.get_items("replicas") {
        set_replicas(replay, entry, &replica_fields, layer, stream);
    }
    let image_fields = replay.kind_config.get_transformer_fields("images").to_vec();
    for key in ["images", "imageTags"] {
        replay_images(
            replay,
            kustomization.get_items(key),
            &image_fields,
            layer,
            stream,
        );
    }
    replay_replacements(replay, kustomization, layer, stream)
}

fn replay_images(
    replay: &mut BuildReplay,
    entries: &[Node],
    fields: &[FieldSpec],
    layer: &Layer,
    stream: &mut [TrackedResource],
) {
    let edits: Vec<_> = entries.iter().map(ImageEdit::new).map(Arc::new).collect();
    set_images(&edits, fields, layer, stream);
    for edit in edits {
        replay.log_edit(layer, EditKind::Image(edit));
    }
}

/// Replays `labels`, `commonLabels` and `commonAnnotations`.
fn replay_metadata_fields(
    replay: &mut BuildReplay,
    kustomization: &Node,
    layer: &Layer,
    stream: &mut [TrackedResource],
) {
    let list_fields = |replay: &BuildReplay, metadata_key, scope, configuration_key| {
        let mut fields = list_metadata_fields(metadata_key, scope);
        fields.extend_from_slice(replay.kind_config.get_transformer_fields(configuration_key));
        fields
    };
    for entry in kustomization.get_items("labels") {
        let mut fields = if is_flag_set(entry.get("includeSelectors")) {
            list_fields(replay, "labels", MetadataScope::Selectors, "commonLabels")
        } else if is_flag_set(entry.get("includeTemplates")) {
            list_fields(replay, "labels", MetadataScope::Templates, "templateLabels")
        } else {
            list_fields(replay, "labels", MetadataScope::Object, "labels")
        };
        fields.extend(FieldSpec::from_nodes(entry.get_items("fields")));
        if let Some(pairs) = entry.get("pairs") {
            add_pairs(replay, pairs, &fields, layer, stream);
        }
    }
    for (key, metadata_key, scope) in [
        ("commonLabels", "labels", MetadataScope::Selectors),
        ("commonAnnotations", "annotations", MetadataScope::Templates),
    ] {
        if let Some(pairs) = kustomization.get(key) {
            let fields = list_fields(replay, metadata_key, scope, key);
            add_pairs(replay, pairs, &fields, layer, stream);
        }
    }
}

/// Replays a `config` with `apiVersion: builtin` that `layer` runs.
pub(super) fn replay_builtin_config(
    replay: &mut BuildReplay,
    config: &TrackedResource,
    layer: &Layer,
    stream: &mut Vec<TrackedResource>,
) -> Result<(), Diagnostic> {
    replay
        .documents
        .add(config.declaring_layer_id, config.node(), &config.text);
    let node = &normalize_key_case(config.node().clone());
    let fields = FieldSpec::from_nodes(node.get_items("fieldSpecs"));
    let null = Node::default();
    let get_field = |key| node.get(key).unwrap_or(&null);
    let metadata = get_field("metadata");
    let context = PatchContext {
        layer,
        declaring_layer_id: config.declaring_layer_id,
        is_in_kustomization: false,
    };

    match config.id().kind.as_str() {
        "PatchTransformer" | "PatchJson6902Transformer" => {
            replay_patch_entry(replay, node, context, stream)?;
        }
        "PatchStrategicMergeTransformer" => {
            replay_strategic_merge_entries(replay, node.get_items("paths"), context, stream)?;
            let inline_entries = node.get("patches").map_or_default(slice::from_ref);
            replay_strategic_merge_entries(replay, inline_entries, context, stream)?;
        }
        "PrefixTransformer" | "SuffixTransformer" | "PrefixSuffixTransformer" => {
            let targets = stream.iter_mut().filter(|resource| {
                let is_name = |field: &FieldSpec| field.ends_with(&["metadata", "name"]);
                fields
                    .iter()
                    .any(|field| is_name(field) && field.kinds.matches(resource.id()))
            });
            add_name_affixes(node.get_str("prefix"), node.get_str("suffix"), targets);
        }
        "NamespaceTransformer" => {
            let mode = if is_flag_set(node.get("unsetOnly")) {
                NamespaceMode::UnsetOnly
            } else {
                NamespaceMode::Overwrite
            };
            set_namespace(metadata.get_str("namespace"), mode, stream);
        }
        "LabelTransformer" => add_pairs(replay, get_field("labels"), &fields, layer, stream),
        "AnnotationsTransformer" => {
            add_pairs(replay, get_field("annotations"), &fields, layer, stream)
        }
        "ReplicaCountTransformer" => {
            set_replicas(replay, get_field("replica"), &fields, layer, stream)
        }
        "ImageTagTransformer" => {
            replay_images(
                replay,
                slice::from_ref(get_field("imageTag")),
                &fields,
                layer,
                stream,
            );
        }
        "ReplacementTransformer" => replay_replacements(replay, node, layer, stream)?,
        kind @ ("ConfigMapGenerator" | "SecretGenerator") => {
            let generator = Generator {
                kind: kind.trim_end_matches("Generator"),
                config: node,
                metadata,
                shared_options: None,
            };
            replay_generator(replay, &generator, layer, stream);
        }
        // The output of any other generator, such as a Helm chart, is unknown.
        kind if kind.ends_with("Generator") => replay.mark_layer_opaque(&layer.ancestry),
        _ => {}
    }
    Ok(())
}

fn set_namespace(namespace: &str, mode: NamespaceMode, stream: &mut [TrackedResource]) {
    if namespace.is_empty() {
        return;
    }
    let overwrites = mode == NamespaceMode::Overwrite;
    for resource in stream {
        let id = resource.id();
        if overwrites && id.is_kind("", "Namespace") {
            resource.rename(namespace.into(), id.namespace.clone());
        } else if !id.is_known_cluster_scoped() && (overwrites || id.namespace.is_empty()) {
            resource.rename(id.name.clone(), namespace.into());
        }
    }
}

fn add_name_affixes<'a>(
    prefix: &str,
    suffix: &str,
    resources: impl Iterator<Item = &'a mut TrackedResource>,
) {
    if prefix.is_empty() && suffix.is_empty() {
        return;
    }
    for resource in resources {
        let id = resource.id();
        if !KINDS_WITHOUT_AFFIXES.contains(&id.kind.as_str()) {
            let name = [prefix, &id.name, suffix].concat();
            resource.rename(name.into(), id.namespace.clone());
        }
    }
}
