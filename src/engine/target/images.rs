//! Applies the `images` entries of higher layers to a container image that a rule writes.
//!
//! kustomize has applied them to the placeholder, which they may not even match. The result must be
//! as if the rule had run in its own layer, before them.

use super::state::TargetState;
use super::unreplayed_overrides;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::editor::TagPolicy;
use crate::engine::model::{FieldRef, Task};
use crate::krm::{ImageEdit, LayerRank, RenderState, Resource, find_counterpart};
use crate::yaml::Node;

/// Returns what the `images` entries of the layers above that of `task` make of `image`, which
/// is a value for `field`.
pub fn apply_image_edits(
    task: &Task,
    target: &TargetState,
    field: &FieldRef,
    image: &str,
) -> Result<String, Diagnostic> {
    let resource = target.resource();
    match &resource.layer_history {
        Some(history) => Ok(history.apply_image_edits(task.assigned.get_rank(resource), image)),
        None => {
            unreplayed_overrides::apply_image_edits(task.assigned, resource, &field.path, image)
        }
    }
}

/// Fails if an entry above `rank` sets the version of the placeholder in `field`, but kustomize could
/// not apply it, because a run in a lower layer had already written an image with another name.
pub(super) fn check_version_not_lost(
    resource: &Resource,
    field: &FieldRef,
    rank: LayerRank,
) -> Result<(), Diagnostic> {
    let find_image = |root: &Node| {
        let node = find_counterpart(&resource.node, &field.path, root)?;
        node.as_text().cloned()
    };
    if is_image_field(field)
        && let Some(history) = &resource.layer_history
        && history.render_state == RenderState::Recorded
        && let Some(placeholder) = history
            .get_snapshot(rank)
            .and_then(|snapshot| find_image(&snapshot.node))
        && let Some(replayed) = find_image(&history.current().node)
        && let Some(actual) = find_image(&resource.node)
        && replayed == history.apply_image_edits(rank, &placeholder)
        && !ImageEdit::has_same_version(&placeholder, &replayed)
        && !ImageEdit::has_same_version(&actual, &replayed)
    {
        return Err(Diagnostic::error(format!(
            "an `images` entry matches the placeholder in `{field}`, which a run in a lower layer has \
             already replaced by another image"
        ))
        .with_kind(DiagnosticKind::Conflict)
        .with_help("run the function only in the outermost overlay, or use `krm-splice build`"));
    }
    Ok(())
}

/// Whether `field` is the whole image of a container.
pub fn is_image_field(field: &FieldRef) -> bool {
    field.embedded_path.is_none() && ImageEdit::is_container_image(&field.path)
}

/// Applies `update` to the image in `field` as it was before the entries of the higher layers, and
/// then applies those. A registry with a port would otherwise shift the segments of a `delimiter`.
///
/// Returns `None` if the present text must be updated instead: if `field` is no such image, or if
/// the entries changed the placeholder and do not match the result.
pub fn update_unedited_image(
    task: &Task,
    target: &mut TargetState,
    field: &FieldRef,
    update: impl Fn(&str) -> String,
) -> Result<Option<String>, Diagnostic> {
    let Some(unedited) = find_unedited_image(task, target, field) else {
        return Ok(None);
    };
    let updated = update(&unedited);
    let edited = apply_image_edits(task, target, field, &updated)?;
    if edited != updated {
        target.layer_effects.add_changed_result(task.assigned);
    } else if target.editor.get_value(field)?.as_str() != Some(&unedited) {
        return Ok(None);
    }
    target.unedited_images.insert(field.path.clone(), updated);
    Ok(Some(edited))
}

/// Returns the image in `field` without the entries of the layers above that of `task`.
///
/// Returns `None` if `field` is no image, or if anything else in those layers has changed it.
fn find_unedited_image(task: &Task, target: &TargetState, field: &FieldRef) -> Option<String> {
    if !is_image_field(field) {
        return None;
    }
    let root = &target.editor.node;
    let unedited = match target.unedited_images.get(&field.path) {
        Some(written) => written.as_str(),
        None => {
            let resource = target.resource();
            let history = resource.layer_history.as_ref()?;
            let snapshot = history.get_snapshot(task.assigned.get_rank(resource))?;
            find_counterpart(root, &field.path, &snapshot.node)?.as_str()?
        }
    };
    if root.get_by_path(&field.path)?.as_str()?
        != apply_image_edits(task, target, field, unedited).ok()?
    {
        return None;
    }
    Some(unedited.into())
}

/// Applies the entries to the image in `field`, in which `task` has just replaced tokens or tags.
pub(super) fn edit_interpolated_image(
    task: &Task,
    target: &mut TargetState,
    field: &FieldRef,
    authored_text: &str,
) -> Result<(), Diagnostic> {
    let value = target.editor.get_value(field)?;
    let Some(image) = value.as_str() else {
        return Ok(());
    };
    // An entry that matches the authored text has been applied by kustomize.
    let edited = apply_image_edits(task, target, field, image)?;
    if edited != image && apply_image_edits(task, target, field, authored_text)? == authored_text {
        target.layer_effects.add_changed_result(task.assigned);
        target
            .editor
            .set_value(field, edited.into(), TagPolicy::Keep)?;
    }
    Ok(())
}
