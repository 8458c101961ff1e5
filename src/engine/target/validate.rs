//! Selects, among the fields that a rule addresses, those that it writes. A rule with a token
//! writes only the fields that contain it.

use super::state::{TargetState, WriteContent};
use super::write::build_conflict_error;
use super::{locate, overrides};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::errors::find_similar_token;
use crate::engine::model::{FieldRef, InterpolatedString, Task};
use crate::krm::annotations;
use crate::rules::{FieldSelector, ObjectRules, RuleSyntax};
use crate::yaml::Node;

/// A field that a task writes.
pub struct WritableField {
    pub field: FieldRef,
    /// The current content of the field, if the rule has a token.
    pub string: Option<InterpolatedString>,
}

/// Returns the fields that `task` writes. Its token must occur in at least one addressed field.
pub fn select_writable_fields(
    task: &Task,
    target: &mut TargetState,
) -> Result<Vec<WritableField>, Diagnostic> {
    let mut fields = locate::resolve_target_fields(task, target)?;
    overrides::remove_overridden_fields(task, target, &mut fields)?;
    let Some(token) = &task.rule().token else {
        let fields = fields.into_iter();
        return Ok(fields
            .map(|field| WritableField {
                field,
                string: None,
            })
            .collect());
    };

    let mut writable_fields = Vec::with_capacity(fields.len());
    let mut first_field_without_token = None;
    for field in fields {
        if is_superseded_by_comment(task, target.object_rules, &field, token) {
            continue;
        }
        let string = load_interpolated_string(task, target, &field, token)?;
        if string.is_some() {
            writable_fields.push(WritableField { field, string });
        } else if first_field_without_token.is_none() {
            first_field_without_token = Some(field);
        }
    }
    if writable_fields.is_empty()
        && !task.rule().optional
        && let Some(field) = first_field_without_token
        && !is_overwritten_later(task)
    {
        return Err(build_missing_token_error(task, target, &field, token));
    }
    Ok(writable_fields)
}

/// kpt's `annotate-apply-time-mutations` leaves an entry with the token `${refN}` beside each
/// comment that it has converted. The comment takes precedence.
fn is_superseded_by_comment(
    task: &Task,
    object_rules: &ObjectRules,
    field: &FieldRef,
    token: &str,
) -> bool {
    if task.syntax() != RuleSyntax::KptAnnotation || !token.starts_with("${ref") {
        return false;
    }
    let lists = object_rules.lists.iter();
    lists
        .filter(|list| list.syntax == RuleSyntax::KptComment)
        .flat_map(|list| &list.rules)
        .any(|rule| matches!(&rule.fields, FieldSelector::Fixed(path) if *path == field.path))
}

/// Whether a later rule of the list replaces the whole field. The token is then absent after the
/// first run, and has no effect on the result.
fn is_overwritten_later(task: &Task) -> bool {
    let rule = task.rule();
    let Some(path) = rule.target_path() else {
        return false;
    };
    let later_rules = &task.assigned.list.rules[task.assigned.rule_index..];
    later_rules.iter().any(|later| {
        let has_same_target = ["targetRef", "targetSelector", "exclude"]
            .iter()
            .all(|key| later.get_entry_value(key) == rule.get_entry_value(key));
        let later_pattern = later.target_path().map(|path| path.pattern());
        later.token.is_none() && has_same_target && later_pattern == Some(path.pattern())
    })
}

/// Returns the content of `field` with its inserted values marked, or `None` if it lacks `token`.
fn load_interpolated_string(
    task: &Task,
    target: &mut TargetState,
    field: &FieldRef,
    token: &str,
) -> Result<Option<InterpolatedString>, Diagnostic> {
    let mut string = None;
    let full_path = field.to_full_path();
    for (_, earlier) in target.find_overlapping_writes(&full_path) {
        match &earlier.content {
            WriteContent::Tokens(written) if earlier.field == *field => {
                string = Some(written.clone());
            }
            _ => return Err(build_conflict_error(task, field, earlier)),
        }
    }
    if string.is_none() {
        string = target.previous.get_retained_string(&full_path).cloned();
    }
    if string.is_none() {
        let value = target.editor.get_value(field)?;
        string = value.as_str().map(InterpolatedString::new);
        if let Some(string) = &mut string
            && field.embedded_path.is_none()
            && let Some(offsets) = target.get_token_offsets(&field.path)
        {
            string.set_token_offsets(offsets);
        }
    }
    match string.filter(|string| string.contains_token(token)) {
        Some(string)
            if task.rule().optional && string.was_substituted_by(task.assigned.list_id, token) =>
        {
            Ok(None)
        }
        string => Ok(string),
    }
}

fn build_missing_token_error(
    task: &Task,
    target: &mut TargetState,
    field: &FieldRef,
    token: &str,
) -> Diagnostic {
    let id = target.id();
    let value = target.editor.get_value(field).unwrap_or_default();
    let original = target
        .editor
        .get_authored_root(field)
        .get_by_path(&field.path);
    let was_partly_replaced = target.writes.contains_key(&field.to_full_path())
        && original
            .and_then(Node::as_str)
            .is_some_and(|text| text.contains(token));
    let diagnostic = match value.as_str() {
        None => Diagnostic::error(format!(
            "the token `{token}` requires a string, but `{field}` of {id} is {}",
            value.type_name()
        ))
        .with_help("quote the placeholder, or omit `token` to write the whole field"),
        Some(_) if was_partly_replaced => Diagnostic::error(format!(
            "another rule has replaced part of the token `{token}` in `{field}` of {id}"
        ))
        .with_help(
            "choose tokens that do not contain each other, such as `${HOST}` and \
             `${HOSTNAME}`",
        ),
        Some(text) => {
            let help =
                find_similar_token(token, text).map(|similar| format!("did you mean `{similar}`?"));
            Diagnostic::error(format!("the token `{token}` is not in `{field}` of {id}"))
                .with_sensitive_help(help)
                .with_help(format!(
                    "put the token in the field, or list the field in `{}` to set it yourself",
                    annotations::SKIP
                ))
        }
    };
    diagnostic
        .with_kind(DiagnosticKind::NotFound)
        .with_span(task.find_span("token"))
        .with_label(target.find_field_span(field), "the field")
        .with_field(field)
}
