//! Recognizes the kustomize kinds that the replay handles specially.

use crate::krm::ResourceId;

/// The API group of `Composition` and `Kustomization`.
pub const COMPOSITION_GROUP: &str = "kustomize.config.k8s.io";

/// The `apiVersion` of kustomize's builtin generators and transformers.
pub(super) const BUILTIN_API_VERSION: &str = "builtin";

/// Whether `id` is a Composition, of any version.
pub fn is_composition(id: &ResourceId) -> bool {
    id.is_kind(COMPOSITION_GROUP, "Composition")
}

/// Whether `id` is a `ResourceAccumulator`, the Composition step that loads files and other layers.
pub fn is_accumulator(id: &ResourceId) -> bool {
    is_builtin(id) && id.kind == "ResourceAccumulator"
}

/// Whether `id` is a Kustomization, which a Composition can contain as a step.
pub(super) fn is_kustomization(id: &ResourceId) -> bool {
    id.is_kind(COMPOSITION_GROUP, "Kustomization")
}

/// Whether `id` is the config of a builtin generator or transformer.
pub(super) fn is_builtin(id: &ResourceId) -> bool {
    id.api_version == BUILTIN_API_VERSION
}
