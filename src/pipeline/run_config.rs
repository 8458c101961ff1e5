//! [`RunConfig`]: the options, rules and files of a run, gathered from the caller, the function
//! config and the `Splice`s in the stream.

use std::collections::HashSet;
use std::sync::Arc;

use relative_path::RelativePathBuf;

use super::external::{Cluster, ExternalSources, Precedence, evaluate_with_external_sources};
use super::final_names::{NameOwner, evaluate_with_final_names, resolve_written_references};
use super::host::Host;
use super::kpt_config::list_config_paths;
use super::layer_resolver::LayerResolver;
use super::options::RunOptions;
use super::splice_loader::{SnapshotEntry, SpliceLoader};
use crate::config::{self, Live, SpliceSpec};
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics, SourceFile, format_suggestion};
use crate::engine::{AllowedSecrets, EngineInput, EngineOptions, EngineOutput, decode_file_text};
use crate::fs;
use crate::krm::{ReferenceConfig, Resource, ResourceId, Stream, annotations, collect_schemas};
use crate::rules::{self, LocalFiles, RuleList};
use crate::yaml::{Text, Value};

/// All that is needed to evaluate a stream. A watcher reuses it whenever the cluster changes.
#[derive(Default)]
pub struct RunConfig {
    /// Set if the run may read a cluster.
    pub live: Option<Live>,
    rule_lists: Vec<RuleList>,
    /// The files of the function config.
    files: Arc<LocalFiles>,
    /// The objects of the snapshot, if there is one.
    pub observed: Option<Vec<Resource>>,
    precedence: Precedence,
    options: EngineOptions,
    /// Set if the run finalizes the names: the fields that refer to them.
    final_references: Option<ReferenceConfig>,
    /// The files that a Kptfile names as `configPath`.
    kpt_config_files: HashSet<PackageFile>,
}

/// A file of a kpt package.
#[derive(PartialEq, Eq, Hash)]
struct PackageFile {
    package: String,
    path: RelativePathBuf,
}

impl RunConfig {
    /// Reads the configuration. It also gives `resources` their layers and default namespace.
    pub fn read(
        resources: &mut [Resource],
        resolver: &mut LayerResolver,
        options: &RunOptions,
    ) -> Result<Self, Diagnostics> {
        let mut run_config = Self {
            kpt_config_files: find_kpt_config_files(resources),
            precedence: options.precedence,
            ..Self::default()
        };
        let earlier_configs = resolver.load_earlier_configs()?;
        resolver.assign_layers(resources);
        let function_config = resolver.config().cloned();
        let mut spec = SpliceSpec::default();
        let mut loader = SpliceLoader::new(resolver, options);
        let mut earlier_snapshots = Vec::new();
        for config in &earlier_configs {
            earlier_snapshots.extend(loader.add_earlier_config(config));
        }
        let mut own_snapshot = None;
        if let Some(config) = &function_config {
            spec = read_function_config(config)?;
            run_config.files = loader.add_function_config(config, &spec);
            own_snapshot = SnapshotEntry::from_config(config, &spec, &run_config.files);
        }
        for resource in resources.iter() {
            if resource.id.group() != config::GROUP {
                continue;
            }
            if !run_config.is_function_config(resource) {
                loader.add_stream_resource(resource);
            } else if options.finalize_names {
                loader.check_config_is_run(resource);
            }
        }
        run_config.rule_lists = loader.rule_lists;
        let mut diagnostics = loader.diagnostics;
        if let Some(namespace) = &options.namespace {
            set_default_namespace(resources, namespace);
        }
        if !diagnostics.has_errors() {
            let observed = read_observed(options, own_snapshot, earlier_snapshots);
            run_config.observed = diagnostics.collect_result(observed).flatten();
        }

        run_config.options = build_engine_options(&spec, options, resolver, &mut diagnostics);
        if options.finalize_names {
            let references = resolver.replay.kind_config.get_name_references();
            run_config.final_references = Some(references.unwrap_or_default());
        }
        run_config.live = spec.live;
        if options.live {
            run_config.live.get_or_insert_default();
        }
        diagnostics.into_result()?;
        Ok(run_config)
    }

    /// Evaluates all rules over `resources`, reading from `cluster` what they lack.
    pub fn evaluate(
        &self,
        resources: Vec<Resource>,
        cluster: Option<&dyn Cluster>,
    ) -> EngineOutput {
        let evaluate = |resources| self.evaluate_once(resources, cluster);
        if let Some(references) = &self.final_references {
            return evaluate_with_final_names(resources, references, evaluate);
        }
        if !self.options.is_under_kustomize {
            return evaluate(resources);
        }
        let mut output = evaluate(resources.clone());
        let references = self.options.build.get_reference_config();
        resolve_written_references(&resources, &mut output, references, NameOwner::Kustomize);
        output
    }

    fn evaluate_once(
        &self,
        resources: Vec<Resource>,
        cluster: Option<&dyn Cluster>,
    ) -> EngineOutput {
        let input = EngineInput {
            rule_lists: &self.rule_lists,
            files: &self.files,
            external_sources: &[],
            options: &self.options,
        };
        let sources = ExternalSources {
            observed: self.observed.as_deref(),
            cluster,
            precedence: self.precedence,
        };
        evaluate_with_external_sources(resources, input, &sources)
    }

    /// Configures a run whose output is compared with a cluster instead of being printed.
    ///
    /// The cluster then takes precedence over the snapshot. The trace and the annotations that
    /// `cleanup` would remove identify what rules wrote.
    pub fn configure_for_cluster(&mut self) {
        self.precedence = Precedence::Cluster;
        self.options.cleanup = false;
        self.options.trace = true;
    }

    /// Whether `allowSecretCopy` lists `secret`.
    pub fn allows_secret_copy(&self, secret: &ResourceId) -> bool {
        self.options.allowed_secrets.contains(secret)
    }

    /// With `cleanup`, removes the resources that only declare rules. A function config stays,
    /// because its package would no longer render without it.
    pub fn remove_config_resources(&self, resources: &mut Vec<Resource>) {
        if self.options.cleanup {
            resources.retain(|resource| {
                !only_declares_rules(resource) || self.is_function_config(resource)
            });
        }
    }

    /// Whether `resource` is the config of some run of a function, and so not of this one's stream.
    fn is_function_config(&self, resource: &Resource) -> bool {
        resource.function_annotation().is_some()
            || (!self.kpt_config_files.is_empty()
                && self
                    .kpt_config_files
                    .contains(&PackageFile::from_resource(resource)))
    }
}

impl PackageFile {
    fn from_resource(resource: &Resource) -> Self {
        let package = resource.annotation_text(annotations::PACKAGE_PATH);
        let path = RelativePathBuf::from(resource.to_locator().file.unwrap_or_default());
        Self {
            package: package.unwrap_or_default().into(),
            path: path.normalize(),
        }
    }
}

/// Combines the settings of the function config `spec` with the caller's `options`.
fn build_engine_options(
    spec: &SpliceSpec,
    options: &RunOptions,
    resolver: &LayerResolver,
    diagnostics: &mut Diagnostics,
) -> EngineOptions {
    let allowed_secrets =
        AllowedSecrets::new(spec.allow_secret_copy.as_deref().unwrap_or_default());
    let is_under_kustomize = matches!(resolver.host, Host::Kustomize(_));
    EngineOptions {
        on_unresolved: options
            .on_unresolved
            .or(spec.on_unresolved)
            .unwrap_or_default(),
        allowed_secrets: diagnostics
            .collect_result(allowed_secrets)
            .unwrap_or_default(),
        cleanup: options.cleanup || spec.cleanup == Some(true),
        in_place: resolver.in_place,
        is_under_kustomize,
        // Under kustomize, the written trees are searched for references.
        emit_text_patches: options.emit_text_patches && !is_under_kustomize,
        trace: options.trace,
        build: resolver.get_build_context(),
    }
}

/// Whether `resource` has rules for this function and is never applied to a cluster.
fn only_declares_rules(resource: &Resource) -> bool {
    resource.id.group() == config::GROUP
        || (rules::is_mutation_object(&resource.id) && resource.is_local_config())
        || rules::is_local_object_template(resource)
}

fn read_function_config(config: &Resource) -> Result<SpliceSpec, Diagnostic> {
    if config.id.is_kind("", "ConfigMap") {
        return config::read_config_map(config);
    }
    config::check_kind(config)?;
    config::read_spec(config)
}

fn set_default_namespace(resources: &mut [Resource], namespace: &str) {
    let schemas = collect_schemas(resources);
    for Resource { id, .. } in resources {
        if id.namespace.is_empty() && !id.is_cluster_scoped(&schemas) {
            id.namespace = namespace.into();
        }
    }
}

fn find_kpt_config_files(resources: &[Resource]) -> HashSet<PackageFile> {
    let mut config_files = HashSet::new();
    for kptfile in resources {
        if !kptfile.id.is_kind("kpt.dev", "Kptfile") {
            continue;
        }
        for config_path in list_config_paths(&kptfile.node) {
            let mut file = PackageFile::from_resource(kptfile);
            file.path.pop();
            file.path = file.path.join_normalized(config_path);
            config_files.insert(file);
        }
    }
    config_files
}

/// Loads the snapshot that the caller names, or else that of the function config, or else those of
/// the earlier configs.
fn read_observed(
    options: &RunOptions,
    own_snapshot: Option<SnapshotEntry>,
    earlier_snapshots: Vec<SnapshotEntry>,
) -> Result<Option<Vec<Resource>>, Diagnostic> {
    let mut sources = options.observed_sources.clone();
    for path in &options.observed {
        sources.push(fs::read_source_file(path)?);
    }
    if sources.is_empty()
        && let Some(entry) = own_snapshot
    {
        sources = get_observed_entry(&entry)?;
    }
    if sources.is_empty() {
        for entry in earlier_snapshots {
            sources.extend(get_observed_entry(&entry)?);
        }
        // Each copy of a base names the same files.
        let mut seen = HashSet::new();
        sources.retain(|source| seen.insert(source.text.clone()));
    }
    if sources.is_empty() {
        return Ok(None);
    }
    let mut resources = Vec::new();
    for source in sources {
        resources.extend(Stream::parse(source)?.resources());
    }
    Ok(Some(resources))
}

/// Returns the file, or the files of the directory, that `entry` names in `localFilePaths`.
fn get_observed_entry(entry: &SnapshotEntry) -> Result<Vec<Arc<SourceFile>>, Diagnostic> {
    let SnapshotEntry { name, files, span } = entry;
    let Some(file) = files.get(name.as_str()) else {
        return Err(Diagnostic::error(format!(
            "`observed: {name}` is not an entry of `localFilePaths`"
        ))
        .with_kind(DiagnosticKind::NotFound)
        .with_span(span.clone())
        .with_optional_help(format_suggestion(name, files.keys().map(Text::as_str)))
        .with_help(
            "declare the file in `localFilePaths`, and set `observed` to the name of that \
         entry",
        ));
    };
    let mut sources = Vec::new();
    let directory_entries = file.content.children().map(|(_, content)| content);
    for content in directory_entries.chain([&file.content]) {
        if let Value::Bytes(bytes) = &content.value {
            sources.push(SourceFile::new(
                &file.path,
                decode_file_text(bytes)?.as_str(),
            ));
        }
    }
    Ok(sources)
}
