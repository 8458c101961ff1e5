//! Where the JSONPath dialect follows RFC 9535, it selects the same nodes as `jsonpath-rust`.

use std::cmp::Reverse;

use jsonpath_rust::JsonPath;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::support::{build_splice_stream, check_property, parse_documents, render_stream};

/// The value that overwrites each selected node, so that the output shows what was selected.
const MARKER: &str = "marker";

const RFC_9535_SEGMENTS: &[&str] = &[
    ".a",
    ".b",
    "['c']",
    "['a','b']",
    ".*",
    "[*]",
    "..a",
    "..*",
    "[0]",
    "[-1]",
    "[0,2]",
    "[1:]",
    "[:-1]",
    "[::2]",
    "[::-1]",
    "[?@.a==1]",
    "[?(@.a!='x')]",
    "[?@.b>1]",
    "[?@<=1]",
    "[?@.a==1||@.b=='x']",
    "[?@.a>=0&&!(@.c==2)]",
    "[?length(@)==2]",
    "[?@.a==@.b]",
    "[?@.*]",
    "[?count(@.*)>1]",
    "[?match(@.a,'x|y')]",
];

#[test]
fn target_path_selects_same_nodes_as_reference_implementation() {
    let segment_lists = prop::collection::vec(select(RFC_9535_SEGMENTS), 1..3);
    check_property((arbitrary_tree(), segment_lists), |(tree, segments)| {
        let path = format!("$.spec{}", segments.concat());
        let mut expected = json!({"spec": tree});
        overwrite_reference_matches(&mut expected, &path);

        let rule = json!({"value": MARKER, "targetPath": path, "optional": true});
        let output = render_stream(&build_splice_stream(&format!("spec: {tree}\n"), [rule]));
        prop_assert_eq!(&parse_documents(&output)[1]["spec"], &expected["spec"]);
        Ok(())
    });
}

/// Sets each node of `document` that `jsonpath-rust` selects for `path` to [`MARKER`].
fn overwrite_reference_matches(document: &mut Value, path: &str) {
    let mut normalized_paths = document.query_only_path(path).unwrap();
    // Descendants are overwritten before their ancestors, while they still exist.
    normalized_paths.sort_by_key(|normalized_path| Reverse(normalized_path.len()));
    for normalized_path in normalized_paths {
        // `$['a'][0]` becomes `/a/0`.
        let pointer = normalized_path[1..]
            .replace('[', "/")
            .replace([']', '\''], "");
        *document.pointer_mut(&pointer).unwrap() = json!(MARKER);
    }
}

/// Generates a tree from the keys and values that [`RFC_9535_SEGMENTS`] refer to.
fn arbitrary_tree() -> impl Strategy<Value = Value> {
    let leaf = select(vec![
        json!(0),
        json!(1),
        json!(2),
        json!("x"),
        json!("xy"),
        json!(null),
    ]);
    leaf.prop_recursive(4, 40, 4, |child| {
        prop_oneof![
            prop::collection::vec(child.clone(), 1..4).prop_map(Value::from),
            prop::collection::btree_map(select(&["a", "b", "c"][..]), child, 1..4)
                .prop_map(Value::from_iter),
        ]
    })
}
