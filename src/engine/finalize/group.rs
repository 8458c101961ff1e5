//! Turns an executed plan into the result of its group.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::annotations::{SourceUpdates, remove_annotations, write_annotations};
use super::keys::{check_no_removed_key_rule, find_identity_change};
use super::kpt_annotation::KptContext;
use super::record_writer::{check_no_removed_rule, get_declarer};
use super::replaced_rules::check_no_replaced_rule;
use crate::engine::context::PassContext;
use crate::engine::errors::add_target_context;
use crate::engine::model::{GroupLog, GroupResult, SourceBinding, TargetResult, Task};
use crate::engine::plan::Plan;
use crate::engine::source::compute_final_name;
use crate::engine::target::{TargetState, TargetStates, escaping};
use crate::krm::{ObjectRef, ResourceIndex, ResourceUpdate};
use crate::parallel;
use crate::record::SourceEntry;
use crate::rules::{RuleSyntax, SourceKind};

/// Finishes each target of `plan`, whose tasks have run.
pub fn finalize_group<'a>(context: &'a PassContext<'a>, plan: Plan<'a>) -> GroupResult {
    let Plan {
        tasks,
        mut targets,
        mut log,
    } = plan;
    for (index, target) in &mut targets {
        for diagnostic in escaping::finish_target(target) {
            log.diagnostics.push(diagnostic);
            log.unresolved_targets.push(*index);
        }
    }
    mark_readers_of_unresolved_targets(&mut log, &tasks);
    mark_changed_fields(&mut log, &targets);
    let source_updates = collect_source_updates(context, &tasks, &mut targets);

    let kpt_context = KptContext::new(context, &targets);
    let no_updates = SourceUpdates::new();
    let incomplete: FxHashSet<ResourceIndex> = log.incomplete_resources.iter().copied().collect();
    let results = parallel::map(targets.into_iter().collect(), |(index, mut target)| {
        let mut errors = check_no_replaced_rule(&target, get_target_tasks(&tasks, index));
        // A rule that failed or was deferred has not written its field either.
        if !incomplete.contains(&index) {
            errors.extend(check_no_removed_rule(&target));
            errors.extend(check_no_removed_key_rule(&target));
        }
        // Any edit would invalidate the checksum of a resource that SOPS encrypted.
        if target.editor.node.get("sops").is_none() {
            let kpt_entries = kpt_context.rewrite_annotation(index, &target);
            let updates = source_updates.get(&index).unwrap_or(&no_updates);
            if context.options().cleanup {
                remove_annotations(&mut target, kpt_entries);
            } else if let Err(error) = write_annotations(context, &mut target, kpt_entries, updates)
            {
                errors.push(error);
            }
        }
        if !target.keys.is_empty() {
            match target.keys.apply_to(target.editor.node.clone()) {
                Ok(node) => target.editor.node = node,
                Err(error) => errors.push(error),
            }
        }
        (build_target_result(context, &tasks, index, target), errors)
    });
    let mut targets = Vec::with_capacity(results.len());
    for (result, errors) in results {
        for error in errors {
            let resource = &context.resources[result.resource_index];
            log.diagnostics.push(add_target_context(error, resource));
            log.unresolved_targets.push(result.resource_index);
        }
        targets.push(result);
    }
    mark_readers_of_unresolved_targets(&mut log, &tasks);
    GroupResult { targets, log }
}

/// Marks each unresolved target as incomplete, and all that read it directly or indirectly. They
/// may have copied a token that the failed rule should have replaced.
fn mark_readers_of_unresolved_targets(log: &mut GroupLog, tasks: &[Task]) {
    if log.unresolved_targets.is_empty() {
        return;
    }
    let mut readers_by_source = BTreeMap::<_, Vec<_>>::new();
    for task in tasks {
        for source in task
            .sources
            .iter()
            .filter_map(SourceBinding::resource_index)
        {
            readers_by_source
                .entry(source)
                .or_default()
                .push(task.target);
        }
    }
    while let Some(target) = log.unresolved_targets.pop() {
        log.incomplete_resources.push(target);
        if let Some(readers) = readers_by_source.remove(&target) {
            log.unresolved_targets.extend(readers);
        }
    }
}

/// Gives each trace entry the rendered path of its field, and compares that field with the input.
fn mark_changed_fields(log: &mut GroupLog, targets: &TargetStates) {
    let mut rendered_nodes = BTreeMap::new();
    for entry in &mut log.trace {
        if let Some(field) = &mut entry.written_field {
            let target = &targets[&field.resource];
            let rendered_node = rendered_nodes.entry(field.resource).or_insert_with(|| {
                target
                    .keys
                    .apply_to(target.editor.node.clone())
                    .unwrap_or_default()
            });
            field.path = target.keys.to_rendered_path(&field.path);
            entry.changed = rendered_node.get_by_path(&field.path)
                != target.resource().node.get_by_path(&field.path);
        }
    }
}

/// Collects, for each target, the sources that a later run could not find by their reference alone.
fn collect_source_updates(
    context: &PassContext,
    tasks: &[Task],
    targets: &mut TargetStates,
) -> BTreeMap<ResourceIndex, SourceUpdates> {
    let mut updates = BTreeMap::<_, SourceUpdates>::new();
    for task in tasks {
        let record = &targets[&task.target].object_rules.record;
        for (source, binding) in task.rule().sources.iter().zip(&task.sources) {
            let mut entry = match (&source.kind, binding) {
                (SourceKind::File(name), _) if task.syntax() == RuleSyntax::Annotation => {
                    let key = SourceEntry::compute_file_key(name);
                    if context.input.files.contains_key(name) {
                        Some(SourceEntry {
                            key,
                            is_local: true,
                            ..SourceEntry::default()
                        })
                    } else {
                        record.find_source(&key).cloned()
                    }
                }
                (SourceKind::Object(reference), SourceBinding::Stream(index)) => {
                    build_source_entry(context, targets, task, reference, *index)
                }
                (SourceKind::Selector(selector), SourceBinding::Stream(index))
                    if context.resources[*index].is_local_config() =>
                {
                    Some(SourceEntry {
                        key: SourceEntry::compute_selector_key(selector),
                        is_local: true,
                        ..SourceEntry::default()
                    })
                }
                (SourceKind::Selector(selector), SourceBinding::LocalUnavailable) => record
                    .find_source(&SourceEntry::compute_selector_key(selector))
                    .cloned(),
                // The source is outside the stream, so the entry is all that identifies it.
                (SourceKind::Object(reference), _) => record.find_object_source(reference).cloned(),
                _ => None,
            };
            let key = match (&mut entry, &source.kind) {
                (Some(entry), _) => {
                    entry.declared_in = get_declarer(task.assigned.list);
                    entry.key.clone()
                }
                (None, SourceKind::Object(reference)) if !record.sources.is_empty() => {
                    SourceEntry::compute_object_key(reference)
                }
                (None, _) => continue,
            };
            updates.entry(task.target).or_default().insert(key, entry);
        }
    }
    updates
}

/// Returns `None` if `reference` alone will find the resource `source_index` again.
fn build_source_entry(
    context: &PassContext,
    targets: &mut TargetStates,
    task: &Task,
    reference: &ObjectRef,
    source_index: ResourceIndex,
) -> Option<SourceEntry> {
    let source = &context.resources[source_index];
    let mut entry = SourceEntry {
        is_local: source.is_local_config(),
        ..SourceEntry::default()
    };
    let name = compute_final_name(context, targets, source_index)
        .unwrap_or_else(|_| source.id.name.clone());
    if name != reference.name {
        entry.name = Some(name);
    }
    let expected_namespace = match reference.namespace.as_str() {
        "" => &context.resources[task.target].id.namespace,
        _ => &reference.namespace,
    };
    let namespace = &source.id.namespace;
    if !namespace.is_empty() && !expected_namespace.is_empty() && namespace != expected_namespace {
        entry.namespace = Some(namespace.clone());
    }
    if entry == SourceEntry::default() {
        return None;
    }
    entry.key = SourceEntry::compute_object_key(reference);
    Some(entry)
}

/// Returns those of `tasks`, which are sorted by target, that write to `target`.
fn get_target_tasks<'t, 'a>(tasks: &'t [Task<'a>], target: ResourceIndex) -> &'t [Task<'a>] {
    let start = tasks.partition_point(|task| task.target < target);
    let end = tasks.partition_point(|task| task.target <= target);
    &tasks[start..end]
}

fn build_target_result(
    context: &PassContext,
    tasks: &[Task],
    resource_index: ResourceIndex,
    target: TargetState,
) -> TargetResult {
    let first_task = get_target_tasks(tasks, resource_index).first();
    let map_paths = target.keys.iter().map(|(map_path, ..)| map_path);
    let may_affect_selectors = !context.input.rule_lists.is_empty()
        && target.writes.keys().chain(map_paths).any(|path| {
            path.overlaps_keys(&["metadata", "labels"])
                || path.overlaps_keys(&["metadata", "annotations"])
        });
    TargetResult {
        resource_index,
        has_tasks: first_task.is_some_and(|task| !task.generates_resources()),
        is_tainted: target.previous.has_retained_secrets()
            || target.writes.values().any(|write| !write.taints.is_empty()),
        may_affect_selectors,
        identity_change: find_identity_change(&target),
        update: ResourceUpdate::Tree(target.editor.node),
    }
}
