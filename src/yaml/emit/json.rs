//! Serializes values exactly as Go programs do.
//!
//! kpt substitutes tokens with this output, and kustomize computes name hashes from it.

use std::fmt::Write;

use super::float::{format_go_float, write_go_json_float};
use super::quoting::write_double_quoted;
use crate::yaml::tree::{Map, Node, Text, Value};

/// Returns the text that `node` becomes when it is substituted into a string.
///
/// A string is returned without quotes, and a collection is serialized by [`to_go_json`].
pub fn to_plain_string(node: &Node) -> Text {
    match &node.value {
        Value::String(text) => text.clone(),
        Value::Float(float) if float.is_finite() => format_go_float(*float).into(),
        _ => to_go_json(node).into(),
    }
}

/// Serializes `node` as compact JSON with sorted keys, byte for byte like Go's `encoding/json`.
pub fn to_go_json(node: &Node) -> String {
    let mut output = String::new();
    write_value(&mut output, node);
    output
}

fn write_value(output: &mut String, node: &Node) {
    match &node.value {
        Value::Null => output.push_str("null"),
        Value::Bool(true) => output.push_str("true"),
        Value::Bool(false) => output.push_str("false"),
        Value::Int(integer) => {
            write!(output, "{integer}").expect("writing to a `String` cannot fail");
        }
        Value::BigInt(digits) => output.push_str(digits),
        Value::Float(float) => write_go_json_float(output, *float),
        Value::String(text) => write_string(output, text),
        Value::Bytes(bytes) => write_string(output, &String::from_utf8_lossy(bytes)),
        Value::List(items) => write_list(output, items),
        Value::Map(map) => write_map(output, map),
    }
}

fn write_list(output: &mut String, items: &[Node]) {
    output.push('[');
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            output.push(',');
        }
        write_value(output, item);
    }
    output.push(']');
}

fn write_map(output: &mut String, map: &Map) {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    output.push('{');
    for (index, (key, value)) in entries.into_iter().enumerate() {
        if index > 0 {
            output.push(',');
        }
        write_string(output, key);
        output.push(':');
        write_value(output, value);
    }
    output.push('}');
}

/// Go also escapes the characters that are unsafe in HTML and JavaScript.
fn write_string(output: &mut String, text: &str) {
    write_double_quoted(output, text, |character| {
        character >= ' ' && !matches!(character, '<' | '>' | '&' | '\u{2028}' | '\u{2029}')
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_go_json_sorts_keys_and_escapes_html() {
        let cases = [
            (r#"{"b": [1, null], "a": {}}"#, r#"{"a":{},"b":[1,null]}"#),
            (r#"{"a": true, "B": false}"#, r#"{"B":false,"a":true}"#),
            (r#""<é&>\u2028""#, r#""\u003cé\u0026\u003e\u2028""#),
            ("[2.0, 18446744073709551615]", "[2,18446744073709551615]"),
        ];
        for (json, expected) in cases {
            let node: Node = serde_json::from_str(json).unwrap();
            assert_eq!(to_go_json(&node), expected);
        }
    }

    #[test]
    fn to_plain_string_quotes_only_nested_strings() {
        let cases = [
            (Node::from("a<b"), "a<b"),
            (Node::from(vec![Node::from("a")]), r#"["a"]"#),
            (Node::from(0.00001), "1e-05"),
            (Node::from(f64::INFINITY), ".inf"),
            (Node::default(), "null"),
        ];
        for (node, expected) in cases {
            assert_eq!(to_plain_string(&node), expected);
        }
    }
}
