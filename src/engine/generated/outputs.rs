//! [`PreviousOutputs`] merges generated resources into the stream. A new output replaces the
//! previous output with the same name, and previous outputs that are no longer generated are
//! removed.

use std::collections::{HashMap, HashSet};

use super::edits::{
    check_removable, complete_marker, compute_output_checksum, get_content, replace_previous_output,
};
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::engine::context::TemplateTaints;
use crate::engine::model::{
    EngineOptions, EngineOutput, TemplateOutput, TraceEntry, TraceSource, WriteState,
};
use crate::krm::{
    LookupResult, ObjectRef, Resource, ResourceId, ResourceIndex, ResourceLookup, annotations,
    collect_schemas,
};
use crate::record::GeneratedBy;
use crate::rules;
use crate::schema::SchemaCatalog;
use crate::yaml::{Node, Text};

/// The input stream, with the outputs of previous runs identified.
pub struct PreviousOutputs {
    resources: Vec<Resource>,
    /// The template of each output. An output whose template is not in the stream is not listed,
    /// and is an ordinary resource.
    template_by_output: HashMap<ResourceIndex, ObjectRef>,
    /// Has a key for each name that an output has had.
    outputs_by_key: HashMap<OutputKey, Vec<ResourceIndex>>,
    schemas: SchemaCatalog,
}

#[derive(PartialEq, Eq, Hash)]
struct OutputKey {
    template: ObjectRef,
    kind: Text,
    name: Text,
}

/// The stream for the next pass.
pub struct MergedStream {
    pub resources: Vec<Resource>,
    /// The outputs that collide with another resource, or would discard an edit.
    pub diagnostics: Diagnostics,
    /// The removed outputs that someone had edited. They count only if all templates succeeded.
    pub removal_errors: Diagnostics,
    /// Each output as its template generated it, by its identity in `resources`.
    pub generated_nodes: HashMap<ObjectRef, Node>,
}

impl PreviousOutputs {
    /// Identifies the outputs in `resources` by their `generated-by` annotation. In a stream that
    /// `is_complete`, a template that is missing was deleted, and its outputs count too.
    pub fn new(resources: &[Resource], is_complete: bool) -> Self {
        let mut previous = Self {
            resources: resources.to_vec(),
            template_by_output: HashMap::new(),
            outputs_by_key: HashMap::new(),
            schemas: collect_schemas(resources),
        };
        let lookup = ResourceLookup::new(resources);
        for (index, resource) in ResourceIndex::enumerate(resources) {
            let Some(template) = find_template(resource, &lookup, resources, is_complete) else {
                continue;
            };
            for name in resource.id.names() {
                let key = OutputKey {
                    template: template.clone(),
                    kind: resource.id.kind.clone(),
                    name: name.clone(),
                };
                previous.outputs_by_key.entry(key).or_default().push(index);
            }
            previous.template_by_output.insert(index, template);
        }
        previous
    }

    /// Returns the input stream with `outputs` in place of the previous outputs.
    pub fn merge_outputs(&self, outputs: &[TemplateOutput]) -> MergedStream {
        let mut slots = self.remove_previous_outputs(outputs);
        // For each resource in the stream, the template that its annotation names.
        let mut existing = HashMap::<ObjectRef, Option<String>>::new();
        let mut ancestry_by_template = HashMap::new();
        for resource in slots.iter().flatten() {
            let template = GeneratedBy::parse(resource).map(|marker| marker.template.to_owned());
            existing.insert(resource.id.to_object_ref(), template);
            if rules::is_local_object_template(resource) {
                ancestry_by_template.insert(resource.id.to_object_ref(), resource.ancestry.clone());
            }
        }

        let mut diagnostics = Diagnostics::default();
        let mut generated_nodes = HashMap::new();
        for TemplateOutput {
            template,
            resources,
            ..
        } in outputs
        {
            let ancestry = ancestry_by_template.get(&template.to_object_ref());
            for node in resources.iter().flatten() {
                let mut resource = self.create_output(template, node.clone());
                resource.ancestry = ancestry.cloned().unwrap_or_default();
                let predecessor = self
                    .find_predecessor(template, &resource.id)
                    .filter(|index| slots[index.to_usize()].is_none());
                if let Some(index) = predecessor {
                    let mut previous = self.resources[index].clone();
                    let result = replace_previous_output(&mut previous, resource, template);
                    diagnostics.collect_result(result);
                    resource = previous;
                }
                let reference = resource.id.to_object_ref();
                if let Some(other_template) = existing.get(&reference) {
                    let error = build_collision_error(template, &resource.id, other_template);
                    diagnostics.push(error.with_resource(resource.to_locator()));
                }
                existing.entry(reference).or_default();
                generated_nodes.insert(resource.id.to_object_ref(), node.clone());
                match predecessor {
                    Some(index) => slots[index.to_usize()] = Some(resource),
                    None => slots.push(Some(resource)),
                }
            }
        }
        let mut removal_errors = Diagnostics::default();
        for (slot, previous) in slots.iter().zip(&self.resources) {
            if slot.is_none() {
                removal_errors.collect_result(check_removable(previous));
            }
        }
        MergedStream {
            resources: slots.into_iter().flatten().collect(),
            generated_nodes,
            diagnostics,
            removal_errors,
        }
    }

    /// Returns the input stream without any previous output.
    pub fn remove_all_outputs(&self) -> MergedStream {
        self.merge_outputs(&[])
    }

    /// Completes the `output` of the last pass: generated resources get their checksum, count as
    /// targets, and are traced as whole resources.
    pub fn finalize_outputs(
        &self,
        output: &mut EngineOutput,
        template_outputs: &[TemplateOutput],
        generated_nodes: &HashMap<ObjectRef, Node>,
        options: &EngineOptions,
    ) {
        let mut previous_by_reference = HashMap::new();
        for index in self.template_by_output.keys() {
            previous_by_reference.insert(self.resources[*index].id.to_object_ref(), *index);
        }
        let mut authored: HashSet<ObjectRef> = self
            .resources
            .iter()
            .map(|resource| resource.id.to_object_ref())
            .collect();
        authored.retain(|reference| !previous_by_reference.contains_key(reference));
        let mut generated = ResourceIndex::list_all(&output.resources);
        generated.retain(|index| !authored.contains(&output.resources[*index].id.to_object_ref()));

        for index in &generated {
            let resource = &mut output.resources[*index];
            if let Some(node) = generated_nodes.get(&resource.id.to_object_ref()) {
                complete_marker(resource, node);
            }
        }
        output.targets.extend(&generated);
        let may_contain_secrets = template_outputs
            .iter()
            .any(|output| output.resources.is_none() || !output.taints.is_empty());
        if may_contain_secrets {
            output.tainted_resources.extend(&generated);
        }
        if options.trace {
            self.trace_outputs(output, &generated, previous_by_reference);
        }
    }

    fn trace_outputs(
        &self,
        output: &mut EngineOutput,
        generated: &[ResourceIndex],
        mut previous_by_reference: HashMap<ObjectRef, ResourceIndex>,
    ) {
        for entry in &mut output.trace {
            if let Some(field) = &entry.written_field
                && generated.binary_search(&field.resource).is_ok()
            {
                entry.changed = false;
            }
        }
        for index in generated {
            let resource = &output.resources[*index];
            let mut entry = build_output_trace_entry(resource, WriteState::Generated);
            if let Some(previous) = previous_by_reference.remove(&resource.id.to_object_ref()) {
                entry.changed = get_content(&self.resources[previous]) != get_content(resource);
            }
            output.trace.push(entry);
        }
        let mut removed: Vec<ResourceIndex> = previous_by_reference.into_values().collect();
        removed.sort_unstable();
        for index in removed {
            let entry = build_output_trace_entry(&self.resources[index], WriteState::Removed);
            output.trace.push(entry);
        }
    }

    /// Returns the input with `None` in place of each previous output, except those whose template
    /// was not expanded.
    fn remove_previous_outputs(&self, outputs: &[TemplateOutput]) -> Vec<Option<Resource>> {
        let unexpanded_templates: HashSet<ObjectRef> = outputs
            .iter()
            .filter(|output| output.resources.is_none())
            .map(|output| output.template.to_object_ref())
            .collect();
        let mut slots = Vec::with_capacity(self.resources.len());
        for (index, resource) in ResourceIndex::enumerate(&self.resources) {
            slots.push(match self.template_by_output.get(&index) {
                Some(template) if !unexpanded_templates.contains(template) => None,
                _ => Some(resource.clone()),
            });
        }
        slots
    }

    /// Gives `node` the namespace of its `template` if it has none, and marks it as generated.
    fn create_output(&self, template: &ResourceId, mut node: Node) -> Resource {
        let id = ResourceId::from_node(&node);
        let is_cluster_scoped = id.is_cluster_scoped(&self.schemas);
        let mut namespace = id.namespace;
        if namespace.is_empty() && !template.namespace.is_empty() && !is_cluster_scoped {
            namespace = template.namespace.clone();
            node.entry("metadata")
                .entry("namespace")
                .set(namespace.clone());
        }
        let mut template_name = template.name.to_string();
        if namespace != template.namespace && !template.namespace.is_empty() {
            template_name = format!("{}/{template_name}", template.namespace);
        }
        let mut output = Resource::new(node);
        let marker = GeneratedBy {
            template: &template_name,
            generated_checksum: Some(&compute_output_checksum(&output)),
            ..GeneratedBy::default()
        };
        annotations::set(
            &mut output.node,
            annotations::GENERATED_BY,
            marker.to_string(),
        );
        output
    }

    /// Finds the previous output of `template` that has or had the identity `id`.
    fn find_predecessor(&self, template: &ResourceId, id: &ResourceId) -> Option<ResourceIndex> {
        let key = OutputKey {
            template: template.to_object_ref(),
            kind: id.kind.clone(),
            name: id.name.clone(),
        };
        let mut moved_predecessor = None;
        for index in self.outputs_by_key.get(&key)? {
            let candidate = &self.resources[*index].id;
            if candidate.group() != id.group() {
                continue;
            }
            if candidate.namespace == id.namespace {
                return Some(*index);
            }
            if candidate
                .namespaces()
                .any(|namespace| *namespace == id.namespace)
            {
                moved_predecessor.get_or_insert(*index);
            }
        }
        moved_predecessor
    }
}

/// Returns the Secrets that `allowSecretCopy` has let into the outputs of each template, so that
/// values read from those outputs stay masked.
pub fn collect_allowed_taints(
    outputs: &[TemplateOutput],
    options: &EngineOptions,
) -> TemplateTaints {
    let mut taints_by_template = TemplateTaints::new();
    for output in outputs {
        let mut allowed_taints = output.taints.clone();
        allowed_taints.retain(|taint| options.allowed_secrets.contains(&taint.secret));
        for name in output.template.names() {
            let taints = taints_by_template.entry(name.clone()).or_default();
            taints.extend_from_slice(&allowed_taints);
        }
    }
    taints_by_template
}

/// `other_template` is the template that the annotation of the existing resource names.
fn build_collision_error(
    template: &ResourceId,
    output: &ResourceId,
    other_template: &Option<String>,
) -> Diagnostic {
    let help = match other_template {
        Some(name) => {
            format!(
                "the ObjectTemplate `{name}` generated it; if that template was renamed, \
             delete the object"
            )
        }
        None => "give each object of each row its own name".into(),
    };
    Diagnostic::error(format!(
        "{template} generates {output}, which already exists"
    ))
    .with_kind(DiagnosticKind::Conflict)
    .with_help(help)
}

/// Returns the local `ObjectTemplate` that generated `output`, if it is in the stream.
fn find_template(
    output: &Resource,
    lookup: &ResourceLookup,
    resources: &[Resource],
    is_complete: bool,
) -> Option<ObjectRef> {
    let marker = GeneratedBy::parse(output)?;
    let reference = marker.to_template_ref();
    match lookup.find(&reference, &output.id) {
        LookupResult::Found(index) if rules::is_local_object_template(&resources[index]) => {
            Some(resources[index].id.to_object_ref())
        }
        // Without checksums, as older releases wrote the marker, an edit could not be detected.
        LookupResult::Missing if is_complete && marker.name.is_some() => Some(reference),
        _ => None,
    }
}

fn build_output_trace_entry(output: &Resource, state: WriteState) -> TraceEntry {
    let template = GeneratedBy::parse(output).map_or_default(|marker| marker.template);
    TraceEntry {
        target: output.to_locator(),
        field: "$".into(),
        token: None,
        sources: vec![TraceSource {
            name: format!("ObjectTemplate {template}"),
            path: "$.spec.templates".into(),
        }],
        value: None,
        state,
        layer: None,
        overriding_layer: None,
        changed: true,
        written_field: None,
        has_rule_value: false,
        embedded_field: None,
    }
}
