//! Lists the values of a resource that a record entry could describe, with what identifies each.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::engine::coerce::decode_base64_field;
use crate::engine::editor::{ObjectEditor, remove_control_annotations};
use crate::engine::model::{FieldRef, is_exempt_annotation};
use crate::jsonpath::{JsonPath, find_element_name, format_stable_path};
use crate::krm::fields;
use crate::record::{
    ChecksumLength, EntryContent, FieldEntry, Fingerprint, FingerprintKind, compute_checksum,
};

use crate::yaml::{self, Node, NodePath, PathSegment, Text};

/// The most scalars of one list element that its `within` checksum covers.
const MAX_SIBLING_COUNT: usize = 64;

/// A scalar of the resource, or a collection that may have been written whole.
pub(super) struct Candidate {
    pub field: FieldRef,
    /// The string, or the JSON of another value.
    pub text: Text,
    pub is_string: bool,
    pub is_collection: bool,
    /// See [`compute_family`].
    pub family: String,
    pub context: FieldContext,
    /// The offset of each line of `text`.
    pub line_starts: Vec<usize>,
}

/// The full checksums of the surroundings of a field. See [`FieldEntry::context`].
#[derive(PartialEq, Eq, Hash)]
pub(super) struct FieldContext {
    pub context: Text,
    pub within: Option<Text>,
    /// Whether the field is a list element that follows another one.
    pub has_predecessor: bool,
}

/// Consecutive lines of one [`Candidate`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Window {
    pub candidate_index: usize,
    pub lines: Range<usize>,
}

impl Candidate {
    /// Returns the bytes of `lines`, without the last line feed.
    pub fn get_byte_range(&self, lines: &Range<usize>) -> Range<usize> {
        let end = self
            .line_starts
            .get(lines.end)
            .map_or(self.text.len(), |start| start - 1);
        self.line_starts[lines.start]..end
    }

    /// Returns the line `line_index` without its line feed.
    pub fn get_line(&self, line_index: usize) -> &str {
        &self.text[self.get_byte_range(&(line_index..line_index + 1))]
    }
}

/// Returns the path of a field with each index replaced by a wildcard. Fields of one family differ
/// only in list elements without a name, which a patch can reorder.
pub(super) fn compute_family(path: &str, inner_path: Option<&str>) -> String {
    let mut family = replace_indexes(path);
    if let Some(inner_path) = inner_path {
        family.push_str(" > ");
        family.push_str(&replace_indexes(inner_path));
    }
    family
}

fn replace_indexes(path: &str) -> String {
    let mut result = String::with_capacity(path.len());
    let mut rest = path;
    while let Some((before, after)) = rest.split_once('[') {
        result.push_str(before);
        result.push('[');
        rest = after.trim_start_matches(|character: char| character.is_ascii_digit());
        if rest.len() == after.len() || !rest.starts_with(']') {
            rest = after;
        } else {
            result.push('*');
        }
    }
    result.push_str(rest);
    result
}

/// Lists the candidates for `entries` in document order, among the texts that `is_relevant`
/// accepts.
pub(super) fn collect_candidates(
    editor: &mut ObjectEditor,
    entries: &[FieldEntry],
    is_relevant: &dyn Fn(&str) -> bool,
) -> Vec<Candidate> {
    let root = editor.node.clone();
    let id = &editor.resource.id;
    let documents = open_recorded_documents(editor, entries);
    let collector = Collector {
        child_counts: entries
            .iter()
            .filter_map(|entry| entry.as_value()?.child_count)
            .collect(),
        includes_all_collections: entries.iter().any(may_describe_derived_collection),
        is_relevant,
    };
    let undecoded_paths: FxHashSet<&str> = entries
        .iter()
        .filter(|entry| !entry.is_base64)
        .map(|entry| entry.path.as_str())
        .collect();

    let mut candidates = Vec::new();
    root.walk(&mut NodePath::default(), &mut |path, node| {
        if let Some(document) = documents.get(path) {
            return collector.add_document_candidates(&root, document, &mut candidates);
        }
        let decoded = decode_base64_field(id, path, node).filter(|decoded| {
            decoded.as_str().is_some() && !undecoded_paths.contains(path.to_string().as_str())
        });
        let is_base64 = decoded.is_some();
        let value = &decoded.unwrap_or_else(|| remove_control_annotations(path, node.clone()));
        if !is_never_written(path, entries)
            && let Some(text) = collector.get_relevant_text(value)
        {
            let mut field = editor.create_field_ref(path.clone());
            field.is_base64 = is_base64;
            let family = compute_family(&format_stable_path(&root, path), None);
            let context = compute_context(&root, path);
            candidates.push(build_candidate(field, value, text, family, context));
        }
    });
    candidates
}

/// Whether `entry` may describe a map or a list that a rule computed from `current`. Dropping such
/// an entry after an edit would apply the rule twice.
fn may_describe_derived_collection(entry: &FieldEntry) -> bool {
    match &entry.content {
        EntryContent::Value(value) => value.is_derived && value.child_count.is_some(),
        EntryContent::Unrecorded(_) => true,
        EntryContent::Tokens(_) | EntryContent::Template { .. } => false,
    }
}

/// An embedded document that some entry describes a field of.
struct RecordedDocument {
    field: FieldRef,
    documents: Node,
    /// Whether some entry hides its inner path. All entries of the document then do.
    is_secret: bool,
}

struct Collector<'c> {
    /// The sizes of the collections that entries describe.
    child_counts: FxHashSet<usize>,
    /// Whether a collection of any size can be a recorded value, or an edited version of one.
    includes_all_collections: bool,
    is_relevant: &'c dyn Fn(&str) -> bool,
}

impl Collector<'_> {
    fn get_relevant_text(&self, value: &Node) -> Option<Text> {
        if let Some(text) = value.as_text() {
            return Some(text).filter(|text| (self.is_relevant)(text)).cloned();
        }
        if value.is_collection()
            && !self.includes_all_collections
            && !self.child_counts.contains(&value.child_count())
        {
            return None;
        }
        Some(yaml::to_plain_string(value)).filter(|text| (self.is_relevant)(text))
    }

    fn add_document_candidates(
        &self,
        root: &Node,
        document: &RecordedDocument,
        candidates: &mut Vec<Candidate>,
    ) {
        let outer_path = format_stable_path(root, &document.field.path);
        let documents = &document.documents;
        documents.walk(&mut NodePath::default(), &mut |path, node| {
            // The list of documents and their roots are not fields.
            if path.len() < 2 {
                return;
            }
            let Some(text) = self.get_relevant_text(node) else {
                return;
            };
            let mut inner_path = format_stable_path(documents, path);
            let mut context = compute_context(documents, path);
            if document.is_secret {
                let description = format!("{} {}", replace_indexes(&inner_path), context.context);
                context.context = compute_checksum(&description, ChecksumLength::Full);
                inner_path = "$".into();
            }
            let mut field = document.field.clone();
            field.embedded_path = Some(path.clone());
            let family = compute_family(&outer_path, Some(&inner_path));
            candidates.push(build_candidate(field, node, text, family, context));
        });
    }
}

fn build_candidate(
    field: FieldRef,
    value: &Node,
    text: Text,
    family: String,
    context: FieldContext,
) -> Candidate {
    let line_feeds = memchr::memchr_iter(b'\n', text.as_bytes());
    Candidate {
        field,
        line_starts: [0]
            .into_iter()
            .chain(line_feeds.map(|offset| offset + 1))
            .collect(),
        text,
        is_string: value.as_str().is_some(),
        is_collection: value.is_collection(),
        family,
        context,
    }
}

/// Parses each string in the family of an entry with an inner path, if it is a valid document.
fn open_recorded_documents(
    editor: &mut ObjectEditor,
    entries: &[FieldEntry],
) -> FxHashMap<NodePath, RecordedDocument> {
    let mut documents = FxHashMap::default();
    let mut opened_paths = FxHashSet::default();
    for entry in entries {
        if entry.inner_path.is_none() || !opened_paths.insert(&entry.path) {
            continue;
        }
        let Ok(family) = JsonPath::parse(&replace_indexes(&entry.path)) else {
            continue;
        };
        for matched in family.select(&editor.node) {
            let mut field = editor.create_field_ref(matched.path.clone());
            field.is_base64 = entry.is_base64;
            if let Some(format) = entry.format
                && editor.declare_format(&field.path, format).is_err()
            {
                continue;
            }
            // A sibling in a list is only a document if an entry says so, or it parses as one.
            if let Ok(document) = editor.open_document(&field)
                && !document.is_single_string()
            {
                let document = RecordedDocument {
                    documents: document.documents.clone(),
                    is_secret: entry.inner_path.as_deref() == Some("$"),
                    field,
                };
                documents.insert(matched.path, document);
            }
        }
    }
    documents
}

/// Whether the text at `path` cannot be the rendered value of one of `entries`.
fn is_never_written(path: &NodePath, entries: &[FieldEntry]) -> bool {
    // A value never moves into the name or the namespace, which often equal a value by chance.
    if fields::is_name_or_namespace(path) {
        let path_text = path.to_string();
        return !entries.iter().any(|entry| entry.path == path_text);
    }
    // The root and `metadata` overlap the identity too, and cannot be written whole either.
    fields::overlaps_identity(path) || is_exempt_annotation(path)
}

fn compute_context(root: &Node, path: &[PathSegment]) -> FieldContext {
    let mut description = String::new();
    let mut has_predecessor = false;
    let mut siblings = Vec::new();
    let mut is_in_unnamed_element = false;
    let mut parent = root;
    for (depth, segment) in path.iter().enumerate() {
        let Some(child) = parent.get_by_path(std::slice::from_ref(segment)) else {
            break;
        };
        match (segment, path.get(depth + 1)) {
            (PathSegment::Key(key), None) => {
                // A `name` that is the field itself is no context for it.
                let name = if key == "name" {
                    ""
                } else {
                    parent.get_str("name")
                };
                description = format!("key {key} of {name}");
            }
            (PathSegment::Index(index), None) => {
                has_predecessor = *index > 0;
                description = match index.checked_sub(1) {
                    Some(previous) => {
                        format!("after {}", yaml::to_go_json(&parent.items()[previous]))
                    }
                    None => "first".into(),
                };
            }
            (PathSegment::Index(_), Some(next)) if find_element_name(parent, segment).is_none() => {
                is_in_unnamed_element = true;
                if child.child_count() <= MAX_SIBLING_COUNT {
                    let scalars = child.entries().filter(|(key, value)| {
                        !value.is_collection() && next.as_key() != Some(key.as_str())
                    });
                    siblings.push(
                        scalars
                            .map(|(key, value)| (key.clone(), value.clone()))
                            .collect(),
                    );
                }
            }
            _ => {}
        }
        parent = child;
    }
    let mut within = None;
    if is_in_unnamed_element {
        let siblings: Vec<Node> = siblings;
        within = Some(compute_checksum(
            &yaml::to_go_json(&siblings.into()),
            ChecksumLength::Full,
        ));
    }
    FieldContext {
        context: compute_checksum(&description, ChecksumLength::Full),
        within,
        has_predecessor,
    }
}

/// Finds the windows of `candidates` that have the fingerprint of some text in `entries`. The
/// windows of each fingerprint are in document order.
pub(super) fn find_matching_windows(
    candidates: &[Candidate],
    entries: &[FieldEntry],
) -> FxHashMap<Fingerprint, Vec<Window>> {
    let mut windows_by_fingerprint = FxHashMap::<Fingerprint, Vec<Window>>::default();
    let mut line_counts = BTreeSet::new();
    let mut kinds_by_size = FxHashMap::<(usize, usize), BTreeSet<FingerprintKind>>::default();
    for text in entries.iter().flat_map(FieldEntry::texts) {
        let fingerprint = &text.fingerprint;
        windows_by_fingerprint
            .entry(fingerprint.clone())
            .or_default();
        line_counts.insert(fingerprint.line_count);
        let size = (fingerprint.line_count, fingerprint.byte_count);
        kinds_by_size
            .entry(size)
            .or_default()
            .insert(fingerprint.kind);
    }
    for (candidate_index, candidate) in candidates.iter().enumerate() {
        let total_line_count = candidate.line_starts.len();
        for line_count in line_counts.range(..=total_line_count) {
            for first_line in 0..=total_line_count - line_count {
                let lines = first_line..first_line + line_count;
                let text = &candidate.text[candidate.get_byte_range(&lines)];
                for kind in kinds_by_size
                    .get(&(*line_count, text.len()))
                    .into_iter()
                    .flatten()
                {
                    let fingerprint = Fingerprint::new(*kind, text);
                    if let Some(windows) = windows_by_fingerprint.get_mut(&fingerprint) {
                        let lines = lines.clone();
                        windows.push(Window {
                            candidate_index,
                            lines,
                        });
                    }
                }
            }
        }
    }
    windows_by_fingerprint
}

/// Whether `entry` can describe `window` of `candidate`: a value is a whole field, and a line is
/// part of a scalar.
pub(super) fn fits_entry(entry: &FieldEntry, candidate: &Candidate, window: &Window) -> bool {
    match &entry.content {
        EntryContent::Tokens(_) | EntryContent::Template { .. } => !candidate.is_collection,
        EntryContent::Value(_) | EntryContent::Unrecorded(_) => {
            window.lines.len() == candidate.line_starts.len()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compute_family_replaces_only_indexes() {
        let cases = [
            ("$.args[12]", None, "$.args[*]"),
            (
                "$.env[?(@.name=='A1')].value",
                None,
                "$.env[?(@.name=='A1')].value",
            ),
            (
                "$.data['1'][0]",
                Some("$[0].a[3]"),
                "$.data['1'][*] > $[*].a[*]",
            ),
        ];
        for (path, inner_path, expected) in cases {
            assert_eq!(compute_family(path, inner_path), expected);
        }
    }
}
