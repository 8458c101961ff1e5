//! Copies the files of an [`Inventory`] to a new directory, atomically.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::TempDir;

use super::inventory::Inventory;
use super::mirror::Mirror;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fs::to_display_path;
use crate::layers::LayerReference;

/// Copies the files of `inventory` to `destination`, which becomes a partial copy of `scope`.
///
/// `target` is the directory that `inventory` was built from, and its path in the copy is returned.
/// `destination` must not exist, and is created only if every file can be copied.
pub fn copy_inventory(
    inventory: &Inventory,
    target: &Path,
    scope: &Path,
    destination: &Path,
) -> Result<PathBuf, Diagnostics> {
    if destination.symlink_metadata().is_ok() {
        let error = Diagnostic::error(format!(
            "the output directory `{}` already exists",
            destination.display()
        ));
        return Err(error
            .with_help("pass an output path that does not exist")
            .into());
    }
    let staging_directory = create_staging_directory(destination)?;
    let mirror = Mirror::new(canonicalize_argument(scope)?, staging_directory.path());
    let copied_target = destination.join(mirror.strip_scope(&canonicalize_argument(target)?)?);

    let mut diagnostics = Diagnostics::default();
    for absolute_path in &inventory.replay.absolute_paths {
        diagnostics.push(build_absolute_path_error(absolute_path));
    }
    for path in &inventory.replay.used_files {
        diagnostics.collect_result(mirror.copy_tree(path));
    }
    for entry in &inventory.entries {
        diagnostics.collect_result(mirror.copy_tree(&entry.path));
    }
    diagnostics.into_result()?;

    fs::rename(mirror.output_directory(), destination)
        .with_context(|| format!("cannot create {}", destination.display()))?;
    Ok(copied_target)
}

/// Creates a temporary directory next to `destination`, so that the final rename stays within one
/// file system.
fn create_staging_directory(destination: &Path) -> anyhow::Result<TempDir> {
    let parent = match destination.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };
    let parent = canonicalize_argument(parent)?;
    tempfile::Builder::new()
        .prefix(".localize-")
        .tempdir_in(&parent)
        .with_context(|| {
            format!(
                "cannot create a temporary directory in {}",
                parent.display()
            )
        })
}

/// Canonicalizes a `path` from the command line. An error shows it as the user typed it.
fn canonicalize_argument(path: &Path) -> anyhow::Result<PathBuf> {
    path.canonicalize()
        .with_context(|| format!("cannot find {}", path.display()))
}

fn build_absolute_path_error(absolute_path: &LayerReference) -> Diagnostic {
    Diagnostic::error(format!(
        "the absolute path `{}` in the layer `{}` would still refer to the original file",
        absolute_path.reference,
        to_display_path(&absolute_path.layer_directory).display()
    ))
    .with_help("make the path relative to the layer directory")
}
