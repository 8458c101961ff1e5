//! `drift`, and `remediate` without `--watch`: one pass over all targets.

use super::api::Connection;
use super::input::ClusterInput;
use super::outputs::TemplateOutputs;
use super::reconcile::{Access, reconcile_target};
use super::report::{Outcome, TargetReport};
use super::target::{MissingTargets, Target, select_targets};
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};

/// The outcome of one pass over all targets.
pub struct DriftReport {
    /// The targets that were checked, and the former outputs of templates.
    pub targets: Vec<TargetReport>,
    /// All errors and warnings. An error in one target does not stop the other targets.
    pub diagnostics: Diagnostics,
    has_expanded_templates: bool,
}

/// Compares every target with the cluster, without changing the cluster.
///
/// It is an error if there is nothing to compare.
pub fn detect_drift(connection: &Connection, input: &ClusterInput) -> DriftReport {
    let mut report = run_pass(connection, input, |_| Access::ReadOnly);
    let targets = &report.targets;
    let warnings = targets
        .iter()
        .filter_map(TargetReport::build_unverified_warning);
    report.diagnostics.extend(warnings);
    let has_compared = targets
        .iter()
        .any(|target| target.outcome != Outcome::Exempt);
    if !has_compared && !report.has_expanded_templates && !report.diagnostics.has_errors() {
        report.diagnostics.push(
            Diagnostic::error("there is no target to compare with the cluster")
                .with_kind(DiagnosticKind::NotFound)
                .with_help("pass the input with its rules, which a run with `--cleanup` removes"),
        );
    }
    report
}

/// Corrects every drifted target, and calls `on_write` for each.
///
/// An object that one pass writes can be the missing source of another target, so passes are
/// repeated while they reduce the number of errors. Returns the diagnostics of the last pass.
pub fn remediate_once(
    connection: &Connection,
    input: &ClusterInput,
    missing_targets: MissingTargets,
    on_write: impl Fn(&TargetReport),
) -> Diagnostics {
    let mut previous_error_count = usize::MAX;
    loop {
        let report = run_pass(connection, input, |target| {
            Access::select(target, missing_targets)
        });
        let mut diagnostics = report.diagnostics;
        let mut has_written = false;
        for target in &report.targets {
            if target.was_written() {
                has_written = true;
                on_write(target);
            }
            diagnostics.extend(target.build_drift_warning());
        }
        let error_count = diagnostics.errors().count();
        if error_count == 0 || !has_written || error_count >= previous_error_count {
            return diagnostics;
        }
        previous_error_count = error_count;
    }
}

fn run_pass(
    connection: &Connection,
    input: &ClusterInput,
    select_access: impl Fn(&Target) -> Access,
) -> DriftReport {
    let output = input.evaluate(connection);
    let targets = select_targets(&output);
    let results = connection.map_concurrently(&targets, |target| {
        reconcile_target(&connection.client, target, select_access(target), None)
    });
    let template_outputs = TemplateOutputs::resolve(connection, &output);

    let mut diagnostics = output.diagnostics;
    let mut reports = Vec::new();
    for result in results {
        reports.extend(diagnostics.collect_result(result));
    }
    reports.extend(template_outputs.find_obsolete(connection, &mut diagnostics));
    DriftReport {
        targets: reports,
        diagnostics,
        has_expanded_templates: template_outputs.has_expanded_templates(),
    }
}
