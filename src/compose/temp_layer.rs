//! [`TempLayer`]: the temporary kustomization directory in which kustomize runs one step.
//!
//! kustomize reads no file outside its layer, so the files that a step names are copied into it.
//!
//! ```text
//! krm-splice-XXXXXX/<layer name>/     the layer
//!   files-<N>/<name>                  the Nth copied file or directory
//! ```

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use relative_path::PathExt;

use super::cleanup::PrivateDirectory;
use super::state::KindConfigurations;
use super::temp_files::{copy_tree, write_file};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::fs::{expand_path, read_source_file};
use crate::krm::Stream;
use crate::layers::{KindConfiguration, path_fields};
use crate::yaml::{self, Node};

/// The name of the kustomization file in a temporary layer.
pub(super) const KUSTOMIZATION_FILE: &str = "kustomization.yaml";

/// A private temporary directory that contains one layer. Dropping it deletes the directory.
pub(super) struct TempLayer {
    _root: PrivateDirectory,
    /// The canonical path of the layer.
    directory: PathBuf,
    copy_count: usize,
}

impl TempLayer {
    /// Creates an empty layer.
    ///
    /// Its directory has the same name as `original_layer`, because `ValueAddTransformer` can use
    /// that name as a value.
    pub fn new(original_layer: Option<&Path>) -> anyhow::Result<Self> {
        let layer_name = original_layer
            .and_then(Path::file_name)
            .map_or(Path::new("layer"), Path::new);
        let root = PrivateDirectory::new()?;
        let directory = root.path().join(layer_name);
        fs::create_dir(&directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        Ok(Self {
            _root: root,
            directory,
            copy_count: 0,
        })
    }

    /// The directory of the layer.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the path from this layer to `other_layer`. kustomize rejects absolute layer paths.
    pub fn get_relative_path(&self, other_layer: &Path) -> anyhow::Result<PathBuf> {
        let canonical_path = other_layer
            .canonicalize()
            .with_context(|| format!("cannot find {}", other_layer.display()))?;
        let relative_path = canonical_path
            .relative_to(&self.directory)
            .with_context(|| {
                format!(
                    "cannot compute a relative path to {}",
                    other_layer.display()
                )
            })?;
        Ok(relative_path.to_path(""))
    }

    /// Writes `content` to the file `name` in the layer.
    pub fn write_file(&self, name: &str, content: &str) -> anyhow::Result<()> {
        write_file(&self.directory.join(name), content)
    }

    /// Writes the layer's kustomization file.
    pub fn write_kustomization(&self, kustomization: &Node) -> anyhow::Result<()> {
        self.write_file(KUSTOMIZATION_FILE, &yaml::to_document(kustomization))
    }

    /// Copies the file or directory `source` into the layer, and returns its relative path there.
    ///
    /// The copy keeps its file name, which generators use as a key.
    pub fn import_path(&mut self, source: &Path) -> anyhow::Result<PathBuf> {
        self.copy_count += 1;
        let mut relative_path = PathBuf::from(format!("files-{}", self.copy_count));
        relative_path.push(source.file_name().unwrap_or_default());
        copy_tree(source, &self.directory.join(&relative_path))?;
        Ok(relative_path)
    }

    /// Copies the files that the plugin configs in `config_file` name from `source_layer`.
    ///
    /// Plugins resolve paths against their working directory, so the copies keep their paths.
    pub fn import_plugin_files(
        &self,
        config_file: &Path,
        source_layer: &Path,
    ) -> Result<(), Diagnostic> {
        for config in Stream::parse(read_source_file(config_file)?)?.resources() {
            for field in path_fields::find_config_paths(&config.node, None)? {
                if !field.is_remote() && !field.is_absolute() {
                    self.import_plugin_path(&field.path, source_layer)?;
                }
            }
        }
        Ok(())
    }

    /// Copies the files that match `path`, a path or glob relative to `source_layer`.
    fn import_plugin_path(&self, path: &str, source_layer: &Path) -> Result<(), Diagnostic> {
        for source in expand_path(source_layer, path)?.into_paths() {
            let relative_path = source.strip_prefix(source_layer).unwrap_or(Path::new(path));
            let destination = self.directory.join(relative_path);
            if destination.exists() && fs::read(&destination).ok() != fs::read(&source).ok() {
                let message = format!(
                    "plugins in two layers use different files with the same path `{path}`"
                );
                return Err(Diagnostic::error(message)
                    .with_kind(DiagnosticKind::Conflict)
                    .with_help("rename one of the files"));
            }
            copy_tree(&source, &destination)?;
        }
        Ok(())
    }

    /// Copies each file of `configurations` into the layer, and lists it in `kustomization`.
    pub fn import_kind_configurations(
        &mut self,
        kustomization: &mut Node,
        configurations: &KindConfigurations,
    ) -> anyhow::Result<()> {
        for KindConfiguration { key, file } in configurations {
            let mut paths = kustomization.get_items(key).to_vec();
            paths.push(self.import_path(file)?.display().to_string().into());
            kustomization.entry(key).set(paths);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_names_directory_after_original_layer() {
        for (original_layer, expected) in [(Some("overlays/prod"), "prod"), (None, "layer")] {
            let layer = TempLayer::new(original_layer.map(Path::new)).unwrap();
            assert!(layer.directory().ends_with(expected));
            assert!(layer.directory().is_dir());
        }
    }

    #[test]
    fn import_path_keeps_file_names_without_collisions() {
        let source = tempfile::tempdir().unwrap();
        let file = source.path().join("app.env");
        let mut layer = TempLayer::new(None).unwrap();
        for (content, expected) in [("A=1", "files-1/app.env"), ("A=2", "files-2/app.env")] {
            fs::write(&file, content).unwrap();
            assert_eq!(layer.import_path(&file).unwrap(), Path::new(expected));
            let copy = fs::read_to_string(layer.directory().join(expected)).unwrap();
            assert_eq!(copy, content);
        }
    }
}
