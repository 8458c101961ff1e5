//! Finds the targets of the rules that are not declared on their own target.

use std::collections::BTreeSet;

use crate::config::FUNCTION_CONFIG_PHRASE;
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::engine::errors::build_ambiguous_reference_error;
use crate::engine::model::{AssignedRule, ListId, RuleAssignments};
use crate::krm::{
    self, Binding, LookupResult, ObjectRef, Resource, ResourceId, ResourceIndex, ResourceLookup,
    Selector,
};
use crate::rules::{self, DeclaringResource, FieldSelector, RuleList, SourceKind, TargetSelector};

/// Resolves the `targetRef` or `targetSelector` of each rule in `lists`.
pub fn assign_rules_to_targets<'a>(
    lists: &[&'a RuleList],
    resources: &[Resource],
    lookup: &ResourceLookup,
    diagnostics: &mut Diagnostics,
) -> RuleAssignments<'a> {
    let finder = TargetFinder { resources, lookup };
    let mut assignments = RuleAssignments::default();
    for (list_index, list) in lists.iter().enumerate() {
        let Some(declaring) = &list.declaring_resource else {
            continue;
        };
        for assigned in AssignedRule::enumerate(list, ListId::Shared(list_index)) {
            let targets = match &assigned.rule.targets {
                TargetSelector::DeclaringObject => continue,
                TargetSelector::Reference(reference) => finder
                    .find_referenced_target(assigned, reference, declaring)
                    .map(Vec::from_iter),
                TargetSelector::Selector(selector) => {
                    finder.find_selected_targets(assigned, selector, declaring)
                }
            };
            match targets {
                Ok(targets) => {
                    for target in targets {
                        assignments.entry(target).or_default().push(assigned);
                    }
                }
                Err(mut diagnostic) => {
                    if rules::contains_literal(&assigned.rule.entry) {
                        diagnostic = diagnostic.without_snippet();
                    }
                    diagnostics.push(diagnostic.with_resource(declaring.locator.clone()));
                }
            }
        }
    }
    assignments
}

/// Reports each selector in `lists` that matches a resource in only one of `before` and `after`,
/// which are the same resources before and after the writes. A second run would then differ.
pub fn find_unstable_selectors(
    lists: &[&RuleList],
    before: &[Resource],
    after: &[Resource],
) -> Vec<Diagnostic> {
    let lookup_before = ResourceLookup::new(before);
    let lookup_after = ResourceLookup::new(after);
    let mut diagnostics = Vec::new();
    for (list_index, list) in lists.iter().enumerate() {
        let Some(declaring) = &list.declaring_resource else {
            continue;
        };
        let rules = AssignedRule::enumerate(list, ListId::Shared(list_index));
        for RuleSelector {
            assigned,
            key,
            selector,
        } in rules.flat_map(list_selectors)
        {
            let matches_before = BTreeSet::from_iter(lookup_before.select(selector));
            let matches_after = BTreeSet::from_iter(lookup_after.select(selector));
            let unstable = matches_before
                .symmetric_difference(&matches_after)
                .map(|index| &before[*index])
                .find(|resource| declaring.can_select(resource) != Some(false));
            let Some(Resource { id, .. }) = unstable else {
                continue;
            };
            diagnostics.push(
                Diagnostic::error(format!(
                    "a rule changes whether {key} {selector} matches {id}"
                ))
                .with_kind(DiagnosticKind::Conflict)
                .with_span(assigned.find_span(key).without_snippet())
                .with_help(
                    "select by a label or annotation that no rule writes, or set that one with \
                     kustomize or kpt",
                )
                .with_resource(declaring.locator.clone()),
            );
        }
    }
    diagnostics
}

/// A selector that is the value of `key` in a rule.
struct RuleSelector<'a> {
    assigned: AssignedRule<'a>,
    key: &'static str,
    selector: &'a Selector,
}

fn list_selectors(assigned: AssignedRule) -> Vec<RuleSelector> {
    let mut selectors = Vec::new();
    let mut add_selector = |key, selector| {
        selectors.push(RuleSelector {
            assigned,
            key,
            selector,
        })
    };
    if let TargetSelector::Selector(selector) = &assigned.rule.targets {
        add_selector("targetSelector", &**selector);
    }
    for selector in assigned.rule.exclude.iter() {
        add_selector("exclude", selector);
    }
    // Each list of variables has exactly one rule without a variable.
    if let Some(settings) = &assigned.list.variables
        && matches!(assigned.rule.fields, FieldSelector::WithoutVariable)
    {
        add_selector("targetSelector", &settings.selector);
        for selector in settings.exclude.iter() {
            add_selector("exclude", selector);
        }
    }
    for source in &assigned.rule.sources {
        if let SourceKind::Selector(selector) = &source.kind {
            add_selector("sourceSelector", selector);
        }
    }
    selectors
}

struct TargetFinder<'a> {
    resources: &'a [Resource],
    lookup: &'a ResourceLookup<'a>,
}

impl TargetFinder<'_> {
    /// Resolves a `targetRef` of `declaring`. Returns `None` if a higher layer deleted the target.
    fn find_referenced_target(
        &self,
        assigned: AssignedRule,
        reference: &ObjectRef,
        declaring: &DeclaringResource,
    ) -> Result<Option<ResourceIndex>, Diagnostic> {
        let referrer = declaring.to_referrer(assigned.rule);
        let has_same_rule = |other: &Resource| {
            let spec = other.node.get("spec");
            let entries = spec.map_or_default(|spec| spec.get_items("substitutions"));
            entries.contains(&assigned.rule.entry)
        };
        let add_span = |error: Diagnostic| error.with_span(assigned.find_span("targetRef"));
        let binding =
            krm::bind_reference(self.lookup, reference, referrer, |_| true, has_same_rule);
        let Binding::Stream(lookup_result) = binding.map_err(add_span)? else {
            return Ok(None);
        };
        let result = match lookup_result {
            LookupResult::Found(index) => Ok(Some(index)),
            LookupResult::Missing => Err(Diagnostic::error(format!(
                "the target {reference} was not found"
            ))
            .with_kind(DiagnosticKind::NotFound)
            .with_optional_help(self.lookup.suggest_reference_fix(reference))),
            LookupResult::Ambiguous(candidates) => Err(build_ambiguous_reference_error(
                "target",
                reference,
                &candidates,
                self.resources,
            )),
        };
        result.map_err(add_span)
    }

    /// Resolves a `targetSelector` in the layer of `declaring` and those below it.
    fn find_selected_targets(
        &self,
        assigned: AssignedRule,
        selector: &Selector,
        declaring: &DeclaringResource,
    ) -> Result<Vec<ResourceIndex>, Diagnostic> {
        let mut targets = Vec::new();
        let mut has_match_outside_scope = false;
        let mut may_have_matched = false;
        for index in self.lookup.select(selector) {
            let resource = &self.resources[index];
            if rules::is_excluded(resource, selector, &assigned.rule.exclude) {
                continue;
            }
            match declaring.can_select(resource) {
                Some(true) => targets.push(index),
                Some(false) => has_match_outside_scope = true,
                // If the earlier run saw the resource, the values that it wrote stay.
                None if declaring.layers.has_run => may_have_matched = true,
                None => return Err(build_unknown_layer_error(assigned, &resource.id)),
            }
        }
        let is_deleted_target = |resource: &Resource| {
            selector.matches(&resource.id, &resource.node)
                && declaring.can_select(resource) == Some(true)
        };
        if !targets.is_empty()
            || may_have_matched
            || assigned.rule.optional
            || self
                .lookup
                .deleted_resources()
                .iter()
                .any(is_deleted_target)
        {
            return Ok(targets);
        }
        let spec = &selector.spec;
        let mut diagnostic =
            Diagnostic::error(format!("targetSelector {selector} matches no object"))
                .with_kind(DiagnosticKind::NotFound)
                .with_span(assigned.find_span("targetSelector"))
                .with_optional_help(self.lookup.suggest_similar_name(&spec.kind, &spec.name));
        if has_match_outside_scope {
            diagnostic = diagnostic.with_help(
                "a selector matches only in the layer that declares its Splice and the layers \
                 below; use `targetRef`, or declare the Splice in a higher layer",
            );
        }
        Err(diagnostic.with_help("if that is expected, set `optional: true`"))
    }
}

fn build_unknown_layer_error(assigned: AssignedRule, id: &ResourceId) -> Diagnostic {
    Diagnostic::error(format!(
        "cannot determine whether {id} comes from the layer of this selector"
    ))
    .with_span(assigned.find_span("targetSelector"))
    .with_note(
        "charts, remote bases, functions or replacements create or rename objects \
         both inside and outside that layer",
    )
    .with_help(format!(
        "use `targetRef`, or move the rule to {FUNCTION_CONFIG_PHRASE}"
    ))
}
