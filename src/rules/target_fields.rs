//! Converts the [`TargetFields`] of a substitution to the writing half of its [`Rule`]s.

use std::sync::Arc;

use super::entry_parser::EntryParser;
use super::model::{DelimitedSegment, FieldSelector, Rule, RuleSyntax, TargetSelector};
use super::paths::parse_path;
use crate::config::TargetFields;
use crate::diagnostic::Diagnostic;
use crate::formats::Format;
use crate::yaml::{Node, Text};

/// Completes `rule` with the target fields of the entry. Returns one rule for each `targetPath`.
pub(super) fn parse_target_fields(
    parser: EntryParser,
    syntax: RuleSyntax,
    mut rule: Rule,
) -> Result<Vec<Rule>, Diagnostic> {
    let mut spec: TargetFields = parser.deserialize()?;
    check_target_format(parser, &spec)?;
    rule.target_format = spec.target_format;
    rule.targets = take_targets(parser, syntax, &mut spec)?;
    rule.exclude = parser.parse_exclude(spec.exclude)?;
    rule.token = spec.token.map(Text::from);
    // An unset variable of a template engine gives an empty string or null.
    if parser.entry.get("token").is_some() && rule.token.as_ref().is_none_or(Text::is_empty) {
        return Err(parser
            .build_key_error("token", "`token` is empty")
            .with_help("to write the whole field, omit `token`"));
    }
    rule.segment = parse_segment(parser, spec.delimiter, spec.index)?;
    rule.create = spec.create;
    rule.optional = spec.optional;
    check_combination(parser, &rule)?;

    let inner = parser.parse_optional_path("targetInnerPath", spec.target_inner_path.as_deref())?;
    let Some(path_node) = parser
        .entry
        .get("targetPath")
        .filter(|node| !node.is_null())
    else {
        if inner.is_some() {
            let message = "`targetInnerPath` requires a `targetPath`";
            return Err(parser.build_key_error("targetInnerPath", message));
        }
        if rule.token.is_none() {
            let message = "a substitution requires a `targetPath`, a `token`, or both";
            return Err(parser.build_entry_error(message));
        }
        return Ok(vec![rule]);
    };

    let path_nodes = path_node
        .as_list()
        .unwrap_or(std::slice::from_ref(path_node));
    if path_nodes.is_empty() {
        return Err(parser.build_key_error("targetPath", "the list in `targetPath` is empty"));
    }
    let mut rules = Vec::with_capacity(path_nodes.len());
    for item in path_nodes {
        let text: String = parser.enter_child(item).deserialize()?;
        let get_span = || parser.text_span.with_span(item.span());
        let mut path_rule = rule.clone();
        path_rule.fields = FieldSelector::Path {
            path: parse_path("targetPath", &text, get_span)?,
            inner: inner.clone(),
        };
        if path_node.is_collection() {
            *path_rule.target_entry.entry("targetPath") = Node::clone(item);
        }
        rules.push(path_rule);
    }
    Ok(rules)
}

/// Rejects a `targetFormat` that has no effect or contradicts a path.
fn check_target_format(parser: EntryParser, spec: &TargetFields) -> Result<(), Diagnostic> {
    let parses_target = spec.target_inner_path.is_some();
    let message = match spec.target_format {
        Some(Format::Text) if parses_target => {
            "`targetFormat: text` has no fields for `targetInnerPath` to select"
        }
        Some(_) if !parses_target && spec.token.is_none() => {
            "`targetFormat` requires a `targetInnerPath` or a `token`"
        }
        _ => return Ok(()),
    };
    Err(parser.build_key_error("targetFormat", message))
}

/// Requires exactly one of `targetRef` and `targetSelector` in a `Splice`, and neither in an
/// annotation.
fn take_targets(
    parser: EntryParser,
    syntax: RuleSyntax,
    spec: &mut TargetFields,
) -> Result<TargetSelector, Diagnostic> {
    match (syntax, spec.target_ref.take(), spec.target_selector.take()) {
        (RuleSyntax::Annotation, None, None) => Ok(TargetSelector::DeclaringObject),
        (RuleSyntax::Annotation, _, _) => Err(parser.build_entry_error(
            "`targetRef` and `targetSelector` are only valid in a Splice; an annotation always \
             targets its own object",
        )),
        (_, Some(reference), None) if reference.optional => Err(parser
            .build_key_error("targetRef", "`targetRef` cannot be optional")
            .with_help("use `targetSelector` with `optional: true` beside it")),
        (_, Some(reference), None) => Ok(TargetSelector::Reference(reference.into())),
        (_, None, Some(selector)) => {
            let selector = parser.parse_selector("targetSelector", selector)?;
            Ok(TargetSelector::Selector(Arc::new(selector)))
        }
        _ => Err(parser.build_entry_error(
            "a substitution in a Splice requires exactly one of `targetRef` and `targetSelector`",
        )),
    }
}

fn parse_segment(
    parser: EntryParser,
    delimiter: Option<String>,
    index: Option<i64>,
) -> Result<Option<DelimitedSegment>, Diagnostic> {
    match (delimiter, index) {
        (None, None) => Ok(None),
        (None, Some(_)) => Err(parser.build_key_error("index", "`index` requires a `delimiter`")),
        (Some(delimiter), _) if delimiter.is_empty() => {
            Err(parser.build_key_error("delimiter", "`delimiter` is empty"))
        }
        (Some(delimiter), index) => Ok(Some(DelimitedSegment {
            delimiter: delimiter.into(),
            index: index.unwrap_or_default(),
        })),
    }
}

fn check_combination(parser: EntryParser, rule: &Rule) -> Result<(), Diagnostic> {
    if rule.token.is_some() && rule.create {
        return Err(parser.build_key_error(
            "create",
            "`create` cannot be combined with `token`, because a new field contains no token",
        ));
    }
    if rule.token.is_some() && rule.segment.is_some() {
        return Err(parser.build_key_error(
            "delimiter",
            "`delimiter` cannot be combined with `token`, because both select a part of the field",
        ));
    }
    if !rule.exclude.is_empty() && !matches!(rule.targets, TargetSelector::Selector(_)) {
        return Err(parser.build_key_error("exclude", "`exclude` requires a `targetSelector`"));
    }
    Ok(())
}
