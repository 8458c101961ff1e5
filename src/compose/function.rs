//! Runs a third-party step over the KRM function protocol.
//!
//! The function receives a ResourceList on stdin and writes one to stdout. Its exit status, stderr
//! and `results` are converted to diagnostics.

use std::process::Command;
use std::time::Duration;

use super::authorization::AuthorizedFunction;
use super::container;
use super::process::{self, ProcessOutput};
use super::program::Program;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::krm::{Resource, ResourceId, Stream, annotations, to_resource_list};
use crate::yaml::Node;

/// Runs `function`, replaces `resources` with its output, and returns its warnings.
pub(super) fn run_function(
    function: &AuthorizedFunction,
    resources: &mut Vec<Resource>,
    timeout: Duration,
) -> Result<Diagnostics, Diagnostics> {
    let output = run_program(function, resources, timeout)?;

    // If the function failed, its own errors are more useful than an error from parsing stdout.
    let parse_result = output.stdout.clone().and_then(Stream::parse);
    let results = parse_result.as_ref().map_or_default(Stream::results);
    let warnings = collect_diagnostics(&output, results).into_result()?;
    let stream = parse_result?;

    if !stream.is_resource_list() {
        return Err(Diagnostic::error("the function's output is not a ResourceList").into());
    }
    let has_items = stream.roots().any(|root| root.get("items").is_some());
    if !has_items && !resources.is_empty() {
        return Err(
            Diagnostic::error("the function's output has no `items` field")
                .with_help("to remove all objects, the function must output `items: []`")
                .into(),
        );
    }
    *resources = stream.resources();
    for resource in resources {
        apply_hash_request(resource);
    }
    Ok(warnings)
}

fn run_program(
    function: &AuthorizedFunction,
    resources: &[Resource],
    timeout: Duration,
) -> Result<ProcessOutput, Diagnostic> {
    let input = to_resource_list(resources, &function.config)?;
    match &function.program {
        Program::Container(container) => {
            container::run_container(container, function, &input, timeout)
        }
        Program::Exec(exec) => {
            let mut command = Command::new(&exec.path);
            command
                .args(&exec.args)
                .envs(exec.envs.iter().filter_map(|entry| entry.split_once('=')))
                .current_dir(&function.working_directory);
            Ok(process::run_command(&mut command, &input, timeout)?)
        }
    }
}

/// Converts the exit status, the ResourceList's `results` and stderr to diagnostics, in that order.
fn collect_diagnostics(output: &ProcessOutput, results: &[Node]) -> Diagnostics {
    let mut diagnostics = Diagnostics::default();
    let status = output.check_success("the function");
    let has_succeeded = status.is_ok();
    diagnostics.collect_result(status);
    for result in results {
        if result.get_str("severity") != "info" {
            diagnostics.push(convert_result(result));
        }
    }
    // After a failure, stderr is already a note of the first error.
    if has_succeeded && !output.stderr.is_empty() {
        diagnostics.push(Diagnostic::error(&output.stderr).into_warning());
    }
    diagnostics
}

/// Converts an item of `results`. The specification makes a result without a severity an error.
fn convert_result(result: &Node) -> Diagnostic {
    let mut diagnostic = Diagnostic::error(result.get_str("message"));
    if let Some(resource_ref) = result.get("resourceRef") {
        let kind = resource_ref.get_str("kind");
        let name = resource_ref.get_str("name");
        let field_path = result
            .get("field")
            .map_or_default(|field| field.get_str("path"));
        diagnostic =
            diagnostic.with_note(format!("reported for {kind} {name} {field_path}").trim_end());
    }
    if result.get_str("severity") == "warning" {
        return diagnostic.into_warning();
    }
    diagnostic
}

/// Replaces a generator's request for a name hash with the annotation that kustomize acts on.
fn apply_hash_request(resource: &mut Resource) {
    if resource.annotation_text(annotations::NEEDS_HASH_REQUEST) != Some("true") {
        return;
    }
    annotations::set(&mut resource.node, annotations::NEEDS_HASH, "enabled");
    annotations::remove(&mut resource.node, |key| {
        key == annotations::NEEDS_HASH_REQUEST
    });
    resource.id = ResourceId::from_node(&resource.node);
}

#[cfg(test)]
mod tests {
    use std::process::ExitStatus;

    use super::process::Termination;
    use super::*;
    use crate::diagnostic::{Severity, SourceFile};
    use crate::yaml;

    fn build_output(termination: Termination) -> ProcessOutput {
        ProcessOutput {
            termination,
            stdout: Ok(SourceFile::new("stdout", "")),
            stderr: "log line".into(),
        }
    }

    #[test]
    fn collect_diagnostics_maps_severities_and_appends_stderr() {
        let text = "[{message: a}, {message: b, severity: info}, {message: c, severity: warning}]";
        let results = yaml::parse_single_document(text).unwrap();
        let output = build_output(Termination::Exited(ExitStatus::default()));
        let diagnostics = collect_diagnostics(&output, results.items());
        let actual: Vec<_> = diagnostics
            .iter()
            .map(|diagnostic| (diagnostic.message.as_str(), diagnostic.severity))
            .collect();
        let expected = [
            ("a", Severity::Error),
            ("c", Severity::Warning),
            ("log line", Severity::Warning),
        ];
        assert_eq!(actual, expected);
    }

    #[test]
    fn collect_diagnostics_reports_stderr_of_failed_function_once() {
        let output = build_output(Termination::TimedOut(Duration::from_secs(1)));
        let diagnostics = collect_diagnostics(&output, &[]);
        assert_eq!(diagnostics.len(), 1);
        assert_eq!(diagnostics[0].severity, Severity::Error);
        assert_eq!(diagnostics[0].notes, ["log line"]);
    }
}
