//! [`ValueCache`], which evaluates a template or a `transform` once for all tasks that share it.
//!
//! A checksum of one large source in many targets would otherwise take quadratic time. Sharing is
//! sound because the scheduler runs a task after all writes to the fields that it reads in other
//! resources, so those fields are the same for every reader.

use super::model::{EngineInput, InterpolatedString, ReadError, SourceBinding, SourceValue, Task};
use crate::formats::Format;
use crate::jsonpath::JsonPath;
use crate::krm::{ObjectRef, Resource, ResourceIndex};
use crate::parallel::Cache;
use crate::rules::{Operation, RuleSyntax, SourceKind, SourceSpec};
use crate::yaml::{Node, Text};

/// The value of a task.
#[derive(Clone)]
pub struct ComputedValue {
    pub source: SourceValue,
    /// For a template, the output with the part that each tag produced.
    pub template_output: Option<InterpolatedString>,
}

/// The latest value of each computation in one pass.
#[derive(Default)]
pub struct ValueCache(Cache<ComputationKey, CacheEntry>);

/// Everything that the value of a task depends on.
pub struct Computation {
    key: ComputationKey,
    /// The literals, file contents and defaults, which are too large to hash for each task.
    inline_values: Vec<Node>,
}

#[derive(PartialEq, Eq, Hash)]
struct ComputationKey {
    syntax: RuleSyntax,
    /// The template or the `transform`.
    code: Text,
    matrix_names: Vec<Text>,
    service_account: Option<Text>,
    /// The target's namespace, if the run has external sources. They are queried in it.
    fallback_namespace: Option<Text>,
    sources: Vec<SourceKey>,
}

#[derive(PartialEq, Eq, Hash)]
struct SourceKey {
    origin: SourceOrigin,
    version: Text,
    path: Option<Text>,
    inner_path: Option<Text>,
    format: Option<Format>,
    has_default: bool,
    optional: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum SourceOrigin {
    Stream(ResourceIndex),
    External(ObjectRef),
    File(String),
    Literal,
}

#[derive(Clone)]
struct CacheEntry {
    inline_values: Vec<Node>,
    value: ComputedValue,
}

impl ValueCache {
    /// Returns the cached value of `computation`, or else the result of `compute`. Errors are not
    /// cached, because they point at the rule of one task.
    pub fn get_or_compute(
        &self,
        computation: Option<Computation>,
        compute: impl FnOnce() -> Result<ComputedValue, ReadError>,
    ) -> Result<ComputedValue, ReadError> {
        let Some(Computation { key, inline_values }) = computation else {
            return compute();
        };
        if let Some(entry) = self.0.get(&key)
            && Node::are_identical(&entry.inline_values, &inline_values)
        {
            return Ok(entry.value);
        }
        let entry = CacheEntry {
            inline_values,
            value: compute()?,
        };
        Ok(self.0.insert(key, entry).value)
    }
}

impl Computation {
    /// Describes `task`, whose target is `target`. Returns `None` if the task only copies, which is
    /// no slower than writing its value, or if it reads its own target, which may still change.
    pub fn from_task<'a>(
        task: &Task<'a>,
        target: &Resource,
        input: &EngineInput<'a>,
    ) -> Option<Self> {
        let (code, matrix) = match (&task.rule().operation, &task.template) {
            (Operation::Copy { transform }, _) => (transform.as_ref()?, None),
            (Operation::Render(matrix), Some(template)) => (&template.text, Some(matrix)),
            _ => return None,
        };
        // The key has the rule's own paths.
        if task.shifted_paths.is_some() {
            return None;
        }
        let mut key = ComputationKey {
            syntax: task.syntax(),
            code: code.clone(),
            matrix_names: matrix.map_or_default(|matrix| matrix.names.clone()),
            service_account: matrix.and_then(|matrix| matrix.service_account.clone()),
            fallback_namespace: None,
            sources: Vec::new(),
        };
        if !input.external_sources.is_empty() {
            key.fallback_namespace = Some(target.id.namespace.clone());
        }

        let mut inline_values = Vec::new();
        for (spec, binding) in task.rule().sources.iter().zip(&task.sources) {
            let origin = match (&spec.kind, binding) {
                (_, SourceBinding::Stream(index)) if *index != task.target => {
                    SourceOrigin::Stream(*index)
                }
                (_, SourceBinding::External(reference)) => {
                    SourceOrigin::External(ObjectRef::clone(reference))
                }
                (SourceKind::File(name), _) => {
                    let file = task.find_local_file(input, target, name)?;
                    inline_values.push(file.content.clone());
                    SourceOrigin::File(file.path.clone())
                }
                (SourceKind::Literal(value), _) => {
                    inline_values.push(value.clone());
                    SourceOrigin::Literal
                }
                _ => return None,
            };
            inline_values.extend(spec.default.clone());
            key.sources.push(SourceKey::new(origin, spec));
        }
        Some(Self { key, inline_values })
    }
}

impl SourceKey {
    fn new(origin: SourceOrigin, spec: &SourceSpec) -> Self {
        // No `..` here: a new field of `SourceSpec` must become a field of `SourceKey`.
        let SourceSpec {
            kind: _,
            version,
            path,
            inner_path,
            format,
            default,
            optional,
        } = spec;
        let to_text = |path: &JsonPath| Text::from(path.as_str());
        Self {
            origin,
            version: version.clone(),
            path: path.as_ref().map(to_text),
            inner_path: inner_path.as_ref().map(to_text),
            format: *format,
            has_default: default.is_some(),
            optional: *optional,
        }
    }
}
