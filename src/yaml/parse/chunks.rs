//! Parses a text in chunks and joins the results: for speed if the text is large, and as a fallback
//! if it is a concatenation of several texts.
//!
//! A large text is split between documents, or between the items of a top-level `items` list. An
//! invalid boundary, such as one inside a quoted string or between an anchor and its alias, makes
//! a chunk fail to parse. The functions then return `None`, and the caller parses the whole text.

use std::ops::Range;

use rayon::prelude::*;

use super::builder::parse_range;
use super::document::{Document, ParsedStream};
use super::json::parse_json_elements;
use super::omission::OmittedRanges;
use super::split::{self, MIN_CHUNK_BYTES};
use crate::diagnostic::Span;
use crate::limits;
use crate::yaml::tree::{Node, Style, Value};

/// The size up to which a text is always parsed on one thread.
pub(super) const MAX_SEQUENTIAL_BYTES: usize = 4 * MIN_CHUNK_BYTES;

/// Parses a large `text` on several threads. Returns `None` if it is small or cannot be split.
pub(super) fn parse_in_parallel(text: &str) -> Option<ParsedStream> {
    if text.len() <= MAX_SEQUENTIAL_BYTES {
        return None;
    }
    parse_json_items(text)
        .or_else(|| parse_yaml_items(text))
        .or_else(|| parse_if_split(text, split::split_documents(text)))
}

/// Parses the concatenations that are not valid as one YAML stream:
///
/// - consecutive JSON values, as `jq` writes them;
/// - files that are joined with `---` and start with a byte order mark.
pub(super) fn parse_concatenated(text: &str) -> Option<ParsedStream> {
    if let Some(ranges) = split::split_json_values(text)
        && let Some(chunks) = parse_chunks(text, ranges)
    {
        return Some(concatenate_streams(chunks));
    }
    parse_if_split(text, split::split_files(text))
}

/// Parses `ranges` that each contain whole documents. Returns `None` for a single range.
fn parse_if_split(text: &str, ranges: Vec<Range<usize>>) -> Option<ParsedStream> {
    if ranges.len() < 2 {
        return None;
    }
    parse_chunks(text, ranges).map(concatenate_streams)
}

/// Parses a JSON object: the chunks of its `items` array separately, and then the remaining text.
fn parse_json_items(text: &str) -> Option<ParsedStream> {
    let ranges = split::split_json_items(text)?;
    let items_range = ranges.first()?.start..ranges.last()?.end;
    let chunks: Vec<Vec<Node>> = ranges
        .into_par_iter()
        .with_max_len(1)
        .map(|range| parse_json_elements(text, range))
        .collect::<Option<_>>()?;
    let mut items = Vec::from_iter(chunks.into_iter().flatten());
    let has_duplicate_key = items.iter().any(|item| item.has_duplicate_key);

    let omitted_ranges = OmittedRanges::new(text, [items_range]);
    let outer_text = &omitted_ranges.remaining_text;
    let mut stream = parse_range(outer_text, 0..outer_text.len()).ok()?;
    omitted_ranges.restore_spans(&mut stream);
    let root = &mut stream.documents.first_mut()?.root;
    root.has_duplicate_key |= has_duplicate_key;

    let list = root.as_map_mut()?.get_mut("items")?;
    // The remaining text has the last item.
    items.extend_from_slice(list.items());
    list.value = Value::from(items);
    list.has_duplicate_key |= has_duplicate_key;
    Some(stream)
}

/// Parses a block-style map whose `items` list is split into chunks.
///
/// The first chunk parses as a map that ends with `items`. The others parse as lists of further
/// items, except that the last one can be a map of the entries after `items`.
fn parse_yaml_items(text: &str) -> Option<ParsedStream> {
    let item_chunks = split::split_yaml_items(text)?;
    let chunks = parse_chunks(text, item_chunks.ranges)?;
    let alias_byte_count: usize = chunks.iter().map(|chunk| chunk.alias_byte_count).sum();
    if alias_byte_count > limits::MAX_VALUE_BYTES
        || chunks.iter().any(|chunk| chunk.documents.len() != 1)
    {
        return None;
    }

    let mut stream = concatenate_streams(chunks);
    let mut fragments = stream.documents.split_off(1);
    let document = &mut stream.documents[0];
    if document.root.style != Style::Block || fragments.iter().any(Document::has_start_marker) {
        return None;
    }
    for fragment in &fragments {
        document.body = Span::new(document.body.start(), fragment.body.end());
        include_fragment(&mut document.root, &fragment.root);
    }
    let trailing_fragment = if item_chunks.has_trailing_entries {
        fragments.pop()
    } else {
        None
    };

    let map = document.root.as_map_mut()?;
    let list = map.get_mut("items")?;
    if list.style != Style::Block {
        return None;
    }
    for mut fragment in fragments {
        include_fragment(list, &fragment.root);
        list.as_list_mut()?.append(fragment.root.as_list_mut()?);
    }
    if let Some(fragment) = trailing_fragment {
        for entry in fragment.root.as_map()?.entries() {
            map.insert_parsed_entry(entry.clone());
        }
    }
    if map.duplicate_key().is_some() {
        return None;
    }
    Some(stream)
}

/// Extends the span and the duplicate key flag of `collection` to include `fragment`.
fn include_fragment(collection: &mut Node, fragment: &Node) {
    collection.span = Span::new(collection.span.start(), fragment.span.end());
    collection.has_duplicate_key |= fragment.has_duplicate_key;
}

/// Parses all `ranges` of `text` in parallel. Returns `None` if any of them is invalid.
fn parse_chunks(text: &str, ranges: Vec<Range<usize>>) -> Option<Vec<ParsedStream>> {
    ranges
        .into_par_iter()
        .with_max_len(1)
        .map(|range| parse_range(text, range).ok())
        .collect()
}

fn concatenate_streams(chunks: Vec<ParsedStream>) -> ParsedStream {
    let mut stream = ParsedStream::default();
    for mut chunk in chunks {
        stream.documents.append(&mut chunk.documents);
        stream.aliases.append(&mut chunk.aliases);
        stream.has_anchor_or_merge_key |= chunk.has_anchor_or_merge_key;
    }
    stream
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Repeats `template` until the text is large enough for parallel parsing. Each `PADDING` in
    /// `template` is replaced with a long word.
    fn repeat_template(template: &str) -> String {
        let padding = "x".repeat(MAX_SEQUENTIAL_BYTES / 16);
        template.replace("PADDING", &padding).repeat(20)
    }

    #[test]
    fn parse_in_parallel_matches_sequential_values_and_spans() {
        let yaml_items = repeat_template("- a: PADDING\n  b: [1]\n");
        let json_items = repeat_template(
            r#"{"a": "PADDING", "b": ["\u00e9\/", 1.10, -0, 1e3, null, true, {"\n": {}}]}, "#,
        );
        let texts = [
            repeat_template("---\na: PADDING\n"),
            format!("items:\n{yaml_items}"),
            format!("kind: List\nitems:\n{yaml_items}- {{c: 1, c: 2}}\nresults: []\n"),
            format!(
                r#"{{"kind": "List", "items": [{json_items}{{"c": 1}}], "results": [{{"b": 2}}]}}"#
            ),
        ];
        for (index, text) in texts.iter().enumerate() {
            let actual = parse_in_parallel(text).unwrap().documents;
            let expected = parse_range(text, 0..text.len()).unwrap().documents;
            // Unlike `==`, the `Debug` output includes spans, styles and flags.
            let is_equal = format!("{actual:?}") == format!("{expected:?}");
            assert!(is_equal, "text {index}");
        }
    }

    #[test]
    fn parse_in_parallel_returns_none_for_small_or_unsplittable_text() {
        let items = repeat_template("- PADDING\n");
        let texts = [
            "a: 1\n---\nb: 2\n".to_owned(),
            format!("items:\n- &anchor a\n{items}- *anchor\n"),
            format!("kind: A\nitems:\n{items}kind: B\n"),
        ];
        for (index, text) in texts.iter().enumerate() {
            assert!(parse_in_parallel(text).is_none(), "text {index}");
            assert!(parse_range(text, 0..text.len()).is_ok(), "text {index}");
        }
    }
}
