//! [`LayerResolver`] finds the layer that a config or a resource comes from, in the way that the
//! host allows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::host::{Host, Invocation};
use super::replayed_run::{ReplayedRun, RunPosition, build_not_replayed_error, has_same_content};
use super::spelling::restore_spellings;
use crate::config;
use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceFile};
use crate::krm::{
    BuildContext, LayerAncestry, Resource, ResourceId, Stream, annotations, find_counterpart,
};
use crate::layers::{self, AuthoredNode, BuildReplay, Provenance, SpliceRun, TrackedResource};
use crate::parallel;
use crate::yaml::{self, Node, NodePath, Text};

const ROOT_HELP: &str = "specify the directory with `--root DIR`";

/// Answers questions about layers for one run of the function.
pub struct LayerResolver<'a> {
    pub host: Host<'a>,
    /// Whether the output overwrites the user's files.
    pub in_place: bool,
    pub replay: &'a mut BuildReplay,
    config: Option<Resource>,
    /// The layer of everything that the host does not account for.
    root_directory: Option<PathBuf>,
    /// Computed on first use.
    replayed_run: Option<Result<ReplayedRun, Diagnostic>>,
    position: RunPosition,
    earlier_configs: Vec<EarlierConfig>,
}

/// The function config of an earlier run in the same build.
#[derive(Clone)]
pub(super) struct EarlierConfig {
    /// The config, with spans that are all relative to one text.
    pub resource: Resource,
    pub run: SpliceRun,
}

impl<'a> LayerResolver<'a> {
    /// Creates a resolver that has read nothing yet.
    pub fn new(
        invocation: Invocation<'a>,
        root_directory: Option<PathBuf>,
        replay: &'a mut BuildReplay,
    ) -> Self {
        Self {
            host: invocation.host,
            in_place: invocation.in_place,
            replay,
            config: invocation.config,
            root_directory,
            replayed_run: None,
            position: RunPosition::InBuild,
            earlier_configs: Vec::new(),
        }
    }

    /// Declares that kustomize has finished the build without running any config of krm-splice.
    /// The run then evaluates the rules of all those configs, on the final resources.
    pub fn after_build(mut self) -> Self {
        self.position = RunPosition::AfterBuild;
        self
    }

    /// The directory that the caller specified for what the host does not account for.
    pub(super) fn root_directory(&self) -> Option<&Path> {
        self.root_directory.as_deref()
    }

    /// Whether kustomize has started this run, and so the runs of all earlier configs.
    pub(super) fn is_kustomize_plugin(&self) -> bool {
        matches!(self.host, Host::Kustomize(_)) && self.position == RunPosition::InBuild
    }

    /// Whether [`Self::load_earlier_configs`] includes the function config.
    pub(super) fn is_config_replayed(&self) -> bool {
        matches!(&self.replayed_run, Some(Ok(run)) if run.is_after_build() && run.config.is_some())
    }

    /// Returns the `Splice`s that lower layers and earlier steps have as their function configs.
    ///
    /// If the layers cannot be read, there are none. After a build that is an error instead,
    /// because nothing else evaluates their rules. So is a build that exceeds a limit, because its
    /// rules would silently overwrite what higher layers set.
    pub(super) fn load_earlier_configs(&mut self) -> Result<Vec<EarlierConfig>, Diagnostic> {
        if !self.has_replay() {
            return Ok(Vec::new());
        }
        let is_after_build = self.position == RunPosition::AfterBuild;
        let runs = match self.get_replayed_run() {
            Ok(run) => run.list_distinct_earlier_runs(),
            Err(error) if is_after_build || error.kind == DiagnosticKind::LimitExceeded => {
                return Err(error);
            }
            Err(_) => Vec::new(),
        };
        self.earlier_configs.clear();
        for run in runs {
            let mut resource = reparse_if_patched(&run.config.resource)?;
            // In a Composition, this field names the program, and is no part of the config.
            resource.node.remove("runtime");
            self.earlier_configs.push(EarlierConfig { resource, run });
        }
        Ok(self.earlier_configs.clone())
    }

    /// Returns the function config and the earlier configs.
    pub(super) fn list_configs(&self) -> impl Iterator<Item = &Resource> {
        let earlier_configs = self.earlier_configs.iter().map(|config| &config.resource);
        earlier_configs.chain(&self.config)
    }

    /// Returns what the replay knows about the build, apart from the resources of the stream.
    pub(super) fn get_build_context(&self) -> Arc<BuildContext> {
        match &self.replayed_run {
            Some(Ok(run)) => run.build_context.clone(),
            _ => Arc::default(),
        }
    }

    /// Finds where the user wrote the node at `path` of `root`, the parsed form of `resource`.
    pub(super) fn find_authored_node(
        &self,
        resource: &Resource,
        root: &Node,
        path: &NodePath,
    ) -> Option<AuthoredNode> {
        let run = self.replayed_run.as_ref()?.as_ref().ok()?;
        let is_resource = |config: &Resource| std::ptr::eq(config, resource);
        let mut earlier_configs = self.earlier_configs.iter();
        let tracked = match earlier_configs.find(|config| is_resource(&config.resource)) {
            Some(config) => &config.run.config,
            None if self.config.as_ref().is_some_and(is_resource) => run.config.as_ref()?,
            None => run
                .find_resource(&ResourceId::from_node(root))
                .or_else(|| run.find_resource(&resource.id))?,
        };
        let node = find_counterpart(root, path, tracked.node())?;
        self.replay.find_authored_node(tracked, node)
    }

    /// Returns the function config.
    pub fn config(&self) -> Option<&Resource> {
        self.config.as_ref()
    }

    /// Returns the layers that wrote the function config.
    pub fn resolve_config_provenance(&mut self) -> Provenance {
        match (&self.host, &self.config) {
            (Host::Step(composition, index), _) => {
                self.replay.get_provenance(&composition.steps[*index])
            }
            (Host::Other(Some(directory)), _) => Provenance::Layer(directory.clone()),
            (Host::Kpt, Some(config)) => self.get_package_provenance(config),
            (Host::Kustomize(_), _) => {
                let config = self.get_replayed_run().and_then(|run| {
                    let config = run.config.clone();
                    config.ok_or_else(|| Diagnostic::error("the top layer has no function config"))
                });
                self.get_replayed_provenance(config)
            }
            _ => self.get_root_provenance(),
        }
    }

    /// Returns the layers that wrote `resource`, which is in the stream.
    pub fn resolve_provenance(&mut self, resource: &Resource) -> Provenance {
        match self.host {
            Host::Kustomize(_) | Host::Step(..) => {
                let tracked = self.find_replayed_resource(resource).cloned();
                self.get_replayed_provenance(tracked)
            }
            Host::Kpt => self.get_package_provenance(resource),
            Host::Other(_) => self.get_root_provenance(),
        }
    }

    /// Returns the function config, with the layer that wrote each of its nodes.
    pub fn track_config(&mut self) -> Result<TrackedResource, Diagnostic> {
        let Some(config) = self.config.clone() else {
            return Err(Diagnostic::error("the run has no function config"));
        };
        match self.resolve_config_provenance() {
            Provenance::Layer(directory) => self.replay.track_resource(config, &directory),
            Provenance::Replayed {
                config: replayed, ..
            } if has_same_content(replayed.node(), &config.node) => Ok(*replayed),
            Provenance::Replayed { .. } => Err(Diagnostic::error(format!(
                "a function has changed {}, so its layers are unknown",
                config.id
            ))),
            Provenance::Unknown(cause) => {
                Err(cause.with_context(format!("cannot determine the layer of {}", config.id)))
            }
        }
    }

    /// Returns `resources` with their layers, for a Composition that is the function config.
    pub fn track_input(
        &mut self,
        resources: &[Resource],
    ) -> Result<Vec<TrackedResource>, Diagnostic> {
        if let Host::Kustomize(_) = self.host {
            let run = self.get_replayed_run().ok();
            return Ok(run.map_or_default(|run| run.input.clone()));
        }
        let mut tracked_resources = Vec::new();
        // Only a Splice in the stream needs to know where resources come from.
        if !resources
            .iter()
            .any(|resource| resource.id.group() == config::GROUP)
        {
            return Ok(tracked_resources);
        }
        for resource in resources {
            if let Provenance::Layer(directory) = self.resolve_provenance(resource) {
                let mut tracked = self.replay.track_resource(resource.clone(), &directory)?;
                tracked.ancestry = get_package_ancestry(resource).unwrap_or_default();
                tracked_resources.push(tracked);
            }
        }
        Ok(tracked_resources)
    }

    /// Returns the prefix that the ancestry of `resource`'s layer shares with the layers below it.
    pub fn resolve_scope(&mut self, resource: &Resource) -> Result<Text, Diagnostic> {
        match self.host {
            Host::Kustomize(_) | Host::Step(..) => {
                Ok(self.find_replayed_resource(resource)?.ancestry.clone())
            }
            Host::Kpt => Ok(get_package_ancestry(resource).unwrap_or_default()),
            Host::Other(_) => Ok(Text::default()),
        }
    }

    /// Sets the `ancestry` and the `layer_history` of each of `resources`, where they are known.
    /// They and the function config also get back the spellings that kustomize has changed.
    pub(super) fn assign_layers(&mut self, resources: &mut [Resource]) {
        match self.host {
            Host::Kustomize(_) | Host::Step(..) => {
                if let Ok(run) = self.get_replayed_run() {
                    parallel::map(resources.iter_mut().collect(), |resource| {
                        run.assign_layers(resource)
                    });
                    if let Some(authored) = run.config.clone()
                        && let Some(config) = &mut self.config
                    {
                        restore_spellings(config, authored.node());
                    }
                }
            }
            Host::Kpt => {
                // A resource that an earlier function generated has no package yet. kpt will put
                // it into the outermost one.
                let packages = resources.iter().filter_map(get_package_ancestry);
                let outermost = packages.min_by_key(|ancestry| ancestry.len());
                for resource in resources {
                    let package = get_package_ancestry(resource).or_else(|| outermost.clone());
                    resource.ancestry = LayerAncestry::new(package);
                }
            }
            Host::Other(_) => {}
        }
    }

    fn has_replay(&self) -> bool {
        matches!(self.host, Host::Kustomize(_) | Host::Step(..))
    }

    fn get_root_provenance(&self) -> Provenance {
        match &self.root_directory {
            Some(directory) => Provenance::Layer(directory.clone()),
            None => Provenance::Unknown(
                Diagnostic::error("the input does not identify its source directory")
                    .with_help(ROOT_HELP),
            ),
        }
    }

    fn get_package_provenance(&self, resource: &Resource) -> Provenance {
        // In a container, the annotation names a directory of the host, which does not exist here.
        match resource
            .annotation_text(annotations::PACKAGE_PATH)
            .map(Path::new)
        {
            Some(directory) if directory.join("Kptfile").is_file() => {
                Provenance::Layer(directory.into())
            }
            _ => self.get_root_provenance(),
        }
    }

    fn get_replayed_provenance(&self, tracked: Result<TrackedResource, Diagnostic>) -> Provenance {
        match tracked {
            Ok(tracked) => self.replay.get_provenance(&tracked),
            Err(_) if self.root_directory.is_some() => self.get_root_provenance(),
            Err(cause) => Provenance::Unknown(cause),
        }
    }

    fn find_replayed_resource(
        &mut self,
        resource: &Resource,
    ) -> Result<&TrackedResource, Diagnostic> {
        let tracked = self.get_replayed_run()?.find_resource(&resource.id);
        tracked.ok_or_else(|| build_not_replayed_error(resource))
    }

    fn get_replayed_run(&mut self) -> Result<&ReplayedRun, Diagnostic> {
        let result = match self.replayed_run.take() {
            Some(result) => result,
            None => self.replay_build(),
        };
        self.replayed_run
            .insert(result)
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Replays the build up to this run of the function.
    fn replay_build(&mut self) -> Result<ReplayedRun, Diagnostic> {
        match &self.host {
            Host::Step(composition, index) => {
                ReplayedRun::from_step(self.replay, composition, *index)
            }
            Host::Kustomize(directory) if layers::find_kustomization_file(directory).is_some() => {
                let config = self.config.as_ref();
                ReplayedRun::from_kustomization(self.replay, directory, config, self.position)
            }
            _ => Err(
                Diagnostic::error("the working directory has no kustomization")
                    .with_help(ROOT_HELP),
            ),
        }
    }
}

/// The nodes of a patched `config` have spans in several files, so it is parsed from a new text.
fn reparse_if_patched(config: &Resource) -> Result<Resource, Diagnostic> {
    let spec = config.node.get("spec");
    if config
        .source_text()
        .is_some_and(|(_, original)| original.get("spec") == spec)
    {
        return Ok(config.clone());
    }
    let source = SourceFile::new("<patched config>", yaml::to_document(&config.node));
    let resource = Stream::parse(source)?.resources().pop();
    Ok(resource.unwrap_or_else(|| config.clone()))
}

fn get_package_ancestry(resource: &Resource) -> Option<Text> {
    let directory = resource.annotation_text(annotations::PACKAGE_PATH)?;
    Some(format!("{directory}/").into())
}
