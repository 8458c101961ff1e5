//! Serializes a document byte for byte as kustomize does.
//!
//! kustomize converts each resource to JSON, and prints that with go-yaml v2: keys are sorted,
//! collections are in block style, and long scalars are folded. `go_scalar` selects the styles.

use std::cmp::Ordering;
use std::fmt::Write;

use super::float::format_go_float;
use super::go_scalar::{ScalarStyle, is_line_break, is_printable, select_style};
use super::json::to_plain_string;
use crate::yaml::tree::{Node, Value};

/// A scalar is folded at the first single space after this column.
const MAX_COLUMN: usize = 80;
/// A longer key is written after `? `.
const MAX_SIMPLE_KEY_BYTES: usize = 128;
const INDENT_WIDTH: usize = 2;

/// Serializes `node`, which must be a map, as one document.
pub fn to_go_yaml(node: &Node) -> String {
    let mut emitter = Emitter::default();
    emitter.write_node(node, 0);
    emitter.start_line(0);
    emitter.output
}

/// Whether a scalar may continue on the next line.
#[derive(Clone, Copy, PartialEq)]
enum Folding {
    Allowed,
    Forbidden,
}

#[derive(Default)]
struct Emitter {
    output: String,
    /// The number of characters in the current line.
    column: usize,
}

impl Emitter {
    /// Writes `node` at the current position. Further lines are indented by `indent`.
    fn write_node(&mut self, node: &Node, indent: usize) {
        match &node.value {
            Value::Map(map) if map.is_empty() => self.write_str("{}"),
            Value::List(items) if items.is_empty() => self.write_str("[]"),
            Value::Map(_) => self.write_map(node, indent),
            Value::List(items) => self.write_list(items, indent),
            Value::String(text) => self.write_string(text, indent, Folding::Allowed),
            Value::Float(float) if float.is_finite() => self.write_str(&format_go_float(*float)),
            _ => self.write_str(&to_plain_string(node)),
        }
    }

    fn write_map(&mut self, map: &Node, indent: usize) {
        let mut entries: Vec<_> = map.entries().collect();
        sort_entries(&mut entries);
        for (index, (key, value)) in entries.into_iter().enumerate() {
            if index > 0 {
                self.start_line(indent);
            }
            self.write_entry(key, value, indent);
        }
    }

    fn write_entry(&mut self, key: &str, value: &Node, indent: usize) {
        let child_indent = indent + INDENT_WIDTH;
        if key.len() > MAX_SIMPLE_KEY_BYTES || key.contains(is_line_break) {
            self.write_str("? ");
            self.write_string(key, child_indent, Folding::Allowed);
            self.start_line(indent);
            self.write_str(": ");
            self.write_node(value, child_indent);
            return;
        }
        self.write_string(key, child_indent, Folding::Forbidden);
        self.write_str(":");
        if value.child_count() == 0 {
            self.write_str(" ");
            self.write_node(value, child_indent);
        } else if let Some(items) = value.as_list() {
            self.start_line(indent);
            self.write_list(items, indent);
        } else {
            self.start_line(child_indent);
            self.write_map(value, child_indent);
        }
    }

    fn write_list(&mut self, items: &[Node], indent: usize) {
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.start_line(indent);
            }
            self.write_str("- ");
            self.write_node(item, indent + INDENT_WIDTH);
        }
    }

    fn write_string(&mut self, text: &str, indent: usize, folding: Folding) {
        match select_style(text) {
            ScalarStyle::Plain => self.write_folded(text, indent, folding),
            ScalarStyle::SingleQuoted => {
                self.write_str("'");
                self.write_folded(&text.replace('\'', "''"), indent, folding);
                self.write_str("'");
            }
            ScalarStyle::DoubleQuoted => self.write_double_quoted(text, indent, folding),
            ScalarStyle::Literal => self.write_literal(text, indent),
        }
    }

    /// Writes `text`, which has no line break, and replaces single spaces with line breaks.
    fn write_folded(&mut self, text: &str, indent: usize, folding: Folding) {
        if folding == Folding::Forbidden || self.column + text.len() <= MAX_COLUMN {
            self.write_str(text);
            return;
        }
        for (offset, character) in text.char_indices() {
            if self.can_fold_at(text, offset) && !text[offset + 1..].starts_with(' ') {
                self.start_line(indent);
            } else {
                self.write_char(character);
            }
        }
    }

    fn write_double_quoted(&mut self, text: &str, indent: usize, folding: Folding) {
        // go-yaml escapes every character of a string that starts with a byte order mark.
        let escapes_all = text.starts_with('\u{feff}');
        self.write_char('"');
        for (offset, character) in text.char_indices() {
            if escapes_all
                || !is_printable(character)
                || is_line_break(character)
                || matches!(character, '"' | '\\')
            {
                self.write_escape(character);
            } else if folding == Folding::Allowed && self.can_fold_at(text, offset) {
                self.start_line(indent);
                if text[offset + 1..].starts_with(' ') {
                    self.write_char('\\');
                }
            } else {
                self.write_char(character);
            }
        }
        self.write_char('"');
    }

    /// Whether the line is full, and a run of spaces starts at `offset` in the interior of `text`.
    fn can_fold_at(&self, text: &str, offset: usize) -> bool {
        self.column > MAX_COLUMN
            && offset > 0
            && offset + 1 < text.len()
            && text.as_bytes()[offset] == b' '
            && text.as_bytes()[offset - 1] != b' '
    }

    fn write_escape(&mut self, character: char) {
        const CHARACTERS: &str =
            "\0\u{7}\u{8}\t\n\u{b}\u{c}\r\u{1b}\"\\\u{85}\u{a0}\u{2028}\u{2029}";
        const SHORT_ESCAPES: &str = "0abtnvfre\"\\N_LP";
        let short_escape = CHARACTERS
            .chars()
            .zip(SHORT_ESCAPES.chars())
            .find(|(candidate, _)| *candidate == character);
        let start = self.output.len();
        let result = match (short_escape, u32::from(character)) {
            (Some((_, letter)), _) => write!(self.output, "\\{letter}"),
            (None, code @ ..=0xff) => write!(self.output, "\\x{code:02X}"),
            (None, code @ ..=0xffff) => write!(self.output, "\\u{code:04X}"),
            (None, code) => write!(self.output, "\\U{code:08X}"),
        };
        result.expect("writing to a `String` cannot fail");
        self.column += self.output.len() - start;
    }

    fn write_literal(&mut self, text: &str, indent: usize) {
        self.write_char('|');
        if text.starts_with([' ', '\n']) {
            self.write_str(&INDENT_WIDTH.to_string());
        }
        if !text.ends_with('\n') {
            self.write_char('-');
        } else if text == "\n" || text.ends_with("\n\n") {
            self.write_char('+');
        }
        for line in text.split_terminator('\n') {
            self.start_line(0);
            if line.is_empty() {
                self.output.push('\n');
            } else {
                self.start_line(indent);
                self.write_str(line);
            }
        }
    }

    /// Ends the current line unless it is empty, and indents the next one.
    fn start_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.output.push('\n');
        }
        self.output.extend(std::iter::repeat_n(' ', indent));
        self.column = indent;
    }

    fn write_str(&mut self, text: &str) {
        self.output.push_str(text);
        self.column += text.chars().count();
    }

    fn write_char(&mut self, character: char) {
        self.output.push(character);
        self.column += 1;
    }
}

/// Sorts `entries` by key with a stable merge sort.
///
/// go-yaml's order is not transitive for all keys, and `slice::sort_by` may panic on such an order.
fn sort_entries<K: AsRef<str> + Copy, V: Copy>(entries: &mut [(K, V)]) {
    let is_ordered =
        |left: &(K, V), right: &(K, V)| compare_keys(left.0.as_ref(), right.0.as_ref()).is_le();
    if entries.is_sorted_by(is_ordered) {
        return;
    }
    let mut copy = entries.to_vec();
    let (mut left, mut right) = copy.split_at_mut(entries.len() / 2);
    sort_entries(left);
    sort_entries(right);
    for entry in entries {
        let takes_left = right.is_empty() || (!left.is_empty() && is_ordered(&left[0], &right[0]));
        let half = if takes_left { &mut left } else { &mut right };
        *entry = *half.split_off_first_mut().expect("an entry remains");
    }
}

/// Compares two keys at their first difference. Letters sort last, and digits sort as numbers.
fn compare_keys(left: &str, right: &str) -> Ordering {
    let difference = left
        .char_indices()
        .zip(right.chars())
        .find(|((_, left_char), right_char)| left_char != right_char);
    let Some(((offset, left_char), right_char)) = difference else {
        return left.len().cmp(&right.len());
    };
    match (left_char.is_alphabetic(), right_char.is_alphabetic()) {
        (true, true) => return left_char.cmp(&right_char),
        (false, false) => {}
        (is_left_letter, is_right_letter) => return is_left_letter.cmp(&is_right_letter),
    }

    // A zero is significant if the number has a nonzero digit before it.
    let mut common_digits = left[..offset].bytes().rev().take_while(u8::is_ascii_digit);
    let has_significant_zero =
        (left_char == '0' || right_char == '0') && common_digits.any(|digit| digit != b'0');
    let parse_digits = |key: &str| {
        let mut number = i64::from(has_significant_zero);
        let mut digit_count = 0;
        for digit in key[offset..].bytes().take_while(u8::is_ascii_digit) {
            number = number.wrapping_mul(10).wrapping_add((digit - b'0').into());
            digit_count += 1;
        }
        (number, digit_count)
    };
    parse_digits(left)
        .cmp(&parse_digits(right))
        .then(left_char.cmp(&right_char))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    /// Each text is output of `kustomize build`.
    #[test]
    fn to_go_yaml_reproduces_kustomize_output() {
        let words = "word ".repeat(15);
        for expected in [
            "a:\n- - 1\n  - {}\n- b: []\n  c:\n    d: null\n",
            "a:\n- |2-\n   a\n  b\n- |2+\n\n- |+\n  a\n\n- |\n  a\n\n  b\n",
            "a:\n- \"a\\tb\"\n- \"a \\nb\"\n- \"\\U0001F600\"\n- \"\\uFEFF\\x61\"\n- 'it''s: a'\n",
            "a:\n- 1e+21\n- 1.23456785e+07\n- 1e-05\n- 0.5\n",
            "a:\n  ? |-\n    a\n    b\n  : - 1\n",
            &format!("a: {words}word\n  word\n"),
            &format!("a: \"\\t{words}word\n  \\ word\"\n"),
        ] {
            let node = parse_single_document(expected).unwrap();
            assert_eq!(to_go_yaml(&node), expected);
        }
    }

    #[test]
    fn sort_entries_orders_digits_as_numbers() {
        let expected =
            ["", "_", "1", "01", "B", "a-b", "a1", "a2", "a10", "ab"].map(|key| (key, ()));
        let mut entries = expected;
        entries.reverse();
        sort_entries(&mut entries);
        assert_eq!(entries, expected);
    }
}
