//! Replays `configMapGenerator`, `secretGenerator` and the equivalent builtins.
//!
//! The data is needed to tell which keys a generator with `behavior: merge` changes.

use std::fs;
use std::path::Path;

use super::builtin_patches::{log_patch, matches_patch_id};
use super::layer::Layer;
use super::state::BuildReplay;
use super::tracked::TrackedResource;
use crate::encoding::to_base64;
use crate::krm::{Resource, ResourceId};
use crate::limits;
use crate::yaml::{Map, Node};

/// The width at which kustomize wraps the base64 text of a generated Secret.
const BASE64_LINE_LENGTH: usize = 70;

/// One generator of a ConfigMap or a Secret.
pub(super) struct Generator<'a> {
    pub kind: &'a str,
    /// The map with `literals`, `files`, `envs`, `behavior` and `options`.
    pub config: &'a Node,
    /// The map with the resource's `name` and `namespace`.
    pub metadata: &'a Node,
    /// The `generatorOptions` of the kustomization.
    pub shared_options: Option<&'a Node>,
}

/// Appends the resource that `generator` creates to `stream`, or updates the one that it names.
pub(super) fn replay_generator(
    replay: &mut BuildReplay,
    generator: &Generator,
    layer: &Layer,
    stream: &mut Vec<TrackedResource>,
) {
    let metadata = Node::from_iter([
        ("name", generator.metadata.get_str("name").into()),
        ("namespace", generator.metadata.get_str("namespace").into()),
    ]);
    let mut object = Node::from_iter([
        ("apiVersion", "v1".into()),
        ("kind", generator.kind.into()),
        ("metadata", metadata),
    ]);
    if !matches!(generator.config.get_str("behavior"), "merge" | "replace") {
        let mut resource = TrackedResource::new(Resource::new(object), layer);
        write_generated_fields(generator, layer, &mut resource.resource.node);
        stream.push(resource);
        return;
    }
    let id = ResourceId::from_node(&object);
    if let Some(resource) = stream
        .iter_mut()
        .find(|resource| matches_patch_id(resource.id(), &id))
    {
        write_generated_fields(generator, layer, &mut resource.resource.node);
    } else {
        // The resource comes from a chart, a remote base or a function.
        write_generated_fields(generator, layer, &mut object);
        log_patch(replay, layer, None, &object);
    }
}

/// Writes the data, labels and annotations of `generator` to `object`.
fn write_generated_fields(generator: &Generator, layer: &Layer, object: &mut Node) {
    if generator.config.get_str("behavior") == "replace" {
        *object.entry("data") = Node::from(Map::default()).with_layer_id(layer.id);
    }
    for entry in read_entries(generator.config, &layer.directory) {
        // The value keeps the span of the list element that it comes from.
        let mut value = entry.declaration.clone();
        if generator.kind == "Secret" {
            value.set(encode_secret_value(&entry.content));
        } else if let Ok(text) = String::from_utf8(entry.content) {
            value.set(text);
        } else {
            continue;
        }
        *object.entry("data").entry(&entry.key) = value.with_layer_id(layer.id);
    }
    for options in [generator.shared_options, generator.config.get("options")] {
        for key in ["labels", "annotations"] {
            let pairs = options.and_then(|options| options.get(key));
            for (name, value) in pairs.into_iter().flat_map(Node::entries) {
                let value = value.clone().with_layer_id(layer.id);
                *object.entry("metadata").entry(key).entry(name) = value;
            }
        }
    }
}

struct DataEntry<'a> {
    key: String,
    content: Vec<u8>,
    /// The element of `literals`, `files` or `envs`.
    declaration: &'a Node,
}

/// Returns the data of `config`. A file that cannot be read is left out, and kustomize reports it.
fn read_entries<'a>(config: &'a Node, directory: &Path) -> Vec<DataEntry<'a>> {
    let mut entries = Vec::new();
    let mut add_entry = |key: &str, content: &[u8], declaration| {
        entries.push(DataEntry {
            key: key.into(),
            content: content.into(),
            declaration,
        });
    };
    for declaration in config.get_items("envs").iter().chain(config.get("env")) {
        let content = read_file(directory, declaration.as_str().unwrap_or_default());
        let text = String::from_utf8(content.unwrap_or_default()).unwrap_or_default();
        for line in text.trim_start_matches('\u{feff}').lines() {
            let line = line.trim_start();
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            if !key.is_empty() && !key.starts_with('#') {
                add_entry(key, value.as_bytes(), declaration);
            }
        }
    }
    for declaration in config.get_items("literals") {
        if let Some((key, value)) = declaration
            .as_str()
            .and_then(|literal| literal.split_once('='))
        {
            add_entry(key, remove_quotes(value).as_bytes(), declaration);
        }
    }
    for declaration in config.get_items("files") {
        let source = declaration.as_str().unwrap_or_default();
        let file_name = source.rsplit('/').next().unwrap_or_default();
        let (key, path) = source.split_once('=').unwrap_or((file_name, source));
        if let Some(content) = read_file(directory, path) {
            add_entry(key, &content, declaration);
        }
    }
    entries
}

fn read_file(directory: &Path, path: &str) -> Option<Vec<u8>> {
    let file = directory.join(path);
    let metadata = fs::metadata(&file).ok()?;
    if !metadata.is_file() || metadata.len() > limits::MAX_VALUE_BYTES as u64 {
        return None;
    }
    fs::read(file).ok()
}

fn remove_quotes(value: &str) -> &str {
    let unquote = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    unquote('"').or_else(|| unquote('\'')).unwrap_or(value)
}

fn encode_secret_value(content: &[u8]) -> String {
    let encoded = to_base64(content);
    if encoded.len() < BASE64_LINE_LENGTH {
        return encoded;
    }
    let lines = encoded.as_bytes().chunks(BASE64_LINE_LENGTH);
    lines
        .map(|line| String::from_utf8_lossy(line) + "\n")
        .collect()
}
