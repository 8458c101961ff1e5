//! [`LayerCache`], which lets a replay visit a layer once for each distinct input, however many
//! layers include it. Only a Component has an input.
//!
//! A build in which two overlays share a base at every level visits the innermost base an
//! exponential number of times. Every visit reads the same files, so a list of the files needs only
//! the first. The including layers still need the resources that can declare paths, because they
//! can patch those paths and pass them to a function.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::catalog;
use super::layer::get_layer_directory;
use super::path_fields;
use super::tracked::TrackedResource;
use crate::yaml::{self, NodePath, Text};

/// The configs that each visit to a layer yields.
///
/// The configs have no snapshots and the ancestry of the first visit, so they cannot decide the
/// scope of a `Splice`.
#[derive(Default)]
pub struct LayerCache(HashMap<VisitKey, Vec<TrackedResource>>);

/// Visits with equal keys need the same files, and yield the same configs.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct VisitKey {
    /// The kustomization or Composition.
    file: PathBuf,
    input: BTreeSet<ConfigState>,
}

/// The properties of a config that decide which patches apply to it, and which files it needs.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ConfigState {
    json: String,
    declaring_directory: Option<PathBuf>,
    /// The directory of the writing layer, for each node that another layer wrote.
    writing_directories: BTreeMap<NodePath, Option<PathBuf>>,
    names: Vec<Text>,
    namespaces: BTreeSet<Text>,
    replaced_metadata_paths: BTreeSet<Text>,
    has_resolved_paths: bool,
}

impl LayerCache {
    /// Replaces the configs in `stream` with those that the visit `key` yielded. Returns `false`,
    /// and changes nothing, if there was no such visit.
    pub(super) fn apply(&self, key: &VisitKey, stream: &mut Vec<TrackedResource>) -> bool {
        let Some(configs) = self.0.get(key) else {
            return false;
        };
        stream.retain(|resource| !may_need_files(resource));
        stream.extend_from_slice(configs);
        true
    }

    /// Stores the distinct configs in `stream`, which is the output of the visit `key`. Their
    /// snapshots are dropped, since a list of the files does not need them.
    pub(super) fn insert(
        &mut self,
        key: VisitKey,
        stream: &mut [TrackedResource],
        layer_directories: &[PathBuf],
    ) {
        let mut states = HashSet::new();
        let mut configs = Vec::new();
        for config in stream
            .iter_mut()
            .filter(|resource| may_need_files(resource))
        {
            if states.insert(ConfigState::new(config, layer_directories)) {
                config.snapshots = Vec::new();
                configs.push(config.clone());
            }
        }
        self.0.insert(key, configs);
    }
}

impl VisitKey {
    /// Identifies a visit to the layer `file` with the input `stream`.
    pub fn new(file: &Path, stream: &[TrackedResource], layer_directories: &[PathBuf]) -> Self {
        let configs = stream.iter().filter(|resource| may_need_files(resource));
        Self {
            file: file.into(),
            input: configs
                .map(|config| ConfigState::new(config, layer_directories))
                .collect(),
        }
    }
}

impl ConfigState {
    fn new(config: &TrackedResource, layer_directories: &[PathBuf]) -> Self {
        // Each visit has its own layer ID, so the directories are compared.
        let declaring_directory = get_layer_directory(layer_directories, config.declaring_layer_id);
        let mut writing_directories = BTreeMap::new();
        config
            .node()
            .walk(&mut NodePath::default(), &mut |path, node| {
                let directory =
                    get_layer_directory(layer_directories, config.get_writing_layer_id(node));
                if directory != declaring_directory {
                    writing_directories.insert(path.clone(), directory.map(PathBuf::from));
                }
            });
        Self {
            json: yaml::to_json(config.node()),
            declaring_directory: declaring_directory.map(PathBuf::from),
            writing_directories,
            names: config.id().names().cloned().collect(),
            namespaces: config.id().namespaces().cloned().collect(),
            replaced_metadata_paths: config.replaced_metadata_paths.iter().cloned().collect(),
            has_resolved_paths: config.has_resolved_paths,
        }
    }
}

/// Whether `resource` has path fields, can gain some from a Catalog or a patch, or is a Catalog.
fn may_need_files(resource: &TrackedResource) -> bool {
    let is_custom_config =
        TrackedResource::may_declare_paths(&resource.resource) && !resource.id().is_built_in();
    let fields = path_fields::find_config_paths(resource.node(), None);
    is_custom_config
        || catalog::is_catalog(resource.node())
        || !fields.is_ok_and(|fields| fields.is_empty())
}
