//! Replaces tokens in map keys.

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::coerce;
use crate::engine::model::{FieldRef, InterpolatedString, SourceValue, Task};
use crate::engine::target::TargetState;
use crate::record::RenderedText;

/// Fails if `source` has Secret data. Keys and names are not masked in messages or in the record,
/// so `allowSecretCopy` does not apply.
pub(super) fn check_no_secret_data(source: &SourceValue) -> Result<(), Diagnostic> {
    let Some(taint) = source.taints.first() else {
        return Ok(());
    };
    Err(Diagnostic::error(format!(
        "data of {} would be copied into a key, a name or a namespace",
        taint.secret
    ))
    .with_kind(DiagnosticKind::PermissionDenied)
    .with_help("read the value from a ConfigMap"))
}

/// Replaces the token of `task` with `source` in the last key of the path of `field`.
pub(super) fn write_key_token(
    task: &Task,
    target: &mut TargetState,
    field: &FieldRef,
    source: &SourceValue,
) -> Result<(), Diagnostic> {
    let Some(token) = &task.rule().token else {
        return Ok(());
    };
    let mut string = target.keys.load(&field.path);
    if task.rule().optional && string.was_substituted_by(task.assigned.list_id, token) {
        return Ok(());
    }
    let text = coerce::convert_to_text(&source.value, task.syntax())?;
    if !string.contains_token(token)
        || string
            .substitute_token(token, &text, task.assigned.list_id)
            .is_err()
    {
        return Err(Diagnostic::error(format!(
            "another rule has replaced all or part of the token `{token}` in the last key of \
             `{field}`"
        ))
        .with_kind(DiagnosticKind::Conflict)
        .with_span(task.find_span("token"))
        .with_help("remove one rule, or choose tokens that do not contain each other"));
    }
    store_key(target, field, string)
}

/// Sets the last key of the path of `field` to `string`.
pub(super) fn store_key(
    target: &mut TargetState,
    field: &FieldRef,
    string: InterpolatedString,
) -> Result<(), Diagnostic> {
    let limit = RenderedText::MAX_VERBATIM_BYTES;
    if !(1..=limit).contains(&string.len()) || string.to_rendered_text().contains('\n') {
        return Err(Diagnostic::error(format!(
            "the last key of `{field}` must become one line of 1 to {limit} bytes"
        ))
        .with_help("check the value of the token, or leave the key out with a `targetPath`"));
    }
    target.keys.insert(&field.path, string);
    Ok(())
}

/// Whether a rule has replaced the whole map that has the last key of the path of `field`.
///
/// Fails if that rule has read the map, since its result may still contain the token of `task`.
pub(super) fn is_map_replaced(
    task: &Task,
    target: &TargetState,
    field: &FieldRef,
) -> Result<bool, Diagnostic> {
    let mut writes = target.find_overlapping_writes(&field.path);
    match writes.find(|(path, _)| path.len() < field.path.len()) {
        Some((_, earlier)) if earlier.assigned.rule.reads_target_field() => {
            Err(Diagnostic::error(format!(
    "the last key of `{field}` has a token, and another rule computes its map from `current`"
))
.with_kind(DiagnosticKind::Conflict)
.with_span(task.find_span("token"))
.with_label(earlier.assigned.find_span("transform"), "the other rule")
.with_help("add single keys with `create: true`, or compute that key in the `transform`"))
        }
        earlier => Ok(earlier.is_some()),
    }
}
