//! The results of reading a source, of evaluating a group of targets, and of a whole run.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::identity::IdentityChange;
use super::ids::AssignedRule;
use super::options::ExternalRead;
use super::taint::Taint;
use crate::diagnostic::{Diagnostic, Diagnostics, ResourceLocator};
use crate::formats::Format;
use crate::jsonpath::{JsonPath, Match};
use crate::krm::{Resource, ResourceId, ResourceIndex, ResourceUpdate};
use crate::rules::RuleSyntax;
use crate::yaml::{Node, NodePath, Text};

/// The nodes that a path matched in a source resource.
pub struct SourceMatches<'a> {
    pub id: Cow<'a, ResourceId>,
    /// `None` if the matches come only from an external source.
    pub resource_index: Option<ResourceIndex>,
    /// The resource that `path` was evaluated on.
    pub root: Node,
    pub path: &'a JsonPath,
    /// Never empty.
    pub matches: Vec<Match>,
    pub is_from_cluster: bool,
}

/// A value that a task writes, and where it was read.
#[derive(Clone, Default)]
pub struct SourceValue {
    pub value: Node,
    pub taints: Vec<Taint>,
    /// The fields of the stream that `value` derives from.
    pub read_fields: Vec<ResourceField>,
    pub encoding: SourceEncoding,
}

/// How a copied value relates to base64. A copy between two base64 fields keeps the bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum SourceEncoding {
    /// The source is not a base64 field, or the rule computes with its value.
    #[default]
    Unknown,
    /// The value was decoded, as the `data` of a Secret is.
    Decoded,
    /// The value is the text of a field that rules do not decode, such as `caBundle`.
    Base64,
}

/// A field of a resource in the stream.
#[derive(Clone)]
pub struct ResourceField {
    pub resource: ResourceIndex,
    pub path: NodePath,
}

/// Why a source has no value.
pub enum ReadError {
    Invalid(Diagnostic),
    /// The source exists but the field does not, so a `default` applies.
    FieldNotFound(Diagnostic),
    /// The field exists but its resource is not ready. A `default` does not apply.
    NotReady(Diagnostic),
    /// A local-only source of a previous run is not in this run.
    SourceUnavailable,
    /// The value is the hashed name of this resource, whose content is not final yet.
    NameHashPending(ResourceIndex),
}

/// The result of one entry of kpt's annotation, or a deferred reference of a comment.
pub struct KptEntryResult<'a> {
    pub assigned: AssignedRule<'a>,
    /// The index in the sources of the rule. Only a comment has several.
    pub source_index: usize,
    /// The source, if it is in the stream.
    pub source: Option<ResourceIndex>,
    pub target_path: NodePath,
    pub token: Option<Text>,
    /// `None` if the entry was deferred.
    pub written: Option<KptEntryValue>,
}

/// The value that an entry of kpt's annotation wrote.
pub struct KptEntryValue {
    pub value: Node,
    /// The field that was read, if the source is in the stream.
    pub source_path: Option<NodePath>,
}

/// The resources that one `ObjectTemplate` generated.
#[derive(PartialEq)]
pub struct TemplateOutput {
    pub template: ResourceId,
    /// `None` if the template is suspended or lacks a local-only source. Its previous outputs then
    /// stay unchanged.
    pub resources: Option<Vec<Node>>,
    pub taints: Vec<Taint>,
}

/// One write, as `explain` and `check` report it.
pub struct TraceEntry {
    pub target: ResourceLocator,
    pub field: String,
    pub token: Option<Text>,
    pub sources: Vec<TraceSource>,
    /// `None` unless `state` is [`WriteState::Written`].
    pub value: Option<Node>,
    pub state: WriteState,
    /// The layer that owns the source file, or else the layer that wrote the rule.
    pub layer: Option<String>,
    /// The higher layer that set the field, if `state` is [`WriteState::Overridden`].
    pub overriding_layer: Option<Text>,
    /// Whether the field differs from the input.
    pub changed: bool,
    /// The written field. `None` if the entry is about a whole generated resource.
    pub written_field: Option<ResourceField>,
    /// Whether `written_field` has a value that a rule produced, in this run or a previous one.
    pub has_rule_value: bool,
    /// Set if the write is inside the document that `written_field` contains.
    pub embedded_field: Option<EmbeddedField>,
}

/// A field of an embedded document.
pub struct EmbeddedField {
    pub format: Format,
    /// Starts with the index of a YAML document.
    pub path: NodePath,
}

/// A source of a [`TraceEntry`].
pub struct TraceSource {
    /// A resource, a file, or `literal`.
    pub name: String,
    /// The path in that source.
    pub path: String,
}

/// What happened to the field or resource of a [`TraceEntry`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteState {
    Written,
    /// Written with a value that must not be shown.
    Masked,
    /// Left for `kpt live apply`.
    Deferred,
    /// Left with the value of a previous run, because its local-only source is unavailable.
    Kept,
    /// Left with the value that a higher layer set.
    Overridden,
    Generated,
    /// A previous output that its template no longer generates.
    Removed,
}

/// What the tasks of one group report, apart from their writes.
#[derive(Default)]
pub struct GroupLog {
    pub diagnostics: Diagnostics,
    pub found_rules: bool,
    pub trace: Vec<TraceEntry>,
    /// The targets with a field that failed or was deferred.
    pub incomplete_resources: Vec<ResourceIndex>,
    /// The targets with a rule whose fields are unknown, so that any field may be incomplete.
    pub unresolved_targets: Vec<ResourceIndex>,
    pub template_outputs: Vec<TemplateOutput>,
}

/// The result of one group of targets.
pub struct GroupResult {
    pub targets: Vec<TargetResult>,
    pub log: GroupLog,
}

/// The new content of one resource.
pub struct TargetResult {
    pub resource_index: ResourceIndex,
    pub update: ResourceUpdate,
    /// Whether a rule writes fields of the resource.
    pub has_tasks: bool,
    /// Whether the resource received Secret data.
    pub is_tainted: bool,
    /// Whether a rule wrote a label or annotation that a selector may test. `update` is then a
    /// tree.
    pub may_affect_selectors: bool,
    pub identity_change: Option<IdentityChange>,
}

/// The result of a run.
#[derive(Default)]
pub struct EngineOutput {
    /// While `diagnostics` has an error, some of these are only partly substituted.
    pub resources: Vec<Resource>,
    pub diagnostics: Diagnostics,
    /// Whether the input has any rule.
    pub found_rules: bool,
    pub trace: Vec<TraceEntry>,
    /// The resources that rules write or generate.
    pub targets: BTreeSet<ResourceIndex>,
    /// The resources with a field that failed or was deferred.
    pub incomplete_resources: BTreeSet<ResourceIndex>,
    /// The resources that received Secret data.
    pub tainted_resources: BTreeSet<ResourceIndex>,
    /// What rules read from a cluster. The caller that supplies the cluster fills this in.
    pub external_reads: BTreeSet<ExternalRead>,
}

impl KptEntryResult<'_> {
    /// Whether the entry stands for a reference of one of kpt's comments.
    pub fn is_from_comment(&self) -> bool {
        self.assigned.list.syntax == RuleSyntax::KptComment
    }
}

impl SourceValue {
    /// Wraps a `value` that was not read from a resource.
    pub fn from_literal(value: Node) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }
}

impl From<Diagnostic> for ReadError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Invalid(diagnostic)
    }
}

impl WriteState {
    /// Returns the name that `explain` prints.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Written => "written",
            Self::Masked => "masked",
            Self::Deferred => "deferred",
            Self::Kept => "kept",
            Self::Overridden => "overridden",
            Self::Generated => "generated",
            Self::Removed => "removed",
        }
    }
}
