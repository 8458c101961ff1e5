//! Prepares parsed values that have to be serialized again, such as the value of an expanded alias.
//!
//! Parsers disagree about plain scalars such as `yes` and `1.10`, so these must keep their raw
//! text.

use crate::diagnostic::{Diagnostic, Span};
use crate::yaml::parse::resolve_plain;
use crate::yaml::tree::{Map, Node, Style, Value};

/// Returns a copy of `node` in which the plain words and numbers parsed from `text` have
/// [`Style::Verbatim`].
///
/// Sets `is_lossy` if `node` contains a custom tag or an empty key, which cannot be serialized.
pub(super) fn copy_verbatim(text: &str, node: &Node, is_lossy: &mut bool) -> Node {
    let mut copy = node.clone();
    copy.walk_parsed_mut(&mut |descendant| {
        *is_lossy |= descendant.get_tag().is_some() || has_empty_key(descendant);
        if let Some(raw_text) = get_plain_raw_text(text, descendant)
            && is_word_or_number(raw_text)
        {
            descendant.value = Value::String(raw_text.into());
            descendant.style = Style::Verbatim;
        }
    });
    copy
}

/// Reports that [`copy_verbatim`] or an edit has set `is_lossy`.
pub(super) fn build_lossy_edit_error() -> Diagnostic {
    Diagnostic::error(
        "the edit would remove a custom tag or an empty key from another field, \
         so no output was written",
    )
    .with_help(
        "replace the aliases and merge keys that refer to the edited value with explicit copies, \
         and use only non-empty keys",
    )
}

/// Whether `node` is a map with an omitted key, as in `: value`.
fn has_empty_key(node: &Node) -> bool {
    let entries = node.as_map().map_or_default(Map::entries);
    entries
        .iter()
        .any(|entry| entry.key_span != Span::NONE && entry.key_span.range().is_empty())
}

/// Returns the raw text of `node` if it is a plain scalar.
fn get_plain_raw_text<'a>(text: &'a str, node: &'a Node) -> Option<&'a str> {
    if !node.is_unquoted() {
        return None;
    }
    if let Some(string) = node.as_str() {
        return Some(string);
    }
    // If the raw text has a different value, the span refers to another text.
    text.get(node.span.range())
        .filter(|raw_text| Node::from(resolve_plain(raw_text)) == *node)
}

/// Whether `raw_text` has only characters that need no quotes in either block or flow syntax. That
/// includes the colons and spaces inside a timestamp such as `2001-02-03 04:05:06`.
fn is_word_or_number(raw_text: &str) -> bool {
    let is_numeric =
        raw_text.starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first));
    raw_text.bytes().all(|byte| {
        byte.is_ascii_alphanumeric()
            || b"+-_.".contains(&byte)
            || (is_numeric && b": ".contains(&byte))
    })
}
