//! The messages for tasks that cannot run: cycles, and source fields that do not exist.

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::context::PassContext;
use crate::engine::errors::add_target_context;
use crate::engine::model::Task;
use crate::krm::Resource;

/// The most tasks of a cycle that its error lists.
const MAX_LISTED: usize = 12;

/// Reports that each task of `cycle` depends on the next. Returns `None` if `cycle` is empty.
pub(super) fn build_cycle_error(cycle: &[&Task], resources: &[Resource]) -> Option<Diagnostic> {
    let first_task = cycle.first()?;
    let mut steps = Vec::new();
    for task in cycle.iter().take(MAX_LISTED) {
        let id = &resources[task.target].id;
        steps.push(format!("{id} `{}`", task.describe_fields()));
    }
    if cycle.len() > MAX_LISTED {
        steps.push("...".into());
    }
    steps.push(steps[0].clone());
    let diagnostic = Diagnostic::error(format!(
        "{} depends on itself: the rules form a cycle",
        steps[0]
    ))
    .with_kind(DiagnosticKind::Cycle)
    .with_span(first_task.find_span("sourcePath"))
    .with_note(steps.join("\nneeds "))
    .with_help("make one of these fields a constant, or read it from elsewhere");
    Some(add_target_context(
        diagnostic,
        &resources[first_task.target],
    ))
}

/// Returns the fixes for a source field that does not exist, as far as the syntax allows them.
pub(super) fn get_unresolved_help(context: &PassContext, task: &Task) -> &'static str {
    let syntax = task.syntax();
    if task.rule().entry.get("sourceEnv").is_some() {
        return "set the variable, or specify a `default`";
    }
    if !context.input.external_sources.is_empty() {
        return if syntax.can_defer() {
            "wait until the field is set, or defer it to `kpt live apply` with \
             `onUnresolved: defer`"
        } else if syntax.is_native() {
            "wait until the field is set, or specify a `default`"
        } else {
            "wait until the field is set"
        };
    }
    if syntax.can_defer() {
        "if the field exists only in the cluster, read it with `observed` or `live`, \
         or defer it to `kpt live apply` with `onUnresolved: defer`"
    } else if syntax.is_native() {
        "specify a `default`; or, if the field exists only in the cluster, read it \
         with `observed` or `live`"
    } else {
        "if the field exists only in the cluster, read it with `observed` or `live`; \
         only kpt's annotation and comments can defer"
    }
}
