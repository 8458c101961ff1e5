//! [`KeyWrites`], the map keys of one target in which tokens are replaced.
//!
//! The working copy of a target keeps its authored keys, so that the paths of its fields stay
//! valid. Readers and the output get a copy with the rendered keys.

use std::collections::BTreeMap;

use super::interpolated::InterpolatedString;
use super::path_map::remove_descendants;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::yaml::{Node, NodePath, PathSegment, Text};

/// The content of each written key, by the authored path of its map and then by its authored text.
#[derive(Default)]
pub struct KeyWrites(BTreeMap<NodePath, BTreeMap<Text, InterpolatedString>>);

impl KeyWrites {
    /// Whether no key is written.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the content of the last key of `path`, if it was written.
    pub fn get(&self, path: &[PathSegment]) -> Option<&InterpolatedString> {
        let (key, map_path) = path.split_last()?;
        self.0.get(map_path)?.get(key.as_key()?)
    }

    /// Returns the content of the last key of `path`, whether or not it was written.
    pub fn load(&self, path: &[PathSegment]) -> InterpolatedString {
        self.get(path).cloned().unwrap_or_else(|| {
            let key = path.last().and_then(PathSegment::as_key);
            InterpolatedString::new(key.unwrap_or_default())
        })
    }

    /// Sets the content of the last key of `path`.
    pub fn insert(&mut self, path: &[PathSegment], string: InterpolatedString) {
        if let Some((PathSegment::Key(key), map_path)) = path.split_last() {
            let keys = self.0.entry(map_path.into()).or_default();
            keys.insert(key.clone(), string);
        }
    }

    /// Forgets the keys at `path` and below it, since a rule has replaced that node.
    pub fn remove_descendants(&mut self, path: &NodePath) {
        remove_descendants(&mut self.0, path);
    }

    /// Returns the path of the map, the authored text and the content of each written key.
    pub fn iter(&self) -> impl Iterator<Item = (&NodePath, &Text, &InterpolatedString)> {
        self.0.iter().flat_map(|(map_path, keys)| {
            keys.iter()
                .map(move |(key, string)| (map_path, key, string))
        })
    }

    /// Converts `authored_path` to the path that its node has in the output.
    pub fn to_rendered_path(&self, authored_path: &NodePath) -> NodePath {
        let mut path = authored_path.clone();
        for depth in 0..path.len() {
            if let Some(string) = self.get(&authored_path[..=depth]) {
                path[depth] = PathSegment::Key(string.to_rendered_text().into());
            }
        }
        path
    }

    /// Shortens `rendered_path` to the first map in it that has written keys. The result is valid
    /// in the working copy, and contains the node at `rendered_path`.
    pub fn truncate_at_written_map<'p>(
        &self,
        rendered_path: &'p [PathSegment],
    ) -> &'p [PathSegment] {
        let mut prefixes = (0..rendered_path.len()).map(|depth| &rendered_path[..depth]);
        prefixes
            .find(|prefix| self.0.contains_key(*prefix))
            .unwrap_or(rendered_path)
    }

    /// Returns `root`, the working copy, with the rendered keys.
    pub fn apply_to(&self, mut root: Node) -> Result<Node, Diagnostic> {
        // An inner map goes first, while its path is still valid.
        for (map_path, keys) in self.0.iter().rev() {
            let Some(map) = root.get_by_path_mut(map_path).and_then(Node::as_map_mut) else {
                continue;
            };
            let get_new_key = |key: &Text| Some(keys.get(key)?.to_rendered_text().into());
            map.rename_keys(get_new_key).map_err(|key| {
                Diagnostic::error(format!("two keys of `{map_path}` become `{key}`"))
                    .with_kind(DiagnosticKind::Conflict)
                    .with_field(map_path)
                    .with_help("remove one of the entries, or give the tokens different values")
            })?;
        }
        Ok(root)
    }
}

/// Whether a token can change the last key of `path`. The keys that make up the structure of a
/// resource are excluded.
pub fn is_writable_key(path: &NodePath) -> bool {
    let minimum_length = if path.get_key(0) == Some("metadata") {
        3
    } else {
        2
    };
    path.len() >= minimum_length && matches!(path.last(), Some(PathSegment::Key(_)))
}
