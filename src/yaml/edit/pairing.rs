//! Matches the children of a parsed collection with those of its modified version.
//!
//! The result, a [`ChildPairing`], states which children are kept, removed and added. In this
//! file, `old` is a node that was parsed from `text`, and `new` is its modified version.

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::{ParentKind, ValueContext};
use super::trivia::scan_value_prefix;
use super::verbatim::copy_verbatim;
use crate::diagnostic::Span;
use crate::yaml::emit::{Syntax, can_be_plain};
use crate::yaml::tree::{Entry, Map, Node, Style, Text, Value, layout};

/// The differences between the children of two collections.
pub(super) struct ChildPairing<'a> {
    /// The children in the source text, in order. If a map's keys are the same in both versions,
    /// its unchanged children are omitted.
    pub existing: Vec<ExistingChild<'a>>,
    /// The children to append.
    pub added: Vec<AddedChild<'a>>,
    /// The keys of `existing` that have another text.
    pub renamed_keys: Vec<RenamedKey<'a>>,
}

/// A key in the source text that is replaced in place.
pub(super) struct RenamedKey<'a> {
    pub span: Span,
    pub new_key: &'a Text,
    pub syntax: Syntax,
}

/// A child that occurs in the source text of its parent.
pub(super) struct ExistingChild<'a> {
    pub context: ValueContext,
    pub old: &'a Node,
    /// `None` if the child is removed.
    pub new: Option<&'a Node>,
}

impl ExistingChild<'_> {
    /// Whether the new collection still contains this child.
    pub(super) fn is_kept(&self) -> bool {
        self.new.is_some()
    }
}

/// A child that does not occur in the source text of its parent.
pub(super) struct AddedChild<'a> {
    /// `None` for a list item.
    pub key: Option<&'a str>,
    pub value: Node,
}

/// Pairs the children of `old` and `new`. Returns `None` if `old` must be replaced as a whole.
///
/// `context` is that of `old`. `is_lossy` is passed to [`copy_verbatim`].
pub(super) fn pair_children<'a>(
    text: &str,
    old: &'a Node,
    new: &'a Node,
    context: ValueContext,
    is_lossy: &mut bool,
) -> Option<ChildPairing<'a>> {
    let syntax = match old.style {
        Style::Block => Syntax::Block,
        Style::Flow if context.syntax == Syntax::Json => Syntax::Json,
        Style::Flow => Syntax::Flow,
        _ => return None,
    };
    // The children inherit `syntax` and `is_assigned`. The other fields are set for each child.
    let inherited = ValueContext { syntax, ..context };
    let pairing = match (&old.value, &new.value) {
        (Value::Map(old_map), Value::Map(new_map)) if old_map.has_same_source_keys(new_map) => {
            return pair_entries_by_index(text, old_map, new_map, inherited);
        }
        (Value::Map(old_map), Value::Map(new_map)) => {
            pair_entries_by_key(text, old_map, new_map, inherited, is_lossy)?
        }
        (Value::List(old_items), Value::List(new_items)) => {
            let list_start = scan_value_prefix(text, context.indicator_end, old).value_start;
            pair_items(text, old_items, new_items, list_start, inherited)?
        }
        _ => return None,
    };

    let children = &pairing.existing;
    let has_only_merged_keys =
        children.is_empty() && old.child_count() > 0 && syntax == Syntax::Block;
    let keeps_some_text = has_only_merged_keys || children.iter().any(ExistingChild::is_kept);
    let are_removals_possible = children
        .iter()
        .all(|child| child.is_kept() || can_remove_child(text, child));
    if keeps_some_text && are_removals_possible {
        Some(pairing)
    } else {
        None
    }
}

/// Whether the source text of `old` is valid for `new`, as far as a fast check can determine.
pub(super) fn is_unchanged(old: &Node, new: &Node, context: ValueContext) -> bool {
    if old.is_collection() && old.is_identical(new) {
        return true;
    }
    if old.style == Style::Alias {
        return old == new;
    }
    if old.get_tag().is_some() && !keeps_custom_tag(old, new) {
        return false;
    }
    // An unquoted `yes` is a string for this parser but a boolean for kubectl, so assigning the
    // string "yes" has to add quotes.
    if let Value::String(string) = &old.value
        && old.style == Style::Plain
        && (context.is_assigned || new.style == Style::Assigned)
    {
        return old == new && can_be_plain(string, Syntax::Block);
    }
    old.child_count() == 0 && old == new
}

/// Whether `new` has a custom tag that it retained from `old`.
pub(super) fn keeps_custom_tag(old: &Node, new: &Node) -> bool {
    new.get_tag().is_some() && new.span == old.span
}

/// The fast path for maps that have the same keys in the same order.
fn pair_entries_by_index<'a>(
    text: &str,
    old: &'a Map,
    new: &'a Map,
    inherited: ValueContext,
) -> Option<ChildPairing<'a>> {
    let mut existing = Vec::new();
    for (old_entry, new_entry) in old.entries().iter().zip(new.entries()) {
        if !is_unchanged(&old_entry.value, &new_entry.value, inherited) {
            existing.push(ExistingChild {
                context: find_entry_context(text, old_entry, inherited)?,
                old: &old_entry.value,
                new: Some(&new_entry.value),
            });
        }
    }
    Some(ChildPairing {
        existing,
        added: Vec::new(),
        renamed_keys: Vec::new(),
    })
}

fn pair_entries_by_key<'a>(
    text: &str,
    old: &'a Map,
    new: &'a Map,
    inherited: ValueContext,
    is_lossy: &mut bool,
) -> Option<ChildPairing<'a>> {
    if old.duplicate_key().is_some() {
        return None;
    }
    let mut existing = Vec::with_capacity(old.len());
    let mut added = Vec::new();
    let mut renamed_keys = Vec::new();
    // A renamed entry has a new key and the span of its old one.
    let mut renamed_entries: FxHashMap<Span, &Entry> = new
        .entries()
        .iter()
        .filter(|entry| !inherited.is_assigned && old.get(&entry.key).is_none())
        .filter(|entry| entry.key_span != Span::NONE)
        .map(|entry| (entry.key_span, entry))
        .collect();
    for old_entry in old.entries() {
        let mut new_value = new.get(&old_entry.key);
        if new_value.is_none()
            && let Some(renamed) = renamed_entries.remove(&old_entry.key_span)
        {
            new_value = Some(&renamed.value);
            renamed_keys.push(RenamedKey {
                span: old_entry.key_span,
                new_key: &renamed.key,
                syntax: inherited.syntax,
            });
        }
        if old_entry.key_span != Span::NONE {
            existing.push(ExistingChild {
                context: find_entry_context(text, old_entry, inherited)?,
                old: &old_entry.value,
                new: new_value,
            });
            continue;
        }
        // The key comes from a merge key. An explicit entry can override it, but not remove it.
        let new_value = new_value?;
        if *new_value != old_entry.value {
            let value = if inherited.is_assigned {
                new_value.clone()
            } else {
                copy_verbatim(text, new_value, is_lossy)
            };
            let key = Some(old_entry.key.as_str());
            added.push(AddedChild { key, value });
        }
    }

    let kept_count = existing.iter().filter(|child| child.is_kept()).count();
    if kept_count < new.len() {
        let new_keys: FxHashSet<_> = renamed_keys.iter().map(|renamed| renamed.new_key).collect();
        for (key, value) in new.iter() {
            if old.get(key).is_none() && !new_keys.contains(key) {
                added.push(AddedChild {
                    key: Some(key),
                    value: value.clone(),
                });
            }
        }
    }
    Some(ChildPairing {
        existing,
        added,
        renamed_keys,
    })
}

/// Returns the context of the value of `entry`, or `None` if its key or its colon is omitted.
fn find_entry_context(text: &str, entry: &Entry, inherited: ValueContext) -> Option<ValueContext> {
    let colon_offset = layout::skip_trivia(text, entry.key_span.end());
    if entry.key_span.range().is_empty() || !text[colon_offset..].starts_with(':') {
        return None;
    }
    Some(ValueContext {
        parent_kind: ParentKind::Map,
        entry_start: entry.key_span.start(),
        indicator_end: colon_offset + 1,
        ..inherited
    })
}

/// Pairs the items of two lists. `list_start` is the offset of the first `-` or of the `[`.
///
/// An assigned list is paired by index. Any other list is paired by span: an item keeps its span
/// when it is modified in place, so an old span without a match belongs to a removed item.
fn pair_items<'a>(
    text: &str,
    old: &'a [Node],
    new: &'a [Node],
    list_start: usize,
    inherited: ValueContext,
) -> Option<ChildPairing<'a>> {
    if inherited.is_assigned && old.len() != new.len() {
        return None;
    }
    let mut new_items = new.iter().peekable();
    let mut existing = Vec::with_capacity(old.len());
    let mut previous_end = list_start;
    for old_item in old {
        existing.push(ExistingChild {
            context: find_item_context(text, previous_end, inherited)?,
            old: old_item,
            new: new_items.next_if(|item| inherited.is_assigned || item.span == old_item.span),
        });
        previous_end = old_item.span.end();
    }
    let added = new_items
        .map(|item| AddedChild {
            key: None,
            value: item.clone(),
        })
        .collect();
    Some(ChildPairing {
        existing,
        added,
        renamed_keys: Vec::new(),
    })
}

/// Returns the context of the list item whose `-`, `[` or `,` is the first token from `offset`.
fn find_item_context(text: &str, offset: usize, inherited: ValueContext) -> Option<ValueContext> {
    let indicator_offset = layout::skip_trivia(text, offset);
    let entry_start = match text.as_bytes().get(indicator_offset)? {
        b'-' => indicator_offset,
        b'[' | b',' => layout::skip_trivia(text, indicator_offset + 1),
        _ => return None,
    };
    Some(ValueContext {
        parent_kind: ParentKind::List,
        entry_start,
        indicator_end: indicator_offset + 1,
        ..inherited
    })
}

/// A child of a block collection is removed with its whole lines, so it must start a line. The
/// key in `- key: value` does not.
fn can_remove_child(text: &str, child: &ExistingChild) -> bool {
    child.context.syntax != Syntax::Block
        || layout::get_indentation(text, child.context.entry_start).is_some()
}
