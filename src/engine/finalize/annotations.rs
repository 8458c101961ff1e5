//! Writes the render record and kpt's annotation to a target, or removes them for `cleanup`.

use std::collections::BTreeMap;

use super::keys::{build_key_entries, find_identity_change};
use super::record_writer::{build_field_entries, check_restorable};
use crate::diagnostic::Diagnostic;
use crate::engine::context::PassContext;
use crate::engine::model::{IdentityChange, KptEntryResult};
use crate::engine::target::TargetState;
use crate::krm::annotations::{self, APPLY_TIME_MUTATION, GENERATED_BY, SKIP, SUBSTITUTIONS};
use crate::record::{RenderRecord, SourceEntry};
use crate::rules::{self, ObjectRules, RuleSyntax};
use crate::yaml::{self, Node, Text};

/// The sources of one target that this run read, by key. `None` needs no entry in the record.
pub(super) type SourceUpdates = BTreeMap<Text, Option<SourceEntry>>;

/// Updates the annotations of `target`. `kpt_entries` replace the authored list of kpt's
/// annotation.
pub(super) fn write_annotations(
    context: &PassContext,
    target: &mut TargetState,
    kpt_entries: Option<Vec<Node>>,
    source_updates: &SourceUpdates,
) -> Result<(), Diagnostic> {
    let mut record = RenderRecord::default();
    record.fields = build_field_entries(target, context.shared_lists);
    record.keys = build_key_entries(target, context.shared_lists);
    if let Some(IdentityChange { authored, rendered }) = find_identity_change(target) {
        record.authored_name = Some(authored.name).filter(|name| *name != rendered.name);
        record.authored_namespace =
            Some(authored.namespace).filter(|namespace| *namespace != rendered.namespace);
    }
    record.sources = merge_source_entries(context, target, source_updates);
    record.overridden_fields = std::mem::take(&mut target.layer_effects.overridden_fields);
    record.needs_layers = target.layer_effects.needs_layers;
    let node = &mut target.editor.node;
    match kpt_entries {
        Some(entries) => {
            let derived = rules::mark_as_derived(&yaml::to_document(&entries.into()));
            annotations::set(node, APPLY_TIME_MUTATION, derived);
            record.original_annotation = target.object_rules.original_annotation.clone();
            record.has_deferred_comments = target
                .kpt_entries
                .iter()
                .any(KptEntryResult::is_from_comment);
        }
        None => target.object_rules.restore_kpt_annotation(node),
    }
    record.write_to(node);
    if context.options().in_place {
        for entry in &record.fields {
            check_restorable(entry)?;
        }
    }
    Ok(())
}

/// Combines `updates` with the previous entries that another run of the function still needs.
fn merge_source_entries(
    context: &PassContext,
    target: &mut TargetState,
    updates: &SourceUpdates,
) -> Vec<SourceEntry> {
    let mut entries = target.object_rules.record.sources.clone();
    entries.retain(|entry| {
        let declarer = entry.declared_in.as_ref();
        !updates.contains_key(&entry.key)
            && declarer.is_some_and(|name| context.get_rule_visibility().may_have_other_rules(name))
    });
    entries.extend(updates.values().flatten().cloned());
    entries.sort_by(|left, right| left.key.cmp(&right.key));

    let mut source_uses = std::mem::take(&mut target.local_source_uses);
    source_uses.sort();
    source_uses.dedup();
    for source_use in source_uses {
        if let Ok(index) = entries.binary_search_by(|entry| entry.key.cmp(&source_use.source_key)) {
            entries[index].write_checksums.push(source_use.checksum);
            entries[index]
                .variable_paths
                .extend(source_use.variable_path);
        }
    }
    for entry in &mut entries {
        entry.variable_paths.sort();
        entry.variable_paths.dedup();
    }
    entries
}

/// Removes all that configures rendering from `target`, except the `deferred_entries` of kpt's
/// annotation. `None` means that all authored entries are deferred.
pub(super) fn remove_annotations(target: &mut TargetState, deferred_entries: Option<Vec<Node>>) {
    let object_rules = target.object_rules;
    let node = &mut target.editor.node;
    let kpt_annotation: Option<Text> = match deferred_entries {
        Some(entries) if entries.is_empty() => None,
        Some(entries) => Some(yaml::to_document(&entries.into()).into()),
        None if has_rules_in_syntax(object_rules, RuleSyntax::KptAnnotation) => {
            object_rules.original_annotation.clone()
        }
        None => None,
    };
    if let Some(text) = &kpt_annotation {
        annotations::set(node, APPLY_TIME_MUTATION, text.clone());
    }
    // Without a record, a later run would take the inserted text of a template for tags.
    let is_template = node
        .get_by_keys(&["metadata", "labels", rules::TEMPLATE_LABEL])
        .is_some()
        && has_rules_in_syntax(object_rules, RuleSyntax::Template);
    annotations::remove(node, |key| {
        [SUBSTITUTIONS, SKIP, GENERATED_BY].contains(&key)
            || annotations::is_render_record(key)
            || (key == APPLY_TIME_MUTATION && kpt_annotation.is_none())
            || (is_template && rules::is_template_annotation(key))
    });
    if is_template {
        let metadata = node.entry("metadata");
        metadata.entry("labels").remove(rules::TEMPLATE_LABEL);
        if metadata.entry("labels").child_count() == 0 {
            metadata.remove("labels");
        }
    }
}

fn has_rules_in_syntax(object_rules: &ObjectRules, syntax: RuleSyntax) -> bool {
    let mut lists = object_rules.lists.iter();
    lists.any(|list| list.syntax == syntax && !list.rules.is_empty())
}
