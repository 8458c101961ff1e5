//! One evaluation of the whole stream: groups the targets, and takes each group through the stages.
//!
//! Most targets read only resources that no rule writes. Each of those is a group of its own, and
//! chunks of such groups are evaluated in parallel. All remaining targets form one group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use super::context::{PassContext, TemplateTaints};
use super::execute::execute_plan;
use super::finalize::finalize_group;
use super::model::{
    EngineInput, EngineOutput, GroupResult, IdentityChange, SourceBinding, TemplateOutput,
};
use super::plan::{self, Plan, TargetRules};
use super::renames::Renames;
use super::variables::{self, VariableIndex};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::krm::{Resource, ResourceIndex, ResourceLookup};
use crate::rules::{self, RuleList};
use crate::{limits, parallel};

/// The result of one pass.
pub struct PassOutput {
    pub output: EngineOutput,
    /// What each `ObjectTemplate` generated. These resources are not in `output`.
    pub template_outputs: Vec<TemplateOutput>,
}

/// How often the stream is evaluated again because the rules renamed resources.
const MAX_RENAME_ATTEMPTS: usize = 8;

/// An evaluation that is discarded, because it found other renames than it assumed.
struct OutdatedAttempt {
    resources: Vec<Resource>,
    changes: BTreeMap<ResourceIndex, IdentityChange>,
}

/// Evaluates every rule over `resources`. That takes several attempts if rules rename resources.
pub fn run_pass(
    mut resources: Vec<Resource>,
    input: EngineInput,
    template_taints: &TemplateTaints,
) -> PassOutput {
    let mut renames = Renames::from_records(&mut resources);
    for _ in 0..MAX_RENAME_ATTEMPTS {
        match attempt_pass(resources, input, template_taints, &renames) {
            Ok(output) => return output,
            Err(outdated) => {
                resources = outdated.resources;
                renames.replace_changes(outdated.changes, &mut resources);
            }
        }
    }
    PassOutput {
        output: EngineOutput {
            diagnostics: renames.build_unstable_error(&resources).into(),
            resources,
            found_rules: true,
            ..EngineOutput::default()
        },
        template_outputs: Vec::new(),
    }
}

fn attempt_pass(
    resources: Vec<Resource>,
    input: EngineInput,
    template_taints: &TemplateTaints,
    renames: &Renames,
) -> Result<PassOutput, OutdatedAttempt> {
    let mut output = EngineOutput::default();
    let mutation_lists = rules::parse_mutation_objects(&resources, &mut output.diagnostics);
    let lists: Vec<&RuleList> = mutation_lists.iter().chain(input.rule_lists).collect();
    output.found_rules = lists.iter().any(|list| !list.rules.is_empty());
    let lookup = ResourceLookup::new(&resources)
        .with_deleted_resources(&input.options.build.deleted_resources);
    let assignments =
        plan::assign_rules_to_targets(&lists, &resources, &lookup, &mut output.diagnostics);
    let variables =
        variables::expand_variable_lists(input, &resources, &lookup, &mut output.diagnostics);
    let has_unassigned_rules = output.diagnostics.has_errors();

    let shared_lists: Vec<&RuleList> = lists.iter().copied().chain(&variables.lists).collect();
    let mut context = PassContext::new(
        &resources,
        lookup,
        input,
        &shared_lists,
        assignments,
        template_taints,
        renames,
    );
    context.variables = VariableIndex::new(&variables, lists.len());
    plan::add_variable_targets(&mut context);
    plan::add_referring_targets(&mut context);
    let groups = GroupEvaluator::new(&context).evaluate_all_targets();
    let changes = groups
        .iter()
        .flat_map(|group| &group.targets)
        .filter_map(|target| Some((target.resource_index, target.identity_change.clone()?)))
        .collect();
    if !renames.is_equal_to(&changes) {
        return Err(OutdatedAttempt { resources, changes });
    }
    output
        .diagnostics
        .extend(renames.check_identities(&resources));
    output
        .diagnostics
        .extend(context.variables.find_unused_values());
    if context.exceeds_output_limit() {
        output.diagnostics.push(build_output_limit_error());
    }

    output.resources = resources;
    let template_outputs = apply_group_results(groups, &lists, &mut output);
    variables::check_source_keys_unchanged(&variables, &output.resources, &mut output.diagnostics);
    // A rule without a target may have been meant for any target, or for what any target reads.
    if has_unassigned_rules {
        output.incomplete_resources.extend(&output.targets);
    }
    Ok(PassOutput {
        output,
        template_outputs,
    })
}

fn build_output_limit_error() -> Diagnostic {
    Diagnostic::error(format!(
        "the total size of the written values exceeds the limit of {}",
        limits::format_byte_count(limits::MAX_INPUT_BYTES)
    ))
    .with_kind(DiagnosticKind::LimitExceeded)
}

/// Merges `groups` into `output`, and returns their template outputs.
fn apply_group_results(
    groups: Vec<GroupResult>,
    lists: &[&RuleList],
    output: &mut EngineOutput,
) -> Vec<TemplateOutput> {
    let mut template_outputs = Vec::new();
    let mut targets = Vec::new();
    let mut relabeled_before = Vec::new();
    let mut relabeled_after = Vec::new();
    for group in groups {
        for target in group.targets {
            let resource = &mut output.resources[target.resource_index];
            if target.may_affect_selectors {
                relabeled_before.push(resource.clone());
            }
            resource.apply_update(target.update);
            if target.may_affect_selectors {
                relabeled_after.push(resource.clone());
            }
            if target.has_tasks {
                targets.push(target.resource_index);
            }
            if target.is_tainted {
                output.tainted_resources.insert(target.resource_index);
            }
        }
        let log = group.log;
        output.diagnostics.append(log.diagnostics);
        output.found_rules |= log.found_rules;
        output.trace.extend(log.trace);
        output.incomplete_resources.extend(log.incomplete_resources);
        template_outputs.extend(log.template_outputs);
    }
    output.targets = targets.into_iter().collect();
    let unstable = plan::find_unstable_selectors(lists, &relabeled_before, &relabeled_after);
    output.diagnostics.extend(unstable);
    output
        .trace
        .sort_by_key(|entry| entry.written_field.as_ref().map(|field| field.resource));
    template_outputs
}

/// A group at some stage of its evaluation.
enum GroupState<Content> {
    Ready(Content),
    /// Not evaluated, because the group reads these targets outside it.
    DependsOn(Vec<ResourceIndex>),
}

/// The attempt to evaluate one target as a group of its own.
struct TargetAttempt {
    target: ResourceIndex,
    state: GroupState<GroupResult>,
}

struct GroupEvaluator<'a> {
    context: &'a PassContext<'a>,
    /// For each resource, whether it declares rules or has a record. Computed on first use.
    has_own_rules: Vec<OnceLock<bool>>,
}

impl<'a> GroupEvaluator<'a> {
    fn new(context: &'a PassContext<'a>) -> Self {
        Self {
            context,
            has_own_rules: vec![OnceLock::new(); context.resources.len()],
        }
    }

    /// Returns the results of the independent targets in stream order, followed by the result of
    /// the group of all dependent targets.
    fn evaluate_all_targets(&self) -> Vec<GroupResult> {
        let indexes = ResourceIndex::list_all(self.context.resources);
        // Any rule may read a reference to a generated resource, whose name depends on its content.
        let writes_hashed_resource = indexes
            .iter()
            .any(|index| self.context.resources[*index].id.needs_hash() && self.is_target(*index));
        let mut attempts = Vec::new();
        let mut dependent_targets = BTreeSet::new();
        if writes_hashed_resource {
            dependent_targets.extend(self.filter_targets(&indexes));
        } else {
            let resources = self.context.resources.iter();
            let byte_count = resources
                .map(|resource| resource.node.span().range().len())
                .sum();
            attempts = parallel::map_sized_chunks(&indexes, byte_count, |chunk| {
                self.evaluate_separately(chunk)
            });
        }
        for TargetAttempt { target, state } in attempts.iter().flatten() {
            if let GroupState::DependsOn(sources) = state {
                dependent_targets.insert(*target);
                dependent_targets.extend(sources);
            }
        }

        let mut results = Vec::new();
        for TargetAttempt { target, state } in attempts.into_iter().flatten() {
            // A target that another target reads is evaluated again, inside the group.
            if let GroupState::Ready(result) = state
                && !dependent_targets.contains(&target)
            {
                results.push(result);
            }
        }
        let dependent_group = Vec::from_iter(dependent_targets);
        for state in self.evaluate_groups(&[&dependent_group]) {
            if let GroupState::Ready(result) = state {
                results.push(result);
            }
        }
        results
    }

    fn evaluate_separately(&self, indexes: &[ResourceIndex]) -> Vec<TargetAttempt> {
        let targets = self.filter_targets(indexes);
        let groups: Vec<&[ResourceIndex]> = targets.chunks(1).collect();
        let states = self.evaluate_groups(&groups);
        let attempts = targets.into_iter().zip(states);
        attempts
            .map(|(target, state)| TargetAttempt { target, state })
            .collect()
    }

    /// Evaluates `groups`, each of which is in stream order.
    ///
    /// All groups finish one stage before any starts the next, because the code of one stage fits
    /// the processor's instruction cache and the code of all stages does not.
    fn evaluate_groups(&self, groups: &[&[ResourceIndex]]) -> Vec<GroupState<GroupResult>> {
        let context = self.context;
        let rules: Vec<_> = groups.iter().map(|group| self.parse_rules(group)).collect();
        let mut plans: Vec<_> = rules.iter().map(|group| self.plan_group(group)).collect();
        for plan in &mut plans {
            if let GroupState::Ready(plan) = plan {
                execute_plan(context, plan);
            }
        }
        let mut results = Vec::with_capacity(plans.len());
        for plan in plans {
            results.push(match plan {
                GroupState::Ready(plan) => GroupState::Ready(finalize_group(context, plan)),
                GroupState::DependsOn(sources) => GroupState::DependsOn(sources),
            });
        }
        if context.options().emit_text_patches {
            for result in &mut results {
                if let GroupState::Ready(result) = result {
                    self.convert_to_text_patches(result);
                }
            }
        }
        results
    }

    fn parse_rules(&self, group: &[ResourceIndex]) -> Vec<TargetRules> {
        parallel::map(group.to_vec(), |target| TargetRules {
            target,
            object_rules: rules::parse_object_rules(&self.context.resources[target]),
        })
    }

    fn plan_group<'p>(&'p self, group: &'p [TargetRules]) -> GroupState<Plan<'p>> {
        let plan = plan::plan_group(self.context, group);
        let outside_targets: Vec<ResourceIndex> = plan
            .tasks
            .iter()
            .flat_map(|task| &task.sources)
            .filter_map(SourceBinding::resource_index)
            .filter(|source| !plan.targets.contains_key(source) && self.is_target(*source))
            .collect();
        if outside_targets.is_empty() {
            return GroupState::Ready(plan);
        }
        GroupState::DependsOn(outside_targets)
    }

    fn convert_to_text_patches(&self, group: &mut GroupResult) {
        parallel::map(group.targets.iter_mut().collect(), |target| {
            if !target.may_affect_selectors && target.identity_change.is_none() {
                let resource = &self.context.resources[target.resource_index];
                resource.convert_to_text_patch(&mut target.update);
            }
        });
    }

    fn filter_targets(&self, indexes: &[ResourceIndex]) -> Vec<ResourceIndex> {
        let indexes = indexes.iter().copied();
        indexes.filter(|index| self.is_target(*index)).collect()
    }

    /// Whether the pass may change the resource `index`.
    fn is_target(&self, index: ResourceIndex) -> bool {
        self.context.assignments.contains_key(&index)
            || *self.has_own_rules[index.to_usize()]
                .get_or_init(|| rules::has_rules(&self.context.resources[index]))
    }
}
