//! [`BuildState`]: the resources and the kustomize state that pass from one step to the next.

use std::collections::BTreeSet;

use crate::krm::Resource;
use crate::layers::{BuildReplay, KindConfiguration};

/// Files that configure kustomize for custom kinds, each with the kustomization key that lists it
/// (`configurations` or `crds`).
pub(super) type KindConfigurations = BTreeSet<KindConfiguration>;

/// The state of a Composition between two steps.
#[derive(Default)]
pub(super) struct BuildState {
    pub resources: Vec<Resource>,
    /// Whether a reference may lack the current name or hash of its referent, because kustomize has
    /// not seen all resources together since they changed.
    pub has_stale_references: bool,
    /// The configurations of all kustomizations so far. Later kustomize builds need them too.
    pub kind_configurations: KindConfigurations,
    /// Whether kustomize has substituted names into `vars`, which it will not do again.
    pub has_vars: bool,
}

impl BuildState {
    /// Creates the state before the first step.
    pub fn new(resources: Vec<Resource>) -> Self {
        Self {
            resources,
            ..Self::default()
        }
    }

    /// Records that a step other than kustomize ran, and may have added references to generated
    /// resources.
    pub fn invalidate_references(&mut self) {
        let mut resources = self.resources.iter();
        self.has_stale_references |= resources.any(|resource| resource.id.needs_hash());
    }

    /// Records the kind configurations and `vars` of the kustomization that `replay` has replayed.
    pub fn inherit_from_kustomization(&mut self, replay: &BuildReplay) {
        let configurations = replay.kind_configurations.iter().cloned();
        self.kind_configurations.extend(configurations);
        self.has_vars |= replay.has_vars;
    }
}
