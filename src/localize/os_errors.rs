//! Context for operating system errors.

use std::path::Path;

use anyhow::anyhow;

use crate::fs::to_display_path;

/// Formats the context `cannot <action> <path>`.
pub(super) fn format_failure(action: &str, path: &Path) -> String {
    format!("cannot {action} {}", to_display_path(path).display())
}

/// Converts an `error` from the traversal of `root` to `cannot read <failed path>: <cause>`.
pub(super) fn convert_walk_error(error: &walkdir::Error, root: &Path) -> anyhow::Error {
    let context = format_failure("read", error.path().unwrap_or(root));
    // The message of a `walkdir::Error` includes its path and cause, which would be printed twice.
    let cause = match error.io_error() {
        Some(io_error) => anyhow!("{io_error}"),
        None => anyhow!("{error}"),
    };
    cause.context(context)
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;
    use walkdir::WalkDir;

    use super::*;

    #[test]
    fn convert_walk_error_prints_path_and_cause_once() {
        let directory = TempDir::new().unwrap();
        let missing_path = directory.path().join("missing");
        let error = WalkDir::new(&missing_path)
            .into_iter()
            .next()
            .unwrap()
            .unwrap_err();

        let actual = format!("{:#}", convert_walk_error(&error, directory.path()));
        let cause = missing_path.metadata().unwrap_err();
        assert_eq!(
            actual,
            format!("{}: {cause}", format_failure("read", &missing_path))
        );
    }
}
