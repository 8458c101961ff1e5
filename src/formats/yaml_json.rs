//! Embedded YAML and JSON. Both use the YAML parser and editor; JSON is validated separately.

use serde::de::IgnoredAny;

use super::format::Format;
use super::text_edit::{TextEdit, apply_edits, has_unterminated_line};
use crate::diagnostic::Diagnostic;
use crate::yaml::{self, BYTE_ORDER_MARK, Node, ParsedStream, Syntax, SyntaxError};

/// Parses `text`, whose `format` is YAML or JSON, and rejects duplicate keys.
pub(super) fn parse_stream(text: &str, format: Format) -> Result<ParsedStream, SyntaxError> {
    // Some invalid JSON, such as JSON with a `//` comment, is valid YAML with another meaning.
    if format == Format::Json || may_be_json_with_comments(text) {
        validate_json(text)?;
    }
    let stream = yaml::parse(text)?;
    for document in &stream.documents {
        yaml::check_no_duplicate_key(&document.root)?;
    }
    Ok(stream)
}

/// Returns the root of each document in `stream`, or one omitted root if there are no documents.
pub(super) fn collect_roots(stream: &ParsedStream) -> Vec<Node> {
    if stream.documents.is_empty() {
        let mut root = Node::default();
        root.set_omitted();
        return vec![root];
    }
    stream
        .documents
        .iter()
        .map(|document| document.root.clone())
        .collect()
}

/// Edits `text`, which parsed to `stream` and `old_roots`, so that it parses to `new_roots`.
///
/// A text that is a JSON collection stays JSON, even if `format` is YAML.
pub(super) fn rewrite_stream(
    text: &str,
    format: Format,
    stream: &ParsedStream,
    old_roots: &[Node],
    new_roots: &[Node],
) -> Result<String, Diagnostic> {
    let is_json =
        format == Format::Json || (old_roots[0].is_collection() && validate_json(text).is_ok());
    let syntax = if is_json { Some(Syntax::Json) } else { None };
    let roots: Vec<_> = new_roots.iter().cloned().map(Some).collect();
    let rewritten = yaml::rewrite_stream(text, stream, &roots, &[], syntax)?.to_string();
    // A later run could not remove the added lines again.
    if yaml::has_bare_carriage_return(text) && rewritten.lines().count() > text.lines().count() {
        let message = "cannot add a line to a text in which a line ends with a bare CR";
        return Err(Diagnostic::error(message).with_help("convert its line endings to LF or CRLF"));
    }
    // A later run would write JSON to a text that starts like JSON, so this run has to do so too.
    let root_start = old_roots[0].span().start();
    let starts_like_json = |text: &str| text.get(root_start..).is_some_and(yaml::looks_like_json);
    if roots.len() == 1 && starts_like_json(&rewritten) && !starts_like_json(text) {
        return Ok(
            yaml::rewrite_stream(text, stream, &roots, &[], Some(Syntax::Json))?.to_string(),
        );
    }
    Ok(rewritten)
}

/// Adds `root` to the first document of `text`, which has no value so far.
pub(super) fn insert_root(
    text: &str,
    format: Format,
    stream: &ParsedStream,
    root: &Node,
) -> String {
    let offset = stream
        .documents
        .first()
        .map_or(text.len(), |document| document.end());
    let mut lines = match format {
        Format::Yaml => yaml::to_document(root),
        _ => yaml::to_json(root) + "\n",
    };
    if has_unterminated_line(&text[..offset]) {
        lines.insert(0, '\n');
    }
    let lines = lines.replace('\n', yaml::detect_line_ending(text));
    apply_edits(text, vec![TextEdit::insert(offset, lines)])
}

/// Undoes [`insert_root`]: removes `root`, which was parsed from `text`, and its line break.
pub(super) fn remove_root(text: &str, root: &Node) -> String {
    let following = text[root.span().end()..]
        .trim_prefix('\r')
        .trim_prefix('\n');
    [&text[..root.span().start()], following].concat()
}

/// Checks that `text` is a sequence of JSON values.
fn validate_json(text: &str) -> Result<(), SyntaxError> {
    let deserializer = serde_json::Deserializer::from_str(text.trim_start_matches(BYTE_ORDER_MARK));
    for result in deserializer.into_iter::<IgnoredAny>() {
        if let Err(error) = result {
            // The message of `error` contains the line and column.
            return Err(SyntaxError::new(format!("invalid JSON: {error}"), 0));
        }
    }
    Ok(())
}

/// Returns whether `text` starts like JSON and has `//` or `/*` where a JSON token could start.
fn may_be_json_with_comments(text: &str) -> bool {
    let content = text.trim_start_matches(BYTE_ORDER_MARK).trim_start();
    if !content.starts_with(['{', '[']) {
        return false;
    }
    for comment_marker in ["//", "/*"] {
        for (offset, _) in text.match_indices(comment_marker) {
            if text[..offset].ends_with(can_precede_json_token) {
                return true;
            }
        }
    }
    false
}

fn can_precede_json_token(character: char) -> bool {
    character.is_whitespace() || "{[,".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_stream_rejects_invalid_json_and_duplicate_keys() {
        let cases = [
            ("{a: 1}", Format::Yaml, true),
            ("{a: 1}", Format::Json, false),
            ("\u{feff}{\"a\": 1}", Format::Json, true),
            ("{\n  // note\n  \"a\": 1}", Format::Yaml, false),
            ("{/* note */ \"a\": 1}", Format::Yaml, false),
            ("{url: 'https://example.com'}", Format::Yaml, true),
            ("{\"a\": \"b // c\"}", Format::Yaml, true),
            ("a: b // c", Format::Yaml, true),
            ("a: 1\na: 2\n", Format::Yaml, false),
        ];
        for (text, format, is_valid) in cases {
            assert_eq!(parse_stream(text, format).is_ok(), is_valid, "{text}");
        }
    }
}
