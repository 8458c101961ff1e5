//! [`CompositionRunner`]: authorizes the steps of a Composition and runs them in order.
//!
//! A complete build ends with an evaluation of all rules, against the final names. The `run_*`
//! methods differ in what surrounds it, which depends on the consumer of the output. Other files
//! implement the steps that start a program.

use std::mem;
use std::path::{Path, PathBuf};

use super::accumulator::{self, Accumulator, DuplicatePolicy};
use super::authorization::{self, AuthorizedFunction};
use super::in_place::PreviousOutputs;
use super::kustomization::remove_build_state;
use super::kustomize_step::{BUILTIN_API_VERSION, StepBatch};
#[cfg(feature = "cluster")]
use super::options::PreparedBuild;
use super::options::{BuildOptions, BuildOutput, OnMissingSource};
use super::state::BuildState;
use super::{function, kustomize};
use crate::config;
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::engine::EngineOutput;
use crate::fs::canonicalize;
use crate::krm::{Resource, ResourceId};
use crate::layers::path_fields::{self, PathField};
use crate::layers::{self, BuildReplay, COMPOSITION_GROUP, Composition, TrackedResource};
use crate::pipeline::{self, Host, Invocation, LayerResolver, RunOptions};
use crate::yaml::Node;

/// Runs one Composition, including the Compositions that it accumulates.
pub struct CompositionRunner<'a> {
    replay: &'a mut BuildReplay,
    options: &'a BuildOptions<'a>,
    in_place: bool,
    /// Whether a step has `cleanup`. It applies at the end, because it removes the rules.
    has_cleanup_step: bool,
    /// Whether a step before the last one has read an object that is not in the build.
    has_external_reads: bool,
    on_missing_source: OnMissingSource,
    warnings: Diagnostics,
}

/// The implementation of a step.
enum StepKind {
    /// Loads files, kustomizations and other Compositions.
    Accumulator,
    /// A kind that krm-splice implements, such as `Splice`.
    Native,
    /// A kustomize builtin or an inline Kustomization.
    Kustomize,
    /// A third-party executable or container.
    Function(Box<AuthorizedFunction>),
}

impl<'a> CompositionRunner<'a> {
    /// Creates a runner. `replay` must be the one that loaded the Composition.
    pub fn new(replay: &'a mut BuildReplay, options: &'a BuildOptions<'a>) -> Self {
        Self {
            replay,
            options,
            in_place: false,
            has_cleanup_step: false,
            has_external_reads: false,
            on_missing_source: OnMissingSource::Fail,
            warnings: Diagnostics::default(),
        }
    }

    /// Sets whether the output will overwrite the user's files.
    ///
    /// If so, the input can contain the resources that a previous run loaded.
    pub(super) fn with_in_place(mut self, in_place: bool) -> Self {
        self.in_place = in_place;
        self
    }

    /// Runs a build whose output will be applied to a cluster.
    ///
    /// Local-config resources, krm-splice's configs and transient annotations are removed.
    pub fn run_for_apply(self, composition: Composition) -> Result<BuildOutput, Diagnostics> {
        let mut output = self.run_standalone(composition, Vec::new())?;
        remove_build_state(&mut output.resources);
        output
            .resources
            .retain(|resource| resource.id.group() != config::GROUP);
        Ok(output)
    }

    /// Runs the steps of a complete build, and reads the final rules without evaluating them.
    #[cfg(feature = "cluster")]
    pub fn prepare(
        mut self,
        mut composition: Composition,
        on_missing_source: OnMissingSource,
    ) -> Result<PreparedBuild, Diagnostics> {
        self.on_missing_source = on_missing_source;
        let state = self.run_until_final_step(&mut composition, Vec::new())?;
        let resources = self.update_references(state)?;
        let step_index = composition.steps.len() - 1;
        let config = composition.steps[step_index].resource.clone();
        let options = self.options;
        let mut resolver = self.create_resolver(&composition, step_index, config);
        let build = PreparedBuild::new(resources, &mut resolver, options)?;
        Ok(PreparedBuild {
            has_external_reads: self.has_external_reads,
            ..build
        })
    }

    /// Runs a complete build over `input`, and keeps the host's annotations.
    pub(super) fn run_standalone(
        mut self,
        mut composition: Composition,
        input: Vec<Resource>,
    ) -> Result<BuildOutput, Diagnostics> {
        let state = self.run_until_final_step(&mut composition, input)?;
        self.finish_build(&composition, state)
    }

    /// Runs the steps as part of a kustomize build, which finalizes the names itself.
    pub(super) fn run_under_kustomize(
        mut self,
        mut composition: Composition,
        input: Vec<Resource>,
    ) -> Result<BuildOutput, Diagnostics> {
        let state = self.run_until_final_step(&mut composition, input)?;
        let output = self.run_final_step(
            &composition,
            state.resources,
            self.options.run_options.clone(),
        )?;
        Ok(BuildOutput::new(output, self.warnings))
    }

    /// Runs a complete build that replaces the outputs of the previous run of `composition_id`.
    pub(super) fn run_in_place(
        mut self,
        mut composition: Composition,
        mut input: Vec<Resource>,
        composition_id: &ResourceId,
    ) -> Result<BuildOutput, Diagnostics> {
        let previous_outputs = PreviousOutputs::extract(&mut input, composition_id);
        let mut state = self.run_until_final_step(&mut composition, input)?;
        previous_outputs.add_previous_names(&mut state.resources);
        state.invalidate_references();
        let mut output = self.finish_build(&composition, state)?;
        previous_outputs.mark_new_outputs(&mut output.resources);
        Ok(output)
    }

    /// Makes the last step of `composition` a `Splice`, and runs the steps before it.
    fn run_until_final_step(
        &mut self,
        composition: &mut Composition,
        input: Vec<Resource>,
    ) -> Result<BuildState, Diagnostics> {
        if !composition.steps.last().is_some_and(is_splice) {
            let final_step = self.create_final_step(composition)?;
            composition.steps.push(final_step);
        }
        let step_count = composition.steps.len() - 1;
        self.run_steps(composition, step_count, input, &[])
    }

    /// Creates a `Splice` with the settings of the last one in `composition`, if there is one.
    fn create_final_step(
        &mut self,
        composition: &Composition,
    ) -> Result<TrackedResource, Diagnostic> {
        if let Some(step) = composition.steps.iter().rfind(|step| is_splice(step)) {
            // The rules are evaluated again as those of the earlier step, with its scope.
            let mut final_step = step.clone();
            for key in ["substitutions", "variables"] {
                if final_step.node().get_by_keys(&["spec", key]).is_some() {
                    final_step.resource.node.entry("spec").remove(key);
                }
            }
            return Ok(final_step);
        }
        let mut node = Node::from_iter([
            ("apiVersion", config::API_VERSION.into()),
            ("kind", config::SPLICE.into()),
        ]);
        node.entry("metadata").entry("name").set("final-evaluation");
        self.replay
            .track_resource(Resource::new(node), Path::new("."))
    }

    /// Runs the last step, and does what kustomize does once at the end of a build: appends name
    /// hashes, updates name references and removes the name history.
    fn finish_build(
        mut self,
        composition: &Composition,
        state: BuildState,
    ) -> Result<BuildOutput, Diagnostics> {
        let resources = self.update_references(state)?;
        let output =
            self.run_final_step(composition, resources, self.options.to_final_run_options())?;
        Ok(BuildOutput::new(output, self.warnings))
    }

    /// Returns the resources of `state`, after kustomize has seen all of them together if needed.
    fn update_references(&self, mut state: BuildState) -> Result<Vec<Resource>, Diagnostic> {
        if state.has_stale_references {
            StepBatch::new(&mut state).run(&self.options.permissions)?;
        }
        Ok(state.resources)
    }

    fn run_final_step(
        &mut self,
        composition: &Composition,
        resources: Vec<Resource>,
        mut run_options: RunOptions,
    ) -> Result<EngineOutput, Diagnostics> {
        run_options.cleanup |= self.has_cleanup_step;
        let step_index = composition.steps.len() - 1;
        let step = &composition.steps[step_index];
        self.evaluate_step(
            composition,
            step_index,
            step.resource.clone(),
            resources,
            &run_options,
        )
        .map_err(|diagnostics| add_step_note(diagnostics, [step]))
    }

    /// Runs the first `step_count` steps of `composition` over `input`.
    ///
    /// `nested_files` is the stack of Composition files that are being accumulated, which is used
    /// to detect cycles.
    fn run_steps(
        &mut self,
        composition: &mut Composition,
        step_count: usize,
        input: Vec<Resource>,
        nested_files: &[PathBuf],
    ) -> Result<BuildState, Diagnostics> {
        let permissions = &self.options.permissions;
        authorization::load_trusted_catalogs(composition, self.replay, permissions)?;
        // No step runs unless all steps are authorized.
        let step_kinds = self.classify_steps(composition)?;

        let mut state = BuildState::new(input);
        let mut step_index = 0;
        let batches = step_kinds[..step_count].chunk_by(|left, right| {
            matches!((left, right), (StepKind::Kustomize, StepKind::Kustomize))
        });
        for kinds in batches {
            let steps = &composition.steps[step_index..][..kinds.len()];
            let result = match &kinds[0] {
                StepKind::Accumulator => {
                    self.run_accumulator_step(&steps[0], &mut state, nested_files)
                }
                StepKind::Native => self.run_native_step(composition, step_index, &mut state),
                StepKind::Kustomize => self.run_kustomize_steps(steps, &mut state),
                StepKind::Function(function) => self.run_function_step(function, &mut state),
            };
            result.map_err(|diagnostics| add_step_note(diagnostics, steps))?;
            step_index += kinds.len();
        }
        Ok(state)
    }

    /// Returns the kind of every step, or the errors of all steps that may not run.
    fn classify_steps(&self, composition: &Composition) -> Result<Vec<StepKind>, Diagnostics> {
        let mut kinds = Vec::new();
        let mut errors = Diagnostics::default();
        for step in &composition.steps {
            match self.classify_step(step, composition) {
                Ok(kind) => kinds.push(kind),
                Err(error) => errors.append(add_step_note(error.into(), [step])),
            }
        }
        errors.into_result()?;
        Ok(kinds)
    }

    fn classify_step(
        &self,
        step: &TrackedResource,
        composition: &Composition,
    ) -> Result<StepKind, Diagnostic> {
        let id = step.id();
        if layers::is_accumulator(id) {
            return Ok(StepKind::Accumulator);
        }
        if id.group() == config::GROUP {
            return Ok(StepKind::Native);
        }
        if id.is_kind(COMPOSITION_GROUP, "Kustomization") || id.api_version == BUILTIN_API_VERSION {
            return Ok(StepKind::Kustomize);
        }
        let function = authorization::authorize_step(
            step,
            &self.replay.get_provenance(step),
            &composition.functions,
            &self.options.permissions,
        )?;
        Ok(StepKind::Function(Box::new(function)))
    }

    fn run_function_step(
        &mut self,
        function: &AuthorizedFunction,
        state: &mut BuildState,
    ) -> Result<(), Diagnostics> {
        let timeout = self.options.permissions.timeout;
        let warnings = function::run_function(function, &mut state.resources, timeout)?;
        self.warnings.append(warnings);
        state.invalidate_references();
        Ok(())
    }

    fn run_kustomize_steps(
        &mut self,
        steps: &[TrackedResource],
        state: &mut BuildState,
    ) -> Result<(), Diagnostics> {
        let mut batch = StepBatch::new(state);
        for step in steps {
            batch.add_step(step, &self.replay.get_provenance(step))?;
        }
        Ok(batch.run(&self.options.permissions)?)
    }

    /// Runs the step at `step_index`, which is not the last one, and postpones its `cleanup`.
    fn run_native_step(
        &mut self,
        composition: &Composition,
        step_index: usize,
        state: &mut BuildState,
    ) -> Result<(), Diagnostics> {
        let mut config = composition.steps[step_index].resource.clone();
        if config.node.get_by_keys(&["spec", "cleanup"]) == Some(&Node::from(true)) {
            config.node.entry("spec").remove("cleanup");
            self.has_cleanup_step = true;
        }
        let run_options = RunOptions {
            cleanup: false,
            ..self.options.run_options.clone()
        };
        let may_skip = self.on_missing_source == OnMissingSource::SkipStep;
        let input = if may_skip {
            state.resources.clone()
        } else {
            mem::take(&mut state.resources)
        };
        let output = match self.evaluate_step(composition, step_index, config, input, &run_options)
        {
            Ok(output) => output,
            // The final evaluation runs these rules too, and reports their errors.
            Err(errors)
                if may_skip
                    && errors
                        .iter()
                        .any(|error| error.kind == DiagnosticKind::NotFound) =>
            {
                return Ok(());
            }
            Err(errors) => return Err(errors),
        };
        self.has_external_reads |= !output.external_reads.is_empty();
        self.warnings.append(output.diagnostics);
        state.resources = output.resources;
        state.invalidate_references();
        Ok(())
    }

    /// Runs `config` as the step at `step_index` in this process.
    fn evaluate_step(
        &mut self,
        composition: &Composition,
        step_index: usize,
        config: Resource,
        resources: Vec<Resource>,
        run_options: &RunOptions,
    ) -> Result<EngineOutput, Diagnostics> {
        let connect = self.options.connect;
        let mut resolver = self.create_resolver(composition, step_index, config);
        let mut output = pipeline::run(resources, &mut resolver, run_options, connect)?;
        output.diagnostics = output.diagnostics.into_result()?;
        Ok(output)
    }

    /// Creates the resolver for `config` as the step at `step_index`, ignoring its `runtime`.
    fn create_resolver<'r>(
        &'r mut self,
        composition: &'r Composition,
        step_index: usize,
        mut config: Resource,
    ) -> LayerResolver<'r> {
        config.node.remove("runtime");
        let invocation = Invocation {
            host: Host::Step(composition, step_index),
            config: Some(config),
            in_place: self.in_place,
        };
        LayerResolver::new(
            invocation,
            self.options.run_options.root.clone(),
            self.replay,
        )
    }

    fn run_accumulator_step(
        &mut self,
        step: &TrackedResource,
        state: &mut BuildState,
        nested_files: &[PathBuf],
    ) -> Result<(), Diagnostics> {
        accumulator::validate_step(step)?;
        let policy = if self.in_place {
            DuplicatePolicy::ReplaceInput
        } else {
            DuplicatePolicy::Reject
        };
        let mut accumulator = Accumulator::new(state, policy);
        for field in path_fields::find_config_paths(step.node(), None)? {
            for path in self.expand_path(step, &field)? {
                let loaded = self.load_path(step, &path, nested_files)?;
                check_all_have_kind(&loaded.resources, &field.path)?;
                accumulator.append(loaded, &field.path)?;
            }
        }
        Ok(())
    }

    /// Returns the files, the layer or the remote reference that `field` of `step` names.
    fn expand_path(
        &self,
        step: &TrackedResource,
        field: &PathField,
    ) -> Result<Vec<PathBuf>, Diagnostic> {
        let provenance = self.replay.get_provenance(step);
        let layer = provenance.find_writing_layer(step.node(), &field.location, &field.path)?;
        if field.is_remote() && !layer.join(&field.path).exists() {
            return Ok(vec![PathBuf::from(&field.path)]);
        }
        layers::expand_accumulator_path(layer, &field.path)
    }

    /// Loads the Composition, kustomization or file at `path`. Only a remote `path` is relative.
    fn load_path(
        &mut self,
        step: &TrackedResource,
        path: &Path,
        nested_files: &[PathBuf],
    ) -> Result<BuildState, Diagnostics> {
        let permissions = &self.options.permissions;
        if path.is_relative() {
            return Ok(BuildState::new(
                kustomize::build_remote(path, permissions)?.resources,
            ));
        }
        if let Some(composition_file) = layers::find_composition_file(path) {
            let nested_files = push_nested_file(nested_files, &composition_file)?;
            let mut composition = layers::load_composition(self.replay, path, &step.ancestry)?;
            let step_count = composition.steps.len();
            return self.run_steps(&mut composition, step_count, Vec::new(), &nested_files);
        }
        if !path.is_dir() {
            return Ok(BuildState::new(self.replay.read_resources(path)?));
        }
        let replay = kustomize::replay_kustomization(path)?;
        let output = kustomize::build_directory(&canonicalize(path)?, &replay, permissions)?;
        let mut state = BuildState::new(output.resources);
        state.inherit_from_kustomization(&replay);
        Ok(state)
    }
}

fn is_splice(step: &TrackedResource) -> bool {
    step.id().is_kind(config::GROUP, config::SPLICE)
}

/// Returns `nested_files` followed by `composition_file`, or a cycle error if it is among them.
fn push_nested_file(
    nested_files: &[PathBuf],
    composition_file: &Path,
) -> Result<Vec<PathBuf>, Diagnostic> {
    let canonical_file = composition_file
        .canonicalize()
        .map_err(|error| Diagnostic::io_error("find", composition_file, error))?;
    if nested_files.contains(&canonical_file) {
        return Err(layers::build_cycle_error(nested_files, &canonical_file));
    }
    Ok([nested_files, &[canonical_file]].concat())
}

/// Fails if one of `resources`, which were loaded from `path`, has no `kind`.
fn check_all_have_kind(resources: &[Resource], path: &str) -> Result<(), Diagnostic> {
    for resource in resources {
        if resource.id.kind.is_empty() {
            let message = format!("`{path}` contains a document without a `kind`");
            return Err(Diagnostic::error(message).with_span(resource.span().without_snippet()));
        }
    }
    Ok(())
}

/// Adds a note that names `steps`, which ran together, to each of `diagnostics`.
fn add_step_note<'a>(
    diagnostics: Diagnostics,
    steps: impl IntoIterator<Item = &'a TrackedResource>,
) -> Diagnostics {
    let names: Vec<_> = steps
        .into_iter()
        .map(|step| step.id().to_string())
        .collect();
    let note = format!("in step {}", names.join(" or "));
    diagnostics
        .into_iter()
        .map(|diagnostic| diagnostic.with_note(note.as_str()))
        .collect()
}
