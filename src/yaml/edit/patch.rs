//! [`TextPatch`], the edits to one map of a text, computed before the whole text is rewritten.

use super::context::detect_root_syntax;
use super::editor::Editor;
use super::text_edit::TextEdit;
use crate::yaml::parse::ParsedStream;
use crate::yaml::tree::{Node, Style, layout};

/// The edits within one map. They need far less memory than the modified tree that they replace.
#[derive(Clone, Debug)]
pub struct TextPatch {
    pub(super) edits: Box<[TextEdit]>,
}

impl TextPatch {
    /// Computes the edits that turn `old` into `new`. `old` is a map in `stream`, which was parsed
    /// from `text`.
    ///
    /// Returns `None` if the edits are lossy, must be verified by reparsing, or could affect text
    /// outside the map through an alias.
    pub fn from_diff(text: &str, stream: &ParsedStream, old: &Node, new: &Node) -> Option<Self> {
        if !stream.aliases.is_empty() {
            return None;
        }
        let mut editor = Editor::new(text, layout::detect_line_ending(&text[old.span.range()]));
        editor.update_root(old, new, detect_root_syntax(text, old));

        // A block scalar whose lines end with a bare CR continues after the end of its span.
        let end = if old.style == Style::Block {
            layout::find_next_line_start(text, old.span.end())
        } else {
            old.span.end()
        };
        if editor.needs_verification
            || editor.is_lossy
            || layout::has_bare_carriage_return(&text[old.span.start()..end])
        {
            return None;
        }
        Some(Self {
            edits: editor.edits.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse::parse;

    /// Returns the patch that sets the key `a` of `text` to 2.
    fn compute_patch(text: &str) -> Option<TextPatch> {
        let stream = parse(text).unwrap();
        let old = &stream.documents[0].root;
        let mut new = old.clone();
        new.entry("a").set(2_i64);
        TextPatch::from_diff(text, &stream, old, &new)
    }

    #[test]
    fn from_diff_replaces_only_changed_scalar() {
        let edits = compute_patch("a: 1\nb: 1\n").unwrap().edits;
        assert_eq!(edits.len(), 1);
        assert_eq!(edits[0].range, 3..4);
        assert_eq!(edits[0].replacement, "2");
    }

    #[test]
    fn from_diff_returns_none_if_edit_needs_verification() {
        for text in ["a: [1]\n", "a: &x 1\nb: *x\n", "a: 1\rb: 1\r"] {
            assert!(compute_patch(text).is_none(), "{text:?}");
        }
    }
}
