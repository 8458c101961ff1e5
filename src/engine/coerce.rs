//! Converts values to text, and decodes the bytes and YAML tags in them.
//!
//! `target::conversion` decides which conversion a field requires.

use crate::diagnostic::Diagnostic;
use crate::encoding;
use crate::krm::{ResourceId, fields};
use crate::rules::RuleSyntax;
use crate::schema::ResourceSchema;
use crate::yaml::{self, Node, NodePath, PathSegment, Spelling, TagKind, Text, Value};

/// Decodes the content of a file, without a byte order mark and with LF line endings.
pub fn decode_file_text(bytes: &[u8]) -> Result<Text, Diagnostic> {
    let Some(text) = encoding::decode_text(bytes) else {
        return Err(Diagnostic::error("the value is not UTF-8 text")
            .with_help("bytes can only go into a Secret's `data` or a ConfigMap's `binaryData`"));
    };
    let text = text.trim_start_matches('\u{feff}');
    Ok(text.replace("\r\n", "\n").into())
}

/// Converts `value` to text for a rule with `syntax`.
///
/// In the native syntax, a scalar keeps its spelling and null is an error. Otherwise the text is
/// the one that kpt produces.
pub fn convert_to_text(value: &Node, syntax: RuleSyntax) -> Result<Text, Diagnostic> {
    if syntax.is_native() {
        if value.is_null() {
            return Err(
                Diagnostic::error("the value is null, which cannot be converted to text")
                    .with_help("set the value in the source, or specify a `default`"),
            );
        }
        match value.get_spelling() {
            Spelling::Canonical if value.is_number() => {
                return Ok(yaml::to_go_json(&decode_all_bytes(value.clone())?).into());
            }
            Spelling::Canonical => {}
            Spelling::Custom(spelling) => return Ok(spelling),
            Spelling::Unknown => {
                return Err(Diagnostic::error(
                    "the input has too many distinct spellings of numbers to keep that of the \
                     value",
                )
                .with_help("quote the value in the source"));
            }
        }
    }
    Ok(yaml::to_plain_string(&decode_all_bytes(value.clone())?))
}

/// Decodes all bytes in `value` as text, and fails if `value` cannot be stored as JSON.
pub fn decode_all_bytes(mut value: Node) -> Result<Node, Diagnostic> {
    value.try_walk_mut(&mut NodePath::default(), &mut make_storable)?;
    Ok(value)
}

/// Decodes the bytes in `value` that are text. A template can still encode or hash the others.
pub fn decode_utf8_bytes(mut value: Node) -> Node {
    value.walk_mut(&mut NodePath::default(), |_, node| {
        if let Value::Bytes(bytes) = &node.value
            && let Ok(text) = decode_file_text(bytes)
        {
            *node = text.into();
        }
    });
    value
}

/// Decodes the base64 string `text` to a string, or to bytes if it is not UTF-8. `None` if `text`
/// is not base64.
pub fn decode_base64(text: &str) -> Option<Node> {
    Some(
        match String::from_utf8(encoding::from_base64(text.as_bytes())?) {
            Ok(decoded) => decoded.into(),
            Err(error) => Value::Bytes(error.into_bytes().into()).into(),
        },
    )
}

/// Decodes `node`, which is at `path` of the resource `id`. Returns `None` unless it is valid
/// base64 in a field that rules read decoded.
pub fn decode_base64_field(id: &ResourceId, path: &NodePath, node: &Node) -> Option<Node> {
    if !fields::is_base64(id, path) {
        return None;
    }
    decode_base64(node.as_str()?)
}

/// Decodes each `!!binary` scalar in `value`, and fails if `value` has an application tag.
pub fn resolve_tags(value: &mut Node) -> Result<(), Diagnostic> {
    // A mutable walk copies every shared subtree.
    if !contains_tag(value) {
        return Ok(());
    }
    value.try_walk_mut(&mut NodePath::default(), &mut |_, node| {
        match node.get_tag() {
            Some(TagKind::Application) => {
                return Err(Diagnostic::error(
                    "the source has an application tag such as `!vault`, so its text is not its \
                     value",
                )
                .with_help("resolve the tag before this function runs, or remove it"));
            }
            Some(TagKind::Binary) => {
                *node = node.as_str().and_then(decode_base64).ok_or_else(|| {
                    Diagnostic::error("the source has the tag `!!binary`, but is not base64")
                })?;
            }
            Some(TagKind::Standard) | None => {}
        }
        Ok(())
    })
}

fn contains_tag(node: &Node) -> bool {
    node.get_tag().is_some() || node.children().any(|(_, child)| contains_tag(child))
}

/// Replaces each null in `value` with the empty string where Kubernetes reads it as one. `value` is
/// the node at `path` of a resource with `schema`.
pub fn replace_null_strings(schema: ResourceSchema, path: &NodePath, value: &mut Node) {
    let mut null_paths = Vec::new();
    value.walk(&mut NodePath::default(), &mut |subpath, node| {
        if node.is_null() && schema.reads_null_as_empty(&path.join_segments(subpath)) {
            null_paths.push(subpath.clone());
        }
    });
    for null_path in &null_paths {
        if let Some(node) = value.get_by_path_mut(null_path) {
            node.set("");
        }
    }
}

/// Decodes `node` as text if it is bytes, and fails if JSON cannot represent it. `path` is the path
/// of `node`.
pub fn make_storable(path: &NodePath, node: &mut Node) -> Result<(), Diagnostic> {
    let result = match &node.value {
        Value::Bytes(bytes) => decode_file_text(bytes).map(|text| *node = text.into()),
        Value::Float(float) if !float.is_finite() => Err(Diagnostic::error(
            "the value is not a finite number, which Kubernetes cannot store",
        )),
        _ => Ok(()),
    };
    result.map_err(|diagnostic| add_key_context(diagnostic, path))
}

/// Names the map key at the end of `path`. For a directory source, that is the file name.
fn add_key_context(diagnostic: Diagnostic, path: &NodePath) -> Diagnostic {
    match path.last().and_then(PathSegment::as_key) {
        Some(key) => diagnostic.with_context(format!("`{key}`")),
        None => diagnostic,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Node {
        yaml::parse_single_document(text).unwrap()
    }

    #[test]
    fn convert_to_text_keeps_spelling_only_in_native_syntax() {
        // (value, native text, kpt's text)
        let cases = [
            ("1.10", Some("1.10"), "1.1"),
            ("012345670123", Some("012345670123"), "1402433619"),
            ("1234e56", Some("1234e56"), "1.234e+59"),
            ("1234567.5", Some("1234567.5"), "1.2345675e+06"),
            ("-0", Some("-0"), "0"),
            ("True", Some("True"), "true"),
            ("{v: 1.10}", Some(r#"{"v":1.1}"#), r#"{"v":1.1}"#),
            ("~", None, "null"),
        ];
        for (text, expected_native, expected_kpt) in cases {
            let native = convert_to_text(&parse(text), RuleSyntax::Splice);
            assert_eq!(native.ok().as_deref(), expected_native);
            let kpt = convert_to_text(&parse(text), RuleSyntax::KptAnnotation);
            assert_eq!(kpt.unwrap(), expected_kpt);
        }
    }

    #[test]
    fn resolve_tags_decodes_binary_and_rejects_application_tags() {
        let cases = [
            ("[!!binary aGk=]", Some("[hi]")),
            ("!!timestamp 2027-01-02", Some("2027-01-02")),
            ("!!str 1", Some("'1'")),
            ("! 1", Some("'1'")),
            ("!!binary '*'", None),
            ("{a: !vault x}", None),
            ("!!python/tuple [1]", None),
        ];
        for (text, expected) in cases {
            let mut value = parse(text);
            let actual = resolve_tags(&mut value).ok().map(|()| value);
            assert_eq!(actual, expected.map(parse), "{text}");
        }
    }

    #[test]
    fn decode_file_text_removes_the_byte_order_mark_and_carriage_returns() {
        assert_eq!(decode_file_text(b"\xef\xbb\xbfa\r\nb").unwrap(), "a\nb");
        assert!(decode_file_text(b"\x80").is_err());
    }
}
