//! The INI format: `key = value` lines in `[section]`s. Every value is a string.
//!
//! `ini_edit` parses the lines. INI dialects disagree about quotes, inline comments and
//! continuation lines, so this file handles those, and writes only what the dialects agree on.

use std::collections::HashMap;
use std::ops::Range;

use ini_edit::ParseOptions;
use ini_edit::ast::{self, AstNode};

use super::flat::{Ambiguity, AmbiguousKeys, Entry, find_comment_start};
use super::text_edit::{TextEdit, apply_edits, find_line_start, find_next_line_start};
use crate::diagnostic::Diagnostic;
use crate::yaml::{self, Map, Node, NodePath, SyntaxError};

/// The delimiters of a quoted value, longest first.
const QUOTES: [&str; 3] = ["\"\"\"", "\"", "'"];

/// The fix for a value that [`can_represent`] rejects.
pub(super) const QUOTING_HELP: &str = "an INI value cannot contain a line break or its own quote. \
    For `;`, `#`, `\"` or outer whitespace, put the placeholder in the quotes that the consumer \
    of the file accepts";

/// The lines under one header. A repeated header starts another section with the same name.
pub(super) struct Section {
    /// `None` for the lines before the first header.
    pub name: Option<String>,
    pub entries: Vec<Entry>,
    /// The keys whose value some dialects continue on the next line.
    continued_keys: Vec<String>,
    /// `None` for the lines before the first header.
    header_offset: Option<usize>,
    /// The offset of the line after the last entry, or else after the header.
    end_offset: usize,
}

impl Section {
    fn to_key_path(&self, key: &str) -> NodePath {
        match &self.name {
            Some(name) => NodePath::from_keys(&[name, key]),
            None => NodePath::from_keys(&[key]),
        }
    }
}

/// Parses `text` into its sections, starting with the unnamed one.
pub(super) fn parse_sections(text: &str) -> Result<Vec<Section>, SyntaxError> {
    let options = ParseOptions {
        allow_no_value: true,
        // The crate would find a comment between quotes too.
        inline_comments: false,
    };
    let parsed = ini_edit::parse_with(text, &options);
    if let Some(error) = parsed.errors().first() {
        let message = format!("invalid INI: {}", error.message);
        return Err(SyntaxError::new(message, error.offset));
    }
    let file = ast::File::cast(parsed.syntax()).expect("the root node is a file");
    let first_line = find_line_start(text, 0);
    let mut sections = vec![build_section(
        text,
        None,
        first_line,
        file.preamble_entries(),
    )];
    for section in file.sections() {
        let header = section.header();
        let header_start = header.map_or_default(|header| get_range(&header).start);
        let body_offset = find_next_line_start(text, header_start);
        let name = Some(section.name().unwrap_or_default());
        sections.push(Section {
            header_offset: Some(header_start),
            ..build_section(text, name, body_offset, section.entries())
        });
    }
    Ok(sections)
}

fn get_range(node: &impl AstNode) -> Range<usize> {
    node.syntax().text_range().into()
}

fn build_section(
    text: &str,
    name: Option<String>,
    body_offset: usize,
    lines: impl Iterator<Item = ast::Entry>,
) -> Section {
    let mut section = Section {
        name,
        entries: Vec::new(),
        continued_keys: Vec::new(),
        header_offset: None,
        end_offset: body_offset,
    };
    let mut previous_indent = 0;
    for line in lines {
        let key_offset = line.key_node().map_or_default(|key| get_range(&key).start);
        let indent = key_offset.saturating_sub(find_line_start(text, key_offset));
        if indent > previous_indent
            && let Some(previous) = section.entries.last()
        {
            section.continued_keys.push(previous.key.clone());
        }
        previous_indent = indent;
        section.end_offset = get_range(&line).end;

        // A key without a separator, such as MySQL's `skip-networking`, has no value.
        let (Some(key), Some(after_separator), Some(value_node)) =
            (line.key(), line.value(), line.value_node())
        else {
            continue;
        };
        let mut value_offset: usize = match value_node.token() {
            Some(token) => token.text_range().start().into(),
            None => get_range(&value_node).start,
        };
        // The crate skips only ASCII whitespace.
        let value_start = after_separator.trim_start();
        value_offset += after_separator.len() - value_start.len();
        let raw_value = strip_comment(value_start);
        if raw_value.contains(['\r', '\n']) || raw_value.ends_with('\\') {
            section.continued_keys.push(key.clone());
        }
        let quote = get_quote(raw_value);
        section.entries.push(Entry {
            key,
            value: raw_value[quote.len()..raw_value.len() - quote.len()].into(),
            raw_range: value_offset..value_offset + raw_value.len(),
            has_separator: true,
        });
    }
    section
}

/// Removes an inline comment, which starts after any quoted text, from `after_separator`.
fn strip_comment(after_separator: &str) -> &str {
    if after_separator.starts_with(';') {
        return "";
    }
    let quoted_length = QUOTES
        .iter()
        .find_map(|quote| Some(after_separator.strip_prefix(quote)?.find(quote)? + quote.len()))
        .unwrap_or_default();
    let comment_start = find_comment_start(&after_separator[quoted_length..], &[';', '#']);
    after_separator[..quoted_length + comment_start].trim_end()
}

/// Returns the quote that encloses all of `raw_value`, or the empty string.
pub(super) fn get_quote(raw_value: &str) -> &'static str {
    let encloses_value = |quote: &&str| {
        let content = raw_value.strip_circumfix(*quote, *quote);
        content.is_some_and(|content| !content.contains(quote))
    };
    QUOTES.into_iter().find(encloses_value).unwrap_or_default()
}

/// Returns whether `value` can be written between two `quote`s, which may be empty. The format has
/// no escapes.
pub(super) fn can_represent(value: &str, quote: &str) -> bool {
    if value.contains(['\n', '\r']) || value.ends_with('\\') {
        return false;
    }
    if quote.is_empty() {
        return !value.contains([';', '#', '"'])
            && !value.starts_with(['\'', '`'])
            && value.trim() == value;
    }
    !value.contains(quote)
}

/// Builds a map with the keys of the unnamed section, and a nested map for each other section.
pub(super) fn build_tree(sections: &[Section], ambiguous_keys: &mut AmbiguousKeys) -> Node {
    let mut root = Node::from(Map::default());
    for section in sections {
        let mut parent = &mut root;
        if let Some(name) = &section.name {
            if parent.get(name).is_some_and(|node| !node.is_collection()) {
                ambiguous_keys.insert(NodePath::from_keys(&[name]), Ambiguity::Repeated);
            }
            parent = parent.entry(name);
            if !parent.is_collection() {
                parent.set(Map::default());
            }
        }
        for entry in &section.entries {
            if parent.get(&entry.key).is_some() {
                ambiguous_keys.insert(section.to_key_path(&entry.key), Ambiguity::Repeated);
            }
            parent.entry(&entry.key).set(entry.value.as_str());
        }
        for key in &section.continued_keys {
            ambiguous_keys.insert(section.to_key_path(key), Ambiguity::Continued);
        }
    }
    root
}

/// Replaces the values that differ between `old_root` and `new_root`, and adds and removes keys and
/// sections. The caller must check that the result parses to `new_root`.
pub(super) fn rewrite_document(
    text: &str,
    old_root: &Node,
    new_root: &Node,
) -> Result<String, Diagnostic> {
    let sections = parse_sections(text).unwrap_or_default();
    let mut edits = Vec::new();
    let mut end_offsets = HashMap::new();
    for section in &sections {
        end_offsets.insert(section.name.as_deref(), section.end_offset);
        if let (Some(name), Some(offset)) = (&section.name, section.header_offset)
            && new_root.get(name).is_none()
        {
            edits.push(TextEdit::remove_lines(text, &(offset..offset)));
        }
        for entry in &section.entries {
            let path = section.to_key_path(&entry.key);
            // A section with the name of this key hides it in the tree.
            if old_root.get_by_path(&path).is_some_and(Node::is_collection) {
                continue;
            }
            if new_root.get_by_path(&path).is_none() && old_root.get_by_path(&path).is_some() {
                edits.push(TextEdit::remove_lines(text, &entry.raw_range));
            } else if let Some(new) = new_root.get_by_path(&path)
                && Some(new) != old_root.get_by_path(&path)
            {
                let range = entry.raw_range.clone();
                let mut replacement = serialize_value(new, get_quote(&text[range.clone()]))?;
                if text[range.start..].starts_with(';') {
                    replacement.push(' ');
                }
                edits.push(TextEdit { range, replacement });
            }
        }
    }

    let line_ending = yaml::detect_line_ending(text);
    let separator = detect_separator(text, &sections);
    let mut insert_lines = |offset: usize, lines: Vec<String>| {
        if !lines.is_empty() {
            edits.push(TextEdit::insert_lines(text, offset, &lines, line_ending));
        }
    };
    let unnamed_end = end_offsets.get(&None).copied().unwrap_or_default();
    insert_lines(
        unnamed_end,
        serialize_new_keys(Some(old_root), new_root, separator)?,
    );
    let mut new_sections = Vec::new();
    for (name, new) in new_root.entries().filter(|(_, new)| new.is_collection()) {
        let mut lines = serialize_new_keys(old_root.get(name), new, separator)?;
        if let Some(end_offset) = end_offsets.get(&Some(name.as_str())) {
            insert_lines(*end_offset, lines);
        } else {
            new_sections.push(format!("[{name}]"));
            new_sections.append(&mut lines);
        }
    }
    insert_lines(text.len(), new_sections);
    Ok(apply_edits(text, edits))
}

/// Returns `=` if the first entry has no space before its value, and else ` = `.
fn detect_separator(text: &str, sections: &[Section]) -> &'static str {
    match sections.iter().find_map(|section| section.entries.first()) {
        Some(entry) if text[..entry.raw_range.start].ends_with('=') => "=",
        _ => " = ",
    }
}

/// Returns one line for each scalar of the map `new` whose key is not in `old`.
fn serialize_new_keys(
    old: Option<&Node>,
    new: &Node,
    separator: &str,
) -> Result<Vec<String>, Diagnostic> {
    let mut lines = Vec::new();
    for (key, value) in new.entries() {
        if !value.is_collection() && old.and_then(|old| old.get(key)).is_none() {
            lines.push(format!("{key}{separator}{}", serialize_value(value, "")?));
        }
    }
    Ok(lines)
}

fn serialize_value(node: &Node, quote: &str) -> Result<String, Diagnostic> {
    let value = node.as_str().unwrap_or_default();
    if !can_represent(value, quote) {
        return Err(
            Diagnostic::error("INI parsers would not all read the written value back")
                .with_help(QUOTING_HELP),
        );
    }
    Ok(format!("{quote}{value}{quote}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    fn parse_tree(text: &str) -> Node {
        build_tree(&parse_sections(text).unwrap(), &mut AmbiguousKeys::new())
    }

    #[test]
    fn parse_removes_quotes_and_comments() {
        let cases = [
            ("a=1\n[s]\nb : 2\n[t]\n", "{a: '1', s: {b: '2'}, t: {}}"),
            ("\u{feff}[s] ; c\r\n\ta.b = x y \r\n", "{s: {a.b: x y}}"),
            ("; c\n# d\nflag\na = x ; c\nb = x;y", "{a: x, b: x;y}"),
            (
                "a =\u{a0}1\r[s]\rb = 2\rc = 3",
                "{a: '1', s: {b: '2', c: '3'}}",
            ),
            ("a = #fff\nb = ; c\nc =\n", "{a: '#fff', b: '', c: ''}"),
            ("a = \"x ; y\" ; c\nb = 'z'", "{a: x ; y, b: z}"),
            (r#"a = """x";y""""#, r#"{a: 'x";y'}"#),
            (r#"a = "x" "y""#, r#"{a: '"x" "y"'}"#),
            ("[s]\na=1\n[t]\n[s]\nb=2", "{s: {a: '1', b: '2'}, t: {}}"),
        ];
        for (text, expected_yaml) in cases {
            let expected = parse_single_document(expected_yaml).unwrap();
            assert_eq!(parse_tree(text), expected, "{text}");
        }
    }

    #[test]
    fn rewrite_changes_only_written_values() {
        let cases = [
            ("[s]\na  = x ; c\n", "{s: {a: y}}", "[s]\na  = y ; c\n"),
            ("a = \"x\"", "{a: 'y;z'}", "a = \"y;z\""),
            ("a = \nb = ; c\n", "{a: x, b: y}", "a = x\nb = y ; c\n"),
            (
                "[s]\r\na=1\r\n\r\n[t]\r\n",
                "{s: {a: '1', b: x}, t: {c: y}, u: {d: z}, e: w}",
                "e=w\r\n[s]\r\na=1\r\nb=x\r\n\r\n[t]\r\nc=y\r\n[u]\r\nd=z\r\n",
            ),
        ];
        for (text, new_yaml, expected) in cases {
            let new_root = parse_single_document(new_yaml).unwrap();
            let actual = rewrite_document(text, &parse_tree(text), &new_root).unwrap();
            assert_eq!(actual, expected);
        }
    }

    #[test]
    fn can_represent_rejects_values_that_dialects_disagree_on() {
        let cases = [
            ("it's a=b", "", true),
            ("a#b", "", false),
            (" a", "", false),
            ("a#b", "\"", true),
            ("a\"b", "\"", false),
            ("a\nb", "\"", false),
        ];
        for (value, quote, expected) in cases {
            assert_eq!(can_represent(value, quote), expected, "{quote}{value}");
        }
    }
}
