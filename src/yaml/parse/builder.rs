//! Builds trees with exact spans from the events of `granit_parser`.
//!
//! [`TreeBuilder`] resolves aliases and merge keys, and enforces the limits on nesting depth and
//! alias expansion.

use std::ops::Range;
use std::slice;

use granit_parser::{
    BlockScalarSyntax, Chomping, ErrorKind, Event, Parser, ScalarStyle, ScanError,
    Span as EventSpan, StructureStyle, Tag, options,
};
use rustc_hash::FxHashMap;

use super::document::{Alias, Document, ParsedStream, SyntaxError};
use super::scalar::{resolve_plain, with_spelling};
use super::separators::{contains_separator, normalize_separators};
use crate::diagnostic::Span;
use crate::limits;
use crate::yaml::emit::to_plain_string;
use crate::yaml::tree::{
    Entry, Map, MaybeDeferred, Node, Notation, Style, TagKind, Text, Value, layout,
};

/// The anchor ID that the parser reports for a node without an anchor.
const NO_ANCHOR: usize = 0;

/// The bytes that each node adds to the expanded size, in addition to its content.
const NODE_OVERHEAD_BYTES: usize = 2;

/// Parses `text[range]`. Spans and error offsets are relative to the start of the whole `text`.
pub(super) fn parse_range(text: &str, range: Range<usize>) -> Result<ParsedStream, SyntaxError> {
    let options = options! {
        emit_anchor_events: true,
        block_scalar_eof_without_line_feed: true,
        flow_nesting_limit: limits::MAX_NESTING_DEPTH + 1,
        block_nesting_limit: limits::MAX_NESTING_DEPTH + 1,
    };
    let mut builder = TreeBuilder::new(text, range.clone());
    let mut parser = Parser::new_from_str_with_options(&text[range.clone()], options);
    loop {
        // An event is large, so it is matched by reference instead of being moved.
        match &parser.next_event() {
            Some(Ok((event, event_span))) => builder.handle_event(event, event_span)?,
            Some(Err(error)) => return Err(convert_scan_error(error, text, range.start)),
            None => return Ok(builder.stream),
        }
    }
}

/// Assembles the nodes of one range of a text.
pub(super) struct TreeBuilder<'a> {
    text: &'a str,
    /// The part of `text` that is parsed. An [`EventSpan`] is relative to its start.
    range: Range<usize>,
    /// Whether `range` contains U+2028 or U+2029. If not, no scalar needs to be checked for them.
    has_separators: bool,
    stream: ParsedStream,
    /// The stack of unfinished collections, outermost first.
    open_collections: Vec<OpenCollection>,
    /// The items of all open lists. They share one buffer so that each list is allocated once,
    /// at its final size.
    pending_items: Vec<Node>,
    /// Like `pending_items`, for the entries of all open maps.
    pending_entries: Vec<Entry>,
    anchors: FxHashMap<usize, AnchoredNode>,
    /// The size of all nodes so far, with aliases expanded.
    total_byte_count: usize,
}

/// A collection whose end event has not occurred yet.
struct OpenCollection {
    kind: CollectionKind,
    style: Style,
    start: usize,
    /// The end offset of the last child so far.
    end: usize,
    /// The index of its first child in `pending_items` or `pending_entries`.
    first_child_index: usize,
    /// The key whose value is the next node.
    pending_key: Option<PendingKey>,
    /// The values of its `<<` keys.
    merge_values: Vec<Node>,
    anchor_id: usize,
    /// The builder's `total_byte_count` at the start of the collection.
    initial_byte_count: usize,
    /// See [`NodeSize::height`].
    height: usize,
    has_duplicate_key: bool,
    notation: Notation,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CollectionKind {
    Map,
    List,
}

struct PendingKey {
    text: Text,
    span: Span,
}

/// The anchor and the tag that precede a node.
#[derive(Clone, Copy, Default)]
pub(super) struct NodeProperties<'a> {
    anchor_id: usize,
    tag: Option<&'a Tag>,
}

impl<'a> NodeProperties<'a> {
    fn new(anchor_id: usize, tag: Option<&'a Tag>) -> Self {
        Self { anchor_id, tag }
    }

    fn to_notation(self) -> Notation {
        let custom_tag = self.tag.filter(|tag| tag.core_suffix().is_none());
        Notation::from_tag(custom_tag.map(classify_tag))
    }
}

fn classify_tag(tag: &Tag) -> TagKind {
    match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("binary") => TagKind::Binary,
        Some("timestamp" | "set" | "omap" | "pairs") => TagKind::Standard,
        // A lone `!` only turns off type resolution.
        None if tag.suffix_in_namespace("").as_deref() == Some("!") => TagKind::Standard,
        _ => TagKind::Application,
    }
}

/// The size of a node with its aliases expanded.
#[derive(Clone, Copy)]
struct NodeSize {
    byte_count: usize,
    /// The number of nested collection levels, which is zero for a scalar.
    height: usize,
}

struct AnchoredNode {
    node: Node,
    size: NodeSize,
}

impl<'a> TreeBuilder<'a> {
    /// Creates a builder for `text[range]`.
    pub fn new(text: &'a str, range: Range<usize>) -> Self {
        Self {
            text,
            has_separators: contains_separator(&text[range.clone()]),
            range,
            stream: ParsedStream::default(),
            open_collections: Vec::with_capacity(8),
            pending_items: Vec::with_capacity(8),
            pending_entries: Vec::with_capacity(16),
            anchors: FxHashMap::default(),
            total_byte_count: 0,
        }
    }

    /// Returns the items of the list that was started first, and is still open.
    pub fn into_pending_items(self) -> Vec<Node> {
        self.pending_items
    }

    fn handle_event(
        &mut self,
        event: &Event<'_>,
        event_span: &EventSpan,
    ) -> Result<(), SyntaxError> {
        let span = self.to_absolute_span(event_span.byte_range().unwrap_or_default());
        match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let normalized;
                let mut value: &str = value;
                if self.has_separators && contains_separator(value) {
                    normalized = normalize_separators(value, style)
                        .ok_or_else(|| build_separator_error(span.start()))?;
                    value = &normalized;
                }
                let (style, span) = self.get_scalar_style_and_span(style, span, event_span);
                let properties = NodeProperties::new(*anchor_id, tag.as_deref());
                self.add_scalar(value, style, properties, span);
            }
            Event::MappingStart {
                style,
                anchor_id,
                tag,
                ..
            } => {
                let properties = NodeProperties::new(*anchor_id, tag.as_deref());
                let style = get_collection_style(*style, span);
                self.start_collection(CollectionKind::Map, style, properties, span)?;
            }
            Event::SequenceStart {
                style,
                anchor_id,
                tag,
                ..
            } => {
                let properties = NodeProperties::new(*anchor_id, tag.as_deref());
                let style = get_collection_style(*style, span);
                self.start_collection(CollectionKind::List, style, properties, span)?;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => self.end_collection(span)?,
            Event::Alias { anchor_id, .. } => self.add_alias(*anchor_id, span)?,
            Event::Anchor { .. } => self.move_empty_node_after_anchor(span),
            Event::DocumentStart { explicit: true, .. } => self.start_explicit_document(span),
            Event::DocumentStart { .. } => self.start_implicit_document(span),
            Event::DocumentEnd { explicit: true, .. } => self.end_document(span.start()),
            _ => {}
        }
        Ok(())
    }

    /// Converts a range that is relative to `self.range` to a span of the whole text.
    pub fn to_absolute_span(&self, relative: Range<usize>) -> Span {
        let base = self.range.start;
        Span::new(base + relative.start, base + relative.end)
    }

    /// Starts a document whose body follows the `---` at `marker_span`.
    fn start_explicit_document(&mut self, marker_span: Span) {
        let start = layout::find_line_start(self.text, marker_span.start());
        self.push_document(start, marker_span.end());
    }

    /// Starts a document without `---`. The first one also includes the comments before it.
    fn start_implicit_document(&mut self, content_span: Span) {
        let start = if self.stream.documents.is_empty() {
            self.range.start
        } else {
            layout::find_line_start(self.text, content_span.start())
        };
        self.push_document(start, start);
    }

    /// Ends the previous document at `start`, and adds one that extends to the end of the range.
    fn push_document(&mut self, start: usize, body_start: usize) {
        self.end_document(start);
        self.stream.alias_byte_count = 0;
        self.stream.documents.push(Document {
            root: Node::default(),
            start,
            body: Span::new(body_start, self.range.end),
        });
    }

    /// Truncates the body of the last document at the offset `end`.
    fn end_document(&mut self, end: usize) {
        if let Some(Document { body, .. }) = self.stream.documents.last_mut() {
            *body = Span::new(body.start(), body.end().min(end).max(body.start()));
        }
    }

    /// Converts the parser's `style`, and corrects its `span` for block scalars and empty values.
    fn get_scalar_style_and_span(
        &self,
        style: &ScalarStyle,
        span: Span,
        event_span: &EventSpan,
    ) -> (Style, Span) {
        match style {
            ScalarStyle::SingleQuoted { .. } => (Style::SingleQuoted, span),
            ScalarStyle::DoubleQuoted { .. } => (Style::DoubleQuoted, span),
            ScalarStyle::Literal { syntax, .. } | ScalarStyle::Folded { syntax, .. } => {
                let exact_span =
                    syntax.and_then(|syntax| self.find_block_scalar_span(syntax, event_span));
                (Style::BlockScalar, exact_span.unwrap_or(span))
            }
            _ if span.range().is_empty() => {
                // The parser locates an omitted value before its colon.
                let mut offset = span.end();
                if self.text[offset..].starts_with(':') {
                    offset += 1;
                }
                (Style::Empty, Span::new(offset, offset))
            }
            _ => (Style::Plain, span),
        }
    }

    /// Returns the span from the header to the end of the last line that is part of the value.
    fn find_block_scalar_span(
        &self,
        syntax: BlockScalarSyntax,
        event_span: &EventSpan,
    ) -> Option<Span> {
        let chunk = &self.text[self.range.clone()];
        let header = syntax.header_byte_range(event_span)?;
        let event_end = event_span.byte_range()?.end.max(header.end);

        // Scan the lines backward, skipping those that contain only indentation.
        let mut line_end = event_end;
        while let Some(distance) = chunk[header.end..line_end].rfind('\n') {
            let newline = header.end + distance;
            let line = chunk[newline + 1..line_end].trim_end_matches('\r');
            let has_content = line.len() > syntax.content_indent as usize
                || line.bytes().any(|byte| byte != b' ');
            // With `+` chomping, each empty line that has a line break is part of the value.
            let is_kept = syntax.chomping == Chomping::Keep && line_end != event_end;
            if has_content || is_kept {
                return Some(self.to_absolute_span(header.start..newline + 1 + line.len()));
            }
            line_end = newline;
        }
        Some(self.to_absolute_span(header.start..header.end))
    }

    /// Adds a key or a value whose content, after unescaping, is `text`.
    pub fn add_scalar(&mut self, text: &str, style: Style, properties: NodeProperties, span: Span) {
        let byte_count = text.len() + NODE_OVERHEAD_BYTES;
        self.total_byte_count += byte_count;

        // A key without an anchor needs neither a node nor type resolution.
        if properties.anchor_id == NO_ANCHOR
            && let Some(parent) = self.open_collections.last_mut()
            && parent.kind == CollectionKind::Map
            && parent.pending_key.is_none()
        {
            let text = text.into();
            parent.pending_key = Some(PendingKey { text, span });
            return;
        }

        let needs_resolution = match properties.tag {
            Some(tag) => matches!(tag.core_suffix(), Some("null" | "bool" | "int" | "float")),
            None => matches!(style, Style::Plain | Style::Empty),
        };
        let value = if needs_resolution {
            resolve_plain(text)
        } else {
            Value::String(text.into())
        };
        let mut node = Node {
            value,
            layer_id: 0,
            span,
            style,
            has_duplicate_key: false,
            notation: properties.to_notation(),
        };
        if node.as_text().is_none() {
            node = with_spelling(node, text);
        }
        let size = NodeSize {
            byte_count,
            height: 0,
        };
        self.attach_node(node, properties.anchor_id, size);
    }

    /// Moves the span of an omitted value, as in `key: &name`, to the end of `anchor_span`.
    ///
    /// The event of an anchor follows the event of its node, so that node is the last child.
    fn move_empty_node_after_anchor(&mut self, anchor_span: Span) {
        let Some(parent) = self.open_collections.last_mut() else {
            return;
        };
        let last_child = match parent.kind {
            CollectionKind::Map => self.pending_entries[parent.first_child_index..]
                .last_mut()
                .map(|entry| &mut entry.value),
            CollectionKind::List => self.pending_items[parent.first_child_index..].last_mut(),
        };
        if let Some(node) = last_child
            && node.style == Style::Empty
            && parent.pending_key.is_none()
        {
            parent.end = node.span.end().max(anchor_span.end());
            node.span = Span::new(parent.end, parent.end);
        }
    }

    /// Opens a collection whose opening bracket, if it has one, is at `span`.
    pub fn start_collection(
        &mut self,
        kind: CollectionKind,
        style: Style,
        properties: NodeProperties,
        span: Span,
    ) -> Result<(), SyntaxError> {
        if self.open_collections.len() >= limits::MAX_NESTING_DEPTH {
            return Err(SyntaxError::nesting_limit_exceeded(span.start()));
        }
        let first_child_index = match kind {
            CollectionKind::Map => self.pending_entries.len(),
            CollectionKind::List => self.pending_items.len(),
        };
        self.open_collections.push(OpenCollection {
            kind,
            style,
            start: span.start(),
            end: span.end(),
            first_child_index,
            pending_key: None,
            merge_values: Vec::new(),
            anchor_id: properties.anchor_id,
            initial_byte_count: self.total_byte_count,
            height: 1,
            has_duplicate_key: false,
            notation: properties.to_notation(),
        });
        self.total_byte_count += NODE_OVERHEAD_BYTES;
        Ok(())
    }

    /// Closes the innermost open collection.
    pub fn end_collection(&mut self, closing_span: Span) -> Result<(), SyntaxError> {
        let Some(mut collection) = self.open_collections.pop() else {
            return Ok(());
        };
        if collection.style == Style::Flow {
            collection.end = closing_span.end();
        }
        let value = match collection.kind {
            CollectionKind::Map => {
                let entries = self.pending_entries.split_off(collection.first_child_index);
                let mut map = Map::from_parsed_entries(entries);
                collection.has_duplicate_key |= map.duplicate_key().is_some();
                for merge_value in &collection.merge_values {
                    apply_merge_key(&mut map, merge_value)?;
                }
                Value::Map(MaybeDeferred::Parsed(map).into())
            }
            CollectionKind::List => {
                let items = self.pending_items.split_off(collection.first_child_index);
                Value::from(items)
            }
        };
        let node = Node {
            value,
            layer_id: 0,
            span: Span::new(collection.start, collection.end),
            style: collection.style,
            has_duplicate_key: collection.has_duplicate_key,
            notation: collection.notation,
        };
        let size = NodeSize {
            byte_count: self.total_byte_count - collection.initial_byte_count,
            height: collection.height,
        };
        self.attach_node(node, collection.anchor_id, size);
        Ok(())
    }

    fn add_alias(&mut self, anchor_id: usize, span: Span) -> Result<(), SyntaxError> {
        // The parser rejects undefined anchors, so an absent one is on an unfinished collection.
        let Some(anchored) = self.anchors.get(&anchor_id) else {
            let message = "recursive YAML alias: the alias refers to a node that contains it";
            return Err(SyntaxError::new(message, span.start()));
        };
        let size = anchored.size;
        self.total_byte_count += size.byte_count;
        self.stream.alias_byte_count += size.byte_count;
        if self.stream.alias_byte_count > limits::MAX_VALUE_BYTES {
            return Err(SyntaxError::alias_limit_exceeded(span.start()));
        }
        if self.open_collections.len() + size.height > limits::MAX_NESTING_DEPTH {
            return Err(SyntaxError::nesting_limit_exceeded(span.start()));
        }
        self.stream.aliases.push(Alias {
            span,
            anchored_node: anchored.node.clone(),
        });
        let node = Node {
            span,
            style: Style::Alias,
            ..anchored.node.clone()
        };
        self.attach_node(node, NO_ANCHOR, size);
        Ok(())
    }

    /// Registers the anchor of the finished `node`, and adds the node to its parent or document.
    #[inline]
    fn attach_node(&mut self, node: Node, anchor_id: usize, size: NodeSize) {
        if anchor_id != NO_ANCHOR {
            self.stream.has_anchor_or_merge_key = true;
            let node = node.clone();
            self.anchors.insert(anchor_id, AnchoredNode { node, size });
        }
        let Some(parent) = self.open_collections.last_mut() else {
            if let Some(document) = self.stream.documents.last_mut() {
                document.root = node;
            }
            return;
        };
        parent.end = parent.end.max(node.span.end());
        parent.height = parent.height.max(size.height + 1);
        parent.has_duplicate_key |= node.has_duplicate_key;
        match parent.pending_key.take() {
            // The raw text is compared because a quoted `"<<"` is an ordinary key.
            Some(key)
                if node.is_collection() && &self.text.as_bytes()[key.span.range()] == b"<<" =>
            {
                self.stream.has_anchor_or_merge_key = true;
                parent.merge_values.push(node);
            }
            Some(key) => self.pending_entries.push(Entry {
                key: key.text,
                key_span: key.span,
                value: node,
            }),
            // `node` is a key that is an alias, a collection or an anchored scalar.
            None if parent.kind == CollectionKind::Map => {
                parent.pending_key = Some(PendingKey {
                    text: to_plain_string(&node),
                    span: node.span,
                });
            }
            None => self.pending_items.push(node),
        }
    }
}

/// Converts the parser's `style` of a collection whose start event has `span`.
fn get_collection_style(style: StructureStyle, span: Span) -> Style {
    match style {
        StructureStyle::Block => Style::Block,
        _ if span.range().is_empty() => Style::ImplicitFlow,
        _ => Style::Flow,
    }
}

/// Copies the entries of `merge_value`, the value of a `<<` key, into `map`.
///
/// The keys of `map` take precedence, followed by those of earlier merges.
fn apply_merge_key(map: &mut Map, merge_value: &Node) -> Result<(), SyntaxError> {
    let sources = merge_value
        .as_list()
        .unwrap_or(slice::from_ref(merge_value));
    for source in sources {
        let Some(source_map) = source.as_map() else {
            let message =
                "invalid YAML: the value of the merge key `<<` must be a map or a list of maps";
            return Err(SyntaxError::new(message, merge_value.span.start()));
        };
        for (key, value) in source_map.iter() {
            if map.get(key).is_none() {
                map.insert(key.clone(), value.clone());
            }
        }
    }
    Ok(())
}

/// Converts an `error` of the parser, whose input starts at `base_offset` in `text`.
fn convert_scan_error(error: &ScanError, text: &str, base_offset: usize) -> SyntaxError {
    let offset = base_offset + error.marker().byte_offset().unwrap_or_default();
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => SyntaxError::nesting_limit_exceeded(offset),
        _ if error.info().contains("flow") && is_bracket_in_word(text, offset) => {
            let message = "invalid YAML: inside `{...}` or `[...]`, a value with a bracket needs \
                           quotes, as in `token: \"${host}\"`";
            SyntaxError::new(message, offset)
        }
        _ => SyntaxError::new(format!("invalid YAML: {}", error.info()), offset),
    }
}

/// Whether `text` has an opening bracket at `offset` that continues a token or a JSONPath.
fn is_bracket_in_word(text: &str, offset: usize) -> bool {
    text.split_at_checked(offset)
        .is_some_and(|(before, after)| {
            after.starts_with(['{', '['])
                && before.ends_with(|c: char| c == '$' || c.is_alphanumeric())
        })
}

fn build_separator_error(offset: usize) -> SyntaxError {
    let message = "block scalar contains U+2028 or U+2029 followed by insufficient indentation, \
                   so kubectl would end the scalar there; use a double-quoted string with the \
                   escape `\\L` (U+2028) or `\\P` (U+2029)";
    SyntaxError::new(message, offset)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::emit::to_json;

    fn parse_root(text: &str) -> Result<Node, SyntaxError> {
        Ok(parse_range(text, 0..text.len())?.documents.remove(0).root)
    }

    #[test]
    fn spans_cover_exactly_the_raw_value() {
        let cases = [
            ("a: é # comment\n", "é", Style::Plain),
            ("a: &x !!str 'b'\n", "'b'", Style::SingleQuoted),
            ("a: [b, c] \n", "[b, c]", Style::Flow),
            ("a:\n  b: 1\n\nc: 2\n", "b: 1", Style::Block),
            ("a: |\n  b\n\nc: 2\n", "|\n  b", Style::BlockScalar),
            ("a: |+\n  b\n\nc: 2\n", "|+\n  b\n", Style::BlockScalar),
            ("b: &x 1\na: *x\n", "*x", Style::Alias),
        ];
        for (text, expected_raw_text, expected_style) in cases {
            let root = parse_root(text).unwrap();
            let node = root.get("a").unwrap();
            assert_eq!(&text[node.span.range()], expected_raw_text);
            assert_eq!(node.style, expected_style, "{text:?}");
        }
    }

    #[test]
    fn omitted_value_is_located_after_colon_and_anchor() {
        for (text, offset) in [("a:\nb: 1\n", 2), ("a: &x\nb: 1\n", 5)] {
            let span = parse_root(text).unwrap().get("a").unwrap().span;
            assert_eq!(span, Span::new(offset, offset), "{text:?}");
        }
    }

    #[test]
    fn tags_and_merge_keys_are_resolved() {
        let cases = [
            ("[!!str 1, !!int '2', !custom 3]", r#"["1", 2, "3"]"#),
            ("{<<: {a: 1, b: 1}, a: 2}", r#"{"a": 2, "b": 1}"#),
            ("{<<: [{a: 1}, {a: 2}]}", r#"{"a": 1}"#),
            ("{'<<': {a: 1}}", r#"{"<<": {"a": 1}}"#),
        ];
        for (text, expected) in cases {
            assert_eq!(to_json(&parse_root(text).unwrap()), expected);
        }
    }

    #[test]
    fn parse_range_rejects_recursive_alias_and_invalid_merge() {
        for (text, expected_offset) in [("a: &x [*x]", 7), ("<<: [1]", 4)] {
            assert_eq!(parse_root(text).unwrap_err().offset, expected_offset);
        }
    }

    #[test]
    fn parse_range_rejects_nesting_that_exceeds_limit() {
        let depth = limits::MAX_NESTING_DEPTH;
        let text = "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!(parse_root(&text).unwrap().span.range(), 0..text.len());
        assert_eq!(parse_root(&format!("[{text}]")).unwrap_err().offset, depth);
    }
}
