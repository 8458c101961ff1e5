//! Canonical paths for comparisons, and short paths for messages.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use relative_path::PathExt;

use crate::diagnostic::{Diagnostic, DiagnosticKind};

/// Returns the absolute form of `path` with all symlinks resolved. The path must exist.
pub fn canonicalize(path: &Path) -> Result<PathBuf, Diagnostic> {
    path.canonicalize()
        .map_err(|error| build_io_error("find", path, &error))
}

/// Returns `path` relative to the working directory, for use in messages and listings.
pub fn to_display_path(path: &Path) -> PathBuf {
    static WORKING_DIRECTORY: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::current_dir().ok());

    match WORKING_DIRECTORY.as_deref() {
        Some(working_directory) => shorten_path(path, working_directory),
        None => path.into(),
    }
}

/// Builds the error `cannot <action> <path>: <error>`.
pub(super) fn build_io_error(action: &str, path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::io_error(action, &to_display_path(path), error).with_kind(classify_io_error(error))
}

/// Distinguishes a missing file from other operating system failures.
pub(super) fn classify_io_error(error: &io::Error) -> DiagnosticKind {
    match error.kind() {
        io::ErrorKind::NotFound => DiagnosticKind::NotFound,
        _ => DiagnosticKind::Io,
    }
}

/// Makes an absolute `path` relative to `base_directory`, unless the result would have at least
/// as many `..` components as `path` has components.
fn shorten_path(path: &Path, base_directory: &Path) -> PathBuf {
    if !path.is_absolute() {
        return path.into();
    }
    let Ok(relative_path) = path.relative_to(base_directory) else {
        return path.into();
    };
    if relative_path.as_str().is_empty() {
        return ".".into();
    }

    let parent_count = relative_path
        .components()
        .filter(|component| component.as_str() == "..")
        .count();
    if parent_count < path.components().count() {
        relative_path.to_path("")
    } else {
        path.into()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn shorten_path_prefers_short_relative_paths() {
        let cases = [
            ("/repo/overlays/prod", "."),
            ("/repo/overlays/prod/ca.pem", "ca.pem"),
            ("/repo/base/ca.pem", "../../base/ca.pem"),
            ("/etc/hosts", "/etc/hosts"),
            ("base/ca.pem", "base/ca.pem"),
        ];
        for (path, expected) in cases {
            let actual = shorten_path(Path::new(path), Path::new("/repo/overlays/prod"));
            assert_eq!(actual, Path::new(expected), "{path}");
        }
    }
}
