//! [`PassContext`], the state that all groups of one pass share across threads.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::model::{EngineInput, EngineOptions, RuleAssignments, Taint};
use super::renames::Renames;
use super::value_cache::ValueCache;
use super::variables::VariableIndex;
use super::visibility::RuleVisibility;
use crate::diagnostic::Diagnostic;
use crate::formats::{EmbeddedDocument, Format};
use crate::krm::{Resource, ResourceIndex, ResourceLookup, collect_schemas};
use crate::limits;
use crate::parallel::Cache;
use crate::record::{RenderRecord, SourceEntry};
use crate::rules::RuleList;
use crate::schema::SchemaCatalog;
use crate::yaml::{NodePath, Text};

/// The taints of the resources that each `ObjectTemplate` generated, by the name of the template.
pub type TemplateTaints = HashMap<Text, Vec<Taint>>;

/// The input of one pass, and its caches.
pub struct PassContext<'a> {
    /// The resources before any write.
    pub resources: &'a [Resource],
    pub lookup: ResourceLookup<'a>,
    pub schemas: SchemaCatalog,
    pub input: EngineInput<'a>,
    pub assignments: RuleAssignments<'a>,
    pub variables: VariableIndex<'a>,
    pub renames: &'a Renames,
    pub template_taints: &'a TemplateTaints,
    /// Whether kustomize has renamed or moved any resource.
    pub has_renamed_resources: bool,
    /// The names of generated resources, with the hash that kustomize will append.
    pub hashed_names: Cache<ResourceIndex, Text>,
    pub documents: Cache<(DocumentKey, Format), Arc<EmbeddedDocument>>,
    pub computed_values: ValueCache,
    /// The result of each `sourceSelector`, by its scope and text.
    pub selected_sources: Cache<String, Result<ResourceIndex, Diagnostic>>,
    /// The lists that [`ListId::Shared`](super::model::ListId::Shared) refers to.
    pub shared_lists: &'a [&'a RuleList],
    rule_visibility: OnceLock<RuleVisibility>,
    written_byte_count: AtomicUsize,
}

/// Identifies a parsed source document.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum DocumentKey {
    /// The document in a string field of a resource.
    Field(ResourceIndex, NodePath),
    /// The file with this path.
    File(String),
    /// The document in a string of the file, or a file of the directory, with this path.
    FileField(String, NodePath),
}

impl<'a> PassContext<'a> {
    /// Creates a context with empty caches. `lookup` indexes `resources`.
    pub fn new(
        resources: &'a [Resource],
        lookup: ResourceLookup<'a>,
        input: EngineInput<'a>,
        shared_lists: &'a [&'a RuleList],
        assignments: RuleAssignments<'a>,
        template_taints: &'a TemplateTaints,
        renames: &'a Renames,
    ) -> Self {
        Self {
            resources,
            lookup,
            schemas: collect_schemas(resources),
            input,
            assignments,
            variables: VariableIndex::default(),
            renames,
            template_taints,
            has_renamed_resources: resources
                .iter()
                .any(|resource| resource.id.history.is_some()),
            hashed_names: Cache::default(),
            documents: Cache::default(),
            computed_values: ValueCache::default(),
            selected_sources: Cache::default(),
            shared_lists,
            rule_visibility: OnceLock::new(),
            written_byte_count: AtomicUsize::new(0),
        }
    }

    /// Returns the options of the run.
    pub fn options(&self) -> &'a EngineOptions {
        self.input.options
    }

    /// Returns what this run knows about the rules of other runs. It is computed on first use.
    pub fn get_rule_visibility(&self) -> &RuleVisibility {
        self.rule_visibility
            .get_or_init(|| RuleVisibility::new(self.resources, self.input))
    }

    /// Whether a previous run read the file `name` for the target with this `record`, and the file
    /// belongs to the config of another run.
    pub fn is_file_unavailable(&self, record: &RenderRecord, name: &str) -> bool {
        !self.input.files.contains_key(name)
            && record
                .find_source(&SourceEntry::compute_file_key(name))
                .is_some()
            && self.get_rule_visibility().may_have_other_file(name)
    }

    /// Counts `byte_count` more bytes towards the output limit.
    pub fn add_written_bytes(&self, byte_count: usize) {
        self.written_byte_count
            .fetch_add(byte_count, Ordering::Relaxed);
    }

    /// Whether the values written so far exceed the limit for one run.
    pub fn exceeds_output_limit(&self) -> bool {
        self.written_byte_count.load(Ordering::Relaxed) > limits::MAX_INPUT_BYTES
    }
}
