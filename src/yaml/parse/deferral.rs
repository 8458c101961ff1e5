//! Parses a large text except for the values of one key, each of which is parsed when it is read.
//!
//! The extent of such a value is found from the indentation of its lines. The parse of the
//! remaining text confirms that each key is a real one, and not part of a string.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use memchr::memmem;

use super::builder::parse_range;
use super::chunks::MAX_SEQUENTIAL_BYTES;
use super::document::{Deferral, ParsedStream, SyntaxError};
use super::omission::OmittedRanges;
use super::stream::parse;
use crate::diagnostic::{SourceFile, Span};
use crate::yaml::tree::{Map, MaybeDeferred, Node, Style, Value, layout};

/// The location of a block map whose key is alone on its line.
struct BlockValue {
    /// The offset after the colon of the key.
    colon_end: usize,
    /// From the first key of the map to the end of its last line, without the line break.
    span: Span,
}

/// Like [`parse`], but a block map that is the value of `key` may be parsed only when it is read.
///
/// Such a map is empty if it turns out to be invalid, or to need the rest of the text. The caller
/// must therefore check [`ParsedStream::needs_complete_parse`] before it uses any result.
pub fn parse_deferring(
    source: &Arc<SourceFile>,
    key: &'static str,
) -> Result<ParsedStream, SyntaxError> {
    match try_parse_deferring(source, key) {
        Some(stream) => Ok(stream),
        None => parse(&source.text),
    }
}

fn try_parse_deferring(source: &Arc<SourceFile>, key: &'static str) -> Option<ParsedStream> {
    let text = &source.text;
    if text.len() <= MAX_SEQUENTIAL_BYTES {
        return None;
    }
    let values = find_block_values(text, key);
    if values.is_empty() {
        return None;
    }
    let ranges = values.iter().map(|value| value.colon_end..value.span.end());
    let omitted_ranges = OmittedRanges::new(text, ranges);
    let mut stream = parse(&omitted_ranges.remaining_text).ok()?;
    // An alias in an omitted value would have to be expanded when its anchor is edited.
    if stream.has_anchor_or_merge_key {
        return None;
    }
    omitted_ranges.restore_spans(&mut stream);

    let has_failed = Arc::new(AtomicBool::new(false));
    let mut remaining_values = values.iter().peekable();
    for document in &mut stream.documents {
        document.root.walk_parsed_mut(&mut |node| {
            if node.style == Style::Empty
                && let Some(value) =
                    remaining_values.next_if(|value| value.span.end() == node.span.end())
            {
                *node = build_deferred_node(source, value, has_failed.clone());
            }
        });
    }
    if remaining_values.next().is_some() {
        return None;
    }
    stream.deferral = Some(Deferral { key, has_failed });
    Some(stream)
}

/// Finds each line that has only `key` and a colon, and is followed by more indented lines.
fn find_block_values(text: &str, key: &str) -> Vec<BlockValue> {
    let key_with_colon = format!("{key}:");
    let finder = memmem::Finder::new(&key_with_colon);
    let mut values = Vec::new();
    let mut offset = 0;
    while let Some(distance) = finder.find(&text.as_bytes()[offset..]) {
        let key_start = offset + distance;
        let colon_end = key_start + key_with_colon.len();
        offset = colon_end;
        if text[colon_end..].starts_with(['\r', '\n'])
            && let Some(indentation) = layout::get_indentation(text, key_start)
        {
            let lines = find_indented_lines(text, colon_end, indentation.len());
            offset = lines.end;
            let content = text[lines.clone()].trim_ascii_start();
            let start = lines.end - content.len();
            let content = content.strip_suffix('\n').unwrap_or(content);
            let content = content.strip_suffix('\r').unwrap_or(content);
            if starts_with_key(content) && ends_with_value(content) {
                let span = Span::new(start, start + content.len());
                values.push(BlockValue { colon_end, span });
            }
        }
    }
    values
}

/// Whether `content` starts with a word and a colon, so that it can only be a block map.
fn starts_with_key(content: &str) -> bool {
    let after_word = content.trim_start_matches(char::is_alphanumeric);
    after_word.len() < content.len()
        && matches!(after_word.as_bytes(), [b':', b' ' | b'\r' | b'\n', ..])
}

/// Whether `content` certainly ends where its last value does. Only the parser can tell whether a
/// `#` starts a comment, and whether trailing whitespace is part of a block scalar.
fn ends_with_value(content: &str) -> bool {
    let last_line = &content[layout::find_line_start(content, content.len())..];
    !last_line.contains('#') && !content.ends_with(char::is_whitespace)
}

/// Returns the lines after that of `offset` which are blank or have more than `indent` spaces.
fn find_indented_lines(text: &str, offset: usize, indent: usize) -> Range<usize> {
    let start = layout::find_next_line_start(text, offset);
    let deeper_indentation = " ".repeat(indent + 1);
    let mut end = start;
    while end < text.len() {
        let next_line_start = layout::find_next_line_start(text, end);
        let line = &text[end..next_line_start];
        if !line.starts_with(&deeper_indentation) && !line.trim_ascii().is_empty() {
            break;
        }
        end = next_line_start;
    }
    start..end
}

fn build_deferred_node(
    source: &Arc<SourceFile>,
    value: &BlockValue,
    has_failed: Arc<AtomicBool>,
) -> Node {
    let span = value.span;
    // The last line break is part of the value of a block scalar.
    let range = value.colon_end..layout::find_next_line_start(&source.text, span.end());
    let parse_map = {
        let source = source.clone();
        let range = range.clone();
        move || {
            parse_independent_map(&source.text, range, span).unwrap_or_else(|| {
                has_failed.store(true, Ordering::Relaxed);
                Map::default()
            })
        }
    };
    let map = MaybeDeferred::defer(source.clone(), range, parse_map);
    Node {
        span,
        style: Style::Block,
        ..Value::Map(map.into()).into()
    }
}

/// Parses `text[range]`. Returns `None` unless it is a block map with `expected_span` that has
/// nothing which the stream or the map's ancestors must record.
fn parse_independent_map(text: &str, range: Range<usize>, expected_span: Span) -> Option<Map> {
    let stream = parse_range(text, range).ok()?;
    let [document] = &stream.documents[..] else {
        return None;
    };
    let root = &document.root;
    if root.span != expected_span || root.has_duplicate_key || stream.has_anchor_or_merge_key {
        return None;
    }
    root.as_map().cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Appends a document to `text` that makes it large enough for deferral.
    fn build_source(text: &str) -> Arc<SourceFile> {
        let padding = "x".repeat(MAX_SEQUENTIAL_BYTES);
        SourceFile::new("input.yaml", format!("{text}---\n{padding}\n"))
    }

    /// Reads every node. Unlike `==`, the `Debug` output includes spans, styles and flags.
    fn describe_documents(stream: &ParsedStream) -> String {
        format!("{:?}", stream.documents)
    }

    #[test]
    fn deferred_values_have_same_nodes_and_spans_as_complete_parse() {
        for text in [
            "schema:\n  a: 1\n",
            "- b:\n    schema:\n      a: |\n        é\n\n      c: [1]\n- schema: {}\n",
            "schema:\r\n  a: >\r\n    b\r\nc:\r\n  schema:\r\n    schema:\r\n      d:\r\ne: 1\r\n",
            "schema:\n  a: 'b\n    c'\n# comment\nd: 1\n---\nschema:\n e: f\n",
        ] {
            let source = build_source(text);
            let stream = try_parse_deferring(&source, "schema").unwrap();
            let expected = parse(&source.text).unwrap();
            let is_equal = describe_documents(&stream) == describe_documents(&expected);
            assert!(is_equal, "{text:?}");
            assert!(!stream.needs_complete_parse(), "{text:?}");
        }
    }

    #[test]
    fn text_is_parsed_completely_if_lines_are_not_an_independent_map() {
        for text in [
            "a: |\n  schema:\n    b: 1\n",
            "a: '\n  schema:\n    b: 1\n  '\n",
            "a: &x 1\nschema:\n  b: *x\n",
            "schema:\n  b: &x 1\na: *x\n",
            "schema:\n  a: 1\n# comment\n  b: 2\n",
            "schema:\n  a: |+\n    b\n\nc: 1\n",
            "schema:\n  a: 1 # comment\n",
            "schema:\n  a: 1\n  # comment\n",
            "schema:\n  - a\n",
            "schema:\n  text\n",
            "{\n schema:\n  null,\n  a: 1\n}\n",
            "schema:\nb: 1\n",
        ] {
            let stream = try_parse_deferring(&build_source(text), "schema");
            assert!(stream.is_none(), "{text:?}");
        }
    }

    #[test]
    fn reading_unusual_value_requests_complete_parse() {
        for value in ["a: [", "a: 1\n  a: 2", "a: &x 1\n  b: *x"] {
            let source = build_source(&format!("schema:\n  {value}\n"));
            let stream = try_parse_deferring(&source, "schema").unwrap();
            let schema = stream.documents[0].root.get("schema").unwrap();
            assert!(!stream.needs_complete_parse(), "{value:?}");
            assert_eq!(schema.child_count(), 0);
            assert!(stream.needs_complete_parse(), "{value:?}");
        }
    }
}
