//! Finds a field of one version of a resource in another version, although a patch may have
//! inserted, removed or reordered list elements.

use std::slice;

use crate::yaml::{Node, NodePath, PathSegment, to_plain_string};

/// The keys that identify an element in the lists of Kubernetes, most specific first.
const ELEMENT_KEYS: [&str; 5] = ["mountPath", "devicePath", "name", "containerPort", "port"];

/// The keys that tell which element was edited in a list without an identifying key, such as
/// `tolerations`. Several elements can have the same value.
const DESCRIPTIVE_KEYS: [&str; 5] = ["key", "ip", "topologyKey", "host", "path"];

/// Returns the path in `to` of the field at `path` in `from`.
///
/// The error is the index of the first segment of `path` that has no counterpart.
pub(super) fn map_path(from: &Node, path: &[PathSegment], to: &Node) -> Result<NodePath, usize> {
    let mut mapped_path = NodePath::default();
    let mut from = from;
    let mut to = to;
    for (depth, segment) in path.iter().enumerate() {
        let mapped_segment = map_segment(from, segment, to).ok_or(depth)?;
        from = get_child(from, segment).ok_or(depth)?;
        to = get_child(to, &mapped_segment).ok_or(depth)?;
        mapped_path.push(mapped_segment);
    }
    Ok(mapped_path)
}

/// Returns the path in `to` of the node that corresponds to the one at `path` in `from`.
pub fn find_counterpart_path(from: &Node, path: &[PathSegment], to: &Node) -> Option<NodePath> {
    map_path(from, path, to).ok()
}

/// Returns the node in `to` that corresponds to the one at `path` in `from`.
pub fn find_counterpart<'a>(from: &Node, path: &[PathSegment], to: &'a Node) -> Option<&'a Node> {
    to.get_by_path(&map_path(from, path, to).ok()?)
}

/// Returns the segment of the child of `to` that corresponds to the child `segment` of `from`.
pub(super) fn map_segment(from: &Node, segment: &PathSegment, to: &Node) -> Option<PathSegment> {
    match segment {
        PathSegment::Key(key) => to.get(key).map(|_| segment.clone()),
        PathSegment::Index(index) => {
            map_index(from.items(), *index, to.items()).map(PathSegment::Index)
        }
    }
}

/// Returns the index of the element of `items` that has the same identifying key as `element`.
pub(super) fn find_element_by_key(element: &Node, items: &[Node]) -> Option<usize> {
    let key = find_element_key(element)?;
    items
        .iter()
        .position(|item| has_same_key(item, element, key))
}

/// Whether the list elements `left` and `right` have the same value for `key`. One port number can
/// occur once for each protocol.
pub fn has_same_key(left: &Node, right: &Node, key: &str) -> bool {
    if left.get(key) != right.get(key) {
        return false;
    }
    let protocols = left.get("protocol").zip(right.get("protocol"));
    key == "name" || protocols.is_none_or(|(left, right)| left == right)
}

/// Whether two values are equal. Scalars are compared as text, since kustomize converts some.
pub(super) fn is_same_value(left: &Node, right: &Node) -> bool {
    if left.is_collection() || right.is_collection() {
        return left.is_identical(right) || left == right;
    }
    left == right || to_plain_string(left) == to_plain_string(right)
}

/// Whether `actual` can be what the end of the build made of the value `replayed`. Updating a name
/// reference adds affixes and a hash to a string, and a variable can become any value.
pub(super) fn is_final_form(actual: &Node, replayed: &Node) -> bool {
    if let Some(text) = replayed.as_str() {
        return is_same_value(actual, replayed)
            || text.contains("$(")
            || (!text.is_empty() && actual.as_str().is_some_and(|actual| actual.contains(text)));
    }
    if !replayed.is_collection() || replayed.child_count() == 0 {
        return is_same_value(actual, replayed);
    }
    replayed.children().all(|(segment, child)| {
        get_child(actual, &segment).is_some_and(|actual| is_final_form(actual, child))
    })
}

/// Matches by identifying key, then by value, and then by position among the unmatched elements.
fn map_index(from: &[Node], index: usize, to: &[Node]) -> Option<usize> {
    let element = from.get(index)?;
    if to
        .get(index)
        .is_some_and(|item| is_same_element(element, item))
    {
        return Some(index);
    }
    let count_in = |items: &[Node], element: &Node| {
        let matches = items.iter().filter(|item| is_same_element(element, item));
        matches.count()
    };
    if count_in(to, element) > 0 {
        let occurrence = count_in(&from[..index], element);
        let mut indexes = (0..to.len()).filter(|to_index| is_same_element(element, &to[*to_index]));
        if let Some(matched_index) = indexes.nth(occurrence) {
            return Some(matched_index);
        }
    }
    if element.get("name").is_some() {
        return None;
    }

    // The element was edited, so its counterpart is one that `from` lacks.
    let is_unmatched = |candidate: &Node| count_in(from, candidate) < count_in(to, candidate);
    if let Some(key) = DESCRIPTIVE_KEYS
        .iter()
        .find(|key| element.get(key).is_some())
        && let Some(matched_index) = to
            .iter()
            .position(|item| item.get(key) == element.get(key) && is_unmatched(item))
    {
        return Some(matched_index);
    }
    // It follows the counterpart of the nearest preceding unedited element, at the same distance.
    let mut candidate_index = index;
    for anchor_index in (0..index).rev() {
        let anchor = &from[anchor_index];
        if count_in(from, anchor) == 1
            && let Some(position) = to.iter().position(|item| is_same_element(anchor, item))
        {
            candidate_index = position + index - anchor_index;
            break;
        }
    }
    if is_unmatched(to.get(candidate_index)?) {
        Some(candidate_index)
    } else {
        None
    }
}

fn is_same_element(left: &Node, right: &Node) -> bool {
    match find_element_key(left) {
        Some(key) => has_same_key(left, right, key),
        None => is_same_value(left, right),
    }
}

fn find_element_key(element: &Node) -> Option<&'static str> {
    ELEMENT_KEYS
        .into_iter()
        .find(|key| element.get(key).is_some())
}

fn get_child<'a>(node: &'a Node, segment: &PathSegment) -> Option<&'a Node> {
    node.get_by_path(slice::from_ref(segment))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn map_index_follows_moved_and_edited_elements() {
        let cases = [
            ("[{name: a}, {name: b, x: 1}]", 1, "[{name: b}]", Some(0)),
            ("[{name: a}, {name: b}]", 0, "[{name: b}]", None),
            ("[{name: a}]", 0, "[{name: b}]", None),
            ("[{port: 81}]", 0, "[{port: 80}]", Some(0)),
            ("[-v, --host, tbd]", 2, "[--host, tbd]", Some(1)),
            ("[-v, --host, db]", 2, "[--host, tbd]", Some(1)),
            ("[-v, --host, tbd]", 0, "[--host, tbd]", None),
            ("[-a, db, -b, tbd]", 1, "[-a, tbd, -b, tbd]", Some(1)),
            ("[x, y]", 1, "[x]", None),
            ("[{key: b}, {key: a, v: 2}]", 1, "[{key: a, v: 1}]", Some(0)),
            (
                "[{port: 1, protocol: UDP}]",
                0,
                "[{port: 1, protocol: TCP}, {port: 1, protocol: UDP}]",
                Some(1),
            ),
        ];
        for (from, index, to, expected) in cases {
            let from_list = parse_single_document(from).unwrap();
            let to_list = parse_single_document(to).unwrap();
            let actual = map_index(from_list.items(), index, to_list.items());
            assert_eq!(actual, expected, "{from}[{index}] in {to}");
        }
    }
}
