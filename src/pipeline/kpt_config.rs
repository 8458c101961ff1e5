//! Finds the package of a function config that kpt passed without one.
//!
//! kpt annotates a `configPath` config only if that path is spelled as kpt lists the file, so not
//! for `./splice.yaml`, and not for a file in `.krmignore`.

use std::path::Path;

use super::replayed_run::has_same_content;
use crate::fs::{read_source_file, resolve_within_layer};
use crate::krm::{Resource, Stream, annotations};
use crate::yaml::Node;

/// Adds the package and path annotations to `config`, if it lacks them and its file can be found.
///
/// The pipeline that runs belongs to a package that contains all resources of `stream`.
pub(super) fn add_package_annotations(config: &mut Resource, stream: &Stream) {
    if config.annotation(annotations::PACKAGE_PATH).is_some() {
        return;
    }
    let resources = stream.resources();
    let packages: Vec<&Path> = resources
        .iter()
        .filter_map(|resource| resource.annotation_text(annotations::PACKAGE_PATH))
        .map(Path::new)
        .collect();
    for directory in packages
        .first()
        .into_iter()
        .flat_map(|package| package.ancestors())
    {
        if packages
            .iter()
            .all(|package| package.starts_with(directory))
            && let Some(path) = find_config_path(config, directory)
        {
            let package = directory.display().to_string();
            annotations::set(&mut config.node, annotations::PACKAGE_PATH, package);
            annotations::set(&mut config.node, annotations::PATH, path);
            return;
        }
    }
}

/// Returns the `configPath` of each function in the pipeline of `kptfile`.
pub(super) fn list_config_paths(kptfile: &Node) -> impl Iterator<Item = &str> {
    let stages = kptfile.get("pipeline").into_iter().flat_map(Node::entries);
    let functions = stages.flat_map(|(_, functions)| functions.items());
    functions.filter_map(|function| function.get("configPath")?.as_str())
}

/// Returns the `configPath` in the Kptfile of `directory` whose file contains `config`.
fn find_config_path(config: &Resource, directory: &Path) -> Option<String> {
    let kptfile = read_single_resource(&directory.join("Kptfile"))?;
    let path = list_config_paths(&kptfile.node).find(|path| {
        let file = resolve_within_layer(directory, path).ok();
        file.and_then(|file| read_single_resource(&file))
            .is_some_and(|candidate| {
                candidate.id.name == config.id.name
                    && has_same_content(&candidate.node, &config.node)
            })
    });
    path.map(String::from)
}

fn read_single_resource(file: &Path) -> Option<Resource> {
    let stream = read_source_file(file).and_then(Stream::parse).ok()?;
    stream.resources().pop()
}
