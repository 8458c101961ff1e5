//! The syntax-independent model of a substitution.
//!
//! A [`Rule`] reads [`SourceSpec`]s, combines them with an [`Operation`], and writes the result to
//! the fields ([`FieldSelector`]) of its targets ([`TargetSelector`]). Rules come in [`RuleList`]s.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::declaring_layers::DeclaringLayers;
use crate::config::VariableSyntax;
use crate::diagnostic::{ResourceLocator, SourceSpan, Span};
use crate::formats::Format;
use crate::jsonpath::JsonPath;
use crate::krm::{ObjectRef, Referrer, Resource, ResourceId, Selector, annotations};
use crate::yaml::{Node, NodePath, Text};

/// Rules that apply in order.
///
/// There is no order between lists, so two lists that write the same field must agree on its value.
#[derive(Debug)]
pub struct RuleList {
    pub syntax: RuleSyntax,
    pub rules: Vec<Rule>,
    /// The file or annotation that the spans in each [`Rule::entry`] are relative to.
    pub span: SourceSpan,
    /// The object that declares the rules. `None` if they are declared on their own target.
    pub declaring_resource: Option<Arc<DeclaringResource>>,
    /// Set if the list is the `variables` of a `Splice`. Each rule then defines variables.
    pub variables: Option<Arc<VariableSettings>>,
}

/// Where the references to one list of variables are searched.
#[derive(Debug)]
pub struct VariableSettings {
    pub syntax: VariableSyntax,
    /// The keys of `values`.
    pub value_names: BTreeSet<Text>,
    pub selector: Selector,
    pub exclude: Arc<[Selector]>,
}

/// The syntax in which a rule list is written, which also determines details of its evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RuleSyntax {
    /// kpt's annotation `config.kubernetes.io/apply-time-mutation`.
    KptAnnotation,
    /// kpt's `# apply-time-mutation:` comments.
    KptComment,
    /// An object of kpt's kind `ApplyTimeMutation`.
    KptObject,
    /// The annotation `krm-splice.dev/substitutions`.
    Annotation,
    /// `spec.substitutions` of a `Splice`.
    Splice,
    /// kluctl's template label, or a local `ObjectTemplate`.
    Template,
}

/// A `Splice` or an `ApplyTimeMutation`: an object that declares rules for other objects.
#[derive(Debug, Default)]
pub struct DeclaringResource {
    pub id: ResourceId,
    /// Identifies the object in diagnostics.
    pub locator: ResourceLocator,
    /// The files that `sourceFile` can name.
    pub files: Arc<LocalFiles>,
    /// The layer whose objects the rules can select, for `LayerAncestry::is_descendant_of`.
    pub scope: Text,
    /// The directory of the declaring layer, for reports.
    pub layer_directory: Option<String>,
    pub layers: DeclaringLayers,
}

/// The loaded entries of one `localFilePaths`, by entry name.
pub type LocalFiles = BTreeMap<Text, LocalFile>;

/// One loaded entry of `localFilePaths`.
#[derive(Clone, Debug)]
pub struct LocalFile {
    /// The path or glob of the entry, joined to `layer`, for reports.
    pub path: String,
    /// The directory of the layer that wrote the path, for reports.
    pub layer_directory: String,
    /// The bytes of a file, or for a directory or a glob, a map from file name to bytes.
    pub content: Node,
}

/// One substitution. An entry with several targets or target paths becomes one rule for each.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The inputs of `operation`. [`Operation::Copy`] has exactly one.
    pub sources: Vec<SourceSpec>,
    pub operation: Operation,
    pub targets: TargetSelector,
    /// The objects that are left out of `targets`.
    pub exclude: Arc<[Selector]>,
    pub fields: FieldSelector,
    /// `targetFormat`, which overrides the extension of each field's key.
    pub target_format: Option<Format>,
    /// The substring to replace. `None` replaces the whole field.
    pub token: Option<Text>,
    /// The part of the field to replace, if the rule has a `delimiter`.
    pub segment: Option<DelimitedSegment>,
    /// Whether to add the target field if it is missing.
    pub create: bool,
    /// Whether a missing field or token, or a selector without matches, is accepted.
    pub optional: bool,
    /// The YAML node that declares the rule, for the spans of diagnostics.
    pub entry: Node,
    /// The target fields that `entry` does not have itself: an item of its `targets`, with one
    /// `targetPath`. Null if there are none.
    pub target_entry: Node,
}

/// `delimiter` and `index`: one segment of a string.
#[derive(Clone, Debug)]
pub struct DelimitedSegment {
    pub delimiter: Text,
    /// A negative index stands for a new first segment, and one past the end for a new last one.
    pub index: i64,
}

/// One input value of a rule.
#[derive(Clone, Debug)]
pub struct SourceSpec {
    pub kind: SourceKind,
    /// The API version, such as `v1`, in which an external source is read. Empty for any version.
    pub version: Text,
    /// `sourcePath`. `None` selects the whole file or literal.
    pub path: Option<JsonPath>,
    /// `sourceInnerPath`: a path into the document that is embedded in the selected string.
    pub inner_path: Option<JsonPath>,
    /// `sourceFormat`, which overrides the extension of the parsed file or key.
    pub format: Option<Format>,
    /// The value to use if the source field is absent.
    pub default: Option<Node>,
    /// Whether an absent object counts as an absent field, and is no error without a `default`.
    pub optional: bool,
}

/// What a [`SourceSpec`] reads.
#[derive(Clone, Debug)]
pub enum SourceKind {
    /// `sourceRef`: another object.
    Object(ObjectRef),
    /// `sourceSelector`: the one object that matches.
    Selector(Arc<Selector>),
    /// A `sourcePath` alone: the target itself.
    Target,
    /// `sourceEnv`. The parser leaves `value` unset, because it has no access to the environment.
    Environment { name: Text, value: Option<Text> },
    /// `sourceFile`: the name of a `localFilePaths` entry.
    File(Text),
    /// `value`: a literal in the rule.
    Literal(Node),
}

/// How a rule computes its output from its sources.
#[derive(Clone, Debug)]
pub enum Operation {
    /// Writes the single source, after applying the Jinja expression `transform` if there is one.
    Copy { transform: Option<Text> },
    /// Like `Copy`, with a `transform` that reads `current` and so has a result for each field.
    Update { transform: Text },
    /// Concatenates these literals with one source between each pair of them.
    Join(Vec<Text>),
    /// Renders the target field's own string as a template, with the matrix as variables.
    Render(Matrix),
    /// Generates objects from the templates of an `ObjectTemplate`.
    Generate(Matrix),
}

/// The variables of a kluctl template that are read from objects.
#[derive(Clone, Debug)]
pub struct Matrix {
    /// The variable name for each of [`Rule::sources`], in the same order.
    pub names: Vec<Text>,
    /// The ServiceAccount whose permissions apply when sources are read from a cluster.
    pub service_account: Option<Text>,
}

/// The objects that a rule writes to.
#[derive(Clone, Debug)]
pub enum TargetSelector {
    /// The object on which the rule is declared.
    DeclaringObject,
    /// `targetRef`: exactly one object.
    Reference(ObjectRef),
    /// `targetSelector`: every matching object.
    Selector(Arc<Selector>),
}

/// The fields of a target that a rule writes to.
#[derive(Clone, Debug)]
pub enum FieldSelector {
    /// `targetPath`, and `targetInnerPath` for a document that is embedded in the field.
    Path {
        path: JsonPath,
        inner: Option<JsonPath>,
    },
    /// The field that a comment is attached to.
    Fixed(NodePath),
    /// Every string that contains the rule's token, or for a template, a Jinja tag.
    AllStrings,
    /// Every reference to the variable with this name.
    Variable(Text),
    /// An entry of `from`: every reference to a variable that is named after a key of the source.
    VariablePerKey,
    /// The fields that have only escapes and undefined references. Each list of variables has one
    /// such rule, which has no source.
    WithoutVariable,
}

impl RuleList {
    /// Creates a list whose one rule updates a name reference to `new_name`. The planner supplies
    /// the field.
    pub fn for_name_reference(new_name: Text) -> Self {
        let source = SourceSpec::from_kind(SourceKind::Literal(new_name.into()));
        // As for any update, the render record then keeps the authored name.
        let operation = Operation::Update {
            transform: "value".into(),
        };
        let fields = FieldSelector::Fixed(NodePath::default());
        Self {
            syntax: RuleSyntax::Splice,
            rules: vec![Rule::new(vec![source], operation, fields, &Node::default())],
            span: SourceSpan::default(),
            declaring_resource: None,
            variables: None,
        }
    }

    /// Returns a copy of the list that has `rules`.
    pub fn with_rules(&self, rules: Vec<Rule>) -> Self {
        Self {
            syntax: self.syntax,
            rules,
            span: self.span.clone(),
            declaring_resource: self.declaring_resource.clone(),
            variables: self.variables.clone(),
        }
    }
}

impl DeclaringResource {
    /// Describes the resource as the referrer in `rule`, one of its rules.
    pub fn to_referrer(&self, rule: &Rule) -> Referrer<'_> {
        let snapshot = self.layers.find_writing_snapshot(&rule.entry);
        Referrer {
            id: &self.id,
            history: self.layers.history.as_deref(),
            rule_rank: snapshot.map_or_default(|snapshot| snapshot.rank),
        }
    }

    /// Whether the selectors of the rules can see `resource`. `None` if its layer is unknown.
    pub fn can_select(&self, resource: &Resource) -> Option<bool> {
        let is_in_scope = resource.ancestry.is_descendant_of(&self.scope);
        match (&self.layers.history, &resource.layer_history) {
            // A Component has the scope of the layer that lists it, but ends before that layer.
            (Some(own), Some(other)) if other.get_snapshot(own.declaring_rank).is_none() => {
                Some(false)
            }
            _ => is_in_scope,
        }
    }
}

impl RuleSyntax {
    /// The key of the annotation that contains a list in this syntax, if there is one.
    pub fn annotation(self) -> Option<&'static str> {
        match self {
            Self::Annotation => Some(annotations::SUBSTITUTIONS),
            Self::KptAnnotation => Some(annotations::APPLY_TIME_MUTATION),
            Self::KptComment | Self::KptObject | Self::Splice | Self::Template => None,
        }
    }

    /// Returns whether krm-splice defines this syntax. The others behave as in kpt and kluctl.
    pub fn is_native(self) -> bool {
        matches!(self, Self::Annotation | Self::Splice)
    }

    /// Returns whether base64 fields, such as a Secret's `data`, are decoded and encoded.
    ///
    /// Otherwise, rules read and write the encoded string.
    pub fn decodes_base64(self) -> bool {
        self.is_native()
    }

    /// Returns whether a `targetPath` may match several fields. kpt requires exactly one match.
    pub fn allows_multiple_targets(self) -> bool {
        self.is_native()
    }

    /// Returns whether a written value is converted to the type of the target field.
    ///
    /// Otherwise, the field takes the type of the source.
    pub fn keeps_target_type(self) -> bool {
        self.is_native()
    }

    /// Returns whether an unresolved rule can be left in the output for `kpt live apply`.
    pub fn can_defer(self) -> bool {
        matches!(self, Self::KptAnnotation | Self::KptComment)
    }
}

impl Rule {
    /// Creates a rule that targets its declaring object, without `token`, `create` or `optional`.
    pub(super) fn new(
        sources: Vec<SourceSpec>,
        operation: Operation,
        fields: FieldSelector,
        entry: &Node,
    ) -> Self {
        Self {
            sources,
            operation,
            targets: TargetSelector::DeclaringObject,
            exclude: Arc::default(),
            fields,
            target_format: None,
            token: None,
            segment: None,
            create: false,
            optional: false,
            entry: entry.clone(),
            target_entry: Node::default(),
        }
    }

    /// Whether the rule writes nothing if its source is absent.
    pub fn has_optional_source(&self) -> bool {
        self.sources.iter().any(|source| source.optional)
    }

    /// Whether the rule writes its source without `transform` or `delimiter`.
    pub fn is_plain_copy(&self) -> bool {
        self.segment.is_none() && matches!(self.operation, Operation::Copy { transform: None })
    }

    /// Whether the result depends on what the target field contains.
    pub fn reads_target_field(&self) -> bool {
        self.segment.is_some() || matches!(self.operation, Operation::Update { .. })
    }

    /// Returns the value of `key` in the entry, or in the item of `targets`, that declares the
    /// rule.
    pub fn get_entry_value(&self, key: &str) -> Option<&Node> {
        self.target_entry.get(key).or_else(|| self.entry.get(key))
    }

    /// The rule's `targetPath`, if it has one.
    pub fn target_path(&self) -> Option<&JsonPath> {
        match &self.fields {
            FieldSelector::Path { path, .. } => Some(path),
            _ => None,
        }
    }

    /// The rule's `targetInnerPath`, if it has one.
    pub fn target_inner_path(&self) -> Option<&JsonPath> {
        match &self.fields {
            FieldSelector::Path { inner, .. } => inner.as_ref(),
            _ => None,
        }
    }

    /// Returns the span of the value of `key` in the rule's entry, or else of the whole entry.
    ///
    /// Case is ignored, because kpt's syntax accepts keys in any case.
    pub fn find_key_span(&self, key: &str) -> Span {
        self.target_entry
            .entries()
            .chain(self.entry.entries())
            .find(|(entry_key, _)| entry_key.eq_ignore_ascii_case(key))
            .map_or(self.entry.span(), |(_, value)| value.span())
    }
}

impl SourceSpec {
    /// Creates a source that reads the whole of `kind`, without a default.
    pub(super) fn from_kind(kind: SourceKind) -> Self {
        Self {
            kind,
            version: Text::default(),
            path: None,
            inner_path: None,
            format: None,
            default: None,
            optional: false,
        }
    }

    /// Creates a source that reads `path` of the object `reference`, without a default.
    pub(super) fn from_object_field(reference: ObjectRef, version: Text, path: JsonPath) -> Self {
        Self {
            version,
            path: Some(path),
            ..Self::from_kind(SourceKind::Object(reference))
        }
    }
}
