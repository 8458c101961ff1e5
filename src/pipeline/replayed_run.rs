//! [`ReplayedRun`]: this run of the function, as the replay of the build predicts it.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::spelling::restore_spellings;
use crate::config;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::fs::canonicalize;
use crate::krm::{
    BuildContext, LayerAncestry, LayerEdit, LayerRank, ReferenceConfig, RenderState, Resource,
    ResourceId,
};
use crate::layers::{
    self, BuildReplay, Composition, FunctionInvocation, LayerLevel, SpliceRun, TrackedResource,
};
use crate::yaml::{Node, Text};

/// Where in a kustomize build the rules are evaluated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RunPosition {
    /// Where the function config is listed. kustomize has run the configs that precede it.
    InBuild,
    /// After kustomize has resolved name references and `vars`. It has run no config.
    AfterBuild,
}

/// The input of one run, and what precedes and follows it in the build.
pub(super) struct ReplayedRun {
    /// The function config, if there is one.
    pub config: Option<TrackedResource>,
    pub input: Vec<TrackedResource>,
    /// The runs on any part of `input`, in order. After a build, `config` has one of them.
    earlier_runs: Vec<SpliceRun>,
    pub build_context: Arc<BuildContext>,
    position: RunPosition,
    layer_name: Text,
    /// The layers that a resource which is not in `input` may come from.
    untracked_ancestry: LayerAncestry,
    /// The resources at the end of the build, by serial. Empty if another run follows.
    final_resources: HashMap<u64, TrackedResource>,
    /// Indexes into `input`, by kind and name.
    indexes_by_name: HashMap<(Text, Text), Vec<usize>>,
}

impl ReplayedRun {
    /// Replays `composition` up to its step `index`.
    pub fn from_step(
        replay: &mut BuildReplay,
        composition: &Composition,
        index: usize,
    ) -> Result<Self, Diagnostic> {
        layers::replay_steps(replay, composition, index + 1, LayerLevel::Root)?;
        let invocation = replay.invocations.pop();
        let invocation = invocation.expect("the last replayed step is this run");
        let provenance = replay.get_provenance(&invocation.config);
        let directory = provenance.declaring_layer().unwrap_or(Path::new("."));
        let references = replay.kind_config.get_name_references();
        let mut run = Self::new(
            replay,
            directory,
            RunPosition::InBuild,
            invocation.input,
            references,
        );
        run.set_opaque_layers(invocation.opaque_layers, &replay.log.edits);
        run.config = Some(invocation.config);
        Ok(run)
    }

    /// Replays the kustomization in `directory`, whose top layer lists `config`.
    pub fn from_kustomization(
        replay: &mut BuildReplay,
        directory: &Path,
        config: Option<&Resource>,
        position: RunPosition,
    ) -> Result<Self, Diagnostic> {
        replay.invocations.clear();
        replay.opaque_layers.clear();
        let output = layers::replay_kustomization(replay, directory)?;
        let mut invocations = std::mem::take(&mut replay.invocations);
        invocations.retain(|invocation| invocation.is_root);
        let directory = canonicalize(directory)?;

        let Some(config) = config else {
            return Ok(Self::from_output(replay, &directory, position, output));
        };
        if position == RunPosition::AfterBuild {
            let mut run = Self::from_output(replay, &directory, position, output);
            let mut configs = invocations.into_iter().map(|invocation| invocation.config);
            run.config = configs.rfind(|candidate| *candidate.id() == config.id);
            return Ok(run);
        }

        let index = find_invocation(&invocations, config)?;
        let is_last_run = !invocations[index + 1..].iter().any(|later| {
            let id = later.config.id();
            id.is_kind(config::GROUP, config::SPLICE) || layers::is_composition(id)
        });
        let invocation = invocations.swap_remove(index);
        let references = get_reference_config(replay, &invocation.input);
        let mut run = Self::new(replay, &directory, position, invocation.input, references);
        run.set_opaque_layers(invocation.opaque_layers, &replay.log.edits);
        run.config = Some(invocation.config);
        if is_last_run {
            run.final_resources = output
                .into_iter()
                .map(|tracked| (tracked.serial, tracked))
                .collect();
        }
        Ok(run)
    }

    /// Returns the replayed resource with the identity `id`, if there is exactly one.
    pub fn find_resource(&self, id: &ResourceId) -> Option<&TrackedResource> {
        let indexes = self
            .indexes_by_name
            .get(&(id.kind.clone(), id.name.clone()))?;
        let mut candidates: Vec<_> = indexes.iter().map(|index| &self.input[*index]).collect();
        candidates.retain(|tracked| tracked.may_be_in_namespace(&id.namespace));
        if candidates.len() > 1 {
            candidates.retain(|tracked| {
                tracked.id().to_object_ref() == id.to_object_ref()
                    && tracked.id().package == id.package
            });
        }
        match candidates[..] {
            [tracked] => Some(tracked),
            _ => None,
        }
    }

    /// Returns the earlier runs, except those whose config runs again on all of their input. A
    /// config that a base and its overlay both list is thus evaluated once.
    pub fn list_distinct_earlier_runs(&self) -> Vec<SpliceRun> {
        let mut runs = Vec::new();
        for (index, run) in self.earlier_runs.iter().enumerate() {
            let is_same_config = |config: &TrackedResource| {
                config.id() == run.config.id() && has_same_content(config.node(), run.config.node())
            };
            let runs_again = (!self.is_after_build() && self.config.iter().any(is_same_config))
                || self.earlier_runs[index + 1..].iter().any(|later| {
                    run.scope.starts_with(&*later.scope)
                        && is_same_config(&later.config)
                        && self.has_input_of(later, run)
                });
            if !runs_again {
                runs.push(run.clone());
            }
        }
        runs
    }

    /// Whether every resource in the input of `earlier` is also in that of `later`. The scopes do not
    /// tell that for the steps of two Compositions.
    fn has_input_of(&self, later: &SpliceRun, earlier: &SpliceRun) -> bool {
        let is_input = |resource: &TrackedResource, run: &SpliceRun| {
            let mut ranks = resource.snapshots.iter().map(|snapshot| snapshot.rank);
            run.rank == LayerRank::TOP || ranks.any(|rank| rank == run.rank)
        };
        let mut resources = self.input.iter();
        resources.all(|resource| !is_input(resource, earlier) || is_input(resource, later))
    }

    /// Whether kustomize has finished without running any config of krm-splice.
    pub fn is_after_build(&self) -> bool {
        self.position == RunPosition::AfterBuild
    }

    /// Sets the `ancestry` and the `layer_history` of `resource`, which is in the real input, and
    /// restores the spelling of its scalars.
    pub fn assign_layers(&self, resource: &mut Resource) {
        let Some(tracked) = self.find_resource(&resource.id) else {
            resource.ancestry = self.untracked_ancestry.clone();
            return;
        };
        let mut history = tracked.to_history(&self.layer_name);
        if self.is_after_build() {
            history.render_state = RenderState::Authored;
        }
        if let Some(final_resource) = self.final_resources.get(&tracked.serial)
            && !final_resource.node().is_identical(tracked.node())
        {
            let snapshot = final_resource.to_snapshot(LayerRank::TOP, &self.layer_name);
            history.final_snapshot = Some(snapshot);
        }
        resource.ancestry = LayerAncestry::new([tracked.ancestry.clone()]);
        resource.layer_history = Some(Arc::new(history));
        restore_spellings(resource, tracked.node());
    }

    /// Creates a run whose input is `output`, the result of the last step of the build.
    fn from_output(
        replay: &BuildReplay,
        directory: &Path,
        position: RunPosition,
        output: Vec<TrackedResource>,
    ) -> Self {
        let references = match position {
            RunPosition::InBuild => get_reference_config(replay, &output),
            RunPosition::AfterBuild => Some(ReferenceConfig::empty()),
        };
        let mut run = Self::new(replay, directory, position, output, references);
        run.set_opaque_layers(replay.opaque_layers.iter().cloned(), &replay.log.edits);
        // The runs that no step follows have no snapshot.
        let runs = replay.log.splice_runs.iter();
        let last_runs = runs.filter(|run| run.rank == LayerRank::TOP);
        run.earlier_runs.extend(last_runs.cloned());
        run
    }

    fn new(
        replay: &BuildReplay,
        directory: &Path,
        position: RunPosition,
        input: Vec<TrackedResource>,
        reference_config: Option<ReferenceConfig>,
    ) -> Self {
        let mut indexes_by_name = HashMap::<_, Vec<_>>::new();
        let mut ranks = HashSet::new();
        for (index, tracked) in input.iter().enumerate() {
            let key = (tracked.id().kind.clone(), tracked.id().name.clone());
            indexes_by_name.entry(key).or_default().push(index);
            ranks.extend(tracked.snapshots.iter().map(|snapshot| snapshot.rank));
        }
        let runs = replay.log.splice_runs.iter();
        let deleted_resources = replay.log.deleted_resources.iter();
        Self {
            config: None,
            input,
            earlier_runs: runs
                .filter(|run| ranks.contains(&run.rank))
                .cloned()
                .collect(),
            build_context: Arc::new(BuildContext {
                deleted_resources: deleted_resources.map(TrackedResource::to_deleted).collect(),
                reference_config,
            }),
            position,
            layer_name: layers::format_layer_name(directory),
            untracked_ancestry: LayerAncestry::default(),
            final_resources: HashMap::new(),
            indexes_by_name,
        }
    }

    /// Without an opaque layer, a resource that the replay does not know may come from any layer.
    fn set_opaque_layers(
        &mut self,
        opaque_layers: impl IntoIterator<Item = Text>,
        edits: &[LayerEdit],
    ) {
        let mut layers = HashSet::<Text>::from_iter(opaque_layers);
        if layers.is_empty() {
            layers.extend(self.input.iter().map(|tracked| tracked.ancestry.clone()));
            layers.insert(Text::default());
        }
        self.untracked_ancestry = LayerAncestry::with_edits(layers, edits);
    }
}

/// Compares two configs, except for their metadata and their null fields.
pub(super) fn has_same_content(left: &Node, right: &Node) -> bool {
    let is_subset = |subset: &Node, superset: &Node| {
        subset.entries().all(|(key, node)| {
            key == "metadata" || node.is_null() || superset.get(key) == Some(node)
        })
    };
    is_subset(left, right) && is_subset(right, left)
}

/// Returns the configuration with the variables of the build, or `None` if it is the default one.
fn get_reference_config(
    replay: &BuildReplay,
    stream: &[TrackedResource],
) -> Option<ReferenceConfig> {
    let mut references = replay.kind_config.get_name_references();
    let variables = replay.kind_config.resolve_variables(stream);
    if !variables.is_empty() {
        references.get_or_insert_default().variables = variables;
    }
    references
}

/// Returns the index of the invocation that has `config`.
fn find_invocation(
    invocations: &[FunctionInvocation],
    config: &Resource,
) -> Result<usize, Diagnostic> {
    let get_config = |index: &usize| &invocations[*index].config;
    let mut indexes = Vec::from_iter(0..invocations.len());
    indexes.retain(|index| {
        let id = get_config(index).id();
        id.kind == config.id.kind && id.name == config.id.name
    });
    if indexes.len() > 1 {
        indexes.retain(|index| {
            get_config(index).id().namespace == config.id.namespace
                && has_same_content(get_config(index).node(), &config.node)
        });
    }
    if indexes.len() > 1 {
        return Err(
            Diagnostic::error(format!("this layer runs {} more than once", config.id))
                .with_kind(DiagnosticKind::Ambiguous)
                .with_help("give each config its own name"),
        );
    }
    indexes
        .pop()
        .ok_or_else(|| build_not_replayed_error(config))
}

/// Builds the error for a `resource` that the replay does not know.
pub(super) fn build_not_replayed_error(resource: &Resource) -> Diagnostic {
    Diagnostic::error(format!(
        "{} is not in the local files of this layer or those below it",
        resource.id
    ))
    .with_kind(DiagnosticKind::NotFound)
    .with_note(
        "it comes from a remote base, a chart or a function, or from the layer that includes this \
         Component",
    )
    .with_help(
        "declare it in a local layer, and list the function under `transformers` of the outermost \
         overlay",
    )
}
