//! The entry points of the parser, which select a parsing strategy and validate the result.

use super::builder::parse_range;
use super::chunks::{parse_concatenated, parse_in_parallel};
use super::document::{ParsedStream, SyntaxError};
use crate::yaml::tree::{Node, Style};

/// Parses a stream of YAML documents or of JSON values.
///
/// Duplicate keys are not an error here; see [`check_no_duplicate_key`].
pub fn parse(text: &str) -> Result<ParsedStream, SyntaxError> {
    if let Some(stream) = parse_in_parallel(text) {
        return Ok(stream);
    }
    parse_range(text, 0..text.len()).or_else(|error| parse_concatenated(text).ok_or(error))
}

/// Parses `text`, which must contain at most one non-empty document and no duplicate key.
///
/// Returns the root of that document, or null if there is none.
pub fn parse_single_document(text: &str) -> Result<Node, SyntaxError> {
    let mut documents = parse(text)?
        .documents
        .into_iter()
        .filter(|document| document.root.style != Style::Empty);
    let root = documents.next().map_or_default(|document| document.root);
    if let Some(second_document) = documents.next() {
        let message = "expected one YAML document, but a second document starts here";
        return Err(SyntaxError::new(message, second_document.start));
    }
    check_no_duplicate_key(&root)?;
    Ok(root)
}

/// Fails if the source text of any map in the tree `root` contains the same key twice.
pub fn check_no_duplicate_key(root: &Node) -> Result<(), SyntaxError> {
    if let Some((key, span)) = root.find_duplicate_key() {
        let message = format!("duplicate key `{key}`");
        return Err(SyntaxError::new(message, span.start()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::emit::to_json;
    use crate::yaml::tree::KUBECTL_BOOLEANS;

    #[test]
    fn parse_accepts_streams_and_concatenated_files() {
        let texts = [
            "a: 1\n---\nb: 2\n",
            "{\"a\": 1}\n{\"b\": 2}\n",
            "\u{feff}a: 1\n---\n\u{feff}b: 2\n",
        ];
        for text in texts {
            let mut documents = parse(text).unwrap().documents;
            // A file that ends with `---` contributes an empty document.
            documents.retain(|document| document.root.style != Style::Empty);
            let roots = Vec::from_iter(documents.iter().map(|document| to_json(&document.root)));
            assert_eq!(roots, [r#"{"a": 1}"#, r#"{"b": 2}"#], "{text:?}");
        }
    }

    #[test]
    fn parse_single_document_ignores_empty_documents() {
        assert_eq!(parse_single_document("").unwrap(), Node::default());
        let root = parse_single_document("---\n---\na\n---\n").unwrap();
        assert_eq!(root, Node::from("a"));
    }

    #[test]
    fn parse_single_document_rejects_second_document_and_duplicate_key() {
        for (text, expected_offset) in [("a: 1\n---\nb: 2\n", 5), ("a: [{b: 1, b: 2}]", 11)] {
            let error = parse_single_document(text).unwrap_err();
            assert_eq!(error.offset, expected_offset, "{text:?}");
        }
    }

    #[test]
    fn with_booleans_converts_only_parsed_plain_scalars() {
        let mut root = parse_single_document("{a: [yes, 'yes', N], b: off}").unwrap();
        root.entry("b").set("off");
        assert_eq!(
            to_json(&root.with_booleans(&KUBECTL_BOOLEANS)),
            r#"{"a": [true, "yes", false], "b": "off"}"#
        );
    }
}
