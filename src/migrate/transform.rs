//! Builds the `transform` with which a rule writes the same value as kustomize.
//!
//! kustomize copies text: it ignores base64, and the target decides the type. A rule decodes and
//! encodes base64 fields, and keeps the type of the source.

use super::selection::Source;
use super::yaml_file::{get_field, get_string};
use crate::jsonpath::Match;
use crate::krm::{ResourceId, fields};
use crate::schema::SchemaCatalog;
use crate::yaml::{self, Node, Value};

/// The `options` of a source or target.
#[derive(Clone, Default, PartialEq)]
pub(super) struct FieldOptions {
    /// Empty if the field is not split.
    pub delimiter: String,
    pub index: i64,
    pub create: bool,
}

impl FieldOptions {
    /// Reads the `options` of `parent`, a source or a target.
    pub fn read(parent: &Node) -> Self {
        let Some(options) = get_field(parent, "options") else {
            return Self::default();
        };
        let index = match get_field(options, "index").map(|index| &index.value) {
            Some(Value::Int(index)) => *index,
            _ => 0,
        };
        let create = get_field(options, "create").cloned().unwrap_or_default();
        Self {
            delimiter: get_string(options, "delimiter").into(),
            index,
            create: create.with_booleans(&yaml::KUBECTL_BOOLEANS) == true.into(),
        }
    }
}

/// A field that a replacement has written.
pub(super) struct WrittenField<'a> {
    pub object_id: &'a ResourceId,
    /// The location, and the value after the replacement.
    pub field: Match,
    pub options: FieldOptions,
    /// The written value, if it is inside the field's text.
    pub embedded_value: Option<Node>,
}

/// Returns the expression that converts the value of `source` for `target`, if it needs one.
///
/// `source` is `None` for a literal string, and `target` if it is not known.
pub(super) fn build_transform(
    source: Option<&Source>,
    source_options: Option<&FieldOptions>,
    target: Option<&WrittenField>,
) -> Option<String> {
    let source_field = source.and_then(|source| source.field.as_ref());
    let is_source_base64 = source
        .zip(source_field)
        .is_some_and(|(source, field)| fields::is_base64(&source.object.id, &field.path));
    let is_target_base64 =
        target.is_some_and(|target| fields::is_base64(target.object_id, &target.field.path));
    let mut is_text = source_field.is_none_or(|field| field.node.as_str().is_some());

    let mut expression = String::from("value");
    if is_source_base64 && !is_target_base64 {
        expression.push_str(" | b64encode");
    }
    if let Some(options) = source_options.filter(|options| !options.delimiter.is_empty()) {
        if !is_text {
            expression.push_str(" | string");
            is_text = true;
        }
        if expression.contains('|') {
            expression = format!("({expression})");
        }
        let delimiter = yaml::to_json(&options.delimiter.as_str().into());
        expression = format!("{expression}.split({delimiter})[{}]", options.index);
    }
    let is_collection = source_field.is_some_and(|field| field.node.is_collection());
    if is_target_base64 && !is_source_base64 {
        expression.push_str(" | b64decode");
    } else if !is_collection && let Some(target) = target {
        expression.push_str(get_type_conversion(is_text, target));
    }
    if expression == "value" {
        return None;
    }
    Some(expression)
}

/// Whether `source` is a field that only `allowSecretCopy` lets out of its Secret.
pub(super) fn reads_secret_data(source: &Source) -> bool {
    let field = source.field.as_ref();
    field.is_some_and(|field| fields::is_secret_data(&source.object.id, &field.path))
}

/// Returns the suffix of an expression that gives a scalar the type that `target` has.
fn get_type_conversion(is_text: bool, target: &WrittenField) -> &'static str {
    let is_converted_by_schema = target.embedded_value.is_none() && has_builtin_type(target);
    if is_converted_by_schema || !target.options.delimiter.is_empty() {
        return "";
    }
    // Text takes the type of an existing placeholder without a conversion.
    let needs_parsing = is_text && target.options.create;
    let written_value = target.embedded_value.as_ref().unwrap_or(&target.field.node);
    match written_value.value {
        Value::String(_) if !is_text => " | string",
        Value::Int(_) if needs_parsing => " | int",
        Value::Float(_) if needs_parsing => " | float",
        Value::Bool(_) if needs_parsing => r#" == "true""#,
        _ => "",
    }
}

/// Whether a built-in schema converts every value that is written to `target`.
fn has_builtin_type(target: &WrittenField) -> bool {
    let id = target.object_id;
    let catalog = SchemaCatalog::default();
    let schema = catalog.find_schema(id.group(), id.version(), &id.kind);
    schema.get_field_type(&target.field.path).is_some()
}
