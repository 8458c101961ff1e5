//! Turns rendered map keys back into their authored form. This precedes the restoring of values,
//! whose recorded paths have authored keys.

use std::collections::BTreeMap;

use super::previous::{RestoredKey, Retention};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::editor::ObjectEditor;
use crate::engine::model::InterpolatedString;
use crate::jsonpath::JsonPath;
use crate::record::{FieldEntry, KeyEntry};
use crate::yaml::{Node, NodePath, PathSegment, Text};

/// Renames the keys that `entries` describe in `editor`. The entry of a key that is gone is
/// dropped.
pub(super) fn restore_keys(
    editor: &mut ObjectEditor,
    entries: &[KeyEntry],
    retention: &dyn Retention,
) -> Result<Vec<RestoredKey>, Diagnostic> {
    // The path of a map is longer than those of the maps around it, so those are restored first.
    let mut entries_by_map = BTreeMap::<_, Vec<&KeyEntry>>::new();
    for entry in entries {
        let same_map = entries_by_map.entry((entry.path.len(), &entry.path));
        same_map.or_default().push(entry);
    }
    let mut restored_keys = Vec::new();
    let mut missing_entries = Vec::new();
    for ((_, path), entries) in entries_by_map {
        let matches = JsonPath::parse(path).map_or_default(|path| path.select(&editor.node));
        let map_path = matches.into_iter().next().map(|matched| matched.path);
        let map = map_path
            .as_ref()
            .and_then(|path| editor.node.get_by_path_mut(path));
        let (Some(map), Some(map_path)) = (map.and_then(Node::as_map_mut), &map_path) else {
            missing_entries.extend(entries);
            continue;
        };
        let mut authored_keys = BTreeMap::new();
        for entry in entries {
            if map.get(entry.rendered_key()).is_none() {
                missing_entries.push(entry);
                continue;
            }
            let restored = restore_key(entry, map_path, retention);
            authored_keys.insert(entry.rendered_key(), restored.string.to_authored_text());
            restored_keys.push(restored);
        }
        map.rename_keys(|key| authored_keys.get(key.as_str()).map(Text::from))
            .map_err(|key| {
                Diagnostic::error(format!(
                    "`{map_path}` has the key `{key}`, and also the key that was rendered from it"
                ))
                .with_kind(DiagnosticKind::Conflict)
                .with_field(map_path)
                .with_help("remove one of the two entries")
            })?;
    }
    check_not_moved(&editor.node, &missing_entries)?;
    Ok(restored_keys)
}

fn restore_key(entry: &KeyEntry, map_path: &NodePath, retention: &dyn Retention) -> RestoredKey {
    let field_entry = FieldEntry {
        declared_in: entry.declared_in.clone(),
        ..FieldEntry::default()
    };
    let text = entry.rendered_key();
    let mut string = InterpolatedString::default();
    let mut restored_tokens = Vec::new();
    let mut literal = String::new();
    let mut offset = 0;
    for span in &entry.key.tokens {
        literal.push_str(&text[offset..span.range.start]);
        offset = span.range.end;
        if retention.retains_token(&field_entry, &span.token) {
            string.push_literal(&std::mem::take(&mut literal));
            let declared_in = entry.declared_in.get(&span.token).cloned();
            string.push_retained(
                span.token.clone(),
                text[span.range.clone()].into(),
                declared_in,
            );
        } else {
            literal.push_str(&span.token);
            restored_tokens.push(span.token.clone());
        }
    }
    string.push_literal(&(literal + &text[offset..]));
    let authored_key = PathSegment::Key(string.to_authored_text().into());
    RestoredKey {
        path: map_path.join_segments(&[authored_key]),
        annotation_key: entry.annotation_key.clone(),
        string,
        restored_tokens,
    }
}

/// Fails if the key of one of `missing_entries` is in another map, where it would never change
/// again.
fn check_not_moved(root: &Node, missing_entries: &[&KeyEntry]) -> Result<(), Diagnostic> {
    if missing_entries.is_empty() {
        return Ok(());
    }
    let entries_by_key: BTreeMap<_, _> = missing_entries
        .iter()
        .map(|entry| (entry.rendered_key(), entry))
        .collect();
    let mut moved = None;
    root.walk(&mut NodePath::default(), &mut |path, _| {
        if moved.is_none()
            && let Some(key) = path.last().and_then(PathSegment::as_key)
            && let Some(entry) = entries_by_key.get(key)
        {
            moved = Some((path.clone(), entry));
        }
    });
    let Some((path, entry)) = moved else {
        return Ok(());
    };
    Err(Diagnostic::error(format!(
        "the rendered key `{}` is no longer in `{}`, and `{path}` has the same key",
        entry.rendered_key(),
        entry.path
    ))
    .with_kind(DiagnosticKind::Conflict)
    .with_field(&path)
    .with_help(format!(
        "delete the annotation `{}`; if the entry was moved, also change its key back to `{}`",
        entry.annotation_key,
        entry.key.template.as_deref().unwrap_or_default()
    )))
}
