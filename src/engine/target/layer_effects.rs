//! Carries what higher layers did to a target's own rules into runs that lack those layers.
//!
//! The output of a build keeps its rule annotations. Rendering it again, as in a pipe or under kpt,
//! must not undo an overlay. So the render record lists the overridden fields, and marks a result
//! that cannot be reproduced without the layers.

use std::collections::BTreeSet;

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::model::{AssignedRule, FieldRef, ListId};
use crate::jsonpath::JsonPath;
use crate::krm::{Resource, annotations};
use crate::record::{ChecksumLength, RenderRecord, compute_checksum};
use crate::rules::Rule;
use crate::yaml::Text;

/// The effects of higher layers on the rules that a target declares itself.
#[derive(Default)]
pub struct LayerEffects {
    /// The fields that such a rule left to a higher layer, in the form of [`format_field`], and the
    /// rules whose fields a layer removed, in the form of [`format_rule`].
    pub overridden_fields: BTreeSet<Text>,
    /// Whether a higher layer changed what such a rule wrote, or which element it selected.
    pub needs_layers: bool,
}

impl LayerEffects {
    /// Notes that `assigned` leaves `field` to a higher layer.
    pub fn add_overridden_field(&mut self, assigned: AssignedRule, field: &FieldRef) {
        if is_own_rule(assigned) {
            self.overridden_fields.insert(format_field(field));
        }
    }

    /// Notes that a higher layer has removed every field or token that `assigned` addresses.
    pub fn add_removed_rule(&mut self, assigned: AssignedRule) {
        if is_own_rule(assigned) {
            self.overridden_fields.insert(format_rule(assigned.rule));
        }
    }

    /// Notes that the result of `assigned` would be another one without the higher layers.
    pub fn add_changed_result(&mut self, assigned: AssignedRule) {
        self.needs_layers |= is_own_rule(assigned);
    }
}

/// Whether `record` says that a layer of an earlier build overrode `assigned` in `field`.
pub(super) fn was_overridden(
    assigned: AssignedRule,
    field: &FieldRef,
    resource: &Resource,
    record: &RenderRecord,
) -> bool {
    has_earlier_overrides(assigned, resource, record)
        && record.overridden_fields.contains(&format_field(field))
}

/// Whether `record` says that a layer of an earlier build removed all that `assigned` addresses.
pub(super) fn was_removed(
    assigned: AssignedRule,
    resource: &Resource,
    record: &RenderRecord,
) -> bool {
    has_earlier_overrides(assigned, resource, record)
        && record
            .overridden_fields
            .contains(&format_rule(assigned.rule))
}

/// Fails if an earlier build rendered `resource` in a way that only its layers can reproduce.
pub fn check_reproducible(resource: &Resource, record: &RenderRecord) -> Result<(), Diagnostic> {
    if !record.needs_layers || !is_from_earlier_build(resource) {
        return Ok(());
    }
    Err(Diagnostic::error(format!(
        "{} is the output of a build in which an overlay changed what its rules write, so it \
         cannot be rendered again without that overlay",
        resource.id
    ))
    .with_kind(DiagnosticKind::Conflict)
    .with_span(resource.find_span_by_keys(&["metadata", "annotations", annotations::RENDERED]))
    .with_help(
        "give krm-splice the directory of the overlay instead of its output; or build with \
         `--cleanup`, which removes the rules",
    ))
}

/// Whether the render record of `resource` was in the input, and is not from a lower layer's run.
fn is_from_earlier_build(resource: &Resource) -> bool {
    match &resource.layer_history {
        Some(history) => {
            let declared = &history.get_declaring_snapshot().node;
            annotations::get(declared, annotations::RENDERED).is_some()
        }
        None => resource.ancestry.list_edits().is_empty(),
    }
}

/// Whether `record` has overrides that can apply to `assigned`.
fn has_earlier_overrides(
    assigned: AssignedRule,
    resource: &Resource,
    record: &RenderRecord,
) -> bool {
    !record.overridden_fields.is_empty() && is_own_rule(assigned) && is_from_earlier_build(resource)
}

/// Returns what `rule` addresses: its token, if it has one, and its path.
fn format_rule(rule: &Rule) -> Text {
    let path = rule.target_path().map_or("$", JsonPath::as_str);
    match &rule.token {
        Some(token) => format!("{token} in {path}").into(),
        None => path.into(),
    }
}

fn is_own_rule(assigned: AssignedRule) -> bool {
    matches!(assigned.list_id, ListId::Own(_))
}

/// The keys of a document in a Secret are secret too, so a path with them becomes a checksum.
fn format_field(field: &FieldRef) -> Text {
    if field.is_secret && field.embedded_path.is_some() {
        return compute_checksum(&field.to_full_path().to_string(), ChecksumLength::Full);
    }
    field.to_string().into()
}
