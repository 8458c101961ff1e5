//! [`FileCollector`], which adds an [`InventoryEntry`] for each file that a function config needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::config;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fs::{expand_path, resolve_within_layer};
use crate::krm::ResourceId;
use crate::layers::catalog::{self, CatalogFunction};
use crate::layers::path_fields::{self, PathField, PathRole};
use crate::layers::{self, BuildReplay, FunctionInvocation, Provenance, TrackedResource};
use crate::yaml::Node;

/// A file or directory that a function config refers to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct InventoryEntry {
    pub path: PathBuf,
    /// The directory of the layer against which the path was resolved.
    pub layer: PathBuf,
    /// The kind and name of the config.
    pub function: String,
}

/// The state from which an inventory is built.
#[derive(Default)]
pub(super) struct FileCollector {
    pub entries: BTreeSet<InventoryEntry>,
    pub replay: BuildReplay,
    /// The errors in path fields. They are collected so that one run reports all of them.
    pub diagnostics: Diagnostics,
}

impl FileCollector {
    /// Adds the files of the invocation's config, and of the configs that it reads from its input.
    pub(super) fn add_invocation(&mut self, invocation: &FunctionInvocation) {
        let config = &invocation.config;
        let working_directory = invocation.working_directory.as_deref();
        self.add_config(config, working_directory, invocation.function.as_ref());
        self.add_runtime_arguments(config, working_directory);

        if config.id().is_kind(config::GROUP, config::SPLICE) {
            self.add_input_splices(&invocation.input);
        } else if config.id().is_kind(config::GROUP, config::PATH_RESOLVER) {
            self.add_third_party_configs(&invocation.input);
        }
        // A step's own `runtime` takes precedence over the Catalog's.
        if let Some(function) = &invocation.function
            && config.node().get("runtime").is_none()
        {
            self.add_catalog_executables(function, config.id());
        }
    }

    /// Adds the files of all path fields of `config`. `function` is its Catalog entry, if any.
    ///
    /// `working_directory` is set if kustomize runs the function. A third-party function opens its
    /// paths relative to that directory; only krm-splice resolves them against the writing layer.
    pub(super) fn add_config(
        &mut self,
        config: &TrackedResource,
        working_directory: Option<&Path>,
        function: Option<&CatalogFunction>,
    ) {
        let fields = path_fields::find_config_paths(config.node(), function);
        let Some(fields) = self.diagnostics.collect_result(fields) else {
            return;
        };
        for field in fields {
            let is_native_data =
                config.id().group() == config::GROUP && field.role == PathRole::Data;
            let is_resolved = config.has_resolved_paths && field.is_absolute();
            let base_directory = if is_native_data || is_resolved {
                None
            } else {
                working_directory
            };
            if let Err(error) = self.add_field(config, &field, base_directory) {
                self.diagnostics
                    .push(error.with_resource(config.resource.to_locator()));
            }
        }
    }

    /// Adds the file in `directory` that the command-line `argument` names, either as a whole or as
    /// the value of `--flag=value`.
    ///
    /// An argument such as `./script.sh` is not declared as a path, but a copy without that file
    /// would not build.
    pub(super) fn add_argument(
        &mut self,
        argument: &str,
        directory: &Path,
        config_id: &ResourceId,
    ) {
        let flag_value = argument.split_once('=').map_or_default(|(_, value)| value);
        for candidate in [argument, flag_value] {
            let path = directory.join(candidate);
            if Path::new(candidate).is_relative() && path.is_file() {
                self.add_entry(path, directory, config_id);
            }
        }
    }

    /// Records that the config `config_id` needs `path`, from the layer in `layer_directory`.
    pub(super) fn add_entry(
        &mut self,
        path: PathBuf,
        layer_directory: &Path,
        config_id: &ResourceId,
    ) {
        self.entries.insert(InventoryEntry {
            path,
            layer: layer_directory.into(),
            function: config_id.to_string(),
        });
    }

    /// Adds the files of the `Splice`s in `stream`. One with a function annotation is skipped,
    /// because it is evaluated by its own invocation.
    pub(super) fn add_input_splices(&mut self, stream: &[TrackedResource]) {
        for resource in stream {
            if resource.id().is_kind(config::GROUP, config::SPLICE)
                && resource.resource.function_annotation().is_none()
            {
                self.add_config(resource, None, None);
            }
        }
    }

    /// Adds the files of the configs in `stream` that a `PathResolver` rewrites.
    fn add_third_party_configs(&mut self, stream: &[TrackedResource]) {
        let functions = layers::parse_stream_catalogs(stream);
        for config in stream
            .iter()
            .filter(|tracked| TrackedResource::is_third_party_config(&tracked.resource))
        {
            self.add_config(
                config,
                None,
                catalog::find_function(&functions, config.id()),
            );
        }
    }

    /// Adds the executables of `function` for all platforms, as far as they exist locally.
    fn add_catalog_executables(&mut self, function: &CatalogFunction, config_id: &ResourceId) {
        let directory = function.directory();
        for platform in function.platforms() {
            let uri = platform.get_str("uri");
            let path = directory.join(uri);
            if layers::is_remote(uri) {
                self.replay.record_remote_reference(uri, directory);
            } else if path.exists() {
                self.add_entry(path, directory, config_id);
            }
        }
    }

    /// Adds the files that `exec.args` names, in the `runtime` field or the function annotation.
    fn add_runtime_arguments(
        &mut self,
        config: &TrackedResource,
        working_directory: Option<&Path>,
    ) {
        let provenance = self.replay.get_provenance(config);
        let Some(directory) = working_directory.or(provenance.declaring_layer()) else {
            return;
        };
        if let Some(runtime) = config.node().get("runtime") {
            self.add_exec_arguments(runtime, directory, config.id());
        }
        if let Some(annotation_key) = config.resource.function_annotation()
            && let Ok(Some((runtime, _))) = config.resource.parse_yaml_annotation(annotation_key)
        {
            self.add_exec_arguments(&runtime, directory, config.id());
        }
    }

    fn add_exec_arguments(&mut self, runtime: &Node, directory: &Path, config_id: &ResourceId) {
        let arguments = runtime
            .get_by_keys(&["exec", "args"])
            .map_or_default(Node::items);
        for argument in arguments.iter().filter_map(Node::as_str) {
            self.add_argument(argument, directory, config_id);
        }
    }

    /// Adds the files of one `field` of `config`. Its path is relative to `working_directory` if
    /// that is set, and otherwise to the layer that wrote it.
    fn add_field(
        &mut self,
        config: &TrackedResource,
        field: &PathField,
        working_directory: Option<&Path>,
    ) -> Result<(), Diagnostic> {
        let provenance = match working_directory {
            Some(directory) => Provenance::Layer(directory.into()),
            None => self.replay.get_provenance(config),
        };
        let directory =
            provenance.find_writing_layer(config.node(), &field.location, &field.path)?;
        let joined_path: PathBuf = directory.join(&field.path).components().collect();

        if field.is_remote() && !joined_path.exists() {
            self.replay.record_remote_reference(&field.path, directory);
            return Ok(());
        }
        if field.is_absolute() && !config.has_resolved_paths {
            if field.role == PathRole::Executable {
                // An installed program is not part of the layers, and does not prevent a copy.
                self.replay.record_remote_reference(&field.path, directory);
            } else {
                self.replay.record_absolute_path(&field.path, directory);
            }
            return Ok(());
        }
        // The replay has already recorded the files of another layer.
        if field.role == PathRole::Resources && is_layer(&joined_path) {
            return Ok(());
        }

        if working_directory.is_some() && joined_path.exists() {
            // kustomize does not confine the paths that a third-party function opens.
            self.add_entry(joined_path, directory, config.id());
        } else if field.role == PathRole::Data {
            let files = expand_path(directory, &field.path)?.into_paths();
            if files.is_empty() {
                // An empty directory must also exist in a copy.
                self.add_entry(joined_path, directory, config.id());
            }
            for file in files {
                self.add_entry(file, directory, config.id());
            }
        } else {
            let path = resolve_within_layer(directory, &field.path)?;
            self.add_entry(path, directory, config.id());
        }
        Ok(())
    }
}

/// Whether the [`PathRole::Resources`] path `path` is another layer rather than a file of
/// resources.
fn is_layer(path: &Path) -> bool {
    path.is_dir() || layers::find_composition_file(path).is_some()
}
