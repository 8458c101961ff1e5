//! Turns the rules of a group of targets into tasks.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxBuildHasher;

use super::binding::SourceBinder;
use super::name_references::find_stale_references;
use super::retention::TargetRetention;
use super::variable_fields::plan_variable_fields;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::engine::context::PassContext;
use crate::engine::errors::add_target_context;
use crate::engine::model::{AssignedRule, FieldRef, FieldTemplate, GroupLog, ListId, Task};
use crate::engine::restore::restore_resource;
use crate::engine::target::layer_effects::check_reproducible;
use crate::engine::target::search::{self, FieldMatch};
use crate::engine::target::shifted_indexes::find_shifted_paths;
use crate::engine::target::{TargetState, TargetStates, TokenIndex, overrides};
use crate::krm::ResourceIndex;
use crate::rules::{FieldSelector, ObjectRules, Operation};
use crate::template;

/// A target with the rules that it declares itself.
pub struct TargetRules {
    pub target: ResourceIndex,
    pub object_rules: ObjectRules,
}

/// One group of targets, ready to be executed.
pub struct Plan<'a> {
    /// Sorted by target. The tasks of one list are in the order of that list.
    pub tasks: Vec<Task<'a>>,
    pub targets: TargetStates<'a>,
    pub log: GroupLog,
}

/// Plans the tasks for `group`, which is in stream order.
pub fn plan_group<'a>(context: &'a PassContext<'a>, group: &'a [TargetRules]) -> Plan<'a> {
    let mut tasks = Vec::new();
    let mut targets = TargetStates::with_capacity_and_hasher(group.len(), FxBuildHasher);
    let mut log = GroupLog::default();
    for TargetRules {
        target,
        object_rules,
    } in group
    {
        log.diagnostics.append(object_rules.diagnostics.clone());
        if object_rules.diagnostics.has_errors() {
            log.unresolved_targets.push(*target);
        }
        let first_task_index = tasks.len();
        let mut planner = TargetPlanner {
            context,
            target: *target,
            state: TargetState::new(&context.resources[*target], object_rules, &context.schemas),
            tasks: &mut tasks,
            log: &mut log,
        };
        let rules = collect_rules(context, *target, object_rules);
        planner.log.found_rules |= !rules.is_empty();
        match planner.restore_target(&rules) {
            Ok(()) => {
                planner.index_tokens(&rules);
                for assigned in rules {
                    planner.add_rule(assigned);
                }
                if !context.variables.is_empty() {
                    planner.add_variable_tasks(first_task_index);
                }
                planner.add_name_reference_tasks();
            }
            Err(diagnostics) => {
                for diagnostic in diagnostics {
                    planner.report(diagnostic);
                }
            }
        }
        targets.insert(*target, planner.state);
    }
    Plan {
        tasks,
        targets,
        log,
    }
}

/// Returns the rules for `target`. The lists of higher layers come first, so that a rule can leave
/// out the fields that those have written. Lists that build on a field's content come last, in the
/// order of their layers.
fn collect_rules<'a>(
    context: &'a PassContext<'a>,
    target: ResourceIndex,
    object_rules: &'a ObjectRules,
) -> Vec<AssignedRule<'a>> {
    let mut rules = Vec::new();
    for (list_index, list) in object_rules.lists.iter().enumerate() {
        rules.extend(AssignedRule::enumerate(list, ListId::Own(list_index)));
    }
    rules.extend(context.assignments.get(&target).into_iter().flatten());
    let get_list_id = |assigned: &AssignedRule| assigned.list_id;
    if rules.first().map(get_list_id) == rules.last().map(get_list_id) {
        return rules;
    }
    let resource = &context.resources[target];
    let mut lists: Vec<_> = rules
        .chunk_by(|left, right| left.list_id == right.list_id)
        .collect();
    lists.sort_by_cached_key(|list| {
        let rank = list
            .iter()
            .map(|assigned| assigned.get_rank(resource))
            .max();
        let reads_target = list
            .iter()
            .any(|assigned| assigned.rule.reads_target_field());
        (if reads_target { rank } else { None }, Reverse(rank))
    });
    lists.concat()
}

struct TargetPlanner<'p, 'a> {
    context: &'a PassContext<'a>,
    target: ResourceIndex,
    state: TargetState<'a>,
    tasks: &'p mut Vec<Task<'a>>,
    log: &'p mut GroupLog,
}

impl<'a> TargetPlanner<'_, 'a> {
    /// Searches the target for the tokens of all `rules`.
    fn index_tokens(&mut self, rules: &[AssignedRule<'a>]) {
        // The index would miss a token whose value from a previous run is retained.
        let mut previous_fields = self.state.previous.fields.values();
        if previous_fields.any(|field| field.retained_string.is_some()) {
            return;
        }
        let tokens = rules
            .iter()
            .filter_map(|assigned| assigned.rule.token.as_deref());
        let root = &self.state.editor.node;
        self.state.token_index = TokenIndex::build(tokens.collect(), self.state.id(), root);
    }

    /// Turns the target back into its authored form, before any of `rules` looks at it.
    fn restore_target(&mut self, rules: &[AssignedRule<'a>]) -> Result<(), Diagnostics> {
        let ObjectRules { record, skip, .. } = self.state.object_rules;
        check_reproducible(self.state.resource(), record)?;
        if !record.has_fields() {
            return Ok(());
        }
        let binder = self.create_binder();
        let lacks_source = |assigned: AssignedRule| binder.lacks_local_source(assigned);
        let mut retention = TargetRetention::new(self.context, rules.iter().copied(), lacks_source);
        if !record.sources.is_empty() && !self.context.variables.is_empty() {
            retention.add_variables(self.state.resource(), record, lacks_source);
        }
        self.state.previous = restore_resource(&mut self.state.editor, record, skip, &retention)?;
        if self.state.previous.has_retained_secrets() {
            self.state.previous.allowed_secrets = self.context.options().allowed_secrets.clone();
        }
        for key in &self.state.previous.keys {
            self.state.keys.insert(&key.path, key.string.clone());
        }
        Ok(())
    }

    fn create_binder(&self) -> SourceBinder<'a> {
        SourceBinder {
            context: self.context,
            target: self.target,
            record: &self.state.object_rules.record,
        }
    }

    /// Adds one task for a rule with a `targetPath`, and otherwise one for each matching field.
    fn add_rule(&mut self, assigned: AssignedRule<'a>) {
        match overrides::is_applicable(assigned, &mut self.state) {
            Ok(true) => {}
            Ok(false) => return,
            Err(diagnostic) => return self.report(diagnostic),
        }
        match (&assigned.rule.fields, &assigned.rule.operation) {
            (FieldSelector::Path { .. }, _) | (_, Operation::Generate(_)) => {
                self.add_task(assigned, None, None);
            }
            (FieldSelector::Fixed(path), _) => {
                let field = self.state.editor.create_field_ref(path.clone());
                self.add_task(assigned, Some(field), None);
            }
            (
                FieldSelector::Variable(_)
                | FieldSelector::VariablePerKey
                | FieldSelector::WithoutVariable,
                _,
            ) => {}
            (FieldSelector::AllStrings, _) => {
                let own_lists = &self.state.object_rules.lists;
                let assignments = self.context.assignments.get(&self.target);
                let is_rule_token = |text: &str| {
                    let own_rules = own_lists.iter().flat_map(|list| &list.rules);
                    let assigned_rules = assignments.into_iter().flatten().map(|other| other.rule);
                    let mut rules = own_rules.chain(assigned_rules);
                    rules.any(|rule| rule.token.as_deref() == Some(text))
                };
                match search::find_fields_with_token(&mut self.state, assigned.rule, is_rule_token)
                {
                    Ok(matches) => {
                        for field_match in matches {
                            self.add_field_task(assigned, field_match);
                        }
                    }
                    Err(diagnostic) => {
                        self.report(diagnostic.with_default_span(assigned.find_span("token")));
                    }
                }
            }
        }
    }

    /// Adds a task for each variable that each field refers to. The target's other tasks start at
    /// `first_task_index`.
    fn add_variable_tasks(&mut self, first_task_index: usize) {
        let tokens: BTreeSet<_> = self.tasks[first_task_index..]
            .iter()
            .filter_map(|task| task.rule().token.clone())
            .filter(|token| token.starts_with('$'))
            .collect();
        let tokens = tokens.into_iter().collect();
        self.state.search_tokens.extend([Some("${"), Some("$(")]);
        for result in plan_variable_fields(self.context, &self.state, tokens) {
            let planned = match result {
                Ok(planned) => planned,
                Err(diagnostic) => {
                    self.report(diagnostic);
                    continue;
                }
            };
            for assigned in planned.rules {
                let task = self.add_task(assigned, Some(planned.field.clone()), None);
                task.variable_field = Some(planned.shared.clone());
                task.writes_key = planned.is_key;
            }
        }
    }

    /// Adds a task for each field that names a resource which the rules rename.
    fn add_name_reference_tasks(&mut self) {
        let editor = &self.state.editor;
        for reference in find_stale_references(self.context, self.state.id(), &editor.node) {
            let field = self.state.editor.create_field_ref(reference.path);
            self.add_task(reference.assigned, Some(field), None);
        }
    }

    fn add_field_task(&mut self, assigned: AssignedRule<'a>, field_match: FieldMatch) {
        let FieldMatch {
            field,
            template,
            is_key,
        } = field_match;
        let Some(text) = template else {
            self.add_task(assigned, Some(field), None).writes_key = is_key;
            return;
        };
        match template::find_variable_paths(&text) {
            Ok(variable_paths) => {
                let template = FieldTemplate {
                    text,
                    variable_paths,
                };
                self.add_task(assigned, Some(field), Some(template));
            }
            Err(error) => {
                let span = self.state.find_field_span(&field);
                let diagnostic = error.into_diagnostic();
                self.report(diagnostic.with_span(span).with_field(&field));
            }
        }
    }

    fn add_task(
        &mut self,
        assigned: AssignedRule<'a>,
        field: Option<FieldRef>,
        template: Option<FieldTemplate>,
    ) -> &mut Task<'a> {
        let binder = self.create_binder();
        let specs = assigned.rule.sources.iter();
        let sources: Vec<_> = specs
            .map(|source| binder.bind_source(source, assigned))
            .collect();
        let resources = self.context.resources;
        let shifted_paths =
            find_shifted_paths(assigned, self.state.resource(), &sources, resources)
                .unwrap_or_else(|diagnostic| {
                    self.report(diagnostic);
                    None
                });
        if shifted_paths.is_some() {
            self.state.layer_effects.add_changed_result(assigned);
        }
        self.tasks.push_mut(Task {
            assigned,
            target: self.target,
            field: field.map(Box::new),
            template: template.map(Box::new),
            writes_key: false,
            variable_field: None,
            sources,
            shifted_paths,
        })
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        let diagnostic = add_target_context(diagnostic, self.state.resource());
        if diagnostic.is_error() {
            self.log.unresolved_targets.push(self.target);
        }
        self.log.diagnostics.push(diagnostic);
    }
}
