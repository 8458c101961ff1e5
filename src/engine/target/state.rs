//! [`TargetState`]: one target while rules write to it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::layer_effects::LayerEffects;
use super::token_index::TokenIndex;
use crate::diagnostic::SourceSpan;
use crate::engine::editor::ObjectEditor;
use crate::engine::model::{
    AssignedRule, FieldRef, InterpolatedString, KeyWrites, KptEntryResult, Taint, TokenOffsets,
    find_overlapping,
};
use crate::engine::restore::PreviousRender;
use crate::formats::Format;
use crate::krm::{Resource, ResourceId, ResourceIndex};
use crate::rules::ObjectRules;
use crate::schema::SchemaCatalog;
use crate::yaml::{NodePath, PathSegment, Text};

/// The targets of one group, in stream order.
pub type TargetStates<'a> = IndexMap<ResourceIndex, TargetState<'a>, FxBuildHasher>;

/// The working copy of a target, and the log of what was written to it.
pub struct TargetState<'a> {
    pub editor: ObjectEditor<'a>,
    pub schemas: &'a SchemaCatalog,
    /// What the target itself declares: rules, skipped paths and its render record.
    pub object_rules: &'a ObjectRules,
    /// What the restore step left of a previous run. Empty until that step has run.
    pub previous: PreviousRender,
    /// Keyed by [`FieldRef::to_full_path`].
    pub writes: BTreeMap<NodePath, FieldWrite<'a>>,
    /// The keys of `writes` whose latest string is not yet in the tree.
    pub pending_paths: BTreeSet<NodePath>,
    /// The fields of `writes` whose token values must be escaped.
    pub escaping: BTreeMap<NodePath, TokenEscaping>,
    /// The keys of `escaping` that were written since their values were last escaped.
    pub unescaped_paths: BTreeSet<NodePath>,
    pub keys: KeyWrites,
    /// The fields of `writes` that were one unquoted reference to a variable.
    pub unquoted_paths: BTreeSet<NodePath>,
    /// The images that `delimiter` rules wrote, before the `images` entries of higher layers.
    pub unedited_images: BTreeMap<NodePath, String>,
    pub local_source_uses: Vec<LocalSourceUse>,
    pub kpt_entries: Vec<KptEntryResult<'a>>,
    /// The tokens that rules search in every string. `None` stands for template tags.
    pub search_tokens: Vec<Option<&'a str>>,
    /// Where the tokens of all rules were before any write, if there are many.
    pub token_index: Option<TokenIndex<'a>>,
    /// The fields that the current task addresses, but leaves to a higher layer.
    pub overridden_fields: Vec<OverriddenField>,
    pub layer_effects: LayerEffects,
}

/// A field whose value a higher layer has set.
pub struct OverriddenField {
    pub field: FieldRef,
    /// The directory of that layer.
    pub layer: Text,
}

/// The latest write to one field.
pub struct FieldWrite<'a> {
    pub field: FieldRef,
    pub assigned: AssignedRule<'a>,
    pub content: WriteContent,
    pub taints: Vec<Taint>,
}

/// How the token values of one string are escaped.
pub struct TokenEscaping {
    pub format: Format,
    /// For each token to escape, whether its value may be JSON by intent.
    pub may_be_json: HashMap<Text, bool>,
}

/// How a field was written.
pub enum WriteContent {
    Whole(Derivation),
    Tokens(InterpolatedString),
    Template(InterpolatedString),
}

/// How the value that replaced a whole field depends on the authored value.
#[derive(PartialEq)]
pub enum Derivation {
    /// Writing the field again gives the same result, whatever it contains.
    Independent,
    /// Each rule only set one of the segments between these delimiters.
    Segments(Text),
    /// The next run must start from the authored value.
    Computed,
}

/// One field that was written from a file or a local-config resource.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LocalSourceUse {
    /// The name of the source in the render record.
    pub source_key: Text,
    /// A checksum of what was read and where it was written.
    pub checksum: Text,
    /// The path of the key that was read, if the source is in the `from` of `variables`.
    pub variable_path: Option<Text>,
}

impl<'a> TargetState<'a> {
    /// Starts from `resource` as it is in the input.
    pub fn new(
        resource: &'a Resource,
        object_rules: &'a ObjectRules,
        schemas: &'a SchemaCatalog,
    ) -> Self {
        Self {
            editor: ObjectEditor::new(resource),
            schemas,
            object_rules,
            previous: PreviousRender::default(),
            writes: BTreeMap::new(),
            pending_paths: BTreeSet::new(),
            escaping: BTreeMap::new(),
            unescaped_paths: BTreeSet::new(),
            keys: KeyWrites::default(),
            unquoted_paths: BTreeSet::new(),
            unedited_images: BTreeMap::new(),
            local_source_uses: Vec::new(),
            kpt_entries: Vec::new(),
            search_tokens: Vec::new(),
            token_index: None,
            overridden_fields: Vec::new(),
            layer_effects: LayerEffects::default(),
        }
    }

    /// Returns the target before any write.
    pub fn resource(&self) -> &'a Resource {
        self.editor.resource
    }

    /// Returns the identity of the target.
    pub fn id(&self) -> &'a ResourceId {
        &self.editor.resource.id
    }

    /// Returns the span of `field` in the input.
    pub fn find_field_span(&self, field: &FieldRef) -> SourceSpan {
        self.resource()
            .find_span(|root| root.get_by_path(&field.path))
    }

    /// Returns where the tokens were in the string at `path`, if it is indexed.
    pub fn get_token_offsets(&self, path: &NodePath) -> Option<&Arc<TokenOffsets>> {
        self.token_index.as_ref()?.get_offsets(path)
    }

    /// Whether a rule has written Secret data to a part of `field`.
    pub fn has_tainted_write(&self, field: &FieldRef) -> bool {
        let full_path = field.to_full_path();
        let mut writes = self.find_overlapping_writes(&full_path);
        writes.any(|(_, write)| !write.taints.is_empty())
    }

    /// Returns the writes at `full_path`, above it and below it, with their own full paths.
    pub fn find_overlapping_writes<'s>(
        &'s self,
        full_path: &'s [PathSegment],
    ) -> impl Iterator<Item = (&'s NodePath, &'s FieldWrite<'a>)> {
        find_overlapping(&self.writes, full_path)
    }
}

impl WriteContent {
    /// Returns the segments of the string, unless the field was written whole.
    pub fn as_interpolated(&self) -> Option<&InterpolatedString> {
        match self {
            Self::Whole(_) => None,
            Self::Tokens(string) | Self::Template(string) => Some(string),
        }
    }

    /// Whether the value replaced the whole field.
    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Whole(_))
    }

    /// Whether the value replaced the whole field, and was computed from the authored value.
    pub fn is_derived(&self) -> bool {
        matches!(self, Self::Whole(derivation) if *derivation != Derivation::Independent)
    }
}
