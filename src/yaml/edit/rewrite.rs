//! Rewrites a whole stream from its modified trees, and verifies the result by reparsing it.

use super::context::detect_root_syntax;
use super::editor::Editor;
use super::output::RewrittenText;
use super::verbatim::build_lossy_edit_error;
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::yaml::emit::{Syntax, to_document, to_json};
use crate::yaml::parse::{ParsedStream, parse, parse_deferring};
use crate::yaml::tree::{Node, layout};

/// Edits `text`, from which `stream` was parsed, to contain `roots` followed by `added_roots`.
///
/// `roots` has one element per document of `stream`: its new root, or `None` to remove it. If
/// `root_syntax` is `None`, JSON syntax is used only in the documents that look like JSON.
///
/// Fails if the edits would drop a tag or an empty key, or if the result has other values.
pub fn rewrite_stream<'a>(
    text: &'a str,
    stream: &ParsedStream,
    roots: &[Option<Node>],
    added_roots: &[Node],
    root_syntax: Option<Syntax>,
) -> Result<RewrittenText<'a>, Diagnostic> {
    let get_syntax = |root: &Node| root_syntax.unwrap_or_else(|| detect_root_syntax(text, root));
    let line_ending = layout::detect_line_ending(text);
    let mut editor = Editor::new(text, line_ending);
    editor.edit_in_parallel(
        &Vec::from_iter(stream.documents.iter().zip(roots)),
        |editor, &(document, new_root)| match new_root {
            Some(root) => editor.update_root(&document.root, root, get_syntax(&document.root)),
            None => editor.push_edit(document.start..document.body.end(), ""),
        },
    );
    if !added_roots.is_empty() {
        // JSON values are appended only to a stream of JSON values, which has no `---` markers.
        let syntax = match stream.documents.last() {
            Some(last) if !last.has_start_marker() => get_syntax(&last.root),
            _ => Syntax::Block,
        };
        let appended = serialize_appended_documents(text, added_roots, syntax);
        editor.push_edit(text.len()..text.len(), &appended.replace('\n', line_ending));
        editor.needs_verification = true;
    }
    editor.finalize_edits(0..text.len(), &stream.aliases);
    if editor.is_lossy {
        return Err(build_lossy_edit_error());
    }

    let rewritten = RewrittenText::new(text, 0..text.len(), editor.edits);
    let expected_roots = roots.iter().flatten().chain(added_roots);
    if !editor.needs_verification {
        debug_assert!(
            has_expected_roots(&rewritten, stream, expected_roots),
            "an edit that preserved the structure of the text produced unexpected values"
        );
    } else if !has_expected_roots(&rewritten, stream, expected_roots) {
        return Err(build_verification_error());
    }
    Ok(rewritten)
}

/// Serializes `roots` as documents to append to `text`, with LF line endings.
fn serialize_appended_documents(text: &str, roots: &[Node], syntax: Syntax) -> String {
    let mut output = String::new();
    if !text.is_empty() && !text.ends_with('\n') {
        output.push('\n');
    }
    for root in roots {
        if syntax == Syntax::Json {
            output.push_str(&to_json(root));
            output.push('\n');
        } else {
            output.push_str("---\n");
            output.push_str(&to_document(root));
        }
    }
    output
}

/// Whether `rewritten` parses to `expected_roots`, ignoring null documents on both sides.
fn has_expected_roots<'a>(
    rewritten: &RewrittenText,
    original: &ParsedStream,
    expected_roots: impl Iterator<Item = &'a Node>,
) -> bool {
    let source = SourceFile::new("", rewritten.to_string());
    let result = match &original.deferral {
        Some(deferral) => parse_deferring(&source, deferral.key),
        None => parse(&source.text),
    };
    let Ok(stream) = result else {
        return false;
    };
    let actual_roots = stream.documents.iter().map(|document| &document.root);
    actual_roots
        .filter(|root| !root.is_null())
        .eq(expected_roots.filter(|root| !root.is_null()))
        && !stream.needs_complete_parse()
}

fn build_verification_error() -> Diagnostic {
    Diagnostic::error(
        "the edited YAML does not parse to the expected values, so no output was written",
    )
    .with_help(
        "write the edited fields as `key: value` lines with LF or CRLF line endings, \
         without tags or explicit `?` keys",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::tree::Text;

    /// Applies `modify` to the only document of `text` and returns the rewritten text.
    fn rewrite_document(text: &str, modify: impl Fn(&mut Node)) -> Result<String, Diagnostic> {
        let stream = parse(text).unwrap();
        let mut root = stream.documents[0].root.clone();
        modify(&mut root);
        Ok(rewrite_stream(text, &stream, &[Some(root)], &[], None)?.to_string())
    }

    /// Each case has a text, the JSON value to assign to its key `a`, and the expected result.
    fn assert_assignments(cases: &[(&str, &str, &str)]) {
        for (text, json, expected) in cases {
            let value: Node = serde_json::from_str(json).unwrap();
            let actual = rewrite_document(text, |root| root.entry("a").set(value.clone()));
            assert_eq!(actual.unwrap(), *expected, "{text:?}");
        }
    }

    #[test]
    fn renamed_key_keeps_its_position_comments_and_quotes() {
        let cases = [
            ("# c\nK: 1 # d\nb: 2\n", "x", "# c\nx: 1 # d\nb: 2\n"),
            ("'K':\n  a: 1 # d\n", "x", "'x':\n  a: 1 # d\n"),
            ("{K: 1, b: 2}\n", "${x}", "{\"${x}\": 1, b: 2}\n"),
            ("K: 1\n", "80", "\"80\": 1\n"),
        ];
        for (text, new_key, expected) in cases {
            let actual = rewrite_document(text, |root| {
                let get_new_key = |key: &Text| Some(key.replace('K', new_key).into());
                root.as_map_mut().unwrap().rename_keys(get_new_key).unwrap();
            });
            assert_eq!(actual.unwrap(), expected);
        }
    }

    #[test]
    fn replacement_preserves_style_and_comments() {
        assert_assignments(&[
            ("a:   'x' # c\n", r#""z""#, "a:   'z' # c\n"),
            ("a: # c\n", "1", "a: 1 # c\n"),
            ("a: !t x\n", "1", "a: 1\n"),
            ("a: yes\n", r#""yes""#, "a: \"yes\"\n"),
            ("a: x # c\n", r#"{"b": 1}"#, "a: # c\n  b: 1\n"),
            ("a:\n  # c\n  x\n", "[1]", "# c\na:\n- 1\n"),
            ("a: [1]\n", "[1, 2]", "a: [1, 2]\n"),
            ("a: |\n    x\n", r#""z\n""#, "a: |\n    z\n"),
            (r#"{"a":"x"}"#, "[\"z\"]", r#"{"a":["z"]}"#),
        ]);
    }

    #[test]
    fn added_key_follows_layout_of_siblings() {
        assert_assignments(&[
            ("b: 1 # c\r\n", "2", "b: 1 # c\r\na: 2\r\n"),
            ("{b: 1}", "2", "{b: 1, a: 2}"),
            ("{\n  \"b\": 1\n}", "2", "{\n  \"b\": 1,\n  \"a\": 2\n}"),
            ("<<: {a: 1}\n", "2", "<<: {a: 1}\na: 2\n"),
            ("b: |-\n  x", "2", "b: |-\n  x\na: 2"),
        ]);
    }

    #[test]
    fn alias_of_changed_anchor_is_expanded_verbatim() {
        assert_assignments(&[
            (
                "a: &x [yes, 1.10]\nb: *x\n",
                "2",
                "a: &x 2\nb: [yes, 1.10]\n",
            ),
            (
                "a: &x 2001-02-03T04:05:06Z\nb: *x\n",
                "2",
                "a: &x 2\nb: 2001-02-03T04:05:06Z\n",
            ),
            ("a: 1\nb: &x 1\nc: *x\n", "2", "a: 2\nb: &x 1\nc: *x\n"),
        ]);
    }

    #[test]
    fn removal_deletes_line_or_comma() {
        let cases = [
            ("b: 1\na: 2 # c\nd: 3\n", "b: 1\nd: 3\n"),
            ("{a: 1, b: 2}", "{b: 2}"),
            ("{b: 1, a: 2}", "{b: 1}"),
            ("a: 1\n", "{}\n"),
        ];
        for (text, expected) in cases {
            let actual = rewrite_document(text, |root| assert!(root.remove("a").is_some()));
            assert_eq!(actual.unwrap(), expected);
        }
    }

    #[test]
    fn rewrite_stream_rejects_edit_that_drops_tag() {
        let result = rewrite_document("a: &x !t b\nc: *x\n", |root| root.entry("a").set("d"));
        assert_eq!(
            result.unwrap_err().message,
            build_lossy_edit_error().message
        );
    }

    #[test]
    fn rewrite_stream_removes_and_appends_documents() {
        let cases = [
            ("a: 1\n---\nb: 2", "---\nb: 2\n---\nc: true\n"),
            ("{\"a\": 1}\n{\"b\": 2}\n", "\n{\"b\": 2}\n{\"c\": true}\n"),
        ];
        for (text, expected) in cases {
            let stream = parse(text).unwrap();
            let roots = [None, Some(stream.documents[1].root.clone())];
            let added_roots = [Node::from_iter([("c", Node::from(true))])];
            let rewritten = rewrite_stream(text, &stream, &roots, &added_roots, None);
            assert_eq!(rewritten.unwrap().to_string(), expected);
        }
    }
}
