//! Reads the single value that a source names: a literal, a file or a field of a resource, and
//! then a field of the document that it contains.

use std::sync::Arc;

use super::reader::SourceReader;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::coerce;
use crate::engine::context::{DocumentKey, PassContext};
use crate::engine::editor::{
    decode_base64_fields, get_document_name, parse_embedded_document, resolve_format,
};
use crate::engine::errors::{self, RulePath, require_single_match};
use crate::engine::model::{ReadError, ResourceField, SourceEncoding, SourceValue, Task, taint};
use crate::formats::Format;
use crate::jsonpath::{JsonPath, Match, PatternSegment};
use crate::krm::{ResourceId, fields};
use crate::rules::{RuleSyntax, SourceKind, SourceSpec};
use crate::schema::FieldType;
use crate::yaml::{NodePath, Text};

/// A value before `sourceInnerPath` is applied to it.
struct OuterValue {
    source: SourceValue,
    /// The name whose extension gives the format of the value, if it is a document.
    document_name: String,
    /// The rule's `sourceFormat`, unless it applied to the file that contains the value.
    declared_format: Option<Format>,
    /// `None` if the parsed document must not be cached.
    cache_key: Option<DocumentKey>,
}

/// Reads the source `source_index` of `task`, or its `default` if the field is absent or null.
pub fn read_source<'a>(
    reader: &mut SourceReader<'_, 'a>,
    task: &Task<'a>,
    source_index: usize,
) -> Result<SourceValue, ReadError> {
    let default = &task.rule().sources[source_index].default;
    let mut source = match (read_without_default(reader, task, source_index), default) {
        (Err(ReadError::FieldNotFound(_)), Some(_)) => SourceValue::default(),
        (result, _) => result?,
    };
    if let Some(default) = default
        && source.value.is_null()
    {
        source.value = default.clone();
        source.encoding = SourceEncoding::Unknown;
    }
    if source.value.measure_within_limits(0).is_none() {
        return Err(errors::build_value_too_large_error().into());
    }
    if task.syntax().is_native() {
        coerce::resolve_tags(&mut source.value)?;
    }
    taint::check_not_encrypted(&source.value)?;
    Ok(source)
}

fn read_without_default<'a>(
    reader: &mut SourceReader<'_, 'a>,
    task: &Task<'a>,
    source_index: usize,
) -> Result<SourceValue, ReadError> {
    let spec = &task.rule().sources[source_index];
    let outer = match &spec.kind {
        SourceKind::Literal(value) => OuterValue {
            source: SourceValue::from_literal(value.clone()),
            document_name: "value".into(),
            declared_format: spec.format,
            cache_key: None,
        },
        SourceKind::File(name) => read_file(reader, task, spec, name)?,
        SourceKind::Environment { name, value } => OuterValue {
            source: read_environment_variable(task, name, value.as_ref())?,
            document_name: "sourceEnv".into(),
            declared_format: spec.format,
            cache_key: None,
        },
        SourceKind::Object(_) | SourceKind::Selector(_) | SourceKind::Target => {
            read_resource_field(reader, task, source_index)?
        }
    };
    match &spec.inner_path {
        Some(inner_path) => {
            let format =
                resolve_format(&outer.document_name, outer.declared_format, "sourceFormat")?;
            read_embedded_field(reader.context, task, outer, inner_path, format)
        }
        None => Ok(outer.source),
    }
}

fn read_environment_variable(
    task: &Task,
    name: &str,
    value: Option<&Text>,
) -> Result<SourceValue, ReadError> {
    match value {
        Some(value) => Ok(SourceValue::from_literal(value.clone().into())),
        None => Err(ReadError::FieldNotFound(
            Diagnostic::error(format!("the environment variable `{name}` is not set"))
                .with_kind(DiagnosticKind::NotFound)
                .with_span(task.find_span("sourceEnv")),
        )),
    }
}

fn read_resource_field<'a>(
    reader: &mut SourceReader<'_, 'a>,
    task: &Task<'a>,
    source_index: usize,
) -> Result<OuterValue, ReadError> {
    let whole_match = [NodePath::default()];
    let mut source = reader.select_source_fields(task, source_index, &whole_match)?;
    let taints = reader.find_taints(&source, &whole_match);
    let Match { path, mut node } =
        require_single_match(&mut source.matches, source.path, &source.id, || {
            task.find_span("sourcePath")
        })?;
    if task.syntax().is_native() {
        // Decoding base64 or an embedded document would drop a tag.
        coerce::resolve_tags(&mut node)?;
        let schema = source.id.find_schema(&reader.context.schemas);
        coerce::replace_null_strings(schema, &path, &mut node);
    }

    let mut outer = OuterValue {
        source: SourceValue {
            value: node,
            taints,
            ..SourceValue::default()
        },
        document_name: String::new(),
        declared_format: task.rule().sources[source_index].format,
        cache_key: None,
    };
    if task.rule().sources[source_index].inner_path.is_some() {
        outer.document_name = get_document_name(&path).into();
        // A document in the task's own target may still change.
        if let Some(resource) = source.resource_index
            && resource != task.target
        {
            outer.cache_key = Some(DocumentKey::Field(resource, path.clone()));
        }
    } else if task.syntax().decodes_base64() && task.rule().is_plain_copy() {
        outer.source.encoding = find_encoding(reader.context, task, &source.id, &path);
    }
    if task.syntax().decodes_base64() && !is_document_cached(reader.context, &outer) {
        decode_base64_fields(&source.id, &path, &mut outer.source.value)?;
    }
    if let Some(resource) = source.resource_index {
        outer.source.read_fields = vec![ResourceField { resource, path }];
    }
    Ok(outer)
}

/// Whether the document in `outer` is already parsed, so that its text is not needed.
fn is_document_cached(context: &PassContext, outer: &OuterValue) -> bool {
    let Some(key) = &outer.cache_key else {
        return false;
    };
    resolve_format(&outer.document_name, outer.declared_format, "sourceFormat")
        .is_ok_and(|format| context.documents.get(&(key.clone(), format)).is_some())
}

/// Whether `task` writes in a map that rules encode, such as the `data` of a Secret.
fn writes_base64_map(context: &PassContext, task: &Task) -> bool {
    let Some(path) = task.rule().target_path() else {
        return task.field.as_ref().is_some_and(|field| field.is_base64);
    };
    let map_key = fields::get_base64_map_key(&context.resources[task.target].id);
    match path.pattern().first() {
        Some(PatternSegment::Child(key)) => Some(key.as_str()) == map_key,
        _ => false,
    }
}

/// Returns how the field at `path` of the source `id` relates to base64.
fn find_encoding(
    context: &PassContext,
    task: &Task,
    id: &ResourceId,
    path: &NodePath,
) -> SourceEncoding {
    if path
        .get_key(0)
        .is_some_and(|key| fields::get_base64_map_key(id) == Some(key))
    {
        return SourceEncoding::Decoded;
    }
    if writes_base64_map(context, task)
        && id.find_schema(&context.schemas).get_field_type(path) == Some(FieldType::Byte)
    {
        return SourceEncoding::Base64;
    }
    SourceEncoding::Unknown
}

fn read_file<'a>(
    reader: &SourceReader<'_, 'a>,
    task: &Task<'a>,
    spec: &SourceSpec,
    name: &str,
) -> Result<OuterValue, ReadError> {
    let target = &reader.context.resources[task.target];
    let Some(file) = task.find_local_file(&reader.context.input, target, name) else {
        return Err(build_unknown_file_error(reader, task, name));
    };
    let whole_file = OuterValue {
        source: SourceValue::from_literal(file.content.clone()),
        document_name: file.path.clone(),
        declared_format: spec.format,
        cache_key: Some(DocumentKey::File(file.path.clone())),
    };
    let Some(path) = &spec.path else {
        return Ok(whole_file);
    };

    let key = "sourcePath";
    let is_directory = file.content.as_map().is_some();
    let mut inner_format = spec.format;
    let mut matches = if is_directory {
        path.select(&file.content)
    } else {
        // Of two nested documents, `sourceFormat` applies to the file only if the file needs it.
        let mut file_format = None;
        if spec.inner_path.is_none() || Format::from_file_name(&file.path).is_none() {
            file_format = inner_format.take();
        }
        let format = resolve_format(&file.path, file_format, "sourceFormat")
            .map_err(|diagnostic| diagnostic.with_span(task.find_span(key)))?;
        select_in_document(reader.context, task, whole_file, key, path, format)?
    };
    if matches.is_empty() {
        let span = task.find_span(key);
        let rule_path = RulePath { key, path, span };
        let diagnostic = errors::build_no_match_error(rule_path, &file.content, &file.path);
        return Err(ReadError::FieldNotFound(diagnostic));
    }
    let matched = require_single_match(&mut matches, path, &file.path, || task.find_span(key))?;
    Ok(OuterValue {
        source: SourceValue::from_literal(matched.node),
        document_name: get_document_name(&matched.path).into(),
        declared_format: inner_format,
        cache_key: Some(DocumentKey::FileField(file.path.clone(), matched.path)),
    })
}

fn build_unknown_file_error<'a>(
    reader: &SourceReader<'_, 'a>,
    task: &Task<'a>,
    name: &str,
) -> ReadError {
    let is_annotation = task.syntax() == RuleSyntax::Annotation;
    let record = &reader.targets[&task.target].object_rules.record;
    if is_annotation && reader.context.is_file_unavailable(record, name) {
        return ReadError::SourceUnavailable;
    }
    let owner = if is_annotation {
        "the function's config"
    } else {
        "this Splice"
    };
    let files = task.get_local_files(&reader.context.input);
    errors::build_unknown_file_error(name, files, owner)
        .with_span(task.find_span("sourceFile"))
        .into()
}

/// Evaluates `sourceInnerPath` in the document that `outer` contains.
fn read_embedded_field(
    context: &PassContext,
    task: &Task,
    outer: OuterValue,
    path: &JsonPath,
    format: Format,
) -> Result<SourceValue, ReadError> {
    let key = "sourceInnerPath";
    let mut source = outer.source.clone();
    let name = outer.document_name.clone();
    let mut matches = select_in_document(context, task, outer, key, path, format)?;
    let matched = require_single_match(&mut matches, path, &name, || task.find_span(key))?;
    for field in &mut source.read_fields {
        field.path.extend_from_slice(&matched.path);
    }
    source.value = matched.node;
    Ok(source)
}

/// Parses `outer` and returns the matches of `path`, which is the rule's `key`. Never empty.
fn select_in_document(
    context: &PassContext,
    task: &Task,
    outer: OuterValue,
    key: &str,
    path: &JsonPath,
    format: Format,
) -> Result<Vec<Match>, ReadError> {
    let cache_key = outer.cache_key.map(|key| (key, format));
    let cached = cache_key
        .as_ref()
        .and_then(|key| context.documents.get(key));
    let document = match cached {
        Some(document) => document,
        None => {
            let document =
                parse_embedded_document(&outer.source.value, &outer.document_name, format)
                    .map_err(|diagnostic| {
                        diagnostic.with_label(task.find_span(key), "read here")
                    })?;
            match cache_key {
                Some(cache_key) => context.documents.insert(cache_key, Arc::new(document)),
                None => Arc::new(document),
            }
        }
    };
    let matches = document.select_for_reading(path).map_err(|diagnostic| {
        let name = &outer.document_name;
        diagnostic
            .into_sensitive(&format!("the value at `{path}` has no unambiguous meaning"))
            .with_context(format!("`{name}`"))
            .with_span(task.find_span(key))
    })?;
    if !matches.is_empty() {
        return Ok(matches);
    }
    let span = task.find_span(key);
    let rule_path = RulePath { key, path, span };
    let diagnostic =
        errors::build_no_match_in_document_error(rule_path, &document, &outer.document_name);
    // A document that is a single string is probably in another format. A `default` must not hide
    // that.
    if document.is_single_string() {
        return Err(ReadError::Invalid(diagnostic));
    }
    Err(ReadError::FieldNotFound(diagnostic))
}
