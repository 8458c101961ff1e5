//! Finds the byte ranges at which a text can be split into separately parsable chunks.
//!
//! The YAML functions search for line prefixes and do not parse, so a boundary can be invalid.
//! `chunks` detects that when it parses the ranges.

use std::ops::Range;

use indexmap::IndexMap;
use memchr::memmem;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::yaml::tree::layout::{self, BYTE_ORDER_MARK};

/// The minimum size of a chunk, except for the last one.
pub(super) const MIN_CHUNK_BYTES: usize = 32 << 10;

/// The number of leading bytes that are searched for a top-level `items` key.
const ITEMS_SEARCH_BYTES: usize = 4 * MIN_CHUNK_BYTES;

/// The chunks of a block-style map with an `items` list.
#[derive(Debug, PartialEq)]
pub(super) struct ItemChunks {
    /// The first range includes the text before the list. Each further range starts at an item.
    pub ranges: Vec<Range<usize>>,
    /// Whether the last range instead contains the map entries that follow the list.
    pub has_trailing_entries: bool,
}

/// Splits a YAML stream before `---` lines.
pub(super) fn split_documents(text: &str) -> Vec<Range<usize>> {
    split_before_marker(text, 0, "\n---")
}

/// Splits a block-style map between the items of its top-level `items` list, if it has one.
pub(super) fn split_yaml_items(text: &str) -> Option<ItemChunks> {
    let key_start = if text.starts_with("items:") {
        0
    } else {
        let prefix = &text.as_bytes()[..text.len().min(ITEMS_SEARCH_BYTES)];
        memmem::find(prefix, b"\nitems:")? + 1
    };
    let first_dash = layout::skip_trivia(text, key_start + "items:".len());
    let indent = layout::get_column(text, first_dash);
    let item_marker = format!("\n{}-", " ".repeat(indent));
    let mut ranges = split_before_marker(text, first_dash - indent, &item_marker);

    let list_end = ranges
        .par_iter()
        .find_map_first(|range| find_top_level_key(text, range))
        .unwrap_or(text.len());
    ranges.retain(|range| range.start < list_end);
    ranges.first_mut()?.start = 0;
    ranges.last_mut()?.end = list_end;

    let has_trailing_entries = list_end < text.len();
    if has_trailing_entries {
        ranges.push(list_end..text.len());
    }
    Some(ItemChunks {
        ranges,
        has_trailing_entries,
    })
}

/// Splits the `items` array of `text` before its elements, if `text` is a valid JSON object and
/// each element is an object with a key. The ranges cover all elements but the last one.
pub(super) fn split_json_items(text: &str) -> Option<Vec<Range<usize>>> {
    /// The keys are borrowed from `text`, and so locate their objects.
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Vec<IndexMap<&'a str, IgnoredAny, FxBuildHasher>>,
    }

    let list: List = serde_json::from_str(text).ok()?;
    let mut starts = Vec::new();
    for item in &list.items {
        let first_key = text.substr_range(item.keys().next()?)?;
        starts.push(text[..first_key.start].rfind('{')?);
    }
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for &[start, end] in starts.array_windows() {
        match ranges.last_mut() {
            Some(range) if range.len() < MIN_CHUNK_BYTES => range.end = end,
            _ => ranges.push(start..end),
        }
    }
    Some(ranges)
}

/// Splits after each top-level value, if `text` is a sequence of JSON values.
pub(super) fn split_json_values(text: &str) -> Option<Vec<Range<usize>>> {
    // `serde_json` does not accept a byte order mark.
    let json_start = layout::find_line_start(text, 0);
    let mut values =
        serde_json::Deserializer::from_str(&text[json_start..]).into_iter::<IgnoredAny>();
    let mut ranges = Vec::new();
    let mut start = 0;
    while let Some(value) = values.next() {
        if value.is_err() {
            return None;
        }
        let end = json_start + values.byte_offset();
        ranges.push(start..end);
        start = end;
    }
    Some(ranges)
}

/// Splits before each byte order mark that starts a line and follows a `---` line.
pub(super) fn split_files(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    for (offset, _) in text.match_indices(BYTE_ORDER_MARK) {
        let preceding = &text[..offset];
        if preceding.ends_with('\n') && get_last_line(preceding.trim_end()) == "---" {
            ranges.push(start..offset);
            start = offset;
        }
    }
    ranges.push(start..text.len());
    ranges
}

fn get_last_line(text: &str) -> &str {
    &text[layout::find_line_start(text, text.len())..]
}

/// Splits `text[start..]` into chunks of at least [`MIN_CHUNK_BYTES`], before lines that start
/// with `marker` followed by whitespace. `marker` includes the LF that precedes the line.
fn split_before_marker(text: &str, mut start: usize, marker: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let finder = memmem::Finder::new(marker);
    let mut ranges = Vec::new();
    while start < bytes.len() {
        let search_start = (start + MIN_CHUNK_BYTES).min(bytes.len());
        let next_marker = finder
            .find_iter(&bytes[search_start..])
            .map(|distance| search_start + distance)
            .find(|offset| {
                let next_byte = bytes.get(offset + marker.len());
                next_byte.is_some_and(u8::is_ascii_whitespace)
            });
        let end = next_marker.map_or(bytes.len(), |newline| newline + 1);
        ranges.push(start..end);
        start = end;
    }
    ranges
}

/// Returns the offset of the first unindented key whose preceding line break is in `range`.
fn find_top_level_key(text: &str, range: &Range<usize>) -> Option<usize> {
    let bytes = &text.as_bytes()[range.start..text.len().min(range.end + 1)];
    // Most chunks contain no key. This check has no branches, so the compiler can vectorize it.
    let has_key = bytes
        .array_windows()
        .fold(false, |result, pair| result | is_newline_before_key(pair));
    if !has_key {
        return None;
    }
    let distance = bytes.array_windows().position(is_newline_before_key)?;
    Some(range.start + distance + 1)
}

#[inline]
fn is_newline_before_key(&[byte, next_byte]: &[u8; 2]) -> bool {
    (byte == b'\n') & !matches!(next_byte, b' ' | b'-' | b'#' | b'\r' | b'\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_chunks(text: &str, ranges: Vec<Range<usize>>) -> Vec<&str> {
        ranges.into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn split_documents_splits_at_first_marker_after_minimum_size() {
        let padding = "x".repeat(MIN_CHUNK_BYTES);
        let expected = [
            format!("a\n---\n{padding}\n----\n---x\n"),
            format!("--- {padding}\r\n"),
            "---\r\nb\n---\nc\n".to_owned(),
        ];
        let text = expected.concat();
        assert_eq!(get_chunks(&text, split_documents(&text)), expected);
    }

    #[test]
    fn split_yaml_items_splits_at_top_level_items_and_next_key() {
        let padding = "x".repeat(MIN_CHUNK_BYTES);
        for indentation in ["", "  "] {
            let expected = [
                format!("kind: List\nitems:\n{indentation}- a: {padding}\n    - nested\n"),
                format!("{indentation}- b\n# comment\n\n"),
                format!("results:\n{indentation}- {padding}\n{indentation}- c\n"),
            ];
            let text = expected.concat();
            let chunks = split_yaml_items(&text).unwrap();
            assert!(chunks.has_trailing_entries);
            assert_eq!(get_chunks(&text, chunks.ranges), expected);
        }
    }

    #[test]
    fn split_yaml_items_requires_top_level_items_key() {
        assert_eq!(split_yaml_items("spec:\n  items:\n  - a\n"), None);
        let text = "items:\n- a\n";
        let chunks = split_yaml_items(text).unwrap();
        assert!(!chunks.has_trailing_entries);
        assert_eq!(get_chunks(text, chunks.ranges), [text]);
    }

    #[test]
    fn split_yaml_items_accepts_any_column() {
        let text = format!("items:{}[]", " ".repeat(ITEMS_SEARCH_BYTES));
        let chunks = split_yaml_items(&text).unwrap();
        assert_eq!(get_chunks(&text, chunks.ranges), [&text]);
    }

    #[test]
    fn split_json_items_splits_at_first_element_after_minimum_size() {
        let padding = "x".repeat(MIN_CHUNK_BYTES);
        let expected = [
            format!(r#"{{ "a": 1}}, {{"{{": "{padding}]"}} , "#),
            r#"{"b": {"c": 2}},{"d": 3},"#.to_owned(),
        ];
        let text = format!(r#"{{"items": [ {}{{"e": 4}}], "f": 5}}"#, expected.concat());
        assert_eq!(
            get_chunks(&text, split_json_items(&text).unwrap()),
            expected
        );
        assert_eq!(split_json_items(r#"{"items": [{}, {"a": 1}]}"#), None);
        assert_eq!(split_json_items("items: []"), None);
    }

    #[test]
    fn split_json_values_splits_after_each_value() {
        let text = "\u{feff}{}\n[1]\n";
        let ranges = split_json_values(text).unwrap();
        assert_eq!(get_chunks(text, ranges), ["\u{feff}{}", "\n[1]"]);
        assert_eq!(split_json_values("{}\na: 1"), None);
    }

    #[test]
    fn split_files_requires_marker_before_byte_order_mark() {
        let expected = ["\u{feff}a\n---\n", "\u{feff}b\n\u{feff}c\n"];
        let text = expected.concat();
        assert_eq!(get_chunks(&text, split_files(&text)), expected);
    }
}
