//! Replays `replacements` and the `ReplacementTransformer`.
//!
//! A replacement copies a value from another resource. The replay copies its own version of that
//! value, which tells whether the target field changes. For a path, the writing layer is unknown.

use std::slice;

use super::builtin_patches::{log_patch, parse_selector};
use super::key_case::normalize_key_case;
use super::layer::Layer;
use super::replacement_paths::{
    DEFAULT_FIELD_PATH, convert_to_patch, read_source_value, write_target_value,
};
use super::state::BuildReplay;
use super::tracked::{TrackedResource, clear_layer_ids};
use crate::diagnostic::Diagnostic;
use crate::krm::Selector;
use crate::yaml::{Node, PathSegment};

/// Replays the `replacements` of `config`, a kustomization or a `ReplacementTransformer`.
pub(super) fn replay_replacements(
    replay: &mut BuildReplay,
    config: &Node,
    layer: &Layer,
    stream: &mut [TrackedResource],
) -> Result<(), Diagnostic> {
    for entry in config.get_items("replacements") {
        let documents = match entry.get_str("path") {
            "" => vec![entry.clone()],
            path => match replay.read_documents(&layer.directory, path)? {
                Some(file) => file.roots.into_iter().map(normalize_key_case).collect(),
                None => {
                    replay.mark_provenance_unknown(layer, stream);
                    continue;
                }
            },
        };
        // A document is one replacement or a list of replacements.
        let replacements = documents
            .iter()
            .flat_map(|document| document.as_list().unwrap_or(slice::from_ref(document)));
        for replacement in replacements {
            let value = find_source_value(replacement, stream);
            let value = value.map(|value| value.with_layer_id(layer.id));
            for target in replacement.get_items("targets") {
                replay_target(replay, target, value.as_ref(), stream)?;
                if replay.may_edit_unknown_resources() {
                    log_target(replay, layer, target, &value.clone().unwrap_or_default());
                }
            }
        }
    }
    Ok(())
}

/// Logs `target` as one patch for each of its `fieldPaths`, for the resources that the replay
/// lacks.
fn log_target(replay: &mut BuildReplay, layer: &Layer, target: &Node, value: &Node) {
    let Some(selector) = target.get("select") else {
        return;
    };
    for field_path in target
        .get_items("fieldPaths")
        .iter()
        .filter_map(Node::as_str)
    {
        log_patch(
            replay,
            layer,
            Some(selector),
            &convert_to_patch(field_path, value),
        );
    }
}

/// Returns the value that `replacement` copies, or `None` if the replay does not know it.
fn find_source_value(replacement: &Node, stream: &[TrackedResource]) -> Option<Node> {
    let Some(source) = replacement.get("source") else {
        return replacement.get("sourceValue").cloned();
    };
    let selector = parse_selector(source).ok()?;
    let resource = stream
        .iter()
        .find(|resource| selector.matches_identity(resource.id()))?;
    read_source_value(resource.node(), source)
}

/// Replays one `target` of the form `{select, reject?, fieldPaths, options?}`.
fn replay_target(
    replay: &mut BuildReplay,
    target: &Node,
    value: Option<&Node>,
    stream: &mut [TrackedResource],
) -> Result<(), Diagnostic> {
    let reject_selectors: Vec<Selector> = target
        .get_items("reject")
        .iter()
        .map(parse_selector)
        .collect::<Result<_, _>>()?;
    let Some(select_node) = target.get("select") else {
        return Ok(());
    };
    let selector = parse_selector(select_node)?;
    let mut field_paths: Vec<&str> = target
        .get_items("fieldPaths")
        .iter()
        .filter_map(Node::as_str)
        .collect();
    if field_paths.is_empty() {
        field_paths.push(DEFAULT_FIELD_PATH);
    }

    for resource in stream {
        let is_target = selector.matches(resource.id(), resource.node())
            && !reject_selectors
                .iter()
                .any(|reject_selector| reject_selector.matches(resource.id(), resource.node()));
        if is_target {
            if let Some(value) = value {
                for field_path in &field_paths {
                    write_target_value(&mut resource.resource.node, field_path, target, value);
                }
                resource.update_id();
            }
            record_replaced_fields(replay, resource, &field_paths);
        }
    }
    Ok(())
}

fn record_replaced_fields(
    replay: &mut BuildReplay,
    resource: &mut TrackedResource,
    field_paths: &[&str],
) {
    let may_declare_paths = TrackedResource::may_declare_paths(&resource.resource);
    for &field_path in field_paths {
        if field_path.contains("metadata.") {
            resource.replaced_metadata_paths.push(field_path.into());
        }
        // With an unknown name, the resource cannot be matched to the real build.
        if field_path.trim_start_matches('.') == "metadata.name" {
            replay.mark_layer_opaque(&resource.ancestry);
        }
        if may_declare_paths {
            clear_field_provenance(&mut resource.resource.node, field_path);
        }
    }
}

/// Marks the writing layer of `field_path` in `node` as unknown.
///
/// Only plain keys are followed. At any other segment, such as a list index, the whole subtree is
/// marked.
fn clear_field_provenance(node: &mut Node, field_path: &str) {
    let (key, remaining_path) = field_path
        .trim_start_matches('.')
        .split_once('.')
        .unwrap_or((field_path, ""));
    if let Some(child) = node.get_by_path_mut(&[PathSegment::Key(key.into())]) {
        clear_field_provenance(child, remaining_path);
        return;
    }
    // Adding a key to a map changes none of its existing values.
    let is_new_key =
        node.as_map().is_some() && !key.is_empty() && key.chars().all(char::is_alphanumeric);
    if !is_new_key {
        clear_layer_ids(node);
    }
}

#[cfg(test)]
mod tests {
    use super::super::layer::UNKNOWN_LAYER_ID;
    use super::*;
    use crate::yaml::{NodePath, parse_single_document};

    #[test]
    fn clear_field_provenance_marks_smallest_known_subtree() {
        let cases: [(&str, &[&str]); 5] = [
            ("spec.file", &["a"]),
            (".spec.file", &["a"]),
            ("spec.files.0", &["b", "c"]),
            ("spec.[file]", &["a", "b", "c"]),
            ("spec.missing", &[]),
        ];
        for (field_path, expected) in cases {
            let text = "{spec: {file: a, files: [b, c]}, other: d}";
            let mut root = parse_single_document(text).unwrap();
            clear_field_provenance(&mut root, field_path);

            let mut cleared_values = Vec::new();
            root.walk(&mut NodePath::default(), &mut |_, node| {
                if let Some(value) = node.as_str()
                    && node.layer_id == UNKNOWN_LAYER_ID
                {
                    cleared_values.push(value);
                }
            });
            assert_eq!(cleared_values, expected, "{field_path}");
        }
    }
}
