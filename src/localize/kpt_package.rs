//! Collects the files of a kpt package and its subpackages.
//!
//! kpt reads every YAML and JSON file in a package, so the directory tree is traversed instead of
//! replayed. The layer of a file is the nearest directory above it that contains a `Kptfile`.

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;

use walkdir::WalkDir;

use super::collector::FileCollector;
use super::os_errors::convert_walk_error;
use super::package_files::{
    IGNORE_FILE, KPTFILE, is_kpt_package, is_manifest_file, read_ignore_file,
};
use crate::config;
use crate::diagnostic::Diagnostic;
use crate::fs::resolve_within_layer;
use crate::krm::{Resource, ResourceId};
use crate::layers;
use crate::yaml::Node;

/// Adds the files of the package in `root_directory`, and of all packages below it.
pub(super) fn collect_package_files(
    collector: &mut FileCollector,
    root_directory: &Path,
) -> Result<(), Diagnostic> {
    let entries = WalkDir::new(root_directory)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git");
    let mut ignore_files = HashMap::new();
    for entry in entries {
        let entry = entry.map_err(|error| convert_walk_error(&error, root_directory))?;
        let file = entry.path();
        if !file.is_file() {
            continue;
        }
        let Some(package_directory) = file.ancestors().skip(1).find(|path| is_kpt_package(path))
        else {
            continue;
        };

        if file.ends_with(KPTFILE) {
            for kptfile in collector.replay.read_resources(file)? {
                collect_pipeline(collector, &kptfile, package_directory, root_directory)?;
            }
        } else if file.ends_with(IGNORE_FILE) {
            collector.replay.used_files.insert(file.into());
        } else if is_manifest_file(file) {
            let ignore_file = match ignore_files.entry(package_directory.to_owned()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(read_ignore_file(package_directory)?),
            };
            let relative_path = file.strip_prefix(package_directory).unwrap_or(file);
            if !ignore_file
                .matched_path_or_any_parents(relative_path, false)
                .is_ignore()
            {
                collect_resource_file(collector, file, package_directory)?;
            }
        }
    }
    Ok(())
}

/// Adds `file`, and the files that the `Splice`s in it refer to.
fn collect_resource_file(
    collector: &mut FileCollector,
    file: &Path,
    package_directory: &Path,
) -> Result<(), Diagnostic> {
    // kpt reports a file that does not parse. It has still been added to `used_files`.
    let Ok(resources) = collector.replay.read_resources(file) else {
        return Ok(());
    };
    for resource in resources {
        if resource.id.is_kind(config::GROUP, config::SPLICE) {
            let splice = collector
                .replay
                .track_resource(resource, package_directory)?;
            collector.add_config(&splice, None, None);
        }
    }
    Ok(())
}

/// Adds the files of each mutator and validator in the `pipeline` of `kptfile`.
fn collect_pipeline(
    collector: &mut FileCollector,
    kptfile: &Resource,
    package_directory: &Path,
    root_directory: &Path,
) -> Result<(), Diagnostic> {
    let Some(pipeline) = kptfile.node.get("pipeline") else {
        return Ok(());
    };
    for function in pipeline
        .entries()
        .flat_map(|(_, functions)| functions.items())
    {
        let directories = [root_directory, package_directory];
        collect_command(
            collector,
            function.get_str("exec"),
            directories,
            &kptfile.id,
        );
        if let Some(config_path) = function.get("configPath").and_then(Node::as_str) {
            collect_config_file(collector, config_path, package_directory)?;
        }
    }
    Ok(())
}

/// Adds the program and the file arguments of `command`, the `exec` field of a function.
///
/// kpt resolves them against its own working directory, and not against the package. That is one
/// of `directories`: the root package, or the function's package if that is rendered alone.
fn collect_command(
    collector: &mut FileCollector,
    command: &str,
    directories: [&Path; 2],
    kptfile_id: &ResourceId,
) {
    let mut words = command.split_whitespace();
    // A program name without a slash is looked up in `PATH`.
    if let Some(program) = words.next()
        && program.contains('/')
    {
        let mut is_found = false;
        for directory in directories {
            let path = directory.join(program);
            if Path::new(program).is_relative() && path.is_file() {
                collector.add_entry(path, directory, kptfile_id);
                is_found = true;
            }
        }
        if !is_found {
            let [_, package_directory] = directories;
            collector
                .replay
                .record_remote_reference(program, package_directory);
        }
    }
    for word in words {
        for directory in directories {
            collector.add_argument(word.trim_matches(['"', '\'']), directory, kptfile_id);
        }
    }
}

/// Adds the file at a function's `config_path`, and the files that its configs refer to.
fn collect_config_file(
    collector: &mut FileCollector,
    config_path: &str,
    package_directory: &Path,
) -> Result<(), Diagnostic> {
    let file = resolve_within_layer(package_directory, config_path)?;
    for resource in collector.replay.read_resources(&file)? {
        let config = collector
            .replay
            .track_resource(resource, package_directory)?;
        if layers::is_composition(config.id()) {
            let composition = layers::merge_composition(&mut collector.replay, &config)?;
            layers::replay_composition(&mut collector.replay, &composition)?;
        }
        collector.add_config(&config, None, None);
    }
    Ok(())
}
