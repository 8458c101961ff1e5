//! The entry point of the restore step.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::apply::apply_matches;
use super::inventory::collect_candidates;
use super::keys::restore_keys;
use super::legacy::convert_legacy_entries;
use super::matching::{Matching, compute_families};
use super::previous::{PreviousRender, Retention};
use super::unmatched::UnmatchedCheck;
use crate::diagnostic::Diagnostics;
use crate::engine::editor::ObjectEditor;
use crate::engine::model::is_below_any;
use crate::jsonpath::JsonPath;
use crate::record::RenderRecord;
use crate::yaml::NodePath;

/// The most fields of one resource that are reported as edited. Each costs a search of the
/// resource.
const MAX_REPORTED_EDITS: usize = 20;

/// Turns the resource in `editor` back into its authored form, as far as `retention` allows.
///
/// The fields that `skip` matches count as authored, whatever `record` says about them.
pub fn restore_resource(
    editor: &mut ObjectEditor,
    record: &RenderRecord,
    skip: &[JsonPath],
    retention: &dyn Retention,
) -> Result<PreviousRender, Diagnostics> {
    if !record.has_fields() {
        return Ok(PreviousRender::default());
    }
    let resource = editor.resource;
    let keys = restore_keys(editor, &record.keys, retention)?;
    let mut entries = Cow::Borrowed(record.fields.as_slice());
    if !record.legacy_fields.is_empty() {
        // A merge can bring both versions together. The newer entry for a field wins.
        let mut legacy_entries = record.legacy_fields.clone();
        legacy_entries.retain(|legacy| entries.iter().all(|entry| entry.path != legacy.path));
        entries
            .to_mut()
            .extend(convert_legacy_entries(editor, &legacy_entries));
    }

    let skipped_paths: BTreeSet<NodePath> = skip
        .iter()
        .flat_map(|path| path.select(&editor.node))
        .map(|matched| matched.path)
        .collect();
    let is_authored = |path: &NodePath| {
        is_below_any(path, &skipped_paths) || resource.is_authored_after_render(path)
    };
    let candidates = collect_candidates(editor, &entries, &|_| true);
    let families = compute_families(&entries);
    let matching = Matching::new(&entries, &families, &candidates);
    check_unmatched_texts(editor, &matching, &is_authored)?;

    let mut previous = apply_matches(editor, &matching, retention, &is_authored)?;
    previous.keys = keys;
    editor.mark_as_authored();
    Ok(previous)
}

fn check_unmatched_texts(
    editor: &ObjectEditor,
    matching: &Matching,
    is_authored: &dyn Fn(&NodePath) -> bool,
) -> Result<(), Diagnostics> {
    if matching.unmatched.is_empty() {
        return Ok(());
    }
    let check = UnmatchedCheck::new(editor.resource, matching, is_authored);
    let mut diagnostics = Diagnostics::default();
    let mut reported_paths = BTreeSet::new();
    for recorded in &matching.unmatched {
        if reported_paths.len() < MAX_REPORTED_EDITS
            && !reported_paths.contains(&recorded.entry.path)
            && let Err(diagnostic) = check.check_can_drop(*recorded)
        {
            reported_paths.insert(&recorded.entry.path);
            diagnostics.push(diagnostic);
        }
    }
    diagnostics.into_result()?;
    Ok(())
}
