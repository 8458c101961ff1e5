//! Reports the tokens whose rules a higher layer has dropped by replacing their annotation.
//!
//! An annotation is one string to kustomize, so a patch that sets it to add a rule also removes all
//! rules of the lower layers. Removing the whole annotation is deliberate, and is not reported.

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::model::Task;
use crate::engine::target::TargetState;
use crate::engine::target::search::{self, SearchedString};
use crate::krm::{LayerSnapshot, Resource, annotations};
use crate::rules::{self, Rule, RuleSyntax};
use crate::yaml::Node;

/// The annotations that contain rules, with their syntax.
const RULE_ANNOTATIONS: [(&str, RuleSyntax); 2] = [
    (annotations::SUBSTITUTIONS, RuleSyntax::Annotation),
    (annotations::APPLY_TIME_MUTATION, RuleSyntax::KptAnnotation),
];

/// Returns an error for each token of a replaced rule that remains in `target` after its `tasks`.
pub(super) fn check_no_replaced_rule(target: &TargetState, tasks: &[Task]) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    let Some(history) = &target.resource().layer_history else {
        return errors;
    };
    // An invalid rule has no task, but may be meant for the token.
    if target.object_rules.diagnostics.has_errors() {
        return errors;
    }
    let mut reported_tokens = Vec::new();
    for (key, syntax) in RULE_ANNOTATIONS {
        for (index, higher) in history.snapshots.iter().enumerate().rev() {
            let lower = (history.snapshots[..index].last())
                .map_or(&history.declared_node, |snapshot| &snapshot.node);
            let Some(higher_text) = get_annotation_text(&higher.node, key) else {
                break;
            };
            if get_annotation_text(lower, key).is_none_or(|text| text == higher_text) {
                continue;
            }
            for rule in parse_rules(lower, syntax) {
                if let Some(token) = &rule.token
                    && !reported_tokens.contains(token)
                    && let Some(remaining) = find_remaining_token(target, tasks, &rule, token)
                {
                    reported_tokens.push(token.clone());
                    let span = target
                        .resource()
                        .find_span(|root| root.get_by_path(&remaining.field.path));
                    let error = build_replaced_rule_error(token, key, higher);
                    errors.push(error.with_span(span).with_field(&remaining.field));
                }
            }
        }
    }
    errors
}

fn get_annotation_text<'n>(object: &'n Node, key: &str) -> Option<&'n str> {
    annotations::get(object, key).and_then(Node::as_str)
}

/// Returns the valid rules with `syntax` that `object` declares.
fn parse_rules(object: &Node, syntax: RuleSyntax) -> Vec<Rule> {
    let object_rules = rules::parse_object_rules(&Resource::new(object.clone()));
    let mut lists = object_rules.lists.into_iter();
    lists
        .find(|list| list.syntax == syntax)
        .map_or_default(|list| list.rules)
}

/// Finds a string in which `replaced_rule` would have filled `token`, and none of `tasks` does.
fn find_remaining_token(
    target: &TargetState,
    tasks: &[Task],
    replaced_rule: &Rule,
    token: &str,
) -> Option<SearchedString> {
    let mut strings = search::find_strings(target, |text| text.contains(token)).into_iter();
    strings.find(|searched| {
        let addresses_token = |rule: &Rule| {
            rule.token.as_deref() == Some(token)
                && rule.target_path().is_none_or(|path| {
                    path.selects_prefix_of(&target.editor.node, &searched.field.path)
                })
        };
        addresses_token(replaced_rule)
            && has_authored_token(target, searched, token)
            // A rule that was deferred, or whose optional source is absent, leaves its token.
            && !tasks.iter().any(|task| addresses_token(task.rule()))
    })
}

/// Whether `searched` has `token` outside the values that rules have written.
fn has_authored_token(target: &TargetState, searched: &SearchedString, token: &str) -> bool {
    let path = &searched.field.path;
    let mut string = Some(&searched.string);
    for (written_path, write) in target.find_overlapping_writes(path) {
        if written_path.len() < path.len() || (written_path == path && !searched.is_key) {
            string = write.content.as_interpolated();
        }
    }
    string.is_some_and(|string| string.has_unsubstituted_token(token))
}

fn build_replaced_rule_error(token: &str, key: &str, replacing: &LayerSnapshot) -> Diagnostic {
    Diagnostic::error(format!(
        "the token `{token}` has no rule, because the layer `{}` replaces the annotation `{key}` \
         that had it",
        replacing.layer
    ))
    .with_kind(DiagnosticKind::Conflict)
    .with_help(format!(
        "add rules with a Splice instead of patching the annotation, or repeat the rule in the \
         patch; to keep the token, list the field in `{}`",
        annotations::SKIP
    ))
}
