//! [`OtherKustomizations`]: the kustomizations of a Git repository that are not being migrated.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::declarations::Declarations;
use super::graph::LayerGraph;
use super::kustomization::{Kustomization, LAYER_KEYS};
use crate::compose::PLUGIN_FIELDS;

/// The kustomizations that share a repository with the migrated layers, but are not among them.
#[derive(Default)]
pub(super) struct OtherKustomizations {
    /// All kustomizations of the repositories, including the migrated ones.
    graph: LayerGraph,
    /// The other kustomizations, except for Components and ignored ones.
    overlays: BTreeSet<PathBuf>,
    /// The replacement and configuration files that the other kustomizations list.
    listed_files: BTreeSet<PathBuf>,
}

impl OtherKustomizations {
    /// Scans each Git repository that contains a layer of `migrated`. Kustomizations in or below
    /// `ignored_directories` do not count as overlays.
    ///
    /// An unreadable directory or an invalid kustomization is skipped, since it cannot be built.
    pub fn scan(migrated: &LayerGraph, ignored_directories: &[PathBuf]) -> Self {
        let repositories: BTreeSet<&Path> = migrated
            .iter()
            .filter_map(|layer| find_repository(&layer.directory))
            .collect();
        let mut others = Self::default();
        for directory in repositories.into_iter().flat_map(list_directories) {
            let Ok(kustomization) = Kustomization::read(&directory) else {
                continue;
            };
            let is_ignored = ignored_directories
                .iter()
                .any(|ignored| directory.starts_with(ignored));
            if !migrated.contains(&directory) {
                others.record_listed_files(&kustomization);
                if is_ignored {
                    continue;
                }
                if !kustomization.is_component() {
                    others.overlays.insert(directory);
                }
            }
            let keys = [LAYER_KEYS, PLUGIN_FIELDS].concat();
            others.graph.insert(kustomization, &keys);
        }
        others
    }

    /// Returns the outermost overlays that include the layer in `directory`.
    pub fn find_overlays(&self, directory: &Path) -> BTreeSet<PathBuf> {
        let mut overlays = self.graph.find_ancestors(directory);
        overlays.retain(|overlay| self.overlays.contains(overlay));
        let is_included = |overlay: &PathBuf| {
            let mut ancestors = self.graph.find_ancestors(overlay).into_iter();
            ancestors.any(|ancestor| ancestor != *overlay && self.overlays.contains(&ancestor))
        };
        overlays.retain(|overlay| !is_included(overlay));
        overlays
    }

    /// Whether another kustomization reads replacements or configurations from `file`.
    pub fn is_listed(&self, file: &Path) -> bool {
        self.listed_files.contains(file)
    }

    fn record_listed_files(&mut self, kustomization: &Kustomization) {
        let files = Declarations::read(kustomization).unwrap_or_default().files;
        self.listed_files
            .extend(files.into_iter().map(|file| file.path));
        self.listed_files
            .extend(kustomization.list_paths(&["configurations"]));
    }
}

/// Returns the root of the Git working tree that contains `directory`.
pub(super) fn find_repository(directory: &Path) -> Option<&Path> {
    let mut ancestors = directory.ancestors();
    ancestors.find(|ancestor| ancestor.join(".git").exists())
}

/// Iterates over the directories of the working tree `repository`, without following symlinks.
fn list_directories(repository: &Path) -> impl Iterator<Item = PathBuf> {
    WalkDir::new(repository)
        .into_iter()
        .filter_entry(|entry| entry.file_type().is_dir() && entry.file_name() != ".git")
        .flatten()
        .map(walkdir::DirEntry::into_path)
}
