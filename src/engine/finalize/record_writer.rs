//! Decides which fields of a target need a record entry, and what each entry must say so that the
//! next run can restore the field.

use std::collections::BTreeMap;

use super::secret_fields::{describe_derived_secret, has_literal_default, is_secret_content};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::coerce::decode_base64_field;
use crate::engine::editor::remove_control_annotations;
use crate::engine::model::{
    FieldRef, InterpolatedString, ListId, SubstitutionOrigin, Taint, find_descendants, taint,
};
use crate::engine::restore::{RenderedField, describe_string, finish_entries};
use crate::engine::target::search::contains_token_or_tags;
use crate::engine::target::{FieldWrite, TargetState, WriteContent, get_scalar_type, images};
use crate::record::{EntryContent, FieldEntry, NullForm, RenderedText, TokenSpan, ValueEntry};
use crate::rules::RuleList;
use crate::yaml::{self, Node, NodePath, PathSegment, Text, Value};

/// Returns the entries for the writes of this run, and for the retained values of a previous one.
/// `shared_lists` are the lists that [`ListId::Shared`] refers to.
pub(super) fn build_field_entries(
    target: &mut TargetState,
    shared_lists: &[&RuleList],
) -> Vec<FieldEntry> {
    let mut rendered_fields = describe_retained_fields(target, shared_lists);
    let mut has_secret_data = target.id().is_secret() || target.previous.has_retained_secrets();
    let writes = std::mem::take(&mut target.writes);
    let mut last_whole_path: Option<&NodePath> = None;
    for (full_path, write) in &writes {
        has_secret_data |= !write.taints.is_empty();
        // The write to the ancestor replaces this field in every run.
        if last_whole_path.is_some_and(|ancestor| full_path.starts_with(ancestor)) {
            continue;
        }
        if write.content.is_whole() {
            last_whole_path = Some(full_path);
        }
        if let Some(rendered) = describe_write(target, write, &writes, shared_lists) {
            rendered_fields.push(rendered);
        }
    }
    target.writes = writes;
    if rendered_fields.is_empty() {
        return Vec::new();
    }
    rendered_fields.sort_by_cached_key(|rendered| rendered.field.to_full_path());
    finish_entries(&mut target.editor, rendered_fields, has_secret_data)
}

/// Fails for each restored token or value of `target` that no rule of this run has written again.
pub(super) fn check_no_removed_rule(target: &TargetState) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    for (full_path, recorded) in &target.previous.fields {
        let mut writes = target.find_overlapping_writes(full_path).peekable();
        let is_written = writes.peek().is_some();
        if recorded.entry.as_value().is_some() && !recorded.is_retained_value && !is_written {
            diagnostics.push(recorded.build_removed_rule_error(target.resource(), None));
        }
        let string = match writes.next().map(|(_, write)| &write.content) {
            Some(WriteContent::Tokens(string)) => Some(string),
            Some(_) => continue,
            None => None,
        };
        let replaced_tokens = string.map_or_default(InterpolatedString::collect_replaced_tokens);
        let mut restored_tokens = recorded.restored_tokens.iter();
        if let Some(token) = restored_tokens.find(|token| !replaced_tokens.contains(token.as_str()))
        {
            diagnostics.push(recorded.build_removed_rule_error(target.resource(), Some(token)));
        }
    }
    diagnostics
}

/// Fails if `entry` could never be restored. A run in place is always followed by another.
pub(super) fn check_restorable(entry: &FieldEntry) -> Result<(), Diagnostic> {
    let EntryContent::Unrecorded(_) = entry.content else {
        return Ok(());
    };
    Err(Diagnostic::error(format!(
        "`{}` cannot be rendered in place: the record of a Secret does not store literal text, so \
         the authored text would be lost",
        entry.path
    ))
    .with_kind(DiagnosticKind::PermissionDenied)
    .with_field(&entry.path)
    .with_help(
        "read the literal text from a source, or move it out of the template tags or the default",
    ))
}

fn describe_retained_fields(
    target: &TargetState,
    shared_lists: &[&RuleList],
) -> Vec<RenderedField> {
    let mut rendered_fields = Vec::new();
    for (full_path, recorded) in &target.previous.fields {
        if !recorded.is_retained() || target.find_overlapping_writes(full_path).next().is_some() {
            continue;
        }
        let field = recorded.field.clone();
        let mut entry = FieldEntry {
            is_secret: recorded.entry.is_secret,
            secret_sources: recorded.entry.secret_sources.clone(),
            is_unquoted: recorded.entry.is_unquoted,
            ..FieldEntry::default()
        };
        if let Some(string) = &recorded.retained_string {
            entry.declared_in = collect_declarers(string, shared_lists);
            let is_template = matches!(recorded.entry.content, EntryContent::Template { .. });
            let text = string.to_rendered_text();
            let spans = string.to_token_spans();
            rendered_fields.push(describe_string(field, entry, &text, spans, is_template));
        } else {
            entry.declared_in = recorded.entry.declared_in.clone();
            entry.content = recorded.entry.content.clone();
            rendered_fields.push(RenderedField::from_value(field, entry));
        }
    }
    rendered_fields
}

/// Whether an `images` entry has turned `string` into `stored`, which has other offsets.
fn is_edited_image(field: &FieldRef, stored: &Node, string: &InterpolatedString) -> bool {
    images::is_image_field(field) && stored.as_str() != Some(&string.to_rendered_text())
}

fn describe_write(
    target: &mut TargetState,
    write: &FieldWrite,
    writes: &BTreeMap<NodePath, FieldWrite>,
    shared_lists: &[&RuleList],
) -> Option<RenderedField> {
    // A later rule may have written Secret data into the value.
    let mut taints = Vec::new();
    for (_, nested_write) in find_descendants(writes, &write.field.to_full_path()) {
        taint::add_taints(&mut taints, &nested_write.taints);
    }
    let entry = FieldEntry {
        is_secret: write.field.is_secret || !taints.is_empty(),
        secret_sources: list_secret_sources(&taints),
        is_unquoted: target.unquoted_paths.contains(&write.field.path),
        ..FieldEntry::default()
    };
    if let Some(string) = write.content.as_interpolated() {
        let spans = string.to_token_spans();
        let stored = target.editor.get_value(&write.field).ok()?;
        if spans.is_empty() {
            return None;
        }
        if !stored.is_collection() && !is_edited_image(&write.field, &stored, string) {
            let written = WrittenString {
                write,
                string,
                spans,
                text: yaml::to_plain_string(&stored),
            };
            return Some(written.describe(entry, shared_lists));
        }
    }
    describe_whole_write(target, write, writes, entry)
}

/// A scalar in which tokens or tags were replaced.
struct WrittenString<'w> {
    write: &'w FieldWrite<'w>,
    string: &'w InterpolatedString,
    /// The values in the rendered text of `string`.
    spans: Vec<TokenSpan>,
    /// The text of the stored scalar.
    text: Text,
}

impl WrittenString<'_> {
    fn describe(mut self, mut entry: FieldEntry, shared_lists: &[&RuleList]) -> RenderedField {
        let field = self.write.field.clone();
        if is_secret_content(&field) && has_literal_default(self.string, shared_lists) {
            set_value_declarer(&mut entry, self.write);
            entry.content = EntryContent::Unrecorded(RenderedText::from_secret(&self.text));
            return RenderedField::from_value(field, entry);
        }
        // A token that is the whole field can have become a number, or been encoded.
        if let [only] = &mut self.spans[..]
            && self.string.has_no_literal_text()
        {
            only.range = 0..self.text.len();
        }
        entry.declared_in = collect_declarers(self.string, shared_lists);
        let is_template = matches!(self.write.content, WriteContent::Template(_));
        describe_string(field, entry, &self.text, self.spans, is_template)
    }
}

/// Completes `entry` for a `write` of a whole value. Returns `None` if the field needs no entry.
fn describe_whole_write(
    target: &mut TargetState,
    write: &FieldWrite,
    writes: &BTreeMap<NodePath, FieldWrite>,
    mut entry: FieldEntry,
) -> Option<RenderedField> {
    let mut field = write.field.clone();
    // A placeholder need not be valid base64, so a whole value is recorded as it is stored.
    field.is_base64 &= field.embedded_path.is_some();
    let value = remove_control_annotations(&field.path, target.editor.get_value(&field).ok()?);
    let facts = WholeWriteFacts::collect(target, write, &field, &value);
    // Tokens that became a collection or an edited image are restored like `current`.
    let is_derived = write.content.is_derived() || !write.content.is_whole();
    let has_copied_secret = entry.is_secret && !field.is_secret;
    // Without its optional source, a later run leaves the authored value.
    let may_be_left = write.assigned.rule.has_optional_source();
    if !is_derived && !has_copied_secret && !may_be_left && !facts.needs_entry() {
        return None;
    }
    set_value_declarer(&mut entry, write);

    let mut value_entry = ValueEntry::new(&value, entry.is_secret);
    match facts.authored {
        None => describe_creation(target, &field, writes, &mut value_entry),
        Some(authored) if is_secret_content(&field) && write.content.is_derived() => {
            let Some(restorable) = describe_derived_secret(write, &authored, &value) else {
                entry.content = EntryContent::Unrecorded(value_entry.rendered);
                return Some(RenderedField::from_value(field, entry));
            };
            value_entry = restorable;
            field.is_base64 = write.field.is_base64;
        }
        Some(authored) if is_derived => value_entry.original = Some(authored),
        Some(authored) if field.is_secret => {
            if facts.has_changed_type {
                value_entry.original = Some(create_empty_value(&authored));
            }
        }
        // A value that an older record left in place is no placeholder to go back to.
        Some(authored) if contains_searched_token(target, &field.path, &authored) => {}
        Some(authored) => value_entry.original = Some(authored),
    }
    value_entry.selected_by = facts.selected_by;
    value_entry.is_derived = is_derived;
    entry.content = EntryContent::Value(value_entry.into());
    Some(RenderedField::from_value(field, entry))
}

fn set_value_declarer(entry: &mut FieldEntry, write: &FieldWrite) {
    if let Some(name) = get_declarer(write.assigned.list) {
        entry
            .declared_in
            .insert(FieldEntry::WHOLE_VALUE.into(), name);
    }
}

/// The reasons why writing a field again could give another result than writing it the first time.
struct WholeWriteFacts {
    /// `None` if the field was created.
    authored: Option<Node>,
    selected_by: Option<Text>,
    has_changed_type: bool,
    has_inserted_token: bool,
}

impl WholeWriteFacts {
    fn collect(target: &TargetState, write: &FieldWrite, field: &FieldRef, value: &Node) -> Self {
        let editor = &target.editor;
        let path = field.embedded_path.as_ref().unwrap_or(&field.path);
        let authored = editor.get_authored_root(field).get_by_path(path);
        let authored = authored.map(|node| remove_control_annotations(&field.path, node.clone()));
        let mut selected_by = None;
        if let Some(target_path) = write.assigned.rule.target_path()
            && target_path.filter_overlaps_result()
            && !target_path
                .select(&editor.node)
                .iter()
                .any(|other| other.path == field.path)
        {
            selected_by = Some(target_path.as_str().into());
        }
        // Only without a schema does the type of the placeholder decide that of the value.
        let has_changed_type = authored
            .as_ref()
            .is_some_and(|authored| get_scalar_type(authored) != get_scalar_type(value))
            && (field.embedded_path.is_some()
                || target
                    .id()
                    .find_schema(target.schemas)
                    .get_field_type(&field.path)
                    .is_none());
        Self {
            has_changed_type,
            has_inserted_token: contains_searched_token(target, &field.path, value),
            selected_by,
            authored,
        }
    }

    fn needs_entry(&self) -> bool {
        self.authored.is_none()
            || self.selected_by.is_some()
            || self.has_changed_type
            || self.has_inserted_token
    }
}

/// Records how much of the path of `field` is new, so that exactly that is removed again.
fn describe_creation(
    target: &TargetState,
    field: &FieldRef,
    writes: &BTreeMap<NodePath, FieldWrite>,
    entry: &mut ValueEntry,
) {
    describe_created_nodes(target, field, writes, entry);
    let authored_text = target.editor.get_authored_node().get_by_path(&field.path);
    if let Some(embedded_path) = &field.embedded_path
        && authored_text.is_none_or(Node::is_null)
    {
        // The embedded document itself is new.
        let outer_field = target.editor.create_field_ref(field.path.clone());
        describe_created_nodes(target, &outer_field, writes, entry);
        entry.created_depth += embedded_path.len();
    }
}

/// Like [`describe_creation`], for only the innermost path of `field`.
fn describe_created_nodes(
    target: &TargetState,
    field: &FieldRef,
    writes: &BTreeMap<NodePath, FieldWrite>,
    entry: &mut ValueEntry,
) {
    let path = field.embedded_path.as_ref().unwrap_or(&field.path);
    let authored_root = target.editor.get_authored_root(field);
    let mut parent_depth = path.len();
    while authored_root.get_by_path(&path[..parent_depth]).is_none() {
        parent_depth -= 1;
    }
    entry.created_depth = path.len() - parent_depth;
    entry.null_parent = match authored_root.get_by_path(&path[..parent_depth]) {
        Some(parent) if parent.is_omitted() => Some(NullForm::Omitted),
        Some(parent) if parent.is_null() => Some(NullForm::Explicit),
        _ => None,
    };

    let full_path = field.to_full_path();
    let prefix_length = full_path.len() - path.len();
    let current_root = target.editor.get_current_root(field);
    for depth in parent_depth..path.len() - 1 {
        let (PathSegment::Index(_), Some(element)) =
            (&path[depth], current_root.get_by_path(&path[..=depth]))
        else {
            continue;
        };
        for (key, _) in element.entries() {
            let mut child_path = NodePath::from(&full_path[..=prefix_length + depth]);
            child_path.push(PathSegment::Key(key.clone()));
            if find_descendants(writes, &child_path).next().is_none() {
                entry.created_keys.push(key.clone());
            }
        }
    }
}

/// Whether a rule without a `targetPath` would find its token or tags in `value`, at `path`.
fn contains_searched_token(target: &TargetState, path: &NodePath, value: &Node) -> bool {
    let mut has_token = false;
    if !target.search_tokens.is_empty() {
        value.walk(&mut path.clone(), &mut |path, node| {
            let decoded = decode_base64_field(target.id(), path, node);
            if let Some(text) = decoded.as_ref().unwrap_or(node).as_str() {
                let mut tokens = target.search_tokens.iter();
                has_token |= tokens.any(|token| contains_token_or_tags(text, *token));
            }
        });
    }
    has_token
}

/// Returns a value that has the type of `placeholder` and reveals nothing else about it.
fn create_empty_value(placeholder: &Node) -> Node {
    match placeholder.value {
        Value::Bool(_) => false.into(),
        _ if placeholder.is_number() => 0_i64.into(),
        _ => "".into(),
    }
}

fn list_secret_sources(taints: &[Taint]) -> Vec<Text> {
    let secrets = taints.iter().map(|taint| &taint.secret);
    let mut sources: Vec<Text> = secrets
        .map(|secret| format!("{}/{}", secret.namespace, secret.name).into())
        .collect();
    sources.sort();
    sources.dedup();
    sources
}

/// Returns the name of the resource that declares the rule of each token of `string`.
pub(super) fn collect_declarers(
    string: &InterpolatedString,
    shared_lists: &[&RuleList],
) -> BTreeMap<Text, Text> {
    let mut declarers = BTreeMap::new();
    for (token, origin) in string.substitutions() {
        let declarer = match origin {
            SubstitutionOrigin::Retained { declared_in } => declared_in.clone(),
            SubstitutionOrigin::RuleList(ListId::Shared(index)) => {
                get_declarer(shared_lists[*index])
            }
            SubstitutionOrigin::RuleList(ListId::Own(_) | ListId::NameReferences)
            | SubstitutionOrigin::Template => None,
        };
        if let Some(declarer) = declarer {
            declarers.insert(token.clone(), declarer);
        }
    }
    declarers
}

/// Returns the name under which the record lists the resource that declares `list`. That is its
/// original name, since an overlay's prefix renames a `Splice` too.
pub(super) fn get_declarer(list: &RuleList) -> Option<Text> {
    list.declaring_resource.as_ref()?.id.names().last().cloned()
}
