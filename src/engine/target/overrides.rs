//! Lets a higher layer win: keeps a rule from undoing a patch, a transformer or a rule of a layer
//! above its own.

use std::borrow::Cow;
use std::mem;

use super::images::{apply_image_edits, check_version_not_lost, is_image_field};
use super::layer_effects::{was_overridden, was_removed};
use super::shifted_indexes::find_shifted_paths;
use super::state::{FieldWrite, OverriddenField, TargetState, WriteContent};
use super::unreplayed_overrides::find_overriding_edit;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::coerce::decode_base64_field;
use crate::engine::editor::ObjectEditor;
use crate::engine::model::{AssignedRule, FieldRef, SourceValue, Taint, Task, taint};
use crate::jsonpath::PatternSegment;
use crate::krm::{
    FieldChange, ImageEdit, LayerRank, RenderState, Resource, annotations, fields, find_counterpart,
};
use crate::rules::{FieldSelector, Operation, Rule};
use crate::yaml::{Node, NodePath, Text, to_plain_string};

/// Removes from `fields` those whose value a higher layer has set, and logs them in `target`.
pub(super) fn remove_overridden_fields(
    task: &Task,
    target: &mut TargetState,
    fields: &mut Vec<FieldRef>,
) -> Result<(), Diagnostic> {
    let rank = task.assigned.get_rank(target.resource());
    let record = &target.object_rules.record;
    if rank == LayerRank::TOP
        && target.resource().ancestry.list_edits().is_empty()
        && record.overridden_fields.is_empty()
    {
        return Ok(());
    }
    let authored = get_authored_resource(target);
    for field in mem::take(fields) {
        check_version_not_lost(target.resource(), &field, rank)?;
        let layer = match find_overriding_rule(task, target, &field) {
            Some(layer) => Some(layer),
            None if was_overridden(task.assigned, &field, target.resource(), record) => {
                Some("an earlier build".into())
            }
            None if !replaces_authored_value(task) => None,
            None if authored.layer_history.is_some() => {
                find_overriding_change(task.rule(), &authored, &field, rank)
            }
            None => find_overriding_edit(task.assigned, &authored, &field)?,
        };
        let Some(layer) = layer else {
            fields.push(field);
            continue;
        };
        target
            .layer_effects
            .add_overridden_field(task.assigned, &field);
        target
            .overridden_fields
            .push(OverriddenField { field, layer });
    }
    Ok(())
}

/// Returns `source`, which `task` writes to the whole of `field`, with the `images` entries of the
/// higher layers applied.
pub fn apply_higher_image_edits<'s>(
    task: &Task,
    target: &TargetState,
    field: &FieldRef,
    source: &'s SourceValue,
) -> Result<Cow<'s, SourceValue>, Diagnostic> {
    let mut source = Cow::Borrowed(source);
    if !task.rule().reads_target_field()
        && is_image_field(field)
        && let Some(image) = source.value.as_str()
    {
        let updated = apply_image_edits(task, target, field, image)?;
        if updated != image {
            source.to_mut().value = updated.into();
        }
    }
    Ok(source)
}

/// Copies the parts of the field at `path` that higher layers have set into `value`, which `task`
/// writes to the whole field, and adds the taints of those parts to `taints`.
pub(super) fn keep_overridden_parts(
    task: &Task,
    target: &mut TargetState,
    path: &NodePath,
    value: &mut Node,
    taints: &mut Vec<Taint>,
) {
    let rank = task.assigned.get_rank(target.resource());
    if rank == LayerRank::TOP || task.rule().reads_target_field() {
        return;
    }
    let mut has_kept_part = false;
    let authored = get_authored_resource(target);
    if let Some(change) = find_change(task.rule(), &authored, path, rank)
        && change.is_partial()
    {
        change.apply_to(value);
        has_kept_part = true;
    }
    for (written_path, write) in target.find_overlapping_writes(path) {
        if is_from_higher_layer(write, task, target)
            && let Some(subpath) = written_path.get(path.len()..)
            && let Some(written) = target.editor.node.get_by_path(written_path)
            && let Some(node) = value.get_or_create(subpath)
        {
            *node = written.clone();
            taint::add_taints(taints, &write.taints);
            has_kept_part = true;
        }
    }
    if has_kept_part {
        target.layer_effects.add_changed_result(task.assigned);
    }
}

/// Whether `write` was made by a rule of a layer below that of `task`.
pub(super) fn is_from_lower_layer(write: &FieldWrite, task: &Task, target: &TargetState) -> bool {
    write.assigned.list_id != task.assigned.list_id
        && write.assigned.get_rank(target.resource()) < task.assigned.get_rank(target.resource())
}

/// Whether a higher layer has removed every field, or every token, that `assigned` addresses in
/// `target`. The rule then has nothing to write, which is no error.
fn is_removed_by_higher_layer(assigned: AssignedRule, target: &Resource) -> bool {
    let Some(history) = &target.layer_history else {
        return false;
    };
    let Some(snapshot) = history.get_snapshot(assigned.get_rank(target)) else {
        return false;
    };
    let current = &history.current().node;
    !snapshot.node.is_identical(current)
        && !has_addressed_field(assigned.rule, target, current)
        && has_addressed_field(assigned.rule, target, &snapshot.node)
        && !has_addressed_field(assigned.rule, target, &target.node)
        && !has_shifted_field(assigned, target)
        && !has_unchanged_field(assigned.rule, &snapshot.node, current)
}

/// Whether a field that `rule` selects in `earlier` has the same value in `current`. If the rule no
/// longer selects it, a layer has only changed what a filter tests.
fn has_unchanged_field(rule: &Rule, earlier: &Node, current: &Node) -> bool {
    let mut matches = rule
        .target_path()
        .map_or_default(|path| path.select(earlier));
    if let Some(token) = &rule.token {
        matches.retain(|matched| to_plain_string(&matched.node).contains(token.as_str()));
    }
    matches
        .iter()
        .any(|matched| find_counterpart(earlier, &matched.path, current) == Some(&matched.node))
}

/// Whether the target path of `assigned` matches once its indexes follow the elements that moved.
fn has_shifted_field(assigned: AssignedRule, target: &Resource) -> bool {
    let shifted_paths = find_shifted_paths(assigned, target, &[], &[]);
    let shifted_path = shifted_paths.ok().flatten().and_then(|paths| paths.target);
    shifted_path.is_some_and(|path| !path.select(&target.node).is_empty())
}

/// Whether `assigned` has anything to write in `target`, after what other layers have done to it.
///
/// Fails if a run in a lower layer has consumed the rule's token or its `current` value, and a
/// patch has removed the record that would restore it.
pub fn is_applicable(assigned: AssignedRule, target: &mut TargetState) -> Result<bool, Diagnostic> {
    let resource = target.resource();
    if is_removed_by_higher_layer(assigned, resource)
        || was_removed(assigned, resource, &target.object_rules.record)
    {
        target.layer_effects.add_removed_rule(assigned);
        return Ok(false);
    }
    let rule = assigned.rule;
    let Some(history) = &resource.layer_history else {
        return Ok(true);
    };
    if history.render_state == RenderState::Authored || target.object_rules.record.has_fields() {
        return Ok(true);
    }
    let replayed = &history.current().node;
    let is_consumed = match rule.target_path() {
        Some(path) if matches!(rule.operation, Operation::Update { .. }) => {
            let select = |root| path.select(root).into_iter().map(|matched| matched.node);
            assigned.get_rank(resource) != LayerRank::TOP
                && !select(replayed).eq(select(&resource.node))
        }
        _ => {
            rule.token.is_some()
                && has_addressed_field(rule, resource, replayed)
                && !has_addressed_field(rule, resource, &resource.node)
        }
    };
    if !is_consumed {
        return Ok(true);
    }
    if history.render_state == RenderState::Unrecorded {
        // A config that has run with `cleanup` has nothing left to fill.
        let declaring = assigned.list.declaring_resource.as_ref();
        return Ok(declaring.is_none_or(|declaring| !declaring.layers.has_run));
    }
    Err(Diagnostic::error(format!(
        "a lower layer has rendered {}, and a patch has removed its render record",
        resource.id
    ))
    .with_kind(DiagnosticKind::Conflict)
    .with_span(assigned.find_span("token"))
    .with_help(
        "patch single annotations instead of replacing `metadata.annotations`, or run the function \
         only in the outermost overlay",
    ))
}

/// Returns the target with the text that the restore step has put back, before any write.
fn get_authored_resource<'a>(target: &TargetState<'a>) -> Cow<'a, Resource> {
    let authored_node = target.editor.get_authored_node();
    let mut resource = Cow::Borrowed(target.resource());
    if !authored_node.is_identical(&resource.node) {
        resource.to_mut().node = authored_node.clone();
    }
    resource
}

/// Whether `object`, a version of `target`, has a field that `rule` addresses, with its token.
fn has_addressed_field(rule: &Rule, target: &Resource, object: &Node) -> bool {
    let has_token = |path: &NodePath, node: &Node| {
        let Some(token) = &rule.token else {
            return true;
        };
        let contains_token = |node: &Node| {
            node.as_str()
                .is_some_and(|text| text.contains(token.as_str()))
        };
        contains_token(node)
            || decode_base64_field(&target.id, path, node).is_some_and(|node| contains_token(&node))
    };
    if let Some(path) = rule.target_path() {
        let matches = path.select(object);
        return matches
            .iter()
            .any(|matched| has_token(&matched.path, &matched.node));
    }
    if !matches!(rule.fields, FieldSelector::AllStrings) {
        return true;
    }
    let mut is_found = false;
    object.walk(&mut NodePath::default(), &mut |path, node| {
        let is_rule =
            fields::get_annotation_key(path).is_some_and(annotations::is_control_annotation);
        is_found = is_found || (!is_rule && has_token(path, node));
    });
    is_found
}

fn is_from_higher_layer(write: &FieldWrite, task: &Task, target: &TargetState) -> bool {
    write.assigned.list_id != task.assigned.list_id
        && write.assigned.get_rank(target.resource()) > task.assigned.get_rank(target.resource())
}

/// Returns the layer of a higher rule that has written what `task` would write in `field`.
fn find_overriding_rule(task: &Task, target: &TargetState, field: &FieldRef) -> Option<Text> {
    let full_path = field.to_full_path();
    let mut writes = target.find_overlapping_writes(&full_path);
    let (_, write) = writes.find(|(path, write)| {
        let covers_rule = match (&write.content, &task.rule().token) {
            (WriteContent::Tokens(string), Some(token)) => !string.has_unsubstituted_token(token),
            (WriteContent::Tokens(_), None) if task.variable_field.is_some() => false,
            _ => path.len() <= full_path.len(),
        };
        covers_rule && is_from_higher_layer(write, task, target)
    })?;
    Some(
        write
            .assigned
            .get_layer_name(target.resource())
            .unwrap_or_default(),
    )
}

/// Whether `task` writes its field whole. Tokens, tags, variables and `current` instead apply to
/// the text that a layer wrote, as to any other.
fn replaces_authored_value(task: &Task) -> bool {
    task.rule().token.is_none()
        && task.template.is_none()
        && task.variable_field.is_none()
        && !matches!(task.rule().operation, Operation::Update { .. })
}

/// Returns the layer above `rank` that has replaced what `rule` writes in `field`.
fn find_overriding_change(
    rule: &Rule,
    target: &Resource,
    field: &FieldRef,
    rank: LayerRank,
) -> Option<Text> {
    let change = find_change(rule, target, &field.path, rank)?;
    if change.is_partial()
        || is_renamed_image(target, &field.path, rank, &change)
        || has_same_addressed_part(rule, target, field, &change)
    {
        return None;
    }
    Some(change.layer.clone())
}

/// Whether `change` comes from `images` entries that kept the placeholder's tag. The rule then
/// still supplies the image, and the entries apply to that.
fn is_renamed_image(
    target: &Resource,
    path: &NodePath,
    rank: LayerRank,
    change: &FieldChange,
) -> bool {
    let history = target.layer_history.as_ref();
    ImageEdit::is_container_image(path)
        && history.is_some_and(|history| history.is_image_rename(rank, change))
}

/// Returns how the layers above `rank` changed the field at `path`.
///
/// Adding a field counts only if `rule` would have created it. Otherwise the added value is a
/// placeholder, which a layer above the adding one can change.
fn find_change<'a>(
    rule: &Rule,
    target: &'a Resource,
    path: &NodePath,
    rank: LayerRank,
) -> Option<FieldChange<'a>> {
    if fields::overlaps_identity(path) {
        return None;
    }
    let history = target.layer_history.as_ref()?;
    for snapshot in history
        .snapshots
        .iter()
        .filter(|snapshot| snapshot.rank >= rank)
    {
        let change = history.find_change(snapshot.rank, &target.node, path)?;
        let Err(missing_depth) = change.earlier else {
            return Some(change);
        };
        let missing_segments = rule.target_path()?.pattern().get(missing_depth..)?;
        if rule.create && !missing_segments.contains(&PatternSegment::Any) {
            return Some(change);
        }
    }
    None
}

/// Whether `rule` writes only a part of the string that `change` has set, and that part is the same
/// as before. The part is a field of an embedded document, or a delimited segment.
fn has_same_addressed_part(
    rule: &Rule,
    target: &Resource,
    field: &FieldRef,
    change: &FieldChange,
) -> bool {
    if field.embedded_path.is_none() && rule.segment.is_none() {
        return false;
    }
    let read_part = |resource: &Resource| {
        let value = ObjectEditor::new(resource).get_value(field).ok()?;
        let Some(segment) = &rule.segment else {
            return Some(value);
        };
        let text = to_plain_string(&value);
        let mut segments = text.split(segment.delimiter.as_str());
        segments
            .nth(usize::try_from(segment.index).ok()?)
            .map(Node::from)
    };
    let mut earlier_target = target.clone();
    if let Some(node) = earlier_target.node.get_by_path_mut(&field.path) {
        *node = change.earlier.cloned().unwrap_or_default();
    }
    match (read_part(&earlier_target), read_part(target)) {
        (None, Some(_)) => !rule.create && rule.segment.is_none(),
        (Some(earlier_part), Some(part)) => earlier_part == part,
        (_, None) => true,
    }
}
