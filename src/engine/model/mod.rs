//! The data that the stages of the engine pass to each other.

mod field;
mod identity;
mod ids;
mod interpolated;
mod keys;
mod options;
mod path_map;
mod result;
pub mod taint;
mod task;
mod token_offsets;

pub use field::{FieldRef, is_exempt_annotation};
pub use identity::{Identity, IdentityChange};
pub use ids::{AssignedRule, ListId, TaskId};
pub use interpolated::{AuthoredSpan, InterpolatedString, SubstitutionError, SubstitutionOrigin};
pub use keys::{KeyWrites, is_writable_key};
pub use options::{EngineInput, EngineOptions, ExternalRead, ExternalSource, ObjectRequest};
pub use path_map::{find_descendants, find_overlapping, is_below_any, remove_descendants};
pub use result::{
    EmbeddedField, EngineOutput, GroupLog, GroupResult, KptEntryResult, KptEntryValue, ReadError,
    ResourceField, SourceEncoding, SourceMatches, SourceValue, TargetResult, TemplateOutput,
    TraceEntry, TraceSource, WriteState,
};
pub use taint::{AllowedSecrets, Taint};
pub use task::{
    FieldTemplate, RuleAssignments, ShiftedPaths, SourceBinding, Task, TaskStatus, VariableField,
    build_read_patterns, find_accessed_subpaths,
};
pub use token_offsets::TokenOffsets;
