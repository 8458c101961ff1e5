//! [`TreeCopy`]: a temporary copy of the files of a kustomization, without krm-splice's functions.
//!
//! The copy has the layout and the symlinks of the original below its own root. Every relative
//! path therefore resolves as in the original, and kustomize's load restrictions apply unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use relative_path::PathExt;

use super::cleanup::{self, PrivateDirectory};
use super::kustomization_file::{PLUGIN_FIELDS, find_key, read_kustomization};
use super::permissions::Permissions;
use super::temp_files::write_file;
use super::temp_layer::KUSTOMIZATION_FILE;
use crate::config;
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::fs::{canonicalize, read_source_file};
use crate::krm::{ResourceId, Stream, to_plain_stream};
use crate::layers::{self, BuildReplay};
use crate::localize::{Inventory, Mirror};
use crate::yaml::{self, Node};

/// A private copy of the files that kustomize reads. Dropping it deletes the copy.
pub struct TreeCopy {
    mirror: Mirror,
    _directory: PrivateDirectory,
}

/// The kinds and names of the function configs to remove from one layer.
type ConfigNames<'a> = BTreeSet<(&'a str, &'a str)>;

impl TreeCopy {
    /// Copies the build of the canonical `directory`, which `replay` has replayed.
    pub fn create(
        directory: &Path,
        replay: &BuildReplay,
        permissions: &Permissions,
    ) -> Result<Self, Diagnostic> {
        let copy = Self::create_empty(directory)?;
        copy.copy_files(directory, replay, permissions)?;

        let mut removed_configs = BTreeMap::<_, ConfigNames>::new();
        for invocation in &replay.invocations {
            let id = invocation.config.id();
            if let Some(layer) = &invocation.working_directory
                && is_removed(id, permissions)
            {
                if id.kind == config::SPLICE && !invocation.config.is_spec_known() {
                    return Err(build_unknown_config_error(id));
                }
                let names = removed_configs.entry(layer).or_default();
                names.insert((id.kind.as_str(), id.name.as_str()));
            }
        }
        for (layer, names) in removed_configs {
            copy.remove_configs(layer, &names, permissions)?;
        }
        Ok(copy)
    }

    /// Creates a copy without files of the file system that contains the canonical `directory`.
    pub fn create_empty(directory: &Path) -> anyhow::Result<Self> {
        let temp_directory = PrivateDirectory::new()?;
        let file_system_root = directory.ancestors().last().unwrap_or(directory);
        Ok(Self {
            mirror: Mirror::new(file_system_root.into(), temp_directory.path()),
            _directory: temp_directory,
        })
    }

    /// The directory that corresponds to the root of the file system.
    pub fn root(&self) -> &Path {
        self.mirror.output_directory()
    }

    /// Returns the counterpart of `canonical_path` in the copy.
    pub fn map_path(&self, canonical_path: &Path) -> Result<PathBuf, Diagnostic> {
        Ok(self.root().join(self.mirror.strip_scope(canonical_path)?))
    }

    /// Calls `edit` with the kustomization of the canonical `layer`, and its directory in the copy.
    pub fn edit_kustomization(
        &self,
        layer: &Path,
        edit: impl FnOnce(&mut Node, &Path) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let directory = self.map_path(layer)?;
        // A Composition's inline Kustomization has no file, and is run by that Composition.
        let Some(file) = layers::find_kustomization_file(&directory) else {
            return Ok(());
        };
        let mut kustomization = read_kustomization(&file)?;
        edit(&mut kustomization.node, &directory)?;
        Ok(write_file(&file, &kustomization.to_yaml()?)?)
    }

    /// If `permissions` allow plugins, which can run or read any file, links every other entry of
    /// the copied directories to its original. Nothing may be written to the copy afterwards.
    pub fn link_remaining_files(&self, permissions: &Permissions) -> anyhow::Result<()> {
        if permissions.enable_exec {
            #[cfg(unix)]
            self.link_entries(Path::new("/"))?;
        }
        Ok(())
    }

    #[cfg(unix)]
    fn link_entries(&self, directory: &Path) -> anyhow::Result<()> {
        let Ok(entries) = directory.read_dir() else {
            return Ok(());
        };
        for entry in entries {
            let original = entry?.path();
            let copy = self.root().join(original.strip_prefix("/")?);
            match copy.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => self.link_entries(&original)?,
                Ok(_) => {}
                Err(_) => std::os::unix::fs::symlink(&original, &copy)?,
            }
        }
        Ok(())
    }

    fn copy_files(
        &self,
        directory: &Path,
        replay: &BuildReplay,
        permissions: &Permissions,
    ) -> Result<(), Diagnostic> {
        let mut paths = replay.used_files.clone();
        // A function's declared files must be inside their layer, which a link is not. An invalid
        // declaration is left for that function to report.
        if permissions.enable_exec
            && let Ok(inventory) = Inventory::from_directory(directory)
        {
            paths.extend(inventory.entries.into_iter().map(|entry| entry.path));
        }
        self.copy_paths(&paths, permissions)
    }

    /// Copies the files in `paths`, and the directories too if `permissions` allow their readers.
    pub fn copy_paths(
        &self,
        paths: &BTreeSet<PathBuf>,
        permissions: &Permissions,
    ) -> Result<(), Diagnostic> {
        let may_read_directories = permissions.enable_exec || permissions.enable_helm;
        for path in paths {
            // kustomize reports a missing file itself.
            if path.is_file() || (may_read_directories && path.is_dir()) {
                let _guard = cleanup::delay_cleanup().map_err(anyhow::Error::from)?;
                self.mirror.copy_tree(path)?;
            }
        }
        Ok(())
    }

    /// Removes the configs in `names` from the plugins that the canonical `layer` lists.
    fn remove_configs(
        &self,
        layer: &Path,
        names: &ConfigNames,
        permissions: &Permissions,
    ) -> Result<(), Diagnostic> {
        self.edit_kustomization(layer, |kustomization, directory| {
            for field in PLUGIN_FIELDS {
                let key = find_key(kustomization, field);
                if kustomization.get_items(&key).is_empty() {
                    continue;
                }
                let mut entries = Vec::new();
                for (index, entry) in kustomization.get_items(&key).iter().enumerate() {
                    let reference = entry.as_str().unwrap_or_default();
                    let path = layer.join(reference);
                    if layers::is_inline_yaml(reference) {
                        match filter_configs(reference, permissions)? {
                            Some(configs) if configs.is_empty() => {}
                            Some(configs) => entries.push(configs.into()),
                            None => entries.push(entry.clone()),
                        }
                    } else if path.is_dir() && Path::new(reference).is_relative() {
                        let name = format!(".krm-splice-{field}-{index}");
                        self.write_filter_layer(&directory.join(&name), &path, names)?;
                        entries.push(name.into());
                    } else {
                        self.filter_file(&path, permissions)?;
                        entries.push(entry.clone());
                    }
                }
                kustomization.entry(&key).set(entries);
            }
            Ok(())
        })
    }

    /// Removes the configs from the copy of `path`, unless it is remote.
    fn filter_file(&self, path: &Path, permissions: &Permissions) -> Result<(), Diagnostic> {
        if path.is_file()
            && let Some(configs) = filter_configs(&read_source_file(path)?.text, permissions)?
        {
            write_file(&self.map_path(&canonicalize(path)?)?, &configs)?;
        }
        Ok(())
    }

    /// Writes a kustomization to `directory` that yields the configs of `source`, except `names`.
    ///
    /// The files of `source` are not edited, because its patches may need the configs.
    fn write_filter_layer(
        &self,
        directory: &Path,
        source: &Path,
        names: &ConfigNames,
    ) -> Result<(), Diagnostic> {
        let mut patches = Vec::new();
        for &(kind, name) in names {
            let target = Node::from_iter([
                ("group", regex::escape(config::GROUP).into()),
                ("kind", kind.into()),
                ("name", regex::escape(name).into()),
            ]);
            let patch = "{$patch: delete, kind: Any, metadata: {name: any}}";
            patches.push(Node::from_iter([
                ("target", target),
                ("patch", patch.into()),
            ]));
        }
        let copied_source = self.map_path(&canonicalize(source)?)?;
        let reference = copied_source
            .relative_to(directory)
            .map_err(anyhow::Error::from)?;
        let kustomization = Node::from_iter([
            ("resources", vec![Node::from(reference.as_str())].into()),
            ("patches", patches.into()),
        ]);
        let file = directory.join(KUSTOMIZATION_FILE);
        Ok(write_file(&file, &yaml::to_document(&kustomization))?)
    }
}

/// Whether the function config `id` is withheld from kustomize.
///
/// A `PathResolver` serves other programs, so it stays if those may run.
fn is_removed(id: &ResourceId, permissions: &Permissions) -> bool {
    id.is_kind(config::GROUP, config::SPLICE)
        || (id.is_kind(config::GROUP, config::PATH_RESOLVER) && !permissions.enable_exec)
}

/// The rules of a withheld config come from the replay, which must therefore know them.
fn build_unknown_config_error(id: &ResourceId) -> Diagnostic {
    Diagnostic::error(format!(
        "cannot read the function config {id}, because a function, a replacement or a remote \
         layer modifies it"
    ))
    .with_help(
        "modify it with a local patch; or remove its function annotation, mark it as local config \
         and list it under `resources`",
    )
}

/// Returns the YAML stream `text` without the withheld configs, or `None` if it has none.
fn filter_configs(text: &str, permissions: &Permissions) -> Result<Option<String>, Diagnostic> {
    let mut configs = Stream::parse(SourceFile::new("inline YAML", text))?.resources();
    let original_count = configs.len();
    configs.retain(|config| !is_removed(&config.id, permissions));
    if configs.len() == original_count {
        return Ok(None);
    }
    Ok(Some(to_plain_stream(&configs)?.to_string()))
}
