//! Runs the steps that kustomize implements: builtin plugins and inline Kustomizations.
//!
//! A [`StepBatch`] turns consecutive steps into nested temporary layers, which share one run of
//! kustomize. A step's files are copied into its layer, and its paths are rewritten to the copies.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::kustomize;
use super::permissions::Permissions;
use super::state::{BuildState, KindConfigurations};
use super::temp_files::copy_tree;
use super::temp_layer::TempLayer;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::fs;
use crate::krm::{ObjectRef, Resource, annotations, to_plain_stream};
use crate::layers::path_fields::{self, PathRole};
use crate::layers::{self, KindConfiguration, Provenance, TrackedResource};
use crate::pipeline::final_names::{get_referenced_name, update_referenced_names};
use crate::yaml::{self, Node};

/// The `apiVersion` of kustomize's builtin generators and transformers.
pub(super) const BUILTIN_API_VERSION: &str = "builtin";
/// The file in the innermost layer that contains the input of the batch.
const INPUT_FILE: &str = "input.yaml";
/// Maps an output resource to its input resource, from which it gets its comments back.
const INPUT_INDEX_ANNOTATION: &str = "krm-splice.dev/position";

/// Consecutive steps that run in one kustomize build.
pub(super) struct StepBatch<'a> {
    state: &'a mut BuildState,
    /// The state's configurations before the steps add their own.
    inherited_configurations: KindConfigurations,
    /// Whether a kustomization before the steps has substituted its `vars`.
    follows_vars: bool,
    /// Innermost first. Each includes the previous one.
    layers: Vec<BatchLayer>,
}

struct BatchLayer {
    directory: TempLayer,
    kustomization: Node,
    /// The user's layer that declares the builtins of this one. `None` for an inline Kustomization.
    builtins_origin: Option<PathBuf>,
}

impl<'a> StepBatch<'a> {
    /// Creates a batch without steps, which still updates the name references in `state`.
    pub fn new(state: &'a mut BuildState) -> Self {
        Self {
            inherited_configurations: state.kind_configurations.clone(),
            follows_vars: state.has_vars,
            state,
            layers: Vec::new(),
        }
    }

    /// Appends `step`. A builtin joins the last layer if it would run last there.
    pub fn add_step(
        &mut self,
        step: &TrackedResource,
        provenance: &Provenance,
    ) -> Result<(), Diagnostic> {
        let origin = provenance.declaring_layer();
        if step.id().api_version != BUILTIN_API_VERSION {
            let mut layer = BatchLayer::new(origin)?;
            layer.kustomization = import_step(step, provenance, &mut layer.directory, self.state)?;
            self.layers.push(layer);
            return Ok(());
        }

        let is_generator = step.id().kind.ends_with("Generator");
        let shared_layer = self.layers.pop_if(|layer| {
            let has_transformers = layer.kustomization.get("transformers").is_some();
            origin.is_some()
                && layer.builtins_origin.as_deref() == origin
                && !(is_generator && has_transformers)
        });
        let mut layer = shared_layer.map_or_else(|| BatchLayer::new(origin), Ok)?;
        layer.builtins_origin = origin.map(PathBuf::from);
        let config = import_step(step, provenance, &mut layer.directory, self.state)?;
        let key = if is_generator {
            "generators"
        } else {
            "transformers"
        };
        layer.add_plugin(key, &config)?;
        self.layers.push(layer);
        Ok(())
    }

    /// Runs the steps, and replaces the state's resources with their output.
    pub fn run(mut self, permissions: &Permissions) -> Result<(), Diagnostic> {
        // Steps must not modify the files that configure a kpt package.
        let (package_configs, mut inputs): (Vec<_>, Vec<_>) =
            self.state.resources.drain(..).partition(is_package_config);
        update_referenced_names(&mut inputs)?;

        // The top layer is edited to save the history, so it must not be the user's.
        let top_layer = self.layers.pop_if(|layer| layer.builtins_origin.is_some());
        let mut top_layer = top_layer.map_or_else(|| BatchLayer::new(None), Ok)?;
        let mut inner_directory = None;
        for layer in self.layers.iter_mut().chain([&mut top_layer]) {
            match inner_directory.replace(layer.directory.directory().to_owned()) {
                Some(inner_directory) => layer.include_layer(&inner_directory)?,
                None => layer.include_inputs(&inputs, &self.inherited_configurations)?,
            }
            layer.directory.write_kustomization(&layer.kustomization)?;
        }
        let output =
            kustomize::build_layer(&top_layer.directory, top_layer.kustomization, permissions)?;

        let outputs = output.resources.into_iter();
        self.state.resources = outputs
            .map(|output| merge_with_input(output, &inputs))
            .collect();
        if self.follows_vars {
            check_not_renamed(&inputs, &self.state.resources)?;
        }
        self.state.resources.extend(package_configs);
        self.state.has_stale_references = false;
        Ok(())
    }
}

impl BatchLayer {
    fn new(original_layer: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self {
            directory: TempLayer::new(original_layer)?,
            kustomization: Node::default(),
            builtins_origin: None,
        })
    }

    /// Writes `config` to a file, and appends it to the kustomization's list `key`.
    fn add_plugin(&mut self, key: &str, config: &Node) -> anyhow::Result<()> {
        let mut files = self.kustomization.get_items(key).to_vec();
        let file = format!("{key}-{}.yaml", files.len());
        self.directory
            .write_file(&file, &yaml::to_document(config))?;
        files.push(file.into());
        self.kustomization.entry(key).set(files);
        Ok(())
    }

    fn include_layer(&mut self, inner_directory: &Path) -> anyhow::Result<()> {
        let reference = self.directory.get_relative_path(inner_directory)?;
        self.prepend_resource(&reference.to_string_lossy());
        Ok(())
    }

    /// Makes this the innermost layer. Each of `inputs` gets its [`INPUT_INDEX_ANNOTATION`].
    fn include_inputs(
        &mut self,
        inputs: &[Resource],
        configurations: &KindConfigurations,
    ) -> anyhow::Result<()> {
        let mut indexed_inputs = Vec::with_capacity(inputs.len());
        for (index, input) in inputs.iter().enumerate() {
            let mut node = input.node.clone();
            annotations::set(&mut node, INPUT_INDEX_ANNOTATION, index.to_string());
            indexed_inputs.push(Resource::new(node));
        }
        let text = to_plain_stream(&indexed_inputs)?.to_string();
        self.directory.write_file(INPUT_FILE, &text)?;
        self.prepend_resource(INPUT_FILE);

        self.directory
            .import_kind_configurations(&mut self.kustomization, configurations)
    }

    fn prepend_resource(&mut self, reference: &str) {
        let mut references = vec![Node::from(reference)];
        references.extend_from_slice(self.kustomization.get_items("resources"));
        self.kustomization.entry("resources").set(references);
    }
}

/// Copies the files of `step` into `layer`, and adds its kind configurations and `vars` to `state`.
///
/// Returns the step with paths that are relative to `layer`.
fn import_step(
    step: &TrackedResource,
    provenance: &Provenance,
    layer: &mut TempLayer,
    state: &mut BuildState,
) -> Result<Node, Diagnostic> {
    let mut config = step.node().clone();
    state.has_vars |= config.get("vars").is_some();

    for field in path_fields::find_config_paths(step.node(), None)? {
        if field.is_remote() {
            continue;
        }
        let source_layer =
            provenance.find_writing_layer(step.node(), &field.location, &field.path)?;
        let path = source_layer.join(&field.path);
        // Another layer is referenced where it is. Only files must be inside the temporary layer.
        if field.role == PathRole::Resources && path.is_dir() {
            state.inherit_from_kustomization(&kustomize::replay_kustomization(&path)?);
            field.set(&mut config, &layer.get_relative_path(&path)?)?;
            continue;
        }

        let resolved_path = field.resolve(step.node(), provenance)?;
        match field.location.get_key(0) {
            Some("generators" | "transformers" | "validators") => {
                layer.import_plugin_files(&resolved_path, source_layer)?;
            }
            Some("configurations") => {
                state.kind_configurations.insert(KindConfiguration {
                    key: "configurations",
                    file: path,
                });
            }
            Some("crds") => {
                state.kind_configurations.insert(KindConfiguration {
                    key: "crds",
                    file: path,
                });
            }
            _ => {}
        }
        field.set(&mut config, &layer.import_path(&resolved_path)?)?;
    }

    if let Some(declaring_layer) = provenance.declaring_layer() {
        import_default_chart_home(&config, declaring_layer, layer)?;
    }
    Ok(config)
}

/// Copies the default directory of Helm charts, which `config` can use without naming it.
fn import_default_chart_home(
    config: &Node,
    declaring_layer: &Path,
    layer: &TempLayer,
) -> Result<(), Diagnostic> {
    if let Some(chart_home) = path_fields::get_default_chart_home(config)
        && declaring_layer.join(chart_home).exists()
    {
        let source = fs::resolve_within_layer(declaring_layer, chart_home)?;
        copy_tree(&source, &layer.directory().join(chart_home))?;
    }
    Ok(())
}

/// Returns `output` with the comments and the host annotations of its input, if it has one.
fn merge_with_input(output: Resource, inputs: &[Resource]) -> Resource {
    let input = output
        .annotation_text(INPUT_INDEX_ANNOTATION)
        .and_then(|index| inputs.get(index.parse::<usize>().ok()?));
    let mut node = output.node;
    annotations::remove(&mut node, |key| key == INPUT_INDEX_ANNOTATION);
    let Some(input) = input else {
        return Resource::new(node);
    };
    for (key, value) in annotations::iter(&input.node) {
        if annotations::is_transient(key) && !annotations::is_name_history(key) {
            annotations::set(&mut node, key, value.clone());
        }
    }
    let mut resource = input.clone();
    resource.replace_with(node);
    resource
}

fn is_package_config(resource: &Resource) -> bool {
    resource.id.is_kind("kpt.dev", "Kptfile") || layers::is_composition(&resource.id)
}

/// Fails if a resource in `inputs` has no counterpart with the same final name in `outputs`.
fn check_not_renamed(inputs: &[Resource], outputs: &[Resource]) -> Result<(), Diagnostic> {
    let output_names: BTreeSet<_> = outputs.iter().map(to_final_ref).collect();
    for input in inputs {
        // A resource that another program generated gets its first hash in this run.
        let is_unhashed = input.id.needs_hash() && get_referenced_name(&input.id).is_none();
        if !is_unhashed && !output_names.contains(&to_final_ref(input)) {
            return Err(build_stale_vars_error(&input.id.to_object_ref()));
        }
    }
    Ok(())
}

fn to_final_ref(resource: &Resource) -> ObjectRef {
    let mut object_ref = resource.id.to_object_ref();
    if let Some(name) = get_referenced_name(&resource.id) {
        object_ref.name = name.clone();
    }
    object_ref
}

/// Builds the error for a resource whose name changes while [`BuildState::has_vars`] is set.
fn build_stale_vars_error(renamed: &ObjectRef) -> Diagnostic {
    let message =
        format!("the name of {renamed} changes after a kustomization has substituted its `vars`");
    Diagnostic::error(message)
        .with_kind(DiagnosticKind::Conflict)
        .with_help("make the change in that kustomization, or use substitutions instead of `vars`")
}
