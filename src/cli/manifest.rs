//! [`Manifest`], an object of a directory's input, and the function configs among those objects.

use std::path::PathBuf;

use relative_path::RelativePath;

use super::args::PROGRAM_NAME;
use crate::config;
use crate::diagnostic::Diagnostic;
use crate::fs::to_display_path;
use crate::krm::{Resource, ResourceId, annotations};
use crate::localize::package_files::{KPTFILE, is_kpt_package};
use crate::pipeline::RUN_SETTINGS;
use crate::yaml::Node;

/// An object, and the location of its file.
pub(super) struct Manifest {
    pub resource: Resource,
    /// The canonical path.
    pub file: PathBuf,
    /// The directory of the nearest Kptfile, or else the root.
    pub package: PathBuf,
}

impl Manifest {
    /// Returns the directory that the local paths of this function config are relative to.
    pub fn get_directory(&self) -> PathBuf {
        match self.file.parent() {
            Some(parent) if !is_kpt_package(&self.package) => parent.into(),
            _ => self.package.clone(),
        }
    }

    /// Returns the object as kpt would pass it to a function.
    pub fn into_resource(self) -> Resource {
        let mut resource = self.resource;
        if is_kpt_package(&self.package) {
            let package = self.package.to_string_lossy();
            annotations::set(&mut resource.node, annotations::PACKAGE_PATH, &*package);
            resource.id = ResourceId::from_node(&resource.node);
        }
        resource
    }
}

/// Removes our function configs from `manifests`, and returns them with the outermost first.
///
/// These are the configs that a Kptfile's pipeline passes to krm-splice, and each `Splice` with a
/// function annotation.
pub(super) fn take_function_configs(
    manifests: &mut Vec<Manifest>,
) -> Result<Vec<Manifest>, Diagnostic> {
    let mut configs = Vec::new();
    let mut config_files = Vec::new();
    for kptfile in manifests.iter() {
        for function in list_own_mutators(&kptfile.resource) {
            check_no_selectors(function, kptfile)?;
            if let Some(path) = function.get("configPath").and_then(Node::as_str) {
                let file = RelativePath::new(path).to_logical_path(&kptfile.package);
                config_files.extend(file.canonicalize());
            } else if let Some(data) = function.get("configMap") {
                configs.push(Manifest {
                    resource: build_config_map(data),
                    file: kptfile.file.clone(),
                    package: kptfile.package.clone(),
                });
            }
        }
    }
    configs.extend(manifests.extract_if(.., |Manifest { resource, file, .. }| {
        let is_splice = resource.id.is_kind(config::GROUP, config::SPLICE);
        config_files.contains(file) || (is_splice && resource.function_annotation().is_some())
    }));
    configs.sort_by_key(|config| config.get_directory().components().count());
    Ok(configs)
}

/// Returns the mutators that run krm-splice, if `resource` is a Kptfile.
fn list_own_mutators(resource: &Resource) -> Vec<&Node> {
    if !resource.id.is_kind("kpt.dev", KPTFILE) {
        return Vec::new();
    }
    let mutators = resource.node.get_by_keys(&["pipeline", "mutators"]);
    let mut mutators = Vec::from_iter(mutators.map_or_default(Node::items));
    mutators.retain(|function| {
        function.get_str("exec").contains(PROGRAM_NAME)
            || function.get_str("image").contains(PROGRAM_NAME)
    });
    mutators
}

/// Fails if kpt passes only some objects to `function`. The rules would otherwise reach all.
fn check_no_selectors(function: &Node, kptfile: &Manifest) -> Result<(), Diagnostic> {
    for key in ["selectors", "exclude"] {
        if !function.get_items(key).is_empty() {
            let message = format!(
                "{} sets `{key}` for krm-splice, which only kpt can apply",
                to_display_path(&kptfile.file).display()
            );
            return Err(Diagnostic::error(message).with_help(
                "restrict the rules with `targetSelector` and `exclude` instead, or pass the selected \
                 objects on stdin",
            ));
        }
    }
    Ok(())
}

fn build_config_map(data: &Node) -> Resource {
    let mut node = Node::from_iter([("apiVersion", "v1".into()), ("kind", "ConfigMap".into())]);
    node.entry("metadata").entry("name").set("function-input");
    node.entry("data").set(data.clone());
    Resource::new(node)
}

/// Keeps the rules of an inner function config. Only the outermost config has settings.
pub(super) fn convert_to_stream_splice(mut config: Manifest) -> Option<Manifest> {
    if !config.resource.id.is_kind(config::GROUP, config::SPLICE) {
        return None;
    }
    let node = &mut config.resource.node;
    annotations::remove(node, |key| {
        key == annotations::FUNCTION || key == annotations::LEGACY_FUNCTION
    });
    for key in RUN_SETTINGS {
        node.entry("spec").remove(key);
    }
    Some(config)
}

/// Returns the file or directory that the `observed` setting of `config` names.
pub(super) fn find_observed_path(config: &Manifest) -> Option<PathBuf> {
    let spec = config.resource.node.get("spec")?;
    let name = spec.get("observed")?.as_str()?;
    // In the list form of `localFilePaths`, the name of an entry is its path.
    let entry = spec.get_by_keys(&["localFilePaths", name]);
    let path = entry.and_then(Node::as_str).unwrap_or(name);
    Some(config.get_directory().join(path))
}
