//! [`DeclaringLayers`]: the kustomize layers that wrote the rules of one `Splice`.

use std::sync::Arc;

use crate::diagnostic::Span;
use crate::krm::{LayerAncestry, LayerHistory, LayerRank, LayerSnapshot, Resource};
use crate::yaml::{Node, NodePath};

/// The default value stands for the top layer, and for layers that are unknown.
#[derive(Debug, Default)]
pub struct DeclaringLayers {
    /// The history of the declaring resource.
    pub history: Option<Arc<LayerHistory>>,
    /// Whether that resource is the function config of an earlier run in the same build.
    pub is_earlier_config: bool,
    /// Whether kustomize has really run that config, which `krm-splice build` prevents.
    pub has_run: bool,
    /// The layer of the declaring resource, if that is in the stream.
    pub ancestry: LayerAncestry,
    /// The entries of `spec.substitutions` that a higher layer has added or changed.
    patched_entries: Vec<PatchedEntry>,
}

#[derive(Debug)]
struct PatchedEntry {
    span: Span,
    rank: LayerRank,
}

impl DeclaringLayers {
    /// Finds the layers of `resource`, which is in the stream.
    pub fn new(resource: &Resource) -> Self {
        let Some(history) = &resource.layer_history else {
            return Self::default();
        };
        let list_path = NodePath::from_keys(&["spec", "substitutions"]);
        let entries = resource.node.get_by_path(&list_path);
        let mut patched_entries = Vec::new();
        for (segment, entry) in entries.into_iter().flat_map(Node::children) {
            let path = list_path.join_segments(&[segment]);
            let rank = history.find_writing_snapshot(&resource.node, &path).rank;
            if rank > history.declaring_rank {
                let span = entry.span();
                patched_entries.push(PatchedEntry { span, rank });
            }
        }
        Self {
            history: Some(history.clone()),
            is_earlier_config: false,
            has_run: false,
            ancestry: resource.ancestry.clone(),
            patched_entries,
        }
    }

    /// Describes the function config of an earlier run, whose history is `history`.
    pub fn from_earlier_config(history: LayerHistory) -> Self {
        Self {
            history: Some(Arc::new(history)),
            is_earlier_config: true,
            has_run: false,
            ancestry: LayerAncestry::default(),
            patched_entries: Vec::new(),
        }
    }

    /// Returns the snapshot of the highest layer that wrote any part of the rule `entry`.
    pub fn find_writing_snapshot(&self, entry: &Node) -> Option<&LayerSnapshot> {
        let history = self.history.as_ref()?;
        match (self.patched_entries.iter()).find(|patched| patched.span == entry.span()) {
            Some(patched) => history.get_snapshot(patched.rank),
            None => Some(history.get_declaring_snapshot()),
        }
    }
}
