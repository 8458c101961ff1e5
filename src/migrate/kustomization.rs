//! [`Kustomization`], one layer's main file and the local paths that it lists.

use std::path::{Path, PathBuf};

use super::yaml_file::{YamlFile, get_string};
use crate::compose::get_list;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::fs::{canonicalize, to_display_path};
use crate::layers::find_kustomization_file;
use crate::yaml::Node;

/// The keys of the lists whose layers contribute objects to the build.
pub(super) const LAYER_KEYS: [&str; 3] = ["resources", "bases", "components"];
/// The keys of the lists that are migrated.
pub(super) const MIGRATED_KEYS: [&str; 2] = ["replacements", "vars"];

/// A parsed kustomization file.
pub(super) struct Kustomization {
    /// The canonical directory.
    pub directory: PathBuf,
    pub file: YamlFile,
    pub root: Node,
}

impl Kustomization {
    /// Reads the kustomization file in `directory`.
    pub fn read(directory: &Path) -> Result<Self, Diagnostic> {
        let directory = canonicalize(directory)?;
        let Some(path) = find_kustomization_file(&directory) else {
            let message = format!(
                "cannot find kustomization.yaml in `{}`",
                to_display_path(&directory).display()
            );
            return Err(Diagnostic::error(message).with_kind(DiagnosticKind::NotFound));
        };
        let file = YamlFile::read(&path)?;
        Ok(Self {
            directory,
            root: file.root(),
            file,
        })
    }

    /// Whether this is a Component, which modifies the objects of the layer that lists it.
    pub fn is_component(&self) -> bool {
        get_string(&self.root, "kind") == "Component"
    }

    /// Returns the canonical path that the list element `reference` names, if it exists locally.
    pub fn resolve_reference(&self, reference: &Node) -> Option<PathBuf> {
        self.directory.join(reference.as_str()?).canonicalize().ok()
    }

    /// Returns the canonical paths of the local files and directories in the lists `keys`.
    pub fn list_paths(&self, keys: &[&str]) -> Vec<PathBuf> {
        let references = keys.iter().flat_map(|key| get_list(&self.root, key));
        references
            .filter_map(|reference| self.resolve_reference(reference))
            .collect()
    }

    /// Returns the directories of the local layers in the lists `keys`.
    pub fn list_layers(&self, keys: &[&str]) -> Vec<PathBuf> {
        let mut paths = self.list_paths(keys);
        paths.retain(|path| path.is_dir());
        paths
    }
}
