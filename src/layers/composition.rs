//! Loads a Composition (KEP-2299) and merges its imports into one list of steps.
//!
//! The result is a [`Composition`], in which every value stores the layer that wrote it.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::catalog::{self, CatalogFunction};
use super::layer::LayerLevel;
use super::references::{find_composition_file, find_kustomization_file, has_manifest_extension};
use super::state::BuildReplay;
use super::step_list::{self, OrderEntry};
use super::tracked::TrackedResource;
use crate::config::StepSchema;
use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceSpan};
use crate::fs::{canonicalize, expand_path, resolve_within_layer, to_display_path};
use crate::krm::Resource;
use crate::yaml::{self, NodePath, PathSegment};

const API_VERSION: &str = "kustomize.config.k8s.io/v1alpha1";

/// A Composition with its imports, overrides and order applied.
#[derive(Default)]
pub struct Composition {
    /// The steps, in execution order.
    pub steps: Vec<TrackedResource>,
    /// The canonical paths of the Catalogs that the Composition and its imports list.
    pub catalogs: Vec<PathBuf>,
    /// The entries of those Catalogs.
    pub functions: Vec<CatalogFunction>,
    /// The resources that the host passes to the first step.
    pub input: Vec<TrackedResource>,
}

// The doc comments of the types that derive `JsonSchema` are printed by `krm-splice schema`.
/// A build as a list of steps.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "steps are read from the node tree, which has spans and layer IDs"
)]
pub struct CompositionSpec {
    #[schemars(extend("const" = API_VERSION))]
    api_version: Option<String>,
    #[schemars(extend("const" = "Composition"))]
    kind: String,
    #[schemars(with = "Option<serde_json::Value>")]
    metadata: Option<IgnoredAny>,
    /// The steps, or paths of files that contain them.
    #[schemars(with = "Option<Vec<StepSchema>>")]
    transformers: Option<Vec<IgnoredAny>>,
    /// Strategic merge patches for imported steps.
    #[schemars(with = "Option<Vec<serde_json::Value>>")]
    transformer_overrides: Option<Vec<IgnoredAny>>,
    /// Other Compositions whose steps are imported.
    #[serde(default)]
    transformers_from: Vec<Import>,
    /// Every step once, in the order of execution.
    #[serde(default)]
    transformer_order: Vec<OrderEntry>,
    /// Paths of Catalogs.
    #[serde(default)]
    catalogs: Vec<String>,
}

/// An element of `transformersFrom`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Import {
    /// The file or directory of a Composition.
    path: String,
    import_mode: Option<ImportMode>,
}

/// Whether imported steps run before (the default) or after the Composition's `transformers`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum ImportMode {
    Prepend,
    Append,
}

/// Reads and merges the Composition at `path`, which is its file or its directory.
///
/// `parent_ancestry` is the ancestry of the including layer, or empty if there is none.
pub fn load_composition(
    replay: &mut BuildReplay,
    path: &Path,
    parent_ancestry: &str,
) -> Result<Composition, Diagnostic> {
    let file = resolve_composition_file(path)?;
    let mut directory = canonicalize(&file)?;
    directory.pop();
    if path.is_dir() && find_kustomization_file(&directory).is_some() {
        return Err(Diagnostic::error(format!(
            "the directory `{}` contains both a Composition and a kustomization",
            to_display_path(&directory).display()
        ))
        .with_kind(DiagnosticKind::Ambiguous)
        .with_help("move one of them to a separate directory"));
    }

    replay.with_cycle_check(&file, |replay| {
        let Ok([resource]) = <[Resource; 1]>::try_from(replay.read_resources(&file)?) else {
            return Err(Diagnostic::error(format!(
                "{} must contain exactly one resource, a Composition",
                to_display_path(&file).display()
            )));
        };
        let layer = replay.add_layer(directory, parent_ancestry, LayerLevel::Nested);
        merge_composition(replay, &TrackedResource::new(resource, &layer))
    })
}

/// Loads the Catalogs and imports of the Composition `config`, and applies its overrides and order.
pub fn merge_composition(
    replay: &mut BuildReplay,
    config: &TrackedResource,
) -> Result<Composition, Diagnostic> {
    let spec = parse_spec(&config.resource)?;
    let mut composition = Composition::default();
    for (index, reference) in spec.catalogs.iter().enumerate() {
        let location = build_element_path("catalogs", index);
        resolve_import_path(replay, config, &location, reference)
            .and_then(|file| add_catalog(replay, &file, &mut composition))
            .map_err(|error| error.with_default_span(find_span(config, &location)))?;
    }

    let mut steps = Vec::new();
    let mut appended_steps = Vec::new();
    for (index, import) in spec.transformers_from.iter().enumerate() {
        let location = build_element_path("transformersFrom", index);
        let path_location = location.join_segments(&[PathSegment::Key("path".into())]);
        let imported = resolve_import_path(replay, config, &path_location, &import.path)
            .and_then(|path| import_composition(replay, &path, config))
            .map_err(|error| error.with_default_span(find_span(config, &location)))?;
        match import.import_mode {
            None | Some(ImportMode::Prepend) => steps.extend(imported.steps),
            Some(ImportMode::Append) => appended_steps.extend(imported.steps),
        }
        composition.catalogs.extend(imported.catalogs);
        composition.functions.extend(imported.functions);
    }

    // Overrides apply only to imported steps, so `transformers` is inserted afterwards.
    let prepended_count = steps.len();
    steps.extend(appended_steps);
    for step_override in read_steps(replay, config, "transformerOverrides")? {
        step_list::apply_override(&mut steps, &step_override)?;
    }
    let declared_steps = read_steps(replay, config, "transformers")?;
    steps.splice(prepended_count..prepended_count, declared_steps);

    step_list::check_no_duplicate_step(&steps)?;
    composition.steps =
        step_list::reorder_steps(steps, &spec.transformer_order).map_err(|error| {
            error.with_span(config.resource.find_span_by_keys(&["transformerOrder"]))
        })?;
    Ok(composition)
}

/// Loads the Composition at `path`, an entry of the `transformersFrom` of `config`.
fn import_composition(
    replay: &mut BuildReplay,
    path: &Path,
    config: &TrackedResource,
) -> Result<Composition, Diagnostic> {
    let imported = load_composition(replay, path, &config.ancestry)?;
    replay
        .include_budget
        .charge(&canonicalize(path)?, &imported.steps)?;
    Ok(imported)
}

/// Adds the Catalogs in `file`, and their entries, to `composition`.
pub fn add_catalog(
    replay: &mut BuildReplay,
    file: &Path,
    composition: &mut Composition,
) -> Result<(), Diagnostic> {
    let resources = replay.read_resources(file)?;
    let canonical_file = canonicalize(file)?;
    if !resources
        .iter()
        .any(|resource| catalog::is_catalog(&resource.node))
    {
        return Err(Diagnostic::error(format!(
            "{} contains no Catalog of the API group config.kubernetes.io",
            to_display_path(file).display()
        )));
    }
    for resource in &resources {
        let functions = catalog::parse_functions(&resource.node, &canonical_file);
        composition.functions.extend(functions);
    }
    composition.catalogs.push(canonical_file);
    Ok(())
}

/// Returns what the `reference` of a `ResourceAccumulator` loads: one kustomization or
/// Composition, which can be anywhere, or files inside `layer_directory`.
///
/// A glob yields its matches, and a plain directory the manifests below it that are not hidden.
pub fn expand_accumulator_path(
    layer_directory: &Path,
    reference: &str,
) -> Result<Vec<PathBuf>, Diagnostic> {
    let path = layer_directory.join(reference);
    if find_composition_file(&path)
        .or_else(|| find_kustomization_file(&path))
        .is_some()
    {
        return Ok(vec![path]);
    }
    let mut files = expand_path(layer_directory, reference)?.into_paths();
    if path.is_file() {
        return Ok(files);
    }
    if path.is_dir() {
        let directory = canonicalize(&path)?;
        files.retain(|file| is_visible_manifest(file.strip_prefix(&directory).unwrap_or(file)));
    }
    // A glob such as `*.yaml` also matches the Composition that contains it.
    let own_file = find_composition_file(&canonicalize(layer_directory)?);
    files.retain(|file| Some(file) != own_file.as_ref());
    for file in &files {
        let kustomization_file = file.parent().and_then(find_kustomization_file);
        if find_composition_file(file).is_some() || kustomization_file.as_ref() == Some(file) {
            return Err(Diagnostic::error(format!(
                "`{reference}` includes {}, which is not a plain manifest",
                to_display_path(file).display()
            ))
            .with_help("list that file's directory in `paths`, and the other files separately"));
        }
    }
    if files.is_empty() {
        let message = format!("`{reference}` contains no manifest");
        return Err(Diagnostic::error(message).with_kind(DiagnosticKind::NotFound));
    }
    Ok(files)
}

fn is_visible_manifest(relative_path: &Path) -> bool {
    let mut names = relative_path.iter();
    has_manifest_extension(relative_path)
        && !names.any(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Returns the Composition file in the directory `path`, or `path` if it is a file of any name.
fn resolve_composition_file(path: &Path) -> Result<PathBuf, Diagnostic> {
    if path.is_file() {
        return Ok(path.into());
    }
    find_composition_file(path).ok_or_else(|| {
        Diagnostic::error(format!(
            "cannot find composition.yaml in `{}`",
            to_display_path(path).display()
        ))
        .with_kind(DiagnosticKind::NotFound)
    })
}

fn parse_spec(resource: &Resource) -> Result<CompositionSpec, Diagnostic> {
    resource.check_no_duplicate_key()?;
    let api_version = resource.id.api_version.as_str();
    if resource.id.kind != "Composition" || !matches!(api_version, "" | API_VERSION) {
        return Err(Diagnostic::error(format!(
            "expected `apiVersion: {API_VERSION}` and `kind: Composition`"
        ))
        .with_span(resource.span()));
    }
    yaml::deserialize_node(&resource.node, &resource.span())
}

/// Resolves `reference`, the path of an import or a Catalog at `location` in `config`, against the
/// layer that wrote it. Unlike a data path, it may be outside that layer.
fn resolve_import_path(
    replay: &mut BuildReplay,
    config: &TrackedResource,
    location: &NodePath,
    reference: &str,
) -> Result<PathBuf, Diagnostic> {
    let provenance = replay.get_provenance(config);
    let layer_directory = provenance.find_writing_layer(config.node(), location, reference)?;
    replay
        .resolve_reference(layer_directory, reference)
        .ok_or_else(|| {
            Diagnostic::error(format!(
                "`{reference}` is a remote reference, and krm-splice does not download files"
            ))
            .with_help("download it, and replace the reference with the path of the local copy")
        })
}

/// Returns the steps in the list `key` of `config`, with defaults applied. Each element is a step,
/// or the path of a file of steps.
fn read_steps(
    replay: &mut BuildReplay,
    config: &TrackedResource,
    key: &str,
) -> Result<Vec<TrackedResource>, Diagnostic> {
    let mut steps = Vec::new();
    for (index, entry) in config.node().get_items(key).iter().enumerate() {
        let layer = replay.get_resource_layer(config, config.get_writing_layer_id(entry));
        let resources = match entry.as_str() {
            Some(path) => replay.read_resources(&resolve_within_layer(&layer.directory, path)?)?,
            None => vec![
                config
                    .resource
                    .extract_nested(&build_element_path(key, index)),
            ],
        };
        for resource in resources {
            let step = step_list::apply_step_defaults(resource)?;
            steps.push(TrackedResource::new(step, &layer));
        }
    }
    Ok(steps)
}

/// Returns the node path `$.<key>[<index>]`.
fn build_element_path(key: &str, index: usize) -> NodePath {
    NodePath::from_keys(&[key]).join_segments(&[PathSegment::Index(index)])
}

fn find_span(config: &TrackedResource, location: &NodePath) -> SourceSpan {
    config.resource.find_span(|root| root.get_by_path(location))
}
