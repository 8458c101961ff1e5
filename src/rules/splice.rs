//! Parses the two native syntaxes: the annotation `krm-splice.dev/substitutions`, and the `spec` of
//! a `Splice`.

use std::sync::Arc;

use super::entries::get_list_entries;
use super::entry_parser::EntryParser;
use super::model::{DeclaringResource, Rule, RuleList, RuleSyntax};
use super::source_fields::parse_source_fields;
use super::target_fields::parse_target_fields;
use super::variables::parse_variables;
use crate::config::{FUNCTION_CONFIG_PHRASE, SourceFields, TARGETS_KEY, TargetFields};
use crate::diagnostic::{Diagnostic, Diagnostics, SourceSpan};
use crate::krm::{Resource, annotations};
use crate::yaml::Node;

/// Parses `spec.substitutions` and `spec.variables` of `splice`. Invalid entries are reported and
/// omitted.
///
/// A YAML list becomes one ordered [`RuleList`]. A map has no order, so each of its entries becomes
/// a separate one. There is always at least one list, so that a run knows each `Splice` that it
/// evaluates, also after its last rule was removed.
pub fn parse_splice_rules(
    splice: &Resource,
    declaring_resource: DeclaringResource,
    diagnostics: &mut Diagnostics,
) -> Vec<RuleList> {
    let span = splice.span();
    let declaring_resource = Arc::new(declaring_resource);
    let build_list = |rules, variables| RuleList {
        syntax: RuleSyntax::Splice,
        rules,
        span: span.clone(),
        declaring_resource: Some(declaring_resource.clone()),
        variables,
    };
    let mut report = |error: Diagnostic| diagnostics.push(error.with_resource(splice.to_locator()));

    // The empty list tells the engine that this Splice is evaluated, even if it has no rule left.
    let mut lists = vec![build_list(Vec::new(), None)];
    for entries in group_entries_by_list(splice) {
        let mut rules = Vec::new();
        for entry in entries {
            match parse_entry(entry, RuleSyntax::Splice, &span) {
                Ok(entry_rules) => rules.extend(entry_rules),
                Err(error) if contains_literal(entry) => report(error.without_snippet()),
                Err(error) => report(error),
            }
        }
        lists.push(build_list(rules, None));
    }

    let variables = splice.node.get_by_keys(&["spec", "variables"]);
    if let Some(entry) = variables.filter(|entry| !entry.is_null()) {
        let mut values = entry.get("values").into_iter().flat_map(Node::children);
        let has_literal =
            values.any(|(_, value)| !value.is_collection() || contains_literal(value));
        let mut report = |error: Diagnostic| {
            report(if has_literal {
                error.without_snippet()
            } else {
                error
            })
        };
        let text_span = &span;
        match parse_variables(EntryParser { entry, text_span }) {
            Ok(parsed) => {
                let mut rules = Vec::new();
                for result in parsed.rules {
                    match result {
                        Ok(rule) => rules.push(rule),
                        Err(error) => report(error),
                    }
                }
                lists.push(build_list(rules, Some(Arc::new(parsed.settings))));
            }
            Err(error) => report(error),
        }
    }
    lists
}

/// Returns the entries of `spec.substitutions`: all in one group for a list, and one in each group
/// for a map.
fn group_entries_by_list(splice: &Resource) -> Vec<&[Node]> {
    let Some(substitutions) = splice.node.get_by_keys(&["spec", "substitutions"]) else {
        return Vec::new();
    };
    if let Some(entries) = substitutions.as_list() {
        return vec![entries];
    }
    substitutions
        .entries()
        // An overlay removes an entry by setting it to null.
        .filter(|(_, entry)| !entry.is_null())
        .map(|(_, entry)| std::slice::from_ref(entry))
        .collect()
}

/// Parses the annotation `krm-splice.dev/substitutions`. Invalid entries are reported and omitted.
///
/// Returns `None` if the annotation is absent or is not a YAML list.
pub(super) fn parse_annotation(
    resource: &Resource,
    diagnostics: &mut Diagnostics,
) -> Option<RuleList> {
    let (root, span) = diagnostics
        .collect_result(resource.parse_yaml_annotation(annotations::SUBSTITUTIONS))
        .flatten()?;
    let entries = diagnostics.collect_result(get_list_entries(&root, &span))?;
    let syntax = RuleSyntax::Annotation;
    let rules = entries
        .iter()
        .filter_map(|entry| diagnostics.collect_result(parse_entry(entry, syntax, &span)))
        .flatten()
        .collect();
    Some(RuleList {
        syntax,
        rules,
        span,
        declaring_resource: None,
        variables: None,
    })
}

/// Returns whether the rule `entry` has a `value` or a `default`.
///
/// Diagnostics must not quote such an entry before its target is known, because the literal may be
/// written to a Secret.
pub fn contains_literal(entry: &Node) -> bool {
    entry.get("value").is_some() || entry.get("default").is_some()
}

/// Parses one entry into a rule for each of its targets and target paths, or returns its first
/// error. `text_span` is the text that contains the entry.
fn parse_entry(
    entry: &Node,
    syntax: RuleSyntax,
    text_span: &SourceSpan,
) -> Result<Vec<Rule>, Diagnostic> {
    let parser = EntryParser { entry, text_span };
    parser.check_keys(&[SourceFields::KEYS, TargetFields::KEYS, &[TARGETS_KEY]])?;
    let rule = parse_source_fields(parser)?;
    if syntax == RuleSyntax::Annotation && entry.get("sourceEnv").is_some() {
        let message = "`sourceEnv` cannot be used in an annotation";
        let help = format!("move the rule to {FUNCTION_CONFIG_PHRASE}");
        return Err(parser.build_key_error("sourceEnv", message).with_help(help));
    }
    let Some(targets) = entry.get(TARGETS_KEY).filter(|targets| !targets.is_null()) else {
        return parse_target_fields(parser, syntax, rule);
    };

    if let Some(key) = TargetFields::KEYS
        .iter()
        .find(|key| entry.get(key).is_some())
    {
        return Err(parser
            .build_key_error(key, format!("`{key}` cannot be combined with `targets`"))
            .with_help("move it into the items of `targets`"));
    }
    if targets.items().is_empty() {
        let message = "`targets` must be a list with at least one item";
        return Err(parser.build_key_error(TARGETS_KEY, message));
    }
    let mut rules = Vec::new();
    for target in targets.items() {
        let target_parser = parser.enter_child(target);
        target_parser.check_keys(&[TargetFields::KEYS])?;
        let target_rule = Rule {
            target_entry: target.clone(),
            ..rule.clone()
        };
        rules.extend(parse_target_fields(target_parser, syntax, target_rule)?);
    }
    Ok(rules)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::SourceFile;
    use crate::rules::model::{FieldSelector, SourceKind, TargetSelector};
    use crate::yaml;

    fn parse_text(text: &str, syntax: RuleSyntax) -> Result<Vec<Rule>, Diagnostic> {
        let entry = yaml::parse_single_document(text).unwrap();
        let text_span = SourceSpan::new(&SourceFile::new("splice.yaml", text));
        parse_entry(&entry, syntax, &text_span)
    }

    #[test]
    fn parse_entry_accepts_null_literal_and_token_without_path() {
        let rule = &parse_text("{value: null, token: PORT}", RuleSyntax::Annotation).unwrap()[0];
        assert!(matches!(&rule.sources[0].kind, SourceKind::Literal(value) if value.is_null()));
        assert!(matches!(rule.targets, TargetSelector::DeclaringObject));
        assert!(matches!(rule.fields, FieldSelector::AllStrings));
        assert_eq!(rule.token.as_deref(), Some("PORT"));
    }

    #[test]
    fn parse_entry_reports_invalid_combination_at_offending_value() {
        // Each case has an entry, and the text at which the error's span starts.
        let cases = [
            ("{token: T}", "{token"),
            ("{value: 1, sourceFile: a, token: T}", "{value"),
            ("{sourceRef: {kind: A, name: a}, token: T}", "{kind"),
            ("{value: 1, sourcePath: $.a, token: T}", "$.a"),
            ("{value: 1, token: ''}", "''"),
            ("{value: 1, token: T, targetInnerPath: $.a}", "$.a"),
            ("{value: 1, token: T, create: true}", "true"),
            ("{value: 1, token: T, transform: value +}", "value +"),
            ("{value: 1, token: T, targetSelector: {}}", "{value"),
            ("{sourceSelector: {kind: A}, token: T}", "{kind"),
            ("{sourceEnv: HOME, token: T}", "HOME"),
            ("{value: 1, token: T, delimiter: /}", "/"),
            ("{value: 1, targetPath: a, index: 2}", "2"),
            ("{value: 1, targetPath: []}", "[]"),
            ("{value: 1, targetPath: [a, [b]]}", "[b]"),
            ("{value: 1, token: T, exclude: [{}]}", "[{}]"),
            ("{value: 1, token: T, targets: [{token: U}]}", "T"),
            ("{value: 1, targets: []}", "[]"),
            ("{value: 1, targets: [{token: U, default: 2}]}", "default"),
        ];
        for (text, expected_start) in cases {
            let error = parse_text(text, RuleSyntax::Annotation).unwrap_err();
            let position = error.spans[0].span.line_and_column().unwrap();
            let expected_column = text.find(expected_start).unwrap() + 1;
            assert_eq!(position.column, expected_column, "{text}");
        }
    }

    #[test]
    fn parse_entry_requires_exactly_one_target_in_splice() {
        let cases = [
            ("", false),
            ("targetRef: {kind: A, name: a}", true),
            ("targetSelector: {kind: A}", true),
            ("targetRef: {kind: A, name: a}, targetSelector: {}", false),
        ];
        for (targets, is_valid) in cases {
            let text = format!("{{value: 1, token: T, {targets}}}");
            let result = parse_text(&text, RuleSyntax::Splice);
            assert_eq!(result.is_ok(), is_valid, "{text}");
        }
    }
}
