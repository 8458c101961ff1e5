//! Gives the scalars of a resource the spelling that their author used.
//!
//! kustomize passes every resource through JSON, which turns `1.10` into `1.1`, and `2024-01-15`
//! into `2024-01-15T00:00:00Z`. The replay of the build still has the authored scalars.

use crate::krm::{Resource, find_counterpart_path};
use crate::layers::TrackedResource;
use crate::yaml::{self, Node, NodePath, Spelling};

/// What the conversion to JSON appends to a date.
const MIDNIGHT_SUFFIX: &str = "T00:00:00Z";
/// The length of a date such as `2024-01-15`.
const DATE_LENGTH: usize = 10;

/// Restores the spelling of each scalar of `resource` that has the same value in `authored`, its
/// replayed version.
///
/// A restored date is another string, so a resource that is applied to a cluster keeps its dates.
pub(super) fn restore_spellings(resource: &mut Resource, authored: &Node) {
    // A Composition passes on the objects of a file without running kustomize.
    if resource.node.is_identical(authored) {
        return;
    }
    let is_config = TrackedResource::may_declare_paths(resource);
    let root = &mut resource.node;
    authored.walk(&mut NodePath::default(), &mut |path, authored_node| {
        if let Spelling::Custom(spelling) = authored_node.get_spelling() {
            if let Some(node) = find_node(root, authored, path)
                && node == authored_node
            {
                *node = yaml::with_spelling(node.clone(), &spelling);
            }
        } else if is_config
            && let Some(date) = get_possible_date(authored_node)
            && let Some(node) = find_node(root, authored, path)
            && node.as_str() == Some(&format!("{date}{MIDNIGHT_SUFFIX}"))
        {
            node.set(date);
        }
    });
}

/// Returns the node of `root` that corresponds to the one at `path` in `authored`.
fn find_node<'a>(root: &'a mut Node, authored: &Node, path: &NodePath) -> Option<&'a mut Node> {
    let counterpart_path = find_counterpart_path(authored, path, root)?;
    root.get_by_path_mut(&counterpart_path)
}

fn get_possible_date(node: &Node) -> Option<&str> {
    let text = node.as_str()?;
    if node.is_unquoted() && text.len() == DATE_LENGTH && text.starts_with(char::is_numeric) {
        return Some(text);
    }
    None
}
