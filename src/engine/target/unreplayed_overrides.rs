//! Finds what higher layers did to a target that the replay lacks: the output of a chart, a remote
//! base or another function. Only the patches and builtin transformers of local layers are known.

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::model::{AssignedRule, FieldRef};
use crate::krm::{EditKind, LayerEdit, Resource};
use crate::yaml::{Node, NodePath, Text};

/// An edit of a layer that is, or may be, above the layer of a rule.
struct HigherEdit<'t> {
    edit: &'t LayerEdit,
    /// Whether the edit's layer may also be the one that created the target with its rule.
    may_be_same_layer: bool,
}

/// Returns the edits of the layers above that of `assigned` that may have changed `target`.
fn list_higher_edits<'t>(assigned: AssignedRule, target: &'t Resource) -> Vec<HigherEdit<'t>> {
    let mut edits = Vec::from_iter(target.ancestry.list_edits());
    if edits.is_empty() {
        return Vec::new();
    }
    let mut is_in_target_layer = false;
    if let Some(declaring) = &assigned.list.declaring_resource {
        let layers = &declaring.layers;
        let may_contain_target =
            layers.is_earlier_config || layers.ancestry.may_contain(&target.ancestry);
        match layers.find_writing_snapshot(&assigned.rule.entry) {
            Some(snapshot) if may_contain_target => edits.retain(|edit| {
                edit.rank > snapshot.rank
                    && layers.ancestry.is_descendant_of(&edit.ancestry) == Some(true)
            }),
            _ => edits.clear(),
        }
    } else if let Some(key) = assigned.list.syntax.annotation() {
        // The rule belongs to the last layer that patched its annotation, or else to the target's.
        let path = NodePath::from_keys(&["metadata", "annotations", key]);
        let rule_edit = edits
            .iter()
            .rfind(|edit| edit.sets_field(&target.id, &target.node, &path));
        let rule_rank = rule_edit.map(|edit| edit.rank);
        is_in_target_layer = rule_rank.is_none();
        edits.retain(|edit| {
            Some(edit.rank) > rule_rank && target.ancestry.may_be_below(&edit.ancestry)
        });
    } else {
        edits.clear();
    }
    let to_higher_edit = |edit: &'t LayerEdit| HigherEdit {
        edit,
        may_be_same_layer: is_in_target_layer && edit.follows_own_generator,
    };
    edits.into_iter().map(to_higher_edit).collect()
}

/// Returns what the `images` entries of the layers above that of `assigned` make of `image`, which
/// the rule writes to `path` in `target`.
pub(super) fn apply_image_edits(
    assigned: AssignedRule,
    target: &Resource,
    path: &NodePath,
    image: &str,
) -> Result<String, Diagnostic> {
    let present_image = target.node.get_by_path(path).and_then(Node::as_str);
    let mut image = image.to_owned();
    for HigherEdit {
        edit,
        may_be_same_layer,
    } in list_higher_edits(assigned, target)
    {
        match edit.apply_to_image(&image, present_image.unwrap_or_default()) {
            Some(updated) if updated == image || !may_be_same_layer => image = updated,
            _ => return Err(build_unknown_layer_error(assigned, target, path, edit)),
        }
    }
    Ok(image)
}

/// Returns the layer above that of `assigned` whose value in `field` of `target` stays.
///
/// Fails if a patch has set the field and its intent is unknown: without the earlier value, an
/// override looks like a repeated placeholder, or like an edit of one part of a map or list.
pub(super) fn find_overriding_edit(
    assigned: AssignedRule,
    target: &Resource,
    field: &FieldRef,
) -> Result<Option<Text>, Diagnostic> {
    let path = &field.path;
    let mut edits = list_higher_edits(assigned, target).into_iter();
    let sets_field = |higher: &HigherEdit| higher.edit.sets_field(&target.id, &target.node, path);
    let Some(HigherEdit {
        edit,
        may_be_same_layer,
    }) = edits.rfind(sets_field)
    else {
        return Ok(None);
    };
    if may_be_same_layer && matches!(edit.kind, EditKind::Image(_)) {
        return Err(build_unknown_layer_error(assigned, target, path, edit));
    }
    let declaring = assigned.list.declaring_resource.as_ref();
    let layers = declaring.map(|declaring| &declaring.layers);
    // If kustomize has run the rule's config, the field has the rule's value with the edit applied.
    if layers.is_some_and(|layers| layers.has_run) || matches!(edit.kind, EditKind::Image(_)) {
        return Ok(Some(edit.layer.clone()));
    }
    // A patch has to repeat the whole string in order to change another part of it.
    if field.embedded_path.is_some() || assigned.rule.segment.is_some() {
        return Ok(None);
    }
    let is_scalar = !target
        .node
        .get_by_path(path)
        .is_some_and(Node::is_collection);
    if is_scalar && layers.is_some_and(|layers| layers.is_earlier_config) {
        return Ok(Some(edit.layer.clone()));
    }
    Err(Diagnostic::error(format!(
        "the layer `{}` sets `{path}`, which a rule of a lower layer also writes",
        edit.layer
    ))
    .with_kind(DiagnosticKind::Conflict)
    .with_span(assigned.find_span("targetPath"))
    .with_note(format!(
        "{} comes from a chart, a remote base or a function, so its placeholder is unknown",
        target.id
    ))
    .with_help(
        "to keep that layer's value, list the field in `krm-splice.dev/skip`; to get the rule's \
         value, do not set the field there",
    ))
}

/// Builds the error for an `edit` whose effect on `path` depends on the unknown layer of `target`.
fn build_unknown_layer_error(
    assigned: AssignedRule,
    target: &Resource,
    path: &NodePath,
    edit: &LayerEdit,
) -> Diagnostic {
    Diagnostic::error(format!(
        "cannot determine whether the layer `{}` overrides the rule for `{path}`",
        edit.layer
    ))
    .with_kind(DiagnosticKind::Ambiguous)
    .with_span(assigned.find_span("targetPath"))
    .with_note(format!(
        "{} comes from a chart, a remote base or a function, and several layers have one",
        target.id
    ))
    .with_help(
        "move the rule to the outermost function config to let it win, or list the field in \
             `krm-splice.dev/skip` to keep its value",
    )
}
