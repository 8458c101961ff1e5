//! Replaces the references to variables in one field, once all its variables have been read.

use rustc_hash::{FxHashMap, FxHashSet};

use super::keys;
use super::local_sources::build_unavailable_source_error;
use super::yaml_default::YamlDefault;
use crate::config::VariableSyntax;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::coerce;
use crate::engine::editor::decode_base64_node;
use crate::engine::errors::build_value_too_large_error;
use crate::engine::model::{
    AuthoredSpan, FieldRef, InterpolatedString, SourceValue, Taint, Task, taint,
};
use crate::engine::target::write::TokenValue;
use crate::engine::target::{TargetState, WriteContent, escaping, parse_unquoted_scalar, write};
use crate::engine::variables::{Part, Reference, VariableScope, scan_text};
use crate::krm::{fields, find_counterpart};
use crate::limits;
use crate::rules::{FieldSelector, RuleSyntax};
use crate::yaml::{self, Node, Text};

/// The variables of one field that have been read so far.
#[derive(Default)]
pub(super) struct FieldVariables {
    pub finished_task_count: usize,
    values: FxHashMap<(VariableSyntax, Text), Node>,
    /// The names of the variables whose local-only source is not in this run.
    unavailable_names: FxHashSet<Text>,
    /// The names of the variables whose values may be JSON.
    json_names: FxHashSet<Text>,
    /// Whether a variable is an entry of `values`, which keeps its type.
    has_typed_value: bool,
    taints: Vec<Taint>,
}

impl FieldVariables {
    /// Notes that the variable which the rule of `task` defines keeps the value of a previous run.
    pub fn insert_unavailable(&mut self, task: &Task) {
        if let FieldSelector::Variable(name) = &task.rule().fields {
            self.unavailable_names.insert(name.clone());
        }
    }
    /// Adds `source` as the value of the variable that the rule of `task` defines.
    pub fn insert_value(&mut self, task: &Task, source: SourceValue) {
        if let FieldSelector::Variable(name) = &task.rule().fields
            && let Some(settings) = &task.assigned.list.variables
        {
            taint::add_taints(&mut self.taints, &source.taints);
            self.has_typed_value |= settings.value_names.contains(name);
            if escaping::may_be_json(task, &source.value) {
                self.json_names.insert(name.clone());
            }
            self.values
                .insert((settings.syntax, name.clone()), source.value);
        }
    }
}

/// Whether another rule has replaced the whole of `field`, and with it all references.
pub(super) fn is_field_replaced(
    task: &Task,
    target: &TargetState,
    field: &FieldRef,
) -> Result<bool, Diagnostic> {
    if task.writes_key {
        return keys::is_map_replaced(task, target, field);
    }
    let full_path = field.to_full_path();
    let mut writes = target.find_overlapping_writes(&full_path);
    Ok(writes.any(|(path, earlier)| {
        earlier.content.is_whole()
            && path.len() <= full_path.len()
            && !earlier.assigned.rule.reads_target_field()
            && earlier.assigned.list_id != task.assigned.list_id
    }))
}

/// Writes `field` with its references replaced. Returns by how many bytes the output grew.
pub(super) fn write_variables<'a>(
    task: &Task<'a>,
    target: &mut TargetState<'a>,
    field: &FieldRef,
    scope: &VariableScope,
    variables: &FieldVariables,
) -> Result<usize, Diagnostic> {
    let mut string = load_string(task, target, field)?;
    let mut resolver = ReferenceResolver {
        scope,
        variables,
        is_secret: field.is_secret,
        byte_count: 0,
    };
    string.restore_retained_tokens(|token| resolver.has_value(token));
    let is_encoded_text = !field.is_base64 && fields::is_base64(target.id(), &field.path);
    if !task.writes_key && !is_encoded_text {
        register_references(task, target, field, &string, &resolver)?;
        if let Some(whole) = resolve_whole_value(task, target, field, &string, &mut resolver)? {
            let value = TokenValue {
                token: &whole.token,
                text: &whole.text,
                node: &whole.node,
                taints: &variables.taints,
            };
            return write::write_token(task, target, field.clone(), string, value);
        }
    }
    string
        .substitute_literals(task.assigned.list_id, |literal| {
            resolver.resolve_literal(literal)
        })
        .map_err(|diagnostic| diagnostic.with_span(target.find_field_span(field)))?;
    if task.writes_key {
        keys::store_key(target, field, string)?;
        return Ok(resolver.byte_count);
    }
    // Storing the text again would turn a retained number or boolean into a string.
    if string.has_only_retained_values() {
        return Ok(0);
    }
    if is_encoded_text {
        decode_base64_node(&string.to_rendered_text().into(), &field.path)?;
    }
    let content = WriteContent::Tokens(string);
    write::store_string(
        task,
        target,
        field.clone(),
        content,
        None,
        &variables.taints,
    )
}

/// The typed value of a field that is exactly one reference.
struct WholeValue {
    token: Text,
    node: Node,
    /// The text of `node`, for a field that cannot take its type.
    text: Text,
}

/// Returns `None` unless `string`, the content of `field`, is one reference that has a value.
fn resolve_whole_value(
    task: &Task,
    target: &mut TargetState,
    field: &FieldRef,
    string: &InterpolatedString,
    resolver: &mut ReferenceResolver,
) -> Result<Option<WholeValue>, Diagnostic> {
    if !field.is_base64
        && let Some((token, default)) = resolver.resolve_whole_field_default(string)
        && was_unquoted(target, field)
        && let Some(node) = default.parse(target.id().find_schema(target.schemas), &field.path)
    {
        target.unquoted_paths.insert(field.path.clone());
        let text = yaml::to_plain_string(&node);
        return Ok(Some(WholeValue { token, node, text }));
    }
    let Some((token, mut node)) = resolver.resolve_whole_field(string) else {
        return Ok(None);
    };
    // Flux substitutes in the YAML text, so the value of an unquoted reference is parsed.
    if token.starts_with("${") && was_unquoted(target, field) {
        target.unquoted_paths.insert(field.path.clone());
        if !resolver.variables.has_typed_value {
            node = parse_unquoted_scalar(&node).unwrap_or(node);
        }
    }
    let text = coerce::convert_to_text(&node, task.syntax())?;
    Ok(Some(WholeValue { token, node, text }))
}

/// Registers each reference in `string`, the content of `field`, whose value must be escaped.
fn register_references(
    task: &Task,
    target: &mut TargetState,
    field: &FieldRef,
    string: &InterpolatedString,
    resolver: &ReferenceResolver,
) -> Result<(), Diagnostic> {
    for literal in string.literals() {
        for part in scan_text(literal, resolver.scope) {
            // A default without variables is authored text, which needs no escaping.
            if let Part::Reference(reference) = &part
                && resolver.inserts_value(&part)
            {
                let may_be_json = resolver.variables.json_names.contains(reference.name);
                let token = reference.text.into();
                escaping::register_insertion(task, target, field, &token, may_be_json)?;
            }
        }
    }
    Ok(())
}

/// Returns the content of `field`, with the values of earlier rules and of a previous run.
fn load_string(
    task: &Task,
    target: &mut TargetState,
    field: &FieldRef,
) -> Result<InterpolatedString, Diagnostic> {
    if task.writes_key {
        return Ok(target.keys.load(&field.path));
    }
    let mut string = target.previous.get_retained_string(&field.path);
    for (_, earlier) in target.find_overlapping_writes(&field.path) {
        match &earlier.content {
            WriteContent::Tokens(written) if earlier.field == *field => string = Some(written),
            _ => return Err(write::build_conflict_error(task, field, earlier)),
        }
    }
    if let Some(string) = string {
        return Ok(string.clone());
    }
    let value = target.editor.get_value(field)?;
    Ok(InterpolatedString::new(value.as_str().unwrap_or_default()))
}

/// Whether the author wrote `field` without quotes. A rendered value may have needed them.
fn was_unquoted(target: &TargetState, field: &FieldRef) -> bool {
    if let Some(recorded) = target.previous.fields.get(&field.path) {
        return recorded.entry.is_unquoted;
    }
    let root = &target.editor.node;
    let Some(node) = root.get_by_path(&field.path) else {
        return false;
    };
    // kustomize removes the quotes that YAML does not require, so only the replay has them.
    let history = target.resource().layer_history.as_ref();
    let authored =
        history.and_then(|history| find_counterpart(root, &field.path, &history.current().node));
    node.is_unquoted() && !authored.is_some_and(|authored| authored.is_quoted() && authored == node)
}

struct ReferenceResolver<'r> {
    scope: &'r VariableScope<'r, 'r>,
    variables: &'r FieldVariables,
    /// Whether messages must not quote the field.
    is_secret: bool,
    /// The total size of the values so far.
    byte_count: usize,
}

impl ReferenceResolver<'_> {
    fn resolve_literal(&mut self, literal: &str) -> Result<Vec<AuthoredSpan>, Diagnostic> {
        let mut spans = Vec::new();
        for part in scan_text(literal, self.scope) {
            // The record stores the text of an escape, and in a Secret its name can be part of a
            // password.
            if self.is_secret
                && let Part::Escape { text, value } = part
                && let Some((_, name)) = text.split_once('{')
            {
                spans.push(AuthoredSpan {
                    text: text.trim_suffix(name).into(),
                    value: Some(value.trim_suffix(name).into()),
                });
                spans.push(self.resolve_part(&Part::Literal(name))?);
            } else {
                spans.push(self.resolve_part(&part)?);
            }
        }
        Ok(spans)
    }

    fn resolve_part(&mut self, part: &Part) -> Result<AuthoredSpan, Diagnostic> {
        let (text, value) = match part {
            Part::Literal(text) => (*text, None),
            Part::Escape { text, value } => (*text, Some(Text::from(*value))),
            Part::Reference(reference) => (reference.text, self.resolve_reference(reference)?),
            Part::Malformed(text) => return Err(self.build_malformed_error(text)),
        };
        let text = text.into();
        Ok(AuthoredSpan { text, value })
    }

    /// Whether the text for `part` can contain the value of a variable.
    fn inserts_value(&self, part: &Part) -> bool {
        let mut has_value = false;
        part.visit_references(&mut |reference| {
            let is_empty = |value: &Node| value.as_str() == Some("") && reference.default.is_some();
            has_value |= self
                .get_value(reference)
                .is_some_and(|value| !is_empty(value));
        });
        has_value
    }

    /// Whether `token` is one reference to a variable that has a value.
    fn has_value(&self, token: &str) -> bool {
        let parts = scan_text(token, self.scope);
        matches!(&parts[..], [Part::Reference(reference)] if self.get_value(reference).is_some())
    }

    /// Returns the reference and its value, if `string` is exactly one reference and has a value.
    fn resolve_whole_field(&mut self, string: &InterpolatedString) -> Option<(Text, Node)> {
        let literal = string.literals().next()?;
        if !literal.starts_with('$') || !string.is_single_token(literal) {
            return None;
        }
        let parts = scan_text(literal, self.scope);
        let [Part::Reference(reference)] = &parts[..] else {
            return None;
        };
        let value = match self.get_value(reference) {
            Some(value) if value.as_str() != Some("") => value.clone(),
            // The caller resolves the reference again if this fails, and reports the error.
            _ => self.resolve_reference(reference).ok()??.into(),
        };
        Some((literal.into(), value))
    }

    /// Returns the reference and its default, if `string` is exactly one reference that uses it.
    fn resolve_whole_field_default(
        &self,
        string: &InterpolatedString,
    ) -> Option<(Text, YamlDefault)> {
        let literal = string.literals().next()?;
        if !literal.starts_with("${") || !string.is_single_token(literal) {
            return None;
        }
        let parts = scan_text(literal, self.scope);
        let reference = match &parts[..] {
            [Part::Reference(reference)] => reference,
            // The first `}` of a map, as in `${NAME:={}}`, ends the reference.
            [Part::Reference(reference), Part::Literal(rest)] if rest.ends_with('}') => {
                let first_part = reference.default.as_ref()?.first()?;
                if !matches!(first_part, Part::Literal(text) if text.starts_with(['{', '['])) {
                    return None;
                }
                reference
            }
            _ => return None,
        };
        self.get_used_default(reference)?;
        let mut default = YamlDefault::default();
        self.append_parts(&parts, &mut default)?;
        Some((literal.into(), default))
    }

    /// Appends the text of `parts` to `default`. Returns `None` if one of them has no text.
    fn append_parts(&self, parts: &[Part], default: &mut YamlDefault) -> Option<()> {
        for part in parts {
            match part {
                Part::Literal(text) | Part::Escape { value: text, .. } => {
                    default.push_literal(text)
                }
                Part::Reference(reference) => match self.get_used_default(reference) {
                    Some(parts) => self.append_parts(parts, default)?,
                    None => {
                        let value = self.get_value(reference)?;
                        let text = coerce::convert_to_text(value, RuleSyntax::Splice).ok()?;
                        default.push_value(text)?;
                    }
                },
                Part::Malformed(_) => return None,
            }
        }
        Some(())
    }

    /// Returns the default of `reference`, if its variable is undefined or empty.
    fn get_used_default<'p, 't>(&self, reference: &'p Reference<'t>) -> Option<&'p [Part<'t>]> {
        let value = self.get_value(reference);
        let is_empty = value.is_none_or(|value| value.as_str() == Some(""));
        if !is_empty || self.variables.unavailable_names.contains(reference.name) {
            return None;
        }
        reference.default.as_deref()
    }

    /// Returns `None` if the variable is undefined, or if it is null and `reference` has a default.
    fn get_value(&self, reference: &Reference) -> Option<&Node> {
        let key = (reference.syntax, reference.name.into());
        let value = self.variables.values.get(&key);
        value.filter(|value| !value.is_null() || reference.default.is_none())
    }

    /// Returns `None` if the reference stays as it is.
    fn resolve_reference(&mut self, reference: &Reference) -> Result<Option<Text>, Diagnostic> {
        if self.variables.unavailable_names.contains(reference.name) {
            return Err(build_unavailable_source_error("the field"));
        }
        let text = self
            .get_value(reference)
            .map(|value| coerce::convert_to_text(value, RuleSyntax::Splice))
            .transpose()?;
        self.byte_count += text.as_ref().map_or(0, Text::len);
        if self.byte_count > limits::MAX_VALUE_BYTES {
            return Err(build_value_too_large_error());
        }
        if let Some(default) = &reference.default
            && text.as_ref().is_none_or(Text::is_empty)
        {
            let mut default_text = String::new();
            for part in default {
                let span = self.resolve_part(part)?;
                default_text.push_str(&span.value.unwrap_or(span.text));
            }
            return Ok(Some(default_text.into()));
        }
        if text.is_none() && reference.syntax == VariableSyntax::Shell {
            return Err(self.build_undefined_error(reference.name));
        }
        Ok(text)
    }

    fn build_undefined_error(&self, name: &str) -> Diagnostic {
        let diagnostic = if self.is_secret {
            Diagnostic::error("the field refers to a variable that is not defined")
        } else {
            Diagnostic::error(format!("the variable `{name}` is not defined"))
        };
        diagnostic
            .with_kind(DiagnosticKind::NotFound)
            .with_optional_help(self.scope.suggest_name(name))
            .with_help(
                "define it, give a default as in `${NAME:-text}`, or write `$${` for a \
                 literal `${`",
            )
    }

    fn build_malformed_error(&self, text: &str) -> Diagnostic {
        const MAX_QUOTED_LENGTH: usize = 60;
        let text = &text[..text.floor_char_boundary(MAX_QUOTED_LENGTH)];
        let text = if self.is_secret { "${" } else { text };
        Diagnostic::error(format!(
            "`{text}` is not a supported reference to a variable"
        ))
        .with_kind(DiagnosticKind::Syntax)
        .with_note("the forms are `${NAME}`, `${NAME:-text}` and `${NAME:=text}`")
        .with_help("write `$${` for a literal `${`, or compute the value with `transform`")
    }
}
