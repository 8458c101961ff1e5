//! Finds the objects that refer to a var in fields in which kustomize does not expand it.
//!
//! kustomize expands vars only in certain fields, and `variables` apply to all. Instead of
//! evaluating the `varReference` lists, this compares the builds with and without the vars.

use std::collections::BTreeSet;
use std::path::Path;

use super::selection::{escape_patterns, format_flow};
use super::splice::SpliceDraft;
use crate::compose::{self, Permissions, TreeCopy, find_key};
use crate::diagnostic::Diagnostic;
use crate::krm::Resource;
use crate::yaml::{Node, NodePath};

/// One object in the builds with and without vars.
pub(super) struct ObjectPair<'a> {
    pub expanded: &'a Resource,
    pub unexpanded: &'a Resource,
}

/// Whether any of `resources` contains `$(NAME)` for one of `var_names`.
pub(super) fn has_references(resources: &[Resource], var_names: &[&str]) -> bool {
    let mut objects = resources.iter().map(|resource| &resource.node);
    objects.any(|object| !find_references(object, var_names).is_empty())
}

/// Builds the canonical directory `root` as if the kustomizations in `layers` had no `vars`.
pub(super) fn build_without_vars(
    root: &Path,
    layers: &[&Path],
    permissions: &Permissions,
) -> Result<Vec<Resource>, Diagnostic> {
    let copy = TreeCopy::create(root, &compose::replay_kustomization(root)?, permissions)?;
    for layer in layers {
        copy.edit_kustomization(layer, |kustomization, _| {
            kustomization.remove(&find_key(kustomization, "vars"));
            Ok(())
        })?;
    }
    copy.link_remaining_files(permissions)?;
    compose::build_with_history(&copy.map_path(root)?, permissions)
}

/// Excludes from the variables of `draft` the `objects` that refer to one of them, and in which
/// kustomize has expanded no such reference.
pub(super) fn exclude_unexpanded_objects(objects: &[ObjectPair], draft: &mut SpliceDraft) {
    let var_names = Vec::from_iter(draft.variables.iter().map(|entry| entry.name.as_str()));
    let mut identities = BTreeSet::new();
    for ObjectPair {
        expanded,
        unexpanded,
    } in objects
    {
        let paths = find_references(&unexpanded.node, &var_names);
        let is_unchanged =
            |path: &NodePath| expanded.node.get_by_path(path) == unexpanded.node.get_by_path(path);
        if !paths.is_empty() && paths.iter().all(is_unchanged) && !expanded.is_local_config() {
            let original_name = expanded.id.names().last().unwrap_or(&expanded.id.name);
            identities.insert((expanded.id.kind.clone(), original_name.clone()));
        }
    }
    for (kind, name) in identities {
        let identity = Node::from_iter([("kind", kind.into()), ("name", name.into())]);
        draft.add_note(format!(
            "added {} to `exclude`, because kustomize does not expand its references to vars",
            format_flow(&identity)
        ));
        draft.variable_exclusions.push(escape_patterns(&identity));
    }
}

/// Returns the paths of the strings in `object` that contain `$(NAME)` for one of `var_names`.
fn find_references(object: &Node, var_names: &[&str]) -> Vec<NodePath> {
    let mut paths = Vec::new();
    object.walk(&mut NodePath::default(), &mut |path, node| {
        let suffixes = node.as_str().unwrap_or_default().split("$(").skip(1);
        let mut references = suffixes.filter_map(|suffix| suffix.split_once(')'));
        if references.any(|(name, _)| var_names.contains(&name)) {
            paths.push(path.clone());
        }
    });
    paths
}
