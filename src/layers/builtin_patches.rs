//! Replays `patches`, `patchesStrategicMerge`, `patchesJson6902` and the equivalent builtins.
//!
//! This file loads the patches, selects their targets and tracks renames. `patch` edits the nodes.

use std::slice;
use std::sync::Arc;

use super::documents::DocumentText;
use super::layer::{Layer, LayerId, get_writing_layer_id};
use super::patch::{ListMerge, apply_json_operation, apply_strategic_merge};
use super::references::is_inline_yaml;
use super::state::BuildReplay;
use super::tracked::TrackedResource;
use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceSpan};
use crate::krm::{
    EditKind, ResourceId, Selector, SelectorSpec, get_effective_namespace, is_flag_set,
};
use crate::yaml::{self, Node, NodePath};

/// The index of `<key>` in the node path `metadata.labels.<key>` or `metadata.annotations.<key>`.
const METADATA_KEY_DEPTH: usize = 2;

/// The layers to which the patches of one kustomization or builtin config are attributed.
///
/// An inline patch belongs to the layer that wrote its text. A patch file belongs to `layer`.
#[derive(Clone, Copy)]
pub(super) struct PatchContext<'a> {
    /// The layer that runs the patches. Patch files are relative to its directory.
    pub layer: &'a Layer,
    /// The layer that declared the kustomization or config.
    pub declaring_layer_id: LayerId,
    /// Whether the entries are part of a kustomization. A patch file then belongs to the layer that
    /// wrote its `path`, which in a Composition can be an override.
    pub is_in_kustomization: bool,
}

/// The content of one patch entry.
enum PatchSource {
    Local {
        documents: Vec<Node>,
        /// The layer to which the values in `documents` are attributed.
        layer_id: LayerId,
        text: DocumentText,
    },
    Remote,
    /// The entry has neither a patch nor a path.
    Empty,
}

/// The `options` of a patch entry.
#[derive(Clone, Copy)]
struct PatchOptions {
    allow_name_change: bool,
    allow_kind_change: bool,
}

/// The effect of a patch on its target.
#[derive(PartialEq)]
enum PatchOutcome {
    Patched,
    Deleted,
}

/// Replays one `entry` of the form `{path | patch | jsonOp, target?, options?}` on `stream`.
pub(super) fn replay_patch_entry(
    replay: &mut BuildReplay,
    entry: &Node,
    context: PatchContext,
    stream: &mut Vec<TrackedResource>,
) -> Result<(), Diagnostic> {
    match load_patch_source(replay, entry, context)? {
        PatchSource::Local {
            documents,
            layer_id,
            text,
        } => {
            for document in &documents {
                replay.documents.add(layer_id, document, &text);
            }
            for patch in documents.iter().flat_map(unwrap_list_kind) {
                log_patch(replay, context.layer, entry.get("target"), patch);
            }
            apply_patch_documents(replay, entry, &documents, layer_id, stream)?;
        }
        PatchSource::Remote => replay.mark_provenance_unknown(context.layer, stream),
        PatchSource::Empty => {}
    }
    Ok(())
}

/// Replays `entries` on `stream`. Each entry is a path or an inline strategic merge patch.
pub(super) fn replay_strategic_merge_entries(
    replay: &mut BuildReplay,
    entries: &[Node],
    context: PatchContext,
    stream: &mut Vec<TrackedResource>,
) -> Result<(), Diagnostic> {
    for entry in entries {
        let is_inline = entry.as_str().is_some_and(is_inline_yaml);
        let key = if is_inline { "patch" } else { "path" };
        let patch_entry = Node::from_iter([(key, entry.clone())]);
        replay_patch_entry(replay, &patch_entry, context, stream)?;
    }
    Ok(())
}

/// Logs that `layer` applies `patch` to the resources that the selector `target` matches, or else
/// to the one that `patch` names.
pub(super) fn log_patch(
    replay: &mut BuildReplay,
    layer: &Layer,
    target: Option<&Node>,
    patch: &Node,
) {
    if !replay.may_edit_unknown_resources() {
        return;
    }
    let selector = match target {
        Some(target) if !target.is_null() => parse_selector(target),
        _ => {
            let id = ResourceId::from_node(patch);
            Selector::new(SelectorSpec {
                kind: regex::escape(&id.kind),
                name: regex::escape(&id.name),
                ..SelectorSpec::default()
            })
        }
    };
    if let Ok(target) = selector.map(Arc::new) {
        let patch = patch.clone();
        replay.log_edit(layer, EditKind::Patch { target, patch });
    }
}

/// Parses a patch's `target`, or a replacement's `source`, `select` or `reject`. Null fields and
/// `apiVersion` are ignored.
pub(super) fn parse_selector(node: &Node) -> Result<Selector, Diagnostic> {
    let mut selector_node = node.clone();
    for (key, value) in node.entries() {
        if value.is_null() || matches!(key.as_str(), "apiVersion" | "fieldPath" | "options") {
            selector_node.remove(key);
        }
    }
    let spec: SelectorSpec = yaml::deserialize_node(&selector_node, &SourceSpan::default())?;
    Selector::new(spec)
}

fn load_patch_source(
    replay: &mut BuildReplay,
    entry: &Node,
    context: PatchContext,
) -> Result<PatchSource, Diagnostic> {
    if let Some(inline_patch) = entry.get("patch").or(entry.get("jsonOp"))
        && let Some(text) = inline_patch.as_str()
        && !text.is_empty()
    {
        let layer_id = get_writing_layer_id(inline_patch, context.declaring_layer_id);
        return Ok(PatchSource::Local {
            documents: parse_inline_patch(text)?,
            layer_id,
            text: DocumentText::Inline {
                string: inline_patch.clone(),
                layer_id,
            },
        });
    }

    let path = entry.get_str("path");
    if path.is_empty() {
        return Ok(PatchSource::Empty);
    }
    let Some(file) = replay.read_documents(&context.layer.directory, path)? else {
        return Ok(PatchSource::Remote);
    };
    let layer_id = match entry.get("path") {
        Some(path_node) if context.is_in_kustomization => {
            get_writing_layer_id(path_node, context.declaring_layer_id)
        }
        _ => context.layer.id,
    };
    Ok(PatchSource::Local {
        documents: file.roots,
        layer_id,
        text: DocumentText::File(file.text),
    })
}

/// Returns the non-empty documents of `text`.
fn parse_inline_patch(text: &str) -> Result<Vec<Node>, Diagnostic> {
    let parsed = yaml::parse(text).map_err(|error| {
        Diagnostic::error(format!("cannot parse an inline patch: {error}"))
            .with_kind(DiagnosticKind::Syntax)
    })?;
    let roots = parsed.documents.into_iter().map(|document| document.root);
    Ok(roots.filter(|root| !root.is_null()).collect())
}

/// Applies `documents`, the patches of `entry`, and attributes their values to `layer_id`.
fn apply_patch_documents(
    replay: &mut BuildReplay,
    entry: &Node,
    documents: &[Node],
    layer_id: LayerId,
    stream: &mut Vec<TrackedResource>,
) -> Result<(), Diagnostic> {
    let target = match entry.get("target") {
        Some(target) if !target.is_null() => Some(parse_selector(target)?),
        _ => None,
    };
    if let Some(target) = &target {
        record_selector_fields(target, stream);
    }
    let options = PatchOptions {
        allow_name_change: is_flag_set(entry.get_by_keys(&["options", "allowNameChange"])),
        allow_kind_change: is_flag_set(entry.get_by_keys(&["options", "allowKindChange"])),
    };

    for patch in documents.iter().flat_map(unwrap_list_kind) {
        let patch = patch.clone().with_layer_id(layer_id);
        let patch_id = ResourceId::from_node(&patch);
        stream.retain_mut(|resource| {
            let is_target = match &target {
                Some(target) => matches_target(target, resource),
                None => matches_patch_id(resource.id(), &patch_id),
            };
            if !is_target {
                return true;
            }
            let outcome = apply_patch(&patch, options, resource);
            if outcome == PatchOutcome::Deleted && !resource.snapshots.is_empty() {
                replay.log.deleted_resources.push(resource.clone());
            }
            outcome != PatchOutcome::Deleted
        });
    }
    Ok(())
}

/// Returns the `items` of a `List` kind, or else `document` itself.
fn unwrap_list_kind(document: &Node) -> &[Node] {
    match document.get("items") {
        Some(items) if document.get_str("kind").ends_with("List") => items.items(),
        _ => slice::from_ref(document),
    }
}

/// Records the labels and annotations that `target` tests, in each config that it could select.
///
/// If a replacement has written one of them, it is unknown whether the patch applies.
fn record_selector_fields(target: &Selector, stream: &mut [TrackedResource]) {
    if target.tested_fields().next().is_none() {
        return;
    }
    for config in stream {
        let is_candidate = TrackedResource::may_declare_paths(&config.resource)
            && target.matches_identity(config.id());
        if !is_candidate {
            continue;
        }
        config.selector_fields.extend(target.tested_fields());
        let tests_replaced_key = target.tested_fields().any(|field| {
            field
                .get_key(METADATA_KEY_DEPTH)
                .is_some_and(|key| is_key_replaced(config, key))
        });
        if tests_replaced_key {
            config.clear_provenance();
        }
    }
}

/// Whether a replacement may have written the label or annotation `key` of `config`.
fn is_key_replaced(config: &TrackedResource, key: &str) -> bool {
    // A field path can escape the dots in a key with backslashes.
    config
        .replaced_metadata_paths
        .iter()
        .any(|path| path.replace('\\', "").contains(key))
}

/// Whether a patch's `target` selects `resource`. As in kustomize, it matches the original and the
/// current name, but no intermediate name.
fn matches_target(target: &Selector, resource: &TrackedResource) -> bool {
    // Most resources fail this test, which avoids cloning their IDs.
    if !target.matches(resource.id(), resource.node()) {
        return false;
    }
    let mut id = resource.id().clone();
    if let Some(history) = &mut id.history {
        history.previous_ids.truncate(1);
    }
    target.matches(&id, resource.node())
}

/// Whether a patch without a `target` applies to `resource_id`: the resource has, or previously
/// had, the kind, name and namespace in `patch_id`. A cluster-scoped kind is in any namespace.
pub(super) fn matches_patch_id(resource_id: &ResourceId, patch_id: &ResourceId) -> bool {
    let is_patch_id = |kind: &str, name: &str, namespace: &str| {
        kind == patch_id.kind
            && name == patch_id.name
            && (get_effective_namespace(namespace) == get_effective_namespace(&patch_id.namespace)
                || patch_id.is_known_cluster_scoped())
    };
    let mut previous_ids = resource_id.previous_ids().iter();
    resource_id.api_version == patch_id.api_version
        && (is_patch_id(&resource_id.kind, &resource_id.name, &resource_id.namespace)
            || previous_ids.any(|id| is_patch_id(&id.kind, &id.name, &id.namespace)))
}

/// Applies `patch`, a list of JSON operations or a strategic merge patch, to `resource`.
fn apply_patch(
    patch: &Node,
    options: PatchOptions,
    resource: &mut TrackedResource,
) -> PatchOutcome {
    let node = resource.node().clone();
    if let Some(operations) = patch.as_list() {
        apply_json_patch(operations, node, resource);
        return PatchOutcome::Patched;
    }
    let list_merge = if resource.id().is_built_in() {
        ListMerge::ByKey
    } else {
        ListMerge::Replace
    };
    let Some(mut merged_node) = apply_strategic_merge(node, patch, list_merge) else {
        return PatchOutcome::Deleted;
    };
    // Unless an option allows a change, the identity in the patch only selects its target.
    let mut retained_fields: Vec<&[&str]> = vec![&["apiVersion"], &["metadata", "namespace"]];
    if !options.allow_kind_change {
        retained_fields.push(&["kind"]);
    }
    if !options.allow_name_change {
        retained_fields.push(&["metadata", "name"]);
    }
    for keys in retained_fields {
        let original = resource.node().get_by_keys(keys);
        if let Some(node) = merged_node.get_by_path_mut(&NodePath::from_keys(keys)) {
            *node = original.cloned().unwrap_or_default();
        }
    }
    resource.resource.node = merged_node;
    resource.update_id();
    PatchOutcome::Patched
}

/// Applies `operations` to `node`, and stores the result in `resource`. A JSON patch can always
/// change the identity.
fn apply_json_patch(operations: &[Node], mut node: Node, resource: &mut TrackedResource) {
    let mut has_failed_operation = false;
    for operation in operations {
        if apply_json_operation(&mut node, operation).is_none() {
            has_failed_operation = true;
        }
    }

    resource.resource.node = node;
    if has_failed_operation {
        // kustomize applied an operation that the replay could not, so the two trees differ.
        resource.clear_provenance();
    }
    resource.update_id();
}
