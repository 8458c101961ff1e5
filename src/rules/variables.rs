//! Parses `spec.variables` of a `Splice` into rules that each define one variable, or one for each
//! key of their source.

use super::entry_parser::EntryParser;
use super::model::{FieldSelector, Operation, Rule, SourceKind, SourceSpec, VariableSettings};
use super::source_fields::parse_source_fields;
use crate::config::{SourceFields, VariableSource, VariableSyntax, VariablesSpec};
use crate::diagnostic::Diagnostic;
use crate::krm::ObjectRef;
use crate::yaml::{Node, Text};

/// The content of one `spec.variables`.
pub(super) struct ParsedVariables {
    pub settings: VariableSettings,
    /// The entries of `from`, then those of `values`. A later rule takes precedence.
    pub rules: Vec<Result<Rule, Diagnostic>>,
}

/// Parses the map `spec.variables`.
pub(super) fn parse_variables(parser: EntryParser) -> Result<ParsedVariables, Diagnostic> {
    let spec: VariablesSpec = parser.deserialize()?;
    let selector = spec.target_selector.unwrap_or_default();
    let values = parser.entry.get("values").into_iter();
    let values: Vec<_> = values
        .flat_map(Node::entries)
        // An overlay removes an entry by setting it to null.
        .filter(|(_, entry)| !entry.is_null())
        .collect();
    let settings = VariableSettings {
        value_names: values.iter().map(|(name, _)| Text::clone(name)).collect(),
        syntax: spec.syntax,
        selector: parser.parse_selector("targetSelector", selector)?,
        exclude: parser.parse_exclude(spec.exclude)?,
    };
    let mut rules = vec![Ok(Rule::new(
        Vec::new(),
        Operation::Join(vec![Text::default()]),
        FieldSelector::WithoutVariable,
        parser.entry.get("syntax").unwrap_or(parser.entry),
    ))];
    for (source, entry) in spec.from.into_iter().zip(parser.entry.get_items("from")) {
        rules.push(parse_from_entry(parser.enter_child(entry), source));
    }
    for (name, entry) in values {
        rules.push(parse_value(parser.enter_child(entry), name, spec.syntax));
    }
    for rule in rules.iter_mut().flatten() {
        rule.target_format = spec.target_format;
    }
    Ok(ParsedVariables { settings, rules })
}

/// Returns the length in bytes of the variable name at the start of `text`.
pub fn measure_variable_name(text: &str, syntax: VariableSyntax) -> usize {
    let length = match syntax {
        VariableSyntax::Shell if text.starts_with(|first: char| first.is_ascii_digit()) => Some(0),
        VariableSyntax::Shell => {
            text.find(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        }
        VariableSyntax::Kustomize => text.find(['$', '(', ')', '\n']),
    };
    length.unwrap_or(text.len())
}

fn parse_from_entry(parser: EntryParser, spec: VariableSource) -> Result<Rule, Diagnostic> {
    let optional = spec
        .source_ref
        .as_ref()
        .is_some_and(|source| source.optional);
    let kind = match (spec.source_ref.map(ObjectRef::from), spec.source_file) {
        (None, Some(name)) => SourceKind::File(name.into()),
        (Some(reference), None)
            if reference.group.is_empty()
                && matches!(reference.kind.as_str(), "ConfigMap" | "Secret") =>
        {
            SourceKind::Object(reference)
        }
        (Some(_), None) => {
            return Err(parser
                .build_key_error("sourceRef", "`from` can only read a ConfigMap or a Secret")
                .with_help("read the fields of another kind with entries of `values`"));
        }
        _ => {
            return Err(parser.build_entry_error(
                "an entry of `from` requires exactly one of `sourceRef` and `sourceFile`",
            ));
        }
    };
    let source = SourceSpec {
        version: "v1".into(),
        format: spec.source_format,
        optional,
        ..SourceSpec::from_kind(kind)
    };
    Ok(Rule::new(
        vec![source],
        Operation::Copy { transform: None },
        FieldSelector::VariablePerKey,
        parser.entry,
    ))
}

fn parse_value(
    parser: EntryParser,
    name: &Text,
    syntax: VariableSyntax,
) -> Result<Rule, Diagnostic> {
    if name.is_empty() || measure_variable_name(name, syntax) < name.len() {
        return Err(parser
            .build_entry_error(&format!("`{name}` is not a valid variable name"))
            .with_help("use letters, digits and `_`, and do not start with a digit"));
    }
    if parser.entry.as_map().is_none() {
        return Err(parser
            .build_entry_error(&format!("expected a source for the variable `{name}`"))
            .with_help("write a constant as `{value: ...}`"));
    }
    parser.check_keys(&[SourceFields::KEYS])?;
    let mut rule = parse_source_fields(parser)?;
    if rule.reads_target_field() {
        let message = "the `transform` of a variable cannot read `current`";
        return Err(parser.build_key_error("transform", message));
    }
    rule.fields = FieldSelector::Variable(name.clone());
    Ok(rule)
}
