//! Converts the [`SourceFields`] of a substitution or a variable to the reading half of a [`Rule`].

use std::sync::Arc;

use super::entry_parser::EntryParser;
use super::model::{FieldSelector, Operation, Rule, SourceKind, SourceSpec};
use crate::config::{ObjectRefSpec, SourceFields};
use crate::diagnostic::Diagnostic;
use crate::formats::Format;
use crate::template;
use crate::yaml::Text;

/// Returns a rule that has the source and the operation of the entry, and no target yet.
pub(super) fn parse_source_fields(parser: EntryParser) -> Result<Rule, Diagnostic> {
    let mut spec: SourceFields = parser.deserialize()?;
    check_source_format(parser, &spec)?;
    let source = SourceSpec {
        format: spec.source_format,
        version: spec
            .source_ref
            .as_ref()
            .map_or_default(ObjectRefSpec::get_version)
            .into(),
        optional: spec
            .source_ref
            .as_ref()
            .is_some_and(|source| source.optional),
        kind: take_source_kind(parser, &mut spec)?,
        path: parser.parse_optional_path("sourcePath", spec.source_path.as_deref())?,
        inner_path: parser
            .parse_optional_path("sourceInnerPath", spec.source_inner_path.as_deref())?,
        default: parser.entry.get("default").cloned(),
    };
    let operation = match spec.transform {
        Some(transform) => parse_transform(parser, transform.into())?,
        None => Operation::Copy { transform: None },
    };
    Ok(Rule::new(
        vec![source],
        operation,
        FieldSelector::AllStrings,
        parser.entry,
    ))
}

/// Rejects a `sourceFormat` that has no effect or contradicts a path.
fn check_source_format(parser: EntryParser, spec: &SourceFields) -> Result<(), Diagnostic> {
    let parses_source = spec.source_inner_path.is_some()
        || (spec.source_file.is_some() && spec.source_path.is_some());
    let message = match spec.source_format {
        Some(Format::Text) if spec.source_inner_path.is_some() => {
            "`sourceFormat: text` has no fields for `sourceInnerPath` to select"
        }
        Some(format) if format != Format::Text && !parses_source => {
            "`sourceFormat` requires a `sourceInnerPath`, or a `sourceFile` with a `sourcePath`"
        }
        _ => return Ok(()),
    };
    Err(parser.build_key_error("sourceFormat", message))
}

/// Requires at most one source, and a `sourcePath` where the source is an object.
fn take_source_kind(
    parser: EntryParser,
    spec: &mut SourceFields,
) -> Result<SourceKind, Diagnostic> {
    let mut sources = Vec::new();
    if let Some(reference) = spec.source_ref.take() {
        sources.push(("sourceRef", SourceKind::Object(reference.into())));
    }
    if let Some(selector) = spec.source_selector.take() {
        let selector = parser.parse_selector("sourceSelector", selector)?;
        sources.push(("sourceSelector", SourceKind::Selector(Arc::new(selector))));
    }
    if let Some(name) = spec.source_file.take() {
        sources.push(("sourceFile", SourceKind::File(name.into())));
    }
    if let Some(name) = spec.source_env.take() {
        let name = name.into();
        sources.push(("sourceEnv", SourceKind::Environment { name, value: None }));
    }
    // `value` comes from the tree, because `value: null` is a valid literal.
    if let Some(value) = parser.entry.get("value") {
        sources.push(("value", SourceKind::Literal(value.clone())));
    }

    let has_path = spec.source_path.is_some();
    if sources.is_empty() && has_path {
        return Ok(SourceKind::Target);
    }
    let Ok([(key, kind)]) = <[_; 1]>::try_from(sources) else {
        return Err(parser.build_entry_error(
            "expected exactly one of `sourceRef`, `sourceSelector`, `sourceFile`, `sourceEnv` and \
             `value`, or a `sourcePath` alone",
        ));
    };
    match kind {
        SourceKind::Object(_) | SourceKind::Selector(_) if !has_path => {
            Err(parser.build_key_error(key, format!("`{key}` requires a `sourcePath`")))
        }
        SourceKind::Literal(_) | SourceKind::Environment { .. } if has_path => {
            let message = format!("`{key}` cannot be combined with `sourcePath`");
            Err(parser.build_key_error("sourcePath", message))
        }
        kind => Ok(kind),
    }
}

/// Checks that `transform` compiles as a Jinja expression, and finds out if it reads `current`.
fn parse_transform(parser: EntryParser, transform: Text) -> Result<Operation, Diagnostic> {
    match template::reads_variable(&transform, "current") {
        Ok(true) => Ok(Operation::Update { transform }),
        Ok(false) => Ok(Operation::Copy {
            transform: Some(transform),
        }),
        Err(error) => {
            // No value has been read yet, so the error cannot contain Secret data.
            let mut error = error
                .into_diagnostic()
                .with_context("transform")
                .with_span(parser.find_key_span("transform"));
            if transform.contains("{{") {
                error = error.with_help("write the expression without `{{ }}`");
            }
            Err(error)
        }
    }
}
