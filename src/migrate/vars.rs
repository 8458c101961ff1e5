//! Converts `vars` to the `variables` of a `Splice`.

use super::declarations::Declaration;
use super::field_path::PathRole;
use super::selection::{LayerObjects, Source};
use super::splice::{Entry, SpliceDraft};
use super::transform::{build_transform, reads_secret_data};
use super::yaml_file::{get_field, get_string};
use crate::diagnostic::Diagnostic;
use crate::krm::{ResourceId, get_api_group};

/// Adds the variable for `var` to `draft`. `objects` are those of the declaring layer.
pub(super) fn convert_var(
    var: &Declaration,
    objects: &LayerObjects,
    draft: &mut SpliceDraft,
) -> Result<(), Diagnostic> {
    let name = get_string(&var.node, "name");
    let mut reference = get_field(&var.node, "objref").cloned().unwrap_or_default();
    let group = get_api_group(get_string(&reference, "apiVersion")).to_owned();
    if !group.is_empty() {
        reference.entry("group").set(group);
    }
    let field_reference = get_field(&var.node, "fieldref");
    let field_path = field_reference.map_or_default(|field| get_string(field, "fieldPath"));
    let source = Source::resolve(&reference, field_path, PathRole::Var, objects)?;

    // The targets are not known, because a var also reaches the objects of higher layers.
    let mut fields = source.to_rule_fields(objects, &[&ResourceId::default()]);
    if let Some(transform) = build_transform(Some(&source), None, None) {
        draft.add_note(format!("added `transform: {transform}` to `{name}`"));
        fields.entry("transform").set(transform);
    }
    if reads_secret_data(&source) {
        draft
            .copied_secrets
            .insert(source.object.id.name.to_string());
    }
    draft.variables.push(Entry {
        name: name.into(),
        comments: var.comments.clone(),
        fields,
    });
    Ok(())
}
