//! Writes the resources of a build to stdout, a file or a directory, as `kustomize build` does.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs;
use std::path::Path;

use anyhow::Context;

use super::output;
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::krm::{Resource, ResourceId, join_documents};
use crate::parallel;

/// Serializes `resources` with `serialize`, and writes them to `destination` or else to stdout.
///
/// An existing directory gets one file for each resource.
pub(super) fn write_resources(
    resources: &[Resource],
    serialize: fn(&Resource) -> Result<String, Diagnostic>,
    destination: Option<&Path>,
) -> Result<(), Diagnostics> {
    let documents = parallel::try_map(resources, serialize)?;
    match destination {
        None => output::print(join_documents(documents)),
        Some(directory) if directory.is_dir() => {
            for (name, document) in build_file_names(resources)?.iter().zip(documents) {
                write_file(&directory.join(name), document)?;
            }
            Ok(())
        }
        Some(file) => Ok(write_file(file, join_documents(documents))?),
    }
}

/// Returns kustomize's file name for each of `resources`: its group, version, kind and name,
/// preceded by its namespace if the build has several.
fn build_file_names(resources: &[Resource]) -> Result<Vec<String>, Diagnostic> {
    let namespaces: HashSet<_> = resources
        .iter()
        .filter_map(|resource| get_namespace(&resource.id))
        .collect();
    let mut names = Vec::new();
    let mut used_names = HashSet::new();
    for Resource { id, .. } in resources {
        let mut parts = vec![id.group(), id.version(), &id.kind, &id.name];
        if namespaces.len() > 1 {
            parts.insert(0, get_namespace(id).unwrap_or_default());
        }
        parts.retain(|part| !part.is_empty());
        let name = format!("{}.yaml", parts.join("_").to_lowercase());
        if name.contains(std::path::is_separator) || !used_names.insert(name.clone()) {
            let message = format!("the file name `{name}` of {id} is invalid or already in use");
            return Err(Diagnostic::error(message)
                .with_kind(DiagnosticKind::Conflict)
                .with_help("pass a file to `--output` instead of a directory"));
        }
        names.push(name);
    }
    Ok(names)
}

/// Returns the namespace that `id` is applied to, or `None` if it is cluster-scoped.
fn get_namespace(id: &ResourceId) -> Option<&str> {
    if id.is_known_cluster_scoped() {
        None
    } else if id.namespace.is_empty() {
        Some("default")
    } else {
        Some(&id.namespace)
    }
}

fn write_file(path: &Path, content: impl Display) -> anyhow::Result<()> {
    fs::write(path, content.to_string()).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    #[test]
    fn build_file_names_rejects_separators_and_collisions() {
        for (names, expected) in [
            (
                ["a", "B"],
                Some("apps_v1_deployment_a.yaml apps_v1_deployment_b.yaml"),
            ),
            (["a", "A"], None),
            (["a", "/../b"], None),
        ] {
            let resources = names.map(|name| {
                let text =
                    format!("apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}}}");
                Resource::new(yaml::parse_single_document(&text).unwrap())
            });
            let actual = build_file_names(&resources)
                .ok()
                .map(|names| names.join(" "));
            assert_eq!(actual.as_deref(), expected);
        }
    }
}
