//! Describes the written keys, name and namespace of a target for its render record.

use super::record_writer::collect_declarers;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::model::{Identity, IdentityChange};
use crate::engine::target::TargetState;
use crate::jsonpath::format_stable_path;
use crate::record::{KeyEntry, RenderedText};
use crate::rules::RuleList;
use crate::yaml::NodePath;

/// Returns an entry for each key of `target` that contains a value.
pub(super) fn build_key_entries(target: &TargetState, shared_lists: &[&RuleList]) -> Vec<KeyEntry> {
    let mut entries = Vec::new();
    for (map_path, authored_key, string) in target.keys.iter() {
        let spans = string.to_token_spans();
        if spans.is_empty() {
            continue;
        }
        let path = format_stable_path(&target.editor.node, map_path);
        let is_secret = false;
        entries.push(KeyEntry {
            annotation_key: KeyEntry::compute_annotation_key(&path, authored_key),
            path: path.into(),
            declared_in: collect_declarers(string, shared_lists),
            key: RenderedText::new(&string.to_rendered_text(), spans, is_secret),
        });
    }
    entries
}

/// Fails for each restored key of `target` with a token that no rule of this run has replaced
/// again.
pub(super) fn check_no_removed_key_rule(target: &TargetState) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    for key in &target.previous.keys {
        let Some(string) = target.keys.get(&key.path) else {
            continue;
        };
        let replaced_tokens = string.collect_replaced_tokens();
        let mut tokens = key.restored_tokens.iter();
        if let Some(token) = tokens.find(|token| !replaced_tokens.contains(token.as_str())) {
            diagnostics.push(
                Diagnostic::error(format!(
                    "the rule that replaced `{token}` in the last key of `{}` was removed, or no \
                     longer selects {}",
                    key.path,
                    target.id()
                ))
                .with_kind(DiagnosticKind::NotFound)
                .with_field(&key.path)
                .with_help(format!(
                    "add the rule again; or run `krm-splice unrender` to get the authored key \
                     back; or, to keep the key as it is, delete the annotation `{}`",
                    key.annotation_key
                )),
            );
        }
    }
    diagnostics
}

/// Returns `None` if `target` has one identity in the input, as it was authored and in the output.
pub(super) fn find_identity_change(target: &TargetState) -> Option<IdentityChange> {
    let record = &target.object_rules.record;
    // A retained field was not restored, so only the record knows its authored value.
    let is_retained = |key| {
        let recorded = target
            .previous
            .fields
            .get(&NodePath::from_keys(&["metadata", key]));
        recorded.is_some_and(|recorded| recorded.is_retained())
    };
    let mut retained_name = None;
    if is_retained("name") {
        retained_name = record.authored_name.as_ref();
    }
    let mut retained_namespace = None;
    if is_retained("namespace") {
        retained_namespace = record.authored_namespace.as_ref();
    }
    let authored = Identity::from_node(target.editor.get_authored_node())
        .with_fields(retained_name, retained_namespace);
    let rendered = Identity::from_node(&target.editor.node);
    if authored == rendered && rendered == Identity::from_node(&target.resource().node) {
        return None;
    }
    Some(IdentityChange { authored, rendered })
}
