//! Converts the field entries of record versions 1 and 2 to version 3.
//!
//! Those versions store only a checksum of each whole field. So the conversion finds the field that
//! still has this checksum, and describes it as if it had just been rendered.

use super::describe::{RenderedField, describe_string, finish_entries};
use super::inventory::{Candidate, collect_candidates};
use crate::engine::editor::ObjectEditor;
use crate::engine::model::FieldRef;
use crate::jsonpath::{JsonPath, find_element_name};
use crate::krm::annotations;
use crate::record::{
    ChecksumLength, EntryContent, FieldEntry, LegacyContent, LegacyEntry, RenderedText,
    UNKNOWN_DECLARER, ValueEntry, compute_checksum, compute_value_checksum,
};
use crate::yaml::{Node, PathSegment, Text};

/// Converts `legacy_entries`, which describe the resource in `editor`.
pub(super) fn convert_legacy_entries(
    editor: &mut ObjectEditor,
    legacy_entries: &[LegacyEntry],
) -> Vec<FieldEntry> {
    let mut entries = Vec::new();
    let mut fields = Vec::new();
    let mut all_scalars = None;
    for legacy in legacy_entries {
        let mut field = find_at_recorded_path(editor, legacy);
        let has_tokens = !legacy.tokens.is_empty();
        if field.is_none() && has_tokens {
            let scalars =
                all_scalars.get_or_insert_with(|| collect_candidates(editor, &[], &|_| true));
            field = find_moved_field(scalars, legacy);
        }
        let Some(field) = field else {
            if has_tokens {
                entries.push(build_unmatched_entry(legacy, editor));
            }
            continue;
        };
        let value = editor.get_value(&field).unwrap_or_default();
        fields.push(describe_field(legacy, field, &value));
    }
    let is_secret = editor.resource.id.is_secret();
    entries.extend(finish_entries(editor, fields, is_secret));
    for entry in &mut entries {
        entry.annotation_key = annotations::RENDERED.into();
    }
    entries
}

fn find_at_recorded_path(editor: &mut ObjectEditor, legacy: &LegacyEntry) -> Option<FieldRef> {
    let matched = JsonPath::parse(&legacy.path)
        .ok()?
        .select(&editor.node)
        .pop()?;
    let mut field = editor.create_field_ref(matched.path);
    field.is_base64 = legacy.is_base64;
    if let Some(inner_path) = &legacy.inner_path {
        let inner_path = JsonPath::parse(inner_path).ok()?;
        let document = editor.open_document(&field).ok()?;
        let matched = match legacy.match_index {
            Some(index) => document.select(&inner_path).into_iter().nth(index),
            None => inner_path.select(&document.documents).pop(),
        };
        field.embedded_path = Some(matched.filter(|matched| matched.path.len() > 1)?.path);
    }
    let value = editor.get_value(&field).ok()?;
    let has_same_neighbors = legacy.tokens.is_empty()
        || legacy.neighbor_checksum == compute_neighbor_checksum(&editor.node, &field);
    if has_same_neighbors && has_recorded_checksum(legacy, &value, field.is_secret) {
        return Some(field);
    }
    None
}

/// Returns the only field with the recorded text, if that text identifies it.
fn find_moved_field(scalars: &[Candidate], legacy: &LegacyEntry) -> Option<FieldRef> {
    let mut matches = scalars.iter().filter(|scalar| {
        let is_secret = scalar.field.is_secret;
        !is_secret && has_recorded_checksum(legacy, &scalar.text.clone().into(), is_secret)
    });
    match (matches.next(), matches.next()) {
        (Some(only), None) if !legacy.is_ambiguous => Some(only.field.clone()),
        _ => None,
    }
}

fn has_recorded_checksum(legacy: &LegacyEntry, value: &Node, is_secret: bool) -> bool {
    let length = ChecksumLength::from_secrecy(is_secret);
    match (legacy.content, value.as_str()) {
        _ if legacy.checksum.is_empty() => legacy.tokens.is_empty(),
        (LegacyContent::Text | LegacyContent::Number | LegacyContent::Boolean, _) => {
            legacy.tokens.is_empty() && legacy.checksum == compute_value_checksum(value, length)
        }
        (_, None) => false,
        (_, Some(text)) => {
            let spans = &legacy.tokens;
            let are_spans_valid = spans
                .iter()
                .all(|span| text.get(span.range.clone()).is_some())
                && spans.is_sorted_by(|left, right| left.range.end <= right.range.start);
            // A one-byte checksum can match by chance, but rendered text has no tokens.
            let is_retyped = is_secret && spans.iter().any(|span| text.contains(&*span.token));
            legacy.length.is_none_or(|length| length == text.len())
                && legacy.checksum == compute_checksum(text, length)
                && are_spans_valid
                && !is_retyped
        }
    }
}

/// Computes `beside` as versions 1 and 2 did: over up to four elements before each unnamed element
/// on the path, or the one after it if it is the first.
fn compute_neighbor_checksum(root: &Node, field: &FieldRef) -> Option<Text> {
    let mut neighbors: Vec<Node> = Vec::new();
    for (depth, segment) in field.path.iter().enumerate() {
        let list = root.get_by_path(&field.path[..depth])?;
        if let PathSegment::Index(index) = *segment
            && find_element_name(list, segment).is_none()
        {
            let range = if index == 0 {
                1..2
            } else {
                index.saturating_sub(4)..index
            };
            neighbors.extend_from_slice(list.items().get(range).unwrap_or_default());
        }
    }
    if neighbors.is_empty() {
        return None;
    }
    let length = ChecksumLength::from_secrecy(field.is_secret);
    Some(compute_value_checksum(&neighbors.into(), length))
}

fn describe_field(legacy: &LegacyEntry, field: FieldRef, value: &Node) -> RenderedField {
    let mut entry = create_entry(legacy, field.is_secret);
    if let Some(text) = value.as_str()
        && !legacy.tokens.is_empty()
    {
        // The old record stores the tags already, so they are restored whatever they contain.
        let is_secret = field.is_secret;
        let field = FieldRef {
            is_secret: false,
            ..field
        };
        let is_template = legacy.content == LegacyContent::Template;
        let mut rendered = describe_string(field, entry, text, legacy.tokens.clone(), is_template);
        rendered.field.is_secret = is_secret;
        return rendered;
    }
    let mut value_entry = ValueEntry::new(value, field.is_secret);
    value_entry.selected_by = legacy.selected_by.clone();
    value_entry.original = match legacy.content {
        LegacyContent::Text => Some("".into()),
        LegacyContent::Number => Some(0_i64.into()),
        LegacyContent::Boolean => Some(false.into()),
        _ => None,
    };
    entry.content = EntryContent::Value(value_entry.into());
    entry
        .declared_in
        .insert(FieldEntry::WHOLE_VALUE.into(), UNKNOWN_DECLARER.into());
    RenderedField::from_value(field, entry)
}

/// Builds an entry that matches no text, so that the field must have its tokens again or be gone.
fn build_unmatched_entry(legacy: &LegacyEntry, editor: &ObjectEditor) -> FieldEntry {
    let mut entry = create_entry(legacy, editor.resource.id.is_secret());
    entry.path = legacy.path.clone();
    entry.is_base64 = legacy.is_base64;
    entry.inner_path = match legacy.match_index {
        Some(_) => Some("$".into()),
        None => legacy.inner_path.clone(),
    };
    let mut line = RenderedText::from_secret("");
    line.make_unmatchable();
    line.tokens = legacy.tokens.clone();
    entry.content = match legacy.content {
        LegacyContent::Template => EntryContent::Template {
            lines: vec![line],
            has_inserted_tags: legacy.has_inserted_tags,
        },
        _ => EntryContent::Tokens(vec![line]),
    };
    entry
}

fn create_entry(legacy: &LegacyEntry, is_secret: bool) -> FieldEntry {
    let mut entry = FieldEntry {
        is_secret,
        ..FieldEntry::default()
    };
    if legacy.content == LegacyContent::Tokens {
        for span in &legacy.tokens {
            entry
                .declared_in
                .insert(span.token.clone(), UNKNOWN_DECLARER.into());
        }
    }
    entry
}
