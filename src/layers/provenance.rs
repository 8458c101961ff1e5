//! [`Provenance`], which maps each path field of one config to the layer that wrote it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layer::get_layer_directory;
use super::tracked::TrackedResource;
use crate::diagnostic::Diagnostic;
use crate::yaml::{self, Node, NodePath};

/// The layers that wrote the values of one config.
#[derive(Clone)]
pub enum Provenance {
    /// The layer in this directory wrote the whole config.
    Layer(PathBuf),
    /// The layers are known per node, from a replay of the build.
    Replayed {
        /// The config as the replay computed it.
        config: Box<TrackedResource>,
        /// The directory of each layer visit, in ID order.
        layer_directories: Arc<Vec<PathBuf>>,
    },
    /// The layers are unknown. The diagnostic is reported only if a path must be resolved.
    Unknown(Diagnostic),
}

impl Provenance {
    /// Returns the directory of the layer that last wrote the value at `location` in `config`.
    ///
    /// `config` is the config of the real build, and `path` is that value, for use in errors.
    pub fn find_writing_layer(
        &self,
        config: &Node,
        location: &NodePath,
        path: &str,
    ) -> Result<&Path, Diagnostic> {
        match self {
            Self::Layer(directory) => Ok(directory),
            Self::Unknown(cause) => Err(cause.clone().with_context(format_unknown_layer(path))),
            Self::Replayed {
                config: replayed_config,
                layer_directories,
            } => {
                check_selector_fields(config, replayed_config, path)?;
                find_replayed_layer(config, replayed_config, location, layer_directories)
                    .ok_or_else(|| build_untracked_value_error(path))
            }
        }
    }

    /// The directory of the layer that declared the config, if it is known.
    pub fn declaring_layer(&self) -> Option<&Path> {
        match self {
            Self::Layer(directory) => Some(directory),
            Self::Replayed {
                config,
                layer_directories,
            } => get_layer_directory(layer_directories, config.declaring_layer_id),
            Self::Unknown(_) => None,
        }
    }
}

/// Fails if a label or annotation that a patch selected by differs between the real `config` and
/// `replayed_config`, because the replay may then have applied the wrong patches.
fn check_selector_fields(
    config: &Node,
    replayed_config: &TrackedResource,
    path: &str,
) -> Result<(), Diagnostic> {
    for field in &replayed_config.selector_fields {
        let actual_value = config.get_by_path(field).map(yaml::to_plain_string);
        let replayed_value = replayed_config
            .node()
            .get_by_path(field)
            .map(yaml::to_plain_string);
        if actual_value != replayed_value {
            return Err(Diagnostic::error(format_unknown_layer(path))
                .with_note(format!(
                    "a patch selects its target by `{field}`, which a function or a \
                     replacement has changed"
                ))
                .with_help("select the patch's target by kind and name"));
        }
    }
    Ok(())
}

/// Returns `None` if the value at `location` differs between the real `config` and
/// `replayed_config`, or if its layer is unknown.
fn find_replayed_layer<'a>(
    config: &Node,
    replayed_config: &TrackedResource,
    location: &NodePath,
    layer_directories: &'a [PathBuf],
) -> Option<&'a Path> {
    let replayed_value = replayed_config.node().get_by_path(location)?;
    if config.get_by_path(location) != Some(replayed_value) {
        return None;
    }
    get_layer_directory(
        layer_directories,
        replayed_config.get_writing_layer_id(replayed_value),
    )
}

fn build_untracked_value_error(path: &str) -> Diagnostic {
    Diagnostic::error(format_unknown_layer(path))
        .with_note(
            "the value was set by a function, a replacement or a remote layer, not by a local \
             file or patch",
        )
        .with_help("set the path with a patch in the layer that contains the file")
}

fn format_unknown_layer(path: &str) -> String {
    format!("cannot determine which layer set the path `{path}`")
}
