//! [`Mirror`], a partial copy of the scope directory with the same layout.
//!
//! Files are copied byte for byte with their permissions, and symlinks are recreated. Every
//! relative path therefore resolves as in the original, and no reference is rewritten.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::symlink;
use std::path::{self, Component, Path, PathBuf};

use anyhow::Context;
use relative_path::PathExt;
use walkdir::{DirEntry, WalkDir};

use super::os_errors::{convert_walk_error, format_failure};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::fs::to_display_path;

/// A copy of selected paths below a scope directory.
pub struct Mirror {
    /// The canonical directory that contains everything that may be copied.
    scope: PathBuf,
    /// The temporary parent of `output_directory`. It can be inside `scope`, and is never copied.
    staging_directory: PathBuf,
    /// The counterpart of `scope` in the copy.
    output_directory: PathBuf,
}

impl Mirror {
    /// Prepares a copy of `scope` inside `staging_directory`. Both paths must be canonical.
    pub fn new(scope: PathBuf, staging_directory: &Path) -> Self {
        Self {
            scope,
            staging_directory: staging_directory.into(),
            output_directory: staging_directory.join("copy"),
        }
    }

    /// The root directory of the copy.
    pub fn output_directory(&self) -> &Path {
        &self.output_directory
    }

    /// Copies the file or directory tree at `path`, and the targets of all symlinks in it.
    pub fn copy_tree(&self, path: &Path) -> Result<(), Diagnostic> {
        let canonical_path = self.copy_path_components(path)?;
        let entries = WalkDir::new(&canonical_path)
            .into_iter()
            .filter_entry(|entry| entry.path() != self.staging_directory);
        for entry in entries {
            let entry = entry.map_err(|error| convert_walk_error(&error, &canonical_path))?;
            self.copy_entry(&entry)?;
        }
        Ok(())
    }

    /// Returns `canonical_path` relative to the scope. Fails if it is outside the scope.
    pub fn strip_scope<'a>(&self, canonical_path: &'a Path) -> Result<&'a Path, Diagnostic> {
        canonical_path
            .strip_prefix(&self.scope)
            .map_err(|_| self.build_outside_scope_error(canonical_path))
    }

    /// Copies one directory, symlink or regular file. Other file types are skipped.
    fn copy_entry(&self, entry: &DirEntry) -> Result<(), Diagnostic> {
        let source = entry.path();
        let destination = self.output_directory.join(self.strip_scope(source)?);
        let file_type = entry.file_type();
        if file_type.is_dir() {
            fs::create_dir_all(&destination).with_context(|| format_failure("copy", source))?;
            return Ok(());
        }
        // Skipping what was already copied also ends the recursion through a symlink cycle.
        if destination.symlink_metadata().is_ok() {
            return Ok(());
        }
        if file_type.is_symlink() {
            self.copy_tree(source)?;
        } else if file_type.is_file() {
            copy_file(source, &destination).with_context(|| format_failure("copy", source))?;
        }
        Ok(())
    }

    /// Resolves `path` one component at a time, and recreates each directory and symlink that it
    /// traverses inside the scope. Returns the canonical path.
    fn copy_path_components(&self, path: &Path) -> Result<PathBuf, Diagnostic> {
        let context = || format_failure("copy", path);
        let mut resolved_path = PathBuf::new();
        for component in path::absolute(path).with_context(context)?.components() {
            let parent = resolved_path;
            let child = parent.join(component);
            resolved_path = child.canonicalize().with_context(context)?;
            let Ok(relative_parent) = parent.strip_prefix(&self.scope) else {
                continue;
            };
            let copied_parent = self.output_directory.join(relative_parent);
            fs::create_dir_all(&copied_parent).with_context(context)?;

            // A path that leaves the scope and re-enters it contains the name of the scope
            // directory, and the copy has a different name.
            if !resolved_path.starts_with(&self.scope) {
                let canonical_path = path.canonicalize().unwrap_or_else(|_| path.into());
                return Err(self.build_outside_scope_error(&canonical_path));
            }
            let copied_child = copied_parent.join(component);
            if matches!(component, Component::Normal(_))
                && child.is_symlink()
                && copied_child.symlink_metadata().is_err()
            {
                // The target is always relative, so that it stays inside the copy.
                let link_target = resolved_path.relative_to(&parent).with_context(context)?;
                symlink(link_target.to_path("."), &copied_child).with_context(context)?;
            }
        }
        Ok(resolved_path)
    }

    fn build_outside_scope_error(&self, path: &Path) -> Diagnostic {
        Diagnostic::error(format!(
            "the path to `{}` leaves the scope directory `{}`",
            to_display_path(path).display(),
            to_display_path(&self.scope).display()
        ))
        .with_kind(DiagnosticKind::PermissionDenied)
        .with_help("pass `--scope` with a directory that contains every layer")
    }
}

/// Copies a regular file with its permissions, and creates the parents of `destination`.
fn copy_file(source: &Path, destination: &Path) -> anyhow::Result<()> {
    if let Some(parent) = destination.parent() {
        fs::create_dir_all(parent)?;
    }
    fs::copy(source, destination)?;
    Ok(())
}

#[cfg(not(unix))]
fn symlink(_target: PathBuf, _link: &Path) -> anyhow::Result<()> {
    anyhow::bail!("copying symlinks is supported only on Unix")
}

#[cfg(all(test, unix))]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// Creates `scope/` in `root`, and a mirror whose staging directory is inside the scope.
    fn create_mirror(root: &TempDir) -> Mirror {
        let scope = root.path().canonicalize().unwrap().join("scope");
        for directory in ["data", "staging"] {
            fs::create_dir_all(scope.join(directory)).unwrap();
        }
        for file in ["data/a.txt", "data/b.txt", "../outside.txt"] {
            fs::write(scope.join(file), file).unwrap();
        }
        symlink(scope.join("data"), scope.join("link")).unwrap();
        symlink(".", scope.join("data/cycle")).unwrap();
        Mirror::new(scope.clone(), &scope.join("staging"))
    }

    fn list_copied_paths(mirror: &Mirror) -> Vec<String> {
        let root = mirror.output_directory();
        WalkDir::new(root)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter()
            .map(|entry| {
                entry
                    .unwrap()
                    .path()
                    .relative_to(root)
                    .unwrap()
                    .into_string()
            })
            .collect()
    }

    #[test]
    fn copy_tree_copies_only_required_paths() {
        let cases: [(&str, &[&str]); 3] = [
            ("data/a.txt", &["data", "data/a.txt"]),
            ("link/a.txt", &["data", "data/a.txt", "link"]),
            (
                ".",
                &["data", "data/a.txt", "data/b.txt", "data/cycle", "link"],
            ),
        ];
        for (path, expected) in cases {
            let root = TempDir::new().unwrap();
            let mirror = create_mirror(&root);
            mirror.copy_tree(&mirror.scope.join(path)).unwrap();
            assert_eq!(list_copied_paths(&mirror), expected, "{path}");
        }
    }

    #[test]
    fn copy_tree_makes_absolute_symlink_relative() {
        let root = TempDir::new().unwrap();
        let mirror = create_mirror(&root);
        mirror.copy_tree(&mirror.scope.join("link")).unwrap();
        let link_target = fs::read_link(mirror.output_directory().join("link")).unwrap();
        assert_eq!(link_target, Path::new("./data"));
    }

    #[test]
    fn copy_tree_rejects_missing_and_out_of_scope_paths() {
        let root = TempDir::new().unwrap();
        let mirror = create_mirror(&root);
        let cases = [
            ("../outside.txt", DiagnosticKind::PermissionDenied),
            ("../scope/data/a.txt", DiagnosticKind::PermissionDenied),
            ("data/missing.txt", DiagnosticKind::Io),
        ];
        for (path, expected) in cases {
            let error = mirror.copy_tree(&mirror.scope.join(path)).unwrap_err();
            assert_eq!(error.kind, expected, "{path}");
        }
    }
}
