//! [`Editor`], which compares a parsed tree with its modified clone and collects minimal edits.
//!
//! It edits a collection child by child where possible. Otherwise it replaces the whole value, in
//! the style of the old value and preserving the comments around it. In this file, `old` is a node
//! that was parsed from the edited text, and `new` is its modified version.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::context::{ParentKind, ValueContext};
use super::pairing::{
    AddedChild, ChildPairing, ExistingChild, RenamedKey, is_unchanged, keeps_custom_tag,
    pair_children,
};
use super::text_edit::TextEdit;
use super::trivia::{self, ValuePrefix};
use super::verbatim::copy_verbatim;
use crate::diagnostic::Span;
use crate::parallel;
use crate::yaml::emit::{self, BlockEmitter, INDENT_WIDTH, Syntax};
use crate::yaml::parse::Alias;
use crate::yaml::tree::{Node, Style, layout};

/// The number of children up to which a collection is always edited on one thread.
const MAX_SEQUENTIAL_CHILDREN: usize = 64;

/// Collects the edits to one text.
pub(super) struct Editor<'a> {
    text: &'a str,
    line_ending: &'static str,
    /// Consumers sort these stably by [`TextEdit::sort_key`]. Among insertions at one offset, those
    /// of inner collections come first.
    pub edits: Vec<TextEdit>,
    /// The span of every node whose value changed. Any of them can have an anchor.
    changed_spans: Vec<Span>,
    /// Whether an edit changed the structure of the text, so that the result must be reparsed.
    pub needs_verification: bool,
    /// Whether the edits drop a custom tag or an empty key, which cannot be serialized.
    pub is_lossy: bool,
}

impl<'a> Editor<'a> {
    /// Creates an editor for `text`. Inserted lines end with `line_ending`.
    pub(super) fn new(text: &'a str, line_ending: &'static str) -> Self {
        Self {
            text,
            line_ending,
            edits: Vec::new(),
            changed_spans: Vec::new(),
            needs_verification: false,
            is_lossy: false,
        }
    }

    /// Adds the edits that turn the tree `old` into `new`, treating `old` as a document's root.
    pub(super) fn update_root(&mut self, old: &Node, new: &Node, syntax: Syntax) {
        let context = ValueContext {
            parent_kind: ParentKind::Document,
            entry_start: old.span.start(),
            indicator_end: old.span.start(),
            syntax,
            is_assigned: false,
        };
        self.update_value(old, new, context);
    }

    /// Calls `edit_item` for each of `items`, on several threads if there are many, and adds the
    /// resulting edits in the order of `items`.
    pub(super) fn edit_in_parallel<T: Sync>(
        &mut self,
        items: &[T],
        edit_item: impl Fn(&mut Self, &T) + Sync,
    ) {
        let editors = parallel::map_chunks(items, |chunk| {
            let mut editor = Self::new(self.text, self.line_ending);
            for item in chunk {
                edit_item(&mut editor, item);
            }
            editor
        });
        for mut editor in editors {
            self.edits.append(&mut editor.edits);
            self.changed_spans.append(&mut editor.changed_spans);
            self.needs_verification |= editor.needs_verification;
            self.is_lossy |= editor.is_lossy;
        }
    }

    /// Adds an edit that replaces `range` with `replacement`.
    pub(super) fn push_edit(&mut self, range: Range<usize>, replacement: &str) {
        self.edits.push(TextEdit {
            range,
            replacement: replacement.into(),
        });
    }

    /// Completes the edits to `range` of the text, which contains `aliases`. Call it last.
    pub(super) fn finalize_edits(&mut self, range: Range<usize>, aliases: &[Alias]) {
        if self.edits.is_empty() {
            return;
        }
        self.needs_verification |= layout::has_bare_carriage_return(&self.text[range]);
        if !aliases.is_empty() {
            self.expand_invalidated_aliases(aliases);
            self.needs_verification = true;
        }
    }

    /// Replaces each alias whose anchored node is changed or removed with its original value.
    fn expand_invalidated_aliases(&mut self, aliases: &[Alias]) {
        self.edits.sort_by_key(TextEdit::sort_key);
        let changed_spans: FxHashSet<Span> = self.changed_spans.drain(..).collect();
        let mut expansions = Vec::new();
        for alias in aliases {
            let anchored_span = alias.anchored_node.span;
            // An empty span does not identify a node, so aliases of empty nodes are all expanded.
            let is_invalidated = changed_spans.contains(&anchored_span)
                || is_replaced(&self.edits, anchored_span)
                || anchored_span.range().is_empty();
            if is_invalidated && !is_replaced(&self.edits, alias.span) {
                let value = copy_verbatim(self.text, &alias.anchored_node, &mut self.is_lossy);
                expansions.push(TextEdit {
                    range: alias.span.range(),
                    replacement: emit::to_inline(&value, Syntax::Flow).into(),
                });
            }
        }
        self.edits.append(&mut expansions);
    }

    fn update_value(&mut self, old: &Node, new: &Node, mut context: ValueContext) {
        if is_unchanged(old, new, context) {
            return;
        }
        context.is_assigned |= new.style == Style::Assigned;
        let initial_edit_count = self.edits.len();
        match pair_children(self.text, old, new, context, &mut self.is_lossy) {
            Some(pairing) => self.update_children(old, &pairing),
            None if context.is_assigned => self.replace_value(old, new, context),
            None => self.replace_unassigned_value(old, new, context),
        }
        if self.edits.len() > initial_edit_count {
            self.changed_spans.push(old.span);
        }
    }

    /// Removes, updates and appends the children of `collection`.
    fn update_children(&mut self, collection: &Node, pairing: &ChildPairing) {
        let children = &pairing.existing;
        self.remove_children(children);
        for renamed in &pairing.renamed_keys {
            self.replace_key(renamed);
        }
        if children.len() > MAX_SEQUENTIAL_CHILDREN {
            let changed_children: Vec<_> =
                children.iter().filter(|child| may_change(child)).collect();
            self.edit_in_parallel(&changed_children, |editor, child| {
                editor.update_child(child)
            });
        } else {
            for child in children {
                self.update_child(child);
            }
        }
        if !pairing.added.is_empty() {
            self.append_children(collection, pairing);
        }
    }

    fn replace_key(&mut self, renamed: &RenamedKey) {
        let old_style = match self.text.as_bytes()[renamed.span.start()] {
            b'"' => Style::DoubleQuoted,
            b'\'' => Style::SingleQuoted,
            _ => Style::Plain,
        };
        let key = Node::from(renamed.new_key.clone());
        let replacement = emit::to_inline_keeping_quotes(&key, renamed.syntax, old_style);
        self.push_edit(renamed.span.range(), &replacement);
        self.changed_spans.push(renamed.span);
        self.needs_verification = true;
    }

    fn update_child(&mut self, child: &ExistingChild) {
        if let Some(new) = child.new {
            self.update_value(child.old, new, child.context);
        }
    }

    /// Deletes the text of the `children` that are not kept.
    fn remove_children(&mut self, children: &[ExistingChild]) {
        let first_kept_index = children
            .iter()
            .position(ExistingChild::is_kept)
            .unwrap_or_default();
        for (index, child) in children.iter().enumerate() {
            if child.is_kept() {
                continue;
            }
            parse_deferred_values(child.old);
            let start = child.context.entry_start;
            let end = child.old.span.end();
            let range = if child.context.syntax == Syntax::Block {
                layout::find_line_start(self.text, start)
                    ..layout::find_next_line_start(self.text, end)
            } else if index < first_kept_index {
                // Include the comma after the child.
                start..children[index + 1].context.entry_start
            } else {
                // Include the comma before the child.
                children[index - 1].old.span.end()..end
            };
            self.push_edit(range, "");
            self.needs_verification = true;
        }
    }

    /// Inserts the added children of `pairing` after the last remaining child of `collection`.
    fn append_children(&mut self, collection: &Node, pairing: &ChildPairing) {
        let children = &pairing.existing;
        // Only a block map whose keys all come from merge keys has no kept child.
        let last_kept = children.iter().rfind(|child| child.is_kept());
        if let Some(sibling) = last_kept
            && sibling.context.syntax != Syntax::Block
        {
            self.append_flow_children(&pairing.added, sibling);
            return;
        }

        // A block map can end with a merge key, which is not one of `children`.
        let content_end = match (last_kept, children.last()) {
            (Some(kept), Some(last)) if !last.is_kept() => kept.old.span.end(),
            _ => collection.span.end(),
        };
        let first_child_start = match children.first() {
            Some(first) if first.context.parent_kind == ParentKind::List => {
                first.context.entry_start
            }
            _ => collection.span.start(),
        };
        let offset = self.find_kept_line_end(collection, content_end);
        if offset == self.text.len() {
            self.strip_final_block_scalar(collection);
            self.needs_verification = true;
        }
        let indent = layout::get_column(self.text, first_child_start);
        self.append_block_children(&pairing.added, offset, indent);
    }

    /// Returns the end of the line of `offset` in `collection`. If that line is deleted, because it
    /// belongs to a removed descendant, this is the end of the nearest preceding line that is not.
    fn find_kept_line_end(&self, collection: &Node, offset: usize) -> usize {
        let mut line_end = layout::find_line_end(self.text, offset);
        for edit in self.edits.iter().rev() {
            if edit.range.start < collection.span.start() {
                break;
            }
            if edit.replacement.is_empty() && edit.range.contains(&line_end) {
                let preceding_text = &self.text[..edit.range.start];
                line_end = preceding_text.trim_suffix('\n').trim_suffix('\r').len();
            }
        }
        line_end
    }

    /// Inserts `added` at the line end `offset`, with keys or dashes at column `indent`.
    fn append_block_children(&mut self, added: &[AddedChild], offset: usize, indent: usize) {
        let mut emitter = self.create_emitter(offset..offset, indent + INDENT_WIDTH);
        for AddedChild { key, value } in added {
            emitter.start_line(indent);
            match key {
                Some(key) => emitter.write_entry(key, value, indent),
                None => emitter.write_item(value, indent),
            }
        }
        self.push_edit(offset..offset, &emitter.output);
    }

    /// Gives the last descendant of `collection` the chomping indicator `-`, if it is a block
    /// scalar that ends the text without a line break. Appending a line would add one to its value.
    fn strip_final_block_scalar(&mut self, collection: &Node) {
        let mut node = collection;
        while let Some((_, last)) = node.children().max_by_key(|(_, child)| child.span.end()) {
            node = last;
        }
        if node.style != Style::BlockScalar || node.span.end() != self.text.len() {
            return;
        }
        let is_edited = self
            .edits
            .iter()
            .any(|edit| edit.range.contains(&node.span.start()));
        let has_final_line_break = node.as_str().is_some_and(|value| value.ends_with('\n'));
        if !is_edited && !has_final_line_break {
            let start = node.span.start();
            let end = trivia::find_token_end(self.text, start);
            let header = self.text[start..end].replace(['+', '-'], "") + "-";
            self.push_edit(start..end, &header);
        }
    }

    /// Inserts `added` after `sibling`, on separate lines if `sibling` starts a line.
    fn append_flow_children(&mut self, added: &[AddedChild], sibling: &ExistingChild) {
        let syntax = sibling.context.syntax;
        let separator = match layout::get_indentation(self.text, sibling.context.entry_start) {
            Some(indentation) => format!(",{}{indentation}", self.line_ending),
            None => ", ".to_owned(),
        };
        let mut output = String::new();
        for AddedChild { key, value } in added {
            output.push_str(&separator);
            if let Some(key) = key {
                emit::write_key(&mut output, key, syntax);
            }
            emit::write_inline(&mut output, value, syntax);
        }
        let offset = sibling.old.span.end();
        self.push_edit(offset..offset, &output);
        self.needs_verification |= syntax != Syntax::Json;
    }

    /// Replaces a value that was not assigned itself, but whose children cannot be edited
    /// individually. In a YAML map or alias, the unmodified scalars keep their raw text.
    fn replace_unassigned_value(&mut self, old: &Node, new: &Node, context: ValueContext) {
        if old.is_collection() && old == new {
            return;
        }
        if context.syntax != Syntax::Json && (old.as_map().is_some() || old.style == Style::Alias) {
            let copy = copy_verbatim(self.text, new, &mut self.is_lossy);
            self.replace_value(old, &copy, context);
        } else {
            self.replace_value(old, new, context);
        }
    }

    /// Replaces the whole text of `old`. Its anchor stays, and its tag stays if `new` retains it.
    fn replace_value(&mut self, old: &Node, new: &Node, context: ValueContext) {
        parse_deferred_values(old);
        let prefix = trivia::scan_value_prefix(self.text, context.indicator_end, old);
        if keeps_custom_tag(old, new) {
            // The tag of an alias is at its anchor, so there is none to keep here.
            self.is_lossy |= prefix.tag_range.is_none();
        } else if let Some(tag_range) = &prefix.tag_range {
            self.push_edit(tag_range.clone(), "");
        }

        let replaces_scalar_text =
            !old.is_collection() && !matches!(old.style, Style::Empty | Style::Alias);
        self.needs_verification |=
            !replaces_scalar_text || new.is_collection() || prefix.tag_range.is_some();

        if needs_block_replacement(old, new, context) {
            self.replace_block_value(old, new, context, &prefix);
        } else {
            self.replace_inline_value(old, new, context, &prefix);
        }
    }

    /// Replaces `old` with the single-line form of `new`.
    fn replace_inline_value(
        &mut self,
        old: &Node,
        new: &Node,
        context: ValueContext,
        prefix: &ValuePrefix,
    ) {
        let is_omitted = old.style == Style::Empty;
        // JSON-like YAML can omit the space after a colon, but a plain scalar requires it.
        let is_adjacent_to_colon = context.syntax != Syntax::Json
            && context.parent_kind == ParentKind::Map
            && prefix.value_start == prefix.end;
        let drops_quotes = new.is_unquoted() && new.span == old.span;
        let style = if drops_quotes { new.style } else { old.style };
        let mut replacement = emit::to_inline_keeping_quotes(new, context.syntax, style);
        if is_omitted || is_adjacent_to_colon {
            replacement.insert(0, ' ');
        }
        let start = if is_omitted {
            prefix.end
        } else {
            prefix.value_start
        };
        self.push_edit(start..old.span.end().max(start), &replacement);
    }

    /// Replaces the text from the end of `prefix` to the end of the last line of `old` with the
    /// block form of `new`. A trailing comment moves to the first line.
    fn replace_block_value(
        &mut self,
        old: &Node,
        new: &Node,
        context: ValueContext,
        prefix: &ValuePrefix,
    ) {
        let end = layout::find_line_end(self.text, old.span.end().max(prefix.end));
        let indent = layout::get_column(self.text, context.entry_start);
        let content_indent = match trivia::find_block_scalar_indent(self.text, old) {
            Some(old_content_indent) if old_content_indent > indent => old_content_indent,
            _ => indent + INDENT_WIDTH,
        };

        let mut emitter = self.create_emitter(prefix.end..end, indent + INDENT_WIDTH);
        if old.style == Style::BlockScalar
            && let Some(string) = new.as_str()
            && emit::can_be_literal(string)
            && trivia::can_end_block_scalar(self.text, end, content_indent)
        {
            emitter.output.push(' ');
            emitter.write_literal(string, content_indent);
        } else if new.is_omitted() && !context.is_assigned {
            // An omitted value has no text.
        } else if context.parent_kind == ParentKind::Map {
            emitter.write_after_colon(new, indent);
        } else {
            emitter.write_after_dash(new, indent);
        }

        let mut replacement = emitter.output;
        if let Some(comment) = find_comment_to_preserve(self.text, old, prefix) {
            let first_line_end = layout::find_line_end(&replacement, 0);
            replacement.insert_str(first_line_end, &format!(" {comment}"));
        }
        if old.style != Style::Block {
            self.move_comments_above_entry(prefix, context);
        }
        self.push_edit(prefix.end..end, &replacement);
    }

    /// Inserts the comment lines between a key and its old value above the key.
    fn move_comments_above_entry(&mut self, prefix: &ValuePrefix, context: ValueContext) {
        let line_start = layout::find_line_start(self.text, context.entry_start);
        let indentation = &self.text[line_start..layout::skip_trivia(self.text, line_start)];
        let mut comments = String::new();
        for line in self.text[prefix.end..prefix.value_start].lines().skip(1) {
            let line = line.trim();
            if line.starts_with('#') {
                comments.extend([indentation, line, self.line_ending]);
            }
        }
        if !comments.is_empty() {
            self.push_edit(line_start..line_start, &comments);
            self.needs_verification = true;
        }
    }

    /// Creates an emitter for text that replaces `range`. `content_indent` is the smallest indent
    /// that the content of a block scalar in that text can have.
    fn create_emitter(&self, range: Range<usize>, content_indent: usize) -> BlockEmitter {
        // Lines are inserted before a line break and removed after one. If they repeat that line
        // break, the two are inverse in a text with mixed line endings too. The replaced text has
        // no influence, since a second render does not see it.
        let line_ending = match (&self.text[..range.start], &self.text[range.end..]) {
            (preceding, "") => layout::detect_last_line_ending(preceding),
            (_, following) => layout::detect_line_ending(following),
        };
        BlockEmitter {
            output: String::with_capacity(128),
            line_ending,
            allows_literals: trivia::can_end_block_scalar(self.text, range.end, content_indent),
            string_formatter: None,
        }
    }
}

/// Reads all of `node` before its text is deleted. A deferred value in it may have an anchor that
/// other text refers to, and reading such a value requests a complete parse.
fn parse_deferred_values(node: &Node) {
    if node.is_collection() {
        for (_, child) in node.children() {
            parse_deferred_values(child);
        }
    }
}

/// Whether `child` is kept and may need an edit.
fn may_change(child: &ExistingChild) -> bool {
    child
        .new
        .is_some_and(|new| !is_unchanged(child.old, new, child.context))
}

/// Whether `span` is entirely within the range of one of `sorted_edits`.
fn is_replaced(sorted_edits: &[TextEdit], span: Span) -> bool {
    let preceding_count = sorted_edits.partition_point(|edit| edit.range.start <= span.start());
    sorted_edits[..preceding_count]
        .last()
        .is_some_and(|edit| span.end() <= edit.range.end)
}

/// Whether `old` has block style, or `new` should have it.
fn needs_block_replacement(old: &Node, new: &Node, context: ValueContext) -> bool {
    if context.syntax != Syntax::Block || context.parent_kind == ParentKind::Document {
        return false;
    }
    if matches!(old.style, Style::Block | Style::BlockScalar) {
        return true;
    }
    // Double quotes and non-empty flow collections keep their style.
    match new.as_str() {
        Some(string) => string.contains('\n') && old.style != Style::DoubleQuoted,
        None => {
            let is_non_empty_flow = old.style == Style::Flow && old.child_count() > 0;
            new.child_count() > 0 && !is_non_empty_flow
        }
    }
}

/// Returns the comment that follows `old`, or else the one that follows its `prefix`.
///
/// The comment after a block collection belongs to its last child, and is not preserved.
fn find_comment_to_preserve<'a>(
    text: &'a str,
    old: &Node,
    prefix: &ValuePrefix,
) -> Option<&'a str> {
    if old.style != Style::Block
        && let Some(comment) = trivia::find_trailing_comment(text, old)
    {
        return Some(comment);
    }
    let after_prefix = text[prefix.end..layout::find_line_end(text, prefix.end)].trim_start();
    if after_prefix.starts_with('#') {
        Some(after_prefix)
    } else {
        None
    }
}
