//! [`SpliceLoader`] reads the rules and the local files of each `Splice`.

use std::sync::Arc;

use super::environment::{EnvironmentAccess, load_environment_sources};
use super::host::Host;
use super::layer_resolver::{EarlierConfig, LayerResolver};
use super::options::RunOptions;
use crate::config::{self, SpliceSpec};
use crate::diagnostic::{Diagnostic, Diagnostics, SourceSpan};
use crate::fs;
use crate::krm::Resource;
use crate::layers::Provenance;
use crate::rules::{self, DeclaringLayers, DeclaringResource, LocalFile, LocalFiles, RuleList};
use crate::yaml::{Node, NodePath, PathSegment, Text};

/// The settings that only the function config may have, since they grant permissions or apply to
/// the whole run.
pub const RUN_SETTINGS: [&str; 5] = [
    "live",
    "allowSecretCopy",
    "onUnresolved",
    "cleanup",
    "observed",
];

/// Collects the rule lists of the function config and of the `Splice`s in the stream.
pub(super) struct SpliceLoader<'l, 'a> {
    resolver: &'l mut LayerResolver<'a>,
    options: &'l RunOptions,
    pub rule_lists: Vec<RuleList>,
    pub diagnostics: Diagnostics,
}

/// The `observed` setting of a config.
pub(super) struct SnapshotEntry {
    /// The name of an entry of `files`.
    pub name: String,
    pub files: Arc<LocalFiles>,
    pub span: SourceSpan,
}

impl SnapshotEntry {
    /// Returns the setting of `config`, which has `spec` and `files`, if there is one.
    pub fn from_config(
        config: &Resource,
        spec: &SpliceSpec,
        files: &Arc<LocalFiles>,
    ) -> Option<Self> {
        Some(Self {
            name: spec.observed.clone()?,
            files: files.clone(),
            span: config.find_span_by_keys(&["spec", "observed"]),
        })
    }
}

/// Where a `Splice` is in the build, and what it may read.
struct SpliceContext<'e> {
    /// `None` if neither a path nor the trace needs it.
    provenance: Option<Provenance>,
    /// The ancestry of the layer whose resources the selectors can match.
    scope: Text,
    layers: DeclaringLayers,
    /// `None` for a `Splice` in the stream, which may not read the environment.
    environment: Option<&'e EnvironmentAccess>,
}

impl<'l, 'a> SpliceLoader<'l, 'a> {
    /// Creates a loader that has no rules yet.
    pub fn new(resolver: &'l mut LayerResolver<'a>, options: &'l RunOptions) -> Self {
        Self {
            resolver,
            options,
            rule_lists: Vec::new(),
            diagnostics: Diagnostics::default(),
        }
    }

    /// Adds the function config, and returns its files.
    pub fn add_function_config(&mut self, config: &Resource, spec: &SpliceSpec) -> Arc<LocalFiles> {
        let mut provenance = None;
        if self.needs_provenance(spec) {
            provenance = Some(self.resolver.resolve_config_provenance());
        }
        if self.resolver.is_config_replayed() {
            // The rules, and any error in the files, come from `add_earlier_config`.
            let reported = std::mem::take(&mut self.diagnostics);
            let files =
                provenance.map_or_default(|provenance| self.load_files(config, spec, &provenance));
            self.diagnostics = reported;
            return Arc::new(files);
        }
        let context = SpliceContext {
            provenance,
            scope: Text::default(),
            layers: DeclaringLayers::default(),
            environment: Some(&self.options.environment),
        };
        self.add_splice(config, spec, context)
    }

    /// Adds the rules of an earlier run's `config`, and returns its snapshot if it has one. Its
    /// other settings do not apply to this run.
    pub fn add_earlier_config(&mut self, config: &EarlierConfig) -> Option<SnapshotEntry> {
        let EarlierConfig { resource, run } = config;
        let spec = config::check_kind(resource).and_then(|()| config::read_spec(resource));
        let spec: SpliceSpec = self.diagnostics.collect_result(spec)?;
        let provenance = self.resolver.replay.get_provenance(&run.config);
        let mut layers = DeclaringLayers::from_earlier_config(run.to_history());
        layers.has_run = self.resolver.is_kustomize_plugin();
        let context = SpliceContext {
            provenance: Some(provenance),
            scope: run.scope.clone(),
            layers,
            environment: Some(&self.options.environment),
        };
        let files = self.add_splice(resource, &spec, context);
        SnapshotEntry::from_config(resource, &spec, &files)
    }

    /// Adds `resource`, which is in the stream and has our API group.
    pub fn add_stream_resource(&mut self, resource: &Resource) {
        if let Err(diagnostic) = self.add_stream_splice(resource) {
            self.diagnostics
                .push(diagnostic.with_resource(resource.to_locator()));
        }
    }

    /// Reports the function config `resource`, which is among the resources of a finished build,
    /// if it has rules and no layer runs it.
    pub fn check_config_is_run(&mut self, resource: &Resource) {
        let has_rules = ["substitutions", "variables"].into_iter().any(|key| {
            let rules = resource.node.get_by_keys(&["spec", key]);
            rules.is_some_and(|rules| rules.child_count() > 0)
        });
        let is_run = self.resolver.list_configs().any(|config| {
            config.node.get("spec") == resource.node.get("spec")
                && resource.id.names().any(|name| *name == config.id.name)
        });
        if let Some(key) = resource.function_annotation()
            && has_rules
            && !is_run
        {
            let error = Diagnostic::error(format!(
                "the rules of {} are never evaluated, because it has a function annotation but is \
                 listed only as a resource",
                resource.id
            ))
            .with_span(resource.find_span_by_keys(&["metadata", "annotations", key]))
            .with_resource(resource.to_locator())
            .with_help(format!(
                "list it under `transformers` instead, or remove the annotation `{key}`"
            ));
            self.diagnostics.push(error);
        }
    }

    fn add_stream_splice(&mut self, splice: &Resource) -> Result<(), Diagnostic> {
        config::check_kind(splice)?;
        if splice.id.kind != config::SPLICE || self.is_copy_of_function_config(splice) {
            return Ok(());
        }
        let spec: SpliceSpec = config::read_spec(splice)?;
        for key in RUN_SETTINGS {
            if splice.node.get_by_keys(&["spec", key]).is_some() {
                return Err(Diagnostic::error(format!(
                    "`{key}` cannot be set by a Splice in the stream"
                ))
                .with_span(splice.find_span_by_keys(&["spec", key]))
                .with_help(format_setting_help(key)));
            }
        }
        let mut provenance = None;
        if self.needs_provenance(&spec) {
            provenance = Some(self.resolver.resolve_provenance(splice));
        }
        let mut scope = Text::default();
        if depends_on_layer(splice) {
            scope = self.resolver.resolve_scope(splice).map_err(|cause| {
                cause.with_context("cannot determine the layer that its selectors are confined to")
            })?;
        }
        let context = SpliceContext {
            provenance,
            scope,
            layers: DeclaringLayers::new(splice),
            environment: None,
        };
        self.add_splice(splice, &spec, context);
        Ok(())
    }

    /// In a pipe, the config file may also be part of the stream.
    fn is_copy_of_function_config(&self, splice: &Resource) -> bool {
        matches!(self.resolver.host, Host::Other(_))
            && self.resolver.config().is_some_and(|config| {
                config.id == splice.id && config.node.get("spec") == splice.node.get("spec")
            })
    }

    fn needs_provenance(&self, spec: &SpliceSpec) -> bool {
        !spec.local_file_paths.0.is_empty() || self.options.trace
    }

    fn add_splice(
        &mut self,
        splice: &Resource,
        spec: &SpliceSpec,
        context: SpliceContext,
    ) -> Arc<LocalFiles> {
        let mut files = LocalFiles::new();
        let mut layer = None;
        if let Some(provenance) = &context.provenance {
            files = self.load_files(splice, spec, provenance);
            let directory = provenance.declaring_layer();
            layer = directory.map(|directory| fs::to_display_path(directory).display().to_string());
        }
        let files = Arc::new(files);
        let declaring_resource = DeclaringResource {
            id: splice.id.clone(),
            locator: splice.to_locator(),
            files: files.clone(),
            scope: context.scope,
            layer_directory: layer,
            layers: context.layers,
        };
        let lists = rules::parse_splice_rules(splice, declaring_resource, &mut self.diagnostics);
        for mut list in lists {
            load_environment_sources(&mut list, context.environment, &mut self.diagnostics);
            self.rule_lists.push(list);
        }
        files
    }

    fn load_files(
        &mut self,
        splice: &Resource,
        spec: &SpliceSpec,
        provenance: &Provenance,
    ) -> LocalFiles {
        let mut files = LocalFiles::new();
        for (index, (name, path)) in spec.local_file_paths.0.iter().enumerate() {
            let mut entry_path = NodePath::from_keys(&["spec", "localFilePaths"]);
            entry_path.push(
                name.clone()
                    .map_or(PathSegment::Index(index), PathSegment::Key),
            );
            match load_file(&splice.node, &entry_path, path, provenance) {
                Ok(file) => {
                    files.insert(name.clone().unwrap_or_else(|| path.into()), file);
                }
                Err(diagnostic) => {
                    let span = splice.find_span(|root| root.get_by_path(&entry_path));
                    let locator = splice.to_locator();
                    self.diagnostics
                        .push(diagnostic.with_span(span).with_resource(locator));
                }
            }
        }
        files
    }
}

/// Says where to set `key`, which is one of [`RUN_SETTINGS`].
fn format_setting_help(key: &str) -> String {
    let flag = match key {
        "live" => "pass `--live`, or ",
        "onUnresolved" => "pass `--on-unresolved`, or ",
        "cleanup" => "pass `--cleanup`, or ",
        "observed" => "pass `--observed FILE`, or ",
        _ => "",
    };
    format!("{flag}set it in {}", config::FUNCTION_CONFIG_PHRASE)
}

/// Loads `path`, which is at `entry_path` of `splice`, from the layer that wrote that entry.
fn load_file(
    splice: &Node,
    entry_path: &NodePath,
    path: &str,
    provenance: &Provenance,
) -> Result<LocalFile, Diagnostic> {
    let layer = provenance.find_writing_layer(splice, entry_path, path)?;
    Ok(LocalFile {
        content: fs::load_local_path(layer, path)?,
        path: fs::to_display_path(&layer.join(path)).display().to_string(),
        layer_directory: fs::to_display_path(layer).display().to_string(),
    })
}

/// Whether `splice` has a selector or variables, whose effect depends on the layer of `splice`.
fn depends_on_layer(splice: &Resource) -> bool {
    let substitutions = splice.node.get_by_keys(&["spec", "substitutions"]);
    let mut entries = substitutions.into_iter().flat_map(Node::children);
    splice.node.get_by_keys(&["spec", "variables"]).is_some()
        || entries.any(|(_, entry)| {
            let mut targets = entry.get_items(config::TARGETS_KEY).iter().chain([entry]);
            entry.get("sourceSelector").is_some()
                || targets.any(|target| target.get("targetSelector").is_some())
        })
}
