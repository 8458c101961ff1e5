//! The rule model, and one parser for each syntax in which users write substitutions.
//!
//! Every syntax becomes a [`RuleList`] of [`Rule`]s. [`parse_object_rules`] reads the rules that an
//! object declares for itself. [`parse_splice_rules`] and [`parse_mutation_objects`] read rules
//! that target other objects. The `engine` module evaluates them.

mod comment;
mod declaring_layers;
mod entries;
mod entry_parser;
mod exclusion;
mod kluctl;
mod kpt;
mod model;
mod object_rules;
mod paths;
mod source_fields;
mod splice;
mod target_fields;
mod variables;

pub use declaring_layers::DeclaringLayers;
pub use exclusion::is_excluded;
pub use kluctl::{
    MatrixEntry, ObjectTemplateSpec, TEMPLATE_LABEL, is_kluctl_annotation,
    is_local_object_template, is_template_annotation,
};
pub use kpt::{is_mutation_object, mark_as_derived, parse_mutation_objects};
pub use model::{
    DeclaringResource, DelimitedSegment, FieldSelector, LocalFile, LocalFiles, Matrix, Operation,
    Rule, RuleList, RuleSyntax, SourceKind, SourceSpec, TargetSelector,
};
pub use object_rules::{ObjectRules, has_rules, parse_object_rules};
pub use splice::{contains_literal, parse_splice_rules};
pub use variables::measure_variable_name;
