//! [`Target`]: a rendered object, and the part of it that may be written to the cluster.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::api::Redaction;
use super::fields::WrittenDocument;
use crate::diagnostic::ResourceLocator;
use crate::encoding;
use crate::engine::{EngineOutput, TraceEntry, WriteState};
use crate::krm::{
    ObjectRef, Resource, ResourceId, ResourceIndex, annotations, fields, get_api_group,
};
use crate::record::GeneratedBy;
use crate::yaml::{self, Node, NodePath, PathSegment};

/// A rendered object that the cluster should agree with.
#[derive(Clone, PartialEq)]
pub(super) struct Target {
    pub id: ResourceId,
    /// The object as kubectl would send it, with a Secret's `stringData` moved to `data`.
    pub manifest: Node,
    pub scope: WriteScope,
    /// The strings of `scope` that rules write only in part, by their paths.
    pub documents: BTreeMap<NodePath, WrittenDocument>,
    /// Values are hidden if the object is a Secret or has received Secret data.
    pub redaction: Redaction,
}

/// The part of a target that is ours.
#[derive(Clone, PartialEq)]
pub(super) enum WriteScope {
    /// The fields that rules write.
    Fields(Vec<NodePath>),
    /// The whole object, which an `ObjectTemplate` generated.
    Object,
}

/// What `remediate` does with a target that does not exist, unless a template generated it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MissingTargets {
    /// Print a warning.
    Report,
    /// Create it from the rendered object.
    Create,
}

/// The objects that the errors of one evaluation touch.
pub(super) struct FailedObjects {
    references: HashSet<ObjectRef>,
    /// Whether some error names no object, and may therefore concern any.
    includes_all: bool,
}

/// The writes to one object, by the path of the field.
type FieldWrites<'a> = BTreeMap<&'a NodePath, Vec<&'a TraceEntry>>;

/// Selects the targets of `output` that may be compared and written.
///
/// That excludes local-config objects, and each object that an error or a deferred rule touches.
pub(super) fn select_targets(output: &EngineOutput) -> Vec<Target> {
    let mut writes_by_resource = HashMap::<ResourceIndex, FieldWrites>::new();
    for entry in &output.trace {
        if let Some(field) = &entry.written_field
            && entry.has_rule_value
        {
            let writes = writes_by_resource.entry(field.resource).or_default();
            writes.entry(&field.path).or_default().push(entry);
        }
    }
    let generated = find_generated_objects(output);
    let failed = FailedObjects::new(output);

    let mut targets = Vec::new();
    for index in output.targets.difference(&output.incomplete_resources) {
        let resource = &output.resources[*index];
        if resource.is_local_config() || failed.contains(resource) {
            continue;
        }
        let writes = writes_by_resource.remove(index).unwrap_or_default();
        let scope = if generated.contains(index) {
            WriteScope::Object
        } else if writes.is_empty() {
            continue;
        } else {
            WriteScope::Fields(normalize_paths(resource, &writes))
        };
        let mut redaction = Redaction::ShowValues;
        if resource.id.is_secret() || output.tainted_resources.contains(index) {
            redaction = Redaction::HideValues;
        }
        targets.push(Target {
            id: resource.id.clone(),
            manifest: build_manifest(resource),
            scope,
            documents: collect_documents(&resource.id, &writes),
            redaction,
        });
    }
    targets
}

/// Returns the objects that the `ObjectTemplate`s of `output` generated.
pub(super) fn find_generated_objects(output: &EngineOutput) -> HashSet<ResourceIndex> {
    let references: HashSet<ObjectRef> = output
        .trace
        .iter()
        .filter(|entry| entry.state == WriteState::Generated)
        .map(|entry| convert_locator(&entry.target))
        .collect();
    let mut generated = HashSet::from_iter(output.targets.iter().copied());
    generated.retain(|index| references.contains(&output.resources[*index].id.to_object_ref()));
    generated
}

/// Returns the template that the annotation of `resource` names.
pub(super) fn find_generating_template(resource: &Resource) -> Option<ObjectRef> {
    let mut template = GeneratedBy::parse(resource)?.to_template_ref();
    if template.namespace.is_empty() {
        template.namespace = resource.id.namespace.clone();
    }
    Some(template)
}

impl FailedObjects {
    /// Collects the objects that the errors of `output` name.
    pub fn new(output: &EngineOutput) -> Self {
        let mut failed = Self {
            references: HashSet::new(),
            includes_all: false,
        };
        for error in output.diagnostics.errors() {
            failed.includes_all |= error.resource.is_none();
            failed
                .references
                .extend(error.resource.as_ref().map(convert_locator));
        }
        failed
    }

    /// Whether an error touches `resource` or the template that generated it.
    pub fn contains(&self, resource: &Resource) -> bool {
        self.includes_all
            || self.references.contains(&resource.id.to_object_ref())
            || find_generating_template(resource)
                .is_some_and(|template| self.references.contains(&template))
    }
}

fn convert_locator(locator: &ResourceLocator) -> ObjectRef {
    ObjectRef {
        group: get_api_group(&locator.api_version).into(),
        kind: locator.kind.as_str().into(),
        name: locator.name.as_str().into(),
        namespace: locator.namespace.as_str().into(),
    }
}

fn build_manifest(resource: &Resource) -> Node {
    let mut manifest = resource.node.clone().with_booleans(&yaml::KUBECTL_BOOLEANS);
    annotations::remove(&mut manifest, annotations::is_transient);
    if resource.id.is_secret()
        && let Some(string_data) = manifest.remove("stringData")
    {
        for (key, value) in string_data.entries() {
            let text = if value.is_null() {
                Default::default()
            } else {
                yaml::to_plain_string(value)
            };
            manifest
                .entry("data")
                .entry(key)
                .set(encoding::to_base64(text.as_bytes()));
        }
    }
    manifest
}

/// Converts the paths of the `writes` to `resource` to paths of its manifest.
///
/// A write of all labels or annotations becomes one write for each, because appliers keep their own
/// entries in those maps. So does a write of `stringData`, which the server merges into `data`.
fn normalize_paths(resource: &Resource, writes: &FieldWrites) -> Vec<NodePath> {
    let mut merged_maps = vec![
        NodePath::from_keys(&["metadata", "labels"]),
        NodePath::from_keys(&["metadata", "annotations"]),
    ];
    if resource.id.is_secret() {
        merged_maps.push(NodePath::from_keys(&["stringData"]));
    }
    let mut normalized = Vec::new();
    for path in writes.keys() {
        match resource.node.get_by_path(path) {
            Some(map) if merged_maps.contains(path) => {
                normalized.extend(map.children().map(|(key, _)| path.join_segments(&[key])));
            }
            _ => normalized.push(NodePath::clone(path)),
        }
    }
    normalized.retain(|path| {
        let is_control =
            fields::get_annotation_key(path).is_some_and(annotations::is_control_annotation);
        !is_control && !fields::overlaps_identity(path)
    });
    let paths = normalized.iter();
    paths
        .map(|path| convert_to_manifest_path(&resource.id, path))
        .collect()
}

/// Returns the strings in which every write has an inner path, and all use the same format.
fn collect_documents(id: &ResourceId, writes: &FieldWrites) -> BTreeMap<NodePath, WrittenDocument> {
    let mut documents = BTreeMap::new();
    for (path, entries) in writes {
        let fields: Option<Vec<_>> = entries
            .iter()
            .map(|entry| entry.embedded_field.as_ref())
            .collect();
        if let Some(fields) = fields
            && fields.iter().all(|field| field.format == fields[0].format)
        {
            let path = convert_to_manifest_path(id, path);
            let document = WrittenDocument {
                format: fields[0].format,
                is_base64: path.get_key(0) == fields::get_base64_map_key(id),
                paths: fields.iter().map(|field| field.path.clone()).collect(),
            };
            documents.insert(path, document);
        }
    }
    documents
}

fn convert_to_manifest_path(id: &ResourceId, path: &NodePath) -> NodePath {
    let mut converted = path.clone();
    if id.is_secret() && path.get_key(0) == Some("stringData") {
        converted[0] = PathSegment::Key("data".into());
    }
    converted
}
