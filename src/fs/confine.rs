//! Path confinement: after symlinks are resolved, a path must be inside its layer's directory.

use std::path::{Path, PathBuf};
use std::{fs, io};

use relative_path::RelativePath;

use super::paths::{canonicalize, classify_io_error, to_display_path};
use crate::diagnostic::{Diagnostic, DiagnosticKind, format_suggestion};

/// Joins `path` to the canonical form of `layer_directory`.
///
/// Fails unless the result resolves to a regular file or a directory inside `layer_directory`.
/// Symlinks in `path` are resolved for that check only; the returned path still contains them.
pub fn resolve_within_layer(layer_directory: &Path, path: &str) -> Result<PathBuf, Diagnostic> {
    let canonical_layer = canonicalize(layer_directory)?;
    let joined_path: PathBuf = canonical_layer.join(path).components().collect();
    let canonical_path = match joined_path.canonicalize() {
        Ok(canonical_path) => canonical_path,
        // A `..` path out of the layer gets the same error whether or not its target exists.
        Err(_) if RelativePath::new(path).normalize().starts_with("..") => {
            return Err(build_outside_layer_error(layer_directory, path));
        }
        Err(error) => {
            let suggestion = suggest_sibling(&canonical_layer, &joined_path);
            return Err(build_unreadable_path_error(
                &canonical_layer,
                path,
                &error,
                suggestion,
            ));
        }
    };

    if !canonical_path.starts_with(&canonical_layer) {
        return Err(build_outside_layer_error(layer_directory, path));
    }
    if path.is_empty() || !(canonical_path.is_file() || canonical_path.is_dir()) {
        return Err(Diagnostic::error(format!(
            "the path `{path}` is neither a regular file nor a directory"
        )));
    }
    Ok(joined_path)
}

/// Suggests a similar file name from the parent directory of `missing_path`. A directory outside
/// `canonical_layer` is not listed.
fn suggest_sibling(canonical_layer: &Path, missing_path: &Path) -> Option<String> {
    let directory = missing_path.parent()?.canonicalize().ok()?;
    if !directory.starts_with(canonical_layer) {
        return None;
    }
    let sibling_names: Vec<String> = fs::read_dir(directory)
        .ok()?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .collect();
    let missing_name = missing_path.file_name().and_then(|name| name.to_str());
    format_suggestion(
        missing_name.unwrap_or_default(),
        sibling_names.iter().map(String::as_str),
    )
}

fn build_outside_layer_error(layer_directory: &Path, path: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "the path `{path}` resolves outside its layer directory `{}`",
        to_display_path(layer_directory).display()
    ))
    .with_kind(DiagnosticKind::PermissionDenied)
    .with_help(
        "move the file into that directory, or set the path in the layer that contains the file",
    )
}

fn build_unreadable_path_error(
    layer_directory: &Path,
    path: &str,
    error: &io::Error,
    suggestion: Option<String>,
) -> Diagnostic {
    Diagnostic::error(format!(
        "cannot read `{path}` in the layer directory `{}`: {error}",
        to_display_path(layer_directory).display()
    ))
    .with_kind(classify_io_error(error))
    .with_optional_help(suggestion)
    .with_help(
        "a path is relative to the directory of the kustomization, kpt package or Composition \
         that sets it",
    )
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;
    use std::os::unix::net::UnixListener;

    use tempfile::TempDir;

    use super::*;

    /// Creates `layer/`, with symlinks that stay inside it and symlinks into `layer-sibling/`.
    fn create_tree() -> TempDir {
        let tree = TempDir::new().unwrap();
        let root = tree.path();
        fs::create_dir_all(root.join("layer/certs")).unwrap();
        fs::create_dir(root.join("layer-sibling")).unwrap();
        fs::write(root.join("layer/certs/ca.pem"), "").unwrap();
        fs::write(root.join("layer-sibling/key.pem"), "").unwrap();
        symlink("certs/ca.pem", root.join("layer/inner-link")).unwrap();
        symlink("../layer-sibling/key.pem", root.join("layer/outer-link")).unwrap();
        symlink("../layer-sibling", root.join("layer/outer-directory")).unwrap();
        symlink("layer", root.join("layer-link")).unwrap();
        tree
    }

    #[test]
    fn resolve_accepts_paths_inside_layer() {
        let tree = create_tree();
        let layer = tree.path().join("layer").canonicalize().unwrap();
        let absolute_path = layer.join("certs/ca.pem");
        let cases = [
            (".", ""),
            ("certs", "certs"),
            ("./certs//ca.pem", "certs/ca.pem"),
            ("inner-link", "inner-link"),
            ("../layer/certs", "../layer/certs"),
            (absolute_path.to_str().unwrap(), "certs/ca.pem"),
        ];
        for (path, expected) in cases {
            for layer_name in ["layer", "layer-link"] {
                let actual = resolve_within_layer(&tree.path().join(layer_name), path).unwrap();
                assert_eq!(actual, layer.join(expected), "{path} in {layer_name}");
            }
        }
    }

    #[test]
    fn resolve_rejects_paths_outside_layer() {
        let tree = create_tree();
        let absolute_path = tree.path().join("layer-sibling/key.pem");
        let paths = [
            "..",
            "../layer-sibling/key.pem",
            "../layer-sibling/missing.pem",
            "certs/../../layer-sibling/key.pem",
            "outer-link",
            "outer-directory/key.pem",
            absolute_path.to_str().unwrap(),
        ];
        for path in paths {
            let error = resolve_within_layer(&tree.path().join("layer"), path).unwrap_err();
            assert_eq!(error.kind, DiagnosticKind::PermissionDenied, "{path}");
        }
    }

    #[test]
    fn resolve_rejects_empty_path_and_special_file() {
        let tree = create_tree();
        let layer = tree.path().join("layer");
        let _listener = UnixListener::bind(layer.join("socket")).unwrap();
        for path in ["", "socket"] {
            let error = resolve_within_layer(&layer, path).unwrap_err();
            assert_eq!(error.kind, DiagnosticKind::InvalidInput, "{path}");
        }
    }

    #[test]
    fn resolve_suggests_only_names_inside_layer() {
        let tree = create_tree();
        let cases = [
            ("certs/ca.pen", "ca.pem", true),
            ("outer-directory/key.pen", "key.pem", false),
        ];
        for (path, similar_name, is_suggested) in cases {
            let error = resolve_within_layer(&tree.path().join("layer"), path).unwrap_err();
            let help = error.help.as_deref().unwrap();
            assert_eq!(error.kind, DiagnosticKind::NotFound, "{path}");
            assert_eq!(help.contains(similar_name), is_suggested, "{path}: {help}");
        }
    }
}
