//! [`BuildReplay`], the state of one replay: the files read, the layers visited, and a
//! [`FunctionInvocation`] for each function that the build would run.
//!
//! The traversal itself is in `replay`.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::build_log::{BuildLog, format_layer_name};
use super::catalog::CatalogFunction;
use super::documents::{AuthoredDocuments, AuthoredNode};
use super::include_budget::IncludeBudget;
use super::kind_config::KindConfig;
use super::layer::{Layer, LayerId, LayerLevel, get_layer_directory};
use super::layer_cache::{LayerCache, VisitKey};
use super::path_fields::{self, PathField, PathRole};
use super::provenance::Provenance;
use super::references::{LayerReference, is_remote};
use super::tracked::TrackedResource;
use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceSpan};
use crate::fs::{canonicalize, read_source_file, to_display_path};
use crate::krm::{EditKind, LayerEdit, RenderState, Resource, Stream};
use crate::limits;
use crate::yaml::{Node, Text};

/// The greatest number of layers that can be nested in each other.
const MAX_LAYER_DEPTH: usize = 2 * limits::MAX_NESTING_DEPTH;

/// The state and the results of replaying a build from its files.
#[derive(Default)]
pub struct BuildReplay {
    /// Every file and directory that the build would read. The paths are not canonicalized.
    pub used_files: BTreeSet<PathBuf>,
    /// The references that the replay cannot follow, such as URLs and Git repositories.
    pub remote_references: BTreeSet<LayerReference>,
    /// The absolute paths, which in a copy of the layers would still refer to the original files.
    pub absolute_paths: BTreeSet<LayerReference>,
    /// The local files in the `resources` of the kustomizations.
    pub resource_files: BTreeSet<LayerReference>,
    /// The files that describe custom kinds to kustomize.
    pub kind_configurations: BTreeSet<KindConfiguration>,
    /// Whether any kustomization has `vars`.
    pub has_vars: bool,
    /// Every function invocation, innermost layers first.
    pub invocations: Vec<FunctionInvocation>,
    /// The runs of krm-splice and the deleted resources.
    pub log: BuildLog,
    /// The content of `kind_configurations`, and the `vars`.
    pub kind_config: KindConfig,
    /// The number of times that the replay has skipped a remote reference.
    pub(super) skipped_reference_count: usize,
    pub(super) documents: AuthoredDocuments,
    /// The ancestries of the opaque layers, in which something that cannot be replayed (a function,
    /// a chart or a remote base) may have created or renamed resources.
    pub opaque_layers: BTreeSet<Text>,
    /// If set, the visits to a layer are cached. The replay then serves only to list files.
    pub layer_cache: Option<LayerCache>,
    pub(super) include_budget: IncludeBudget,
    /// The parsed files, by canonical path.
    file_cache: HashMap<PathBuf, Stream>,
    /// The directory of each layer visit, in ID order.
    layer_directories: Arc<Vec<PathBuf>>,
    /// The canonical paths of the kustomizations and Compositions being visited, outermost first.
    include_stack: Vec<PathBuf>,
}

/// A file that describes custom kinds to kustomize.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KindConfiguration {
    /// The kustomization key that lists the file: `configurations` or `crds`.
    pub key: &'static str,
    pub file: PathBuf,
}

/// The non-empty documents of a file.
pub(super) struct FileDocuments {
    pub roots: Vec<Node>,
    /// The file that the spans of `roots` are relative to.
    pub text: SourceSpan,
}

/// One run of a function in the replayed build.
#[derive(Clone)]
pub struct FunctionInvocation {
    pub config: TrackedResource,
    /// The working directory under kustomize. `None` for a Composition step, whose paths are all
    /// resolved before it runs.
    pub working_directory: Option<PathBuf>,
    /// The Catalog entry for the kind of a Composition step.
    pub function: Option<CatalogFunction>,
    /// Whether the function runs in the [`LayerLevel::Root`] layer.
    pub is_root: bool,
    /// The input of a krm-splice function or a Composition, and empty for other functions. Unless
    /// `is_root` is set, it contains only the resources that may declare paths.
    pub input: Vec<TrackedResource>,
    /// The ancestries of the layers that may have added resources that `input` does not contain.
    pub opaque_layers: BTreeSet<Text>,
}

impl BuildReplay {
    /// Returns the provenance of `config`, which must come from this replay.
    pub fn get_provenance(&self, config: &TrackedResource) -> Provenance {
        Provenance::Replayed {
            config: Box::new(config.clone()),
            layer_directories: self.layer_directories.clone(),
        }
    }

    /// Finds the document in which the user wrote `node`, which is a node of `resource`.
    pub fn find_authored_node(
        &self,
        resource: &TrackedResource,
        node: &Node,
    ) -> Option<AuthoredNode> {
        let patch = self.documents.find(node, node.layer_id);
        patch.or_else(|| {
            let (_, original) = resource.resource.source_text()?;
            self.documents.find_in(node, original, &resource.text)
        })
    }

    /// Returns the resources in the file at `path`, and adds it to `used_files`.
    pub fn read_resources(&mut self, path: &Path) -> Result<Vec<Resource>, Diagnostic> {
        Ok(self.read_stream(path)?.resources())
    }

    /// Returns the content of the file at `path`, if the replay has parsed it.
    pub fn get_parsed_file(&self, path: &Path) -> Option<&Stream> {
        self.file_cache.get(&canonicalize(path).ok()?)
    }

    /// Tracks a `resource` that was not loaded by a replay. All its values are attributed to the
    /// layer in `directory`.
    pub fn track_resource(
        &mut self,
        resource: Resource,
        directory: &Path,
    ) -> Result<TrackedResource, Diagnostic> {
        let layer = self.add_layer(canonicalize(directory)?, "", LayerLevel::Root);
        Ok(TrackedResource::new(resource, &layer))
    }

    /// Adds `reference`, from the layer in `layer_directory`, to `remote_references`.
    pub fn record_remote_reference(&mut self, reference: &str, layer_directory: &Path) {
        self.remote_references.insert(LayerReference {
            reference: reference.into(),
            layer_directory: layer_directory.into(),
        });
    }

    /// Adds `path`, from the layer in `layer_directory`, to `absolute_paths`.
    pub fn record_absolute_path(&mut self, path: &str, layer_directory: &Path) {
        self.absolute_paths.insert(LayerReference {
            reference: path.into(),
            layer_directory: layer_directory.into(),
        });
    }

    /// Registers a visit to the layer in `directory`, and assigns it the next ID.
    pub(super) fn add_layer(
        &mut self,
        directory: PathBuf,
        parent_ancestry: &str,
        level: LayerLevel,
    ) -> Layer {
        Arc::make_mut(&mut self.layer_directories).push(directory.clone());
        let id = self.layer_directories.len() as LayerId;
        Layer {
            id,
            directory,
            ancestry: format!("{parent_ancestry}{id}/").into(),
            level,
        }
    }

    /// Returns the layer `layer_id`, which wrote part of `resource`, with the resource's ancestry.
    pub(super) fn get_resource_layer(
        &self,
        resource: &TrackedResource,
        layer_id: LayerId,
    ) -> Layer {
        let directory = get_layer_directory(&self.layer_directories, layer_id);
        Layer {
            id: layer_id,
            directory: directory.map_or_default(PathBuf::from),
            ancestry: resource.ancestry.clone(),
            level: LayerLevel::Nested,
        }
    }

    /// Returns the layer that wrote `entry`, a list element in the kustomization of `layer`.
    ///
    /// That is `layer`, unless the kustomization is a Composition step and an override wrote
    /// `entry`.
    pub(super) fn get_entry_layer(&self, entry: &Node, layer: &Layer) -> Layer {
        match get_layer_directory(&self.layer_directories, entry.layer_id) {
            Some(directory) => Layer {
                id: entry.layer_id,
                directory: directory.into(),
                ancestry: layer.ancestry.clone(),
                level: layer.level,
            },
            None => layer.clone(),
        }
    }

    /// Starts the replay of a kustomization or of the steps of a Composition.
    pub(super) fn begin_replay(&mut self) {
        self.log.begin_replay();
        if self.include_stack.is_empty() {
            self.include_budget = IncludeBudget::default();
        }
    }

    /// Applies the included layer `file` to `stream`, from the cache or else by calling `visit`.
    pub(super) fn include_layer(
        &mut self,
        file: &Path,
        stream: &mut Vec<TrackedResource>,
        visit: impl FnOnce(&mut Self, &mut Vec<TrackedResource>) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        // `file` itself can be a symlink that several layers share.
        let canonical_file = match (file.parent(), file.file_name()) {
            (Some(directory), Some(file_name)) => canonicalize(directory)?.join(file_name),
            _ => file.into(),
        };
        if let Some(cache) = &self.layer_cache {
            let key = VisitKey::new(&canonical_file, stream, &self.layer_directories);
            if cache.apply(&key, stream) {
                self.used_files.insert(file.into());
            } else {
                visit(self, stream)?;
                if let Some(cache) = &mut self.layer_cache {
                    cache.insert(key, stream, &self.layer_directories);
                }
            }
        } else {
            visit(self, stream)?;
        }
        self.include_budget.charge(&canonical_file, stream)
    }

    /// Calls `visit` with `file` on the include stack. Fails if `file` is already on the stack, or
    /// if the stack has [`MAX_LAYER_DEPTH`] entries.
    pub(super) fn with_cycle_check<T>(
        &mut self,
        file: &Path,
        visit: impl FnOnce(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let canonical_file = canonicalize(file)?;
        if self.include_stack.contains(&canonical_file) {
            return Err(build_cycle_error(&self.include_stack, &canonical_file));
        }
        if self.include_stack.len() >= MAX_LAYER_DEPTH {
            return Err(Diagnostic::error(format!(
                "the nesting depth of layers exceeds the limit of {MAX_LAYER_DEPTH}"
            ))
            .with_kind(DiagnosticKind::LimitExceeded));
        }
        self.include_stack.push(canonical_file);
        let result = visit(self);
        self.include_stack.pop();
        result
    }

    /// Joins `reference` to `layer_directory`, or returns `None` if it is remote. Remote references
    /// and absolute paths are recorded.
    pub(super) fn resolve_reference(
        &mut self,
        layer_directory: &Path,
        reference: &str,
    ) -> Option<PathBuf> {
        let path = layer_directory.join(reference);
        if is_remote(reference) && !path.exists() {
            self.record_remote_reference(reference, layer_directory);
            self.skipped_reference_count += 1;
            return None;
        }
        if Path::new(reference).is_absolute() {
            self.record_absolute_path(reference, layer_directory);
        }
        Some(path)
    }

    /// Returns the non-empty documents of the file `reference`, or `None` if it is remote.
    pub(super) fn read_documents(
        &mut self,
        layer_directory: &Path,
        reference: &str,
    ) -> Result<Option<FileDocuments>, Diagnostic> {
        let Some(file) = self.resolve_reference(layer_directory, reference) else {
            return Ok(None);
        };
        let stream = self.read_stream(&file)?;
        Ok(Some(FileDocuments {
            roots: stream
                .roots()
                .filter(|root| !root.is_null())
                .cloned()
                .collect(),
            text: SourceSpan::new(stream.source()),
        }))
    }

    /// Adds the [`PathRole::Data`] paths among `fields` to `used_files`. kustomize reads these
    /// files, but the replay does not need all of them.
    pub(super) fn record_data_files(&mut self, fields: &[PathField], layer_directory: &Path) {
        for field in fields.iter().filter(|field| field.role == PathRole::Data) {
            let Some(path) = self.resolve_reference(layer_directory, &field.path) else {
                continue;
            };
            // Helm creates `chartHome` and `configHome` if they are missing.
            let key = field.location.last().and_then(|segment| segment.as_key());
            let is_optional = matches!(key, Some("chartHome" | "configHome"));
            if !is_optional || path.exists() {
                self.used_files.insert(path);
            }
        }
    }

    /// Adds the default chart directory to `used_files`, if `config` uses it and it exists.
    pub(super) fn record_default_chart_home(&mut self, config: &Node, layer_directory: &Path) {
        let Some(chart_home) = path_fields::get_default_chart_home(config) else {
            return;
        };
        let path = layer_directory.join(chart_home);
        if path.exists() {
            self.used_files.insert(path);
        }
    }

    /// Whether an edit may change a resource that the replay lacks.
    pub(super) fn may_edit_unknown_resources(&self) -> bool {
        !self.opaque_layers.is_empty()
    }

    /// Records an edit of `layer`, if it may change a resource that the replay lacks.
    pub(super) fn log_edit(&mut self, layer: &Layer, kind: EditKind) {
        if !self.may_edit_unknown_resources() {
            return;
        }
        self.log.edits.push(LayerEdit {
            layer: format_layer_name(&layer.directory),
            ancestry: layer.ancestry.clone(),
            rank: self.log.get_next_rank(),
            follows_own_generator: self.opaque_layers.contains(&layer.ancestry),
            contains_object: false,
            kind,
        });
    }

    /// Records that the layer with `ancestry` may contain resources that the replay does not know.
    pub(super) fn mark_layer_opaque(&mut self, ancestry: &Text) {
        self.opaque_layers.insert(ancestry.clone());
    }

    /// Records that a remote Component, transformer or patch of `layer` has processed `stream`, and
    /// so may have written any value in it.
    pub(super) fn mark_provenance_unknown(
        &mut self,
        layer: &Layer,
        stream: &mut [TrackedResource],
    ) {
        self.mark_layer_opaque(&layer.ancestry);
        for resource in stream {
            resource.clear_provenance();
            resource.render_state = RenderState::Unrecorded;
        }
    }

    /// Adds `path` to `used_files` and returns its content. Each file is read and parsed once.
    fn read_stream(&mut self, path: &Path) -> Result<&Stream, Diagnostic> {
        self.used_files.insert(path.into());
        match self.file_cache.entry(canonicalize(path)?) {
            Entry::Occupied(entry) => Ok(entry.into_mut()),
            Entry::Vacant(entry) => {
                let stream = Stream::parse(read_source_file(entry.key())?)?;
                Ok(entry.insert(stream))
            }
        }
    }
}

impl FunctionInvocation {
    /// Creates an invocation without a working directory, Catalog entry or input.
    pub(super) fn new(config: TrackedResource, level: LayerLevel) -> Self {
        Self {
            config,
            working_directory: None,
            function: None,
            is_root: level == LayerLevel::Root,
            input: Vec::new(),
            opaque_layers: BTreeSet::new(),
        }
    }
}

/// Builds the error for including `repeated_file` while it is already on `include_stack`.
pub fn build_cycle_error(include_stack: &[PathBuf], repeated_file: &Path) -> Diagnostic {
    let cycle: Vec<String> = include_stack
        .iter()
        .map(PathBuf::as_path)
        .skip_while(|file| *file != repeated_file)
        .chain([repeated_file])
        .map(|file| to_display_path(file).display().to_string())
        .collect();
    Diagnostic::error(format!("the layers form a cycle: {}", cycle.join(" -> ")))
        .with_kind(DiagnosticKind::Cycle)
        .with_help("remove one of these references")
}
