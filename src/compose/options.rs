//! The [`BuildOptions`] and the [`BuildOutput`] of a kustomization or a Composition.

use super::permissions::Permissions;
use crate::diagnostic::Diagnostics;
use crate::engine::{EngineOutput, TraceEntry};
use crate::krm::Resource;
use crate::pipeline::{Connect, RunOptions};
#[cfg(feature = "cluster")]
use crate::pipeline::{LayerResolver, RunConfig};

/// The caller's settings for a whole build.
pub struct BuildOptions<'a> {
    /// The options with which rules are evaluated.
    pub run_options: RunOptions,
    pub permissions: Permissions,
    /// Opens the cluster connection for rules that read live objects.
    pub connect: &'a Connect<'a>,
}

/// A build before its final evaluation, for a caller that evaluates it repeatedly.
#[cfg(feature = "cluster")]
pub struct PreparedBuild {
    pub resources: Vec<Resource>,
    /// Its `evaluate` gives the resources their final names.
    pub run_config: RunConfig,
    /// Whether `resources` may contain values that a Composition's steps read from a cluster.
    pub has_external_reads: bool,
}

/// What happens if a `Splice` that is not the last step of a Composition cannot find a source.
#[derive(Clone, Copy, PartialEq)]
pub enum OnMissingSource {
    /// The build fails.
    Fail,
    /// The later steps get that step's input. They can then copy a placeholder, so the values in
    /// the result must not be used.
    SkipStep,
}

/// The result of a successful build.
pub struct BuildOutput {
    pub resources: Vec<Resource>,
    pub warnings: Diagnostics,
    /// What kustomize and its plugins wrote to stderr while they built a kustomization.
    pub kustomize_stderr: String,
    /// Whether the build has any rule.
    pub found_rules: bool,
    /// The writes of the final evaluation, if `RunOptions::trace` is set.
    pub trace: Vec<TraceEntry>,
}

impl BuildOptions<'_> {
    /// Returns the options of the evaluation that ends a build.
    pub(super) fn to_final_run_options(&self) -> RunOptions {
        RunOptions {
            finalize_names: true,
            ..self.run_options.clone()
        }
    }
}

#[cfg(feature = "cluster")]
impl PreparedBuild {
    /// Reads the rules of `resources` and of the function config of `resolver`.
    pub(super) fn new(
        mut resources: Vec<Resource>,
        resolver: &mut LayerResolver,
        options: &BuildOptions,
    ) -> Result<Self, Diagnostics> {
        let run_config =
            RunConfig::read(&mut resources, resolver, &options.to_final_run_options())?;
        Ok(Self {
            resources,
            run_config,
            has_external_reads: false,
        })
    }
}

impl BuildOutput {
    /// Converts the `output` of the final evaluation. Its warnings follow the earlier `warnings`.
    pub(super) fn new(output: EngineOutput, mut warnings: Diagnostics) -> Self {
        warnings.append(output.diagnostics);
        Self {
            resources: output.resources,
            warnings,
            kustomize_stderr: String::new(),
            found_rules: output.found_rules,
            trace: output.trace,
        }
    }
}
