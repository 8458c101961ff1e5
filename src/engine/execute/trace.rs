//! Describes each write for `explain` and `check`.

use crate::engine::coerce;
use crate::engine::context::PassContext;
use crate::engine::editor::get_document_name;
use crate::engine::model::{
    EmbeddedField, FieldRef, ListId, ResourceField, SourceValue, Task, TraceEntry, TraceSource,
    WriteState,
};
use crate::formats::Format;
use crate::rules::SourceKind;
use crate::yaml::Text;

/// What a task did with a field.
#[derive(Clone, Copy)]
pub(super) enum FieldOutcome<'v> {
    Written(&'v SourceValue),
    Deferred,
    Kept,
    /// A higher layer, whose directory this is, has set the field.
    Overridden(&'v Text),
}

/// Adds an entry for `field` to `trace`, if the run collects a trace.
pub(super) fn record_trace_entry<'a>(
    context: &PassContext<'a>,
    task: &Task<'a>,
    field: &FieldRef,
    outcome: FieldOutcome,
    trace: &mut Vec<TraceEntry>,
) {
    if !context.options().trace {
        return;
    }
    let target = &context.resources[task.target];
    let mut entry = TraceEntry {
        target: target.to_locator(),
        field: field.to_string(),
        token: task.describe_token(),
        sources: Vec::new(),
        value: None,
        state: WriteState::Written,
        layer: task
            .assigned
            .get_layer_name(target)
            .map(|name| name.to_string()),
        overriding_layer: None,
        changed: false,
        written_field: Some(ResourceField {
            resource: task.target,
            path: field.path.clone(),
        }),
        has_rule_value: match outcome {
            FieldOutcome::Written(_) => true,
            // Without its optional source, a field keeps its placeholder.
            FieldOutcome::Kept => !task.rule().has_optional_source(),
            _ => false,
        },
        embedded_field: describe_embedded_field(task, field),
    };
    if task.writes_key {
        entry.field.push_str(" (key)");
    }
    match outcome {
        FieldOutcome::Written(source) if target.id.is_secret() || !source.taints.is_empty() => {
            entry.state = WriteState::Masked;
        }
        FieldOutcome::Written(source) => {
            entry.value = Some(coerce::decode_utf8_bytes(source.value.clone()));
        }
        FieldOutcome::Deferred => entry.state = WriteState::Deferred,
        FieldOutcome::Kept => entry.state = WriteState::Kept,
        FieldOutcome::Overridden(layer) => {
            entry.state = WriteState::Overridden;
            entry.overriding_layer = Some(layer.clone());
        }
    }
    add_sources(context, task, &mut entry);
    trace.push(entry);
}

fn describe_embedded_field(task: &Task, field: &FieldRef) -> Option<EmbeddedField> {
    let path = field.embedded_path.clone()?;
    let default_format = Format::get_default_for(get_document_name(&field.path));
    let format = task.rule().target_format.or(default_format)?;
    Some(EmbeddedField { format, path })
}

fn add_sources<'a>(context: &PassContext<'a>, task: &Task<'a>, entry: &mut TraceEntry) {
    for (source_index, source) in task.rule().sources.iter().enumerate() {
        if task.find_source_subpaths(source_index).is_empty() {
            continue;
        }
        let name = match (&source.kind, task.sources[source_index].resource_index()) {
            (_, Some(index)) => context.resources[index].id.to_string(),
            (SourceKind::Object(reference), None) => reference.to_string(),
            (SourceKind::Selector(_) | SourceKind::Target, None) => continue,
            (SourceKind::Environment { name, .. }, None) => format!("environment {name}"),
            (_, None) if task.assigned.list_id == ListId::NameReferences => "renamed object".into(),
            (SourceKind::Literal(_), None) => "literal".into(),
            (SourceKind::File(name), None) => {
                match task.find_local_file(&context.input, &context.resources[task.target], name) {
                    Some(file) => {
                        entry.layer = Some(file.layer_directory.clone());
                        format!("file {}", file.path)
                    }
                    None => format!("file {name}"),
                }
            }
        };
        let paths = source.path.iter().chain(&source.inner_path);
        let path = paths
            .map(|path| path.as_str())
            .collect::<Vec<_>>()
            .join(" > ");
        entry.sources.push(TraceSource { name, path });
    }
}
