//! The entry point of the engine: repeats passes until the generated resources are stable.

use super::context::TemplateTaints;
use super::generated::{PreviousOutputs, collect_allowed_taints};
use super::model::{EngineInput, EngineOptions, EngineOutput, TemplateOutput};
use super::pass::run_pass;
use super::visibility::is_complete_package;
use crate::diagnostic::{Diagnostic, DiagnosticKind, format_name_list};
use crate::krm::Resource;
use crate::record::GeneratedBy;
use crate::{limits, rules};

/// Evaluates all rules over `resources`.
///
/// The resources that an `ObjectTemplate` generates can be sources and targets themselves. So a
/// stream with templates is evaluated again from the start until their outputs stop changing.
pub fn evaluate_stream(resources: Vec<Resource>, input: EngineInput) -> EngineOutput {
    let is_complete = input.options.in_place && is_complete_package(&resources);
    let has_outputs = is_complete
        && resources
            .iter()
            .any(|resource| GeneratedBy::parse(resource).is_some());
    if !has_outputs && !resources.iter().any(rules::is_local_object_template) {
        return run_pass(resources, input, &TemplateTaints::new()).output;
    }
    // The outputs are compared and annotated after the pass, which needs their trees.
    let options = &EngineOptions {
        emit_text_patches: false,
        ..input.options.clone()
    };
    let input = EngineInput { options, ..input };
    let previous_outputs = PreviousOutputs::new(&resources, is_complete);
    let mut template_outputs = Vec::new();
    for _ in 0..=limits::MAX_TEMPLATE_CHAIN_LENGTH {
        let mut merged = previous_outputs.merge_outputs(&template_outputs);
        let taints = collect_allowed_taints(&template_outputs, options);
        let pass = run_pass(merged.resources, input, &taints);
        if pass.template_outputs == template_outputs {
            let mut output = pass.output;
            merged.diagnostics.append(output.diagnostics);
            if !merged.diagnostics.has_errors() {
                merged.diagnostics.append(merged.removal_errors);
            }
            output.diagnostics = merged.diagnostics;
            previous_outputs.finalize_outputs(
                &mut output,
                &template_outputs,
                &merged.generated_nodes,
                options,
            );
            return output;
        }
        template_outputs = pass.template_outputs;
    }
    EngineOutput {
        resources,
        diagnostics: build_template_cycle_error(&template_outputs).into(),
        found_rules: true,
        ..EngineOutput::default()
    }
}

fn build_template_cycle_error(outputs: &[TemplateOutput]) -> Diagnostic {
    let names = format_name_list(outputs.iter().map(|output| &output.template));
    Diagnostic::error(format!(
        "ObjectTemplates form a cycle, or a chain that exceeds the limit of {}",
        limits::MAX_TEMPLATE_CHAIN_LENGTH
    ))
    .with_kind(DiagnosticKind::Cycle)
    .with_note(format!("ObjectTemplates in this run: {names}"))
    .with_help("check that no template generates an object that it reads")
}
