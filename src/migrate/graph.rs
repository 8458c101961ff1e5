//! [`LayerGraph`], a set of kustomizations and the inclusions between them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::kustomization::{Kustomization, LAYER_KEYS};
use crate::diagnostic::Diagnostic;

/// Kustomizations by canonical directory.
#[derive(Default)]
pub(super) struct LayerGraph {
    layers: BTreeMap<PathBuf, Kustomization>,
    /// For each directory, the layers that list it.
    parents: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
}

impl LayerGraph {
    /// Reads the kustomizations in the canonical directories `roots`, and all local layers that
    /// contribute objects to them.
    pub fn load(roots: &[PathBuf]) -> Result<Self, Diagnostic> {
        let mut graph = Self::default();
        let mut pending_directories = roots.to_vec();
        while let Some(directory) = pending_directories.pop() {
            if !graph.contains(&directory) {
                let kustomization = Kustomization::read(&directory)?;
                pending_directories.extend(kustomization.list_layers(&LAYER_KEYS));
                graph.insert(kustomization, &LAYER_KEYS);
            }
        }
        Ok(graph)
    }

    /// Adds `kustomization` as a parent of each layer in its lists `keys`.
    pub fn insert(&mut self, kustomization: Kustomization, keys: &[&str]) {
        for child in kustomization.list_layers(keys) {
            let parents = self.parents.entry(child).or_default();
            parents.insert(kustomization.directory.clone());
        }
        self.layers
            .insert(kustomization.directory.clone(), kustomization);
    }

    /// Whether the graph has a kustomization in `directory`.
    pub fn contains(&self, directory: &Path) -> bool {
        self.layers.contains_key(directory)
    }

    /// Iterates over the kustomizations in path order.
    pub fn iter(&self) -> impl Iterator<Item = &Kustomization> {
        self.layers.values()
    }

    /// Whether any kustomization of the graph lists `directory`.
    pub fn has_parent(&self, directory: &Path) -> bool {
        self.parents.contains_key(directory)
    }

    /// Whether `directory` contains a Component of the graph.
    pub fn is_component(&self, directory: &Path) -> bool {
        let layer = self.layers.get(directory);
        layer.is_some_and(Kustomization::is_component)
    }

    /// Returns `directory` and every layer that includes it, directly or indirectly.
    pub fn find_ancestors(&self, directory: &Path) -> BTreeSet<PathBuf> {
        self.traverse_parents(directory, |_| true)
    }

    /// Whether one build includes the layer in `directory` more than once.
    pub fn is_included_repeatedly(&self, directory: &Path) -> bool {
        self.find_ancestors(directory).iter().any(|layer| {
            let parents = self.parents.get(layer).into_iter().flatten();
            let mut includers = parents.flat_map(|parent| self.find_ancestors(parent));
            let mut distinct_includers = BTreeSet::new();
            includers.any(|includer| !distinct_includers.insert(includer))
        })
    }

    /// Returns the layers whose objects the kustomization in `directory` operates on: the layer
    /// itself, or for a Component each layer that applies it.
    pub fn find_hosts(&self, directory: &Path) -> BTreeSet<PathBuf> {
        let mut hosts = self.traverse_parents(directory, |layer| self.is_component(layer));
        hosts.retain(|layer| !self.is_component(layer));
        hosts
    }

    /// Returns the layers that are reachable from `start` through the parents of the layers that
    /// `should_expand` accepts.
    fn traverse_parents(
        &self,
        start: &Path,
        should_expand: impl Fn(&Path) -> bool,
    ) -> BTreeSet<PathBuf> {
        let mut visited = BTreeSet::new();
        let mut pending_directories = vec![start];
        while let Some(directory) = pending_directories.pop() {
            if visited.insert(directory.to_owned()) && should_expand(directory) {
                let parents = self.parents.get(directory).into_iter().flatten();
                pending_directories.extend(parents.map(PathBuf::as_path));
            }
        }
        visited
    }
}
