//! Reads and narrows our entries in `metadata.managedFields`.
//!
//! An entry's `fieldsV1` is a tree with a key `f:KEY` for each field, and a key `k:JSON` for each
//! element of a list that merges by key.

use crate::cluster::api::{FIELD_MANAGER, get_resource_version};
use crate::yaml::{Map, Node, NodePath, PathSegment};

/// Returns the fields of `live` that our last server-side apply set.
pub(super) fn find_applied_fields(live: &Node) -> Option<&Node> {
    let mut entries = live.get("metadata")?.get_items("managedFields").iter();
    let entry = entries.find(|entry| {
        entry.get_str("manager") == FIELD_MANAGER && entry.get_str("operation") == "Apply"
    });
    entry?.get("fieldsV1")
}

/// Returns the merge key and the owned fields of each element in the `owned` fields of a list.
pub(super) fn list_owned_elements(owned: &Node) -> Vec<(Node, &Node)> {
    let entries = owned.entries();
    entries
        .filter_map(|(key, fields)| Some((parse_merge_key(key)?, fields)))
        .collect()
}

/// Whether `element` has no field that contradicts `merge_key`. It may omit a defaulted field.
pub(super) fn has_merge_key(element: &Node, merge_key: &Node) -> bool {
    let mut fields = merge_key.entries();
    fields.all(|(key, value)| element.get(key).is_none_or(|actual| actual == value))
}

/// Builds the merge patch that gives up all fields of the `created` object except `written_paths`.
///
/// The creator of an object owns all of its fields, so the real applier could not change them.
pub fn build_ownership_patch(created: &Node, written_paths: &[NodePath]) -> Node {
    let metadata = created.get("metadata");
    let mut entries =
        metadata.map_or_default(|metadata| metadata.get_items("managedFields").to_vec());
    let paths: Vec<&[PathSegment]> = written_paths.iter().map(|path| path.as_slice()).collect();
    for entry in &mut entries {
        if entry.get_str("manager") == FIELD_MANAGER {
            let fields = entry.entry("fieldsV1");
            *fields = retain_owned_paths(fields, created, &paths);
        }
    }
    let metadata = Node::from_iter([
        ("resourceVersion", get_resource_version(created).into()),
        ("managedFields", entries.into()),
    ]);
    Node::from_iter([("metadata", metadata)])
}

/// Returns the part of `owned`, the owned fields of `node`, that leads to one of `paths`.
fn retain_owned_paths(owned: &Node, node: &Node, paths: &[&[PathSegment]]) -> Node {
    if paths.iter().any(|path| path.is_empty()) {
        return owned.clone();
    }
    let mut retained = Map::default();
    for (key, owned_child) in owned.entries() {
        let merge_key = parse_merge_key(key);
        let Some((segment, child)) = node.children().find(|(segment, child)| match &merge_key {
            Some(merge_key) => has_merge_key(child, merge_key),
            None => segment.as_key() == key.strip_prefix("f:"),
        }) else {
            continue;
        };
        let suffixes: Vec<&[PathSegment]> = paths
            .iter()
            .filter_map(|path| path.strip_prefix(std::slice::from_ref(&segment)))
            .collect();
        if !suffixes.is_empty() {
            retained.insert(
                key.clone(),
                retain_owned_paths(owned_child, child, &suffixes),
            );
        }
    }
    retained.into()
}

fn parse_merge_key(key: &str) -> Option<Node> {
    serde_json::from_str(key.strip_prefix("k:")?).ok()
}
