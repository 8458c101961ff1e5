//! [`RenderRecord`]: the annotations of one resource that let a later run restore its authored
//! form.

use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::field_entry::FieldEntry;
use super::key_entry::KeyEntry;
use super::legacy::LegacyEntry;
use super::optional_keys::{insert_list, insert_optional};
use super::source_entry::SourceEntry;
use crate::diagnostic::{Diagnostic, SourceSpan};
use crate::krm::{ObjectRef, Resource, annotations};
use crate::yaml::{self, Map, Node, Text};

/// The version that is written. All lower ones are read too.
const CURRENT_VERSION: i64 = 3;

/// `krm-splice.dev/rendered`, together with the entry annotation of each field.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RenderRecord {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    #[serde(skip)]
    pub fields: Vec<FieldEntry>,
    #[serde(skip)]
    pub keys: Vec<KeyEntry>,
    #[serde(rename = "fields")]
    pub legacy_fields: Vec<LegacyEntry>,
    pub sources: Vec<SourceEntry>,
    /// kpt's annotation as its author wrote it, if the annotation itself had to be rewritten.
    #[serde(rename = "authored")]
    pub original_annotation: Option<Text>,
    /// Whether kpt's annotation has entries that stand for deferred comments.
    #[serde(rename = "deferredComments")]
    pub has_deferred_comments: bool,
    /// The name before a rule changed it. References to the resource use this one.
    #[serde(rename = "authoredName")]
    pub authored_name: Option<Text>,
    /// The namespace before a rule changed it.
    #[serde(rename = "authoredNamespace")]
    pub authored_namespace: Option<Text>,
    /// The fields that the object's own rules left to a higher layer.
    #[serde(rename = "overridden")]
    pub overridden_fields: BTreeSet<Text>,
    /// Whether a higher layer changed what the object's own rules wrote.
    #[serde(rename = "needsLayers")]
    pub needs_layers: bool,
}

impl RenderRecord {
    /// Reads the record of `resource`. It is empty if the resource was never rendered.
    pub fn from_resource(resource: &Resource) -> Result<Self, Diagnostic> {
        let mut record = read_object_annotation(resource)
            .map_err(|cause| build_unreadable_error(cause, annotations::RENDERED))?;
        for (key, _) in annotations::iter(&resource.node) {
            if KeyEntry::is_stored_in(key) {
                record
                    .keys
                    .push(read_entry(resource, key, KeyEntry::from_node)?);
            } else if key.starts_with(annotations::FIELD_ENTRY_PREFIX) {
                record
                    .fields
                    .push(read_entry(resource, key, FieldEntry::from_node)?);
            }
        }
        Ok(record)
    }

    /// Whether the record describes any field.
    pub fn has_fields(&self) -> bool {
        !self.fields.is_empty() || !self.keys.is_empty() || !self.legacy_fields.is_empty()
    }

    /// Returns the entry for the source that `reference` names.
    pub fn find_object_source(&self, reference: &ObjectRef) -> Option<&SourceEntry> {
        if self.sources.is_empty() {
            return None;
        }
        self.find_source(&SourceEntry::compute_object_key(reference))
    }

    /// Returns the source entry with this `key`.
    pub fn find_source(&self, key: &str) -> Option<&SourceEntry> {
        self.sources.iter().find(|entry| entry.key == key)
    }

    /// Replaces the record in `resource` with this one. An empty record leaves no annotation.
    pub fn write_to(&self, resource: &mut Node) {
        let mut root = Map::default();
        root.insert("version", CURRENT_VERSION);
        insert_list(
            &mut root,
            "sources",
            self.sources.iter().map(SourceEntry::to_node),
        );
        insert_optional(&mut root, "authored", self.original_annotation.clone());
        if self.has_deferred_comments {
            root.insert("deferredComments", true);
        }
        insert_optional(&mut root, "authoredName", self.authored_name.clone());
        insert_optional(
            &mut root,
            "authoredNamespace",
            self.authored_namespace.clone(),
        );
        let overridden_fields = self.overridden_fields.iter().cloned();
        insert_list(&mut root, "overridden", overridden_fields.map(Node::from));
        if self.needs_layers {
            root.insert("needsLayers", true);
        }
        let is_empty = root.len() == 1 && !self.has_fields();

        if !is_empty {
            annotations::set(
                resource,
                annotations::RENDERED,
                yaml::to_document(&root.into()),
            );
        }
        let mut written_keys = FxHashSet::default();
        for entry in &self.fields {
            annotations::set(resource, &entry.annotation_key, entry.to_text());
            written_keys.insert(entry.annotation_key.as_str());
        }
        for entry in &self.keys {
            annotations::set(resource, &entry.annotation_key, entry.to_text());
            written_keys.insert(entry.annotation_key.as_str());
        }
        annotations::remove(resource, |key| {
            (is_empty && key == annotations::RENDERED)
                || (key.starts_with(annotations::FIELD_ENTRY_PREFIX) && !written_keys.contains(key))
        });
    }
}

fn read_object_annotation(resource: &Resource) -> Result<RenderRecord, Diagnostic> {
    let Some((root, span)) = resource.parse_yaml_annotation(annotations::RENDERED)? else {
        return Ok(RenderRecord::default());
    };
    let Some(version) = root.get("version") else {
        return Err(Diagnostic::error("the key `version` is missing"));
    };
    if !(1..=CURRENT_VERSION).any(|known| *version == Node::from(known)) {
        return Err(
            Diagnostic::error(format!("unknown version {}", yaml::to_json(version)))
                .with_help("a later release of krm-splice wrote it; upgrade this one"),
        );
    }
    yaml::deserialize_node(&root, &span)
}

/// Parses the annotation `key` of `resource`, and converts it with `from_node`.
fn read_entry<Entry>(
    resource: &Resource,
    key: &Text,
    from_node: fn(&Text, &Node, &SourceSpan) -> Result<Entry, Diagnostic>,
) -> Result<Entry, Diagnostic> {
    let add_context = |cause| build_unreadable_error(cause, key);
    let parsed = resource.parse_yaml_annotation(key).map_err(add_context)?;
    let (root, span) = parsed.unwrap_or_default();
    from_node(key, &root, &span).map_err(add_context)
}

fn build_unreadable_error(cause: Diagnostic, annotation_key: &str) -> Diagnostic {
    cause
        .without_snippet()
        .with_context(format!("cannot read `{annotation_key}`"))
        .with_help(format!(
            "undo the edit of the annotation `{annotation_key}`, or delete it and put the tokens \
             back"
        ))
}
