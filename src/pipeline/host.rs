//! Detects which program invoked the function, from the annotations that it added to the stream.

use std::path::{Path, PathBuf};

use super::kpt_config::add_package_annotations;
use crate::krm::{Resource, Stream, annotations};
use crate::layers::Composition;

/// kustomize sets this variable for a legacy plugin, whose config file is a temporary copy.
const LEGACY_PLUGIN_ROOT: &str = "KUSTOMIZE_PLUGIN_CONFIG_ROOT";

/// The program that runs the function. It decides how the layer of a config is found.
pub enum Host<'a> {
    /// kustomize, building the kustomization in this directory.
    Kustomize(PathBuf),
    /// `kpt fn render`, which annotates each resource with its package.
    Kpt,
    /// The step of a Composition with this index.
    Step(&'a Composition, usize),
    /// A pipe, `kpt fn eval` or a container, with the directory of the config file if there is one.
    Other(Option<PathBuf>),
}

/// How the function was invoked.
pub struct Invocation<'a> {
    pub host: Host<'a>,
    /// The function config.
    pub config: Option<Resource>,
    /// Whether the output overwrites the user's files.
    pub in_place: bool,
}

impl Invocation<'_> {
    /// Detects the host of a `stream` that carries its own function config, or has none.
    pub fn from_stream(stream: &Stream) -> Self {
        Self::detect(stream, stream.function_config())
    }

    /// Detects the host when `config` was read from `config_file`.
    pub fn from_config_file(stream: &Stream, config: Resource, config_file: &Path) -> Self {
        let host = match std::env::var_os(LEGACY_PLUGIN_ROOT) {
            Some(root) if !stream.is_resource_list() => Host::Kustomize(root.into()),
            _ => Host::Other(Some(Path::new(".").join(config_file).with_file_name(""))),
        };
        Self {
            host,
            ..Self::detect(stream, Some(config))
        }
    }

    fn detect(stream: &Stream, mut config: Option<Resource>) -> Self {
        let has_packages = stream.has_host_annotation(annotations::PACKAGE_PATH);
        let has_paths = stream.has_host_annotation(annotations::PATH);
        let has_kustomize_config = config.as_ref().is_some_and(|config| {
            config.function_annotation().is_some() && config.is_local_config()
        });
        // kustomize also gives paths to resources, once they have passed through a function.
        let is_kustomize = has_kustomize_config
            && !has_packages
            && (!has_paths
                || stream.has_host_annotation(annotations::KUSTOMIZE_ID)
                || stream.contains_only_function_config());
        if has_packages && let Some(config) = &mut config {
            add_package_annotations(config, stream);
        }
        let host = if has_packages {
            Host::Kpt
        } else if is_kustomize {
            Host::Kustomize(".".into())
        } else {
            Host::Other(None)
        };
        Self {
            host,
            config,
            in_place: has_packages || (has_paths && !is_kustomize),
        }
    }
}
