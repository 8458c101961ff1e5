//! Writes a value to a field, whole or in place of a token, and rejects conflicting writes.
//!
//! Each `write_*` function returns the number of bytes by which it grew the output.

use super::conversion::{
    Placeholder, convert_to_field_type, convert_whole_field_token, get_scalar_type,
};
use super::state::{Derivation, FieldWrite, TargetState, WriteContent};
use super::{images, locate, overrides};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::editor::{TagPolicy, is_annotation_map};
use crate::engine::errors::build_value_too_large_error;
use crate::engine::model::{
    FieldRef, InterpolatedString, SourceValue, SubstitutionError, SubstitutionOrigin, Taint, Task,
    remove_descendants, taint,
};
use crate::jsonpath::{PathPattern, PatternSegment, patterns_overlap};
use crate::krm::{annotations, fields};
use crate::limits;
use crate::rules::Operation;
use crate::yaml::{Node, NodePath, PathSegment, Text, Value, to_plain_string};

/// Replaces the whole of `field` with `source`.
pub fn write_value<'a>(
    task: &Task<'a>,
    target: &mut TargetState<'a>,
    field: FieldRef,
    source: &SourceValue,
) -> Result<usize, Diagnostic> {
    let full_path = field.to_full_path();
    let Some(byte_count) = source.value.measure_within_limits(full_path.len()) else {
        return Err(build_value_too_large_error());
    };
    // A placeholder need not be valid base64, so an unreadable old value is not an error.
    let old_value = target.editor.get_value(&field).unwrap_or_default();
    let placeholder = Placeholder::Value(get_scalar_type(&old_value));
    let mut value = convert_to_field_type(
        target,
        &field,
        placeholder,
        source.value.clone(),
        task.syntax(),
    )?;
    let mut taints = source.taints.clone();
    // The kept parts are in their stored form, so they are added after the conversion.
    if field.embedded_path.is_none() && !field.is_base64 {
        overrides::keep_overridden_parts(task, target, &field.path, &mut value, &mut taints);
        preserve_protected_fields(target, &field.path, &old_value, &mut value)?;
    }

    for (earlier_path, earlier) in target.find_overlapping_writes(&full_path) {
        let subpath = earlier_path.get(full_path.len()..).unwrap_or_default();
        let replaces_document =
            field.embedded_path.is_none() && earlier.field.embedded_path.is_some();
        let has_same_value = earlier.content.is_whole()
            && !replaces_document
            && is_same_value(old_value.get_by_path(subpath), value.get_by_path(subpath));
        let overrides_in_list = earlier.assigned.list_id == task.assigned.list_id
            && (earlier.content.is_whole() || earlier_path.len() >= full_path.len());
        let overrides_lower_layer = overrides::is_from_lower_layer(earlier, task, target);
        if !has_same_value && !overrides_in_list && !overrides_lower_layer {
            return Err(build_conflict_error(task, &field, earlier));
        }
    }

    let derivation = find_derivation(task, target, &full_path);
    target.editor.set_value(&field, value, TagPolicy::Remove)?;
    target.keys.remove_descendants(&full_path);
    remove_descendants(&mut target.writes, &full_path);
    let write = FieldWrite {
        field,
        assigned: task.assigned,
        content: WriteContent::Whole(derivation),
        taints,
    };
    target.writes.insert(full_path, write);
    Ok(byte_count)
}

/// Returns how the field at `full_path` depends on its authored value after the write of `task`.
fn find_derivation(task: &Task, target: &TargetState, full_path: &NodePath) -> Derivation {
    let rule = task.rule();
    if let Some(segment) = &rule.segment
        && matches!(rule.operation, Operation::Copy { .. })
        && !rule.has_optional_source()
    {
        let derivation = Derivation::Segments(segment.delimiter.clone());
        let is_same_derivation = |earlier: &FieldWrite| match &earlier.content {
            WriteContent::Whole(other) => *other == derivation,
            WriteContent::Tokens(_) | WriteContent::Template(_) => false,
        };
        let mut earlier_writes = target.find_overlapping_writes(full_path);
        if earlier_writes.all(|(_, earlier)| is_same_derivation(earlier)) {
            return derivation;
        }
    }
    let earlier = target.writes.get(full_path);
    // Other rules find the target by its authored name.
    if rule.reads_target_field()
        || fields::is_name_or_namespace(full_path)
        || earlier.is_some_and(|earlier| earlier.content.is_derived())
    {
        return Derivation::Computed;
    }
    Derivation::Independent
}

/// Compares two values. Bytes equal the string that they encode.
fn is_same_value(old: Option<&Node>, new: Option<&Node>) -> bool {
    match (old.and_then(Node::as_str), new.map(|new| &new.value)) {
        (Some(text), Some(Value::Bytes(bytes))) => text.as_bytes() == &bytes[..],
        _ => old == new,
    }
}

/// Copies the skipped fields and the control annotations from `old_value` into `value`, which
/// replaces the collection at `path`.
fn preserve_protected_fields(
    target: &TargetState,
    path: &NodePath,
    old_value: &Node,
    value: &mut Node,
) -> Result<(), Diagnostic> {
    if !old_value.is_collection() {
        return Ok(());
    }
    let mut protected_paths: Vec<NodePath> = locate::find_skipped_paths(target)
        .filter(|skipped| skipped.starts_with(path))
        .collect();
    if is_annotation_map(path) {
        for (key, _) in old_value.entries() {
            if annotations::is_control_annotation(key) {
                protected_paths.push(path.join_segments(&[PathSegment::Key(key.clone())]));
            }
        }
    }
    for protected_path in protected_paths {
        let subpath = &protected_path[path.len()..];
        let Some(node) = value.get_or_create(subpath) else {
            return Err(Diagnostic::error(format!(
                "the value for `{path}` cannot contain `{protected_path}`, which must be \
                 preserved"
            )));
        };
        *node = old_value.get_by_path(subpath).cloned().unwrap_or_default();
    }
    Ok(())
}

/// One replacement of a token.
pub struct TokenValue<'v> {
    pub token: &'v Text,
    pub text: &'v Text,
    /// The value that `text` was converted from, for a token that is a whole field.
    pub node: &'v Node,
    pub taints: &'v [Taint],
}

/// Replaces a token in `string`, which is the current content of `field`.
pub fn write_token<'a>(
    task: &Task<'a>,
    target: &mut TargetState<'a>,
    field: FieldRef,
    mut string: InterpolatedString,
    value: TokenValue,
) -> Result<usize, Diagnostic> {
    let typed_value = convert_whole_field_token(
        target,
        &field,
        &string,
        value.token,
        value.node,
        task.syntax(),
    )?;
    // The logged text is that of the stored node, so that a later run recognizes the node.
    let typed_text = typed_value.as_ref().map(to_plain_string);
    let text = typed_text.as_ref().unwrap_or(value.text);
    let full_path = field.to_full_path();
    if string.has_token_offsets()
        && typed_value.is_none()
        && let Some(earlier) = target.writes.get_mut(&full_path)
        && let WriteContent::Tokens(logged) = &mut earlier.content
    {
        // Copying or rendering the string for each of many tokens would take quadratic time.
        drop(string);
        let earlier_length = logged.len();
        if let Err(error) = logged.substitute_token(value.token, text, task.assigned.list_id) {
            return Err(build_substitution_error(error, task, target, &field));
        }
        let growth = logged.len().saturating_sub(earlier_length);
        earlier.assigned = task.assigned;
        taint::add_taints(&mut earlier.taints, value.taints);
        target.pending_paths.insert(full_path);
        return Ok(growth);
    }
    string
        .substitute_token(value.token, text, task.assigned.list_id)
        .map_err(|error| build_substitution_error(error, task, target, &field))?;
    store_string(
        task,
        target,
        field,
        WriteContent::Tokens(string),
        typed_value,
        value.taints,
    )
}

fn build_substitution_error(
    error: SubstitutionError,
    task: &Task,
    target: &TargetState,
    field: &FieldRef,
) -> Diagnostic {
    match error {
        SubstitutionError::ConflictingValue => {
            build_conflict_error(task, field, &target.writes[&field.to_full_path()])
        }
        SubstitutionError::TooManyTokens => Diagnostic::error(format!(
            "the number of tokens in `{field}` exceeds the limit of {}",
            limits::MAX_TOKEN_COUNT
        ))
        .with_kind(DiagnosticKind::LimitExceeded),
        SubstitutionError::TooLarge => build_value_too_large_error(),
    }
}

/// Stores the strings in the tree that [`write_token`] has only logged.
pub fn store_pending_strings(target: &mut TargetState) -> Result<(), Diagnostic> {
    for full_path in std::mem::take(&mut target.pending_paths) {
        if let Some(write) = target.writes.get(&full_path)
            && let Some(string) = write.content.as_interpolated()
        {
            let value = string.to_rendered_text().into();
            target
                .editor
                .set_value(&write.field, value, TagPolicy::Keep)?;
        }
    }
    Ok(())
}

/// Whether `task` may read a string of `target` that [`write_token`] has only logged.
pub fn may_read_pending_string(task: &Task, target: &TargetState) -> bool {
    let rule = task.rule();
    if target.pending_paths.is_empty() {
        return false;
    }
    if rule.token.is_none() || rule.reads_target_field() || task.variable_field.is_some() {
        return true;
    }
    let selecting_paths = target.object_rules.skip.iter().chain(rule.target_path());
    let mut filtered_fields = selecting_paths.flat_map(|path| path.filter_dependencies());
    filtered_fields.any(|filtered| {
        target.pending_paths.iter().any(|pending| {
            let pending = PathPattern::from_iter(pending.iter().map(PatternSegment::from));
            patterns_overlap(filtered, &pending)
        })
    })
}

/// Replaces the template in `field` with its `output`.
pub fn write_template<'a>(
    task: &Task<'a>,
    target: &mut TargetState<'a>,
    field: FieldRef,
    output: InterpolatedString,
    taints: &[Taint],
) -> Result<usize, Diagnostic> {
    if let Some((_, earlier)) = target.find_overlapping_writes(&field.to_full_path()).next() {
        return Err(build_conflict_error(task, &field, earlier));
    }
    store_string(
        task,
        target,
        field,
        WriteContent::Template(output),
        None,
        taints,
    )
}

/// Writes `typed_value` to `field` if there is one, and otherwise the string of `content`.
pub fn store_string<'a>(
    task: &Task<'a>,
    target: &mut TargetState<'a>,
    field: FieldRef,
    content: WriteContent,
    typed_value: Option<Node>,
    new_taints: &[Taint],
) -> Result<usize, Diagnostic> {
    let Some(string) = content.as_interpolated() else {
        return Ok(0);
    };
    let mut growth = string.len();
    if growth > limits::MAX_VALUE_BYTES {
        return Err(build_value_too_large_error());
    }
    let value = typed_value.unwrap_or_else(|| string.to_rendered_text().into());
    target.editor.set_value(&field, value, TagPolicy::Keep)?;
    if images::is_image_field(&field) {
        images::edit_interpolated_image(task, target, &field, &string.to_authored_text())?;
    }

    let full_path = field.to_full_path();
    let mut taints = Vec::new();
    if string
        .substitutions()
        .any(|(_, origin)| matches!(origin, SubstitutionOrigin::Retained { .. }))
    {
        taints = target.previous.find_retained_taints(&full_path);
    }
    if let Some(earlier) = target.writes.remove(&full_path) {
        let earlier_string = earlier.content.as_interpolated();
        growth = growth.saturating_sub(earlier_string.map_or(0, InterpolatedString::len));
        taints = earlier.taints;
    }
    taint::add_taints(&mut taints, new_taints);
    let write = FieldWrite {
        field,
        assigned: task.assigned,
        content,
        taints,
    };
    target.writes.insert(full_path, write);
    Ok(growth)
}

/// Reports that `task` cannot write `field`, because of the overlapping write `earlier`.
pub fn build_conflict_error(task: &Task, field: &FieldRef, earlier: &FieldWrite) -> Diagnostic {
    let has_token = task.rule().token.is_some();
    let mixes_text_and_document = field.path == earlier.field.path
        && field.embedded_path.is_some() != earlier.field.embedded_path.is_some();
    let diagnostic = if mixes_text_and_document {
        Diagnostic::error(format!(
            "`{}` is written both as text and through an inner path",
            field.path
        ))
        .with_help("give every rule for it a `targetInnerPath`")
    } else if has_token && earlier.content.is_whole() {
        Diagnostic::error(format!(
            "`{field}` was written whole, and inserted text is never searched for tokens"
        ))
        .with_help("build the text in the source instead")
    } else if has_token && earlier.assigned.list_id == task.assigned.list_id {
        Diagnostic::error(format!("two rules write different values to `{field}`")).with_help(
            "the first rule replaces the token; set `optional: true` on the later rule to \
             skip this field",
        )
    } else {
        Diagnostic::error(format!("two rules write different values to `{field}`")).with_help(
            "remove one rule, or put both in one list, where the later rule takes \
             precedence",
        )
    };
    diagnostic
        .with_kind(DiagnosticKind::Conflict)
        .with_span(task.find_span("targetPath"))
        .with_label(earlier.assigned.find_span("targetPath"), "the other rule")
        .with_field(field)
}
