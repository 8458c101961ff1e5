//! Formats a node's location as a JSONPath that stays valid when a patch reorders a list.

use std::fmt::Write;
use std::slice;

use crate::yaml::{Node, PathSegment, quote_key};

/// The length of the longest list whose elements are identified by their name.
///
/// Identifying one element scans the whole list, so identifying all of them takes quadratic time.
const MAX_SEARCHED_LIST_LENGTH: usize = 256;

/// Enough bytes to format nearly every path without reallocating.
const INITIAL_PATH_CAPACITY: usize = 128;

/// Formats `node_path` as a JSONPath, with a `name` filter instead of an index for each list
/// element under `root` that has a unique name.
pub fn format_stable_path(root: &Node, node_path: &[PathSegment]) -> String {
    let mut text = String::with_capacity(INITIAL_PATH_CAPACITY);
    text.push('$');
    let mut parent = Some(root);
    for segment in node_path {
        let result = match parent.and_then(|list| find_element_name(list, segment)) {
            Some(name) => write!(text, "[?(@.name=={})]", quote_key(name)),
            None => write!(text, "{segment}"),
        };
        result.expect("writing to a String cannot fail");
        parent = parent.and_then(|node| node.get_by_path(slice::from_ref(segment)));
    }
    text
}

/// Returns the `name` of the element of `list` at `segment`, if it is a string that no other
/// element has. Returns `None` if `list` is longer than [`MAX_SEARCHED_LIST_LENGTH`].
pub fn find_element_name<'a>(list: &'a Node, segment: &PathSegment) -> Option<&'a str> {
    let elements = list.as_list()?;
    if elements.len() > MAX_SEARCHED_LIST_LENGTH {
        return None;
    }
    let name_node = list.get_by_path(slice::from_ref(segment))?.get("name")?;
    let name = name_node.as_str()?;
    let occurrence_count = elements
        .iter()
        .filter(|element| element.get("name") == Some(name_node))
        .count();
    if occurrence_count == 1 {
        Some(name)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn format_stable_path_uses_only_unique_string_names() {
        let document = "env: [{name: a}, {name: b}, {name: b}, {name: 1}, {name: \"it's\"}]";
        let root = parse_single_document(document).unwrap();
        let cases = [
            (0, "$.env[?(@.name=='a')].value"),
            (1, "$.env[1].value"),
            (3, "$.env[3].value"),
            (4, r"$.env[?(@.name=='it\'s')].value"),
            (9, "$.env[9].value"),
        ];
        for (index, expected) in cases {
            let node_path = [
                PathSegment::Key("env".into()),
                PathSegment::Index(index),
                PathSegment::Key("value".into()),
            ];
            assert_eq!(format_stable_path(&root, &node_path), expected);
        }
    }

    #[test]
    fn find_element_name_skips_long_lists() {
        let cases = [
            (MAX_SEARCHED_LIST_LENGTH, Some("e0")),
            (MAX_SEARCHED_LIST_LENGTH + 1, None),
        ];
        for (length, expected) in cases {
            let elements: Vec<_> = (0..length)
                .map(|index| Node::from_iter([("name", Node::from(format!("e{index}")))]))
                .collect();
            let list = Node::from(elements);
            assert_eq!(find_element_name(&list, &PathSegment::Index(0)), expected);
        }
    }
}
