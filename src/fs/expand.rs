//! Expands a file, directory or glob path to an [`ExpandedPath`], and loads the files' contents.
//!
//! Every file is checked with [`resolve_within_layer`].

use std::fs;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use relative_path::PathExt;
use walkdir::WalkDir;

use super::confine::resolve_within_layer;
use super::paths::{build_io_error, canonicalize, to_display_path};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::limits::{MAX_VALUE_BYTES, format_byte_count};
use crate::yaml::{Map, Node, Value};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// The glob pattern for every file below a directory.
const RECURSIVE_PATTERN: &str = "**";

/// The files that a path refers to.
#[derive(Debug)]
pub enum ExpandedPath {
    /// The path is a regular file.
    File(PathBuf),
    /// The path is a directory or a glob. The files are in depth-first order, sorted by name.
    Files(Vec<MatchedFile>),
}

/// One file of a directory or glob.
#[derive(Debug)]
pub struct MatchedFile {
    /// The path relative to the directory, or to the glob's base directory.
    name: String,
    path: PathBuf,
}

/// A glob, split at the last `/` before its first wildcard.
struct GlobParts<'a> {
    base_directory: &'a str,
    pattern: &'a str,
}

impl ExpandedPath {
    /// Returns the path of each file.
    pub fn into_paths(self) -> Vec<PathBuf> {
        match self {
            Self::File(path) => vec![path],
            Self::Files(files) => files.into_iter().map(|file| file.path).collect(),
        }
    }
}

/// Reads `path` in `layer_directory`. A file becomes its bytes, and a directory or glob becomes a
/// map from file name to bytes.
///
/// The total size of the files is limited to [`MAX_VALUE_BYTES`].
pub fn load_local_path(layer_directory: &Path, path: &str) -> Result<Node, Diagnostic> {
    let mut total_bytes = 0;
    match expand_path(layer_directory, path)? {
        ExpandedPath::File(file) => load_file(&file, path, &mut total_bytes),
        ExpandedPath::Files(files) => {
            let mut contents = Map::default();
            for file in files {
                contents.insert(file.name, load_file(&file.path, path, &mut total_bytes)?);
            }
            Ok(contents.into())
        }
    }
}

/// Lists the files that `path` refers to in `layer_directory`.
///
/// A directory may be empty, but a glob must match at least one file.
pub fn expand_path(layer_directory: &Path, path: &str) -> Result<ExpandedPath, Diagnostic> {
    let glob = split_glob(layer_directory, path);
    let base = glob.as_ref().map_or(path, |glob| glob.base_directory);
    let base_path = resolve_within_layer(layer_directory, base)?;
    if base_path.is_file() {
        return Ok(ExpandedPath::File(base_path));
    }

    let pattern = glob.as_ref().map_or(RECURSIVE_PATTERN, |glob| glob.pattern);
    let matcher = compile_glob(pattern, path)?;
    let files = find_matching_files(&canonicalize(layer_directory)?, &base_path, &matcher)?;
    if files.is_empty() && glob.is_some() {
        return Err(Diagnostic::error(format!(
            "the glob `{path}` matches no file in the layer directory `{}`",
            to_display_path(layer_directory).display()
        ))
        .with_kind(DiagnosticKind::NotFound));
    }
    Ok(ExpandedPath::Files(files))
}

/// Returns `None` if `path` is not a glob: it has no wildcard, or it exists under its literal name.
fn split_glob<'a>(layer_directory: &Path, path: &'a str) -> Option<GlobParts<'a>> {
    let wildcard_offset = path.find(WILDCARDS)?;
    if layer_directory.join(path).exists() {
        return None;
    }
    Some(match path[..wildcard_offset].rfind('/') {
        Some(slash_offset) => GlobParts {
            base_directory: &path[..=slash_offset],
            pattern: &path[slash_offset + 1..],
        },
        None => GlobParts {
            base_directory: ".",
            pattern: path,
        },
    })
}

/// Compiles `pattern`. An error names `declared_path`, the whole path as the user wrote it.
fn compile_glob(pattern: &str, declared_path: &str) -> Result<GlobMatcher, Diagnostic> {
    match GlobBuilder::new(pattern).literal_separator(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(Diagnostic::error(format!(
            "`{declared_path}` is not a valid glob: {}",
            error.kind()
        ))
        .with_kind(DiagnosticKind::Syntax)),
    }
}

/// Lists the files below `base_directory` whose relative paths match.
///
/// An entry that is unreadable or outside `canonical_layer` is an error only if it matches.
fn find_matching_files(
    canonical_layer: &Path,
    base_directory: &Path,
    matcher: &GlobMatcher,
) -> Result<Vec<MatchedFile>, Diagnostic> {
    let mut entries = WalkDir::new(base_directory)
        .min_depth(1)
        .max_depth(get_max_depth(matcher.glob().glob()))
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();

    let mut files = Vec::new();
    while let Some(entry) = entries.next() {
        let entry_path = match &entry {
            Ok(entry) => entry.path(),
            Err(error) => error.path().unwrap_or(base_directory),
        };
        let name = get_relative_name(entry_path, base_directory)?;
        if entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()) {
            if canonicalize(entry_path)?.starts_with(canonical_layer) {
                continue;
            }
            // Do not traverse a symlink to a directory outside the layer, so that not even the
            // file names there are used.
            entries.skip_current_dir();
        }
        if !matcher.is_match(&name) {
            continue;
        }
        if let Err(error) = &entry {
            // The text of `error` omits its cause.
            return Err(match error.io_error() {
                Some(cause) => build_io_error("read", entry_path, cause),
                None => Diagnostic::io_error("read", &to_display_path(entry_path), error),
            });
        }

        let path_in_layer = entry_path
            .strip_prefix(canonical_layer)
            .unwrap_or(entry_path);
        let path = resolve_within_layer(canonical_layer, &path_in_layer.to_string_lossy())?;
        files.push(MatchedFile { name, path });
    }
    Ok(files)
}

/// Returns the greatest number of path components that `pattern` can match.
fn get_max_depth(pattern: &str) -> usize {
    if pattern.contains(RECURSIVE_PATTERN) {
        usize::MAX
    } else {
        pattern.split('/').count()
    }
}

/// Returns `path` relative to `base_directory`, with `/` as the separator on every platform.
fn get_relative_name(path: &Path, base_directory: &Path) -> Result<String, Diagnostic> {
    match path.relative_to(base_directory) {
        Ok(relative_path) => Ok(relative_path.into_string()),
        Err(error) => Err(Diagnostic::io_error(
            "compute the relative path of",
            &to_display_path(path),
            error,
        )),
    }
}

/// Reads `file` and adds its size to `total_bytes`, the size so far of all files of
/// `declared_path`. The limit is checked before the file is read.
fn load_file(file: &Path, declared_path: &str, total_bytes: &mut u64) -> Result<Node, Diagnostic> {
    let metadata = fs::metadata(file).map_err(|error| build_io_error("read", file, &error))?;
    *total_bytes += metadata.len();
    if *total_bytes > MAX_VALUE_BYTES as u64 {
        let limit = format_byte_count(MAX_VALUE_BYTES);
        return Err(Diagnostic::error(format!(
            "the total size of `{declared_path}` exceeds the limit of {limit}"
        ))
        .with_kind(DiagnosticKind::LimitExceeded));
    }
    let bytes = fs::read(file).map_err(|error| build_io_error("read", file, &error))?;
    Ok(Value::Bytes(bytes.into()).into())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// Creates a layer in which each file contains its own path.
    fn create_layer() -> TempDir {
        let layer = TempDir::new().unwrap();
        fs::create_dir_all(layer.path().join("certs/old")).unwrap();
        fs::create_dir(layer.path().join("empty")).unwrap();
        for path in [
            "[x].txt",
            "certs/b.pem",
            "certs/a.pem",
            "certs/c.key",
            "certs/old/d.pem",
        ] {
            fs::write(layer.path().join(path), path).unwrap();
        }
        layer
    }

    fn list_file_names(layer_directory: &Path, path: &str) -> Vec<String> {
        match expand_path(layer_directory, path).unwrap() {
            ExpandedPath::Files(files) => files.into_iter().map(|file| file.name).collect(),
            ExpandedPath::File(file) => panic!("`{path}` expanded to the file {file:?}"),
        }
    }

    fn build_bytes_node(text: &str) -> Node {
        Value::Bytes(text.as_bytes().to_vec().into()).into()
    }

    #[test]
    fn expand_names_files_relative_to_base_directory() {
        let layer = create_layer();
        let cases: [(&str, &[&str]); 6] = [
            ("certs", &["a.pem", "b.pem", "c.key", "old/d.pem"]),
            ("certs/*.pem", &["a.pem", "b.pem"]),
            ("certs/**/*.pem", &["a.pem", "b.pem", "old/d.pem"]),
            ("certs/{a,c}.*", &["a.pem", "c.key"]),
            ("*/?.key", &["certs/c.key"]),
            ("empty", &[]),
        ];
        for (path, expected) in cases {
            assert_eq!(list_file_names(layer.path(), path), expected, "{path}");
        }
    }

    #[test]
    fn expand_rejects_invalid_globs() {
        let layer = create_layer();
        let cases = [
            ("certs/*.crt", DiagnosticKind::NotFound),
            ("missing/*", DiagnosticKind::NotFound),
            ("certs/[a", DiagnosticKind::Syntax),
            ("../*", DiagnosticKind::PermissionDenied),
        ];
        for (path, expected) in cases {
            assert_eq!(
                expand_path(layer.path(), path).unwrap_err().kind,
                expected,
                "{path}"
            );
        }
    }

    #[cfg(unix)]
    #[test]
    fn expand_rejects_symlink_out_of_layer_only_if_it_matches() {
        let layer = create_layer();
        let other_layer = create_layer();
        std::os::unix::fs::symlink(other_layer.path(), layer.path().join("certs/link")).unwrap();

        let names = list_file_names(layer.path(), "certs/**/*.pem");
        assert_eq!(names, ["a.pem", "b.pem", "old/d.pem"]);
        let error = expand_path(layer.path(), "certs").unwrap_err();
        assert_eq!(error.kind, DiagnosticKind::PermissionDenied);
    }

    #[test]
    fn load_returns_bytes_or_map_of_bytes() {
        let layer = create_layer();
        let cases = [
            ("certs/a.pem", build_bytes_node("certs/a.pem")),
            ("[x].txt", build_bytes_node("[x].txt")),
            (
                "certs/old",
                Node::from_iter([("d.pem", build_bytes_node("certs/old/d.pem"))]),
            ),
        ];
        for (path, expected) in cases {
            assert_eq!(
                load_local_path(layer.path(), path).unwrap(),
                expected,
                "{path}"
            );
        }
    }

    #[test]
    fn load_limits_total_size_of_directory() {
        let layer = TempDir::new().unwrap();
        for name in ["first", "second"] {
            let file = fs::File::create(layer.path().join(name)).unwrap();
            file.set_len(MAX_VALUE_BYTES as u64 / 2 + 1).unwrap();
        }
        assert!(load_local_path(layer.path(), "first").is_ok());
        let error = load_local_path(layer.path(), ".").err().unwrap();
        assert_eq!(error.kind, DiagnosticKind::LimitExceeded);
    }
}
