//! Converts a value to the type of the field that it is written to.
//!
//! The schema of the target decides the type. In a field without a schema, and in an embedded
//! document, the placeholder does.

use super::state::TargetState;
use crate::diagnostic::Diagnostic;
use crate::encoding;
use crate::engine::coerce;
use crate::engine::errors::build_value_too_large_error;
use crate::engine::model::{FieldRef, InterpolatedString, SourceEncoding, SourceValue};
use crate::formats::Format;
use crate::krm::{ResourceId, fields};
use crate::rules::RuleSyntax;
use crate::schema::{FieldType, ResourceSchema};
use crate::yaml::{self, KUBECTL_BOOLEANS, Node, NodePath, Spelling, Value};

/// What a value replaces.
#[derive(Clone, Copy)]
pub(super) enum Placeholder {
    /// The content of a field that is written whole, which has this type.
    Value(ScalarType),
    /// A token that is the entire content of its field.
    Token,
}

/// The types that a placeholder can require of a string that replaces it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScalarType {
    Text,
    Number,
    Boolean,
}

/// Converts `value` to the type of `field`, for a rule with `syntax`.
pub(super) fn convert_to_field_type(
    target: &mut TargetState,
    field: &FieldRef,
    placeholder: Placeholder,
    mut value: Node,
    syntax: RuleSyntax,
) -> Result<Node, Diagnostic> {
    // Only embedded YAML can have a number in any spelling. Hosts rewrite the fields of a resource.
    let mut can_keep_spelling = false;
    if field.embedded_path.is_some() {
        let format = target.editor.open_document(field)?.format;
        if format.is_string_only() {
            return Ok(coerce::convert_to_text(&value, syntax)?.into());
        }
        can_keep_spelling = format == Format::Yaml && matches!(placeholder, Placeholder::Value(_));
        value = coerce::decode_all_bytes(value)?;
    } else if field.is_base64 {
        if !matches!(value.value, Value::Bytes(_)) {
            value = coerce::convert_to_text(&value, syntax)?.into();
        }
        return Ok(value);
    } else {
        let converter = SchemaConverter {
            id: target.id(),
            schema: target.id().find_schema(target.schemas),
            syntax,
        };
        let field_type = converter.schema.get_field_type(&field.path);
        value = converter.convert_tree(&field.path, field_type, value)?;
        if !syntax.keeps_target_type() {
            return Ok(value.without_spelling());
        }
        if let Some(field_type) = field_type {
            check_field_type(&field.path, field_type, &value)?;
            return Ok(value.without_spelling());
        }
    }

    let placeholder_type = match placeholder {
        Placeholder::Value(placeholder_type) => placeholder_type,
        Placeholder::Token => ScalarType::Text,
    };
    let converted = match placeholder_type {
        ScalarType::Number => parse_canonical_number(&value),
        ScalarType::Boolean => parse_boolean(&value),
        // The number may be a version or an ID, which the canonical spelling would corrupt.
        _ if !can_keep_spelling && has_custom_number_spelling(&value) => {
            Some(coerce::convert_to_text(&value, syntax)?.into())
        }
        _ => None,
    };
    value = converted.unwrap_or(value);
    if !can_keep_spelling {
        value = value.without_spelling();
    }
    Ok(value)
}

/// Converts `value` for a `token` that is the entire authored text of `field`, which is `string`.
///
/// Returns `None` if the token is replaced as text instead: if it is only a part of the field, if
/// the field has a tag or is decoded from base64, and in kpt's syntax.
pub(super) fn convert_whole_field_token(
    target: &mut TargetState,
    field: &FieldRef,
    string: &InterpolatedString,
    token: &str,
    value: &Node,
    syntax: RuleSyntax,
) -> Result<Option<Node>, Diagnostic> {
    if !syntax.keeps_target_type()
        || !string.is_single_token(token)
        || (field.is_base64 && field.embedded_path.is_none())
        || target.editor.get_value(field)?.get_tag().is_some()
    {
        return Ok(None);
    }
    if value
        .measure_within_limits(field.to_full_path().len())
        .is_none()
    {
        return Err(build_value_too_large_error());
    }
    let converted =
        convert_to_field_type(target, field, Placeholder::Token, value.clone(), syntax)?;
    Ok(Some(converted))
}

/// Returns the value that gives `field` the bytes of `source`, if both are base64 fields of which
/// rules decode only one. Returns `None` if `source.value` is that value.
pub fn convert_between_base64_fields(
    target: &TargetState,
    field: &FieldRef,
    source: &SourceValue,
) -> Option<Node> {
    if field.embedded_path.is_some() {
        return None;
    }
    match source.encoding {
        SourceEncoding::Base64 if field.is_base64 => coerce::decode_base64(source.value.as_str()?),
        SourceEncoding::Decoded if !field.is_base64 => {
            let schema = target.id().find_schema(target.schemas);
            let mut encoded = source.value.clone();
            encoded.walk_mut(&mut field.path.clone(), |path, node| {
                if let Some(text) = node.as_str()
                    && !fields::is_base64(target.id(), path)
                    && schema.get_field_type(path) == Some(FieldType::Byte)
                {
                    *node = encoding::to_base64(text.as_bytes()).into();
                }
            });
            Some(encoded)
        }
        _ => None,
    }
}

/// Returns the type that a string is converted to when it replaces `placeholder`.
pub fn get_scalar_type(placeholder: &Node) -> ScalarType {
    match placeholder.value {
        Value::Bool(_) => ScalarType::Boolean,
        _ if placeholder.is_number() => ScalarType::Number,
        _ => ScalarType::Text,
    }
}

/// Converts values to the types that the schema of one resource requires.
struct SchemaConverter<'c> {
    id: &'c ResourceId,
    schema: ResourceSchema<'c>,
    syntax: RuleSyntax,
}

impl SchemaConverter<'_> {
    /// Converts `value`, which is written to `path` of type `field_type`, and each node in it.
    fn convert_tree(
        &self,
        path: &NodePath,
        field_type: Option<FieldType>,
        mut value: Node,
    ) -> Result<Node, Diagnostic> {
        if !value.is_collection() {
            self.convert_node(path, field_type, &mut value)?;
            return Ok(value);
        }
        let mut convert = |path: &NodePath, node: &mut Node| {
            self.convert_node(path, self.schema.get_field_type(path), node)
        };
        // A mutable walk copies every shared subtree, and aliases can make those very large. So a
        // collection is first checked without mutation.
        let mut needs_conversion = false;
        value.walk(&mut path.clone(), &mut |path, node| {
            let mut converted = node.clone();
            needs_conversion = needs_conversion
                || convert(path, &mut converted).is_err()
                || !converted.is_identical(node);
        });
        if needs_conversion {
            value.try_walk_mut(&mut path.clone(), &mut convert)?;
        }
        Ok(value)
    }

    /// Converts `node`, but not its children. A node that has no equivalent of `field_type` stays.
    fn convert_node(
        &self,
        path: &NodePath,
        field_type: Option<FieldType>,
        node: &mut Node,
    ) -> Result<(), Diagnostic> {
        let is_native = self.syntax.is_native();
        // A null unsets a field, unless it would be stored as an empty string.
        if node.is_null() && !(is_native && self.schema.reads_null_as_empty(path)) {
            return Ok(());
        }
        if field_type == Some(FieldType::Byte) && self.syntax.decodes_base64() {
            *node = self.encode_base64(path, node)?;
            return Ok(());
        }
        // A negative zero would be parsed back as the integer 0. The node keeps its spelling.
        if matches!(node.value, Value::Float(0.0)) {
            node.value = Value::Int(0);
        }
        coerce::make_storable(path, node)?;

        let converted = match field_type {
            Some(FieldType::StringIfScalar) if node.is_collection() => None,
            Some(field_type) if field_type.is_string() => self.convert_to_string(node)?,
            _ if !is_native => None,
            // A CRD declares a quantity as int-or-string, so `0.5` has to be a string there.
            Some(FieldType::IntOrString) if node.is_number() && !is_integer(node) => {
                self.convert_to_string(node)?
            }
            Some(FieldType::Integer | FieldType::IntOrString) => {
                parse_canonical_number(node).filter(is_integer)
            }
            Some(FieldType::Number) => parse_json_number(node),
            // kustomize quotes an unquoted `yes` before it calls the function.
            Some(FieldType::Boolean) => node.as_str().and_then(parse_boolean_word),
            _ => None,
        };
        if let Some(converted) = converted {
            *node = converted;
        }
        Ok(())
    }

    /// Returns `None` if `node` is a string already.
    fn convert_to_string(&self, node: &Node) -> Result<Option<Node>, Diagnostic> {
        if node.as_str().is_some() {
            return Ok(None);
        }
        Ok(Some(coerce::convert_to_text(node, self.syntax)?.into()))
    }

    /// Encodes `node` for the `format: byte` field at `path`.
    fn encode_base64(&self, path: &NodePath, node: &Node) -> Result<Node, Diagnostic> {
        let text;
        let bytes = if let Value::Bytes(bytes) = &node.value {
            bytes.as_slice()
        } else {
            text = coerce::convert_to_text(node, self.syntax)?;
            text.as_bytes()
        };
        // Rules read the data of a Secret decoded, so there even text that is base64 is content.
        if !fields::is_base64(self.id, path) && encoding::is_base64(bytes) {
            return Ok(String::from_utf8_lossy(bytes).as_ref().into());
        }
        Ok(encoding::to_base64(bytes).into())
    }
}

/// Fails if the API server would reject `value` in the field at `path`, which has `field_type`.
fn check_field_type(
    path: &NodePath,
    field_type: FieldType,
    value: &Node,
) -> Result<(), Diagnostic> {
    let is_string = value.as_str().is_some();
    let is_valid = match field_type {
        FieldType::String | FieldType::StringIfScalar | FieldType::Byte => true,
        FieldType::Integer => is_integer(value),
        FieldType::Number => value.is_number(),
        FieldType::Boolean => matches!(value.value, Value::Bool(_)),
        FieldType::IntOrString | FieldType::Quantity => is_string || value.is_number(),
        FieldType::Map => value.as_map().is_some(),
        FieldType::List => value.as_list().is_some(),
    };
    if is_valid || value.is_null() {
        return Ok(());
    }
    let help = match field_type {
        FieldType::Integer => "convert it, as in `transform: value | int`",
        FieldType::Number => "convert it, as in `transform: value | float`",
        FieldType::Boolean => "convert it, as in `transform: value == 'enabled'`",
        FieldType::Map | FieldType::List if is_string => {
            "to parse the string, set `sourceInnerPath: $`"
        }
        _ => "select a source of that type",
    };
    Err(Diagnostic::error(format!(
        "`{path}` requires {}, but the value is {} that cannot be converted to one",
        field_type.describe(),
        value.type_name()
    ))
    .with_help(help))
}

fn is_integer(node: &Node) -> bool {
    match node.value {
        Value::Int(_) | Value::BigInt(_) => true,
        Value::Float(float) => float.fract() == 0.0,
        _ => false,
    }
}

fn has_custom_number_spelling(node: &Node) -> bool {
    node.is_number() && node.get_spelling() != Spelling::Canonical
}

/// Parses the string `node` as a number in JSON syntax.
fn parse_json_number(node: &Node) -> Option<Node> {
    let text = node.as_str()?;
    let number = Node::from(yaml::resolve_plain(text));
    if number.is_number() && text.parse::<serde_json::Number>().is_ok() {
        return Some(number);
    }
    None
}

/// Like [`parse_json_number`], but `None` if the conversion would change the text, as for `1.10`.
fn parse_canonical_number(node: &Node) -> Option<Node> {
    parse_json_number(node).filter(|number| node.as_str() == Some(&yaml::to_go_json(number)))
}

/// Parses the string `node` if it is `true`, `false`, or a number in its canonical spelling.
pub fn parse_unquoted_scalar(node: &Node) -> Option<Node> {
    let boolean = node.as_str()?.parse::<bool>().ok();
    boolean
        .map(Node::from)
        .or_else(|| parse_canonical_number(node))
}

/// Parses a word that kubectl reads as a boolean if it is unquoted.
fn parse_boolean_word(text: &str) -> Option<Node> {
    let boolean = text
        .parse()
        .ok()
        .or_else(|| KUBECTL_BOOLEANS.parse_boolean(text));
    boolean.map(Node::from)
}

/// Parses the string `node` if it is `true`, `false` or another boolean word without quotes.
fn parse_boolean(node: &Node) -> Option<Node> {
    let text = node.as_str()?;
    if node.is_unquoted() || matches!(text, "true" | "false") {
        return parse_boolean_word(text);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jsonpath::JsonPath;
    use crate::schema::SchemaCatalog;

    fn parse(text: &str) -> Node {
        yaml::parse_single_document(text).unwrap()
    }

    /// Converts `value` for a `field` such as `v1 Pod $.spec`, and returns the result as JSON.
    fn convert(field: &str, value: &str, syntax: RuleSyntax) -> Option<String> {
        let parts: Vec<&str> = field.split(' ').collect();
        let id = ResourceId {
            api_version: parts[0].into(),
            kind: parts[1].into(),
            ..ResourceId::default()
        };
        let path = JsonPath::parse(parts[2]).unwrap().to_node_path().unwrap();
        let catalog = SchemaCatalog::default();
        let schema = id.find_schema(&catalog);
        let converter = SchemaConverter {
            id: &id,
            schema,
            syntax,
        };
        let field_type = schema.get_field_type(&path);
        let converted = converter.convert_tree(&path, field_type, parse(value));
        Some(yaml::to_json(&converted.ok()?))
    }

    #[test]
    fn native_syntax_converts_to_schema_type() {
        let ca_bundle = "apiregistration.k8s.io/v1 APIService $.spec.caBundle";
        let target_port = "v1 Service $.spec.ports[0].targetPort";
        let cases = [
            ("v1 ConfigMap $.data", "{a: 1.10}", Some(r#"{"a": "1.10"}"#)),
            ("v1 ConfigMap $.data.a", "[1]", Some(r#""[1]""#)),
            ("v1 ConfigMap $.data", "{a: ~}", None),
            (
                "v1 Secret $.data",
                "{a: eA==}",
                Some(r#"{"a": "ZUE9PQ=="}"#),
            ),
            ("v1 Pod $.spec.hostname", "~", Some("null")),
            ("v1 Pod $.spec.priority", "'3'", Some("3")),
            ("v1 Pod $.spec.priority", "'03'", Some(r#""03""#)),
            ("v1 Pod $.spec.hostPID", "off", Some("false")),
            ("v1 Pod $.spec.hostPID", "'off'", Some("false")),
            (target_port, "'80'", Some("80")),
            (target_port, "http", Some(r#""http""#)),
            (target_port, "0.5", Some(r#""0.5""#)),
            (ca_bundle, "eA==", Some(r#""eA==""#)),
            (ca_bundle, "ab cd", Some(r#""YWIgY2Q=""#)),
            ("a.io/v1 App $.args", "[1, [2]]", Some(r#"["1", [2]]"#)),
        ];
        for (field, value, expected) in cases {
            let actual = convert(field, value, RuleSyntax::Splice);
            assert_eq!(actual.as_deref(), expected, "{field} {value}");
        }
    }

    #[test]
    fn kpt_syntax_converts_only_to_strings() {
        let cases = [
            ("v1 ConfigMap $.data.a", "1.10", r#""1.1""#),
            ("v1 Secret $.data.a", "x", r#""x""#),
            ("v1 Pod $.spec.priority", "'3'", r#""3""#),
            ("v1 Pod $.spec.hostname", "~", "null"),
        ];
        for (field, value, expected) in cases {
            let actual = convert(field, value, RuleSyntax::KptAnnotation);
            assert_eq!(actual.as_deref(), Some(expected), "{field} {value}");
        }
    }

    #[test]
    fn parse_canonical_number_accepts_only_lossless_conversions() {
        let cases = [
            ("3", Some("3")),
            ("1.5", Some("1.5")),
            ("03", None),
            ("1.10", None),
            (".inf", None),
            ("true", None),
        ];
        for (text, expected) in cases {
            let actual = parse_canonical_number(&text.into());
            assert_eq!(actual, expected.map(parse), "{text}");
        }
    }
}
