//! [`YamlFile`], a file that kustomize reads, and access to its keys in any letter case.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::compose::find_key;
use crate::diagnostic::{Diagnostic, SourceFile, SourceSpan};
use crate::fs::{canonicalize, read_source_file};
use crate::yaml::{self, Node, ParsedStream};

/// A parsed YAML file.
pub(super) struct YamlFile {
    /// The canonical path.
    pub path: PathBuf,
    pub source: Arc<SourceFile>,
    stream: ParsedStream,
}

impl YamlFile {
    /// Reads and parses the file at `path`.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let path = canonicalize(path)?;
        let source = read_source_file(&path)?;
        Self::parse(path, source)
    }

    /// Parses `source`, which is the content of `path` or inline YAML in it.
    pub fn parse(path: PathBuf, source: Arc<SourceFile>) -> Result<Self, Diagnostic> {
        let stream =
            yaml::parse(&source.text).map_err(|error| error.into_file_diagnostic(&source))?;
        Ok(Self {
            path,
            source,
            stream,
        })
    }

    /// Iterates over the roots of the documents that are not empty.
    pub fn roots(&self) -> impl Iterator<Item = &Node> {
        let documents = self.stream.documents.iter();
        documents
            .map(|document| &document.root)
            .filter(|root| !root.is_null())
    }

    /// Returns the root of the first document that is not empty, or null.
    pub fn root(&self) -> Node {
        self.roots().next().cloned().unwrap_or_default()
    }

    /// Returns the location of `node`, which must be part of this file.
    pub fn get_span(&self, node: &Node) -> SourceSpan {
        SourceSpan::new(&self.source).with_span(node.span())
    }

    /// Returns the text of the file after `edit` has modified [`Self::root`].
    pub fn rewrite_root(&self, edit: impl FnOnce(&mut Node)) -> Result<String, Diagnostic> {
        let documents = self.stream.documents.iter();
        let mut roots: Vec<_> = documents
            .map(|document| Some(document.root.clone()))
            .collect();
        if let Some(root) = roots.iter_mut().flatten().find(|root| !root.is_null()) {
            edit(root);
        }
        let rewritten = yaml::rewrite_stream(&self.source.text, &self.stream, &roots, &[], None)
            .map_err(|error| error.with_context(format!("cannot edit {}", self.source.name)))?;
        Ok(rewritten.to_string())
    }
}

/// Returns the value of `key` in any letter case, unless it is null.
pub(super) fn get_field<'a>(node: &'a Node, key: &str) -> Option<&'a Node> {
    let value = node.get(&find_key(node, key));
    value.filter(|value| !value.is_null())
}

/// Returns the string at `key` in any letter case, or the empty string.
pub(super) fn get_string<'a>(node: &'a Node, key: &str) -> &'a str {
    node.get_str(&find_key(node, key))
}
