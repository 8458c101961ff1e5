//! Files and local-config resources, which a later run may lack. Such a run keeps the values that
//! the render record says they were the source of.

use std::fmt::Display;

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::model::{FieldRef, SourceBinding, Task};
use crate::engine::target::validate::WritableField;
use crate::engine::target::{LocalSourceUse, TargetState};
use crate::jsonpath::format_stable_path;
use crate::krm::Resource;
use crate::record::{self, ChecksumLength, SourceEntry};
use crate::rules::{FieldSelector, Operation, RuleSyntax, SourceKind, SourceSpec};
use crate::yaml::Text;

/// Notes each local-only source that `task` reads for `field`.
pub(super) fn record_local_source_use(
    task: &Task,
    target: &mut TargetState,
    field: &FieldRef,
    resources: &[Resource],
) {
    for (source, binding) in task.rule().sources.iter().zip(&task.sources) {
        let is_local = match (&source.kind, binding) {
            (SourceKind::File(_), _) => task.syntax() == RuleSyntax::Annotation,
            (SourceKind::Object(_) | SourceKind::Selector(_), SourceBinding::Stream(index)) => {
                resources[*index].is_local_config()
            }
            _ => false,
        };
        if is_local {
            let source_use = describe_source_use(task, target, source, field);
            target.local_source_uses.push(source_use);
        }
    }
}

/// Fails unless a previous run wrote `writable` with the same rule and the unavailable sources.
pub(super) fn check_previous_value_retainable(
    task: &Task,
    target: &TargetState,
    writable: &WritableField,
) -> Result<(), Diagnostic> {
    let field = &writable.field;
    let has_previous_value = match (&writable.string, &task.rule().token, &task.template) {
        (Some(string), Some(token), _) => !string.has_unsubstituted_token(token),
        (_, _, Some(_)) => target.previous.get_retained_string(&field.path).is_some(),
        _ => true,
    };
    if !has_previous_value {
        return Err(build_unavailable_source_error(format_args!("`{field}`")));
    }
    check_same_source_use(task, target, field)
}

/// Fails unless a previous run read the unavailable sources of `task` for `field` in the same way.
pub(super) fn check_same_source_use(
    task: &Task,
    target: &TargetState,
    field: &FieldRef,
) -> Result<(), Diagnostic> {
    let record = &target.object_rules.record;
    for (source, binding) in task.rule().sources.iter().zip(&task.sources) {
        if matches!(binding, SourceBinding::LocalUnavailable)
            || matches!(source.kind, SourceKind::File(_))
        {
            let source_use = describe_source_use(task, target, source, field);
            let entry = record.find_source(&source_use.source_key);
            if !entry.is_some_and(|entry| entry.write_checksums.contains(&source_use.checksum)) {
                return Err(build_unavailable_source_error(format_args!("`{field}`")));
            }
        }
    }
    Ok(())
}

/// Reports that `field_name` has no value from a previous run that could stay.
pub(super) fn build_unavailable_source_error(field_name: impl Display) -> Diagnostic {
    Diagnostic::error(format!(
        "{field_name} must be written again, but its local-only source is not in this run"
    ))
    .with_kind(DiagnosticKind::NotFound)
    .with_help("run the function where that source is available, or set the field manually")
}

fn describe_source_use(
    task: &Task,
    target: &TargetState,
    source: &SourceSpec,
    field: &FieldRef,
) -> LocalSourceUse {
    let rule = task.rule();
    let mut description = format_stable_path(&target.editor.node, &field.path);
    for path in [
        source.path.as_ref(),
        source.inner_path.as_ref(),
        rule.target_inner_path(),
    ] {
        description.push('\n');
        description.push_str(path.map_or_default(|path| path.as_str()));
    }
    match &rule.operation {
        Operation::Copy { transform } => description.push_str(transform.as_deref().unwrap_or("")),
        Operation::Update { transform } => description.push_str(transform),
        Operation::Join(literals) => description.push_str(&literals.join("\n")),
        Operation::Render(_) | Operation::Generate(_) => {}
    }
    let mut variable_path = None;
    if let FieldSelector::Variable(name) = &rule.fields
        && let Some(settings) = &task.assigned.list.variables
        && !settings.value_names.contains(name)
    {
        variable_path = source.path.as_ref().map(|path| path.as_str().into());
    }
    LocalSourceUse {
        variable_path,
        source_key: match &source.kind {
            SourceKind::Selector(selector) => SourceEntry::compute_selector_key(selector),
            SourceKind::Object(reference) => SourceEntry::compute_object_key(reference),
            SourceKind::File(name) => SourceEntry::compute_file_key(name),
            _ => Text::default(),
        },
        checksum: record::compute_checksum(
            &description,
            ChecksumLength::from_secrecy(field.is_secret),
        ),
    }
}
