//! The types of fields and the scopes of kinds, as OpenAPI schemas define them.
//!
//! [`SchemaCatalog`] finds the [`ResourceSchema`] of a kind: in the generated tables of `builtin`,
//! or in a CRD of the stream. For a field without a schema, `inference` recognizes embedded
//! metadata and containers. Converting a value to a [`FieldType`] is left to the engine.

mod builtin;
mod catalog;
mod field_type;
mod inference;
mod resource_schema;

pub use builtin::{Scope, find_builtin_scope, is_builtin_group};
pub use catalog::SchemaCatalog;
pub use field_type::FieldType;
pub use resource_schema::ResourceSchema;
