//! The code that `.env` and `.properties` share: both are a flat list of keys with string values.
//!
//! Each format provides a [`FlatCodec`]. This module converts its [`Entry`] list to a tree, and
//! writes changes back one value at a time.

use std::collections::HashMap;
use std::ops::Range;

use super::text_edit::{TextEdit, apply_edits};
use crate::diagnostic::Diagnostic;
use crate::yaml::{self, Map, Node, NodePath, SyntaxError};

/// The parser and the serializers of one flat format.
pub(super) struct FlatCodec {
    /// Parses a whole text into its entries, in source order and including duplicate keys.
    pub parse_entries: fn(text: &str) -> Result<Vec<Entry>, SyntaxError>,
    /// Escapes the key of a new entry.
    pub serialize_key: fn(key: &str) -> String,
    /// Quotes or escapes `value`. `old_raw_value` is the source text that it replaces, if any.
    pub serialize_value: fn(value: &str, old_raw_value: &str) -> Result<String, Diagnostic>,
}

/// One key and its value, both unescaped.
#[derive(Debug)]
pub(super) struct Entry {
    pub key: String,
    pub value: String,
    /// The byte range of the value in the text, including its quotes.
    pub raw_range: Range<usize>,
    /// Whether a separator follows the key. A `.properties` key can stand alone on its line.
    pub has_separator: bool,
}

/// An unescaped key or value, and the input that follows it.
pub(super) struct Token<'a> {
    pub value: String,
    pub remaining: &'a str,
}

/// Why consumers can disagree about the value of a key.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ambiguity {
    Repeated,
    /// Some INI dialects continue the value on the next line.
    Continued,
}

/// The ambiguous keys of a document, by their path from its root.
pub(super) type AmbiguousKeys = HashMap<NodePath, Ambiguity>;

/// Parses `text` into a map of strings. The last entry of a repeated key takes effect.
pub(super) fn parse_document(
    codec: &FlatCodec,
    text: &str,
    ambiguous_keys: &mut AmbiguousKeys,
) -> Result<Node, SyntaxError> {
    let mut map = Map::default();
    for entry in (codec.parse_entries)(text)? {
        if map.get(&entry.key).is_some() {
            ambiguous_keys.insert(NodePath::from_keys(&[&entry.key]), Ambiguity::Repeated);
        }
        map.insert(entry.key.as_str(), entry.value.as_str());
    }
    Ok(map.into())
}

/// Replaces the values in `text` that differ in `new_root`, and adds and removes keys to match it.
///
/// `text` must have been parsed successfully. Non-string values are written as empty strings, so
/// the caller must check that the result parses to `new_root`.
pub(super) fn rewrite_document(
    codec: &FlatCodec,
    text: &str,
    new_root: &Node,
) -> Result<String, Diagnostic> {
    let entries = (codec.parse_entries)(text).unwrap_or_default();
    let last_index_by_key: HashMap<&str, usize> = entries
        .iter()
        .enumerate()
        .map(|(index, entry)| (entry.key.as_str(), index))
        .collect();

    let mut edits = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        if new_root.get(&entry.key).is_none() {
            edits.push(TextEdit::remove_lines(text, &entry.raw_range));
            continue;
        }
        let is_overridden = last_index_by_key[entry.key.as_str()] != index;
        let new_value = new_root.get_str(&entry.key);
        if is_overridden || new_value == entry.value {
            continue;
        }
        let range = entry.raw_range.clone();
        let mut replacement = (codec.serialize_value)(new_value, &text[range.clone()])?;
        if !entry.has_separator {
            replacement.insert(0, '=');
        }
        edits.push(TextEdit { range, replacement });
    }

    let mut new_lines = Vec::new();
    for (key, value) in new_root.entries() {
        if !last_index_by_key.contains_key(key.as_str()) {
            let raw_key = (codec.serialize_key)(key);
            let raw_value = (codec.serialize_value)(value.as_str().unwrap_or_default(), "")?;
            new_lines.push(format!("{raw_key}={raw_value}"));
        }
    }
    if !new_lines.is_empty() {
        let line_ending = yaml::detect_line_ending(text);
        edits.push(TextEdit::insert_lines(
            text,
            text.len(),
            &new_lines,
            line_ending,
        ));
    }
    Ok(apply_edits(text, edits))
}

/// Returns the byte offset in `text` at which its `suffix` starts.
pub(super) fn get_suffix_offset(text: &str, suffix: &str) -> usize {
    text.len() - suffix.len()
}

/// Returns the byte offset of the first line break in `text`, or else the length of `text`.
pub(super) fn find_line_end(text: &str) -> usize {
    text.find(['\r', '\n']).unwrap_or(text.len())
}

/// Returns the offset of the first of `markers` that follows a space or a tab, or else the length
/// of `line`.
pub(super) fn find_comment_start(line: &str, markers: &[char]) -> usize {
    line.match_indices(markers)
        .map(|(offset, _)| offset)
        .find(|offset| line[..*offset].ends_with([' ', '\t']))
        .unwrap_or(line.len())
}
