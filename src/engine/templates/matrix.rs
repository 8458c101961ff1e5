//! Reads the matrix of a local `ObjectTemplate`, and expands its templates for each row.

use super::expander::{MatrixDimension, TemplateExpander};
use super::field::prepare_matrix_source;
use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceSpan};
use crate::engine::model::{ReadError, Task, TemplateOutput};
use crate::engine::source::SourceReader;
use crate::krm::annotations;
use crate::limits;
use crate::rules::{MatrixEntry, ObjectTemplateSpec};
use crate::template;
use crate::yaml::{Node, NodePath};

/// Generates the resources of the `ObjectTemplate` that is the target of `task`, and adds to
/// `warnings` each ignored field, and each matrix entry whose `jsonPath` names a missing key.
pub fn expand_object_template<'a>(
    reader: &mut SourceReader<'_, 'a>,
    task: &Task<'a>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<TemplateOutput, ReadError> {
    let template_id = &reader.context.resources[task.target].id;
    let mut output = TemplateOutput {
        template: template_id.clone(),
        resources: None,
        taints: Vec::new(),
    };
    let mut content = reader.get_current_node(task.target)?;
    annotations::remove(&mut content, annotations::is_control_annotation);
    let spec = ObjectTemplateSpec::from_node(&content, &SourceSpan::default())?;
    if spec.suspend {
        return Ok(output);
    }

    report_ignored_fields(&spec, warnings);
    let variable_paths = find_all_variable_paths(&spec)?;
    let dimensions = match read_dimensions(reader, task, spec.matrix, &variable_paths, warnings) {
        Err(ReadError::SourceUnavailable) => return Ok(output),
        result => result?,
    };
    let row_count = count_rows(&dimensions)?;
    let mut expander = TemplateExpander::new(reader, template_id, content, dimensions);
    let mut resources = Vec::new();
    for row_index in 0..row_count {
        expander.select_row(row_index);
        for template in &spec.templates {
            if let Some(object) = &template.object {
                resources.push(expander.render_object(object)?);
            } else if let Some(raw) = &template.raw {
                resources.extend(expander.render_raw(raw)?);
            }
        }
    }
    output.resources = Some(resources);
    output.taints = expander.collect_taints();
    Ok(output)
}

/// kluctl accepts an entry with two alternative fields, and uses `object`.
fn report_ignored_fields(spec: &ObjectTemplateSpec, warnings: &mut Vec<Diagnostic>) {
    let mut add_warning = |entry_name: String, key: &str| {
        let message = format!("{entry_name} has both `object` and `{key}`, so `{key}` is ignored");
        let help = "remove one of them, or split the entry in two";
        warnings.push(Diagnostic::error(message).with_help(help).into_warning());
    };
    for entry in &spec.matrix {
        if entry.object.is_some() && entry.list.is_some() {
            add_warning(format!("the matrix entry `{}`", entry.name), "list");
        }
    }
    for (index, entry) in spec.templates.iter().enumerate() {
        if entry.object.is_some() && entry.raw.is_some() {
            add_warning(format!("`spec.templates[{index}]`"), "raw");
        }
    }
}

fn find_all_variable_paths(spec: &ObjectTemplateSpec) -> Result<Vec<NodePath>, Diagnostic> {
    let mut variable_paths = Vec::new();
    for template in &spec.templates {
        match (&template.object, &template.raw) {
            (Some(object), _) => collect_variable_paths(object, &mut variable_paths)?,
            (None, Some(raw)) => collect_variable_paths(&raw.clone().into(), &mut variable_paths)?,
            (None, None) => {
                return Err(Diagnostic::error(
                    "each template needs an `object` or a `raw`",
                ));
            }
        }
    }
    Ok(variable_paths)
}

/// Adds the variables that the keys and strings in `node` read.
fn collect_variable_paths(node: &Node, paths: &mut Vec<NodePath>) -> Result<(), Diagnostic> {
    let keys = node.entries().map(|(key, _)| key);
    for text in keys.chain(node.as_text()) {
        if template::has_tags(text) {
            let result = template::find_variable_paths(text);
            paths.extend(result.map_err(|error| error.into_diagnostic())?);
        }
    }
    for (_, child) in node.children() {
        collect_variable_paths(child, paths)?;
    }
    Ok(())
}

fn read_dimensions<'a>(
    reader: &mut SourceReader<'_, 'a>,
    task: &Task<'a>,
    matrix: Vec<MatrixEntry>,
    variable_paths: &[NodePath],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<MatrixDimension<'a>>, ReadError> {
    let mut dimensions = Vec::new();
    // The rule has one source for each entry with an `object`, in the same order.
    let mut source_indexes = 0..task.rule().sources.len();
    for entry in matrix {
        let mut dimension = MatrixDimension {
            name: entry.name,
            values: entry.list.unwrap_or_default(),
            source: None,
            expands_lists: false,
        };
        if let Some(object) = entry.object
            && let Some(source_index) = source_indexes.next()
        {
            dimension.expands_lists = object.expand_lists;
            match read_dimension_values(reader, task, source_index, variable_paths, &mut dimension)
            {
                // As in kluctl, a path that matches nothing gives no rows.
                Err(ReadError::FieldNotFound(reason)) => {
                    if may_name_missing_key(reader, task, source_index)? {
                        let context = format!("the matrix entry `{}` has no rows", dimension.name);
                        warnings.push(reason.with_context(context).into_warning());
                    }
                }
                result => result?,
            }
        }
        dimensions.push(dimension);
    }
    Ok(dimensions)
}

fn read_dimension_values<'a>(
    reader: &mut SourceReader<'_, 'a>,
    task: &Task<'a>,
    source_index: usize,
    variable_paths: &[NodePath],
    dimension: &mut MatrixDimension<'a>,
) -> Result<(), ReadError> {
    dimension.values.clear();
    let subpaths = dimension.find_subpaths(variable_paths);
    let mut source = reader.select_source_fields(task, source_index, &subpaths)?;
    let taints = reader.find_taints(&source, &subpaths);
    prepare_matrix_source(&mut source, &subpaths, &taints)?;
    for matched in &source.matches {
        match matched.node.as_list() {
            Some(items) if dimension.expands_lists => dimension.values.extend_from_slice(items),
            _ => dimension.values.push(matched.node.clone()),
        }
    }
    dimension.source = Some(source);
    Ok(())
}

/// Returns `false` if the path of the source `source_index` matches nothing only because a list is
/// empty or a filter accepts no element.
fn may_name_missing_key(
    reader: &mut SourceReader,
    task: &Task,
    source_index: usize,
) -> Result<bool, Diagnostic> {
    let resource_index = task.sources[source_index].resource_index();
    let (Some(index), Some(path)) = (resource_index, &task.rule().sources[source_index].path)
    else {
        return Ok(true);
    };
    let partial_match = path.find_partial_match(&reader.get_current_node(index)?);
    Ok(partial_match.missing_key.is_some())
}

fn count_rows(dimensions: &[MatrixDimension]) -> Result<usize, Diagnostic> {
    let mut row_count: usize = 1;
    for dimension in dimensions {
        row_count = row_count.saturating_mul(dimension.values.len());
    }
    if row_count > limits::MAX_MATRIX_ROWS {
        return Err(Diagnostic::error(format!(
            "the matrix exceeds the limit of {} rows",
            limits::MAX_MATRIX_ROWS
        ))
        .with_kind(DiagnosticKind::LimitExceeded));
    }
    Ok(row_count)
}
