//! [`EntryParser`] converts the fields of one YAML map, and gives errors the spans of those fields.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::paths::parse_path;
use crate::diagnostic::{Diagnostic, SourceSpan};
use crate::jsonpath::JsonPath;
use crate::krm::{Selector, SelectorSpec};
use crate::yaml::{self, Node};

/// A substitution, an item of its `targets`, or a part of `variables`.
#[derive(Clone, Copy)]
pub(super) struct EntryParser<'a> {
    pub entry: &'a Node,
    /// The file or annotation that the spans in `entry` are relative to.
    pub text_span: &'a SourceSpan,
}

impl<'a> EntryParser<'a> {
    /// Returns a parser for `child`, a node inside the entry.
    pub fn enter_child(self, child: &'a Node) -> Self {
        Self {
            entry: child,
            ..self
        }
    }

    /// Deserializes the entry.
    pub fn deserialize<T: DeserializeOwned>(self) -> Result<T, Diagnostic> {
        yaml::deserialize_node(self.entry, self.text_span)
    }

    /// Fails if the entry has a key that is in none of `key_groups`.
    pub fn check_keys(self, key_groups: &[&[&str]]) -> Result<(), Diagnostic> {
        self.check_no_replacement_key()?;
        yaml::check_known_keys(self.entry, &key_groups.concat(), self.text_span)
    }

    /// Fails if the entry, or a reference in it, has a key of kustomize's `replacements`.
    fn check_no_replacement_key(self) -> Result<(), Diagnostic> {
        let references = ["sourceRef", "targetRef"].map(|key| self.entry.get(key));
        let nodes = [self.entry]
            .into_iter()
            .chain(references.into_iter().flatten());
        for map in nodes.filter_map(Node::as_map) {
            for key in map.keys() {
                if let Some(equivalent) = get_equivalent_fields(key) {
                    return Err(Diagnostic::error(format!("unknown field `{key}`"))
                        .with_span(self.text_span.with_span(map.key_span(key)))
                        .with_help(format!(
                            "that is a field of kustomize's `replacements`; a rule has {equivalent}"
                        )));
                }
            }
        }
        Ok(())
    }

    /// Parses `text`, the value of `key`, if it is present.
    pub fn parse_optional_path(
        self,
        key: &str,
        text: Option<&str>,
    ) -> Result<Option<JsonPath>, Diagnostic> {
        text.map(|text| parse_path(key, text, || self.find_key_span(key)))
            .transpose()
    }

    /// Compiles `spec`, which is the value of `key` or an item of it.
    pub fn parse_selector(self, key: &str, spec: SelectorSpec) -> Result<Selector, Diagnostic> {
        Selector::new(spec).map_err(|error| error.with_span(self.find_key_span(key)))
    }

    /// Compiles `specs`, the value of `exclude`.
    pub fn parse_exclude(self, specs: Vec<SelectorSpec>) -> Result<Arc<[Selector]>, Diagnostic> {
        specs
            .into_iter()
            .map(|spec| self.parse_selector("exclude", spec))
            .collect()
    }

    /// Builds an error that underlines the value of `key`.
    pub fn build_key_error(self, key: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).with_span(self.find_key_span(key))
    }

    /// Builds an error that underlines the whole entry.
    pub fn build_entry_error(self, message: &str) -> Diagnostic {
        Diagnostic::error(message).with_span(self.text_span.with_span(self.entry.span()))
    }

    /// Returns the span of the value of `key`, or of the whole entry if it lacks that key.
    pub fn find_key_span(self, key: &str) -> SourceSpan {
        let node = self.entry.get(key).unwrap_or(self.entry);
        self.text_span.with_span(node.span())
    }
}

/// Returns the fields of a rule that correspond to `key` of kustomize's `replacements`.
fn get_equivalent_fields(key: &str) -> Option<&'static str> {
    Some(match key {
        "source" => "`sourceRef` and `sourcePath`",
        "sourceValue" => "`value`",
        "fieldPath" => "`sourcePath` for the source, and `targetPath` for the target",
        "fieldPaths" => "`targetPath`, which may be a list",
        "select" => "`targetSelector` or `targetRef`",
        "reject" => "`exclude`",
        "options" => "`create`, `delimiter` and `index` beside `targetPath`",
        _ => return None,
    })
}
