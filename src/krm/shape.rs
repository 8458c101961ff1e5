//! Detects edits that change the shape of a node: scalar, list or map.
//!
//! A host matches each output object to its input by an ID annotation, in order to copy comments.
//! That fails if a node has changed its shape. Without the ID, the host takes the object as it is.

use super::annotations;
use crate::yaml::Node;

/// Returns whether `original`, or a node below it, has another shape in `updated`.
///
/// Added and removed nodes do not count.
pub(super) fn is_reshaped(original: &Node, updated: &Node) -> bool {
    if original.is_identical(updated) {
        return false;
    }
    if !has_same_shape(original, updated) {
        return true;
    }
    original.children().any(|(segment, original_child)| {
        updated
            .get_by_path(&[segment])
            .is_some_and(|updated_child| is_reshaped(original_child, updated_child))
    })
}

/// Removes the annotations with which a host matches `object` to its input.
pub(super) fn remove_host_ids(object: &mut Node) {
    annotations::remove(object, |key| {
        key == annotations::ID || key == annotations::LEGACY_ID
    });
}

/// Whether both nodes are scalars, both are lists, or both are maps.
pub(super) fn has_same_shape(left: &Node, right: &Node) -> bool {
    left.is_collection() == right.is_collection()
        && left.as_map().is_some() == right.as_map().is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn is_reshaped_compares_nodes_at_same_path() {
        let original = parse_single_document("{a: 1, b: [{c: x}]}").unwrap();
        let cases = [
            ("{a: text, b: [{c: null}]}", false),
            ("{b: [], d: {}}", false),
            ("{a: [1]}", true),
            ("{b: {}}", true),
            ("{b: [{c: {}}]}", true),
        ];
        for (text, expected) in cases {
            let updated = parse_single_document(text).unwrap();
            assert_eq!(is_reshaped(&original, &updated), expected, "{text}");
        }
    }
}
