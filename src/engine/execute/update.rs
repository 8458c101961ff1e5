//! Computes the value for a rule that builds on its target field, through `current` or `delimiter`.

use super::compute::apply_transform;
use crate::diagnostic::Diagnostic;
use crate::engine::coerce;
use crate::engine::editor::{decode_base64_fields, remove_control_annotations};
use crate::engine::model::{FieldRef, SourceValue, Task, taint};
use crate::engine::target::validate::WritableField;
use crate::engine::target::{TargetState, escaping, images};
use crate::rules::{DelimitedSegment, Operation};
use crate::yaml::{Node, Text};

/// Combines `source` with the content of `writable`, which includes the writes of earlier rules.
pub(super) fn combine_with_target_field(
    task: &Task,
    target: &mut TargetState,
    writable: &WritableField,
    source: &SourceValue,
) -> Result<SourceValue, Diagnostic> {
    let field = &writable.field;
    let current = match &writable.string {
        Some(string) => Node::from(string.to_authored_text()),
        None => read_current_value(target, field)?,
    };
    let mut combined = source.clone();
    for (_, earlier) in target.find_overlapping_writes(&field.to_full_path()) {
        taint::add_taints(&mut combined.taints, &earlier.taints);
    }
    if let Operation::Update { transform } = &task.rule().operation {
        let current = Some(current.clone());
        combined.value = apply_transform(task, transform, &combined, current)?;
    }
    if let Some(segment) = &task.rule().segment {
        // `create` adds null.
        let text = if current.is_null() {
            Text::default()
        } else {
            convert_scalar_to_text(task, &current, &format!("`{field}`"))?
        };
        let replacement = convert_scalar_to_text(task, &combined.value, "the source")?;
        let replace = |text: &str| replace_segment(text, segment, &replacement);
        let mut image = None;
        if writable.string.is_none() {
            image = images::update_unedited_image(task, target, field, replace)?;
        }
        combined.value = image.unwrap_or_else(|| replace(&text)).into();
    }
    Ok(combined)
}

/// Returns the content of `field` with all earlier writes, decoded as a source would be.
fn read_current_value(target: &mut TargetState, field: &FieldRef) -> Result<Node, Diagnostic> {
    if field.embedded_path.is_some() {
        return target.editor.get_value(field);
    }
    if target.find_overlapping_writes(&field.path).next().is_some() {
        escaping::flush_field(target, &field.path)?;
    }
    let mut current = target.editor.get_value(field)?;
    if !current.is_collection() {
        return Ok(current);
    }
    if !target.keys.is_empty() {
        let rendered_root = target.keys.apply_to(target.editor.node.clone())?;
        let rendered_path = target.keys.to_rendered_path(&field.path);
        current = rendered_root
            .get_by_path(&rendered_path)
            .cloned()
            .unwrap_or(current);
    }
    decode_base64_fields(target.id(), &field.path, &mut current)?;
    Ok(remove_control_annotations(&field.path, current))
}

fn convert_scalar_to_text(task: &Task, value: &Node, name: &str) -> Result<Text, Diagnostic> {
    if value.is_collection() {
        return Err(Diagnostic::error(format!(
            "`delimiter` requires text, but {name} is {}",
            value.type_name()
        ))
        .with_span(task.find_span("delimiter"))
        .with_help("select a scalar, or combine collections with `current` in `transform`"));
    }
    coerce::convert_to_text(value, task.syntax())
}

/// Replaces one segment of `text`, as the `options` of a kustomize replacement do.
fn replace_segment(text: &str, segment: &DelimitedSegment, replacement: &str) -> String {
    let delimiter = segment.delimiter.as_str();
    let mut segments: Vec<&str> = text.split(delimiter).collect();
    match usize::try_from(segment.index) {
        Err(_) => segments.insert(0, replacement),
        Ok(index) if index >= segments.len() => segments.push(replacement),
        Ok(index) => segments[index] = replacement,
    }
    segments.join(delimiter)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replace_segment_replaces_prepends_or_appends() {
        let cases = [
            ("a:b", 0, "X:b"),
            ("a:b", 1, "a:X"),
            ("a:b", 2, "a:b:X"),
            ("a:b", 9, "a:b:X"),
            ("a:b", -1, "X:a:b"),
            ("", 0, "X"),
            ("", 1, ":X"),
        ];
        for (text, index, expected) in cases {
            let delimiter = ":".into();
            let segment = DelimitedSegment { delimiter, index };
            assert_eq!(replace_segment(text, &segment, "X"), expected);
        }
    }
}
