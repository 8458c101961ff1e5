//! Inserts the map keys and list elements that a path needs in order to match.
//!
//! A new subtree is built first and attached only if the rest of the path matches in it, so a
//! branch that cannot match leaves the tree unchanged.

use super::select::{find_matches, select_children};
use super::syntax::{Condition, Segment, Selector};
use crate::yaml::Node;

/// Inserts missing nodes under `node`, and returns whether `segments` now match anything there.
///
/// In filters, `$` refers to `root`. Nothing is inserted at or after a descendant segment.
pub(super) fn create_missing_nodes(segments: &[Segment], root: &Node, node: &mut Node) -> bool {
    let Some((segment, remaining_segments)) = segments.split_first() else {
        return true;
    };
    if segment.is_descendant {
        return !find_matches(segments, root, node).is_empty();
    }

    let mut selectors = Vec::from_iter(&segment.selectors);
    selectors.sort_by_key(|selector| CreationOrder::from_selector(selector));
    let mut has_match = false;
    for selector in selectors {
        let mut selected_children = Vec::new();
        select_children(selector, root, node, |path_segment, _| {
            selected_children.push(path_segment);
        });
        if selected_children.is_empty() {
            has_match |= insert_child(selector, remaining_segments, root, node);
        }
        for path_segment in selected_children {
            if let Some(child) = node.get_by_path_mut(&[path_segment]) {
                has_match |= create_missing_nodes(remaining_segments, root, child);
            }
        }
    }
    has_match
}

/// The order in which the selectors of a union are applied.
///
/// A node that one selector inserts can make another selector match. In this order that happens in
/// the same run, so a second run changes nothing.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum CreationOrder {
    Key,
    Filter,
    NonNegativeIndex(i64),
    Other,
}

impl CreationOrder {
    fn from_selector(selector: &Selector) -> Self {
        match selector {
            Selector::Child { index: None, .. } => Self::Key,
            Selector::Child {
                index: Some(index), ..
            }
            | Selector::Index(index) => match *index {
                0.. => Self::NonNegativeIndex(*index),
                _ => Self::Other,
            },
            Selector::Filter(_) => Self::Filter,
            Selector::Wildcard | Selector::Slice(_) => Self::Other,
        }
    }
}

/// Inserts a child of `parent` that `selector` selects and in which `remaining_segments` match.
/// Returns `false`, and changes nothing, if no such child can be built.
fn insert_child(
    selector: &Selector,
    remaining_segments: &[Segment],
    root: &Node,
    parent: &mut Node,
) -> bool {
    let can_append = parent.is_null() || parent.as_list().is_some();
    let next_index = parent.items().len() as i64;
    let mut child = Node::default();
    match selector {
        Selector::Child {
            name,
            index,
            is_quoted,
        } if parent.as_map().is_some() || (parent.is_null() && (*is_quoted || index.is_none())) => {
            if !create_missing_nodes(remaining_segments, root, &mut child) {
                return false;
            }
            parent.entry(name).set(child);
            true
        }
        Selector::Child {
            index: Some(index), ..
        }
        | Selector::Index(index)
            if can_append && *index == next_index =>
        {
            create_missing_nodes(remaining_segments, root, &mut child)
                && append_element(parent, child)
        }
        Selector::Filter(condition) if can_append => {
            set_fields_from_filter(condition, &mut child)
                && create_missing_nodes(remaining_segments, root, &mut child)
                && append_element(parent, child)
        }
        _ => false,
    }
}

/// Appends `element` to `parent`, and returns `false` if `parent` is neither a list nor null.
fn append_element(parent: &mut Node, element: Node) -> bool {
    if parent.is_null() {
        parent.set(Vec::new());
    }
    let Some(elements) = parent.as_indexed_list_mut() else {
        return false;
    };
    elements.push(element);
    true
}

/// Sets the fields of `element` that `condition` compares with literals. Returns `false` unless
/// `condition` is an equality or a conjunction of equalities.
fn set_fields_from_filter(condition: &Condition, element: &mut Node) -> bool {
    if let Condition::And(terms) = condition {
        for term in terms {
            if !set_fields_from_filter(term, element) {
                return false;
            }
        }
        return true;
    }
    let Some(equality) = condition.as_field_equality() else {
        return false;
    };
    let mut field = element;
    for key in equality.keys {
        field = field.entry(key);
    }
    field.set(equality.value.clone());
    true
}

#[cfg(test)]
mod tests {
    use super::super::parse::parse_path;
    use super::*;
    use crate::yaml::parse_single_document;

    fn assert_creates(input: &str, path: &str, expected: &str, expected_has_match: bool) {
        let root = parse_single_document(input).unwrap();
        let segments = parse_path(path).unwrap().query.segments;
        let mut edited = root.clone();
        let has_match = create_missing_nodes(&segments, &root, &mut edited);
        assert_eq!(edited, parse_single_document(expected).unwrap(), "{path}");
        assert_eq!(has_match, expected_has_match, "{path}");
    }

    #[test]
    fn create_inserts_keys_and_elements() {
        let cases = [
            ("{}", "$.a.b", "{a: {b: null}}"),
            ("{a: 1}", "$.a", "{a: 1}"),
            ("{}", "$.a[0].b", "{a: [{b: null}]}"),
            ("{a: {}}", "$.a.0", "{a: {'0': null}}"),
            ("{}", "$.a['8080']", "{a: {'8080': null}}"),
            ("[]", "$[1,0]", "[null, null]"),
            ("[{}, {b: 1}]", "$[*].b", "[{b: null}, {b: 1}]"),
            ("[]", "$[?(@.a==1)].b", "[{a: 1, b: null}]"),
            ("[]", "$[?(@.a.b==1 && 2==@.c)]", "[{a: {b: 1}, c: 2}]"),
        ];
        for (input, path, expected) in cases {
            assert_creates(input, path, expected, true);
        }
    }

    #[test]
    fn create_leaves_tree_unchanged_if_path_cannot_match() {
        let cases = [
            ("{}", "$.a[1]"),
            ("{}", "$.a[*].b"),
            ("{}", "$.a..b"),
            ("{}", "$.a[?(@.b>1)]"),
            ("{}", "$.a[?(@.b==1 || @.b==2)]"),
            ("{a: {}}", "$.a[0]"),
            ("{a: text}", "$.a.b"),
            ("{a: []}", "$.a.b"),
        ];
        for (input, path) in cases {
            assert_creates(input, path, input, false);
        }
    }
}
