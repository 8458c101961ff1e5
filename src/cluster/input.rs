//! [`ClusterInput`]: a stream and its configuration, which can be evaluated repeatedly.

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::EngineOutput;
use crate::krm::Resource;
use crate::pipeline::{Cluster, RunConfig};

/// The input of a command that works against a cluster.
pub struct ClusterInput {
    /// The stream's resources before substitution.
    pub resources: Vec<Resource>,
    /// The rules and the settings with which `resources` are evaluated.
    pub run_config: RunConfig,
    /// Whether `resources` already contain values from the cluster, so that the input must be
    /// loaded again when a source changes.
    pub has_source_values: bool,
    /// The warning to report if the stream contains no rules.
    pub no_rules_warning: Diagnostic,
}

impl ClusterInput {
    /// Renders the stream, with `cluster` supplying the sources that it lacks.
    pub(super) fn evaluate(&self, cluster: &dyn Cluster) -> EngineOutput {
        let resources = self.resources.clone();
        let mut output = self.run_config.evaluate(resources, Some(cluster));
        if !output.found_rules {
            output.diagnostics.push(self.no_rules_warning.clone());
        }
        output
    }
}

/// Whether a change of the cluster, instead of the input, may resolve `diagnostic`.
pub(super) fn may_depend_on_cluster(diagnostic: &Diagnostic) -> bool {
    matches!(
        diagnostic.kind,
        DiagnosticKind::NotFound | DiagnosticKind::Io
    )
}
