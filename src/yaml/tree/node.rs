//! [`Node`]: a [`Value`] with the span and [`Style`] that it has in the source text.
//!
//! Collections are reference-counted and copied on write. An alias shares the value of its anchor
//! in the same way.

use std::cmp::Ordering;
use std::sync::Arc;
use std::{fmt, mem, ptr, slice};

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::ser::{self, Serialize, Serializer};

use super::booleans::BooleanLiterals;
use super::deferred::MaybeDeferred;
use super::list::{IndexedList, ListItem};
use super::map::{MapEntry, MapValue, OrderedMap};
use super::notation::{Notation, Spelling, TagKind};
use super::path::{NodePath, PathSegment};
use super::text::Text;
use crate::diagnostic::Span;
use crate::limits;

/// A YAML mapping. Its keys are strings, in source order.
pub type Map = OrderedMap<Node>;

/// An entry of a [`Map`].
pub type Entry = MapEntry<Node>;

/// A value in a tree, with its source information. Cloning a node takes constant time.
#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    /// A number that the caller assigns and that merges preserve. It is zero after parsing.
    pub layer_id: u32,
    pub(in crate::yaml) span: Span,
    pub(in crate::yaml) style: Style,
    /// Whether the source text of this node or of a descendant repeats a map key.
    pub(in crate::yaml) has_duplicate_key: bool,
    pub(in crate::yaml) notation: Notation,
}

/// The content of a [`Node`].
///
/// Every payload except that of `String` fits in one machine word, so a `Value` takes two words.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// The decimal digits of an integer outside the range of `Int`.
    BigInt(Arc<String>),
    Float(f64),
    String(Text),
    /// The content of a file or a base64 field, before it is written to a target. It never occurs
    /// in a document.
    Bytes(Arc<Vec<u8>>),
    List(Arc<IndexedList<Node>>),
    Map(Arc<MaybeDeferred<Map>>),
}

/// The syntax of a node in the source text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Created or overwritten by the program, not parsed.
    Assigned,
    /// An omitted value, as in `key:`.
    Empty,
    /// An unquoted scalar.
    Plain,
    /// The raw text of a plain word or number from the edited text, to be emitted without quotes.
    Verbatim,
    SingleQuoted,
    DoubleQuoted,
    /// A `|` or `>` scalar.
    BlockScalar,
    /// A collection that is delimited by indentation.
    Block,
    /// A collection in `{}` or `[]`.
    Flow,
    /// A flow collection without brackets, such as the map in `[a: b]`. Its children cannot be
    /// edited individually.
    ImplicitFlow,
    /// A `*name` reference.
    Alias,
}

impl Node {
    /// Returns the byte range of this node in its source text, or [`Span::NONE`] if it has none.
    pub fn span(&self) -> Span {
        self.span
    }

    /// Whether this is a scalar that was parsed without quotes.
    pub fn is_unquoted(&self) -> bool {
        self.style == Style::Plain
    }

    /// Whether this is a scalar that was parsed with single or double quotes.
    pub fn is_quoted(&self) -> bool {
        matches!(self.style, Style::SingleQuoted | Style::DoubleQuoted)
    }

    /// Returns the tag of this node, unless it has none or one of the core schema.
    pub fn get_tag(&self) -> Option<TagKind> {
        self.notation.get_tag()
    }

    /// Returns how a number or a boolean was spelled in its source text.
    pub fn get_spelling(&self) -> Spelling {
        self.notation.get_spelling()
    }

    /// Gives this node the canonical spelling of its value.
    pub fn without_spelling(mut self) -> Self {
        self.notation = Notation::from_tag(self.get_tag());
        self
    }

    /// Whether the value is null.
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// Whether the value is an integer or a float.
    pub fn is_number(&self) -> bool {
        matches!(
            self.value,
            Value::Int(_) | Value::BigInt(_) | Value::Float(_)
        )
    }

    /// Whether the value is a list or a map.
    pub fn is_collection(&self) -> bool {
        matches!(self.value, Value::List(_) | Value::Map(_))
    }

    /// Returns the type of the value as a phrase for messages, such as `a list`.
    pub fn type_name(&self) -> &'static str {
        match self.value {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Int(_) | Value::BigInt(_) | Value::Float(_) => "a number",
            Value::String(_) => "a string",
            Value::Bytes(_) => "bytes",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }

    /// Returns the value if it is a string, as a [`Text`] that is cheap to clone.
    pub fn as_text(&self) -> Option<&Text> {
        match &self.value {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the value if it is a string.
    pub fn as_str(&self) -> Option<&str> {
        self.as_text().map(Text::as_str)
    }

    /// Returns the value if it is a list.
    pub fn as_list(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// Returns the value if it is a map.
    pub fn as_map(&self) -> Option<&Map> {
        match &self.value {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    /// Returns the value for modification if it is a list. A shared list is copied first.
    pub fn as_list_mut(&mut self) -> Option<&mut Vec<Node>> {
        Some(self.as_indexed_list_mut()?.as_vec_mut())
    }

    /// Like [`Self::as_list_mut`], for the changes after which the index of the list stays valid.
    pub fn as_indexed_list_mut(&mut self) -> Option<&mut IndexedList<Node>> {
        match &mut self.value {
            Value::List(items) => Some(Arc::make_mut(items)),
            _ => None,
        }
    }

    /// Returns the value for modification if it is a map. A shared map is copied first.
    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        match &mut self.value {
            Value::Map(map) => Some(&mut **Arc::make_mut(map)),
            _ => None,
        }
    }

    /// Returns the items of a list, or an empty slice for any other node.
    pub fn items(&self) -> &[Node] {
        self.as_list().unwrap_or_default()
    }

    /// Iterates over the entries of a map. The iterator is empty for any other node.
    pub fn entries(&self) -> impl Iterator<Item = (&Text, &Node)> {
        self.as_map().into_iter().flat_map(Map::iter)
    }

    /// Iterates over the children of a list or a map, each with the segment that selects it.
    pub fn children(&self) -> impl Iterator<Item = (PathSegment, &Node)> {
        let items = self
            .items()
            .iter()
            .enumerate()
            .map(|(index, item)| (PathSegment::Index(index), item));
        let entries = self
            .entries()
            .map(|(key, child)| (PathSegment::Key(key.clone()), child));
        items.chain(entries)
    }

    /// Returns the length of a list or a map, or zero for a scalar.
    pub fn child_count(&self) -> usize {
        self.as_map().map_or(self.items().len(), Map::len)
    }

    /// Returns the value of `key` if this node is a map that contains it.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.get(key)
    }

    /// Returns the descendant that is reached by looking up each of `keys` in turn.
    pub fn get_by_keys(&self, keys: &[&str]) -> Option<&Node> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    /// Returns the value of `key` if it is a string, and the empty string otherwise.
    pub fn get_str(&self, key: &str) -> &str {
        self.get(key).and_then(Node::as_str).unwrap_or_default()
    }

    /// Returns the value of `key` if it is a list, and an empty slice otherwise.
    pub fn get_items(&self, key: &str) -> &[Node] {
        self.get(key).map_or_default(Node::items)
    }

    /// Returns the descendant at the relative `path`.
    pub fn get_by_path(&self, path: &[PathSegment]) -> Option<&Node> {
        path.iter().try_fold(self, |node, segment| match segment {
            PathSegment::Key(key) => node.get(key),
            PathSegment::Index(index) => node.items().get(*index),
        })
    }

    /// Returns the descendant at `path` for modification. Shared ancestors are copied first.
    pub fn get_by_path_mut(&mut self, path: &[PathSegment]) -> Option<&mut Node> {
        path.iter().try_fold(self, |node, segment| match segment {
            PathSegment::Key(key) => node.as_map_mut()?.get_mut(key),
            PathSegment::Index(index) => node.as_indexed_list_mut()?.get_mut(*index),
        })
    }

    /// Like [`Self::get_by_path_mut`], but inserts null for missing keys. Returns `None` if a
    /// scalar is in the way, or a list element is missing.
    pub fn get_or_create(&mut self, path: &[PathSegment]) -> Option<&mut Node> {
        path.iter().try_fold(self, |node, segment| match segment {
            PathSegment::Key(key) if node.is_null() || node.as_map().is_some() => {
                Some(node.entry(key))
            }
            _ => node.get_by_path_mut(slice::from_ref(segment)),
        })
    }

    /// Overwrites this node with `value`. The node keeps its span and loses any custom tag.
    pub fn set(&mut self, value: impl Into<Node>) {
        let mut node: Node = value.into();
        if node.get_tag().is_some() {
            node.notation = Notation::default();
        }
        *self = Self {
            span: self.span,
            style: Style::Assigned,
            ..node
        };
    }

    /// Makes the editor write this string without the quotes of the value that it has replaced.
    pub fn set_unquoted(&mut self) {
        self.style = Style::Plain;
    }

    /// Whether this is a null that has no text, as in `key:`.
    pub fn is_omitted(&self) -> bool {
        self.style == Style::Empty && self.is_null()
    }

    /// Like [`Self::set`] with null, but the editor writes no text for it, as in `key:`.
    pub fn set_omitted(&mut self) {
        self.set(Self::default());
        self.style = Style::Empty;
    }

    /// Like [`Self::set`], but keeps a custom tag. Use it when only part of a string changes.
    pub fn set_keeping_tag(&mut self, value: Node) {
        let tag = self.get_tag();
        self.set(value);
        self.notation = Notation::from_tag(tag);
    }

    /// Returns the value of `key`, after inserting null if `key` is absent.
    ///
    /// A node that is not a map is first overwritten with an empty map.
    pub fn entry(&mut self, key: &str) -> &mut Node {
        if self.as_map().is_none() {
            self.set(Map::default());
        }
        let map = self.as_map_mut().expect("the node was converted to a map");
        map.get_or_insert_default(key)
    }

    /// Removes `key` from a map and returns its value.
    pub fn remove(&mut self, key: &str) -> Option<Node> {
        // Returning early avoids the copy of a shared map that does not contain `key`.
        self.get(key)?;
        self.as_map_mut()?.remove(key)
    }

    /// Merges two maps recursively by key. If either node is not a map, `overlay` wins.
    pub fn merge(mut self, overlay: &Node) -> Node {
        if self.as_map().is_none() || overlay.as_map().is_none() {
            return overlay.clone();
        }
        for (key, overlay_child) in overlay.entries() {
            let child = self.entry(key);
            *child = mem::take(child).merge(overlay_child);
        }
        self
    }

    /// Calls `visit` for this node and all its descendants, in pre-order.
    ///
    /// `path` is the path of this node. It has its original value again on return.
    pub fn walk<'a>(&'a self, path: &mut NodePath, visit: &mut impl FnMut(&NodePath, &'a Node)) {
        visit(path, self);
        for (segment, child) in self.children() {
            path.push(segment);
            child.walk(path, visit);
            path.pop();
        }
    }

    /// Like [`Self::walk`], but `visit` can modify nodes, and its first error ends the traversal.
    pub fn try_walk_mut<E>(
        &mut self,
        path: &mut NodePath,
        visit: &mut impl FnMut(&NodePath, &mut Node) -> Result<(), E>,
    ) -> Result<(), E> {
        visit(path, self)?;
        let segments: Vec<_> = self.children().map(|(segment, _)| segment).collect();
        for segment in segments {
            let child = self
                .get_by_path_mut(slice::from_ref(&segment))
                .expect("`segment` selects an existing child");
            path.push(segment);
            child.try_walk_mut(path, visit)?;
            path.pop();
        }
        Ok(())
    }

    /// Like [`Self::walk`], but `visit` can modify nodes.
    pub fn walk_mut(&mut self, path: &mut NodePath, mut visit: impl FnMut(&NodePath, &mut Node)) {
        let Ok(()) = self.try_walk_mut(path, &mut |path, node| {
            visit(path, node);
            Ok::<_, !>(())
        });
    }

    /// Calls `visit` for this node and its descendants in post-order, but does not descend into
    /// nodes with [`Style::Assigned`].
    pub(in crate::yaml) fn walk_parsed_mut(&mut self, visit: &mut dyn FnMut(&mut Node)) {
        // An empty collection is skipped, so that it is not copied.
        if self.style != Style::Assigned && self.child_count() > 0 {
            if let Some(items) = self.as_list_mut() {
                for item in items {
                    item.walk_parsed_mut(visit);
                }
            } else if let Some(map) = self.as_map_mut() {
                for entry in map.entries_mut() {
                    entry.value.walk_parsed_mut(visit);
                }
            }
        }
        visit(self);
    }

    /// Sets `layer_id` on this node and all its descendants.
    pub fn with_layer_id(mut self, layer_id: u32) -> Self {
        self.walk_mut(&mut NodePath::default(), |_, node| node.layer_id = layer_id);
        self
    }

    /// Converts the plain scalars in `literals` to booleans, as a YAML 1.1 parser does.
    ///
    /// Assigned strings stay strings, because they are emitted with quotes.
    pub fn with_booleans(mut self, literals: &BooleanLiterals) -> Self {
        self.walk_parsed_mut(&mut |node| {
            if node.is_unquoted()
                && let Some(text) = node.as_str()
                && let Some(boolean) = literals.parse_boolean(text)
            {
                node.set(boolean);
            }
        });
        self
    }

    /// Returns the first duplicate map key in this tree, with the span of its second occurrence.
    pub fn find_duplicate_key(&self) -> Option<(&Text, Span)> {
        if !self.has_duplicate_key {
            return None;
        }
        if let Some(duplicate) = self.as_map().and_then(Map::duplicate_key) {
            return Some(duplicate);
        }
        self.children()
            .find_map(|(_, child)| child.find_duplicate_key())
    }

    /// Estimates the size of the value in bytes. `depth` is the nesting depth of this node.
    ///
    /// Returns `None` as soon as the value exceeds [`limits::MAX_VALUE_BYTES`] or
    /// [`limits::MAX_NESTING_DEPTH`].
    pub fn measure_within_limits(&self, depth: usize) -> Option<usize> {
        const PUNCTUATION_BYTES_PER_CHILD: usize = 2;
        let mut byte_count = match &self.value {
            Value::String(text) => text.len(),
            Value::BigInt(digits) => digits.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::List(_) | Value::Map(_) if depth >= limits::MAX_NESTING_DEPTH => return None,
            _ => 0,
        };
        if byte_count > limits::MAX_VALUE_BYTES {
            return None;
        }
        for (segment, child) in self.children() {
            byte_count += PUNCTUATION_BYTES_PER_CHILD
                + segment.as_key().map_or_default(str::len)
                + child.measure_within_limits(depth + 1)?;
            if byte_count > limits::MAX_VALUE_BYTES {
                return None;
            }
        }
        Some(byte_count)
    }

    /// Whether `other` is an unmodified clone of this node, or an equal scalar of the same type.
    ///
    /// This is the copy-on-write fast path: unlike `==`, it compares collections by pointer, in
    /// constant time. It also distinguishes `1` from `1.0`.
    pub fn is_identical(&self, other: &Node) -> bool {
        match (&self.value, &other.value) {
            (Value::Map(left), Value::Map(right)) => Arc::ptr_eq(left, right),
            (Value::List(left), Value::List(right)) => Arc::ptr_eq(left, right),
            (Value::Bytes(left), Value::Bytes(right)) => Arc::ptr_eq(left, right),
            (Value::String(left), Value::String(right)) => {
                ptr::eq(left.as_str(), right.as_str()) || left == right
            }
            (left, right) => mem::discriminant(left) == mem::discriminant(right) && self == other,
        }
    }

    /// Whether `left` and `right` have pairwise identical nodes, with the same tags and spellings.
    pub fn are_identical(left: &[Node], right: &[Node]) -> bool {
        left.len() == right.len()
            && left
                .iter()
                .zip(right)
                .all(|(left, right)| left.notation == right.notation && left.is_identical(right))
    }

    /// Compares two numbers, exactly even for integers that round to the same `f64`.
    ///
    /// Returns `None` if either node is NaN or is not a number.
    pub fn compare_numbers(&self, other: &Node) -> Option<Ordering> {
        match (self.value.to_i128(), other.value.to_i128()) {
            (Some(left), Some(right)) => Some(left.cmp(&right)),
            _ => self.value.to_f64()?.partial_cmp(&other.value.to_f64()?),
        }
    }
}

impl Value {
    /// Converts a number that has no fractional part and is in the range of `i128`.
    fn to_i128(&self) -> Option<i128> {
        match self {
            Self::Int(integer) => Some(i128::from(*integer)),
            Self::BigInt(digits) => digits.parse().ok(),
            Self::Float(float) if float.fract() == 0.0 && float.abs() < 1e38 => {
                Some(*float as i128)
            }
            _ => None,
        }
    }

    /// Converts any number, with rounding.
    fn to_f64(&self) -> Option<f64> {
        match self {
            Self::Int(integer) => Some(*integer as f64),
            Self::BigInt(digits) => digits.parse().ok(),
            Self::Float(float) => Some(*float),
            _ => None,
        }
    }
}

/// Compares values, not syntax: `1.0` equals `1`, NaN equals NaN, and key order is ignored.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (&self.value, &other.value) {
            (Value::Null, Value::Null) => true,
            (Value::Bool(left), Value::Bool(right)) => left == right,
            (Value::String(left), Value::String(right)) => left == right,
            (Value::Bytes(left), Value::Bytes(right)) => left == right,
            (Value::BigInt(left), Value::BigInt(right)) => left == right,
            (Value::Float(left), Value::Float(right)) if left.is_nan() => right.is_nan(),
            // Copy-on-write fast path: an unmodified clone shares its allocation.
            (Value::List(left), Value::List(right)) => Arc::ptr_eq(left, right) || left == right,
            (Value::Map(left), Value::Map(right)) => Arc::ptr_eq(left, right) || left == right,
            _ => self.compare_numbers(other) == Some(Ordering::Equal),
        }
    }
}

impl ListItem for Node {
    fn get_field(&self, keys: &[Text]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    fn to_index_key(&self) -> Option<Text> {
        match self.as_text() {
            Some(text) => Some(text.clone()),
            // Zero equals its negation.
            None => Some(self.value.to_f64()?.abs().to_string().into()),
        }
    }
}

impl From<Vec<Node>> for Node {
    fn from(items: Vec<Node>) -> Self {
        Value::from(items).into()
    }
}

impl From<Vec<Node>> for Value {
    fn from(items: Vec<Node>) -> Self {
        Self::List(Arc::new(items.into()))
    }
}

impl MapValue for Node {
    fn assign(&mut self, new: Self) {
        self.set(new);
    }
}

impl Default for Node {
    fn default() -> Self {
        Value::Null.into()
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self {
            value,
            layer_id: 0,
            span: Span::NONE,
            style: Style::Assigned,
            has_duplicate_key: false,
            notation: Notation::default(),
        }
    }
}

/// Implements `From<$source> for Node` by wrapping the value in `Value::$variant`.
macro_rules! impl_from_for_node {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Node {
            fn from(value: $source) -> Self {
                Value::$variant(value.into()).into()
            }
        }
    )*};
}

impl_from_for_node! {
    bool => Bool,
    i64 => Int,
    f64 => Float,
    &str => String,
    String => String,
    Text => String,
}

impl From<Map> for Node {
    fn from(map: Map) -> Self {
        Value::Map(MaybeDeferred::Parsed(map).into()).into()
    }
}

impl From<usize> for Node {
    fn from(integer: usize) -> Self {
        Self::from(integer as i128)
    }
}

impl From<i128> for Node {
    fn from(integer: i128) -> Self {
        match i64::try_from(integer) {
            Ok(integer) => Value::Int(integer).into(),
            Err(_) => Value::BigInt(integer.to_string().into()).into(),
        }
    }
}

impl<K: Into<Text>> FromIterator<(K, Node)> for Node {
    fn from_iter<I: IntoIterator<Item = (K, Node)>>(entries: I) -> Self {
        let mut map = Map::default();
        for (key, value) in entries {
            map.insert(key, value);
        }
        map.into()
    }
}

/// Converts a node to the value types of other libraries, for templates, API requests and reports.
impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(boolean) => serializer.serialize_bool(*boolean),
            Value::Int(integer) => serializer.serialize_i64(*integer),
            Value::BigInt(digits) => {
                serializer.serialize_i128(digits.parse().map_err(ser::Error::custom)?)
            }
            Value::Float(float) => serializer.serialize_f64(*float),
            Value::String(text) => serializer.serialize_str(text),
            Value::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Value::List(items) => serializer.collect_seq(items.iter()),
            Value::Map(map) => serializer.collect_map(map.iter()),
        }
    }
}

/// Builds a tree without spans from the value types of other libraries.
impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::default())
    }

    fn visit_bool<E>(self, boolean: bool) -> Result<Node, E> {
        Ok(boolean.into())
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Node, E> {
        Ok(integer.into())
    }

    fn visit_u64<E>(self, integer: u64) -> Result<Node, E> {
        Ok(i128::from(integer).into())
    }

    fn visit_i128<E>(self, integer: i128) -> Result<Node, E> {
        Ok(integer.into())
    }

    fn visit_f64<E>(self, float: f64) -> Result<Node, E> {
        Ok(float.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(text.into())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element::<Node>()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut map = Map::default();
        while let Some((key, value)) = access.next_entry::<Text, Node>()? {
            map.insert(key, value);
        }
        Ok(map.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_json(json: &str) -> Node {
        serde_json::from_str(json).unwrap()
    }

    /// A run stores millions of these, so their sizes determine its peak memory.
    #[test]
    #[cfg(target_pointer_width = "64")]
    fn tree_types_have_expected_sizes() {
        assert_eq!(size_of::<Value>(), 16);
        assert_eq!(size_of::<Node>(), 32);
        assert_eq!(size_of::<Entry>(), 56);
        assert_eq!(size_of::<MaybeDeferred<Map>>(), 32);
    }

    #[test]
    fn equality_compares_numbers_exactly() {
        let cases = [
            ("1", "1.0", true),
            ("1", "\"1\"", false),
            ("9007199254740992", "9007199254740992.0", true),
            ("9007199254740993", "9007199254740992.0", false),
            ("18446744073709551615", "18446744073709551614", false),
        ];
        for (left, right, expected) in cases {
            let is_equal = parse_json(left) == parse_json(right);
            assert_eq!(is_equal, expected, "{left} == {right}");
        }
    }

    #[test]
    fn modifying_clone_copies_only_modified_path() {
        let original = parse_json(r#"{"a": {"x": 1}, "b": [2]}"#);
        let mut modified = original.clone();
        assert_eq!(modified.remove("absent"), None);
        assert!(modified.is_identical(&original));

        modified.entry("a").entry("x").set("new");
        assert_eq!(original, parse_json(r#"{"a": {"x": 1}, "b": [2]}"#));
        assert_eq!(modified, parse_json(r#"{"a": {"x": "new"}, "b": [2]}"#));
        assert!(modified.entry("b").is_identical(original.get("b").unwrap()));
    }

    #[test]
    fn merge_combines_maps_and_replaces_other_values() {
        let base = parse_json(r#"{"a": {"x": 1}, "b": [1]}"#);
        let merged = base.merge(&parse_json(r#"{"a": {"y": 2}, "b": [2]}"#));
        assert_eq!(merged, parse_json(r#"{"a": {"x": 1, "y": 2}, "b": [2]}"#));
    }

    #[test]
    fn measure_within_limits_checks_size_and_depth() {
        let node = parse_json(r#"{"key": ["ab"]}"#);
        let max_depth = limits::MAX_NESTING_DEPTH;
        assert_eq!(node.measure_within_limits(max_depth - 2), Some(9));
        assert_eq!(node.measure_within_limits(max_depth - 1), None);

        let item = Node::from("x".repeat(limits::MAX_VALUE_BYTES / 2));
        assert_eq!(Node::from(vec![item; 2]).measure_within_limits(0), None);
    }
}
