//! kustomize's object selector, as used by `targetSelector` and by the `target` of a patch.
//!
//! [`SelectorSpec`] is the YAML form, and [`Selector`] the compiled form. The identity fields are
//! anchored regular expressions. `name` and `namespace` also match an object's previous values.

use std::fmt;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::identity::{ResourceId, get_effective_namespace};
use super::labels::LabelSelector;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::yaml::{Node, NodePath};

// The doc comments of this type are user-facing: `krm-splice schema` prints them.
/// Selects objects like the `target` of a kustomize patch. Every field that is set must match.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(rename = "Selector")]
pub struct SelectorSpec {
    /// A regular expression for the whole API group.
    pub group: String,
    /// A regular expression for the whole API version, without the group.
    pub version: String,
    /// A regular expression for the whole kind.
    pub kind: String,
    /// A regular expression for the whole name, current or previous.
    pub name: String,
    /// A regular expression for the whole namespace, current or previous.
    pub namespace: String,
    /// A Kubernetes label selector, such as `tier in (web, edge), !canary`.
    pub label_selector: String,
    /// Like `labelSelector`, but matched against the annotations.
    pub annotation_selector: String,
}

/// A compiled [`SelectorSpec`].
#[derive(Debug)]
pub struct Selector {
    /// The fields as the user wrote them. An empty field matches every object.
    pub spec: SelectorSpec,
    regexes: IdentityRegexes,
    labels: LabelSelector,
    annotations: LabelSelector,
}

/// The compiled identity fields of a spec. `None` for a literal, which is compared as a string.
#[derive(Debug)]
struct IdentityRegexes {
    group: Option<Regex>,
    version: Option<Regex>,
    kind: Option<Regex>,
    name: Option<Regex>,
    namespace: Option<Regex>,
}

/// The literal text that every name which a selector matches starts with.
pub(super) struct NamePrefix<'a> {
    pub prefix: &'a str,
    /// Whether the selector matches no longer name.
    pub is_whole_name: bool,
}

impl Selector {
    /// Compiles `spec`. Fails on an invalid regular expression or label selector.
    pub fn new(spec: SelectorSpec) -> Result<Self, Diagnostic> {
        Ok(Self {
            regexes: IdentityRegexes {
                group: compile_pattern(&spec.group)?,
                version: compile_pattern(&spec.version)?,
                kind: compile_pattern(&spec.kind)?,
                name: compile_pattern(&spec.name)?,
                namespace: compile_pattern(&spec.namespace)?,
            },
            labels: LabelSelector::parse(&spec.label_selector)?,
            annotations: LabelSelector::parse(&spec.annotation_selector)?,
            spec,
        })
    }

    /// Returns whether `object`, whose identity is `id`, matches all fields of the selector.
    pub fn matches(&self, id: &ResourceId, object: &Node) -> bool {
        self.matches_identity(id)
            && self
                .labels
                .matches(object.get_by_keys(&["metadata", "labels"]))
            && self
                .annotations
                .matches(object.get_by_keys(&["metadata", "annotations"]))
    }

    /// Like [`matches`](Self::matches), but ignores `labelSelector` and `annotationSelector`.
    pub fn matches_identity(&self, id: &ResourceId) -> bool {
        let Self { spec, regexes, .. } = self;
        matches_pattern(&spec.kind, regexes.kind.as_ref(), &id.kind)
            && matches_pattern(&spec.group, regexes.group.as_ref(), id.group())
            && matches_pattern(&spec.version, regexes.version.as_ref(), id.version())
            && id
                .names()
                .any(|name| matches_pattern(&spec.name, regexes.name.as_ref(), name))
            && id
                .namespaces()
                .any(|namespace| self.matches_namespace(namespace))
    }

    /// The paths of the labels and annotations that the selector tests.
    pub fn tested_fields(&self) -> impl Iterator<Item = NodePath> {
        let label_paths = self
            .labels
            .keys()
            .map(|key| NodePath::from_keys(&["metadata", "labels", key]));
        let annotation_paths = self
            .annotations
            .keys()
            .map(|key| NodePath::from_keys(&["metadata", "annotations", key]));
        label_paths.chain(annotation_paths)
    }

    /// The kind that every match has, if `kind` is a literal.
    pub(super) fn literal_kind(&self) -> Option<&str> {
        as_literal(&self.spec.kind)
    }

    /// The namespace that every match has or had, if `namespace` is a literal.
    pub(super) fn literal_namespace(&self) -> Option<&str> {
        as_literal(&self.spec.namespace)
    }

    /// The key and value of each label that every match has.
    pub(super) fn required_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.required_values()
    }

    /// Returns the literal prefix of every matching name.
    ///
    /// Only a literal, or a literal followed by `.` as in `web-.*`, has a known prefix.
    pub(super) fn name_prefix(&self) -> Option<NamePrefix<'_>> {
        let pattern = self.spec.name.as_str();
        let (prefix, remainder) = pattern.split_at(pattern.find('.').unwrap_or(pattern.len()));
        // An alternative, as in `web-.*|db`, need not start with the prefix.
        if remainder.contains('|') {
            return None;
        }
        Some(NamePrefix {
            prefix: as_literal(prefix)?,
            is_whole_name: remainder.is_empty(),
        })
    }

    /// As in kustomize, an object without a namespace counts as being in `default`.
    fn matches_namespace(&self, namespace: &str) -> bool {
        let namespace = get_effective_namespace(namespace);
        let regex = self.regexes.namespace.as_ref();
        matches_pattern(&self.spec.namespace, regex, namespace)
    }
}

/// Prints the non-empty fields as a flow map, such as `{kind: Service, name: db}`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = [
            ("group", &self.spec.group),
            ("version", &self.spec.version),
            ("kind", &self.spec.kind),
            ("name", &self.spec.name),
            ("namespace", &self.spec.namespace),
            ("labelSelector", &self.spec.label_selector),
            ("annotationSelector", &self.spec.annotation_selector),
        ];
        let entries: Vec<String> = fields
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| format!("{key}: {value}"))
            .collect();
        write!(f, "{{{}}}", entries.join(", "))
    }
}

/// Compiles `pattern` as an anchored regular expression. Returns `None` for a literal.
fn compile_pattern(pattern: &str) -> Result<Option<Regex>, Diagnostic> {
    if is_literal(pattern) {
        return Ok(None);
    }
    let regex = Regex::new(&format!("^(?:{pattern})$")).map_err(|_| {
        Diagnostic::error(format!("`{pattern}` is not a valid regular expression"))
            .with_kind(DiagnosticKind::Syntax)
            .with_help(
                "selector fields are regular expressions, not globs; `.*` matches any string",
            )
    })?;
    Ok(Some(regex))
}

/// Returns whether `value` matches `pattern`. `regex` is the result of [`compile_pattern`] for it.
fn matches_pattern(pattern: &str, regex: Option<&Regex>, value: &str) -> bool {
    match regex {
        Some(regex) => regex.is_match(value),
        None => pattern.is_empty() || pattern == value,
    }
}

/// Returns `pattern` if it matches exactly one string. The empty pattern matches every string.
fn as_literal(pattern: &str) -> Option<&str> {
    if pattern.is_empty() || !is_literal(pattern) {
        return None;
    }
    Some(pattern)
}

/// Returns whether `pattern` has only characters that are not special in a regular expression.
fn is_literal(pattern: &str) -> bool {
    pattern
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_:/".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::SourceSpan;
    use crate::yaml::{deserialize_node, parse_single_document};

    const RENAMED_DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prod-web
  labels: {tier: edge}
  annotations:
    owner: shop
    internal.config.kubernetes.io/previousNames: web
    internal.config.kubernetes.io/previousNamespaces: base
    internal.config.kubernetes.io/previousKinds: Deployment
";

    fn parse_selector(text: &str) -> Result<Selector, Diagnostic> {
        let node = parse_single_document(text).unwrap();
        Selector::new(deserialize_node(&node, &SourceSpan::default()).unwrap())
    }

    #[test]
    fn matches_current_or_previous_identity_and_metadata() {
        let object = parse_single_document(RENAMED_DEPLOYMENT).unwrap();
        let id = ResourceId::from_node(&object);
        let cases = [
            ("{}", true),
            ("{group: apps, version: v1, kind: Deployment}", true),
            ("{group: batch, kind: Deployment}", false),
            ("{version: v2}", false),
            ("{kind: Deploy}", false),
            ("{kind: Job|Deployment}", true),
            ("{kind: Deploy|Job}", false),
            ("{name: prod-.*}", true),
            ("{name: web}", true),
            ("{name: rod-.*}", false),
            ("{namespace: default}", true),
            ("{namespace: base}", true),
            ("{namespace: shop}", false),
            (
                "{labelSelector: tier=edge, annotationSelector: owner}",
                true,
            ),
            ("{labelSelector: owner}", false),
            ("{annotationSelector: tier}", false),
        ];
        for (text, expected) in cases {
            let selector = parse_selector(text).unwrap();
            assert_eq!(selector.matches(&id, &object), expected, "{text}");
        }
    }

    #[test]
    fn new_rejects_invalid_patterns() {
        for text in ["{name: '[a'}", "{kind: 'a('}", "{labelSelector: 'a b'}"] {
            let error = parse_selector(text).unwrap_err();
            assert_eq!(error.kind, DiagnosticKind::Syntax, "{text}");
        }
    }

    #[test]
    fn name_prefix_is_shared_by_all_matching_names() {
        let cases = [
            ("web", Some(("web", true))),
            ("web-.*", Some(("web-", false))),
            ("web-.*|db", None),
            ("webs?", None),
            (".*-web", None),
            ("", None),
        ];
        for (pattern, expected) in cases {
            let selector = parse_selector(&format!("name: '{pattern}'")).unwrap();
            let actual = selector
                .name_prefix()
                .map(|name| (name.prefix, name.is_whole_name));
            assert_eq!(actual, expected, "{pattern}");
        }
    }

    #[test]
    fn tested_fields_lists_labels_then_annotations() {
        let selector = parse_selector("{annotationSelector: '!b', labelSelector: a=1}").unwrap();
        let paths: Vec<_> = selector
            .tested_fields()
            .map(|path| path.to_string())
            .collect();
        assert_eq!(paths, ["$.metadata.labels.a", "$.metadata.annotations.b"]);
    }

    #[test]
    fn display_omits_empty_fields() {
        let selector = parse_selector("{name: db, kind: Service}").unwrap();
        assert_eq!(selector.to_string(), "{kind: Service, name: db}");
    }
}
