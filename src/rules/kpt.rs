//! Parses kpt's annotation `config.kubernetes.io/apply-time-mutation`, and its kind
//! `ApplyTimeMutation`.
//!
//! As in kpt, keys match in any case and unknown keys are tolerated, so entries are read without
//! serde. An unknown key is an error only if it is a likely misspelling of a known one.

use std::sync::Arc;

use super::comment::count_markers;
use super::declaring_layers::DeclaringLayers;
use super::entries::get_list_entries;
use super::model::{
    DeclaringResource, FieldSelector, Operation, Rule, RuleList, RuleSyntax, SourceSpec,
    TargetSelector,
};
use super::paths::parse_path;
use crate::diagnostic::{Diagnostic, Diagnostics, SourceSpan, is_one_edit_away};
use crate::jsonpath::JsonPath;
use crate::krm::{ObjectRef, Resource, ResourceId, annotations, get_api_group, get_api_version};
use crate::record::{ChecksumLength, RenderRecord, compute_checksum};
use crate::yaml::{self, Node, Text, to_plain_string};

/// The first line of an annotation that a run rewrote, up to the checksum of the other lines.
///
/// Rendered files contain this text, so changing it makes their annotations count as edited.
const DERIVED_HEADER: &str = "# Derived by krm-splice from the list in krm-splice.dev/rendered. \
                              An edit replaces that list. ";

/// The keys of the native syntax that kpt does not support.
const NATIVE_ONLY_KEYS: [&str; 15] = [
    "value",
    "default",
    "transform",
    "create",
    "optional",
    "sourceFile",
    "sourceInnerPath",
    "targetInnerPath",
    "sourceFormat",
    "targetFormat",
    "sourceSelector",
    "sourceEnv",
    "targets",
    "delimiter",
    "index",
];

/// The rules in kpt's annotation.
pub(super) struct KptAnnotation {
    /// The text that `list` was parsed from, as the user wrote it.
    pub original_text: Text,
    pub list: RuleList,
}

/// Parses kpt's annotation of `resource`. Returns `None` if it is absent or is not valid YAML.
///
/// If an earlier run rewrote the annotation and it was not edited since, this parses the original
/// text that `record` stores instead.
pub(super) fn parse_annotation(
    resource: &Resource,
    record: &RenderRecord,
    diagnostics: &mut Diagnostics,
) -> Option<KptAnnotation> {
    let key = annotations::APPLY_TIME_MUTATION;
    let current_text = resource.annotation(key)?.as_text();
    // kustomize drops comments. The entries that were generated from them are then the only rules.
    let has_lost_comments = record.has_deferred_comments && count_markers(resource) == 0;
    if (record.original_annotation.is_some() || record.has_deferred_comments)
        && !has_lost_comments
        && current_text.is_some_and(|text| is_derived(text))
    {
        let original_text = record.original_annotation.as_ref()?;
        let span = resource
            .find_span_by_keys(&["metadata", "annotations", annotations::RENDERED])
            .enter_string(original_text);
        let parsed = yaml::parse_single_document(original_text)
            .map_err(|error| error.into_diagnostic(&span));
        let root = diagnostics.collect_result(parsed)?;
        return Some(build_annotation(original_text, &root, span, diagnostics));
    }
    let (root, span) = diagnostics
        .collect_result(resource.parse_yaml_annotation(key))
        .flatten()?;
    Some(build_annotation(current_text?, &root, span, diagnostics))
}

/// Prefixes `list`, the text of a rewritten annotation, with a comment that contains its checksum.
///
/// A later run uses the checksum to detect whether the annotation was edited.
pub fn mark_as_derived(list: &str) -> String {
    format!("{DERIVED_HEADER}{}\n{list}", compute_list_checksum(list))
}

/// Returns whether `id` has kpt's kind `ApplyTimeMutation`.
pub fn is_mutation_object(id: &ResourceId) -> bool {
    id.kind == "ApplyTimeMutation" && id.api_version == "fn.kpt.dev/v1alpha1"
}

/// Parses each `ApplyTimeMutation` among `resources` into one rule list.
pub fn parse_mutation_objects(
    resources: &[Resource],
    diagnostics: &mut Diagnostics,
) -> Vec<RuleList> {
    let mut lists = Vec::new();
    for resource in resources {
        if !is_mutation_object(&resource.id) {
            continue;
        }
        let mut object_diagnostics = Diagnostics::default();
        if let Some(list) = parse_mutation_object(resource, &mut object_diagnostics) {
            lists.push(list);
        }
        for diagnostic in object_diagnostics {
            diagnostics.push(diagnostic.with_resource(resource.to_locator()));
        }
    }
    lists
}

/// Converts `root`, the YAML that was parsed from `text`, to rules.
fn build_annotation(
    text: &Text,
    root: &Node,
    span: SourceSpan,
    diagnostics: &mut Diagnostics,
) -> KptAnnotation {
    let rules = RuleParser::new(&span, diagnostics).parse_rules(root);
    KptAnnotation {
        original_text: text.clone(),
        list: RuleList {
            syntax: RuleSyntax::KptAnnotation,
            rules,
            span,
            declaring_resource: None,
            variables: None,
        },
    }
}

/// Returns whether `text` is an unedited result of [`mark_as_derived`].
fn is_derived(text: &str) -> bool {
    text.strip_prefix(DERIVED_HEADER)
        .and_then(|after_header| after_header.split_once('\n'))
        .is_some_and(|(checksum, list)| checksum == compute_list_checksum(list))
}

fn compute_list_checksum(list: &str) -> Text {
    // The checksum is stored next to the list itself, so it reveals nothing, even on a Secret.
    compute_checksum(list, ChecksumLength::Full)
}

/// Returns the version in the `apiVersion` of `reference`, or an empty string if it has none.
fn find_version(reference: Option<&Node>) -> Text {
    let mut entries = reference.into_iter().flat_map(Node::entries);
    let entry = entries.find(|(key, _)| key.eq_ignore_ascii_case("apiVersion"));
    get_api_version(
        entry
            .and_then(|(_, value)| value.as_str())
            .unwrap_or_default(),
    )
    .into()
}

fn parse_mutation_object(resource: &Resource, diagnostics: &mut Diagnostics) -> Option<RuleList> {
    diagnostics.collect_result(resource.check_no_duplicate_key())?;
    let span = resource.span();
    let null = Node::default();
    let spec = resource.node.get("spec").unwrap_or(&null);

    let mut parser = RuleParser::new(&span, diagnostics);
    let [target_ref, substitutions] = parser.read_fields(spec, ["targetRef", "substitutions"])?;
    let target = parser.parse_object_ref(target_ref)?;
    let Some(substitutions) = substitutions.value.filter(|list| list.child_count() > 0) else {
        diagnostics.push(
            Diagnostic::error("`spec.substitutions` must contain at least one entry")
                .with_span(span.with_span(spec.span())),
        );
        return None;
    };
    let mut rules = parser.parse_rules(substitutions);
    for rule in &mut rules {
        rule.targets = TargetSelector::Reference(target.clone());
    }

    let declaring_resource = DeclaringResource {
        id: resource.id.clone(),
        locator: resource.to_locator(),
        layers: DeclaringLayers::new(resource),
        ..DeclaringResource::default()
    };
    Some(RuleList {
        syntax: RuleSyntax::KptObject,
        rules,
        span,
        declaring_resource: Some(Arc::new(declaring_resource)),
        variables: None,
    })
}

/// A known key of a map, and its value if the map has that key in any case.
#[derive(Clone, Copy)]
struct MapField<'a> {
    /// The canonical spelling, for messages.
    key: &'static str,
    value: Option<&'a Node>,
    /// The map, which the error for a missing key underlines.
    parent: &'a Node,
}

/// Reads rules in kpt's syntax.
///
/// The methods that return `Option` add their errors to `diagnostics` and then return `None`, so
/// that one run reports the errors of all fields.
struct RuleParser<'a> {
    /// The file or annotation that the spans of the nodes are relative to.
    text_span: &'a SourceSpan,
    diagnostics: &'a mut Diagnostics,
}

impl<'a> RuleParser<'a> {
    fn new(text_span: &'a SourceSpan, diagnostics: &'a mut Diagnostics) -> Self {
        Self {
            text_span,
            diagnostics,
        }
    }

    /// Returns the valid rules of the substitution list `list`.
    fn parse_rules(&mut self, list: &Node) -> Vec<Rule> {
        let entries = self
            .diagnostics
            .collect_result(get_list_entries(list, self.text_span))
            .unwrap_or_default();
        let mut rules = Vec::with_capacity(entries.len());
        for entry in entries {
            if let Some(rule) = self.parse_rule(entry) {
                rules.push(rule);
            }
        }
        rules
    }

    fn parse_rule(&mut self, entry: &Node) -> Option<Rule> {
        let [source_ref, source_path, target_path, token] =
            self.read_fields(entry, ["sourceRef", "sourcePath", "targetPath", "token"])?;
        let version = find_version(source_ref.value);
        // Parse all four fields before the first `?`, so that each reports its own error.
        let source_ref = self.parse_object_ref(source_ref);
        let source_path = self.parse_required_path(source_path);
        let target_path = self.parse_required_path(target_path);
        let token = self.read_optional_string(token);
        let token = self.diagnostics.collect_result(token)?;

        let source = SourceSpec::from_object_field(source_ref?, version, source_path?);
        let operation = Operation::Copy { transform: None };
        let fields = FieldSelector::Path {
            path: target_path?,
            inner: None,
        };
        let mut rule = Rule::new(vec![source], operation, fields, entry);
        rule.token = token;
        Some(rule)
    }

    /// Parses a required `sourceRef` or `targetRef`.
    fn parse_object_ref(&mut self, field: MapField) -> Option<ObjectRef> {
        let Some(node) = field.value else {
            self.diagnostics.push(self.build_missing_key_error(field));
            return None;
        };
        let fields =
            self.read_fields(node, ["group", "apiVersion", "kind", "name", "namespace"])?;
        let reference = self.build_object_ref(fields);
        self.diagnostics.collect_result(reference)
    }

    fn build_object_ref(&self, fields: [MapField; 5]) -> Result<ObjectRef, Diagnostic> {
        let [group, api_version, kind, name, namespace] = fields;
        let api_version = self.read_optional_string(api_version)?.unwrap_or_default();
        Ok(ObjectRef {
            group: self
                .read_optional_string(group)?
                .unwrap_or_else(|| get_api_group(&api_version).into()),
            kind: self.read_required_string(kind)?,
            name: self.read_required_string(name)?,
            namespace: self.read_optional_string(namespace)?.unwrap_or_default(),
        })
    }

    fn parse_required_path(&mut self, field: MapField) -> Option<JsonPath> {
        let path = self.read_required_string(field).and_then(|text| {
            let node = field.value.unwrap_or(field.parent);
            parse_path(field.key, &text, || self.get_span(node))
        });
        self.diagnostics.collect_result(path)
    }

    /// Looks up `known_keys` in the map `node`, ignoring case, and reports all other keys.
    ///
    /// Returns `None` if `node` is not a map, or if one of its keys is an error.
    fn read_fields<'node, const N: usize>(
        &mut self,
        node: &'node Node,
        known_keys: [&'static str; N],
    ) -> Option<[MapField<'node>; N]> {
        let Some(map) = node.as_map() else {
            let message = format!(
                "expected a map with the keys {}, found {}",
                known_keys.join(", "),
                node.type_name()
            );
            let error = Diagnostic::error(message).with_span(self.get_span(node));
            self.diagnostics.push(error);
            return None;
        };

        let mut fields = known_keys.map(|key| MapField {
            key,
            value: None,
            parent: node,
        });
        let mut has_errors = false;
        for (key, value) in map.iter() {
            let matching_field = fields
                .iter_mut()
                .find(|field| field.key.eq_ignore_ascii_case(key));
            let diagnostic = match matching_field {
                Some(field) if field.value.is_none() => {
                    field.value = Some(value);
                    continue;
                }
                Some(_) => {
                    Diagnostic::error(format!("duplicate key `{key}` (keys are case-insensitive)"))
                }
                None => build_unknown_key_diagnostic(key, &known_keys),
            };
            has_errors |= diagnostic.is_error();
            let key_span = self.text_span.with_span(map.key_span(key));
            self.diagnostics.push(diagnostic.with_span(key_span));
        }
        if has_errors { None } else { Some(fields) }
    }

    /// Converts any scalar to a string. Null and the empty string count as absent.
    fn read_optional_string(&self, field: MapField) -> Result<Option<Text>, Diagnostic> {
        let Some(node) = field.value.filter(|node| !node.is_null()) else {
            return Ok(None);
        };
        if node.is_collection() {
            let message = format!(
                "`{}` must be a string, but is {}",
                field.key,
                node.type_name()
            );
            return Err(Diagnostic::error(message)
                .with_span(self.get_span(node))
                .with_help("enclose the value in quotes"));
        }
        let text = to_plain_string(node);
        Ok(if text.is_empty() { None } else { Some(text) })
    }

    fn read_required_string(&self, field: MapField) -> Result<Text, Diagnostic> {
        self.read_optional_string(field)?
            .ok_or_else(|| self.build_missing_key_error(field))
    }

    fn build_missing_key_error(&self, field: MapField) -> Diagnostic {
        Diagnostic::error(format!("the required key `{}` is missing", field.key))
            .with_span(self.get_span(field.parent))
    }

    fn get_span(&self, node: &Node) -> SourceSpan {
        self.text_span.with_span(node.span())
    }
}

/// Builds an error if `key` is a likely misspelling of one of `known_keys`, and else a warning.
fn build_unknown_key_diagnostic(key: &str, known_keys: &[&str]) -> Diagnostic {
    let suggestion = known_keys
        .iter()
        .find(|known_key| is_one_edit_away(key, known_key));
    if let Some(suggestion) = suggestion {
        return Diagnostic::error(format!("unknown key `{key}`"))
            .with_help(format!("did you mean `{suggestion}`?"));
    }
    if NATIVE_ONLY_KEYS.contains(&key) {
        return Diagnostic::error(format!("the key `{key}` is ignored in kpt's syntax"))
            .with_help(format!(
                "to use it, move the entry to the annotation `{}`",
                annotations::SUBSTITUTIONS
            ))
            .into_warning();
    }
    Diagnostic::error(format!("the unknown key `{key}` is ignored")).into_warning()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Severity;

    fn parse_entry(text: &str) -> (Option<Rule>, Vec<Severity>) {
        let entry = yaml::parse_single_document(text).unwrap();
        let mut diagnostics = Diagnostics::default();
        let rule = RuleParser::new(&SourceSpan::default(), &mut diagnostics).parse_rule(&entry);
        let severities = diagnostics.iter().map(|diagnostic| diagnostic.severity);
        (rule, severities.collect())
    }

    #[test]
    fn parse_rule_ignores_key_case_and_converts_scalars() {
        let (rule, severities) = parse_entry(
            "{SourceRef: {KIND: A, name: a}, sourcepath: $.a, TARGETPATH: $.b, Token: 1}",
        );
        let rule = rule.unwrap();
        assert_eq!(severities, []);
        assert_eq!(rule.target_path().unwrap().as_str(), "$.b");
        assert_eq!(rule.token.as_deref(), Some("1"));
    }

    #[test]
    fn parse_rule_rejects_only_misspelled_and_duplicate_keys() {
        let cases = [
            ("comment", Severity::Warning),
            ("transform", Severity::Warning),
            ("tokn", Severity::Error),
            ("TargetPath", Severity::Error),
        ];
        for (key, expected) in cases {
            let (rule, severities) = parse_entry(&format!(
                "{{sourceRef: {{kind: A, name: a}}, sourcePath: $.a, targetPath: $.b, {key}: x}}"
            ));
            assert_eq!(severities, [expected], "{key}");
            assert_eq!(rule.is_some(), expected == Severity::Warning, "{key}");
        }
    }

    #[test]
    fn parse_rule_reports_every_invalid_field() {
        let (rule, severities) = parse_entry("{sourceRef: {kind: A}, sourcePath: '', token: [x]}");
        assert!(rule.is_none());
        assert_eq!(severities, [Severity::Error; 4]);
    }

    #[test]
    fn is_derived_detects_edits() {
        let derived = mark_as_derived("- token: a\n");
        assert!(is_derived(&derived));
        assert!(!is_derived(&derived.replace("token: a", "token: b")));
        assert!(!is_derived("- token: a\n"));
    }
}
