//! The traversal of a build: replays kustomizations and the steps of merged Compositions.
//!
//! The two are mutually recursive, because a kustomization can run a Composition as a plugin, and a
//! step can load a kustomization. `stream` is always the list of resources accumulated so far.

use std::path::Path;

use super::builtins::{replay_builtin_config, replay_generator_fields, replay_transformer_fields};
use super::catalog;
use super::composition::{
    Composition, expand_accumulator_path, load_composition, merge_composition,
};
use super::documents::DocumentText;
use super::functions::replay_function;
use super::key_case::normalize_key_case;
use super::kinds::{is_accumulator, is_builtin, is_composition, is_kustomization};
use super::layer::{Layer, LayerLevel};
use super::path_fields;
use super::references::{
    LayerReference, find_composition_file, find_kustomization_file, is_inline_yaml,
};
use super::state::{BuildReplay, FunctionInvocation, KindConfiguration};
use super::tracked::TrackedResource;
use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceFile};
use crate::fs::{canonicalize, to_display_path};
use crate::krm::{Resource, Stream};
use crate::yaml::Node;

/// An element of a kustomization's list, such as `resources`.
struct ListEntry<'a> {
    /// A path, a URL or inline YAML.
    reference: &'a str,
    /// The string that contains `reference`.
    node: &'a Node,
    /// The layer that wrote the element.
    layer: Layer,
}

/// How kustomize runs a plugin.
#[derive(Clone, Copy, PartialEq)]
enum PluginKind {
    /// The plugin has no input, and its output is appended to the stream.
    Generator,
    /// The plugin's input is the stream, and its output replaces it. This includes validators.
    Transformer,
}

/// Replays the build of the kustomization in `directory`. The functions that the build would run
/// are appended to `replay.invocations`. Returns the resources after the last transformer.
pub fn replay_kustomization(
    replay: &mut BuildReplay,
    directory: &Path,
) -> Result<Vec<TrackedResource>, Diagnostic> {
    let mut stream = Vec::new();
    replay.begin_replay();
    visit_kustomization(replay, directory, None, &mut stream)?;
    Ok(stream)
}

/// Replays all steps of `composition` as a nested layer, and returns the resulting stream.
pub fn replay_composition(
    replay: &mut BuildReplay,
    composition: &Composition,
) -> Result<Vec<TrackedResource>, Diagnostic> {
    let step_count = composition.steps.len();
    let mut stream = replay_steps(replay, composition, step_count, LayerLevel::Nested)?;
    // The importing Composition has a smaller ID than its imports.
    if let Some(step) = composition
        .steps
        .iter()
        .min_by_key(|step| step.declaring_layer_id)
    {
        let layer = replay.get_resource_layer(step, step.declaring_layer_id);
        replay.log.finish_layer(&layer, &mut stream);
    }
    Ok(stream)
}

/// Replays the first `step_count` steps of `composition`, and returns the resulting stream. Each
/// step is appended to `replay.invocations`.
pub fn replay_steps(
    replay: &mut BuildReplay,
    composition: &Composition,
    step_count: usize,
    level: LayerLevel,
) -> Result<Vec<TrackedResource>, Diagnostic> {
    let mut stream = composition.input.clone();
    replay.begin_replay();
    for step in &composition.steps[..step_count] {
        let layer = replay.get_resource_layer(step, step.declaring_layer_id);
        replay.log.begin_step(&layer.directory, &mut stream);
        let mut invocation = FunctionInvocation::new(step.clone(), level);
        invocation.function = catalog::find_function(&composition.functions, step.id()).cloned();
        if is_builtin(step.id()) || is_kustomization(step.id()) {
            replay.invocations.push(invocation);
            replay_kustomize_step(replay, step, &mut stream)?;
        } else {
            replay_function(replay, invocation, &step.ancestry, &mut stream);
        }
    }
    Ok(stream)
}

/// Replays the kustomization in `directory`. `parent` is the including layer, if there is one.
///
/// For a Component, `stream` is the stream of `parent`. For any other layer, it is empty.
fn visit_kustomization(
    replay: &mut BuildReplay,
    directory: &Path,
    parent: Option<&Layer>,
    stream: &mut Vec<TrackedResource>,
) -> Result<(), Diagnostic> {
    let canonical_directory = canonicalize(directory)?;
    let Some(file) = find_kustomization_file(directory) else {
        return Err(build_missing_kustomization_error(&canonical_directory));
    };
    replay.with_cycle_check(&file, |replay| {
        let document = replay.read_resources(&file)?.pop();
        let mut text = document.as_ref().map_or_default(Resource::span);
        let authored = document.map_or_default(|resource| resource.node);
        let kustomization = normalize_key_case(authored.clone());
        if kustomization.get("secretGenerator").is_some() {
            text = text.without_snippet();
        }
        let mut layer = match parent {
            Some(parent) => {
                replay.add_layer(canonical_directory, &parent.ancestry, LayerLevel::Nested)
            }
            None => replay.add_layer(canonical_directory, "", LayerLevel::Root),
        };
        // A Component shares the stream of its parent, and therefore also its ancestry.
        if let Some(parent) = parent
            && kustomization.get_str("kind") == "Component"
        {
            layer.ancestry = parent.ancestry.clone();
        }
        replay
            .documents
            .add(layer.id, &authored, &DocumentText::File(text));
        replay_kustomization_fields(replay, &kustomization, &layer, stream)
            .map_err(|error| add_file_note(error, &file))?;
        if parent.is_some() {
            replay.log.finish_layer(&layer, stream);
        }
        Ok(())
    })
}

/// Replays the fields of `kustomization` in kustomize's order: resources, generators, components,
/// transformers and validators.
fn replay_kustomization_fields(
    replay: &mut BuildReplay,
    kustomization: &Node,
    layer: &Layer,
    stream: &mut Vec<TrackedResource>,
) -> Result<(), Diagnostic> {
    record_kustomization_inputs(replay, kustomization, layer);

    for entry in list_entries(replay, kustomization, &["resources", "bases"], layer) {
        stream.extend(load_entry_resources(replay, &entry)?);
        if entry.layer.directory.join(entry.reference).is_file() {
            replay.resource_files.insert(LayerReference {
                reference: entry.reference.into(),
                layer_directory: entry.layer.directory.clone(),
            });
        }
    }
    replay_generator_fields(replay, kustomization, layer, stream);
    for entry in list_entries(replay, kustomization, &["generators"], layer) {
        replay_plugins(replay, &entry, PluginKind::Generator, stream)?;
    }
    for entry in list_entries(replay, kustomization, &["components"], layer) {
        match replay.resolve_reference(&entry.layer.directory, entry.reference) {
            Some(directory) => include_kustomization(replay, &directory, &entry.layer, stream)?,
            None => replay.mark_provenance_unknown(&entry.layer, stream),
        }
    }
    replay_transformer_fields(replay, kustomization, layer, stream)?;
    for entry in list_entries(
        replay,
        kustomization,
        &["transformers", "validators"],
        layer,
    ) {
        replay_plugins(replay, &entry, PluginKind::Transformer, stream)?;
    }
    replay
        .kind_config
        .add_variables(kustomization.get_items("vars"), stream);
    Ok(())
}

/// Records the data files, kind configurations and `vars` of `kustomization` in `replay`.
fn record_kustomization_inputs(replay: &mut BuildReplay, kustomization: &Node, layer: &Layer) {
    let fields = path_fields::find_kustomization_paths(kustomization);
    replay.record_data_files(&fields, &layer.directory);
    replay.record_default_chart_home(kustomization, &layer.directory);

    for key in ["configurations", "crds"] {
        for entry in list_entries(replay, kustomization, &[key], layer) {
            let file = entry.layer.directory.join(entry.reference);
            if file.is_file() {
                // kustomize reports a file that cannot be parsed.
                let documents = replay.read_documents(&entry.layer.directory, entry.reference);
                for root in documents.into_iter().flatten().flat_map(|file| file.roots) {
                    match key {
                        "crds" => replay.kind_config.add_definitions(&root),
                        _ => replay.kind_config.add_configuration(&root),
                    }
                }
                replay
                    .kind_configurations
                    .insert(KindConfiguration { key, file });
            }
        }
    }
    if kustomization
        .get("vars")
        .is_some_and(|vars| vars.child_count() > 0)
    {
        replay.has_vars = true;
    }
}

/// Returns the string elements of the lists `keys` in the `kustomization` of `layer`.
fn list_entries<'a>(
    replay: &BuildReplay,
    kustomization: &'a Node,
    keys: &[&str],
    layer: &Layer,
) -> Vec<ListEntry<'a>> {
    let mut entries = Vec::new();
    for item in keys.iter().flat_map(|key| kustomization.get_items(key)) {
        if let Some(reference) = item.as_str() {
            let layer = replay.get_entry_layer(item, layer);
            entries.push(ListEntry {
                reference,
                node: item,
                layer,
            });
        }
    }
    entries
}

/// Returns the resources of a file, a kustomization or inline YAML. A remote `entry` has none.
fn load_entry_resources(
    replay: &mut BuildReplay,
    entry: &ListEntry,
) -> Result<Vec<TrackedResource>, Diagnostic> {
    if is_inline_yaml(entry.reference) {
        let inline_stream = Stream::parse(SourceFile::new("inline YAML", entry.reference))?;
        let mut resources = track_resources(inline_stream.resources(), &entry.layer);
        for resource in &mut resources {
            resource.text = DocumentText::Inline {
                string: entry.node.clone(),
                layer_id: entry.layer.id,
            };
        }
        return Ok(resources);
    }
    let Some(path) = replay.resolve_reference(&entry.layer.directory, entry.reference) else {
        // A remote base is a layer of its own, below the one that lists it.
        replay.mark_layer_opaque(&format!("{}remote/", entry.layer.ancestry).into());
        return Ok(Vec::new());
    };
    load_local_resources(replay, &path, &entry.layer)
}

/// Returns the resources of the file or kustomization directory at `path`, which `layer` includes.
fn load_local_resources(
    replay: &mut BuildReplay,
    path: &Path,
    layer: &Layer,
) -> Result<Vec<TrackedResource>, Diagnostic> {
    if !path.is_dir() {
        return Ok(track_resources(replay.read_resources(path)?, layer));
    }
    let mut stream = Vec::new();
    include_kustomization(replay, path, layer, &mut stream)?;
    Ok(stream)
}

/// Like [`visit_kustomization`] for a layer that `parent` includes, whose result can be cached.
fn include_kustomization(
    replay: &mut BuildReplay,
    directory: &Path,
    parent: &Layer,
    stream: &mut Vec<TrackedResource>,
) -> Result<(), Diagnostic> {
    let Some(file) = find_kustomization_file(directory) else {
        return Err(build_missing_kustomization_error(&canonicalize(directory)?));
    };
    replay.include_layer(&file, stream, |replay, stream| {
        visit_kustomization(replay, directory, Some(parent), stream)
    })
}

/// Replays the plugins whose configs `entry` refers to.
///
/// A plugin runs in the directory of the layer that lists it, whichever layer declares its config.
fn replay_plugins(
    replay: &mut BuildReplay,
    entry: &ListEntry,
    plugin_kind: PluginKind,
    stream: &mut Vec<TrackedResource>,
) -> Result<(), Diagnostic> {
    let layer = &entry.layer;
    replay.log.begin_step(&layer.directory, stream);
    let previous_skipped_count = replay.skipped_reference_count;
    // Here every resource is a config, including those that the cache omits.
    let layer_cache = replay.layer_cache.take();
    let configs = load_entry_resources(replay, entry)?;
    replay.layer_cache = layer_cache;
    let has_remote_configs = replay.skipped_reference_count > previous_skipped_count;
    if has_remote_configs && plugin_kind == PluginKind::Transformer {
        replay.mark_provenance_unknown(layer, stream);
    }

    for config in configs {
        replay.log.begin_step(&layer.directory, stream);
        if is_builtin(config.id()) {
            let normalized_config = normalize_key_case(config.node().clone());
            let fields = path_fields::find_config_paths(&normalized_config, None)?;
            replay.record_data_files(&fields, &layer.directory);
            replay.record_default_chart_home(config.node(), &layer.directory);
            replay_builtin_config(replay, &config, layer, stream)?;
        } else {
            replay_function_plugin(replay, config, plugin_kind, layer, stream)?;
        }
    }
    Ok(())
}

/// Replays a plugin that is not a builtin. Its output is known only if `config` is a Composition.
fn replay_function_plugin(
    replay: &mut BuildReplay,
    config: TrackedResource,
    plugin_kind: PluginKind,
    layer: &Layer,
    stream: &mut Vec<TrackedResource>,
) -> Result<(), Diagnostic> {
    let mut output = None;
    if is_composition(config.id()) {
        let mut composition = merge_composition(replay, &config)?;
        if plugin_kind == PluginKind::Transformer {
            composition.input = stream.clone();
        }
        output = Some(replay_composition(replay, &composition)?);
    }

    let mut invocation = FunctionInvocation::new(config, layer.level);
    invocation.working_directory = Some(layer.directory.clone());
    match plugin_kind {
        PluginKind::Generator => {
            replay_function(replay, invocation, &layer.ancestry, &mut []);
            if let Some(output) = output {
                stream.extend(output);
            }
        }
        PluginKind::Transformer => {
            replay_function(replay, invocation, &layer.ancestry, stream);
            if let Some(output) = output {
                *stream = output;
            }
        }
    }
    Ok(())
}

/// Replays a `step` that is a builtin, a `ResourceAccumulator` or an inline Kustomization.
fn replay_kustomize_step(
    replay: &mut BuildReplay,
    step: &TrackedResource,
    stream: &mut Vec<TrackedResource>,
) -> Result<(), Diagnostic> {
    // The paths of a step can belong to different layers, but a builtin or kustomization is
    // replayed in one directory. `resolved_step` therefore has absolute paths.
    let mut resolved_step = step.clone();
    let provenance = replay.get_provenance(step);
    let declaring_layer = replay.get_resource_layer(step, step.declaring_layer_id);
    // The contents of a file are attributed to the layer that wrote its path.
    let mut file_layer = declaring_layer.clone();
    for field in path_fields::find_config_paths(step.node(), None)? {
        if field.is_remote() {
            continue;
        }
        let directory = provenance.find_writing_layer(step.node(), &field.location, &field.path)?;
        if field.is_absolute() {
            replay.record_absolute_path(&field.path, directory);
        }
        let path = directory.join(&field.path);
        field.set(&mut resolved_step.resource.node, &path)?;
        if let Some(path_node) = step.node().get_by_path(&field.location) {
            file_layer.id = step.get_writing_layer_id(path_node);
        }
        if is_accumulator(step.id()) {
            for path in expand_accumulator_path(directory, &field.path)? {
                stream.extend(load_accumulator_path(replay, &path, &file_layer)?);
            }
        }
    }

    // The user did not write the absolute paths in `resolved_step`, so they are not reported.
    let declared_absolute_paths = replay.absolute_paths.clone();
    if is_kustomization(step.id()) {
        replay_kustomization_fields(replay, resolved_step.node(), &declaring_layer, stream)?;
    } else if !is_accumulator(step.id()) {
        replay.record_default_chart_home(step.node(), &declaring_layer.directory);
        replay_builtin_config(replay, &resolved_step, &file_layer, stream)?;
    }
    replay.absolute_paths = declared_absolute_paths;
    Ok(())
}

/// Returns the resources of a `ResourceAccumulator`'s `path`: a file, kustomization or Composition.
fn load_accumulator_path(
    replay: &mut BuildReplay,
    path: &Path,
    layer: &Layer,
) -> Result<Vec<TrackedResource>, Diagnostic> {
    let Some(file) = find_composition_file(path) else {
        return load_local_resources(replay, path, layer);
    };
    let mut stream = Vec::new();
    replay.include_layer(&file, &mut stream, |replay, stream| {
        let composition = load_composition(replay, path, &layer.ancestry)?;
        *stream =
            replay.with_cycle_check(&file, |replay| replay_composition(replay, &composition))?;
        Ok(())
    })?;
    Ok(stream)
}

fn track_resources(resources: Vec<Resource>, layer: &Layer) -> Vec<TrackedResource> {
    resources
        .into_iter()
        .map(|resource| TrackedResource::new(resource, layer))
        .collect()
}

/// Adds a note that names `file`, unless `error` already has a note from a nested layer.
fn add_file_note(error: Diagnostic, file: &Path) -> Diagnostic {
    if !error.notes.is_empty() {
        return error;
    }
    error.with_note(format!("while reading {}", to_display_path(file).display()))
}

fn build_missing_kustomization_error(directory: &Path) -> Diagnostic {
    let error = Diagnostic::error(format!(
        "cannot find kustomization.yaml in `{}`",
        to_display_path(directory).display()
    ))
    .with_kind(DiagnosticKind::NotFound);
    if find_composition_file(directory).is_none() {
        return error;
    }
    error.with_help("kustomize runs a Composition only as a generator or transformer")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;

    use super::*;
    use crate::yaml::NodePath;

    const SPLICE: &str = "
apiVersion: krm-splice.dev/v1alpha1
kind: Splice
metadata: {name: files}
spec: {localFilePaths: {ca: ca.pem}}
";

    fn write_files(directory: &Path, files: &[(&str, &str)]) {
        for (path, content) in files {
            let file = directory.join(path);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, content).unwrap();
        }
    }

    /// Replays an overlay that loads `SPLICE` from a base, has the additional `overlay_fields`, and
    /// then runs a function.
    fn replay_overlay(overlay_fields: &str) -> Result<BuildReplay, Diagnostic> {
        let root = TempDir::new().unwrap();
        let overlay = format!("resources: [../base]\ntransformers: [run.yaml]\n{overlay_fields}");
        let files = [
            ("base/kustomization.yaml", "resources: [splice.yaml]"),
            ("base/splice.yaml", SPLICE),
            ("overlay/kustomization.yaml", &overlay),
            (
                "overlay/run.yaml",
                "{apiVersion: krm-splice.dev/v1alpha1, kind: Splice}",
            ),
        ];
        write_files(root.path(), &files);
        let mut replay = BuildReplay::default();
        replay_kustomization(&mut replay, &root.path().join("overlay"))?;
        Ok(replay)
    }

    #[test]
    fn replay_attributes_path_to_last_writing_layer() {
        let cases = [
            ("", Some("base")),
            (
                "patches: [{target: {name: files}, patch: 'spec: {localFilePaths: {ca: ca.pem}}'}]",
                Some("overlay"),
            ),
            (
                "patches: [{target: {name: other}, patch: 'spec: {localFilePaths: {ca: ca.pem}}'}]",
                Some("base"),
            ),
            (
                "patches: [{target: {name: files}, patch: 'spec: {other: 1}'}]",
                Some("base"),
            ),
            (
                "replacements: [{targets: [{select: {}, fieldPaths: [spec.localFilePaths.ca]}]}]",
                None,
            ),
            ("components: ['https://example.com/component']", None),
            ("replacements: [{path: 'https://example.com/r.yaml'}]", None),
        ];
        let location = NodePath::from_keys(&["spec", "localFilePaths", "ca"]);
        for (overlay_fields, expected) in cases {
            let replay = replay_overlay(overlay_fields).unwrap();
            let splice = &replay.invocations[0].input[0];
            let provenance = replay.get_provenance(splice);
            let layer = provenance.find_writing_layer(splice.node(), &location, "ca.pem");
            let layer_name = layer
                .ok()
                .and_then(|directory| directory.file_name()?.to_str());
            assert_eq!(layer_name, expected, "{overlay_fields}");
        }
    }

    #[test]
    fn remote_transformer_clears_provenance_in_every_copy_of_base() {
        let root = TempDir::new().unwrap();
        let base = "resources: [splice.yaml]\ntransformers: ['https://example.com/t.yaml']";
        write_files(
            root.path(),
            &[
                ("base/kustomization.yaml", base),
                ("base/splice.yaml", SPLICE),
                (
                    "copy/kustomization.yaml",
                    "resources: [../base]\nnamePrefix: a-",
                ),
                ("top/kustomization.yaml", "resources: [../base, ../copy]"),
            ],
        );
        let mut replay = BuildReplay::default();
        let stream = replay_kustomization(&mut replay, &root.path().join("top")).unwrap();
        let location = NodePath::from_keys(&["spec", "localFilePaths", "ca"]);
        assert_eq!(stream.len(), 2);
        for splice in &stream {
            let provenance = replay.get_provenance(splice);
            let layer = provenance.find_writing_layer(splice.node(), &location, "ca.pem");
            assert!(layer.is_err(), "{}", splice.id());
        }
    }

    #[test]
    fn replay_records_each_rename() {
        let replay = replay_overlay("namespace: prod\nnamePrefix: a-\nnameSuffix: -z").unwrap();
        let id = replay.invocations[0].input[0].id();
        let names: Vec<_> = id.names().map(|name| name.as_str()).collect();
        assert_eq!(names, ["a-files-z", "a-files", "files", "files"]);
        assert_eq!(id.namespace.as_str(), "prod");
    }

    #[test]
    fn replay_rejects_layer_that_includes_itself() {
        let error = replay_overlay("bases: [.]").err().unwrap();
        assert_eq!(error.kind, DiagnosticKind::Cycle);
    }
}
