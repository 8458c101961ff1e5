//! Removes the nodes and the embedded documents that `create` added.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnostic::Diagnostic;
use crate::engine::editor::ObjectEditor;
use crate::engine::model::FieldRef;
use crate::record::{NullForm, ValueEntry};
use crate::yaml::{Node, NodePath, PathSegment, Text};

/// What `create` added to one tree.
struct Creation<'a> {
    /// How many segments at the end of the path are new.
    depth: usize,
    /// The keys that a new list element took from a filter.
    filter_keys: &'a [Text],
    null_parent: Option<NullForm>,
}

/// Removes `fields`, which are in document order, and closes the embedded documents of `editor`.
/// Returns the old full paths of the removed list elements.
pub(super) fn remove_created_fields(
    editor: &mut ObjectEditor,
    fields: &[(&FieldRef, &ValueEntry)],
) -> Result<BTreeSet<NodePath>, Diagnostic> {
    let mut removed_elements = BTreeSet::new();
    let mut outer_creations = BTreeMap::new();
    // Removing a list element shifts only what follows it, so the last field goes first.
    for (index, (field, value)) in fields.iter().enumerate().rev() {
        let mut creation = Creation {
            depth: value.created_depth,
            filter_keys: &value.created_keys,
            null_parent: value.null_parent,
        };
        let Some(embedded_path) = &field.embedded_path else {
            outer_creations.insert(index, creation);
            continue;
        };
        if let Some(depth) = creation.depth.checked_sub(embedded_path.len()) {
            outer_creations.insert(index, Creation { depth, ..creation });
            creation.depth = embedded_path.len() - 1;
            creation.null_parent = Some(NullForm::Omitted);
        }
        let document = editor.open_document_mut(field)?;
        if !document.format.has_null() {
            creation.null_parent = None;
        }
        for path in remove_created_nodes(&mut document.documents, embedded_path, &creation) {
            removed_elements.insert(field.path.join_segments(&path));
        }
    }

    // Open documents are addressed by path, so they are closed before any outer index changes.
    editor.close_documents()?;
    let mut previous_path = None;
    for (index, creation) in outer_creations.iter().rev() {
        let (field, _) = fields[*index];
        let text = editor.node.get_by_path(&field.path).and_then(Node::as_str);
        // A created document stays if it has other content.
        let is_removable = field.embedded_path.is_none() || text == Some("");
        if is_removable && previous_path != Some(&field.path) {
            removed_elements.extend(remove_created_nodes(
                &mut editor.node,
                &field.path,
                creation,
            ));
        }
        previous_path = Some(&field.path);
    }
    Ok(removed_elements)
}

/// Removes the node at `path`, and each parent that `create` added and that has nothing else in it.
/// Returns the paths of the removed list elements.
fn remove_created_nodes(root: &mut Node, path: &NodePath, creation: &Creation) -> Vec<NodePath> {
    let mut removed_elements = Vec::new();
    let outermost_depth = path.len().saturating_sub(creation.depth);
    for depth in (outermost_depth..path.len()).rev() {
        let is_filter_key = |segment: &PathSegment| match (&path[depth], segment) {
            (PathSegment::Index(_), PathSegment::Key(key)) => creation.filter_keys.contains(key),
            _ => false,
        };
        let is_field = depth + 1 == path.len();
        let is_removable = root.get_by_path(&path[..=depth]).is_some_and(|node| {
            is_field || node.children().all(|(segment, _)| is_filter_key(&segment))
        });
        if !is_removable {
            return removed_elements;
        }
        let parent = root
            .get_by_path_mut(&path[..depth])
            .expect("its child exists");
        match &path[depth] {
            PathSegment::Key(key) => {
                parent.remove(key);
            }
            PathSegment::Index(index) => {
                if let Some(items) = parent.as_list_mut() {
                    items.remove(*index);
                    removed_elements.push(NodePath::from(&path[..=depth]));
                }
            }
        }
    }
    if let Some(parent) = root.get_by_path_mut(&path[..outermost_depth])
        && parent.child_count() == 0
    {
        match creation.null_parent {
            Some(NullForm::Explicit) => parent.set(Node::default()),
            Some(NullForm::Omitted) => parent.set_omitted(),
            None => {}
        }
    }
    removed_elements
}
