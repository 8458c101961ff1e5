//! Renders a string field that is a template, with the matrix entries that it reads.

use crate::diagnostic::{Diagnostic, find_closest_match, format_name_list};
use crate::engine::errors::require_single_match;
use crate::engine::model::{
    FieldTemplate, InterpolatedString, ReadError, ResourceField, SourceMatches, SourceValue, Taint,
    Task, taint,
};
use crate::engine::source::SourceReader;
use crate::krm::fields;
use crate::rules::Matrix;
use crate::template::{self, TemplateError};
use crate::yaml::{Map, Node, NodePath};

/// The output of a field template.
pub struct RenderedField {
    pub source: SourceValue,
    /// The output with the part that each tag produced.
    pub segments: InterpolatedString,
}

/// Renders the `template` of `task` over its `matrix`.
pub fn render_field<'a>(
    reader: &mut SourceReader<'_, 'a>,
    task: &Task<'a>,
    template: &FieldTemplate,
    matrix: &Matrix,
) -> Result<RenderedField, ReadError> {
    let mut result = SourceValue::default();
    let mut row = Map::default();
    for (source_index, name) in matrix.names.iter().enumerate() {
        let subpaths = task.find_source_subpaths(source_index);
        if subpaths.is_empty() {
            row.insert(name.clone(), Node::default());
            continue;
        }
        let mut source = reader.select_source_fields(task, source_index, &subpaths)?;
        let taints = reader.find_taints(&source, &subpaths);
        prepare_matrix_source(&mut source, &subpaths, &taints)?;
        let matched = require_single_match(&mut source.matches, source.path, &source.id, || {
            task.find_span("")
        })?;
        if let Some(resource) = source.resource_index {
            for subpath in &subpaths {
                let path = matched.path.join_segments(subpath);
                if let Some(path) = fields::get_string_data_path(&source.id, &path) {
                    result.read_fields.push(ResourceField { resource, path });
                }
                result.read_fields.push(ResourceField { resource, path });
            }
        }
        taint::add_taints(&mut result.taints, &taints);
        row.insert(name.clone(), matched.node);
    }

    let variables = Node::from_iter([("matrix", row.into())]);
    let (output, segments) = template::render(&template.text, &variables)
        .map_err(|error| build_template_error(error, &template.variable_paths, &variables))?;
    let segments = InterpolatedString::from_template_output(&output, &segments);
    result.value = output.into();
    Ok(RenderedField {
        source: result,
        segments,
    })
}

/// Checks that `subpaths` of `source` are not encrypted. If the analysis found no `taints`, it also
/// removes the data of a Secret, so that a wrong analysis cannot leak it.
pub(super) fn prepare_matrix_source(
    source: &mut SourceMatches,
    subpaths: &[NodePath],
    taints: &[Taint],
) -> Result<(), Diagnostic> {
    /// The depth of the deepest secret field, `metadata.annotations.KEY`.
    const SECRET_FIELD_DEPTH: usize = 3;
    if source.id.is_secret() && taints.is_empty() {
        let redacted = taint::remove_secret_fields(source.root.clone());
        for matched in &mut source.matches {
            if matched.path.len() < SECRET_FIELD_DEPTH {
                matched.node = redacted
                    .get_by_path(&matched.path)
                    .cloned()
                    .unwrap_or_default();
            }
        }
    }
    for matched in &source.matches {
        for subpath in subpaths {
            if let Some(node) = matched.node.get_by_path(subpath) {
                taint::check_not_encrypted(node)?;
            }
        }
    }
    Ok(())
}

/// Converts `error`. For an undefined name, the help says which of `variable_paths` is missing in
/// `variables`, and what exists instead.
pub fn build_template_error(
    error: TemplateError,
    variable_paths: &[NodePath],
    variables: &Node,
) -> Diagnostic {
    let mut best_hint = None;
    if error.is_undefined {
        let paths = variable_paths.iter();
        best_hint = paths
            .filter_map(|path| explain_undefined_path(path, variables))
            .min();
    }
    let diagnostic = error.into_diagnostic();
    match best_hint {
        Some(hint) if hint.is_sensitive => diagnostic.with_sensitive_help(Some(hint.text)),
        Some(hint) => diagnostic.with_help(hint.text),
        None => diagnostic,
    }
}

/// The explanation of one undefined variable path. The smallest one is shown.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct UndefinedHint {
    cause: UndefinedCause,
    text: String,
    /// False if `text` names only fields of resources, and no key of a value or a literal word.
    is_sensitive: bool,
}

/// Sorted from the most to the least likely cause of the error.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum UndefinedCause {
    MisspelledKey,
    MissingStatus,
    UnknownKey,
    UnknownVariable,
}

fn explain_undefined_path(path: &NodePath, variables: &Node) -> Option<UndefinedHint> {
    let depth = (0..path.len()).find(|depth| variables.get_by_path(&path[..=*depth]).is_none())?;
    let missing_key = path.get_key(depth)?;
    let parent = variables.get_by_path(&path[..depth])?.as_map()?;
    let is_sensitive = !template::GLOBAL_VARIABLES.contains(&path.get_key(0)?);
    let prefix: String = (0..depth)
        .filter_map(|depth| path.get_key(depth))
        .flat_map(|key| [key, "."])
        .collect();

    if let Some(suggestion) = find_closest_match(missing_key, parent.keys()) {
        return Some(UndefinedHint {
            is_sensitive,
            cause: UndefinedCause::MisspelledKey,
            text: format!(
                "`{prefix}{missing_key}` is undefined; did you mean `{prefix}{suggestion}`?"
            ),
        });
    }
    if missing_key == "status" {
        return Some(UndefinedHint {
            is_sensitive,
            cause: UndefinedCause::MissingStatus,
            text: format!(
                "`{prefix}status` exists only in a cluster; read it with `observed` or `live`"
            ),
        });
    }
    Some(UndefinedHint {
        is_sensitive,
        cause: match depth {
            0 => UndefinedCause::UnknownVariable,
            _ => UndefinedCause::UnknownKey,
        },
        text: format!(
            "`{prefix}{missing_key}` is undefined; available keys: {}",
            format_name_list(parent.keys())
        ),
    })
}
