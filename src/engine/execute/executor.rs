//! [`TaskExecutor`] runs one task at a time: it selects the fields, computes the value and writes
//! it.

use std::borrow::Cow;
use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::compute::compute_value;
use super::deferral::split_comment;
use super::errors::{build_cycle_error, get_unresolved_help};
use super::interpolate::{self, FieldVariables};
use super::trace::{FieldOutcome, record_trace_entry};
use super::update::combine_with_target_field;
use super::{keys, local_sources};
use crate::config::OnUnresolved;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::coerce;
use crate::engine::context::PassContext;
use crate::engine::errors::add_target_context;
use crate::engine::model::{
    FieldRef, GroupLog, InterpolatedString, KptEntryResult, KptEntryValue, ListId, ReadError,
    SourceValue, Task, TaskId, TaskStatus, VariableField, taint,
};
use crate::engine::plan::Plan;
use crate::engine::schedule::{TaskRunner, TaskStep, schedule_tasks};
use crate::engine::source::{SourceReader, record_potential_reads};
use crate::engine::target::validate::{WritableField, select_writable_fields};
use crate::engine::target::write::{self, TokenValue};
use crate::engine::target::{
    TargetState, TargetStates, convert_between_base64_fields, escaping, locate, overrides,
};
use crate::engine::templates::expand_object_template;
use crate::engine::value_cache::ComputedValue;
use crate::krm::{ResourceIndex, fields};
use crate::rules::RuleSyntax;

/// Runs the tasks of `plan` in dependency order. The results are in its targets and its log.
pub fn execute_plan<'a>(context: &'a PassContext<'a>, plan: &mut Plan<'a>) {
    let mut executor = TaskExecutor {
        context,
        tasks: &plan.tasks,
        targets: &mut plan.targets,
        log: &mut plan.log,
        is_tainted: Cell::new(false),
        pending_variables: FxHashMap::default(),
    };
    let statuses = schedule_tasks(&plan.tasks, context.resources, &mut executor);
    for (task, status) in plan.tasks.iter().zip(statuses) {
        if status != TaskStatus::Done {
            plan.log.incomplete_resources.push(task.target);
            record_potential_reads(context, task);
        }
    }
}

struct TaskExecutor<'e, 'a> {
    context: &'a PassContext<'a>,
    tasks: &'e [Task<'a>],
    targets: &'e mut TargetStates<'a>,
    log: &'e mut GroupLog,
    /// Whether the current task has read Secret data.
    is_tainted: Cell<bool>,
    /// The fields of which some variables have been read, and others not yet.
    pending_variables: FxHashMap<*const VariableField, FieldVariables>,
}

/// What the scheduler knows about the dependencies of a task.
#[derive(Clone, Copy)]
struct Dependencies<'d> {
    status: TaskStatus,
    hash_ready_resources: &'d [ResourceIndex],
}

impl TaskRunner for TaskExecutor<'_, '_> {
    fn run_task(
        &mut self,
        task_id: TaskId,
        source_status: TaskStatus,
        hash_ready_resources: &[ResourceIndex],
    ) -> TaskStep {
        if self.context.exceeds_output_limit() {
            return TaskStep::Finished(TaskStatus::Failed);
        }
        let task = &self.tasks[task_id.0];
        self.is_tainted.set(false);
        let dependencies = Dependencies {
            status: source_status,
            hash_ready_resources,
        };
        if let Some(target) = self.targets.get_mut(&task.target)
            && write::may_read_pending_string(task, target)
            && let Err(diagnostic) = write::store_pending_strings(target)
        {
            self.report(task, diagnostic);
            return TaskStep::Finished(TaskStatus::Failed);
        }
        let result = if task.generates_resources() {
            self.generate_resources(task, dependencies)
        } else if let (Some(shared), Some(field)) = (&task.variable_field, &task.field) {
            self.substitute_variable(task, field, shared, dependencies)
        } else if task.writes_key
            && let Some(field) = &task.field
        {
            self.substitute_key(task, field, dependencies)
        } else {
            self.substitute_fields(task, dependencies)
        };
        let diagnostic = match result {
            Ok(status) => return TaskStep::Finished(status),
            Err(ReadError::SourceUnavailable) => return TaskStep::Finished(TaskStatus::Done),
            Err(ReadError::NameHashPending(index)) => return TaskStep::NeedsNameHash(index),
            Err(ReadError::Invalid(diagnostic)) => diagnostic,
            Err(ReadError::NotReady(diagnostic)) if !task.syntax().can_defer() => {
                diagnostic.with_help("wait until the source is ready")
            }
            Err(ReadError::FieldNotFound(diagnostic) | ReadError::NotReady(diagnostic)) => {
                diagnostic.with_help(get_unresolved_help(self.context, task))
            }
        };
        self.report(task, diagnostic);
        TaskStep::Finished(TaskStatus::Failed)
    }

    fn report_cycle(&mut self, cycle: &[TaskId]) {
        let tasks: Vec<&Task> = cycle.iter().map(|task_id| &self.tasks[task_id.0]).collect();
        if let Some(diagnostic) = build_cycle_error(&tasks, self.context.resources) {
            self.log.diagnostics.push(diagnostic);
        }
    }
}

impl<'a> TaskExecutor<'_, 'a> {
    fn generate_resources(
        &mut self,
        task: &Task<'a>,
        dependencies: Dependencies,
    ) -> Result<TaskStatus, ReadError> {
        let mut warnings = Vec::new();
        let mut reader = self.create_reader(task, dependencies)?;
        let output = expand_object_template(&mut reader, task, &mut warnings)?;
        for warning in warnings {
            self.report(task, warning);
        }
        self.log.template_outputs.push(output);
        Ok(TaskStatus::Done)
    }

    fn substitute_fields(
        &mut self,
        task: &Task<'a>,
        dependencies: Dependencies,
    ) -> Result<TaskStatus, ReadError> {
        let rule = task.rule();
        if is_reference_written(task, &self.targets[&task.target]) {
            return Ok(TaskStatus::Done);
        }
        // A source is not needed if there is nothing to write, and `create` adds fields only once
        // there is a value.
        let mut fields = Vec::new();
        if rule.create {
            let target = &self.targets[&task.target];
            if task
                .target_path()
                .is_some_and(|path| locate::is_path_skipped(target, path))
            {
                return Ok(TaskStatus::Done);
            }
        } else {
            fields = self.select_fields(task).inspect_err(|_| {
                self.report_source_error(task, dependencies);
            })?;
            if fields.is_empty() {
                return Ok(TaskStatus::Done);
            }
        }

        let computed = match self.compute_value(task, dependencies) {
            Err(ReadError::FieldNotFound(reason) | ReadError::NotReady(reason))
                if self.may_defer(task) =>
            {
                self.defer_fields(task, &fields, dependencies, reason)?;
                return Ok(TaskStatus::Deferred);
            }
            Err(ReadError::FieldNotFound(_)) if rule.has_optional_source() => {
                for writable in &fields {
                    self.record_outcome(task, &writable.field, FieldOutcome::Kept);
                    let previous = &mut self.targets[&task.target].previous;
                    previous.accept_restored(&writable.field.to_full_path(), rule.token.as_ref());
                }
                return Ok(TaskStatus::Done);
            }
            Err(ReadError::SourceUnavailable) => {
                self.retain_previous_values(task, &fields)?;
                return Ok(TaskStatus::Done);
            }
            result => result?,
        };
        if rule.create {
            fields = self.select_fields(task)?;
        }
        self.write_fields(task, fields, &computed)?;
        Ok(TaskStatus::Done)
    }

    /// Replaces the token of `task` in the last key of the path of `field`.
    fn substitute_key(
        &mut self,
        task: &Task<'a>,
        field: &FieldRef,
        dependencies: Dependencies,
    ) -> Result<TaskStatus, ReadError> {
        let target = &self.targets[&task.target];
        if keys::is_map_replaced(task, target, field)? {
            return Ok(TaskStatus::Done);
        }
        locate::check_writable(task, target, &field.path)?;
        let mut source = match self.compute_value(task, dependencies) {
            Err(ReadError::FieldNotFound(_)) if task.rule().has_optional_source() => {
                return Ok(TaskStatus::Done);
            }
            result => result?.source,
        };
        let target = &mut self.targets[&task.target];
        if task.rule().reads_target_field() {
            let writable = WritableField {
                field: field.clone(),
                string: Some(target.keys.load(&field.path)),
            };
            source = combine_with_target_field(task, target, &writable, &source)?;
        }
        self.check_flow(task, field, &source)?;
        self.record_outcome(task, field, FieldOutcome::Written(&source));
        keys::write_key_token(task, &mut self.targets[&task.target], field, &source)?;
        Ok(TaskStatus::Done)
    }

    /// Reads one variable of `field`, and writes the field if that was the last one.
    fn substitute_variable(
        &mut self,
        task: &Task<'a>,
        field: &FieldRef,
        shared: &VariableField,
        dependencies: Dependencies,
    ) -> Result<TaskStatus, ReadError> {
        let target = &self.targets[&task.target];
        if interpolate::is_field_replaced(task, target, field)? {
            return Ok(TaskStatus::Done);
        }
        locate::check_writable(task, target, &field.path)?;
        let key = std::ptr::from_ref(shared);
        match self.compute_value(task, dependencies) {
            Ok(_) if task.sources.is_empty() => {}
            Ok(ComputedValue { source, .. }) => {
                self.check_flow(task, field, &source)?;
                self.record_outcome(task, field, FieldOutcome::Written(&source));
                let target = &mut self.targets[&task.target];
                local_sources::record_local_source_use(task, target, field, self.context.resources);
                self.pending_variables
                    .entry(key)
                    .or_default()
                    .insert_value(task, source);
            }
            Err(ReadError::FieldNotFound(_)) if task.rule().has_optional_source() => {}
            Err(ReadError::SourceUnavailable) => {
                local_sources::check_same_source_use(task, &self.targets[&task.target], field)?;
                self.record_outcome(task, field, FieldOutcome::Kept);
                self.pending_variables
                    .entry(key)
                    .or_default()
                    .insert_unavailable(task);
            }
            Err(error) => return Err(error),
        }
        let mut variables = self.pending_variables.remove(&key).unwrap_or_default();
        variables.finished_task_count += 1;
        if variables.finished_task_count < shared.task_count {
            self.pending_variables.insert(key, variables);
            return Ok(TaskStatus::Done);
        }
        if self.context.variables.is_incomplete {
            return Ok(TaskStatus::Failed);
        }
        let target = &mut self.targets[&task.target];
        let index = &self.context.variables;
        let scope = index.create_scope(target.resource(), &shared.tokens);
        let byte_count = interpolate::write_variables(task, target, field, &scope, &variables)?;
        self.context.add_written_bytes(byte_count);
        Ok(TaskStatus::Done)
    }

    fn select_fields(&mut self, task: &Task<'a>) -> Result<Vec<WritableField>, Diagnostic> {
        let result = select_writable_fields(task, &mut self.targets[&task.target]);
        if result.is_err() {
            self.log.unresolved_targets.push(task.target);
        }
        for overridden in std::mem::take(&mut self.targets[&task.target].overridden_fields) {
            self.record_outcome(
                task,
                &overridden.field,
                FieldOutcome::Overridden(&overridden.layer),
            );
        }
        result
    }

    /// Fails if a source field of `task` is itself deferred, and so has no value yet.
    fn create_reader<'r>(
        &'r mut self,
        task: &Task,
        dependencies: Dependencies<'r>,
    ) -> Result<SourceReader<'r, 'a>, ReadError> {
        if dependencies.status != TaskStatus::Done {
            return Err(ReadError::NotReady(
                Diagnostic::error("the source field is itself deferred to `kpt live apply`")
                    .with_kind(DiagnosticKind::NotFound)
                    .with_span(task.find_span("sourcePath")),
            ));
        }
        Ok(SourceReader {
            context: self.context,
            targets: self.targets,
            hash_ready_resources: dependencies.hash_ready_resources,
            is_tainted: &self.is_tainted,
        })
    }

    fn compute_value(
        &mut self,
        task: &Task<'a>,
        dependencies: Dependencies,
    ) -> Result<ComputedValue, ReadError> {
        let computed = compute_value(&mut self.create_reader(task, dependencies)?, task)?;
        // A cached value is returned without a read.
        self.is_tainted.set(!computed.source.taints.is_empty());
        Ok(computed)
    }

    /// Reports an independent error in the source of a task that has failed at its target.
    fn report_source_error(&mut self, task: &Task<'a>, dependencies: Dependencies) {
        match self.compute_value(task, dependencies) {
            Err(ReadError::Invalid(diagnostic)) => self.report(task, diagnostic),
            Err(ReadError::FieldNotFound(diagnostic))
                if !self.may_defer(task) && !task.rule().has_optional_source() =>
            {
                self.report(
                    task,
                    diagnostic.with_help(get_unresolved_help(self.context, task)),
                );
            }
            _ => {}
        }
    }

    fn write_fields(
        &mut self,
        task: &Task<'a>,
        fields: Vec<WritableField>,
        computed: &ComputedValue,
    ) -> Result<(), Diagnostic> {
        for writable in fields {
            let target = &mut self.targets[&task.target];
            if task.rule().reads_target_field() {
                if target.has_tainted_write(&writable.field) {
                    self.is_tainted.set(true);
                }
                let combined =
                    combine_with_target_field(task, target, &writable, &computed.source)?;
                self.write_field(task, writable, &combined, None)?;
            } else if let Some(converted) =
                convert_whole_copy(task, target, &writable, &computed.source)
            {
                self.write_field(task, writable, &converted, None)?;
            } else {
                let template_output = computed.template_output.as_ref();
                self.write_field(task, writable, &computed.source, template_output)?;
            }
        }
        Ok(())
    }

    fn write_field(
        &mut self,
        task: &Task<'a>,
        writable: WritableField,
        source: &SourceValue,
        template_output: Option<&InterpolatedString>,
    ) -> Result<(), Diagnostic> {
        let WritableField { field, string } = writable;
        if is_copy_onto_itself(task, &field, source) {
            return Ok(());
        }
        self.check_flow(task, &field, source)?;
        self.record_outcome(task, &field, FieldOutcome::Written(source));
        let target = &mut self.targets[&task.target];
        local_sources::record_local_source_use(task, target, &field, self.context.resources);
        escaping::register_token(task, target, &field, &source.value)?;
        let byte_count = if let (Some(string), Some(token)) = (string, &task.rule().token) {
            let value = TokenValue {
                token,
                text: &coerce::convert_to_text(&source.value, task.syntax())?,
                node: &source.value,
                taints: &source.taints,
            };
            write::write_token(task, target, field, string, value)?
        } else if let Some(output) = template_output {
            write::write_template(task, target, field, output.clone(), &source.taints)?
        } else {
            let source = overrides::apply_higher_image_edits(task, target, &field, source)?;
            if matches!(source, Cow::Owned(_)) {
                target.layer_effects.add_changed_result(task.assigned);
            }
            write::write_value(task, target, field, &source)?
        };
        self.context.add_written_bytes(byte_count);
        Ok(())
    }

    /// Fails if `source` derives from `field` itself, or may not be written there.
    fn check_flow(
        &self,
        task: &Task,
        field: &FieldRef,
        source: &SourceValue,
    ) -> Result<(), Diagnostic> {
        let target = &self.targets[&task.target];
        let id = target.id();
        if task.writes_key {
            return keys::check_no_secret_data(source);
        }
        if fields::is_name_or_namespace(&field.path) {
            keys::check_no_secret_data(source)?;
        }
        for read_field in &source.read_fields {
            if read_field.resource == task.target && read_field.path.overlaps(&field.to_full_path())
            {
                return Err(Diagnostic::error(format!(
                    "{id} `{field}` depends on itself: the rule forms a cycle"
                ))
                .with_kind(DiagnosticKind::Cycle)
                .with_span(task.find_span("sourcePath"))
                .with_help("read a field that does not overlap the one written"));
            }
        }
        fields::check_not_shadowed(id, &target.editor.node, &field.path, &source.value)?;
        let policy = self.context.options().secret_policy();
        taint::check_flow(&source.taints, id, &field.path, policy)
    }

    fn may_defer(&self, task: &Task) -> bool {
        self.context.options().on_unresolved == OnUnresolved::Defer && task.syntax().can_defer()
    }

    /// Leaves `fields` to `kpt live apply`, and reports `reason` as a warning.
    fn defer_fields(
        &mut self,
        task: &Task<'a>,
        fields: &[WritableField],
        dependencies: Dependencies,
        reason: Diagnostic,
    ) -> Result<(), ReadError> {
        if task.syntax() == RuleSyntax::KptComment {
            self.defer_comment(task, fields, dependencies)?;
        }
        let warning = reason
            .with_context("deferred to `kpt live apply`")
            .into_warning();
        self.report(task, warning);
        for WritableField { field, .. } in fields {
            self.record_outcome(task, field, FieldOutcome::Deferred);
        }
        Ok(())
    }

    /// Writes what is known of the comment of `task`, and leaves the rest to kpt's annotation.
    fn defer_comment(
        &mut self,
        task: &Task<'a>,
        fields: &[WritableField],
        dependencies: Dependencies,
    ) -> Result<(), ReadError> {
        let comment = split_comment(self.create_reader(task, dependencies).ok(), task)?;
        for WritableField { field, .. } in fields {
            if let Some(placeholder) = &comment.placeholder {
                self.check_flow(task, field, placeholder)?;
                let target = &mut self.targets[&task.target];
                let byte_count = write::write_value(task, target, field.clone(), placeholder)?;
                self.context.add_written_bytes(byte_count);
            }
            for reference in &comment.references {
                self.targets[&task.target].kpt_entries.push(KptEntryResult {
                    assigned: task.assigned,
                    source_index: reference.source_index,
                    source: task.sources[reference.source_index].resource_index(),
                    target_path: field.path.clone(),
                    token: reference.token.clone(),
                    written: None,
                });
            }
        }
        Ok(())
    }

    fn retain_previous_values(
        &mut self,
        task: &Task<'a>,
        fields: &[WritableField],
    ) -> Result<(), Diagnostic> {
        for writable in fields {
            let target = &self.targets[&task.target];
            local_sources::check_previous_value_retainable(task, target, writable)?;
            self.record_outcome(task, &writable.field, FieldOutcome::Kept);
        }
        Ok(())
    }

    /// Adds `outcome` to the trace, and to the results that kpt's annotation is rewritten from.
    fn record_outcome(&mut self, task: &Task<'a>, field: &FieldRef, outcome: FieldOutcome) {
        record_trace_entry(self.context, task, field, outcome, &mut self.log.trace);
        if task.syntax() != RuleSyntax::KptAnnotation {
            return;
        }
        let written = match outcome {
            FieldOutcome::Kept | FieldOutcome::Overridden(_) => return,
            FieldOutcome::Deferred => None,
            FieldOutcome::Written(source) => Some(KptEntryValue {
                value: source.value.clone(),
                source_path: source.read_fields.first().map(|field| field.path.clone()),
            }),
        };
        self.targets[&task.target].kpt_entries.push(KptEntryResult {
            assigned: task.assigned,
            source_index: 0,
            source: task.sources[0].resource_index(),
            target_path: field.path.clone(),
            token: task.rule().token.clone(),
            written,
        });
    }

    /// Adds `diagnostic` to the log, with the rule, the field and the target of `task`.
    fn report(&mut self, task: &Task, mut diagnostic: Diagnostic) {
        if self.is_tainted.get() {
            diagnostic = diagnostic.redact();
        }
        let target = &self.context.resources[task.target];
        let span = match (&task.field, &task.template) {
            (Some(field), Some(_)) => target.find_span(|root| root.get_by_path(&field.path)),
            _ => task.find_span(""),
        };
        if let Some(declaring) = &task.assigned.list.declaring_resource {
            diagnostic = diagnostic.with_note(format!("the rule is in {}", declaring.locator));
        }
        let diagnostic = diagnostic
            .with_default_span(span)
            .with_field(task.describe_fields());
        self.log
            .diagnostics
            .push(add_target_context(diagnostic, target));
    }
}

/// Applies [`convert_between_base64_fields`] to `source`, if it replaces the whole of `writable`.
fn convert_whole_copy(
    task: &Task,
    target: &TargetState,
    writable: &WritableField,
    source: &SourceValue,
) -> Option<SourceValue> {
    if let (Some(string), Some(token)) = (&writable.string, &task.rule().token)
        && !string.is_single_token(token)
    {
        return None;
    }
    let value = convert_between_base64_fields(target, &writable.field, source)?;
    Some(SourceValue {
        value,
        ..source.clone()
    })
}

/// Whether `task` would write `field` with the unchanged value of that same field.
fn is_copy_onto_itself(task: &Task, field: &FieldRef, source: &SourceValue) -> bool {
    task.rule().is_plain_copy()
        && task.rule().token.is_none()
        && task.syntax().is_native()
        && source.read_fields.iter().any(|read_field| {
            read_field.resource == task.target && read_field.path == field.to_full_path()
        })
}

/// Whether `task` updates a name reference that one of the user's rules has written itself.
fn is_reference_written(task: &Task, target: &TargetState) -> bool {
    task.assigned.list_id == ListId::NameReferences
        && task
            .field
            .as_ref()
            .is_some_and(|field| target.find_overlapping_writes(&field.path).next().is_some())
}
