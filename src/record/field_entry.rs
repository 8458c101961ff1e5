//! [`FieldEntry`], the annotation `rendered.krm-splice.dev/KEY` that describes one rendered field.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use super::checksum::{ChecksumLength, compute_checksum};
use super::optional_keys::{insert_declarers, insert_flag, insert_list, insert_optional};
use super::rendered_text::RenderedText;
use crate::diagnostic::{Diagnostic, SourceSpan};
use crate::formats::Format;
use crate::krm::annotations;
use crate::yaml::{self, Map, Node, Text};

/// Stands in [`FieldEntry::declared_in`] for a rule that versions 1 and 2 did not attribute.
pub const UNKNOWN_DECLARER: &str = "?";

/// All that is needed to turn one rendered field back into its authored form.
#[derive(Clone, Debug, Default)]
pub struct FieldEntry {
    /// The key of the annotation that stores the entry.
    pub annotation_key: Text,
    /// A JSONPath, with a `name` filter for each list element that has a unique name.
    pub path: Text,
    /// The path inside the embedded document. For a secret entry it is `$`, as keys can be secret.
    pub inner_path: Option<Text>,
    /// The `targetFormat` that the embedded document was parsed with.
    pub format: Option<Format>,
    /// Whether the entry describes the field after base64 decoding.
    pub is_base64: bool,
    /// Whether the field is in a Secret or contains Secret data.
    pub is_secret: bool,
    /// The `namespace/name` of each Secret whose data is in the field.
    pub secret_sources: Vec<Text>,
    /// A checksum of the preceding list element, or else of the key and the sibling `name`.
    pub context: Option<Text>,
    /// A checksum of the other scalars of each enclosing list element that has no name.
    pub within: Option<Text>,
    /// For each token, the name of the `Splice` or `ApplyTimeMutation` that declares its rule. The
    /// key for a whole value is [`Self::WHOLE_VALUE`]. The resource's own rules are not listed.
    pub declared_in: BTreeMap<Text, Text>,
    /// Whether the field was one unquoted reference to a variable, whose text then decides its
    /// type.
    pub is_unquoted: bool,
    pub content: EntryContent,
}

/// What was written to the field of a [`FieldEntry`].
#[derive(Clone, Debug)]
pub enum EntryContent {
    /// The lines in which tokens were replaced.
    Tokens(Vec<RenderedText>),
    /// The lines that contained template tags.
    Template {
        lines: Vec<RenderedText>,
        /// Whether the values contain what looks like tags.
        has_inserted_tags: bool,
    },
    Value(Box<ValueEntry>),
    /// The authored form contains secret text and is not stored, so the field cannot be restored.
    /// The value identifies the rendered field.
    Unrecorded(RenderedText),
}

/// A field that was written whole.
#[derive(Clone, Debug)]
pub struct ValueEntry {
    /// For a value that is not a string, this describes its JSON.
    pub rendered: RenderedText,
    /// The number of children, if the value is a map or a list.
    pub child_count: Option<usize>,
    /// The authored value, or for a secret entry an empty value of the same type.
    pub original: Option<Node>,
    /// For a Secret, the bytes of the rendered string that take the place of `original`.
    pub original_range: Option<Range<usize>>,
    /// Whether the value was computed from the authored value.
    pub is_derived: bool,
    /// A `targetPath` whose filter stopped matching the field when it was written.
    pub selected_by: Option<Text>,
    /// How many segments `create` added at the end of the path, followed by the inner path.
    pub created_depth: usize,
    /// The keys that `create` added to a new list element to satisfy its filter.
    pub created_keys: Vec<Text>,
    /// Set if the parent of the created nodes was null.
    pub null_parent: Option<NullForm>,
}

/// How the authored text denotes a null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NullForm {
    /// By a word, as in `key: null`.
    Explicit,
    /// By no text, as in `key:` or in an empty document.
    Omitted,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct StoredEntry {
    path: Text,
    inner_path: Option<Text>,
    format: Option<Format>,
    base64: bool,
    secret: bool,
    secret_sources: Vec<Text>,
    context: Option<Text>,
    within: Option<Text>,
    declared_in: BTreeMap<Text, Text>,
    unquoted: bool,
    tags: bool,
    inserted_tags: bool,
    lines: Vec<RenderedText>,
    unrecorded: Option<RenderedText>,
    value: Option<RenderedText>,
    child_count: Option<usize>,
    /// Read from the tree instead, where null differs from absent.
    #[serde(rename = "original")]
    _original: serde::de::IgnoredAny,
    original_range: Option<Range<usize>>,
    derived: bool,
    selected_by: Option<Text>,
    created: usize,
    created_keys: Vec<Text>,
    null_parent: Option<NullForm>,
}

impl Default for EntryContent {
    fn default() -> Self {
        Self::Tokens(Vec::new())
    }
}

impl FieldEntry {
    /// The key in [`Self::declared_in`] for a field that was written whole.
    pub const WHOLE_VALUE: &str = "value";

    /// Returns the annotation key for the field that `address` identifies within its resource.
    pub fn compute_annotation_key(address: &str) -> Text {
        let checksum = compute_checksum(address, ChecksumLength::Full);
        [annotations::FIELD_ENTRY_PREFIX, &checksum].concat().into()
    }

    /// Returns the recorded lines, or the one recorded value.
    pub fn texts(&self) -> &[RenderedText] {
        match &self.content {
            EntryContent::Tokens(lines) | EntryContent::Template { lines, .. } => lines,
            EntryContent::Value(value) => std::slice::from_ref(&value.rendered),
            EntryContent::Unrecorded(rendered) => std::slice::from_ref(rendered),
        }
    }

    /// Like [`Self::texts`], for a caller that changes them.
    pub fn texts_mut(&mut self) -> &mut [RenderedText] {
        match &mut self.content {
            EntryContent::Tokens(lines) | EntryContent::Template { lines, .. } => lines,
            EntryContent::Value(value) => std::slice::from_mut(&mut value.rendered),
            EntryContent::Unrecorded(rendered) => std::slice::from_mut(rendered),
        }
    }

    /// Returns the content of an entry for a field that was written whole.
    pub fn as_value(&self) -> Option<&ValueEntry> {
        match &self.content {
            EntryContent::Value(value) => Some(value),
            _ => None,
        }
    }

    /// Whether the entry describes lines of the field, as opposed to its whole value.
    pub fn is_by_line(&self) -> bool {
        matches!(
            self.content,
            EntryContent::Tokens(_) | EntryContent::Template { .. }
        )
    }

    /// Whether restoring the text `text_index` of this entry has the same effect as restoring the
    /// identical text `other_index` of `other`, so that the two may be confused.
    pub fn restores_like(&self, text_index: usize, other: &Self, other_index: usize) -> bool {
        let tokens = &self.texts()[text_index].tokens;
        let has_same_effect = match (self.as_value(), other.as_value()) {
            (Some(value), Some(other)) => {
                value.original == other.original
                    && value.original_range == other.original_range
                    && value.selected_by == other.selected_by
                    && value.created_depth.min(1) == other.created_depth.min(1)
            }
            _ => std::mem::discriminant(&self.content) == std::mem::discriminant(&other.content),
        };
        has_same_effect && *tokens == other.texts()[other_index].tokens
    }

    /// Reads the annotation `annotation_key`, whose parsed value is `root`.
    pub(super) fn from_node(
        annotation_key: &Text,
        root: &Node,
        span: &SourceSpan,
    ) -> Result<Self, Diagnostic> {
        let stored: StoredEntry = yaml::deserialize_node(root, span)?;
        let has_lines =
            !stored.lines.is_empty() && stored.lines.iter().all(|line| !line.tokens.is_empty());
        let content = match (stored.value, stored.unrecorded) {
            (None, None) if has_lines && stored.tags => EntryContent::Template {
                lines: stored.lines,
                has_inserted_tags: stored.inserted_tags,
            },
            (None, None) if has_lines => EntryContent::Tokens(stored.lines),
            (None, Some(rendered)) => EntryContent::Unrecorded(rendered),
            (Some(rendered), None) => EntryContent::Value(Box::new(ValueEntry {
                rendered,
                child_count: stored.child_count,
                original: root.get("original").cloned(),
                original_range: stored.original_range,
                is_derived: stored.derived,
                selected_by: stored.selected_by,
                created_depth: stored.created,
                created_keys: stored.created_keys,
                null_parent: stored.null_parent,
            })),
            _ => {
                return Err(Diagnostic::error(
                    "expected exactly one of `lines` with tokens, `value` and `unrecorded`",
                ));
            }
        };
        Ok(Self {
            annotation_key: annotation_key.clone(),
            path: stored.path,
            inner_path: stored.inner_path,
            format: stored.format,
            is_base64: stored.base64,
            is_secret: stored.secret,
            secret_sources: stored.secret_sources,
            context: stored.context,
            within: stored.within,
            declared_in: stored.declared_in,
            is_unquoted: stored.unquoted,
            content,
        })
    }

    /// Returns the value of the annotation.
    pub(super) fn to_text(&self) -> String {
        let mut map = Map::default();
        map.insert("path", self.path.clone());
        insert_optional(&mut map, "innerPath", self.inner_path.clone());
        insert_optional(&mut map, "format", self.format.map(Format::to_config_name));
        insert_flag(&mut map, "base64", self.is_base64);
        insert_flag(&mut map, "secret", self.is_secret);
        insert_list(
            &mut map,
            "secretSources",
            self.secret_sources.iter().cloned(),
        );
        insert_optional(&mut map, "context", self.context.clone());
        insert_optional(&mut map, "within", self.within.clone());
        insert_declarers(&mut map, &self.declared_in);
        insert_flag(&mut map, "unquoted", self.is_unquoted);
        match &self.content {
            EntryContent::Tokens(lines) => {
                insert_list(&mut map, "lines", lines.iter().map(RenderedText::to_node));
            }
            EntryContent::Template {
                lines,
                has_inserted_tags,
            } => {
                map.insert("tags", true);
                insert_flag(&mut map, "insertedTags", *has_inserted_tags);
                insert_list(&mut map, "lines", lines.iter().map(RenderedText::to_node));
            }
            EntryContent::Unrecorded(rendered) => map.insert("unrecorded", rendered.to_node()),
            EntryContent::Value(value) => value.insert_into(&mut map),
        }
        yaml::to_document(&map.into())
    }
}

impl ValueEntry {
    /// Describes `value`, without any way to restore the field yet.
    pub fn new(value: &Node, is_secret: bool) -> Self {
        let mut child_count = None;
        if value.is_collection() {
            child_count = Some(value.child_count());
        }
        Self {
            rendered: RenderedText::new(&yaml::to_plain_string(value), Vec::new(), is_secret),
            child_count,
            original: None,
            original_range: None,
            is_derived: false,
            selected_by: None,
            created_depth: 0,
            created_keys: Vec::new(),
            null_parent: None,
        }
    }

    /// Whether restoring the field gives it an authored value.
    pub fn has_original(&self) -> bool {
        self.original.is_some() || self.original_range.is_some()
    }

    fn insert_into(&self, map: &mut Map) {
        insert_optional(map, "original", self.original.clone());
        if let Some(Range { start, end }) = self.original_range {
            let range = Node::from_iter([("start", start.into()), ("end", end.into())]);
            map.insert("originalRange", range);
        }
        insert_flag(map, "derived", self.is_derived);
        insert_optional(map, "selectedBy", self.selected_by.clone());
        if self.created_depth > 0 {
            map.insert("created", self.created_depth);
        }
        insert_list(map, "createdKeys", self.created_keys.iter().cloned());
        match self.null_parent {
            Some(NullForm::Explicit) => map.insert("nullParent", "explicit"),
            Some(NullForm::Omitted) => map.insert("nullParent", "omitted"),
            None => {}
        }
        insert_optional(map, "childCount", self.child_count);
        map.insert("value", self.rendered.to_node());
    }
}
