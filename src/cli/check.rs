//! `krm-splice check`: fails if running the function would change the stream.
//!
//! It detects a function that the host skipped, or that ran in a base whose values an overlay then
//! changed. A kustomization or Composition has no earlier output, so its build only has to succeed.

use std::collections::HashSet;

use super::args::InputArgs;
use super::directory::{LoadedInput, load_directory};
use super::{build_input, input, output};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::engine::TraceEntry;
use crate::pipeline::Host;

/// Runs the command. A ResourceList is passed on to stdout, so that it can run as a validator.
pub(super) fn run(args: &InputArgs) -> Result<(), Diagnostics> {
    if let Some(build) = build_input::build_with_trace(args)? {
        output::print_diagnostics(&build.warnings);
        if !build.found_rules {
            return Err(input::build_no_rules_error().into());
        }
        return Ok(());
    }
    if let Some(directory) = input::get_directory(args) {
        let loaded = load_directory(directory, &args.flags.to_run_options().observed)?;
        output::print_diagnostics(&check_input(args, loaded)?);
        return Ok(());
    }
    let stream = input::read_stream()?;
    let warnings = input::load_stream(args, &stream)
        .map_err(Diagnostics::from)
        .and_then(|loaded| check_input(args, loaded))
        .map_err(|errors| output::print_failure_results(&stream, errors))?;
    output::print_diagnostics(&warnings);
    output::print_results(&stream, &warnings)
}

/// Returns the warnings if `loaded` has rules and all of their target fields are up to date.
fn check_input(args: &InputArgs, loaded: LoadedInput) -> Result<Diagnostics, Diagnostics> {
    let help = get_render_help(args, &loaded);
    let engine_output = input::evaluate_with_trace(args, loaded)?;
    let mut diagnostics = engine_output.diagnostics;
    if !engine_output.found_rules && !diagnostics.has_errors() {
        return Err(input::build_no_rules_error()
            .with_note("`check` requires the rules, which a run with `--cleanup` removes")
            .into());
    }

    // A field has one entry for each of its tokens.
    let mut reported_fields = HashSet::new();
    for TraceEntry {
        target,
        field,
        changed,
        ..
    } in engine_output.trace
    {
        let message = format!("running krm-splice would change `{field}` of {target}");
        if changed && reported_fields.insert(message.clone()) {
            let error = Diagnostic::error(message).with_resource(target);
            diagnostics.push(error.with_field(field).with_help(help));
        }
    }
    diagnostics.into_result()
}

/// Returns how to bring the objects of `loaded` up to date.
fn get_render_help(args: &InputArgs, loaded: &LoadedInput) -> &'static str {
    match loaded.invocation.host {
        Host::Kpt => {
            "run `kpt fn render --allow-exec`, with krm-splice as the last mutator of the Kptfile"
        }
        _ if input::get_directory(args).is_some() => {
            "pipe the files through `krm-splice`, and save its output"
        }
        _ => "run the function in the outermost overlay, and pass `--enable-exec` to kustomize",
    }
}
