//! Edits a resource back to its authored form, once its record is matched.

use std::collections::{BTreeMap, BTreeSet};

use super::created::remove_created_fields;
use super::inventory::Candidate;
use super::matching::{Matching, TextMatch};
use super::previous::{PreviousRender, RecordedField, Retention};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::editor::{ObjectEditor, TagPolicy, is_annotation_map};
use crate::engine::model::{FieldRef, InterpolatedString};
use crate::krm::annotations;
use crate::record::{EntryContent, FieldEntry, ValueEntry};
use crate::yaml::{NodePath, PathSegment};

/// Restores each matched field, except those that `is_authored` accepts.
pub(super) fn apply_matches(
    editor: &mut ObjectEditor,
    matching: &Matching,
    retention: &dyn Retention,
    is_authored: &dyn Fn(&NodePath) -> bool,
) -> Result<PreviousRender, Diagnostic> {
    let mut matches_by_candidate = BTreeMap::<usize, Vec<&TextMatch>>::new();
    for matched in &matching.matches {
        matches_by_candidate
            .entry(matched.window.candidate_index)
            .or_default()
            .push(matched);
    }
    let mut fields = Vec::new();
    let mut created_fields = Vec::new();
    for (candidate_index, mut matches) in matches_by_candidate {
        let candidate = &matching.candidates[candidate_index];
        if is_authored(&candidate.field.path) {
            continue;
        }
        matches.sort_by_key(|matched| matched.window.lines.start);
        let entry = matches[0].recorded.entry;
        let mut recorded = RecordedField {
            field: candidate.field.clone(),
            entry: entry.clone(),
            restored_tokens: Vec::new(),
            retained_string: None,
            is_retained_value: false,
        };
        match &entry.content {
            EntryContent::Tokens(_) | EntryContent::Template { .. } => {
                restore_lines(editor, candidate, &matches, retention, &mut recorded)?;
            }
            _ if retention.retains_value(entry, &candidate.field.path) => {
                recorded.is_retained_value = true;
            }
            EntryContent::Unrecorded(_) => return Err(build_unrecorded_error(editor, entry)),
            EntryContent::Value(value) if value.created_depth > 0 => {
                created_fields.push((&candidate.field, &**value));
                continue;
            }
            EntryContent::Value(value) => restore_value(editor, candidate, entry, value)?,
        }
        fields.push(recorded);
    }

    let removed_elements = remove_created_fields(editor, &created_fields)?;
    let is_on_annotation_map = |matched: &TextMatch| {
        is_annotation_map(
            &matching.candidates[matched.window.candidate_index]
                .field
                .path,
        )
    };
    if matching.matches.iter().any(is_on_annotation_map) {
        restore_control_annotations(editor);
    }
    Ok(build_previous_render(fields, &removed_elements))
}

/// Gives the field of `candidate` its authored value, if `value`, the content of `entry`, has one.
fn restore_value(
    editor: &mut ObjectEditor,
    candidate: &Candidate,
    entry: &FieldEntry,
    value: &ValueEntry,
) -> Result<(), Diagnostic> {
    let original = match (&value.original_range, &value.original) {
        (Some(range), _) => candidate
            .text
            .get(range.clone())
            .ok_or_else(|| build_range_error(entry))?
            .into(),
        (None, Some(original)) => original.clone(),
        (None, None) => return Ok(()),
    };
    editor.set_value(&candidate.field, original, TagPolicy::Remove)
}

/// Indexes `fields` by the paths that they have without the `removed_elements`.
fn build_previous_render(
    fields: Vec<RecordedField>,
    removed_elements: &BTreeSet<NodePath>,
) -> PreviousRender {
    let mut previous = PreviousRender::default();
    for mut recorded in fields {
        shift_indexes(&mut recorded.field, removed_elements);
        let value = recorded.entry.as_value();
        if recorded.is_retained_value || value.is_some_and(|value| !value.has_original()) {
            previous.inserted_paths.insert(recorded.field.path.clone());
        }
        previous
            .fields
            .insert(recorded.field.to_full_path(), recorded);
    }
    previous
}

/// Puts the tokens of `matches`, which are in order, back into the text of `candidate`.
fn restore_lines(
    editor: &mut ObjectEditor,
    candidate: &Candidate,
    matches: &[&TextMatch],
    retention: &dyn Retention,
    recorded: &mut RecordedField,
) -> Result<(), Diagnostic> {
    let text = candidate.text.as_str();
    let mut string = InterpolatedString::default();
    let mut has_retained_values = false;
    let mut offset = 0;
    for matched in matches {
        let entry = matched.recorded.entry;
        let line_start = candidate.line_starts[matched.window.lines.start];
        for span in &matched.tokens {
            let range = line_start + span.range.start..line_start + span.range.end;
            let (Some(literal), Some(value)) =
                (text.get(offset..range.start), text.get(range.clone()))
            else {
                return Err(build_range_error(entry));
            };
            string.push_literal(literal);
            if retention.retains_token(entry, &span.token) {
                let declared_in = entry.declared_in.get(&span.token).cloned();
                string.push_retained(span.token.clone(), value.into(), declared_in);
                has_retained_values = true;
            } else {
                string.push_literal(&span.token);
                recorded.restored_tokens.push(span.token.clone());
            }
            offset = range.end;
        }
    }
    string.push_literal(&text[offset..]);
    recorded.restored_tokens.sort();
    recorded.restored_tokens.dedup();
    if !recorded.restored_tokens.is_empty() {
        editor.set_value(
            &candidate.field,
            string.to_rendered_text().into(),
            TagPolicy::Keep,
        )?;
        // The quotes of a rendered value would change the meaning of a reference to a variable.
        if recorded.entry.is_unquoted
            && let Some(node) = editor.node.get_by_path_mut(&candidate.field.path)
        {
            node.set_unquoted();
        }
    }
    if has_retained_values {
        recorded.retained_string = Some(string);
    }
    Ok(())
}

/// Updates the indexes in `field` for the `removed_elements`, given by their old full paths.
fn shift_indexes(field: &mut FieldRef, removed_elements: &BTreeSet<NodePath>) {
    if removed_elements.is_empty() {
        return;
    }
    let old_path = field.to_full_path();
    let embedded_segments = field
        .embedded_path
        .iter_mut()
        .flat_map(|path| path.iter_mut());
    for (depth, segment) in field.path.iter_mut().chain(embedded_segments).enumerate() {
        if let PathSegment::Index(index) = segment {
            let first = NodePath::from(&old_path[..depth]).join_segments(&[PathSegment::Index(0)]);
            let preceding = removed_elements.range(first..NodePath::from(&old_path[..=depth]));
            *index -= preceding.filter(|path| path.len() == depth + 1).count();
        }
    }
}

/// Puts back the annotations that the recorded value of `metadata.annotations` leaves out.
fn restore_control_annotations(editor: &mut ObjectEditor) {
    for (key, value) in annotations::iter(&editor.resource.node) {
        if annotations::is_control_annotation(key) {
            *editor
                .node
                .entry("metadata")
                .entry("annotations")
                .entry(key) = value.clone();
        }
    }
}

fn build_range_error(entry: &FieldEntry) -> Diagnostic {
    Diagnostic::error(format!(
        "the ranges in the annotation `{}` do not fit the field",
        entry.annotation_key
    ))
}

fn build_unrecorded_error(editor: &ObjectEditor, entry: &FieldEntry) -> Diagnostic {
    Diagnostic::error(format!(
        "cannot restore the authored text of `{}` in {}: it contains literal text, which the \
         record of a Secret does not store",
        entry.path, editor.resource.id
    ))
    .with_kind(DiagnosticKind::Conflict)
    .with_field(&entry.path)
    .with_help(format!(
        "render the authored input instead, or read the literal text from a source; to keep the \
         value as it is, list the field in `{}`",
        annotations::SKIP
    ))
}
