//! What remains known about a previous run after its fields were restored.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnostic::{Diagnostic, DiagnosticKind};

use crate::engine::model::{
    AllowedSecrets, FieldRef, InterpolatedString, Taint, find_overlapping, is_below_any,
};
use crate::jsonpath::JsonPath;
use crate::krm::{Resource, ResourceId};
use crate::record::FieldEntry;
use crate::yaml::{NodePath, PathSegment, Text};

/// Decides which recorded values stay, because this run lacks their rule or their local source.
pub trait Retention {
    /// Whether the values of `token` stay. For a template, `token` is its tags.
    fn retains_token(&self, entry: &FieldEntry, token: &str) -> bool;

    /// Whether the value that was written whole to `path` stays.
    fn retains_value(&self, entry: &FieldEntry, path: &NodePath) -> bool;
}

/// A field that had a record entry.
pub struct RecordedField {
    pub field: FieldRef,
    pub entry: FieldEntry,
    /// The tokens or tags that were put back. Each must be replaced again by this run.
    pub restored_tokens: Vec<Text>,
    /// The content of the field, if some of its values were retained.
    pub retained_string: Option<InterpolatedString>,
    /// Whether the field was written whole, and was left as it is.
    pub is_retained_value: bool,
}

/// A key that had a record entry.
pub struct RestoredKey {
    /// The authored path of the map entry.
    pub path: NodePath,
    pub annotation_key: Text,
    /// The key with its retained values, and with its other tokens put back.
    pub string: InterpolatedString,
    /// The tokens that were put back. Each must be replaced again by this run.
    pub restored_tokens: Vec<Text>,
}

/// The result of restoring one resource.
#[derive(Default)]
pub struct PreviousRender {
    /// Keyed by [`FieldRef::to_full_path`]. Fields that `create` added are removed and not listed.
    pub fields: BTreeMap<NodePath, RecordedField>,
    /// The fields that were written whole, or contain such a field, and still have that value.
    pub inserted_paths: BTreeSet<NodePath>,
    /// The Secrets whose retained data this run may copy.
    pub allowed_secrets: AllowedSecrets,
    pub keys: Vec<RestoredKey>,
}

impl PreviousRender {
    /// Returns the content of the field at `full_path`, if it still contains recorded values.
    pub fn get_retained_string(&self, full_path: &NodePath) -> Option<&InterpolatedString> {
        self.fields.get(full_path)?.retained_string.as_ref()
    }

    /// Accepts that `token`, or else the whole field at `full_path`, stays as it was restored,
    /// because the source of its rule is optional and now absent.
    pub fn accept_restored(&mut self, full_path: &NodePath, token: Option<&Text>) {
        let Some(recorded) = self.fields.get_mut(full_path) else {
            return;
        };
        recorded
            .restored_tokens
            .retain(|restored| Some(restored) != token);
        let has_original = recorded
            .entry
            .as_value()
            .is_some_and(|value| value.original.is_some());
        if has_original && !recorded.field.is_secret && !recorded.is_retained() {
            self.fields.remove(full_path);
        }
    }

    /// Whether the string at `path` is a value that a previous run inserted.
    pub fn is_inserted_text(&self, path: &[PathSegment]) -> bool {
        is_below_any(path, &self.inserted_paths)
    }

    /// Returns the fields that `path` matched until they were written, and that could not be
    /// restored to a value that it matches.
    pub fn find_selected_paths(&self, path: &JsonPath) -> Vec<NodePath> {
        if !path.filter_overlaps_result() {
            return Vec::new();
        }
        let was_selected = |recorded: &&RecordedField| {
            let value = recorded.entry.as_value();
            value.is_some_and(|value| value.selected_by.as_deref() == Some(path.as_str()))
        };
        let selected = self.fields.values().filter(was_selected);
        selected
            .map(|recorded| recorded.field.path.clone())
            .collect()
    }

    /// Returns the Secrets whose data is in the retained values that overlap `path`.
    pub fn find_retained_taints(&self, path: &[PathSegment]) -> Vec<Taint> {
        let mut taints = Vec::new();
        for (_, recorded) in find_overlapping(&self.fields, path) {
            if recorded.is_retained() {
                for source in &recorded.entry.secret_sources {
                    taints.push(parse_taint(source, &self.allowed_secrets));
                }
            }
        }
        taints
    }

    /// Whether some field still contains Secret data that a previous run wrote.
    pub fn has_retained_secrets(&self) -> bool {
        let mut fields = self.fields.values();
        fields.any(|recorded| recorded.is_retained() && recorded.entry.is_secret)
    }
}

impl RecordedField {
    /// Whether the field still contains a recorded value.
    pub fn is_retained(&self) -> bool {
        self.is_retained_value || self.retained_string.is_some()
    }

    /// Reports that no rule wrote the field of `resource` again, or replaced its `token`.
    pub fn build_removed_rule_error(&self, resource: &Resource, token: Option<&str>) -> Diagnostic {
        let written = match token {
            Some(token) => format!("replaced `{token}` in"),
            None => "wrote".into(),
        };
        let mut span = resource.find_span(|root| root.get_by_path(&self.field.path));
        if self.entry.is_secret {
            span = span.without_snippet();
        }
        Diagnostic::error(format!(
            "the rule that {written} `{}` of {} was removed, or no longer selects that field",
            self.field, resource.id
        ))
        .with_kind(DiagnosticKind::NotFound)
        .with_span(span)
        .with_field(&self.field)
        .with_help(format!(
            "add the rule again; or run `krm-splice unrender` to get the authored text back; or, \
             to keep the value as it is, delete the annotation `{}`",
            self.entry.annotation_key
        ))
    }
}

/// Parses an element of [`FieldEntry::secret_sources`].
fn parse_taint(source: &str, allowed_secrets: &AllowedSecrets) -> Taint {
    let (namespace, name) = source.split_once('/').unwrap_or(("", source));
    let secret = ResourceId {
        api_version: "v1".into(),
        kind: "Secret".into(),
        name: name.into(),
        namespace: namespace.into(),
        ..ResourceId::default()
    };
    Taint {
        is_allowed: allowed_secrets.contains(&secret),
        secret,
        is_from_cluster: false,
    }
}
