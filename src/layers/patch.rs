//! Strategic merge and JSON patches, as kustomize applies them.
//!
//! Every node keeps its layer ID, so the result shows which values came from the patch.

use crate::krm::has_same_key;
use crate::krm::json_pointer::{END_OF_LIST, parse_index, split_pointer};
use crate::yaml::{Map, Node, PathSegment};

/// The key of a strategic merge directive, as in `$patch: delete`.
const DIRECTIVE_KEY: &str = "$patch";

/// How an operation writes to a list index.
#[derive(Clone, Copy)]
enum ListWrite {
    Insert,
    Replace,
}

/// How a strategic merge patch treats lists.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ListMerge {
    /// Every list is replaced, as in a kind without an OpenAPI schema.
    Replace,
    /// The lists that have a merge key in Kubernetes are merged by it.
    ByKey,
}

/// Applies a strategic merge `patch` to `node`: maps are merged, and null deletes. Returns `None`
/// if the patch deletes `node`.
///
/// A collection that is merged keeps its layer ID, and one that is replaced gets that of `patch`.
pub(super) fn apply_strategic_merge(
    mut node: Node,
    patch: &Node,
    list_merge: ListMerge,
) -> Option<Node> {
    let directive = patch.get_str(DIRECTIVE_KEY);
    if patch.is_null() || directive == "delete" {
        return None;
    }
    if patch.as_map().is_none() {
        let mut replacement = patch.clone();
        if let Some(items) = replacement.as_list_mut() {
            items.retain(|item| item.get(DIRECTIVE_KEY).is_none());
        }
        return Some(replacement);
    }

    if node.as_map().is_none() || directive == "replace" {
        node = Map::default().into();
    }
    if directive == "replace" {
        node.layer_id = patch.layer_id;
    }
    for (key, child_patch) in patch.entries() {
        if key.as_str() == DIRECTIVE_KEY {
            continue;
        }
        let mut child = node.get(key).cloned().unwrap_or_default();
        if list_merge == ListMerge::ByKey
            && let Some(merge_key) = find_merge_key(key, child_patch)
            && let Some(items) = child.as_list_mut()
        {
            merge_elements(items, child_patch.items(), merge_key);
            *node.entry(key) = child;
        } else if let Some(merged_child) = apply_strategic_merge(child, child_patch, list_merge) {
            *node.entry(key) = merged_child;
        } else {
            node.remove(key);
        }
    }
    Some(node)
}

/// Returns the key by which `patch` is merged into the list `field_name` of a built-in kind.
fn find_merge_key(field_name: &str, patch: &Node) -> Option<&'static str> {
    let candidates: &[&str] = match field_name {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "env"
        | "volumes"
        | "imagePullSecrets"
        | "secrets"
        | "webhooks" => &["name"],
        "ports" => &["containerPort", "port"],
        "volumeMounts" => &["mountPath"],
        "volumeDevices" => &["devicePath"],
        "hostAliases" => &["ip"],
        "topologySpreadConstraints" => &["topologyKey"],
        "ownerReferences" => &["uid"],
        _ => &[],
    };
    // An element with only `$patch: replace` has no merge key, so its list is replaced.
    let elements = patch.as_list()?;
    let is_in_all_elements = |key: &&str| elements.iter().all(|element| element.get(key).is_some());
    candidates.iter().copied().find(is_in_all_elements)
}

/// As in kustomize, the elements that `patches` names come first, in its order.
fn merge_elements(items: &mut Vec<Node>, patches: &[Node], merge_key: &str) {
    let mut merged_items = Vec::new();
    for patch in patches {
        let index = items
            .iter()
            .position(|item| has_same_key(item, patch, merge_key));
        let item = index.map_or_default(|index| items.remove(index));
        merged_items.extend(apply_strategic_merge(item, patch, ListMerge::ByKey));
    }
    items.splice(..0, merged_items);
}

/// Applies one RFC 6902 `operation` to `root`. Returns `None` if it cannot be applied.
///
/// A moved or copied value keeps its layer ID. `test` always succeeds, because a failed test stops
/// the real build.
pub(super) fn apply_json_operation(root: &mut Node, operation: &Node) -> Option<()> {
    let path = operation.get_str("path");
    let from = operation.get_str("from");
    match operation.get_str("op") {
        "add" => write_value(
            root,
            path,
            operation.get("value")?.clone(),
            ListWrite::Insert,
        ),
        "replace" => write_value(
            root,
            path,
            operation.get("value")?.clone(),
            ListWrite::Replace,
        ),
        "remove" => {
            remove_value(root, path)?;
            Some(())
        }
        "move" => {
            let value = remove_value(root, from)?;
            write_value(root, path, value, ListWrite::Insert)
        }
        "copy" => {
            // The clone is copy-on-write, so this reads the value and leaves `root` unchanged.
            let value = remove_value(&mut root.clone(), from)?;
            write_value(root, path, value, ListWrite::Insert)
        }
        "test" => Some(()),
        _ => None,
    }
}

fn write_value(root: &mut Node, pointer: &str, value: Node, list_write: ListWrite) -> Option<()> {
    let (parent, token) = resolve_parent(root, pointer)?;
    let Some(items) = parent.as_list_mut() else {
        *parent.entry(&token) = value;
        return Some(());
    };
    if token == END_OF_LIST {
        items.push(value);
        return Some(());
    }
    match list_write {
        ListWrite::Insert => {
            let index = parse_index(&token, items.len() + 1)?;
            items.insert(index, value);
        }
        ListWrite::Replace => {
            let index = parse_index(&token, items.len())?;
            items[index] = value;
        }
    }
    Some(())
}

fn remove_value(root: &mut Node, pointer: &str) -> Option<Node> {
    let (parent, token) = resolve_parent(root, pointer)?;
    let Some(items) = parent.as_list_mut() else {
        return parent.remove(&token);
    };
    let index = parse_index(&token, items.len())?;
    Some(items.remove(index))
}

/// Returns the parent of the node at the JSON Pointer `pointer`, and the last token, unescaped.
fn resolve_parent<'a>(root: &'a mut Node, pointer: &str) -> Option<(&'a mut Node, String)> {
    let mut tokens = split_pointer(pointer)?;
    let last_token = tokens.pop()?;
    let mut parent = root;
    for token in tokens {
        let segment = match parent.as_list() {
            Some(items) => PathSegment::Index(parse_index(&token, items.len())?),
            None => PathSegment::Key(token.into()),
        };
        parent = parent.get_by_path_mut(&[segment])?;
    }
    Some((parent, last_token))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    fn parse_node(text: &str) -> Node {
        parse_single_document(text).unwrap()
    }

    #[test]
    fn strategic_merge_merges_maps_and_keyed_lists() {
        let cases = [
            (
                "{a: {b: 1, c: 2}}",
                "{a: {c: 3, d: 4}}",
                "{a: {b: 1, c: 3, d: 4}}",
            ),
            ("{a: [{name: x}]}", "{a: [{name: z}]}", "{a: [{name: z}]}"),
            ("{a: [1]}", "{a: [2, {$patch: replace}]}", "{a: [2]}"),
            ("{a: 1, b: 2}", "{a: null, c: null}", "{b: 2}"),
            ("{a: {b: 1}, c: 2}", "{a: {$patch: delete}}", "{c: 2}"),
            ("{a: {b: 1}}", "{a: {$patch: replace, c: 2}}", "{a: {c: 2}}"),
            ("{a: 1}", "{a: {b: 2}}", "{a: {b: 2}}"),
            (
                "{env: [{name: a}, {name: b, x: 1}]}",
                "{env: [{name: b, y: 2}]}",
                "{env: [{name: b, x: 1, y: 2}, {name: a}]}",
            ),
            (
                "{env: [{name: a}]}",
                "{env: [{name: a, $patch: delete}]}",
                "{env: []}",
            ),
            (
                "{env: [{name: a}]}",
                "{env: [{name: b}, {$patch: replace}]}",
                "{env: [{name: b}]}",
            ),
            ("{a: {b: 2}}", "{a: 1}", "{a: 1}"),
        ];
        for (original, patch, expected) in cases {
            let actual =
                apply_strategic_merge(parse_node(original), &parse_node(patch), ListMerge::ByKey);
            assert_eq!(actual, Some(parse_node(expected)), "{patch} on {original}");
        }
    }

    #[test]
    fn strategic_merge_deletes_root() {
        let patch = parse_node("{$patch: delete}");
        assert_eq!(
            apply_strategic_merge(parse_node("{a: 1}"), &patch, ListMerge::Replace),
            None
        );
    }

    #[test]
    fn strategic_merge_assigns_patch_layer_to_equal_value() {
        let original = parse_node("{a: x, b: x}").with_layer_id(1);
        let patch = parse_node("{b: x}").with_layer_id(2);
        let merged = apply_strategic_merge(original, &patch, ListMerge::Replace).unwrap();
        assert_eq!(merged.get("a").unwrap().layer_id, 1);
        assert_eq!(merged.get("b").unwrap().layer_id, 2);
    }

    #[test]
    fn json_operation_edits_lists_and_maps() {
        let cases = [
            ("{op: add, path: /b, value: 3}", "{a: [1, 2], b: 3}"),
            (
                "{op: add, path: /x~1y~01, value: 3}",
                "{a: [1, 2], x/y~1: 3}",
            ),
            ("{op: add, path: /a/0, value: 3}", "{a: [3, 1, 2]}"),
            ("{op: add, path: /a/2, value: 3}", "{a: [1, 2, 3]}"),
            ("{op: add, path: /a/-, value: 3}", "{a: [1, 2, 3]}"),
            ("{op: add, path: /a/-1, value: 3}", "{a: [1, 2, 3]}"),
            ("{op: replace, path: /a/0, value: 3}", "{a: [3, 2]}"),
            ("{op: replace, path: /a/-1, value: 3}", "{a: [1, 3]}"),
            ("{op: remove, path: /a/0}", "{a: [2]}"),
            ("{op: remove, path: /a}", "{}"),
            ("{op: move, from: /a/0, path: /b}", "{a: [2], b: 1}"),
            ("{op: copy, from: /a/0, path: /b}", "{a: [1, 2], b: 1}"),
            ("{op: test, path: /a/0, value: 9}", "{a: [1, 2]}"),
        ];
        for (operation, expected) in cases {
            let mut root = parse_node("{a: [1, 2]}");
            let result = apply_json_operation(&mut root, &parse_node(operation));
            assert_eq!(result, Some(()), "{operation}");
            assert_eq!(root, parse_node(expected), "{operation}");
        }
    }

    #[test]
    fn json_operation_rejects_invalid_operations() {
        let operations = [
            "{op: add, path: /b}",
            "{op: add, path: b, value: 3}",
            "{op: add, path: /b/c, value: 3}",
            "{op: add, path: /a/3, value: 3}",
            "{op: replace, path: /a/2, value: 3}",
            "{op: remove, path: /a/-3}",
            "{op: remove, path: /a/x}",
            "{op: move, from: /b, path: /c}",
            "{op: merge, path: /a}",
        ];
        for operation in operations {
            let mut root = parse_node("{a: [1, 2]}");
            let result = apply_json_operation(&mut root, &parse_node(operation));
            assert_eq!(result, None, "{operation}");
            assert_eq!(root, parse_node("{a: [1, 2]}"), "{operation}");
        }
    }

    #[test]
    fn json_operation_assigns_patch_layer_only_to_new_values() {
        let cases = [
            ("{op: add, path: /b, value: x}", 2),
            ("{op: copy, from: /a, path: /b}", 1),
            ("{op: move, from: /a, path: /b}", 1),
        ];
        for (operation, expected_layer_id) in cases {
            let mut root = parse_node("{a: x}").with_layer_id(1);
            apply_json_operation(&mut root, &parse_node(operation).with_layer_id(2)).unwrap();
            assert_eq!(
                root.get("b").unwrap().layer_id,
                expected_layer_id,
                "{operation}"
            );
        }
    }
}
