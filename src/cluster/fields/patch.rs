//! Builds the JSON merge patch that writes located fields.

use super::locate::LocatedField;
use crate::cluster::api::get_resource_version;
use crate::yaml::{Map, Node, PathSegment};

/// Builds the patch that sets `fields` in `live`. It fails if the object has changed since.
///
/// A merge patch replaces a list whole, so the patch repeats the live content of the other
/// elements. The server assigns ownership only of what changes.
pub fn build_merge_patch(live: &Node, fields: &[&LocatedField]) -> Node {
    let mut patch = compute_merge_difference(live, &set_fields(live, fields.iter().copied()));
    let precondition = patch.entry("metadata").entry("resourceVersion");
    precondition.set(get_resource_version(live));
    patch
}

/// Returns `live` with the expected value in each of `fields`.
pub(super) fn set_fields<'a>(
    live: &Node,
    fields: impl IntoIterator<Item = &'a LocatedField>,
) -> Node {
    let mut updated = live.clone();
    for field in fields {
        let Some((last, parent_path)) = field.live_path.split_last() else {
            continue;
        };
        let live_value = live.get_by_path(&field.live_path);
        if live_value == Some(&field.expected) {
            continue;
        }
        let is_live = live_value.is_some();
        let Some(parent) = updated.get_by_path_mut(parent_path) else {
            continue;
        };
        let expected = field.expected.clone();
        match (last, parent.as_list_mut()) {
            (PathSegment::Index(index), Some(items)) if is_live => items[*index].set(expected),
            (PathSegment::Index(_), Some(items)) => items.push(expected),
            (PathSegment::Index(_), None) => parent.set(vec![expected]),
            (PathSegment::Key(key), _) => parent.entry(key).set(expected),
        }
    }
    updated
}

fn compute_merge_difference(old: &Node, new: &Node) -> Node {
    if old.as_map().is_none() || new.as_map().is_none() {
        return new.clone();
    }
    let mut patch = Map::default();
    for (key, new_child) in new.entries() {
        match old.get(key) {
            Some(old_child) if old_child == new_child => {}
            Some(old_child) => {
                patch.insert(key.clone(), compute_merge_difference(old_child, new_child))
            }
            None => patch.insert(key.clone(), new_child.clone()),
        }
    }
    for (key, _) in old.entries() {
        if new.get(key).is_none() {
            patch.insert(key.clone(), Node::default());
        }
    }
    patch.into()
}
