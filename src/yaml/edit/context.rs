//! [`ValueContext`], which describes the text around a value that is being edited.

use crate::yaml::emit::Syntax;
use crate::yaml::tree::{Node, Style};

/// The location of a value within its parent.
#[derive(Clone, Copy)]
pub(super) struct ValueContext {
    pub parent_kind: ParentKind,
    /// The offset of the value's key or dash. For a flow list item or a root, that of the value.
    pub entry_start: usize,
    /// The offset after the `:`, `-`, `[` or `,` that precedes the value.
    pub indicator_end: usize,
    /// The syntax of the parent.
    pub syntax: Syntax,
    /// Whether the new value or one of its ancestors has [`Style::Assigned`].
    pub is_assigned: bool,
}

/// What directly contains a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ParentKind {
    Document,
    Map,
    List,
}

/// Returns [`Syntax::Json`] if `root` looks like JSON in `text`, and [`Syntax::Block`] otherwise.
pub(super) fn detect_root_syntax(text: &str, root: &Node) -> Syntax {
    if root.style == Style::Flow && text.get(root.span.start()..).is_some_and(looks_like_json) {
        Syntax::Json
    } else {
        Syntax::Block
    }
}

/// Whether `text` starts with a flow collection that has `"` or `}` after its opening brackets.
pub fn looks_like_json(text: &str) -> bool {
    let content = text.trim_start_matches(|character: char| {
        character.is_ascii_whitespace() || matches!(character, '{' | '[')
    });
    text.starts_with(['{', '[']) && content.starts_with(['"', '}'])
}
