//! Serializes values as block-style YAML: whole documents, or fragments with a [`BlockEmitter`].

use super::inline::{write_inline, write_string};
use super::quoting::{Syntax, can_be_literal, can_be_plain};
use crate::yaml::tree::{Map, Node, Style, Value};

/// The number of spaces that each nesting level adds.
pub const INDENT_WIDTH: usize = 2;

/// Formats `text` on one line. `can_be_plain` is whether it would be valid without quotes.
pub type StringFormatter = fn(text: &str, can_be_plain: bool) -> String;

/// Serializes `node` as a block-style YAML document that ends with a line break.
pub fn to_document(node: &Node) -> String {
    to_document_quoted(node, None)
}

/// Like [`to_document`], but `string_formatter` formats the keys and the single-line strings.
pub fn to_document_quoted(node: &Node, string_formatter: Option<StringFormatter>) -> String {
    let mut emitter = BlockEmitter {
        output: String::with_capacity(512),
        line_ending: "\n",
        allows_literals: true,
        string_formatter,
    };
    match &node.value {
        Value::Map(map) if !map.is_empty() => emitter.write_map(map, 0),
        Value::List(items) if !items.is_empty() => emitter.write_list(items, 0),
        _ => emitter.write_leaf(node),
    }
    emitter.output + "\n"
}

/// Writes block-style YAML without a final line break.
///
/// In all methods, `indent` is the column of the keys or dashes of the current collection.
pub struct BlockEmitter {
    pub output: String,
    pub line_ending: &'static str,
    /// Whether `|` block scalars are safe. One would absorb an indented comment that follows it.
    pub allows_literals: bool,
    /// Replaces the default quoting of single-line strings.
    pub string_formatter: Option<StringFormatter>,
}

impl BlockEmitter {
    /// Writes a line break and `indent` spaces.
    pub fn start_line(&mut self, indent: usize) {
        const SPACES: &str = "                ";
        self.output.push_str(self.line_ending);
        for _ in 0..indent / SPACES.len() {
            self.output.push_str(SPACES);
        }
        self.output.push_str(&SPACES[..indent % SPACES.len()]);
    }

    /// Writes `key: value`.
    pub fn write_entry(&mut self, key: &str, value: &Node, indent: usize) {
        self.write_string(key);
        self.output.push(':');
        self.write_after_colon(value, indent);
    }

    /// Writes `- item`.
    pub fn write_item(&mut self, item: &Node, indent: usize) {
        self.output.push('-');
        self.write_after_dash(item, indent);
    }

    /// Writes `node` as the value of a map entry. A non-empty collection starts on the next line.
    pub fn write_after_colon(&mut self, node: &Node, indent: usize) {
        match &node.value {
            Value::Map(map) if !map.is_empty() => {
                self.start_line(indent + INDENT_WIDTH);
                self.write_map(map, indent + INDENT_WIDTH);
            }
            Value::List(items) if !items.is_empty() => {
                self.start_line(indent);
                self.write_list(items, indent);
            }
            _ => self.write_after_dash(node, indent),
        }
    }

    /// Writes a space and then `node`, which starts on the current line.
    pub fn write_after_dash(&mut self, node: &Node, indent: usize) {
        let child_indent = indent + INDENT_WIDTH;
        self.output.push(' ');
        match &node.value {
            Value::Map(map) if !map.is_empty() => self.write_map(map, child_indent),
            Value::List(items) if !items.is_empty() => self.write_list(items, child_indent),
            Value::String(text)
                if self.allows_literals && text.contains('\n') && can_be_literal(text) =>
            {
                self.write_literal(text, child_indent);
            }
            _ => self.write_leaf(node),
        }
    }

    /// Writes `text`, which must satisfy [`can_be_literal`], as a `|` block scalar whose lines
    /// start at column `content_indent`.
    pub fn write_literal(&mut self, text: &str, content_indent: usize) {
        self.output.reserve(text.len() * 2);
        let header = if text.ends_with('\n') { "|" } else { "|-" };
        self.output.push_str(header);

        let body = text.trim_suffix('\n');
        let mut line_start = 0;
        for line_end in memchr::memchr_iter(b'\n', body.as_bytes()).chain([body.len()]) {
            if line_start == line_end {
                self.output.push_str(self.line_ending);
            } else {
                self.start_line(content_indent);
                self.output.push_str(&body[line_start..line_end]);
            }
            line_start = line_end + 1;
        }
    }

    fn write_map(&mut self, map: &Map, indent: usize) {
        for (index, (key, value)) in map.iter().enumerate() {
            if index > 0 {
                self.start_line(indent);
            }
            self.write_entry(key, value, indent);
        }
    }

    fn write_list(&mut self, items: &[Node], indent: usize) {
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.start_line(indent);
            }
            self.write_item(item, indent);
        }
    }

    /// Writes a scalar or an empty collection on the current line.
    fn write_leaf(&mut self, node: &Node) {
        match node.as_str() {
            Some(text) if node.style != Style::Verbatim => self.write_string(text),
            _ => write_inline(&mut self.output, node, Syntax::Block),
        }
    }

    fn write_string(&mut self, text: &str) {
        match self.string_formatter {
            Some(format_string) => {
                let formatted = format_string(text, can_be_plain(text, Syntax::Block));
                self.output.push_str(&formatted);
            }
            None => write_string(&mut self.output, text, Syntax::Block),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_document_writes_block_style() {
        let cases = [
            (r#"{"a": {"b": 1}, "c": []}"#, "a:\n  b: 1\nc: []\n"),
            (r#"{"a": [{"b": 1, "c": 2}]}"#, "a:\n- b: 1\n  c: 2\n"),
            ("[[1, 2], {}]", "- - 1\n  - 2\n- {}\n"),
            (r#"{"a": "b\n\nc\n"}"#, "a: |\n  b\n\n  c\n"),
            (r#"["b\nc"]"#, "- |-\n  b\n  c\n"),
            (r#"{"on": " b\nc"}"#, "\"on\": \" b\\nc\"\n"),
            (r#""yes""#, "\"yes\"\n"),
        ];
        for (json, expected) in cases {
            let node: Node = serde_json::from_str(json).unwrap();
            assert_eq!(to_document(&node), expected);
        }
    }

    #[test]
    fn to_document_quoted_formats_keys_and_values() {
        let node = Node::from_iter([("key", Node::from("yes"))]);
        let formatter: StringFormatter = |text, is_plain| format!("{text}/{is_plain}");
        let document = to_document_quoted(&node, Some(formatter));
        assert_eq!(document, "key/true: yes/false\n");
    }
}
