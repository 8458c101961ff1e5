//! [`AuthoredDocuments`] finds the file and the line in which the user wrote a replayed node.
//!
//! A node keeps its byte range and its layer through patches, but not its file. The file is
//! therefore searched among the documents of that layer, and only when an error is reported.

use super::layer::LayerId;
use crate::diagnostic::{SourceSpan, Span};
use crate::yaml::{Node, NodePath};

/// The text that a document was parsed from.
#[derive(Clone, Debug)]
pub(super) enum DocumentText {
    /// A whole file.
    File(SourceSpan),
    /// A string of another document, which the layer `layer_id` wrote.
    Inline { string: Node, layer_id: LayerId },
}

/// The kustomizations, builtin configs and patches of a build.
#[derive(Default)]
pub(super) struct AuthoredDocuments(Vec<Document>);

struct Document {
    /// The layer to which the values of `root` are attributed.
    layer_id: LayerId,
    root: Node,
    text: DocumentText,
}

/// A node in the document that the user wrote.
pub struct AuthoredNode {
    /// The text that the spans of `root` are relative to.
    pub text: SourceSpan,
    pub root: Node,
    pub path: NodePath,
}

impl AuthoredDocuments {
    /// Adds `root`, whose values are attributed to the layer `layer_id`.
    pub fn add(&mut self, layer_id: LayerId, root: &Node, text: &DocumentText) {
        self.0.push(Document {
            layer_id,
            root: root.clone(),
            text: text.clone(),
        });
    }

    /// Finds `node` in the documents of the layer `layer_id`.
    pub fn find(&self, node: &Node, layer_id: LayerId) -> Option<AuthoredNode> {
        self.find_before(node, layer_id, self.0.len())
    }

    /// Finds `node` in `root`, which was parsed from `text`.
    pub fn find_in(&self, node: &Node, root: &Node, text: &DocumentText) -> Option<AuthoredNode> {
        Some(AuthoredNode {
            path: find_path(root, node)?,
            text: self.resolve_text(text, self.0.len())?,
            root: root.clone(),
        })
    }

    /// Searches the first `count` documents, latest first.
    fn find_before(&self, node: &Node, layer_id: LayerId, count: usize) -> Option<AuthoredNode> {
        for (index, document) in self.0[..count].iter().enumerate().rev() {
            if document.layer_id == layer_id
                && let Some(path) = find_path(&document.root, node)
            {
                return Some(AuthoredNode {
                    text: self.resolve_text(&document.text, index)?,
                    root: document.root.clone(),
                    path,
                });
            }
        }
        None
    }

    /// The document that contains an inline text is one of the first `count`.
    fn resolve_text(&self, text: &DocumentText, count: usize) -> Option<SourceSpan> {
        match text {
            DocumentText::File(span) => Some(span.clone()),
            DocumentText::Inline { string, layer_id } => {
                let container = self.find_before(string, *layer_id, count)?;
                Some(container.get_value_span().enter_string(string.as_text()?))
            }
        }
    }
}

impl AuthoredNode {
    /// The span of the node's value.
    pub fn get_value_span(&self) -> SourceSpan {
        let node = self.root.get_by_path(&self.path);
        self.text.with_span(node.map_or(Span::NONE, Node::span))
    }

    /// The span of the node's key, or of its value if it has no key.
    pub fn get_key_span(&self) -> SourceSpan {
        if let Some((last, parent_path)) = self.path.split_last()
            && let Some(key) = last.as_key()
            && let Some(map) = self.root.get_by_path(parent_path).and_then(Node::as_map)
            && map.key_span(key) != Span::NONE
        {
            return self.text.with_span(map.key_span(key));
        }
        self.get_value_span()
    }
}

/// Returns the path of the node in `root` that has the span of `node`.
fn find_path(root: &Node, node: &Node) -> Option<NodePath> {
    if node.span() == Span::NONE {
        return None;
    }
    let mut found_path = None;
    root.walk(&mut NodePath::default(), &mut |path, candidate| {
        if candidate.span() == node.span() && candidate.is_collection() == node.is_collection() {
            found_path = Some(path.clone());
        }
    });
    found_path
}
