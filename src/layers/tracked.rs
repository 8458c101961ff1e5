//! [`TrackedResource`], a resource whose nodes store the IDs of the layers that wrote them.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::documents::DocumentText;
use super::layer::{self, Layer, LayerId, UNKNOWN_LAYER_ID};
use crate::config;
use crate::krm::{
    ImageEdit, LayerAncestry, LayerHistory, LayerRank, LayerSnapshot, PreviousId, RenderState,
    Resource, ResourceId, get_effective_namespace,
};
use crate::yaml::{Node, NodePath, Text};

/// A resource in the replayed build. A patched node stores the ID of the layer that patched it.
#[derive(Clone, Debug)]
pub struct TrackedResource {
    pub resource: Resource,
    /// The ancestry of the declaring layer. It starts with the ancestry of each including layer.
    pub ancestry: Text,
    /// Whether a `PathResolver` has made the resource's paths absolute.
    pub has_resolved_paths: bool,
    /// Identifies the resource through renames and patches. Each copy of a base has its own.
    pub serial: u64,
    /// The resource at the end of each finished layer that contains it.
    pub snapshots: Vec<LayerSnapshot>,
    /// The content before any patch.
    pub(super) declared_node: Node,
    /// The rank of the declaring layer, once that layer is finished.
    pub(super) declaring_rank: LayerRank,
    /// The `images` entries that were applied since the last snapshot.
    pub(super) image_edits: Vec<Arc<ImageEdit>>,
    pub(super) render_state: RenderState,
    /// The text that the resource was parsed from.
    pub(super) text: DocumentText,
    /// The layer that declared the resource, and so wrote every node that has no layer ID.
    pub(super) declaring_layer_id: LayerId,
    /// The labels and annotations that determined whether a patch applied. Their values in the
    /// replay can differ from those in the real build.
    pub(super) selector_fields: Vec<NodePath>,
    /// The `fieldPaths` into `metadata` that replacements write. The replay may not know their
    /// values.
    pub(super) replaced_metadata_paths: Vec<Text>,
}

impl TrackedResource {
    /// Starts tracking a `resource` that `layer` declares.
    pub(super) fn new(resource: Resource, layer: &Layer) -> Self {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        Self {
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            snapshots: Vec::new(),
            image_edits: Vec::new(),
            declared_node: resource.node.clone(),
            declaring_rank: LayerRank::TOP,
            render_state: RenderState::Authored,
            text: DocumentText::File(resource.span()),
            resource,
            ancestry: layer.ancestry.clone(),
            has_resolved_paths: false,
            declaring_layer_id: layer.id,
            selector_fields: Vec::new(),
            replaced_metadata_paths: Vec::new(),
        }
    }

    /// The current identity.
    pub fn id(&self) -> &ResourceId {
        &self.resource.id
    }

    /// The resource's content, with the patches replayed so far.
    pub fn node(&self) -> &Node {
        &self.resource.node
    }

    /// Returns the present state as the snapshot `rank` of the layer `layer_name`.
    pub fn to_snapshot(&self, rank: LayerRank, layer_name: &Text) -> LayerSnapshot {
        LayerSnapshot {
            rank,
            layer: layer_name.clone(),
            id: self.id().clone(),
            node: self.node().clone(),
            image_edits: self.image_edits.clone(),
        }
    }

    /// Returns the snapshots, followed by the present state in the layer `top_layer_name`.
    pub fn to_history(&self, top_layer_name: &Text) -> LayerHistory {
        let top_snapshot = self.to_snapshot(LayerRank::TOP, top_layer_name);
        LayerHistory {
            snapshots: self
                .snapshots
                .iter()
                .cloned()
                .chain([top_snapshot])
                .collect(),
            declared_node: self.declared_node.clone(),
            declaring_rank: self.declaring_rank,
            render_state: self.render_state,
            final_snapshot: None,
        }
    }

    /// Returns the resource with the snapshots that it had when a patch deleted it.
    pub fn to_deleted(&self) -> Resource {
        let mut resource = self.resource.clone();
        resource.ancestry = LayerAncestry::new([self.ancestry.clone()]);
        resource.layer_history = Some(Arc::new(LayerHistory {
            snapshots: self.snapshots.clone(),
            declaring_rank: self.declaring_rank,
            ..LayerHistory::default()
        }));
        resource
    }

    /// Whether [`Self::node`] has the `spec` of the real build. The replay does not compute what a
    /// third-party function, a replacement or a remote layer writes.
    pub fn is_spec_known(&self) -> bool {
        let mut is_known = !matches!(self.render_state, RenderState::Unrecorded);
        if let Some(spec) = self.node().get("spec") {
            spec.walk(&mut NodePath::default(), &mut |_, node| {
                is_known &= node.layer_id != UNKNOWN_LAYER_ID;
            });
        }
        is_known
    }

    /// Whether `resource` can be the config of any function, and so can contain local paths.
    ///
    /// Unlike the config tests in `engine` and `pipeline`, which select rule targets and
    /// krm-splice's own configs, this only selects the resources whose provenance is needed.
    pub fn may_declare_paths(resource: &Resource) -> bool {
        resource.function_annotation().is_some()
            || resource.is_local_config()
            || resource.id.group() == config::GROUP
    }

    /// Whether `resource` can be another function's config, whose paths a `PathResolver` rewrites.
    pub fn is_third_party_config(resource: &Resource) -> bool {
        Self::may_declare_paths(resource) && resource.id.group() != config::GROUP
    }

    /// Whether the resource can be in `namespace` in the real build.
    ///
    /// kustomize and the replay can disagree on which kinds are namespaced, and a replacement can
    /// set the namespace.
    pub fn may_be_in_namespace(&self, namespace: &str) -> bool {
        namespace.is_empty()
            || self.id().namespace == namespace
            || self.id().is_known_cluster_scoped()
            || self
                .replaced_metadata_paths
                .iter()
                .any(|path| path.ends_with("metadata.namespace"))
    }

    /// Returns the ID of the layer that last wrote `node`, which is a node of this resource.
    pub(super) fn get_writing_layer_id(&self, node: &Node) -> LayerId {
        layer::get_writing_layer_id(node, self.declaring_layer_id)
    }

    /// Marks the writing layer of every node as unknown. This is skipped for a resource that
    /// cannot declare paths.
    pub(super) fn clear_provenance(&mut self) {
        if Self::may_declare_paths(&self.resource) {
            clear_layer_ids(&mut self.resource.node);
        }
    }

    /// Sets the name and namespace, and appends the previous ones to the name history.
    pub(super) fn rename(&mut self, name: Text, namespace: Text) {
        if self.id().name == name && self.id().namespace == namespace {
            return;
        }
        let metadata = self.resource.node.entry("metadata");
        metadata.entry("name").set(name.clone());
        if !namespace.is_empty() {
            metadata.entry("namespace").set(namespace.clone());
        }
        self.push_previous_id();
        self.resource.id.name = name;
        self.resource.id.namespace = namespace;
    }

    /// Reads the identity from the content again, after a patch or a replacement has edited that.
    pub(super) fn update_id(&mut self) {
        let updated = ResourceId::from_node(self.node());
        if updated.to_object_ref() != self.id().to_object_ref() {
            self.push_previous_id();
        }
        let id = &mut self.resource.id;
        *id = ResourceId {
            history: id.history.take(),
            ..updated
        };
    }

    /// Appends the current identity to the name history.
    fn push_previous_id(&mut self) {
        let id = &mut self.resource.id;
        let previous_id = PreviousId {
            kind: id.kind.clone(),
            name: id.name.clone(),
            namespace: get_effective_namespace(&id.namespace).into(),
        };
        let history = id.history.get_or_insert_default();
        history.previous_ids.push(previous_id);
    }
}

/// Marks the writing layer of `node` and all its descendants as unknown.
pub(super) fn clear_layer_ids(node: &mut Node) {
    *node = mem::take(node).with_layer_id(UNKNOWN_LAYER_ID);
}
