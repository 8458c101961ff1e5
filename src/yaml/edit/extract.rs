//! Extracts one map from a larger text as a standalone document, preserving its formatting.

use std::ops::Range;

use super::context::detect_root_syntax;
use super::editor::Editor;
use super::output::RewrittenText;
use super::verbatim::{build_lossy_edit_error, copy_verbatim};
use crate::diagnostic::Diagnostic;
use crate::yaml::emit::to_document;
use crate::yaml::parse::{Alias, ParsedStream, parse_single_document};
use crate::yaml::tree::layout::{self, BYTE_ORDER_MARK};
use crate::yaml::tree::{Node, Style};

/// Serializes `new` as a document with LF line endings, and with the comments and formatting of
/// `old`. `old` is a map in `stream`, which was parsed from `text`.
///
/// If the extracted text does not parse to `new`, the result has the default formatting instead.
/// Fails if the result would lack a custom tag or an empty key.
pub fn extract_document(
    text: &str,
    stream: &ParsedStream,
    old: &Node,
    new: &Node,
) -> Result<String, Diagnostic> {
    let SourceRegion { range, indent } = find_source_region(text, stream, old);
    let aliases = find_aliases_in_range(&stream.aliases, &range);
    let mut editor = Editor::new(text, "\n");
    editor.update_root(old, new, detect_root_syntax(text, old));
    editor.finalize_edits(range.clone(), aliases);

    let rewritten = RewrittenText::new(text, range, editor.edits);
    let mut document = normalize_lines(rewritten.to_segments().concat(), indent);
    let lacks_final_newline = !document.ends_with('\n');
    if lacks_final_newline {
        document.push('\n');
    }

    let mut is_lossy = editor.is_lossy;
    let needs_verification = editor.needs_verification
        || lacks_final_newline
        || indent > 0
        || !aliases.is_empty()
        || cfg!(debug_assertions);
    if needs_verification && !parse_single_document(&document).is_ok_and(|root| root == *new) {
        document = to_document(&copy_verbatim(text, new, &mut is_lossy));
    }
    if is_lossy {
        return Err(build_lossy_edit_error());
    }
    Ok(document)
}

/// The part of a text that belongs to one map.
struct SourceRegion {
    range: Range<usize>,
    /// The number of spaces to remove from each line after the first.
    indent: usize,
}

/// Returns the document body if `node` is a root, and otherwise the text of `node` itself.
fn find_source_region(text: &str, stream: &ParsedStream, node: &Node) -> SourceRegion {
    let start = node.span.start();
    let preceding_count = stream
        .documents
        .partition_point(|document| document.start <= start);
    match stream.documents[..preceding_count].last() {
        Some(document) if document.root.span == node.span => SourceRegion {
            range: document.body.range(),
            indent: 0,
        },
        _ if node.style == Style::Block => SourceRegion {
            range: start..layout::find_next_line_start(text, node.span.end()),
            indent: layout::get_column(text, start),
        },
        _ => SourceRegion {
            range: node.span.range(),
            indent: 0,
        },
    }
}

/// Returns those of `sorted_aliases` that start in `range`.
fn find_aliases_in_range<'a>(sorted_aliases: &'a [Alias], range: &Range<usize>) -> &'a [Alias] {
    let start_index = sorted_aliases.partition_point(|alias| alias.span.start() < range.start);
    let remaining = &sorted_aliases[start_index..];
    &remaining[..remaining.partition_point(|alias| alias.span.start() < range.end)]
}

/// Converts CRLF to LF, and removes the byte order mark, leading empty lines, and `indent` spaces
/// after each line break.
fn normalize_lines(mut document: String, indent: usize) -> String {
    // Most documents need none of these replacements, each of which copies the text.
    if indent > 0 || document.contains('\r') || !document.is_ascii() {
        let indented_line_break = format!("\n{}", " ".repeat(indent));
        document = document
            .replacen("\n\u{feff}", "\n", 1)
            .trim_start_matches(BYTE_ORDER_MARK)
            .replace("\r\n", "\n")
            .replace(&indented_line_break, "\n");
    }
    let leading_newline_count = document.len() - document.trim_start_matches('\n').len();
    document.drain(..leading_newline_count);
    document
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse::parse;

    /// Extracts `old` with its key `a` set to 2.
    fn extract_modified(
        text: &str,
        stream: &ParsedStream,
        old: &Node,
    ) -> Result<String, Diagnostic> {
        let mut new = old.clone();
        new.entry("a").set(2_i64);
        extract_document(text, stream, old, &new)
    }

    #[test]
    fn extract_document_keeps_comments_of_root() {
        let text = "b: 1\r\n---\r\n# c\r\na:  1\r\n---\r\nd: 1\r\n";
        let stream = parse(text).unwrap();
        let document = extract_modified(text, &stream, &stream.documents[1].root);
        assert_eq!(document.unwrap(), "# c\na:  2\n");
    }

    #[test]
    fn extract_document_converts_list_item_to_standalone_document() {
        let cases = [
            ("- x\n- a: 1\n  b: 'c' # d\n", "a: 2\nb: 'c' # d\n"),
            ("[x, {a: 1}]", "{a: 2}\n"),
            // The anchor is outside the item, so the default formatting is used.
            ("- &x c\n- a: 1 # d\n  b: *x\n", "a: 2\nb: c\n"),
            ("- &x c\n- {a: 1, b: *x, d: yes}", "a: 2\nb: c\nd: yes\n"),
        ];
        for (text, expected) in cases {
            let stream = parse(text).unwrap();
            let item = &stream.documents[0].root.items()[1];
            assert_eq!(extract_modified(text, &stream, item).unwrap(), expected);
        }
    }

    #[test]
    fn extract_document_rejects_result_without_tag() {
        for text in [
            "- x\n- a: &x !t b\n  c: *x\n",
            "- &x b\n- {a: 1, b: *x, c: !t d}",
        ] {
            let stream = parse(text).unwrap();
            let item = &stream.documents[0].root.items()[1];
            let error = extract_modified(text, &stream, item).unwrap_err();
            assert_eq!(error.message, build_lossy_edit_error().message);
        }
    }
}
