//! Escapes the token values in strings that contain a document of a known format.
//!
//! Rules substitute unescaped values. [`flush_target`] then escapes all values of a field in one
//! pass, because the quoting around one token can depend on the whole text. Only the native rule
//! syntaxes are escaped: kpt and Jinja insert text unchanged, as they do upstream.

use std::collections::HashMap;
use std::mem;

use super::state::{TargetState, TokenEscaping, WriteContent};
use super::write;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::editor::{TagPolicy, get_document_name};
use crate::engine::model::{FieldRef, InterpolatedString, Task, find_descendants};
use crate::formats::{self, Format, Insertion, TokenText};
use crate::rules::Operation;
use crate::yaml::{Node, NodePath, Text};

/// Notes that `task` replaces its token in `field` with the text of `value`.
pub fn register_token(
    task: &Task,
    target: &mut TargetState,
    field: &FieldRef,
    value: &Node,
) -> Result<(), Diagnostic> {
    match &task.rule().token {
        Some(token) => register_insertion(task, target, field, token, may_be_json(task, value)),
        None => Ok(()),
    }
}

/// Whether `value`, the result of `task`, may be JSON that is meant as syntax.
pub fn may_be_json(task: &Task, value: &Node) -> bool {
    let has_transform = matches!(
        task.rule().operation,
        Operation::Copy { transform: Some(_) } | Operation::Update { .. }
    );
    has_transform || value.is_collection()
}

/// Notes that `task` replaces `token`, which may be a reference to a variable, in `field`.
pub fn register_insertion(
    task: &Task,
    target: &mut TargetState,
    field: &FieldRef,
    token: &Text,
    may_be_json: bool,
) -> Result<(), Diagnostic> {
    let name = get_document_name(&field.path);
    let Some(format) = task
        .rule()
        .target_format
        .or_else(|| Format::from_file_name(name))
    else {
        return Ok(());
    };
    // The serializer of the document escapes a value at an inner path, but cannot tell where a
    // `.env` variable ended before the substitution.
    let is_serialized = field.embedded_path.is_some() && format != Format::Env;
    if !task.syntax().is_native() || format == Format::Text || is_serialized {
        return Ok(());
    }

    let full_path = field.to_full_path();
    let escaping = target.escaping.entry(full_path.clone());
    let escaping = escaping.or_insert_with(|| TokenEscaping {
        format,
        may_be_json: HashMap::new(),
    });
    if escaping.format != format {
        return Err(Diagnostic::error(format!(
            "one rule writes `{field}` as {} and another as {format}",
            escaping.format
        ))
        .with_kind(DiagnosticKind::Conflict)
        .with_help("set the same `targetFormat` in every rule for that field"));
    }
    escaping.may_be_json.insert(token.clone(), may_be_json);
    target.unescaped_paths.insert(full_path);
    Ok(())
}

/// Brings the tree of `target` up to date with the writes so far, for a rule that reads it.
pub fn flush_target(target: &mut TargetState) -> Result<(), Diagnostic> {
    write::store_pending_strings(target)?;
    for full_path in mem::take(&mut target.unescaped_paths) {
        // The field may still lack some values. If the error remains, `finish_target` reports it.
        let _ = escape_field(target, &full_path);
    }
    target.editor.flush()
}

/// Like [`flush_target`], for a rule that computes a new value for the field at `path` from its
/// content. That ends the token writes in the field, so their errors are reported now.
pub fn flush_field(target: &mut TargetState, path: &NodePath) -> Result<(), Diagnostic> {
    write::store_pending_strings(target)?;
    let escaped_fields = find_descendants(&target.escaping, path);
    let full_paths: Vec<NodePath> = escaped_fields.map(|(path, _)| path.clone()).collect();
    for full_path in &full_paths {
        escape_field(target, full_path)?;
    }
    target.editor.flush()
}

/// Like [`flush_target`], after the last write. The logged strings get the escaped values, which
/// the render record is derived from.
pub fn finish_target(target: &mut TargetState) -> Vec<Diagnostic> {
    let mut errors = Vec::from_iter(write::store_pending_strings(target).err());
    for full_path in Vec::from_iter(target.escaping.keys().cloned()) {
        let result = escape_field(target, &full_path);
        let Some(write) = target.writes.get_mut(&full_path) else {
            continue;
        };
        match result {
            Ok(Some(escaped)) => write.content = WriteContent::Tokens(escaped),
            Ok(None) => {}
            Err(error) => errors.push(
                error
                    .with_span(write.assigned.find_span("token"))
                    .with_field(&write.field)
                    .with_resource(target.editor.resource.to_locator()),
            ),
        }
    }
    errors.extend(target.editor.flush().err());
    errors
}

/// Stores the string at `full_path` with escaped values in the tree, and returns it. `None` if the
/// string needs no change.
fn escape_field(
    target: &mut TargetState,
    full_path: &NodePath,
) -> Result<Option<InterpolatedString>, Diagnostic> {
    // A later rule may have replaced the whole field.
    let Some(write) = target.writes.get(full_path) else {
        return Ok(None);
    };
    let WriteContent::Tokens(string) = &write.content else {
        return Ok(None);
    };
    let escaping = &target.escaping[full_path];
    let text = build_token_text(string, escaping);

    if let Some(embedded_path) = &write.field.embedded_path {
        let mut indexes = 0..text.insertions.len();
        if let Err(error) = indexes.try_for_each(|index| text.check_variable_boundary(index))
            && target
                .editor
                .open_document(&write.field)?
                .expands_variables(embedded_path)
        {
            return Err(error);
        }
        return Ok(None);
    }

    let escaped_values = formats::escape_values(escaping.format, &text)?;
    let values = text.insertions.iter().map(|insertion| insertion.value);
    if values.eq(escaped_values.iter().map(String::as_str)) {
        return Ok(None);
    }
    let mut escaped_values = escaped_values.into_iter();
    let mut escaped = string.clone();
    escaped.update_values(|token, value| {
        if escaping.may_be_json.contains_key(token) {
            *value = escaped_values.next().map_or_default(Text::from);
        }
    });
    let node = escaped.to_rendered_text().into();
    target
        .editor
        .set_value(&write.field, node, TagPolicy::Keep)?;
    Ok(Some(escaped))
}

/// Splits `string` at the registered tokens. Any other value counts as literal text.
fn build_token_text<'s>(string: &'s InterpolatedString, escaping: &TokenEscaping) -> TokenText<'s> {
    let mut text = TokenText::default();
    for (token, value) in string.parts() {
        if let Some(token) = token
            && let Some(&may_be_json) = escaping.may_be_json.get(token)
        {
            text.insertions.push(Insertion {
                token,
                value,
                may_be_json,
                suffix: String::new(),
            });
        } else {
            text.push_literal(value);
        }
    }
    text
}
