//! Parses the JSONPaths in rules and annotations, and attaches source spans to their errors.

use crate::diagnostic::{Diagnostic, SourceSpan};
use crate::jsonpath::JsonPath;
use crate::krm::Resource;
use crate::yaml;

/// Parses the annotation `key` of `resource` as a YAML list of JSONPaths.
///
/// Returns an empty list if the annotation is absent.
pub(super) fn parse_path_list(resource: &Resource, key: &str) -> Result<Vec<JsonPath>, Diagnostic> {
    let Some((list, text_span)) = resource.parse_yaml_annotation(key)? else {
        return Ok(Vec::new());
    };
    let path_texts: Vec<String> = yaml::deserialize_node(&list, &text_span)
        .map_err(|error| error.with_context(format!("annotation `{key}`")))?;
    path_texts
        .iter()
        .zip(list.items())
        .map(|(text, item)| parse_path("the path", text, || text_span.with_span(item.span())))
        .collect()
}

/// Parses `text`, the value of the field `field_name`. `get_span` is called only for an error.
pub(super) fn parse_path(
    field_name: &str,
    text: &str,
    get_span: impl FnOnce() -> SourceSpan,
) -> Result<JsonPath, Diagnostic> {
    JsonPath::parse(text).map_err(|error| error.into_diagnostic(field_name, text, get_span()))
}
