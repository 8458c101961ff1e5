//! [`LayerAncestry`], the kustomize layer or kpt package that an object comes from.
//!
//! It decides which objects a `Splice` can select: those of its own layer and of the layers below.

use std::sync::Arc;

use super::layer_edit::LayerEdit;
use crate::yaml::Text;

/// The layers that an object may come from. The default value is a descendant of every layer.
///
/// A layer is identified by the chain of layers from the root down to it, so the identifier of an
/// ancestor is a prefix of it. There are several candidates only for an object that a chart, a
/// remote base or another function produced.
#[derive(Clone, Debug, Default)]
pub struct LayerAncestry(Option<Arc<Candidates>>);

#[derive(Debug)]
struct Candidates {
    layers: Vec<Text>,
    /// For an object that the replay lacks, the edits of the local layers that may contain it.
    edits: Vec<LayerEdit>,
}

impl LayerAncestry {
    /// Creates the ancestry of an object that comes from one of `candidate_layers`.
    pub fn new(candidate_layers: impl IntoIterator<Item = Text>) -> Self {
        Self::with_edits(candidate_layers, &[])
    }

    /// Like [`Self::new`], for an object that the replay lacks. `edits` are those of the build.
    pub fn with_edits(
        candidate_layers: impl IntoIterator<Item = Text>,
        edits: &[LayerEdit],
    ) -> Self {
        let layers = Vec::from_iter(candidate_layers);
        let mut possible_edits = Vec::new();
        for edit in edits {
            let is_inside = |layer: &Text| layer.starts_with(edit.ancestry.as_str());
            if layers.iter().any(is_inside) {
                possible_edits.push(LayerEdit {
                    contains_object: layers.iter().all(is_inside),
                    ..edit.clone()
                });
            }
        }
        Self(Some(Arc::new(Candidates {
            layers,
            edits: possible_edits,
        })))
    }

    /// Returns the edits that may have changed the object without being replayed, in their order.
    pub fn list_edits(&self) -> &[LayerEdit] {
        self.0
            .as_ref()
            .map_or_default(|candidates| candidates.edits.as_slice())
    }

    /// Whether the object of `other` may come from this object's layer, or from one below.
    pub fn may_contain(&self, other: &Self) -> bool {
        let mut layers = self.list_candidate_layers().iter();
        layers.any(|layer| other.is_descendant_of(layer) != Some(false))
    }

    /// Whether the object may come from a layer below `layer`, and not from `layer` itself.
    pub fn may_be_below(&self, layer: &Text) -> bool {
        let mut candidates = self.list_candidate_layers().iter();
        candidates.any(|candidate| candidate != layer && candidate.starts_with(layer.as_str()))
    }

    /// Returns whether the object comes from `layer` or from a layer below it.
    ///
    /// Returns `None` if that is true for only some of the candidate layers.
    pub fn is_descendant_of(&self, layer: &str) -> Option<bool> {
        let Some(candidates) = &self.0 else {
            return Some(true);
        };
        let candidates = &candidates.layers;
        let descendant_count = candidates
            .iter()
            .filter(|candidate| candidate.starts_with(layer))
            .count();
        if descendant_count == 0 {
            Some(false)
        } else if descendant_count == candidates.len() {
            Some(true)
        } else {
            None
        }
    }

    fn list_candidate_layers(&self) -> &[Text] {
        self.0
            .as_ref()
            .map_or_default(|candidates| candidates.layers.as_slice())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_descendant_of_is_unknown_when_candidates_disagree() {
        let ancestry = LayerAncestry::new(["prod/db/".into(), "prod/web/".into()]);
        let cases = [
            ("", Some(true)),
            ("prod/", Some(true)),
            ("prod/db/", None),
            ("dev/", Some(false)),
        ];
        for (layer, expected) in cases {
            assert_eq!(ancestry.is_descendant_of(layer), expected, "{layer}");
        }
        assert_eq!(LayerAncestry::default().is_descendant_of("a/"), Some(true));
    }
}
