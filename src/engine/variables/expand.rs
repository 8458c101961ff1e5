//! Replaces each entry of `from` with one rule for each key of its source.

use std::collections::BTreeMap;

use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::engine::editor::{parse_embedded_document, resolve_format};
use crate::engine::errors::{build_ambiguous_reference_error, build_unknown_file_error};
use crate::engine::model::{EngineInput, ExternalRead, ObjectRequest};
use crate::formats::Format;
use crate::jsonpath::{JsonPath, PatternSegment};
use crate::krm::{
    Binding, LookupResult, ObjectRef, Referrer, Resource, ResourceIndex, ResourceLookup,
    annotations, bind_reference,
};
use crate::record::{RenderRecord, SourceEntry};
use crate::rules::{DeclaringResource, FieldSelector, Rule, RuleList, SourceKind};
use crate::yaml::{Node, NodePath, Text};

/// The lists of variables of a run, in which each rule defines one variable.
#[derive(Default)]
pub struct ExpandedVariables {
    pub lists: Vec<RuleList>,
    /// Whether some source could not be read, so that an undefined name may be one of its keys.
    pub is_incomplete: bool,
    /// The sources in the stream, with the keys that they had before any write.
    source_keys: BTreeMap<ResourceIndex, KeyPaths>,
}

/// The path of each key of a source.
type KeyPaths = BTreeMap<Text, NodePath>;

/// Expands those rule lists of `input` that define variables.
pub fn expand_variable_lists(
    input: EngineInput,
    resources: &[Resource],
    lookup: &ResourceLookup,
    diagnostics: &mut Diagnostics,
) -> ExpandedVariables {
    let mut expander = Expander {
        resources,
        lookup,
        input,
        expanded: ExpandedVariables::default(),
    };
    for list in input.rule_lists {
        let (Some(_), Some(declaring)) = (&list.variables, &list.declaring_resource) else {
            continue;
        };
        let mut rules = Vec::new();
        for rule in &list.rules {
            match expander.expand_rule(rule, declaring) {
                Ok(expanded_rules) => rules.extend(expanded_rules),
                Err(diagnostic) => {
                    let span = list.span.with_span(rule.entry.span());
                    let locator = declaring.locator.clone();
                    diagnostics.push(diagnostic.with_span(span).with_resource(locator));
                    expander.expanded.is_incomplete = true;
                }
            }
        }
        expander.expanded.lists.push(list.with_rules(rules));
    }
    expander.expanded
}

/// Reports each source of `from` to which a rule has added a key. `resources` have their writes.
pub fn check_source_keys_unchanged(
    variables: &ExpandedVariables,
    resources: &[Resource],
    diagnostics: &mut Diagnostics,
) {
    for (index, keys) in &variables.source_keys {
        let resource = &resources[*index];
        let mut final_keys = list_data_keys(&resource.node).into_keys();
        if let Some(key) = final_keys.find(|key| !keys.contains_key(key)) {
            diagnostics.push(
                Diagnostic::error(format!(
                    "a rule adds the key `{key}` to {}, whose keys are variables",
                    resource.id
                ))
                .with_kind(DiagnosticKind::Conflict)
                .with_resource(resource.to_locator())
                .with_help("give the object that key with a placeholder, or define it in `values`"),
            );
        }
    }
}

struct Expander<'e> {
    resources: &'e [Resource],
    lookup: &'e ResourceLookup<'e>,
    input: EngineInput<'e>,
    expanded: ExpandedVariables,
}

impl Expander<'_> {
    fn expand_rule(
        &mut self,
        rule: &Rule,
        declaring: &DeclaringResource,
    ) -> Result<Vec<Rule>, Diagnostic> {
        let referrer = declaring.to_referrer(rule);
        let mut rule = rule.clone();
        if !matches!(rule.fields, FieldSelector::VariablePerKey) {
            return Ok(vec![rule]);
        }
        let source = &mut rule.sources[0];
        let keys = match &mut source.kind {
            SourceKind::Object(reference) => match self.list_object_keys(reference, referrer)? {
                Some(keys) => keys,
                None if source.optional => KeyPaths::new(),
                None => return Err(self.build_not_found_error(reference)),
            },
            SourceKind::File(name) => list_file_keys(name, source.format, declaring)?,
            _ => KeyPaths::new(),
        };
        let mut rules = Vec::with_capacity(keys.len());
        for (key, path) in keys {
            let mut key_rule = rule.clone();
            key_rule.fields = FieldSelector::Variable(key);
            key_rule.sources[0].path = JsonPath::parse(&path.to_string()).ok();
            rules.push(key_rule);
        }
        Ok(rules)
    }

    /// Returns `None` if the object does not exist. If it is outside the stream, `reference` gets
    /// its namespace, so that all targets read the same object.
    fn list_object_keys(
        &mut self,
        reference: &mut ObjectRef,
        referrer: Referrer,
    ) -> Result<Option<KeyPaths>, Diagnostic> {
        if let Some(keys) = self.list_stream_keys(reference, referrer)? {
            return Ok(Some(keys));
        }
        // A finished build has lost the previous names of its resources, and its local-config ones.
        let entries = self.find_recorded_entries(reference);
        if let Some(entry) = entries.first()
            && let Some(keys) = self.list_stream_keys(&entry.apply_to(reference), referrer)?
        {
            return Ok(Some(keys));
        }
        let recorded_keys = list_recorded_keys(&entries);
        if !recorded_keys.is_empty() && self.input.options.may_lack_local_sources() {
            return Ok(Some(recorded_keys));
        }
        let request = ObjectRequest {
            reference: reference.clone(),
            fallback_namespace: referrer.id.namespace.clone(),
            version: "v1".into(),
            service_account: None,
        };
        for external_source in self.input.external_sources {
            if let Some(object) = external_source.get_object(&request)? {
                // A snapshot must contain the object even if none of its keys is used.
                external_source.record_read(&ExternalRead {
                    request,
                    patterns: vec![vec![PatternSegment::Child("kind".into())]],
                    is_in_stream: false,
                });
                if let Some(metadata) = object.get("metadata") {
                    reference.namespace = metadata.get_str("namespace").into();
                }
                return Ok(Some(list_data_keys(&object)));
            }
        }
        Ok(None)
    }

    /// Returns `None` if the stream lacks the object.
    fn list_stream_keys(
        &mut self,
        reference: &ObjectRef,
        referrer: Referrer,
    ) -> Result<Option<KeyPaths>, Diagnostic> {
        match bind_reference(self.lookup, reference, referrer, |_| true, |_| false)? {
            Binding::Stream(LookupResult::Found(index)) => {
                let keys = list_data_keys(&self.resources[index].node);
                self.expanded.source_keys.insert(index, keys.clone());
                Ok(Some(keys))
            }
            Binding::Stream(LookupResult::Ambiguous(candidates)) => Err(
                build_ambiguous_reference_error("source", reference, &candidates, self.resources),
            ),
            Binding::Stream(LookupResult::Missing) | Binding::Deleted(_) => Ok(None),
        }
    }

    /// Returns what the render records in the stream say about the source `reference`.
    fn find_recorded_entries(&self, reference: &ObjectRef) -> Vec<SourceEntry> {
        let source_key = SourceEntry::compute_object_key(reference);
        let mut entries = Vec::new();
        for resource in self.resources {
            // The search avoids parsing nearly all records.
            let record_text = resource.annotation_text(annotations::RENDERED);
            if record_text.is_some_and(|text| text.contains(source_key.as_str()))
                && let Ok(record) = RenderRecord::from_resource(resource)
            {
                entries.extend(record.find_source(&source_key).cloned());
            }
        }
        entries
    }

    fn build_not_found_error(&self, reference: &ObjectRef) -> Diagnostic {
        Diagnostic::error(format!("the source {reference} was not found"))
            .with_kind(DiagnosticKind::NotFound)
            .with_optional_help(self.lookup.suggest_reference_fix(reference))
            .with_help(
                "add it to the stream, read it from a cluster with `observed` or `live`, or set \
                 `optional: true` in `sourceRef`",
            )
    }
}

/// Lists the keys that a previous run read from a local-config source. They still take precedence
/// over the earlier entries of `from`.
fn list_recorded_keys(entries: &[SourceEntry]) -> KeyPaths {
    let mut keys = KeyPaths::new();
    for text in entries.iter().flat_map(|entry| &entry.variable_paths) {
        if let Ok(path) = JsonPath::parse(text)
            && let Some(path) = path.to_node_path()
            && let Some(name) = path.get_key(1)
        {
            keys.insert(name.into(), path.clone());
        }
    }
    keys
}

/// Lists the keys of a ConfigMap or a Secret. `stringData` overrides `data`.
fn list_data_keys(object: &Node) -> KeyPaths {
    let mut keys = KeyPaths::new();
    for map_key in ["data", "stringData"] {
        for (key, _) in object.get(map_key).into_iter().flat_map(Node::entries) {
            keys.insert(key.clone(), NodePath::from_keys(&[map_key, key]));
        }
    }
    keys
}

/// Lists the top-level keys of a file, or the file names of a directory.
fn list_file_keys(
    name: &str,
    declared_format: Option<Format>,
    declaring: &DeclaringResource,
) -> Result<KeyPaths, Diagnostic> {
    let Some(file) = declaring.files.get(name) else {
        return Err(build_unknown_file_error(
            name,
            &declaring.files,
            "this Splice",
        ));
    };
    let mut roots = vec![file.content.clone()];
    if file.content.as_map().is_none() {
        let format = resolve_format(&file.path, declared_format, "sourceFormat")?;
        let document = parse_embedded_document(&file.content, &file.path, format)?;
        roots = document.documents.items().to_vec();
    }
    let mut keys = KeyPaths::new();
    for root in roots.iter().filter(|root| !root.is_null()) {
        let Some(map) = root.as_map() else {
            return Err(Diagnostic::error(format!(
                "expected a map of variables in `{}`, found {}",
                file.path,
                root.type_name()
            ))
            .with_help("a file of `KEY=value` lines needs `sourceFormat: env`"));
        };
        keys.extend(
            map.keys()
                .map(|key| (key.into(), NodePath::from_keys(&[key]))),
        );
    }
    Ok(keys)
}
