//! [`SourceEntry`]: what the record keeps about a source that its reference alone would not find.

use serde::Deserialize;

use super::optional_keys::{insert_flag, insert_list, insert_optional};
use crate::krm::{ObjectRef, Selector};
use crate::yaml::{Map, Node, Text};

/// A source that kustomize renamed or moved, or that a finished build no longer contains.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct SourceEntry {
    /// From [`Self::compute_object_key`], [`Self::compute_selector_key`] or
    /// [`Self::compute_file_key`].
    #[serde(rename = "source")]
    pub key: Text,
    /// The final name, if it differs from the one in the reference.
    pub name: Option<Text>,
    /// The final namespace, if it differs from the one that the reference implies.
    pub namespace: Option<Text>,
    /// Whether the source is a file or a local-config resource.
    #[serde(rename = "local")]
    pub is_local: bool,
    /// The name of the `Splice` or `ApplyTimeMutation` that reads the source, if one does.
    pub declared_in: Option<Text>,
    /// For a local source, a checksum of each rule and field that it was read for.
    #[serde(rename = "fills")]
    pub write_checksums: Vec<Text>,
    /// For a local source in the `from` of `variables`, the path of each key that was read.
    pub variable_paths: Vec<Text>,
}

impl SourceEntry {
    /// Returns the key for a resource, which is its address as in kpt's comments.
    pub fn compute_object_key(reference: &ObjectRef) -> Text {
        let ObjectRef {
            group, kind, name, ..
        } = reference;
        match reference.namespace.as_str() {
            "" => format!("{group}/{kind}/{name}").into(),
            namespace => format!("{group}/namespaces/{namespace}/{kind}/{name}").into(),
        }
    }

    /// Returns the key for the resource that the `sourceSelector` `selector` matches.
    pub fn compute_selector_key(selector: &Selector) -> Text {
        format!("selector:{selector}").into()
    }

    /// Returns the key for the entry `name` of `localFilePaths`.
    pub fn compute_file_key(name: &str) -> Text {
        format!("file:{name}").into()
    }

    /// Returns `reference` with the name and namespace that it was resolved to.
    pub fn apply_to(&self, reference: &ObjectRef) -> ObjectRef {
        let mut resolved = reference.clone();
        if let Some(name) = &self.name {
            resolved.name = name.clone();
        }
        if let Some(namespace) = &self.namespace {
            resolved.namespace = namespace.clone();
        }
        resolved
    }

    /// Returns the stored form of the entry.
    pub(super) fn to_node(&self) -> Node {
        let mut map = Map::default();
        map.insert("source", self.key.clone());
        insert_optional(&mut map, "name", self.name.clone());
        insert_optional(&mut map, "namespace", self.namespace.clone());
        insert_flag(&mut map, "local", self.is_local);
        insert_optional(&mut map, "declaredIn", self.declared_in.clone());
        insert_list(&mut map, "fills", self.write_checksums.iter().cloned());
        insert_list(
            &mut map,
            "variablePaths",
            self.variable_paths.iter().cloned(),
        );
        map.into()
    }
}
