//! [`KeyEntry`], the annotation that describes one map key in which tokens were replaced.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::checksum::{ChecksumLength, compute_checksum};
use super::optional_keys::insert_declarers;
use super::rendered_text::RenderedText;
use crate::diagnostic::{Diagnostic, SourceSpan};
use crate::krm::annotations;
use crate::yaml::{self, Map, Node, Text};

/// Follows [`annotations::FIELD_ENTRY_PREFIX`] in the annotation key of a [`KeyEntry`].
const KEY_MARKER: &str = "key-";

/// All that is needed to turn one rendered key back into its authored form.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KeyEntry {
    /// The key of the annotation that stores the entry.
    #[serde(skip)]
    pub annotation_key: Text,
    /// A JSONPath to the map, in which all keys are as they were authored.
    pub path: Text,
    /// For each token, the name of the `Splice` that declares its rule.
    #[serde(default)]
    pub declared_in: BTreeMap<Text, Text>,
    /// The text of the key. It is always stored verbatim.
    pub key: RenderedText,
}

impl KeyEntry {
    /// Returns the annotation key for the key `authored_key` of the map at `path`.
    pub fn compute_annotation_key(path: &str, authored_key: &str) -> Text {
        let checksum = compute_checksum(&format!("{path}\n{authored_key}"), ChecksumLength::Full);
        [annotations::FIELD_ENTRY_PREFIX, KEY_MARKER, &checksum]
            .concat()
            .into()
    }

    /// Whether `annotation_key` stores a [`KeyEntry`].
    pub(super) fn is_stored_in(annotation_key: &str) -> bool {
        let suffix = annotation_key.strip_prefix(annotations::FIELD_ENTRY_PREFIX);
        suffix.is_some_and(|suffix| suffix.starts_with(KEY_MARKER))
    }

    /// Returns the key as it was rendered.
    pub fn rendered_key(&self) -> &str {
        self.key.as_verbatim().unwrap_or_default()
    }

    /// Reads the annotation `annotation_key`, whose parsed value is `root`.
    pub(super) fn from_node(
        annotation_key: &Text,
        root: &Node,
        span: &SourceSpan,
    ) -> Result<Self, Diagnostic> {
        let mut entry: Self = yaml::deserialize_node(root, span)?;
        if entry.key.as_verbatim().is_none() {
            return Err(Diagnostic::error("`key` lacks the field `rendered`"));
        }
        entry.annotation_key = annotation_key.clone();
        Ok(entry)
    }

    /// Returns the value of the annotation.
    pub(super) fn to_text(&self) -> String {
        let mut map = Map::default();
        map.insert("path", self.path.clone());
        insert_declarers(&mut map, &self.declared_in);
        map.insert("key", self.key.to_node());
        yaml::to_document(&map.into())
    }
}
