//! Serializes a value on one line, as flow-style YAML or as JSON.

use super::float::format_yaml_float;
use super::json::to_go_json;
use super::quoting::{Syntax, can_be_plain, is_printable, write_double_quoted};
use crate::yaml::tree::{Map, Node, Spelling, Style, Value};

/// Serializes `node` as JSON on one line, with map keys in their original order.
pub fn to_json(node: &Node) -> String {
    to_inline(node, Syntax::Json)
}

/// Serializes `node` on one line, for insertion into text with the given `syntax`.
pub fn to_inline(node: &Node, syntax: Syntax) -> String {
    let mut output = String::new();
    write_inline(&mut output, node, syntax);
    output
}

/// Like [`to_inline`], but a string gets the quotes of `replaced_style` if they can represent it.
pub fn to_inline_keeping_quotes(node: &Node, syntax: Syntax, replaced_style: Style) -> String {
    match (node.as_str(), replaced_style) {
        (Some(_), Style::DoubleQuoted) => to_json(node),
        (Some(text), Style::SingleQuoted) if text.chars().all(is_printable) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        _ => to_inline(node, syntax),
    }
}

/// Appends the result of [`to_inline`] to `output`.
pub fn write_inline(output: &mut String, node: &Node, syntax: Syntax) {
    let child_syntax = match syntax {
        Syntax::Json => Syntax::Json,
        Syntax::Block | Syntax::Flow => Syntax::Flow,
    };
    match &node.value {
        Value::String(text) if node.style == Style::Verbatim && syntax != Syntax::Json => {
            output.push_str(text);
        }
        Value::String(text) => write_string(output, text, syntax),
        // A number that is copied into a text is read like its source by every YAML parser.
        _ if node.style == Style::Assigned
            && syntax != Syntax::Json
            && let Spelling::Custom(spelling) = node.get_spelling() =>
        {
            output.push_str(&spelling);
        }
        Value::Float(float) => output.push_str(&format_yaml_float(*float)),
        Value::List(items) => write_list(output, items, child_syntax),
        Value::Map(map) => write_map(output, map, child_syntax),
        _ => output.push_str(&to_go_json(node)),
    }
}

/// Appends `key`, a colon and a space.
pub fn write_key(output: &mut String, key: &str, syntax: Syntax) {
    write_string(output, key, syntax);
    output.push_str(": ");
}

/// Appends `text`, in double quotes if `syntax` requires them for it.
pub(super) fn write_string(output: &mut String, text: &str, syntax: Syntax) {
    if can_be_plain(text, syntax) {
        output.push_str(text);
    } else {
        write_double_quoted(output, text, is_printable);
    }
}

fn write_list(output: &mut String, items: &[Node], child_syntax: Syntax) {
    output.push('[');
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            output.push_str(", ");
        }
        write_inline(output, item, child_syntax);
    }
    output.push(']');
}

fn write_map(output: &mut String, map: &Map, child_syntax: Syntax) {
    output.push('{');
    for (index, (key, value)) in map.iter().enumerate() {
        if index > 0 {
            output.push_str(", ");
        }
        write_key(output, key, child_syntax);
        write_inline(output, value, child_syntax);
    }
    output.push('}');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_inline_preserves_key_order_and_quotes_by_syntax() {
        let json = r#"{"b": ["x", "x,y", 1.5], "a": null, "on": {}}"#;
        let node: Node = serde_json::from_str(json).unwrap();
        assert_eq!(to_json(&node), json);
        assert_eq!(
            to_inline(&node, Syntax::Block),
            r#"{b: [x, "x,y", 1.5], a: null, "on": {}}"#
        );
    }

    #[test]
    fn to_inline_keeping_quotes_applies_only_to_strings() {
        let cases = [
            (Node::from("a"), Style::Plain, "a"),
            (Node::from("a"), Style::DoubleQuoted, r#""a""#),
            (Node::from("a'b"), Style::SingleQuoted, "'a''b'"),
            (Node::from("a\tb"), Style::SingleQuoted, r#""a\tb""#),
            (Node::from(true), Style::DoubleQuoted, "true"),
        ];
        for (node, style, expected) in cases {
            let actual = to_inline_keeping_quotes(&node, Syntax::Block, style);
            assert_eq!(actual, expected);
        }
    }
}
