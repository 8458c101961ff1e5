//! The config kinds `Splice` and `PathResolver`: their serde types, readers and JSON Schema.
//!
//! The doc comments of the types that derive `JsonSchema` are user-facing. `krm-splice schema`
//! prints them as descriptions, which editors show. Notes for developers use `//` there.

mod any_value;
mod kinds;
mod object_ref;
mod schema;
mod substitution;
mod variables;

pub use kinds::{
    API_VERSION, FUNCTION_CONFIG_PHRASE, GROUP, Live, OnUnresolved, PATH_RESOLVER,
    PathResolverSpec, SPLICE, SpliceSpec, check_kind, read_config_map, read_spec,
};
pub use object_ref::ObjectRefSpec;
pub use schema::{StepSchema, build_json_schema};
pub use substitution::{SourceFields, TARGETS_KEY, TargetFields};
pub use variables::{VariableSource, VariableSyntax, VariablesSpec};
