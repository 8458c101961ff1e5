//! [`Task`], the unit of evaluation: one rule applied to one target.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::field::FieldRef;
use super::ids::AssignedRule;
use super::options::EngineInput;
use crate::config::VariableSyntax;
use crate::diagnostic::{Diagnostic, SourceSpan};
use crate::jsonpath::{JsonPath, PathPattern, PatternSegment};
use crate::krm::{ObjectRef, Resource, ResourceIndex};
use crate::rules::{FieldSelector, LocalFile, LocalFiles, Operation, Rule, RuleSyntax};
use crate::yaml::{NodePath, Text};

/// For each target, the rules that other resources declare for it, in the order of their lists.
pub type RuleAssignments<'a> = FxHashMap<ResourceIndex, Vec<AssignedRule<'a>>>;

/// One rule applied to one target, with its sources bound to resources.
pub struct Task<'a> {
    pub assigned: AssignedRule<'a>,
    pub target: ResourceIndex,
    /// For a rule without a `targetPath`, the one field that this task writes.
    pub field: Option<Box<FieldRef>>,
    /// The Jinja template that `field` contains.
    pub template: Option<Box<FieldTemplate>>,
    /// Whether the task writes the last key of the path of `field`, instead of its value.
    pub writes_key: bool,
    /// Set if the rule defines a variable that `field` refers to.
    pub variable_field: Option<Arc<VariableField>>,
    /// One binding for each source of the rule.
    pub sources: Vec<SourceBinding>,
    /// Set if a higher layer has moved a list element that a path of the rule selects by index.
    pub shifted_paths: Option<Box<ShiftedPaths>>,
}

/// The paths of a rule with the present list indexes. `None` stands for the rule's own path.
#[derive(Default)]
pub struct ShiftedPaths {
    pub target: Option<JsonPath>,
    /// One element for each source of the rule.
    pub sources: Vec<Option<JsonPath>>,
}

/// What the tasks for the variables of one field share. The last one to finish writes the field.
pub struct VariableField {
    pub task_count: usize,
    /// The tokens of the target's other rules that look like references.
    pub tokens: Arc<[Text]>,
}

/// A string field that is a Jinja template.
pub struct FieldTemplate {
    pub text: Text,
    /// The variables that `text` reads, such as `matrix.db.spec`.
    pub variable_paths: Vec<NodePath>,
}

/// Where one source of a task is read from.
pub enum SourceBinding {
    Stream(ResourceIndex),
    /// The stream lacks the resource, so the external sources are queried for this reference.
    External(Box<ObjectRef>),
    /// A local-config resource that a previous run read is no longer in the stream.
    LocalUnavailable,
    /// The reference does not identify one resource.
    Ambiguous(Box<Diagnostic>),
    /// A file or a literal value.
    Inline,
}

/// How a task ended. A later variant is worse, and a task is no better than its dependencies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskStatus {
    #[default]
    Done,
    /// Left for `kpt live apply`.
    Deferred,
    Failed,
}

impl SourceBinding {
    /// Returns the resource, if the source is in the stream.
    pub fn resource_index(&self) -> Option<ResourceIndex> {
        match self {
            Self::Stream(index) => Some(*index),
            _ => None,
        }
    }
}

impl<'a> Task<'a> {
    /// Returns the rule that the task applies.
    pub fn rule(&self) -> &'a Rule {
        self.assigned.rule
    }

    /// Returns the path that selects the fields to write, if the rule has one.
    pub fn target_path(&self) -> Option<&JsonPath> {
        let shifted = self
            .shifted_paths
            .as_ref()
            .and_then(|paths| paths.target.as_ref());
        shifted.or(self.rule().target_path())
    }

    /// Returns the path to read in the source `source_index`, if the rule has one.
    pub fn get_source_path(&self, source_index: usize) -> Option<&JsonPath> {
        let paths = self.shifted_paths.as_ref();
        let shifted = paths.and_then(|paths| paths.sources[source_index].as_ref());
        shifted.or(self.rule().sources[source_index].path.as_ref())
    }

    /// Returns the syntax that the rule was written in.
    pub fn syntax(&self) -> RuleSyntax {
        self.assigned.list.syntax
    }

    /// Returns the entry `name` of the `localFilePaths` that the task may read. For a rule on the
    /// `target` itself, that includes the files of each earlier config that has seen the target.
    pub fn find_local_file(
        &self,
        input: &EngineInput<'a>,
        target: &Resource,
        name: &str,
    ) -> Option<&'a LocalFile> {
        let file = self.get_local_files(input).get(name);
        if file.is_some() || self.assigned.list.declaring_resource.is_some() {
            return file;
        }
        let lists = input.rule_lists.iter().rev();
        lists
            .filter_map(|list| list.declaring_resource.as_deref())
            .filter(|config| {
                config.layers.is_earlier_config && config.can_select(target) != Some(false)
            })
            .find_map(|config| config.files.get(name))
    }

    /// Returns the entries of the `localFilePaths` that the task may read.
    pub fn get_local_files(&self, input: &EngineInput<'a>) -> &'a LocalFiles {
        match &self.assigned.list.declaring_resource {
            Some(declaring) => &declaring.files,
            None => input.files,
        }
    }

    /// Returns the span of the rule's `key`, or of the whole rule if it lacks that key.
    pub fn find_span(&self, key: &str) -> SourceSpan {
        self.assigned.find_span(key)
    }

    /// Whether the task expands an `ObjectTemplate` instead of writing fields.
    pub fn generates_resources(&self) -> bool {
        matches!(self.rule().operation, Operation::Generate(_))
    }

    /// Describes the fields that the task writes, as far as they are known before it runs.
    pub fn describe_fields(&self) -> String {
        match (self.rule().target_path(), &self.field) {
            (Some(path), _) => path.to_string(),
            (None, Some(field)) => field.to_string(),
            (None, None) => "$.spec.templates".into(),
        }
    }

    /// Returns the token of the rule, or a reference to the variable that it defines.
    pub fn describe_token(&self) -> Option<Text> {
        let rule = self.rule();
        match (&rule.fields, &self.assigned.list.variables) {
            (FieldSelector::Variable(name), Some(settings)) => {
                Some(Text::from(match settings.syntax {
                    VariableSyntax::Shell => format!("${{{name}}}"),
                    VariableSyntax::Kustomize => format!("$({name})"),
                }))
            }
            _ => rule.token.clone(),
        }
    }

    /// Returns the paths below the match of source `source_index` that the task reads. An empty
    /// path stands for the whole match.
    pub fn find_source_subpaths(&self, source_index: usize) -> Vec<NodePath> {
        match (&self.rule().operation, &self.template) {
            (Operation::Render(matrix), Some(template)) => {
                find_accessed_subpaths(&matrix.names[source_index], &template.variable_paths)
            }
            _ => vec![NodePath::default()],
        }
    }

    /// Returns the fields that the task may read, in the resources that `is_written` accepts.
    pub fn find_read_patterns(
        &self,
        is_written: impl Fn(ResourceIndex) -> bool,
    ) -> Vec<(ResourceIndex, PathPattern)> {
        let mut patterns = Vec::new();
        for (source_index, binding) in self.sources.iter().enumerate() {
            let Some(resource) = binding.resource_index() else {
                continue;
            };
            let Some(path) = self.get_source_path(source_index) else {
                continue;
            };
            if !is_written(resource) {
                continue;
            }
            let subpaths = self.find_source_subpaths(source_index);
            for pattern in build_read_patterns(path, &subpaths) {
                // A template reads the `stringData` of a Secret under `data`.
                if self.syntax() == RuleSyntax::Template
                    && matches!(pattern.first(), Some(PatternSegment::Child(key)) if key == "data")
                {
                    let mut string_data_pattern = pattern.clone();
                    string_data_pattern[0] = PatternSegment::Child("stringData".into());
                    patterns.push((resource, string_data_pattern));
                }
                patterns.push((resource, pattern));
            }
        }
        if self.generates_resources() {
            patterns.push((self.target, vec![PatternSegment::Child("spec".into())]));
        }
        patterns
    }
}

/// Returns the fields that reading `subpaths` below the matches of `path` depends on.
pub fn build_read_patterns(path: &JsonPath, subpaths: &[NodePath]) -> Vec<PathPattern> {
    let mut patterns = Vec::new();
    for subpath in subpaths {
        let mut pattern = path.pattern().clone();
        // After `..`, the depth of the match is unknown, so the subpath cannot narrow it.
        if !path.as_str().contains("..") {
            pattern.extend(subpath.iter().map(PatternSegment::from));
        }
        patterns.push(pattern);
    }
    if !subpaths.is_empty() {
        patterns.extend_from_slice(path.filter_dependencies());
    }
    patterns
}

/// Returns the paths below the matrix entry `entry_name` that `variable_paths` read.
pub fn find_accessed_subpaths(entry_name: &str, variable_paths: &[NodePath]) -> Vec<NodePath> {
    variable_paths
        .iter()
        .filter(|path| path.overlaps_keys(&["matrix", entry_name]))
        .map(|path| path.get(2..).unwrap_or_default().into())
        .collect()
}
