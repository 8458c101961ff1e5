//! Finds the recorded texts that other text of their resource could be mistaken for.

use rustc_hash::{FxHashMap, FxHashSet};

use super::edits::locate_values;
use super::inventory::{
    Candidate, FieldContext, Window, collect_candidates, find_matching_windows,
};
use crate::engine::editor::ObjectEditor;
use crate::krm::fields;
use crate::record::{ChecksumLength, FieldEntry, Fingerprint, Occurrence};
use crate::yaml::{Node, NodePath, Text};

/// Above this number of distinct values, searching a string for each costs more than indexing it.
const MAX_SEARCHED_VALUES: usize = 16;
/// The most comparisons of recorded with unrecorded lines for one resource. Beyond it, the lines
/// count as ambiguous.
const MAX_LINE_COMPARISONS: usize = 1_000_000;

/// Where the texts of one entry are.
pub(super) struct FieldLocation {
    pub full_path: NodePath,
    /// For each text, the index of its first line in the field.
    pub first_lines: Vec<usize>,
}

/// Marks each text of `entries` that other text in `editor` could be mistaken for, and adds the
/// checksums that tell them apart. `locations` has one element for each entry.
pub(super) fn mark_ambiguous_texts(
    editor: &mut ObjectEditor,
    entries: &mut [FieldEntry],
    locations: &[FieldLocation],
    checksum_length: ChecksumLength,
) {
    let values = collect_verbatim_values(entries);
    if values
        .as_ref()
        .is_some_and(|values| is_each_line_unique(editor, entries, values))
    {
        return;
    }
    let candidates = collect_candidates(editor, entries, &|text| match &values {
        Some(values) => values.iter().any(|value| text.contains(value.as_str())),
        None => true,
    });
    let texts = locate_texts(entries, locations, &candidates);
    mark_duplicates(entries, &texts, &candidates);
    mark_similar_lines(entries, &texts, &candidates);
    let checksum_length = checksum_length as usize;
    for located in &texts {
        let entry = &mut entries[located.entry_index];
        let text = &entry.texts()[located.text_index];
        if text.needs_context() || text.is_ambiguous || entry.inner_path.as_deref() == Some("$") {
            let context = &candidates[located.window.candidate_index].context;
            entry.context = Some(context.context[..checksum_length].into());
            entry.within = context
                .within
                .as_ref()
                .map(|within| within[..checksum_length].into());
        }
    }
}

/// Returns the window of each text of `entries` whose field is among `candidates`.
fn locate_texts(
    entries: &[FieldEntry],
    locations: &[FieldLocation],
    candidates: &[Candidate],
) -> Vec<LocatedText> {
    let candidate_indexes: FxHashMap<NodePath, usize> = candidates
        .iter()
        .enumerate()
        .map(|(index, candidate)| (candidate.field.to_full_path(), index))
        .collect();
    let mut texts = Vec::new();
    for (entry_index, location) in locations.iter().enumerate() {
        let Some(&candidate_index) = candidate_indexes.get(&location.full_path) else {
            continue;
        };
        for (text_index, text) in entries[entry_index].texts().iter().enumerate() {
            let first_line = location.first_lines[text_index];
            let lines = first_line..first_line + text.fingerprint.line_count;
            let window = Window {
                candidate_index,
                lines,
            };
            texts.push(LocatedText {
                entry_index,
                text_index,
                window,
            });
        }
    }
    texts
}

/// One recorded text, and where it is now.
struct LocatedText {
    entry_index: usize,
    text_index: usize,
    window: Window,
}

/// Returns a few strings of which every recorded text contains one, or `None` if there are many or
/// the record does not store them.
fn collect_verbatim_values(entries: &[FieldEntry]) -> Option<Vec<Text>> {
    let mut values: Vec<Text> = Vec::new();
    for text in entries.iter().flat_map(FieldEntry::texts) {
        let rendered = text.as_verbatim()?;
        let longest = text.tokens.iter().max_by_key(|span| span.range.len());
        let value = longest.map_or(rendered, |span| &rendered[span.range.clone()]);
        if !values.iter().any(|known| known == value) {
            values.push(value.into());
        }
        if values.len() > MAX_SEARCHED_VALUES {
            return None;
        }
    }
    Some(values)
}

/// Whether no entry needs a context, and `values` are in no line but the recorded ones, which all
/// differ. That is the common case, and much cheaper to establish than listing the candidates.
fn is_each_line_unique(editor: &ObjectEditor, entries: &[FieldEntry], values: &[Text]) -> bool {
    let mut recorded_lines = Vec::new();
    for entry in entries {
        for text in entry.texts() {
            let line = text.as_verbatim();
            if entry.inner_path.is_some()
                || text.needs_context()
                || recorded_lines.contains(&line)
                || recorded_lines.len() == MAX_SEARCHED_VALUES
            {
                return false;
            }
            recorded_lines.push(line);
        }
    }
    let has_encoded_fields = fields::get_base64_map_key(&editor.resource.id)
        .is_some_and(|map_key| editor.node.get(map_key).is_some());
    !has_encoded_fields && count_lines_with_values(&editor.node, values) == recorded_lines.len()
}

fn count_lines_with_values(node: &Node, values: &[Text]) -> usize {
    let has_value = |text: &&str| values.iter().any(|value| text.contains(value.as_str()));
    match node.as_str() {
        Some(text) if has_value(&text) => text.split('\n').filter(has_value).count(),
        Some(_) => 0,
        None => {
            let children = node
                .items()
                .iter()
                .chain(node.entries().map(|(_, child)| child));
            children
                .map(|child| count_lines_with_values(child, values))
                .sum()
        }
    }
}

/// Marks each text that also occurs as authored text, or as the rendering of another template.
fn mark_duplicates(entries: &mut [FieldEntry], texts: &[LocatedText], candidates: &[Candidate]) {
    let mut texts_by_fingerprint = FxHashMap::<Fingerprint, Vec<&LocatedText>>::default();
    let mut windows_by_fingerprint = find_matching_windows(candidates, entries);
    windows_by_fingerprint.retain(|_, windows| windows.len() > 1);
    if windows_by_fingerprint.is_empty() {
        return;
    }
    for located in texts {
        let fingerprint = &entries[located.entry_index].texts()[located.text_index].fingerprint;
        if windows_by_fingerprint.contains_key(fingerprint) {
            texts_by_fingerprint
                .entry(fingerprint.clone())
                .or_default()
                .push(located);
        }
    }
    for (fingerprint, texts) in texts_by_fingerprint {
        let windows = &windows_by_fingerprint[&fingerprint];
        let get_candidate = |window: &Window| &candidates[window.candidate_index];
        let needs_context = |located: &&LocatedText| {
            entries[located.entry_index].texts()[located.text_index].needs_context()
        };
        let compares_context = texts.iter().all(needs_context);
        // A stored context can be short, so only that much of it distinguishes two fields.
        let get_short_context = |context: &FieldContext| -> Text {
            context.context[..ChecksumLength::Short as usize].into()
        };
        let confusable = group_duplicates(entries, &texts, windows, |window| {
            let context = get_short_context(&get_candidate(window).context);
            if compares_context {
                context
            } else {
                Text::default()
            }
        });
        for (located, _) in confusable {
            entries[located.entry_index].texts_mut()[located.text_index].is_ambiguous = true;
        }
        let indistinguishable = group_duplicates(entries, &texts, windows, |window| {
            let Candidate {
                family, context, ..
            } = get_candidate(window);
            let within = context.within.as_ref();
            let short_within =
                within.map(|within| within[..ChecksumLength::Short as usize].to_owned());
            (family, get_short_context(context), short_within)
        });
        for (located, occurrence) in indistinguishable {
            entries[located.entry_index].texts_mut()[located.text_index].occurrence =
                Some(occurrence);
        }
    }
}

/// Groups `windows` by `get_key`. Returns the `texts` in each group whose windows are not all
/// renderings of the same template, with their occurrence in that group.
fn group_duplicates<'t, Key: Eq + std::hash::Hash>(
    entries: &[FieldEntry],
    texts: &[&'t LocatedText],
    windows: &[Window],
    get_key: impl Fn(&Window) -> Key,
) -> Vec<(&'t LocatedText, Occurrence)> {
    let owners: FxHashMap<&Window, &LocatedText> = texts
        .iter()
        .map(|located| (&located.window, *located))
        .collect();
    let mut groups = FxHashMap::<Key, Vec<Option<&LocatedText>>>::default();
    for window in windows {
        groups
            .entry(get_key(window))
            .or_default()
            .push(owners.get(window).copied());
    }
    let mut duplicates = Vec::new();
    for group in groups.values() {
        let is_uniform = group.iter().all(|owner| match (owner, group[0]) {
            (Some(owner), Some(first)) => entries[owner.entry_index].restores_like(
                owner.text_index,
                &entries[first.entry_index],
                first.text_index,
            ),
            _ => false,
        });
        if is_uniform {
            continue;
        }
        for (index, owner) in group.iter().enumerate() {
            if let Some(owner) = owner {
                duplicates.push((
                    *owner,
                    Occurrence {
                        index,
                        count: group.len(),
                    },
                ));
            }
        }
    }
    duplicates
}

/// Marks each line for which an unrecorded line of its family would pass as an edited version.
fn mark_similar_lines(entries: &mut [FieldEntry], texts: &[LocatedText], candidates: &[Candidate]) {
    let total_line_count: usize = candidates.iter().map(|field| field.line_starts.len()).sum();
    if total_line_count == texts.len() {
        return;
    }
    let recorded_lines: FxHashSet<(usize, usize)> = texts
        .iter()
        .flat_map(|LocatedText { window, .. }| {
            window
                .lines
                .clone()
                .map(|line_index| (window.candidate_index, line_index))
        })
        .collect();
    let mut unrecorded_lines_by_family = FxHashMap::<&str, Vec<&str>>::default();
    for (candidate_index, candidate) in candidates.iter().enumerate() {
        for line_index in 0..candidate.line_starts.len() {
            if !recorded_lines.contains(&(candidate_index, line_index)) {
                let lines = unrecorded_lines_by_family
                    .entry(&candidate.family)
                    .or_default();
                lines.push(candidate.get_line(line_index));
            }
        }
    }
    let mut comparison_count = 0;
    for located in texts {
        let family = candidates[located.window.candidate_index].family.as_str();
        let text = &mut entries[located.entry_index].texts_mut()[located.text_index];
        if text.has_no_literal_text() || text.as_verbatim().is_none() {
            continue;
        }
        let lines = unrecorded_lines_by_family
            .get(family)
            .map_or_default(Vec::as_slice);
        comparison_count += lines.len();
        if comparison_count > MAX_LINE_COMPARISONS
            || lines.iter().any(|line| locate_values(text, line).is_some())
        {
            text.is_ambiguous = true;
        }
    }
}
