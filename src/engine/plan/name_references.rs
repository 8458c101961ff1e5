//! Finds the name references that must follow a resource which the rules rename.

use crate::engine::context::PassContext;
use crate::engine::model::{AssignedRule, ListId};
use crate::krm::{NameReferenceResolver, ResourceId, ResourceIndex};
use crate::yaml::{Node, NodePath, Text};

/// A field with the authored name or namespace of a renamed resource, and the rule that updates it.
pub(super) struct StaleReference<'a> {
    pub path: NodePath,
    pub assigned: AssignedRule<'a>,
}

/// Makes each resource a target that has a stale reference.
pub fn add_referring_targets(context: &mut PassContext) {
    if !context.renames.has_referents() {
        return;
    }
    for (index, resource) in ResourceIndex::enumerate(context.resources) {
        if !find_stale_references(context, &resource.id, &resource.node).is_empty() {
            context.assignments.entry(index).or_default();
        }
    }
}

/// Returns the stale references in `root`, the authored content of the resource `id`.
///
/// A reference by an even earlier name is not stale, since kustomize has yet to update it.
pub(super) fn find_stale_references<'a>(
    context: &PassContext<'a>,
    id: &ResourceId,
    root: &Node,
) -> Vec<StaleReference<'a>> {
    let mut stale_references = Vec::new();
    if !context.renames.has_referents() {
        return stale_references;
    }
    let resolver = NameReferenceResolver {
        config: context.options().build.get_reference_config().or_default(),
        lookup: &context.lookup,
        referrer: id,
    };
    for (path, index) in resolver.find_outdated_references(root) {
        let Some(referent) = context.renames.get_referent(index) else {
            continue;
        };
        let authored = &referent.authored;
        let rendered = &context.resources[index].id;
        let mut add_if_stale = |keys: &[&str], old_text: &Text, new_text: &Text, list| {
            let path = path.join_segments(&NodePath::from_keys(keys));
            if old_text != new_text
                && root.get_by_path(&path).and_then(Node::as_text) == Some(old_text)
                && let Some(assigned) = AssignedRule::enumerate(list, ListId::NameReferences).next()
            {
                stale_references.push(StaleReference { path, assigned });
            }
        };
        // The reference is either the name itself, or a map that contains it.
        add_if_stale(&[], &authored.name, &rendered.name, &referent.name_rule);
        add_if_stale(
            &["name"],
            &authored.name,
            &rendered.name,
            &referent.name_rule,
        );
        add_if_stale(
            &["namespace"],
            &authored.namespace,
            &rendered.namespace,
            &referent.namespace_rule,
        );
    }
    stale_references
}
