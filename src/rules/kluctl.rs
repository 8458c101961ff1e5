//! Parses the two template syntaxes of kluctl, each into a single rule.
//!
//! An object with the label `kluctl.io/template` is a template itself, and declares its variables
//! in annotations. A local `ObjectTemplate` ([`ObjectTemplateSpec`]) generates other objects.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::model::{FieldSelector, Matrix, Operation, Rule, RuleList, RuleSyntax, SourceSpec};
use super::paths::parse_path;
use crate::config::ObjectRefSpec;
use crate::diagnostic::{Diagnostic, SourceSpan};
use crate::krm::{Resource, annotations};
use crate::yaml::{self, Node, Text, to_plain_string};

/// The label that makes an object a template when its value is `true`.
pub const TEMPLATE_LABEL: &str = "kluctl.io/template";
/// The prefix of annotations that contain a [`MatrixObject`]. The variable name follows it.
const MATRIX_ANNOTATION_PREFIX: &str = "object.matrix.kluctl.io/";
/// The annotation that sets [`Matrix::service_account`].
const SERVICE_ACCOUNT_ANNOTATION: &str = "kluctl.io/service-account";

/// The `spec` of an `ObjectTemplate`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ObjectTemplateSpec {
    /// The variables. The templates are rendered once for each combination of their values.
    pub matrix: Vec<MatrixEntry>,
    pub templates: Vec<TemplateEntry>,
    service_account_name: Option<Text>,
    /// Whether generation is paused.
    #[serde(default)]
    pub suspend: bool,
    // `interval` and `prune` configure kluctl's controller. They are accepted and ignored.
    #[serde(default, rename = "interval")]
    _interval: IgnoredAny,
    #[serde(default, rename = "prune")]
    _prune: IgnoredAny,
}

/// One variable of an `ObjectTemplate`. If both are set, `object` takes precedence over `list`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MatrixEntry {
    /// Templates read the value as `matrix.NAME`.
    pub name: Text,
    pub object: Option<MatrixObject>,
    /// Literal values.
    pub list: Option<Vec<Node>>,
}

/// A variable whose value is read from another object.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MatrixObject {
    #[serde(rename = "ref")]
    reference: ObjectRefSpec,
    /// The field to read. Absent or empty for the whole object.
    json_path: Option<String>,
    /// Whether each element of a selected list is a separate value.
    #[serde(default)]
    pub expand_lists: bool,
}

/// One template of an `ObjectTemplate`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TemplateEntry {
    /// An object in which each string is a template.
    pub object: Option<Node>,
    /// A template that renders to YAML text.
    pub raw: Option<Text>,
}

impl ObjectTemplateSpec {
    /// Deserializes the `spec` of `object`, whose spans are relative to `text_span`.
    pub fn from_node(object: &Node, text_span: &SourceSpan) -> Result<Self, Diagnostic> {
        yaml::deserialize_node(object.get("spec").unwrap_or(&Node::default()), text_span)
    }
}

/// Parses the template rule of `resource`. Returns `None` if `resource` is not a template.
pub(super) fn parse_template(resource: &Resource) -> Result<Option<RuleList>, Diagnostic> {
    let rule = if is_local_object_template(resource) {
        parse_object_template(resource)?
    } else if has_template_label(resource) {
        parse_matrix_annotations(resource)?
    } else {
        return Ok(None);
    };
    Ok(Some(RuleList {
        syntax: RuleSyntax::Template,
        rules: vec![rule],
        span: resource.span(),
        declaring_resource: None,
        variables: None,
    }))
}

/// Returns whether the label [`TEMPLATE_LABEL`] of `resource` is `true`.
pub(super) fn has_template_label(resource: &Resource) -> bool {
    resource
        .node
        .get_by_keys(&["metadata", "labels", TEMPLATE_LABEL])
        .is_some_and(|value| to_plain_string(value) == "true")
}

/// Returns whether `resource` is an `ObjectTemplate` with the local-config annotation.
///
/// An `ObjectTemplate` without that annotation is left for kluctl's controller in the cluster.
pub fn is_local_object_template(resource: &Resource) -> bool {
    resource.id.is_kind("templates.kluctl.io", "ObjectTemplate") && resource.is_local_config()
}

/// Returns whether kluctl defines the annotation `key`.
pub fn is_kluctl_annotation(key: &str) -> bool {
    key.starts_with("kluctl.io/") || is_template_annotation(key)
}

/// Returns whether the annotation `key` configures an object with [`TEMPLATE_LABEL`].
pub fn is_template_annotation(key: &str) -> bool {
    key == SERVICE_ACCOUNT_ANNOTATION || key.starts_with(MATRIX_ANNOTATION_PREFIX)
}

/// Builds the rule that renders `resource` itself, with one source for each matrix annotation.
fn parse_matrix_annotations(resource: &Resource) -> Result<Rule, Diagnostic> {
    let mut names = Vec::new();
    let mut sources = Vec::new();
    for (key, _) in annotations::iter(&resource.node) {
        if let Some(name) = key.strip_prefix(MATRIX_ANNOTATION_PREFIX) {
            sources.push(parse_matrix_annotation(resource, key)?);
            names.push(name.into());
        }
    }
    let operation = Operation::Render(Matrix {
        names,
        service_account: resource
            .annotation_text(SERVICE_ACCOUNT_ANNOTATION)
            .map(Text::from),
    });
    let entry = annotations::get_all(&resource.node).unwrap_or(&resource.node);
    Ok(Rule::new(
        sources,
        operation,
        FieldSelector::AllStrings,
        entry,
    ))
}

/// Parses the annotation `key` as a [`MatrixObject`].
fn parse_matrix_annotation(resource: &Resource, key: &str) -> Result<SourceSpec, Diagnostic> {
    let (root, text_span) = resource.parse_yaml_annotation(key)?.unwrap_or_default();
    yaml::deserialize_node(&root, &text_span)
        .and_then(|object| build_source(object, text_span.with_span(root.span())))
        .map_err(|error| error.with_context(format!("annotation `{key}`")))
}

/// Builds the rule of an `ObjectTemplate`, with one source for each `object` in its matrix.
///
/// The engine reads the `list` entries and the templates from the spec when it evaluates the rule.
fn parse_object_template(resource: &Resource) -> Result<Rule, Diagnostic> {
    const MATRIX_KEYS: &[&str] = &["spec", "matrix"];
    let spec = ObjectTemplateSpec::from_node(&resource.node, &resource.span())?;
    let matrix_span = resource.find_span_by_keys(MATRIX_KEYS);

    let mut names = Vec::new();
    let mut sources = Vec::new();
    for MatrixEntry { name, object, list } in spec.matrix {
        if let Some(object) = object {
            sources.push(build_source(object, matrix_span.clone())?);
            names.push(name);
        } else if list.is_none() {
            let message = format!("the matrix entry `{name}` requires an `object` or a `list`");
            return Err(Diagnostic::error(message).with_span(matrix_span));
        }
    }
    let operation = Operation::Generate(Matrix {
        names,
        service_account: spec.service_account_name,
    });
    let entry = resource
        .node
        .get_by_keys(MATRIX_KEYS)
        .unwrap_or(&resource.node);
    Ok(Rule::new(
        sources,
        operation,
        FieldSelector::AllStrings,
        entry,
    ))
}

/// Converts `object` to a source. An invalid `jsonPath` is reported at `span`.
fn build_source(object: MatrixObject, span: SourceSpan) -> Result<SourceSpec, Diagnostic> {
    let path_text = match object.json_path.as_deref() {
        None | Some("") => "$",
        Some(path_text) => path_text,
    };
    let path = parse_path("jsonPath", path_text, || span)?;
    let version = object.reference.get_version().into();
    Ok(SourceSpec::from_object_field(
        object.reference.into(),
        version,
        path,
    ))
}
