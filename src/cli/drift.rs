//! `krm-splice drift`: prints how the cluster differs in the fields that rules write.

use std::process::ExitCode;

use super::args::{DriftArgs, DriftFormat};
use super::{cluster_input, output};
use crate::cluster::{self, TargetReport};
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};

/// Runs the command. As with `diff`, the exit code is 1 for drift and 2 for an error.
pub(super) fn run(args: &DriftArgs) -> ExitCode {
    output::finish_comparison(print_drift(args))
}

/// Returns the error that summarizes the drift, if there is any.
fn print_drift(args: &DriftArgs) -> Result<Option<Diagnostic>, Diagnostics> {
    let input = cluster_input::load(&args.input, None)?;
    let connection = cluster_input::connect(&args.input, &input)?;
    let report = cluster::detect_drift(&connection, &input);
    let mut drifted = report.targets;
    let compared_count = drifted.len();
    drifted.retain(TargetReport::has_drift);
    match args.format {
        DriftFormat::Text => output::print(String::from_iter(
            drifted.iter().map(TargetReport::format_diff),
        ))?,
        DriftFormat::Json => {
            let errors = report.diagnostics.errors();
            output::print_json(&serde_json::json!({
                "compared": compared_count,
                "drift": Vec::from_iter(drifted.iter().map(TargetReport::to_json)),
                "errors": Vec::from_iter(errors.map(|error| &error.message)),
            }))?;
        }
    }
    output::print_diagnostics(&report.diagnostics.into_result()?);

    let message = match drifted.len() {
        0 => return Ok(None),
        1 => "1 object has drifted".to_owned(),
        count => format!("{count} objects have drifted"),
    };
    let error = Diagnostic::error(message).with_kind(DiagnosticKind::Conflict);
    Ok(Some(error.with_help(
        "apply the rendered input, or run `krm-splice remediate`",
    )))
}
