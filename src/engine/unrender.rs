//! The restore step on its own: turns a rendered stream back into its authored form.

use super::editor::ObjectEditor;
use super::errors::add_target_context;
use super::generated::PreviousOutputs;
use super::restore::{Retention, restore_resource};
use crate::diagnostic::Diagnostics;
use crate::krm::{Resource, annotations};
use crate::parallel;
use crate::record::{FieldEntry, RenderRecord};
use crate::rules;
use crate::yaml::NodePath;

/// Puts all tokens back, and removes created fields, generated resources and the record.
pub fn unrender_stream(resources: Vec<Resource>) -> Result<Vec<Resource>, Diagnostics> {
    // An output whose template is not in the stream stays, since nothing could generate it again.
    let is_complete = false;
    let authored = PreviousOutputs::new(&resources, is_complete).remove_all_outputs();
    let mut diagnostics = authored.removal_errors;
    let mut restored = Vec::with_capacity(authored.resources.len());
    for result in parallel::map(authored.resources, unrender_resource) {
        if let Some(resource) = diagnostics.collect_result(result) {
            restored.push(resource);
        }
    }
    diagnostics.into_result()?;
    Ok(restored)
}

fn unrender_resource(mut resource: Resource) -> Result<Resource, Diagnostics> {
    if !annotations::iter(&resource.node).any(|(key, _)| annotations::is_render_record(key)) {
        return Ok(resource);
    }
    // Errors in the rules are ignored, since they must not prevent getting the authored text back.
    let record = RenderRecord::from_resource(&resource)?;
    let object_rules = rules::parse_object_rules(&resource);
    let mut editor = ObjectEditor::new(&resource);
    restore_resource(&mut editor, &record, &object_rules.skip, &RetainNothing).map_err(
        |errors| {
            let errors = errors.into_iter();
            errors
                .map(|error| add_target_context(error, &resource))
                .collect::<Diagnostics>()
        },
    )?;
    let mut node = editor.node;
    object_rules.restore_kpt_annotation(&mut node);
    RenderRecord::default().write_to(&mut node);
    resource.node = node;
    Ok(resource)
}

struct RetainNothing;

impl Retention for RetainNothing {
    fn retains_token(&self, _: &FieldEntry, _: &str) -> bool {
        false
    }

    fn retains_value(&self, _: &FieldEntry, _: &NodePath) -> bool {
        false
    }
}
