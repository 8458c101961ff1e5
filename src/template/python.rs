//! JSON and YAML as Python's `json` and PyYAML serialize and parse them.
//!
//! kluctl runs its templates on Python, so the filters must produce the same bytes and types.

use std::collections::BTreeMap;
use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};

use crate::yaml::{self, Node, NodePath, SyntaxError, Value};

/// Serializes `node` like `json.dumps(node, indent=indent)`, which escapes non-ASCII characters.
pub(super) fn serialize_json(node: &Node, indent: Option<u8>) -> Result<String, serde_json::Error> {
    let mut buffer = Vec::new();
    if let Some(indent) = indent {
        let indentation = vec![b' '; indent.into()];
        let formatter = PrettyFormatter::with_indent(&indentation);
        node.serialize(&mut Serializer::with_formatter(&mut buffer, formatter))?;
    } else {
        let formatter = SingleLineFormatter;
        node.serialize(&mut Serializer::with_formatter(&mut buffer, formatter))?;
    }

    let mut ascii = String::with_capacity(buffer.len());
    for code_unit in String::from_utf8_lossy_owned(buffer).encode_utf16() {
        match u8::try_from(code_unit) {
            Ok(byte @ ..0x7f) => ascii.push(byte.into()),
            _ => ascii.push_str(&format!("\\u{code_unit:04x}")),
        }
    }
    Ok(ascii)
}

/// Serializes `node` like Jinja2's `tojson`, which sorts keys and escapes HTML metacharacters.
pub(super) fn serialize_html_safe_json(
    mut node: Node,
    indent: Option<u8>,
) -> Result<String, serde_json::Error> {
    node.walk_mut(&mut NodePath::default(), |_, descendant| {
        sort_keys(descendant)
    });
    let mut json = serialize_json(&node, indent)?;
    for character in ['<', '>', '&', '\''] {
        json = json.replace(character, &format!("\\u{:04x}", u32::from(character)));
    }
    Ok(json)
}

/// Sorts the entries of `node` by key, if it is a map.
fn sort_keys(node: &mut Node) {
    if node.as_map().is_none() {
        return;
    }
    let sorted_entries: BTreeMap<_, _> = node
        .entries()
        .map(|(key, child)| (key.clone(), child.clone()))
        .collect();
    *node = sorted_entries.into_iter().collect();
}

/// Writes JSON on one line with Python's default separators, `", "` and `": "`.
struct SingleLineFormatter;

impl Formatter for SingleLineFormatter {
    fn begin_array_value<W>(&mut self, writer: &mut W, is_first: bool) -> io::Result<()>
    where
        W: ?Sized + io::Write,
    {
        if is_first {
            return Ok(());
        }
        writer.write_all(b", ")
    }

    fn begin_object_key<W>(&mut self, writer: &mut W, is_first: bool) -> io::Result<()>
    where
        W: ?Sized + io::Write,
    {
        self.begin_array_value(writer, is_first)
    }

    fn begin_object_value<W>(&mut self, writer: &mut W) -> io::Result<()>
    where
        W: ?Sized + io::Write,
    {
        writer.write_all(b": ")
    }
}

/// Serializes `node` as a YAML document, with PyYAML's quoting.
pub(super) fn serialize_yaml(node: &Node) -> String {
    if node.is_collection() {
        return yaml::to_document_quoted(node, Some(serialize_yaml_string));
    }
    // A scalar is emitted as a list element and then unwrapped, so that it can be a literal block.
    let list = Node::from(vec![node.clone()]);
    let mut text =
        yaml::to_document_quoted(&list, Some(serialize_yaml_string)).split_off("- ".len());
    // PyYAML writes a document end marker after a plain scalar.
    if !text.starts_with(['"', '\'', '|']) {
        text.push_str("...\n");
    }
    text
}

/// Serializes `text` as a scalar. `can_be_plain` is whether YAML allows it without quotes.
fn serialize_yaml_string(text: &str, can_be_plain: bool) -> String {
    let is_printable_ascii = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if !is_printable_ascii {
        return serialize_double_quoted(text);
    }
    if can_be_plain {
        return text.into();
    }
    format!("'{}'", text.replace('\'', "''"))
}

fn serialize_double_quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        let code_point = u32::from(character);
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\t' => quoted.push_str("\\t"),
            '\n' => quoted.push_str("\\n"),
            ' '..='~' => quoted.push(character),
            _ if code_point <= 0xff => quoted.push_str(&format!("\\x{code_point:02X}")),
            _ if code_point <= 0xffff => quoted.push_str(&format!("\\u{code_point:04X}")),
            _ => quoted.push_str(&format!("\\U{code_point:08X}")),
        }
    }
    quoted.push('"');
    quoted
}

/// Parses `text` as YAML 1.1, in which an unquoted `yes` is a boolean and `1e3`, `08` and `0o7` are
/// strings.
pub(super) fn parse_yaml(text: &str) -> Result<Node, SyntaxError> {
    let mut root = yaml::parse_single_document(text)?.with_booleans(&yaml::PYTHON_BOOLEANS);
    root.walk_mut(&mut NodePath::default(), |_, node| {
        if node.is_number()
            && node.is_unquoted()
            && let Some(raw_text) = text.get(node.span().range())
            && !is_yaml_1_1_number(&node.value, raw_text)
        {
            node.set(raw_text);
        }
    });
    Ok(root)
}

/// Returns whether YAML 1.1 also parses `raw_text`, the source of `number`, as a number.
///
/// YAML 1.1 has no `0o` prefix. Its floats need a decimal point, and a sign in the exponent.
fn is_yaml_1_1_number(number: &Value, raw_text: &str) -> bool {
    let lowercase_text = raw_text.to_ascii_lowercase();
    if lowercase_text.contains("0o") {
        return false;
    }
    if !matches!(number, Value::Float(_)) {
        return true;
    }
    let has_unsigned_exponent = lowercase_text
        .split_once('e')
        .is_some_and(|(_, exponent)| !exponent.starts_with(['+', '-']));
    lowercase_text.contains('.') && !has_unsigned_exponent
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn serialize_json_matches_python() {
        let node = parse_single_document("{b: [1, é], a: <}").unwrap();
        assert_eq!(
            serialize_json(&node, None).unwrap(),
            r#"{"b": [1, "\u00e9"], "a": "<"}"#
        );
        assert_eq!(
            serialize_html_safe_json(node, Some(1)).unwrap(),
            "{\n \"a\": \"\\u003c\",\n \"b\": [\n  1,\n  \"\\u00e9\"\n ]\n}"
        );
    }

    #[test]
    fn serialize_yaml_quotes_like_pyyaml() {
        let cases = [
            ("word", "word\n...\n"),
            ("yes", "'yes'\n"),
            ("'a", "'''a'\n"),
            ("é€🙂", "\"\\xE9\\u20AC\\U0001F642\"\n"),
        ];
        for (text, expected) in cases {
            assert_eq!(serialize_yaml(&Node::from(text)), expected);
        }
    }

    #[test]
    fn parse_yaml_uses_yaml_1_1_types() {
        let cases = [
            ("yes", Node::from(true)),
            ("'yes'", Node::from("yes")),
            ("1.0e+3", Node::from(1000.0)),
            ("0x1e", Node::from(30_i64)),
            ("1.0e3", Node::from("1.0e3")),
            ("1e3", Node::from("1e3")),
            ("08", Node::from("08")),
            ("0o7", Node::from("0o7")),
        ];
        for (text, expected) in cases {
            assert_eq!(parse_yaml(text).unwrap(), expected, "{text}");
        }
    }
}
