//! Reads a kustomization file as kustomize does.

use std::path::Path;

use crate::diagnostic::Diagnostic;
use crate::fs::{read_source_file, to_display_path};
use crate::krm::{Resource, Stream};
use crate::yaml::Node;

/// The fields of a kustomization that list the configs of plugins.
pub const PLUGIN_FIELDS: [&str; 3] = ["generators", "transformers", "validators"];

/// Reads the first document of a kustomization `file`. An empty file yields a null node.
pub(super) fn read_kustomization(file: &Path) -> Result<Resource, Diagnostic> {
    let documents = Stream::parse(read_source_file(file)?)?.resources();
    Ok(documents
        .into_iter()
        .next()
        .unwrap_or_else(|| Resource::new(Node::default())))
}

/// Fails if the kustomization `file` has no setting, as kustomize does.
///
/// kustomize only sees a copy with added settings. It would print nothing and succeed, and a
/// deployment could then delete all objects.
pub(super) fn check_not_empty(file: &Path) -> Result<(), Diagnostic> {
    let kustomization = read_kustomization(file)?;
    let has_setting = kustomization.node.entries().any(|(key, value)| {
        let is_type_key =
            key.eq_ignore_ascii_case("apiVersion") || key.eq_ignore_ascii_case("kind");
        !is_type_key && !value.is_null() && value.as_str() != Some("")
    });
    if has_setting {
        return Ok(());
    }
    let message = format!(
        "the kustomization {} has no fields",
        to_display_path(file).display()
    );
    Err(Diagnostic::error(message).with_help("list the files to build under `resources`"))
}

/// Returns `key` in the letter case that `kustomization` uses. kustomize ignores the case of keys.
pub fn find_key(kustomization: &Node, key: &str) -> String {
    let mut keys = kustomization.entries().map(|(key, _)| key.as_str());
    let actual_key = keys.find(|candidate| candidate.eq_ignore_ascii_case(key));
    actual_key.unwrap_or(key).into()
}

/// Returns the list at `key` in any letter case, or an empty slice.
pub fn get_list<'a>(node: &'a Node, key: &str) -> &'a [Node] {
    node.get_items(&find_key(node, key))
}
