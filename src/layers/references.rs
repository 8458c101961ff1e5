//! Classifies references, such as the entries of `resources`, and finds a layer's main file.
//!
//! A reference is a local path, a remote URL or inline YAML.

use std::path::{Path, PathBuf};

use crate::fs::read_source_file;
use crate::krm::{Stream, get_api_group};

const KUSTOMIZATION_FILE_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

const COMPOSITION_FILE_NAMES: [&str; 2] = ["composition.yaml", "composition.yml"];

const CROSSPLANE_GROUP: &str = "apiextensions.crossplane.io";

const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The suffixes that identify the first segment of `github.com/org/repo` as a host name.
const HOST_SUFFIXES: [&str; 4] = [".com", ".org", ".io", ".net"];

/// A reference together with the layer that contains it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LayerReference {
    /// The path or URL, as it is written.
    pub reference: String,
    pub layer_directory: PathBuf,
}

/// Returns the kustomization file in `directory`, if there is one.
pub fn find_kustomization_file(directory: &Path) -> Option<PathBuf> {
    find_first_file(directory, &KUSTOMIZATION_FILE_NAMES)
}

/// Returns the Composition file in the directory `path`, or `path` itself if it is such a file.
///
/// Crossplane has a kind and a customary file with the same name. Such a file is a plain manifest.
pub fn find_composition_file(path: &Path) -> Option<PathBuf> {
    let has_composition_name = COMPOSITION_FILE_NAMES
        .iter()
        .any(|name| path.ends_with(name));
    let file = if has_composition_name && path.is_file() {
        path.into()
    } else {
        find_first_file(path, &COMPOSITION_FILE_NAMES)?
    };
    if contains_crossplane_object(&file) {
        return None;
    }
    Some(file)
}

/// Whether `reference` has the syntax of a URL or a Git repository.
///
/// This does not access the file system. A local path can have the same syntax.
pub fn is_remote(reference: &str) -> bool {
    if reference.contains("://") || reference.starts_with("git::") || reference.contains("?ref=") {
        return true;
    }
    let Some((first_segment, _)) = reference.split_once('/') else {
        return false;
    };
    first_segment.contains('@')
        || HOST_SUFFIXES
            .iter()
            .any(|suffix| first_segment.ends_with(suffix))
}

/// Whether `reference` is YAML or JSON text, which some fields accept instead of a path.
pub fn is_inline_yaml(reference: &str) -> bool {
    reference.contains('\n')
        || reference.contains(": ")
        || (reference.starts_with('{') && reference.contains("\":"))
}

/// Whether `file` has the extension of a YAML or JSON file.
pub fn has_manifest_extension(file: &Path) -> bool {
    let extension = file.extension().and_then(|extension| extension.to_str());
    MANIFEST_EXTENSIONS.contains(&extension.unwrap_or_default())
}

fn find_first_file(directory: &Path, file_names: &[&str]) -> Option<PathBuf> {
    file_names
        .iter()
        .map(|name| directory.join(name))
        .find(|file| file.is_file())
}

fn contains_crossplane_object(file: &Path) -> bool {
    let Ok(stream) = read_source_file(file).and_then(Stream::parse) else {
        return false;
    };
    stream
        .roots()
        .any(|root| get_api_group(root.get_str("apiVersion")) == CROSSPLANE_GROUP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_remote_detects_urls_and_repositories() {
        let cases = [
            ("https://example.com/app.yaml", true),
            ("git::example/repo", true),
            ("git@example.com:org/repo", true),
            ("example.com/org/repo", true),
            ("repo?ref=v1", true),
            ("example.com", false),
            ("crds/example.com/widget.yaml", false),
            ("../base", false),
        ];
        for (reference, expected) in cases {
            assert_eq!(is_remote(reference), expected, "{reference}");
        }
    }

    #[test]
    fn is_inline_yaml_distinguishes_documents_from_paths() {
        let cases = [
            ("kind: Service", true),
            ("- a\n- b", true),
            (r#"{"kind":"Service"}"#, true),
            ("{a,b}.yaml", false),
            ("patches/a:b.yaml", false),
        ];
        for (reference, expected) in cases {
            assert_eq!(is_inline_yaml(reference), expected, "{reference}");
        }
    }
}
