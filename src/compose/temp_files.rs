//! Writes and copies files into temporary directories, without racing their removal on a signal.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use walkdir::WalkDir;

use super::cleanup;

/// Copies the file or directory `source` to `destination`.
///
/// As in `kustomize localize`, symlinks inside a directory are skipped.
pub(super) fn copy_tree(source: &Path, destination: &Path) -> anyhow::Result<()> {
    for entry in WalkDir::new(source) {
        let entry = entry.with_context(|| format!("cannot read {}", source.display()))?;
        let copied = if entry.depth() == 0 && source.is_file() {
            copy_file(source, destination)
        } else if entry.file_type().is_file() {
            let relative_path = entry.path().strip_prefix(source)?;
            copy_file(entry.path(), &destination.join(relative_path))
        } else {
            continue;
        };
        copied.with_context(|| format!("cannot copy {}", entry.path().display()))?;
    }
    Ok(())
}

fn copy_file(source: &Path, destination: &Path) -> std::io::Result<()> {
    // Collecting the components removes a trailing separator, which would denote a directory.
    let destination: PathBuf = destination.components().collect();
    replace_file(&destination, || fs::copy(source, &destination).map(drop))
}

/// Writes `content` to `path` in a temporary directory. A symlink there is replaced, not followed.
pub(super) fn write_file(path: &Path, content: &str) -> anyhow::Result<()> {
    replace_file(path, || fs::write(path, content))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Creates the parents of `path`, removes the file that is there, and calls `create`.
fn replace_file(path: &Path, create: impl FnOnce() -> std::io::Result<()>) -> std::io::Result<()> {
    let _guard = cleanup::delay_cleanup()?;
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    if path.symlink_metadata().is_ok() {
        fs::remove_file(path)?;
    }
    create()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn copy_tree_skips_symlinks_inside_directory() {
        let source = tempfile::tempdir().unwrap();
        let destination = tempfile::tempdir().unwrap();
        fs::write(source.path().join("file"), "content").unwrap();
        std::os::unix::fs::symlink("file", source.path().join("link")).unwrap();
        copy_tree(source.path(), destination.path()).unwrap();
        let names: Vec<_> = fs::read_dir(destination.path())
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect();
        assert_eq!(names, ["file"]);
    }
}
